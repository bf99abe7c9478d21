"""What front ends whose frames are runs of samples share. This file is copied into checkpoints."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..audio.samples import frame_spectra
from .feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .front_end import FrontEnd, InputView, ModelInputs
from .spectra import to_decibels

# It divides wav2vec2's stride (320 samples) and receptive field (400), so whole frames lose none of its outputs.
FRAME_SAMPLES = 80
LARGEST_SAMPLE = 1e4  # Half precision holds no more than 65,504.
SHOWN_RANGE_DB = 70.0


class SampleFrontEnd(FrontEnd):
    augmentations = frozenset({"time_shift", "mixup_share", "crop_share", "prefer_loud"})
    frames_are_samples = has_input_gradient = True
    hop_length = FRAME_SAMPLES
    f_min = 0.0

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, FRAME_SAMPLES

    @property
    def frame_span(self) -> int:
        return FRAME_SAMPLES

    def cache_settings(self) -> dict[str, int]:
        return {"sampling_rate": self.sampling_rate}

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        samples = np.pad(samples.clip(-LARGEST_SAMPLE, LARGEST_SAMPLE), (0, max(FRAME_SAMPLES - len(samples), 0)))
        return torch.from_numpy(samples).unfold(0, FRAME_SAMPLES, FRAME_SAMPLES)[:, None]

    @staticmethod
    def samples_of(windows: Tensor) -> Tensor:
        """(windows, samples)."""
        return windows[:, 0].transpose(1, 2).flatten(1)

    def loudness(self, windows: Tensor) -> Tensor:
        return windows.flatten(1).square().mean(1).clamp(min=1e-14).sqrt()

    def frame_levels(self, windows: Tensor) -> Tensor:
        return to_decibels(windows.square().mean((1, 2)))

    def band_levels(self, frames: Tensor) -> Tensor:
        return torch.from_numpy(frame_spectra(frames[:, 0].numpy()))

    def amplified(self, windows: Tensor, decibels: Tensor) -> Tensor:
        return windows * 10 ** (decibels / 20)

    def summed(self, windows: Tensor, others: Tensor) -> Tensor:
        return windows + others

    @property
    def _log_mel(self) -> SpectrogramFeatureExtractor:
        """For pictures."""
        hop = int(np.clip(self.num_frames * FRAME_SAMPLES // 256, 16, 1024))
        sizes: dict[str, Any] = {"hop_length": hop, "win_length": max(2 * hop, 256), "n_fft": 2048}
        return SpectrogramFeatureExtractor(self.sampling_rate, f_min=self.f_max / 400, f_max=self.f_max, **sizes)

    @property
    def frequencies(self) -> np.ndarray:
        return self._log_mel.frequencies

    def spectrogram_to_show(self, samples: np.ndarray) -> np.ndarray:
        return self._log_mel.spectrogram_to_show(samples)

    def add_onnx_frames(self, graph: Any, samples: str) -> str:
        return graph.sample_frames(samples, FRAME_SAMPLES)

    def input_view(self, inputs: ModelInputs) -> InputView:
        return InputView(inputs[self.model_input_names[0]].flatten().numpy(), unit="Amplitude")

    def as_decibels(self, frames: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Other levels become samples by a gain on each band of the short-time Fourier transform."""
        log_mel, samples = self._log_mel, frames.flatten()
        filters, window = log_mel.filters.to(samples), torch.hann_window(log_mel.win_length).to(samples)
        sizes = (log_mel.n_fft, log_mel.hop_length, log_mel.win_length, window)
        spectrum = torch.stft(samples, *sizes, pad_mode="constant", return_complex=True)
        levels = to_decibels(spectrum.abs().square().T @ filters / window.sum() ** 2)[:, None]
        levels = levels.clamp(min=levels.max() - SHOWN_RANGE_DB)
        to_bins = filters / filters.sum(1, keepdim=True).clamp(min=1e-9)

        def frames_at(others: Tensor) -> Tensor:
            gains = 10 ** (to_bins @ (others - levels)[:, :, 0].mT / 20)
            return torch.istft(spectrum * gains, *sizes, length=len(samples)).unflatten(1, frames.shape)

        return levels, frames_at
