"""Time and peak memory of one epoch on 2,000 and 20,000 synthetic clips, cached and streamed.

The model is a tiny ResNet, so that the data path is what is measured. `--modes probe` runs that recipe instead.
"""

import argparse
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from spectro_hf.models.recipe import PROBE_MODELS

from .common import command, scratch

SHARD_CLIPS, RATE = 250, 16_000
TINY_MODEL = """
import sys, transformers as hf
config = hf.ResNetConfig(embedding_size=16, hidden_sizes=[16], depths=[1], layer_type="basic")
hf.ResNetForImageClassification(config).save_pretrained(sys.argv[1])"""


def write_shards(folder: Path, clips: int) -> None:
    random, time_axis = np.random.default_rng(0), np.arange(RATE) / RATE
    folder.mkdir()
    for shard in range(clips // SHARD_CLIPS):
        rows = []
        for number, label in enumerate(random.integers(10, size=SHARD_CLIPS)):
            samples = np.sin(2 * np.pi * 300 * (label + 1) * time_axis) / 4 + random.uniform(-0.1, 0.1, RATE)
            soundfile.write(buffer := io.BytesIO(), samples, RATE, format="WAV")
            rows.append({"audio": {"bytes": buffer.getvalue(), "path": f"{shard}-{number}.wav"}, "label": label})
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{shard}.parquet")


def measure(folder: Path, *flags: object) -> tuple[float, float]:
    """Wall seconds and peak resident gigabytes, mapped files included."""
    start, environment = time.perf_counter(), {**os.environ, "HF_DATASETS_CACHE": str(folder / "cache")}
    arguments = command("train", "--output_dir", folder / "out", "--overwrite_output_dir", *flags)
    process = subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("Training failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=("cached", "streamed", "probe"), default=["cached", "streamed"])
    parser.add_argument("--encoders", default=PROBE_MODELS["probe"], help="The --model of the probe.")
    flags = parser.parse_args()
    with scratch() as folder:
        subprocess.run([sys.executable, "-c", TINY_MODEL, folder / "model"], check=True)
        for clips in (2000, 20_000):
            write_shards(folder / str(clips), clips)
        tiny = ["--model", folder / "model", "--num_train_epochs", 1]
        modes = {
            "cached": tiny,
            "streamed": [*tiny, "--streaming"],
            "probe": ["--recipe", "probe", "--model", flags.encoders, "--test_size", 0.02],
        }
        for mode in flags.modes:
            few, many = (measure(folder, "--dataset", folder / size, *modes[mode]) for size in ("2000", "20000"))
            times = f"{few[0]:.0f} s to {many[0]:.0f} s ({many[0] / few[0]:.1f}x)"
            print(f"{mode}: {times}, {few[1]:.2f} GB to {many[1]:.2f} GB ({many[1] / few[1]:.2f}x)", flush=True)


if __name__ == "__main__":
    main()
