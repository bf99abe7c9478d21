"""What every decoder takes and gives. This file is copied into checkpoints with its imports."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from .samples import mix_down

EncodedAudio = str | os.PathLike | bytes


class AudioError(ValueError):
    """Audio that cannot be used. The message says why."""


@dataclass
class AudioStream:
    """An open recording: its header, and an iterator over mono float32 blocks."""

    rate: int
    channels: int
    seconds: float | None  # Of the whole recording; None if its header does not say.
    blocks: Iterator[np.ndarray]
    codec: str = "samples"


@dataclass(frozen=True)
class ByteRange:
    """The bytes of one recording in a file. Ranges of an unchanged file are equal, so they can key a cache."""

    source: str | bytes
    start: int
    stop: int
    size: int = field(repr=False)  # Of the whole file.
    modified: int = field(default=0, repr=False)

    @classmethod
    def of(cls, source: EncodedAudio) -> "ByteRange":
        if isinstance(source, bytes):
            return cls(source, 0, len(source), len(source))
        status = os.stat(source)
        return cls(os.path.abspath(source), 0, status.st_size, status.st_size, status.st_mtime_ns)

    @property
    def path(self) -> str | None:
        """The path, if the range is all of a file on disk."""
        return self.source if isinstance(self.source, str) and len(self) == self.size else None

    def __len__(self) -> int:
        return self.stop - self.start

    def open(self) -> BinaryIO:
        file = io.BytesIO(self.source) if isinstance(self.source, bytes) else open(self.source, "rb")  # noqa: SIM115
        return file if len(self) == self.size else io.BufferedReader(_RangeReader(file, self.start, len(self)))


class _RangeReader(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self.file, self.start, self.size, self.position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self.size)[whence], 0)
        return self.position

    def readinto(self, buffer: Any) -> int:
        self.file.seek(self.start + self.position)
        data = self.file.read(max(min(len(buffer), self.size - self.position), 0))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        self.file.close()
        super().close()


def finite_mono(block: np.ndarray, full_scale: float = 1) -> np.ndarray:
    """(samples, channels) as mono, refusing what is not a number."""
    mono = mix_down(block, full_scale)
    if not np.isfinite(mono).all():
        raise AudioError("holds NaN or infinite samples")
    return mono
