"""Features from 4 s stereo WAV (synthetic noise), and batches from the cache, beside the tutorial recipe."""

import time
from itertools import count, islice
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader

from spectro_hf import SpectroTrainer, SpectroTrainingArguments, featurize, load_audio_dataset

from . import tutorial
from .common import scratch, seconds_for

CLIPS = 1000


def write_clips(folder: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(CLIPS):
        (folder / f"class{number % 2}").mkdir(exist_ok=True, parents=True)
        soundfile.write(folder / f"class{number % 2}" / f"{number}.wav", random.normal(0, 0.1, (176_400, 2)), 44_100)


def main() -> None:
    with scratch() as folder:
        write_clips(folder / "clips")
        clips, fresh = load_audio_dataset(folder / "clips"), count()
        images = []
        theirs = CLIPS / seconds_for(lambda: images.append(tutorial.images(clips)))
        ours = CLIPS / seconds_for(lambda: featurize(clips, cache_dir=folder / f"cache{next(fresh)}"), repeats=2)
        print(f"features: {ours:.0f} clips/s, tutorial {theirs:.0f}, {ours / theirs:.1f}x")

        theirs = 320 / seconds_for(lambda: list(islice(DataLoader(images[0], 32, shuffle=True), 10)))
        args = SpectroTrainingArguments(
            str(folder / "out"), cache_dir=folder / "cache0", max_steps=50, disable_tqdm=True
        )
        trainer = SpectroTrainer(args=args, dataset=clips)
        start, seen = time.perf_counter(), 0
        for batch in trainer.get_train_dataloader():
            targets = torch.nn.functional.one_hot(batch["labels"], 2).float()
            seen += len(trainer.augmenter(batch["frames"], batch["lengths"], targets)[0])
        ours = seen / (time.perf_counter() - start)
        share = trainer.train().metrics["train_samples_per_second"] / ours
        print(f"augmented batches: {ours:.0f} clips/s, tutorial {theirs:.0f}; {share:.1%} of a ResNet-18 step")


if __name__ == "__main__":
    main()
