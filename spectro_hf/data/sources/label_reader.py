"""Label files as `Entries`, with what their own names say of splits and folds."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...errors import SpectroError
from ..entries.file_tree import FileTree
from ..entries.joining import column_flags_for
from ..entries.listing import GROUP_PREFIX, POSSIBLE_PREFIX, Entries, read_columns
from ..entries.path_columns import label_by_folder, labels_come_from_paths, with_path_columns, without_path_flags
from ..entries.paths import METADATA_FOLDERS, FileFinder
from ..entries.usage import Usage
from ..options import DataOptions
from ..tables.columns import fold_name, has_columns, split_name, words_of
from .annotated import entries_of_marks, with_background
from .label_files import LabelFile, read_label_file
from .label_table import list_files, list_table

NO_LABELS = "no labels of these clips"
_FOLD_LIST = re.compile(r"fold_?(\d+)[_-][a-z]+\.\w+$", re.IGNORECASE)  # fold1_train.txt, fold1_test.txt...
_REJECTED_WORDS = {"fp", "false", "rejected", "invalidated"}


def read_label_file_alone(path: Path, options: DataOptions, usage: Usage) -> Entries:
    """A table or an annotation file that was given as --dataset."""
    folder = path.parent
    if folder.absolute().name.lower() in METADATA_FOLDERS:
        folder = folder.parent if folder.name else folder.absolute().parent
    name, origin = path.absolute().relative_to(folder.absolute()).as_posix(), str(path)
    finder, own = FileFinder(FileTree(folder)), without_path_flags(options)
    file = read_label_file(name, finder, own, is_given=True)
    if file.annotations:
        entries = entries_of_marks({name: file.annotations}, usage, origin=origin)
    else:
        assert file.table is not None
        own = column_flags_for(own, list(file.table), strict=usage.is_one_source)
        if file.kind == "sidecar" and len(file.table):
            recording = finder.recording_named_like(name)
            source = list_files(file.table, [recording] * len(file.table), origin=origin, audio_column="its name")
        else:
            source = list_table(file.table, finder, own, name=name, origin=origin)
        entries = read_columns(source, own, usage, with_labels=not labels_come_from_paths(options))
        usage.use_files(_roles(entries) or "clips", [name])
        if "label" not in entries.rows and not labels_come_from_paths(options):
            label_by_folder(entries, list(file.table), usage)
    return with_background(with_path_columns(entries, options, usage), usage)


def read_label_files(
    found: dict[str, LabelFile], finder: FileFinder, options: DataOptions, usage: Usage, *, with_labels: bool
) -> list[Entries]:
    """One for all marks, one for all tables beside recordings that share a header, and one for each other table."""
    marks = {name: file.annotations for name, file in found.items() if file.annotations}
    parts = [entries_of_marks(marks, usage, origin=finder.tree.origin)] if marks else []
    tables = {name: file.table for name, file in found.items() if file.table is not None}
    parts += _read_sidecars(
        {name: tables[name] for name in tables if found[name].kind == "sidecar"}, finder, options, usage
    )
    tables = {name: tables[name] for name in tables if found[name].kind == "table"}

    # --label_column picks the label files that have it.
    is_label_elsewhere = bool(options.label_column) and (
        bool(parts) or any(has_columns(list(table), options.label_column or "") for table in tables.values())
    )
    has_fold_lists = len({match[1] for name in tables if (match := _FOLD_LIST.search(name))}) > 1
    for name, table in tables.items():
        own = column_flags_for(options, list(table), strict=False)
        has_labels = with_labels and (own.label_column is not None or not is_label_elsewhere)
        with offering_to_ignore(name):
            source = list_table(table, finder, own, name=name, origin=finder.tree.shown(name))
            entries = read_columns(source, own, usage, with_labels=has_labels)
            if "label" in entries.rows and _REJECTED_WORDS.intersection(words_of(posixpath.basename(name))):
                raise SpectroError(f"By its name, {entries.origin} lists labels that are wrong. If not, rename it.")
        is_fold_list = has_fold_lists and _FOLD_LIST.search(name)
        if is_fold_list and split_name(posixpath.basename(name)) == "test":  # A fold is the clips that it tests on.
            entries.rows["fold"] = str(int(_FOLD_LIST.findall(name)[0]))
        elif not is_fold_list and (len(found) > 1 or "label" not in entries.rows):
            _add_split_from_name(entries.rows, name, finder.tree)
        if roles := _roles(entries):
            usage.use_files(roles, [name])
            parts.append(replace(entries, name=name))
        elif with_labels and not is_fold_list and table.shape[1] == 1 and len(table) < len(finder.tree.audio):
            raise SpectroError(
                f"{entries.origin} lists some of the clips, and its name does not say why. If it is a split, put "
                f"train, validation or test in its name; else pass --ignore_files '{name}', or give it as --dataset."
            )
        else:
            usage.leave_out(NO_LABELS if with_labels else "as the labels come from the paths", [name])
    return parts


@contextmanager
def offering_to_ignore(name: str) -> Iterator[None]:
    try:
        yield
    except SpectroError as error:
        raise SpectroError(f"{error} To do without that file, pass --ignore_files '{name}'.") from error


def _read_sidecars(
    tables: dict[str, pd.DataFrame], finder: FileFinder, options: DataOptions, usage: Usage
) -> list[Entries]:
    usage.leave_out("no rows", (name for name, table in tables.items() if table.empty))
    by_header: dict[tuple[str, ...], dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, table in tables.items():
        if not table.empty:
            by_header[tuple(table)][name] = table
    parts = []
    for header, alike in by_header.items():
        files = [file for name, table in alike.items() for file in [finder.recording_named_like(name)] * len(table)]
        rows = [f"{row} of {name}" for name, table in alike.items() for row in table.index]
        table = pd.concat(alike.values()).set_axis(rows)
        source = list_files(table, files, origin=finder.tree.origin, audio_column="each table's name")
        parts.append(read_columns(source, column_flags_for(options, list(header), strict=False), usage))
        usage.use_files(_roles(parts[-1]) or "clips", alike)
    return parts


def _roles(entries: Entries) -> str:
    columns = list(entries.rows)
    has_groups = any(column.startswith((GROUP_PREFIX, POSSIBLE_PREFIX)) for column in columns)
    roles = {"labels": "label" in columns, "split": "split" in columns, "fold": "fold" in columns}
    return ", ".join(role for role, has in (roles | {"groups": has_groups, "cuts": "start" in columns}).items() if has)


def _add_split_from_name(rows: pd.DataFrame, name: str, tree: FileTree) -> None:
    """train.csv, test/metadata.csv, testing_list.txt and fold3.txt say where their clips go."""
    places = re.sub(r"\.[^./]*$", "", name).split("/")[::-1]
    split = tree.splits.get(name) or next(filter(None, map(split_name, places)), None)
    if split and "split" not in rows:
        rows["split"] = split
    elif "fold" not in rows and (fold := next(filter(None, map(fold_name, places)), None)):
        rows["fold"] = str(int(fold))
