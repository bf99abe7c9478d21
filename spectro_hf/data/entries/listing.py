"""A source's own table, and what its columns mean."""

import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from datasets import Dataset

from ...errors import SpectroError, did_you_mean, join_names
from ..options import DataOptions
from ..origins.columns import is_id_column, source_columns
from ..tables.columns import SPLIT_NAMES, fold_name, named, optional_columns, plain_name, split_name
from ..tables.label_columns import is_flag, label_cells, label_columns, read_flags
from ..tables.text import cell_text
from ..tables.times import HeaderOf, find_cuts
from .usage import Usage

GROUP_PREFIX, POSSIBLE_PREFIX = "group:", "possible source:"
# Yes/no columns, with the splits that yes and no stand for.
_SPLIT_FLAGS = {"istest": ("test", "train"), "test": ("test", "train"), "istrain": ("train", "test")}


@dataclass
class Listing:
    """A source's own columns, and for each row a name to show and its audio."""

    origin: str
    table: pd.DataFrame
    files: list[str]
    audio: list[str] | Dataset  # Paths, or one column of embedded audio.
    header_of: HeaderOf
    audio_columns: list[str] = field(default_factory=list)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    embedded_columns: list[str] = field(default_factory=list)  # The audio's, and that of its names.


@dataclass
class Entries:
    """Clips under the names that the rest of the library uses.

    `rows` has `row` (for messages), `file` and `audio` (a path, or a position in `embedded`), and those of `label`,
    `split`, `fold`, `start`, `end`, "group:COLUMN" and "possible source:COLUMN" that the source has.
    """

    origin: str
    rows: pd.DataFrame
    embedded: Dataset | None = None
    class_names: list[str] = field(default_factory=list)  # Those that a ClassLabel column declares.
    label_columns: list[str] = field(default_factory=list)
    label_is_guess: bool = False
    name: str = ""  # Of the label file, within its folder, if it is one of several.
    was_read_before: bool = False  # A result of `load_audio_dataset`, whose sources are settled.


def read_columns(source: Listing, options: DataOptions, usage: Usage, *, with_labels: bool = True) -> Entries:
    table, origin = source.table, source.origin
    labels = (
        optional_columns(list(table), "label", options.label_column or "none", origin=origin) if with_labels else []
    )
    free = [column for column in table if column not in labels]
    folds = optional_columns(free, "fold", options.fold_column, origin=origin)[:1]
    groups = optional_columns(free, "group", options.group_column, origin=origin)
    # "set" and "subset" can mean other things, and "fold" can mean the split.
    splits = [name for name in named(free, "split") if any(map(split_name, set(table[name].map(str))))][:1]
    if folds and options.fold_column is None and _are_splits(table[folds[0]]):
        splits, folds = splits or folds, []
    is_embedded = isinstance(source.audio, Dataset)
    audio = range(len(table)) if is_embedded else source.audio
    rows = pd.DataFrame({"row": table.index, "file": source.files, "audio": audio}, index=table.index)
    if folds:
        rows["fold"] = _read_folds(table[folds[0]].map(cell_text), origin)
    if splits:
        rows["split"] = _read_splits(table[splits[0]].map(cell_text), origin)
    elif splits := [name for name in free if plain_name(name) in _SPLIT_FLAGS and is_flag(table[name])][:1]:
        rows["split"] = np.where(read_flags(table[splits], origin)[:, 0], *_SPLIT_FLAGS[plain_name(splits[0])])
    for column in groups:
        rows[GROUP_PREFIX + column] = table[column].map(cell_text)

    taken = [*labels, *folds, *splits, *source.audio_columns]
    files = source.files if source.audio_columns else list(map(str, range(len(table))))
    cuts = find_cuts(table, files, source.header_of, options, taken=taken, origin=origin)
    if cuts and cuts.times is not None:
        rows["start"], rows["end"] = cuts.times.T
    taken = [*folds, *groups, *splits, *source.audio_columns, *(cuts.columns if cuts else ())]
    possible = source_columns(table, taken=[*taken, *labels])
    entries = Entries(origin, rows, source.audio if isinstance(source.audio, Dataset) else None)
    if with_labels:
        choose = partial(label_columns, table, options.label_column, origin=origin, multi_label=options.multi_label)
        # A column such as `artist` is the label if nothing else can be.
        chosen = (
            found
            if (found := choose(taken=[*taken, *possible])).names
            else choose(taken=[*taken, *filter(is_id_column, possible)])
        )
        entries.label_columns, entries.label_is_guess = chosen.names, chosen.is_guess
        if chosen.names:
            rows["label"] = label_cells(table, chosen, origin)
            entries.class_names = source.class_names.get(chosen.names[0], []) if len(chosen.names) == 1 else []
    for column in possible if options.group_column is None else ():
        if column not in entries.label_columns:
            rows[POSSIBLE_PREFIX + column] = table[column].map(cell_text)
    entries.rows = rows.reset_index(drop=True)

    usage.see_columns(table)
    roles = {
        "audio": source.audio_columns,
        "label": entries.label_columns,
        "fold": folds,
        "group": groups,
        "split": splits,
    }
    for role, columns in roles.items():
        usage.use_columns(role, columns)
    if cuts:
        usage.use_columns("cut" if cuts.times is not None else "where each clip came from; not cut", cuts.columns)
    return entries


def plain_fold(fold: object) -> str:
    """The fold "5", from 5, "05", "5.0" and "Fold 5"."""
    text = cell_text(fold)
    number = re.fullmatch(r"(\d+)([.,]0+)?", fold_name(text) or text)
    return str(int(number[1])) if number else text


def _are_splits(column: pd.Series) -> bool:
    return (
        all(name.lower() in sum(SPLIT_NAMES.values(), ()) for name in set(column.map(cell_text)))
        and column.nunique() > 1
    )


def _read_folds(cells: pd.Series, origin: str) -> pd.Series:
    if len(empty := cells.index[cells == ""]):
        raise SpectroError(f"{origin}, row {join_names(empty)}: no fold. Fill it in, or pass --fold_column none.")
    return cells.map(plain_fold)


def _read_splits(cells: pd.Series, origin: str) -> pd.Series:
    """An extra split keeps its name. One that is empty or nearly a usual name is more likely a typing error."""
    for name in cells.unique():
        if not split_name(name) and (not name or did_you_mean(name.lower(), SPLIT_NAMES, cutoff=0.7)):
            row = cells.index[cells == name][0]
            raise SpectroError(f"{origin}, row {row}: the split '{name}' is not train, validation or test.")
    return cells.map({name: split_name(name) or name for name in cells.unique()})
