"""Which times and frequencies drove a class."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from ..errors import SpectroError, join_names
from ..frontends.front_end import ModelInputs
from .torch_engine import TorchEngine


@dataclass
class Explanation:
    """One window of a clip. The arrays are (bands, frames)."""

    label: str
    score: float  # In this window.
    decibels: np.ndarray
    relevance: np.ndarray  # From 0 to 1.
    frequencies: np.ndarray
    seconds: tuple[float, float]


def can_explain(engine: TorchEngine) -> bool:
    return engine.family.has_input_gradient and engine.front_end.has_input_gradient


def explain_clip(
    engine: TorchEngine, samples: np.ndarray, rate: int, label: str | None = None, *, steps: int = 16
) -> Explanation:
    """Integrated gradients from a flat, quiet spectrogram, in the window where the class is strongest."""
    front_end, labels = engine.front_end, engine.facts.labels
    if not can_explain(engine):
        raise SpectroError("This model has no gradient over time and frequency to show. Use a pretrained model.")
    frames, lengths = front_end.pack([front_end.encode(samples, rate)])
    scores = engine.score_frames(frames, lengths)[0]
    number = int(scores.argmax()) if label is None else _number_of(label, labels)
    starts = front_end.window_starts(frames, lengths)[1].tolist()
    start = starts[0]
    if len(starts) > 1:
        windows = front_end.pack([frames[at : at + front_end.num_frames] for at in starts])
        each = engine.score_frames(*windows)
        loudness = front_end.loudness(windows[0].float().unflatten(0, (len(starts), -1))).numpy()
        strengths = each[:, number] * engine.task.window_weights(loudness)
        start, scores = starts[best := int(strengths.argmax())], each[best]

    window = frames[start : start + front_end.num_frames].float().to(engine.model.device)
    shown, frames_at = front_end.as_decibels(window)
    quiet = shown.quantile(0.1)
    total = torch.zeros_like(shown)
    for shares in ((torch.arange(steps, device=shown.device) + 0.5) / steps).split(4):
        # cuDNN refuses a recurrent net's backward pass outside training.
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            path = (quiet + shares[:, None, None, None] * (shown - quiet)).requires_grad_()
            lengths = torch.full((len(path),), len(window), device=path.device)
            inputs = front_end.model_inputs(front_end.cut(frames_at(path).flatten(0, 1), lengths, 0 * lengths), lengths)
            evidence = engine.task.evidence(engine.model(**inputs).logits, number)
            total += torch.autograd.grad(evidence.sum(), path)[0].sum(0)
    attribution = ((shown - quiet) * total).sum(1).T.cpu().numpy()
    relevance = gaussian_filter(
        attribution, (len(attribution) / 50, front_end.num_frames * len(shown) / len(window) / 50)
    ).clip(min=0)
    first = front_end.prepare(samples, rate)[1] + start * front_end.frame_seconds
    return Explanation(
        labels[number],
        float(scores[number]),
        shown.mean(1).T.cpu().numpy(),
        relevance / max(relevance.max(), 1e-12),
        front_end.frequencies,
        (first, first + len(window) * front_end.frame_seconds),
    )


@torch.inference_mode()
def feature_maps(
    engine: TorchEngine, samples: np.ndarray, rate: int, layer: int, most: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and maps, (maps, rows, columns), of a layer's most varied channels for the loudest window."""
    states = engine.family.feature_maps(engine.model, loudest_inputs(engine, samples, rate), engine.front_end)
    if not -len(states) <= layer < len(states):
        raise SpectroError(f"--layer must be from 0 to {len(states) - 1} for this model, got {layer}.")
    maps = states[layer]
    chosen = maps.flatten(1).std(1).argsort(descending=True)[:most]
    return chosen.cpu().numpy(), maps[chosen].cpu().numpy()


def loudest_inputs(engine: TorchEngine, samples: np.ndarray, rate: int) -> ModelInputs:
    """What the model gets for a clip's loudest window."""
    front_end, device = engine.front_end, engine.model.device
    frames = front_end.encode(samples, rate)
    return front_end.model_inputs(front_end.loudest_window(frames).to(device), torch.tensor([len(frames)]).to(device))


def _number_of(label: str, labels: list[str]) -> int:
    matches = [number for number, name in enumerate(labels) if name.casefold() == label.casefold()]
    if not matches:
        raise SpectroError(f"--label {label} is not one of the classes: {join_names(labels, 30)}.")
    return labels.index(label) if label in labels else matches[0]
