"""What every decoder takes and gives. This file is copied into checkpoints with its imports."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from ..errors import SpectroError
from .samples import ChannelRanges, mix_down

EncodedAudio = str | os.PathLike | bytes
Block = tuple[np.ndarray, float]  # (samples, channels), and the value that stands for 1.0.


class AudioError(SpectroError):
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


def mono_blocks(blocks: Iterable[Block], live_in_recording: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
    """The mean of the live channels, refusing what is not a number.

    Unless the first block shows that all are live, the whole recording decides, so that every cut is mixed alike.
    """
    live = None
    for block, full_scale in blocks:
        if not len(block):
            continue
        if live is None:
            ranges = ChannelRanges().add(block, full_scale)
            live = ranges.live if ranges.is_settled else live_in_recording()
        mono = mix_down(block, live, full_scale)
        if not np.isfinite(mono).all():
            raise AudioError("holds NaN or infinite samples")
        yield mono


def live_channels(blocks: Iterable[Block]) -> np.ndarray:
    """A flag for each channel of a recording, which is read no further than it takes to know."""
    ranges = ChannelRanges()
    with suppress(AudioError):  # Damage is reported by the read that meets it, and spoils no earlier cut.
        for block, full_scale in blocks:
            if len(ranges.low) not in (0, block.shape[1]) or ranges.add(block, full_scale).is_settled:
                break
    return ranges.live
