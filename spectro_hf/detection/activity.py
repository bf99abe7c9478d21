"""Telling sound from its background, so that a model is never asked to name silence or hiss."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..models.engine import ModelFacts

BAND_GROUPS = 8
# A sound rises this far above the background: in decibels, and in multiples of the background's own flicker.
RISE_DB, RISE_FLICKERS = 9.0, 5.0
# This far below the steady level, a sound is faint, and then too faint to count at all.
FAINT_DB, INAUDIBLE_DB = 12.0, 25.0
SILENT_DB = -90.0
MEMORY_SECONDS = 30.0


class Piece(NamedTuple):
    """A sixteenth of a window: each band group's mean level and flicker, and whether all of it is faint."""

    level: np.ndarray
    flicker: np.ndarray
    is_faint: bool


class ActivityGate:
    """A frame holds sound if it is as loud as training clips were, or stands out from the background.

    The background is each band group's quietest stretch in the last half minute, or anything faint that has just held
    steady for a quarter of a window: hiss that returns after a quieter moment is still hiss.
    """

    def __init__(self, facts: ModelFacts, steady_db: float) -> None:
        self.floor_db, self.steady_db, self.width = facts.floor_db, steady_db, facts.num_frames
        self.size = max(facts.num_frames // 16, 8)
        self.memory = max(round(MEMORY_SECONDS / facts.frame_seconds), facts.num_frames)
        self.pieces: dict[int, Piece] = {}

    def group_levels(self, bands: np.ndarray) -> np.ndarray:
        """Decibels, (frames, bands), to (frames, groups)."""
        decibels = np.maximum(bands, self.floor_db)
        size = decibels.shape[1] // BAND_GROUPS
        power = np.exp(decibels[:, -size * BAND_GROUPS :] * np.float32(0.2302585))
        return 10 * np.log10(power.reshape(len(bands), BAND_GROUPS, size).mean(2))

    def sounding(self, start: int, groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """A mask for the window from frame `start`, given its `group_levels` and each frame's dBFS."""
        self._remember(start, groups, levels)
        if not self.pieces:
            return levels > self.steady_db - FAINT_DB
        level, flicker, is_faint = map(np.array, zip(*self.pieces.values()))
        background = level.min(0)
        faint = level[is_faint & (np.array(list(self.pieces)) >= start - self.width)]
        if len(faint) >= (run := max(self.width // 4 // self.size - 1, 2)):
            background = np.maximum(background, sliding_window_view(faint, run, axis=0).min(-1).max(0))
        limit = background + np.maximum(RISE_DB, RISE_FLICKERS * np.median(flicker, axis=0))
        padded = np.concatenate([groups[:1], groups, groups[-1:]])
        stands_out = ((padded[:-2] + padded[1:-1] + padded[2:]) / 3 > limit).any(1)
        return (levels >= self.steady_db) | (stands_out & (levels > self.steady_db - INAUDIBLE_DB))

    def _remember(self, start: int, groups: np.ndarray, levels: np.ndarray) -> None:
        self.pieces = {at: piece for at, piece in self.pieces.items() if at >= start - self.memory}
        first = max(-start % self.size, max(self.pieces, default=-self.size) + self.size - start)
        if (count := (len(groups) - first) // self.size) < 1:
            return
        groups, levels = (
            values[first : first + count * self.size].reshape(count, self.size, -1) for values in (groups, levels)
        )
        flickers = np.abs(groups[:, 2:] - groups[:, :-2]).mean(1)
        pieces = map(Piece, groups.mean(1), flickers, levels.mean((1, 2)) < self.steady_db - FAINT_DB)
        for number, (piece, quietest) in enumerate(zip(pieces, levels.min((1, 2)))):
            if quietest > SILENT_DB:  # Digital silence is no background, or the hiss after it would stand out.
                self.pieces[start + first + number * self.size] = piece
