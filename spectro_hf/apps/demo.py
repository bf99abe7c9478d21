"""A page to try a model on, and the same page written out as a Space."""

import io
import os
import shutil
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCard, SpaceCardData
from PIL import Image

from ..audio.decoding import AudioError, read_audio
from ..errors import SpectroError, join_names, require
from ..hub.checkpoint import MODEL_FILES
from ..inference.classifier import SoundClassifier
from ..inference.saliency import can_explain
from ..reports.pictures import clip_figure, explanation_figure
from ..reports.plots import encode

LARGEST_UPLOAD = "500mb"
SPACE_FILES = ("README.md", "app.py", "requirements.txt", "spectro_hf", "model")


def build_app(model: str | os.PathLike, device: str | None = None) -> Any:
    """A Gradio page that scores an uploaded or recorded sound."""
    gradio = require("gradio", extra="app")
    classifier = SoundClassifier.from_pretrained(model, device=device)

    engine, has_thresholds = classifier.torch_engine, classifier.thresholds is not None

    def classify(path: str | None) -> tuple[Any, Any, Any, Any]:
        if path is None:
            return None, None, None, None
        try:
            samples, rate = read_audio(path)
        except AudioError as error:
            raise gradio.Error(f"This file cannot be used: {error}.", print_exception=False) from error
        result = classifier.predict(samples, rate)
        spectrogram = clip_figure(samples, rate, engine.front_end, size=(8, 3))
        why = explanation_figure(classifier.explain(samples, rate), size=(8, 3)) if can_explain(engine) else None
        return result["scores"], _image(spectrogram), why and _image(why), ", ".join(result.get("labels", [])) or "none"

    with gradio.Blocks(title="Sound classifier", analytics_enabled=False, delete_cache=(600, 3600)) as app:
        gradio.Markdown("# Sound classifier\nUpload or record a sound to see what the model makes of it.")
        with gradio.Row():
            with gradio.Column(scale=3):
                sound = gradio.Audio(sources=["upload", "microphone"], type="filepath", label="Sound")
                picture = gradio.Image(label="Spectrogram", format="png", interactive=False)
                why = gradio.Image(label="What spoke for the top class", format="png", visible=can_explain(engine))
            with gradio.Column(scale=2):
                # Each class has its own threshold, so the scores alone do not say which labels apply.
                labels = gradio.Textbox(label="Labels that apply", interactive=False, visible=has_thresholds)
                scores = gradio.Label(label="Scores", num_top_classes=10, show_heading=not has_thresholds)
        sound.change(classify, sound, [scores, picture, why, labels])
    return app


def _image(figure: Any) -> Image.Image:
    return Image.open(io.BytesIO(encode(figure)))


def serve(
    model: str | os.PathLike, *, host: str = "127.0.0.1", port: int | None = None, device: str | None = None
) -> None:
    build_app(model, device).launch(server_name=host, server_port=port, share=False, max_file_size=LARGEST_UPLOAD)


def write_space(model: str | os.PathLike, folder: Path) -> None:
    """A folder to upload as a Gradio Space. It carries the library, and the model unless that is on the Hub."""
    gradio = require("gradio", extra="app")
    engine = SoundClassifier.from_pretrained(model, device="cpu").torch_engine
    if taken := [name for name in SPACE_FILES if os.path.lexists(folder / name)]:
        raise SpectroError(f"{folder} already holds {join_names(taken)}. Choose another --space folder.")
    shutil.copytree(Path(__file__).parents[1], folder / "spectro_hf", ignore=shutil.ignore_patterns("__pycache__"))
    location = repr(str(model))
    if os.path.isdir(model):
        (folder / "model").mkdir()
        for name in set(MODEL_FILES) & set(os.listdir(model)):
            shutil.copyfile(Path(model, name), folder / "model" / name)
        location = 'Path(__file__).with_name("model")'
    script = "from pathlib import Path\n\nfrom spectro_hf.apps.demo import build_app\n\n"
    script += f'build_app({location}).launch(max_file_size="{LARGEST_UPLOAD}")\n'
    (folder / "app.py").write_text(script, encoding="utf-8")
    needed = [line for line in requires("spectro-hf") or [] if "extra ==" not in line]
    needed += engine.front_end.requirements
    (folder / "requirements.txt").write_text("\n".join(needed) + "\n", encoding="utf-8")
    data = SpaceCardData(
        title="Sound classifier",
        sdk="gradio",
        sdk_version=gradio.__version__,
        python_version="3.14",
        app_file="app.py",
    )
    SpaceCard(f"---\n{data.to_yaml()}\n---\n\nUpload or record a sound to classify it.\n").save(folder / "README.md")
