"""Audacity's labels, and other lists of start, end and label that are named after their recording."""

from itertools import dropwhile

import pandas as pd

from ...errors import SpectroError
from ..entries.paths import FileFinder
from ..tables.label_columns import label_cells, label_columns
from ..tables.text import NumberedRows
from ..tables.times import is_time
from .marks import Annotations, Mark, read_span


def is_label_track(rows: NumberedRows) -> bool:
    marks = _mark_rows(rows)[:200]
    return 2 * sum(map(_has_times, marks)) > len(marks) and 2 * len(marks) >= min(len(rows), 200) - 4


def read_label_track(rows: NumberedRows, name: str, finder: FileFinder, label_column: str | None) -> Annotations:
    """One label is named `label`. More are column_3, column_4 and so on."""
    origin, recording, body = finder.tree.shown(name), finder.recording_named_like(name), _mark_rows(rows)
    width = max((max(at for at, cell in enumerate(cells) if cell) + 1 for _, cells in body), default=0)
    if width <= 3 and (label_column or "label").lower() in ("label", "column_3"):  # The usual file, without pandas.
        labels, chosen, others = [[*cells, "", ""][2] for _, cells in body], ["label"], []
    else:
        names = ["label"] if width <= 3 else [f"column_{at + 1}" for at in range(2, width)]
        cells = [[*cells, *[""] * max(width, 3)][2 : max(width, 3)] for _, cells in body]
        table = pd.DataFrame(cells, index=[number for number, _ in body], columns=names, dtype=object)
        columns = label_columns(table, label_column, taken=(), origin=origin)
        if not columns.names:
            raise SpectroError(f"{origin}: the label could be in {', '.join(names)}. Choose with --label_column.")
        labels, chosen = list(label_cells(table, columns, origin)), columns.names
        others = [name for name in names if name not in chosen]
    marks = [
        Mark(recording, *read_span(cells[0], [*cells, ""][1], f"{origin}, row {number}"), label, str(number))
        for (number, cells), label in zip(body, labels)
    ]
    return Annotations(marks, [recording], chosen if marks else [], others)


def _has_times(row: tuple[int, list[str]]) -> bool:
    return len(row[1]) > 1 and is_time(row[1][0]) and is_time(row[1][1])


def _mark_rows(rows: NumberedRows) -> NumberedRows:
    """Without a title or header. A line that starts with a backslash holds the frequencies of the label above it."""
    is_above = lambda row: len(row[1]) < 2 or not any(map(is_time, row[1][:2]))  # noqa: E731
    return [row for row in dropwhile(is_above, rows) if row[1][0] != "\\"]
