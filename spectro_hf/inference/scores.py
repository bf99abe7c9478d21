"""From logits to probabilities, decisions and results, in NumPy so that every backend shares it."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def probabilities(logits: np.ndarray, *, multi_label: bool) -> np.ndarray:
    logits = logits.astype(np.float64)
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def as_result(scores: np.ndarray, labels: Sequence[str], thresholds: np.ndarray | None) -> dict[str, Any]:
    """One clip's `label` (or `labels`, given thresholds) and its `scores`, highest first."""
    order = np.argsort(-scores, kind="stable")
    ranked = {labels[at]: float(scores[at]) for at in order}
    if thresholds is None:
        return {"label": labels[order[0]], "scores": ranked}
    return {"labels": [labels[at] for at in order if scores[at] >= thresholds[at]], "scores": ranked}
