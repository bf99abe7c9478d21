"""Running a model over a dataset's clips, shared among the processes of a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ..console import progress
from ..data.clips import Clips
from .torch_engine import TorchEngine

if TYPE_CHECKING:
    from accelerate import PartialState


def map_batches[Result](
    compute: Callable[[Tensor, Tensor], Result],
    clips: Clips,
    description: str,
    *,
    batch_size: int = 32,
    processes: "PartialState | None" = None,
) -> list[Result]:
    """`compute` of each batch's frames and lengths, in order. With `processes`, each does a part and gets the whole."""
    own = np.arange(len(clips))
    if processes:
        own = np.array_split(own, processes.num_processes)[processes.process_index]
    results = []
    with progress(description, len(own), delay=1) as bar:
        for start in range(0, len(own), batch_size):
            results.append(compute(*clips.frames(places := own[start : start + batch_size])))
            bar.update(len(places))
    if not processes:
        return results
    from accelerate.utils import gather_object

    return gather_object(results)


def clip_logits(
    engine: TorchEngine, clips: Clips, *, batch_size: int = 32, processes: "PartialState | None" = None
) -> np.ndarray:
    """(clips, classes)."""

    def logits(frames: Tensor, lengths: Tensor) -> np.ndarray:
        return engine.logits(frames, lengths).cpu().numpy()

    parts = map_batches(logits, clips, "Scoring", batch_size=batch_size, processes=processes)
    return np.concatenate(parts) if parts else np.zeros((0, len(clips.labels)))
