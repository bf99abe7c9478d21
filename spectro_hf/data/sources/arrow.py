"""`datasets` objects as listings. The audio stays where it is, and is never decoded by `datasets`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Audio, ClassLabel, Dataset, Features, concatenate_datasets

from ...errors import SpectroError, join_names
from ..entries.assembling import READ_BEFORE
from ..entries.file_tree import FileTree
from ..entries.joining import column_flags_for
from ..entries.listing import Entries, Listing, read_columns
from ..entries.path_columns import label_by_folder, labels_come_from_paths, with_path_columns, without_path_flags
from ..entries.paths import FileFinder
from ..entries.usage import Usage
from ..mapped import remapped
from ..options import DataOptions
from ..reading import header_of
from ..tables.columns import fold_name, named, requested, split_name
from .label_table import list_table
from .shards import holds_audio


def read_datasets(
    parts: Mapping[str, Dataset], options: DataOptions, usage: Usage, *, origin: str, folder: Path
) -> Entries:
    """Datasets by split name. Paths in them are relative to `folder`."""
    entries = read_listing(_list_datasets(parts, options, origin=origin, folder=folder), options, usage)
    entries.was_read_before = all(READ_BEFORE in part.info.description for part in parts.values())
    return entries


def read_listing(source: Listing, options: DataOptions, usage: Usage) -> Entries:
    own = column_flags_for(without_path_flags(options), list(source.table), strict=usage.is_one_source)
    usage.use_columns("audio", source.embedded_columns)
    entries = read_columns(source, own, usage, with_labels=not labels_come_from_paths(options))
    if "label" not in entries.rows and not labels_come_from_paths(options):
        label_by_folder(entries, list(source.table), usage)
    return with_path_columns(entries, options, usage, own_levels=False)


def _list_datasets(parts: Mapping[str, Dataset], options: DataOptions, *, origin: str, folder: Path) -> Listing:
    parts = {name: _undecoded(dataset) for name, dataset in parts.items() if len(dataset)}
    if not parts:
        raise SpectroError(f"{origin} has no rows.")
    first = next(iter(parts.values()))
    column = embedded_column(first.data.schema, options.audio_column, origin=origin)
    tables, files = [], []
    for name, dataset in parts.items():
        batches = remapped(dataset).with_format("arrow").iter(batch_size=256)
        for table, names in (describe_rows(batch, column, dataset.features) for batch in batches):
            tables.append(with_split(table, name) if len(parts) > 1 else table)
            files.extend(names)
    table = numbered(tables)
    if column is None:
        source = list_table(table, FileFinder(FileTree(folder)), options, name="", origin=origin)
    else:
        audio = concatenate_datasets([dataset.select_columns(column) for dataset in parts.values()])
        audio = audio if column == "audio" else audio.rename_column(column, "audio")
        source = Listing(origin, table, file_names(table, files), audio, lambda row: header_of(audio[row]["audio"]))
        source.embedded_columns = [column, *named(list(table), "audio")[:1]]
    if "file" in table and column is None and named(list(table), "audio")[0] == "audio":
        source.audio_columns.append("file")
        source.files = list(table["file"])
    source.class_names = class_names([dataset.features for dataset in parts.values()])
    return source


def embedded_column(schema: pa.Schema, name: str | None, *, origin: str) -> str | None:
    """The column that holds audio itself, or None when there are only paths."""
    embedded = [entry.name for entry in schema if holds_audio(entry.type)]
    if name is not None:
        column = requested(schema.names, name, flag="audio_column", origin=origin)
        return column if column in embedded else None
    if len(embedded) > 1 and "audio" not in embedded:
        raise SpectroError(f"{origin}: the audio could be in {join_names(embedded)}. Choose with --audio_column.")
    return next(iter(named(embedded, "audio") or embedded), None)


def describe_rows(batch: pa.Table, column: str | None, features: Features) -> tuple[pd.DataFrame, list[str | None]]:
    """A batch's light columns, with class numbers as names, and the paths stored with its audio."""
    light = [entry.name for entry in batch.schema if not holds_audio(entry.type) and entry.name != "pixel_values"]
    content = batch.select(light).to_pydict()
    for name, names in class_names([features]).items():
        content[name] = [_named(cell, names) for cell in content[name]]
    has_paths = column and pa.types.is_struct(kind := batch[column].type) and "path" in kind.names
    paths = pc.struct_field(batch[column], "path").to_pylist() if has_paths else [None] * len(batch)
    return pd.DataFrame(content, index=range(len(batch)), dtype=object), paths


def class_names(all_features: list[Features]) -> dict[str, list[str]]:
    """The names that ClassLabel columns, or lists of them, declare."""
    names: dict[str, list[str]] = {}
    for features in all_features:
        for column, feature in features.items():
            if isinstance(inner := getattr(feature, "feature", feature), ClassLabel):
                names[column] = list(dict.fromkeys([*names.get(column, []), *inner.names]))
    return names


def with_split(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Record which of a dataset's parts the rows came from."""
    if fold := fold_name(name):
        return table.assign(fold=fold)
    return table.assign(split=split_name(name) or name)


def numbered(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    table.index += 1
    return table


def file_names(table: pd.DataFrame, stored_paths: list[str | None]) -> list[str]:
    """Something to call each clip by: a file column, the path stored with its audio, or its row."""
    columns = named(list(table), "audio")
    written = table[columns[0]] if columns else [None] * len(table)
    return [str(name or path or f"row {row}") for row, name, path in zip(table.index, written, stored_paths)]


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(number, names) for number in cell]
    return names[cell] if cell is not None and 0 <= cell < len(names) else None


def _undecoded(dataset: Dataset) -> Dataset:
    dataset = dataset.with_format(None)
    for column, feature in dataset.features.items():
        if isinstance(feature, Audio):
            dataset = dataset.cast_column(column, Audio(decode=False))
    return dataset
