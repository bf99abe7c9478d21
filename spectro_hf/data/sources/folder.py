"""A folder of audio. Whatever in it could hold labels or a split is used, or named in an error."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...errors import SpectroError, listing
from ..annotations.marks import Annotations
from ..options import DataOptions
from ..tables.columns import fold_name, has_columns, named, split_name, words_of
from .annotated import entries_of_marks, with_background
from .audioset import CLASS_TABLE
from .class_folders import NOISE_FOLDER, class_level, describe_folders, folder_label
from .doubts import check_against_class_folders, check_nothing_else_has_labels
from .file_tree import FileTree
from .joining import column_flags_for, join_label_files
from .label_files import LabelFile, read_label_file
from .label_table import list_files, list_table
from .listing import GROUP_PREFIX, POSSIBLE_PREFIX, Entries, read_columns
from .path_columns import label_by_folder, labels_come_from_paths, with_path_columns, without_path_flags
from .paths import METADATA_FOLDERS, FileFinder
from .usage import Usage

_FOLD_LIST = re.compile(r"fold_?(\d+)[_-][a-z]+\.\w+$", re.IGNORECASE)  # fold1_train.txt, fold1_test.txt...
_REJECTED_WORDS = {"fp", "false", "rejected", "invalidated"}


def read_label_file_alone(path: Path, options: DataOptions, usage: Usage) -> Entries:
    """A table or an annotation file that was given as --dataset."""
    folder = path.parent
    if folder.absolute().name.lower() in METADATA_FOLDERS:
        folder = folder.parent if folder.name else folder.absolute().parent
    name = path.absolute().relative_to(folder.absolute()).as_posix()
    finder, own = FileFinder(FileTree(folder)), without_path_flags(options)
    found = {name: read_label_file(name, finder, own, is_given=True)}
    (entries,) = _entries_of(
        found, finder, own, usage, with_labels=not labels_come_from_paths(options), origin=str(path)
    )
    if "label" not in entries.rows and not labels_come_from_paths(options):
        label_by_folder(entries, list(getattr(found[name].table, "columns", ())), usage)
    return with_background(with_path_columns(entries, options, usage), usage)


def read_folder(tree: FileTree, options: DataOptions, usage: Usage) -> Entries:
    """Its label files if it has any, else its class folders."""
    finder, by_paths = FileFinder(tree), labels_come_from_paths(options)
    own = without_path_flags(options)
    found = {}
    for name in tree.files:
        if posixpath.basename(name) == CLASS_TABLE:
            usage.use_files("class names", [name])
        elif name not in tree.audio:
            with _offering_to_ignore(name):
                found[name] = read_label_file(name, finder, own)
    usable = {name: file for name, file in found.items() if file.kind in ("marks", "table", "sidecar")}
    if by_paths:
        unneeded = [name for name, file in usable.items() if file.kind != "table"]
        usage.leave_out("as the labels come from the paths", unneeded)
        usable = {name: file for name, file in usable.items() if name not in unneeded}
    if not tree.audio and not usable:
        raise SpectroError(f"{tree.origin} holds no audio files, Parquet or label table.")
    parts = _entries_of(usable, finder, own, usage, with_labels=not by_paths, origin=tree.origin)
    parts = _without_tables_of_absent_audio(parts, usage, tree)
    labelled = [part for part in parts if "label" in part.rows]
    if labelled:
        if options.label_column is None and not tree.has_declared_tables:
            check_against_class_folders(labelled, tree)
    else:
        if not by_paths:
            check_nothing_else_has_labels(found, tree, left_out=usage.left_out)
        parts.insert(0, _every_clip(tree, options, usage, parts))
    entries = join_label_files(parts, usage, origin=tree.origin)
    if tree.splits and "split" not in entries.rows:
        entries.rows["split"] = entries.rows["file"].map(tree.splits)
    used = set(entries.rows["file"])
    usage.leave_out(
        "audio with no label", (name for name in tree.audio if name not in used and not NOISE_FOLDER.search(name))
    )
    usage.leave_out("background noise", (name for name in tree.audio if name not in used and NOISE_FOLDER.search(name)))
    usage.leave_out("in a format that is not read", (name for name, file in found.items() if file.kind == "unread"))
    usage.leave_out(
        "no labels of these clips", (name for name, file in found.items() if file.kind in ("other", "none"))
    )
    return with_background(with_path_columns(entries, options, usage), usage)


def _without_tables_of_absent_audio(parts: list[Entries], usage: Usage, tree: FileTree) -> list[Entries]:
    """Beside a table of these clips, one that names none of them is about other audio."""
    is_here = [any(map(os.path.isfile, part.rows["audio"])) for part in parts]
    if not any(here and "label" in part.rows for part, here in zip(parts, is_here)):
        return parts
    absent = [part.origin.removeprefix(f"{tree.origin}/") for part, here in zip(parts, is_here) if not here]
    usage.leave_out("as none of its audio is here", absent)
    return [part for part, here in zip(parts, is_here) if here]


def _every_clip(tree: FileTree, options: DataOptions, usage: Usage, tables: list[Entries]) -> Entries:
    """The clips with their folders as labels: whole files, or the cuts that a table without labels gives."""
    files = [file for name, file in tree.audio.items() if not NOISE_FOLDER.search(name)]
    rows = pd.DataFrame(files, columns=["file", "audio"])
    if cuts := [table.rows[["file", "audio", "start", "end"]] for table in tables if "start" in table.rows]:
        rows = pd.concat(cuts, ignore_index=True).drop_duplicates(ignore_index=True)
    rows.insert(0, "row", rows["file"])
    if labels_come_from_paths(options):
        return Entries(tree.origin, rows.assign(label=""))
    names = list(rows["file"])
    folders = describe_folders(names)
    if options.label_column is not None and usage.is_one_source:
        columns = [*folders.filter(like="folder_"), *usage.other_columns]
        raise SpectroError(
            f"{tree.origin} has no column '{options.label_column}'. Give --label_column one of: {listing(columns, 30)}."
        )
    if tables and not any(column.startswith("folder_") for column in folders):
        raise SpectroError(f"{tables[0].origin}: no label column among {listing(usage.other_columns)}. Add one.")
    sorted_in = folders.filter(like="folder_").any(axis=1) | (
        folders.get("split", "") != "test"
    )  # A test set may have no labels.
    level = class_level(
        folders[sorted_in], list(rows["file"][sorted_in]), origin=tree.origin, taken=options.group_column
    )
    usage.use_columns("label", [level])
    return Entries(tree.origin, rows.assign(label=folders[level].map(folder_label)))


def _entries_of(
    found: dict[str, LabelFile],
    finder: FileFinder,
    options: DataOptions,
    usage: Usage,
    *,
    with_labels: bool,
    origin: str,
) -> list[Entries]:
    """One for all marks, one for all tables beside recordings that share a header, and one for each other table."""
    marks: dict[str, Annotations] = {name: file.annotations for name, file in found.items() if file.annotations}
    parts = [entries_of_marks(marks, options, usage, origin=origin)] if marks else []
    tables = {name: file.table for name, file in found.items() if file.kind == "table" and file.table is not None}
    is_alone = origin != finder.tree.origin
    sidecars: dict[tuple[str, ...], dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, file in found.items():
        if file.kind == "sidecar" and file.table is not None:
            sidecars[tuple(file.table)][name] = file.table

    for alike in sidecars.values():
        files = [finder.recording_named_like(name) for name, table in alike.items() for _ in range(len(table))]
        if files:
            table = pd.concat(alike.values()).set_axis(
                [f"{row} of {name}" for name, one in alike.items() for row in one.index]
            )
            source = list_files(table, files, origin=origin, audio_column="each table's name")
            parts.append(
                read_columns(
                    source, column_flags_for(options, list(table), strict=is_alone and usage.is_one_source), usage
                )
            )
            usage.use_files("labels", alike)
        else:
            usage.leave_out("no rows", alike)

    for name, table in tables.items():
        shown = origin if is_alone else finder.tree.shown(name)
        own = column_flags_for(options, list(table), strict=is_alone and usage.is_one_source)
        is_in_another = any(has_columns(list(other), options.label_column or "") for other in tables.values())
        has_labels = with_labels and (
            own.label_column is not None or not (options.label_column and (is_in_another or marks))
        )
        with _offering_to_ignore(None if is_alone else name):
            source = list_table(table, finder, own, name=name, origin=shown)
            entries = read_columns(source, own, usage, with_labels=has_labels)
        if (
            not is_alone
            and "label" in entries.rows
            and _REJECTED_WORDS.intersection(words_of(posixpath.basename(name)))
        ):
            raise SpectroError(
                f"By its name, {shown} lists labels that are wrong. Pass --ignore_files '{name}', or else rename it."
            )
        if _FOLD_LIST.search(name) and len({match[1] for other in tables if (match := _FOLD_LIST.search(other))}) > 1:
            if split_name(posixpath.basename(name)) == "test":  # A fold is the clips that it tests on.
                entries.rows["fold"] = str(int(_FOLD_LIST.findall(name)[0]))
            elif "label" not in entries.rows:
                usage.leave_out("as each fold's test list is enough", [name])
                continue
        elif not is_alone:
            _add_split_from_name(entries, name, finder.tree, is_only_one=len(found) == 1)
        roles = ["labels"] * ("label" in entries.rows) + [r for r in ("split", "fold") if r in entries.rows]
        roles += ["groups"] * any(column.startswith((GROUP_PREFIX, POSSIBLE_PREFIX)) for column in entries.rows) + [
            "cuts"
        ] * ("start" in entries.rows)
        if roles or is_alone:
            usage.use_files(", ".join(roles) or "clips", [name])
            parts.append(replace(entries, origin=shown))
        elif len(set(entries.rows["file"])) < len(finder.tree.audio) and len(table.columns) == 1 and with_labels:
            raise SpectroError(
                f"{shown} lists some of the clips, and its name does not say why. If it is a split, put train, "
                f"validation or test in its name; else pass --ignore_files '{name}', or give it as --dataset."
            )
        else:
            usage.leave_out("no labels of these clips", [name])
    return parts


def _add_split_from_name(entries: Entries, name: str, tree: FileTree, *, is_only_one: bool) -> None:
    """train.csv, test/metadata.csv, testing_list.txt and fold3.txt say where their clips go."""
    if is_only_one and "label" in entries.rows:
        return
    places = re.sub(r"\.[^./]*$", "", name).split("/")[::-1]
    split = tree.splits.get(name) or next(filter(None, map(split_name, places)), None)
    if split and "split" not in entries.rows:
        entries.rows["split"] = split
    elif (fold := next(filter(None, map(fold_name, places)), None)) and not named(list(entries.rows), "fold"):
        entries.rows["fold"] = str(int(fold))


@contextmanager
def _offering_to_ignore(name: str | None) -> Iterator[None]:
    try:
        yield
    except SpectroError as error:
        if name is None:
            raise
        raise SpectroError(f"{error} To do without that file, pass --ignore_files '{name}'.") from error
