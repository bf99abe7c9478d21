"""A clip as one vector of time averages, for the shallow models and `mlp`."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import create_dct

from ..audio.samples import resample
from ..errors import require
from .feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .spectra import taper

# The first five are the usual 193.
GROUPS = {
    "mel": 128,
    "MFCC": 40,
    "chroma": 12,
    "contrast": 7,
    "tonnetz": 6,
    "zero crossings": 1,
    "RMS": 1,
    "bandwidth": 1,
}
SIZE = sum(GROUPS.values())
# Below a clip's peak: how far its frames count, and how far the bands of those do.
SOUNDING_RANGE_DB, RANGE_DB = 40.0, 70.0


class SummaryFeatureExtractor(SpectrogramFeatureExtractor):
    """Its "spectrogram" is a single frame that holds the `GROUPS` in order. Mel and RMS are in decibels."""

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, SIZE

    @property
    def image_size(self) -> tuple[int, int]:
        return SIZE, 1

    def spectrogram(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        feature, rate = require("librosa", extra="baselines").feature, self.sampling_rate
        samples = self.prepare(audio, sampling_rate)[0]
        if self.band_limited:
            samples = self._in_band(samples)
        log_mel = self.transform(samples)[:, 0]
        window = taper(self.win_length, n_fft=self.n_fft)
        spectrum = torch.stft(
            torch.from_numpy(samples),
            self.n_fft,
            self.hop_length,
            window=window,
            pad_mode="constant",
            return_complex=True,
        )
        magnitude = spectrum.abs().numpy() * self.win_length
        signs, duration = np.signbit(samples), len(samples)
        if self.loop:
            log_mel = log_mel.clamp(min=log_mel.max() - 80).mean(0)
        else:
            # Averages over silence would be those of whatever faint noise fills it.
            energy = np.square(magnitude, dtype=float).sum(0)
            sounding = energy >= energy.max() * 10 ** (-SOUNDING_RANGE_DB / 10)
            log_mel = log_mel[sounding].clamp(min=log_mel.max() - RANGE_DB).mean(0)
            magnitude = magnitude[:, sounding].clip(min=magnitude.max() * 10 ** (-RANGE_DB / 20))
            signs = signs[np.abs(samples) >= np.abs(samples).max() * 10 ** (-SOUNDING_RANGE_DB / 20)]
            duration = min(duration, sounding.sum() * self.hop_length)
        with warnings.catch_warnings(action="ignore"):
            chroma = feature.chroma_stft(S=magnitude**2, sr=rate, tuning=0)
            parts = [
                log_mel,
                log_mel @ create_dct(GROUPS["MFCC"], self.n_mels, "ortho"),
                chroma.mean(1),
                # Six octaves must fit under half the rate, which librosa's 200 Hz does not at 8 kHz.
                feature.spectral_contrast(S=magnitude, sr=rate, fmin=min(200, rate / 128)).mean(1),
                feature.tonnetz(chroma=chroma).mean(1),
                [np.count_nonzero(np.diff(signs)) / duration],
                [10 * np.log10(np.mean(samples**2, dtype=float) + 1e-12)],
                feature.spectral_bandwidth(S=magnitude, sr=rate).mean(1) / 1000,  # Kilohertz fit half precision.
            ]
        return torch.from_numpy(np.concatenate(parts)).half()[None, None]

    def _in_band(self, samples: np.ndarray) -> np.ndarray:
        """Nothing above `f_max`, and always one level. Zero crossings and the like take no notice of the bands."""
        low = resample(resample(samples, self.sampling_rate, 2 * self.f_max), 2 * self.f_max, self.sampling_rate)
        return low * np.float32(0.1 / max(low.std(dtype=float), 1e-5))

    def fit_statistics(self, spectrograms: Iterable[Tensor]) -> None:
        std, mean = torch.std_mean(torch.cat(list(spectrograms)).float(), dim=0, correction=0)
        self.mean, self.std = mean.tolist(), std.clamp(min=1e-3).tolist()

    def _image(self, windows: Tensor) -> Tensor:
        return windows

    def clip_logits(self, forward: Callable[[Tensor], Tensor], frames: Tensor, lengths: Tensor, **_: Any) -> Tensor:
        return forward(self.to_model_input(frames.float()[..., None])).float()
