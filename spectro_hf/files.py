"""Writing results so that a crash or a full disk leaves earlier ones whole."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import SpectroError, listing

if TYPE_CHECKING:
    import pandas as pd

OVERWRITE_ADVICE = "Choose another --output_dir, or pass --overwrite_output_dir to replace them."
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?$)[=+\-@\t\r]")


def stable_hash(*parts: object) -> str:
    """A hash of JSON-like values that is the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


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


def refuse_overwrite(folder: Path, names: Iterable[str], way_out: str = OVERWRITE_ADVICE) -> None:
    """Raise if writing `names` into `folder` would replace something."""
    if folder.exists() and not folder.is_dir():
        raise SpectroError(f"--output_dir {folder} is a file. Give a folder.")
    if taken := [name for name in names if (folder / name).exists()]:
        raise SpectroError(f"{folder} already holds {listing(taken, 4)}. {way_out}")


@contextmanager
def staged(folder: Path, *, last: str, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, and move its files into `folder` once all are written.

    The file `last` goes first and arrives last, so its presence means that the rest belongs to it.
    Files named in `replaces` are removed even if the new set lacks them.
    """
    stage = folder / ".staging"
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir(parents=True)
    try:
        yield stage
        for name in (last, *replaces):
            (folder / name).unlink(missing_ok=True)
        written = [path.relative_to(stage) for path in stage.rglob("*") if path.is_file()]
        for relative in sorted(written, key=lambda path: str(path) == last):
            (folder / relative).parent.mkdir(exist_ok=True)
            (stage / relative).replace(folder / relative)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
