"""Convolutional nets on a small log-mel image and its delta."""

from itertools import pairwise
from typing import Any

from torch import nn
from transformers import PretrainedConfig, PreTrainedModel, ResNetConfig, ResNetForImageClassification

from ...frontends.front_end import FrontEnd
from ..head import Head
from ..options import ClassicOptions
from ..recipe import AS_PUBLISHED
from ..small_net import SmallNet, with_xavier

FILTERS = (64, 128, 256, 512)


class CNN(SmallNet):
    recipe = AS_PUBLISHED
    features = {"n_mels": 64, "num_frames": 64, "channels": "deltas"}
    channels = 2
    mixed_precision = True

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        blocks = [
            nn.Sequential(nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU())
            for before, after in pairwise((channels, *FILTERS))
        ]
        return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten()), FILTERS[-1]


class ScratchResNet18(CNN):
    """A stock ResNet, so its checkpoint loads anywhere."""

    def __init__(self, name: str, options: ClassicOptions) -> None:
        super().__init__(name, options)
        self.config = ResNetConfig(num_channels=2, hidden_sizes=list(FILTERS), depths=[2] * 4, layer_type="basic")

    def head(self, model: PreTrainedModel) -> Head:
        return Head([model.classifier[-1]])

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        return with_xavier(ResNetForImageClassification(config))


MODELS = {"cnn": CNN, "resnet18-scratch": ScratchResNet18}
