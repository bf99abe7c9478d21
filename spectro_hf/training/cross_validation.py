"""Training and testing on every fold."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import say
from ..data.fitting import survey
from ..data.sources import Source
from ..data.splits import Split
from ..errors import SpectroError, listing
from ..evaluation.report import RESULT_FILES, write_results
from ..evaluation.results import Results
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..files import OVERWRITE_ADVICE, read_json, refuse_overwrite, staged, write_csv, write_json
from ..models.backbone import Backbone
from ..models.registry import open_model
from ..models.shallow import Shallow
from .arguments import SpectroTrainingArguments
from .contestants import train_and_test
from .folds import fold_splits, pooled, safe_name, store, stored, summarise
from .preparation import extractor_for, featurized, open_training_clips
from .resuming import differences, run_identity

CV_FILES = (*RESULT_FILES, "suspects.csv")


def cross_validate(
    model: str | os.PathLike | None = None,
    args: SpectroTrainingArguments | None = None,
    *,
    dataset: Source | None = None,
) -> dict[str, Any]:
    """Train a model for each fold, and return `{"mean", "std", "folds"}` as metrics.json holds it.

    The arguments are those of `SpectroTrainer`. Features are computed once. Called again after a kill, it carries
    on in the unfinished fold.
    """
    args, source = (args or SpectroTrainingArguments()).given(model, dataset)
    if args.push_to_hub:
        raise SpectroError("--push_to_hub is for one model. Push a fold's folder afterwards with `spectro-hf push`.")
    folder = Path(args.output_dir)
    method = open_model(args.model, args)
    clips = open_training_clips(source, args)
    fold_splits(clips, args)  # A wrong flag should not wait for the features.
    extractor = extractor_for(method, lambda: survey(clips), args)
    splits, description = fold_splits(featurized(clips, extractor, args), args)
    identities = {fold: run_identity(args, split) for fold, split in splits.items()}
    claim_folder(folder, identities, [*CV_FILES, "config.json", *(f"fold-{safe_name(fold)}" for fold in splits)], args)

    folds = run_folds(method, splits, lambda: (extractor, splits), args, folder)
    together, summary = pooled(folds, description), summarise(folds)
    metrics = {**summary, "split": description, "pooled": together.metrics}
    if args.should_save:
        with staged(folder, last="metrics.json", replaces=CV_FILES) as stage:
            title = f"{together.facts['model']} on {together.facts['dataset']}"
            write_results(stage, together, extractor, title=title, cross_validation=summary)
            write_json(stage / "metrics.json", metrics)
            write_csv(stage / "suspects.csv", _suspects(together))
    return metrics


def run_folds(
    model: Backbone | Shallow,
    splits: dict[str, Split],
    with_features: Callable[[], tuple[SpectrogramFeatureExtractor, dict[str, Split]]],
    args: SpectroTrainingArguments,
    folder: Path,
) -> dict[str, Results]:
    """Each fold's results, stored or new. `with_features` is called only if a fold is still to do."""
    folds, prepared = {}, cache(with_features)
    for fold, split in splits.items():
        name, identity = f"fold-{safe_name(fold)}", run_identity(args, split)
        record = folder / ".progress" / f"{name}.json"
        results = stored(record, split, identity)
        if results or len(splits) > 1:
            say(f"Fold {fold}: " * (len(splits) > 1) + ("already done" if results else "training"))
        if results is None:
            extractor, featurized_splits = prepared()
            results = train_and_test(model, extractor, featurized_splits[fold], args, folder / name)
            if args.should_save:
                store(record, results, identity)
        folds[fold] = results
    return folds


def claim_folder(
    folder: Path, identities: dict[str, Any], names: Sequence[str], args: SpectroTrainingArguments
) -> bool:
    """Whether this same run began in the folder. In any other, nothing is replaced unasked."""
    claim = folder / ".progress" / "run.json"
    earlier = read_json(claim) if claim.is_file() else {}
    is_own = earlier == identities
    if not is_own and not args.overwrite_output_dir:
        changed = differences(*(next(iter(folds.values())) for folds in (earlier, identities))) if earlier else []
        refuse_overwrite(
            folder, names, f"Their run differs in: {listing(changed)}. " * bool(changed) + OVERWRITE_ADVICE
        )
    args.distributed_state.wait_for_everyone()
    if args.should_save:
        claim.parent.mkdir(parents=True, exist_ok=True)
        write_json(claim, identities)
    return is_own


def _suspects(results: Results) -> pd.DataFrame:
    """Clips that a model which never saw them most firmly puts in another class."""
    wrong = results.worst_mistakes()
    table = results.predictions().iloc[wrong]
    table = table.drop(columns=["correct", *table.filter(regex="^score_")])
    return table.assign(
        label_score=np.where(results.truth, results.scores, 1).min(1)[wrong],
        prediction_score=results.scores.max(1)[wrong],
    )
