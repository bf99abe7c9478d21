"""What the values that name a source look like."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Candidate:
    """A possible source of each clip; empty where there is none."""

    reason: str  # Completes "clips with ...".
    values: pd.Series

    @property
    def are_identifiers(self) -> bool:
        distinct = set(self.values) - {""}
        return sum(map(is_identifier, distinct)) > 0.8 * len(distinct)

    def described(self, files: pd.Series) -> dict[str, Any]:
        """With the clips of one source as an example."""
        members = files[self.values != ""].groupby(self.values, sort=False).unique()
        value = next((name for name, own in members.items() if len(own) > 1), next(iter(members.index), ""))
        return {"by": self.reason, "sources": len(members), "example": value, "files": list(members.get(value, []))[:2]}


def is_identifier(value: str) -> bool:
    """A hash, UUID, timestamp, catalogue number or other long code, which nobody would use for counting."""
    if value.isdecimal():
        return len(value.lstrip("0")) >= 5 or len(value) == 8
    is_long_hex = bool(re.fullmatch(r"[0-9a-f]{8,}", value))
    return (
        " " not in value.strip("0123456789-: ")
        and len(value) >= 7
        and (is_long_hex or len(re.findall(r"[1-9]", value)) >= 4)
    )


def is_one_a_class(values: pd.Series, classes: pd.Series) -> bool:
    """Whether nearly every class has a single value, so that the values are the classes or groups of them."""
    known = (values != "").to_numpy()
    return (values[known].groupby(classes.to_numpy()[known]).nunique() == 1).mean() >= 0.9
