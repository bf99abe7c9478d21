"""The usual names of columns and splits, and finding the columns that the user named."""

import re
from collections.abc import Callable, Sequence

import pandas as pd

from ...audio.formats import is_audio_name
from ...errors import SpectroError, join_names

# In order of preference, without case, spaces or punctuation.
ROLE_NAMES = {
    "audio": "audio filename file path filepath audiopath audiofile audiofilename audiofilepath slicefilename fname "
    "wav ytid",
    "label": "label labels class classes category categories classname labelname target targets tags tag species "
    "positivelabels scenelabel eventlabel eventlabels primarylabel annotation classid labelid",
    "fold": "fold kfold cvfold foldid",
    "group": "group groupid speaker speakerid fsid srcfile sourcefile source sourceid recording recordingid "
    "subject subjectid patient patientid participant participantid session sessionid",
    "split": "split subset partition set",
    "start": "start starttime starttimes startseconds startsec starts begin begintime begintimes onset onsets startms",
    "end": "end endtime endtimes endseconds endsec ends stop stoptime offset offsets endms",
}
KNOWN_NAMES = frozenset(" ".join(ROLE_NAMES.values()).split())
SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "devel", "development"),
    "test": ("test", "testing", "eval", "evaluate", "evaluation", "holdout", "heldout"),
}


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def words_of(name: object) -> list[str]:
    """The lower-case words of "Start Time (s)", start_time_s and startTimeS."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", str(name))]


def split_name(name: str) -> str | None:
    """train, validation or test, from any usual spelling: "Val", "train_set", "balanced_train"."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    return next((split for split, usual in SPLIT_NAMES.items() if words & set(usual)), None)


def fold_name(name: str) -> str | None:
    match = re.fullmatch(r"fold(\d+)", plain_name(name))
    return match[1] if match else None


def named(columns: Sequence[str], role: str) -> list[str]:
    """The columns whose names are usual for `role`, best first."""
    plain = [plain_name(column) for column in columns]
    return [column for usual in ROLE_NAMES[role].split() for column, name in zip(columns, plain) if name == usual]


def matching(columns: Sequence[str], name: str) -> list[str]:
    """The columns of that name, in any letter case."""
    return [name] if name in columns else [column for column in columns if plain_name(column) == plain_name(name)]


def requested(columns: Sequence[str], name: str, *, flag: str, origin: str) -> str:
    """The one column that the user named."""
    if len(matches := matching(columns, name)) != 1:
        raise SpectroError(f"{origin} has no column '{name}'. Give --{flag} one of: {join_names(columns, 30)}.")
    return matches[0]


def has_columns(columns: Sequence[str], names: str) -> bool:
    return names in columns or all(matching(columns, part.strip()) for part in names.split(","))


def optional_columns(columns: Sequence[str], role: str, names: str | None, *, origin: str) -> list[str]:
    """The columns that the user named, joined by commas; or "none"; or else all that are named for `role`."""
    if names is None or names.lower() == "none":
        return [] if names else named(columns, role)
    parts = [names] if names in columns else names.split(",")
    return [requested(columns, part.strip(), flag=f"{role}_column", origin=origin) for part in parts]


def path_column(table: pd.DataFrame, name: str | None, exists: Callable[[str], bool], *, origin: str) -> str:
    """The column of file names: the one requested, else the one that holds such names, else the one named so."""
    columns = list(table.columns)
    if name is not None:
        return requested(columns, name, flag="audio_column", origin=origin)
    holding = [column for column in columns if table[column].head(200).map(is_audio_name).mean() > 0.5]
    holding = [column for column in holding if not named([column], "group")] or holding
    candidates = named(holding, "audio") or holding or named(columns, "audio")
    if not candidates:  # Names with no extension, under any heading.
        found = {column: sum(map(exists, set(table[column].map(str)))) for column in columns}
        candidates = [column for column in columns if found[column] == max(found.values()) > 0]
    basenames = {tuple(re.split(r"[\\/]", str(cell))[-1] for cell in table[column].head(200)) for column in candidates}
    if len(basenames) != 1:
        raise undecided("audio", candidates, columns, origin)
    return max(candidates, key=lambda column: len(str(table[column].iloc[0])))


def undecided(role: str, candidates: Sequence[str], columns: Sequence[str], origin: str) -> SpectroError:
    if candidates:
        return SpectroError(f"{origin}: the {role} could be in {join_names(candidates)}. Choose with --{role}_column.")
    return SpectroError(f"{origin}: no {role} column among {join_names(columns)}. Name it with --{role}_column.")
