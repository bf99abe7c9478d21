"""What the validation split decides after training: the temperature, the thresholds and the operating point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import nn

from ..data.clips import Clips
from ..data.splits import Split
from ..errors import SpectroError, listing
from ..evaluation.calibration import fit_temperature, fit_thresholds
from ..evaluation.operating_point import Target, fit_operating_point
from ..evaluation.roc import mixed_classes
from ..inference.scores import probabilities
from .arguments import SpectroTrainingArguments


@dataclass
class Decision:
    """How a model's scores become labels. `operating_point` is the record that metrics.json holds."""

    thresholds: np.ndarray | None
    positive_class: str | None
    target: Target | None
    temperature: float = 1.0
    operating_point: dict[str, Any] | None = None

    @classmethod
    def planned(cls, args: SpectroTrainingArguments, split: Split) -> "Decision":
        """Before training, so that a flag which cannot act stops the run early."""
        labels, multi_label = split.train.labels, split.train.multi_label
        target = None if args.operating_point is None else Target.parse(args.operating_point)
        if target and not multi_label and len(labels) != 2:
            raise SpectroError(
                f"--operating_point is for two classes or multi-label data, and this has {len(labels)} classes. "
                "Merge them into two with --label_map, or give each its own threshold with --multi_label."
            )
        if target and not len(mixed_classes(split.validation.flags)):
            present = [label for label, count in zip(labels, split.validation.class_counts) if count]
            raise SpectroError(
                "--operating_point needs validation clips with and without a class, and the validation split has only: "
                f"{listing(present) or 'none'}. Raise --validation_size, or name another --validation_fold."
            )
        counts = np.sum([part.class_counts for part in split.parts.values()], axis=0)
        positive_class = args.positive_of(labels, counts, multi_label=multi_label)
        return cls(np.full(len(labels), 0.5) if multi_label else None, positive_class, target)

    @property
    def facts(self) -> dict[str, Any]:
        facts = {"positive_class": self.positive_class, "operating_point": self.operating_point}
        return {name: value for name, value in facts.items() if value is not None}

    @torch.no_grad()
    def fit_head(self, head: nn.Linear, logits: np.ndarray, validation: Clips) -> None:
        """Folded into the head, the temperature and the operating point hold wherever the weights are loaded."""
        if not validation.multi_label:
            self.temperature = fit_temperature(logits, validation.targets)
            for parameter in head.parameters():
                parameter.div_(self.temperature)
        offsets = self._fit(logits / self.temperature, validation)
        head.bias.sub_(torch.from_numpy(offsets).to(head.bias))

    def fit_scores(self, scores: np.ndarray, validation: Clips, *, applied_to: np.ndarray) -> np.ndarray:
        """For a model with no head: fit to its validation `scores`, and return other scores as they then are."""
        if self.target is None:
            self.thresholds = fit_thresholds(scores, validation.targets) if validation.multi_label else None
            return applied_to

        def logits(values: np.ndarray) -> np.ndarray:
            return (logit if validation.multi_label else np.log)(values.clip(1e-9, 1 - 1e-9))

        offsets = self._fit(logits(scores), validation)
        return probabilities(logits(applied_to) - offsets, multi_label=validation.multi_label)

    def _fit(self, logits: np.ndarray, validation: Clips) -> np.ndarray:
        """Returns what to subtract from the logits."""
        if self.target and np.isfinite(logits).all():  # A diverged run is reported when it is saved.
            offsets, self.operating_point = fit_operating_point(self.target, logits, validation, self.positive_class)
            return offsets
        if validation.multi_label:
            self.thresholds = fit_thresholds(probabilities(logits, multi_label=True), validation.targets)
        return np.zeros(logits.shape[1])
