"""Pictures of sound."""

import numpy as np
from matplotlib.figure import Figure

from ..audio.samples import resample
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .plots import draw_spectrogram


def clip_figure(
    samples: np.ndarray,
    rate: int,
    extractor: SpectrogramFeatureExtractor,
    *,
    start: float = 0.0,
    size: tuple[float, float] = (4.6, 2.3),
) -> Figure:
    """A clip's spectrogram in the extractor's bands, untrimmed so that its times match a player's."""
    decibels = extractor.transform(resample(samples, rate, extractor.sampling_rate)).mean(1).T.numpy()
    figure = Figure(figsize=size)
    left, bottom = 0.62 / size[0], 0.46 / size[1]
    axes = figure.add_axes((left, bottom, 0.98 - left, 0.97 - bottom))
    draw_spectrogram(axes, decibels, extractor.frequencies, (start, start + len(samples) / rate))
    return figure
