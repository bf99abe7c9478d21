"""Choosing, among all that could name a clip's source, what to keep together."""

import numpy as np
import pandas as pd

from .links import linked_rows
from .names import folder_candidates, name_candidate
from .values import Candidate, is_one_a_class


def guess_sources(
    files: list[str], classes: pd.Series, known: pd.DataFrame, columns: pd.DataFrame
) -> tuple[pd.DataFrame, list[Candidate]]:
    """The `known` groups with a column for each further source, and those sources.

    Args:
        files: Each clip's path within its dataset.
        classes: Each clip's labels, as a tuple, before any are renamed.
        known: The groups that a usual column name or a flag gave.
        columns: The table's other columns that could identify a source.
    """
    candidates = [
        Candidate(f"the same {name}", columns[name])
        for name in columns
        if (columns[name] != "").any() and not _is_the_class(columns[name], classes)
    ]
    candidates += folder_candidates(files, classes)[: 0 if candidates or len(known.columns) else 1]
    # Beside a better source, a name's short words and numbers more likely say what was spoken, or which take it is.
    if (named := name_candidate(files, classes)) and (named.are_identifiers or not (candidates or len(known.columns))):
        candidates.append(named)
    groups, accepted = known.copy(), []
    for candidate in candidates:
        joined = groups.assign(**{candidate.reason: candidate.values.str.casefold()})
        if groups.columns.empty or _refines(linked_rows(groups), linked_rows(joined)):
            groups = joined
            accepted.append(candidate)
    return groups, accepted


def _is_the_class(values: pd.Series, classes: pd.Series) -> bool:
    return is_one_a_class(values, classes) and not Candidate("", values).are_identifiers


def _refines(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a further source joins some groups, but not most clips into one, as speakers and their texts would."""
    largest_before, largest_after = (int(np.bincount(groups).max()) for groups in (before, after))
    return len(set(after)) < len(set(before)) and largest_after <= max(len(after) / 2, largest_before)
