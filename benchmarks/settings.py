"""Compare settings on validation data. ESC's fold 5 and UrbanSound8K's fold 2 are never read.

python -m benchmarks.settings --tasks esc50 digits --variants "" "--channels deltas"
"""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from datasets import Dataset

from spectro_hf import SpectroTrainer, load_audio_dataset
from spectro_hf.audio.decoding import read_audio
from spectro_hf.cli.training import parse_training_arguments

from .common import DATA, scratch
from .mixtures import write_mixtures

Task = tuple[Dataset, list[str]]
FOLD_4 = ["--test_fold", "4"]
TWO_SPEAKERS = ["--test_fold", "jackson,theo"]


def _without_fold(name: str, reported: str) -> Dataset:
    clips = load_audio_dataset(DATA / name)
    return clips.select([at for at, fold in enumerate(clips["fold"]) if fold != reported])


def _replayed(clips: Dataset, speed: float, folder: Path) -> Dataset:
    """The same samples under another rate, which moves every pitch and length alike."""
    paths = [str(folder / f"{number}.wav") for number in range(len(clips))]
    for source, path in zip(clips["audio"], paths):
        samples, rate = read_audio(source)
        soundfile.write(path, samples, round(rate * speed), "FLOAT")
    return clips.remove_columns(["audio", "file"]).add_column("audio", paths)


def _skewed() -> Dataset:
    """ESC-50 with from 24 down to 2 training clips a class, and all of fold 4."""
    clips = _without_fold("esc50", "5")
    table = clips.select_columns(["label", "fold"]).to_pandas()
    kept = np.geomspace(24, 2, 50).round()[table["label"]] > table.groupby(["label", table["fold"] == "4"]).cumcount()
    return clips.select(np.flatnonzero(kept | (table["fold"] == "4")))


def _mixtures(folder: Path, *, brief: bool = False) -> Dataset:
    write_mixtures(folder / "mixtures", test_fold=4, brief=brief)
    return load_audio_dataset(folder / "mixtures")


def _digits() -> Dataset:
    return load_audio_dataset(DATA / "fsdd", fold_column="speaker")


TASKS: dict[str, Callable[[Path], Task]] = {
    "esc10": lambda _: (_without_fold("esc10.csv", "5"), FOLD_4),
    "esc50": lambda _: (_without_fold("esc50", "5"), FOLD_4),
    "city": lambda _: (_without_fold("urbansound8k", "2"), ["--test_size", "0.35"]),
    "digits": lambda _: (_digits(), TWO_SPEAKERS),
    "high": lambda folder: (_replayed(_without_fold("esc10.csv", "5"), 5, folder), FOLD_4),
    "low": lambda folder: (_replayed(_digits(), 1 / 8, folder), TWO_SPEAKERS),
    "skewed": lambda _: (_skewed(), FOLD_4),
    "mixtures": lambda folder: (_mixtures(folder), []),
    "calls": lambda folder: (_mixtures(folder, brief=True), []),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--variants", nargs="+", default=[""], help="Flags of `train`, each set in quotes.")
    flags = parser.parse_args()
    for task in flags.tasks:
        with scratch() as folder:
            clips, split = TASKS[task](folder)
            for number, variant in enumerate(flags.variants):
                places = {"output_dir": str(folder / f"run{number}"), "cache_dir": str(folder / "cache")}
                args = parse_training_arguments([*split, *shlex.split(variant)], **places)
                trainer = SpectroTrainer(args=args, dataset=clips)
                trainer.train()
                metrics = trainer.results.metrics
                scores = [f"{key} {metrics[key]:.3f}" for key in ("accuracy", "map", "macro_f1") if key in metrics]
                print(
                    f"{task} [{variant or 'defaults'}]: {', '.join(scores)}, {metrics['train_seconds']:.0f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
