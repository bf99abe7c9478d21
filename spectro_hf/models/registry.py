"""From what was given as `--model` to the class that knows how to train it."""

import torch

from ..errors import SpectroError
from .ast import ASTFromViT, PretrainedAST
from .backbone import Backbone
from .loading import AST_TYPE, load_config
from .vision_transformers import TimmTransformer, Transformer, ViT

_BY_MODEL_TYPE: dict[str, type[Backbone]] = {
    "vit": ViT,
    "deit": ViT,
    "dinov2": Transformer,
    "dinov2_with_registers": Transformer,
    AST_TYPE: PretrainedAST,
}


def open_backbone(name: str, architecture: str | None = None) -> Backbone:
    """Reads only the model's config, so a wrong name is found before any audio is."""
    config = load_config(name)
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
    return _BY_MODEL_TYPE.get(config.model_type, Backbone)(name, config)
