"""`Clips`: labelled clips as training and evaluation hold them, whether cached or streamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import ClassLabel, Dataset

from ..console import progress, say
from ..files import stable_hash
from ..tasks.task import Task, task_of
from .entries.usage import Usage, source_line
from .mapped import RowReader
from .options import DataOptions
from .origins.near_copies import copy_sets, described_copies
from .reading import AUDIO_COLUMNS, FACTS, Row, examine, parallel_map, unreadable_among

if TYPE_CHECKING:
    from torch import Tensor

ALWAYS_TRAINING = "train"  # The fold of clips that came without one, beside others that have folds.
DESCRIPTION_COLUMNS = ("file", "fold", "group", "split", "start", "end")
_KEPT_FACTS = [name for name in FACTS.names if name != "peaks"]


def as_flags(targets: np.ndarray, classes: int) -> np.ndarray:
    """Class numbers, or rows of 0 and 1, as flags: (clips, classes)."""
    return targets.astype(bool, copy=False) if targets.ndim == 2 else targets[:, None] == np.arange(classes)


class AudioStore(Protocol):
    def rows(self, positions: Sequence[int]) -> list[Row]: ...


class FeatureStore(Protocol):
    def frames(self, positions: Sequence[int]) -> "tuple[Tensor, Tensor]": ...


class DatasetAudio:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset.select_columns([name for name in AUDIO_COLUMNS if name in dataset.features])
        self._reader = RowReader(self.dataset)

    def rows(self, positions: Sequence[int]) -> list[Row]:
        return self._reader[positions].to_pylist()


@dataclass(frozen=True)
class Clips:
    """A row of `table` and of `targets` for each clip. The table's index is the clip's position in the stores."""

    table: pd.DataFrame
    targets: np.ndarray  # Class numbers, (clips,), or flags, (clips, classes), for multi-label data.
    labels: list[str]
    audio: AudioStore
    features: FeatureStore | None = None
    skipped: pd.DataFrame = field(default_factory=pd.DataFrame)
    usage: dict[str, Any] = field(default_factory=dict)  # Which files and columns were used for what.
    finds_copies: bool = True  # Whether clips that sound like copies of each other are one source.
    sources_are_guessed: bool = False

    @classmethod
    def of(cls, dataset: Dataset, audio: AudioStore | None = None) -> "Clips":
        """From a result of `load_audio_dataset`."""
        dataset = dataset.with_format(None)
        described = [name for name in (*DESCRIPTION_COLUMNS, *_KEPT_FACTS) if name in dataset.features]
        arrow = dataset.select_columns([*described, "label"]).with_format("arrow")[:]
        feature, cells = dataset.features["label"], arrow["label"].combine_chunks()
        if isinstance(feature, ClassLabel):
            labels, targets = feature.names, cells.to_numpy().copy()
        else:
            labels = feature.feature.names
            targets = np.zeros((len(dataset), len(labels)), bool)
            targets[cells.value_parent_indices().to_numpy(), cells.flatten().to_numpy()] = True
        return cls(arrow.select(described).to_pandas(), targets, labels, audio or DatasetAudio(dataset))

    def as_read(self, usage: Usage, options: DataOptions) -> "Clips":
        """With what reading the source found. Call it before the clips are examined."""
        finds_copies = (options.group_column or "").lower() != "none"
        return replace(
            self, usage=usage.as_dict(), finds_copies=finds_copies, sources_are_guessed=usage.sources_are_guessed
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def task(self) -> Task:
        return task_of(self.targets)

    @property
    def is_streamed(self) -> bool:
        return not isinstance(self.audio, DatasetAudio)

    @property
    def class_counts(self) -> np.ndarray:
        return self.flags.sum(0)

    @property
    def class_frequencies(self) -> np.ndarray:
        return self.class_counts / len(self)

    @cached_property
    def flags(self) -> np.ndarray:
        """Each clip's classes, (clips, classes)."""
        return as_flags(self.targets, len(self.labels))

    def have(self, label: int | np.integer) -> np.ndarray:
        """A mask of the clips that have a class."""
        return self.flags[:, label]

    def select(self, places: np.ndarray) -> "Clips":
        return replace(self, table=self.table.iloc[places], targets=self.targets[places])

    def sample(self, most: int) -> "Clips":
        """Up to `most` clips from all classes, and nearly the same ones after files are added."""
        draw = pd.Series([stable_hash(file) for file in self.table["file"]]).rank(method="first")
        turn = draw.groupby(self.flags.argmax(1)).rank()
        return self.select(np.sort(np.lexsort((draw, turn))[:most]))

    def row_blocks(self, size: int = 64) -> Iterator[list[Row]]:
        for start in range(0, len(self), size):
            yield self.audio.rows(self.table.index[start : start + size].tolist())

    def frames(self, places: Sequence[int] | np.ndarray) -> "tuple[Tensor, Tensor]":
        """The frames of the clips at `places`, one clip after another, and each clip's length."""
        assert self.features is not None
        return self.features.frames(self.table.index.to_numpy()[np.asarray(places)].tolist())

    def encoded(self) -> "Iterator[Tensor]":
        for start in range(0, len(self), 16):
            frames, lengths = self.frames(range(start, min(start + 16, len(self))))
            yield from frames.split(lengths.tolist())

    def examined(self) -> "Clips":
        """With each clip's `FACTS`, which takes decoding all of them once."""
        if "digest" in self.table:
            return self
        facts = []
        with parallel_map() as parallel, progress("Reading", len(self)) as bar:
            for rows in self.row_blocks():
                facts.append(pa.Table.from_pylist([found for found, _ in parallel(examine, rows)], schema=FACTS))
                bar.update(len(rows))
        return self.with_facts(pa.concat_tables(facts))

    def with_facts(self, facts: pa.Table) -> "Clips":
        columns = {name: facts[name].to_pandas().set_axis(self.table.index) for name in _KEPT_FACTS}
        table = self.table.assign(**columns)
        if self.finds_copies:
            table["copies"] = copy_sets(table, facts["peaks"])
        return replace(self, table=table)

    def readable(self, *, skip: bool) -> "Clips":
        """The clips that could be read, after saying what reading them found."""
        for copies in described_copies(self.table):
            say(source_line(copies))
        skipped = unreadable_among(self.table, skip=skip)
        return replace(self.select(np.flatnonzero(self.table["error"].isna())), skipped=skipped)

    def fingerprint(self) -> str:
        """Changes with the audio, the labels or their order."""
        targets = np.flatnonzero(self.targets) if self.targets.ndim == 2 else self.targets
        return stable_hash(self.table["digest"].tolist(), self.labels, targets.tolist())
