"""From a batch of cached frames to augmented model input, with whole-batch operations on the training device."""

import math
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchaudio.functional import mask_along_axis_iid

from ..frontends.decibels import DecibelFrontEnd
from ..frontends.front_end import FrontEnd, ModelInputs
from ..frontends.spectra import DB_PER_NEPER, NOISE_PEAKS_DB
from ..options import option, values_of
from ..tasks.task import Task
from .cropping import Cropper

NOISE_BELOW_DB = (10.0, 40.0)
NOISE_DB_PER_OCTAVE = (-6.0, 0.0)  # From brown to white.
EQUALISER_BANDS = 5
# A crop this far below another of the same clip has missed the sound that the label names.
MISSED_BELOW_DB = 10.0
# This far below the loudest faint noise, a stock extractor gives what it does for digital silence.
FLOORS_BELOW_DB = 60.0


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
    """Applies the augmentations that the front end supports. Nothing here reads a value back from the device."""

    def __init__(self, front_end: FrontEnd, options: AugmentationOptions, task: Task, device: torch.device) -> None:
        self.front_end, self.task, self.device = front_end, task, device
        given = values_of(options, AugmentationOptions)
        self.amounts = {name: (value or 0) * (name in front_end.augmentations) for name, value in given.items()}
        shifts = {name: self.amounts[name] for name in ("time_shift", "time_stretch")}
        self.cropper = Cropper(front_end, crop_share=self.amounts["crop_share"] or 1, **shifts)
        if front_end.has_frequency_axis:
            self.bands = BandAugmenter(cast(DecibelFrontEnd, front_end), self.cropper.width, device)

    def __call__(
        self, frames: Tensor, lengths: Tensor, targets: Tensor, clip: Tensor | None = None
    ) -> tuple[ModelInputs, Tensor]:
        """Model inputs and soft targets, (clips, classes), for all the clips in `frames` or for those in `clip`."""
        front_end, amounts, clips = self.front_end, self.amounts, len(targets)
        own_lengths = lengths if clip is None else lengths[clip]
        if not front_end.augmentations:
            return front_end.model_inputs(front_end.cut(frames, lengths, 0 * own_lengths, clip), own_lengths), targets
        windows = self.cropper(frames, lengths, clip)
        if amounts["prefer_loud"]:
            others = self.cropper(frames, lengths, clip)
            missed = front_end.loudness(others) > front_end.loudness(windows) * 10 ** (MISSED_BELOW_DB / 20)
            windows = torch.where(missed[:, None, None, None], others, windows)
        if amounts["noise_share"]:
            windows = self.bands.with_other_floor(windows)
        if amounts["equaliser_db"]:
            windows = self.bands.equalised(windows, amounts["equaliser_db"])
        # Batches are in random order, so the first or last clips are a random choice.
        if mixed := _rounded_at_random(clips * amounts["mixup_share"]):
            windows, targets = self._mixed(windows, targets, mixed)
        windows = front_end.amplified(windows, _uniform(windows, -amounts["gain_db"], amounts["gain_db"]))
        if noisy := _rounded_at_random(clips * amounts["noise_share"]):
            windows[:noisy] = self.bands.with_noise(windows[:noisy])
        inputs = front_end.model_inputs(windows, front_end.training_lengths(own_lengths, self.cropper.width))
        if amounts["frequency_mask"] or amounts["time_mask"]:
            self.bands.mask(inputs, frequency_share=amounts["frequency_mask"], time_share=amounts["time_mask"])
        return inputs, targets

    def _mixed(self, windows: Tensor, targets: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The last `count` clips, each with another added as when both sound at once."""
        front_end, own, other = self.front_end, windows[-count:], windows.roll(1, 0)[-count:]
        own_peak, other_peak = (front_end.frame_levels(part).amax(1)[:, None, None, None] for part in (own, other))
        share = _uniform(own, 0.02, 0.5)  # Of the two peak amplitudes together.
        gain = own_peak - other_peak + 2 * DB_PER_NEPER * share.logit()
        windows[-count:] = front_end.summed(own, front_end.amplified(other, gain))
        both = self.task.mix_targets(targets[-count:], targets.roll(1, 0)[-count:], share.view(count, 1))
        return windows, torch.cat([targets[:-count], both])


class BandAugmenter:
    """The augmentations that need a frequency axis."""

    def __init__(self, front_end: DecibelFrontEnd, width: int, device: torch.device) -> None:
        self.front_end, self.width, self.device = front_end, width, device
        self.white_noise = front_end.white_noise(4 * front_end.num_frames).to(device)
        faint = front_end.unfloored_noise_db
        self.faint = None if faint is None else faint.to(device)
        hertz = torch.from_numpy(front_end.frequencies).float().to(device)
        self.octaves = hertz.log2()[:, None]
        self.log_bandwidths = torch.gradient(hertz)[0].log()[:, None]

    def equalised(self, windows: Tensor, most_db: float) -> Tensor:
        """As another microphone or room would colour the sound."""
        knots = torch.empty(len(windows), 1, EQUALISER_BANDS, device=self.device).uniform_(-most_db, most_db)
        return windows + interpolate(knots, windows.shape[2], mode="linear", align_corners=True)[..., None]

    def with_other_floor(self, windows: Tensor) -> Tensor:
        """Where the front end hides no faint noise, the model must learn to ignore it."""
        if self.faint is None:
            return windows
        ceiling = self.faint - _uniform(windows, 0, FLOORS_BELOW_DB)
        noise = self._noise(len(windows))
        noise = noise - noise.mean(3, keepdim=True) + ceiling - NOISE_PEAKS_DB
        return torch.where(windows < self.faint, noise, windows)

    def with_noise(self, windows: Tensor) -> Tensor:
        """Without it, a model trained on quiet recordings takes hiss for rain."""
        noise = (self._noise(len(windows)) + self.octaves * _uniform(windows, *NOISE_DB_PER_OCTAVE)) / DB_PER_NEPER
        signal = windows / DB_PER_NEPER
        signal_level, noise_level = (
            (x + self.log_bandwidths).logsumexp((1, 2, 3), keepdim=True) for x in (signal, noise)
        )
        noise += signal_level - noise_level - _uniform(windows, *NOISE_BELOW_DB) / DB_PER_NEPER
        return torch.logaddexp(signal, noise) * DB_PER_NEPER

    def mask(self, inputs: ModelInputs, *, frequency_share: float, time_share: float) -> None:
        """SpecAugment, in place, with one mask for all of a clip's channels."""
        image = self.front_end.image_of(inputs)
        clips, _, rows, columns = image.shape
        keep = mask_along_axis_iid(image.new_ones(clips, 1, rows, columns), math.floor(rows * frequency_share), 0.0, 2)
        image *= mask_along_axis_iid(keep, math.floor(columns * time_share), 0.0, 3)

    def _noise(self, clips: int) -> Tensor:
        """Windows of white noise at 0 dBFS."""
        starts = torch.randint(len(self.white_noise) - self.width, (clips,), device=self.device)
        return self.white_noise[starts[:, None] + torch.arange(self.width, device=self.device)].permute(0, 2, 3, 1)


def _uniform(windows: Tensor, low: float, high: float) -> Tensor:
    """One number for each window."""
    return torch.empty(len(windows), 1, 1, 1, device=windows.device).uniform_(low, high)


def _rounded_at_random(count: float) -> int:
    """So that a small share of a small batch is right on average."""
    return int(count) + int(torch.rand(()) < count % 1)
