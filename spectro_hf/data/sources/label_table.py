"""A table with a row a clip, which names its audio by path."""

import pandas as pd

from ...errors import SpectroError, join_names
from ..entries.file_tree import AudioFile
from ..entries.listing import Listing
from ..entries.paths import FileFinder
from ..options import DataOptions
from ..tables.columns import path_column
from ..tables.text import cell_text


def list_table(table: pd.DataFrame, finder: FileFinder, options: DataOptions, *, name: str, origin: str) -> Listing:
    """`name` is where the table lies in the finder's tree."""
    if table.empty:
        raise SpectroError(f"{origin} has no rows. Expected a header, then a line a clip with its file and label.")
    column = path_column(table, options.audio_column, finder.exists, origin=origin)
    names = table[column].map(lambda cell: cell_text(cell.get("path") if isinstance(cell, dict) else cell))
    if len(unnamed := names.index[names == ""]):
        raise SpectroError(f"{origin}, row {join_names(unnamed)}: no file in '{column}'. Fill in or remove the row.")
    found = finder.find_all(list(names), beside=name)
    return list_files(table, [found[name] for name in names], origin=origin, audio_column=column)


def list_files(table: pd.DataFrame, files: list[AudioFile], *, origin: str, audio_column: str) -> Listing:
    names, paths = [file.name for file in files], [file.path for file in files]
    return Listing(origin, table, names, paths, lambda row: files[row].header(), [audio_column])
