"""Choosing the rate, window and frequency range from what the training clips hold."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from scipy.fft import next_fast_len
from torchaudio.functional import melscale_fbanks

from ..errors import SpectroError
from ..options import option, values_of
from .bandwidth import PASSBAND, bandwidth
from .feature_extraction_spectrogram import DYNAMIC_RANGE_DB, SpectrogramFeatureExtractor
from .kaldi import KaldiFeatureExtractor
from .spectra import taper, to_decibels

RATES = (1000, 2000, 4000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000, 256_000, 384_000)
# Past 10 s a window costs more than it adds; longer clips are scored in several.
LONGEST_WINDOW_SECONDS = 10.0
SHORTEST_HOP_SECONDS, LONGEST_HOP_SECONDS = 0.005, 0.025
FRAMES_WANTED = 256


@dataclass
class FeatureOptions:
    """Feature settings. Those left unset are chosen from the training clips."""

    sampling_rate: int | None = option(None, "Rate in Hz that audio is resampled to.")
    window_seconds: float | None = option(None, "Seconds of audio that the model sees at once.")
    f_min: float | None = option(None, "Lowest frequency, in Hz.")
    f_max: float | None = option(None, "Highest frequency, in Hz.")
    n_mels: int | None = option(None, "Frequency bands: the height of the image.")
    num_frames: int | None = option(None, "Time steps in a window: the width of the image.")
    channels: Literal["repeat", "deltas", "windows"] | None = option(
        None, "How one spectrogram fills three channels: repeated, with its deltas, or at three window lengths."
    )
    representation: Literal["log-mel", "log-mel-delta", "mel", "linear", "mfcc", "cqt"] | None = option(
        None, "What the image shows; by default log-mel."
    )
    keep_silence: bool = option(False, "Keep the silent ends of clips, which are otherwise skipped.")

    def check_features(self) -> None:
        limits = {"sampling_rate": (400, 1e6), "window_seconds": (0.01, 600), "n_mels": (16, 1024)}
        for name, (lowest, highest) in {**limits, "num_frames": (16, 16_384), "f_max": (10, 5e5)}.items():
            if (value := getattr(self, name)) is not None and not lowest <= value <= highest:
                raise SpectroError(f"--{name} must be from {lowest:g} to {highest:g}, got {value}.")

    def refuse_features(self, fixed_by: str, *, but: Collection[str] = ()) -> None:
        """Raise if a feature setting is given that `fixed_by` decides."""
        for name, value in values_of(self, FeatureOptions).items():
            if name not in but and value is not None and value is not False:
                raise SpectroError(f"{fixed_by} fixes --{name}. Leave out --{name}.")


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


def choose_extractor(
    surveys: list[ClipSurvey], options: FeatureOptions, *, patch_size: int = 16, **fixed: Any
) -> SpectrogramFeatureExtractor:
    """An extractor for the surveyed clips whose image is a whole number of patches."""
    rate, f_max, band_limited = _choose_range(surveys, options, usual_top=16_000)
    seconds = _choose_seconds(surveys, options)
    hop_seconds = np.clip(seconds / FRAMES_WANTED, SHORTEST_HOP_SECONDS * min(1, 32_000 / rate), LONGEST_HOP_SECONDS)
    num_frames = _whole_patches(options.num_frames or np.clip(seconds / hop_seconds, 64, 1024), patch_size)
    hop_length = math.ceil(seconds * rate / (num_frames - 1))
    delta = options.representation == "log-mel-delta"
    settings = {
        "sampling_rate": rate,
        "num_frames": num_frames,
        "hop_length": hop_length,
        # Twice the hop loses no sound between frames; 256 samples still resolve the bands of short clips.
        "win_length": max(2 * hop_length, 256),
        "n_mels": _whole_patches(options.n_mels or 128, patch_size),
        "f_min": min(20.0, f_max / 400) if options.f_min is None else options.f_min,
        "f_max": f_max,
        "band_limited": band_limited,
        "representation": "log-mel" if delta else options.representation or "log-mel",
        "channels": options.channels or ("deltas" if delta else "repeat"),
        "skip_silent_ends": not options.keep_silence,
        **fixed,
    }
    if settings["representation"] == "cqt":
        settings |= _constant_q_settings(settings, options)
    longest = settings["win_length"] * (2 if settings["channels"] == "windows" else 1)
    try:
        extractor = SpectrogramFeatureExtractor(n_fft=longest, **settings)
    except ValueError as error:
        raise SpectroError(f"{error} Change --f_min, --f_max or --sampling_rate.") from error
    # A band's triangle is twice as wide as the gap to the next, and must hold at least one bin.
    bins_needed = 0 if settings["representation"] == "cqt" else rate / (1.8 * np.diff(extractor.frequencies[:2])[0])
    if bins_needed > 2**16:
        raise SpectroError("The bands are too narrow. Widen --f_min to --f_max, or lower --n_mels.")
    extractor.n_fft = 64 * next_fast_len(math.ceil(max(longest, bins_needed) / 64), real=True)
    return extractor


def choose_kaldi_extractor(
    surveys: list[ClipSurvey], options: FeatureOptions, *, patch_size: int, stride: int, stock: Any = None
) -> KaldiFeatureExtractor:
    """An AST extractor as long as the clips. With `stock`, a pretrained AST's, only the length changes."""
    free = ("window_seconds", "num_frames", "keep_silence", *(() if stock else ("sampling_rate", "n_mels")))
    options.refuse_features("This AST's stock extractor", but=free)
    frames = options.num_frames or _choose_seconds(surveys, options) * 100 - 2
    num_frames = patch_size + stride * max(math.ceil((frames - patch_size) / stride), 1)
    if stock:
        extractor = KaldiFeatureExtractor.from_stock(stock, num_frames=num_frames)
        extractor.loop = False
        return extractor
    # Without torchaudio the stock extractor is right only at 16 kHz, so only sound above 8 kHz moves it.
    rate = options.sampling_rate or max(round(2 * _choose_range(surveys, options, usual_top=8000)[1]), 16_000)
    # Its bands always reach half the rate, so only the rate can limit them.
    limit = _band_limit(surveys, options)
    band_limited, rate = 2 * limit < rate, int(min(rate, 2 * limit))
    n_mels = _whole_patches(options.n_mels or 128, patch_size)
    return KaldiFeatureExtractor.create(
        sampling_rate=rate, num_frames=num_frames, n_mels=n_mels, band_limited=band_limited
    )


