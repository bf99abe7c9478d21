"""Several label files of one folder, as one table."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ...errors import SpectroError
from ..options import COLUMN_FLAGS, DataOptions
from ..tables.columns import has_columns
from .listing import GROUP_PREFIX, POSSIBLE_PREFIX, Entries


def column_flags_for(options: DataOptions, columns: list[str], *, strict: bool) -> DataOptions:
    """Among several tables, a flag is for those that have its column. That some table has it is checked at the end."""
    given = {flag: name for flag in COLUMN_FLAGS if (name := getattr(options, flag)) and name.lower() != "none"}
    absent: dict[str, Any] = {flag: None for flag, name in given.items() if not has_columns(columns, name)}
    return options if strict else replace(options, **absent)


def join_label_files(parts: list[Entries], *, origin: str) -> Entries:
    """Files with labels add their clips, and all add what they know of a clip's split, fold and group."""
    labelled = sorted((part for part in parts if "label" in part.rows), key=lambda part: -len(part.rows))
    if len(parts) == 1:
        return parts[0]
    owners: dict[str, Entries] = {}
    contents = {id(part): _labels_by_file(part) for part in labelled}
    kept = {}
    for part in labelled:
        repeated = set()
        for audio, labels in contents[id(part)].items():
            owner = owners.setdefault(audio, part)
            if owner is not part and contents[id(owner)][audio] == labels:
                repeated.add(audio)
            elif owner is not part and not all({"start", "split"} <= set(one.rows) for one in (owner, part)):
                raise _disagreement(owner, part, audio, "labels")
        kept[id(part)] = _with_origin(part)[~part.rows["audio"].isin(repeated)]
    rows = pd.concat([kept[id(part)] for part in parts if id(part) in kept], ignore_index=True)

    for column in dict.fromkeys(name for part in parts for name in part.rows):
        if column in ("split", "fold") or column.startswith((GROUP_PREFIX, POSSIBLE_PREFIX)):
            known = _values_by_file(parts, column)
            rows[column] = rows[column].fillna(rows["audio"].map(known)) if column in rows else rows["audio"].map(known)
    for part in parts:
        if (
            "label" not in part.rows
            and not part.rows["audio"].isin(rows["audio"]).any()
            and set(part.rows.get("split", ())) != {"test"}
        ):
            raise SpectroError(
                f"{part.origin} names none of the labelled clips. Mend its paths, or pass --ignore_files."
            )
    return Entries(origin, rows)


def _with_origin(part: Entries) -> pd.DataFrame:
    return part.rows.assign(row=[f"{row} of {part.name}" for row in part.rows["row"]]) if part.name else part.rows


def _labels_by_file(part: Entries) -> dict[str, set[tuple]]:
    rows = part.rows.reindex(columns=["audio", "start", "end", "label"]).fillna({"start": -1, "end": -1})
    labels: dict[str, set[tuple]] = {}
    for audio, start, end, label in rows.itertuples(index=False):
        names = sorted(map(str, label)) if isinstance(label, list) else [str(label)]
        labels.setdefault(audio, set()).update((round(start, 3), round(end, 3), name.casefold()) for name in names)
    return labels


def _values_by_file(parts: list[Entries], column: str) -> dict[str, str]:
    """What the tables say of whole files. A table of cuts speaks only for its own rows."""
    known: dict[str, tuple[str, Entries]] = {}
    for part in parts:
        if column in part.rows and not ("start" in part.rows and "label" in part.rows):
            for audio, value in zip(part.rows["audio"], part.rows[column]):
                earlier, owner = known.setdefault(audio, (value, part))
                if earlier != value and owner is not part:
                    raise _disagreement(owner, part, audio, column.rpartition(":")[2] + "s")
    return {audio: value for audio, (value, _) in known.items()}


def _disagreement(first: Entries, second: Entries, audio: str, what: str) -> SpectroError:
    file = first.rows["file"][first.rows["audio"] == audio].iloc[0]
    names = [
        str(row).partition(" of ")[2] or part.origin
        for part in (first, second)
        for row in part.rows["row"][part.rows["audio"] == audio].head(1)
    ]
    return SpectroError(
        f"{names[0]} and {names[1]} give {file} different {what}. "
        "Give the right one as --dataset, or leave the other out with --ignore_files."
    )
