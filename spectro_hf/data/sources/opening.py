"""From a source and the data flags to `Clips`."""

from dataclasses import replace

import numpy as np

from ...console import say
from ...errors import SpectroError, join_names
from ...options import options_of
from ...tasks.task import Task
from ..clips import Clips
from ..entries.usage import usage_lines
from ..options import DataOptions
from .loading import Source, read_source
from .streaming import stream_clips


def open_clips(source: Source, options: DataOptions) -> Clips:
    options = options_of(options, DataOptions)
    if options.streaming:
        return stream_clips(source, options)
    dataset, usage = read_source(source, options)
    return Clips.of(dataset).as_read(usage, options)


def print_usage(clips: Clips) -> Clips:
    """Print which files and columns were used for what."""
    for line in usage_lines(clips.usage):
        say(line)
    return clips


def in_model_order(clips: Clips, labels: list[str], task: Task) -> Clips:
    """The clips with their classes numbered as a model numbers them, matched by name."""

    def relaxed(name: str) -> str:
        return " ".join(name.casefold().replace("_", " ").split())

    numbers = {relaxed(name): at for at, name in enumerate(labels)}
    numbers |= {name: at for at, name in enumerate(labels)}
    used = {at: clips.labels[at] for at in np.flatnonzero(clips.class_counts)}
    if unknown := [name for name in used.values() if name not in numbers and relaxed(name) not in numbers]:
        raise SpectroError(
            f"The model does not know the labels {join_names(unknown)}. It has {join_names(labels, 30)}. "
            f"Rename them with --label_map '{unknown[0]}={labels[0]}', or drop them with '{unknown[0]}='."
        )
    if task.classes_exclude_each_other and clips.task is not task:
        raise SpectroError("The dataset has several labels a clip, and the model predicts one. Check --label_column.")
    targets = np.zeros((len(clips), len(labels)), bool)
    for at, name in used.items():
        targets[:, numbers[name if name in numbers else relaxed(name)]] |= clips.have(at)
    return replace(clips, labels=labels, targets=task.targets_of(targets))
