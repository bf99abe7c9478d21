"""A float32 forward and backward pass with the quicker layers of CPU training, against torch's own."""

import torch
from transformers import AutoModel

from spectro_hf import SpectroTrainingArguments
from spectro_hf.memory import reusing_memory
from spectro_hf.models.ensemble import JOINER
from spectro_hf.models.loading import load_model
from spectro_hf.models.registry import open_model
from spectro_hf.training.presets import BEST_MODEL
from spectro_hf.training.quick_layers import quick_layers

from .common import seconds_for


def compare(name: str) -> None:
    backbone = open_model(name, SpectroTrainingArguments())
    net = load_model(name, backbone.config, auto=AutoModel).train().to(memory_format=torch.channels_last)
    backbone.freeze_lowest(net, backbone.recipe.frozen_share)
    shape = (backbone.recipe.batch_size, 3, 128, round(256 * backbone.recipe.crop_share))
    image = torch.randn(shape).contiguous(memory_format=torch.channels_last)

    def step() -> None:
        net.zero_grad()
        net(image).pooler_output.sum().backward()

    with reusing_memory():
        stock = seconds_for(step, repeats=4)
        with quick_layers(net, image.device):
            ours = seconds_for(step, repeats=4)
    print(f"{name}: {ours * 1e3:.0f} ms against {stock * 1e3:.0f} ms, {stock / ours:.2f}x")


if __name__ == "__main__":
    for member in BEST_MODEL.split(JOINER):
        compare(member)
