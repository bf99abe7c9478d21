"""Pictures of sound."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from transformers.audio_utils import chroma_filter_bank

from ..audio.samples import resample
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.kaldi import KaldiFeatureExtractor
from ..features.spectra import band_power, taper
from ..features.summary import GROUPS
from ..inference.saliency import Explanation
from .plots import BLUE, draw_spectrogram, label_frequencies, plain

PITCH_CLASSES = ("C", "C♯", "D", "D♯", "E", "F", "F♯", "G", "G♯", "A", "A♯", "B")


def clip_figure(
    samples: np.ndarray,
    rate: int,
    extractor: SpectrogramFeatureExtractor,
    *,
    start: float = 0.0,
    size: tuple[float, float] = (4.6, 2.3),
) -> Figure:
    """A clip's spectrogram in the extractor's bands, whole, so that its times match a player's."""
    decibels = extractor.transform(resample(samples, rate, extractor.sampling_rate)).mean(1).T.numpy()
    figure, axes = _bare_figure(size)
    draw_spectrogram(axes, decibels, extractor.frequencies, (start, start + len(samples) / rate))
    return figure


def explanation_figure(explanation: Explanation, *, size: tuple[float, float] = (4.6, 2.3)) -> Figure:
    """The spectrogram in grey, coloured where it spoke for the class."""
    figure, axes = _bare_figure(size)
    draw_spectrogram(axes, explanation.decibels, explanation.frequencies, explanation.seconds, colours="gray")
    relevance = explanation.relevance
    opacity = 0.75 * np.clip(2.5 * (relevance - 0.15), 0, 1)
    extent = axes.images[0].get_extent()
    axes.imshow(
        relevance, alpha=opacity, cmap="autumn", vmin=0.15, vmax=1, origin="lower", aspect="auto", extent=extent
    )
    return figure


def titled_explanation_figure(explanation: Explanation) -> Figure:
    figure = explanation_figure(explanation, size=(9, 4))
    figure.axes[0].set_position((0.08, 0.12, 0.9, 0.78))
    name = plain(explanation.label, "the class")
    figure.axes[0].set_title(f"What spoke for {name} (score {explanation.score:.2f}): red some, yellow most")
    return figure


def feature_maps_figure(
    numbers: np.ndarray, maps: np.ndarray, extractor: SpectrogramFeatureExtractor, layer: int
) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    figure.suptitle(
        f"Layer {layer}: its most varied channels, over the model's window (short clips are {_filled(extractor)})"
    )
    extent = (0, extractor.window_seconds, -0.5, extractor.n_mels - 0.5)
    for axes, number, values in zip(figure.subplots(4, 4, sharex=True, sharey=True).flat, numbers, maps):
        axes.imshow(values, origin="lower", aspect="auto", extent=extent, cmap="viridis")
        label_frequencies(axes, extractor.frequencies)
        axes.set(xlabel="Time (s)", title=f"Channel {number}")
        axes.label_outer()
    return figure


def overview_figure(samples: np.ndarray, rate: int, extractor: SpectrogramFeatureExtractor, title: str) -> Figure:
    """Waveform, spectrogram and chromagram on one time axis."""
    seconds = len(samples) / rate
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    waveform, spectrogram, chromagram = figure.subplots(3, sharex=True, height_ratios=(1, 2, 1.4))
    edges = np.unique(np.linspace(0, len(samples), 2000, endpoint=False).astype(int))
    extremes = (reduce.reduceat(samples, edges) for reduce in (np.minimum, np.maximum))
    waveform.fill_between(edges / rate, *extremes, color=BLUE, linewidth=0.6)
    waveform.set(ylabel="Amplitude", title=plain(title, ""))
    decibels = extractor.transform(resample(samples, rate, extractor.sampling_rate))[:, 0].T.numpy()
    draw_spectrogram(spectrogram, decibels, extractor.frequencies, (0, seconds))
    spectrogram.set_xlabel("")
    figure.colorbar(spectrogram.images[0], ax=spectrogram, label="dB", pad=0.01)
    chromagram.imshow(
        chroma(samples, rate).T, origin="lower", aspect="auto", extent=(0, seconds, -0.5, 11.5), cmap="viridis"
    )
    chromagram.set_yticks(range(12), PITCH_CLASSES, fontsize=8)
    chromagram.set(xlabel="Time (s)", ylabel="Pitch class", xlim=(0, seconds))
    return figure


def chroma(samples: np.ndarray, rate: int) -> np.ndarray:
    """Power in each of the `PITCH_CLASSES`, (frames, 12), each frame scaled to its strongest unless it is faint."""
    size, samples = 2048, resample(samples, rate, 11_025)
    filters = torch.from_numpy(chroma_filter_bank(size, 12, 11_025).T.astype(np.float32))
    hop = max(256, len(samples) // 4000)
    power = band_power(
        torch.from_numpy(np.pad(samples, size // 2)), window=taper(size, n_fft=size), hop_length=hop, filters=filters
    )
    return (power / power.amax(1, keepdim=True).clamp(min=float(power.max()) * 1e-4 + 1e-12)).numpy()


def model_input_figure(samples: np.ndarray, rate: int, extractor: SpectrogramFeatureExtractor, title: str) -> Figure:
    """Each distinct channel of the loudest window, exactly as the model gets it."""
    frames = extractor.spectrogram(samples, rate)
    image = extractor.to_model_input(extractor.loudest_window(frames))[0]
    channels = image.T[None] if image.ndim == 2 else image[:1] if extractor.channels == "repeat" else image
    figure = Figure(figsize=(10, 1 + 3 * len(channels)), layout="constrained")
    start = extractor.prepare(samples, rate)[1] + extractor.loudest_start(frames) * extractor.frame_seconds
    figure.suptitle(
        f"{plain(title, 'The clip')} from {start:.1f} s, as the model sees it ({_filled(extractor)} and normalised)"
    )
    unit = "Power, not decibels" if extractor.representation == "mel" else "Value"
    for number, (axes, values) in enumerate(zip(figure.subplots(len(channels), squeeze=False)[:, 0], channels)):
        if extractor.num_frames == 1:
            places = np.split(np.arange(len(values)), np.cumsum(list(GROUPS.values()))[:-1])
            for name, group in zip(GROUPS, places):
                axes.bar(group, values[group, 0], label=name)
            axes.set(xlabel="Place in the summary vector", ylabel="Standard deviations")
            figure.legend(loc="outside right center", frameon=False)
            continue
        extent = (0, extractor.window_seconds, -0.5, (extractor.n_mfcc or extractor.n_mels) - 0.5)
        shown = axes.imshow(values, origin="lower", aspect="auto", extent=extent, cmap="magma")
        figure.colorbar(shown, ax=axes, label=f"Channel {number}" if len(channels) > 1 else unit, pad=0.01)
        axes.set(xlabel="Time in the window (s)", ylabel="Coefficient")
        if extractor.representation != "mfcc":
            label_frequencies(axes, extractor.frequencies)
    return figure


def _filled(extractor: SpectrogramFeatureExtractor) -> str:
    return "looped" if extractor.loop and not isinstance(extractor, KaldiFeatureExtractor) else "padded"


def _bare_figure(size: tuple[float, float]) -> tuple[Figure, Axes]:
    """With fixed margins, which draw several times faster than a layout engine's."""
    figure = Figure(figsize=size)
    left, bottom = 0.62 / size[0], 0.46 / size[1]
    return figure, figure.add_axes((left, bottom, 0.98 - left, 0.97 - bottom))
