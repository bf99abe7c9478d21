"""Routing a model's convolutions to the faster kernels, without changing the model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, silu
from torch.overrides import TorchFunctionMode

from . import depthwise


class FastCpuKernels(TorchFunctionMode):
    """A context for the forward pass. The backward pass follows by itself."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.conv2d and len(args) == 7 and (output := _conv2d(*args)) is not None:
            return output
        if function is silu and args[0].requires_grad:
            return silu(args[0])  # In place, autograd would first copy the input that it needs.
        return function(*args, **kwargs)


def _conv2d(
    image: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor | None:
    """None where torch's own kernel is as fast."""
    if dilation != (1, 1) or not isinstance(padding, tuple):
        return None
    if 1 < groups == image.shape[1] == len(weight):
        return depthwise.conv2d(image, weight, bias, stride, padding)
    # In bfloat16, torch's own convolutions have hardware support.
    if groups > 1 or stride != (1, 1) or image.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return None
    if weight.shape[2:] == (1, 1) and padding == (0, 0):  # A matrix product spares reordering the weights.
        return linear(image.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)
    return None
