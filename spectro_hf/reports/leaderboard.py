"""leaderboard.csv and the report that compares models."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..evaluation.metrics import METRIC_TITLES
from ..evaluation.results import Results
from ..files import write_csv
from .plots import bar_figure, encode
from .report import confusion_view, data_url, render, roc_picture
from .statements import BASELINE_TITLES, RECALL_TITLES, baseline_warnings, cautions, operating_point_cautions

LEADERBOARD_FILES = ("leaderboard.csv", "report.html")
_COSTS = ("parameters", "train_seconds", "clips_per_second")


def write_leaderboard(folder: Path, outcomes: dict[str, tuple[Results, dict] | str], description: str) -> pd.DataFrame:
    """An outcome is a model's pooled results with the summary of its folds, or the error that stopped it.

    The table's `attrs` hold the `warnings` and `cautions` that the report opens with, and the best model's `metrics`.
    """
    finished = {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, str)}
    failed = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    pooled = {name: results.metrics for name, (results, _) in finished.items()}
    main = next((results.clips.task.main_metric for results, _ in finished.values()), "accuracy")
    rows = sorted((_row(name, *outcome, main) for name, outcome in finished.items()), key=lambda row: -row[main])
    pooled = {row["model"]: pooled[row["model"]] for row in rows}
    first = next(iter(pooled.values()), {})
    table = pd.DataFrame([*rows, *({"model": name, "error": error} for name, error in failed.items())])
    notices = {
        "warnings": [text for name, metrics in pooled.items() for text in baseline_warnings(metrics, name)],
        "cautions": list(dict.fromkeys(text for name, metrics in pooled.items() for text in _cautions(name, metrics))),
    }
    write_csv(folder / "leaderboard.csv", table)
    models = [
        {
            **row,
            "metrics": pooled[row["model"]],
            "confusion": confusion_view(finished[row["model"]][0]),
            "roc": roc_picture(finished[row["model"]][0]),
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
        baselines=rows and _baseline_means(finished[rows[0]["model"]][1]),
        models=models,
        failed=failed,
        chart=rows and _chart(pd.DataFrame(rows), main),
        **notices,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    table.attrs = {**notices, "metrics": first}
    return table


def _cautions(name: str, metrics: dict[str, Any]) -> list[str]:
    """Only a missed target is one model's own."""
    if not (record := metrics.get("operating_point")):
        return cautions(metrics)
    own = operating_point_cautions(record | {"too_few_clips": [], "untuned": []})
    return [f"{name}: {text}" if text in own else text for text in cautions(metrics)]


def _baseline_means(summary: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Over the folds, as the models' scores are."""
    return {key: pd.DataFrame([fold[key] for fold in summary["folds"]]).mean().to_dict() for key in BASELINE_TITLES}


def _row(name: str, results: Results, summary: dict[str, Any], main: str) -> dict[str, Any]:
    folds = pd.DataFrame(summary["folds"])
    spread = {f"{key}_std": value for key, value in summary["std"].items()} if len(folds) > 1 else {}
    interval = dict(zip(("accuracy_low", "accuracy_high"), results.metrics.get("accuracy_interval", ())))
    costs = folds[list(_COSTS)].mean().round(1).to_dict()
    costs["parameters"] = round(costs["parameters"])
    metrics = results.metrics
    decisions = {key: metrics[key] for key in RECALL_TITLES if key in metrics}
    if record := metrics.get("operating_point"):
        decisions |= {f"operating_point_{key}": record["test"][key] for key in ("recall", "fpr", "precision")}
    baselines: dict[str, Any] = {f"{key}_{main}": means[main] for key, means in _baseline_means(summary).items()}
    baselines["no_better_than"] = ";".join(metrics["no_better_than"])
    return {"model": name, **summary["mean"], **spread, **interval, **costs, **decisions, **baselines}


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
