"""The columns that cut clips from long recordings, and the times in them."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import SpectroError, join_names
from ..options import DataOptions
from .columns import named, plain_name, requested, words_of
from .text import cell_text

_ROLE_WORDS = {
    "start": {"start", "begin", "beg", "onset", "from"},
    "end": {"end", "stop", "finish", "to", "until"},
    "offset": {"offset"},
    "duration": {"duration", "dur", "length", "len"},
}
# In order of preference. None: by each file's rate.
_UNITS: dict[str, float | None] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("sample", "samples", "samp", "frame", "frames"), None),
}
_FILLERS = {"time", "t", "in"}
_VOCABULARY = sorted({*_UNITS, *_FILLERS, "max"}.union(*_ROLE_WORDS.values()), key=len, reverse=True)
_NOT_TIMES = {"f", "freq", "frequency", "hz", "khz", "date", "datetime", "utc", "year", "month", "day", "hour"}
# Beside these columns, start and end may only say where a clip that is already cut came from.
_SOURCE_ID_COLUMNS = {"fsid", "ytid", "videoid", "youtubeid"}
_TIME = re.compile(r"(\d+:){0,2}(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*s?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([,.' \u00a0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_PROBED_ROWS = 40
_WAY_OUT = (
    "Name them with --start_column and --end_column (the same one for instants) or --duration_column, "
    "or pass --start_column none."
)
POINT_SECONDS = 1.0  # A point label marks an instant; this much around it is taken.


class Header(NamedTuple):
    seconds: float
    rate: int


HeaderOf = Callable[[int], Header | None]  # By a row's position; None if its audio cannot be read.


@dataclass(frozen=True)
class Cuts:
    columns: list[str]  # The start, and the end or duration.
    times: np.ndarray | None  # Start and end in seconds, (rows, 2); None if the clips are already cut.


class _TimeName(NamedTuple):
    role: str
    unit: str
    rest: frozenset[str]  # The words that say neither.


def read_seconds(text: str, where: str) -> float:
    """A time as seconds or h:mm:ss, with a decimal point or comma; NaN for an empty cell."""
    if not text:
        return float("nan")
    if not _TIME.fullmatch(text):
        if not _THOUSANDS.fullmatch(text):
            raise SpectroError(f"{where}: '{text}' is not a time. Write seconds (12.5) or 1:02:12.5.")
        text = _without_thousands(text)
    parts = text.rstrip("s ").replace(",", ".").split(":")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))


def is_time(text: str) -> bool:
    return bool(_TIME.fullmatch(text) or _THOUSANDS.fullmatch(text))


def has_start_column(columns: Sequence[str]) -> bool:
    return any((name := _time_name(column)) and name.role in ("start", "offset") for column in columns)


def find_cuts(
    table: pd.DataFrame,
    files: Sequence[str],
    header_of: HeaderOf,
    options: DataOptions,
    *,
    taken: Collection[str],
    origin: str,
) -> Cuts | None:
    """The cuts that the flags, the columns' names or their values show. What is unclear raises a question."""
    if (options.start_column or "").lower() == "none":
        return None
    free = [column for column in table if column not in taken]
    given = {
        role: requested(list(table), name, flag=f"{role}_column", origin=origin)
        for role in ("start", "end", "duration")
        if (name := getattr(options, f"{role}_column")) is not None
    }
    names = {column: name for column in free if column not in given.values() and (name := _time_name(column))}
    names = {column: name for column, name in names.items() if _holds_times(table[column], column)}

    def best(*roles: str) -> str | None:
        return _best_named({column: name for column, name in names.items() if name.role in roles}, origin)

    start = given.get("start") or best("start")
    end = given.get("end") or (None if "duration" in given else best("end") or (start and best("offset")))
    duration = None if end else given.get("duration") or best("duration")
    start = start or best("offset")
    stop, is_repeated = end or duration, len(set(files)) < len(files)
    if not start or not stop:
        lone = start or end or given.get("duration")
        if lone and (given or is_repeated or not names[lone].rest) and (given or not _has_source_ids(free)):
            lacking = "end or duration" if start else "start"
            raise SpectroError(f"{origin} has '{lone}' but no {lacking}. {_WAY_OUT}")
        return _cuts_by_values(table[free], files, header_of, origin)

    if start == end:  # Instants.
        times = np.array([read_seconds(cell_text(cell), f"{origin}, row {row}") for row, cell in table[start].items()])
        times *= _UNITS[_unit(_words(start))] or _sample_seconds(header_of, len(table))
        return Cuts([start], np.stack([np.maximum(times - POINT_SECONDS / 2, 0), times + POINT_SECONDS / 2], axis=1))
    is_plain = bool(given) or not (names[start].rest or names[stop].rest or _has_source_ids(free))
    times = _read_times(table[[start, stop]], header_of, origin, is_duration=not end)
    if not is_plain and not is_repeated and not _fit_in_files(times, header_of, share=0.5):
        return Cuts([start, stop], None)
    is_given = (table[[start, stop]].map(cell_text) != "").any(axis=1).to_numpy()
    if len(wrong := table.index[is_given & ~(times[:, 0] < times[:, 1])]):
        raise SpectroError(f"{origin}, row {join_names(wrong)}: the end must follow a start, or both be empty.")
    return Cuts([start, stop], times)


