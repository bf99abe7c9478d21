"""Label tables as people save them, read into a DataFrame indexed by the row numbers that they see."""

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
from charset_normalizer import from_bytes

from ..audio.formats import is_audio_name
from ..errors import SpectroError
from .columns import KNOWN_NAMES, plain_name

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx", ".xlsm")
NumberedRows = list[tuple[int, list[str]]]


def read_text(path: Path) -> str:
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if text is None:
        raise SpectroError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(text).lstrip("\ufeff")


def read_table(path: Path) -> pd.DataFrame:
    """A table that lists audio files. Without a header, its columns are column_1, column_2 and so on."""
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _read_json_records(path)
    rows = read_rows(path)
    header, body = _find_header(rows)
    if not body:
        raise SpectroError(f"{path} has no rows. Expected a header, then a line a clip with its file and label.")
    width = len(header) or Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    for number, cells in body:
        if any(cells[width:]):
            raise SpectroError(
                f"{path}, row {number}: {len(cells)} cells where {width} are expected. "
                "Put quotes around text that holds the separator."
            )
    names = [name or f"column_{place + 1}" for place, name in enumerate(header or [""] * width)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SpectroError(f"{path} has two columns named '{repeated[0]}'. Rename one.")
    # Tables pasted together repeat their header.
    records = {number: (cells + [""] * width)[:width] for number, cells in body if cells != header}
    table = pd.DataFrame.from_dict(records, orient="index", columns=names, dtype=object)
    unnamed_and_empty = [name for name in names if name not in header and not table[name].any()]
    return table.drop(columns=unnamed_and_empty)


def read_rows(path: Path, delimiter: str | None = None) -> NumberedRows:
    """The rows of a sheet or a delimited text that hold anything, with their cells as stripped text."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _sheet_rows(path)
    text = read_text(path)
    delimiter = delimiter or max("\t,;|", key=lambda candidate: _plausibility(_split(text[:100_000], candidate, path)))
    return _split(text, delimiter, path)


def cell_text(value: Any) -> str:
    """A cell as text, with 3.0 as "3": spreadsheets and pandas turn whole numbers into floats."""
    if value is None or value is pd.NA or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def read_seconds(text: str, where: str) -> float:
    """A time as seconds or h:mm:ss, with a decimal point or comma; NaN for an empty cell."""
    if not text:
        return float("nan")
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*s?", text):
        raise SpectroError(f"{where}: '{text}' is not a time. Write seconds (12.5) or 1:02:12.5.")
    parts = text.rstrip("s ").replace(",", ".").split(":")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))


def _split(text: str, delimiter: str, path: Path) -> NumberedRows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise SpectroError(f"{path}, row {reader.line_num}: {error}. Look for an unclosed quote.") from error
    return [(number, cells) for number, cells in rows if any(cells)]


def _plausibility(rows: NumberedRows) -> tuple[int, int, int]:
    """The right delimiter frees known column names and file names, and gives rows of one width."""
    split = [cells for _, cells in rows if len(cells) > 1]
    known = max((sum(plain_name(cell) in KNOWN_NAMES for cell in cells) for cells in split[:20]), default=0)
    with_file = sum(any(map(is_audio_name, cells)) for cells in split)
    return with_file, known, max(Counter(map(len, split)).values(), default=0)


def _sheet_rows(path: Path) -> NumberedRows:
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (BadZipFile, KeyError, ValueError) as error:
        raise SpectroError(f"{path} is not an Excel workbook. Save it again as .xlsx or CSV.") from error
    filled = {
        name: [(at + 1, cells) for at, row in enumerate(sheet.to_numpy()) if any(cells := [*map(cell_text, row)])]
        for name, sheet in sheets.items()
    }
    with_files = [name for name, rows in filled.items() if _plausibility(rows)[0]]
    if len(with_files) > 1:
        raise SpectroError(f"{path} lists audio on several sheets ({', '.join(with_files)}). Put it on one.")
    return max(filled.values(), key=_plausibility)


def _find_header(rows: NumberedRows) -> tuple[list[str], NumberedRows]:
    """The header, if there is one, and the rows below it. Titles above it are dropped."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    first_clip = next((at for at, (_, cells) in enumerate(rows) if any(map(is_audio_name, cells))), None)
    above = range(min(len(rows), 50) if first_clip is None else first_clip)
    known = {at: sum(plain_name(cell) in KNOWN_NAMES for cell in rows[at][1]) for at in above}
    if any(known.values()):
        header = max(above, key=lambda at: (known[at], filled[at], -at))
    elif first_clip is None:
        header = max(above, key=lambda at: (filled[at], -at), default=0)
    elif first_clip and filled[first_clip - 1] >= min(filled[first_clip], 2):
        header = first_clip - 1
    else:
        return [], rows[first_clip:]
    return (rows[header][1] if rows else []), rows[header + 1 :]


def _read_json_records(path: Path) -> pd.DataFrame:
    text = read_text(path)
    is_array = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if is_array else re.split(r"\r\n?|\n", text), start=1):
        try:
            if line.strip():
                records |= dict(enumerate(json.loads(line), start=1)) if is_array else {number: json.loads(line)}
        except json.JSONDecodeError as error:
            raise SpectroError(f"{path}, row {number + error.lineno - 1}: not JSON ({error.msg}).") from error
    if not records or not all(isinstance(record, dict) for record in records.values()):
        raise SpectroError(f'{path} should hold an object a clip, such as {{"file": "a.wav", "label": "dog"}}.')
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)
