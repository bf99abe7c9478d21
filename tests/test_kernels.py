"""The faster kernels of CPU training, against torch's own."""

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from spectro_hf.training.kernels.mode import FastCpuKernels


@given(
    kernel=st.sampled_from([3, 5, 7]),
    stride=st.integers(1, 2),
    size=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    bias=st.booleans(),
)
def test_quick_depthwise_gives_torchs_own_gradients(kernel, stride, size, bias):
    layer = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=bias)
    image = torch.randn(3, 6, *size).contiguous(memory_format=torch.channels_last).requires_grad_()

    def gradients():
        return torch.autograd.grad(layer(image).square().sum(), [image, *layer.parameters()])

    with FastCpuKernels():
        assert ("Convolution" not in layer(image).grad_fn.name()) == (kernel > 3 and stride == 1)
        ours = gradients()
    torch.testing.assert_close(ours, gradients(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("name", ["test_efficientnet", "test_resnet", "test_convnext"])
def test_a_whole_net_learns_the_same(name, bf16):
    torch.manual_seed(0)
    net, image = timm.create_model(name, num_classes=3).to(memory_format=torch.channels_last), torch.randn(8, 3, 64, 96)

    def gradient():
        with torch.autocast("cpu", enabled=bf16):
            logits = net(image).float()
        parts = torch.autograd.grad(logits.square().sum(), [*net.parameters()])
        return torch.cat([part.flatten() for part in parts])

    with FastCpuKernels():
        ours = gradient()
    assert (ours - gradient()).norm() < (0.05 if bf16 else 1e-3) * ours.norm()
