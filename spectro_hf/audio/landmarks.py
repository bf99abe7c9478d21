"""A clip's spectrogram peaks, which survive re-encoding, resampling, a change of level and light noise."""

import numpy as np
import soxr
from scipy.fft import rfft

RATE, WINDOW, HOP = 16_000, 1024, 256
# The time is in frames, and lies between them. A major peak is the highest point in a wider area.
PEAK = np.dtype([("time", "<f4"), ("bin", "<i2"), ("is_major", "?")])
# Peaks in each band are chosen alone, so that a copy at 8 kHz keeps those of the lower one.
BAND_EDGES = (3, 224, 480)
_REACH_FRAMES, _REACH_BINS = 2, 8  # A peak is the highest point within these, and a major one within twice as much.
_ENOUGH_MAJOR_PEAKS = 60  # A spoken word has under ten, so short clips keep the minor ones too.
_RANGE_DB = 45  # Below the loudest point, light noise would decide where the peaks are.
_BLOCK_FRAMES = 2048
_HIGHEST_AUDIBLE_RATE = 100_000
_TAPER = np.hanning(WINDOW).astype(np.float32)


def find_peaks(samples: np.ndarray, rate: int) -> np.ndarray:
    """The `PEAK`s of mono samples, in order of time."""
    heard_rate = rate if rate < _HIGHEST_AUDIBLE_RATE else rate / 12  # Bats, as a time-expansion detector plays them.
    if heard_rate != RATE:
        samples = soxr.resample(samples, heard_rate, RATE, quality="LQ")
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, WINDOW // 2), WINDOW)[::HOP]
    found = [_peaks_in(frames[start : start + _BLOCK_FRAMES], start) for start in range(0, len(frames), _BLOCK_FRAMES)]
    peaks = np.concatenate(found)
    return peaks[peaks["is_major"]] if peaks["is_major"].sum() >= _ENOUGH_MAJOR_PEAKS else peaks


def _peaks_in(frames: np.ndarray, first_frame: int) -> np.ndarray:
    size = np.abs(rfft(frames * _TAPER)[:, : BAND_EDGES[-1]])
    size[:, : BAND_EDGES[0]] = 0
    near = _highest_around(size)
    is_peak, is_major = (size == near) & (size > size.max() * 10 ** (-_RANGE_DB / 20)), size == _highest_around(near)
    # The first and last frames hold the clip's cut ends, which a longer slice lacks.
    frame, band = np.nonzero(is_peak[2:-2])
    before, top, after = (np.log(size[frame + 2 + step, band] + 1e-20) for step in (-1, 0, 1))
    # A steady tone has no place in time, and two unrelated ones would agree by chance.
    is_sharp = 2 * top - before - after > 0.02
    shift = (after - before)[is_sharp] / (2 * (2 * top - before - after)[is_sharp])
    peaks = np.empty(len(shift), PEAK)
    peaks["time"], peaks["bin"] = frame[is_sharp] + 2 + first_frame + shift, band[is_sharp]
    peaks["is_major"] = is_major[frame + 2, band][is_sharp]
    return np.sort(peaks, order="time")


def _highest_around(size: np.ndarray) -> np.ndarray:
    return _highest_near(_highest_near(size, _REACH_FRAMES).T, _REACH_BINS).T


def _highest_near(values: np.ndarray, reach: int) -> np.ndarray:
    """The maximum within `reach` rows, a power of two, by doubling: several times faster than scipy's filter."""
    values, width = np.pad(values, ((reach, reach), (0, 0))), 1
    while width < 2 * reach:
        values, width = np.maximum(values[:-width], values[width:]), 2 * width
    return np.maximum(values[:-1], values[1:])
