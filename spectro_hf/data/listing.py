"""Every source ends as a `Listing`, which becomes the one layout that the rest of the library reads."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetInfo, Features, List, concatenate_datasets

from ..console import say
from ..errors import SpectroError, listing
from .columns import label_columns, named, optional_columns, plain_name
from .folders import fold_name, split_name
from .grouping import linked_rows
from .labels import Labels, read_labels
from .options import DataOptions
from .tables import cell_text, read_seconds

# Beside these columns, start and end say where a clip came from, and the clip is already cut.
_SOURCE_ID_COLUMNS = {"fsid", "ytid", "videoid", "youtubeid"}


@dataclass
class Listing:
    """A source's own columns, and for each row a name to show and its audio."""

    origin: str
    table: pd.DataFrame
    files: list[str]
    audio: Dataset
    audio_columns: list[str] = field(default_factory=list)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    fallback_labels: list[str] | None = None


def to_dataset(source: Listing, options: DataOptions) -> Dataset:
    """Columns audio, file and label, and those of fold, group, split, start and end that the source has."""
    table, origin, columns = source.table, source.origin, list(source.table.columns)
    free = [column for column in columns if column != options.label_column]
    folds = optional_columns(free, "fold", options.fold_column, origin=origin)[:1]
    groups = optional_columns(free, "group", options.group_column, origin=origin)
    # "set" and "subset" can mean other things.
    splits = [name for name in named(free, "split") if any(map(split_name, set(table[name].map(str))))][:1]
    times = _time_columns(free, origin)
    clips = pd.DataFrame({"file": source.files, "position": range(len(table))}, index=table.index)
    for role, found, read in (
        ("fold", folds, _read_folds),
        ("group", groups, _read_groups),
        ("split", splits, _read_splits),
    ):
        if found:
            clips[role] = read(table[found].map(cell_text), origin)
    if times:
        clips[["start", "end"]] = _read_times(table[times].map(cell_text), origin)

    taken = [*folds, *groups, *splits, *times, *source.audio_columns]
    chosen = label_columns(table, options.label_column, taken=taken, origin=origin)
    if not chosen and source.fallback_labels is None:
        raise SpectroError(f"{origin}: no label column among {listing(columns)}. Name it with --label_column.")
    cells = table[chosen] if chosen else pd.DataFrame({"label": source.fallback_labels}, index=table.index)
    labels = read_labels(
        _without_unlabelled_test(cells, clips),
        origin=origin,
        multi_label=options.multi_label,
        label_map=options.label_map,
        declared=source.class_names.get(chosen[0], []) if len(chosen) == 1 else [],
    )
    if not labels.names:
        raise SpectroError(f"{origin} has no labelled clips. Check --label_column and --label_map.")

    if source.audio_columns:
        labels = _one_row_a_clip(labels, clips, origin, multi_label=options.multi_label)
    clips = clips.loc[labels.of_rows.index]
    audio = source.audio if len(clips) == len(table) else source.audio.select(clips["position"])
    number = {name: place for place, name in enumerate(labels.names)}
    ids = [[number[name] for name in names] if labels.multi_label else number[names[0]] for names in labels.of_rows]
    content = {name: pa.array(clips[name], from_pandas=True) for name in clips if name != "position"}
    label_feature = List(ClassLabel(names=labels.names)) if labels.multi_label else ClassLabel(names=labels.names)
    features = Features({**Features.from_arrow_schema(pa.table(content).schema), "label": label_feature})
    arrow = pa.table({**content, "label": ids}, schema=features.arrow_schema)
    return concatenate_datasets([audio, Dataset(arrow, info=DatasetInfo(features=features))], axis=1)


