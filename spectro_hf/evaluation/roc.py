"""One class against the rest at every threshold: ROC and precision-recall curves, and the figures read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

FALSE_POSITIVE_RATES = {"recall_at_1pct_fpr": 0.01, "recall_at_5pct_fpr": 0.05}


@dataclass(frozen=True)
class Curve:
    """The counts of clips that score at least each threshold. These fall from infinity to the lowest score."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, truth: np.ndarray) -> "Curve":
        values, place = np.unique(-scores, return_inverse=True)
        counts = [np.r_[0, np.bincount(place[side], minlength=len(values)).cumsum()] for side in (truth, ~truth)]
        return cls(np.r_[np.inf, -values], *counts)

    @property
    def positives(self) -> int:
        return int(self.true_positives[-1])

    @property
    def negatives(self) -> int:
        return int(self.false_positives[-1])

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / self.positives

    @property
    def fpr(self) -> np.ndarray:
        return self.false_positives / self.negatives

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.true_positives + self.false_positives, 1)

    @property
    def auc(self) -> float:
        return float(np.diff(self.fpr) @ (self.recall[1:] + self.recall[:-1]) / 2)

    def recall_at(self, fpr: float) -> float | None:
        """The best recall with at most this false-positive rate; None if one false positive would exceed it."""
        return float(self.recall[self.fpr <= fpr].max()) if self.negatives >= clips_to_measure(fpr) else None


def clips_to_measure(rate: float) -> int:
    """The fewest clips among which one error is no more than `rate`."""
    return int(np.ceil(1 / rate - 1e-6))


def mixed_classes(truth: np.ndarray) -> np.ndarray:
    """The classes that some clips have and some lack."""
    return np.flatnonzero(truth.any(0) & ~truth.all(0))


def roc_metrics(curves: dict[str, Curve]) -> dict[str, Any]:
    """Each class's figures under `roc`, and each recall's mean over the classes in which it can be measured."""
    rows: dict[str, dict[str, Any]] = {
        label: {
            "auc": curve.auc,
            **{key: curve.recall_at(rate) for key, rate in FALSE_POSITIVE_RATES.items()},
            "positives": curve.positives,
            "negatives": curve.negatives,
        }
        for label, curve in curves.items()
    }
    return {**{key: _mean_of_known([row[key] for row in rows.values()]) for key in FALSE_POSITIVE_RATES}, "roc": rows}


def _mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
