"""A float32 forward and backward pass with the faster kernels of CPU training, against torch's own."""

import torch
from transformers import AutoModel

from spectro_hf.memory import reusing_memory
from spectro_hf.models.loading import load_model
from spectro_hf.models.registry import open_family
from spectro_hf.training.kernels.mode import FastCpuKernels

from .common import seconds_for


def compare(name: str) -> None:
    backbone = open_family(name)
    net = load_model(AutoModel, name, backbone.config).train().to(memory_format=torch.channels_last)
    backbone.freeze_lowest(net, backbone.recipe.frozen_share)
    shape = (backbone.recipe.batch_size, 3, 128, round(256 * backbone.recipe.crop_share))
    image = torch.randn(shape).contiguous(memory_format=torch.channels_last)

    def step() -> None:
        net.zero_grad()
        net(image).pooler_output.sum().backward()

    with reusing_memory():
        stock = seconds_for(step, repeats=4)
        with FastCpuKernels():
            ours = seconds_for(step, repeats=4)
    print(f"{name}: {ours * 1e3:.0f} ms against {stock * 1e3:.0f} ms, {stock / ours:.2f}x")


if __name__ == "__main__":
    for member in ("timm/efficientnet_b0.ra_in1k", "timm/tf_efficientnetv2_s.in21k_ft_in1k"):
        compare(member)