def _time_columns(columns: list[str], origin: str) -> list[str]:
    """The start, and the end or duration."""
    plain = {plain_name(column): column for column in columns}
    starts = named(columns, "start")
    if not starts or _SOURCE_ID_COLUMNS & set(plain):
        return []
    ends = named(columns, "end") or [plain[name] for name in ("duration", "durations", "durationms") if name in plain]
    if not ends:
        raise SpectroError(f"{origin} has '{starts[0]}' but no end or duration. Add one, or rename that column.")
    return [starts[0], ends[0]]


def _one_row_a_clip(labels: Labels, clips: pd.DataFrame, origin: str, *, multi_label: bool | None) -> Labels:
    """Tables often give a clip one row for each of its labels."""
    places = clips.loc[labels.of_rows.index, [name for name in ("file", "start", "end") if name in clips]]
    if multi_label is False or not places.duplicated().any():
        return labels
    clip = places.groupby(list(places), dropna=False, sort=False).ngroup()
    merged = labels.of_rows.groupby(clip).agg(lambda rows: list(dict.fromkeys(name for row in rows for name in row)))
    if not labels.multi_label and len(several := clip[clip.map(merged.map(len)) > 1]):
        raise SpectroError(
            f"{origin}, row {listing(several.index[several == several.iloc[0]])}: one clip with different labels. "
            "Pass --multi_label true to merge such rows, or --multi_label false to keep them apart."
        )
    return replace(labels, of_rows=clip.drop_duplicates().map(merged)) if labels.multi_label else labels


def _without_unlabelled_test(cells: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """Competitions publish a test split without its labels."""
    if "split" not in clips or cells.shape[1] > 1 or not (test := clips["split"] == "test").any():
        return cells
    if any(isinstance(cell, list) or cell_text(cell) for cell in cells.iloc[:, 0][test]):
        return cells
    say(f"Leaving out the test split: its {test.sum()} clips have no labels.")
    return cells[~test]


def _read_folds(column: pd.DataFrame, origin: str) -> pd.Series:
    cells = column.iloc[:, 0]
    if len(empty := cells.index[cells == ""]):
        raise SpectroError(f"{origin}, row {listing(empty)}: no fold. Fill it in, or pass --fold_column none.")
    return cells.map(plain_fold)


def plain_fold(fold: object) -> str:
    """The fold "5", from 5, "05", "5.0" and "Fold 5"."""
    text = cell_text(fold)
    number = re.fullmatch(r"(\d+)([.,]0+)?", fold_name(text) or text)
    return str(int(number[1])) if number else text


def _read_splits(column: pd.DataFrame, origin: str) -> pd.Series:
    cells = column.iloc[:, 0]
    splits = cells.map(split_name)
    if len(unknown := cells[splits.isna()]):
        raise SpectroError(
            f"{origin}, row {unknown.index[0]}: the split '{unknown.iloc[0]}' is not train, validation or test."
        )
    return splits


def _read_groups(cells: pd.DataFrame, origin: str) -> pd.Series:
    """Clips that share a value in any of the columns are one group, named by the first of its values."""
    if list(cells) != ["group"]:
        say(f"Clips with the same {' or '.join(cells)} stay in one split.")
    cells = cells.map(str.casefold)
    if cells.shape[1] == 1:
        return cells.iloc[:, 0]
    names = cells.mask(cells == "").bfill(axis=1).iloc[:, 0].fillna("").astype(str)
    return names.groupby(linked_rows(cells)).transform("min")


def _read_times(cells: pd.DataFrame, origin: str) -> np.ndarray:
    """Each row's start and end in seconds."""
    start, end = (
        np.array([read_seconds(text, f"{origin}, row {row}") for row, text in cells[name].items()])
        / (1000 if plain_name(name).endswith("ms") else 1)
        for name in cells
    )
    end = start + end if plain_name(cells.columns[1]).startswith("duration") else end
    if len(wrong := cells.index[(cells != "").any(axis=1) & ~(start < end)]):
        raise SpectroError(f"{origin}, row {listing(wrong)}: the end must follow a start, or both be empty.")
    return np.stack([start, end], axis=1)
