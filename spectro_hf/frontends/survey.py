"""Choosing the rate, window and frequency range from what the training clips hold."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from .bandwidth import PASSBAND, bandwidth
from .options import FeatureOptions
from .spectra import taper, to_decibels

RATES = (1000, 2000, 4000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000, 256_000, 384_000)
# Past 10 s a window costs more than it adds; longer clips are scored in several.
LONGEST_WINDOW_SECONDS = 10.0


@dataclass(frozen=True)
class ClipSurvey:
    """What one clip says about the settings. `peaks` is its highest level at each frequency, in decibels."""

    rate: int
    seconds: float
    peaks: np.ndarray
    bandwidth: float  # In hertz.
    shared_hertz: float | None = None  # Where the narrowest classes end, if bandwidth predicts the label.

    @classmethod
    def of(cls, samples: np.ndarray, rate: int) -> "ClipSurvey":
        size = 2048
        padded = torch.from_numpy(np.pad(samples.clip(-1e12, 1e12), (0, max(size - len(samples), 0))))
        frames = padded.unfold(0, size, max(size // 2, len(padded) // 2000))
        window = taper(size, n_fft=size)
        power = torch.fft.rfft(frames * window).abs().square()
        peaks = to_decibels(power.amax(0))
        peaks[:2] = peaks[2]  # An offset is not a sound.
        # The median passes over the few frames in which a clip is cut or clipped, which splatter over every band.
        energy = power.sum(1)
        levels = to_decibels(power[energy >= energy.max() / 1e4].median(0).values / window.square().sum())
        return cls(rate, len(samples) / rate, peaks.numpy(), bandwidth(levels.numpy(), rate))

    def needed_frequency(self, usual_top: float) -> float:
        """How high the sound reaches, in hertz: past `usual_top` only if a sound of its own lies up there."""
        hertz = np.linspace(0, self.rate / 2, len(self.peaks))
        audible = self.peaks > max(self.peaks.max() - 60, -130)
        above = audible & (hertz > usual_top)
        octave_below = self.peaks[(hertz > usual_top / 2) & (hertz <= usual_top)]
        if above.any() and self.peaks[above].max() > octave_below.max() + 6:
            return 1.1 * hertz[above & (self.peaks > self.peaks[above].max() - 20)].max()
        return min(1.1 * hertz[audible].max(initial=0), usual_top)


def choose_range(surveys: list[ClipSurvey], options: FeatureOptions, *, usual_top: float) -> tuple[int, float, bool]:
    """The rate, the top frequency, and whether that is the end of the shared band.

    Otherwise only what is empty in nearly every clip is dropped.
    """
    reach = np.quantile([clip.needed_frequency(usual_top) for clip in surveys], 0.97, method="higher")
    native = int(np.quantile([clip.rate for clip in surveys], 0.97, method="higher"))
    limit = band_limit(surveys, options)
    needed = options.f_max or min(max(reach, 2 * (options.f_min or 0), 400), native / 2, limit)
    enough = min((rate for rate in (*RATES, native) if rate >= 2 * needed), default=math.ceil(2 * needed))
    # Resampling costs more than a transform half as large again.
    rate = options.sampling_rate or (native if enough <= native <= 1.5 * enough else enough)
    f_max = options.f_max or min(rate, max(native, 2 * needed), options.sampling_rate or enough) / 2
    return rate, min(f_max, limit), f_max > limit


def band_limit(surveys: list[ClipSurvey], options: FeatureOptions) -> float:
    """The highest frequency that says nothing of a file's rate or codec, unless the flags ask for more."""
    if (shared := surveys[0].shared_hertz) is None or options.f_max or options.sampling_rate:
        return math.inf
    limit = 10 * math.floor(PASSBAND * shared / 10)
    return limit if limit > (options.f_min or 0) else math.inf


def choose_seconds(surveys: list[ClipSurvey], options: FeatureOptions) -> float:
    """Long enough for nine clips in ten, and for those that are only a little longer."""
    if options.window_seconds:
        return options.window_seconds
    seconds = np.array([clip.seconds for clip in surveys])
    usual = np.quantile(seconds, 0.9, method="higher")
    return float(np.clip(math.ceil(seconds[seconds <= usual * 1.1].max() * 20) / 20, 0.05, LONGEST_WINDOW_SECONDS))


def whole_patches(size: float, patch_size: int) -> int:
    return max(round(size / patch_size), 1) * patch_size
