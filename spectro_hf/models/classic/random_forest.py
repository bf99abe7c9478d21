"""A random forest."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from ...data.splitting.splits import Split
from ...frontends.summary import GROUPS
from ..shallow import Shallow


class RandomForest(Shallow):
    def estimator(self, split: Split, seed: int) -> Any:
        # On 0/1 flags squared error is the Gini criterion, and this one form serves one label or several.
        return RandomForestRegressor(1000, max_features="sqrt", n_jobs=-1, random_state=seed)

    def facts(self) -> dict[str, Any]:
        forest = self.pipeline[-1]
        facts: dict[str, Any] = {"parameters": sum(tree.tree_.node_count for tree in forest.estimators_)}
        if self.options.reduce is None:
            groups = np.split(forest.feature_importances_, np.cumsum(list(GROUPS.values()))[:-1])
            facts["importance"] = {name: float(group.sum()) for name, group in zip(GROUPS, groups)}
        return facts


MODELS = {"random-forest": RandomForest}
