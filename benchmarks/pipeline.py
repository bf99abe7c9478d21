"""Features beside decoding alone and the tutorial recipe, and batches from the cache."""

import time
from itertools import count, islice
from pathlib import Path

import numpy as np
import soundfile
import torch
from datasets import Dataset
from torch.utils.data import DataLoader

from spectro_hf import SpectroTrainer, SpectroTrainingArguments, featurize, fit_feature_extractor, load_audio_dataset
from spectro_hf.audio.decoding import read_audio
from spectro_hf.data.reading import parallel_map
from spectro_hf.memory import reusing_memory

from . import tutorial
from .common import DATA, scratch, seconds_for

CLIPS = 1000


def write_clips(folder: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(CLIPS):
        (folder / f"class{number % 2}").mkdir(exist_ok=True, parents=True)
        soundfile.write(folder / f"class{number % 2}" / f"{number}.wav", random.normal(0, 0.1, (176_400, 2)), 44_100)


def beside_decoding(name: str, clips: Dataset) -> None:
    """Both on every core and from files to the end: mono samples for one, the written cache for the other."""
    extractor, paths = fit_feature_extractor(clips), list(clips["audio"])

    def decode() -> None:
        with reusing_memory(), parallel_map() as parallel:
            parallel(lambda path: len(read_audio(path)), paths)

    def features() -> None:
        with scratch() as cache:
            featurize(clips, extractor, cache_dir=cache)

    alone, ours = (len(clips) / seconds_for(work, repeats=3) for work in (decode, features))
    print(f"features, {name}: {ours:.0f} clips/s, {ours / alone:.0%} of decoding alone ({alone:.0f})")


def main() -> None:
    beside_decoding("ESC-10, 44.1 kHz Ogg", load_audio_dataset(DATA / "esc10.csv"))
    beside_decoding("UrbanSound8K, 22.05 kHz Ogg", load_audio_dataset(DATA / "urbansound8k"))
    with scratch() as folder:
        write_clips(folder / "clips")
        clips, fresh = load_audio_dataset(folder / "clips"), count()
        beside_decoding("synthetic 44.1 kHz stereo WAV", clips)
        images = []
        theirs = CLIPS / seconds_for(lambda: images.append(tutorial.images(clips)))
        ours = CLIPS / seconds_for(lambda: featurize(clips, cache_dir=folder / f"cache{next(fresh)}"), repeats=2)
        print(f"features, choosing their settings too: {ours:.0f} clips/s, tutorial {theirs:.0f}, {ours / theirs:.1f}x")

        theirs = 320 / seconds_for(lambda: list(islice(DataLoader(images[0], 32, shuffle=True), 10)))
        args = SpectroTrainingArguments(
            str(folder / "out"), cache_dir=folder / "cache0", max_steps=50, disable_tqdm=True
        )
        trainer = SpectroTrainer(args=args, dataset=clips)
        start, seen = time.perf_counter(), 0
        for batch in trainer.get_train_dataloader():
            targets = torch.nn.functional.one_hot(batch["labels"], 2).float()
            seen += len(trainer.augmenter(batch["frames"], batch["lengths"], targets)[1])
        ours = seen / (time.perf_counter() - start)
        share = trainer.train().metrics["train_samples_per_second"] / ours
        print(f"augmented batches: {ours:.0f} clips/s, tutorial {theirs:.0f}; {share:.1%} of a ResNet-18 step")


if __name__ == "__main__":
    main()
