"""Recognising sound as it arrives."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..audio.samples import ChannelRanges, as_array, full_scale_of, to_mono
from ..models.engine import Engine
from .scanning import Scanner, Window
from .segmenting import DetectionOptions, ReportedClasses


def listen_to(
    engine: Engine, chunks: Iterable[Any], rate: int, options: DetectionOptions, *, keep_up: bool
) -> Iterator[dict[str, Any]]:
    facts, reported = engine.facts, ReportedClasses(engine.facts, options)
    scanner = Scanner(engine, rate, hop_seconds=options.hop_seconds, steady_db=options.steady_db)
    # Loading kernels takes far longer than a hop, and must not happen at the first sound.
    engine.score_sounds([engine.frames(np.zeros(scanner.span, np.float32))])
    origin = time.monotonic()  # When the stream's first sample would have sounded.

    patience = max(scanner.hop * facts.frame_seconds, 0.5)

    def is_late() -> bool:
        return keep_up and time.monotonic() - origin - scanner.samples_read / rate > patience + len(samples) / rate

    def result(window: Window) -> dict[str, Any]:
        scores = np.zeros(len(facts.labels)) if window.scores is None else window.scores
        start = window.start * facts.frame_seconds
        return {
            "start": round(start, 3),
            "end": round(min(start + facts.window_seconds, scanner.samples_read / rate), 3),
            "labels": [] if window.scores is None else [facts.labels[number] for number in reported(scores)],
            "scores": dict(zip(facts.labels, scores.tolist())),
            "skipped": window.skipped,
        }

    asked, full_scale, ranges = time.monotonic(), 1.0, ChannelRanges()
    for chunk in chunks:
        if len(chunk):
            full_scale = full_scale_of(as_array(chunk), at_least=full_scale)
            samples, now = to_mono(chunk, full_scale, ranges), time.monotonic()
            if now - asked > 0.25 * len(samples) / rate or not scanner.samples_read:
                # Having to wait for the source means that nothing is queued.
                origin = now - (scanner.samples_read + len(samples)) / rate
            yield from map(result, scanner.feed(samples, is_late=is_late))
        asked = time.monotonic()
    yield from map(result, scanner.feed(np.zeros(0, np.float32), last=True))
