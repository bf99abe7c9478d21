"""Cutting clips of any length into the model's windows.

A batch of clips is one tensor of all their frames, (frames, planes, bands), and each clip's length.
This file is copied into checkpoints.
"""

import torch
from torch import Tensor


def window_grid(lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Windows that cover every frame and overlap by at least half: each one's clip and first frame."""
    spare = (lengths - width).clamp(min=0)
    gaps = (2 * spare + width - 1) // width
    clip = torch.repeat_interleave(gaps + 1)
    place = torch.arange(len(clip), device=lengths.device) - first_rows(gaps + 1)[clip]
    return clip, place * spare[clip] // gaps[clip].clamp(min=1)


def padding_before(lengths: Tensor, width: int) -> Tensor:
    """The frames before each clip that centre it in a window."""
    return (width - lengths).clamp(min=0) // 2


def flagged_parts(flags: Tensor, lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The start and length of each clip's part from its first flagged frame to its last, widened to a window.

    A clip with no flag is kept whole.
    """
    clip = torch.repeat_interleave(lengths, output_size=len(flags))
    place = torch.arange(len(flags), device=flags.device) - first_rows(lengths)[clip]
    first = lengths.scatter_reduce(0, clip, torch.where(flags, place, lengths[clip]), "amin") % lengths
    end = torch.zeros_like(lengths).scatter_reduce(0, clip, (place + 1) * flags, "amax")
    span = torch.where(end > 0, end, lengths) - first
    kept = span.clamp(min=width).minimum(lengths)
    return (first - padding_before(span, width)).minimum(lengths - kept).clamp(min=0), kept


def first_rows(lengths: Tensor) -> Tensor:
    """Where each clip starts in a batch's frames."""
    return lengths.cumsum(0) - lengths


def sounding_frames(levels: Tensor) -> Tensor:
    """Which frames hold a window's sound and not its background, from their decibels: (windows, frames).

    Those within 15 dB of the loudest do, and those within 40 dB that are 10 dB above the quietest tenth.
    """
    peak = levels.amax(1, keepdim=True)
    background = levels.kthvalue(levels.shape[1] // 10 + 1, dim=1, keepdim=True).values
    return levels >= (background + 10).clamp(peak - 40, peak - 15)
