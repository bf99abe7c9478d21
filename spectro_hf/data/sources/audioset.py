"""AudioSet's segment lists, whose clips are named after a video and whose labels are machine ids."""

import posixpath
from pathlib import PurePosixPath

import pandas as pd

from ...errors import SpectroError, join_names
from ..entries.paths import FileFinder
from ..tables.columns import plain_name
from ..tables.text import read_rows

CLASS_TABLE = "class_labels_indices.csv"
_VIDEO_ID_LENGTH = 11


def is_segment_list(table: pd.DataFrame) -> bool:
    return [plain_name(column) for column in table] == ["ytid", "startseconds", "endseconds", "positivelabels"]


def read_segments(table: pd.DataFrame, name: str, finder: FileFinder) -> pd.DataFrame:
    """File names and label lists. Downloaders save ID.wav or YID.wav, at times with the times after the id."""
    path, names = finder.tree.shown(name), _class_names(name, finder)
    files: dict[str, str] = {}
    for file in finder.audio:
        stem = PurePosixPath(file.name).stem
        for video in (stem, stem.removeprefix("Y")):
            files.setdefault(video[:_VIDEO_ID_LENGTH], file.name)
    videos = table.iloc[:, 0]
    ids = table.iloc[:, 3].map(lambda cell: [part.strip() for part in cell.split(",") if part.strip()])
    if unknown := sorted({label for labels in ids for label in labels} - set(names)):
        raise SpectroError(f"{path} uses labels that {CLASS_TABLE} lacks: {join_names(unknown)}.")
    return pd.DataFrame(
        {
            "file": videos.map(lambda video: files.get(video, f"{video}.wav")),
            "label": ids.map(lambda labels: [names[label] for label in labels]),
            "group": videos,
        }
    )


def _class_names(name: str, finder: FileFinder) -> dict[str, str]:
    for place in (posixpath.join(posixpath.dirname(name), CLASS_TABLE), CLASS_TABLE):
        if path := finder.tree.files.get(place):
            return {cells[1]: cells[2] for _, cells in read_rows(path) if len(cells) > 2}
    raise SpectroError(
        f"{finder.tree.shown(name)} is an AudioSet segment list. Put AudioSet's {CLASS_TABLE} beside it."
    )
