"""Keeping memory-mapped Arrow files from counting as the process's memory."""

import ctypes
import mmap
import sys
from pathlib import Path

RELEASE_AFTER_BYTES = 2**25
_bytes_read = 0


def note_read(size: int) -> None:
    """Hand mapped pages back every so often. They stay in the system's file cache, so reading them again is cheap.

    Otherwise an epoch adds the whole dataset to the resident size, which job schedulers kill by.
    """
    global _bytes_read
    _bytes_read += size
    if _bytes_read < RELEASE_AFTER_BYTES or sys.platform != "linux":
        return
    _bytes_read = 0
    madvise = ctypes.CDLL(None).madvise
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if line.endswith(b".arrow") and line.split()[1].startswith(b"r-"):
            start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
