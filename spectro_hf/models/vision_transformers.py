"""ViT, DINOv2 and timm's transformers on a spectrogram's own shape."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from ..frontends.encoder_inputs import EncoderInput
from ..frontends.front_end import FrontEnd, ModelInputs
from .family import ModelFamily
from .recipe import DINO, FEWEST_PATCHES, TRANSFORMER, Recipe
from .timm_family import TimmFamily, skeleton_of


def resample_positions(patches: Tensor, old: tuple[int, int], new: tuple[int, int]) -> Tensor:
    """Position embeddings, (1, rows * columns, width), on another grid."""
    grid = patches.unflatten(1, old).permute(0, 3, 1, 2)
    return nn.functional.interpolate(grid, size=new, mode="bicubic").flatten(2).transpose(1, 2)


def patch_grid(image_size: Any, patch_size: int) -> tuple[int, int]:
    rows, columns = (image_size, image_size) if isinstance(image_size, int) else image_size
    return rows // patch_size, columns // patch_size


def random_patches(tokens: Tensor, *, keep: float, prefix: int) -> Tensor:
    """A random share of each row's patches, after the `prefix` class tokens."""
    rows, patches = tokens.shape[0], tokens.shape[1] - prefix
    order = torch.rand(rows, patches, device=tokens.device).argsort(1)
    kept = order[:, : max(round(keep * patches), 1)] + prefix
    return torch.cat([tokens[:, :prefix], tokens.gather(1, kept[..., None].expand(-1, -1, tokens.shape[2]))], dim=1)


class Transformer(ModelFamily):
    """A transformer over square patches."""

    recipe = TRANSFORMER

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        super().__init__(name, config)
        self.patch_size = getattr(config, "patch_size", 16)
        if "dino" in getattr(config, "architecture", config.model_type):
            self.recipe = DINO

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        # On a CPU, fused attention's bf16 backward pass is several times slower than two plain products.
        return self.load_weights(config, new_head=True, attn_implementation="eager" if on_cpu else None)

    def use_first_release_defaults(self) -> None:
        self.features, self.recipe = {}, DINO if self.recipe is DINO else TRANSFORMER

    def recipe_for(self, front_end: FrontEnd) -> Recipe:
        patches = max(math.prod(front_end.image_size) // self.patch_size**2, 1)
        return replace(
            self.recipe, patch_keep=min(max(self.recipe.patch_keep, round(FEWEST_PATCHES / patches, 2)), 1.0)
        )

    def drop_patches(self, model: PreTrainedModel, keep: float) -> None:
        source, prefix = self.tokens(model)

        def drop(module: nn.Module, _: Any, tokens: Tensor) -> Tensor:
            return random_patches(tokens, keep=keep, prefix=prefix) if module.training else tokens

        source.register_forward_hook(drop)

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        prefix = 1 + (self.config.model_type == "deit") + getattr(self.config, "num_register_tokens", 0)
        return {"rows": encoder_input.bands // self.patch_size, "prefix": prefix}  # type: ignore[attr-defined]

    def patch_strides(self) -> tuple[int, int]:
        return self.patch_size, self.patch_size

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        grid = [(side - self.patch_size) // step + 1 for side, step in zip(front_end.image_size, self.patch_strides())]
        states = super().feature_maps(model, inputs, front_end)
        return [state[-math.prod(grid) :].T.unflatten(1, grid) if state.ndim == 2 else state for state in states]

    def tokens(self, model: PreTrainedModel) -> tuple[nn.Module, int]:
        """The module that gives the token sequence, and how many tokens precede the patches."""
        embeddings = model.base_model.embeddings
        prefix = 1 + hasattr(embeddings, "distillation_token") + getattr(model.config, "num_register_tokens", 0)
        return embeddings, prefix

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        blocks = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
        return [[model.base_model.embeddings], *([block] for block in blocks)]


class Dinov2(Transformer):
    """It interpolates its own position embeddings."""

    model_types = ("dinov2", "dinov2_with_registers")


class ViT(Transformer):
    """ViT and DeiT, whose position embeddings are resampled once, so the result is a stock model."""

    model_types = ("vit", "deit")

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        model = super().adapt(config, front_end, on_cpu=on_cpu)
        embeddings, prefix = self.tokens(model)
        old, new = (patch_grid(size, self.patch_size) for size in (config.image_size, front_end.image_size))
        positions = model.base_model.embeddings.position_embeddings.detach()
        resampled = torch.cat([positions[:, :prefix], resample_positions(positions[:, prefix:], old, new)], dim=1)
        embeddings.position_embeddings = nn.Parameter(resampled)
        for holder in (embeddings, model.base_model.embeddings.patch_embeddings, model.config):
            holder.image_size = list(front_end.image_size)  # type: ignore[assignment]
        return model

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        return super().encoder_layout(encoder_input) | {"arguments": {"interpolate_pos_encoding": True}}


class TimmTransformer(TimmFamily, Transformer):
    timm_classes = ("VisionTransformer",)

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        super().__init__(name, config)
        self.patch_size = skeleton_of(config).patch_embed.patch_size[0]

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        model = self.load_weights(config, new_head=True)
        self._resize(model, front_end.image_size)
        for block in model.timm_model.blocks:
            block.attn.fused_attn = not on_cpu
        return model

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        net = super().load_encoder(encoder_input)
        self._resize(net, (encoder_input.bands, encoder_input.frames))  # type: ignore[attr-defined]
        return net

    @staticmethod
    def _resize(model: PreTrainedModel, size: tuple[int, int]) -> None:
        model.timm_model.set_input_size(img_size=size)
        model.config.model_args = {**(model.config.model_args or {}), "img_size": list(size)}

    def tokens(self, model: PreTrainedModel) -> tuple[nn.Module, int]:
        return model.timm_model.patch_drop, model.timm_model.num_prefix_tokens

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.timm_model
        stem = [net.patch_embed, net.norm_pre, *net.parameters(recurse=False)]
        return [stem, *([block] for block in net.blocks)]
