"""Whether a model's lead over a baseline is more than chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ..data.clips import Clips
from ..data.origins.links import source_ids
from .roc import mixed_classes

STANDARD_ERRORS = 2
# With fewer, such as one test speaker and two classes, no lead could ever count, so clips are the units.
FEWEST_UNITS = 10


def lead_over(baseline: np.ndarray, scores: np.ndarray, clips: Clips, metric: str) -> dict[str, Any]:
    """The lead of `scores` in "balanced_accuracy" or "auc", its standard error, and whether it is `better`.

    This is McNemar's paired test, in which the clips of one source and class count as one.
    """
    credit = _auc_credit if metric == "auc" else _balanced_accuracy_credit
    differences = credit(scores, clips.flags) - credit(baseline, clips.flags)
    keys = pd.DataFrame({"source": source_ids(clips.table), "label": clips.flags.argmax(1)})
    units = keys.groupby(["source", "label"]).ngroup().to_numpy()
    if units.max() + 1 >= FEWEST_UNITS:
        differences = np.bincount(units, differences)
    lead, error = round(float(differences.sum()), 9), float(np.sqrt((differences**2).sum()))
    return {"lead": lead, "standard_error": error, "better": lead > STANDARD_ERRORS * error + 1e-8}


def _balanced_accuracy_credit(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each clip's part of the metric."""
    targets, counts = truth.argmax(1), truth.sum(0)
    return (scores.argmax(1) == targets) / counts[targets] / np.count_nonzero(counts)


def _auc_credit(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each clip's part of the mean AUC, from DeLong's placements: the share of the other side that it outranks."""
    credit, classes = np.zeros(len(truth)), mixed_classes(truth)
    for at in classes:
        column, has = scores[:, at], truth[:, at]
        ranks = rankdata(column)
        positives = (ranks[has] - rankdata(column[has])) / (~has).sum()
        negatives = 1 - (ranks[~has] - rankdata(column[~has])) / has.sum()
        # Either side's mean is the AUC. Less half of it, the parts add up to one AUC and keep their spread.
        half = positives.mean() / 2
        credit[has] += (positives - half) / len(positives)
        credit[~has] += (negatives - half) / len(negatives)
    return credit / len(classes)
