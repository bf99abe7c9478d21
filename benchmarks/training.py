"""Whole `spectro-hf train` commands with default settings and an empty cache, beside the tutorial recipe."""

import argparse
import shutil
from pathlib import Path

from spectro_hf import load_audio_dataset, split_dataset
from spectro_hf.files import read_json

from . import tutorial
from .common import DATA, run_command, scratch

VIT = ("--model", "google/vit-base-patch16-224")
RUNS = {
    "esc10-vit": ("esc10.csv", *VIT),
    "esc10-resnet18": ("esc10.csv",),
    "esc10-ast": ("esc10.csv", *VIT, "--architecture", "ast"),
    "esc50-resnet18": ("esc50",),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="*", choices=RUNS, default=list(RUNS))
    parser.add_argument("--baseline_epochs", type=int, default=1, help="10 gives its accuracy too; 0 skips it.")
    parser.add_argument("--keep", type=Path, help="A folder to keep the models in.")
    flags = parser.parse_args()
    baseline = None
    if flags.baseline_epochs:
        splits = split_dataset(load_audio_dataset(DATA / "esc10.csv"), test_fold=5)
        baseline = tutorial.run(splits["train"], splits["test"], flags.baseline_epochs)
        accuracy = f"{baseline.accuracy:.1%}" if baseline.accuracy else f"scaled from {flags.baseline_epochs} epochs"
        print(f"esc10-tutorial: {baseline.seconds:.0f} s, {accuracy}", flush=True)
    for name in flags.runs:
        dataset, *more = RUNS[name]
        with scratch() as folder:
            places = ("--dataset", DATA / dataset, "--output_dir", folder / name, "--cache_dir", folder / "cache")
            seconds = run_command("train", *places, "--test_fold", 5, *more)
            accuracy = read_json(folder / name / "metrics.json")["accuracy"]
            if flags.keep:
                shutil.copytree(folder / name, flags.keep / name, dirs_exist_ok=True)
        ratio = f", {baseline.seconds / seconds:.1f}x the baseline" if baseline and dataset == "esc10.csv" else ""
        print(f"{name}: {seconds:.0f} s, {accuracy:.1%}{ratio}", flush=True)


if __name__ == "__main__":
    main()
