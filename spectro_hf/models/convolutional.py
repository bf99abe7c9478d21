"""The convolutional nets whose layers are known, so that the lowest can be frozen."""

import copy
from itertools import pairwise
from typing import Any

from torch import nn
from transformers import AutoModel, PreTrainedModel

from ..frontends.encoder_inputs import EncoderInput
from .family import ModelFamily
from .loading import load_model
from .recipe import CONVNEXT, EFFICIENTNET
from .timm_family import TimmFamily, skeleton_of


class ResNet(ModelFamily):
    model_types = ("resnet",)
    is_convolutional = True
    features = {"channels": "tinted"}

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        blocks = [block for stage in model.base_model.encoder.stages for block in stage.layers]
        return [[model.base_model.embedder], *([block] for block in blocks)]

    def fuse_layers(self, model: PreTrainedModel) -> None:
        _fold_batch_norm(model)


class TimmResNet(TimmFamily):
    timm_classes = ("ResNet",)
    is_convolutional = True
    features = ResNet.features

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        return [[net.conv1, net.bn1], *([block] for block in (*net.layer1, *net.layer2, *net.layer3, *net.layer4))]

    def fuse_layers(self, model: PreTrainedModel) -> None:
        _fold_batch_norm(model)


class TimmEfficientNet(TimmFamily):
    timm_classes = ("EfficientNet",)
    is_convolutional = True
    recipe = EFFICIENTNET

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        return [[net.conv_stem, net.bn1], *([block] for stage in net.blocks for block in stage)]


class TimmConvNext(TimmFamily):
    timm_classes = ("ConvNeXt",)
    is_convolutional = True
    recipe = CONVNEXT
    most_layers_read = 5

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        layers = [[model.timm_model.stem]]
        for stage in model.timm_model.stages:
            layers += [[stage.downsample, *stage.blocks[:1]], *([block] for block in stage.blocks[1:])]
        return layers

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        """Without its last stage, which is about objects and adds nothing to a read-out."""
        config, stages = copy.deepcopy(self.config), skeleton_of(self.config).stages
        config.model_args = {**(config.model_args or {}), "depths": [*(len(stage.blocks) for stage in stages[:-1]), 0]}
        return load_model(AutoModel, self.name, config)

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        return {"by_block": True}


def _fold_batch_norm(model: nn.Module) -> None:
    """In a ResNet, a batch norm that is declared after a convolution also runs after it."""
    for parent in list(model.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
