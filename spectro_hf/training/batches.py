"""Feeding `Clips` to a DataLoader a whole batch at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler

from ..data.clips import Clips
from ..data.sources.streaming import ShardAudio
from ..frontends.front_end import FrontEnd
from ..models.hardware import free_gpu_bytes


class ClipBatches(Dataset):
    def __init__(self, clips: Clips) -> None:
        self.clips = clips

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, place: int) -> dict[str, Tensor]:
        return self.__getitems__([place])

    def __getitems__(self, places: list[int]) -> dict[str, Tensor]:
        frames, lengths = self.clips.frames(places)
        return {"labels": self.labels(places), "lengths": lengths, "frames": frames}

    def frames_of(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return batch["frames"], batch["lengths"]

    def labels(self, places: list[int]) -> Tensor:
        """They come first in a batch, as the Trainer takes the batch size from the first tensor."""
        return torch.from_numpy(self.clips.targets[places])


class ResidentBatches(ClipBatches):
    """Every clip's frames stay on the device, and a batch only names its clips."""

    def __init__(self, clips: Clips, device: torch.device) -> None:
        super().__init__(clips)
        blocks = (clips.frames(places) for places in np.array_split(np.arange(len(clips)), len(clips) // 256 + 1))
        moved = [(frames.to(device), lengths.to(device)) for frames, lengths in blocks]
        self.frames, self.lengths = map(torch.cat, zip(*moved))

    def __getitems__(self, places: list[int]) -> dict[str, Tensor]:
        return {"labels": self.labels(places), "clip": torch.tensor(places)}

    def frames_of(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.frames, self.lengths


def training_batches(clips: Clips, front_end: FrontEnd, device: torch.device) -> ClipBatches:
    """Resident ones, where the clips take under a fifth of a GPU's free memory."""
    frames = clips.table["seconds"].sum() / front_end.frame_seconds + len(clips)
    size = 2 * frames * math.prod(front_end.frame_shape)
    fits = size < free_gpu_bytes(device) / 5 and not isinstance(clips.audio, ShardAudio)
    return ResidentBatches(clips, device) if fits else ClipBatches(clips)


def already_collated(batch: Any) -> Any:
    return batch


class EpochSampler(Sampler[int]):
    """An order that depends only on the seed and the epoch: class-balanced, friendly to shards, or both."""

    def __init__(self, clips: Clips, *, balanced: bool, seed: int) -> None:
        self.clips, self.seed, self.epoch = clips, seed, 0
        self.chances = None
        if balanced:
            rarity = 1 / np.maximum(clips.class_counts, 1)
            weights = clips.flags @ rarity
            # Clips with no label count as one more class, but never outweigh an average clip.
            weights[weights == 0] = min(1 / max((weights == 0).sum(), 1), weights.mean())
            self.chances = weights / weights.sum()

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[int]:
        random, count = np.random.default_rng([self.seed, self.epoch]), len(self.clips)
        places = np.arange(count)
        if self.chances is not None:
            # Systematic sampling: each clip's count is within one of its expectation.
            places = np.searchsorted(self.chances.cumsum(), (places + random.random()) / count).clip(max=count - 1)
        if isinstance(self.clips.audio, ShardAudio):
            keys = self.clips.audio.shuffle_keys(self.clips.table.index.to_numpy()[places], random)
        else:
            keys = random.random(count)
        return iter(places[np.argsort(keys)].tolist())
