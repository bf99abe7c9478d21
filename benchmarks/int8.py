"""Accuracy of a checkpoint and of its int8 exports on a test fold."""

import argparse
from pathlib import Path

import numpy as np

from spectro_hf import SoundClassifier, export_onnx, load_audio_dataset, split_dataset

from .common import DATA, scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--dataset", type=Path, default=DATA / "esc50")
    parser.add_argument("--test_fold", default="5")
    parser.add_argument("--fold_column")
    flags = parser.parse_args()
    split = {"test_fold": flags.test_fold, "fold_column": flags.fold_column}
    clips = load_audio_dataset(flags.dataset, fold_column=flags.fold_column)
    test = split_dataset(clips, test_fold=flags.test_fold)["test"]
    truth = test.features["label"].int2str(test["label"][:])
    with scratch() as folder:
        export_onnx(flags.model, folder / "real", int8=True, dataset=flags.dataset, **split)
        export_onnx(flags.model, folder / "synthetic", int8=True)
        for name, path in {
            "checkpoint": flags.model,
            "int8, calibrated": folder / "real",
            "int8, no dataset": folder / "synthetic",
        }.items():
            predicted = [result["label"] for result in SoundClassifier.from_pretrained(path).predict(test["audio"][:])]
            size = max(file.stat().st_size for file in path.glob("model.*")) / 1e6
            print(f"{name}: {np.mean(np.array(predicted) == truth):.2%}, {size:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
