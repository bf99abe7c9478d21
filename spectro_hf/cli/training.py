"""train, cv and compare"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..console import say
from ..errors import listing
from ..evaluation.metrics import METRIC_TITLES
from ..models.classic import classic_models
from ..training import comparison
from ..training.arguments import SpectroTrainingArguments
from ..training.cross_validation import cross_validate
from ..training.trainer import SpectroTrainer
from .parsing import Parser
from .printing import print_metrics, print_table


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
        rows = {fold["fold"]: fold for fold in metrics["folds"]} | {"mean": metrics["mean"], "std": metrics["std"]}
        keys = list(metrics["mean"])
        print_table(
            ["fold", *map(METRIC_TITLES.__getitem__, keys)],
            [[name, *map(row.get, keys)] for name, row in rows.items()],
        )
    say(f"The report is {Path(args.output_dir, 'report.html')}; suspects.csv lists clips that may be mislabelled.")


def compare(argv: Sequence[str]) -> None:
    parser = Parser("compare", "--dataset D --output_dir O [--models A B ...]")
    names = f"Backbone ids, and any of {', '.join(classic_models())}. By default, all of those and the recipe's."
    parser.add_argument("--models", nargs="+", action="extend", default=argparse.SUPPRESS, help=names)
    parser.flags.append("--models")
    parser.add_options(SpectroTrainingArguments, skip=["model"])
    flags = parser.parse_with_config(argv)
    models, args = flags.pop("models", None), SpectroTrainingArguments(**flags)
    table = comparison.compare(models, args)
    failed = table["error"].notna() if "error" in table else table["model"].isna()
    shown = ("model", "accuracy", "accuracy_std", "map", "macro_f1", "train_seconds", "clips_per_second")
    columns = [name for name in shown if name in table]
    print_table(columns, table.loc[~failed, columns].to_numpy().tolist())
    say(f"The report is {Path(args.output_dir, 'report.html')}")
    if failed.any():
        say(f"error: {listing(table['model'][failed])} failed, as leaderboard.csv says. A rerun tries only those.")
        sys.exit(1)
