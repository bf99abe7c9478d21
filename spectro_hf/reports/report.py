"""report.html: one file, with its pictures and sound inside."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from ..audio.formats import encode_mp3
from ..console import say
from ..data.reading import read_row
from ..evaluation.metrics import METRIC_TITLES
from ..evaluation.results import Results
from ..files import write_csv, write_json
from ..frontends.front_end import FrontEnd
from ..inference.saliency import can_explain, explain_clip
from ..inference.torch_engine import TorchEngine
from . import statements
from .pictures import clip_figure, explanation_figure
from .plots import encode, learning_curves, most_confused, roc_figure

RESULT_FILES = ("metrics.json", "predictions.csv", "report.html", "skipped.csv")
# An explanation costs several backward passes, so only the first row gets one.
MISTAKES_SHOWN, MISTAKES_EXPLAINED = 12, 3
LONGEST_EXCERPT_SECONDS = 15


@contextmanager
def skipped_on_failure(what: str) -> Iterator[None]:
    """A fault in a page or picture must not cost the weights and scores. A full disk still stops the run."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        say(f"{what} could not be made ({type(error).__name__}: {error}). Everything else is saved.")


def write_results(folder: Path, results: Results, report: Callable[[], str]) -> None:
    """Write the `RESULT_FILES`."""
    write_json(folder / "metrics.json", results.metrics)
    write_csv(folder / "predictions.csv", results.predictions())
    if len(results.clips.skipped):
        write_csv(folder / "skipped.csv", results.clips.skipped)
    with skipped_on_failure("report.html"):
        (folder / "report.html").write_text(report(), encoding="utf-8")


def render_report(
    results: Results,
    front_end: FrontEnd,
    *,
    title: str,
    history: Sequence[dict[str, Any]] = (),
    settings: dict[str, Any] | None = None,
    cross_validation: dict[str, Any] | None = None,
    engine: TorchEngine | None = None,
) -> str:
    curves = learning_curves(history)
    wrong = results.worst_mistakes()
    return render(
        "report.html",
        title=title,
        metrics=results.metrics,
        task=results.clips.task,
        features=front_end.describe(),
        curves=curves and data_url(encode(curves), "image/png"),
        roc=roc_picture(results),
        confusion=confusion_view(results),
        pairs=results.confused_pairs(),
        wrong=len(wrong),
        mistakes=[
            _mistake(results, place, front_end, engine if rank < MISTAKES_EXPLAINED else None)
            for rank, place in enumerate(wrong[:MISTAKES_SHOWN])
        ],
        settings=settings,
        cross_validation=cross_validation,
    )


def render(template: str, **content: Any) -> str:
    pages = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters["score"] = _score
    return pages.get_template(template).render(metric_titles=METRIC_TITLES, statements=statements, **content)


def _score(value: object) -> str:
    """A metric that the clips could not give is None, or missing."""
    if not isinstance(value, int | float) or np.isnan(value):
        return "n/a"
    return f"{value:.3f}" if value >= 0.01 or not value else f"{value:.4f}"


def roc_picture(results: Results) -> str | None:
    if not results.curves:
        return None
    claimed = dict(zip(results.clips.labels, results.decided.sum(0)))
    return data_url(encode(roc_figure(results.curves, claimed)), "image/png")


def confusion_view(results: Results) -> dict[str, Any]:
    shown = most_confused(results.confusion)
    totals = np.maximum(results.truth.sum(0), 1)
    return {
        "labels": [results.clips.labels[number] for number in shown],
        "rows": [
            [(int(count), min(count / totals[true], 1)) for count in results.confusion[true, shown]] for true in shown
        ],
        "hidden": len(results.clips.labels) - len(shown),
    }


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _mistake(results: Results, place: int, front_end: FrontEnd, engine: TorchEngine | None) -> dict[str, Any]:
    clips, scores = results.clips, results.scores[place]
    (row,) = clips.audio.rows([int(clips.table.index[place])])
    samples, rate = read_row(row)
    length = LONGEST_EXCERPT_SECONDS * rate
    first = int(np.clip(np.abs(samples).argmax() - length // 2, 0, max(len(samples) - length, 0)))
    excerpt = samples[first : first + length]
    start = (row.get("start") or 0) + first / rate
    figure = clip_figure(excerpt, rate, front_end, start=start)
    why = None
    if (
        engine
        and can_explain(engine)
        and len(claimed := np.flatnonzero(results.decided[place] & ~results.truth[place]))
    ):
        explanation = explain_clip(engine, excerpt, rate, clips.labels[claimed[0]], steps=4)
        explanation.seconds = (explanation.seconds[0] + start, explanation.seconds[1] + start)
        why = {
            "label": explanation.label,
            "picture": data_url(encode(explanation_figure(explanation), "jpeg", dpi=90), "image/jpeg"),
        }

    def named(flags: np.ndarray) -> list[tuple[str, float]]:
        return [(clips.labels[number], scores[number]) for number in np.flatnonzero(flags)]

    return {
        "file": clips.table["file"].iloc[place],
        "actual": named(results.truth[place]),
        "predicted": named(results.decided[place]),
        "picture": data_url(encode(figure, "jpeg", dpi=90), "image/jpeg"),
        "sound": data_url(encode_mp3(excerpt, rate), "audio/mpeg"),
        "why": why,
        "is_excerpt": len(excerpt) < len(samples),
    }
