"""Training and testing on every fold."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import say
from ..data.fitting import survey
from ..data.loading import Source
from ..data.opening import say_usage
from ..data.splits import Split
from ..errors import SpectroError, listing
from ..evaluation.report import RESULT_FILES, write_results
from ..evaluation.results import Results
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..files import read_json, write_csv, write_json
from ..models.backbone import Backbone
from ..models.registry import open_model
from ..models.shallow import Shallow
from ..output.folder import OVERWRITE_ADVICE, OutputFolder, model_files
from .arguments import SpectroTrainingArguments
from .checkpoints import check_checkpoints, remove_checkpoints
from .contestants import train_and_test
from .folds import check_decisions, fold_splits, pooled, safe_name, store, stored, summarise
from .outputs import run_folder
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
    with folds_folder("cv", CV_FILES, args) as folder:
        method = open_model(args.model, args)
        clips = open_training_clips(source, args)
        args = check_decisions(fold_splits(clips, args)[0], args)  # A wrong flag should not wait for the features.
        extractor = extractor_for(method, lambda: survey(clips), args)
        splits, description = fold_splits(featurized(say_usage(clips), extractor, args), args)
        identities = {fold: run_identity(args, split, method.fingerprint) for fold, split in splits.items()}
        claim_folder(folder, identities, {folder.path: args}, args)

        folds = run_folds(method, splits, lambda: (extractor, splits), args, folder.path)
        together, summary = pooled(folds, description), summarise(folds)
        metrics = {**summary, "split": description, "pooled": together.metrics}
        if args.should_save:
            with folder.staged() as stage:
                title = f"{together.facts['model']} on {together.facts['dataset']}"
                write_results(stage, together, extractor, title=title, cross_validation=summary)
                write_json(stage / "metrics.json", metrics)
                write_csv(stage / "suspects.csv", _suspects(together))
    return metrics


def folds_folder(command: str, names: Sequence[str], args: SpectroTrainingArguments) -> OutputFolder:
    """Whether earlier results may be replaced is left to `claim_folder`, once the run's clips are known."""
    return OutputFolder(args.output_dir, command, names, last=names[0], overwrite=True, inputs=args.input_files)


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
        name, identity = _fold_folder(fold), run_identity(args, split, model.fingerprint)
        record = folder / ".progress" / f"{name}.json"
        results = stored(record, split, identity, args)
        if results or len(splits) > 1:
            say(f"Fold {fold}: " * (len(splits) > 1) + ("already done" if results else "training"))
        if results is None:
            extractor, featurized_splits = prepared()
            results = train_and_test(model, extractor, featurized_splits[fold], args, folder / name)
            if args.should_save:
                store(record, results, identity)
        folds[fold] = results
    if args.should_save:
        _remove_other_folds(folder, splits, args)
    return folds


def _fold_folder(fold: str) -> str:
    return f"fold-{safe_name(fold)}"


def _remove_other_folds(folder: Path, folds: Collection[str], args: SpectroTrainingArguments) -> None:
    """The models of an earlier run's folds, which this run's results do not describe."""
    for record in (folder / ".progress").glob("fold-*.json"):
        if record.stem not in map(_fold_folder, folds):
            # A fold that holds anything of the user's stays whole.
            with (
                suppress(SpectroError),
                run_folder(folder / record.stem, args.changed(overwrite_output_dir=True)) as run,
            ):
                remove_checkpoints(run.path)
                run.clear()
            with suppress(OSError):
                (folder / record.stem).rmdir()
            record.unlink()
            record.with_suffix(".npy").unlink(missing_ok=True)


def claim_folder(
    folder: OutputFolder,
    identities: dict[str, Any],
    models: dict[Path, SpectroTrainingArguments],
    args: SpectroTrainingArguments,
) -> bool:
    """Whether this same run began in the folder. In any other, nothing is replaced unasked.

    `models` has the folder that holds each model's folds, and its settings.
    """
    claim = folder.path / ".progress" / "run.json"
    earlier = read_json(claim) if claim.is_file() else {}
    changed = {
        name
        for fold in earlier.keys() & identities.keys()
        for name in differences(earlier[fold], identities[fold], args)
    }
    is_own = earlier.keys() == identities.keys() and not changed
    may_replace = is_own or args.overwrite_output_dir
    folder.advice = (
        f"Their run differs in: {listing(sorted(changed) or ['folds'])}. " * bool(earlier) + OVERWRITE_ADVICE
    )
    folder.overwrite = may_replace
    folder.check()
    for path, settings in models.items():
        for fold in identities:
            run = run_folder(path / _fold_folder(fold), settings.changed(overwrite_output_dir=may_replace))
            run.advice = folder.advice
            if not (
                is_own and (path / ".progress" / f"{run.path.name}.json").is_file()
            ):  # Finished folds stay as they are.
                run.check()
                check_checkpoints(run.path, model=model_files(settings.model), resumed=None)
    if not may_replace and earlier and any(folder.path.glob("**/fold-*/checkpoint-*")):
        raise SpectroError(f"{folder.path} holds an unfinished run. {folder.advice}")
    folder.overwrite = True
    args.distributed_state.wait_for_everyone()
    if args.should_save:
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
