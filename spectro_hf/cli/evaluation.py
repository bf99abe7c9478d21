"""evaluate"""

from collections.abc import Sequence
from pathlib import Path

from ..console import say
from ..evaluation.saved_model import EvaluationOptions, evaluate_model
from .parsing import Parser
from .printing import print_metrics


def evaluate(argv: Sequence[str]) -> None:
    parser = Parser("evaluate", "MODEL --dataset D --output_dir O")
    parser.add_argument("model", help="A trained model's folder or Hub id.")
    parser.add_argument("--dataset", required=True, help="As for `train`.")
    parser.add_argument("--output_dir", help="Where to write metrics.json, predictions.csv and report.html.")
    parser.add_options(EvaluationOptions)
    flags = parser.parse(argv)
    print_metrics(evaluate_model(**flags))
    if flags["output_dir"]:
        say(f"The report is {Path(flags['output_dir'], 'report.html')}")
