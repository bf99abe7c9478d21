"""RBF support vector machines, one against the rest."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from ...data.splitting.splits import Split
from ..shallow import Shallow


class ScoringOneVsRest(OneVsRestClassifier):
    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Margins squashed to 0..1. A class that training always or never has gets that constant."""
        columns = [
            expit(3 * model.decision_function(vectors)) if isinstance(model, SVC) else model.predict(vectors)
            for model in self.estimators_
        ]
        return np.stack(columns, axis=1)


class SVM(Shallow):
    def estimator(self, split: Split, seed: int) -> Any:
        return ScoringOneVsRest(SVC(kernel="rbf", C=10))

    def facts(self) -> dict[str, Any]:
        machines = [model for model in self.pipeline[-1].estimators_ if isinstance(model, SVC)]
        return {"parameters": sum(model.support_vectors_.size + model.dual_coef_.size for model in machines)}


MODELS = {"svm": SVM}
