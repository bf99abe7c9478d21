"""What the benchmarks share."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import TrainerCallback

from spectro_hf.files import read_json

DATA = Path(os.environ.get("SPECTRO_HF_DATA", Path(__file__).parents[2] / "shared" / "data"))
VIT = "google/vit-base-patch16-224"


def seconds_for(work: Callable[[], object], repeats: int = 1) -> float:
    """The best wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "spectro_hf", *map(str, arguments)]


def run_command(*arguments: object) -> float:
    """Run `spectro-hf` as a user would, and return its wall time, start-up included."""
    return seconds_for(lambda: subprocess.run(command(*arguments), check=True, stdout=subprocess.DEVNULL))


def train_on_fold_5(dataset: str, *flags: object, keep: Path | None = None) -> dict[str, Any]:
    """A whole `train` command with an empty cache: its metrics and settings, `seconds` and `clips_per_second`."""
    with scratch() as folder:
        out = folder / (keep.name if keep else "out")  # The card takes its name.
        places = ("--dataset", DATA / dataset, "--output_dir", out, "--cache_dir", folder / "cache")
        seconds = run_command("train", *places, "--test_fold", 5, *flags)
        run = yaml.safe_load((out / "training_config.yaml").read_text(encoding="utf-8"))
        run |= read_json(out / "metrics.json") | {"config": read_json(out / "config.json")}
        if keep:
            shutil.copytree(out, keep, dirs_exist_ok=True)
    clips = run["n_train"] * run["num_train_epochs"]
    return run | {"seconds": seconds, "clips_seen": clips, "clips_per_second": clips / seconds}


class StepClock(TrainerCallback):
    """Times the steps that follow the first `warm_up`, which pay for allocation and compilation."""

    def __init__(self, warm_up: int) -> None:
        self.warm_up = warm_up

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if state.global_step not in (self.warm_up, state.max_steps):
            return
        if args.device.type == "cuda":
            torch.cuda.synchronize()
        if state.global_step == self.warm_up:
            self.warm = time.perf_counter()
        else:
            self.ended = time.perf_counter()
            self.step_seconds = (self.ended - self.warm) / (state.max_steps - self.warm_up)
            self.clips_per_second = args.train_batch_size / self.step_seconds
