"""From a model's name or config to its family."""

import os
from pathlib import Path
from typing import Any

from transformers import AutoConfig, PretrainedConfig

from ..errors import SpectroError, did_you_mean, join_names
from .ast import ASTFromViT, PretrainedAST
from .checkpoint_format import CONFIG_KEY
from .clap import Clap
from .classic import classic_models
from .convolutional import ResNet, TimmConvNext, TimmEfficientNet, TimmResNet
from .ensemble import JOINER, NewEnsemble, SavedEnsemble
from .family import ModelFamily
from .options import ClassicOptions
from .readout import NewReadout, SavedReadout
from .recipe import PROBE_MODELS
from .small_net import SmallNet
from .timm_family import TimmFamily
from .vision_transformers import Dinov2, TimmTransformer, ViT
from .wav2vec2 import Wav2Vec2
from .whisper import Whisper

# The first that matches a config is its family. Any other image classifier gets the base class.
FAMILIES: list[type[ModelFamily]] = [
    ResNet,
    ViT,
    Dinov2,
    PretrainedAST,
    Wav2Vec2,
    Whisper,
    Clap,
    TimmResNet,
    TimmEfficientNet,
    TimmConvNext,
    TimmTransformer,
    TimmFamily,
    SavedEnsemble,
    SavedReadout,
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
    if name in PROBE_MODELS and not os.path.exists(name):
        raise SpectroError(f"{name} is a recipe, and has no classes yet. Train it first, with train --recipe {name}.")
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


def open_family(
    name: str,
    *,
    as_ast: bool = False,
    as_readout: bool = False,
    frozen: bool = False,
    classic: ClassicOptions | None = None,
) -> ModelFamily:
    """The family of a model to train. Only its config is read, so a wrong name is found before any audio is."""
    if name.lower() in classic_models() and not as_readout:
        return classic_models()[name.lower()](name.lower(), classic or ClassicOptions())
    is_joined = JOINER in name and not os.path.exists(name)
    if as_ast and (is_joined or as_readout):
        raise SpectroError("--architecture ast fine-tunes one ViT or AST. Give such a --model, and no probe --recipe.")
    if is_joined:
        return _joined(name, as_readout=as_readout)
    family = _single(name)
    is_own = hasattr(family.config, CONFIG_KEY)
    if as_ast and not PretrainedAST.matches(family.config):
        return ASTFromViT(name, family.config)
    if is_own and as_readout and not SavedReadout.matches(family.config):
        raise SpectroError(f"{name} has its own features. For a new head, pass --freeze_backbone and no --recipe.")
    if not is_own and (as_readout or family.needs_readout or (frozen and family.freezes_as_readout)):
        return NewReadout(name, [family])
    return family


def _single(name: str) -> ModelFamily:
    if name.lower() in classic_models():
        raise SpectroError(f"{name} has no pretrained layers to join or probe. Train it alone, with no --recipe.")
    if not os.path.exists(name):
        if "," in name:
            raise SpectroError(f"There is no model {name}. For an ensemble, join the names with {JOINER}.")
        if "/" not in name:
            raise SpectroError(
                f"The model {name or '(an empty name)'} is not a folder, a Hub id such as microsoft/resnet-18, or one "
                f"of {join_names(classic_models(), 20)}.{did_you_mean(name, classic_models())}"
            )
    if not (family := family_of(name, load_config(name))).is_pretrained:
        raise SpectroError(f"{name} is trained from scratch. Pass --model {family.origin}.")
    return family


def _joined(name: str, *, as_readout: bool) -> ModelFamily:
    names = [os.path.expanduser(part.strip()) for part in name.split(JOINER)]
    members = [_single(part) for part in names]
    if len(set(names)) < len(names):
        raise SpectroError(f"--model {name} names a net twice, and copies would learn the same. Join different ones.")
    for member in members:
        if hasattr(member.config, CONFIG_KEY):  # Its training clips could turn up in the test.
            raise SpectroError(f"{member.name} is already trained on sound. Give it alone as --model.")
    shares_one_image = all(member.is_convolutional for member in members) and not as_readout
    return NewEnsemble(name, members) if shares_one_image else NewReadout(name, members)
