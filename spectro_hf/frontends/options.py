"""The feature flags."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ..errors import SpectroError
from ..options import option, values_of


@dataclass
class FeatureOptions:
    """Feature settings. Those left unset are chosen from the training clips."""

    sampling_rate: int | None = option(None, "Rate in Hz that audio is resampled to.")
    window_seconds: float | None = option(None, "Seconds of audio that the model sees at once.")
    f_min: float | None = option(None, "Lowest frequency, in Hz.")
    f_max: float | None = option(None, "Highest frequency, in Hz.")
    n_mels: int | None = option(None, "Frequency bands: the height of the image.")
    num_frames: int | None = option(None, "Time steps in a window: the width of the image.")
    channels: Literal["repeat", "tinted", "deltas", "windows"] | None = option(
        None,
        "How one spectrogram fills three channels: repeated, tinted by frequency, with its deltas, or at three window "
        "lengths.",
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
