"""The interface between audio and a model. This file is copied into checkpoints with its imports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from transformers import BatchFeature, FeatureExtractionMixin

from ..audio.samples import decoded_part, is_batch, resample
from ..errors import SpectroError
from .spectra import SILENCE_DB
from .windowing import first_rows, padding_before, window_grid

ModelInputs = dict[str, Tensor]
Forward = Callable[[ModelInputs], Tensor]


@dataclass
class InputView:
    """One window's model input, to be plotted: images, (channels, rows, frames), or a single row of values."""

    values: np.ndarray
    unit: str = "Value"
    frequencies: np.ndarray | None = None  # Of the images' rows, in hertz.
    groups: dict[str, int] | None = None  # The sizes of the row's named parts. Without them, it runs over time.


class FrontEnd(FeatureExtractionMixin):
    """Turns samples into frames, frames into windows, and windows into model inputs.

    `encode` is the costly step, and its result is cached. All later steps take a batch, on any device. A batch is its
    clips' frames end to end, (frames, planes, bands), and their lengths. Windows are (windows, planes, bands, frames).
    """

    model_input_names: ClassVar[list[str]]
    augmentations: ClassVar[frozenset[str]] = frozenset()  # The flags that apply.
    settings_after_cache: ClassVar[frozenset[str]] = frozenset({"num_frames"})  # These do not change the frames.
    silence: ClassVar[float] = 0.0  # The value of a frame outside its clip.
    centres_short_clips: ClassVar[bool] = False  # Otherwise they start their window.
    has_frequency_axis: ClassVar[bool] = False  # Whether frames are band levels in decibels.
    frames_are_samples: ClassVar[bool] = False
    has_input_gradient: ClassVar[bool] = False  # Whether it has `as_decibels`.
    remote_class_name: ClassVar[str] = "SpectrogramFeatureExtractor"  # What loads it, if it is saved as remote code.
    stock_pipeline_scope: ClassVar[str] = ""  # For the card, if it is saved as a stock extractor.

    sampling_rate: int
    hop_length: int
    num_frames: int
    f_min: float
    f_max: float
    floor_db: float = SILENCE_DB
    loop: bool = False
    band_limited: bool = False
    keeps_statistics: bool = False

    @classmethod
    def from_saved(cls, settings: dict[str, Any]) -> Self:
        """From the content of a checkpoint's preprocessor_config.json."""
        return cls.from_dict(settings)

    @property
    def frame_shape(self) -> tuple[int, int]:
        """The planes and bands of a frame."""
        raise NotImplementedError

    @property
    def frame_span(self) -> int | None:
        """Samples that `whole_frames` reads for each frame; None if frames need the whole clip at once."""
        return None

    @property
    def image_size(self) -> tuple[int, int]:
        """The rows and columns of a window as the model gets it."""
        return self.frame_shape[1], self.num_frames

    @property
    def frequencies(self) -> np.ndarray:
        """The centre of each band of `spectrogram_to_show`, in hertz."""
        raise NotImplementedError

    @property
    def frame_seconds(self) -> float:
        return self.hop_length / self.sampling_rate

    @property
    def window_seconds(self) -> float:
        return self.num_frames * self.frame_seconds

    @property
    def filling(self) -> str:
        """How a short clip fills its window, for captions."""
        return "looped" if self.loop and self.centres_short_clips else "padded"

    @property
    def requirements(self) -> list[str]:
        """Packages that it needs beyond those of every checkpoint."""
        return []

    def describe(self) -> str:
        """The settings in one line."""
        shared = " (the band that all classes share)" * self.band_limited
        return (
            f"{self.sampling_rate} Hz, {self.window_seconds:.2f} s window, {self.f_min:.0f}-{self.f_max:.0f} Hz{shared}"
        )

    def cache_settings(self) -> dict[str, Any]:
        """The settings that the frames depend on."""
        return {name: value for name, value in self.to_dict().items() if name not in self.settings_after_cache}

    def __call__(
        self, audio: Any, sampling_rate: int | None = None, return_tensors: str | None = "pt", padding: Any = None
    ) -> BatchFeature:
        """The model's inputs, with a row for each window.

        Args:
            audio: A clip (an array or tensor, mono or not, or a dict with "array"), or a list of clips.
            sampling_rate: The audio's rate in hertz; by default the extractor's own.
            return_tensors: "pt" for tensors; anything else gives NumPy arrays.
            padding: Accepted as other extractors accept it, and never needed.

        Returns:
            The inputs by name. If a clip of a list is longer than the window, also `clip_index`, each row's clip.

        Example:
            >>> extractor(samples, sampling_rate=16_000)["pixel_values"]
        """
        clips = audio if is_batch(audio) else [audio]
        frames, lengths = self.pack([self.encode(clip, sampling_rate) for clip in clips])
        clip, starts = self.window_starts(frames, lengths)
        rows = self.model_inputs(self.cut(frames, lengths, starts, clip), lengths[clip] - starts)
        if len(clip) > len(clips) > 1:
            rows["clip_index"] = clip
        return BatchFeature(rows if return_tensors == "pt" else {name: row.numpy() for name, row in rows.items()})

    def window_weights(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        """Each window's share of a clip's loudness, by which a single-label model's logits are averaged.

        Args:
            audio: One clip, as the extractor takes it.
            sampling_rate: The audio's rate in hertz; by default the extractor's own.

        Returns:
            A weight for each row that the extractor gives. They sum to 1.

        Example:
            >>> extractor.window_weights(samples, 16_000) @ model(**extractor(samples, 16_000)).logits
        """
        frames, lengths = self.pack([self.encode(audio, sampling_rate)])
        clip, starts = self.window_starts(frames, lengths)
        loudness = self.loudness(self.cut(frames, lengths, starts, clip))
        return loudness / loudness.sum()

    # Samples to frames

    def encode(self, audio: Any, sampling_rate: int | None = None) -> Tensor:
        """A whole clip's frames, in half precision."""
        with torch.autocast("cpu", enabled=False):
            return self.transform(self.prepare(audio, sampling_rate)[0]).half()

    def prepare(self, audio: Any, sampling_rate: int | None = None) -> tuple[np.ndarray, float]:
        """Mono samples at the front end's rate, and the seconds trimmed from their start."""
        samples, rate = decoded_part(audio, self.sampling_rate if sampling_rate is None else sampling_rate)
        # Clipping keeps the power of wild float samples within float32.
        return resample(samples.clip(-1e12, 1e12), rate, self.sampling_rate), 0.0

    def transform(self, samples: np.ndarray) -> Tensor:
        """The frames of prepared samples."""
        return self.whole_frames(samples)

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        """As `transform`, with no padding at the ends, so that a recording can be transformed piece by piece."""
        raise NotImplementedError

    @staticmethod
    def pack(clips: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Encoded clips as a batch."""
        with torch.autocast("cpu", enabled=False):
            return torch.cat(clips), torch.tensor([len(frames) for frames in clips])

    # Frames to windows

    def used_parts(self, frames: Tensor, lengths: Tensor, at_least: int | None = None) -> tuple[Tensor, Tensor]:
        """The start and length of the part of each clip that gets windows."""
        return torch.zeros_like(lengths), lengths

    def window_starts(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The windows that score a batch: each one's clip and first frame."""
        offsets, used = self.used_parts(frames, lengths, at_least=1)
        clip, starts = window_grid(used, self.num_frames)
        # `cut` centres the whole clip. Centring its sound instead keeps padding from moving it.
        offsets = offsets - self.lead_in(used) + self.lead_in(lengths)
        return clip, offsets[clip] + starts

    def cut(self, frames: Tensor, lengths: Tensor, starts: Tensor, clip: Tensor | None = None) -> Tensor:
        """The windows that begin at `starts`: one a clip, or in the clips `clip`."""
        steps = torch.arange(self.num_frames, device=frames.device)
        starts = starts - self.lead_in(lengths if clip is None else lengths[clip])
        return self.gather(frames, lengths, starts[:, None] + steps, clip)

    def lead_in(self, lengths: Tensor) -> Tensor:
        """The frames of silence before each clip in its window."""
        is_centred = self.centres_short_clips and not self.loop
        return padding_before(lengths, self.num_frames) if is_centred else torch.zeros_like(lengths)

    def gather(self, frames: Tensor, lengths: Tensor, positions: Tensor, clip: Tensor | None = None) -> Tensor:
        """The frames at `positions`, (windows, width). Outside a clip there is silence, unless it loops."""
        first = first_rows(lengths)
        if clip is not None:
            first, lengths = first[clip], lengths[clip]
        rows = first[:, None] + positions % lengths[:, None]
        windows = frames.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()
        if not self.loop:
            is_outside = (positions < 0) | (positions >= lengths[:, None])
            windows = windows.masked_fill(is_outside[..., None, None], self.silence)
        return windows.permute(0, 2, 3, 1)

    def loudest_start(self, frames: Tensor) -> int:
        """The first frame of a clip's loudest window."""
        offsets, used = self.used_parts(frames, torch.tensor([len(frames)], device=frames.device))
        if used <= self.num_frames:
            return int(offsets)
        energy = torch.nn.functional.pad(self.loudness(frames.float()).double().square().cumsum(0), (1, 0))
        return int((energy[self.num_frames :] - energy[: -self.num_frames]).argmax())

    def loudest_window(self, frames: Tensor) -> Tensor:
        """One clip's loudest window, as a batch of one."""
        return self.cut(frames, torch.tensor([len(frames)]), torch.tensor([self.loudest_start(frames)]))

    # Windows to model inputs

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        """The model's keyword arguments. `lengths` are the frames that each clip has from its window's start."""
        raise NotImplementedError

    def run_on_windows(self, forward: Forward, windows: Tensor, lengths: Tensor | None) -> Tensor:
        return forward(self.model_inputs(windows, lengths))

    def window_outputs(self, forward: Forward, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each window of a batch: the row that `forward` gives, its loudness, and its clip."""
        clip, starts = self.window_starts(frames, lengths)
        rows, weights = [], []
        size = 8 if frames.is_cpu else 128
        for some_clips, some_starts in zip(clip.split(size), starts.split(size)):
            windows = self.cut(frames, lengths, some_starts, some_clips)
            rows.append(self.run_on_windows(forward, windows, lengths[some_clips] - some_starts).float())
            weights.append(self.loudness(windows))
        return torch.cat(rows), torch.cat(weights), clip

    @property
    def is_fitted(self) -> bool:
        return True

    def fit_statistics(self, clips: Iterable[Tensor]) -> None:
        """Fit any normalisation to encoded training clips."""

    def use_looping(self, *, trim_silence: bool) -> None:
        """Treat silence as 0.1.0 did, to finish a run that it began."""
        self.loop = True

    # Levels, and the arithmetic that augmentation needs

    def loudness(self, windows: Tensor) -> Tensor:
        """The RMS amplitude of each window: (windows, ...) to (windows,)."""
        raise NotImplementedError

    def frame_levels(self, windows: Tensor) -> Tensor:
        """Each frame's power in decibels: (windows, frames)."""
        raise NotImplementedError

    def band_levels(self, frames: Tensor) -> Tensor:
        """Each frame's decibels in at least eight bands: (frames, bands)."""
        raise NotImplementedError

    def amplified(self, windows: Tensor, decibels: Tensor) -> Tensor:
        raise NotImplementedError

    def summed(self, windows: Tensor, others: Tensor) -> Tensor:
        """Both sounds at once."""
        raise NotImplementedError

    def training_lengths(self, lengths: Tensor, width: int) -> Tensor:
        """The `lengths` that `model_inputs` gets in training."""
        return lengths

    # Pictures and export

    def spectrogram_to_show(self, samples: np.ndarray) -> np.ndarray:
        """Decibels, (bands, frames), of samples at the front end's rate."""
        raise NotImplementedError

    def input_view(self, inputs: ModelInputs) -> InputView:
        raise NotImplementedError

    def as_decibels(self, frames: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """A window's levels, (steps, planes, bands), and a differentiable way from a batch of others to frames."""
        raise NotImplementedError

    @property
    def can_export(self) -> bool:
        return False

    def add_onnx_frames(self, graph: Any, samples: str) -> str:
        """Add `encode` and `used_parts` to an ONNX graph, and return the name of the frames."""
        raise SpectroError(f"{type(self).__name__} has no ONNX form.")
