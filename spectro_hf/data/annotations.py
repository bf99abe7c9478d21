"""Long recordings with Raven selection tables or Audacity labels, as a table of clips."""

import re
from collections import defaultdict
from itertools import dropwhile
from pathlib import Path

import numpy as np
import pandas as pd

from ..audio.decoding import AudioError, open_audio
from ..audio.formats import AUDIO_SUFFIXES, is_audio_name
from ..console import say
from ..errors import SpectroError, listing
from .columns import named, plain_name, requested
from .tables import read_rows, read_seconds

BACKGROUND = "background"
POINT_SECONDS = 1.0  # A point label marks an instant; this much around it is taken.
CLEARANCE_SECONDS = 0.5  # Marks are drawn tight, so the sound may go on a little outside them.
Marks = list[tuple[Path, float, float, str]]


def is_annotation_file(path: Path) -> bool:
    if path.suffix.lower() != ".txt":
        return False
    with open(path, "rb") as file:
        head = file.read(2000).replace(b"\0", b"")
    is_raven = b"begin time" in head.lower() and b"selection" in head.lower()
    names_audio = any(suffix.encode() in head.lower() for suffix in AUDIO_SUFFIXES)  # Then it is a label table.
    return is_raven or (
        not names_audio and bool(re.search(rb'(?:\A\W{0,8}|[\r\n])"?\d[\d.,eE+-]*"?\t"?\d[\d.,eE+-]*"?\t', head))
    )


def read_annotations(tables: list[Path], files: list[Path], label_column: str | None) -> pd.DataFrame:
    """`file`, `start`, `end` and `label` for each mark, and for background clips from between the marks."""
    recordings = defaultdict(list)
    for path in files:
        if is_audio_name(path.name):
            recordings[path.stem.casefold()].append(path)
    marks: Marks = []
    seen: set[Path] = set()
    for table in tables:
        rows = read_rows(table, delimiter="\t")
        header = next((at for at, (_, cells) in enumerate(rows) if "begintimes" in map(plain_name, cells)), None)
        read = _audacity_marks(table, rows) if header is None else _raven_marks(table, rows[header:], label_column)
        own = [(_recording(table, name, recordings), start, end, label) for name, start, end, label in read]
        if again := {path for path, *_ in own} & seen:
            say(f"{table.name} adds to the marks that {listing(path.name for path in again)} has in another file.")
        seen |= {path for path, *_ in own}
        marks += dict.fromkeys(own)  # Raven repeats a selection for each of its views.
    if not marks:
        raise SpectroError(f"{listing(tables, 3)} marks nothing.")
    if len(tables) > 1 and (
        others := [path.name for paths in recordings.values() for path in paths if path not in seen]
    ):
        say(f"Leaving out recordings with no marks, which may just be unchecked: {listing(others, 5)}")
    clips = [(str(path.absolute()), *mark) for path, *mark in [*marks, *_background(marks)]]
    return pd.DataFrame(clips, columns=["file", "start", "end", "label"], dtype=object).drop_duplicates()


def _audacity_marks(table: Path, rows: list[tuple[int, list[str]]]) -> list[tuple[str | None, float, float, str]]:
    marks = dropwhile(lambda row: len(row[1]) < 2 or not re.search(r"\d", row[1][0]), rows)  # A title or a header.
    # A line that starts with a backslash holds the frequencies of the label above it.
    return [(None, *_mark(table, number, *[*cells, "", ""][:3])) for number, cells in marks if cells[0] != "\\"]


def _raven_marks(
    table: Path, rows: list[tuple[int, list[str]]], label_column: str | None
) -> list[tuple[str | None, float, float, str]]:
    header = rows[0][1]
    if label_column is not None:
        candidates = [requested(header, label_column, flag="label_column", origin=str(table))]
    else:
        candidates = (
            named(header, "label") or [name for name in header if plain_name(name) in ("commonname", "speciescode")][:1]
        )
    if len(candidates) != 1:
        raise SpectroError(
            f"{table}: the label could be in {listing(candidates or header, 30)}. Choose with --label_column."
        )
    marks = []
    for number, cells in rows[1:]:
        row = dict(zip(map(plain_name, header), [*cells, *[""] * len(header)]))
        start, end, label = _mark(
            table, number, row["begintimes"], row.get("endtimes", ""), row[plain_name(candidates[0])]
        )
        if row.get("fileoffsets"):  # In a table over several files, Begin Time runs on through all of them.
            offset = read_seconds(row["fileoffsets"], f"{table}, row {number}")
            start, end = offset, offset + end - start
        marks.append((row.get("beginpath") or row.get("beginfile"), start, end, label))
    if len({name for name, *_ in marks}) > 1 and "fileoffsets" not in map(plain_name, header):
        raise SpectroError(f"{table} spans several files. Add Raven's File Offset (s) measurement and save it again.")
    return marks


def _mark(table: Path, number: int, start_text: str, end_text: str, label: str) -> tuple[float, float, str]:
    start, end = (read_seconds(text, f"{table}, row {number}") for text in (start_text, end_text))
    if not label or not start <= end:
        fault = "the end must follow a start" if label else "no label"
        raise SpectroError(f"{table}, row {number}: {fault}. Mend or remove the row.")
    return (max(start - POINT_SECONDS / 2, 0), end + POINT_SECONDS / 2, label) if start == end else (start, end, label)


def _recording(table: Path, name: str | None, recordings: dict[str, list[Path]]) -> Path:
    """The file that the row names, else the one named as the table is: day1.wav for day1.Table.1.selections.txt."""
    stems = [Path(name.replace("\\", "/")).stem] if name else []
    stems += [table.name[: dot.start()] for dot in reversed(list(re.finditer(r"\.|[_ -]labels?\.txt$", table.name)))]
    for stem in stems:
        found = recordings.get(stem.casefold(), [])
        found = [path for path in found if path.parent == table.parent] or found
        if len(found) == 1:
            return found[0]
        if found:
            raise SpectroError(f"{table} could belong to {listing(found, 3)}. Keep one of them beside it.")
    raise SpectroError(f"{table} has no recording. Name it after one: {stems[-1]}.txt goes with {stems[-1]}.wav.")


def _background(marks: Marks) -> Marks:
    """Unmarked clips, as long as the marks are so that length gives nothing away, and twice the top class's count."""
    lengths = np.clip([end - start for _, start, end, _ in marks], 0.2, 10)
    by_file = defaultdict(list)
    for path, start, end, _ in marks:
        by_file[path].append((start, end))
    clips: Marks = []
    for path, spans in by_file.items():
        try:
            with open_audio(path) as stream:
                seconds = stream.seconds or 0
        except AudioError:
            continue  # Its marks will be listed as unreadable.
        free_from = 0.0
        for start, end in [*sorted(spans), (seconds + CLEARANCE_SECONDS, seconds)]:
            while (until := free_from + lengths[len(clips) % len(lengths)]) <= min(start - CLEARANCE_SECONDS, seconds):
                clips.append((path, round(free_from, 3), round(until, 3), BACKGROUND))
                free_from = until
            free_from = max(free_from, end + CLEARANCE_SECONDS)
    most = 2 * pd.Series([label for *_, label in marks]).value_counts().max()
    return [clips[at] for at in np.unique(np.linspace(0, len(clips) - 1, min(most, len(clips))).astype(int))]
