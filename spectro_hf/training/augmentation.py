"""From a batch of cached frames to augmented model input, with whole-batch operations on the training device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import mask_along_axis_iid

from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.kaldi import DB_PER_NEPER, KaldiFeatureExtractor
from ..features.summary import SummaryFeatureExtractor
from ..options import option

NOISE_BELOW_DB = (10.0, 40.0)
NOISE_DB_PER_OCTAVE = (-6.0, 0.0)  # From brown to white.


@dataclass
class AugmentationOptions:
    """Each is turned off by 0."""

    time_shift: float = option(1.0, "Largest circular shift in time, as a share of the clip.")
    gain_db: float = option(6.0, "Largest change of level, in decibels.")
    frequency_mask: float | None = option(None, "SpecAugment: the widest mask, as a share of the bands.")
    time_mask: float | None = option(None, "SpecAugment: the widest mask, as a share of the frames.")
    noise_share: float = option(0.25, "Share of clips that get a noise floor 10 to 40 dB below them.")
    mixup_alpha: float = option(0.0, "Mixup's Beta parameter; try 0.2 on long runs.")
    crop_share: float | None = option(None, "Share of the window that a convolutional net sees in training.")


class Augmenter:
    def __init__(
        self, extractor: SpectrogramFeatureExtractor, options: AugmentationOptions, device: torch.device
    ) -> None:
        self.extractor, self.options, self.device = extractor, options, device
        frames = extractor.num_frames
        self.width = min(frames, max(32 * round(frames * (options.crop_share or 1) / 32), 64))
        self.width = frames if (options.crop_share or 1) == 1 else self.width
        white = np.random.default_rng(0).standard_normal((4 * frames + 8) * extractor.hop_length, np.float32)
        self.white_noise = extractor.transform(white)[2:-2].to(device)
        hertz = torch.from_numpy(extractor.frequencies).float().to(device)
        self.octaves = hertz.log2()[:, None]
        self.log_bandwidths = torch.gradient(hertz)[0].log()[:, None]

    def __call__(self, frames: Tensor, lengths: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Model input and soft targets, from a batch's frames, lengths and targets of shape (clips, classes)."""
        options, clips = self.options, len(lengths)
        if isinstance(self.extractor, SummaryFeatureExtractor):  # Time averages cannot be shifted or masked.
            return self.extractor.to_model_input(frames.float()[..., None]), targets
        spare = (lengths - self.width).clamp(min=0)
        shift = self._uniform(clips, -0.5, 0.5) * options.time_shift * lengths
        starts = (self._uniform(clips, 0, 1) * (spare + 1)).long() + shift.long()
        steps = torch.arange(self.width, device=self.device)
        windows = self.extractor.gather(frames, lengths, starts[:, None] + steps)
        windows += self._uniform((clips, 1, 1, 1), -options.gain_db, options.gain_db)
        # Batches are in random order, so the first clips are a random choice.
        if noisy := min(int(clips * options.noise_share + float(torch.rand(()))), clips):
            windows[:noisy] = self._with_noise(windows[:noisy])
        if isinstance(self.extractor, KaldiFeatureExtractor):
            # The stock extractor pads, so the model must meet padding, but in amounts that say nothing of the class.
            looped = lengths + self._uniform(clips, 0, 1.2) * (self.width - lengths).clamp(min=0)
            windows = self.extractor.pad_after(windows, looped)
        image = self._masked(self.extractor.to_model_input(windows))
        if options.mixup_alpha:
            alpha = torch.full((clips, 1), options.mixup_alpha, device=self.device)
            other = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
            other = torch.minimum(other, 1 - other)
            image = image.lerp(image.roll(1, 0), other.view(-1, *[1] * (image.ndim - 1)))
            targets = targets.lerp(targets.roll(1, 0), other)
        return image, targets

    def _uniform(self, shape: int | tuple[int, ...], low: float, high: float) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _with_noise(self, windows: Tensor) -> Tensor:
        """Recordings made in the quiet must not teach the model that hiss means rain."""
        shape = (len(windows), 1, 1, 1)
        starts = torch.randint(len(self.white_noise) - self.width, shape[:1], device=self.device)
        noise = self.white_noise[starts[:, None] + torch.arange(self.width, device=self.device)].permute(0, 2, 3, 1)
        noise = (noise + self.octaves * self._uniform(shape, *NOISE_DB_PER_OCTAVE)) / DB_PER_NEPER
        signal = windows / DB_PER_NEPER
        signal_level, noise_level = (
            (x + self.log_bandwidths).logsumexp((1, 2, 3), keepdim=True) for x in (signal, noise)
        )
        noise += signal_level - noise_level - self._uniform(shape, *NOISE_BELOW_DB) / DB_PER_NEPER
        return torch.logaddexp(signal, noise) * DB_PER_NEPER

    def _masked(self, image: Tensor) -> Tensor:
        """One mask for all of a clip's channels."""
        rows = self.extractor.image_size[0]
        keep = image.new_ones(len(image), 1, rows, self.width)
        keep = mask_along_axis_iid(keep, math.floor(rows * (self.options.frequency_mask or 0)), 0.0, 2)
        keep = mask_along_axis_iid(keep, math.floor(self.width * (self.options.time_mask or 0)), 0.0, 3)
        return image * (keep if image.ndim == 4 else keep[:, 0].transpose(1, 2))
