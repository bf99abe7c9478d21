"""From what was given as `--model` to the class that knows how to train it."""

import os
from typing import Any

import torch
from transformers import PretrainedConfig

from ..errors import SpectroError, did_you_mean, listing
from .ast import ASTFromViT, PretrainedAST
from .backbone import Backbone
from .classic import classic_models
from .convolutional import ResNet, TimmConvNext, TimmEfficientNet, TimmResNet
from .ensemble import JOINER, NewEnsemble, SavedEnsemble
from .loading import AST_TYPE, load_config
from .modeling_ensemble import EnsembleConfig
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
_CONVOLUTIONAL = (ResNet, *_BY_TIMM_CLASS.values())


def open_model(name: str, options: Any) -> Backbone | Shallow:
    """Reads only the model's config, so a wrong name is found before any audio is. `options` are the run's."""
    if name.lower() in classic_models():
        _refuse_tutorial(name, options)
        if options.freeze_backbone:
            raise SpectroError(f"{name} has no pretrained backbone to freeze. Leave out --freeze_backbone.")
        return classic_models()[name.lower()](name.lower(), options)
    if JOINER in name and not os.path.exists(name):
        return _ensemble(name, options)
    if "," in name and not os.path.exists(name):
        raise SpectroError(f"There is no model {name}. For an ensemble, join the names with {JOINER}.")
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
    return _backbone(name, config)


def _ensemble(name: str, options: Any) -> NewEnsemble:
    names = [part.strip() for part in name.split(JOINER)]
    if options.architecture == "ast":
        raise SpectroError("--architecture ast starts from one ViT or AST, not from an ensemble. Give such a --model.")
    members = [_member(part) for part in names]
    if len(set(names)) < len(names):
        raise SpectroError(f"--model {name} names a net twice, and copies would learn the same. Join different ones.")
    return NewEnsemble(name, members)


def _member(name: str) -> Backbone:
    name = os.path.expanduser(name)
    member = _backbone(name, load_config(name)) if name and name.lower() not in classic_models() else None
    if member and hasattr(member.config, "spectro_hf"):  # Its training clips could turn up in the test.
        raise SpectroError(f"{name} is already trained on sound. Give it alone as --model, or join image models.")
    if member is None or type(member) not in _CONVOLUTIONAL:
        raise SpectroError(
            f"{name or 'An empty name'} cannot be joined with {JOINER} in --model. "
            "Use ResNets, or timm's ResNets, EfficientNets and ConvNeXts."
        )
    return member


def _backbone(name: str, config: PretrainedConfig) -> Backbone:
    if isinstance(config, EnsembleConfig):
        return SavedEnsemble(name, config, [_backbone(name, member) for member in config.member_configs()])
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
