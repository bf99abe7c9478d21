"""What the machine is good at."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import SpectroError

FIRST_WITH_FAST_FP16 = (7, 0)


def has_usable_gpu() -> bool:
    """An old GPU is available to a new torch, and then fails at its first kernel."""
    if not torch.cuda.is_available() or torch.version.hip:
        return torch.cuda.is_available()
    major, minor = torch.cuda.get_device_capability()
    built_for = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A binary runs on later GPUs of its own generation, and PTX ("compute") on every later one.
    return any(
        (int(generation), int(revision)) <= (major, minor) and (kind == "compute" or int(generation) == major)
        for kind, generation, revision in built_for
    )


def choose_device(name: str | None) -> torch.device:
    """The named device, or by default the GPU if there is one."""
    if name is None:
        return torch.device("cuda" if has_usable_gpu() else "cpu")
    try:
        return torch.ones(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise SpectroError(f"--device {name} cannot be used ({reason}). Try cpu, or leave it out.") from error


def image_layout(device: torch.device) -> torch.memory_format:
    """Convolutions are fastest in channels-last, but on MPS batch norm's gradients are then wrong (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def has_fast_fp16() -> bool:
    return has_usable_gpu() and torch.cuda.get_device_capability() >= FIRST_WITH_FAST_FP16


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
