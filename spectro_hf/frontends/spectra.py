"""Signal transforms as plain functions. This file is copied into checkpoints."""

import math
import warnings
from functools import lru_cache

import numpy as np
import torch
import torchaudio.functional as audio_functional
from torch import Tensor

from ..errors import SpectroError

DB_PER_NEPER = 10 / math.log(10)
TRIM_RATIO = 1e-4
NOISE_PEAKS_DB = 6.0  # Noise in one bin passes its mean by this much in 2% of frames.
SILENCE_DB = -140.0
SILENCE_POWER = 10 ** (SILENCE_DB / 10)


def sounding_part(samples: np.ndarray, *, margin: int) -> slice:
    """From the first to the last sample that is within 80 dB of the peak, and `margin` more at each end."""
    peak = max(samples.max(), -samples.min())
    if min(np.abs(samples[: margin + 1]).max(), np.abs(samples[-margin - 1 :]).max()) >= peak * TRIM_RATIO:
        return slice(0, len(samples))
    sounding = np.abs(samples) >= peak * TRIM_RATIO
    first, last = int(sounding.argmax()), len(samples) - int(sounding[::-1].argmax())
    return slice(max(first - margin, 0), last + margin)


@lru_cache(maxsize=32)
def filter_bank(scale: str, *, rate: int, n_fft: int, bands: int, f_min: float, f_max: float) -> Tensor:
    """Triangular filters on the HTK mel or a linear scale, (n_fft // 2 + 1, bands), each summing to one."""
    make = audio_functional.linear_fbanks if scale == "linear" else audio_functional.melscale_fbanks
    with warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
        filters = make(n_fft // 2 + 1, f_min, f_max, bands, rate)
        return filters / filters.sum(0).clamp(min=1e-9)


@lru_cache(maxsize=32)
def taper(win_length: int, *, n_fft: int) -> Tensor:
    """A Hann window centred in `n_fft` samples. It sums to one, so a tone's level does not depend on its length."""
    with torch.inference_mode(False):
        window = torch.hann_window(win_length)
        before = (n_fft - win_length) // 2
        return torch.nn.functional.pad(window / window.sum(), (before, n_fft - win_length - before))


@lru_cache(maxsize=32)
def _diagonal_blocks(filters: Tensor) -> list[tuple[slice, Tensor]]:
    """Eight groups of bands, each with only the bins that it covers. The rest of a filter bank is zeros.

    Each bin has two rows, so that the product also adds the squares of its real and imaginary parts.
    """
    with torch.inference_mode(False):
        groups = filters.repeat_interleave(2, dim=0).chunk(8, dim=1)
        covered = [group.any(1).nonzero().flatten().tolist() or [0] for group in groups]
        return [
            (slice(rows[0], rows[-1] + 1), group[rows[0] : rows[-1] + 1].clone())
            for rows, group in zip(covered, groups)
        ]


def band_power(samples: Tensor, *, window: Tensor, hop_length: int, filters: Tensor) -> Tensor:
    """Power in each band of each whole frame of `samples`: (frames, bands)."""
    powers = []
    # Pieces stay in the CPU's cache, and keep an hour of audio from needing gigabytes.
    for frames in samples.unfold(0, len(window), hop_length).split(2**18 // len(window) + 1):
        parts = torch.view_as_real(torch.fft.rfft(frames * window)).flatten(1)
        squares = parts.mul_(parts)
        powers.append(torch.cat([squares[:, rows] @ block for rows, block in _diagonal_blocks(filters)], dim=1))
    return torch.cat(powers)


def to_decibels(power: Tensor) -> Tensor:
    return 10 * torch.log10(power + SILENCE_POWER)


def noise_ceiling(white_noise: Tensor, nyquist_shares: np.ndarray) -> Tensor:
    """From frames of white noise, the decibels in each band that white or pink noise of that power seldom passes."""
    # Pink noise spreads its power evenly over log-frequency: here over a range of 400 to 1, as 20 Hz to 8 kHz is.
    pink = torch.from_numpy(np.maximum(1 / (np.log(400) * nyquist_shares), 1)).float()
    return to_decibels((10 ** (white_noise / 10)).mean(0) * pink) + NOISE_PEAKS_DB


def deltas(image: Tensor) -> Tensor:
    """The slope over five frames along the last axis, with the ends repeated."""
    padded = torch.cat([image[..., :1], image[..., :1], image, image[..., -1:], image[..., -1:]], dim=-1)
    return (2 * (padded[..., 4:] - padded[..., :-4]) + padded[..., 3:-1] - padded[..., 1:-3]) / 10


def band_centres(scale: str, *, bands: int, f_min: float, f_max: float) -> np.ndarray:
    """The centre of each band, in hertz."""
    if scale == "cqt":
        return np.geomspace(f_min, f_max, bands, endpoint=False)
    if scale == "linear":
        return np.linspace(f_min, f_max, bands + 2)[1:-1]
    return np.geomspace(f_min + 700, f_max + 700, bands + 2)[1:-1] - 700


def constant_q_power(samples: np.ndarray, *, rate: int, hop_length: int, centres: np.ndarray) -> Tensor:
    """Constant-Q power, (frames, bands), scaled like `band_power`."""
    try:
        import librosa
        from librosa.filters import wavelet_lengths
    except ImportError as error:
        raise SpectroError("The constant-Q representation needs librosa, from the `baselines` extra.") from error
    with warnings.catch_warnings(action="ignore"):  # It warns of every clip shorter than its lowest filter.
        spectrum = librosa.cqt(
            np.pad(samples, (0, max(8 * hop_length - len(samples), 0))),
            sr=rate,
            hop_length=hop_length,
            fmin=centres[0],
            n_bins=len(centres),
            bins_per_octave=round(1 / np.log2(centres[1] / centres[0])),
        )
    lengths, _ = wavelet_lengths(freqs=centres, sr=rate)
    power = (np.abs(spectrum) ** 2 / lengths[:, None]).T[: 1 + len(samples) // hop_length]
    return torch.from_numpy(power.astype(np.float32))
