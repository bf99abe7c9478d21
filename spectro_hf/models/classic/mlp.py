"""Four dense blocks on the summary vector."""

from dataclasses import replace

from torch import Tensor, nn

from ...frontends.front_end import FrontEnd
from ...frontends.options import FeatureOptions
from ...frontends.summary import choose_summary
from ...frontends.survey import ClipSurvey
from ..options import ClassicOptions
from ..recipe import AS_PUBLISHED
from ..small_net import SmallNet

WIDTH = 200


class BatchNorm(nn.BatchNorm1d):
    """An epoch's last batch may hold one clip, which has no spread of its own."""

    def forward(self, values: Tensor) -> Tensor:
        learning = self.training and len(values) > 1
        return nn.functional.batch_norm(values, self.running_mean, self.running_var, self.weight, self.bias, learning)


class MLP(SmallNet):
    recipe = replace(AS_PUBLISHED, epochs_at_1000_clips=100)  # Dropout of 0.65 learns slowly.

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_summary(surveys, options)

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        blocks = [
            nn.Sequential(nn.Linear(size, WIDTH), BatchNorm(WIDTH), nn.ReLU(), nn.Dropout(0.65))
            for size in (bands, WIDTH, WIDTH, WIDTH)
        ]
        return nn.Sequential(nn.Flatten(), *blocks), WIDTH


MODELS = {"mlp": MLP}
