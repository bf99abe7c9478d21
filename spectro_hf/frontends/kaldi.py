"""The features of the stock `ASTFeatureExtractor`."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import ASTFeatureExtractor

from .decibels import DecibelFrontEnd
from .encoder_inputs import kaldi_banks
from .front_end import InputView, ModelInputs
from .options import FeatureOptions
from .spectra import DB_PER_NEPER, band_centres
from .survey import ClipSurvey, band_limit, choose_range, choose_seconds, whole_patches


class KaldiFrontEnd(DecibelFrontEnd):
    """Kaldi filter banks of 25 ms every 10 ms, padded at the end. It is saved as the stock extractor.

    `mean` and `std` are in decibels, and `std` is twice the stock extractor's.
    """

    model_input_names = ["input_values"]
    settings_after_cache = frozenset({"num_frames", "mean", "std", "keeps_statistics", "band_floors_db"})
    stock_pipeline_scope = "scores only its first {seconds:.1f} s"
    f_min = 20.0
    floor_db = 10 * math.log10(torch.finfo(torch.float32).eps)

    def __init__(self, *, sampling_rate: int, num_frames: int, n_mels: int, band_limited: bool = False) -> None:
        super().__init__()
        self.sampling_rate, self.num_frames, self.n_mels = sampling_rate, num_frames, n_mels
        self.hop_length, self.win_length = int(sampling_rate * 0.01), int(sampling_rate * 0.025)
        self.f_max, self.band_limited = sampling_rate / 2, band_limited
        self.mean, self.std = 0.0, 1.0

    @classmethod
    def from_stock(cls, stock: ASTFeatureExtractor) -> Self:
        """A pretrained AST expects the statistics that it was trained with, so they are kept."""
        own = cls(sampling_rate=stock.sampling_rate, num_frames=stock.max_length, n_mels=stock.num_mel_bins)
        mean, std = (stock.mean, 2 * stock.std) if stock.do_normalize else (0.0, 1.0)
        own.mean, own.std, own.keeps_statistics = mean * DB_PER_NEPER, std * DB_PER_NEPER, True
        return own

    @classmethod
    def from_saved(cls, settings: dict[str, Any]) -> Self:
        own = cls.from_stock(ASTFeatureExtractor(**settings))
        own.loop = settings.get("loop", True)  # 0.1.0 saved none.
        return own

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> list[str]:
        stock = ASTFeatureExtractor(
            sampling_rate=self.sampling_rate,
            num_mel_bins=self.n_mels,
            max_length=self.num_frames,
            mean=self.mean / DB_PER_NEPER,
            std=self.std / DB_PER_NEPER / 2,
            loop=self.loop,  # For training and `detect`. The stock extractor ignores it.
        )
        return stock.save_pretrained(save_directory, **kwargs)

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, self.n_mels

    @property
    def frame_span(self) -> int:
        return self.win_length

    @property
    def frequencies(self) -> np.ndarray:
        return band_centres("mel", bands=self.n_mels, f_min=self.f_min, f_max=self.f_max)

    @property
    def unfloored_noise_db(self) -> Tensor | None:
        return None if self.band_floors_db is None else self.floor_db + torch.tensor(self.band_floors_db)[..., None]

    def describe(self) -> str:
        return f"{super().describe()}, Kaldi log-mel {self.n_mels} x {self.num_frames}"

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        waveform = torch.from_numpy(np.pad(samples, (0, max(self.win_length - len(samples), 0))))
        step = 4096 * self.hop_length
        starts = range(0, len(waveform) - self.win_length + 1, step)
        blocks = [waveform[at : at + step - self.hop_length + self.win_length] for at in starts]
        return (
            torch.cat([kaldi_banks(block, rate=self.sampling_rate, bands=self.n_mels) for block in blocks])[:, None]
            * DB_PER_NEPER
        )

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        values = self.floored(windows)[:, 0].transpose(1, 2)
        if lengths is not None:
            is_padding = torch.arange(values.shape[1], device=values.device) >= lengths[:, None]
            values = values.masked_fill(is_padding[..., None], 0.0)
        return {"input_values": (values - self.mean) / self.std}

    def training_lengths(self, lengths: Tensor, width: int) -> Tensor:
        """The model must meet the stock extractor's padding, but in amounts that say nothing of the class."""
        return lengths + torch.empty(len(lengths), device=lengths.device).uniform_(0, 1.2) * (width - lengths).clamp(0)

    def image_of(self, inputs: ModelInputs) -> Tensor:
        return inputs["input_values"].transpose(1, 2)[:, None]

    def input_view(self, inputs: ModelInputs) -> InputView:
        return InputView(self.image_of(inputs)[0].numpy(), frequencies=self.frequencies)

    def fit_statistics(self, clips: Iterable[Tensor]) -> None:
        windows = [frames[: self.num_frames].float() for frames in clips]
        self.fit_band_floors(torch.stack([frames.max() for frames in windows]))
        if not self.keeps_statistics:
            std, mean = torch.std_mean(torch.cat(windows))
            self.mean, self.std = float(mean), 2 * max(float(std), 1e-3)


def choose_kaldi(
    surveys: list[ClipSurvey], options: FeatureOptions, *, patch_size: int, stride: int, stock: Any = None
) -> KaldiFrontEnd:
    """A front end as long as the clips. With `stock`, a pretrained AST's extractor, only the length changes."""
    free = ("window_seconds", "num_frames", "keep_silence", *(() if stock else ("sampling_rate", "n_mels")))
    options.refuse_features("This AST's stock extractor", but=free)
    frames = options.num_frames or choose_seconds(surveys, options) * 100 - 2
    num_frames = patch_size + stride * max(math.ceil((frames - patch_size) / stride), 1)
    if stock:
        front_end = KaldiFrontEnd.from_stock(stock)
        front_end.num_frames = num_frames
        return front_end
    # Without torchaudio the stock extractor is right only at 16 kHz, so only sound above 8 kHz moves it.
    rate = options.sampling_rate or max(round(2 * choose_range(surveys, options, usual_top=8000)[1]), 16_000)
    # Its bands always reach half the rate, so only the rate can limit them.
    limit = band_limit(surveys, options)
    return KaldiFrontEnd(
        sampling_rate=int(min(rate, 2 * limit)),
        num_frames=num_frames,
        n_mels=whole_patches(options.n_mels or 128, patch_size),
        band_limited=2 * limit < rate,
    )
