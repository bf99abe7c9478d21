"""Nearest neighbours by L1 distance."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsRegressor

from ...data.splitting.grouping import hold_out
from ...data.splitting.splits import Split
from ..shallow import Shallow, summary_vectors

MOST_NEIGHBOURS = 99


class KNN(Shallow):
    def estimator(self, split: Split, seed: int) -> Any:
        """With the K that does best on the validation split, or else on a quarter of the training sources."""
        known, asked = split.train, split.validation
        if not len(asked):
            held = hold_out(known, 0.25, grouped=True, salt="neighbours")
            known, asked = known.select(np.flatnonzero(~held)), known.select(np.flatnonzero(held))
        if not len(asked):
            return _neighbours(1)
        trial = self.fitted(_neighbours(min(MOST_NEIGHBOURS, len(known))), known, seed)
        distances, nearest = trial[-1].kneighbors(trial[:-1].transform(summary_vectors(asked)))
        votes, total, qualities = np.zeros(asked.flags.shape), np.zeros((len(asked), 1)), []
        for weights, neighbours in zip(1 / (distances.T[..., None] + 1e-9), nearest.T):
            votes, total = votes + weights * known.flags[neighbours], total + weights
            if asked.task.main_metric == "map":
                qualities.append(average_precision_score(asked.flags.ravel(), (votes / total).ravel()))
            else:
                qualities.append((votes.argmax(1) == asked.targets).mean())
        return _neighbours(1 + int(np.argmax(qualities)))

    def facts(self) -> dict[str, Any]:
        model = self.pipeline[-1]
        return {"parameters": model.n_samples_fit_ * model.n_features_in_, "neighbours": model.n_neighbors}


def _neighbours(count: int) -> KNeighborsRegressor:
    # The mean of the neighbours' flags is their vote. Weighting by distance breaks its ties.
    return KNeighborsRegressor(count, metric="manhattan", weights="distance", algorithm="brute")


MODELS = {"knn": KNN}
