"""The features of the stock `ASTFeatureExtractor`, behind the interface that training and prediction use."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchaudio.compliance import kaldi
from transformers import ASTFeatureExtractor

from .feature_extraction_spectrogram import SpectrogramFeatureExtractor

DB_PER_NEPER = 10 / math.log(10)
KALDI_FLOOR_DB = 10 * math.log10(torch.finfo(torch.float32).eps)


class KaldiFeatureExtractor(SpectrogramFeatureExtractor):
    """Kaldi filter banks of 25 ms every 10 ms, zero-padded. Saved as a stock extractor, which needs no remote code."""

    model_input_names = ["input_values"]

    @classmethod
    def create(cls, *, sampling_rate: int, num_frames: int, n_mels: int, **settings: Any) -> "KaldiFeatureExtractor":
        win_length = int(sampling_rate * 0.025)
        return cls(
            sampling_rate=sampling_rate,
            num_frames=num_frames,
            n_mels=n_mels,
            hop_length=int(sampling_rate * 0.01),
            win_length=win_length,
            n_fft=2 ** math.ceil(math.log2(win_length)),
            num_channels=1,
            skip_silent_ends=False,
            floor_db=KALDI_FLOOR_DB,
            **settings,
        )

    @classmethod
    def from_stock(cls, stock: ASTFeatureExtractor, *, num_frames: int | None = None) -> "KaldiFeatureExtractor":
        mean, std = (stock.mean, 2 * stock.std) if stock.do_normalize else (0.0, 1.0)
        return cls.create(
            sampling_rate=stock.sampling_rate,
            num_frames=num_frames or stock.max_length,
            n_mels=stock.num_mel_bins,
            mean=[[mean * DB_PER_NEPER]],
            std=[[std * DB_PER_NEPER]],
            keeps_statistics=True,
            loop=getattr(stock, "loop", True),  # 0.1.0 saved none.
        )

    def to_stock(self) -> ASTFeatureExtractor:
        assert self.mean is not None and self.std is not None
        return ASTFeatureExtractor(
            sampling_rate=self.sampling_rate,
            num_mel_bins=self.n_mels,
            max_length=self.num_frames,
            mean=self.mean[0][0] / DB_PER_NEPER,
            std=self.std[0][0] / DB_PER_NEPER / 2,
            loop=self.loop,  # For training and `detect`. The stock extractor takes no notice of it.
        )

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> list[str]:
        return self.to_stock().save_pretrained(save_directory, **kwargs)

    @property
    def frame_span(self) -> int:
        return self.win_length

    def transform(self, samples: np.ndarray) -> Tensor:
        return self.whole_frames(samples)

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        waveform = torch.from_numpy(np.pad(samples, (0, max(self.win_length - len(samples), 0))))
        settings = {"sample_frequency": self.sampling_rate, "window_type": "hanning", "num_mel_bins": self.n_mels}
        step = 4096 * self.hop_length
        starts = range(0, len(waveform) - self.win_length + 1, step)
        blocks = [waveform[None, at : at + step - self.hop_length + self.win_length] for at in starts]
        return torch.cat([kaldi.fbank(block, **settings) for block in blocks])[:, None] * DB_PER_NEPER

    def lead_in(self, lengths: Tensor) -> Tensor:
        return torch.zeros_like(lengths)

    def cut(self, frames: Tensor, lengths: Tensor, starts: Tensor, clip: Tensor | None = None) -> Tensor:
        remaining = (lengths if clip is None else lengths[clip]) - starts
        return self.pad_after(super().cut(frames, lengths, starts, clip), remaining)

    @staticmethod
    def pad_after(windows: Tensor, lengths: Tensor) -> Tensor:
        """Fill each window from frame `lengths` on, as the stock extractor pads."""
        steps = torch.arange(windows.shape[-1], device=windows.device)
        return windows.masked_fill((steps >= lengths[:, None])[:, None, None], 0.0)

    def floored(self, windows: Tensor) -> Tensor:
        """The stock extractor has no `band_floors_db`, so they serve only to vary the noise floor in training."""
        return windows.clamp(min=self.floor_db)

    def to_model_input(self, windows: Tensor) -> Tensor:
        return super().to_model_input(windows)[:, 0].transpose(1, 2)

    def fit_statistics(self, spectrograms: Iterable[Tensor]) -> None:
        """A pretrained AST expects the statistics it was trained with; others get the training split's."""
        clips = [frames[: self.num_frames].float() for frames in spectrograms]
        self.fit_band_floors(torch.stack([frames.max() for frames in clips]))
        if self.keeps_statistics:
            return
        std, mean = torch.std_mean(torch.cat(clips))
        # The stock extractor divides by twice its std.
        self.mean, self.std = [[float(mean)]], [[2 * max(float(std), 1e-3)]]
