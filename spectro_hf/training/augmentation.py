"""From a batch of cached frames to augmented model input, with whole-batch operations on the training device."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchaudio.functional import mask_along_axis_iid

from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.kaldi import DB_PER_NEPER, KaldiFeatureExtractor
from ..features.spectra import NOISE_PEAKS_DB
from ..features.summary import SummaryFeatureExtractor
from ..features.windowing import loudness
from ..options import option
from .cropping import Cropper

NOISE_BELOW_DB = (10.0, 40.0)
NOISE_DB_PER_OCTAVE = (-6.0, 0.0)  # From brown to white.
EQUALISER_BANDS = 5
# A crop this far below another of the same clip has missed the sound that the label names.
MISSED_BELOW_DB = 10.0
# This far below the loudest faint noise, an AST's extractor gives what it does for digital silence.
AST_FLOORS_BELOW_DB = 60.0


@dataclass
class AugmentationOptions:
    """Each is turned off by 0. Those left unset follow the recipe."""

    time_shift: float | None = option(None, "Largest circular shift in time, as a share of the clip.")
    time_stretch: float | None = option(None, "Largest change of tempo: 0.2 is about 20% faster or slower.")
    gain_db: float | None = option(None, "Largest change of level, in decibels.")
    equaliser_db: float | None = option(None, "Largest boost or cut of a random smooth equaliser, in decibels.")
    frequency_mask: float | None = option(None, "SpecAugment: the widest mask, as a share of the bands.")
    time_mask: float | None = option(None, "SpecAugment: the widest mask, as a share of the frames.")
    noise_share: float | None = option(None, "Share of clips that get a noise floor 10 to 40 dB below them.")
    mixup_share: float | None = option(None, "Share of clips that get another clip mixed in, with its label.")
    crop_share: float | None = option(None, "Share of the window that a convolutional net sees in training.")
    prefer_loud: bool | None = option(None, "Draw two crops, and pass over one that is 10 dB quieter.")


class Augmenter:
    """Nothing here reads a value back from the device, so a GPU never waits for Python."""

    def __init__(
        self, extractor: SpectrogramFeatureExtractor, options: Any, device: torch.device, *, multi_label: bool = False
    ) -> None:
        self.extractor, self.options, self.device, self.multi_label = extractor, options, device, multi_label
        self.cropper = Cropper(extractor, options)
        self.width = self.cropper.width
        self.white_noise = extractor.white_noise(4 * extractor.num_frames).to(device)
        floors = extractor.band_floors_db if isinstance(extractor, KaldiFeatureExtractor) else None
        self.faint = None if floors is None else extractor.floor_db + torch.tensor(floors, device=device)[..., None]
        hertz = torch.from_numpy(extractor.frequencies).float().to(device)
        self.octaves = hertz.log2()[:, None]
        self.log_bandwidths = torch.gradient(hertz)[0].log()[:, None]

    def __call__(
        self, frames: Tensor, lengths: Tensor, targets: Tensor, clip: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Model input and soft targets, (clips, classes), for all the clips in `frames` or for those in `clip`."""
        options, clips = self.options, len(targets)
        if isinstance(self.extractor, SummaryFeatureExtractor):  # Time averages cannot be shifted or masked.
            vectors = frames if clip is None else frames[clip]
            return self.extractor.to_model_input(vectors.float()[..., None]), targets
        own_lengths = lengths if clip is None else lengths[clip]
        windows = self.cropper(frames, lengths, clip)
        if options.prefer_loud:
            others = self.cropper(frames, lengths, clip)
            missed = loudness(others) > loudness(windows) * 10 ** (MISSED_BELOW_DB / 20)
            windows = torch.where(missed[:, None, None, None], others, windows)
        if self.faint is not None and options.noise_share:
            windows = self._with_other_floor(windows, self.faint)
        if options.equaliser_db:  # As another microphone or room would colour the sound.
            knots = self._uniform((clips, 1, EQUALISER_BANDS), -options.equaliser_db, options.equaliser_db)
            windows += interpolate(knots, windows.shape[2], mode="linear", align_corners=True)[..., None]
        # Batches are in random order, so the first or last clips are a random choice.
        if mixed := _rounded_at_random(clips * options.mixup_share):
            windows, targets = self._mixed(windows, targets, mixed)
        windows += self._uniform((clips, 1, 1, 1), -options.gain_db, options.gain_db)
        if noisy := _rounded_at_random(clips * options.noise_share):
            windows[:noisy] = self._with_noise(windows[:noisy])
        if isinstance(self.extractor, KaldiFeatureExtractor):
            # The stock extractor pads, so the model must meet padding, but in amounts that say nothing of the class.
            shown = own_lengths + self._uniform(clips, 0, 1.2) * (self.width - own_lengths).clamp(min=0)
            windows = self.extractor.pad_after(windows, shown)
        image = self.extractor.to_model_input(windows)
        if options.frequency_mask or options.time_mask:
            image = self._masked(image)
        return image, targets

    def _uniform(self, shape: int | tuple[int, ...], low: float, high: float) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _mixed(self, windows: Tensor, targets: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The last `count` clips each with another's power added, as when both sound at once."""
        own, other = windows[-count:] / DB_PER_NEPER, windows.roll(1, 0)[-count:] / DB_PER_NEPER
        own_peak, other_peak = (x.logsumexp((1, 2), keepdim=True).amax(3, keepdim=True) for x in (own, other))
        share = self._uniform((count, 1), 0.02, 0.5)  # Of the two peak amplitudes together.
        other += own_peak - other_peak + 2 * share.logit()[..., None, None]
        windows[-count:] = torch.logaddexp(own, other) * DB_PER_NEPER
        own, other = targets[-count:], targets.roll(1, 0)[-count:]
        # Labels that do not compete count in full once their sound is within 10 dB.
        both = own.maximum(other * (4 * share).clamp(max=1)) if self.multi_label else own.lerp(other, share)
        return windows, torch.cat([targets[:-count], both])

    def _noise(self, clips: int) -> Tensor:
        """Windows of white noise at 0 dBFS."""
        starts = torch.randint(len(self.white_noise) - self.width, (clips,), device=self.device)
        return self.white_noise[starts[:, None] + torch.arange(self.width, device=self.device)].permute(0, 2, 3, 1)

    def _with_other_floor(self, windows: Tensor, faint: Tensor) -> Tensor:
        """An AST's extractor hides no faint noise, so the model must learn that it means nothing."""
        shape = (len(windows), 1, 1, 1)
        ceiling = faint - self._uniform(shape, 0, AST_FLOORS_BELOW_DB)
        noise = self._noise(len(windows))
        noise = noise - noise.mean(3, keepdim=True) + ceiling - NOISE_PEAKS_DB
        return torch.where(windows < faint, noise, windows)

    def _with_noise(self, windows: Tensor) -> Tensor:
        """Recordings made in the quiet must not teach the model that hiss means rain."""
        shape = (len(windows), 1, 1, 1)
        noise = (self._noise(len(windows)) + self.octaves * self._uniform(shape, *NOISE_DB_PER_OCTAVE)) / DB_PER_NEPER
        signal = windows / DB_PER_NEPER
        signal_level, noise_level = (
            (x + self.log_bandwidths).logsumexp((1, 2, 3), keepdim=True) for x in (signal, noise)
        )
        noise += signal_level - noise_level - self._uniform(shape, *NOISE_BELOW_DB) / DB_PER_NEPER
        return torch.logaddexp(signal, noise) * DB_PER_NEPER

    def _masked(self, image: Tensor) -> Tensor:
        """One mask for all of a clip's channels."""
        rows, columns = image.shape[2:] if image.ndim == 4 else image.shape[:0:-1]
        keep = image.new_ones(len(image), 1, rows, columns)
        keep = mask_along_axis_iid(keep, math.floor(rows * self.options.frequency_mask), 0.0, 2)
        keep = mask_along_axis_iid(keep, math.floor(columns * self.options.time_mask), 0.0, 3)
        return image * (keep if image.ndim == 4 else keep[:, 0].transpose(1, 2))


def _rounded_at_random(count: float) -> int:
    """So that a small share of a small batch is right on average."""
    return int(count) + int(torch.rand(()) < count % 1)
