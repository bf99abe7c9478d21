"""Finding sources with no flags: real datasets in class folders, near-copies, and how the cost grows."""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.landmarks import find_peaks
from spectro_hf.data.options import ClipOptions
from spectro_hf.data.origins.links import source_ids
from spectro_hf.data.origins.near_copies import copy_pairs
from spectro_hf.data.sources.opening import open_clips
from spectro_hf.data.splitting.splits import make_split
from spectro_hf.files import read_json

from .common import DATA, run_command, scratch

Clip = tuple[np.ndarray, int]
random = np.random.default_rng(0)


def real_datasets() -> dict[str, pd.DataFrame]:
    """Each clip's `path`, `label` and true `source`."""
    esc = pd.read_csv(DATA / "esc50/meta/esc50.csv", dtype=str)
    city = pd.read_csv(DATA / "urbansound8k/metadata/UrbanSound8K.csv", dtype=str).query("fold == '1'")
    digits = pd.read_csv(DATA / "fsdd/metadata.csv", dtype=str)
    columns = {
        "esc50": ("esc50/audio/" + esc["filename"], esc["category"], esc["src_file"]),
        "city": ("urbansound8k/audio/fold1/" + city["slice_file_name"], city["class"], city["fsID"]),
        "digits": ("fsdd/" + digits["file_name"], digits["digit"], digits["speaker"]),
    }
    return {name: pd.DataFrame(dict(zip(("path", "label", "source"), found))) for name, found in columns.items()}


def in_class_folders(table: pd.DataFrame, folder: Path, *, renamed: bool = False) -> dict[str, str]:
    """Link the clips into `folder`, and return each new name's true source."""
    sources = {}
    for number, (path, label, source) in zip(random.permutation(len(table)), table.to_numpy()):
        name = f"{label}/{number}{Path(path).suffix}" if renamed else f"{label}/{Path(path).name}"
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to((DATA / path).resolve())
        sources[name] = source
    return sources


def grouping(*, train: bool) -> None:
    datasets = real_datasets()
    for name, renamed in [*((name, False) for name in datasets), ("city", True)]:
        with scratch() as root:
            truth = in_class_folders(datasets[name], root / name, renamed=renamed)
            clips = open_clips(root / name, ClipOptions()).examined()
            found, split = source_ids(clips.table), make_split(clips, ClipOptions())
            true = clips.table["file"].map(truth)
            leaked = split.test.table["file"].map(truth).isin(set(split.train.table["file"].map(truth)))
            print(
                f"{name}{', renamed' * renamed}: {len(set(found))} sources found, {true.nunique()} true; "
                f"{(pd.Series(found).groupby(true.to_numpy()).nunique() > 1).sum()} true ones parted; "
                f"{leaked.sum()} of {len(leaked)} test clips share a true source with training"
            )
            if train and name != "esc50" and not renamed:
                run_command("train", "--dataset", root / name, "--output_dir", root / "out")
                print(f"  accuracy {read_json(root / 'out' / 'metrics.json')['accuracy']:.1%}")


def as_mp3(samples: np.ndarray, rate: int) -> Clip:
    soundfile.write(buffer := io.BytesIO(), samples, rate, format="MP3")
    return read_audio(buffer.getvalue())


def noised(decibels: float) -> Callable[[np.ndarray, int], Clip]:
    def add(samples: np.ndarray, rate: int) -> Clip:
        return samples + random.normal(0, samples.std() * 10 ** (-decibels / 20), len(samples)).astype("f"), rate

    return add


CHANGES: dict[str, Callable[[np.ndarray, int], Clip]] = {
    "MP3": as_mp3,
    "half the rate": lambda samples, rate: (soxr.resample(samples, rate, rate // 2), rate // 2),
    "louder": lambda samples, rate: (samples * 3, rate),
    "noise at 30 dB": noised(30),
    "noise at 20 dB": noised(20),
    "first two thirds": lambda samples, rate: (samples[37 : len(samples) * 2 // 3], rate),
}


def copies() -> None:
    for name, table in real_datasets().items():
        clips = [
            read_audio(DATA / path)
            for path in table.drop_duplicates(["source", "label"])["path"].sample(60, random_state=0)
        ]
        originals, shares = [find_peaks(*clip) for clip in clips], {}
        for change, apply in CHANGES.items():
            peaks = [*originals, *(find_peaks(*apply(*clip)) for clip in clips)]
            shares[change] = (np.diff(copy_pairs(peaks, np.arange(len(peaks)))) == len(clips)).sum() / len(clips)
        print(f"{name}, copies found:", ", ".join(f"{change} {share:.0%}" for change, share in shares.items()))


def cost() -> None:
    """ESC-50, and ten times as many clips: each of it at ten speeds, which are not copies of each other."""
    clips = [read_audio(DATA / path) for path in real_datasets()["esc50"]["path"]]
    for speeds in ([1.0], np.linspace(0.82, 1.18, 10)):
        peaks, finding = [], 0.0
        for speed in speeds:
            for samples, rate in clips:
                changed, start = soxr.resample(samples, rate * speed, rate, "QQ"), time.process_time()
                peaks.append(find_peaks(changed, rate))
                finding += time.process_time() - start
        start = time.process_time()
        copy_pairs(peaks, np.arange(len(peaks)))
        print(f"{len(peaks)} clips, core-seconds: peaks {finding:.1f}, pairing {time.process_time() - start:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", action="store_true", help="Also train the default model on the class folders.")
    grouping(train=parser.parse_args().train)
    copies()
    cost()
