"""scikit-learn pipelines on the summary vector. Each maps vectors to a score a class, for one label or several."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from transformers import PretrainedConfig

from ..data.clips import Clips
from ..data.splitting.splits import Split
from ..frontends.front_end import FrontEnd
from ..frontends.options import FeatureOptions
from ..frontends.summary import choose_summary
from ..frontends.survey import ClipSurvey
from ..tasks.task import Task
from .family import ModelFamily
from .options import ClassicOptions
from .recipe import UNAUGMENTED


class Autoencoder(TransformerMixin, BaseEstimator):
    """Keeps the hidden layer of a net that learns to reproduce its input."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed

    def fit(self, vectors: np.ndarray, _: Any = None) -> "Autoencoder":
        net = MLPRegressor(
            hidden_layer_sizes=(self.size,), activation="tanh", batch_size=min(64, len(vectors)), random_state=self.seed
        )
        self.net_ = net.fit(vectors, vectors)
        return self

    def transform(self, vectors: np.ndarray) -> np.ndarray:
        return np.tanh(vectors @ self.net_.coefs_[0] + self.net_.intercepts_[0])


class Shallow(ModelFamily):
    """Subclasses give the last step of the pipeline, and count what it stores."""

    packaging = None  # It could be saved only as a pickle.
    is_pretrained = takes_any_image = False
    recipe = UNAUGMENTED
    pipeline: Pipeline

    def __init__(self, name: str, options: ClassicOptions) -> None:
        super().__init__(name, PretrainedConfig())
        self.options = options

    def estimator(self, split: Split, seed: int) -> Any:
        """An unfitted estimator whose `predict` gives (clips, classes) from 0 to 1."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """`parameters`, and whatever else the report should know of the fitted model."""
        raise NotImplementedError

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_summary(surveys, options)

    def fit(self, split: Split, seed: int) -> None:
        self.pipeline = self.fitted(self.estimator(split, seed), split.train, seed)

    def fitted(self, estimator: Any, training: Clips, seed: int) -> Pipeline:
        vectors = summary_vectors(training)
        size = min(self.options.reduce_to, *vectors.shape)
        reducer = {None: "passthrough", "pca": PCA(size, random_state=seed), "autoencoder": Autoencoder(size, seed)}
        pipeline = Pipeline(
            [("scale", StandardScaler()), ("reduce", reducer[self.options.reduce]), ("model", estimator)]
        )
        with warnings.catch_warnings(action="ignore"):  # Of classes that training lacks, and of slow convergence.
            return pipeline.fit(vectors, training.flags.astype(int))

    def scores(self, vectors: np.ndarray, task: Task) -> np.ndarray:
        return task.normalise(self.pipeline.predict(vectors).reshape(len(vectors), -1))


def summary_vectors(clips: Clips) -> np.ndarray:
    return np.stack([frame.float().numpy().ravel() for frame in clips.encoded()])
