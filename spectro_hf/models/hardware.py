"""What the machine is good at."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def has_native_bf16(*, on_cpu: bool) -> bool:
    """Emulated bfloat16 is slower than float32, so only hardware support counts."""
    if not on_cpu:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


def free_gpu_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def gpu_gigabytes(device: torch.device) -> float:
    return torch.cuda.get_device_properties(device).total_memory / 1e9 if device.type == "cuda" else 0


@contextmanager
def casting_once(model: torch.nn.Module) -> Iterator[None]:
    """Autocast caches its half-precision copy of a weight only if the weight requires gradients."""
    frozen = [parameter.requires_grad_() for parameter in model.parameters() if not parameter.requires_grad]
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)
