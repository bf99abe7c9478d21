"""Scoring a saved model on new data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..console import progress
from ..data.clips import Clips
from ..data.featurize import with_features
from ..data.heard import seen_in_training
from ..data.loading import Source, each_source, source_name
from ..data.opening import in_model_order, open_clips, say_usage
from ..data.options import DataOptions
from ..data.origins.links import has_known_sources
from ..data.splits import in_folds
from ..data.synthetic import SYNTHETIC
from ..inference.classifier import SoundClassifier
from ..inference.torch_engine import TorchEngine
from ..options import option
from ..output.folder import OutputFolder, model_files
from .metadata_baseline import cross_validated_metadata_scores
from .positive_class import PositiveClassOptions
from .report import RESULT_FILES, write_results
from .results import Results


@dataclass
class EvaluationOptions(PositiveClassOptions, DataOptions):
    test_fold: str | None = option(None, "Score only this fold; by default the dataset's test split, or all of it.")
    overwrite_output_dir: bool = option(False, "Replace earlier results in the output folder.")


def evaluate_model(
    model: str | os.PathLike, dataset: Source, output_dir: str | os.PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Return a model's metrics on `dataset`, matching labels by name, and write its report to `output_dir`."""
    settings = EvaluationOptions(**options)
    if output_dir is None:
        return _evaluate(model, dataset, settings)[0].metrics
    inputs, overwrite = [*settings.data_files(dataset), *model_files(model)], settings.overwrite_output_dir
    with OutputFolder(
        output_dir, "evaluate", RESULT_FILES, last="metrics.json", overwrite=overwrite, inputs=inputs
    ) as folder:
        results, engine = _evaluate(model, dataset, settings)
        title = f"{Path(model).resolve().name} on {results.facts['dataset']}"
        with folder.staged() as stage:
            write_results(stage, results, engine.extractor, title=title, engine=engine)
    return results.metrics


def _evaluate(model: str | os.PathLike, dataset: Source, settings: EvaluationOptions) -> tuple[Results, TorchEngine]:
    classifier = SoundClassifier.from_pretrained(model)
    engine = classifier.torch_engine
    if settings.multi_label is None and classifier.multi_label:
        settings.multi_label = True
    clips, description = _test_part(say_usage(open_clips(dataset, settings)), settings)
    clips = in_model_order(clips, classifier.labels, multi_label=classifier.multi_label)
    decision = _decision_facts(engine, clips, settings)
    clips = with_features(clips, engine.extractor, settings)
    facts = {
        "dataset": source_name(dataset),
        "split": description,
        "synthetic": SYNTHETIC in each_source(dataset),
        "n_skipped": len(clips.skipped),
        "test_sharing_source": _sharing_source(clips, model),
        **decision,
    }
    frequencies = engine.settings.get("class_frequencies")
    baseline = cross_validated_metadata_scores(clips), "cross-validated by source on the evaluated clips"
    return Results(clips, score_clips(engine, clips), classifier.thresholds, frequencies, facts, *baseline), engine


def _sharing_source(clips: Clips, model: str | os.PathLike) -> int | None:
    """Finding none means little unless the clips' sources are known."""
    seen = seen_in_training(clips, model)
    return int(seen.sum()) if seen is not None and (seen.any() or has_known_sources(clips.table)) else None


def _decision_facts(engine: TorchEngine, clips: Clips, options: EvaluationOptions) -> dict[str, Any]:
    """The model's own operating point, and its own positive class unless another is given."""
    saved: dict[str, Any] = {
        key: engine.settings[key] for key in ("positive_class", "operating_point") if key in engine.settings
    }
    counts = engine.settings.get("class_frequencies", clips.class_counts)
    positive = options.positive_of(clips.labels, counts, multi_label=clips.multi_label)
    if positive is not None and (options.positive_class is not None or "positive_class" not in saved):
        saved["positive_class"] = positive
    return saved


def score_clips(engine: TorchEngine, clips: Clips) -> np.ndarray:
    scores = []
    with progress("Scoring", len(clips)) as bar:
        for start in range(0, len(clips), 32):
            scores.append(engine.score_frames(*clips.frames(range(start, min(start + 32, len(clips))))))
            bar.update(len(scores[-1]))
    return np.concatenate(scores)


def _test_part(clips: Clips, options: EvaluationOptions) -> tuple[Clips, str]:
    if options.test_fold is not None:
        mask, description = in_folds(clips, options.test_fold, flag="test_fold"), f"fold {options.test_fold}"
    elif "split" in clips.table and (mask := (clips.table["split"] == "test").to_numpy()).any():
        description = "the dataset's own test split"
    else:
        return clips, "the whole dataset"
    return clips.select(np.flatnonzero(mask)), description
