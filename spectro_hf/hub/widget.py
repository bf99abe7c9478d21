"""The card's widget examples: clips that the user chose to publish, with the model's real outputs."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from huggingface_hub import ModelCard

from ..audio.formats import is_audio_name
from ..audio.loading import load_audio
from ..errors import SpectroError
from ..inference.classifier import SoundClassifier
from ..output.folder import OutputFolder

WIDGET_FILE = re.compile(r"widget/example_(?P<number>\d+)\.\w+")


def check_widget_audio(paths: Sequence[str | os.PathLike]) -> None:
    for path in paths:
        if not is_audio_name(os.fspath(path)):
            raise SpectroError(f"--widget_audio {path} is not an audio file.")
        load_audio(path)


def add_widget(stage: Path, card_path: Path, classifier: SoundClassifier, paths: Sequence[str | os.PathLike]) -> None:
    """Write the clips into `stage` without their names and tags, and the card with them as its examples."""
    examples: list[dict[str, Any]] = []
    (stage / "widget").mkdir()
    for number, (path, result) in enumerate(zip(map(Path, paths), classifier.predict(list(paths))), start=1):
        (stage / example_name(number)).write_bytes(untagged_audio(path))
        output = [{"label": label, "score": round(score, 4)} for label, score in result["scores"].items()]
        examples.append({"src": example_name(number), "example_title": example_title(number), "output": output[:5]})
    card = ModelCard.load(card_path)
    card.data["widget"] = examples
    card.save(stage / "README.md")


def add_widget_to_saved(folder: Path, paths: Sequence[str | os.PathLike]) -> None:
    """A card that the user has edited keeps its text, and stays theirs."""
    with OutputFolder(folder, "train", [], overwrite=True) as output, output.staged() as stage:
        add_widget(stage, folder / "README.md", SoundClassifier.from_pretrained(folder), paths)
        if output.record.writer_of("README.md") is None:
            (stage / "README.md").replace(folder / "README.md")


def example_name(number: int) -> str:
    return f"widget/example_{number}.wav"


def example_title(number: int) -> str:
    return f"Example {number}"


def untagged_audio(path: Path) -> bytes:
    """The samples that the model hears, as a new WAV file. Tags, cover art and video can all name a person or place."""
    samples, rate = load_audio(path)
    whole = (samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    data, subtype = (whole, "PCM_16") if np.array_equal(whole / 2**15, samples) else (samples, "FLOAT")
    soundfile.write(buffer := io.BytesIO(), data, rate, subtype, format="WAV")
    return buffer.getvalue()
