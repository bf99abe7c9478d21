"""What the validation split tunes after training: a temperature, or a threshold for each label."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit
from sklearn.metrics import precision_recall_curve

# With few positives, a class's own best threshold is noisy. With this many, it has half the weight.
POSITIVES_FOR_HALF = 20


def fit_temperature(logits: np.ndarray, flags: np.ndarray) -> float:
    """The divisor of the logits that makes confidence match accuracy."""
    clips, classes = logits.shape
    # Allowing for one unseen mistake keeps a small, perfect validation split from giving certainty.
    error_rate = 1 / (clips + 2)
    truth = np.where(flags, 1 - error_rate, error_rate / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -(truth * log_softmax(logits / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-2.5, 2.5), method="bounded").x))


def fit_thresholds(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each class's threshold of best F1, shrunk towards the best shared one in proportion to its rarity."""
    shared = _best_threshold(scores.ravel(), truth.ravel()) if truth.any() else 0.5
    own = [_best_threshold(column, has) if has.any() else shared for column, has in zip(scores.T, truth.T)]
    weight = truth.sum(0) / (truth.sum(0) + POSITIVES_FOR_HALF)
    odds = logit(np.clip([shared, *own], 1e-9, 1 - 1e-9))
    return expit(odds[0] + weight * (odds[1:] - odds[0]))


def _best_threshold(scores: np.ndarray, truth: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    best = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
    # Halfway to the next lower score, to leave room for new positives.
    return float((thresholds[best] + (thresholds[best - 1] if best else 0)) / 2)
