"""Each frozen encoder's layer summaries on disk, by the clip's sound. They serve any fold and any labels."""

import inspect
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor
from transformers import PreTrainedModel

from ..console import progress
from ..data.clips import Clips
from ..data.features.cache import front_end_key
from ..files import new_file, read_json, stable_hash, write_json
from ..frontends.front_end import FrontEnd
from ..memory import reusing_memory
from ..models import modeling_readout
from ..models.hardware import casting_once

SHARD_CLIPS = 128


class Summaries:
    """The summaries of some clips' windows. Rows stay on disk until they are read."""

    def __init__(
        self,
        clips: Clips,
        model: PreTrainedModel,
        front_end: FrontEnd,
        *,
        fingerprints: list[str],
        cache: Path,
        dtype: torch.dtype,
    ) -> None:
        shared = (front_end_key(front_end), front_end.num_frames, inspect.getsource(modeling_readout), dtype)
        digests = clips.table["digest"].tolist()
        self.stores = [
            _Store(cache / "embeddings" / stable_hash(shared, *own))
            for own in zip(fingerprints, model.config.encoders, front_end.inputs)
        ]
        processes = PartialState()
        missing = [store.missing(digests, processes) for store in self.stores]
        with (
            reusing_memory(),
            torch.no_grad(),
            torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32),
            casting_once(model),
            progress("Embedding", sum(map(len, missing)) // len(missing), delay=1) as bar,
        ):
            done = 0
            for number, (store, places) in enumerate(zip(self.stores, missing)):
                for start in range(0, len(places), SHARD_CLIPS):
                    shard = places[start : start + SHARD_CLIPS]
                    store.add([digests[at] for at in shard], *_embed(clips, shard, model, front_end, number))
                    done += len(shard)
                    bar.update(done // len(missing) - bar.n)
        processes.wait_for_everyone()
        self.places = [store.places(digests) for store in self.stores]
        self.clip = torch.from_numpy(self.places[0][:, 2].copy())
        self.loudness = torch.from_numpy(self.stores[0].read(self.places[0], slice(-1, None))[:, 0])

    def read(self, rows: np.ndarray) -> Tensor:
        parts = [store.read(places[rows], slice(-1)) for store, places in zip(self.stores, self.places)]
        return torch.from_numpy(np.concatenate(parts, axis=1))


def _embed(
    clips: Clips, places: np.ndarray, model: PreTrainedModel, front_end: FrontEnd, number: int
) -> tuple[np.ndarray, list[int]]:
    """A row for each window, which ends with its loudness, and the windows in each clip."""
    rows, counts = [], []
    for some in np.array_split(places, (len(places) + 31) // 32):
        frames, lengths = (part.to(model.device) for part in clips.frames(some))
        clip, starts = front_end.window_starts(frames, lengths)
        size = max(round((20 if frames.is_cpu else 300) / front_end.window_seconds), 1)
        for some_clips, some_starts in zip(clip.split(size), starts.split(size)):
            windows = front_end.cut(frames, lengths, some_starts, some_clips)
            summaries = model.readout.summaries(number, front_end.input_for(number, windows))
            rows.append(torch.cat([summaries, front_end.loudness(windows)[:, None]], dim=1).cpu())
        counts += clip.bincount().tolist()
    return torch.cat(rows).numpy(), counts


class _Store:
    """One encoder's shards: NAME.npy holds the rows, and NAME.json, written last, each clip's count of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shards: list[Path] = []

    def missing(self, digests: list[str], processes: PartialState) -> np.ndarray:
        """This process's share of the clips that no shard holds."""
        known = self._index()
        processes.wait_for_everyone()  # None may write before all have looked.
        new = {digest: place for place, digest in enumerate(digests) if digest not in known}
        return np.array_split(np.array(sorted(new.values()), int), processes.num_processes)[processes.process_index]

    def add(self, digests: list[str], rows: np.ndarray, counts: list[int]) -> None:
        path = self.folder / f"{uuid4().hex}.npy"
        with new_file(path, overwrite=True) as unfinished, open(unfinished, "wb") as file:
            np.save(file, rows)
        write_json(path.with_suffix(".json"), {"bytes": path.stat().st_size, "windows": dict(zip(digests, counts))})

    def places(self, digests: list[str]) -> np.ndarray:
        """Each window's shard, its row there, and its clip."""
        index = self._index()
        found = [(index[digest][0], row, clip) for clip, digest in enumerate(digests) for row in index[digest][1]]
        return np.array(found, int).reshape(-1, 3)

    def read(self, places: np.ndarray, columns: slice) -> np.ndarray:
        order = np.argsort(places[:, 0], kind="stable")
        parts = [
            np.load(self.shards[shard], mmap_mode="r")[places[places[:, 0] == shard, 1], columns]
            for shard in np.unique(places[:, 0])
        ]
        return np.concatenate(parts)[np.argsort(order)]

    def _index(self) -> dict[str, tuple[int, range]]:
        index, self.shards = {}, sorted(self.folder.glob("*.npy"))
        for number, path in enumerate(self.shards):
            with suppress(OSError, ValueError):  # A damaged shard's clips are embedded again.
                if (record := read_json(path.with_suffix(".json")))["bytes"] == path.stat().st_size:
                    ends = accumulate(record["windows"].values())
                    for (digest, count), end in zip(record["windows"].items(), ends):
                        index[digest] = number, range(end - count, end)
        return index
