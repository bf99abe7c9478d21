"""The feature extractor. This file is copied into checkpoints with its imports."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
import torchaudio.functional as audio_functional
from torch import Tensor
from transformers import BatchFeature, FeatureExtractionMixin

from ..audio.samples import decoded_part, is_batch, resample
from .spectra import (
    SILENCE_DB,
    band_centres,
    band_power,
    constant_q_power,
    deltas,
    filter_bank,
    noise_ceiling,
    sounding_part,
    taper,
    to_decibels,
)
from .windowing import first_rows, flagged_parts, frame_levels, loudness, padding_before, pool_windows, window_grid

CHANNELS = ("repeat", "deltas", "windows")
REPRESENTATIONS = ("log-mel", "mel", "linear", "mfcc", "cqt")
DYNAMIC_RANGE_DB = 80.0
# Noise up to this level, in dBFS, counts as silence, unless that would leave quiet clips less than the range below.
FAINT_NOISE_DB = -70.0
QUIET_CLIP_RANGE_DB = 45.0
LARGEST_GAIN_DB = 20.0
# Silence that trimming leaves, so that a looped click is still a click.
TRIM_MARGIN_FRAMES = 4


class SpectrogramFeatureExtractor(FeatureExtractionMixin):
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
        channels: "repeat"; "deltas" (first and second time differences); "windows" (half, once and twice
            `win_length`).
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
    """

    model_input_names = ["pixel_values"]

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
            raise ValueError(f"channels must be one of {CHANNELS}, and representation one of {REPRESENTATIONS}.")
        if not 0 <= f_min < self.f_max <= sampling_rate / 2:
            raise ValueError(
                f"Expected 0 <= f_min < f_max <= half the sampling_rate, got f_min {f_min:g}, "
                f"f_max {self.f_max:g} and sampling_rate {sampling_rate}."
            )
        if min(num_frames, hop_length, n_mels, win_length // 4) < 1 or max(self.win_lengths) > n_fft:
            raise ValueError(f"Sizes must be positive, and n_fft at least {max(self.win_lengths)}.")

    @classmethod
    def from_dict(cls, feature_extractor_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Settings that 0.1.0 saved have no `loop`, and mean it."""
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
    def frame_span(self) -> int:
        """Samples that `whole_frames` reads for each frame."""
        return self.n_fft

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
    def frame_seconds(self) -> float:
        return self.hop_length / self.sampling_rate

    @property
    def window_seconds(self) -> float:
        return self.num_frames * self.frame_seconds

    @property
    def silent_frame_db(self) -> float | None:
        """Ends whose `frame_levels` are below this are skipped; None if none are."""
        if self.band_floors_db is None or not self.skip_silent_ends:
            return None
        return self.floor_db + float(frame_levels(torch.tensor(self.band_floors_db)[None, ..., None]))

    @property
    def image_size(self) -> tuple[int, int]:
        return self.resize or self.n_mfcc or self.n_mels, self.resize or self.num_frames

    def __call__(
        self, audio: Any, sampling_rate: int | None = None, return_tensors: str | None = "pt", padding: Any = None
    ) -> BatchFeature:
        """`pixel_values` for a clip (an array or tensor, mono or not, or a dict with "array") or a list of clips.

        A clip longer than the window gives several rows. When that happens in a batch, `clip_index` names each
        row's clip. `clip_logits` turns the rows into one score a clip. `padding` is accepted and never needed.
        """
        clips = audio if is_batch(audio) else [audio]
        frames, lengths = self.pack([self.spectrogram(clip, sampling_rate) for clip in clips])
        clip, starts = self.window_starts(frames, lengths)
        rows = {self.model_input_names[0]: self.to_model_input(self.cut(frames, lengths, starts, clip))}
        if len(clip) > len(clips) > 1:
            rows["clip_index"] = clip
        return BatchFeature(rows if return_tensors == "pt" else {name: row.numpy() for name, row in rows.items()})

    def spectrogram(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        """A whole clip in half-precision decibels: (frames, planes, bands)."""
        with torch.autocast("cpu", enabled=False):
            return self.transform(self.prepare(audio, sampling_rate)[0]).half()

    def prepare(self, audio: Any, sampling_rate: int | None = None) -> tuple[np.ndarray, float]:
        """Mono samples at the extractor's rate, and the seconds trimmed from their start."""
        samples, rate = decoded_part(audio, self.sampling_rate if sampling_rate is None else sampling_rate)
        # Clipping keeps the power of wild float samples within float32.
        samples = resample(samples.clip(-1e12, 1e12), rate, self.sampling_rate)
        kept = (
            sounding_part(samples, margin=TRIM_MARGIN_FRAMES * self.hop_length) if self.trim_silence else slice(0, None)
        )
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
        """As `transform`, without padding, so that a long recording can be transformed piece by piece."""
        tapers = [taper(size, n_fft=self.n_fft) for size in self.win_lengths]
        waveform, filters = torch.from_numpy(samples), self.filters
        planes = [band_power(waveform, window=window, hop_length=self.hop_length, filters=filters) for window in tapers]
        return to_decibels(torch.stack(planes, dim=1))

    @staticmethod
    def pack(spectrograms: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Spectrograms as a batch: all their frames, and each one's length."""
        with torch.autocast("cpu", enabled=False):
            return torch.cat(spectrograms), torch.tensor([len(frames) for frames in spectrograms])

    def used_parts(self, frames: Tensor, lengths: Tensor, at_least: int | None = None) -> tuple[Tensor, Tensor]:
        """The start and length of each clip without its silent ends, which go only while a window is left."""
        if (silent := self.silent_frame_db) is None:
            return torch.zeros_like(lengths), lengths
        levels = torch.cat([frame_levels(piece.float()[..., None]) for piece in frames.split(2**15)])
        return flagged_parts(levels[:, 0] > silent, lengths, at_least or self.num_frames)

    def window_starts(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The windows that score a batch: each one's clip and first frame."""
        offsets, used = self.used_parts(frames, lengths, at_least=1)
        clip, starts = window_grid(used, self.num_frames)
        # `cut` centres the whole clip. Centring its sound instead keeps padding from moving it.
        offsets = offsets - self.lead_in(used) + self.lead_in(lengths)
        return clip, offsets[clip] + starts

    def cut(self, frames: Tensor, lengths: Tensor, starts: Tensor, clip: Tensor | None = None) -> Tensor:
        """The windows that begin at `starts`, one a clip or in the clips `clip`: (windows, planes, bands, frames)."""
        steps = torch.arange(self.num_frames, device=frames.device)
        starts = starts - self.lead_in(lengths if clip is None else lengths[clip])
        return self.gather(frames, lengths, starts[:, None] + steps, clip)

    def lead_in(self, lengths: Tensor) -> Tensor:
        """The frames of silence before each clip in its window."""
        return torch.zeros_like(lengths) if self.loop else padding_before(lengths, self.num_frames)

    def gather(self, frames: Tensor, lengths: Tensor, positions: Tensor, clip: Tensor | None = None) -> Tensor:
        """The frames at `positions`, (windows, width). Outside a clip there is silence, unless it loops."""
        first = first_rows(lengths)
        if clip is not None:
            first, lengths = first[clip], lengths[clip]
        rows = first[:, None] + positions % lengths[:, None]
        windows = frames.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()
        if not self.loop:
            is_outside = (positions < 0) | (positions >= lengths[:, None])
            windows = windows.masked_fill(is_outside[..., None, None], SILENCE_DB)
        return windows.permute(0, 2, 3, 1)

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
            if self.resize:
                size = self.resize, round(self.resize * windows.shape[-1] / self.num_frames)
                image = torch.nn.functional.interpolate(image, size, mode="bilinear")
        return image[:, : self.num_channels].expand(-1, self.num_channels, -1, -1).contiguous()

    def floored(self, windows: Tensor) -> Tensor:
        """Windows of decibels in which digital silence and faint noise are the same."""
        windows = windows.clamp(min=self.floor_db)
        if self.band_floors_db is None:
            return windows
        floors = torch.tensor(self.band_floors_db).to(windows.device, non_blocking=windows.is_cuda)
        return windows.maximum(self.floor_db + floors[..., None])

    def _image(self, windows: Tensor) -> Tensor:
        if self.level_db is not None:
            gain = self.level_db - frame_levels(windows).amax(1)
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

    def fit_statistics(self, spectrograms: Iterable[Tensor]) -> None:
        """Set the floors, mean and spread from training clips, each of which counts equally."""
        if self.keeps_statistics:
            return
        self.band_floors_db, self.level_db = None, None  # An earlier fit must not choose the windows.
        windows = torch.cat([self.loudest_window(frames) for frames in spectrograms])
        peaks = windows.flatten(1).amax(1)
        self.floor_db = round(max(float(peaks.median()) - DYNAMIC_RANGE_DB, SILENCE_DB + 15), 2)
        if self.band_limited:
            self.level_db = round(float(frame_levels(windows).amax(1).median()), 2)
        self.fit_band_floors(peaks)
        axes = (0, 3) if self.representation == "mfcc" else (0, 2, 3)
        std, mean = torch.std_mean(self._image(windows), dim=axes, keepdim=True)
        self.mean, self.std = mean[0, ..., 0].tolist(), std[0, ..., 0].clamp(min=1e-3).tolist()

    def white_noise(self, frames: int) -> Tensor:
        """At least so many frames of white noise at 0 dBFS, always the same."""
        samples = np.random.default_rng(0).standard_normal((frames + 8) * self.hop_length, np.float32)
        return self.transform(samples)[2:-2]

    def fit_band_floors(self, peaks: Tensor) -> None:
        """Put each band's floor just above faint white or pink noise. `peaks` are training clips' highest levels."""
        if self.loop:
            return
        floors = FAINT_NOISE_DB + noise_ceiling(self.white_noise(1024), self.frequencies / (self.sampling_rate / 2))
        floors -= (floors.median() + QUIET_CLIP_RANGE_DB - peaks.quantile(0.1)).clamp(min=0)
        self.band_floors_db = (floors.double() - self.floor_db).round(decimals=1).tolist()

    def loudest_start(self, frames: Tensor) -> int:
        """The first frame of a clip's loudest window."""
        offsets, used = self.used_parts(frames, torch.tensor([len(frames)], device=frames.device))
        if used <= self.num_frames:
            return int(offsets)
        energy = torch.nn.functional.pad(loudness(frames.float()).double().square().cumsum(0), (1, 0))
        return int((energy[self.num_frames :] - energy[: -self.num_frames]).argmax())

    def loudest_window(self, frames: Tensor) -> Tensor:
        """A clip's loudest window, in decibels: (1, planes, bands, frames)."""
        return self.cut(frames, torch.tensor([len(frames)]), torch.tensor([self.loudest_start(frames)]))

    def clip_logits(
        self, forward: Callable[[Tensor], Tensor], frames: Tensor, lengths: Tensor, *, multi_label: bool = False
    ) -> Tensor:
        """Score whole clips: `forward` maps model input to a row a window, and the result has a row a clip."""
        windows = self.window_outputs(forward, frames, lengths)
        return pool_windows(*windows, clips=len(lengths), multi_label=multi_label)

    def window_outputs(
        self, forward: Callable[[Tensor], Tensor], frames: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each window of the clips: the row that `forward` gives, its loudness, and its clip."""
        clip, starts = self.window_starts(frames, lengths)
        rows, weights = [], []
        size = 8 if frames.is_cpu else 128
        for some_clips, some_starts in zip(clip.split(size), starts.split(size)):
            windows = self.cut(frames, lengths, some_starts, some_clips)
            rows.append(forward(self.to_model_input(windows)).float())
            weights.append(loudness(windows))
        return torch.cat(rows), torch.cat(weights), clip
