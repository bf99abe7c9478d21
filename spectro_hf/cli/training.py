"""train and cv"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..console import say
from ..evaluation.metrics import METRIC_TITLES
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
