"""From the cells of a label column to class names and each clip's classes."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from ...console import say
from ...errors import SpectroError, join_names
from .text import cell_text, read_rows, read_text

MAX_CLASSES = 20_000


@dataclass
class Labels:
    """The class names, and the names that each row has."""

    names: list[str]
    of_rows: list[list[str]]  # Empty in single-label data where --label_map drops the row's class.
    multi_label: bool
    as_written: list[list[str]]  # Before --label_map.


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def read_labels(
    column: pd.Series, *, origin: str, multi_label: bool | None, label_map: Any, declared: Sequence[str] = ()
) -> Labels:
    """Labels from cells that hold text or lists. `declared` are the names of a ClassLabel column."""
    cells, several = names_in(column, origin, split=False if declared else multi_label)
    multi_label = several if multi_label is None else multi_label
    counts = Counter(name for names in cells for name in names)
    renamed = {name: name for name in declared} or _one_spelling(counts)
    mapping = read_label_map(label_map) if label_map else {}
    if "" in mapping:  # For the rows with no label.
        cells, renamed = cells.map(lambda names: names or [""]), {**renamed, "": mapping.pop("")}
        if multi_label and not renamed[""]:
            raise SpectroError("In multi-label data, a row with no label is a negative. Leave '=' out of --label_map.")
    if mapping:
        renamed = _apply_map(renamed, mapping)
    if not multi_label and len(wrong := cells.index[cells.map(len).ne(1)]):
        raise SpectroError(
            f"{origin}, row {join_names(wrong)}: expected one label. Fill those rows in, leave out empty ones with "
            "--label_map '=', or pass --multi_label if a clip may have none or several."
        )
    as_written = list(cells)
    cells = cells.map(lambda names: list(dict.fromkeys(renamed[name] for name in names if renamed[name])))
    names = list(dict.fromkeys(filter(None, renamed.values())))
    if len(names) > MAX_CLASSES:
        raise SpectroError(f"{origin} has {len(names)} classes; the limit is {MAX_CLASSES}. Check --label_column.")
    return Labels(names if declared else sorted(names, key=natural_order), list(cells), multi_label, as_written)


def read_label_map(source: Any) -> dict[str, str]:
    """Old name to new name, from a mapping, 'old=new,...' or a file. `new: [old, old]` works too."""
    if not isinstance(source, Mapping):
        source = _read_map_text(str(source))
    pairs = [
        (cell_text(old), cell_text(new))
        for key, value in source.items()
        for old, new in ([(item, key) for item in value] if isinstance(value, list) else [(key, value)])
    ]
    return _unambiguous(pairs)


def _unambiguous(pairs: list[tuple[str, str]]) -> dict[str, str]:
    mapping = dict(pairs)
    if twice := sorted({old for old, new in pairs if mapping[old] != new}):
        raise SpectroError(f"--label_map gives {join_names(twice)} more than one new name. Keep one.")
    return mapping


def _read_map_text(source: str) -> Mapping[Any, Any]:
    if "=" in source and not source.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".json", ".yaml", ".yml")):
        return _unambiguous([(old.strip(), new) for old, new in re.findall(r"([^=]*)=([^,]*),?", source)])
    if source.startswith("{"):
        text = source
    elif not (path := Path(source)).is_file():
        raise SpectroError(f"--label_map {source}: no such file. Give a file, or pairs such as old=new,old2=new.")
    elif path.suffix.lower() in (".json", ".yaml", ".yml"):
        text = read_text(path)
    else:
        rows = [[*cells, ""] for _, cells in read_rows(path) if len(cells) > 1]
        return _unambiguous([(cells[0], cells[1]) for cells in rows if cells[0]])
    try:
        # BaseLoader keeps every name as text: classes are called "no", "on" and "007".
        mapping = yaml.load(text.expandtabs(1), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise SpectroError(f"--label_map {source} is not valid JSON or YAML: {error}") from error
    if not isinstance(mapping, dict):
        raise SpectroError(f"--label_map {source} should map old names to new ones, such as `bark: dog`.")
    return {old: "" if new == "null" else new for old, new in mapping.items()}


def _apply_map(renamed: dict[str, str], mapping: dict[str, str]) -> dict[str, str]:
    relaxed = {old.casefold(): new for old, new in mapping.items()}
    classes = set(renamed.values()) - {""}
    unmapped = sorted(name for name in classes if name.casefold() not in relaxed)
    if len(unmapped) == len(classes):
        raise SpectroError(f"--label_map names none of the dataset's classes, which are {join_names(unmapped)}.")
    if unmapped:
        unused = [old for old in mapping if old.casefold() not in {name.casefold() for name in classes}]
        say(
            f"--label_map leaves {join_names(unmapped)} unchanged"
            + f", and found no {join_names(unused)}" * bool(unused)
            + "."
        )
    return {raw: mapping.get(name, relaxed.get(name.casefold(), name)) for raw, name in renamed.items()}


def _one_spelling(counts: Counter[str]) -> dict[str, str]:
    """Merge "Dog" into a commoner "dog". Short names keep their case, since the chords "Am" and "AM" differ."""
    commonest: dict[str, str] = {}
    spelling = {}
    for name, _ in counts.most_common():
        key = " ".join(unicodedata.normalize("NFKC", name).split()).rstrip(".\0")
        key = re.sub(r"^(\d+)\.0+$", r"\1", key)
        spelling[name] = commonest.setdefault(key.casefold() if sum(map(str.isalpha, key)) > 2 else key, name)
    if merged := [f"'{name}' as '{usual}'" for name, usual in spelling.items() if name != usual]:
        say(f"Reading {join_names(merged)}.")
    return spelling


def names_in(
    column: pd.Series, origin: str, *, split: bool | None, whole: Collection[str] = ()
) -> tuple[pd.Series, bool]:
    """Each cell as a list of names, and whether the column is made to hold several. Names in `whole` are not split."""
    values = column.map(_as_list_or_text)
    is_nested = values.map(lambda value: any(isinstance(part, dict | list) for part in value))
    if len(nested := column.index[is_nested.to_numpy(bool) | [isinstance(cell, dict) for cell in column]]):
        raise SpectroError(
            f"{origin}, row {join_names(nested)}: the label is a record, not a name. Check --label_column."
        )
    texts = {value for value in values if isinstance(value, str) and value not in whole}
    present = [mark for mark in ";|," if any(mark in text for text in texts)]
    delimiter = _delimiter(texts, present, origin) if split is None else present[0] if split and present else None

    def names(value: list[Any] | str) -> list[str]:
        if isinstance(value, str):
            value = value.split(delimiter) if delimiter and value not in whole else [value]
        return [text for part in value if (text := cell_text(part))]

    cells = values.map(names)
    has_lists = any(isinstance(value, list) for value in values)
    if has_lists and not whole and _are_flag_vectors(cells):
        cells = cells.map(lambda flags: [str(place) for place, flag in enumerate(flags) if flag == "1"])
    return cells, bool(delimiter) or (has_lists and bool(cells.map(len).ne(1).any()))


def _are_flag_vectors(cells: pd.Series) -> bool:
    lengths = set(cells.map(len))
    flags_only = {name for names in cells for name in names} <= {"0", "1"}
    return flags_only and len(lengths) == 1 and lengths != {1}


def _as_list_or_text(cell: Any) -> list[Any] | str:
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    text = cell_text(cell)
    if re.fullmatch(r"\[\s*(['\"\d].*)?\]", text):
        try:
            return list(ast.literal_eval(text))
        except ValueError, SyntaxError:
            pass
    return text


def _delimiter(texts: set[str], candidates: list[str], origin: str) -> str | None:
    """What separates labels in a cell. A name may hold one too ("Chirp, tweet"), so the parts must recur."""
    for delimiter in candidates:
        split = [[part.strip() for part in text.split(delimiter)] for text in texts if text]
        uses = Counter(part for parts in split for part in set(parts))
        joined = [parts for parts in split if len(parts) > 1]
        if not any(uses[part] > 1 for parts in joined for part in parts):
            continue
        alone = {parts[0] for parts in split if len(parts) == 1}
        if delimiter != "," or len(split) > len(uses) or any(set(parts) <= alone for parts in joined):
            return delimiter
        if {parts[0] for parts in joined} & {parts[-1] for parts in joined}:
            return delimiter
        raise SpectroError(
            f"{origin}: '{', '.join(min(joined))}' could be one label or several. "
            "Pass --multi_label true to split at commas, or --multi_label false to keep names whole."
        )
    return None
