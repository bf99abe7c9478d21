"""Progress and notices, which go to standard error from one process only."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    if is_first_process():
        tqdm.write(message, file=sys.stderr)


def progress(description: str, total: float | None, unit: str = "clip", **settings: Any) -> tqdm:
    # A log file gets a line now and then, not ten a second.
    defaults = {"disable": not is_first_process(), "mininterval": 0.2 if sys.stderr.isatty() else 15}
    return tqdm(desc=description, total=total, unit=unit, dynamic_ncols=True, **defaults | settings)


@contextmanager
def without_bars(library: Any) -> Iterator[None]:
    """Hide the progress bars of `datasets` or `transformers` for steps that have their own, or need none."""
    shown = library.logging.is_progress_bar_enabled()
    library.logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            library.logging.enable_progress_bar()
