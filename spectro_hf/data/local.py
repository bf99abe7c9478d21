"""Tables and folders on disk, as listings."""

import os
from pathlib import Path, PurePosixPath

import pandas as pd
from datasets import Dataset

from ..audio.formats import is_audio_name
from ..errors import SpectroError, listing
from .annotations import is_annotation_file, read_annotations
from .audioset import CLASS_TABLE, is_segment_list, read_segments
from .columns import named, path_column
from .folders import class_level, describe_folders, split_name
from .listing import Listing
from .options import DataOptions
from .paths import METADATA_FOLDERS, FileFinder
from .tables import TABLE_SUFFIXES, cell_text, read_table


def list_table(path: Path, options: DataOptions) -> Listing:
    if is_annotation_file(path):
        return _list_annotations(path.parent, [path], FileFinder(path.parent).audio_files, options)
    table = read_table(path)
    if is_segment_list(table):
        table = read_segments(table, path)
    return list_named_files(table, path.parent, options, origin=str(path))


def list_named_files(table: pd.DataFrame, folder: Path, options: DataOptions, *, origin: str) -> Listing:
    """A table whose audio column holds paths, relative to `folder`."""
    column = path_column(table, options.audio_column, origin=origin)
    names = table[column].map(lambda cell: cell_text(cell.get("path") if isinstance(cell, dict) else cell))
    if len(unnamed := names.index[names == ""]):
        raise SpectroError(f"{origin}, row {listing(unnamed)}: no file in '{column}'. Fill in or remove the row.")
    finder = FileFinder(folder)
    paths = [finder.find(name) for name in names]
    files = [
        Path(path).relative_to(finder.root).as_posix() if path.startswith(f"{finder.root}{os.sep}") else path
        for path in paths
    ]
    parents = [PurePosixPath(file).parent.name for file in files]
    return Listing(
        origin,
        table,
        files,
        Dataset.from_dict({"audio": paths}),
        audio_columns=[column],
        fallback_labels=parents if all(parents) and len(set(parents)) > 1 else None,
    )


def list_folder(root: Path, files: list[Path], options: DataOptions) -> Listing:
    """A folder's label tables if it has any, else its class folders."""
    audio = [path for path in files if is_audio_name(path.name)]
    tables = _label_tables(root, files, has_class_folders=len({path.parent for path in audio}) > 1)
    if len(tables) == 1:
        return list_table(tables[0], options)
    if tables:
        return _list_split_tables(root, tables, options)
    if annotations := [path for path in files if is_annotation_file(path)]:
        return _list_annotations(root, annotations, audio, options)
    if not audio:
        raise SpectroError(f"{root} holds no audio files, Parquet or label table.")
    table = describe_folders(audio, root)
    if options.label_column is None:
        table["label"] = table[class_level(table, origin=str(root), taken=options.group_column)]
    paths = Dataset.from_dict({"audio": [str(path.absolute()) for path in audio]})
    return Listing(str(root), table, list(table["file"]), paths, audio_columns=["file"])


def _list_annotations(root: Path, tables: list[Path], audio: list[Path], options: DataOptions) -> Listing:
    table = read_annotations(tables, audio, options.label_column)
    table = table.rename(columns={"label": options.label_column or "label"})
    places = describe_folders(
        [Path(file) for file in table["file"]], Path(os.path.commonpath([root.absolute(), *table["file"]]))
    )
    table = table.assign(**{role: list(places[role]) for role in ("split", "fold") if role in places})
    return list_named_files(table, root, options, origin=str(root))


def _label_tables(root: Path, files: list[Path], *, has_class_folders: bool) -> list[Path]:
    """Tables that are surely labels, else any beside the audio. Notes beside class folders are not labels."""
    tables = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES and path.name != CLASS_TABLE]
    delimited = [path for path in tables if path.suffix.lower() not in (".txt", ".json")]
    delimited = [path for path in delimited if not path.name.endswith((".windows.csv", ".events.csv"))]  # From detect.
    for found in (
        [path for path in delimited if path.stem.lower() in ("metadata", "esc50", "urbansound8k")],
        [path for path in tables if path.parent == root and path.stem.lower() == "meta"],
        [path for path in delimited if path.parent == root and path.stem.lower() in ("labels", "annotations")],
        [path for path in delimited if path.parent.name.lower() in METADATA_FOLDERS],
        [path for path in delimited if path.parent == root and not has_class_folders],
    ):
        if found:
            return found
    return []


def _list_split_tables(root: Path, paths: list[Path], options: DataOptions) -> Listing:
    """Several tables, each named after its split (train.csv) or lying in its folder (train/metadata.csv)."""
    places = [split_name(path.relative_to(root).as_posix()) for path in paths]
    if not all(places) and len({path.parent for path in paths}) < len(paths):
        raise SpectroError(f"{root} holds several tables: {listing(paths)}. Give the right one as --dataset.")
    parts = [list_table(path, options) for path in paths]
    tables = []
    for part, path, place in zip(parts, paths, places):
        table = part.table.drop(columns=part.audio_columns)
        table.index = [f"{number} of {path.relative_to(root)}" for number in table.index]
        tables.append(table.assign(split=place) if all(places) and not named(list(table), "split") else table)
    audio = [path for part in parts for path in part.audio["audio"][:]]
    files = [Path(os.path.relpath(path, root)).as_posix() for path in audio]
    parents = [name for part in parts for name in part.fallback_labels or []]
    fallback = parents if len(parents) == len(files) else None
    return Listing(str(root), pd.concat(tables), files, Dataset.from_dict({"audio": audio}), fallback_labels=fallback)
