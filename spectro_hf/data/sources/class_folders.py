"""A folder a class, at any depth."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from ...errors import SpectroError, join_names
from ..tables.columns import SPLIT_NAMES, fold_name, plain_name, split_name, words_of

_NOT_CLASSES = re.compile(r"audios?|wavs?|clips|data|files|recordings|sounds|raw|mp3|flac|ogg")
# Speech Commands keeps noise for mixing in such a folder.
NOISE_FOLDER = re.compile(r"(^|/)_+background[_ -]?noise_*/", re.IGNORECASE)


def describe_folders(names: Sequence[str], *, loose_splits: bool = True) -> pd.DataFrame:
    """A row a file, with the `split` and `fold` that its folders name, and the rest as folder_1, folder_2..."""
    folders = [name.split("/")[:-1] for name in names]
    table = pd.DataFrame(index=range(len(names)), dtype=object)
    levels: dict[str, Callable[[set[str], bool], dict[str, str] | None]] = {
        "split": lambda level, goes_deeper: _splits_of(level, goes_deeper, loose_splits),
        "fold": lambda level, _: (
            {name: fold_name(name) or "" for name in level} if all(map(fold_name, level)) else None
        ),
    }
    for role, recognise in levels.items():
        for depth in range(min(map(len, folders), default=0)):
            if values := recognise({parts[depth] for parts in folders}, min(map(len, folders)) > depth + 1):
                table[role] = [values[parts[depth]] for parts in folders]
                folders = [parts[:depth] + parts[depth + 1 :] for parts in folders]
                break
    for depth in range(max(map(len, folders), default=0)):
        table[f"folder_{depth + 1}"] = [parts[depth] if len(parts) > depth else "" for parts in folders]
    return table


def class_level(table: pd.DataFrame, names: Sequence[str], *, origin: str, taken: str | None = None) -> str:
    """The column of `describe_folders` that holds the classes."""
    levels = [column for column in table if column.startswith("folder_") and column != taken]
    varied = _varied(table, levels) or levels[-1:]
    complete = [level for level in varied if table[level].all()]
    if not complete:
        loose = [name for name, folder in zip(names, table[varied[0]]) if not folder] if varied else names
        raise SpectroError(
            f"{origin}: no class folder holds {join_names(loose, 5)}. Put each clip in a folder named after its class, "
            "leave it out with --ignore_files, give a table of files and labels as --dataset, or use --name_pattern."
        )
    candidates = [level for level in complete if not is_series(set(table[level]))] or complete
    if len(table[candidates].drop_duplicates()) > table[candidates[0]].nunique():
        examples = "; ".join(f"{level} ({join_names(sorted(set(table[level])), 3)})" for level in candidates)
        raise SpectroError(f"{origin}: the classes could be {examples}. Choose with --label_column.")
    return candidates[0]


def possible_class_levels(table: pd.DataFrame) -> list[str]:
    """The levels that could be classes at all, those of words first."""
    levels = _varied(table, [column for column in table if column.startswith("folder_")])
    levels = [level for level in levels if table[level].all() and not _are_generic(set(table[level]))]
    return sorted(levels, key=lambda level: is_series(set(table[level])))


def folder_label(name: str) -> str | list[str]:
    """As in BirdNET, the clips in -Owl are ones that must not be called Owl: negatives, with no label."""
    return [] if re.match(r"-[^\W\d]", name) else name


def is_series(names: set[str]) -> bool:
    """Whether folders are numbered (day1, day2; dates; set_a, set_b), and so less likely classes than words are."""
    stems = {re.sub(r"\d", "", plain_name(re.sub(r"[_ -][a-zA-Z]$", "", name))) for name in names}
    return len(stems) == 1 or _are_generic(names) or _are_generic(stems)


def _are_generic(names: set[str]) -> bool:
    return all(_NOT_CLASSES.fullmatch(plain_name(name)) or split_name(name) for name in names)


def _varied(table: pd.DataFrame, levels: list[str]) -> list[str]:
    return [level for level in levels if table[level][table[level] != ""].nunique() > 1]


def _splits_of(level: set[str], goes_deeper: bool, loose: bool) -> dict[str, str] | None:
    """Each folder's split, if a level is one of splits. "train" beside "car" is a class."""
    exact = {name: _split_folder(name) for name in level}
    if all(exact.values()):
        return exact  # type: ignore[return-value]
    if goes_deeper and {"train"} < set(exact.values()) - {None}:  # With an extra split.
        return {name: split or name for name, split in exact.items()}
    if not loose or not all(map(split_name, level)):
        return None
    splits = {name: str(split_name(name)) for name in level}  # train_audio and test_soundscapes.
    return splits if len(set(splits.values())) > 1 else None


def _split_folder(name: str) -> str | None:
    bare = re.sub(r"(set|data|split|audio)$", "", "".join(words_of(name)))
    return next((split for split, usual in SPLIT_NAMES.items() if bare in usual), None)
