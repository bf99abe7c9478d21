"""A model's scores on held-out clips, and the numbers and tables that follow from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.clips import Clips
from ..data.origins.links import source_ids
from ..data.splitting.splits import Split
from .metadata_baseline import metadata_scores
from .metrics import accuracy_interval, class_scores, compute_metrics, metrics_of
from .operating_point import with_test
from .roc import Curve, mixed_classes, roc_metrics
from .significance import lead_over


@dataclass
class Results:
    clips: Clips
    scores: np.ndarray  # Probabilities, (clips, classes).
    thresholds: np.ndarray | None = None  # For multi-label data: (classes,), or a row a clip.
    frequencies: np.ndarray | None = None  # Of each class in training; by default, in `clips`.
    facts: dict[str, Any] = field(default_factory=dict)  # Joined to the metrics: the split, sizes, the model.
    metadata_scores: np.ndarray | None = None  # The metadata baseline's, like `scores`.
    metadata_fit: str = "fitted on the training clips"

    @classmethod
    def on_test(cls, split: Split, scores: np.ndarray, thresholds: np.ndarray | None, facts: dict) -> "Results":
        """Scores on a split's test clips, with both baselines fitted on its training clips."""
        frequencies, metadata = split.train.class_frequencies, metadata_scores(split.train, split.test)
        return cls(split.test, scores, thresholds, frequencies, facts, metadata)

    @property
    def truth(self) -> np.ndarray:
        return self.clips.flags

    @cached_property
    def decided(self) -> np.ndarray:
        return self.clips.task.decide(self.scores, self.thresholds)

    @cached_property
    def correct(self) -> np.ndarray:
        return (self.truth == self.decided).all(1)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What metrics.json holds."""
        if not len(self.clips):
            return {"n_test": 0, **self.facts}
        targets = self.clips.targets
        scores: dict[str, Any] = compute_metrics(self.scores, targets, self.thresholds)
        if "accuracy" in scores:
            scores["accuracy_interval"] = accuracy_interval(self.correct, source_ids(self.clips.table))
        if self.curves:
            scores |= roc_metrics(self.curves)
        facts = dict(self.facts)
        if record := facts.get("operating_point"):
            facts["operating_point"] = with_test(record, self.clips, self.decided)
        per_class = self.per_class.set_index("label").to_dict("index")
        return {**scores, "n_test": len(targets), **facts, **self._baselines(), "per_class": per_class}

    def _baselines(self) -> dict[str, Any]:
        """Each baseline's metrics, and the model's lead over it."""
        frequencies = self.clips.class_frequencies if self.frequencies is None else self.frequencies
        baselines = {"baseline": np.tile(frequencies, (len(self.clips), 1))}
        if self.metadata_scores is not None:
            baselines["metadata_baseline"] = self.metadata_scores
        # An operating point gives up balanced accuracy on purpose, and the baselines have no tuned thresholds.
        metric = "auc" if "operating_point" in self.facts else self.clips.task.baseline_metric
        leads = {
            name: {"metric": metric, **lead_over(scores, self.scores, self.clips, metric)}
            for name, scores in baselines.items()
            if len(mixed_classes(self.truth))
        }
        return {
            **dict.fromkeys(("baseline", "metadata_baseline")),
            **{name: metrics_of(scores, self.clips.targets) for name, scores in baselines.items()},
            "metadata_baseline_fit": None if self.metadata_scores is None else self.metadata_fit,
            "lead_over": leads,
            "no_better_than": [name for name, lead in leads.items() if not lead["better"]],
        }

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """For the positive one of two classes, or each multi-label class, if some test clips have it and some not."""
        labels = self.clips.labels
        return {
            labels[at]: Curve.of(self.scores[:, at], self.truth[:, at])
            for at in mixed_classes(self.truth)
            if not self.clips.task.classes_exclude_each_other or labels[at] == self.facts.get("positive_class")
        }

    @cached_property
    def per_class(self) -> pd.DataFrame:
        precision, recall, f1 = class_scores(self.truth, self.decided)
        columns = {"precision": precision, "recall": recall, "f1": f1, "clips": self.truth.sum(0)}
        return pd.DataFrame({"label": self.clips.labels, **columns})

    @cached_property
    def confusion(self) -> np.ndarray:
        """Clips by true and predicted class. Multi-label: hits, and off the diagonal one missed, another claimed."""
        hits = (self.truth & self.decided).sum(0)
        missed, claimed = self.truth & ~self.decided, self.decided & ~self.truth
        return np.diag(hits) + (missed.T.astype(np.float32) @ claimed.astype(np.float32)).astype(int)

    def confused_pairs(self, most: int = 10) -> list[tuple[str, str, int]]:
        """The commonest mistakes: true class, predicted class, clips."""
        mistakes = self.confusion - np.diag(np.diag(self.confusion))
        worst = zip(*np.unravel_index(np.argsort(-mistakes, axis=None, kind="stable")[:most], mistakes.shape))
        labels = self.clips.labels
        return [(labels[true], labels[said], int(mistakes[true, said])) for true, said in worst if mistakes[true, said]]

    def worst_mistakes(self) -> np.ndarray:
        """The places of the wrong clips, most confidently wrong first."""
        order = np.argsort(-self.clips.task.error_size(self.scores, self.truth, self.decided), kind="stable")
        return order[~self.correct[order]]

    def predictions(self) -> pd.DataFrame:
        """A row a clip: where it is, its label, the prediction, and a column of scores a class."""
        table, labels = self.clips.table.reset_index(drop=True), np.array(self.clips.labels, object)
        named = {
            column: [";".join(labels[row]) for row in flags]
            for column, flags in (("label", self.truth), ("prediction", self.decided))
        }
        described = table[[name for name in ("file", "start", "end", "fold") if name in table]]
        scores = pd.DataFrame(self.scores, columns=[f"score_{label}" for label in labels])
        return pd.concat([described.assign(**named, correct=self.correct), scores], axis=1)
