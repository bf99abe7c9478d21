"""From what was given as `--model` to the class that knows how to train it."""

import os
from typing import Any

import torch

from ..errors import SpectroError, did_you_mean, listing
from .ast import ASTFromViT, PretrainedAST
from .backbone import Backbone
from .classic import classic_models
from .convolutional import ResNet, TimmConvNext, TimmEfficientNet, TimmResNet
from .loading import AST_TYPE, load_config
from .modeling_small_net import SmallNetConfig
from .shallow import Shallow
from .vision_transformers import TimmTransformer, Transformer, ViT

_BY_MODEL_TYPE: dict[str, type[Backbone]] = {
    "resnet": ResNet,
    "vit": ViT,
    "deit": ViT,
    "dinov2": Transformer,
    "dinov2_with_registers": Transformer,
    AST_TYPE: PretrainedAST,
}
_BY_TIMM_CLASS: dict[str, type[Backbone]] = {
    "ResNet": TimmResNet,
    "EfficientNet": TimmEfficientNet,
    "ConvNeXt": TimmConvNext,
}


def open_model(name: str, options: Any) -> Backbone | Shallow:
    """Reads only the model's config, so a wrong name is found before any audio is. `options` are the run's."""
    if name.lower() in classic_models():
        _refuse_tutorial(name, options)
        if options.freeze_backbone:
            raise SpectroError(f"{name} has no pretrained backbone to freeze. Leave out --freeze_backbone.")
        return classic_models()[name.lower()](name.lower(), options)
    if "/" not in name and not os.path.exists(name):
        raise SpectroError(
            f"The model {name} is not a folder, a Hub id such as microsoft/resnet-18, or one of "
            f"{listing(classic_models(), 20)}.{did_you_mean(name, classic_models())}"
        )
    config, architecture = load_config(name), options.architecture
    if isinstance(config, SmallNetConfig):
        raise SpectroError(f"{name} is trained from scratch. Pass --model {config.net}.")
    if architecture == "ast" or config.model_type == AST_TYPE:
        _refuse_tutorial("an AST", options)
    if architecture == "ast" and config.model_type != AST_TYPE:
        if config.model_type != "vit":
            raise SpectroError(
                f"--architecture ast starts from a ViT or an AST, and {name} is a {config.model_type}. "
                "Try --model google/vit-base-patch16-224."
            )
        return ASTFromViT(name, config)
    if config.model_type == "timm_wrapper":
        import timm

        with torch.device("meta"):
            skeleton = timm.create_model(config.architecture, **(config.model_args or {}))
        if isinstance(skeleton, timm.models.VisionTransformer):
            return TimmTransformer(name, config, skeleton)
        return _BY_TIMM_CLASS.get(type(skeleton).__name__, Backbone)(name, config)
    return _BY_MODEL_TYPE.get(config.model_type, Backbone)(name, config)


def _refuse_tutorial(name: str, options: Any) -> None:
    if options.recipe == "tutorial":
        raise SpectroError(f"--recipe tutorial is for image backbones, and {name} has features of its own.")
