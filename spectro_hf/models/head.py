"""A classifier's output layers."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import SpectroError


class Head(nn.ModuleList):
    """Linear layers or 1 x 1 convolutions whose mean is the logits. Most models have one; a distilled DeiT has two.

    It shares the model's layers, so changing it changes the model.
    """

    def forward(self, embeddings: Tensor) -> Tensor:
        """Logits from what `inputs_during` gives."""
        weights = torch.cat([layer.weight.flatten(1) for layer in self._layers], dim=1)
        bias = torch.stack([layer.bias for layer in self._layers]).sum(0)
        return nn.functional.linear(embeddings, weights, bias) / len(self)

    def inputs_during(self, run_model: Callable[[], object]) -> Tensor:
        """The layers' inputs side by side: (windows, size)."""
        received: dict[nn.Module, Tensor] = {}

        def keep(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            values = inputs[0]
            if values.ndim > 2:  # Some models pool after their head.
                values = values.flatten(2).mean(2) if isinstance(layer, nn.Conv2d) else values.flatten(1, -2).mean(1)
            received[layer] = values

        with ExitStack() as hooks:
            for layer in self:
                hooks.enter_context(layer.register_forward_pre_hook(keep))
            run_model()
        return torch.cat([received[layer] for layer in self], dim=1)

    @torch.no_grad()
    def reset(self, bias: np.ndarray, *, zero_weights: bool) -> None:
        for layer in self._layers:
            if zero_weights:
                nn.init.zeros_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=0.02)
            layer.bias.copy_(torch.from_numpy(bias))

    @torch.no_grad()
    def calibrate(self, temperature: float, offsets: np.ndarray) -> None:
        """Make the logits `logits / temperature - offsets`, so that this holds wherever the weights are loaded."""
        for layer in self._layers:
            layer.weight.div_(temperature)
            layer.bias.div_(temperature).sub_(torch.from_numpy(offsets).to(layer.bias))

    @property
    def _layers(self) -> list[Any]:
        return list(self)


def output_layers(parts: Iterable[nn.Module], classes: int) -> list[nn.Module]:
    """The last layer of each of `parts` that ends in one output a class."""
    weighted = ([layer for layer in part.modules() if isinstance(layer, nn.Linear | nn.Conv2d)] for part in parts)
    found = [layers[-1] for layers in weighted if layers and len(layers[-1].weight) == classes]
    if not found or any(layer.bias is None for layer in found):
        raise SpectroError("This model does not end in a linear layer with a bias. Choose another --model.")
    return list(found)
