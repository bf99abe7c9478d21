"""Audio files to mono samples, with no system FFmpeg.

This file is copied into checkpoints with its imports.
"""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

import numpy as np
import soundfile

from .samples import mix_down

MAX_CHANNELS = 256
MIN_RATE, MAX_RATE = 100, 1_000_000
# These two bound what is held in memory whole; `open_audio` reads any length.
MAX_CLIP_SECONDS = 4 * 3600
MAX_CLIP_SAMPLES = 2**30
BLOCK_VALUES = 2**20

EncodedAudio = str | os.PathLike | bytes


class AudioError(ValueError):
    """Audio that cannot be used. The message says why."""


@dataclass
class AudioStream:
    """An open recording: its header, and an iterator over mono float32 blocks."""

    rate: int
    channels: int
    seconds: float | None
    blocks: Iterator[np.ndarray]


def read_audio(source: EncodedAudio, start: float = 0.0, end: float | None = None) -> tuple[np.ndarray, int]:
    """Decode a path or a file's bytes, from `start` to `end` seconds, to mono float32 samples and their rate."""
    with open_audio(source, start, end) as stream:
        return collect(stream), stream.rate


def collect(stream: AudioStream) -> np.ndarray:
    """All of a stream's samples, refusing a header that claims too many before any is read."""
    most = min(MAX_CLIP_SECONDS * stream.rate, MAX_CLIP_SAMPLES)
    too_long = AudioError(
        f"longer than the {most / stream.rate / 3600:.2g} hours a clip may have; "
        "cut it with start and end columns, or use `spectro-hf detect`"
    )
    if (stream.seconds or 0) * stream.rate > most:
        raise too_long
    blocks, count = [], 0
    for block in stream.blocks:
        blocks.append(block)
        count += len(block)
        if count > most:
            raise too_long
    if not count:
        raise AudioError("holds no samples")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


@contextmanager
def open_audio(source: EncodedAudio, start: float = 0.0, end: float | None = None) -> Iterator[AudioStream]:
    """Open a recording of any length for reading block by block."""
    with ExitStack() as stack:
        try:
            file = io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(open(source, "rb"))
        except OSError as error:
            raise AudioError((error.strerror or str(error)).lower()) from error
        head = file.read(12)
        file.seek(0)
        if not head:
            raise AudioError("the file is empty")
        container = _container_soundfile_lacks(head)
        opener = _open_av(file, container, start, end) if container else _open_soundfile(source, start, end)
        stream = stack.enter_context(opener)
        if stream.channels > MAX_CHANNELS:
            raise AudioError(f"claims {stream.channels} channels; the limit is {MAX_CHANNELS}")
        if not MIN_RATE <= stream.rate <= MAX_RATE:
            raise AudioError(f"claims a rate of {stream.rate} Hz; the limits are {MIN_RATE} and {MAX_RATE} Hz")
        yield stream


def _container_soundfile_lacks(head: bytes) -> str | None:
    """FFmpeg's name for the container. Naming it keeps FFmpeg from following playlists to other files."""
    if head[4:8] == b"ftyp":
        return "mov"
    if head[:2] in (b"\xff\xf1", b"\xff\xf9"):
        return "aac"
    return {b"\x1aE\xdf\xa3": "matroska", b"caff": "caf", b"#!AM": "amr"}.get(head[:4])


def _mono(block: np.ndarray, full_scale: int = 1) -> np.ndarray:
    mono = mix_down(block, full_scale)
    if not np.isfinite(mono).all():
        raise AudioError("holds NaN or infinite samples")
    return mono


@contextmanager
def _open_soundfile(source: EncodedAudio, start: float, end: float | None) -> Iterator[AudioStream]:
    def blocks(sound: soundfile.SoundFile, remaining: float) -> Iterator[np.ndarray]:
        size = BLOCK_VALUES // sound.channels
        # NumPy converts 16-bit samples several times faster than libsndfile does.
        kind = "int16" if sound.subtype == "PCM_16" else "float32"
        while remaining > 0 and len(block := sound.read(int(min(size, remaining)), kind, always_2d=True)):
            remaining -= len(block)
            yield _mono(block, 2**15 if kind == "int16" else 1)

    try:
        with soundfile.SoundFile(io.BytesIO(source) if isinstance(source, bytes) else source) as sound:
            rate, first = sound.samplerate, round(start * sound.samplerate)
            if first and first >= sound.frames:
                raise AudioError(f"the clip starts at {start:g} s, after the file's {sound.frames / rate:g} s")
            if first:
                sound.seek(first)
            count = min(sound.frames, math.inf if end is None else round(end * rate)) - first
            # libsndfile reports the largest int64 when a header has no length.
            yield AudioStream(rate, sound.channels, count / rate if count < 2**62 else None, blocks(sound, count))
    except soundfile.LibsndfileError as error:
        # For a damaged MP3, libsndfile claims that the file does not exist.
        reason = "damaged" if "does not exist" in error.error_string else error.error_string.rstrip(".")
        raise AudioError(f"not readable as audio ({reason})") from error


@contextmanager
def _open_av(file: BinaryIO, container_name: str, start: float, end: float | None) -> Iterator[AudioStream]:
    import av

    def blocks(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[np.ndarray]:
        to_float = av.AudioResampler(format="fltp", rate=rate, frame_size=2**14)
        first, last = round(start * rate), math.inf if end is None else round(end * rate)
        position = 0
        for decoded in chain(frames, [None]):
            for frame in to_float.resample(decoded):
                if position + frame.samples > first:
                    wanted = slice(max(first - position, 0), int(min(last - position, frame.samples)))
                    yield _mono(frame.to_ndarray().T[wanted])
                position += frame.samples
                if position >= last:
                    return

    try:
        with av.open(file, mode="r", format=container_name) as container:
            frames = container.decode(audio=0) if container.streams.audio else iter(())
            if (head := next(frames, None)) is None:
                raise AudioError("holds no audio track")
            seconds = container.duration and min(container.duration / av.time_base, end or math.inf) - start
            rate = head.sample_rate
            yield AudioStream(rate, head.layout.nb_channels, seconds, blocks(chain([head], frames), rate))
    except (av.FFmpegError, UnicodeDecodeError) as error:
        raise AudioError(f"not readable as audio ({getattr(error, 'strerror', 'its tags are not UTF-8')})") from error
