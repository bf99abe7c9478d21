"""A dataset's files by their path within it, whether they lie in a folder, in archives or on the Hub."""

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...audio.formats import is_audio_file, visible_files
from ..reading import header_of
from ..tables.times import Header


class AudioFile(NamedTuple):
    name: str  # To show: its path within the dataset.
    path: str

    def header(self) -> Header | None:
        return header_of(self.path)


class FileTree:
    """`files` is listed only when it is needed, since a table may lie in a very large folder."""

    def __init__(self, root: Path, origin: str | None = None, files: dict[str, Path] | None = None) -> None:
        self.root, self.origin = Path(os.path.abspath(root)), origin or str(root)
        self.splits: dict[str, str] = {}  # Those that a Hub dataset declares, by file.
        self.has_declared_tables = False  # Its card names the label tables, which may cover any part of the audio.
        if files is not None:
            self.files = files

    @cached_property
    def files(self) -> dict[str, Path]:
        return self.names_of(visible_files(self.root))

    @cached_property
    def audio(self) -> dict[str, AudioFile]:
        return {name: AudioFile(name, str(path)) for name, path in self.files.items() if is_audio_file(path)}

    def names_of(self, paths: Iterable[Path]) -> dict[str, Path]:
        start = len(os.path.join(self.root, ""))
        return {str(path)[start:].replace(os.sep, "/"): path for path in paths}

    def shown(self, name: str) -> str:
        """For messages."""
        return name if self.origin == "." else f"{self.origin}/{name}"

    def without(self, names: Iterable[str]) -> "FileTree":
        gone = set(names)
        tree = FileTree(self.root, self.origin, {name: path for name, path in self.files.items() if name not in gone})
        tree.splits, tree.has_declared_tables = self.splits, self.has_declared_tables
        return tree


def matches(name: str, pattern: str) -> bool:
    """Whether a pattern of --ignore_files names a file, by its path or name, or a folder that holds it."""
    name, pattern = name.casefold(), pattern.replace("\\", "/").removeprefix("./").rstrip("/").casefold()
    literal = f"/{pattern}/" in f"/{name}/"
    return literal or any(fnmatch(name, shape) for shape in (pattern, f"*/{pattern}", f"{pattern}/*", f"*/{pattern}/*"))
