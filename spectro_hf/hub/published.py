"""What is uploaded in place of a folder's card, metrics and examples: the same, less speakers' and files' names."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from huggingface_hub import ModelCard

from ..console import say
from ..errors import SpectroError
from ..files import read_json
from ..reports.card import markdown_text
from .widget import WIDGET_FILE, example_name, example_title, untagged_audio

# How 0.1.0 described a split by folds. The clauses that can follow tell where the names end.
_NAMED_FOLDS = re.compile(
    r"(?:^test on fold |, train on folds? |; validation on fold )(?P<names>.+?)"
    r"(?=$|, train on folds? |; validation on fold |; the dataset's own validation split|; \d+% of the rest for "
    r"|; \d+ exact copies of |, less \d+ test clips )",
    re.DOTALL,
)
# A longer number is more likely a speaker's or a patient's id.
_NUMBERS = re.compile(r"\d{1,2}(, ?\d{1,2})*( and \d+ more)?")
_CARD_SPLIT = re.compile(r"(?<= test clips\. Split: ).*(?=\. The weights are those of )")


def published_files(folder: Path, repo_name: str) -> dict[str, bytes]:
    """By their names in the repo. The folder's own files stay as they are."""
    card, path = ModelCard.load(folder / "README.md"), folder / "metrics.json"
    try:
        metrics = dict(read_json(path)) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise SpectroError(f"{path} is damaged, so it cannot be checked for names. Repair or remove it.") from error
    is_from_first_release = "split_cautions" not in metrics
    if is_from_first_release:
        _hide_folds(card, metrics)
    _hide_fold_folders(card, metrics, repo_name)
    files = _examples(card, folder, retitle=is_from_first_release)
    if path.is_file():
        files[path.name] = (json.dumps(metrics, indent=2, ensure_ascii=False) + "\n").encode()
    return files | {"README.md": str(card).encode()}


def without_fold_names(description: str) -> str:
    """A split's description by 0.1.0, in which only numbered folds are named."""

    def hidden(match: re.Match) -> str:
        lead = match[0].removesuffix(match["names"])
        return match[0] if _NUMBERS.fullmatch(match["names"]) else f"{lead}(not named here)"

    return _NAMED_FOLDS.sub(hidden, description)


def _hide_folds(card: ModelCard, metrics: dict[str, Any]) -> None:
    before = card.text
    card.text = _CARD_SPLIT.sub(lambda match: without_fold_names(match[0]), card.text)
    if isinstance(named := metrics.get("split"), str):
        metrics["split"] = without_fold_names(named)
        card.text = (
            card.text.replace(markdown_text(named), metrics["split"]) if named != metrics["split"] else card.text
        )
    if card.text != before:
        say("The folds' names, which may be people's, are left out of the uploaded card and metrics.json.")


def _hide_fold_folders(card: ModelCard, metrics: dict[str, Any], repo_name: str) -> None:
    """`cv` names each model's folder after its fold, and a card names its own folder and its starting model's."""
    if _is_named_fold(name := card.data.get("model_name")):
        card.data["model_name"] = repo_name
        card.text = card.text.replace(f"# {markdown_text(name)}\n", f"# {markdown_text(repo_name)}\n")
    if _is_named_fold(start := metrics.get("model")):
        metrics["model"] = "one fold of a cross-validation"
        card.text = card.text.replace(f"model, {markdown_text(start)},", f"model, {metrics['model']},")


def _is_named_fold(name: object) -> bool:
    return isinstance(name, str) and name.startswith("fold-") and not _NUMBERS.fullmatch(unquote(name[5:]))


def _examples(card: ModelCard, folder: Path, *, retitle: bool) -> dict[str, bytes]:
    """The clips that a card names. Only `add_widget`'s own names count, so a card cannot pull in other files.

    0.1.0 copied each with its tags, and gave it its file's name as a title.
    """
    files = {}
    for example in card.data.get("widget") or []:
        if not (match := WIDGET_FILE.fullmatch(str(example.get("src")))):
            continue
        number, path = int(match["number"]), folder / match[0]
        if retitle and example.get("example_title") != example_title(number):
            example["example_title"] = example_title(number)
            say(f"{match[0]} is uploaded as '{example_title(number)}', since its title may be a file's name.")
        if path.is_file():
            example["src"] = example_name(number)
            files[example["src"]] = untagged_audio(path)
    return files
