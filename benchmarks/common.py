"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

DATA = Path(os.environ.get("SPECTRO_HF_DATA", Path(__file__).parents[2] / "shared" / "data"))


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
