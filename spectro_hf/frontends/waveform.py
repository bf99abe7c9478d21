"""Raw samples, as the stock `Wav2Vec2FeatureExtractor` gives them."""

import math
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import Wav2Vec2FeatureExtractor

from .front_end import Forward, ModelInputs
from .options import FeatureOptions
from .sample_frames import FRAME_SAMPLES, SampleFrontEnd
from .survey import ClipSurvey, choose_seconds

FEWEST_FRAMES = 5


class WaveformFrontEnd(SampleFrontEnd):
    """It is saved as the stock extractor."""

    model_input_names = ["input_values", "attention_mask"]
    stock_pipeline_scope = "scores all of it at once, where the model was trained on {seconds:.1f} s at a time"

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

    def describe(self) -> str:
        return f"{super().describe()}, waveform"

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        samples = self.samples_of(windows)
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


def choose_waveform(surveys: list[ClipSurvey], options: FeatureOptions, stock: dict[str, Any]) -> WaveformFrontEnd:
    """A pretrained model's own settings, `stock`, with a window as long as the clips."""
    options.refuse_features("A waveform model", but=("window_seconds", "keep_silence"))
    front_end = WaveformFrontEnd.from_saved(stock)
    front_end.num_frames = max(math.ceil(choose_seconds(surveys, options) / front_end.frame_seconds), FEWEST_FRAMES)
    return front_end
