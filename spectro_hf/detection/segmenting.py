"""From scored windows to timed events."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import SpectroError, join_names
from ..models.engine import ModelFacts
from ..options import option
from .scanning import Window


@dataclass
class DetectionOptions:
    threshold: float | None = option(None, "Least score to report: 0.5, or a multi-label model's own thresholds.")
    hop_seconds: float | None = option(None, "Time between windows: by default a quarter of one, at most a whole.")
    background: str | None = option(None, "A class never to report; by default one named 'background'.")
    steady_db: float | None = option(
        None, "Level in dBFS from which an unchanging sound counts; by default that of quiet training clips."
    )

    def is_background(self, label: str) -> bool:
        return label.casefold() == (self.background or "background").casefold()


class ReportedClasses:
    """The predicted classes of a row of scores, less the background class."""

    def __init__(self, facts: ModelFacts, options: DetectionOptions) -> None:
        if options.threshold is not None and not 0 <= options.threshold <= 1:
            raise SpectroError(f"--threshold must be from 0 to 1, got {options.threshold:g}.")
        self.task = facts.task
        self.thresholds = np.array((facts.thresholds or 0.5) if options.threshold is None else options.threshold)
        self.reported = np.array([not options.is_background(label) for label in facts.labels])
        if options.background and self.reported.all():
            raise SpectroError(
                f"--background {options.background} is not one of the classes: {join_names(facts.labels, 30)}."
            )

    def __call__(self, scores: np.ndarray) -> list[int]:
        return np.flatnonzero(self.task.decide(scores, self.thresholds) & self.reported).tolist()


@dataclass
class Stretch:
    """Frames from `start` to `end`, of which `weight` hold sound, and their mean scores."""

    start: int
    end: int
    weight: int
    scores: np.ndarray

    def absorb(self, other: "Stretch") -> None:
        self.scores = (self.scores * self.weight + other.scores * other.weight) / (self.weight + other.weight)
        self.start, self.end, self.weight = (
            min(self.start, other.start),
            max(self.end, other.end),
            self.weight + other.weight,
        )


def find_events(
    windows: Iterable[Window], reported: ReportedClasses, *, hop: int, width: int
) -> list[tuple[int, int, int, float]]:
    """Each event's first frame, end frame, class and score. Pauses under half a window do not end one."""
    events: list[tuple[int, Stretch]] = []
    latest: dict[int, Stretch] = {}
    for stretch in _stretches(windows, hop, width):
        for label in reported(stretch.scores):
            if label in latest and stretch.start - latest[label].end <= width // 2:
                latest[label].absorb(stretch)
                continue
            if reported.task.classes_exclude_each_other:
                latest.clear()
            latest[label] = Stretch(stretch.start, stretch.end, stretch.weight, stretch.scores)
            events.append((label, latest[label]))
    return [(event.start, event.end, label, float(event.scores[label])) for label, event in events]


def _stretches(windows: Iterable[Window], hop: int, width: int) -> Iterator[Stretch]:
    """The sound in each hop, scored by the windows over it. Those that hold more sound count for far more."""
    recent: deque[Window] = deque(maxlen=-(-width // hop))

    def stretch(window: Window, offset: int) -> Iterator[Stretch]:
        sounding = np.flatnonzero(window.sounding[offset : offset + hop]) + window.start + offset
        voters = [
            other
            for other in recent
            if other.scores is not None and len(sounding) and other.start + width > sounding[0]
        ]
        if voters:
            weights = [float(other.sounding.sum()) ** 2 for other in voters]
            scores = np.average(np.array([other.scores for other in voters]), axis=0, weights=weights)
            yield Stretch(int(sounding[0]), int(sounding[-1]) + 1, len(sounding), scores)

    for window in windows:
        recent.append(window)
        yield from stretch(window, 0)
    for offset in range(hop, width, hop) if recent else ():
        yield from stretch(recent[-1], offset)
