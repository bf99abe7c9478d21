"""Training and testing on every fold."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..api import public
from ..console import say
from ..data.features.fitting import survey
from ..data.sources.loading import Source
from ..data.sources.opening import print_usage
from ..data.splitting.splits import Split
from ..errors import SpectroError, join_names
from ..evaluation.results import Results
from ..files import read_json, write_csv, write_json
from ..frontends.front_end import FrontEnd
from ..models.family import ModelFamily
from ..output.folder import OVERWRITE_ADVICE, OutputFolder, model_files
from ..reports.report import RESULT_FILES, render_report, write_results
from ..training.arguments import SpectroTrainingArguments
from ..training.checkpoints import check_checkpoints, remove_checkpoints
from ..training.resuming import differences, run_identity
from .fit import fit
from .folds import check_decisions, fold_splits, load_fold, pooled, safe_name, save_fold, summarise
from .outputs import run_folder
from .preparation import experiment_on, family_for, featurized, front_end_for, open_training_clips

CV_FILES = (*RESULT_FILES, "suspects.csv")


@public
def cross_validate(
    model: str | os.PathLike | None = None,
    args: SpectroTrainingArguments | None = None,
    *,
    dataset: Source | None = None,
) -> dict[str, Any]:
    """Train and test a model on each fold. Called again after a kill, it carries on in the unfinished fold.

    Args:
        model: A Hub id, a folder or a classic name; by default `args.model`.
        args: The run's settings.
        dataset: Anything that `load_audio_dataset` takes or gives; by default `args.dataset`.

    Returns:
        `{"mean", "std", "folds"}` and more, as metrics.json holds it.

    Example:
        >>> cross_validate(args=SpectroTrainingArguments("cv", folds=3), dataset="clips")["mean"]["accuracy"]
    """
    args, source = (args or SpectroTrainingArguments()).with_inputs(model, dataset)
    if args.push_to_hub:
        raise SpectroError("--push_to_hub is for one model. Push a fold's folder afterwards with `spectro-hf push`.")
    with folds_folder("cv", CV_FILES, args) as folder:
        family = family_for(args)
        clips = open_training_clips(source, args)
        args = check_decisions(fold_splits(clips, args)[0], args)  # A wrong flag should not wait for the features.
        front_end = front_end_for(family, lambda: survey(clips), args)
        args.check_augmentations(front_end, family.recipe)
        splits, description = fold_splits(featurized(print_usage(clips), front_end, args), args)
        identities = {fold: run_identity(args, split, family.fingerprint) for fold, split in splits.items()}
        claim_folder(folder, identities, {folder.path: args}, args)

        folds = run_folds(family, splits, lambda: (front_end, splits), args, folder.path)
        together, summary = pooled(folds, description), summarise(folds)
        metrics = {**summary, "split": description, "pooled": together.metrics}
        if args.should_save:
            with folder.staged() as stage:
                title = f"{together.facts['model']} on {together.facts['dataset']}"
                report = partial(render_report, together, front_end, title=title, cross_validation=summary)
                write_results(stage, together, report)
                write_json(stage / "metrics.json", metrics)
                write_csv(stage / "suspects.csv", _suspects(together))
    return metrics


def folds_folder(command: str, names: Sequence[str], args: SpectroTrainingArguments) -> OutputFolder:
    """Whether earlier results may be replaced is left to `claim_folder`, once the run's clips are known."""
    return OutputFolder(args.output_dir, command, names, last=names[0], overwrite=True, inputs=args.input_files)


def run_folds(
    family: ModelFamily,
    splits: dict[str, Split],
    with_features: Callable[[], tuple[FrontEnd, dict[str, Split]]],
    args: SpectroTrainingArguments,
    folder: Path,
) -> dict[str, Results]:
    """Each fold's results, stored or new. `with_features` is called only if a fold is still to do."""
    folds, prepared = {}, cache(with_features)
    for fold, split in splits.items():
        name, identity = _fold_folder(fold), run_identity(args, split, family.fingerprint)
        record = folder / ".progress" / f"{name}.json"
        results = load_fold(record, split, identity, args)
        if results or len(splits) > 1:
            say(f"Fold {fold}: " * (len(splits) > 1) + ("already done" if results else "training"))
        if results is None:
            front_end, featurized_splits = prepared()
            settings = args.updated(output_dir=str(folder / name), overwrite_output_dir=True)
            results = fit(experiment_on(featurized_splits[fold], family, front_end, settings))
            if args.should_save:
                save_fold(record, results, identity)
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
                run_folder(folder / record.stem, args.updated(overwrite_output_dir=True)) as run,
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
    """Whether this same run began in the folder. Another run's results are replaced only on request.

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
        f"Their run differs in: {join_names(sorted(changed) or ['folds'])}. " * bool(earlier) + OVERWRITE_ADVICE
    )
    folder.overwrite = may_replace
    folder.check()
    for path, settings in models.items():
        for fold in identities:
            run = run_folder(path / _fold_folder(fold), settings.updated(overwrite_output_dir=may_replace))
            run.advice = folder.advice
            is_finished = is_own and (path / ".progress" / f"{run.path.name}.json").is_file()
            if not is_finished:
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
    """Possible label errors: the clips whose out-of-fold predictions are most confidently wrong."""
    wrong = results.worst_mistakes()
    table = results.predictions().iloc[wrong]
    table = table.drop(columns=["correct", *table.filter(regex="^score_")])
    return table.assign(
        label_score=np.where(results.truth, results.scores, 1).min(1)[wrong],
        prediction_score=results.scores.max(1)[wrong],
    )
