"""Cutting clips of any length into the model's windows, and joining the windows' scores.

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


def first_rows(lengths: Tensor) -> Tensor:
    """Where each clip starts in a batch's frames."""
    return lengths.cumsum(0) - lengths


def loudness(windows: Tensor) -> Tensor:
    """RMS amplitude of each window of decibels, (windows, ...) to (windows,)."""
    return torch.exp(windows.flatten(1) * 0.2302585).mean(1).sqrt()


def pool_windows(logits: Tensor, weights: Tensor, clip: Tensor, *, clips: int, multi_label: bool) -> Tensor:
    """One row of logits a clip.

    A label applies if it sounds anywhere, so multi-label models take the highest window. Otherwise windows vote
    by loudness: a softmax names some class even for silence, which must not outvote the sound.
    """
    pooled = logits.new_zeros(clips, logits.shape[1])
    if multi_label:
        return pooled.scatter_reduce(0, clip[:, None].expand_as(logits), logits, "amax", include_self=False)
    shares = weights / weights.new_zeros(clips).index_add(0, clip, weights)[clip]
    return pooled.index_add(0, clip, logits * shares[:, None])
