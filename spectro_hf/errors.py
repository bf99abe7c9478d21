"""The error that users can act on, and helpers for its wording. This file is copied into checkpoints."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class SpectroError(ValueError):
    """Bad input. The message names the file, row or flag, and how to fix it."""


class FileAccessError(SpectroError, OSError):
    """The system could not read or write a file."""


def join_names(items: Iterable[object], most: int = 12) -> str:
    """Join items with commas, counting those past `most`."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def did_you_mean(typed: str, known: Iterable[str], *, cutoff: float = 0.6) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    closest = get_close_matches(typed, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {closest[0]}?" if closest else ""


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra holds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SpectroError(f"This needs {module}. From the checkout, run: pip install '.[{extra}]'") from error
