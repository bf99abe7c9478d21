"""Metrics, as a local `evaluate.Metric` over scikit-learn so that they work offline."""

import warnings
from typing import Any

import datasets
import evaluate
import numpy as np
from scipy.stats import beta
from sklearn import metrics

from ..data.clips import as_flags
from ..tasks.task import MULTI_LABEL, SINGLE_LABEL, task_of
from .roc import mixed_classes

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "map": "mAP",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "auc": "AUC",
    "hamming_loss": "Hamming loss",
}


class SoundMetrics(evaluate.Metric):
    """Scores from class probabilities. Its config's name is the task's `problem_type`."""

    def _info(self) -> evaluate.MetricInfo:
        is_flags = self.config_name == MULTI_LABEL.problem_type
        reference = datasets.List(datasets.Value("bool")) if is_flags else datasets.Value("int64")
        features = datasets.Features({"predictions": datasets.List(datasets.Value("float64")), "references": reference})
        return evaluate.MetricInfo(description="Sound classification", citation="", features=features)

    def _compute(self, predictions: Any, references: Any, thresholds: np.ndarray | None = None) -> dict[str, float]:
        return metrics_of(np.asarray(predictions), np.asarray(references), thresholds)


def compute_metrics(scores: np.ndarray, targets: np.ndarray, thresholds: np.ndarray | None = None) -> dict[str, float]:
    task = task_of(targets)
    metric = SoundMetrics(task.problem_type, keep_in_memory=True, seed=0)
    references = task.targets_of(as_flags(targets, scores.shape[1]))
    return metric.compute(predictions=scores, references=references, thresholds=thresholds)


def metrics_of(scores: np.ndarray, targets: np.ndarray, thresholds: np.ndarray | None = None) -> dict[str, float]:
    """What `SoundMetrics` computes, without its copy of the scores in Arrow."""
    task = task_of(targets)
    return _METRICS[task](scores, as_flags(targets, scores.shape[1]), task.decide(scores, thresholds))


def _metrics_of_classes(scores: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> dict[str, float]:
    _, recall, f1 = class_scores(truth, decided)
    present, is_binary = truth.any(0), len(mixed_classes(truth)) == scores.shape[1] == 2
    return {
        "accuracy": float(metrics.accuracy_score(truth.argmax(1), decided.argmax(1))),
        "balanced_accuracy": _mean(recall[present]),
        "macro_f1": _mean(f1[present | decided.any(0)]),
        "map": _mean_average_precision(scores, truth),
        **({"auc": _auc(scores, truth)} if is_binary else {}),
    }


def _metrics_of_tags(scores: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> dict[str, float]:
    (_, recall, f1), mixed = class_scores(truth, decided), mixed_classes(truth)
    specificity = (~truth & ~decided).sum(0)[mixed] / (~truth).sum(0)[mixed]
    return {
        "map": _mean_average_precision(scores, truth),
        "macro_f1": _mean(f1[truth.any(0)]),
        "micro_f1": float(2 * (truth & decided).sum() / max(truth.sum() + decided.sum(), 1)),
        "auc": _auc(scores, truth),
        "balanced_accuracy": _mean((recall[mixed] + specificity) / 2),
        "hamming_loss": float((truth != decided).mean()),
    }


_METRICS = {SINGLE_LABEL: _metrics_of_classes, MULTI_LABEL: _metrics_of_tags}


def _mean_average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    return _mean([metrics.average_precision_score(truth[:, at], scores[:, at]) for at in np.flatnonzero(truth.any(0))])


def _auc(scores: np.ndarray, truth: np.ndarray) -> float:
    return _mean([metrics.roc_auc_score(truth[:, at], scores[:, at]) for at in mixed_classes(truth)])


def class_scores(truth: np.ndarray, decided: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision, recall and F1 of each class."""
    # An empty extra column keeps scikit-learn from reading a single class as a binary vector.
    padded = [np.pad(flags, ((0, 0), (0, 1))) for flags in (truth, decided)]
    with warnings.catch_warnings(action="ignore"):
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(*padded, zero_division=0)
    return precision[:-1], recall[:-1], f1[:-1]


def accuracy_interval(correct: np.ndarray, sources: np.ndarray) -> list[float]:
    """An exact binomial 95% interval, on fewer effective clips where those of one source succeed or fail together."""
    accuracy, clips = correct.mean(), len(correct)
    _, source = np.unique(sources, return_inverse=True)
    count = source.max() + 1
    effective = float(count)
    if 0 < accuracy < 1 and count > 1:
        variance = (np.bincount(source, correct - accuracy) ** 2).sum() / clips**2 * count / (count - 1)
        effective = min(accuracy * (1 - accuracy) / max(variance, 1e-12), clips)
    right, wrong = accuracy * effective, (1 - accuracy) * effective
    low = beta.ppf(0.025, right, wrong + 1) if right else 0.0
    return [float(low), float(beta.ppf(0.975, right + 1, wrong) if wrong else 1.0)]


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else 0.0
