"""`--freeze_backbone`: each window goes through the backbone once, and the head is trained on the embeddings."""

import torch
from accelerate import Accelerator, PartialState
from torch import Tensor

from ..data.clips import Clips
from ..frontends.windowing import first_rows
from ..inference.batching import map_batches
from ..inference.torch_engine import TorchEngine
from ..models.hardware import casting_once
from .batches import ClipBatches


class EmbeddedBatches(ClipBatches):
    """A batch holds each window's `embeddings`, its `loudness` and its `clip`'s place in the batch."""

    def __init__(self, clips: Clips, engine: TorchEngine, accelerator: Accelerator) -> None:
        super().__init__(clips)

        def embed(frames: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
            rows, loudness, clip = engine.window_embeddings(frames, lengths)
            return rows.cpu(), loudness.cpu(), clip.bincount().cpu()

        with accelerator.autocast(), casting_once(engine.model):
            parts = map_batches(embed, clips, "Embedding", batch_size=64, processes=PartialState())
        self.embeddings, self.loudness, self.counts = map(torch.cat, zip(*parts))
        self.firsts = first_rows(self.counts)

    def __getitems__(self, places: list[int]) -> dict[str, Tensor]:
        counts = self.counts[places]
        clip = torch.repeat_interleave(counts)
        rows = (self.firsts[places] - first_rows(counts))[clip] + torch.arange(len(clip))
        windows = {"embeddings": self.embeddings[rows], "loudness": self.loudness[rows], "clip": clip}
        return {"labels": self.labels(places), **windows}
