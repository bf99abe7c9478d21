"""An LSTM over MFCC frames."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ...frontends.front_end import FrontEnd
from ...frontends.options import FeatureOptions
from ...frontends.survey import ClipSurvey
from ..options import ClassicOptions
from ..recipe import FROM_SCRATCH
from ..small_net import SmallNet

WIDTH = 128


class MeanOfLSTM(nn.Module):
    """(clips, steps, size) to (clips, WIDTH). The last state alone would forget a sound early in the clip."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, WIDTH // 2, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, steps: Tensor) -> Tensor:
        return self.lstm(steps)[0].mean(1)


class FramesAsSteps(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        return image.flatten(1, 2).transpose(1, 2)


class LSTM(SmallNet):
    recipe = replace(FROM_SCRATCH, learning_rate=3e-3)
    features = {"representation": "mfcc", "num_frames": 100}

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        front_end: Any = super().choose_front_end(surveys, options)
        if front_end.representation == "mfcc":
            front_end.n_mfcc = min(50, front_end.n_mels)
        return front_end

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        return nn.Sequential(FramesAsSteps(), MeanOfLSTM(bands), nn.Dropout(0.2)), WIDTH


MODELS = {"lstm": LSTM}
