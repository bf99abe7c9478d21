"""What was understood of a dataset, before any training."""

from typing import Any

import numpy as np

from ..errors import SpectroError
from .loading import Source
from .opening import open_clips
from .options import ClipOptions
from .origins.near_copies import described_copies
from .splits import make_split
from .tables.labels import natural_order


def inspect_dataset(source: Source, **options: Any) -> dict[str, Any]:
    """Decode every clip and summarise the dataset. `options` are the data and split flags."""
    settings = ClipOptions(**options)
    settings.check_split()
    listed = open_clips(source, settings).examined()
    failed = listed.table["error"].notna().to_numpy()
    clips = listed.select(np.flatnonzero(~failed))
    table, seconds = clips.table, clips.table["seconds"]
    repeated = table[table["digest"].duplicated(keep=False)]
    summary = {
        "clips": len(listed),
        "labels": dict(zip(listed.labels, listed.class_counts.tolist())),
        "multi_label": listed.multi_label,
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
        split = make_split(clips, settings) if len(clips) else None
    except SpectroError as error:
        if settings.test_fold is not None or settings.validation_fold is not None:
            raise
        return {**summary, "split": f"none. {error}", "splits": {}}
    if split is None:
        return {**summary, "split": "none", "splits": {}}
    sizes = {name: len(part) for name, part in split.parts.items()}
    return {**summary, **split.facts(), "split": split.local_description, "splits": sizes}