def _has_source_ids(columns: Sequence[str]) -> bool:
    return bool(_SOURCE_ID_COLUMNS.intersection(map(plain_name, columns)))


def _words(column: str) -> list[str]:
    """With words that are written as one, such as tmin and startms, apart."""
    pattern = "|".join(_VOCABULARY)
    return [
        part
        for word in words_of(column)
        for part in (re.findall(pattern, word) if re.fullmatch(f"({pattern}){{1,4}}", word) else [word])
    ]


def _time_name(column: str) -> _TimeName | None:
    words = _words(column)
    if _NOT_TIMES.intersection(words):
        return None
    role = next((role for role, own in _ROLE_WORDS.items() if own.intersection(words)), None)
    if role is None and {"t", "time"}.intersection(words):
        role = "start" if "min" in words else "end" if "max" in words else None
        words = [word for word in words if word not in ("min", "max")]
    if role is None:
        return None
    return _TimeName(role, _unit(words), frozenset(words) - _ROLE_WORDS[role] - _FILLERS - set(_UNITS))


def _unit(words: list[str]) -> str:
    return next((word for word in reversed(words) if word in _UNITS), "s")


def _holds_times(column: pd.Series, name: str) -> bool:
    """The usual names count whatever they hold, so that a typing error in them is pointed out."""
    cells = [text for text in column.head(200).map(cell_text) if text]
    meaning = _time_name(name)
    is_bare = meaning and meaning.role != "duration" and not meaning.rest and any(cell[0].isdigit() for cell in cells)
    is_usual = bool(is_bare or named([name], "start") or named([name], "end"))
    return is_usual or 2 * sum(map(is_time, cells)) > len(cells)


def _best_named(names: dict[str, _TimeName], origin: str) -> str | None:
    def rank(column: str) -> tuple[int, int]:
        return len(names[column].rest), list(_UNITS.values()).index(_UNITS[names[column].unit])

    best = [column for column in names if rank(column) == min(map(rank, names))]
    if len(best) > 1:
        raise SpectroError(f"{origin}: the times could be in {join_names(best)}. {_WAY_OUT}")
    return best[0] if best else None


