"""Compare settings on validation data. Fold 5, which the docs report, is never read.

python -m benchmarks.settings --tasks esc50 digits --variants "" "--channels deltas"
"""

import argparse
import shlex
from collections.abc import Callable

from datasets import Dataset

from spectro_hf import SpectroTrainer, load_audio_dataset
from spectro_hf.cli.training import parse_training_arguments

from .common import DATA, scratch


def _first_four_folds(name: str, held_out: int) -> tuple[Dataset, list[str]]:
    clips = load_audio_dataset(DATA / name)
    return clips.select([at for at, fold in enumerate(clips["fold"]) if fold != "5"]), ["--test_fold", str(held_out)]


def _city() -> tuple[Dataset, list[str]]:
    clips = load_audio_dataset(DATA / "urbansound8k")
    return clips.select([at for at, fold in enumerate(clips["fold"]) if fold == "1"]), ["--test_size", "0.35"]


TASKS: dict[str, Callable[[], tuple[Dataset, list[str]]]] = {
    "esc10": lambda: _first_four_folds("esc10.csv", 3),
    "esc50": lambda: _first_four_folds("esc50", 4),
    "city": _city,
    "digits": lambda: (load_audio_dataset(DATA / "fsdd"), ["--test_size", "0.34"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--variants", nargs="+", default=[""], help="Flags of `train`, each set in quotes.")
    flags = parser.parse_args()
    for task in flags.tasks:
        clips, split = TASKS[task]()
        for variant in flags.variants:
            with scratch() as folder:
                args = parse_training_arguments([*split, *shlex.split(variant)], output_dir=str(folder))
                trainer = SpectroTrainer(args=args, dataset=clips)
                trainer.train()
                metrics = trainer.results.metrics
            figures = f"{metrics['accuracy']:.1%}, mAP {metrics['map']:.3f}, {metrics['train_seconds']:.0f} s"
            print(f"{task} [{variant or 'defaults'}]: {figures}", flush=True)


if __name__ == "__main__":
    main()
