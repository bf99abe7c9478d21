"""Spectrograms for a whole dataset: as a `Dataset` for any Trainer, or behind `Clips` for ours."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset, DatasetDict, concatenate_datasets
from torch import Tensor

from ...api import with_options
from ...console import without_bars
from ...frontends.front_end import FrontEnd
from ...tasks.task import SINGLE_LABEL, Task
from ..clips import AudioStore, Clips, DatasetAudio
from ..mapped import RowReader
from ..options import DataOptions
from ..reading import parallel_map, read_row
from ..sources.loading import Source, load_audio_dataset
from .cache import cached_frames
from .fitting import choose_for, fit_statistics


@with_options(DataOptions)
def featurize(
    dataset: Source, feature_extractor: FrontEnd | None = None, *, options: DataOptions
) -> Dataset | DatasetDict:
    """Cache each clip's spectrogram, for a plain `Trainer`.

    Args:
        dataset: Anything that `load_audio_dataset` takes or gives.
        feature_extractor: By default one that suits the clips; find it with `feature_extractor_of`. If it has no
            statistics it gets those of the training split, or of every row if the dataset names no splits.

    Returns:
        A dataset that yields `pixel_values` and `label`. A `DatasetDict` gives a `DatasetDict`.

    Example:
        >>> features = featurize(split_dataset("clips"))
    """
    source = load_audio_dataset(dataset, **vars(options))
    clips = Clips.of(source)
    front_end = feature_extractor or choose_for(_training_part(clips))
    cached = cached_frames(source, front_end, options.cache_folder)
    clips = _with_cache(clips, cached, front_end).readable(skip=options.skip_unreadable)
    if not front_end.is_fitted:
        fit_statistics(front_end, _training_part(clips))
    with without_bars(datasets):
        joined = concatenate_datasets([source, cached.remove_columns("peaks")], axis=1)

    def part(rows: np.ndarray, *, training: bool) -> Dataset:
        transform = ToPixelValues(front_end, training, clips.task, len(clips.labels))
        return joined.select(rows).with_transform(transform)

    positions = clips.table.index.to_numpy()
    if not isinstance(dataset, Mapping):
        return part(positions, training=True)
    names = clips.table["split"] if "split" in clips.table else np.full(len(clips), next(iter(dataset)))
    return DatasetDict(
        {name: part(positions[names == name], training=name == "train") for name in dict.fromkeys(names)}
    )


def feature_extractor_of(dataset: Any) -> FrontEnd | None:
    """Find the extractor behind a featurized dataset.

    Args:
        dataset: A result of `featurize`.

    Returns:
        Its extractor; None for any other dataset.

    Example:
        >>> feature_extractor_of(features).save_pretrained("plain")
    """
    part = next(iter(dataset.values()), None) if isinstance(dataset, Mapping) else dataset
    transform = part.format["format_kwargs"].get("transform") if isinstance(part, Dataset) else None
    return transform.front_end if isinstance(transform, ToPixelValues) else None


@dataclass
class ToPixelValues:
    """One window a row, as a plain `Trainer` expects: at random for training, else the loudest."""

    front_end: FrontEnd
    training: bool
    task: Task
    classes: int

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        if "pixel_values" not in batch:
            return batch
        front_end = self.front_end
        clips = [as_frames(np.asarray(values, np.float16), front_end) for values in batch["pixel_values"]]
        frames, lengths = front_end.pack(clips)
        offsets, used = front_end.used_parts(frames, lengths)
        spare = (used - front_end.num_frames).clamp(min=0)
        if self.training:
            starts = offsets + (torch.rand(len(clips)) * (spare + 1)).long()
        else:
            starts = torch.tensor([front_end.loudest_start(clip) for clip in clips])
            if spare.any():
                warnings.warn(
                    "Only the loudest window of a long clip fits a row. SpectroTrainer scores all.", stacklevel=1
                )
        rows = front_end.model_inputs(front_end.cut(frames, lengths, starts), lengths - starts)
        if "label" not in batch:
            return rows
        if self.task is SINGLE_LABEL:
            return {**rows, "label": batch["label"]}
        flags = np.array([np.isin(np.arange(self.classes), ids) for ids in batch["label"]])
        return {**rows, "labels": torch.from_numpy(flags).float()}


def with_features(clips: Clips, front_end: FrontEnd, options: DataOptions) -> Clips:
    """The readable clips, with their spectrograms in the cache or, when streaming, computed on demand."""
    if isinstance(clips.audio, DatasetAudio):
        audio = clips.audio.dataset
        if len(clips) < len(audio):
            audio = audio.select(clips.table.index)
            clips = replace(clips, table=clips.table.reset_index(drop=True), audio=DatasetAudio(audio))
        clips = _with_cache(clips, cached_frames(audio, front_end, options.cache_folder), front_end)
    else:
        clips = replace(clips, features=ComputedFeatures(clips.audio, front_end))
    return clips.readable(skip=options.skip_unreadable)


def as_frames(values: np.ndarray, front_end: FrontEnd) -> Tensor:
    return torch.from_numpy(values).view(-1, *front_end.frame_shape)


class CachedFeatures:
    def __init__(self, cached: Dataset, front_end: FrontEnd) -> None:
        self.column, self.front_end = RowReader(cached.select_columns("pixel_values")), front_end

    def frames(self, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
        lists: pa.LargeListArray = self.column[positions]["pixel_values"].combine_chunks()
        frames = as_frames(lists.flatten().to_numpy(zero_copy_only=False, writable=True), self.front_end)
        return frames, torch.from_numpy(np.diff(lists.offsets.to_numpy()) // frames[0].numel())


@dataclass
class ComputedFeatures:
    audio: AudioStore
    front_end: FrontEnd

    def frames(self, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
        with parallel_map() as parallel:
            rows = self.audio.rows(positions)
            return self.front_end.pack(parallel(lambda row: self.front_end.encode(*read_row(row)), rows))


def _with_cache(clips: Clips, cached: Dataset, front_end: FrontEnd) -> Clips:
    return replace(clips.with_facts(cached.data.table), features=CachedFeatures(cached, front_end))


def _training_part(clips: Clips) -> Clips:
    is_training = clips.table["split"] == "train" if "split" in clips.table else []
    return clips.select(np.flatnonzero(is_training)) if np.any(is_training) else clips
