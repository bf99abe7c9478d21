"""A clip as one vector of time averages, for the shallow models and `mlp`."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchaudio.functional import create_dct

from ..audio.samples import resample
from ..errors import require
from ..options import options_of
from .feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .front_end import FrontEnd, InputView, ModelInputs
from .log_mel_settings import choose_log_mel
from .options import FeatureOptions
from .spectra import taper
from .survey import ClipSurvey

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


class SummaryFeatureExtractor(FrontEnd):
    """A clip is a single frame that holds the `GROUPS` in order. Mel and RMS are in decibels.

    It takes, and is saved as, the settings of the log-mel spectrogram that it averages.
    """

    model_input_names = ["pixel_values"]
    settings_after_cache = SpectrogramFeatureExtractor.settings_after_cache
    num_frames = num_channels = 1

    def __init__(self, mean: Any = None, std: Any = None, **log_mel: Any) -> None:
        super().__init__()
        self.mean, self.std, self.log_mel = mean, std, SpectrogramFeatureExtractor.from_dict(log_mel)
        for name in ("sampling_rate", "hop_length", "f_min", "f_max", "band_limited", "loop"):
            setattr(self, name, getattr(self.log_mel, name))

    def to_dict(self) -> dict[str, Any]:
        own = {"mean": self.mean, "std": self.std, "feature_extractor_type": type(self).__name__}
        return self.log_mel.to_dict() | own

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, SIZE

    @property
    def frequencies(self) -> np.ndarray:
        return self.log_mel.frequencies

    @property
    def requirements(self) -> list[str]:
        return ["librosa"]

    def describe(self) -> str:
        shared = " (the band that all classes share), at one level" if self.band_limited else ""
        return f"{self.sampling_rate} Hz, {self.f_min:.0f}-{self.f_max:.0f} Hz{shared}, {SIZE} time averages"

    def use_looping(self, *, trim_silence: bool) -> None:
        self.loop = True
        self.log_mel.use_looping(trim_silence=trim_silence)

    def prepare(self, audio: Any, sampling_rate: int | None = None) -> tuple[np.ndarray, float]:
        return self.log_mel.prepare(audio, sampling_rate)

    def transform(self, samples: np.ndarray) -> Tensor:
        feature, rate = require("librosa", extra="baselines").feature, self.sampling_rate
        n_fft, win_length = self.log_mel.n_fft, self.log_mel.win_length
        if self.band_limited:
            samples = self._in_band(samples)
        log_mel = self.log_mel.transform(samples)[:, 0]
        window = taper(win_length, n_fft=n_fft)
        spectrum = torch.stft(
            torch.from_numpy(samples),
            n_fft,
            self.hop_length,
            window=window,
            pad_mode="constant",
            return_complex=True,
        )
        magnitude = spectrum.abs().numpy() * win_length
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
                log_mel @ create_dct(GROUPS["MFCC"], GROUPS["mel"], "ortho"),
                chroma.mean(1),
                # Six octaves must fit under half the rate, which librosa's 200 Hz does not at 8 kHz.
                feature.spectral_contrast(S=magnitude, sr=rate, fmin=min(200, rate / 128)).mean(1),
                feature.tonnetz(chroma=chroma).mean(1),
                [np.count_nonzero(np.diff(signs)) / duration],
                [10 * np.log10(np.mean(samples**2, dtype=float) + 1e-12)],
                feature.spectral_bandwidth(S=magnitude, sr=rate).mean(1) / 1000,  # Kilohertz fit half precision.
            ]
        return torch.from_numpy(np.concatenate(parts))[None, None]

    def _in_band(self, samples: np.ndarray) -> np.ndarray:
        """Nothing above `f_max`, and always one level. Zero crossings and RMS do not use the mel bands."""
        low = resample(resample(samples, self.sampling_rate, 2 * self.f_max), 2 * self.f_max, self.sampling_rate)
        return low * np.float32(0.1 / max(low.std(dtype=float), 1e-5))

    def fit_statistics(self, clips: Iterable[Tensor]) -> None:
        std, mean = torch.std_mean(torch.cat(list(clips)).float(), dim=0, correction=0)
        self.mean, self.std = mean.tolist(), std.clamp(min=1e-3).tolist()

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        mean, std = torch.tensor([self.mean, self.std]).to(windows.device, non_blocking=windows.is_cuda)[..., None]
        return {"pixel_values": (windows - mean) / std}

    def loudness(self, windows: Tensor) -> Tensor:
        return windows.new_ones(len(windows))

    def spectrogram_to_show(self, samples: np.ndarray) -> np.ndarray:
        return self.log_mel.spectrogram_to_show(samples)

    def input_view(self, inputs: ModelInputs) -> InputView:
        return InputView(inputs["pixel_values"].flatten().numpy(), unit="Standard deviations", groups=GROUPS)


def choose_summary(surveys: list[ClipSurvey], options: FeatureOptions) -> SummaryFeatureExtractor:
    """The rate and range follow the data and the flags; the layout of the vector is fixed."""
    options = replace(options_of(options, FeatureOptions), n_mels=GROUPS["mel"], channels=None, representation=None)
    settings = choose_log_mel(surveys, options).to_dict()
    del settings["feature_extractor_type"]
    return SummaryFeatureExtractor(**settings | {"num_frames": 1, "num_channels": 1})
