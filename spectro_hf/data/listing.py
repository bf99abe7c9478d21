"""Every source ends as a `Listing`, which becomes the one layout that the rest of the library reads."""

import re
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetInfo, Features, List, concatenate_datasets

from ..console import say
from ..errors import SpectroError, listing
from .columns import label_columns, named, optional_column, plain_name
from .folders import fold_name, split_name
from .labels import read_labels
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
    roles = {
        "fold": optional_column(free, "fold", options.fold_column, origin=origin),
        "group": optional_column(free, "group", options.group_column, origin=origin),
        "split": _split_column(table, free, origin),
        **_time_columns(free),
    }
    clips = pd.DataFrame({"file": source.files, "position": range(len(table))}, index=table.index)
    for role, column in roles.items():
        if column is not None:
            clips[role] = _READERS[role](table[column].map(cell_text), origin)
    if "start" in clips and len(backwards := clips.index[clips["end"] <= clips["start"]]):
        raise SpectroError(f"{origin}, row {listing(backwards)}: the end must come after the start.")

    taken = [*roles.values(), *source.audio_columns]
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

    clips = clips.loc[labels.of_rows.index]
    audio = source.audio if len(clips) == len(table) else source.audio.select(clips["position"])
    number = {name: place for place, name in enumerate(labels.names)}
    ids = [[number[name] for name in names] if labels.multi_label else number[names[0]] for names in labels.of_rows]
    content = {name: pa.array(clips[name], from_pandas=True) for name in clips if name != "position"}
    label_feature = List(ClassLabel(names=labels.names)) if labels.multi_label else ClassLabel(names=labels.names)
    features = Features({**Features.from_arrow_schema(pa.table(content).schema), "label": label_feature})
    arrow = pa.table({**content, "label": ids}, schema=features.arrow_schema)
    return concatenate_datasets([audio, Dataset(arrow, info=DatasetInfo(features=features))], axis=1)


def _split_column(table: pd.DataFrame, columns: list[str], origin: str) -> str | None:
    """A column counts as the split only if it names one: "set" and "subset" can mean other things."""
    return next((name for name in named(columns, "split") if any(map(split_name, set(table[name].map(str))))), None)


def _time_columns(columns: list[str]) -> dict[str, str]:
    starts, ends = named(columns, "start"), named(columns, "end")
    already_cut = _SOURCE_ID_COLUMNS & {plain_name(column) for column in columns}
    return {"start": starts[0], "end": ends[0]} if starts and ends and not already_cut else {}


def _without_unlabelled_test(cells: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """Competitions publish a test split without its labels."""
    if "split" not in clips or cells.shape[1] > 1 or not (test := clips["split"] == "test").any():
        return cells
    if any(isinstance(cell, list) or cell_text(cell) for cell in cells.iloc[:, 0][test]):
        return cells
    say(f"Leaving out the test split: its {test.sum()} clips have no labels.")
    return cells[~test]


def _read_folds(cells: pd.Series, origin: str) -> pd.Series:
    if len(empty := cells.index[cells == ""]):
        raise SpectroError(f"{origin}, row {listing(empty)}: no fold. Fill it in, or pass --fold_column none.")
    return cells.map(plain_fold)


def plain_fold(fold: object) -> str:
    """The fold "5", from 5, "05", "5.0" and "Fold 5"."""
    text = cell_text(fold)
    number = re.fullmatch(r"(\d+)([.,]0+)?", fold_name(text) or text)
    return str(int(number[1])) if number else text


def _read_splits(cells: pd.Series, origin: str) -> pd.Series:
    splits = cells.map(split_name)
    if len(unknown := cells[splits.isna()]):
        raise SpectroError(
            f"{origin}, row {unknown.index[0]}: the split '{unknown.iloc[0]}' is not train, validation or test."
        )
    return splits


def _read_seconds(cells: pd.Series, origin: str) -> pd.Series:
    return pd.Series([read_seconds(text, f"{origin}, row {row}") for row, text in cells.items()], index=cells.index)


_READERS = {
    "fold": _read_folds,
    "group": lambda cells, origin: cells.str.casefold(),
    "split": _read_splits,
    "start": _read_seconds,
    "end": _read_seconds,
}