def _cuts_by_values(table: pd.DataFrame, files: Sequence[str], header_of: HeaderOf, origin: str) -> Cuts | None:
    """Times under no name that we know: neighbouring numbers that rise and fit in the files."""
    cells = table[[name for name in table if not _NOT_TIMES.intersection(words_of(name))]]
    cells = cells[[name for name in cells if all(is_time(cell_text(cell)) for cell in cells[name].head(200))]]
    cells = cells[
        [name for name in cells if not named([name], "label") and all(is_time(cell_text(c)) for c in cells[name])]
    ]
    is_repeated = len(set(files)) < len(files)
    for pair in pairwise(table):
        if set(pair) <= set(cells):
            times = _read_times(table[list(pair)], lambda _: None, origin, is_duration=False, unit="s")
            could_be_times = (is_repeated or (times % 1).any()) and (times[:, 0] < times[:, 1]).all()
            if could_be_times and _fit_in_files(times, header_of, share=0.99):
                if all(name.startswith("column_") for name in pair):
                    return Cuts(list(pair), times)
                raise SpectroError(f"{origin}: {pair[0]} and {pair[1]} look like times. {_WAY_OUT}")
    if is_repeated:
        by_file = cells.map(cell_text).groupby(np.asarray(files))
        for name in cells:
            is_named = bool({"time", "timestamp", "position", "t", *_UNITS}.intersection(words_of(name)))
            if is_named and by_file[name].nunique().max() > 1:
                raise SpectroError(f"{origin} gives a file several rows, and '{name}' looks like a time. {_WAY_OUT}")
    return None


def _fit_in_files(times: np.ndarray, header_of: HeaderOf, *, share: float) -> bool:
    """Whether the times lie within their files, and no file is exactly the stretch of a recording that they name."""
    later = np.flatnonzero(times[:, 0] > 0)
    rows = later if len(later) else np.flatnonzero(times[:, 1] > 0)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, min(_PROBED_ROWS, len(rows))).astype(int))]
    probed = np.array([(*times[row], header.seconds) for row in rows if (header := header_of(int(row)))])
    if not len(probed):
        return False
    start, end, seconds = probed.T
    fits = end <= seconds + 0.05
    return fits.mean() > share and not (~fits & (np.abs(end - start - seconds) < 0.05)).any()


def _read_times(
    table: pd.DataFrame, header_of: HeaderOf, origin: str, *, is_duration: bool, unit: str | None = None
) -> np.ndarray:
    cells = table.map(cell_text)
    units = [unit or (name.unit if (name := _time_name(column)) else _unit(_words(column))) for column in cells]
    if units[0].startswith("frame"):
        raise SpectroError(
            f"{origin}: '{cells.columns[0]}' counts frames of unknown length. If they are samples, put 'sample' in "
            "the columns' names; else give seconds, or pass --start_column none."
        )

    def seconds(texts: pd.DataFrame) -> np.ndarray:
        start, stop = (
            np.array([read_seconds(text, f"{origin}, row {row}") for row, text in texts[name].items()])
            * (_UNITS[unit] or _sample_seconds(header_of, len(texts)))
            for name, unit in zip(texts, units)
        )
        return np.stack([start, start + stop if is_duration else stop], axis=1)

    # "1,000" is a thousand in whole units such as milliseconds, and where a decimal would leave a clip no length.
    times, is_grouped = seconds(cells), cells.map(lambda text: bool(_THOUSANDS.fullmatch(text))).to_numpy()
    has_comma = cells.map(lambda text: "," in text).to_numpy()
    could_all_be = (is_grouped | ~cells.map(lambda text: "," in text or len(text.partition(".")[0]) > 3)).all(axis=None)
    if is_grouped.any() and could_all_be:
        is_whole = _UNITS[units[0]] != 1 and _UNITS[units[0]] != 60 and (has_comma & is_grouped).any()
        lengths = (times[:, 1] - times[:, 0])[is_grouped.any(axis=1)]
        if is_whole or np.median(lengths) < 0.01 or (has_comma.any() and lengths.min() < 0):
            return seconds(cells.map(lambda text: _without_thousands(text) if _THOUSANDS.fullmatch(text) else text))
    return times


def _sample_seconds(header_of: HeaderOf, rows: int) -> np.ndarray:
    """An unreadable file's row gets any rate, since it is reported as unreadable."""
    return np.array([1 / header.rate if (header := header_of(row)) else 1.0 for row in range(rows)])


def _without_thousands(text: str) -> str:
    return text.replace(re.search(r"\D", text)[0], "")  # type: ignore[index]
