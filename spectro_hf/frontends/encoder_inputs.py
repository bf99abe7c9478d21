"""What each kind of encoder takes, computed from a batch of samples. This file is copied into checkpoints.

All of it is differentiable and runs on any device.
"""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv1d, layer_norm, pad
from torchaudio.compliance import kaldi
from torchaudio.functional import melscale_fbanks
from torchaudio.transforms import Resample

from .front_end import InputView
from .spectra import SILENCE_POWER, band_centres, filter_bank, taper

# What is further below a window's peak is hidden, so that digital silence and faint noise look alike.
IMAGE_RANGE_DB, WHISPER_RANGE_DB = 70.0, 60.0


@dataclass(frozen=True, kw_only=True)
class EncoderInput:
    """A window is played at `speed`, resampled to `rate`, and cut or padded to `samples`."""

    rate: int
    samples: int
    speed: float = 1.0
    can_export: ClassVar[bool] = True
    is_image: ClassVar[bool] = False

    def __call__(self, samples: Tensor, rate: int) -> Tensor:
        samples = _resampled(samples, round(rate * self.speed), self.rate)[:, : self.samples]
        return self.features(pad(samples, (0, self.samples - samples.shape[1])))

    def features(self, samples: Tensor) -> Tensor:
        raise NotImplementedError

    def view(self, values: np.ndarray) -> InputView:
        """One window's features, to be plotted. Most are (frames, bands)."""
        return InputView(values.reshape(1, *values.shape[-2:]).swapaxes(1, 2))


@dataclass(frozen=True, kw_only=True)
class ImageInput(EncoderInput):
    """A log-mel spectrogram less its mean: (windows, channels, bands, frames)."""

    n_fft: int
    win_length: int
    hop_length: int
    bands: int
    frames: int
    f_min: float
    f_max: float
    channels: int
    is_image: ClassVar[bool] = True

    def view(self, values: np.ndarray) -> InputView:
        return InputView(
            values[:1], frequencies=band_centres("mel", bands=self.bands, f_min=self.f_min, f_max=self.f_max)
        )

    def features(self, samples: Tensor) -> Tensor:
        edges = {"f_min": self.f_min, "f_max": self.f_max}
        filters = filter_bank("mel", rate=self.rate, n_fft=self.n_fft, bands=self.bands, **edges)
        samples = pad(samples, (0, max(self.frames * self.hop_length - samples.shape[1], 0)))
        power = _band_power(samples, taper(self.win_length, n_fft=self.n_fft), self.hop_length, filters, "constant")
        image = _within_range(10 * power[..., : self.frames].clamp(min=SILENCE_POWER).log10(), IMAGE_RANGE_DB)
        return ((image - image.mean((1, 2), keepdim=True)) / 20)[:, None].expand(-1, self.channels, -1, -1)


@dataclass(frozen=True, kw_only=True)
class WhisperInput(EncoderInput):
    """(windows, bands, frames). With a range of 80 dB it is what `WhisperFeatureExtractor` gives."""

    bands: int
    range_db: float = WHISPER_RANGE_DB

    def view(self, values: np.ndarray) -> InputView:
        return InputView(values[None])

    def features(self, samples: Tensor) -> Tensor:
        filters = _mel_filters(self.rate, 400, self.bands, 0, 8000, "slaney")
        power = _band_power(samples, 200 * taper(400, n_fft=400), 160, filters, "reflect")[..., :-1]
        return _within_range(10 * power.clamp(min=1e-10).log10(), self.range_db) / 40 + 1


@dataclass(frozen=True, kw_only=True)
class ClapInput(EncoderInput):
    """What `ClapFeatureExtractor` gives: the window repeated to fill `length` samples, (windows, 1, frames, bands)."""

    length: int
    n_fft: int
    hop_length: int
    bands: int
    f_min: float
    f_max: float
    scale: str

    def features(self, samples: Tensor) -> Tensor:
        samples = pad(samples.repeat(1, self.length // self.samples), (0, self.length % self.samples))
        filters = _mel_filters(self.rate, self.n_fft, self.bands, self.f_min, self.f_max, self.scale)
        window = self.n_fft / 2 * taper(self.n_fft, n_fft=self.n_fft)
        return (
            10 * _band_power(samples, window, self.hop_length, filters, "reflect").clamp(min=1e-10).log10().mT[:, None]
        )


@dataclass(frozen=True, kw_only=True)
class KaldiInput(EncoderInput):
    """What `ASTFeatureExtractor` gives: (windows, frames, bands)."""

    bands: int
    mean: float
    std: float
    can_export: ClassVar[bool] = False

    def features(self, samples: Tensor) -> Tensor:
        banks = [kaldi_banks(row, rate=self.rate, bands=self.bands) for row in samples]
        return (torch.stack(banks) - self.mean) / self.std


@dataclass(frozen=True, kw_only=True)
class SamplesInput(EncoderInput):
    """What `Wav2Vec2FeatureExtractor` gives: (windows, samples)."""

    do_normalize: bool

    def view(self, values: np.ndarray) -> InputView:
        return InputView(values, unit="Amplitude")

    def features(self, samples: Tensor) -> Tensor:
        return layer_norm(samples, (self.samples,), eps=1e-7) if self.do_normalize else samples


ENCODER_INPUTS = {kind.__name__: kind for kind in EncoderInput.__subclasses__()}


def kaldi_banks(samples: Tensor, *, rate: int, bands: int) -> Tensor:
    """Natural logarithms, (frames, bands), for 25 ms every 10 ms."""
    return kaldi.fbank(samples[None], sample_frequency=rate, window_type="hanning", num_mel_bins=bands)


def _band_power(samples: Tensor, window: Tensor, hop_length: int, filters: Tensor, padding: str) -> Tensor:
    """(windows, bands, frames), with frame i centred on sample i * hop_length."""
    frames = pad(samples, (len(window) // 2,) * 2, mode=padding).unfold(1, len(window), hop_length)
    real, imaginary = torch.view_as_real(torch.fft.rfft(frames * window.to(samples))).unbind(-1)
    # int8 export quantises every matrix product but an einsum, and power has too wide a range for it.
    return torch.einsum("wfk,kb->wbf", real.square() + imaginary.square(), filters.to(samples))


def _within_range(decibels: Tensor, range_db: float) -> Tensor:
    return decibels.maximum(decibels.amax((1, 2), keepdim=True) - range_db)


@lru_cache(maxsize=8)
def _mel_filters(rate: int, n_fft: int, bands: int, f_min: float, f_max: float, scale: str) -> Tensor:
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
        return melscale_fbanks(n_fft // 2 + 1, f_min, f_max, bands, rate, scale if scale == "slaney" else None, scale)


@lru_cache(maxsize=8)
def _resampler(source: int, target: int) -> Resample:
    with torch.inference_mode(False):
        return Resample(source, target, "sinc_interp_kaiser", lowpass_filter_width=32, rolloff=0.96, beta=9.0)


def _resampled(samples: Tensor, source: int, target: int) -> Tensor:
    """torchaudio's kernels. Its own way of applying them cannot be exported."""
    if source == target:
        return samples
    resampler = _resampler(source, target)
    stride, width = source // resampler.gcd, resampler.width
    return conv1d(
        pad(samples, (width, width + stride))[:, None], resampler.kernel.to(samples), stride=stride
    ).mT.flatten(1)
