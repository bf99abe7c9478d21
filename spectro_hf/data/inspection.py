"""What was understood of a dataset, before any training."""

from typing import Any

import numpy as np

from ..api import with_options
from ..errors import SpectroError
from .options import ClipOptions
from .origins.near_copies import described_copies
from .sources.loading import Source
from .sources.opening import open_clips
from .splitting.splits import make_split
from .tables.labels import natural_order


@with_options(ClipOptions)
def inspect_dataset(source: Source, *, options: ClipOptions) -> dict[str, Any]:
    """Decode every clip and summarise the dataset.

    Args:
        source: Anything that `load_audio_dataset` takes or gives.

    Returns:
        What `spectro-hf inspect --json` prints: classes, durations, rates, sources, the split and unreadable clips.

    Example:
        >>> inspect_dataset("clips")["labels"]
    """
    options.check_split()
    listed = open_clips(source, options).examined()
    failed = listed.table["error"].notna().to_numpy()
    clips = listed.select(np.flatnonzero(~failed))
    table, seconds = clips.table, clips.table["seconds"]
    repeated = table[table["digest"].duplicated(keep=False)]
    summary = {
        "clips": len(listed),
        "labels": dict(zip(listed.labels, listed.class_counts.tolist())),
        "multi_label": listed.task.multi_label,
        "seconds": seconds.agg(["min", "median", "max", "sum"]).round(3).to_dict() if len(clips) else {},
        "rates": {str(int(rate)): count for rate, count in table["rate"].value_counts().items()},
        "folds": {},
        "groups": int(table["group"].nunique()) if "group" in table else 0,
        "duplicates": [list(files) for _, files in repeated.groupby("digest", sort=False)["file"]],
        "unreadable": listed.table.loc[failed, ["file", "error"]].to_dict("records"),
        **listed.usage,
    }
    summary["sources"] = [*summary["sources"], *described_copies(table)]
    if "fold" in table:
        counts = table["fold"].value_counts().to_dict()
        summary["folds"] = {fold: counts[fold] for fold in sorted(counts, key=natural_order)}
    try:
        split = make_split(clips, options) if len(clips) else None
    except SpectroError as error:
        if options.test_fold is not None or options.validation_fold is not None:
            raise
        return {**summary, "split": f"none. {error}", "splits": {}}
    if split is None:
        return {**summary, "split": "none", "splits": {}}
    sizes = {name: len(part) for name, part in split.parts.items()}
    return {**summary, **split.facts(), "split": split.local_description, "splits": sizes}
