"""Audio files to mono samples, whole or not at all, with no system FFmpeg.

This file is copied into checkpoints with its imports.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache

import numpy as np
import soxr

from .containers import Part, parts_of
from .ffmpeg_decoder import open_with_ffmpeg
from .libsndfile_decoder import open_with_libsndfile
from .streams import AudioError, AudioStream, ByteRange, EncodedAudio

MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 100, 1_000_000
# These two bound what is held in memory whole; `open_audio` reads any length.
MAX_CLIP_SECONDS = 4 * 3600
MAX_CLIP_SAMPLES = 2**30


def read_audio(source: EncodedAudio, start: float = 0.0, end: float | None = None) -> tuple[np.ndarray, int]:
    """Decode a path or a file's bytes, from `start` to `end` seconds, to mono float32 samples and their rate."""
    samples, stream = read_with_header(source, start, end)
    return samples, stream.rate


def read_with_header(source: EncodedAudio, start: float, end: float | None) -> tuple[np.ndarray, AudioStream]:
    """As `read_audio`, with the closed stream in place of its rate."""
    with open_audio(source, start, end) as stream:
        most = min(MAX_CLIP_SECONDS * stream.rate, MAX_CLIP_SAMPLES)
        too_long = AudioError(
            f"longer than the {most / stream.rate / 3600:.2g} hours a clip may have; "
            "cut it with start and end columns, or use `spectro-hf detect`"
        )
        if (min(stream.seconds or 0, end or np.inf) - start) * stream.rate > most:
            raise too_long
        blocks, count = [], 0
        for block in stream.blocks:
            blocks.append(block)
            count += len(block)
            if count > most:
                raise too_long
    if not count and start:
        raise AudioError(f"the clip starts at {start:g} s, after the file's {audio_seconds(source):g} s")
    if not count:
        raise AudioError("holds no samples")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks), stream


def audio_seconds(source: EncodedAudio) -> float:
    """A recording's length. It is decoded only if its header does not say."""
    return length_and_rate(source)[0]


def length_and_rate(source: EncodedAudio) -> tuple[float, int]:
    lengths, rates = zip(*map(_measured, _parts(source)))
    return sum(lengths), rates[0]


@contextmanager
def open_audio(source: EncodedAudio, start: float = 0.0, end: float | None = None) -> Iterator[AudioStream]:
    """Open a recording of any length for reading block by block."""
    parts = _parts(source)
    if len(parts) == 1:
        with _open_part(parts[0], start, end) as stream:
            yield stream
        return
    with _open_part(parts[0]) as first, closing(_joined_blocks(parts, first.rate, start, end)) as blocks:
        yield AudioStream(first.rate, first.channels, sum(map(_seconds, parts)), blocks, first.codec)


def _parts(source: EncodedAudio) -> list[Part]:
    try:
        return (parts_of if isinstance(source, bytes) else _cached_parts)(ByteRange.of(source))
    except OSError as error:
        raise AudioError((error.strerror or str(error)).lower()) from error


def _seconds(part: Part) -> float:
    return _measured(part)[0]


def _measured(part: Part) -> tuple[float, int]:
    return (_measure if isinstance(part.bytes.source, bytes) else _cached_measure)(part)


def _measure(part: Part) -> tuple[float, int]:
    with _open_part(part) as stream:
        return stream.seconds or sum(map(len, stream.blocks)) / stream.rate, stream.rate


# Each of a recording's cuts asks these again.
_cached_parts, _cached_measure = lru_cache(maxsize=1024)(parts_of), lru_cache(maxsize=1024)(_measure)


@contextmanager
def _open_part(part: Part, start: float = 0.0, end: float | None = None) -> Iterator[AudioStream]:
    uses_ffmpeg = part.decoder == "ffmpeg" or (start > 0 and part.seeks_slowly)
    with (open_with_ffmpeg if uses_ffmpeg else open_with_libsndfile)(part, start, end) as stream:
        if stream.channels > MAX_CHANNELS:
            raise AudioError(f"claims {stream.channels} channels; the limit is {MAX_CHANNELS}")
        if not MIN_RATE <= stream.rate <= MAX_RATE:
            raise AudioError(f"claims a rate of {stream.rate} Hz; the limits are {MIN_RATE} and {MAX_RATE} Hz")
        yield stream


def _joined_blocks(parts: list[Part], rate: int, start: float, end: float | None) -> Generator[np.ndarray, None, None]:
    """Recordings that were joined into one file, one after another and at the first one's rate."""
    offset = 0.0
    for part in parts:
        if end is not None and offset >= end:
            return
        if offset + _seconds(part) > start:
            with _open_part(part, max(start - offset, 0), None if end is None else end - offset) as stream:
                yield from stream.blocks if stream.rate == rate else _resampled(stream, rate)
        offset += _seconds(part)


def _resampled(stream: AudioStream, rate: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(stream.rate, rate, 1)
    yield from map(resampler.resample_chunk, stream.blocks)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
