"""`--freeze_backbone`: each window meets the backbone once, and the head is trained on what came out."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor
from transformers import PreTrainedModel
from transformers.modeling_outputs import ImageClassifierOutput

from ..console import progress
from ..data.clips import Clips
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.windowing import first_rows, pool_windows
from ..models.backbone import embedding_function, head_of
from .batches import ClipBatches

CLIPS_AT_ONCE = 64


class EmbeddedBatches(ClipBatches):
    """A batch holds each window's `embeddings`, its `weights` and its `clip`'s place in the batch."""

    def __init__(
        self, clips: Clips, model: PreTrainedModel, extractor: SpectrogramFeatureExtractor, accelerator: Accelerator
    ) -> None:
        super().__init__(clips)
        embed, device, parts = embedding_function(model.eval()), accelerator.device, []
        own = np.array_split(np.arange(len(clips)), accelerator.num_processes)[accelerator.process_index]
        with torch.no_grad(), accelerator.autocast(), _casting_once(model), progress("Embedding", len(own)) as bar:
            for start in range(0, len(own), CLIPS_AT_ONCE):
                frames, lengths = clips.frames(own[start : start + CLIPS_AT_ONCE])
                rows, weights, clip = extractor.window_outputs(embed, frames.to(device), lengths.to(device))
                parts.append((rows.cpu(), weights.cpu(), clip.bincount().cpu()))
                bar.update(len(lengths))
        self.embeddings, self.weights, self.counts = map(torch.cat, zip(*gather_object(parts)))
        self.firsts = first_rows(self.counts)

    def __getitems__(self, places: list[int]) -> dict[str, Tensor]:
        counts = self.counts[places]
        clip = torch.repeat_interleave(counts)
        rows = (self.firsts[places] - first_rows(counts))[clip] + torch.arange(len(clip))
        windows = {"embeddings": self.embeddings[rows], "weights": self.weights[rows], "clip": clip}
        return {"labels": self.labels(places), **windows}


@contextmanager
def skipping_backbone(model: PreTrainedModel, *, multi_label: bool) -> Iterator[None]:
    """Let `model` take a batch of `EmbeddedBatches`. Through `forward`, processes still share their gradients."""
    head = head_of(model)

    def forward(labels: Tensor, embeddings: Tensor, weights: Tensor, clip: Tensor) -> ImageClassifierOutput:
        with torch.autocast(embeddings.device.type, enabled=False):
            logits = pool_windows(head(embeddings), weights, clip, clips=len(labels), multi_label=multi_label)
        return ImageClassifierOutput(logits=logits)

    vars(model)["forward"] = forward
    try:
        yield
    finally:
        for name in ("forward", "_original_forward"):  # accelerate keeps a copy under the second name.
            vars(model).pop(name, None)


@contextmanager
def _casting_once(model: PreTrainedModel) -> Iterator[None]:
    """Autocast keeps its half-precision copy of a weight only if the weight could learn."""
    frozen = [parameter.requires_grad_() for parameter in model.parameters() if not parameter.requires_grad]
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)
