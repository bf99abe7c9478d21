"""Columns that identify a source, though they have none of the usual names."""

import re
from collections.abc import Collection

import pandas as pd

from ..tables.columns import named, plain_name, words_of
from ..tables.text import cell_text
from .values import is_identifier

_SOURCES = (
    "client|user|speaker|spk|talker|patient|subject|participant|individual|singer|actor|artist|author|recordist"
    "|uploader|contributor|video|youtube|freesound|recording|session|source|src"
)
# Alone, these are as likely to be classes.
_SOURCES_WITH_IDS = "person|animal|bird|machine|song|track|rec|xc|yt|original|parent"
_ID_ENDINGS = "id|uid|uuid|number|num|no|nr|code|key|hash|file|filename|url"
_SOURCE_COLUMN = re.compile(
    rf"({_SOURCES})+(name)?|({_SOURCES}|{_SOURCES_WITH_IDS})+({_ID_ENDINGS})|uuid|pid|\w*(speaker|spk)"
)
_ID_WORDS = {"id", "uid", "uuid", "hash"}
# Ids that many sources share, or that only sort the classes.
_NOT_SOURCES = re.compile(r"sentence|prompt|text|word|phrase|class|label|species|taxon|annotat|license|date|time|rate")
_FEWEST_BY_VALUES = 5


def source_columns(table: pd.DataFrame, *, taken: Collection[str]) -> list[str]:
    """Those with a source's name first, and then those with values like ids."""
    by_name, by_values = [], []
    for column in table:
        if (
            column in taken
            or named([column], "label")
            or any(isinstance(cell, list | dict) for cell in table[column].head(20))
        ):
            continue
        values = table[column].map(cell_text)
        distinct = set(values) - {""}
        if _SOURCE_COLUMN.fullmatch(plain_name(column)):
            if not {value.lower() for value in distinct} <= {"0", "1", "true", "false", "yes", "no", "x"}:
                by_name.append(column)
        elif _FEWEST_BY_VALUES <= len(distinct) < 0.9 * (values != "").sum() and not _NOT_SOURCES.search(
            plain_name(column)
        ):
            look_like_ids = sum(map(_looks_like_id, distinct)) > 0.9 * len(distinct)
            if look_like_ids or is_id_column(column):
                by_values.append(column)
    return by_name + by_values


def is_id_column(column: str) -> bool:
    return words_of(column)[-1:] in ([word] for word in _ID_WORDS)


def _looks_like_id(value: str) -> bool:
    """P017, or a long code; not a measurement or a date."""
    is_code = bool(re.fullmatch(r"[A-Za-z]+[_-]?\d+", value)) or is_identifier(value.lower())
    return is_code and not re.fullmatch(r"[-+\d]+[.,:/][\d.,:/ ]+|\d{4}-\d\d-\d\d.*", value)
