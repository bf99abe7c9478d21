"""leaderboard.csv and the report that compares models."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..files import write_csv
from .metrics import METRIC_TITLES
from .plots import bar_figure, encode
from .report import cautions, confusion_view, data_url, render
from .results import Results

LEADERBOARD_FILES = ("leaderboard.csv", "report.html")
_COSTS = ("parameters", "train_seconds", "clips_per_second")


def write_leaderboard(folder: Path, outcomes: dict[str, tuple[Results, dict] | str], description: str) -> pd.DataFrame:
    """An outcome is a model's pooled results with the summary of its folds, or the error that stopped it."""
    finished = {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, str)}
    failed = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    first = next((results.metrics for results, _ in finished.values()), {})
    main = "accuracy" if "accuracy" in first else "map"
    rows = sorted((_row(name, *outcome) for name, outcome in finished.items()), key=lambda row: -row[main])
    table = pd.DataFrame([*rows, *({"model": name, "error": error} for name, error in failed.items())])
    write_csv(folder / "leaderboard.csv", table)
    models = [
        {
            **row,
            "confusion": confusion_view(finished[row["model"]][0]),
            "importance": _importance_picture(finished[row["model"]][1]),
        }
        for row in rows
    ]
    page = render(
        "leaderboard.html",
        title=f"Models compared on {first.get('dataset', 'the dataset')}",
        description=description,
        first=first,
        main=main,
        cautions=cautions(first) if first else [],
        models=models,
        failed=failed,
        chart=rows and _chart(pd.DataFrame(rows), main),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return table


def _row(name: str, results: Results, summary: dict[str, Any]) -> dict[str, Any]:
    folds = pd.DataFrame(summary["folds"])
    spread = {f"{key}_std": value for key, value in summary["std"].items()} if len(folds) > 1 else {}
    interval = dict(zip(("accuracy_low", "accuracy_high"), results.metrics.get("accuracy_interval", ())))
    costs = folds[list(_COSTS)].mean().round(1).to_dict()
    return {"model": name, **summary["mean"], **spread, **interval, **costs, "parameters": round(costs["parameters"])}


def _importance_picture(summary: dict[str, Any]) -> str | None:
    importances = [fold["importance"] for fold in summary["folds"] if "importance" in fold]
    if not importances:
        return None
    figure = bar_figure(pd.DataFrame(importances).mean().to_dict(), "Share of the forest's importance", width=4.6)
    return data_url(encode(figure), "image/png")


def _chart(table: pd.DataFrame, main: str) -> str:
    title, errors = METRIC_TITLES[main], None
    if f"{main}_std" in table:
        title, errors = f"{title}, with the standard deviation over folds", table[f"{main}_std"].to_numpy()
    elif main == "accuracy":
        title += ", with its 95% interval"
        errors = table[["accuracy_low", "accuracy_high"]].sub(table[main], axis=0).abs().to_numpy().T
    return data_url(
        encode(bar_figure(dict(zip(table["model"], table[main])), title, width=8, errors=errors)), "image/png"
    )
