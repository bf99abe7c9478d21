"""Labels, groups, folds and splits that are in the files' paths: folder levels and --name_pattern."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from ...errors import SpectroError, join_names
from ..options import DataOptions
from ..sources.class_folders import describe_folders, folder_label
from ..tables.columns import requested, split_name
from .listing import GROUP_PREFIX, Entries, plain_fold
from .usage import Usage

_ROLES = ("label", "group", "fold")
_LEVEL = re.compile(r"folder[_ ]?\d+", re.IGNORECASE)


def labels_come_from_paths(options: DataOptions) -> bool:
    return bool(_levels(options.label_column)) or "label" in options.pattern_groups


def without_path_flags(options: DataOptions) -> DataOptions:
    """The options for a table's own columns: a role that the paths fill is not looked for there."""
    changes: dict[str, Any] = {}
    for role in _ROLES:
        given = getattr(options, f"{role}_column")
        if role in options.pattern_groups or _levels(given):
            others = [name for name in (given or "").split(",") if name and name.strip() not in _levels(given)]
            changes[f"{role}_column"] = None if role == "label" else ",".join(others) or "none"
    return replace(options, name_pattern=None, **changes)


def label_by_folder(entries: Entries, columns: list[str], usage: Usage) -> None:
    """For a table with no label column, whose files lie in class folders."""
    parents = [name.rpartition("/")[0].rpartition("/")[2] for name in entries.rows["file"]]
    if not all(parents) or len(set(parents)) < 2:
        raise SpectroError(
            f"{entries.origin}: no label column among {join_names(columns)}. Name it with --label_column."
        )
    entries.rows["label"] = [folder_label(parent) for parent in parents]
    usage.use_columns("label", ["each file's folder"])


def with_path_columns(entries: Entries, options: DataOptions, usage: Usage, *, own_levels: bool = True) -> Entries:
    """With `own_levels`, folders such as train/ and fold3/ count unless a column says otherwise."""
    rows, names = entries.rows, list(entries.rows["file"])
    flags = {role: _levels(getattr(options, f"{role}_column")) for role in _ROLES}
    if own_levels or any(flags.values()):
        folders = describe_folders(names, loose_splits=not flags["label"]).set_axis(rows.index)
        for role in ("split", "fold"):
            is_wanted = role == "split" or (
                options.fold_column in (None, "fold") and "fold" not in options.pattern_groups
            )
            if own_levels and is_wanted and role in folders and role not in rows and folders[role].nunique() > 1:
                rows[role] = folders[role].map(plain_fold)
                usage.use_columns(role, [f"{role} folders"])
        for role, levels in flags.items():
            for level in levels:
                level = requested(
                    list(folders.filter(like="folder_")), level, flag=f"{role}_column", origin=entries.origin
                )
                if role != "group" and len(loose := rows["file"][folders[level] == ""]):
                    raise SpectroError(
                        f"{entries.origin}: {join_names(loose, 5)} has no {level}. Move it, or pass --ignore_files."
                    )
                _set(rows, role, level, folders[level].map(folder_label) if role == "label" else folders[level], usage)
    if options.name_pattern:
        found = [re.search(options.name_pattern, name) for name in names]
        if misfits := [name for name, match in zip(names, found) if not match]:
            raise SpectroError(
                f"--name_pattern does not match {join_names(dict.fromkeys(misfits), 5)}. "
                "Change the pattern, or leave those out with --ignore_files."
            )
        for role in options.pattern_groups:
            values = pd.Series([match[role] or "" for match in found if match], index=rows.index, dtype=object)
            _set(rows, role, "--name_pattern", values, usage)
    return entries


def _set(rows: pd.DataFrame, role: str, source: str, values: pd.Series, usage: Usage) -> None:
    if role in ("fold", "split"):
        values = values.map(plain_fold if role == "fold" else lambda name: split_name(name) or name)
    rows[GROUP_PREFIX + source if role == "group" else role] = values
    usage.use_columns(role, [source])


def _levels(flag: str | None) -> list[str]:
    return [name.strip() for name in (flag or "").split(",") if _LEVEL.fullmatch(name.strip())]
