"""Annotated recordings as clips: one for each mark, and background from between them."""

from collections import Counter
from collections.abc import Mapping

import pandas as pd

from ...console import say
from ...errors import SpectroError, join_names
from ..annotations.marks import BACKGROUND, Annotations, Mark, background_marks
from ..entries.file_tree import AudioFile
from ..entries.listing import Entries
from ..entries.usage import Usage


def entries_of_marks(by_file: Mapping[str, Annotations], usage: Usage, *, origin: str) -> Entries:
    marks = [
        mark._replace(row=f"{mark.row} of {name}")
        for name, annotations in by_file.items()
        for mark in annotations.marks
    ]
    if not any(mark.label for mark in marks):
        fault = "has no label on any mark" if marks else "marks nothing"
        raise SpectroError(f"{origin}: {join_names(by_file, 3)} {fault}. Label some marks, or check --label_column.")
    usage.leave_out("marks with no label", (f"row {mark.row}" for mark in marks if mark.label == ""))
    files_of = Counter(recording for one in by_file.values() for recording in {mark.recording for mark in one.marks})
    if several := [recording.name for recording, count in sorted(files_of.items()) if count > 1]:
        say(f"Several files have marks in {join_names(several, 4)}; all of them count.")
    usage.use_files("marks", by_file)
    for annotations in by_file.values():
        usage.use_columns("label", annotations.label_columns)
        usage.see_columns(annotations.other_columns)

    # Raven repeats a selection for each of its views.
    marks = list({(*mark[:3], str(mark.label)): mark for mark in marks}.values())
    checked = [recording for annotations in by_file.values() for recording in annotations.checked]
    # Where marks say no to every class, those are the negatives.
    has_negatives = any(mark.label == [] for mark in marks)
    background = [] if has_negatives else background_marks(marks, checked)
    label_columns = list(dict.fromkeys(name for one in by_file.values() for name in one.label_columns))
    rows = _rows([mark for mark in marks if mark.label != ""] + background)
    return Entries(origin, rows, label_columns=label_columns)


def with_background(entries: Entries, usage: Usage) -> Entries:
    """Cuts of one class can only be learnt against the rest of their recordings."""
    rows = entries.rows
    if not {"start", "label"} <= set(rows) or rows["start"].isna().any() or rows["label"].map(str).nunique() > 1:
        return entries
    marks = [Mark(AudioFile(row.file, row.audio), row.start, row.end, row.label) for row in rows.itertuples()]
    if not marks[0].label or not len(background := _rows(background_marks(marks, []))):
        return entries
    of_recordings = rows.drop(columns=["row", "file", "start", "end", "label"]).drop_duplicates("audio")
    entries.rows = pd.concat([rows, background.merge(of_recordings, on="audio")], ignore_index=True)
    usage.use_files(f"class {BACKGROUND}", ["the stretches between the cuts"])
    return entries


def _rows(marks: list[Mark]) -> pd.DataFrame:
    rows = [(mark.row, *mark.recording, mark.start, mark.end, mark.label) for mark in marks]
    return pd.DataFrame(rows, columns=["row", "file", "audio", "start", "end", "label"]).astype({"label": object})
