"""What a checkpoint holds besides its card and results."""

import inspect
import shutil
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from .. import __version__
from ..files import write_json
from ..frontends.front_end import FrontEnd
from ..inference import pipeline_spectrogram
from ..models.checkpoint_format import CONFIG_KEY, FORMAT_VERSION
from ..models.family import ModelFamily
from ..models.loading import quiet_transformers
from ..models.registry import FAMILIES
from .remote_code import source_files

_ENTRY = Path(pipeline_spectrogram.__file__)
REMOTE_CODE = source_files(_ENTRY)
REQUIREMENTS = ("transformers>=5.17,<6", "torch", "torchaudio", "soundfile>=0.13", "soxr", "av")


def _model_code(family: ModelFamily | type[ModelFamily]) -> dict[str, str]:
    files = {Path(inspect.getfile(own)) for own in family.remote_classes.values()}
    return {name: text for file in files for name, text in source_files(file).items()}


MODEL_FILES = (
    *("config.json", "model.safetensors", "preprocessor_config.json", "handler.py", "requirements.txt"),
    *(REMOTE_CODE | {name: text for family in FAMILIES for name, text in _model_code(family).items()}),
)


def requirements(family: ModelFamily, front_end: FrontEnd) -> list[str]:
    """What the checkpoint needs where spectro_hf is not installed."""
    return [*REQUIREMENTS, *family.requirements, *front_end.requirements]


def write_model(
    folder: Path, model: PreTrainedModel, family: ModelFamily, front_end: FrontEnd, settings: dict[str, Any]
) -> None:
    """Write the `MODEL_FILES`. `settings` go into the config's `spectro_hf` entry."""
    config, code = model.config, _model_code(family)
    setattr(config, CONFIG_KEY, {"format_version": FORMAT_VERSION, "library_version": __version__, **settings})
    if family.packaging == "remote code":
        entry = {"impl": f"{_ENTRY.stem}.SpectrogramPipeline", "pt": [family.pipeline_auto_class]}
        config.custom_pipelines = {"audio-classification": entry}
        auto_map = {"AutoFeatureExtractor": f"{_ENTRY.stem}.{front_end.remote_class_name}"}
        write_json(folder / "preprocessor_config.json", {**front_end.to_dict(), "auto_map": auto_map})
        code |= REMOTE_CODE
    else:
        front_end.save_pretrained(folder)
    if family.remote_classes:
        config.auto_map = {
            auto: f"{own.__module__.rpartition('.')[2]}.{own.__name__}" for auto, own in family.remote_classes.items()
        }
    for name, text in code.items():
        (folder / name).write_text(text, encoding="utf-8")
    with quiet_transformers():
        pipeline_spectrogram.save_with_pooler(model, folder)
    # safetensors writes for the owner alone, which would lock out a server that runs as another user.
    shutil.copymode(folder / "config.json", folder / "model.safetensors")
    if family.packaging != "library":
        shutil.copyfile(Path(__file__).with_name("handler.py"), folder / "handler.py")
        (folder / "requirements.txt").write_text("\n".join(requirements(family, front_end)) + "\n", encoding="utf-8")
