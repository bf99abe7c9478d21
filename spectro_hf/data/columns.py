"""Which column of a table plays which role."""

import re
from collections.abc import Sequence

import pandas as pd

from ..audio.formats import is_audio_name
from ..errors import SpectroError, listing

# In order of preference, without case, spaces or punctuation.
ROLE_NAMES = {
    "audio": "audio filename file path filepath audiopath audiofile audiofilename slicefilename fname wav ytid",
    "label": "label labels class classes category categories classname labelname target targets tags tag species "
    "positivelabels scenelabel eventlabel eventlabels primarylabel annotation classid labelid",
    "fold": "fold kfold cvfold foldid",
    "group": "group groupid speaker speakerid fsid srcfile sourcefile source sourceid recording recordingid "
    "subject subjectid patient patientid participant participantid session sessionid",
    "split": "split subset partition set",
    "start": "start starttime starttimes startseconds startsec starts begin begintime begintimes onset startms",
    "end": "end endtime endtimes endseconds endsec ends stop stoptime offset endms",
}
KNOWN_NAMES = frozenset(" ".join(ROLE_NAMES.values()).split())
_NEVER_LABELS = {
    "id",
    "index",
    "duration",
    "seconds",
    "samplingrate",
    "samplerate",
    "notes",
    "comment",
    "comments",
}
_FLAG_VALUES = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "x", "", "none", "nan"}


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def named(columns: Sequence[str], role: str) -> list[str]:
    """The columns whose names are usual for `role`, best first."""
    return [column for usual in ROLE_NAMES[role].split() for column in columns if plain_name(column) == usual]


def requested(columns: Sequence[str], name: str, *, flag: str, origin: str) -> str:
    """The column that the user named, in any letter case."""
    matches = [name] if name in columns else [column for column in columns if plain_name(column) == plain_name(name)]
    if len(matches) != 1:
        raise SpectroError(f"{origin} has no column '{name}'. Give --{flag} one of: {listing(columns, 30)}.")
    return matches[0]


def optional_columns(columns: Sequence[str], role: str, names: str | None, *, origin: str) -> list[str]:
    """The columns that the user named, joined by commas; or "none"; or else all that are named for `role`."""
    if names is None or names.lower() == "none":
        return [] if names else named(columns, role)
    parts = [names] if names in columns else names.split(",")
    return [requested(columns, part.strip(), flag=f"{role}_column", origin=origin) for part in parts]


def path_column(table: pd.DataFrame, name: str | None, *, origin: str) -> str:
    """The column of file names: the one requested, else the one that holds such names, else the one named so."""
    columns = list(table.columns)
    if name is not None:
        return requested(columns, name, flag="audio_column", origin=origin)
    holding = [column for column in columns if table[column].head(200).map(is_audio_name).mean() > 0.5]
    holding = [column for column in holding if not named([column], "group")] or holding
    candidates = named(holding, "audio") or holding or named(columns, "audio")
    basenames = {tuple(re.split(r"[\\/]", str(cell))[-1] for cell in table[column].head(200)) for column in candidates}
    if len(basenames) != 1:
        raise _undecided("audio", candidates, columns, origin)
    return max(candidates, key=lambda column: len(str(table[column].iloc[0])))


def label_columns(table: pd.DataFrame, name: str | None, *, taken: Sequence[str | None], origin: str) -> list[str]:
    """The one column of labels, or several 0/1 columns that each stand for a class."""
    columns = list(table.columns)
    if name is not None:
        return optional_columns(columns, "label", name, origin=origin)
    free = [column for column in columns if column not in taken]
    if candidates := named(free, "label"):
        if len(candidates) == 1:
            return candidates
        cells = table[candidates].map(str)
        if len(cells.drop_duplicates()) == cells.nunique().min():
            # They say the same, as `class` and `classID` do: names beat numbers.
            return [min(candidates, key=lambda column: cells[column].str.fullmatch(r"[\d.\-\[\], ]*").all())]
        raise _undecided("label", candidates, columns, origin)
    free = [column for column in free if plain_name(column) not in KNOWN_NAMES | _NEVER_LABELS]
    flags = [column for column in free if {str(cell).lower() for cell in table[column]} <= _FLAG_VALUES]
    if len(flags) > 1 and len(flags) >= len(free) / 2:
        return flags
    if len(free) > 1:
        raise _undecided("label", free, columns, origin)
    return free


def _undecided(role: str, candidates: Sequence[str], columns: Sequence[str], origin: str) -> SpectroError:
    if candidates:
        return SpectroError(f"{origin}: the {role} could be in {listing(candidates)}. Choose with --{role}_column.")
    return SpectroError(f"{origin}: no {role} column among {listing(columns)}. Name it with --{role}_column.")
