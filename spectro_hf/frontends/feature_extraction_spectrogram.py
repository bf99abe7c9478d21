"""The log-mel front end. This file is copied into checkpoints with its imports."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
import torchaudio.functional as audio_functional
from torch import Tensor

from ..errors import SpectroError
from ..tasks.pooling import highest_window, mean_by_loudness
from .decibels import DecibelFrontEnd
from .front_end import InputView, ModelInputs
from .spectra import (
    SILENCE_DB,
    band_centres,
    band_power,
    constant_q_power,
    deltas,
    filter_bank,
    sounding_part,
    taper,
    to_decibels,
)
from .windowing import flagged_parts

CHANNELS = ("repeat", "tinted", "deltas", "windows")
REPRESENTATIONS = ("log-mel", "mel", "linear", "mfcc", "cqt")
DYNAMIC_RANGE_DB = 80.0
LARGEST_GAIN_DB = 20.0
# Silence that trimming leaves, so that a looped click is still a click.
TRIM_MARGIN_FRAMES = 4


class SpectrogramFeatureExtractor(DecibelFrontEnd):
    """Turns audio into `pixel_values` of shape (windows, channels, bands, frames), lowest band first.

    It works in two halves. `spectrogram` is the costly one, and its result is what gets cached. `cut` and
    `to_model_input` run on a batch, on any device.

    Args:
        sampling_rate: Audio is resampled to this rate, in hertz.
        num_frames: Width of the model's window. Shorter clips are padded; longer ones give several windows.
        hop_length: Samples between frames.
        win_length: Samples that a frame analyses.
        n_fft: Length that a frame is zero-padded to.
        n_mels: Frequency bands.
        f_min: Lower edge of the bands, in hertz.
        f_max: Upper edge of the bands, in hertz; by default half the rate.
        representation: "log-mel"; "mel" (power); "linear" (decibels in equal bands); "mfcc"; "cqt".
        n_mfcc: Coefficients that "mfcc" keeps; by default `n_mels`.
        channels: "repeat"; "tinted" (repeated, with a hue for each frequency); "deltas" (first and second time
            differences); "windows" (half, once and twice `win_length`).
        num_channels: How many of the three channels the model takes.
        resize: The side of a square that the image is resized to; by default it keeps its own shape.
        trim_silence: Drop digital silence from both ends, as models from 0.1.0 do.
        floor_db: Anything quieter counts as silence. Set by `fit_statistics`, as are `mean` and `std`.
        mean: Subtracted from the image: (channels, 1), or (channels, rows) for a value a row.
        std: Divides the image; shaped like `mean`.
        keeps_statistics: The floors, `mean` and `std` are given, and `fit_statistics` leaves them.
        loop: Repeat a short clip to fill the window, as models from 0.1.0 do. Otherwise it is centred in silence.
        band_floors_db: How far each band's floor is above `floor_db`, (planes, bands), so that it hides faint noise.
            Set by `fit_statistics`.
        skip_silent_ends: Put no windows on the ends of a long clip that are below those floors.
        band_limited: `f_max` was lowered to the band that all classes share. Their recorders then differ, and so may
            their gains: `fit_statistics` sets `level_db`.
        level_db: Each window's loudest frame is brought to this level, by a gain of at most 20 dB.

    Example:
        >>> SpectrogramFeatureExtractor(sampling_rate=16_000, n_mels=64)(samples)["pixel_values"]
    """

    model_input_names = ["pixel_values"]
    settings_after_cache = frozenset({
        "mean", "std", "floor_db", "keeps_statistics", "num_frames", "num_channels", "n_mfcc", "channels",
        "representation", "resize", "band_floors_db", "skip_silent_ends", "level_db",
    })  # fmt: skip
    centres_short_clips = True

    def __init__(
        self,
        sampling_rate: int = 16_000,
        num_frames: int = 256,
        hop_length: int = 320,
        win_length: int = 640,
        n_fft: int = 1024,
        n_mels: int = 128,
        f_min: float = 20.0,
        f_max: float | None = None,
        representation: str = "log-mel",
        n_mfcc: int | None = None,
        channels: str = "repeat",
        num_channels: int = 3,
        resize: int | None = None,
        trim_silence: bool = False,
        floor_db: float = -100.0,
        mean: list[list[float]] | None = None,
        std: list[list[float]] | None = None,
        keeps_statistics: bool = False,
        loop: bool = False,
        band_floors_db: list[list[float]] | None = None,
        skip_silent_ends: bool = True,
        band_limited: bool = False,
        level_db: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sampling_rate, self.num_frames = sampling_rate, num_frames
        self.hop_length, self.win_length, self.n_fft = hop_length, win_length, n_fft
        self.n_mels, self.f_min, self.f_max = n_mels, f_min, f_max or sampling_rate / 2
        self.representation, self.n_mfcc = representation, n_mfcc
        self.channels, self.num_channels, self.resize = channels, num_channels, resize
        self.trim_silence, self.floor_db, self.mean, self.std = trim_silence, floor_db, mean, std
        self.keeps_statistics, self.loop, self.skip_silent_ends = keeps_statistics, loop, skip_silent_ends
        self.band_floors_db, self.band_limited, self.level_db = band_floors_db, band_limited, level_db
        if channels not in CHANNELS or representation not in REPRESENTATIONS:
            raise SpectroError(f"channels must be one of {CHANNELS}, and representation one of {REPRESENTATIONS}.")
        if not 0 <= f_min < self.f_max <= sampling_rate / 2:
            raise SpectroError(
                f"Expected 0 <= f_min < f_max <= half the sampling_rate, got f_min {f_min:g}, "
                f"f_max {self.f_max:g} and sampling_rate {sampling_rate}."
            )
        if min(num_frames, hop_length, n_mels, win_length // 4) < 1 or max(self.win_lengths) > n_fft:
            raise SpectroError(f"Sizes must be positive, and n_fft at least {max(self.win_lengths)}.")

    @classmethod
    def from_dict(cls, feature_extractor_dict: dict[str, Any], **kwargs: Any) -> Any:
        """0.1.0 always looped clips, and saved no `loop`."""
        return super().from_dict({"loop": True, **feature_extractor_dict}, **kwargs)

    @property
    def win_lengths(self) -> list[int]:
        """The analysis length of each cached plane."""
        if self.channels == "windows":
            return [self.win_length // 2, self.win_length, self.win_length * 2]
        return [self.win_length]

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The planes and bands of a cached frame."""
        return len(self.win_lengths), self.n_mels

    @property
    def frame_span(self) -> int | None:
        return None if self.representation == "cqt" else self.n_fft

    @property
    def frequency_scale(self) -> str:
        return self.representation if self.representation in ("linear", "cqt") else "mel"

    @property
    def frequencies(self) -> np.ndarray:
        """The centre of each band, in hertz."""
        return band_centres(self.frequency_scale, bands=self.n_mels, f_min=self.f_min, f_max=self.f_max)

    @property
    def filters(self) -> Tensor:
        edges = {"f_min": self.f_min, "f_max": self.f_max}
        return filter_bank(self.frequency_scale, rate=self.sampling_rate, n_fft=self.n_fft, bands=self.n_mels, **edges)

    @property
    def silent_frame_db(self) -> float | None:
        """Ends whose `frame_levels` are below this are skipped; None if none are."""
        if self.band_floors_db is None or not self.skip_silent_ends:
            return None
        return self.floor_db + float(self.frame_levels(torch.tensor(self.band_floors_db)[None, ..., None]))

    @property
    def image_size(self) -> tuple[int, int]:
        return self.resize or self.n_mfcc or self.n_mels, self.resize or self.num_frames

    @property
    def is_fitted(self) -> bool:
        return self.mean is not None

    @property
    def can_export(self) -> bool:
        return self.representation != "cqt"

    @property
    def requirements(self) -> list[str]:
        return ["librosa"] if self.representation == "cqt" else []

    def describe(self) -> str:
        rows, frames = self.image_size
        resized = f"{self.n_mels} x {self.num_frames} resized to " if self.resize else ""
        levelled = ", at one level" if self.band_limited else ""
        image = f"{self.representation} {resized}{rows} x {frames}"
        return f"{super().describe()}{levelled}, {image}, channels: {self.channels}"

    def cache_settings(self) -> dict[str, Any]:
        return super().cache_settings() | {"win_lengths": self.win_lengths, "scale": self.frequency_scale}

    def use_looping(self, *, trim_silence: bool) -> None:
        self.loop, self.trim_silence, self.band_floors_db = True, trim_silence, None

    def encode(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        return self.spectrogram(audio, sampling_rate)

    def spectrogram(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        """A whole clip in half-precision decibels: (frames, planes, bands)."""
        return super().encode(audio, sampling_rate)

    def prepare(self, audio: Any, sampling_rate: int | None = None) -> tuple[np.ndarray, float]:
        samples, _ = super().prepare(audio, sampling_rate)
        if not self.trim_silence:
            return samples, 0.0
        kept = sounding_part(samples, margin=TRIM_MARGIN_FRAMES * self.hop_length)
        return samples[kept], kept.start / self.sampling_rate

    def transform(self, samples: np.ndarray) -> Tensor:
        """Decibels of mono samples at the extractor's rate; frame i is centred on sample i * hop_length."""
        if self.representation == "cqt":
            power = constant_q_power(
                samples, centres=self.frequencies, rate=self.sampling_rate, hop_length=self.hop_length
            )
            return to_decibels(power)[:, None].expand(-1, len(self.win_lengths), -1)
        return self.whole_frames(np.pad(samples, self.n_fft // 2))

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        tapers = [taper(size, n_fft=self.n_fft) for size in self.win_lengths]
        waveform, filters = torch.from_numpy(samples), self.filters
        planes = [band_power(waveform, window=window, hop_length=self.hop_length, filters=filters) for window in tapers]
        return to_decibels(torch.stack(planes, dim=1))

    def used_parts(self, frames: Tensor, lengths: Tensor, at_least: int | None = None) -> tuple[Tensor, Tensor]:
        """Each clip without its silent ends, but at least one window of it."""
        if (silent := self.silent_frame_db) is None:
            return torch.zeros_like(lengths), lengths
        levels = torch.cat([self.frame_levels(piece.float()[..., None]) for piece in frames.split(2**15)])
        return flagged_parts(levels[:, 0] > silent, lengths, at_least or self.num_frames)

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        return {"pixel_values": self.to_model_input(windows)}

    def image_of(self, inputs: ModelInputs) -> Tensor:
        return inputs["pixel_values"]

    def to_model_input(self, windows: Tensor) -> Tensor:
        """Windows of decibels as the normalised image that the model takes."""
        with torch.autocast(windows.device.type, enabled=False):
            image = self._image(windows)
            if self.mean is None or self.std is None:
                image = (image + 60) / 20
            else:
                # A blocking copy would make each training step wait for the GPU.
                statistics = torch.tensor([self.mean, self.std]).to(image.device, non_blocking=image.is_cuda)[..., None]
                image = (image - statistics[0]) / statistics[1]
            if self.channels == "tinted":
                image = image + _tint(image.shape[2], image.device)
            if self.resize:
                size = self.resize, round(self.resize * windows.shape[-1] / self.num_frames)
                image = torch.nn.functional.interpolate(image, size, mode="bilinear")
        return image[:, : self.num_channels].expand(-1, self.num_channels, -1, -1).contiguous()

    def floored(self, windows: Tensor) -> Tensor:
        """Windows of decibels in which digital silence and faint noise are the same."""
        windows = super().floored(windows)
        if self.band_floors_db is None:
            return windows
        floors = torch.tensor(self.band_floors_db).to(windows.device, non_blocking=windows.is_cuda)
        return windows.maximum(self.floor_db + floors[..., None])

    def _image(self, windows: Tensor) -> Tensor:
        if self.level_db is not None:
            gain = self.level_db - self.frame_levels(windows).amax(1)
            windows = windows + gain.clamp(-LARGEST_GAIN_DB, LARGEST_GAIN_DB)[:, None, None, None]
        image = self.floored(windows)
        if self.representation == "mel":
            image = 10 ** ((image - self.floor_db - DYNAMIC_RANGE_DB).clamp(max=40) / 10)
        elif self.representation == "mfcc":
            cosines = audio_functional.create_dct(self.n_mfcc or self.n_mels, self.n_mels, "ortho")
            image = cosines.to(image, non_blocking=image.is_cuda).T @ image
        if self.channels == "deltas":
            delta = deltas(image)
            image = torch.cat([image, delta, deltas(delta)], dim=1)
        return image

    def fit_statistics(self, clips: Iterable[Tensor]) -> None:
        """Set the floors, mean and spread from training clips, each of which counts equally."""
        if self.keeps_statistics:
            return
        self.band_floors_db, self.level_db = None, None  # An earlier fit must not choose the windows.
        windows = torch.cat([self.loudest_window(frames) for frames in clips])
        peaks = windows.flatten(1).amax(1)
        self.floor_db = round(max(float(peaks.median()) - DYNAMIC_RANGE_DB, SILENCE_DB + 15), 2)
        if self.band_limited:
            self.level_db = round(float(self.frame_levels(windows).amax(1).median()), 2)
        self.fit_band_floors(peaks)
        axes = (0, 3) if self.representation == "mfcc" else (0, 2, 3)
        std, mean = torch.std_mean(self._image(windows), dim=axes, keepdim=True)
        self.mean, self.std = mean[0, ..., 0].tolist(), std[0, ..., 0].clamp(min=1e-3).tolist()

    def clip_logits(
        self, forward: Callable[[Tensor], Tensor], frames: Tensor, lengths: Tensor, *, multi_label: bool = False
    ) -> Tensor:
        """Score whole clips, window by window.

        Args:
            forward: Maps `pixel_values` to a row of logits for each window.
            frames: The clips' spectrograms end to end, as `pack` gives them.
            lengths: The frames in each clip.
            multi_label: Take each class's highest window. Otherwise windows are averaged by loudness.

        Returns:
            A row of logits for each clip.

        Example:
            >>> batch = extractor.pack([extractor.spectrogram(samples, 16_000)])
            >>> extractor.clip_logits(lambda image: model(image).logits, *batch)
        """
        windows = self.window_outputs(lambda inputs: forward(inputs["pixel_values"]), frames, lengths)
        return (highest_window if multi_label else mean_by_loudness)(*windows, len(lengths))

    def input_view(self, inputs: ModelInputs) -> InputView:
        image = self.image_of(inputs)[0].numpy()
        return InputView(
            image.mean(0, keepdims=True) if self.channels in ("repeat", "tinted") else image,
            unit="Power, not decibels" if self.representation == "mel" else "Value",
            frequencies=None if self.representation == "mfcc" else self.frequencies,
        )

    def add_onnx_frames(self, graph: Any, samples: str) -> str:
        if self.trim_silence:
            samples = graph.sounding_part(samples, margin=TRIM_MARGIN_FRAMES * self.hop_length)
        tapers = [taper(length, n_fft=self.n_fft).numpy() for length in self.win_lengths]
        frames = graph.band_decibels(samples, tapers=tapers, hop=self.hop_length, filters=self.filters.numpy())
        return frames if self.silent_frame_db is None else graph.without_silent_ends(frames, self.silent_frame_db)


def _tint(rows: int, device: torch.device) -> Tensor:
    """Three quarters of the colour wheel, (3, rows, 1). Global pooling otherwise leaves a net unsure of pitch."""
    hues = torch.arange(rows, device=device) * (1.5 * math.pi / max(rows - 1, 1))
    return 0.5 * (hues + torch.arange(3, device=device)[:, None] * (2 * math.pi / 3)).cos()[..., None]
