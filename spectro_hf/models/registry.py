"""From a model's name or config to its family."""

import os
from pathlib import Path
from typing import Any

from transformers import AutoConfig, PretrainedConfig

from ..errors import SpectroError, did_you_mean, join_names
from .ast import ASTFromViT, PretrainedAST
from .classic import classic_models
from .convolutional import ResNet, TimmConvNext, TimmEfficientNet, TimmResNet
from .ensemble import JOINER, NewEnsemble, SavedEnsemble
from .family import ModelFamily
from .options import ClassicOptions
from .small_net import SmallNet
from .timm_family import TimmFamily
from .vision_transformers import Dinov2, TimmTransformer, ViT
from .wav2vec2 import Wav2Vec2

# The first that matches a config is its family. Any other image classifier gets the base class.
FAMILIES: list[type[ModelFamily]] = [
    ResNet,
    ViT,
    Dinov2,
    PretrainedAST,
    Wav2Vec2,
    TimmResNet,
    TimmEfficientNet,
    TimmConvNext,
    TimmTransformer,
    TimmFamily,
    SavedEnsemble,
    SmallNet,
]


def family_of(name: str, config: PretrainedConfig) -> ModelFamily:
    return next((family for family in FAMILIES if family.matches(config)), ModelFamily).from_config(name, config)


def load_config(name: str, **hub_options: Any) -> PretrainedConfig:
    if os.path.exists(name) and not Path(name, "config.json").is_file():
        if any(Path(name).glob("*.onnx")):
            raise SpectroError(f"{name} is an ONNX export, and this needs the model's folder that it was made from.")
        if any(Path(name).glob("checkpoint-*")):
            raise SpectroError(f"{name} holds an unfinished run. Repeat its training command to finish it.")
        raise SpectroError(f"{name} is not a model: it has no config.json. Give a model's folder or its Hub id.")
    own: dict[str, Any] = {kind: family.config_class for family in FAMILIES for kind in family.model_types}
    try:
        settings, _ = PretrainedConfig.get_config_dict(name, **hub_options)
        if config_class := own.get(settings.get("model_type")):
            return config_class.from_dict(settings)
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **hub_options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SpectroError(
            f"The model {name} is neither a readable folder nor a Hub id such as microsoft/resnet-18. {reason}"
        ) from error


def open_family(name: str, *, as_ast: bool = False, classic: ClassicOptions | None = None) -> ModelFamily:
    """The family of a model to train. Only its config is read, so a wrong name is found before any audio is."""
    if name.lower() in classic_models():
        return classic_models()[name.lower()](name.lower(), classic or ClassicOptions())
    if not os.path.exists(name):
        if JOINER in name and as_ast:
            raise SpectroError("--architecture ast starts from one ViT or AST, not an ensemble. Give such a --model.")
        if JOINER in name:
            return _ensemble(name)
        if "," in name:
            raise SpectroError(f"There is no model {name}. For an ensemble, join the names with {JOINER}.")
        if "/" not in name:
            raise SpectroError(
                f"The model {name} is not a folder, a Hub id such as microsoft/resnet-18, or one of "
                f"{join_names(classic_models(), 20)}.{did_you_mean(name, classic_models())}"
            )
    config = load_config(name)
    if as_ast and not PretrainedAST.matches(config):
        return ASTFromViT(name, config)
    if not (family := family_of(name, config)).is_pretrained:
        raise SpectroError(f"{name} is trained from scratch. Pass --model {family.origin}.")
    return family


def _ensemble(name: str) -> NewEnsemble:
    names = [part.strip() for part in name.split(JOINER)]
    members = [_member(part) for part in names]
    if len(set(names)) < len(names):
        raise SpectroError(f"--model {name} names a net twice, and copies would learn the same. Join different ones.")
    return NewEnsemble(name, members)


def _member(name: str) -> ModelFamily:
    name = os.path.expanduser(name)
    member = family_of(name, load_config(name)) if name and name.lower() not in classic_models() else None
    if member and hasattr(member.config, "spectro_hf"):  # Its training clips could turn up in the test.
        raise SpectroError(f"{name} is already trained on sound. Give it alone as --model, or join image models.")
    if member is None or not member.can_join:
        raise SpectroError(
            f"{name or 'An empty name'} cannot be joined with {JOINER} in --model. "
            "Use ResNets, or timm's ResNets, EfficientNets and ConvNeXts."
        )
    return member
