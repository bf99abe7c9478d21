"""What a file in a dataset's folder holds, by its content, whatever its name."""

import posixpath
import re
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from ...audio.formats import is_audio_name
from ...errors import SpectroError
from ..annotations.audacity import is_label_track, read_label_track
from ..annotations.label_studio import flat_export, read_regions, region_columns
from ..annotations.marks import Annotations
from ..annotations.raven import raven_header, read_raven
from ..annotations.textgrid import read_textgrid
from ..entries.paths import FileFinder
from ..options import DataOptions
from ..tables.columns import has_columns, named, words_of
from ..tables.files import JSON_SUFFIXES, TABLE_SUFFIXES, NamesFile, read_json_table, read_parquet_table, table_of
from ..tables.text import NumberedRows, cell_text, read_rows
from ..tables.times import has_start_column, is_time
from .audioset import is_segment_list, read_segments

LABEL_FILE_SUFFIXES = (*TABLE_SUFFIXES, ".textgrid")
# These can hold labels, and are not read.
_UNREAD_SUFFIXES = (
    *(".xls", ".ods", ".numbers", ".mat", ".arff", ".xml", ".eaf", ".svl", ".rttm", ".jams", ".hea", ".cls", ".label"),
    *(".phn", ".wrd", ".pkl", ".pickle", ".h5", ".hdf5", ".sqlite", ".feather", ".rds", ".rdata", ".gz"),
    *(".7z", ".rar"),
)
LABEL_WORDS = {
    "label",
    "labels",
    "annotation",
    "annotations",
    "metadata",
    "targets",
    "truth",
    "selections",
    "split",
    "splits",
}
_NEVER_DATA_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".html", ".md", ".py", ".ipynb", ".sh", ".r", ".m")
_PROSE = re.compile(
    r"readme|licen[cs]e|copying|credits|citation|changelog|attribution|submission|(md5|sha\d*|check)sum"
)


@dataclass
class LabelFile:
    """`table` names audio files; `sidecar` is about one recording; `other` is a table about something else."""

    kind: Literal["marks", "table", "sidecar", "other", "unread", "none"]
    table: pd.DataFrame | None = None
    annotations: Annotations | None = None


def read_label_file(name: str, finder: FileFinder, options: DataOptions, *, is_given: bool = False) -> LabelFile:
    """A file that `is_given` as --dataset must hold labels, so it is never passed over."""
    base = posixpath.basename(name).lower()
    path = finder.tree.root / name if is_given else finder.tree.files[name]
    if not is_given and _PROSE.search(base) and not finder.is_named_like_a_recording(name):
        return LabelFile("none")
    if base.endswith(".textgrid"):
        return LabelFile("marks", annotations=read_textgrid(path, name, finder, options.label_column))
    if not base.endswith((*TABLE_SUFFIXES, ".parquet")):
        is_named_so = bool(LABEL_WORDS.intersection(words_of(base))) and not base.endswith(_NEVER_DATA_SUFFIXES)
        return LabelFile("unread" if is_named_so or base.endswith(_UNREAD_SUFFIXES) else "none")
    if base.endswith(".parquet"):
        return _classify(read_parquet_table(path), name, finder, options, is_given=is_given)
    if base.endswith(JSON_SUFFIXES):
        return _classify(read_json_table(path, _names_file(finder)), name, finder, options, is_given=is_given)
    return _classify_rows(read_rows(path), name, finder, options, is_given=is_given)


def _names_file(finder: FileFinder) -> NamesFile:
    return lambda cell: is_audio_name(cell) or finder.exists(cell)


def _classify_rows(
    rows: NumberedRows, name: str, finder: FileFinder, options: DataOptions, *, is_given: bool
) -> LabelFile:
    if raven_header(rows) is not None:
        return LabelFile("marks", annotations=read_raven(rows, name, finder, options.label_column))
    is_text = name.lower().endswith((".txt", ".lab", ".ann"))
    headings = [cell for _, cells in rows[:10] if not any(map(is_time, cells)) for cell in cells]
    has_header = bool(named(headings, "start") or named(headings, "audio"))
    is_marks = is_label_track(rows) and (not has_header or (is_text and _has_three_columns(rows)))
    if is_marks or (is_text and not rows and not is_given):
        names_audio = is_marks and all(any(map(is_audio_name, cells)) for _, cells in rows[-3:])
        is_own = finder.is_named_like_a_recording(name)
        is_lost = (
            is_text and is_marks and not names_audio and not all(finder.exists(cells[0]) for _, cells in rows[-3:])
        )
        if is_own or is_lost:
            return LabelFile("marks", annotations=read_label_track(rows, name, finder, options.label_column))
    if is_text and not is_given and not has_header and not _names_audio([cells for _, cells in rows], finder):
        # Prose, unless it is a table about something else or lies beside a recording.
        is_table = len(rows) > 2 and len({len(cells) for _, cells in rows}) == 1 and len(rows[0][1]) > 1
        if finder.is_named_like_a_recording(name):
            return LabelFile("unread")
        if not is_table:
            return LabelFile("none")
    table = table_of(rows, finder.tree.shown(name), _names_file(finder))
    return _classify(table, name, finder, options, is_given=is_given)


def _has_three_columns(rows: NumberedRows) -> bool:
    return max(len(cells) for _, cells in rows) <= 3 and not any(named(cells, "audio") for _, cells in rows[:10])


def _classify(table: pd.DataFrame, name: str, finder: FileFinder, options: DataOptions, *, is_given: bool) -> LabelFile:
    if "embedding" in table and not is_given:  # What `embed` wrote.
        return LabelFile("none")
    if is_segment_list(table):
        return LabelFile("table", read_segments(table, name, finder))
    if (export := flat_export(table, finder)) is not None:
        table, regions = export, region_columns(export)
        if regions and (options.label_column is None or has_columns(regions, options.label_column)):
            return LabelFile(
                "marks", annotations=read_regions(table, name, finder, options.label_column, options.audio_column)
            )
        if table.empty:
            raise SpectroError(
                f"{finder.tree.shown(name)} holds no annotations. Annotate some tasks, and export again."
            )
    columns = list(table)
    has_files = bool(named(columns, "audio")) or bool(
        options.audio_column and has_columns(columns, options.audio_column)
    )
    has_files = has_files or any(table[column].head(200).map(is_audio_name).mean() > 0.5 for column in columns)
    if not has_files and finder.is_named_like_a_recording(name):
        if has_start_column(columns) or named(columns, "label") or options.start_column or table.empty or is_given:
            return LabelFile("sidecar", table)
        return LabelFile("unread")
    if has_files or is_given or _names_audio([list(map(cell_text, row)) for row in table.to_numpy()], finder):
        return LabelFile("table", table) if len(table) or is_given else LabelFile("none")
    if has_start_column(columns) and named(columns, "label") and len(table):
        finder.recording_named_like(name)  # It raises: marks with no recording.
    return LabelFile("other", table) if len(table) > 1 and len(columns) > 1 else LabelFile("none")


def _names_audio(rows: list[list[str]], finder: FileFinder) -> bool:
    """Whether a third of the rows name audio files, or the rows name half of those that are here."""
    names_file = _names_file(finder)
    found = [{cell for cell in cells if names_file(cell)} for cells in rows]
    count = min(sum(map(bool, found)), len(set().union(*found)))
    return count > 0 and (3 * sum(map(bool, found)) >= len(rows) <= 30 * count or 2 * count >= len(finder.audio))
