"""What is trained, and what training gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ..data.splitting.splits import Split
from ..evaluation.decision import Decision
from ..frontends.front_end import FrontEnd
from ..models.family import ModelFamily
from ..models.recipe import Recipe
from ..output.folder import model_files
from ..tasks.task import Task
from .arguments import SpectroTrainingArguments


@dataclass(frozen=True)
class Experiment:
    """One model on one split, with nothing left to choose. `runs.preparation` makes it."""

    family: ModelFamily
    split: Split
    front_end: FrontEnd  # Fitted to the training clips.
    recipe: Recipe
    args: SpectroTrainingArguments  # Resolved: the recipe has filled in what was unset.
    decision: Decision  # Not yet fitted.
    keeps_checkpoints: bool

    @property
    def task(self) -> Task:
        return self.split.train.task


@dataclass(frozen=True)
class TrainedModel:
    experiment: Experiment
    model: PreTrainedModel
    history: list[dict[str, Any]]
    seconds: float
    is_best_step: bool  # Otherwise it is the last.
    resumed_from: Path | None  # A checkpoint that the user named, which is an input and is never removed.
    held_out_logits: np.ndarray | None  # After a closed-form fit: each training clip's, without its source.


def starting_files(family: ModelFamily) -> list[Path]:
    return [*model_files(family.name), *model_files(family.origin)]
