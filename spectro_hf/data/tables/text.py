"""Delimited text and spreadsheets as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
from charset_normalizer import from_bytes

from ...audio.formats import is_audio_name
from ...errors import SpectroError
from .columns import KNOWN_NAMES, plain_name

SHEET_SUFFIXES = (".xlsx", ".xlsm")
NumberedRows = list[tuple[int, list[str]]]


class TableError(SpectroError):
    """A file that cannot be read as a table at all."""


def read_text(path: Path) -> str:
    readings = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    # Windows-1252 takes any bytes, and on a short text can outscore valid UTF-8.
    text = next((one for one in readings if one.encoding == "utf_8" and "\0" not in str(one)), readings.best())
    if text is None:
        raise TableError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(text).lstrip("\ufeff")


def read_rows(path: Path) -> NumberedRows:
    """The rows of a sheet or a delimited text that hold anything, with their cells as stripped text."""
    if path.suffix.lower() in SHEET_SUFFIXES:
        return _sheet_rows(path)
    text = read_text(path)
    if re.search(r"^[\d.,]+\t[\d.,]+(\t|\r?$)", text[:2000], re.MULTILINE):  # Times, whose commas may be decimal.
        return _split(text, "\t")
    delimiter = max("\t,;|", key=lambda candidate: _plausibility(_split(text[:100_000], candidate)))
    rows = _split(text, delimiter)
    return _split_at_spaces(rows) if all(len(cells) == 1 for _, cells in rows) else rows


def cell_text(value: Any) -> str:
    """A cell as text, with 3.0 as "3": spreadsheets and pandas turn whole numbers into floats."""
    if value is None or value is pd.NA or (isinstance(value, float) and value != value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def shape_of(cell: str) -> str:
    """The same for cells that differ only in their letters and digits, as a0001 and b0417 do."""
    return re.sub(r"[^\W\d_]+", "a", re.sub(r"\d+", "0", cell))


def _split(text: str, delimiter: str) -> NumberedRows:
    """A quotation mark that would swallow the rows below it is taken as part of its cell."""
    lines, rows, at = io.StringIO(text, newline="").readlines(), [], 0
    while at < len(lines):
        line = lines[at].rstrip("\r\n")
        cells, count = _quoted_row(lines, at, delimiter) if '"' in line else (None, 1)
        cells = [cell.strip() for cell in cells or line.split(delimiter)]
        if any(cells):
            rows.append((at + 1, cells))
        at += count
    return rows


def _quoted_row(lines: list[str], at: int, delimiter: str) -> tuple[list[str] | None, int]:
    """The row that starts at a line, and how many lines it takes."""
    first = lines[at].split(delimiter)

    def is_a_row(line: str) -> bool:
        cells = line.split(delimiter)
        is_alike = shape_of(cells[0]) == shape_of(first[0]) and not cells[0].isalpha()
        return len(cells) >= len(first) > 1 and (is_alike or any(is_audio_name(cell.strip()) for cell in cells))

    def continued() -> Any:
        yield lines[at]
        for place in range(at + 1, min(at + 200, len(lines))):
            if is_a_row(lines[place]):
                break
            yield lines[place]
        raise csv.Error

    reader = csv.reader(continued(), delimiter=delimiter, skipinitialspace=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _split_at_spaces(rows: NumberedRows) -> NumberedRows:
    """Lists in Kaldi's style, `a.wav dog`, and marks in HTK's, `0.5 1.2 dog`."""
    tests: dict[int, Callable[[list[str]], bool]] = {
        1: lambda cells: len(cells) == 2 and is_audio_name(cells[0]),
        2: lambda cells: len(cells) == 3 and all(re.fullmatch(r"[\d.]+", cell) for cell in cells[:2]),
    }
    for splits, fits in tests.items():
        split = [(number, cells[0].split(maxsplit=splits)) for number, cells in rows]
        if 2 * sum(fits(cells) for _, cells in split) > len(split):
            return split
    return rows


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
        raise TableError(f"{path} is not an Excel workbook. Save it again as .xlsx or CSV.") from error
    filled = {
        name: [(at + 1, cells) for at, row in enumerate(sheet.to_numpy()) if any(cells := [*map(cell_text, row)])]
        for name, sheet in sheets.items()
    }
    with_files = [name for name, rows in filled.items() if _plausibility(rows)[0]]
    if len(with_files) > 1:
        raise TableError(f"{path} lists audio on several sheets ({', '.join(with_files)}). Put it on one.")
    return max(filled.values(), key=_plausibility)
