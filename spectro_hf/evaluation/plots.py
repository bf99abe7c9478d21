"""Pictures, drawn without pyplot so that no backend or global style is touched."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

BLUE, ORANGE = "#2563eb", "#d9650b"


def encode(figure: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def plain(text: str, fallback: str) -> str:
    """Text that matplotlib draws as written, or `fallback` if its font lacks a letter."""
    glyphs = get_font(findfont("DejaVu Sans")).get_charmap()
    shortened = text if len(text) <= 28 else f"{text[:27]}…"
    return shortened.replace("$", r"\$") if all(ord(letter) in glyphs for letter in text) else fallback


def draw_spectrogram(axes: Axes, decibels: np.ndarray, frequencies: np.ndarray, seconds: tuple[float, float]) -> None:
    """An image, (bands, frames), over seconds and the hertz of its bands."""
    top = decibels.max()
    extent = (*seconds, -0.5, len(frequencies) - 0.5)
    axes.imshow(decibels, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=top - 80, vmax=top)
    label_frequencies(axes, frequencies)
    axes.set_xlabel("Time (s)")


def label_frequencies(axes: Axes, frequencies: np.ndarray) -> None:
    """Ticks at round frequencies, placed at their true bands."""
    rounded = np.outer(10.0 ** np.arange(6), [1, 2, 5]).ravel()
    ticks: dict[float, str] = {}
    for hertz in rounded[(rounded >= frequencies[0]) & (rounded <= frequencies[-1])][::-1]:
        band = float(np.interp(hertz, frequencies, np.arange(len(frequencies))))
        if not ticks or min(ticks) - band > len(frequencies) / 10:
            ticks[band] = f"{hertz / 1000:g}k" if hertz >= 1000 else f"{hertz:g}"
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylabel("Frequency (Hz)")


def learning_curves(history: Sequence[dict[str, Any]]) -> Figure | None:
    """Loss and score by epoch, from a Trainer's log."""
    panels = {
        "Loss": {"training": "loss", "validation": "eval_loss"},
        "Accuracy": {"training, augmented": "accuracy", "validation": "eval_accuracy"},
    }
    if not any("accuracy" in entry for entry in history):
        panels = {"Loss": panels["Loss"], "mAP": {"validation": "eval_map"}}
    logged = {key for entry in history for key in entry}
    panels = {title: lines for title, lines in panels.items() if logged & set(lines.values())}
    if not panels:
        return None
    figure = Figure(figsize=(4.8 * len(panels), 2.9), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
        for name, key in lines.items():
            if points := [(entry["epoch"], entry[key]) for entry in history if key in entry]:
                axes.plot(*zip(*points), ".-", label=name, color=ORANGE if name == "validation" else BLUE)
        axes.set(title=title, xlabel="Epoch")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    return figure


def most_confused(confusion: np.ndarray, most: int = 60) -> np.ndarray:
    """The classes that a matrix shows: all, or those with most mistakes if all would be illegible."""
    mistakes = confusion.sum(0) + confusion.sum(1) - 2 * np.diag(confusion)
    return np.sort(np.argsort(-mistakes, kind="stable")[:most])


def confusion_figure(confusion: np.ndarray, labels: Sequence[str]) -> Figure:
    shown = most_confused(confusion)
    counts = confusion[np.ix_(shown, shown)]
    shares = counts / np.maximum(confusion[shown].sum(1, keepdims=True), 1)
    side = 3.5 + len(shown) * 0.2
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names = [plain(labels[number], f"class {number}") for number in shown]
    axes.set_xticks(range(len(shown)), names, rotation=90, fontsize=9)
    axes.set_yticks(range(len(shown)), names, fontsize=9)
    axes.set(xlabel="Predicted", ylabel="True")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize=8)
    return figure
