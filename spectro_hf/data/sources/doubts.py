"""Where a folder's label files and its class folders could each be what the user means, the user decides."""

import posixpath
import re
from collections.abc import Mapping

import pandas as pd

from ...errors import SpectroError, join_names
from ..entries.file_tree import FileTree
from ..entries.listing import Entries
from ..tables.columns import named, plain_name, split_name, words_of
from ..tables.text import cell_text
from .class_folders import NOISE_FOLDER, describe_folders, is_series, possible_class_levels
from .label_files import LABEL_WORDS, LabelFile

_UNLABELLED_FOLDER = re.compile(r"(^|/)[^/]*(unlabell?ed|(?<![a-z])test(ing)?(?![a-z]))[^/]*/", re.IGNORECASE)
_USUAL_TABLE = re.compile(r"(^|/)(meta|metadata|labels|annotations)(\.\w+$|/)", re.IGNORECASE)


def is_named_as_labels(name: str) -> bool:
    """Whether a file's name says that it holds labels, marks or a split."""
    base = posixpath.basename(name)
    return bool(split_name(base) or LABEL_WORDS.intersection(words_of(base)))


def check_against_class_folders(labelled: list[Entries], tree: FileTree) -> None:
    """A few stray labels, or a table of notes, must not replace a folder of classes."""
    covered = {name for part in labelled for name in part.rows["file"]}
    expected = [
        name
        for name in tree.audio
        if name in covered or not (_UNLABELLED_FOLDER.search(name) or NOISE_FOLDER.search(name))
    ]
    names = [name for name in expected if "/" in name]
    folders = describe_folders(names)
    if not (levels := possible_class_levels(folders)):
        return
    classes = folders[levels[0]].set_axis(names)
    are_words, is_covered = not is_series(set(classes)), classes.index.isin(covered)
    part = labelled[0]
    sources = join_names(
        dict.fromkeys(
            str(row).partition(" of ")[2] or one.origin for one in labelled for row in one.rows["row"] if row
        ),
        3,
    )
    choice = (
        f"For the folders ({join_names(sorted(set(classes)), 4)}) as classes, pass --label_column {levels[0]}. "
        f"For the labels in the file, pass --label_column '{','.join(part.label_columns)}'."
    )
    if 2 * is_covered.sum() <= len(names) or (are_words and classes[is_covered].nunique() < classes.nunique()):
        raise SpectroError(
            f"{tree.origin}: {sources} labels only {len(covered)} of its {len(expected)} audio files. {choice}"
        )
    for part in labelled:
        if are_words and part.label_is_guess and not _USUAL_TABLE.search(part.name):
            pairs = pd.DataFrame({"folder": part.rows["file"].map(classes), "label": part.rows["label"].map(str)})
            if pairs["folder"].nunique() > 1 and len(pairs.drop_duplicates()) > pairs.nunique().min():
                raise SpectroError(
                    f"{part.origin}: '{join_names(part.label_columns)}' may be the labels, or only notes. {choice}"
                )


def check_nothing_else_has_labels(
    found: Mapping[str, LabelFile], tree: FileTree, *, left_out: Mapping[str, Mapping[str, None]]
) -> None:
    """Before folder names become the classes."""
    folders = describe_folders(list(tree.audio))
    keys = {plain_name(part) for name in tree.audio for part in re.split(r"[/_.\- ]", name)}
    keys |= {plain_name(part) for name in tree.audio for part in name.split("/")}
    classes = {plain_name(name) for level in folders.filter(like="folder_") for name in folders[level]}
    doubtful = [
        name
        for name, file in found.items()
        if file.kind == "unread" or (file.kind == "other" and _could_hold_labels(file.table, keys, classes))
    ]
    levels = possible_class_levels(folders)
    way_out = f"For the folders as classes, pass --label_column {levels[0]}." if levels else "Or use --name_pattern."
    if doubtful:
        raise SpectroError(
            f"{tree.origin}: {join_names(doubtful, 4)} may hold labels or a split, but not in a form that is read. "
            f"Save them as a table of files and labels. {way_out}"
        )
    written = left_out.get("written by `detect` and not edited", ())
    detections = [name for name in written if not name.endswith((".png", ".windows.csv"))]
    if detections and not levels:
        raise SpectroError(
            f"{tree.origin} has no labels, only a model's "
            f"output: {join_names(map(posixpath.basename, detections), 3)}. "
            "A file counts once you have corrected and saved it."
        )


def _could_hold_labels(table: pd.DataFrame | None, keys: set[str], classes: set[str]) -> bool:
    """Whether a table sorts what the paths name, such as speakers or patients, into classes or splits."""
    assert table is not None
    values = {column: {plain_name(cell_text(cell)) for cell in table[column]} - {""} for column in table}
    key_columns = [column for column in table if 2 * len(values[column] & keys) > len(values[column])]
    others = [
        column for column in table if not values[column] <= classes and not (classes and classes <= values[column])
    ]
    if any(named([column], "split") or named([column], "fold") for column in others):
        return True
    if not key_columns:
        return bool(named(others, "label"))
    key = max(key_columns, key=lambda column: len(values[column]))
    if named([key], "label"):  # It describes the classes.
        return False
    return any(named([column], "label") or len(values[column]) > 1 for column in others if column != key)
