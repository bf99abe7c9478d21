"""Quicker ways to what a layer computes, used on a CPU for as long as training lasts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from . import depthwise, winograd


@contextmanager
def quick_layers(model: nn.Module, device: torch.device) -> Iterator[None]:
    chosen = {layer: way for layer in model.modules() if device.type == "cpu" and (way := _quicker_forward(layer))}
    for layer, way in chosen.items():
        vars(layer)["forward"] = partial(way, layer)
    try:
        yield
    finally:
        for layer in chosen:
            del layer.forward


def _quicker_forward(layer: nn.Module) -> Callable[..., Tensor] | None:
    if depthwise.suits(layer):
        return depthwise.forward
    if type(layer) is nn.SiLU:
        return _silu
    is_plain = type(layer) is nn.Conv2d and layer.groups == 1 and layer.stride == (1, 1)
    if is_plain and layer.kernel_size == (1, 1) and layer.padding == (0, 0):
        return partial(_in_float32, _pointwise)
    return partial(_in_float32, winograd.forward) if is_plain and winograd.suits(layer) else None


def _in_float32(way: Callable[..., Tensor], layer: nn.Conv2d, image: Tensor) -> Tensor:
    """Where bfloat16 is used, torch's own convolutions have hardware for it."""
    is_float32 = image.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return (way if is_float32 else nn.Conv2d.forward)(layer, image)


def _pointwise(layer: nn.Conv2d, image: Tensor) -> Tensor:
    """As a matrix product, which spares reordering the weights at each step."""
    return nn.functional.linear(image.movedim(1, -1), layer.weight.flatten(1), layer.bias).movedim(-1, 1)


def _silu(layer: nn.SiLU, image: Tensor) -> Tensor:
    """In place, autograd would first copy the input that it needs."""
    return nn.functional.silu(image, inplace=layer.inplace and not image.requires_grad)
