"""Training and testing on every fold."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import say
from ..data.fitting import survey
from ..data.sources import Source
from ..errors import SpectroError
from ..evaluation.report import RESULT_FILES, write_results
from ..evaluation.results import Results
from ..files import read_json, refuse_overwrite, staged, write_csv, write_json
from ..models.registry import open_backbone
from .arguments import SpectroTrainingArguments
from .folds import fold_splits, pooled, store, stored, summarise
from .preparation import featurized, open_training_clips
from .resuming import run_identity
from .trainer import SpectroTrainer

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
    backbone = open_backbone(args.model, args.architecture)
    clips = open_training_clips(source, args)
    fold_splits(clips, args)  # A wrong flag should not wait for the features.
    extractor = backbone.choose_extractor(survey(clips), args)
    splits, description = fold_splits(featurized(clips, extractor, args), args)
    identities = {fold: run_identity(args, split) for fold, split in splits.items()}
    claim_folder(folder, identities, [*CV_FILES, "config.json", *map(fold_folder, splits)], args)

    folds = {}
    for fold, split in splits.items():
        record = folder / ".progress" / f"{fold_folder(fold)}.json"
        if (results := stored(record, split, identities[fold])) is None:
            say(f"Fold {fold}")
            settings = args.changed(output_dir=str(folder / fold_folder(fold)), overwrite_output_dir=True)
            trainer = SpectroTrainer(args=settings, dataset=split, processing_class=extractor)
            trainer.train()
            trainer.save_model()
            results = trainer.results
            if args.should_save:
                store(record, results, identities[fold])
            del trainer
        else:
            say(f"Fold {fold} is already done.")
        folds[fold] = results

    together, summary = pooled(folds, description), summarise(folds)
    metrics = {**summary, "split": description, "pooled": together.metrics}
    if args.should_save:
        with staged(folder, last="metrics.json", replaces=CV_FILES) as stage:
            title = f"{together.facts['model']} on {together.facts['dataset']}"
            write_results(stage, together, extractor, title=title, cross_validation=summary)
            write_json(stage / "metrics.json", metrics)
            write_csv(stage / "suspects.csv", _suspects(together))
    return metrics


def fold_folder(fold: str) -> str:
    return "fold-" + re.sub(r"[^\w-]", lambda match: f"%{ord(match[0]):X}", fold)


def claim_folder(folder: Path, identity: dict[str, Any], names: list[str], args: SpectroTrainingArguments) -> None:
    """Go on in a folder that this same run began; in any other, replace nothing unasked."""
    claim = folder / ".progress" / "run.json"
    is_own = claim.is_file() and read_json(claim) == identity
    refuse_overwrite(folder, () if is_own or args.overwrite_output_dir else names)
    args.distributed_state.wait_for_everyone()
    if args.should_save:
        claim.parent.mkdir(parents=True, exist_ok=True)
        write_json(claim, identity)


def _suspects(results: Results) -> pd.DataFrame:
    """Clips that a model which never saw them most firmly puts in another class."""
    wrong = results.worst_mistakes()
    table = results.predictions().iloc[wrong]
    table = table.drop(columns=["correct", *table.filter(regex="^score_")])
    return table.assign(
        label_score=np.where(results.truth, results.scores, 1).min(1)[wrong],
        prediction_score=results.scores.max(1)[wrong],
    )
