"""What a checkpoint holds besides its card and results."""

import shutil
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from .. import __version__
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..files import write_json
from ..inference import pipeline_spectrogram
from ..inference.checkpoint_format import CONFIG_KEY, FORMAT_VERSION
from ..models import modeling_ensemble
from ..models.loading import AST_TYPE, quiet_transformers
from ..models.modeling_small_net import SmallNetForAudioClassification
from .remote_code import source_files

_ENTRY = Path(pipeline_spectrogram.__file__)
REMOTE_CODE = source_files(_ENTRY)
_ENSEMBLE = Path(modeling_ensemble.__file__)
_ENSEMBLE_CLASSES = {
    "AutoConfig": modeling_ensemble.EnsembleConfig,
    "AutoModel": modeling_ensemble.EnsembleModel,
    "AutoModelForImageClassification": modeling_ensemble.EnsembleForImageClassification,
}
MODEL_FILES = (
    "config.json",
    "model.safetensors",
    "preprocessor_config.json",
    "handler.py",
    "requirements.txt",
    *REMOTE_CODE,
    _ENSEMBLE.name,
)
REQUIREMENTS = ("transformers>=5.17,<6", "torch", "torchaudio", "soundfile>=0.13", "soxr", "av")


def needs_library(model: PreTrainedModel) -> bool:
    """Small nets have no class in `transformers`."""
    return isinstance(model, SmallNetForAudioClassification)


def is_ensemble(model: PreTrainedModel) -> bool:
    return isinstance(model, modeling_ensemble.EnsembleForImageClassification)


def requirements(model: PreTrainedModel, extractor: SpectrogramFeatureExtractor) -> list[str]:
    """What the checkpoint needs where spectro_hf is not installed."""
    timm = ["timm"] * any(hasattr(module, "timm_model") for module in model.modules())
    return [*REQUIREMENTS, *timm, *["librosa"] * (extractor.representation == "cqt")]


def write_model(folder: Path, model: PreTrainedModel, extractor: SpectrogramFeatureExtractor, **settings: Any) -> None:
    """Write the `MODEL_FILES`. `settings` go into the config's `spectro_hf` entry."""
    config = model.config
    setattr(config, CONFIG_KEY, {"format_version": FORMAT_VERSION, "library_version": __version__, **settings})
    if config.model_type == AST_TYPE or needs_library(model):
        extractor.save_pretrained(folder)
    else:
        entry = {"impl": f"{_ENTRY.stem}.SpectrogramPipeline", "pt": ["AutoModelForImageClassification"]}
        config.custom_pipelines = {"audio-classification": entry}
        auto_map = {"AutoFeatureExtractor": f"{_ENTRY.stem}.SpectrogramFeatureExtractor"}
        write_json(folder / "preprocessor_config.json", {**extractor.to_dict(), "auto_map": auto_map})
        for name, text in REMOTE_CODE.items():
            (folder / name).write_text(text, encoding="utf-8")
    if is_ensemble(model):
        config.auto_map = {auto: f"{_ENSEMBLE.stem}.{own.__name__}" for auto, own in _ENSEMBLE_CLASSES.items()}
        shutil.copyfile(_ENSEMBLE, folder / _ENSEMBLE.name)
    with quiet_transformers():
        pipeline_spectrogram.save_with_pooler(model, folder)
    # safetensors writes for the owner alone, which would lock out a server that runs as another user.
    shutil.copymode(folder / "config.json", folder / "model.safetensors")
    if needs_library(model):
        return
    shutil.copyfile(Path(__file__).with_name("handler.py"), folder / "handler.py")
    (folder / "requirements.txt").write_text("\n".join(requirements(model, extractor)) + "\n", encoding="utf-8")
