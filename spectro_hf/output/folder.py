"""Writing a command's results, so that no file of the user's is lost and a crash leaves earlier results whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from ..console import is_first_process
from ..errors import SpectroError, join_names
from .lock import FolderLock, lock_folder
from .record import Record

STAGING = ".spectro-hf.staging"
OVERWRITE_ADVICE = "Choose another --output_dir, or pass --overwrite_output_dir to replace them."


class OutputFolder:
    """A command's `--output_dir`. Entering it locks out other runs, and checks what would be replaced.

    Args:
        path: The folder.
        command: Only what this same command wrote earlier can be replaced.
        names: The files that the command may write.
        last: The file that arrives last, so that its presence means that the rest belongs to it.
        overwrite: Whether earlier results may be replaced.
        inputs: Files that the command reads, which are never replaced.
    """

    def __init__(
        self,
        path: str | os.PathLike,
        command: str,
        names: Iterable[str],
        *,
        last: str | None = None,
        overwrite: bool = False,
        inputs: Iterable[object] = (),
    ) -> None:
        self.path, self.command, self.names, self.last = Path(path), command, list(names), last
        self.overwrite, self.advice = overwrite, OVERWRITE_ADVICE
        self.inputs = {Path(given).expanduser().resolve() for given in inputs if isinstance(given, str | os.PathLike)}
        self._lock: FolderLock | None = None

    def __enter__(self) -> Self:
        if self.path.exists() and not self.path.is_dir():
            raise SpectroError(f"--output_dir {self.path} is a file. Give a folder.")
        self._lock = lock_folder(self.path) if is_first_process() else None
        try:
            self.check()
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._lock = None

    def check(self) -> None:
        """Raise if writing would replace a file that it may not."""
        self.record = Record(self.path)
        self._check([*self.names, *(self._earlier() if self.last else ())])

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a scratch folder, whose files move in once all are written. With `last`, the earlier set goes."""
        stage = self.path / STAGING
        self.overwrite |= self._was_killed_while_moving()
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir(parents=True)
        try:
            yield stage
            written = {path.relative_to(stage).as_posix(): path for path in stage.rglob("*") if path.is_file()}
            earlier = self._earlier() if self.last else []
            try:
                self._check([*written, *earlier])
            except SpectroError as error:  # It came about during the run, whose work must not be lost either.
                aside = Path(tempfile.mkdtemp(prefix="results-", dir=self.path))
                shutil.copytree(stage, aside, dirs_exist_ok=True)
                raise SpectroError(f"{error} This run's results are in {aside}.") from error
            self._move_in(written, earlier)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def clear(self) -> None:
        """Remove what the command wrote here."""
        self._remove(self._earlier())
        self.record.compact()

    def _move_in(self, written: dict[str, Path], earlier: list[str]) -> None:
        if self.command != "detect" and not self.record.has(self.command):
            # From now on only recorded files count as the command's own.
            self.record.add(self.command, {name: self.path / name for name in self._earlier()})
        self.record.add(self.command, written)
        self._remove(sorted(earlier, key=lambda name: name != self.last))
        for name in sorted(written, key=lambda name: name == self.last):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            written[name].replace(self.path / name)
        if self.last:
            self.record.compact()

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self.path / name).unlink()
            if "/" in name:
                with suppress(OSError):
                    (self.path / name).parent.rmdir()

    def _earlier(self) -> list[str]:
        return self.record.files_of(self.command)

    def _was_killed_while_moving(self) -> bool:
        return bool(self.last) and (self.path / STAGING).is_dir() and not (self.path / str(self.last)).exists()

    def _check(self, names: Iterable[str]) -> None:
        taken = [name for name in dict.fromkeys(names) if os.path.lexists(self.path / name)]
        if read := [name for name in taken if (self.path / name).resolve() in self.inputs]:
            self._refuse(read, "which this run reads", "Choose another --output_dir.")
        writers = {name: self.record.writer_of(name) for name in taken}
        if foreign := [name for name in taken if writers[name] is None]:
            why = "changed since we wrote it" if foreign[0] in self.record else "which we did not write"
            self._refuse(foreign, why, "Such files are never replaced: choose another --output_dir, or move them.")
        if others := [name for name in taken if writers[name] != self.command]:
            self._refuse(others, f"from `{writers[others[0]]}`", "Choose another --output_dir.")
        if taken and not self.overwrite and not self._was_killed_while_moving():
            self._refuse(taken, "from an earlier run", self.advice)

    def _refuse(self, names: list[str], why: str, way_out: str) -> None:
        raise SpectroError(f"{self.path} already holds {join_names(names, 4)}, {why}. {way_out}")


def model_files(name: object) -> list[Path]:
    """The files of a model in a folder, or of each member of an ensemble, as inputs of a command."""
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        return []
    folders = [
        Path(part.strip()).expanduser() for part in (os.fspath(name), *os.fspath(name).split("+")) if part.strip()
    ]
    return [path for folder in folders if folder.is_dir() for path in folder.iterdir()]
