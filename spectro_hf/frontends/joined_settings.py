"""Choosing the joined front end's settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import SpectroError
from ..options import options_of
from .encoder_inputs import EncoderInput, ImageInput
from .joined import JoinedFeatureExtractor
from .log_mel_settings import choose_log_mel
from .options import FeatureOptions
from .sample_frames import FRAME_SAMPLES
from .survey import ClipSurvey, choose_range, choose_seconds

# Audio encoders learnt on sound below this frequency, in hertz.
SPEECH_TOP = 8000
# Faster or slower than this, a window becomes too short to describe or too costly.
SHORTEST_SECONDS, LONGEST_SLOWED_SECONDS = 0.3, 20.0
_IMAGE_FLAGS = ("f_min", "n_mels", "num_frames")


@dataclass(frozen=True)
class WindowPlan:
    """What each encoder is told of the data, to choose its input."""

    image: ImageInput
    seconds: float
    speed: float  # Moves the sound into the range of an audio encoder.

    def played(self, rate: int, *, longest: float = math.inf, step: int = 320) -> dict[str, Any]:
        """The `EncoderInput` fields for an audio encoder that takes `longest` seconds, in steps of so many samples."""
        if self.seconds > longest:
            raise SpectroError(f"An encoder of this model takes at most {longest:g} s. Lower --window_seconds.")
        speed = self.speed
        while self.seconds / speed > min(longest, LONGEST_SLOWED_SECONDS) and speed < 1:
            speed *= 2
        samples = max(self.seconds / speed, SHORTEST_SECONDS) * rate
        return {"rate": rate, "samples": step * math.ceil(round(samples / step, 3)), "speed": speed}


def choose_joined(
    surveys: list[ClipSurvey], options: FeatureOptions, encoders: Sequence[Callable[[WindowPlan], EncoderInput]]
) -> JoinedFeatureExtractor:
    """Settings move in coarse steps, so that adding clips seldom outdates the cached embeddings."""
    options.refuse_features("A read-out of encoders", but=("sampling_rate", "f_max", "window_seconds", *_IMAGE_FLAGS))
    rate, f_max, band_limited = choose_range(surveys, options, usual_top=16_000)
    if f_max > rate / 2:
        raise SpectroError(f"--f_max {f_max:g} is above half of --sampling_rate {rate}. Lower it, or raise the rate.")
    rate = 50 * round(2 * f_max / 50)  # Resampling is what keeps higher sound from every encoder.
    seconds = choose_seconds(surveys, options)
    if not options.window_seconds and seconds > 0.2:
        step = 0.1 if seconds < 2 else 0.25
        seconds = step * math.ceil(round(seconds / step, 3))
    frames = max(math.ceil(round(seconds * rate / FRAME_SAMPLES, 3)), 2)
    seconds = frames * FRAME_SAMPLES / rate
    fixed = replace(options_of(options, FeatureOptions), sampling_rate=rate, f_max=rate / 2, window_seconds=seconds)
    log_mel = choose_log_mel(surveys, fixed)
    image = ImageInput(
        rate=rate,
        samples=frames * FRAME_SAMPLES,
        bands=log_mel.n_mels,
        frames=log_mel.num_frames,
        channels=3,
        **{name: getattr(log_mel, name) for name in ("n_fft", "win_length", "hop_length", "f_min", "f_max")},
    )
    inputs = [choose(WindowPlan(image, seconds, _speed(surveys, rate / 2, seconds))) for choose in encoders]
    if not any(each.is_image for each in inputs):
        options.refuse_features("An audio encoder", but=("sampling_rate", "f_max", "window_seconds"))
    return JoinedFeatureExtractor(rate, frames, [*map(JoinedFeatureExtractor.saved_form, inputs)], band_limited)


def _speed(surveys: list[ClipSurvey], f_max: float, seconds: float) -> float:
    """A power of two: below 1 if most clips have a sound of their own above 8 kHz, above 1 if all are very low."""
    top = min(float(np.median([clip.needed_frequency(SPEECH_TOP) for clip in surveys])), f_max)
    if top > SPEECH_TOP:
        return 2.0 ** -math.ceil(math.log2(top / SPEECH_TOP))
    return 2.0 ** max(math.floor(math.log2(min(SPEECH_TOP / 2 / f_max, seconds / SHORTEST_SECONDS))), 0)