def tutorial_extractor(surveys: list[ClipSurvey], options: FeatureOptions, **fixed: Any) -> SpectrogramFeatureExtractor:
    """What tutorials feed a ViT: torchaudio's mel power x, as (x - 0.5) / 0.5, resized to 224 x 224."""
    options.refuse_features("--recipe tutorial", but=("window_seconds", "keep_silence"))
    rate, n_fft, hop, bands, floor_db = 22_050, 1024, 512, 64, -100.0
    # Our window and filters sum to one, and our "mel" is in units of the level 80 dB above the floor.
    gains = melscale_fbanks(n_fft // 2 + 1, 0, rate / 2, bands, rate).sum(0) * (n_fft / 2) ** 2
    half = [(0.5 / gains / 10 ** ((floor_db + DYNAMIC_RANGE_DB) / 10)).tolist()]
    return SpectrogramFeatureExtractor(
        sampling_rate=rate,
        num_frames=1 + int(_choose_seconds(surveys, options) * rate) // hop,
        hop_length=hop,
        win_length=n_fft,
        n_fft=n_fft,
        n_mels=bands,
        f_min=0.0,
        representation="mel",
        resize=224,
        floor_db=floor_db,
        mean=half,
        std=half,
        keeps_statistics=True,
        **fixed,
    )


def describe(extractor: SpectrogramFeatureExtractor) -> str:
    """The settings in one line."""
    rows, frames = extractor.image_size
    band = f"{extractor.f_min:.0f}-{extractor.f_max:.0f} Hz"
    if extractor.band_limited:
        levels = "" if isinstance(extractor, KaldiFeatureExtractor) else ", at one level"
        band += f" (the band that all classes share{levels})"
    if frames == 1:
        return f"{extractor.sampling_rate} Hz, {band}, {rows} time averages"
    resized = f"{extractor.n_mels} x {extractor.num_frames} resized to " if extractor.resize else ""
    return (
        f"{extractor.sampling_rate} Hz, {extractor.window_seconds:.2f} s window, "
        f"{band}, {extractor.representation} {resized}{rows} x {frames}, "
        f"channels: {extractor.channels}"
    )


def _choose_range(surveys: list[ClipSurvey], options: FeatureOptions, *, usual_top: float) -> tuple[int, float, bool]:
    """The rate, the top frequency, and whether that is the end of the shared band.

    Otherwise only what is empty in nearly every clip is dropped.
    """
    reach = np.quantile([clip.needed_frequency(usual_top) for clip in surveys], 0.97, method="higher")
    native = int(np.quantile([clip.rate for clip in surveys], 0.97, method="higher"))
    limit = _band_limit(surveys, options)
    needed = options.f_max or min(max(reach, 2 * (options.f_min or 0), 400), native / 2, limit)
    enough = min((rate for rate in (*RATES, native) if rate >= 2 * needed), default=math.ceil(2 * needed))
    # Resampling costs more than a transform half as large again.
    rate = options.sampling_rate or (native if enough <= native <= 1.5 * enough else enough)
    f_max = options.f_max or min(rate, max(native, 2 * needed), options.sampling_rate or enough) / 2
    return rate, min(f_max, limit), f_max > limit


def _band_limit(surveys: list[ClipSurvey], options: FeatureOptions) -> float:
    """The highest frequency that says nothing of a file's rate or codec, unless the flags ask for more."""
    if (shared := surveys[0].shared_hertz) is None or options.f_max or options.sampling_rate:
        return math.inf
    limit = 10 * math.floor(PASSBAND * shared / 10)
    return limit if limit > (options.f_min or 0) else math.inf


def _choose_seconds(surveys: list[ClipSurvey], options: FeatureOptions) -> float:
    """Long enough for nine clips in ten, and for those that are only a little longer."""
    if options.window_seconds:
        return options.window_seconds
    seconds = np.array([clip.seconds for clip in surveys])
    usual = np.quantile(seconds, 0.9, method="higher")
    return float(np.clip(math.ceil(seconds[seconds <= usual * 1.1].max() * 20) / 20, 0.05, LONGEST_WINDOW_SECONDS))


def _whole_patches(size: float, patch_size: int) -> int:
    return max(round(size / patch_size), 1) * patch_size


def _constant_q_settings(settings: dict[str, Any], options: FeatureOptions) -> dict[str, Any]:
    """A whole number of bands an octave, ending below the Nyquist frequency, and a hop that halves evenly."""
    top = min(settings["f_max"], 0.46 * settings["sampling_rate"])
    per_octave = math.ceil(settings["n_mels"] / math.log2(top / (options.f_min or min(32.7, top / 32))))
    return {
        "f_max": top,
        "f_min": top / 2 ** (settings["n_mels"] / per_octave),
        "hop_length": 32 * math.ceil(settings["hop_length"] / 32),
    }
