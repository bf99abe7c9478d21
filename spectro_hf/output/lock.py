"""One run at a time in an output folder."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary, finalize

from filelock import FileLock, Timeout

from ..errors import SpectroError

LOCK_FILE = ".spectro-hf.lock"


class FolderLock:
    """Held until the last reference to it goes, or the process ends. It leaves no trace, not even an empty folder."""

    def __init__(self, folder: Path) -> None:
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK_FILE, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise SpectroError(
                f"Another run is writing to {folder}. Wait for it to end, or choose another --output_dir."
            ) from None
        finalize(self, _release, lock, created, os.getpid())


_held: WeakValueDictionary[tuple[Path, int], FolderLock] = WeakValueDictionary()


def lock_folder(folder: Path) -> FolderLock:
    """A thread shares its own lock, so that a notebook's cell can be run again while its last trainer lives on."""
    key = folder.resolve(), threading.get_ident()
    _held[key] = lock = _held.get(key) or FolderLock(key[0])
    return lock


def _release(lock: FileLock, created: list[Path], owner: int) -> None:
    if os.getpid() != owner:  # A forked data loader's copy.
        return
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()
    with suppress(OSError):
        for folder in created:
            folder.rmdir()
