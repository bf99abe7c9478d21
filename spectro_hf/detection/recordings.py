"""Timed events in a recording of any length."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..audio.decoding import AudioError, AudioStream, open_audio
from ..audio.samples import decoded_part, encoded_part
from ..console import progress
from ..models.engine import Engine
from .events import EVENT_COLUMNS, Events
from .scanning import Scanner, Window
from .segmenting import DetectionOptions, ReportedClasses, find_events


@dataclass
class Detection:
    events: Events
    windows: pd.DataFrame  # A score a class, indexed by file, start and end; 0 where nothing sounded.


def detect_in(engine: Engine, audio: Any, rate: int | None, options: DetectionOptions) -> Detection:
    facts, reported = engine.facts, ReportedClasses(engine.facts, options)
    encoded = encoded_part(audio)
    file = os.fspath(encoded) if isinstance(encoded, str | os.PathLike) else ""
    starts, rows, nothing = [], [], np.zeros(len(facts.labels), np.float32)
    try:
        with _opened(audio, rate) as stream:
            scanner = Scanner(engine, stream.rate, hop_seconds=options.hop_seconds, steady_db=options.steady_db)

            def recorded() -> Iterator[Window]:
                for window in _scan(stream, scanner, os.path.basename(file)):
                    starts.append(window.start * facts.frame_seconds)
                    rows.append(nothing if window.scores is None else window.scores.astype(np.float32))
                    yield window

            found = find_events(recorded(), reported, hop=scanner.hop, width=scanner.width)
        if not scanner.samples_read:
            raise AudioError("holds no samples")
    except AudioError as error:
        raise AudioError(f"{file or 'audio bytes'}: {error}") from error

    seconds = scanner.samples_read / stream.rate

    def time(frame: int) -> float:
        return round(min(max(frame - 0.5, 0) * facts.frame_seconds, seconds), 3)

    events = [
        (file, time(start), time(end), facts.labels[label], round(score, 4)) for start, end, label, score in found
    ]
    ends = np.minimum(np.array(starts) + facts.window_seconds, seconds)
    index = pd.MultiIndex.from_arrays(
        [[file] * len(starts), np.round(starts, 3), ends.round(3)], names=EVENT_COLUMNS[:3]
    )
    windows = pd.DataFrame(np.array(rows).reshape(len(index), len(nothing)), index, facts.labels)
    return Detection(Events(pd.DataFrame(events, columns=EVENT_COLUMNS), {file: seconds}), windows)


@contextmanager
def _opened(audio: Any, rate: int | None) -> Iterator[AudioStream]:
    if (encoded := encoded_part(audio)) is not None:
        with open_audio(encoded) as stream:
            yield stream
    else:
        samples, rate = decoded_part(audio, rate)
        yield AudioStream(rate, 1, len(samples) / rate, iter(np.split(samples, range(2**20, len(samples), 2**20))))


def _scan(stream: AudioStream, scanner: Scanner, name: str) -> Iterator[Window]:
    total = stream.seconds and round(stream.seconds)
    # The next block is decoded while this one is scored.
    with progress(name, total, "s", delay=1, leave=False) as bar, ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, stream.blocks, None)
        while (block := upcoming.result()) is not None:
            upcoming = reader.submit(next, stream.blocks, None)
            # A block at a low rate may be minutes long, and would grow manyfold in resampling.
            for piece in np.split(block, range(30 * stream.rate, len(block), 30 * stream.rate)):
                yield from scanner.feed(piece)
            bar.update(round(scanner.samples_read / stream.rate) - bar.n)
    yield from scanner.feed(np.zeros(0, np.float32), last=True)
