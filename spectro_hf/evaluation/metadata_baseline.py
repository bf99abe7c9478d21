"""A predictor that never hears a clip. It shows how much of a score the files' properties alone would give."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesRegressor

from ..data.clips import Clips
from ..data.splitting.grouping import assign_folds

COLUMNS = ("rate", "codec", "channels", "seconds", "level_db")
TREES, FOLDS = 32, 5
# Trees split on a random projection of more classes than this, so their cost does not grow with the classes.
MOST_OUTPUTS = 16


def metadata_scores(train: Clips, test: Clips) -> np.ndarray:
    """Probabilities, (test clips, classes), from extremely randomised trees fitted on the `COLUMNS` of `train`."""
    if not len(test):
        return np.zeros((0, len(test.labels)))
    known, asked = np.split(_as_numbers(pd.concat([train.table, test.table])), [len(train)])
    flags, classes = csr_array(train.flags).astype(float), len(train.labels)
    random = np.random.default_rng(0)
    outputs = flags @ (np.eye(classes) if classes <= MOST_OUTPUTS else random.normal(size=(classes, MOST_OUTPUTS)))
    leaf_size = int(np.clip(len(train) / classes // 4, 1, 5))
    forest = ExtraTreesRegressor(TREES, min_samples_leaf=leaf_size, random_state=0)
    forest.fit(known, outputs if classes > 1 else outputs[:, 0])
    members, reached = _leaves(forest, known).T.tocsr(), _leaves(forest, asked)
    # Each leaf predicts the class frequencies of its training clips.
    votes = reached.multiply(1 / np.maximum(members.sum(1), 1)) @ (members @ flags)
    return (votes.toarray() / TREES).round(9)  # Rounding errors must not break ties.


def cross_validated_metadata_scores(clips: Clips) -> np.ndarray | None:
    """Where there are no training clips: each clip's scores from the other sources. None if that cannot be done."""
    folds = assign_folds(clips, FOLDS, grouped=True, salt="metadata")
    if len(set(folds)) < 2 or (clips.flags == clips.flags[0]).all():
        return None
    scores = np.zeros(clips.flags.shape)
    for fold in set(folds):
        others, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        scores[own] = metadata_scores(clips.select(others), clips.select(own))
    return scores


def _as_numbers(table: pd.DataFrame) -> np.ndarray:
    """Datasets that 0.1.0 featurised have only the rate and the duration."""
    table = table.reindex(columns=list(COLUMNS))
    numbers = table.drop(columns="codec").astype(float)
    numbers = numbers.assign(seconds=np.log(numbers["seconds"].clip(1e-4)), level_db=numbers["level_db"].clip(-150))
    return np.c_[numbers.fillna(0), pd.get_dummies(table["codec"])].astype(np.float32)


def _leaves(forest: ExtraTreesRegressor, rows: np.ndarray) -> csr_array:
    """(rows, nodes of all trees), with a 1 at the leaf that a row reaches in each tree."""
    ends = np.cumsum([0, *(tree.tree_.node_count for tree in forest.estimators_)])
    nodes = (forest.apply(rows) + ends[:-1]).ravel()
    return csr_array((np.ones(len(nodes)), nodes, np.arange(len(rows) + 1) * TREES), shape=(len(rows), ends[-1]))
