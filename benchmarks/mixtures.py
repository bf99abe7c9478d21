"""Write a multi-label dataset of synthetic mixtures of real ESC-50 clips. Fold 5 gives only the test split.

python -m benchmarks.mixtures runs/mixtures
python -m benchmarks.mixtures runs/few --classes 100 --examples 10
python -m benchmarks.mixtures runs/calls --brief
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.signal.windows import tukey

from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.samples import resample

from .common import DATA

RATE, SAMPLES, BRIEF_SAMPLES = 16_000, 80_000, 8_000


def sound(file: str, *, faster: bool) -> np.ndarray:
    """At one level. Classes past ESC-50's 50 are the same sounds an octave up."""
    samples, rate = read_audio(DATA / "esc50" / "audio" / file)
    samples = np.resize(resample(samples, rate * (1 + faster), RATE), SAMPLES)
    return samples / np.abs(samples).max() / 3


def as_calls(sounds: list[np.ndarray], background: Path, random: np.random.Generator) -> np.ndarray:
    """Each sound's loudest half second, at a random time in a field recording and 0 to 15 dB above it."""
    samples, rate = read_audio(background)
    scene = resample(samples, rate, RATE)[-SAMPLES:]
    scene = scene / scene.std()
    for samples in sounds:
        energy = np.square(samples, dtype=float).cumsum()
        first = (energy[BRIEF_SAMPLES:] - energy[:-BRIEF_SAMPLES]).argmax()
        call = samples[first : first + BRIEF_SAMPLES] * tukey(BRIEF_SAMPLES, 0.1)
        start = random.integers(SAMPLES - BRIEF_SAMPLES)
        scene[start : start + BRIEF_SAMPLES] += call / call.std() * 10 ** random.uniform(0, 0.75)
    return scene / np.abs(scene).max() / 2


def write_mixtures(
    folder: Path, *, classes: int = 50, examples: int = 20, test_fold: int = 5, brief: bool = False
) -> None:
    folder.mkdir(parents=True)
    table, random, rows = pd.read_csv(DATA / "esc50" / "meta" / "esc50.csv"), np.random.default_rng(0), []
    forest = sorted((DATA / "forest").rglob("*.ogg"))
    for split, source, count, backgrounds in (
        ("train", table[table["fold"] < test_fold], examples, forest[::2]),
        ("test", table[table["fold"] == test_fold], 6, forest[1::2]),
    ):
        parts = [
            (clip.filename, clip.category + " high" * (number >= 50), number >= 50)
            for number in range(classes)
            for clip in source[source["target"] == number % 50].sample(count, random_state=number).itertuples()
        ]
        parts = [parts[at] for at in random.permutation(len(parts))]
        while parts:
            together = random.integers(1, 4)
            chosen, parts, name = parts[:together], parts[together:], f"{len(rows)}.wav"
            sounds = [sound(file, faster=faster) for file, _, faster in chosen]
            mixture = as_calls(sounds, random.choice(backgrounds), random) if brief else sum(sounds)
            soundfile.write(folder / name, mixture, RATE)
            rows.append({"file": name, "labels": ";".join(label for _, label, _ in chosen), "split": split})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classes", type=int, default=50, choices=range(2, 101), metavar="N")
    parser.add_argument("--examples", type=int, default=20, help="Training clips that hold each class.")
    parser.add_argument("--brief", action="store_true", help="Half a second of each sound, over a forest recording.")
    flags = parser.parse_args()
    write_mixtures(flags.folder, classes=flags.classes, examples=flags.examples, brief=flags.brief)


if __name__ == "__main__":
    main()
