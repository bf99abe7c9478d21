"""Which columns of a table hold the labels."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...errors import SpectroError, join_names
from .columns import KNOWN_NAMES, named, optional_columns, plain_name, undecided, words_of
from .labels import names_in
from .text import cell_text

_NEVER_LABELS = {
    *("id", "index", "duration", "seconds", "length", "cliplength", "samplingrate", "samplerate", "channel"),
    *("digest", "notes", "comment", "comments"),
}
_SECONDARY = re.compile(
    r"(secondary|other|additional|extra|background|second|third)(labels?|species|class(es)?|tags?)"
    r"|also|(labels?|species|class|tag)[2-9]"
)
# A yes/no column with one of these in its name is about the row, and not about the sound.
_STATUS_WORDS = {
    *("verified", "checked", "reviewed", "validated", "valid", "approved", "confirmed", "rejected", "certain"),
    *("uncertain", "unsure", "keep", "include", "included", "exclude", "excluded", "ignore", "use", "usable", "ok"),
    *("done", "qc", "quality", "labelled", "labeled", "annotated", "duplicate", "augmented", "test", "holdout"),
}
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")


@dataclass(frozen=True)
class LabelColumns:
    names: list[str]
    are_flags: bool = False  # Each is a class, with yes or no in each row.
    is_guess: bool = False  # Nothing but being left over speaks for them.


def label_columns(
    table: pd.DataFrame, name: str | None, *, taken: Collection[str], origin: str, multi_label: bool | None = None
) -> LabelColumns:
    """One column of labels, with any secondary ones; or yes/no columns that each stand for a class; or none."""
    if name is not None:
        chosen = optional_columns(list(table), "label", name, origin=origin)
        return LabelColumns(chosen, are_flags=len(chosen) > 1 and any(is_flag(table[column]) for column in chosen))
    free = [column for column in table if column not in taken]
    secondary = [column for column in free if _SECONDARY.fullmatch(plain_name(column)) and not is_flag(table[column])]
    free = [column for column in free if column not in secondary]
    first = [column for column in free if re.fullmatch(r"(labels?|species|class|tag)1", plain_name(column))]
    if candidates := named(free, "label") or (first if secondary else []):
        best = _best_of(table[candidates], origin)
        are_tags = plain_name(best) in ("tag", "tags")  # Often the uploader's own.
        return LabelColumns([best, *(secondary if multi_label is not False else [])], is_guess=are_tags)

    free = [column for column in free if plain_name(column) not in KNOWN_NAMES | _NEVER_LABELS]
    flags = [column for column in free if is_flag(table[column])]
    others = [column for column in free if column not in flags and _could_name_classes(table[column])]
    if len(flags) > 1 and not others:
        return LabelColumns(_class_flags(table[flags], origin, multi_label), are_flags=True, is_guess=True)
    flags = [column for column in flags if not _is_status(column) and table[column].map(cell_text).nunique() > 1]
    if len(others) + len(flags) > 1:
        raise undecided("label", [*others, *flags], list(table), origin)
    chosen = others or flags or [column for column in free if len(free) == 1 and is_flag(table[column])]
    return LabelColumns([*chosen, *(secondary if chosen and multi_label is not False else [])], is_guess=True)


def label_cells(table: pd.DataFrame, columns: LabelColumns, origin: str) -> pd.Series:
    """Each row's label as written, or a list of names where several columns hold them."""
    cells = table[columns.names]
    if columns.are_flags:
        present = read_flags(cells, origin)
        is_blank = (cells.map(cell_text) == "").all(axis=1)
        rows = ["" if blank else list(cells.columns[row]) for row, blank in zip(present, is_blank)]
        return pd.Series(rows, index=table.index, dtype=object)
    if len(columns.names) == 1:
        return cells.iloc[:, 0]
    first = names_in(cells.iloc[:, 0], origin, split=None)[0]
    whole = {name for names in first for name in names}
    more = [names_in(cells[name], origin, split=True, whole=whole)[0] for name in columns.names[1:]]
    rows = [list(dict.fromkeys(name for names in row for name in names)) or "" for row in zip(first, *more)]
    return pd.Series(rows, index=table.index, dtype=object)


def _best_of(candidates: pd.DataFrame, origin: str) -> str:
    """Of columns that say the same, as `class` and `classID` do, names beat numbers."""
    cells = candidates.map(str)
    if len(cells.drop_duplicates()) > cells.nunique().min():
        raise undecided("label", list(cells), [], origin)
    return min(cells, key=lambda column: cells[column].str.fullmatch(r"[\d.\-\[\], ]*").all())


def _flag_text(cell: object) -> str:
    text = cell_text(cell).lower()
    return text[0] if re.fullmatch(r"[01]([.,]0+)?(e[-+]?0+)?", text) else text


def is_flag(column: pd.Series) -> bool:
    """A few other values are taken as typing errors, which reading then points out."""
    cells = column.map(_flag_text)
    others = cells[~cells.isin([*_YES, *_NO, "none", "nan"])]
    if cells.isin(["", "none", "nan"]).all() or others.empty:
        return others.empty
    return len(others) <= 0.2 * (cells != "").sum() and others.nunique() <= 2


def _is_status(name: str) -> bool:
    return bool(_STATUS_WORDS.intersection(words_of(name)))


def _could_name_classes(column: pd.Series) -> bool:
    """Not measurements, nested records or row numbers."""
    if any(isinstance(cell, dict) for cell in column):
        return False
    cells = column.map(cell_text)
    if cells.str.fullmatch(r"(-?\d+)?").all():
        return len(cells) < 10 or cells.nunique() < len(cells)
    return not cells.str.fullmatch(r"(-?\d*[.,]?\d+([eE][-+]?\d+)?)?").all()


def _class_flags(flags: pd.DataFrame, origin: str, multi_label: bool | None) -> list[str]:
    """All the columns, unless their names or values show that some are of another kind."""
    present = read_flags(flags, origin)
    likely = [name for name in flags if not _is_status(name)]
    if len(likely) == flags.shape[1] and not multi_label:
        likely = [flags.columns[at] for at in _one_hot_columns(present)] or likely
    if doubtful := [name for name in flags if name not in likely and present[:, flags.columns.get_loc(name)].any()]:
        raise SpectroError(
            f"{origin}: {join_names(doubtful)} may not be a class beside {join_names(likely)}. Name the classes, as in "
            f"--label_column '{','.join(likely)}'."
        )
    return [name for name in flags if not _is_status(name)]


def _one_hot_columns(present: np.ndarray) -> list[int]:
    """Two or more columns of which every row has exactly one, if there are such."""
    together = present.T.astype(np.float32) @ present.astype(np.float32)
    counts = together.diagonal()
    for first in np.flatnonzero(counts):
        chosen, allowed = [first], (together[first] == 0) & (counts > 0)
        while allowed.any():
            chosen.append(np.flatnonzero(allowed)[counts[allowed].argmax()])
            allowed &= together[chosen[-1]] == 0
        if len(chosen) > 1 and counts[chosen].sum() == len(present):
            return sorted(map(int, chosen))
    return []


def read_flags(flags: pd.DataFrame, origin: str) -> np.ndarray:
    cells = flags.map(_flag_text)
    present = cells.isin(_YES).to_numpy()
    if len(wrong := np.argwhere(~present & ~cells.isin(_NO).to_numpy())):
        row, column = wrong[0]
        raise SpectroError(f"{origin}, row {flags.index[row]}: '{flags.columns[column]}' should be 0 or 1.")
    return present
