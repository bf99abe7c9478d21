"""Write a multi-label dataset of synthetic mixtures of real ESC-50 clips. Fold 5 gives only the test split.

python -m benchmarks.mixtures runs/mixtures
python -m benchmarks.mixtures runs/few --classes 100 --examples 10
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.samples import resample

from .common import DATA

RATE, SAMPLES = 16_000, 80_000


def sound(file: str, *, faster: bool) -> np.ndarray:
    """At one level. Classes past ESC-50's 50 are the same sounds an octave up."""
    samples, rate = read_audio(DATA / "esc50" / "audio" / file)
    samples = np.resize(resample(samples, rate * (1 + faster), RATE), SAMPLES)
    return samples / np.abs(samples).max() / 3


def write_mixtures(folder: Path, *, classes: int = 50, examples: int = 20, test_fold: int = 5) -> None:
    folder.mkdir(parents=True)
    table, random, rows = pd.read_csv(DATA / "esc50" / "meta" / "esc50.csv"), np.random.default_rng(0), []
    for split, source, count in (
        ("train", table[table["fold"] < test_fold], examples),
        ("test", table[table["fold"] == test_fold], 6),
    ):
        parts = [
            (clip.filename, clip.category + " high" * (number >= 50), number >= 50)
            for number in range(classes)
            for clip in source[source["target"] == number % 50].sample(count, random_state=number).itertuples()
        ]
        parts = [parts[at] for at in random.permutation(len(parts))]
        while parts:
            sounds = random.integers(1, 4)
            chosen, parts, name = parts[:sounds], parts[sounds:], f"{len(rows)}.wav"
            soundfile.write(folder / name, sum(sound(file, faster=faster) for file, _, faster in chosen), RATE)
            rows.append({"file": name, "labels": ";".join(label for _, label, _ in chosen), "split": split})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", type=int, default=50, choices=range(2, 101), metavar="N")
    parser.add_argument("--examples", type=int, default=20, help="Training clips that hold each class.")
    flags = parser.parse_args()
    write_mixtures(flags.folder, classes=flags.classes, examples=flags.examples)


if __name__ == "__main__":
    main()
