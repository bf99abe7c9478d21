"""Scoring a saved model on new data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import progress
from ..data.clips import Clips
from ..data.featurize import with_features
from ..data.loading import Source, each_source, source_name
from ..data.opening import in_model_order, open_clips, say_usage
from ..data.options import DataOptions
from ..data.splits import in_folds
from ..data.synthetic import SYNTHETIC
from ..inference.classifier import SoundClassifier
from ..inference.torch_engine import TorchEngine
from ..options import option
from ..output.folder import OutputFolder, model_files
from .report import RESULT_FILES, write_results
from .results import Results

SPLIT_FILE = "split.csv"


@dataclass
class EvaluationOptions(DataOptions):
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
    clips = with_features(clips, engine.extractor, settings)
    seen = seen_in_training(clips, model)
    facts = {
        "dataset": source_name(dataset),
        "split": description,
        "synthetic": SYNTHETIC in each_source(dataset),
        "n_skipped": len(clips.skipped),
        "test_sharing_source": None if seen is None else int(seen.sum()),
    }
    frequencies = engine.settings.get("class_frequencies")
    return Results(clips, score_clips(engine, clips), classifier.thresholds, frequencies, facts), engine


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


def heard_by(model: str | os.PathLike) -> pd.DataFrame | None:
    """The clips that shaped `model` or a model that it started from; None if it came without its list."""
    if not (split_file := Path(model) / SPLIT_FILE).is_file():
        return None
    split = pd.read_csv(split_file, dtype=str)
    return split[split["split"] != "test"]


def seen_in_training(clips: Clips, model: str | os.PathLike) -> np.ndarray | None:
    """A mask of the clips whose audio or group is among those `heard_by` the model."""
    if (trained := heard_by(model)) is None:
        return None
    shared = [
        clips.table[name].isin(trained[name].dropna())
        for name in ("digest", "group")
        if name in trained and name in clips.table
    ]
    return np.any(shared, axis=0)
