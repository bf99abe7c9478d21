"""Finding where a recording's band ends, and whether that gives its class away."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import hypergeom

# Resamplers and codecs begin to roll off at about this share of the frequency where they end.
PASSBAND = 0.9
# Lower edges are taken for the sound's own. Telephone speech, the narrowest in common use, ends at 3.4 kHz.
LOWEST_CUTOFF = 3000.0
# A cutoff is a fall of 20 dB to no more than the rounding noise of 16 bits, or of 45 dB to anything.
FALL_TO_NOTHING_DB, NOTHING_DBFS, FALL_DB = 20.0, -88.0, 45.0
# Bandwidths within this ratio count as the same.
SAME_BAND = 1.15
LEAST_SHARE_GAP, CHANCE = 0.6, 0.01


@dataclass(frozen=True)
class SharedBand:
    """Clips that end at about `hertz` make up `share` of the class `label`, and `others` of the rest."""

    hertz: float
    label: int
    share: float
    others: float


def bandwidth(levels: np.ndarray, rate: int) -> float:
    """Where a resampler or codec cut a clip off, or else half its rate, in hertz.

    `levels` is the clip's mean spectrum from 0 to half the rate, as the dBFS of white noise of that density.
    A sound's own edge is no cutoff, since the recording's noise goes on above it.
    """
    smooth = np.median(levels[1:].reshape(-1, 8), axis=1)
    step = rate / 2 / len(smooth)
    for edge in range(int(LOWEST_CUTOFF / step), int(len(smooth) / 1.08)):
        above = smooth[int(edge * 1.06) :].max()
        needed = FALL_TO_NOTHING_DB if above < NOTHING_DBFS else FALL_DB
        below = smooth[int(edge * 0.3) : int(edge * 0.94)]
        # The band below must be full up to the edge: the skirts of a tone in silence are not.
        if min(below[-1], np.quantile(below, 0.1)) - above > needed:
            is_full = smooth[int(edge * 0.94) :] > below[-1] - 10
            return (int(edge * 0.94) + int(is_full.argmin())) * step
    return rate / 2


def shared_band(bandwidths: np.ndarray, flags: np.ndarray) -> SharedBand | None:
    """The lowest cutoff that predicts a class, from each clip's bandwidth and its classes, (clips, classes)."""
    cutoffs, sizes = _cutoffs(bandwidths), flags.sum(0)
    is_compared = (sizes > 0) & (sizes < len(flags))
    for cutoff in cutoffs if is_compared.any() else ():
        is_narrow = bandwidths <= cutoff * SAME_BAND
        narrow = flags[is_narrow].sum(0)
        shares = narrow / np.maximum(sizes, 1)
        others = (is_narrow.sum() - narrow) / np.maximum(len(flags) - sizes, 1)
        # Fisher's exact test, corrected for the number of classes and cutoffs tried.
        drawn = hypergeom(len(flags), is_narrow.sum(), sizes)
        chances = np.minimum(drawn.cdf(narrow), drawn.sf(narrow - 1)) * is_compared.sum() * len(cutoffs)
        # Against the most different class, since the rest together may be half narrow and half wide.
        rivals = np.concatenate([shares[is_compared & (2 * sizes >= np.median(sizes))], others[is_compared]])
        gaps = np.maximum(shares - rivals.min(), rivals.max() - shares)
        if (telling := is_compared & (gaps >= LEAST_SHARE_GAP) & (chances < CHANCE)).any():
            label = int(np.where(telling, 1 + shares, 0).argmax())
            hertz = np.quantile(bandwidths[is_narrow & (bandwidths >= cutoff / SAME_BAND)], 0.1, method="lower")
            return SharedBand(float(hertz), label, float(shares[label]), float(others[label]))
    return None


def bandwidths_differ(bandwidths: np.ndarray) -> bool:
    return bool(_cutoffs(bandwidths))


def _cutoffs(bandwidths: np.ndarray) -> list[float]:
    """The lowest of each run of like bandwidths, but for the widest run."""
    lowest: list[float] = []
    for hertz in np.unique(bandwidths):
        if not lowest or hertz > lowest[-1] * SAME_BAND:
            lowest.append(float(hertz))
    return lowest[:-1]
