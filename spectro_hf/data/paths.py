"""Finding the files that a table names."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ..audio.formats import is_audio_name, visible_files
from ..errors import SpectroError, listing

METADATA_FOLDERS = ("meta", "metadata", "annotations", "labels")


class FileFinder:
    """Resolves names against a table's folder: Windows paths, bare names, other letter case, no extension."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.root = self.folder.parent if self.folder.name.lower() in METADATA_FOLDERS else self.folder

    def find(self, name: str) -> str:
        """The file's absolute path. A missing file keeps its name, to be listed with the other unreadable ones."""
        written = os.path.expanduser(name.replace("\\", "/"))
        for base in (self.folder, self.root):
            if os.path.isfile(path := os.path.join(base, written)):
                return path
        wanted = _parts(written)
        # One path must end with the other: a missing dog/1.wav is not cat/1.wav.
        matches = [
            found
            for parts, found in self._by_stem.get(_stem(wanted[-1]), [])
            if _ends_alike(parts[:-1], wanted[:-1]) and (parts[-1] == wanted[-1] or not is_audio_name(written))
        ]
        if len(matches) > 1:
            raise SpectroError(f"'{name}' could be {listing(matches, 3)}. Write its folder in the table too.")
        if matches:
            return matches[0]
        return os.path.abspath(written) if os.path.isfile(written) else os.path.join(self.folder, written)

    @cached_property
    def audio_files(self) -> list[Path]:
        return [path for path in visible_files(self.root) if is_audio_name(path.name)]

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[list[str], str]]]:
        index = defaultdict(list)
        for path in self.audio_files:
            parts = _parts(path.relative_to(self.root).as_posix())
            index[_stem(parts[-1])].append((parts, str(path)))
        return index


def _parts(path: str) -> list[str]:
    parts = unicodedata.normalize("NFC", path).casefold().split("/")
    return [part for part in parts if part not in ("", ".", "..")] or [""]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_audio_name(name) else name


def _ends_alike(first: list[str], second: list[str]) -> bool:
    return all(one == other for one, other in zip(reversed(first), reversed(second)))
