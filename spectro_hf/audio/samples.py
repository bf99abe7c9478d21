"""Audio in any form that callers hold it, as mono samples and a rate.

This file is copied into checkpoints with its imports.
"""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import soxr

from ..errors import SpectroError

MAX_ARRAY_CHANNELS = 8
LOUDEST_FLOAT = 64  # +36 dBFS. 32-bit float recorders pass 1, but not this.
# A channel is dead if it never reaches -40 dBFS, and peaks 30 dB below another.
DEAD_PEAK, DEAD_RATIO = 0.01, 30
FEWEST_SAMPLES_TO_JUDGE = 64


class ChannelRanges:
    """Each channel's lowest and highest sample so far, which do not depend on how a recording is cut into blocks."""

    def __init__(self) -> None:
        self.low = self.high = np.zeros(0)
        self.samples = 0

    def add(self, block: np.ndarray, full_scale: float = 1) -> "ChannelRanges":
        """Take in (samples, channels)."""
        if len(self.low) != block.shape[1]:
            self.low = self.high = block[0].astype(float) / full_scale
        self.samples += len(block)
        for part in (block[::61], block):  # A few samples settle ordinary stereo.
            if not self.is_settled:
                self.low = np.minimum(self.low, [channel.min() / full_scale for channel in part.T])
                self.high = np.maximum(self.high, [channel.max() / full_scale for channel in part.T])
        return self

    @property
    def is_settled(self) -> bool:
        """Whether every channel is live, whatever follows."""
        return len(self.low) == 1 or bool(len(self.low) and (self.high - self.low).min() / 2 >= DEAD_PEAK)

    @property
    def live(self) -> np.ndarray:
        """A flag for each channel. An offset is no sound."""
        peaks = (self.high - self.low) / 2
        if self.samples < FEWEST_SAMPLES_TO_JUDGE or not np.isfinite(peaks).all():
            return np.ones(len(self.low), bool)
        return peaks >= min(DEAD_PEAK, peaks.max() / DEAD_RATIO)


def to_mono(audio: Any, full_scale: float | None = None, ranges: ChannelRanges | None = None) -> np.ndarray:
    """An array or tensor, (samples,) or with channels on its shorter axis, as float32 (samples,) in [-1, 1].

    In a stream, pass the same `ranges` with each piece, so that a channel that has been live stays so.
    """
    samples = as_array(audio)
    full_scale = full_scale or full_scale_of(samples)
    if full_scale != 1:
        samples = samples / full_scale - (samples.dtype.kind == "u")
    if samples.ndim == 2:
        block = samples if np.argmin(samples.shape) else samples.T
        samples = mix_down(block, (ranges or ChannelRanges()).add(block).live)
    return np.ascontiguousarray(samples, dtype=np.float32)


def as_array(audio: Any) -> np.ndarray:
    """One clip's samples as they were given, in NumPy."""
    if hasattr(audio, "detach"):
        audio = audio.detach().cpu()
        audio = audio.float() if audio.is_floating_point() else audio
    samples = np.atleast_1d(np.asarray(audio))
    if samples.dtype.kind not in "fiu":
        raise SpectroError(f"Expected audio samples, got {type(audio).__name__}.")
    if samples.ndim > 2 or (samples.ndim == 2 and min(samples.shape) > MAX_ARRAY_CHANNELS):
        raise SpectroError(
            f"Expected one clip with at most {MAX_ARRAY_CHANNELS} channels, got shape {samples.shape}. "
            "Pass several clips as a list."
        )
    if not samples.size:
        raise SpectroError("The audio holds no samples.")
    return samples


