"""Pooling the rows of a clip's windows into one. This file is copied into checkpoints."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def mean_by_loudness(rows: "Tensor", loudness: "Tensor", clip: "Tensor", clips: int) -> "Tensor":
    """A softmax gives some class even for silence, so quiet windows must count less."""
    shares = loudness / loudness.new_zeros(clips).index_add(0, clip, loudness)[clip]
    return rows.new_zeros(clips, rows.shape[1]).index_add(0, clip, rows * shares[:, None])


def highest_window(rows: "Tensor", loudness: "Tensor", clip: "Tensor", clips: int) -> "Tensor":
    """A label applies if it sounds anywhere in the clip."""
    pooled = rows.new_zeros(clips, rows.shape[1])
    return pooled.scatter_reduce(0, clip[:, None].expand_as(rows), rows, "amax", include_self=False)
