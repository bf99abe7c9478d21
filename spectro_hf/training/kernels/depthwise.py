"""Depthwise convolutions that train quickly on a CPU.

torch's CPU kernels fall back to slow general code for the weight gradient of a kernel wider than 3, and for the input
gradient of a strided one in bfloat16. Those two took most of an EfficientNet step.
"""

from typing import Any

import torch
from torch import Tensor


class _Depthwise(torch.autograd.Function):
    """Stride 1. The weight gradient is itself a depthwise convolution, with the output's gradient as its kernel."""

    @staticmethod
    def forward(context: Any, image: Tensor, weight: Tensor, padding: tuple[int, int]) -> Tensor:
        context.save_for_backward(image, weight)
        context.padding = padding
        return torch.conv2d(image, weight, padding=padding, groups=len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (image, weight), padding = context.saved_tensors, context.padding
        clips, channels, rows, columns = image.shape
        for_image = for_weight = None
        if context.needs_input_grad[0]:
            for_image = torch.ops.aten.convolution_backward(
                gradient, image, weight, None, (1, 1), padding, (1, 1), False, (0, 0), channels, (True, False, False)
            )[0]
        if context.needs_input_grad[1]:
            planes = image.permute(2, 3, 0, 1).reshape(1, rows, columns, -1).permute(0, 3, 1, 2)
            kernels = gradient.reshape(-1, 1, *gradient.shape[2:])
            each = torch.conv2d(planes, kernels, padding=padding, groups=clips * channels)
            for_weight = each.reshape(clips, *weight.shape).sum(0)
        return for_image, for_weight, None


def conv2d(image: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple, padding: tuple) -> Tensor | None:
    """None where torch's own kernel is as fast."""
    if stride == (1, 1) and max(weight.shape[2:]) <= 3:
        return None
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else image.dtype
    with torch.autocast("cpu", enabled=False):
        if stride != (1, 1):
            return torch.conv2d(image.to(weight.dtype), weight, bias, stride, padding, groups=len(weight)).to(dtype)
        output = _Depthwise.apply(image.to(dtype), weight.to(dtype), padding)
        return output if bias is None else output + bias.to(dtype)[:, None, None]
