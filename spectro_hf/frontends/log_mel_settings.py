"""Choosing the log-mel front end's settings."""

import math
from typing import Any

import numpy as np
from scipy.fft import next_fast_len
from torchaudio.functional import melscale_fbanks

from ..errors import SpectroError
from .feature_extraction_spectrogram import DYNAMIC_RANGE_DB, SpectrogramFeatureExtractor
from .options import FeatureOptions
from .survey import ClipSurvey, choose_range, choose_seconds, whole_patches

SHORTEST_HOP_SECONDS, LONGEST_HOP_SECONDS = 0.005, 0.025
FRAMES_WANTED = 256


def choose_log_mel(
    surveys: list[ClipSurvey], options: FeatureOptions, *, patch_size: int = 16, **fixed: Any
) -> SpectrogramFeatureExtractor:
    """An extractor for the surveyed clips whose image is a whole number of patches."""
    rate, f_max, band_limited = choose_range(surveys, options, usual_top=16_000)
    seconds = choose_seconds(surveys, options)
    hop_seconds = np.clip(seconds / FRAMES_WANTED, SHORTEST_HOP_SECONDS * min(1, 32_000 / rate), LONGEST_HOP_SECONDS)
    num_frames = whole_patches(options.num_frames or np.clip(seconds / hop_seconds, 64, 1024), patch_size)
    hop_length = math.ceil(seconds * rate / (num_frames - 1))
    delta = options.representation == "log-mel-delta"
    settings = {
        "sampling_rate": rate,
        "num_frames": num_frames,
        "hop_length": hop_length,
        # Twice the hop loses no sound between frames; 256 samples still resolve the bands of short clips.
        "win_length": max(2 * hop_length, 256),
        "n_mels": whole_patches(options.n_mels or 128, patch_size),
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
        front_end = SpectrogramFeatureExtractor(n_fft=longest, **settings)
    except ValueError as error:
        raise SpectroError(f"{error} Change --f_min, --f_max or --sampling_rate.") from error
    # A band's triangle is twice as wide as the gap to the next, and must hold at least one bin.
    bins_needed = 0 if settings["representation"] == "cqt" else rate / (1.8 * np.diff(front_end.frequencies[:2])[0])
    if bins_needed > 2**16:
        raise SpectroError("The bands are too narrow. Widen --f_min to --f_max, or lower --n_mels.")
    front_end.n_fft = 64 * next_fast_len(math.ceil(max(longest, bins_needed) / 64), real=True)
    return front_end


def choose_tutorial(surveys: list[ClipSurvey], options: FeatureOptions, **fixed: Any) -> SpectrogramFeatureExtractor:
    """What tutorials feed a ViT: torchaudio's mel power x, as (x - 0.5) / 0.5, resized to 224 x 224."""
    options.refuse_features("--recipe tutorial", but=("window_seconds", "keep_silence"))
    rate, n_fft, hop, bands, floor_db = 22_050, 1024, 512, 64, -100.0
    # Our window and filters sum to one, and our "mel" is in units of the level 80 dB above the floor.
    gains = melscale_fbanks(n_fft // 2 + 1, 0, rate / 2, bands, rate).sum(0) * (n_fft / 2) ** 2
    half = [(0.5 / gains / 10 ** ((floor_db + DYNAMIC_RANGE_DB) / 10)).tolist()]
    return SpectrogramFeatureExtractor(
        sampling_rate=rate,
        num_frames=1 + int(choose_seconds(surveys, options) * rate) // hop,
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


def _constant_q_settings(settings: dict[str, Any], options: FeatureOptions) -> dict[str, Any]:
    """A whole number of bands an octave, ending below the Nyquist frequency, and a hop that halves evenly."""
    top = min(settings["f_max"], 0.46 * settings["sampling_rate"])
    per_octave = math.ceil(settings["n_mels"] / math.log2(top / (options.f_min or min(32.7, top / 32))))
    return {
        "f_max": top,
        "f_min": top / 2 ** (settings["n_mels"] / per_octave),
        "hop_length": 32 * math.ceil(settings["hop_length"] / 32),
    }
