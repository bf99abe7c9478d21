"""ViT, DINOv2 and timm's transformers on a spectrogram's own shape."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .backbone import Backbone
from .loading import load_model
from .recipe import DINO, TRANSFORMER


def resample_positions(patches: Tensor, old: tuple[int, int], new: tuple[int, int]) -> Tensor:
    """Position embeddings, (1, rows * columns, width), on another grid."""
    grid = patches.unflatten(1, old).permute(0, 3, 1, 2)
    return nn.functional.interpolate(grid, size=new, mode="bicubic").flatten(2).transpose(1, 2)


def patch_grid(image_size: Any, patch_size: int) -> tuple[int, int]:
    rows, columns = (image_size, image_size) if isinstance(image_size, int) else image_size
    return rows // patch_size, columns // patch_size


def drop_patches(tokens: Tensor, *, keep: float, prefix: int) -> Tensor:
    """A random share of each row's patches, after the `prefix` class tokens."""
    rows, patches = tokens.shape[0], tokens.shape[1] - prefix
    order = torch.rand(rows, patches, device=tokens.device).argsort(1)
    kept = order[:, : max(round(keep * patches), 1)] + prefix
    return torch.cat([tokens[:, :prefix], tokens.gather(1, kept[..., None].expand(-1, -1, tokens.shape[2]))], dim=1)


class Transformer(Backbone):
    """One that interpolates its own position embeddings, as DINOv2 does."""

    recipe = TRANSFORMER

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        super().__init__(name, config)
        self.patch_size = getattr(config, "patch_size", 16)
        if "dino" in getattr(config, "architecture", config.model_type):
            self.recipe = DINO

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        # On a CPU, fused attention's bf16 backward pass is several times slower than two plain products.
        return load_model(self.name, config, new_head=True, attn_implementation="eager" if on_cpu else None)

    def tokens(self, model: PreTrainedModel) -> tuple[nn.Module, int]:
        embeddings = model.base_model.embeddings
        prefix = 1 + hasattr(embeddings, "distillation_token") + getattr(model.config, "num_register_tokens", 0)
        return embeddings, prefix

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        blocks = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
        return [[model.base_model.embeddings], *([block] for block in blocks)]


class ViT(Transformer):
    """ViT and DeiT, whose position embeddings are resampled once, so the result is a stock model."""

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        model = super().load(config, extractor, on_cpu=on_cpu)
        embeddings, prefix = self.tokens(model)
        old, new = (patch_grid(size, self.patch_size) for size in (config.image_size, extractor.image_size))
        positions = model.base_model.embeddings.position_embeddings.detach()
        resampled = torch.cat([positions[:, :prefix], resample_positions(positions[:, prefix:], old, new)], dim=1)
        embeddings.position_embeddings = nn.Parameter(resampled)
        for holder in (embeddings, model.base_model.embeddings.patch_embeddings, model.config):
            holder.image_size = list(extractor.image_size)  # type: ignore[assignment]
        return model


class TimmTransformer(Transformer):
    def __init__(self, name: str, config: PretrainedConfig, skeleton: Any) -> None:
        super().__init__(name, config)
        self.patch_size = skeleton.patch_embed.patch_size[0]

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        model = load_model(self.name, config, new_head=True)
        model.timm_model.set_input_size(img_size=extractor.image_size)
        model.config.model_args = {**(config.model_args or {}), "img_size": list(extractor.image_size)}
        for block in model.timm_model.blocks:
            block.attn.fused_attn = not on_cpu
        return model

    def tokens(self, model: PreTrainedModel) -> tuple[nn.Module, int]:
        return model.timm_model.patch_drop, model.timm_model.num_prefix_tokens

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        stem = [net.patch_embed, net.norm_pre, *net.parameters(recurse=False)]
        return [stem, *([block] for block in net.blocks)]
