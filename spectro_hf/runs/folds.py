"""The splits of a cross-validation, and each one's stored outcome."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from ..data.clips import Clips
from ..data.splitting.grouping import assign_folds
from ..data.splitting.splits import Split, fold_names, in_folds
from ..errors import SpectroError
from ..evaluation.decision import Decision
from ..evaluation.metrics import METRIC_TITLES
from ..evaluation.operating_point import pooled_record
from ..evaluation.results import Results
from ..files import read_json, write_json
from ..training.arguments import SpectroTrainingArguments
from ..training.resuming import differences
from .preparation import split_for


def fold_splits(clips: Clips, args: SpectroTrainingArguments) -> tuple[dict[str, Split], str]:
    """A split for each fold, and how the folds came about."""
    if args.test_fold is not None or args.test_size is not None:
        raise SpectroError("Cross-validation tests on every fold. Leave out --test_fold and --test_size.")
    table = clips.table.drop(columns="split", errors="ignore")
    if (own := fold_names(clips)) and args.split == "auto":
        origin = "the dataset's own folds"
        if (args.folds or 0) > len(own):
            raise SpectroError(
                f"--folds {args.folds}: the dataset has {len(own)}. To ignore them, add --split grouped."
            )
        if args.folds and args.folds < len(own):
            # They may be the only record of which clips belong together, so they are never parted.
            table = table.assign(
                fold=table["fold"].map({name: str(at % args.folds + 1) for at, name in enumerate(own)})
            )
            origin += ", merged"
    else:
        count, grouped = args.folds or 5, args.split != "random"
        numbers = assign_folds(clips, count, grouped=grouped, salt=f"folds {args.split_seed}")
        if len(set(numbers)) < count:
            raise SpectroError(
                f"The clips have only {len(set(numbers))} sources, too few for {count} folds. Lower --folds."
            )
        table = table.assign(fold=[str(number + 1) for number in numbers])
        origin = "stratified folds that keep groups and identical audio together" if grouped else "random folds"
    clips = replace(clips, table=table)
    tested = clips
    if args.validation_fold is not None:
        tested = clips.select(np.flatnonzero(~in_folds(clips, args.validation_fold, flag="validation_fold")))
    splits = {fold: split_for(clips, args.updated(test_fold=fold, split="auto")) for fold in fold_names(tested)}
    splits = {fold: replace(split, is_one_of_folds=True, is_shared=True) for fold, split in splits.items()}
    if not splits:
        raise SpectroError("--validation_fold leaves too few folds. Use --validation_size.")
    return splits, f"{len(splits)}-fold cross-validation on {origin}"


def check_decisions(splits: dict[str, Split], args: SpectroTrainingArguments) -> SpectroTrainingArguments:
    """Refuse a flag that cannot act in some fold. In the result, every fold tunes the same positive class."""
    decisions = [Decision.planned(args, split) for split in splits.values()]
    return args.updated(positive_class=decisions[0].positive_class) if args.operating_point else args


def safe_name(name: str) -> str:
    """A fold's or model's name as one folder name, distinct for distinct names."""
    return quote(name, safe="+").replace("%2F", "--").replace(".", "%2E", name.startswith("."))


def save_fold(path: Path, results: Results, identity: dict[str, Any]) -> None:
    """Keep a fold's outcome exactly, so that a resumed run ends as an unbroken one would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    np.save(path.with_suffix(".npy"), results.scores)
    thresholds = None if results.thresholds is None else results.thresholds.tolist()
    write_json(path, {"identity": identity, "thresholds": thresholds, "facts": results.facts})


def load_fold(path: Path, split: Split, identity: dict[str, Any], args: SpectroTrainingArguments) -> Results | None:
    """A fold's outcome, if these very settings and clips produced it."""
    if not path.is_file() or differences((record := read_json(path))["identity"], identity, args):
        return None
    thresholds = record["thresholds"] and np.array(record["thresholds"])
    facts = Decision.planned(args, split).facts | record["facts"]
    if "split_cautions" not in facts:  # 0.1.0 stored 0 shared sources where none was known.
        facts |= split.facts()
    return Results.on_test(split, np.load(path.with_suffix(".npy")), thresholds, facts)


def summarise(folds: dict[str, Results]) -> dict[str, Any]:
    """The mean and sample standard deviation of each metric, and the folds' own figures."""
    rows = [
        {
            "fold": fold,
            **{key: value for key, value in results.metrics.items() if key not in ("per_class", "roc")},
        }
        for fold, results in folds.items()
    ]
    table = pd.DataFrame(rows)
    table = table[[key for key in METRIC_TITLES if key in table]]
    return {"mean": table.mean().to_dict(), "std": table.std().fillna(0).to_dict(), "folds": rows}


def pooled(folds: dict[str, Results], description: str) -> Results:
    """Each clip's out-of-fold scores, as one result."""
    parts = list(folds.values())
    first = parts[0]
    table = pd.concat([part.clips.table for part in parts])
    order = np.argsort(table.index.to_numpy())
    clips = replace(first.clips, table=table, targets=np.concatenate([part.clips.targets for part in parts]))
    thresholds = None
    if first.thresholds is not None:
        thresholds = np.concatenate(
            [np.broadcast_to(np.asarray(part.thresholds), part.scores.shape) for part in parts]
        )[order]
    scores = np.concatenate([part.scores for part in parts])[order]
    metadata = np.concatenate([np.asarray(part.metadata_scores) for part in parts])[order]
    facts = _pooled_facts([part.facts for part in parts]) | {"split": description}
    return Results(clips.select(order), scores, thresholds, facts=facts, metadata_scores=metadata)


def _pooled_facts(folds: list[dict[str, Any]]) -> dict[str, Any]:
    common = ("model", "dataset", "synthetic", "n_skipped", "positive_class")
    facts = {key: folds[0][key] for key in common if key in folds[0]}
    counts = [fold["test_sharing_source"] for fold in folds]
    shared = sum(count or 0 for count in counts)
    # Clips that are known to share a source are worth reporting, but 0 holds only if it does in every fold.
    facts["test_sharing_source"] = None if None in counts and not shared else shared
    facts["split_cautions"] = list(dict.fromkeys(text for fold in folds for text in fold.get("split_cautions", [])))
    if records := [fold["operating_point"] for fold in folds if "operating_point" in fold]:
        facts["operating_point"] = pooled_record(records)
    return facts
