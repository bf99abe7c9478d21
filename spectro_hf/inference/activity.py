"""Telling sound from its background, so that a model is never asked to name silence or hiss."""

from collections import deque

import numpy as np

from .engine import ModelFacts

BAND_GROUPS = 8
# A sound rises this far above the background: in decibels, and in multiples of the background's own flicker.
RISE_DB, RISE_FLICKERS = 9.0, 5.0
FAINT_DB = 25.0  # Below the steady level by this much, even a rise is too faint to count.
SILENT_DB = -90.0
MEMORY_SECONDS, PIECE_FRAMES = 30.0, 16


class ActivityGate:
    """A frame holds sound if it is as loud as training clips were, or stands out from the last half minute.

    The background is each band group's quietest recent stretch. Digital silence does not count as one, or the hiss
    after it would stand out.
    """

    def __init__(self, facts: ModelFacts, steady_db: float) -> None:
        self.floor_db, self.steady_db = facts.floor_db, steady_db
        self.memory = max(round(MEMORY_SECONDS / facts.frame_seconds), facts.num_frames)
        self.recent: deque[tuple[int, np.ndarray, np.ndarray]] = deque()

    def group_levels(self, frames: np.ndarray) -> np.ndarray:
        """(frames, planes, bands) to (frames, groups)."""
        decibels = np.maximum(frames[:, frames.shape[1] // 2], self.floor_db)
        size = decibels.shape[1] // BAND_GROUPS
        power = np.exp(decibels[:, -size * BAND_GROUPS :] * np.float32(0.2302585))
        return 10 * np.log10(power.reshape(len(frames), BAND_GROUPS, size).mean(2))

    def sounding(self, start: int, groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A mask for the window from frame `start`, given its `group_levels` and each frame's dBFS."""
        pieces = max(len(groups) // PIECE_FRAMES, 1)
        whole = min(len(groups), pieces * PIECE_FRAMES)
        is_live = levels[:whole].reshape(pieces, -1).min(1) > SILENT_DB
        if is_live.any() and len(groups) > 2:
            live = groups[:whole].reshape(pieces, -1, BAND_GROUPS)[is_live]
            flicker = np.median(np.abs(live[:, 2:] - live[:, :-2]), axis=(0, 1))
            self.recent.append((start, live.mean(1).min(0), flicker))
        while self.recent and self.recent[0][0] < start - self.memory:
            self.recent.popleft()
        limit = np.full(BAND_GROUPS, self.floor_db + RISE_DB)
        if self.recent:
            _, quietest, flickers = zip(*self.recent)
            limit = np.min(quietest, axis=0) + np.maximum(RISE_DB, RISE_FLICKERS * np.median(flickers, axis=0))
        padded = np.concatenate([groups[:1], groups, groups[-1:]])
        stands_out = ((padded[:-2] + padded[1:-1] + padded[2:]) / 3 > limit).any(1)
        return (levels >= self.steady_db) | (stands_out & (levels > self.steady_db - FAINT_DB))
