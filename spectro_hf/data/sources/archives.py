"""Zip and tar archives, which are unpacked once into the cache and then count as folders."""

import lzma
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from filelock import FileLock

from ...audio.formats import is_audio_name
from ...console import say
from ...errors import SpectroError
from ...files import stable_hash
from ..entries.file_tree import FileTree
from ..entries.usage import Usage
from ..tables.files import TABLE_SUFFIXES

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DEEPEST_NESTING = 3
_MEMBERS_COMPARED = 50


def unpacked(archive: Path, cache: Path) -> Path:
    """The folder that holds the archive's files. Links and paths that lead out of it are refused."""
    status = archive.stat()
    # Hidden, in case the cache lies in a dataset's folder.
    folder = cache / ".archives" / stable_hash(str(archive.resolve()), status.st_size, status.st_mtime_ns)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")), _naming_errors(archive):
        if not folder.is_dir():
            say(f"Unpacking {archive.name} into {folder}")
            unfinished = folder.with_suffix(".part")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            try:
                _extract(archive, unfinished)
                unfinished.rename(folder)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
    return folder


def with_archives_unpacked(tree: FileTree, cache: Path, usage: Usage) -> FileTree:
    """clips.zip stands for the folder clips/, unless the tree has its files already."""
    for _ in range(_DEEPEST_NESTING):
        if not (archives := [name for name in tree.files if ARCHIVE.search(name)]):
            break
        paths, tree = tree.files, tree.without(archives)
        for name in archives:
            if _is_in(paths[name], tree):
                usage.leave_out("an archive with nothing new", [name])
                continue
            members = FileTree(unpacked(paths[name], cache)).files
            folder = ARCHIVE.sub("", name)
            tops = {member.partition("/")[0] if "/" in member else "/" for member in members}
            if len(tops) == 1 and posixpath.basename(folder).startswith(min(tops)):  # It has a folder of its own name.
                folder = posixpath.dirname(folder)
            added = {posixpath.join(folder, member): path for member, path in members.items()}
            if clashes := sorted(added.keys() & tree.files.keys()):
                raise SpectroError(
                    f"{tree.shown(name)} holds {clashes[0]}, which is unpacked too, and other files that are not. "
                    f"Unpack all of it, or pass --ignore_files '{name}'."
                )
            tree.files.update(added)
            if name in tree.splits:
                tree.splits.update(dict.fromkeys(added, tree.splits[name]))
            usage.use_files("archive", [name])
    return tree


def _is_in(archive: Path, tree: FileTree) -> bool:
    """Whether its first clips and tables are there. Going through all of a tar would take minutes."""
    by_name = defaultdict(list)
    for name, path in tree.files.items():
        by_name[posixpath.basename(name)].append(path)

    def is_there(name: str, size: int, head: bytes) -> bool:
        if not is_audio_name(name):  # A table may have been mended since it was unpacked.
            return name in by_name
        alike = (path for path in by_name.get(name, ()) if path.is_file() and path.stat().st_size == size)
        return any(_head(open(path, "rb")) == head for path in alike)

    with _naming_errors(archive):
        found = [is_there(*member) for member in islice(_data_members(archive), _MEMBERS_COMPARED)]
    return sum(found) >= 0.8 * len(found)  # A few clips may have been thrown out.


def _head(file: IO[bytes]) -> bytes:
    with file:
        return file.read(2**20)


def _is_data(name: str) -> bool:
    is_table = name.lower().endswith((*TABLE_SUFFIXES, ".textgrid", ".parquet"))
    return not posixpath.basename(name).startswith(".") and (
        is_audio_name(name) or is_table or bool(ARCHIVE.search(name))
    )


def _data_members(archive: Path) -> Iterator[tuple[str, int, bytes]]:
    """The name, size and first bytes of each clip and table."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if _is_data(entry.filename):
                    yield posixpath.basename(entry.filename), entry.file_size, _head(zipped.open(entry))
    else:
        with tarfile.open(archive, "r|*") as tarred:
            for member in tarred:
                if member.isfile() and _is_data(member.name) and (file := tarred.extractfile(member)):
                    yield posixpath.basename(member.name), member.size, _head(file)


def _extract(archive: Path, folder: Path) -> None:
    def check_room(size: int) -> None:
        if size > (free := shutil.disk_usage(folder).free):
            raise SpectroError(
                f"{archive} unpacks to {size / 1e9:.1f} GB or more, and the cache has {free / 1e9:.1f} GB free. "
                "Free some space, or choose another --cache_dir."
            )

    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            check_room(sum(member.file_size for member in zipped.infolist()))
            zipped.extractall(folder)
    else:
        with tarfile.open(archive, "r|*") as tarred:
            for member in tarred:
                check_room(member.size)
                tarred.extract(member, folder, filter="data")


@contextmanager
def _naming_errors(archive: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise SpectroError(
            f"{archive} cannot be unpacked ({error}). Unpack it yourself, or download it again."
        ) from error
