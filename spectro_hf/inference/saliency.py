"""Which times and frequencies drove a class."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ..errors import SpectroError, listing
from ..features.summary import SummaryFeatureExtractor
from ..features.windowing import loudness
from ..models.modeling_small_net import SmallNetForAudioClassification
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
    """Time averages have no place in time, and the choice of a token has no gradient."""
    is_tokens = getattr(engine.model.config, "net", "").startswith("tokens")
    return not is_tokens and not isinstance(engine.extractor, SummaryFeatureExtractor)


def explain_clip(
    engine: TorchEngine, samples: np.ndarray, rate: int, label: str | None = None, *, steps: int = 16
) -> Explanation:
    """Integrated gradients from a flat, quiet spectrogram, in the window where the class is strongest."""
    extractor, labels = engine.extractor, engine.facts.labels
    if not can_explain(engine):
        raise SpectroError("This model has no gradient over time and frequency to show. Use an image backbone.")
    frames, lengths = extractor.pack([extractor.spectrogram(samples, rate)])
    scores = engine.score_frames(frames, lengths)[0]
    number = int(scores.argmax()) if label is None else _number_of(label, labels)
    starts = extractor.window_starts(frames, lengths)[1].tolist()
    start = starts[0]
    if len(starts) > 1:
        windows = extractor.pack([frames[at : at + extractor.num_frames] for at in starts])
        each = engine.score_frames(*windows)
        strengths = each[:, number]
        if not extractor.loop and not engine.facts.multi_label:  # A softmax names some class even for silence.
            strengths = strengths * loudness(windows[0].float().unflatten(0, (len(starts), -1))).numpy()
        start, scores = starts[best := int(strengths.argmax())], each[best]

    window = frames[start : start + extractor.num_frames].float().to(engine.model.device)
    shown = extractor.floored(window[..., None])[..., 0]
    quiet = shown.quantile(0.1)
    total = torch.zeros_like(shown)
    for shares in ((torch.arange(steps, device=shown.device) + 0.5) / steps).split(4):
        with torch.enable_grad():
            path = (quiet + shares[:, None, None, None] * (shown - quiet)).requires_grad_()
            logits = engine.model(_model_input(engine, path)).logits
            # Raising every logit alike changes no softmax.
            evidence = logits[:, number] - (0 if engine.facts.multi_label else logits.mean(1))
            total += torch.autograd.grad(evidence.sum(), path)[0].sum(0)
    attribution = ((shown - quiet) * total).sum(1).T.cpu().numpy()
    relevance = gaussian_filter(attribution, (extractor.n_mels / 50, extractor.num_frames / 50)).clip(min=0)
    first = extractor.prepare(samples, rate)[1] + start * extractor.frame_seconds
    return Explanation(
        labels[number],
        float(scores[number]),
        shown.mean(1).T.cpu().numpy(),
        relevance / max(relevance.max(), 1e-12),
        extractor.frequencies,
        (first, first + len(shown) * extractor.frame_seconds),
    )


@torch.inference_mode()
def feature_maps(
    engine: TorchEngine, samples: np.ndarray, rate: int, layer: int, most: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and maps, (maps, rows, columns), of a layer's most varied channels for the loudest window."""
    if isinstance(engine.model, SmallNetForAudioClassification):
        raise SpectroError("--layer is for image backbones.")
    extractor = engine.extractor
    image = extractor.to_model_input(extractor.loudest_window(extractor.spectrogram(samples, rate)))
    states = engine.model(image.to(engine.model.device), output_hidden_states=True).hidden_states
    if not -len(states) <= layer < len(states):
        raise SpectroError(f"--layer must be from 0 to {len(states) - 1} for this model, got {layer}.")
    maps = states[layer][0]
    if maps.ndim == 2:
        config, size = engine.model.config, engine.model.config.patch_size
        strides = getattr(config, "frequency_stride", size), getattr(config, "time_stride", size)
        grid = [(side - size) // stride + 1 for side, stride in zip(extractor.image_size, strides)]
        maps = maps[-math.prod(grid) :].T.unflatten(1, grid)
    chosen = maps.flatten(1).std(1).argsort(descending=True)[:most]
    return chosen.cpu().numpy(), maps[chosen].cpu().numpy()


def _model_input(engine: TorchEngine, clips: Tensor) -> Tensor:
    lengths = torch.full((len(clips),), clips.shape[1], device=clips.device)
    return engine.extractor.to_model_input(
        engine.extractor.cut(clips.flatten(0, 1), lengths, torch.zeros_like(lengths))
    )


def _number_of(label: str, labels: list[str]) -> int:
    matches = [number for number, name in enumerate(labels) if name.casefold() == label.casefold()]
    if not matches:
        raise SpectroError(f"--label {label} is not one of the classes: {listing(labels, 30)}.")
    return labels.index(label) if label in labels else matches[0]
