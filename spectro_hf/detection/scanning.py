"""Scoring a stream of samples window by window. `detect` and `listen` both run this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from ..errors import SpectroError
from ..models.engine import Engine
from .activity import ActivityGate

MARGIN_FRAMES = 4  # Kept around a sound, for its onset and decay.
BATCH_WINDOWS = 8


@dataclass
class Window:
    start: int  # In frames.
    sounding: np.ndarray  # A flag for each of its frames.
    scores: np.ndarray | None = None  # None where the model was not asked.
    skipped: bool = False


class Scanner:
    """Feed it mono samples in pieces of any size. Each sample is transformed once, and memory stays constant."""

    def __init__(self, engine: Engine, rate: int, *, hop_seconds: float | None, steady_db: float | None) -> None:
        self.engine, facts = engine, engine.facts
        if facts.frame_span is None:
            raise SpectroError("This model's features need a whole clip at once. Use `predict`, or another model.")
        if hop_seconds is not None and not hop_seconds > 0:
            raise SpectroError(f"--hop_seconds must be above 0, got {hop_seconds:g}.")
        if steady_db is not None and not steady_db <= 0:
            raise SpectroError(f"--steady_db is in dBFS, so it is negative, such as -40; got {steady_db:g}.")
        self.width, self.span, self.step = facts.num_frames, facts.frame_span, facts.hop_length
        wanted = self.width / 4 if hop_seconds is None else hop_seconds / facts.frame_seconds
        self.hop = round(min(max(wanted, 1), self.width))
        self.gate = ActivityGate(facts, facts.steady_db if steady_db is None else steady_db)
        self.resampler = None if rate == facts.sampling_rate else soxr.ResampleStream(rate, facts.sampling_rate, 1)
        self.samples = np.zeros(self.span // 2, np.float32)
        self.pending: list[np.ndarray] = []  # Frames, band-group levels and dBFS, from the next window's start.
        self.start = 0
        self.samples_read = 0

    def feed(
        self, samples: np.ndarray, *, last: bool = False, is_late: Callable[[], bool] | None = None
    ) -> Iterator[Window]:
        """The windows that `samples` complete. While `is_late` says so, they are not scored."""
        self.samples_read += len(samples)
        self._transform(samples, last)
        windows: list[tuple[Window, np.ndarray | None]] = []
        while self.pending and (held := len(self.pending[0])):
            uncovered = held > self.width - self.hop + MARGIN_FRAMES or not self.start
            if held < self.width and not (last and uncovered):
                break
            windows.append(self._next_window(is_last=last and held <= self.width + MARGIN_FRAMES, is_late=is_late))
            if len(windows) == BATCH_WINDOWS or is_late:
                yield from self._scored(windows)
        yield from self._scored(windows)

    def _transform(self, samples: np.ndarray, last: bool) -> None:
        if self.resampler:
            samples = self.resampler.resample_chunk(np.ascontiguousarray(samples), last=last)
        ending = np.zeros(self.span // 2 if last and self.samples_read else 0, np.float32)
        self.samples = np.concatenate([self.samples, samples, ending])
        if (count := (len(self.samples) - self.span) // self.step + 1) < 1:
            return
        frames = self.engine.frames(self.samples[: (count - 1) * self.step + self.span])
        centres = self.samples[(self.span - self.step) // 2 :][: count * self.step].reshape(count, -1)
        variance = np.einsum("ij,ij->i", centres, centres) / self.step - centres.mean(1) ** 2  # An offset is no sound.
        new = [
            frames,
            self.gate.group_levels(self.engine.band_levels(frames)),
            10 * np.log10(np.maximum(variance, 1e-14)),
        ]
        self.pending = [np.concatenate(pair) for pair in zip(self.pending, new)] if self.pending else new
        self.samples = self.samples[count * self.step :]

    def _next_window(self, *, is_last: bool, is_late: Callable[[], bool] | None) -> tuple[Window, np.ndarray | None]:
        frames, groups, levels = (values[: self.width] for values in self.pending)
        window = Window(self.start, self.gate.sounding(self.start, groups, levels))
        # A recording's two ends are steps from silence, which any offset turns into clicks.
        if not self.start:
            window.sounding[:2] = window.sounding[2:3].any()
        if is_last:
            window.sounding[-2:] = window.sounding[-3:-2].any()
        self.pending = [] if is_last else [values[self.hop :] for values in self.pending]
        self.start += self.hop
        sounding = np.flatnonzero(window.sounding)
        if not len(sounding) or self._is_fragment(sounding[0], sounding[-1], window.start, is_last):
            return window, None
        if is_late and is_late():
            window.skipped = True
            return window, None
        return window, frames[max(sounding[0] - MARGIN_FRAMES, 0) : sounding[-1] + 1 + MARGIN_FRAMES]

    def _is_fragment(self, first: int, last: int, start: int, is_last: bool) -> bool:
        """Whether the window holds only a sliver at its edge, which a neighbour sees with more around it."""
        edge = self.width // 4
        at_start, at_end = last < edge and start > 0, first >= self.width - edge and not is_last
        return self.hop <= self.width // 2 and (at_start or at_end)

    def _scored(self, windows: list[tuple[Window, np.ndarray | None]]) -> Iterator[Window]:
        if asked := [(window, frames) for window, frames in windows if frames is not None]:
            for (window, _), scores in zip(asked, self.engine.score_sounds([frames for _, frames in asked])):
                window.scores = scores
        yield from [window for window, _ in windows]
        windows.clear()
