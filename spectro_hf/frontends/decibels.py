"""What front ends whose frames are band levels in decibels share. This file is copied into checkpoints."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .front_end import FrontEnd, ModelInputs
from .spectra import DB_PER_NEPER, SILENCE_DB, noise_ceiling

# Noise up to this level, in dBFS, counts as silence, unless that would leave quiet clips less than the range below.
FAINT_NOISE_DB = -70.0
QUIET_CLIP_RANGE_DB = 45.0
NEPERS_PER_DB = 0.2302585


class DecibelFrontEnd(FrontEnd):
    augmentations = frozenset({
        "time_shift", "time_stretch", "gain_db", "equaliser_db", "frequency_mask", "time_mask", "noise_share",
        "mixup_share", "crop_share", "prefer_loud",
    })  # fmt: skip
    silence = SILENCE_DB
    has_frequency_axis = has_input_gradient = True

    band_floors_db: list[list[float]] | None = None  # Above `floor_db`: (planes, bands).

    @property
    def unfloored_noise_db(self) -> Tensor | None:
        """The level of faint noise, (planes, bands, 1), if it reaches the model and training must vary it."""
        return None

    def loudness(self, windows: Tensor) -> Tensor:
        return torch.exp(windows.flatten(1) * NEPERS_PER_DB).mean(1).sqrt()

    def frame_levels(self, windows: Tensor) -> Tensor:
        return torch.exp(windows * NEPERS_PER_DB).sum((1, 2)).log() / NEPERS_PER_DB

    def band_levels(self, frames: Tensor) -> Tensor:
        return frames[:, frames.shape[1] // 2]

    def amplified(self, windows: Tensor, decibels: Tensor) -> Tensor:
        return windows + decibels

    def summed(self, windows: Tensor, others: Tensor) -> Tensor:
        return torch.logaddexp(windows / DB_PER_NEPER, others / DB_PER_NEPER) * DB_PER_NEPER

    def floored(self, windows: Tensor) -> Tensor:
        return windows.clamp(min=self.floor_db)

    def image_of(self, inputs: ModelInputs) -> Tensor:
        """A view of the model's input as (windows, channels, rows, frames)."""
        raise NotImplementedError

    def spectrogram_to_show(self, samples: np.ndarray) -> np.ndarray:
        return self.transform(samples).mean(1).T.numpy()

    def as_decibels(self, frames: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        return self.floored(frames[..., None])[..., 0], lambda levels: levels

    def white_noise(self, frames: int) -> Tensor:
        """At least so many frames of white noise at 0 dBFS, always the same."""
        samples = np.random.default_rng(0).standard_normal((frames + 8) * self.hop_length, np.float32)
        return self.transform(samples)[2:-2]

    def fit_band_floors(self, peaks: Tensor) -> None:
        """Put each band's floor just above faint white or pink noise. `peaks` are training clips' highest levels."""
        if self.loop:
            return
        floors = FAINT_NOISE_DB + noise_ceiling(self.white_noise(1024), self.frequencies / (self.sampling_rate / 2))
        floors -= (floors.median() + QUIET_CLIP_RANGE_DB - peaks.quantile(0.1)).clamp(min=0)
        self.band_floors_db = (floors.double() - self.floor_db).round(decimals=1).tolist()
