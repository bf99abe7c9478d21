"""Thresholds that meet a target on the validation split, as offsets that move each one to a score of 0.5."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ..data.clips import Clips
from ..errors import SpectroError
from ..tasks.calibration import fit_thresholds
from .roc import Curve, clips_to_measure, mixed_classes

TARGET_TITLES = {"fpr": "a false-positive rate of at most", "recall": "a recall of at least"}
TARGET_TITLES |= {"precision": "a precision of at least"}
# Lists of labels: with too few validation clips to measure the target, short of it, and with no clips to tune on.
DOUBTS = ("too_few_clips", "unmet", "untuned")
_COUNTS = ("true_positives", "positives", "false_positives", "negatives")


@dataclass(frozen=True)
class Target:
    metric: str  # A key of `TARGET_TITLES`.
    value: float

    @classmethod
    def parse(cls, text: object) -> "Target":
        match = re.fullmatch(rf"({'|'.join(TARGET_TITLES)})=(\d*\.?\d+(?:e-\d+)?)(%?)", str(text).replace(" ", ""))
        if not match or not 0 < (value := round(float(match[2]) / (100 if match[3] else 1), 12)) < 1:
            raise SpectroError(
                "--operating_point takes one target above 0 and below 1, such as fpr=0.01, recall=0.95 or "
                f"precision=90%; got {text}."
            )
        return cls(match[1], value)

    @property
    def clips_needed(self) -> int:
        """The negatives (for a false-positive rate) or positives that it takes to measure the target."""
        return clips_to_measure(self.value if self.metric == "fpr" else 1 - self.value)

    def is_measurable(self, curve: Curve) -> bool:
        return (curve.negatives if self.metric == "fpr" else curve.positives) >= self.clips_needed

    def threshold(self, curve: Curve) -> tuple[float, bool]:
        """The best threshold that meets the target, and whether any does. If none does, the one nearest to it."""
        margin = (getattr(curve, self.metric) - self.value) * (-1 if self.metric == "fpr" else 1)
        allowed = np.flatnonzero(margin >= min(margin.max(), 0) - 1e-12)
        cost = curve.false_positives[allowed] if self.metric == "recall" else -curve.true_positives[allowed]
        best = allowed[cost == cost.min()]
        # Each threshold lies halfway to the next lower score, so that no validation clip is on it.
        edges = np.r_[curve.thresholds[1] + 2, curve.thresholds[1:], curve.thresholds[-1] - 2]
        # The middle of the equally good ones leaves room for new clips on both sides.
        at = best[edges[best] >= (edges[best[0]] + edges[best[-1] + 1]) / 2][-1]
        return float(edges[at : at + 2].mean()), bool(margin[at] >= -1e-12)


def fit_operating_point(
    target: Target, logits: np.ndarray, validation: Clips, positive_class: str | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """What to subtract from each class's logit, and the record of it. Multi-label data has no `positive_class`."""
    labels, truth, logits = validation.labels, validation.flags, logits.astype(np.float64)
    if positive_class is None:
        classes, log_odds = list(range(len(labels))), logits
        offsets = logit(fit_thresholds(expit(logits), truth))  # These stand for classes that cannot be tuned.
    else:
        classes, log_odds = [labels.index(positive_class)], logits - logits[:, ::-1]
        offsets = np.zeros(2)
    doubts: dict[str, list[str]] = {name: [] for name in DOUBTS}
    per_class: dict[str, dict[str, Any]] = {}
    tunable = set(mixed_classes(truth))
    for at in classes:
        if at in tunable:
            curve = Curve.of(log_odds[:, at], truth[:, at])
            offsets[at], is_met = target.threshold(curve)
            if not is_met:
                doubts["unmet"].append(labels[at])
            if not target.is_measurable(curve):
                doubts["too_few_clips"].append(labels[at])
        else:
            doubts["untuned"].append(labels[at])
        achieved = _achieved(truth[:, at], log_odds[:, at] >= offsets[at])
        per_class[labels[at]] = {"logit_offset": float(offsets[at]), "validation": achieved}
    total = _total([row["validation"] for row in per_class.values()])
    record = {"metric": target.metric, "target": target.value, "validation": total, **doubts, "per_class": per_class}
    return offsets, record


def with_test(record: dict[str, Any], clips: Clips, decided: np.ndarray) -> dict[str, Any]:
    """The record with what the decisions achieved on test clips."""
    columns = {label: at for at, label in enumerate(clips.labels)}
    per_class = {
        label: {**row, "test": _achieved(clips.flags[:, columns[label]], decided[:, columns[label]])}
        for label, row in record["per_class"].items()
    }
    return {**record, "test": _total([row["test"] for row in per_class.values()]), "per_class": per_class}


def pooled_record(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Over folds, whose validation counts add up. Each fold has its own offsets."""
    per_class = {
        label: {"validation": _total([record["per_class"][label]["validation"] for record in records])}
        for label in records[0]["per_class"]
    }
    doubts = {name: list(dict.fromkeys(label for record in records for label in record[name])) for name in DOUBTS}
    validation = _total([record["validation"] for record in records])
    return {**records[0], "validation": validation, **doubts, "per_class": per_class}


def _achieved(truth: np.ndarray, decided: np.ndarray) -> dict[str, Any]:
    masks = (truth & decided, truth, ~truth & decided, ~truth)
    return _total([{name: int(mask.sum()) for name, mask in zip(_COUNTS, masks)}])


def _total(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The summed counts and their rates, each None if it would be 0 of 0."""
    counts = {name: sum(part[name] for part in parts) for name in _COUNTS}
    hits, positives, alarms, negatives = counts.values()
    shares = {"recall": (hits, positives), "fpr": (alarms, negatives), "precision": (hits, hits + alarms)}
    return {**{name: some / whole if whole else None for name, (some, whole) in shares.items()}, **counts}
