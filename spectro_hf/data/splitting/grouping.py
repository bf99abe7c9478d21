"""Dividing clips so that related ones stay together and every class keeps its share."""

import numpy as np
import pandas as pd

from ...files import stable_hash
from ..clips import Clips
from ..origins.links import source_ids

# A class's held-out share may stray this far before clips are moved, which keeps splits stable as files are added.
SHARE_TOLERANCE = 0.25


def hold_out(clips: Clips, share: float, *, grouped: bool, salt: str) -> np.ndarray:
    """A mask of about `share` of each class. Every class keeps a source outside it."""
    unit_of, units = _units(clips, grouped=grouped, salt=salt)
    held = np.zeros(len(units), bool)
    for _, stratum in units.sort_values("draw").groupby("stratum"):
        reached = np.concatenate([[0], stratum["size"].cumsum() / stratum["size"].sum()])
        count = int((stratum["draw"] < share).sum())
        if len(stratum) > 1:
            error = np.abs(reached / share - 1)[1:-1]
            allowed = np.flatnonzero(error <= max(SHARE_TOLERANCE, error.min()) + 1e-9) + 1
            count = int(np.clip(count, allowed[0], allowed[-1]))
        held[stratum.index[:count]] = True
    for label in np.flatnonzero(clips.class_counts):
        own = unit_of[clips.have(label)]
        if held[own].all():
            held[units["draw"][own].idxmax()] = False
    return held[unit_of]


def assign_folds(clips: Clips, count: int, *, grouped: bool, salt: str) -> np.ndarray:
    """A fold from 0 for each clip: large sources first, each into the fold with least of its class."""
    unit_of, units = _units(clips, grouped=grouped, salt=salt)
    folds, totals = np.zeros(len(units), int), np.zeros(count)
    for _, stratum in units.sort_values(["size", "draw"], ascending=False).groupby("stratum"):
        filled = np.zeros(count)
        for unit, size in stratum["size"].items():
            folds[unit] = fold = np.lexsort((totals, filled))[0]
            filled[fold] += size
            totals[fold] += size
    return folds[unit_of]


def _units(clips: Clips, *, grouped: bool, salt: str) -> tuple[np.ndarray, pd.DataFrame]:
    """Each clip's unit, and for each unit its size, its rarest class and a draw that depends on its name alone."""
    table = clips.table
    unit_of = pd.factorize(source_ids(table))[0] if grouped else np.arange(len(clips))
    names = table["file"]
    if "digest" in table:
        names = names.mask(names.str.fullmatch(r"row \d+"), table["digest"])
    if grouped and "group" in table:
        names = table["group"].mask(table["group"] == "", names)
    elif not grouped and "start" in table:
        names = names + table["start"].astype(str)
    rarity = np.argsort(np.argsort(clips.class_counts, kind="stable"))
    by_rarity = clips.flags[:, np.argsort(rarity)]
    strata = np.where(by_rarity.any(1), by_rarity.argmax(1), len(rarity))
    draws = [int(stable_hash(salt, name)[:12], 16) / 16**12 for name in names]
    rows = pd.DataFrame({"stratum": strata, "draw": draws, "size": 1})
    units = rows.groupby(unit_of).agg({"stratum": "min", "draw": "min", "size": "sum"})
    # The least of several draws is small; this makes it uniform again.
    distinct = rows.groupby(unit_of)["draw"].nunique()
    return unit_of, units.assign(draw=1 - (1 - units["draw"]) ** distinct)
