"""The convolutional nets whose layers are known, so that the lowest can be frozen."""

from typing import Any

from transformers import PreTrainedModel

from .backbone import Backbone
from .recipe import CONVNEXT, EFFICIENTNET


class ResNet(Backbone):
    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        blocks = [block for stage in model.base_model.encoder.stages for block in stage.layers]
        return [[model.base_model.embedder], *([block] for block in blocks)]


class TimmResNet(Backbone):
    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        return [[net.conv1, net.bn1], *([block] for block in (*net.layer1, *net.layer2, *net.layer3, *net.layer4))]


class TimmEfficientNet(Backbone):
    recipe = EFFICIENTNET

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        return [[net.conv_stem, net.bn1], *([block] for stage in net.blocks for block in stage)]


class TimmConvNext(Backbone):
    recipe = CONVNEXT

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        layers = [[model.timm_model.stem]]
        for stage in model.timm_model.stages:
            first, *others = stage.blocks
            layers += [[stage.downsample, first], *([block] for block in others)]
        return layers
