"""Results as text for a terminal."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from ..console import is_first_process


def printable(value: object) -> str:
    """Without control characters, which would let a label steer the terminal."""
    return "".join(" " if unicodedata.category(letter) == "Cc" else letter for letter in str(value))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Text to the left and numbers to the right."""
    cells = [
        header,
        *([f"{cell:.3f}" if isinstance(cell, float) else printable(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    is_text = [isinstance(cell, str) for cell in rows[0]] if rows else [True] * len(header)
    for row in cells:
        print(
            "  ".join(
                cell.ljust(width) if left else cell.rjust(width) for cell, width, left in zip(row, widths, is_text)
            ).rstrip()
        )


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {printable(warning)}\n")


def print_cautions(cautions: Sequence[str]) -> None:
    for caution in cautions:
        print(f"Note: {printable(caution)}")


def print_metrics(metrics: dict[str, Any]) -> None:
    from ..evaluation.metrics import METRIC_TITLES
    from ..reports import statements

    if not is_first_process():
        return
    print_warnings(statements.baseline_warnings(metrics))
    lines = [*statements.roc_lines(metrics), *statements.operating_point_lines(metrics)]
    if metrics["n_test"]:
        classes = [[label, *row.values()] for label, row in metrics["per_class"].items() if row["clips"]]
        print_table(["class", "precision", "recall", "F1", "clips"], classes)
        print()
        baselines = statements.baselines_of(metrics)
        scores = [
            [title, metrics[key], *(metrics[baseline][key] for baseline in baselines)]
            for key, title in METRIC_TITLES.items()
            if key in metrics
        ]
        print_table(["", "model", *baselines.values()], scores)
        print(f"\n{statements.baseline_note(metrics)}")
        if "accuracy_interval" in metrics:
            print("Accuracy's 95% interval: {:.3f} to {:.3f}.".format(*metrics["accuracy_interval"]))
        lines += [f"{metrics['n_test']} test clips. Split: {metrics['split']}.", statements.shared_sources(metrics)]
    for line in lines:
        print(printable(line))
    print_cautions(statements.cautions(metrics))
