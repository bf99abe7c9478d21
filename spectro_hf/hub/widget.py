"""The card's widget examples: clips that the user chose to publish, with the model's real outputs."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard

from ..audio.formats import is_audio_name
from ..audio.loading import load_audio
from ..errors import SpectroError
from ..inference.classifier import SoundClassifier
from ..output.folder import OutputFolder

WIDGET_FILE = re.compile(r"widget/example_\d+\.\w+")


def check_widget_audio(paths: Sequence[str | os.PathLike]) -> None:
    for path in paths:
        if not is_audio_name(os.fspath(path)):
            raise SpectroError(f"--widget_audio {path} is not an audio file.")
        load_audio(path)


def add_widget(stage: Path, card_path: Path, classifier: SoundClassifier, paths: Sequence[str | os.PathLike]) -> None:
    """Write copies of the clips into `stage`, and the card with them as its examples."""
    examples: list[dict[str, Any]] = []
    (stage / "widget").mkdir()
    for number, (path, result) in enumerate(zip(map(Path, paths), classifier.predict(list(paths))), start=1):
        name = f"widget/example_{number}{path.suffix.lower()}"
        shutil.copyfile(path, stage / name)
        output = [{"label": label, "score": round(score, 4)} for label, score in result["scores"].items()]
        examples.append({"src": name, "example_title": path.stem, "output": output[:5]})
    card = ModelCard.load(card_path)
    card.data["widget"] = examples
    card.save(stage / "README.md")


def add_widget_to_saved(folder: Path, paths: Sequence[str | os.PathLike]) -> None:
    """A card that the user has edited keeps its text, and stays theirs."""
    with OutputFolder(folder, "train", [], overwrite=True) as output, output.staged() as stage:
        add_widget(stage, folder / "README.md", SoundClassifier.from_pretrained(folder), paths)
        if output.record.writer_of("README.md") is None:
            (stage / "README.md").replace(folder / "README.md")


def widget_files(card: ModelCard) -> list[str]:
    """The clips that a card names. Only `add_widget`'s own names count, so a card cannot pull in other files."""
    sources = [str(example.get("src")) for example in card.data.get("widget") or []]
    return [source for source in sources if WIDGET_FILE.fullmatch(source)]
