"""Clips that hold the same stretch of sound, found by their spectrogram peaks in about linear time.

Three neighbouring peaks make a key. Sorting the keys brings together the clips that share some, and a pair counts once
its peaks also coincide where the two overlap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...audio.landmarks import BAND_EDGES, PEAK
from .links import linked_rows
from .values import Candidate

# Of the next peaks in a band, these go with each one, so that a peak more or less breaks only some keys.
_PARTNERS = ((1, 2), (1, 3), (2, 3), (2, 4))
_KEY_FRAMES, _LONGEST_KEY_FRAMES = 2, 126
_NEIGHBOURS = 6  # In the sorted keys. Many copies of one sound still join up, in a chain.
_MOST_KEYS = 40_000_000  # Past this, a fixed share of the keys is used.
_FEWEST_KEYS = 2
# The matching peaks, their distinct frequencies and their share: of an overlap, or of a whole clip that has few peaks.
_ENOUGH_IN_OVERLAP, _ENOUGH_IN_WHOLE = (10, 5, 0.4), (6, 3, 0.75)


def copy_sets(table: pd.DataFrame, peaks: pa.ChunkedArray) -> list[str]:
    """For each clip, a name that it shares with its near-copies; empty if it has none."""
    found = [np.frombuffer(content or b"", PEAK) for content in peaks.to_pylist()]
    pairs = copy_pairs(found, linked_rows(table[["digest", *["file"] * ("start" in table)]]))
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(table), len(table)))
    sets = connected_components(graph, directed=False)[1]
    names = table["digest"].fillna("").groupby(sets).transform("min")
    return list(names.where(np.bincount(sets)[sets] > 1, ""))


def described_copies(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The sets of near-copies as `Candidate.described` gives them, if there are any."""
    if "copies" not in table or not (table["copies"] != "").any():
        return []
    return [Candidate("nearly the same sound", table["copies"]).described(table["file"]) | {"example": ""}]


def copy_pairs(peaks: Sequence[np.ndarray], sources: np.ndarray) -> np.ndarray:
    """Pairs of clips, (pairs, 2), enough to join all near-copies. Those with equal `sources` are joined already."""
    joined = {source: source for source in sources.tolist()}

    def root(source: int) -> int:
        while joined[source] != source:
            joined[source] = source = joined[joined[source]]
        return source

    pairs = []
    for first, second, offset in _candidates(peaks, sources):
        one, other = root(sources[first]), root(sources[second])
        if one != other and _coincide(peaks[first], peaks[second], offset):
            joined[one] = other
            pairs.append((first, second))
    return np.array(pairs, int).reshape(-1, 2)


def _keys_of(peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key, and the time of its first peak."""
    keys, times = [], []
    is_low, is_major = peaks["bin"] < BAND_EDGES[1], peaks["is_major"]
    bands = [peaks[is_low & is_major], peaks[~is_low & is_major]]
    for band in bands if is_major.all() else [*bands, peaks[is_low], peaks[~is_low]]:
        time, bins = band["time"], band["bin"].astype(np.int64)
        for second, third in _PARTNERS:
            count = max(len(band) - third, 0)
            key, longest = bins[:count], time[third:][:count] - time[:count]
            for step in (second, third):
                delay = ((time[step:][:count] - time[:count]) / _KEY_FRAMES).astype(np.int64)
                key = (key << 9 | bins[step:][:count]) << 6 | delay & 63
            keys.append(key[longest < _LONGEST_KEY_FRAMES])
            times.append(time[:count][longest < _LONGEST_KEY_FRAMES])
    return np.concatenate(keys), np.concatenate(times)


def _candidates(peaks: Sequence[np.ndarray], sources: np.ndarray) -> list[tuple[int, int, float]]:
    """The clips that share keys at one offset, with that offset in frames; those that share most first."""
    thinning = 1 + len(_PARTNERS) * sum(map(len, peaks)) // _MOST_KEYS
    found = [
        (keys[kept], times[kept]) for keys, times in map(_keys_of, peaks) for kept in [keys % 1009 % thinning == 0]
    ]
    keys, times = (np.concatenate(part) for part in zip(*found))
    clips = np.repeat(np.arange(len(peaks)), [len(own) for own, _ in found])
    order = np.argsort(keys, kind="stable")
    keys, times, clips = keys[order], times[order], clips[order]
    matches = []
    for step in range(1, _NEIGHBOURS + 1):
        at = np.flatnonzero(keys[step:] == keys[:-step])
        at = at[sources[clips[at]] != sources[clips[at + step]]]
        matches.append((clips[at] * len(peaks) + clips[at + step], times[at] - times[at + step]))
    pair, offset = (np.concatenate(part) for part in zip(*matches))
    order = np.lexsort((offset, pair))
    pair, offset = pair[order], offset[order]
    starts = np.flatnonzero(np.r_[len(pair) > 0, (np.diff(pair) != 0) | (np.diff(offset) > 0.5)])
    votes = np.diff(np.r_[starts, len(pair)])
    best = np.argsort(-votes, kind="stable")[: (votes >= _FEWEST_KEYS).sum()]
    return [(*divmod(int(pair[starts[at]]), len(peaks)), float(offset[starts[at] + votes[at] // 2])) for at in best]


def _coincide(first: np.ndarray, second: np.ndarray, offset: float) -> bool:
    """Whether, where the clips overlap, enough of the sparser one's peaks are in the same places."""
    times = first["time"], second["time"] + offset
    start, end = max(time[0] for time in times) - 1, min(time[-1] for time in times) + 1
    top = min(first["bin"].max(), second["bin"].max()) + 1
    kept = [(time > start) & (time < end) & (peaks["bin"] <= top) for time, peaks in zip(times, (first, second))]
    overlaps = [(time[own], peaks["bin"][own]) for time, peaks, own in zip(times, (first, second), kept)]
    (time, bins), (other_time, other_bins) = sorted(overlaps, key=lambda overlap: len(overlap[0]))
    if len(time) < _ENOUGH_IN_WHOLE[0]:
        return False
    nearest = np.minimum(np.searchsorted(other_time, time - 0.5)[:, None] + np.arange(16), len(other_time) - 1)
    is_near = (np.abs(other_time[nearest] - time[:, None]) < 0.5) & (np.abs(other_bins[nearest] - bins[:, None]) <= 1)
    is_match = is_near.any(axis=1)
    # Two recordings of one make of alarm agree in all their beeps, so each frequency counts once.
    weights = 1 / np.bincount(bins)[bins]
    count, frequencies = is_match.sum(), len(set(bins[is_match] // 3))
    in_overlap = (count, frequencies, min(is_match.mean(), np.average(is_match, weights=weights)))
    in_whole = (count, frequencies, min(count / min(len(first), len(second)), in_overlap[2]))
    return any(
        map(np.all, (np.greater_equal(in_overlap, _ENOUGH_IN_OVERLAP), np.greater_equal(in_whole, _ENOUGH_IN_WHOLE)))
    )
