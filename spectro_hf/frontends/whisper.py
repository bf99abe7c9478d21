"""The features of the stock `WhisperFeatureExtractor`, for a window as long as the clips."""

from pathlib import Path
from typing import Any, Self

from torch import Tensor
from transformers import WhisperFeatureExtractor

from .encoder_inputs import WhisperInput
from .front_end import InputView, ModelInputs
from .sample_frames import FRAME_SAMPLES, SampleFrontEnd

WHISPER_RATE = 16_000


class WhisperFrontEnd(SampleFrontEnd):
    """It is saved as the stock extractor, whose window is a whole number of seconds."""

    model_input_names = ["input_features"]
    stock_pipeline_scope = "scores only its first {seconds:.0f} s"

    def __init__(self, *, seconds: int, bands: int) -> None:
        super().__init__()
        self.seconds, self.bands, self.sampling_rate, self.f_max = seconds, bands, WHISPER_RATE, WHISPER_RATE / 2
        self.num_frames = seconds * WHISPER_RATE // FRAME_SAMPLES

    @classmethod
    def from_saved(cls, settings: dict[str, Any]) -> Self:
        return cls(seconds=settings["chunk_length"], bands=settings["feature_size"])

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> list[str]:
        stock = WhisperFeatureExtractor(feature_size=self.bands, chunk_length=self.seconds, loop=False)
        return stock.save_pretrained(save_directory, **kwargs)

    def describe(self) -> str:
        return f"{super().describe()}, Whisper log-mel {self.bands} x {100 * self.seconds}"

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        features = WhisperInput(rate=WHISPER_RATE, samples=self.seconds * WHISPER_RATE, bands=self.bands, range_db=80)
        return {"input_features": features(self.samples_of(windows), WHISPER_RATE)}

    def input_view(self, inputs: ModelInputs) -> InputView:
        return InputView(inputs["input_features"].numpy())
