"""From an experiment to its results: train, calibrate, test."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from torch import Tensor

from ..data.clips import Clips
from ..data.reading import read_row
from ..data.sources.loading import each_source, source_name
from ..data.sources.synthetic import SYNTHETIC
from ..evaluation.decision import Decision
from ..evaluation.results import Results
from ..files import read_json
from ..inference.batching import clip_logits
from ..inference.torch_engine import TorchEngine
from ..models.shallow import Shallow, summary_vectors
from ..training.closed_form import cached_logits
from ..training.experiment import Experiment, TrainedModel
from ..training.trainer import ExperimentTrainer
from .outputs import run_folder, save_run

TIMED_CLIPS, TIMED_SECONDS = 16, 1.0


def fit(experiment: Experiment) -> Results:
    """Train and test a model, and save it to the experiment's output folder if it can be saved."""
    if experiment.family.packaging is None:
        return _fit_unsaved(experiment)
    with run_folder(experiment.args.output_dir, experiment.args) as folder:
        trainer = ExperimentTrainer(experiment)
        trainer.train()
        results = test(trainer.trained, calibrate(trainer.trained))
        results.facts["clips_per_second"] = _prediction_rate(experiment, trainer.engine.score_frames)
        save_run(folder, trainer.trained, results)
    return results


def calibrate(trained: TrainedModel) -> Decision:
    """Fit the decision on held-out scores, and fold it into the model's head."""
    experiment = trained.experiment
    clips = experiment.split.validation
    if trained.held_out_logits is not None and not len(clips):
        clips, logits = experiment.split.train, trained.held_out_logits
    else:
        logits = _logits(trained, clips)
    decision = experiment.decision.fitted(logits, clips)
    experiment.family.head(trained.model).calibrate(decision.temperature, decision.offsets)
    return decision


def test(trained: TrainedModel, decision: Decision) -> Results:
    experiment = trained.experiment
    weights = "the step that did best on validation" if trained.is_best_step else "the last step"
    if experiment.args.closed_form:
        weights = "a ridge regression on frozen encoders, tuned by leaving out sources of the training clips"
    facts = {
        **_facts(experiment),
        "weights": weights,
        "temperature": decision.temperature,
        **decision.facts,
        "parameters": trained.model.num_parameters(),
        "train_seconds": round(trained.seconds, 1),
    }
    scores = experiment.task.probabilities(_logits(trained, experiment.split.test))
    return Results.on_test(experiment.split, scores, decision.thresholds, facts)


def _logits(trained: TrainedModel, clips: Clips) -> np.ndarray:
    if trained.experiment.args.closed_form:
        return cached_logits(trained.model, trained.experiment, clips)
    args, engine = trained.experiment.args, TorchEngine(trained.model, trained.experiment.front_end)
    return clip_logits(engine, clips, batch_size=args.per_device_eval_batch_size, processes=args.distributed_state)


def _fit_unsaved(experiment: Experiment) -> Results:
    model, split, task = cast(Shallow, experiment.family), experiment.split, experiment.task
    start = time.perf_counter()
    model.fit(split, experiment.args.seed)
    facts = {**_facts(experiment), **model.facts(), "train_seconds": round(time.perf_counter() - start, 1)}
    decision, scores = experiment.decision, model.scores(summary_vectors(split.test), task)
    if len(split.validation):
        logits = task.logits_of(model.scores(summary_vectors(split.validation), task))
        decision = decision.fitted(logits, split.validation, with_temperature=False)
        scores = task.probabilities(task.logits_of(scores) - decision.offsets)
    facts["clips_per_second"] = _prediction_rate(
        experiment, lambda frames, _: model.scores(frames.float().numpy()[:, 0], task)
    )
    return Results.on_test(split, scores, decision.thresholds, facts | decision.facts)


def _facts(experiment: Experiment) -> dict[str, Any]:
    """What metrics.json says besides the scores. It names no local path, since it goes to the Hub."""
    args, family, split = experiment.args, experiment.family, experiment.split
    return {
        "n_train": len(split.train),
        "n_validation": len(split.validation),
        "n_skipped": len(split.train.skipped),
        "processes": args.world_size,
        **split.facts(),
        "dataset": source_name(args.dataset),
        "synthetic": SYNTHETIC in each_source(args.dataset),
        "model": family.public_name,
        "base_model": family.hub_id or (_base_of(Path(family.name)) if family.is_pretrained else None),
    }


def _base_of(folder: Path) -> str | None:
    """The backbone behind one of our own models, whose licence still binds."""
    return read_json(folder / "metrics.json").get("base_model") if (folder / "metrics.json").is_file() else None


def _prediction_rate(experiment: Experiment, score: Callable[[Tensor, Tensor], object]) -> float:
    """Clips a second from decoded samples to scores, so that costly features count."""
    front_end = experiment.front_end
    decoded = [read_row(row) for row in next(experiment.split.test.sample(TIMED_CLIPS).row_blocks())]

    def rate(count: int) -> float:
        start = time.perf_counter()
        score(*front_end.pack([front_end.encode(*clip) for clip in decoded[:count]]))
        return len(decoded[:count]) / (time.perf_counter() - start)

    return round(rate(math.ceil(rate(1) * TIMED_SECONDS)), 1)
