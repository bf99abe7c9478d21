"""Decoding with soundfile. This file is copied into checkpoints with its imports."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import numpy as np
import soundfile

from .containers import Part
from .samples import full_scale_of
from .streams import AudioError, AudioStream, Block, live_channels, mono_blocks

BLOCK_VALUES = 2**20


@contextmanager
def open_with_libsndfile(part: Part, start: float, end: float | None) -> Iterator[AudioStream]:
    with _opened(part) as sound:
        rate = sound.samplerate
        # libsndfile reports the largest int64 when a header has no length.
        seconds = sound.frames / rate if sound.frames < 2**62 else None
        last = min(sound.frames, math.inf if end is None else round(end * rate))
        codec = {"MP3": "mp3", "FLAC": "flac"}.get(sound.format, sound.subtype.lower())
        live = partial(_cached_live if isinstance(part.bytes.source, str) else _read_live, part)
        blocks = mono_blocks(_blocks(sound, round(start * rate), last), live)
        yield AudioStream(rate, sound.channels, seconds, blocks, codec)


@contextmanager
def _opened(part: Part) -> Iterator[soundfile.SoundFile]:
    try:
        with ExitStack() as stack:
            yield stack.enter_context(soundfile.SoundFile(part.bytes.path or stack.enter_context(part.bytes.open())))
    except soundfile.LibsndfileError as error:
        # For a damaged MP3, libsndfile claims that the file does not exist.
        reason = "damaged" if "does not exist" in error.error_string else error.error_string.rstrip(".")
        raise AudioError(f"not readable as audio ({reason})") from error


def _read_live(part: Part) -> np.ndarray:
    def whole() -> Iterator[Block]:
        with _opened(part) as sound:
            yield from _blocks(sound, 0, sound.frames)

    return live_channels(whole())


# Each of a recording's cuts asks again.
_cached_live = lru_cache(maxsize=1024)(_read_live)


def _blocks(sound: soundfile.SoundFile, first: int, last: float) -> Iterator[Block]:
    size, position = BLOCK_VALUES // sound.channels, 0
    # NumPy converts 16-bit samples several times faster than libsndfile does.
    kind, full_scale = ("int16", 2.0**15) if sound.subtype == "PCM_16" else ("float32", 1.0)
    if 0 < first < last and sound.seekable():  # Some ADPCM can only be read from the start.
        position = sound.seek(first)
    while first < last and len(block := sound.read(int(min(size, last - position)), kind, always_2d=True)):
        if sound.subtype in ("FLOAT", "DOUBLE"):
            try:
                full_scale = full_scale_of(block, at_least=full_scale)
            except ValueError as error:
                raise AudioError(str(error).rstrip(".")) from error
        if position + len(block) > first:
            yield block[max(first - position, 0) :], full_scale
        position += len(block)
