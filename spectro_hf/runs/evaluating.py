"""Scoring a saved model on new data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..api import with_options
from ..data.clips import Clips
from ..data.features.featurize import with_features
from ..data.options import DataOptions
from ..data.origins.links import has_known_sources
from ..data.sources.loading import Source, each_source, source_name
from ..data.sources.opening import in_model_order, open_clips, print_usage
from ..data.sources.synthetic import SYNTHETIC
from ..data.splitting.leakage import seen_in_training
from ..data.splitting.splits import in_folds
from ..evaluation.metadata_baseline import cross_validated_metadata_scores
from ..evaluation.positive_class import PositiveClassOptions
from ..evaluation.results import Results
from ..inference.batching import clip_logits
from ..inference.classifier import SoundClassifier
from ..inference.torch_engine import TorchEngine
from ..options import DeviceOptions, option
from ..output.folder import OutputFolder, model_files
from ..reports.report import RESULT_FILES, render_report, write_results


@dataclass
class EvaluationOptions(DeviceOptions, PositiveClassOptions, DataOptions):
    test_fold: str | None = option(None, "Score only this fold; by default the dataset's test split, or all of it.")
    overwrite_output_dir: bool = option(False, "Replace earlier results in the output folder.")


@with_options(EvaluationOptions)
def evaluate_model(
    model: str | os.PathLike,
    dataset: Source,
    output_dir: str | os.PathLike | None = None,
    *,
    options: EvaluationOptions,
) -> dict[str, Any]:
    """Score a trained model on a dataset, matching labels by name.

    Args:
        model: A trained model's folder or Hub id.
        dataset: Anything that `load_audio_dataset` takes or gives.
        output_dir: Where to write metrics.json, predictions.csv and report.html; by default nowhere.

    Returns:
        The metrics, as metrics.json holds them.

    Example:
        >>> evaluate_model("out", "new-clips")["accuracy"]
    """
    if output_dir is None:
        return _evaluate(model, dataset, options)[0].metrics
    inputs, overwrite = [*options.data_files(dataset), *model_files(model)], options.overwrite_output_dir
    with OutputFolder(
        output_dir, "evaluate", RESULT_FILES, last="metrics.json", overwrite=overwrite, inputs=inputs
    ) as folder:
        results, engine = _evaluate(model, dataset, options)
        title = f"{Path(model).resolve().name} on {results.facts['dataset']}"
        with folder.staged() as stage:
            write_results(stage, results, lambda: render_report(results, engine.front_end, title=title, engine=engine))
    return results.metrics


def _evaluate(model: str | os.PathLike, dataset: Source, options: EvaluationOptions) -> tuple[Results, TorchEngine]:
    classifier = SoundClassifier.from_pretrained(model, device=options.device)
    engine = classifier.torch_engine
    if options.multi_label is None and classifier.multi_label:
        options.multi_label = True
    clips, description = _test_part(print_usage(open_clips(dataset, options)), options)
    clips = in_model_order(clips, classifier.labels, classifier.task)
    decision = _decision_facts(engine, clips, options)
    clips = with_features(clips, engine.front_end, options)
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
    scores = engine.task.probabilities(clip_logits(engine, clips))
    return Results(clips, scores, classifier.thresholds, frequencies, facts, *baseline), engine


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
    positive = options.positive_of(clips.labels, counts, clips.task)
    if positive is not None and (options.positive_class is not None or "positive_class" not in saved):
        saved["positive_class"] = positive
    return saved


def _test_part(clips: Clips, options: EvaluationOptions) -> tuple[Clips, str]:
    if options.test_fold is not None:
        mask, description = in_folds(clips, options.test_fold, flag="test_fold"), f"fold {options.test_fold}"
    elif "split" in clips.table and (mask := (clips.table["split"] == "test").to_numpy()).any():
        description = "the dataset's own test split"
    else:
        return clips, "the whole dataset"
    return clips.select(np.flatnonzero(mask)), description
