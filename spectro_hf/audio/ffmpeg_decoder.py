"""Decoding with PyAV, whose wheels hold FFmpeg. This file is copied into checkpoints with its imports."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from .containers import Part
from .streams import AudioError, AudioStream, Block, live_channels, mono_blocks

# A decoder needs the frames before a cut to get its first samples right.
LEAD_IN_SECONDS = 0.5
# These are bare frames, with no length or timestamps to seek by.
_FRAME_STREAMS = ("mp3", "aac", "ac3")
# Where MP3s were joined, a tag reads as a few bad frames. More than this share of them is damage.
_MOST_BAD_PACKETS = 0.02
# FFmpeg needs a few frames to open a stream, and mistimes the last page of an Ogg file.
_UNSEEKABLE_END_SECONDS = 2.5
TimedFrames = tuple[float, Iterator[Any]]  # The time of the first frame, and the frames.


@dataclass(frozen=True)
class _FrameIndex:
    seconds: float
    times: np.ndarray
    offsets: np.ndarray  # In bytes.


@contextmanager
def open_with_ffmpeg(part: Part, start: float, end: float | None) -> Iterator[AudioStream]:
    import av

    try:
        with ExitStack() as stack:
            container = stack.enter_context(_container(part))
            frames = _frames(container)
            if (head := next(frames, None)) is None:
                raise AudioError("holds no samples")
            index = _index_of(part) if part.format in _FRAME_STREAMS else None
            seconds = index.seconds if index else _stated_seconds(container, part)
            time, rate = 0.0, head.sample_rate
            frames = chain([head], frames)
            lead_in = min(start - LEAD_IN_SECONDS, (seconds or math.inf) - _UNSEEKABLE_END_SECONDS)
            # Joined MPEG streams start their timestamps again.
            if lead_in > LEAD_IN_SECONDS and part.format not in ("mpeg", "mpegts"):
                found = _find_by_index(part, index, lead_in, stack) if index else _seek(container, head, lead_in)
                time, frames = found or (0.0, _frames(stack.enter_context(_container(part))))
            live = partial(_cached_live if isinstance(part.bytes.source, str) else _read_live, part, rate)
            blocks = mono_blocks(_blocks(frames, rate, round(time * rate), start, end), live)
            yield AudioStream(
                rate,
                head.layout.nb_channels,
                seconds,
                blocks,
                container.streams.audio[0].codec_context.codec.canonical_name,
            )
    except (av.FFmpegError, UnicodeDecodeError) as error:
        raise AudioError(f"not readable as audio ({getattr(error, 'strerror', 'its tags are not UTF-8')})") from error


@contextmanager
def _container(part: Part) -> Iterator[Any]:
    import av

    options = {"ignore_length": "1"} if part.runs_past_header else {}
    with part.bytes.open() as file, av.open(file, "r", part.format, container_options=options) as container:
        if not container.streams.audio:
            raise AudioError("holds no audio track")
        yield container


def _stated_seconds(container: Any, part: Part) -> float | None:
    stream = container.streams.audio[0]
    if part.runs_past_header or part.format in ("mpeg", "mpegts", "amr"):  # FFmpeg would only estimate.
        return None
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return container.duration and container.duration / 1e6


def _frames(container: Any) -> Iterator[Any]:
    """The first audio track. Its last packet may be cut off, as a recorder that lost power leaves it."""
    import av

    is_frame_stream, bad, failure, previous = container.format.name in _FRAME_STREAMS, 0, None, None
    for number, packet in enumerate(container.demux(audio=0)):
        if failure and packet.size and (not is_frame_stream or bad > 8 + _MOST_BAD_PACKETS * number):
            raise failure
        try:
            for previous in packet.decode():
                yield previous
        except av.InvalidDataError as error:
            bad, failure = bad + 1, error
            if is_frame_stream and previous is not None and packet.duration:  # So that what follows keeps its time.
                yield _silence_like(previous, float(packet.duration * packet.time_base))


def _silence_like(frame: Any, seconds: float) -> Any:
    silence = type(frame)(frame.format.name, frame.layout.name, max(round(seconds * frame.sample_rate), 1))
    silence.sample_rate = frame.sample_rate
    for plane in silence.planes:
        plane.update(bytes(plane.buffer_size))
    return silence


def _find_by_index(part: Part, index: _FrameIndex, time: float, stack: ExitStack) -> TimedFrames | None:
    entry = max(int(np.searchsorted(index.times, time, side="right")) - 1, 0)
    rest = replace(part.bytes, start=part.bytes.start + int(index.offsets[entry]))
    frames = _frames(stack.enter_context(_container(replace(part, bytes=rest))))
    head = next(frames, None)
    return head and (float(index.times[entry]) + (head.time or 0.0), chain([head], frames))


def _seek(container: Any, first_frame: Any, time: float) -> TimedFrames | None:
    """None if the file cannot be searched, or the search overshoots."""
    import av

    stream, origin = container.streams.audio[0], first_frame.time or 0.0
    try:
        container.seek(round((origin + time) / stream.time_base), stream=stream)
        frames = _frames(container)
        head = next(frames, None)
    except av.FFmpegError:
        return None
    if head is None or head.time is None or head.time - origin > time + LEAD_IN_SECONDS / 2:
        return None
    return head.time - origin, chain([head], frames)


def _index_of(part: Part) -> _FrameIndex:
    """Made once for a file on disk, so that each cut from it costs only its own length."""
    return _cached_index(part) if isinstance(part.bytes.source, str) else _read_index(part)


def _read_index(part: Part) -> _FrameIndex:
    times, offsets, end = [], [], 0.0
    with _container(part) as container:
        stream = container.streams.audio[0]
        unit, origin = float(stream.time_base), stream.start_time or 0
        for number, packet in enumerate(container.demux(stream)):
            if packet.size:
                end = (packet.pts - origin + packet.duration) * unit
                # Opened at a joined file's index frame, FFmpeg would skip samples that the whole file keeps.
                if number % 16 == 0 and not (number and re.search(rb"Xing|Info|VBRI", bytes(packet))):
                    times.append((packet.pts - origin) * unit)
                    offsets.append(packet.pos)
    return _FrameIndex(end, np.array(times), np.array(offsets))


def _read_live(part: Part, rate: int) -> np.ndarray:
    import av

    def whole() -> Iterator[Block]:
        with suppress(av.FFmpegError), _container(part) as container:  # The read that meets damage reports it.
            yield from _blocks(_frames(container), rate, 0, 0.0, None)

    return live_channels(whole())


_cached_index, _cached_live = lru_cache(maxsize=1024)(_read_index), lru_cache(maxsize=1024)(_read_live)


def _blocks(frames: Iterator[Any], rate: int, position: int, start: float, end: float | None) -> Iterator[Block]:
    """The samples from `start` to `end` seconds, of frames that begin at the sample `position`."""
    first, last = round(start * rate), math.inf if end is None else round(end * rate)
    for frame in _as_float(frames, rate):
        if position + frame.samples > first:
            wanted = slice(max(first - position, 0), int(min(last - position, frame.samples)))
            yield frame.to_ndarray().T[wanted], 1.0
        position += frame.samples
        if position >= last:
            return


def _as_float(frames: Iterator[Any], rate: int) -> Iterator[Any]:
    """Large float frames at one rate. Joined files may change their rate or channels on the way."""
    import av

    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(format="fltp", rate=rate, frame_size=2**14)
        for frame in alike:
            frame.pts = None
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
