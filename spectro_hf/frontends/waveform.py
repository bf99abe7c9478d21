"""Raw samples, as the stock `Wav2Vec2FeatureExtractor` gives them."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import Wav2Vec2FeatureExtractor

from .feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .front_end import Forward, FrontEnd, InputView, ModelInputs
from .options import FeatureOptions
from .spectra import taper, to_decibels
from .survey import ClipSurvey, choose_seconds

# It divides wav2vec2's stride (320 samples) and receptive field (400), so whole frames lose none of its outputs.
FRAME_SAMPLES = 80
FEWEST_FRAMES = 5
LARGEST_SAMPLE = 1e4  # Half precision holds no more than 65,504.


class WaveformFrontEnd(FrontEnd):
    """A frame is a run of consecutive samples. It is saved as the stock extractor."""

    model_input_names = ["input_values", "attention_mask"]
    augmentations = frozenset({"time_shift", "mixup_share", "crop_share", "prefer_loud"})
    settings_after_cache = frozenset({"num_frames", "do_normalize", "return_attention_mask"})
    stock_pipeline_scope = "scores all of it at once, where the model was trained on {seconds:.1f} s at a time"
    hop_length = FRAME_SAMPLES
    f_min = 0.0

    def __init__(
        self, *, sampling_rate: int, num_frames: int, do_normalize: bool = True, return_attention_mask: bool = False
    ) -> None:
        super().__init__()
        self.sampling_rate, self.num_frames, self.f_max = sampling_rate, num_frames, sampling_rate / 2
        self.do_normalize, self.return_attention_mask = do_normalize, return_attention_mask

    @classmethod
    def from_saved(cls, settings: dict[str, Any]) -> Self:
        stock = Wav2Vec2FeatureExtractor(**settings)
        return cls(
            sampling_rate=stock.sampling_rate,
            num_frames=settings.get("num_frames", 10 * stock.sampling_rate // FRAME_SAMPLES),
            do_normalize=stock.do_normalize,
            return_attention_mask=stock.return_attention_mask,
        )

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> list[str]:
        names = ("sampling_rate", "do_normalize", "return_attention_mask", "num_frames", "loop")
        stock = Wav2Vec2FeatureExtractor(**{name: getattr(self, name) for name in names})
        return stock.save_pretrained(save_directory, **kwargs)

    @property
    def frame_shape(self) -> tuple[int, int]:
        return 1, FRAME_SAMPLES

    @property
    def frame_span(self) -> int:
        return FRAME_SAMPLES

    def describe(self) -> str:
        return f"{super().describe()}, waveform"

    def whole_frames(self, samples: np.ndarray) -> Tensor:
        samples = np.pad(samples.clip(-LARGEST_SAMPLE, LARGEST_SAMPLE), (0, max(FRAME_SAMPLES - len(samples), 0)))
        return torch.from_numpy(samples).unfold(0, FRAME_SAMPLES, FRAME_SAMPLES)[:, None]

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        samples = windows[:, 0].transpose(1, 2).flatten(1)
        mask = torch.ones_like(samples)
        if lengths is not None:
            steps = torch.arange(samples.shape[1], device=samples.device)
            mask = mask * (steps < FRAME_SAMPLES * lengths.clamp(min=FEWEST_FRAMES)[:, None])
        if self.do_normalize:
            count = mask.sum(1, keepdim=True)
            samples = (samples - (samples * mask).sum(1, keepdim=True) / count) * mask
            samples = samples / (samples.square().sum(1, keepdim=True) / count + 1e-7).sqrt()
        return {"input_values": samples} | ({} if lengths is None else {"attention_mask": mask.long()})

    def run_on_windows(self, forward: Forward, windows: Tensor, lengths: Tensor | None) -> Tensor:
        """Short clips run at their own length, as in the stock pipeline: a mask does not reach group norm."""
        if lengths is None or lengths.min() >= self.num_frames:
            return forward(self.model_inputs(windows))
        kept = lengths.clamp(min=FEWEST_FRAMES).tolist()
        return torch.cat([forward(self.model_inputs(window[None, ..., :end])) for window, end in zip(windows, kept)])

    def loudness(self, windows: Tensor) -> Tensor:
        return (windows.flatten(1).square().mean(1) + 1e-14).sqrt()

    def frame_levels(self, windows: Tensor) -> Tensor:
        return to_decibels(windows.square().mean((1, 2)))

    def band_levels(self, frames: Tensor) -> Tensor:
        spectra = torch.fft.rfft(frames[:, 0] * taper(FRAME_SAMPLES, n_fft=FRAME_SAMPLES))
        return to_decibels(spectra[:, 1:].abs().square())

    def amplified(self, windows: Tensor, decibels: Tensor) -> Tensor:
        return windows * 10 ** (decibels / 20)

    def summed(self, windows: Tensor, others: Tensor) -> Tensor:
        return windows + others

    @property
    def _log_mel(self) -> SpectrogramFeatureExtractor:
        return SpectrogramFeatureExtractor(self.sampling_rate, hop_length=160)

    @property
    def frequencies(self) -> np.ndarray:
        return self._log_mel.frequencies

    def spectrogram_to_show(self, samples: np.ndarray) -> np.ndarray:
        return self._log_mel.spectrogram_to_show(samples)

    def input_view(self, inputs: ModelInputs) -> InputView:
        return InputView(inputs[self.model_input_names[0]].flatten().numpy(), unit="Amplitude")


def choose_waveform(surveys: list[ClipSurvey], options: FeatureOptions, stock: dict[str, Any]) -> WaveformFrontEnd:
    """A pretrained model's own settings, `stock`, with a window as long as the clips."""
    options.refuse_features("A waveform model", but=("window_seconds", "keep_silence"))
    front_end = WaveformFrontEnd.from_saved(stock)
    front_end.num_frames = max(math.ceil(choose_seconds(surveys, options) / front_end.frame_seconds), FEWEST_FRAMES)
    return front_end
