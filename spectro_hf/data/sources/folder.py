"""A folder of audio. Whatever in it could hold labels or a split is used, or named in an error."""

import os
import posixpath

import pandas as pd

from ...errors import SpectroError, join_names
from ..entries.file_tree import FileTree
from ..entries.joining import join_label_files
from ..entries.listing import Entries
from ..entries.path_columns import labels_come_from_paths, with_path_columns, without_path_flags
from ..entries.paths import FileFinder
from ..entries.usage import Usage
from ..options import DataOptions
from ..tables.text import TableError
from .annotated import with_background
from .audioset import CLASS_TABLE
from .class_folders import NOISE_FOLDER, class_level, describe_folders, folder_label
from .doubts import check_against_class_folders, check_nothing_else_has_labels, is_named_as_labels
from .label_files import LabelFile, read_label_file
from .label_reader import NO_LABELS, offering_to_ignore, read_label_files


def read_folder(tree: FileTree, options: DataOptions, usage: Usage) -> Entries:
    """Its label files if it has any, else its class folders."""
    finder, by_paths, own = FileFinder(tree), labels_come_from_paths(options), without_path_flags(options)
    found, failures = _survey(finder, own, usage)
    usable = {name: file for name, file in found.items() if file.kind in ("marks", "table", "sidecar")}
    if by_paths:
        usage.leave_out("as the labels come from the paths", (name for name in usable if usable[name].kind != "table"))
        usable = {name: file for name, file in usable.items() if file.kind == "table"}
    for name, error in failures.items():
        if not by_paths and (is_named_as_labels(name) or not usable):
            raise error
    if not tree.audio and not usable:
        raise SpectroError(f"{tree.origin} holds no audio files, Parquet or label table.")

    parts = _without_lesser_tables(read_label_files(usable, finder, own, usage, with_labels=not by_paths), usage)
    labelled = [part for part in parts if "label" in part.rows]
    is_complete = by_paths or {name for part in labelled for name in part.rows["file"]} >= tree.audio.keys()
    if failures and not is_complete:
        raise next(iter(failures.values()))
    if labelled and options.label_column is None and not tree.has_declared_tables:
        check_against_class_folders(labelled, tree)
    if not labelled:
        if not by_paths:
            check_nothing_else_has_labels(found, tree, left_out=usage.left_out)
        parts.insert(0, _every_clip(tree, options, usage, parts))
    entries = join_label_files(parts, origin=tree.origin)
    if tree.splits and "split" not in entries.rows:
        entries.rows["split"] = entries.rows["file"].map(tree.splits)

    used = set(entries.rows["file"])
    for name in tree.audio:
        if name not in used:
            usage.leave_out("background noise" if NOISE_FOLDER.search(name) else "audio with no label", [name])
    unread = [name for name, file in found.items() if file.kind == "unread"]
    usage.leave_out("in a form that is not read", [*unread, *failures])
    usage.leave_out(NO_LABELS, (name for name, file in found.items() if file.kind in ("other", "none")))
    return with_background(with_path_columns(entries, options, usage), usage)


def _survey(
    finder: FileFinder, options: DataOptions, usage: Usage
) -> tuple[dict[str, LabelFile], dict[str, SpectroError]]:
    """What each file that is not audio holds, or why it cannot be read."""
    found, failures = {}, {}
    for name in finder.tree.files:
        if posixpath.basename(name) == CLASS_TABLE:
            usage.use_files("class names", [name])
        elif name not in finder.tree.audio:
            try:
                with offering_to_ignore(name):
                    found[name] = read_label_file(name, finder, options)
            except SpectroError as error:
                if not isinstance(error.__cause__, TableError) or finder.is_named_like_a_recording(name):
                    raise
                failures[name] = error
    return found, failures


def _without_lesser_tables(parts: list[Entries], usage: Usage) -> list[Entries]:
    """Beside a table that names its labels, others' left-over columns are notes, and absent audio is other audio."""
    is_here = [any(map(os.path.isfile, part.rows["audio"])) for part in parts]
    labelled = [part for part, here in zip(parts, is_here) if here and "label" in part.rows]
    if not labelled:
        return parts
    usage.leave_out("as none of its audio is here", (part.name for part, here in zip(parts, is_here) if not here))
    certain = {audio for part in labelled if not part.label_is_guess for audio in part.rows["audio"]}
    for part in labelled:
        if (
            part.label_is_guess
            and part.name
            and not is_named_as_labels(part.name)
            and certain >= set(part.rows["audio"])
        ):
            part.rows = part.rows.drop(columns="label")
            usage.leave_out("as another table has the labels", [part.name])
            usage.drop_columns("label", part.label_columns)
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
    folders = describe_folders(list(rows["file"]))
    levels = folders.filter(like="folder_")
    if options.label_column is not None and usage.is_one_source:
        known = join_names([*levels, *usage.other_columns], 30)
        raise SpectroError(
            f"{tree.origin} has no column '{options.label_column}'. Give --label_column one of: {known}."
        )
    if tables and levels.columns.empty:
        raise SpectroError(f"{tables[0].origin}: no label column among {join_names(usage.other_columns)}. Add one.")
    # A test set may come without its classes.
    is_sorted = levels.any(axis=1) | (folders.get("split", "") != "test")
    names = list(rows["file"][is_sorted])
    level = class_level(folders[is_sorted], names, origin=tree.origin, taken=options.group_column)
    usage.use_columns("label", [level])
    return Entries(tree.origin, rows.assign(label=folders[level].map(folder_label)))
