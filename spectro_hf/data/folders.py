"""A folder a class, at any depth, as a table."""

import re
from pathlib import Path

import pandas as pd

from ..errors import SpectroError, listing
from .columns import plain_name

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_NOT_CLASSES = re.compile(r"audios?|wavs?|clips|data|files|recordings|sounds|raw|mp3|flac|ogg")


def split_name(name: str) -> str | None:
    """train, validation or test, from any usual spelling: "Val", "train_set", "balanced_train"."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((split for split, usual in _SPLIT_NAMES.items() if set(words) & set(usual)), None)


def fold_name(name: str) -> str | None:
    match = re.fullmatch(r"fold(\d+)", plain_name(name))
    return match[1] if match else None


def describe_folders(files: list[Path], root: Path) -> pd.DataFrame:
    """A row a file, with the `split` and `fold` that its folders name, and the rest as folder_1, folder_2..."""
    folders = [path.relative_to(root).parts[:-1] for path in files]
    table = pd.DataFrame({"file": [path.relative_to(root).as_posix() for path in files]}, dtype=object)
    for role, recognise in (("split", _split_folder), ("fold", fold_name)):
        for depth in range(max(map(len, folders))):
            # Every folder of the level must fit, since "train" beside "car" is a class.
            if all(len(parts) > depth and recognise(parts[depth]) for parts in folders):
                table[role] = [recognise(parts[depth]) for parts in folders]
                folders = [parts[:depth] + parts[depth + 1 :] for parts in folders]
                break
    for depth in range(max(map(len, folders))):
        table[f"folder_{depth + 1}"] = [parts[depth] if len(parts) > depth else "" for parts in folders]
    table.index += 1
    return table


def class_level(table: pd.DataFrame, *, origin: str, taken: str | None = None) -> str:
    """The column of `describe_folders` that holds the classes."""
    levels = [column for column in table if column.startswith("folder_") and column != taken]
    varied = [level for level in levels if table[level][table[level] != ""].nunique() > 1] or levels[-1:]
    complete = [level for level in varied if table[level].all()]
    if not complete:
        loose = table["file"][table[varied[0]] == ""] if varied else table["file"]
        raise SpectroError(
            f"{origin}: no class folder holds {listing(loose, 5)}. "
            "Put each clip in a folder named after its class, or give a table of files and labels as --dataset."
        )
    candidates = [level for level in complete if not _is_series(set(table[level]))] or complete
    if len(table[candidates].drop_duplicates()) > table[candidates[0]].nunique():
        examples = "; ".join(f"{level} ({listing(sorted(set(table[level])), 3)})" for level in candidates)
        raise SpectroError(f"{origin}: the classes could be {examples}. Choose with --label_column.")
    return candidates[0]


def _split_folder(name: str) -> str | None:
    bare = re.sub(r"(set|data|split|audio)$", "", plain_name(name))
    return next((split for split, usual in _SPLIT_NAMES.items() if bare in usual), None)


def _is_series(names: set[str]) -> bool:
    """Whether folders are numbered (day1, day2; dates) or generic, and so less likely classes than words are."""
    stems = {re.sub(r"\d", "", plain_name(name)) for name in names}
    return len(stems) == 1 or all(_NOT_CLASSES.fullmatch(stem) for stem in stems)
