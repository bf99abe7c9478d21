"""AudioSet's segment lists, whose clips are named after a video and whose labels are machine ids."""

from pathlib import Path

import pandas as pd

from ..errors import SpectroError, listing
from .columns import plain_name
from .paths import FileFinder
from .tables import read_rows

CLASS_TABLE = "class_labels_indices.csv"
_VIDEO_ID_LENGTH = 11


def is_segment_list(table: pd.DataFrame) -> bool:
    return [plain_name(column) for column in table] == ["ytid", "startseconds", "endseconds", "positivelabels"]


def read_segments(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """File names and label lists. Downloaders save ID.wav or YID.wav, at times with the times after the id."""
    finder = FileFinder(path.parent)
    names = _class_names(path, finder)
    files: dict[str, str] = {}
    for file in finder.audio_files:
        for stem in (file.stem, file.stem.removeprefix("Y")):
            files.setdefault(stem[:_VIDEO_ID_LENGTH], file.relative_to(finder.root).as_posix())
    videos = table.iloc[:, 0]
    ids = table.iloc[:, 3].map(lambda cell: [part.strip() for part in cell.split(",") if part.strip()])
    if unknown := sorted({label for labels in ids for label in labels} - set(names)):
        raise SpectroError(f"{path} uses labels that {CLASS_TABLE} lacks: {listing(unknown)}.")
    return pd.DataFrame(
        {
            "file": videos.map(lambda video: files.get(video, f"{video}.wav")),
            "label": ids.map(lambda labels: [names[label] for label in labels]),
            "group": videos,
        }
    )


def _class_names(path: Path, finder: FileFinder) -> dict[str, str]:
    for folder in (finder.folder, finder.root):
        if (folder / CLASS_TABLE).is_file():
            return {cells[1]: cells[2] for _, cells in read_rows(folder / CLASS_TABLE) if len(cells) > 2}
    raise SpectroError(f"{path} is an AudioSet segment list. Put AudioSet's {CLASS_TABLE} beside it.")
