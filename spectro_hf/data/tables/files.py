"""Label tables as people save them, read into a DataFrame indexed by the row numbers that they see."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...audio.formats import is_audio_name
from .columns import KNOWN_NAMES, named, plain_name, split_name
from .text import SHEET_SUFFIXES, NumberedRows, TableError, read_text, shape_of

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list", ".lab", ".ann", *JSON_SUFFIXES, *SHEET_SUFFIXES)
NamesFile = Callable[[str], bool]


def table_of(rows: NumberedRows, origin: str, names_file: NamesFile = is_audio_name) -> pd.DataFrame:
    """Without a header, the columns are column_1, column_2 and so on. `names_file` tells a clip's cell."""
    header, body = _find_header(rows, names_file)
    width = len(header) or max(Counter(len(cells) for _, cells in body), key=lambda size: _fit(body, size), default=0)
    for number, cells in body:
        if any(cells[width:]):
            raise TableError(
                f"{origin}, row {number}: {len(cells)} cells where {width} are expected. "
                "Put quotes around text that holds the separator."
            )
    names = [name or f"column_{place + 1}" for place, name in enumerate(header or [""] * width)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(f"{origin} has two columns named '{repeated[0]}'. Rename one.")
    # Tables pasted together repeat their header.
    records = {number: (cells + [""] * width)[:width] for number, cells in body if cells != header}
    table = pd.DataFrame(list(records.values()), index=list(records), columns=names, dtype=object)
    unnamed_and_empty = [name for name in names if name not in header and not table[name].any()]
    return table.drop(columns=unnamed_and_empty)


def read_parquet_table(path: Path) -> pd.DataFrame:
    try:
        content = pq.read_table(path)
    except pa.ArrowException as error:
        raise TableError(f"{path} is not readable as Parquet ({error}). Replace or remove it.") from error
    return pd.DataFrame(content.to_pydict(), index=range(1, len(content) + 1), dtype=object)


def read_json_table(path: Path, names_file: NamesFile = is_audio_name) -> pd.DataFrame:
    """An object a clip, as lines or in a list; or one object that maps files to labels, or classes to files."""
    text = read_text(path)
    try:
        records = dict(enumerate(_records_in(json.loads(text), names_file), start=1))
    except json.JSONDecodeError as whole:
        if text.lstrip().startswith("[") or text.lstrip().partition("\n")[0].strip() == "{":
            raise TableError(f"{path}, row {whole.lineno}: not JSON ({whole.msg}).") from whole
        records = {}
        for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
            try:
                if line.strip():
                    records[number] = json.loads(line)
            except json.JSONDecodeError as error:
                raise TableError(f"{path}, row {number}: not JSON ({error.msg}).") from error
    if not any(isinstance(record, dict) for record in records.values()):  # Such as a list of classes.
        return pd.DataFrame()
    if not all(isinstance(record, dict) for record in records.values()):
        raise TableError(f'{path} should hold an object a clip, such as {{"file": "a.wav", "label": "dog"}}.')
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _records_in(content: Any, names_file: NamesFile) -> list[Any]:
    def are_files(names: Any) -> bool:
        return 2 * sum(isinstance(name, str) and names_file(name) for name in names) > len(names)

    if not isinstance(content, dict):
        items = content if isinstance(content, list) else [content]
        return [{"file": name} for name in items] if are_files(items) else items
    if are_files(content):
        return [{"file": name, **(it if isinstance(it, dict) else {"label": it})} for name, it in content.items()]
    lists = {key: items for key, items in content.items() if isinstance(items, list) and items}
    lists = {key: items for key, items in lists.items() if are_files(items) or isinstance(items[0], dict)}
    if not lists or (named(list(content), "audio") and not all(map(are_files, lists.values()))):
        return [content]
    role = (
        "split" if any(map(split_name, lists)) and all(split_name(key) or len(lists) > 2 for key in lists) else "label"
    )
    return [
        {role: key, **record} if len(lists) > 1 and isinstance(record, dict) else record
        for key, items in lists.items()
        for record in _records_in(items, names_file)
    ]


def _fit(body: NumberedRows, width: int) -> tuple[bool, int]:
    """With no header, the usual row gives the width."""
    return width > 1, sum(len(cells) == width for _, cells in body)


def _find_header(rows: NumberedRows, names_file: NamesFile) -> tuple[list[str], NumberedRows]:
    """The header, if there is one, and the rows below it. Titles above it are dropped."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    first_clip = next((at for at, (_, cells) in enumerate(rows) if any(map(is_audio_name, cells))), None)
    if first_clip is None:
        clips = (at for at, (_, cells) in enumerate(rows[:50]) if any(map(names_file, cells)))
        first_clip = next((at for at in clips if not named(rows[at][1], "audio")), None)
    above = range(min(len(rows), 50) if first_clip is None else first_clip)
    known = {at: sum(plain_name(cell) in KNOWN_NAMES for cell in rows[at][1]) for at in above}
    headers = [at for at in above if known[at] > 1 or (known[at] and not _is_like_those_below(rows, at))]
    if headers:
        header = max(headers, key=lambda at: (known[at], filled[at], -at))
    elif first_clip is None:
        header = max(above, key=lambda at: (filled[at], -at), default=0)
        if not rows or _is_like_those_below(rows, header):
            return [], rows[header:]
    else:
        while first_clip and _is_like_those_below(rows, first_clip - 1):  # Its file is missing.
            first_clip -= 1
        if not first_clip or filled[first_clip - 1] < min(filled[first_clip], 2):
            return [], rows[first_clip:]
        header = first_clip - 1
    return rows[header][1], rows[header + 1 :]


def _is_like_those_below(rows: NumberedRows, at: int) -> bool:
    """Whether a row is data: each cell is written as those below it are, and some hold digits or recur."""
    if at + 1 >= len(rows):
        return False
    cells, below = rows[at][1], [cells for _, cells in rows[at + 1 : at + 200] if cells != rows[at][1]]
    columns = [{row[place] for row in below if place < len(row)} for place in range(len(cells))]
    if not below or len(cells) != len(below[0]):
        return False
    has_digits = [any(map(str.isdigit, cell)) for cell in cells]
    for digits, cell, column in zip(has_digits, cells, columns):
        if not digits and cell not in column and all(any(map(str.isdigit, other)) for other in column):
            return False
    return any(
        bool(cell) and (cell in column or (digits and shape_of(cell) in map(shape_of, column)))
        for digits, cell, column in zip(has_digits, cells, columns)
    )
