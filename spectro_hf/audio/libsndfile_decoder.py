"""Decoding with soundfile. This file is copied into checkpoints with its imports."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import soundfile

from .containers import Part
from .samples import full_scale_of
from .streams import AudioError, AudioStream, finite_mono

BLOCK_VALUES = 2**20


@contextmanager
def open_with_libsndfile(part: Part, start: float, end: float | None) -> Iterator[AudioStream]:
    try:
        with ExitStack() as stack:
            sound = stack.enter_context(soundfile.SoundFile(part.bytes.path or stack.enter_context(part.bytes.open())))
            rate = sound.samplerate
            # libsndfile reports the largest int64 when a header has no length.
            seconds = sound.frames / rate if sound.frames < 2**62 else None
            last = min(sound.frames, math.inf if end is None else round(end * rate))
            codec = {"MP3": "mp3", "FLAC": "flac"}.get(sound.format, sound.subtype.lower())
            yield AudioStream(rate, sound.channels, seconds, _blocks(sound, round(start * rate), last), codec)
    except soundfile.LibsndfileError as error:
        # For a damaged MP3, libsndfile claims that the file does not exist.
        reason = "damaged" if "does not exist" in error.error_string else error.error_string.rstrip(".")
        raise AudioError(f"not readable as audio ({reason})") from error


def _blocks(sound: soundfile.SoundFile, first: int, last: float) -> Iterator[np.ndarray]:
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
            yield finite_mono(block[max(first - position, 0) :], full_scale)
        position += len(block)
