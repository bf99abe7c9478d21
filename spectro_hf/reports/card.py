"""The model card, rendered from model_cards/template.md."""

import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from transformers import PreTrainedModel

from ..data.splitting.splits import Split
from ..evaluation.metrics import METRIC_TITLES
from ..evaluation.results import Results
from ..frontends.front_end import FrontEnd
from ..models.ensemble import JOINER
from ..models.family import ModelFamily
from . import statements
from .plots import confusion_figure, encode

CARD_FILES = ("README.md", "confusion_matrix.png")
# Inside the package once installed, and beside it in a checkout.
_TEMPLATES = [Path(__file__).parents[up] / "model_cards" / "template.md" for up in (1, 2)]
WEAK_F1, RARE_CLIPS = 0.7, 10


def write_card(
    folder: Path,
    *,
    model_id: str,
    model: PreTrainedModel,
    family: ModelFamily,
    requirements: list[str],
    front_end: FrontEnd,
    split: Split,
    results: Results,
    settings: dict[str, Any],
    dataset_id: str | None,
    license: str | None,
) -> None:
    """Write the `CARD_FILES`."""
    metrics = results.metrics
    scored = [key for key in METRIC_TITLES if key in metrics]
    evaluated = [
        EvalResult(
            task_type="audio-classification",
            dataset_type=dataset_id or re.sub(r"[^\w.-]+", "-", metrics["dataset"]),
            dataset_name=metrics["dataset"],
            dataset_split="test",
            metric_type=key,
            metric_name=METRIC_TITLES[key],
            metric_value=round(metrics[key], 4),
        )
        for key in scored
    ]
    bases = metrics["base_model"].split(JOINER) if metrics.get("base_model") else []
    data = ModelCardData(
        library_name="transformers",
        pipeline_tag="audio-classification",
        base_model=bases if len(bases) > 1 else metrics.get("base_model"),
        base_model_relation="finetune" if len(bases) > 1 else None,  # The Hub would take several for a merge.
        datasets=dataset_id and [dataset_id],
        license=license,
        tags=["audio", "spectrogram", "spectro-hf"],
        model_name=model_id.rpartition("/")[2],
        eval_results=evaluated or None,
    )
    classes = results.per_class if scored else None
    card = ModelCard.from_template(
        data,
        template_path=str(next(filter(Path.is_file, _TEMPLATES))),
        text=markdown_text,
        name=model_id.rpartition("/")[2],
        model_line=_model_line(model_id),
        metrics=metrics,
        statements=statements,
        scored={key: METRIC_TITLES[key] for key in scored},
        labels=split.train.labels,
        training_counts=split.train.class_counts,
        thresholds=results.thresholds,
        classes=classes.to_dict("records") if classes is not None else [],
        pairs=results.confused_pairs(5),
        architecture=type(model).__name__,
        family=family,
        bases=bases,
        is_frozen=bool(settings.get("freeze_backbone")) or "learning_rate" not in settings,
        requirements=requirements,
        front_end=front_end,
        features=front_end.describe(),
        settings=settings,
        limits=_limits(split, results, front_end),
    )
    card.save(folder / "README.md")
    if scored:
        (folder / "confusion_matrix.png").write_bytes(encode(confusion_figure(results.confusion, split.train.labels)))


def with_model_id(card: str, model_id: str) -> str:
    """The card with its snippets loading `model_id`."""
    return re.sub(r'^model_id = ".*"$', lambda _: _model_line(model_id), card, flags=re.MULTILINE)


def markdown_text(value: object) -> str:
    """Users' text, which Markdown then shows as written: no HTML, link, table border, maths or emphasis."""
    special = r"[&<>|`*\[\]\\$~#!{}@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", " ".join(str(value).split()))


def _model_line(model_id: str) -> str:
    return f"model_id = {json.dumps(model_id, ensure_ascii=False)}"


def _limits(split: Split, results: Results, front_end: FrontEnd) -> list[str]:
    table, counts = results.per_class if len(results.clips) else None, split.train.class_counts
    groups = {f"Rare classes, with under {RARE_CLIPS} training clips": counts < RARE_CLIPS}
    if table is not None:
        groups[f"Weak classes, with F1 under {WEAK_F1}"] = (table["f1"] < WEAK_F1) & (table["clips"] > 0)
        groups["Classes with no test clip, and so no score"] = table["clips"] == 0
    limits = [markdown_text(caution) for caution in statements.cautions(results.metrics)]
    for heading, chosen in groups.items():
        if names := [markdown_text(label) for label, is_chosen in zip(split.train.labels, chosen) if is_chosen]:
            limits.append(f"{heading}: {', '.join(names)}.")
    below = f"below {front_end.f_min:.0f} Hz or " if front_end.f_min else ""
    limits.append(f"It hears nothing {below}above {front_end.f_max:.0f} Hz.")
    if split.train.task.classes_exclude_each_other:
        limits.append("It always names one of its classes, even for silence or a sound that it never learnt.")
    return [
        *limits,
        "Other microphones, rooms and backgrounds than those of the training data can lower its scores.",
    ]
