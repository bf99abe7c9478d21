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

from ..console import without_bars
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .cache import cached_spectrograms
from .clips import AudioStore, Clips, DatasetAudio
from .fitting import choose_for, fit_statistics
from .loading import Source, load_audio_dataset
from .options import DataOptions
from .paging import note_read
from .reading import all_cores, read_row


def featurize(
    dataset: Source, feature_extractor: SpectrogramFeatureExtractor | None = None, **options: Any
) -> Dataset | DatasetDict:
    """Cache each clip's spectrogram, and return a dataset that yields `pixel_values` and `label`.

    A `DatasetDict` gives a `DatasetDict`. An extractor without statistics gets those of the training split: of
    every row, if the dataset names no splits. Without an extractor, one is chosen to suit the clips; find it with
    `feature_extractor_of`. `options` are the data flags.
    """
    settings = DataOptions(**options)
    source = load_audio_dataset(dataset, **options)
    clips = Clips.of(source)
    extractor = feature_extractor or choose_for(_training_part(clips))
    cached = cached_spectrograms(source, extractor, settings.cache_folder)
    clips = _with_cache(clips, cached, extractor).readable(skip=settings.skip_unreadable)
    if extractor.mean is None:
        fit_statistics(extractor, _training_part(clips))
    with without_bars(datasets):
        joined = concatenate_datasets([source, cached.remove_columns("peaks")], axis=1)

    def part(rows: np.ndarray, *, training: bool) -> Dataset:
        transform = ToPixelValues(extractor, training, len(clips.labels) if clips.multi_label else None)
        return joined.select(rows).with_transform(transform)

    positions = clips.table.index.to_numpy()
    if not isinstance(dataset, Mapping):
        return part(positions, training=True)
    names = clips.table["split"] if "split" in clips.table else np.full(len(clips), next(iter(dataset)))
    return DatasetDict(
        {name: part(positions[names == name], training=name == "train") for name in dict.fromkeys(names)}
    )


def feature_extractor_of(dataset: Any) -> SpectrogramFeatureExtractor | None:
    """The extractor behind a result of `featurize`."""
    part = next(iter(dataset.values()), None) if isinstance(dataset, Mapping) else dataset
    transform = part.format["format_kwargs"].get("transform") if isinstance(part, Dataset) else None
    return transform.extractor if isinstance(transform, ToPixelValues) else None


@dataclass
class ToPixelValues:
    """One window a row, as a plain `Trainer` expects: at random for training, else the loudest."""

    extractor: SpectrogramFeatureExtractor
    training: bool
    multi_label_classes: int | None

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        if "pixel_values" not in batch:
            return batch
        extractor = self.extractor
        clips = [as_frames(np.asarray(values, np.float16), extractor) for values in batch["pixel_values"]]
        frames, lengths = extractor.pack(clips)
        offsets, used = extractor.used_parts(frames, lengths)
        spare = (used - extractor.num_frames).clamp(min=0)
        if self.training:
            starts = offsets + (torch.rand(len(clips)) * (spare + 1)).long()
        else:
            starts = torch.tensor([extractor.loudest_start(clip) for clip in clips])
            if spare.any():
                warnings.warn(
                    "Only the loudest window of a long clip fits a row. SpectroTrainer scores all.", stacklevel=1
                )
        rows = {"pixel_values": extractor.to_model_input(extractor.cut(frames, lengths, starts))}
        if "label" in batch and self.multi_label_classes:
            classes = np.arange(self.multi_label_classes)
            return {
                **rows,
                "labels": torch.tensor(np.array([np.isin(classes, ids) for ids in batch["label"]])).float(),
            }
        return {**rows, "label": batch["label"]} if "label" in batch else rows


def with_features(clips: Clips, extractor: SpectrogramFeatureExtractor, options: DataOptions) -> Clips:
    """The readable clips, with their spectrograms in the cache or, when streaming, computed on demand."""
    if isinstance(clips.audio, DatasetAudio):
        audio = clips.audio.dataset
        if len(clips) < len(audio):
            audio = audio.select(clips.table.index)
            clips = replace(clips, table=clips.table.reset_index(drop=True), audio=DatasetAudio(audio))
        clips = _with_cache(clips, cached_spectrograms(audio, extractor, options.cache_folder), extractor)
    else:
        clips = replace(clips, features=ComputedFeatures(clips.audio, extractor))
    return clips.readable(skip=options.skip_unreadable)


def as_frames(values: np.ndarray, extractor: SpectrogramFeatureExtractor) -> Tensor:
    return torch.from_numpy(values).view(-1, *extractor.frame_shape)


class CachedFeatures:
    def __init__(self, cached: Dataset, extractor: SpectrogramFeatureExtractor) -> None:
        self.column, self.extractor = cached.select_columns("pixel_values").with_format("arrow"), extractor

    def frames(self, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
        lists: pa.LargeListArray = self.column[positions]["pixel_values"].combine_chunks()
        note_read(lists.nbytes)
        frames = as_frames(lists.flatten().to_numpy(zero_copy_only=False, writable=True), self.extractor)
        return frames, torch.from_numpy(np.diff(lists.offsets.to_numpy()) // frames[0].numel())


@dataclass
class ComputedFeatures:
    audio: AudioStore
    extractor: SpectrogramFeatureExtractor

    def frames(self, positions: Sequence[int]) -> tuple[Tensor, Tensor]:
        with all_cores() as parallel:
            rows = self.audio.rows(positions)
            return self.extractor.pack(parallel(lambda row: self.extractor.spectrogram(*read_row(row)), rows))


def _with_cache(clips: Clips, cached: Dataset, extractor: SpectrogramFeatureExtractor) -> Clips:
    return replace(clips.with_facts(cached.data.table), features=CachedFeatures(cached, extractor))


def _training_part(clips: Clips) -> Clips:
    is_training = clips.table["split"] == "train" if "split" in clips.table else []
    return clips.select(np.flatnonzero(is_training)) if np.any(is_training) else clips
