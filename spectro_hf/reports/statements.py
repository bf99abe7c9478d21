"""What the terminal, the report and the card say about a run's metrics, as plain text that each of them escapes."""

from typing import Any

from ..errors import join_names
from ..evaluation.metrics import METRIC_TITLES
from ..evaluation.operating_point import TARGET_TITLES, Target
from ..evaluation.roc import FALSE_POSITIVE_RATES, clips_to_measure

BASELINE_TITLES = {"baseline": "frequency baseline", "metadata_baseline": "metadata baseline"}
RECALL_TITLES = {key: f"Recall at {rate:.0%} false positives" for key, rate in FALSE_POSITIVE_RATES.items()}
_KNOWS = {
    "baseline": "knows only how often each class occurs",
    "metadata_baseline": "sees only each clip's sample rate, codec, channels, duration and level",
}


def baselines_of(metrics: dict[str, Any]) -> dict[str, str]:
    """The titles of the baselines that were scored, by their keys."""
    return {key: title for key, title in BASELINE_TITLES.items() if metrics.get(key)}


def baseline_note(metrics: dict[str, Any]) -> str:
    note = " ".join(f"The {title} {_KNOWS[key]}." for key, title in baselines_of(metrics).items())
    if metrics.get("metadata_baseline"):
        return f"{note} It was {metrics['metadata_baseline_fit']}."
    return f"{note} A metadata baseline would need clips of at least two classes and two sources."


def baseline_warnings(metrics: dict[str, Any], subject: str = "The model") -> list[str]:
    """A warning for each baseline that the model does not beat. These go above everything else."""
    tested = [label for label, row in metrics.get("per_class", {}).items() if row["clips"]]
    if len(tested) == 1 and "accuracy" in metrics:
        return [f"All test clips are of one class, {tested[0]}, so a model that always says so would score perfectly."]
    warnings = []
    for key in metrics.get("no_better_than", []):
        comparison = metrics["lead_over"][key]
        metric = comparison["metric"]
        name = "AUC" if metric == "auc" else METRIC_TITLES[metric].lower()
        verb = "may be" if comparison["lead"] > 0 else "is"
        text = (
            f"{subject} {verb} no better than the {BASELINE_TITLES[key]}, which {_KNOWS[key]}: "
            f"{name} {metrics[metric]:.3f} against {metrics[key][metric]:.3f}"
        )
        if comparison["lead"] > 0:
            text += f", a lead that could be chance on these {metrics['n_test']} test clips"
        if key == "metadata_baseline" and "baseline" not in metrics["no_better_than"]:
            text += ". It may have learnt how the classes were recorded, and not how they sound"
        warnings.append(f"{text}.")
    return warnings


def shared_sources(metrics: dict[str, Any]) -> str:
    count = metrics.get("test_sharing_source")
    known = "unknown" if count is None else f"{count} of {metrics['n_test']}"
    return f"Test clips that share a source with training: {known}."


def cautions(metrics: dict[str, Any]) -> list[str]:
    """Reasons not to take the scores at face value."""
    notes = {
        "synthetic": "The audio is synthetic. These scores say nothing about real sound.",
        "test_sharing_source": "{test_sharing_source} of {n_test} test clips share a source (a group, a file or "
        "the same audio) with training clips. Scores on new sources are likely to be lower.",
        "n_skipped": "{n_skipped} unreadable clips were skipped.",
    }
    found = [note.format(**metrics) for key, note in notes.items() if metrics.get(key)]
    if not metrics["n_test"]:
        found.append("No clips were held out, so the model has no score.")
    elif metrics.get("test_sharing_source") is None:
        found.append(
            "It is unknown which clips come from the same recording or speaker as training clips. "
            "If some do, the scores are higher than they will be on new recordings."
        )
    record = metrics.get("operating_point")
    return [*found, *metrics.get("split_cautions", []), *(operating_point_cautions(record) if record else [])]


def operating_point_cautions(record: dict[str, Any]) -> list[str]:
    needed = Target(record["metric"], record["target"]).clips_needed
    side = "negatives" if record["metric"] == "fpr" else "positives"
    notes = {
        "too_few_clips": f"The operating point is rough for {{}}: its target takes at least {needed} validation {side} "
        "to measure, and there were fewer. Add clips, or raise --validation_size.",
        "unmet": "No threshold met the operating point's target on validation for {}, so the nearest was saved.",
        "untuned": "The operating point's target does not apply to {}: validation had no positives or no negatives, "
        "so the usual F1 threshold was saved.",
    }
    return [note.format(join_names(record[name])) for name, note in notes.items() if record[name]]


def roc_lines(metrics: dict[str, Any]) -> list[str]:
    """Which class is positive, and the recall at each fixed false-positive rate."""
    if not (rows := metrics.get("roc")):
        return []
    lines = []
    if (positive := metrics.get("positive_class")) is not None:
        counts = "{positives} positive and {negatives} negative test clips".format(**rows[positive])
        lines.append(f"Positive class: {positive} ({counts}).")
    for key, title in RECALL_TITLES.items():
        measured, needed = sum(row[key] is not None for row in rows.values()), _needed(key)
        if not measured:
            most = max(row["negatives"] for row in rows.values())
            has = f"there are {most}" if len(rows) == 1 else f"no class has more than {most}"
            lines.append(f"{title}: not measurable, since that takes {needed} negative clips and {has}.")
        elif measured < len(rows):
            scope = f"the {measured} of {len(rows)} classes that have at least {needed} negative clips"
            lines.append(f"{title}: {metrics[key]:.3f}, the mean over {scope}.")
        else:
            lines.append(f"{title}: {metrics[key]:.3f}{f', the mean over {measured} classes' * (measured > 1)}.")
    return lines


def operating_point_lines(metrics: dict[str, Any]) -> list[str]:
    if not (record := metrics.get("operating_point")):
        return []
    labels = list(record["per_class"])
    goal = f"{TARGET_TITLES[record['metric']]} {record['target'] * 100:g}%"
    lines = [
        f"The operating point is {goal} for {labels[0] if len(labels) == 1 else 'each class'}, chosen on validation. "
        "Scores are shifted so that the threshold is 0.5."
    ]
    for part in ("validation", "test"):
        if achieved := record.get(part):
            recall, fpr, precision = (optional_score(achieved[name]) for name in ("recall", "fpr", "precision"))
            lines.append(
                f"On {part}{', over all classes' * (len(labels) > 1)}: "
                f"recall {recall} ({achieved['true_positives']} of {achieved['positives']}), "
                f"false-positive rate {fpr} ({achieved['false_positives']} of {achieved['negatives']}), "
                f"precision {precision}."
            )
    return lines


def optional_score(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def _needed(key: str) -> int:
    return clips_to_measure(FALSE_POSITIVE_RATES[key])
