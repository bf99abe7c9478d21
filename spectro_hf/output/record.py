"""The record, in each output folder, of which command wrote which file, and with what content."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..files import file_digest, new_file
from .unrecorded import recognise, usual_files

RECORD_FILE = ".spectro-hf.jsonl"


class Record:
    """A file counts as ours only while it is as we wrote it: once edited, it is the user's work."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / RECORD_FILE
        self._writers: dict[str, dict[str, str]] = defaultdict(dict)  # By file, then by digest.
        if self.path.is_file():
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # A kill can cut the last line short.
                    entry = json.loads(line)
                    if not os.path.isabs(entry["file"]) and ".." not in Path(entry["file"]).parts:
                        self._writers[entry["file"]][entry["digest"]] = entry["command"]

    def __contains__(self, name: str) -> bool:
        return name in self._writers

    def writer_of(self, name: str) -> str | None:
        """The command that wrote the file as it now is; None for anyone else's."""
        path = self.folder / name
        if not path.is_file() or path.is_symlink():
            return None
        if name in self:
            return self._writers[name].get(file_digest(path))
        writer = recognise(path)
        # What a command left out of its record is not its own. Only `detect` adds to what it wrote earlier.
        return None if writer != "detect" and self.has(writer) else writer

    def has(self, command: str | None) -> bool:
        return any(command in writers.values() for writers in self._writers.values())

    def files_of(self, command: str) -> list[str]:
        """The files that a command wrote and nobody changed."""
        recorded = [name for name, writers in self._writers.items() if command in writers.values()]
        return [name for name in recorded or usual_files(self.folder, command) if self.writer_of(name) == command]

    def add(self, command: str, contents: dict[str, Path]) -> None:
        """Call it before the files are moved into place, so that a kill cannot leave one of ours unrecorded."""
        entries = {name: file_digest(path) for name, path in contents.items()}
        with open(self.path, "a", encoding="utf-8") as file:
            file.write("\n" + "".join(_line(command, name, digest) for name, digest in entries.items()))
        for name, digest in entries.items():
            self._writers[name].pop(digest, None)
            self._writers[name][digest] = command

    def compact(self) -> None:
        """Keep only the latest entry of each file that still exists."""
        latest = {name: [*writers.items()][-1] for name, writers in self._writers.items()}
        lines = [
            _line(command, name, digest) for name, (digest, command) in latest.items() if (self.folder / name).exists()
        ]
        if lines:
            with new_file(self.path, overwrite=True) as unfinished:
                unfinished.write_text("".join(sorted(lines)), encoding="utf-8")
        else:
            self.path.unlink(missing_ok=True)


def writers_of(files: Iterable[Path]) -> dict[Path, str]:
    """Those of `files` that a command wrote and nobody changed, wherever their output folder is."""
    records: dict[Path, Record] = {}
    found = {}
    for path in files:
        absolute = path.absolute()
        for folder in absolute.parents:
            if folder not in records:
                records[folder] = Record(folder)
        above = (records[folder] for folder in absolute.parents if records[folder]._writers)
        record = next((one for one in above if absolute.relative_to(one.folder).as_posix() in one), None)
        record = record or records[absolute.parent]
        if writer := record.writer_of(absolute.relative_to(record.folder).as_posix()):
            found[path] = writer
    return found


def _line(command: str, name: str, digest: str) -> str:
    return json.dumps({"command": command, "file": name, "digest": digest}) + "\n"
