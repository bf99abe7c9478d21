"""What is fitted on the validation split after training: the temperature, thresholds and operating point."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..data.clips import Clips
from ..data.splitting.splits import Split
from ..errors import SpectroError, join_names
from ..options import option
from .operating_point import Target, fit_operating_point
from .positive_class import PositiveClassOptions
from .roc import mixed_classes


@dataclass
class DecisionOptions(PositiveClassOptions):
    operating_point: str | None = option(
        None,
        "For two classes or multi-label data: a target such as fpr=0.01, recall=0.95 or precision=0.9. "
        "The threshold that meets it on validation is saved in the model.",
    )


@dataclass(frozen=True)
class Decision:
    """A model's logits become `logits / temperature - offsets`. `operating_point` is as metrics.json holds it."""

    offsets: np.ndarray
    thresholds: np.ndarray | None
    positive_class: str | None
    target: Target | None
    temperature: float = 1.0
    operating_point: dict[str, Any] | None = None

    @classmethod
    def planned(cls, options: DecisionOptions, split: Split) -> Self:
        """The unfitted decision. It is made before training, so that a flag which cannot act stops the run early."""
        labels, task = split.train.labels, split.train.task
        target = None if options.operating_point is None else Target.parse(options.operating_point)
        if target and task.classes_exclude_each_other and len(labels) != 2:
            raise SpectroError(
                f"--operating_point is for two classes or multi-label data, and this has {len(labels)} classes. "
                "Merge them into two with --label_map, or give each its own threshold with --multi_label."
            )
        if target and not len(mixed_classes(split.calibration.flags)):
            present = [label for label, count in zip(labels, split.calibration.class_counts) if count]
            raise SpectroError(
                "--operating_point needs validation clips with and without a class, and the validation split has only: "
                f"{join_names(present) or 'none'}. Raise --validation_size, or name another --validation_fold."
            )
        counts = np.sum([part.class_counts for part in split.parts.values()], axis=0)
        positive_class = options.positive_of(labels, counts, task)
        frequencies = split.train.class_frequencies
        thresholds = task.default_thresholds(len(labels)) if target else task.expected_thresholds(frequencies)
        return cls(np.zeros(len(labels)), thresholds, positive_class, target)

    @property
    def facts(self) -> dict[str, Any]:
        facts = {"positive_class": self.positive_class, "operating_point": self.operating_point}
        return {name: value for name, value in facts.items() if value is not None}

    def fitted(self, logits: np.ndarray, validation: Clips, *, with_temperature: bool = True) -> Self:
        task = validation.task
        if not len(validation) or not np.isfinite(logits).all():  # A diverged run is reported when it is saved.
            return self
        temperature = task.fit_temperature(logits, validation.flags) if with_temperature else 1.0
        if self.target is None:
            thresholds = task.fit_thresholds(task.probabilities(logits / temperature), validation.flags)
            return replace(self, temperature=temperature, thresholds=thresholds)
        offsets, record = fit_operating_point(self.target, logits / temperature, validation, self.positive_class)
        return replace(self, temperature=temperature, offsets=offsets, operating_point=record)
