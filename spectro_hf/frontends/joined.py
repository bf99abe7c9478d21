"""The front end of several encoders that each take their own input. This file is copied into checkpoints."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from .encoder_inputs import ENCODER_INPUTS, EncoderInput
from .front_end import InputView, ModelInputs
from .sample_frames import SampleFrontEnd

# The loudest 50 ms of each window is brought to this RMS amplitude.
LEVEL, LEVEL_SECONDS = 0.1, 0.05


class JoinedFeatureExtractor(SampleFrontEnd):
    """Turns audio into `input_0`, `input_1` and so on, one for each encoder, with a row for each window.

    Nothing in it is fitted to the training clips, so an embedding serves every fold and every set of labels.
    """

    model_input_names = ["input_0"]
    remote_class_name = "JoinedFeatureExtractor"

    def __init__(
        self,
        sampling_rate: int,
        num_frames: int,
        inputs: list[dict[str, Any]],
        band_limited: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sampling_rate, self.num_frames, self.inputs = sampling_rate, num_frames, inputs
        self.f_max, self.band_limited = sampling_rate / 2, band_limited

    @staticmethod
    def saved_form(encoder_input: EncoderInput) -> dict[str, Any]:
        return {"kind": type(encoder_input).__name__, **asdict(encoder_input)}

    @property
    def encoder_inputs(self) -> list[EncoderInput]:
        return [
            ENCODER_INPUTS[saved["kind"]](**{name: value for name, value in saved.items() if name != "kind"})
            for saved in self.inputs
        ]

    @property
    def can_export(self) -> bool:
        return all(each.can_export for each in self.encoder_inputs)

    def describe(self) -> str:
        speeds = sorted({each.speed for each in self.encoder_inputs} - {1})
        shifted = "".join(f", played at {speed:g} times the speed for an audio encoder" for speed in speeds)
        return f"{super().describe()}, brought to one level{shifted}"

    def model_inputs(self, windows: Tensor, lengths: Tensor | None = None) -> ModelInputs:
        return {f"input_{number}": self.input_for(number, windows) for number in range(len(self.inputs))}

    def input_for(self, number: int, windows: Tensor) -> Tensor:
        """One encoder's input, in float32 even under autocast."""
        with torch.autocast(windows.device.type, enabled=False):
            samples = self.samples_of(windows)
            span = min(max(round(LEVEL_SECONDS * self.sampling_rate), 2), samples.shape[1])
            mean, power = (avg_pool1d(values[:, None], span, span // 2) for values in (samples, samples.square()))
            level = (power - mean.square()).amax(2).clamp(min=1e-12).sqrt()
            return self.encoder_inputs[number](samples * (LEVEL / level), self.sampling_rate)

    def input_view(self, inputs: ModelInputs) -> InputView:
        """The first image encoder's input, or else the first encoder's."""
        each = list(zip(self.encoder_inputs, inputs.values()))
        encoder_input, values = next((pair for pair in each if pair[0].is_image), each[0])
        return encoder_input.view(values[0].numpy())
