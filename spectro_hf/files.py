"""Hashing, reading and writing single files."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128

from .errors import SpectroError

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?$)[=+\-@\t\r]")


def stable_hash(*parts: object) -> str:
    """A hash of JSON-like values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: object) -> None:
    with new_file(path, overwrite=True) as unfinished:
        unfinished.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def csv_text(table: "pd.DataFrame", *, header: bool = True) -> str:
    text_columns = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{name: table[name].map(spreadsheet_text) for name in text_columns})
    return safe.round(6).to_csv(index=False, header=header, float_format="%.12g", lineterminator="\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    path.write_text(csv_text(table), encoding="utf-8", newline="")


@contextmanager
def new_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once it is written."""
    if path.exists() and not overwrite:
        raise SpectroError(f"{path} exists. Choose another --output, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.part")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
