"""What runs a model, in torch or onnxruntime, and what prediction needs to know about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..tasks.task import MULTI_LABEL, SINGLE_LABEL, Task

EXPORT_MODEL, EXPORT_CONFIG = "model.onnx", "onnx_config.json"
DEFAULT_STEADY_DB = -35.0


@dataclass(frozen=True)
class ModelFacts:
    """An export saves these as onnx_config.json."""

    labels: list[str]
    thresholds: list[float] | None  # Only multi-label models have them.
    steady_db: float  # From this level up, in dBFS, an unchanging sound is not just background.
    sampling_rate: int
    hop_length: int
    num_frames: int
    frame_span: int | None  # Samples in a frame; None if the features need the whole clip at once.
    floor_db: float
    f_min: float
    f_max: float
    loop: bool = True  # Whether the model learnt from looped clips, as all from 0.1.0 did.
    frames_are_samples: bool = False  # Otherwise they are band levels in decibels.

    @property
    def task(self) -> Task:
        return SINGLE_LABEL if self.thresholds is None else MULTI_LABEL

    @property
    def frame_seconds(self) -> float:
        return self.hop_length / self.sampling_rate

    @property
    def window_seconds(self) -> float:
        return self.num_frames * self.frame_seconds


class Engine(Protocol):
    facts: ModelFacts

    def score_clips(self, clips: Sequence[tuple[np.ndarray, int]]) -> np.ndarray:
        """Probabilities, (clips, classes), for whole clips given as mono samples and their rate."""

    def frames(self, samples: np.ndarray) -> np.ndarray:
        """Every whole frame, (frames, planes, bands), in samples at the model's rate."""

    def band_levels(self, frames: np.ndarray) -> np.ndarray:
        """The frames' decibels: (frames, bands)."""

    def score_sounds(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        """Probabilities, (sounds, classes), for runs of frames that each fit in one window."""
