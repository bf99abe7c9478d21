"""All that differs between single-label and multi-label classification.

Exported models use it too, so importing it loads neither torch nor SciPy.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .pooling import highest_window, mean_by_loudness

if TYPE_CHECKING:
    from torch import Tensor

# With fewer, a tenth of the clips is missed in training, and has too few positives to fit thresholds on.
FEWEST_CLIPS_TO_HOLD_OUT = 2000


class Task(ABC):
    """Logits, scores and flags are all (clips, classes)."""

    multi_label: bool
    problem_type: str  # As a `transformers` config names it.
    class_noun: str
    result_key: str
    main_metric: str  # Ranks models.
    baseline_metric: str  # Tests a model's lead over a baseline.
    classes_exclude_each_other: bool

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def logits_of(self, scores: np.ndarray) -> np.ndarray:
        """The inverse of `probabilities`."""

    @abstractmethod
    def normalise(self, votes: np.ndarray) -> np.ndarray:
        """Probabilities from per-class votes between 0 and 1."""

    @abstractmethod
    def pool(self, logits: "Tensor", loudness: "Tensor", clip: "Tensor", clips: int) -> "Tensor":
        """One row a clip from one row a window. `clip` is each window's clip."""

    @abstractmethod
    def window_weights(self, loudness: np.ndarray) -> np.ndarray:
        """How much each window's scores say about its clip."""

    @abstractmethod
    def evidence(self, logits: "Tensor", label: int) -> "Tensor":
        """The part of each row of logits that moves a class's score."""

    @abstractmethod
    def targets_of(self, flags: np.ndarray) -> np.ndarray:
        """Flags in the form that `Clips.targets` has."""

    @abstractmethod
    def target_rows(self, labels: "Tensor", classes: int) -> "Tensor":
        """A batch of `Clips.targets` as float rows."""

    @abstractmethod
    def mix_targets(self, own: "Tensor", other: "Tensor", share: "Tensor") -> "Tensor":
        """The target of two clips played together, where `other` has `share` of the peak amplitude."""

    @abstractmethod
    def losses(self, logits: "Tensor", targets: "Tensor", *, label_smoothing: float = 0.0) -> "Tensor":
        """One a clip."""

    @abstractmethod
    def initial_bias(self, frequencies: np.ndarray) -> np.ndarray: ...

    def wants_validation(self, clips: int) -> bool:
        """Whether some of so many training clips are better spent on calibration."""
        return False

    def default_thresholds(self, classes: int) -> np.ndarray | None:
        return None

    def expected_thresholds(self, frequencies: np.ndarray) -> np.ndarray | None:
        """Those to use when there are no held-out scores to fit them on."""
        return None

    def fit_temperature(self, logits: np.ndarray, flags: np.ndarray) -> float:
        return 1.0

    def fit_thresholds(self, scores: np.ndarray, flags: np.ndarray) -> np.ndarray | None:
        return None

    @abstractmethod
    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float | None = None) -> np.ndarray:
        """The predicted classes as flags. Every command turns scores into labels here."""

    @abstractmethod
    def error_size(self, scores: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """How confidently wrong each clip's scores are."""

    def result(self, scores: np.ndarray, labels: Sequence[str], thresholds: np.ndarray | None) -> dict[str, Any]:
        """One clip's prediction and its `scores`, highest first."""
        order, decided = np.argsort(-scores, kind="stable"), self.decide(scores, thresholds)
        predicted = [labels[at] for at in order if decided[at]]
        return {
            self.result_key: predicted if self.multi_label else predicted[0],
            "scores": {labels[at]: float(scores[at]) for at in order},
        }


class SingleLabel(Task):
    multi_label = False
    problem_type = "single_label_classification"
    class_noun, result_key = "classes", "label"
    main_metric, baseline_metric = "accuracy", "balanced_accuracy"
    classes_exclude_each_other = True

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        logits = logits.astype(np.float64)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))

    def logits_of(self, scores: np.ndarray) -> np.ndarray:
        return np.log(scores.clip(1e-9))

    def normalise(self, votes: np.ndarray) -> np.ndarray:
        return votes / np.maximum(votes.sum(1, keepdims=True), 1e-12)

    def pool(self, logits: "Tensor", loudness: "Tensor", clip: "Tensor", clips: int) -> "Tensor":
        return mean_by_loudness(logits, loudness, clip, clips)

    def window_weights(self, loudness: np.ndarray) -> np.ndarray:
        return loudness

    def evidence(self, logits: "Tensor", label: int) -> "Tensor":
        return logits[:, label] - logits.mean(1)  # Raising every logit alike changes no softmax.

    def targets_of(self, flags: np.ndarray) -> np.ndarray:
        return flags.argmax(1)

    def target_rows(self, labels: "Tensor", classes: int) -> "Tensor":
        return labels.new_zeros(len(labels), classes).scatter(1, labels[:, None], 1).float()

    def mix_targets(self, own: "Tensor", other: "Tensor", share: "Tensor") -> "Tensor":
        return own.lerp(other, share)

    def losses(self, logits: "Tensor", targets: "Tensor", *, label_smoothing: float = 0.0) -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits.float(), targets, label_smoothing=label_smoothing, reduction="none")

    def initial_bias(self, frequencies: np.ndarray) -> np.ndarray:
        return np.zeros_like(frequencies)

    def fit_temperature(self, logits: np.ndarray, flags: np.ndarray) -> float:
        from .calibration import fit_temperature

        return fit_temperature(logits, flags)

    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float | None = None) -> np.ndarray:
        is_highest = np.arange(scores.shape[-1]) == scores.argmax(-1)[..., None]
        return is_highest if thresholds is None else is_highest & (scores >= thresholds)

    def error_size(self, scores: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return scores.max(1) - scores[truth]


class MultiLabel(Task):
    multi_label = True
    problem_type = "multi_label_classification"
    class_noun, result_key = "multi-label classes", "labels"
    main_metric, baseline_metric = "map", "auc"
    classes_exclude_each_other = False

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def logits_of(self, scores: np.ndarray) -> np.ndarray:
        scores = scores.clip(1e-9, 1 - 1e-9)
        return np.log(scores / (1 - scores))

    def normalise(self, votes: np.ndarray) -> np.ndarray:
        return votes

    def pool(self, logits: "Tensor", loudness: "Tensor", clip: "Tensor", clips: int) -> "Tensor":
        return highest_window(logits, loudness, clip, clips)

    def window_weights(self, loudness: np.ndarray) -> np.ndarray:
        return np.ones_like(loudness)

    def evidence(self, logits: "Tensor", label: int) -> "Tensor":
        return logits[:, label]

    def targets_of(self, flags: np.ndarray) -> np.ndarray:
        return flags

    def target_rows(self, labels: "Tensor", classes: int) -> "Tensor":
        return labels.float()

    def mix_targets(self, own: "Tensor", other: "Tensor", share: "Tensor") -> "Tensor":
        return own.maximum(other * (4 * share).clamp(max=1))  # A label counts in full once its sound is within 10 dB.

    def losses(self, logits: "Tensor", targets: "Tensor", *, label_smoothing: float = 0.0) -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        # Summed over classes, so that the gradient does not shrink as classes are added.
        return binary_cross_entropy_with_logits(logits.float(), targets, reduction="none").sum(1)

    def initial_bias(self, frequencies: np.ndarray) -> np.ndarray:
        return self.logits_of(frequencies)  # From 0.5, the first epochs would only learn that labels are rare.

    def wants_validation(self, clips: int) -> bool:
        return clips >= FEWEST_CLIPS_TO_HOLD_OUT

    def default_thresholds(self, classes: int) -> np.ndarray:
        return np.full(classes, 0.5)

    def expected_thresholds(self, frequencies: np.ndarray) -> np.ndarray:
        """F1 is best at a threshold of half its own value (Lipton et al., 2014), and rarer labels have a lower F1."""
        return np.sqrt(np.maximum(frequencies, frequencies.mean())).clip(0.1, 0.5)

    def fit_thresholds(self, scores: np.ndarray, flags: np.ndarray) -> np.ndarray:
        from .calibration import fit_thresholds

        return fit_thresholds(scores, flags)

    def decide(self, scores: np.ndarray, thresholds: np.ndarray | float | None = None) -> np.ndarray:
        return scores >= (0.5 if thresholds is None else thresholds)

    def error_size(self, scores: np.ndarray, truth: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return (np.abs(scores - truth) * (truth != decided)).max(1)


SINGLE_LABEL, MULTI_LABEL = SingleLabel(), MultiLabel()


def task_named(problem_type: str | None) -> Task:
    return MULTI_LABEL if problem_type == MULTI_LABEL.problem_type else SINGLE_LABEL


def task_of(targets: np.ndarray) -> Task:
    """Class numbers, (clips,), are single-label; flags, (clips, classes), are multi-label."""
    return MULTI_LABEL if targets.ndim == 2 else SINGLE_LABEL