def full_scale_of(samples: np.ndarray, *, at_least: float = 1.0) -> float:
    """The value that stands for 1.0. A wide type does not say it: 16-bit values are often held as floats or int64.

    In a stream, pass the earlier pieces' result as `at_least`, so that a quiet piece is not amplified.
    """
    kind, bits = samples.dtype.kind, 8 * samples.itemsize
    if kind == "u" or (kind == "i" and bits <= 16):
        return 2.0 ** (bits - 1)
    peak = max(-float(samples.min()), float(samples.max()))
    if not math.isfinite(peak):
        raise SpectroError("The audio holds NaN or infinite samples.")
    if kind == "f" and at_least == 1 and (peak <= 1 or (peak < LOUDEST_FLOAT and (samples % 1).any())):
        return 1.0
    # Readers put 16 and 24 bits at the top of an int32.
    if kind == "i" and peak <= 2**31 and (at_least == 2**31 or peak > 2**23 or _low_bytes_are_empty(samples)):
        return 2.0**31
    if peak <= 2 ** (16 if kind == "f" else 15):  # Filtering 16-bit values as floats can overshoot.
        return 2.0**15
    raise SpectroError(
        f"The samples reach {peak:.3g}, so their full scale is unclear. "
        "Divide them by it (2**23 for 24 bits, 2**31 for 32), to get floats from -1 to 1."
    )


def _low_bytes_are_empty(samples: np.ndarray) -> bool:
    return samples.itemsize == 4 and bool(samples.any()) and not (samples & 0xFF).any()


def mix_down(block: np.ndarray, live: np.ndarray, full_scale: float = 1) -> np.ndarray:
    """(samples, channels) as the float32 mean of the `live` ones."""
    if len(live) == block.shape[1] and not live.all():  # Joined files may change their channels on the way.
        block = block[:, live]
    # Adding columns is several times faster than `mean(axis=1)`.
    mono = block[:, 0].astype(np.float32)
    if block.shape[1] == 2 and _is_inverted(block):
        mono -= block[:, 1]
    else:
        for channel in block.T[1:]:
            mono += channel
    mono /= np.float32(block.shape[1] * full_scale)
    return mono


def _is_inverted(stereo: np.ndarray) -> bool:
    """Whether the channels would cancel, as those of a balanced microphone in a stereo socket do."""
    left, right = stereo[::61].astype(np.float64).T
    return len(left) > 16 and np.abs(left + right).sum() < np.abs(left - right).sum() / 10


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """Mono samples at another rate, never fewer than one."""
    if rate == new_rate:
        return samples
    resampled = soxr.resample(samples, rate, new_rate)
    return resampled if len(resampled) else samples[:1]


def is_batch(audio: Any) -> bool:
    """Whether `audio` is several clips: a list of anything but numbers, or a 3-D array."""
    if isinstance(audio, list | tuple):
        return not audio or not isinstance(audio[0], int | float | np.number)
    return getattr(audio, "ndim", 1) == 3


def encoded_part(audio: Any) -> str | os.PathLike | bytes | None:
    """The path or bytes that `audio` stands for, or None when it is already samples."""
    if isinstance(audio, Mapping):
        if audio.get("array") is not None or audio.get("raw") is not None:
            return None
        return audio["bytes"] if audio.get("bytes") is not None else audio.get("path")
    return audio if isinstance(audio, str | os.PathLike | bytes) else None


def decoded_part(audio: Any, rate: int | None) -> tuple[np.ndarray, int]:
    """Mono samples and their rate, from an array at `rate` or a dict with its own `sampling_rate`."""
    if isinstance(audio, Mapping):
        rate = audio.get("sampling_rate", rate)
        audio = audio.get("array") if audio.get("raw") is None else audio["raw"]
    if audio is None:
        raise SpectroError('Expected a path, bytes, an array, or a dict with "array" and "sampling_rate".')
    if rate is None or rate <= 0:
        raise SpectroError(f"Samples need a positive sampling_rate, got {rate}.")
    return to_mono(audio), rate


def frame_spectra(frames: np.ndarray) -> np.ndarray:
    """Runs of samples, (frames, samples), as decibels in equal bands: (frames, samples // 2)."""
    window = np.hanning(frames.shape[1] + 1)[:-1]
    power = np.abs(np.fft.rfft(frames * window / window.sum())[:, 1:]) ** 2
    return (10 * np.log10(power + 1e-14)).astype(np.float32)
