"""Pictures, drawn without pyplot so that no backend or global style is touched."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from ..evaluation.roc import Curve

BLUE, ORANGE = "#2563eb", "#d9650b"
CURVES_NAMED = 10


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


def draw_spectrogram(
    axes: Axes, decibels: np.ndarray, frequencies: np.ndarray, seconds: tuple[float, float], colours: str = "magma"
) -> None:
    """An image, (bands, frames), over seconds and the hertz of its bands."""
    top = max(decibels.max(), -90)
    extent = (*seconds, -0.5, len(frequencies) - 0.5)
    axes.imshow(decibels, origin="lower", aspect="auto", extent=extent, cmap=colours, vmin=top - 80, vmax=top)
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


def roc_figure(curves: dict[str, Curve], claimed: dict[str, int]) -> Figure:
    """ROC and precision-recall curves, each with a dot where the model, which `claimed` so many clips, decides."""
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    roc, precision = figure.subplots(1, 2)
    for rank, (label, curve) in enumerate(sorted(curves.items(), key=lambda item: item[1].auc)):
        is_named = rank < CURVES_NAMED
        style: dict[str, Any] = {"color": "#c4c9d2", "linewidth": 0.6, "zorder": 1}
        if is_named:
            style = {"color": BLUE if len(curves) == 1 else f"C{rank}", "clip_on": False}
        name = f"{plain(label, f'class {rank + 1} of the table')}, AUC {curve.auc:.3f}"
        # The leading space keeps matplotlib from hiding a label that starts with an underscore.
        roc.plot(curve.fpr, curve.recall, label=f" {name}" if is_named else None, **style)
        precision.plot(curve.recall, np.r_[curve.precision[1], curve.precision[1:]], drawstyle="steps-pre", **style)
        if is_named:
            at = np.abs(curve.true_positives + curve.false_positives - claimed[label]).argmin()
            roc.plot(curve.fpr[at], curve.recall[at], "o", **style)
            if at:
                precision.plot(curve.recall[at], curve.precision[at], "o", **style)
    roc.plot([0, 1], [0, 1], ":", color="#8a93a3", linewidth=1)
    roc.set(title="ROC", xlabel="False-positive rate", ylabel="Recall")
    precision.set(title="Precision-recall", xlabel="Recall", ylabel="Precision")
    for axes in (roc, precision):
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    title = f"The {CURVES_NAMED} weakest classes" if len(curves) > CURVES_NAMED else None
    figure.legend(loc="outside right upper", frameon=False, fontsize=9, title=title)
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


def bar_figure(values: dict[str, float], title: str, *, width: float, errors: np.ndarray | None = None) -> Figure:
    figure = Figure(figsize=(width, 0.8 + 0.28 * len(values)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(values)), list(values.values()), xerr=errors, color=BLUE, height=0.65, capsize=2)
    axes.set_yticks(range(len(values)), [plain(name, "?") for name in values])
    axes.set(xlabel=title, ylim=(len(values) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def timeline_figure(events: pd.DataFrame, windows: pd.DataFrame, seconds: float, title: str) -> Figure:
    """A row for each class that was detected: its window scores as shading, its events as bars."""
    labels = list(events["label"].value_counts().index[:40])
    figure = Figure(figsize=(12, 1.3 + 0.36 * max(len(labels), 1)), layout="constrained")
    axes = figure.subplots()
    unit, size = ("h", 3600) if seconds > 3 * 3600 else ("min", 60) if seconds > 900 else ("s", 1)
    if labels:
        centres = (windows.index.get_level_values("start") + windows.index.get_level_values("end")).to_numpy() / 2
        # The highest of neighbouring windows, so that a short event still shows in hours of audio.
        firsts = np.arange(0, len(windows), len(windows) // 1500 + 1)
        scores = np.maximum.reduceat(windows[labels].to_numpy(), firsts).T
        edges = np.concatenate([[0], (centres[firsts[1:] - 1] + centres[firsts[1:]]) / 2, [seconds]]) / size
        mesh = axes.pcolormesh(edges, np.arange(len(labels) + 1) - 0.5, scores, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(mesh, ax=axes, label="Window score", pad=0.01)
    for row, label in enumerate(labels):
        spans = events.loc[events["label"] == label, ["start", "end"]].to_numpy() / size
        axes.broken_barh([(start, end - start) for start, end in spans], (row - 0.15, 0.3), color=ORANGE, linewidth=0.8)
    axes.set_yticks(range(len(labels)), [plain(label, f"class {windows.columns.get_loc(label)}") for label in labels])
    axes.set(xlim=(0, seconds / size), ylim=(max(len(labels), 1) - 0.5, -0.5), xlabel=f"Time ({unit})")
    axes.set_title(f"{plain(title, 'Recording')}: events in orange ({len(events)})")
    return figure
