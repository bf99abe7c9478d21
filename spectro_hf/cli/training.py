"""train, cv and compare"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..console import say
from ..errors import join_names
from ..evaluation.metrics import METRIC_TITLES
from ..models.classic import classic_models
from ..reports import statements
from ..runs import comparison
from ..runs.cross_validation import cross_validate
from ..runs.spectro_trainer import SpectroTrainer
from ..training.arguments import SpectroTrainingArguments
from .parsing import Parser
from .printing import print_cautions, print_metrics, print_table, print_warnings, printable


def parse_training_arguments(argv: Sequence[str], command: str = "train", **defaults: Any) -> SpectroTrainingArguments:
    parser = Parser(command, "--dataset D --output_dir O [--model M]")
    parser.add_options(SpectroTrainingArguments, skip=["folds"] if command == "train" else [])
    return SpectroTrainingArguments(**defaults | parser.parse_with_config(argv))


def train(argv: Sequence[str]) -> None:
    args = parse_training_arguments(argv)
    trainer = SpectroTrainer(args=args)
    trainer.train()
    print_metrics(trainer.results.metrics)
    trainer.save_model()
    say(f"The model is in {args.output_dir}, and its report is {Path(args.output_dir, 'report.html')}")


def cv(argv: Sequence[str]) -> None:
    args = parse_training_arguments(argv, "cv")
    metrics = cross_validate(args=args)
    if args.process_index == 0:
        print_metrics(metrics["pooled"])
        print()
        _print_folds(metrics)
    say(f"The report is {Path(args.output_dir, 'report.html')}; suspects.csv lists clips that may be mislabelled.")


def _print_folds(metrics: dict[str, Any]) -> None:
    keys, baselines = list(metrics["mean"]), statements.BASELINE_TITLES
    main = "accuracy" if "accuracy" in keys else "map"
    rows = [
        [fold["fold"], *(fold.get(key, math.nan) for key in keys), *(fold[name][main] for name in baselines)]
        for fold in metrics["folds"]
    ]
    rows += [[name, *map(metrics[name].get, keys), *[""] * len(baselines)] for name in ("mean", "std")]
    titles = [f"{METRIC_TITLES[main]}, {title}" for title in baselines.values()]
    print_table(["fold", *map(METRIC_TITLES.__getitem__, keys), *titles], rows)


def compare(argv: Sequence[str]) -> None:
    parser = Parser("compare", "--dataset D --output_dir O [--models A B ...]")
    names = f"Model ids, and any of {', '.join(classic_models())}. By default, all of those and the recipe's."
    parser.add_argument("--models", nargs="+", action="extend", default=argparse.SUPPRESS, help=names)
    parser.flags.append("--models")
    parser.add_options(SpectroTrainingArguments, skip=["model"])
    flags = parser.parse_with_config(argv)
    models, args = flags.pop("models", None), SpectroTrainingArguments(**flags)
    table = comparison.compare(models, args)
    failed = table["error"].notna() if "error" in table else table["model"].isna()
    _print_leaderboard(table[~failed], **table.attrs)
    say(f"The report is {Path(args.output_dir, 'report.html')}")
    if failed.any():
        say(f"error: {join_names(table['model'][failed])} failed, as leaderboard.csv says. A rerun tries only those.")
        sys.exit(1)


def _print_leaderboard(table: pd.DataFrame, warnings: list[str], cautions: list[str], metrics: dict[str, Any]) -> None:
    print_warnings(warnings)
    shown: tuple[str, ...] = ("model", "accuracy", "accuracy_std", "map", "macro_f1", "auc", *statements.RECALL_TITLES)
    shown += ("operating_point_recall", "operating_point_fpr", "train_seconds", "clips_per_second")
    columns = [name for name in shown if name in table and table[name].notna().any()]
    print_table(columns, table[columns].to_numpy().tolist())
    if metrics:
        main = "accuracy" if "accuracy" in table else "map"
        scores = [f"{title} {table[f'{key}_{main}'].iloc[0]:.3f}" for key, title in statements.BASELINE_TITLES.items()]
        print(f"\n{METRIC_TITLES[main]} to beat: {', '.join(scores)}.")
        if "positive_class" in metrics:
            print(f"Positive class: {printable(metrics['positive_class'])}.")
        print(statements.shared_sources(metrics))
    print_cautions(cautions)
