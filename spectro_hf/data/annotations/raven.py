"""Raven's selection tables."""

import pandas as pd

from ...errors import SpectroError, join_names
from ..entries.file_tree import AudioFile
from ..entries.paths import FileFinder
from ..tables.columns import named, plain_name
from ..tables.files import table_of
from ..tables.label_columns import LabelColumns, label_cells, label_columns
from ..tables.text import NumberedRows
from ..tables.times import read_seconds
from .marks import Annotations, Mark, read_span

_PLACE_COLUMNS = ("begintimes", "endtimes", "fileoffsets", "beginpath", "beginfile", "endpath", "endfile")


def raven_header(rows: NumberedRows) -> int | None:
    """Which of the rows is a selection table's header."""
    for at, (_, cells) in enumerate(rows[:20]):
        names = set(map(plain_name, cells))
        if "begintimes" in names and names & {"selection", "fileoffsets"}:
            return at
    return None


def read_raven(rows: NumberedRows, name: str, finder: FileFinder, label_column: str | None) -> Annotations:
    origin = finder.tree.shown(name)
    table = table_of(rows[raven_header(rows) :], origin, lambda _: False)
    if table.empty:
        return Annotations([], [finder.recording_named_like(name)], [])
    chosen = _label_columns(table, label_column, origin)
    places = table.rename(columns=plain_name).loc[:, lambda frame: ~frame.columns.duplicated()]
    places = places.reindex(columns=_PLACE_COLUMNS, fill_value="")
    first_files, last_files = (
        places[f"{edge}path"].mask(lambda path: path == "", places[f"{edge}file"]) for edge in ("begin", "end")
    )
    if first_files[first_files != ""].nunique() > 1 and not places["fileoffsets"].all():
        raise SpectroError(f"{origin} spans several files. Add Raven's File Offset (s) measurement and save it again.")
    recordings = finder.recordings(sorted({*first_files, *last_files} - {""}), beside=name)
    if not first_files.all():
        recordings[""] = finder.recording_named_like(name)
    marks = []
    cells = zip(places.itertuples(), first_files, last_files, label_cells(table, chosen, origin))
    for row, first, last, label in cells:
        where = f"{origin}, row {row.Index}"
        start, end = read_span(row.begintimes, row.endtimes, where)
        if row.fileoffsets:  # In a table over several files, Begin Time runs on through all of them.
            shift = read_seconds(row.fileoffsets, where) - read_seconds(row.begintimes, where)
            start, end = round(max(start + shift, 0), 6), round(end + shift, 6)
        pieces = _pieces(recordings[first], recordings[last or first], start, end, where)
        marks += [Mark(*piece, label, str(row.Index)) for piece in pieces]
    unused = [
        column
        for column in table
        if column not in chosen.names and plain_name(column) not in (*_PLACE_COLUMNS, "selection", "view")
    ]
    return Annotations(marks, [], chosen.names, unused)


def _label_columns(table: pd.DataFrame, name: str | None, origin: str) -> LabelColumns:
    if name is not None:
        return label_columns(table, name, taken=(), origin=origin)
    header = list(table)
    filled = [column for column in header if table[column].any()]
    species = [column for column in filled if plain_name(column) in ("commonname", "speciescode")]
    if len(candidates := named(filled, "label") or species[:1]) != 1:
        raise SpectroError(
            f"{origin}: the label could be in {join_names(candidates or header, 30)}. Choose with --label_column."
        )
    return LabelColumns(candidates)


def _pieces(
    first: AudioFile, last: AudioFile, start: float, end: float, where: str
) -> list[tuple[AudioFile, float, float]]:
    """A box that runs on into the next file is a mark in each."""
    if first == last or not (before := first.header()) or not (after := last.header()):
        return [(first, start, end)]
    if (rest := round(end - before.seconds, 6)) > after.seconds + 0.05:
        raise SpectroError(f"{where}: the box spans more files than {first.name} and {last.name}. Draw one in each.")
    return [
        piece for piece in ((first, start, min(before.seconds, end)), (last, 0.0, rest)) if piece[2] - piece[1] > 1e-3
    ]
