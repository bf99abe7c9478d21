"""Pictures of sound."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from transformers.audio_utils import chroma_filter_bank

from ..audio.samples import resample
from ..frontends.front_end import FrontEnd
from ..frontends.spectra import band_power, taper
from ..inference.saliency import Explanation
from .plots import BLUE, draw_spectrogram, label_frequencies, plain

PITCH_CLASSES = ("C", "C♯", "D", "D♯", "E", "F", "F♯", "G", "G♯", "A", "A♯", "B")


def clip_figure(
    samples: np.ndarray,
    rate: int,
    front_end: FrontEnd,
    *,
    start: float = 0.0,
    size: tuple[float, float] = (4.6, 2.3),
) -> Figure:
    """A clip's spectrogram in the extractor's bands, whole, so that its times match a player's."""
    decibels = front_end.spectrogram_to_show(resample(samples, rate, front_end.sampling_rate))
    figure, axes = _bare_figure(size)
    draw_spectrogram(axes, decibels, front_end.frequencies, (start, start + len(samples) / rate))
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


def feature_maps_figure(numbers: np.ndarray, maps: np.ndarray, front_end: FrontEnd, layer: int) -> Figure:
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    figure.suptitle(
        f"Layer {layer}: its most varied channels, over the model's window (short clips are {front_end.filling})"
    )
    extent = (0, front_end.window_seconds, -0.5, len(front_end.frequencies) - 0.5)
    for axes, number, values in zip(figure.subplots(4, 4, sharex=True, sharey=True).flat, numbers, maps):
        axes.imshow(values, origin="lower", aspect="auto", extent=extent, cmap="viridis")
        label_frequencies(axes, front_end.frequencies)
        axes.set(xlabel="Time (s)", title=f"Channel {number}")
        axes.label_outer()
    return figure


def overview_figure(samples: np.ndarray, rate: int, front_end: FrontEnd, title: str) -> Figure:
    """Waveform, spectrogram and chromagram on one time axis."""
    seconds = len(samples) / rate
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    waveform, spectrogram, chromagram = figure.subplots(3, sharex=True, height_ratios=(1, 2, 1.4))
    edges = np.unique(np.linspace(0, len(samples), 2000, endpoint=False).astype(int))
    extremes = (reduce.reduceat(samples, edges) for reduce in (np.minimum, np.maximum))
    waveform.fill_between(edges / rate, *extremes, color=BLUE, linewidth=0.6)
    waveform.set(ylabel="Amplitude", title=plain(title, ""))
    decibels = front_end.spectrogram_to_show(resample(samples, rate, front_end.sampling_rate))
    draw_spectrogram(spectrogram, decibels, front_end.frequencies, (0, seconds))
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


def model_input_figure(samples: np.ndarray, rate: int, front_end: FrontEnd, title: str) -> Figure:
    """Each distinct channel of the loudest window, exactly as the model gets it."""
    frames = front_end.encode(samples, rate)
    view = front_end.input_view(front_end.model_inputs(front_end.loudest_window(frames), torch.tensor([len(frames)])))
    panels = len(view.values) if view.values.ndim == 3 else 1
    figure = Figure(figsize=(10, 1 + 3 * panels), layout="constrained")
    start = front_end.prepare(samples, rate)[1] + front_end.loudest_start(frames) * front_end.frame_seconds
    figure.suptitle(
        f"{plain(title, 'The clip')} from {start:.1f} s, as the model sees it ({front_end.filling} and normalised)"
    )
    all_axes = figure.subplots(panels, squeeze=False)[:, 0]
    if view.groups:
        places = np.split(np.arange(len(view.values)), np.cumsum(list(view.groups.values()))[:-1])
        for name, group in zip(view.groups, places):
            all_axes[0].bar(group, view.values[group], label=name)
        all_axes[0].set(xlabel="Place in the summary vector", ylabel=view.unit)
        figure.legend(loc="outside right center", frameon=False)
    elif view.values.ndim == 1:
        all_axes[0].plot(np.linspace(0, front_end.window_seconds, len(view.values)), view.values, BLUE, linewidth=0.5)
        all_axes[0].set(xlabel="Time in the window (s)", ylabel=view.unit)
    else:
        for number, (axes, values) in enumerate(zip(all_axes, view.values)):
            rows = len(values if view.frequencies is None else view.frequencies)
            extent = (0, front_end.window_seconds, -0.5, rows - 0.5)
            shown = axes.imshow(values, origin="lower", aspect="auto", extent=extent, cmap="magma")
            figure.colorbar(shown, ax=axes, label=f"Channel {number}" if panels > 1 else view.unit, pad=0.01)
            axes.set(xlabel="Time in the window (s)", ylabel="Coefficient")
            if view.frequencies is not None:
                label_frequencies(axes, view.frequencies)
    return figure


def _bare_figure(size: tuple[float, float]) -> tuple[Figure, Axes]:
    """With fixed margins, which draw several times faster than a layout engine's."""
    figure = Figure(figsize=size)
    left, bottom = 0.62 / size[0], 0.46 / size[1]
    return figure, figure.add_axes((left, bottom, 0.98 - left, 0.97 - bottom))
