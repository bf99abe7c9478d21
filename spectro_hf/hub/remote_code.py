"""Copying the library's own source files beside the weights."""

import re
from pathlib import Path

# Remote code cannot import from subfolders, so `from ..audio.samples import` becomes `from .samples import`.
_RELATIVE_IMPORT = re.compile(r"^from (\.\.?)(?:(\w+)\.)?(\w+) import", re.MULTILINE)


def source_files(entry: Path) -> dict[str, str]:
    """The text of `entry` and of all that it imports from the package, by file name, laid out flat."""
    text = entry.read_text(encoding="utf-8")
    files = {entry.name: _RELATIVE_IMPORT.sub(r"from .\3 import", text)}
    for dots, package, module in _RELATIVE_IMPORT.findall(text):
        files |= source_files(entry.parents[len(dots) - 1] / package / f"{module}.py")
    return files
