"""Which parts of a model learn, and how fast."""

from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from ..errors import SpectroError
from ..models.family import ModelFamily
from ..models.recipe import Recipe
from .arguments import SpectroTrainingArguments


def prepare_for_tuning(model: PreTrainedModel, family: ModelFamily, args: SpectroTrainingArguments) -> None:
    """Freeze what `args` say, and make a transformer drop patches while it trains."""
    if args.checkpoints_gradients and not model.supports_gradient_checkpointing:
        raise SpectroError(
            f"{family.public_name} has no gradient checkpointing. To save memory, lower "
            "--per_device_train_batch_size and raise --gradient_accumulation_steps."
        )
    if args.freeze_backbone:
        model.requires_grad_(False)
    family.freeze_lowest(model, args.frozen_share or 0)
    family.head(model).requires_grad_(True)
    for name, parameter in model.named_parameters():
        parameter.requires_grad &= "mask_token" not in name  # Unused, which distributed training rejects.
    if (args.patch_keep or 1) < 1:
        family.drop_patches(model, args.patch_keep or 1)


def recipe_optimizer(recipe: Recipe, args: SpectroTrainingArguments) -> tuple[type, dict[str, Any]] | None:
    """Plain Adam, which `--optim` has no name for, where the recipe wants it and the user chose no other."""
    if not recipe.plain_adam or args.optim != SpectroTrainingArguments.optim:
        return None
    betas = (args.adam_beta1, args.adam_beta2)
    return torch.optim.Adam, {"lr": args.learning_rate, "betas": betas, "eps": args.adam_epsilon, "fused": True}


def scale_rate(optimizer: torch.optim.Optimizer, part: nn.Module, multiplier: float) -> None:
    """Move a part's parameters into groups of their own, at a multiple of their rate."""
    own = {id(parameter) for parameter in part.parameters()}
    for group in list(optimizer.param_groups):
        if moved := [parameter for parameter in group["params"] if id(parameter) in own and multiplier != 1]:
            group["params"] = [parameter for parameter in group["params"] if id(parameter) not in own]
            optimizer.add_param_group({**group, "params": moved, "lr": group["lr"] * multiplier})
