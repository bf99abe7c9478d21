"""Loading `transformers` models and our extractors, with one clear error for each way that it fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from transformers import (
    ASTFeatureExtractor,
    AutoConfig,
    AutoModelForAudioClassification,
    AutoModelForImageClassification,
    FeatureExtractionMixin,
    PretrainedConfig,
    PreTrainedModel,
)
from xxhash import xxh3_128

from ..console import without_bars
from ..errors import SpectroError, listing
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.kaldi import KaldiFeatureExtractor
from ..features.summary import SummaryFeatureExtractor
from ..files import file_digest
from .modeling_ensemble import EnsembleConfig, EnsembleForImageClassification
from .modeling_small_net import SmallNetConfig, SmallNetForAudioClassification

AST_TYPE = "audio-spectrogram-transformer"
_LOADERS: dict[str, Any] = {
    AST_TYPE: AutoModelForAudioClassification,
    SmallNetConfig.model_type: SmallNetForAudioClassification,
    EnsembleConfig.model_type: EnsembleForImageClassification,
}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without the table of replaced head weights, which reads like a fault. `load_model` checks what matters."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with without_bars(transformers):
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_config(name: str, **hub_options: Any) -> PretrainedConfig:
    if os.path.exists(name) and not Path(name, "config.json").is_file():
        if any(Path(name).glob("*.onnx")):
            raise SpectroError(f"{name} is an ONNX export, and this needs the model's folder that it was made from.")
        if any(Path(name).glob("checkpoint-*")):
            raise SpectroError(f"{name} holds an unfinished run. Repeat its training command to finish it.")
        raise SpectroError(f"{name} is not a model: it has no config.json. Give a model's folder or its Hub id.")
    try:
        settings, _ = PretrainedConfig.get_config_dict(name, **hub_options)
        for own in (SmallNetConfig, EnsembleConfig):
            if settings.get("model_type") == own.model_type:
                return own.from_dict(settings)
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **hub_options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SpectroError(
            f"The model {name} is neither a readable folder nor a Hub id such as microsoft/resnet-18. {reason}"
        ) from error


def load_model(
    name: str, config: PretrainedConfig, *, new_head: bool = False, auto: Any = None, **options: Any
) -> PreTrainedModel:
    """The classifier in float32, with no remote code. Unless `new_head`, every weight must be in the checkpoint."""
    auto = auto or _LOADERS.get(config.model_type, AutoModelForImageClassification)
    settings = {"dtype": torch.float32, "trust_remote_code": False, "ignore_mismatched_sizes": new_head}
    try:
        with quiet_transformers():
            model, report = auto.from_pretrained(name, config=config, output_loading_info=True, **settings, **options)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise SpectroError(f"Cannot load the weights of {name}: {str(error).strip().splitlines()[0]}") from error
    except ValueError as error:
        raise SpectroError(
            f"{name} is a {config.model_type} model. Use an image backbone (ViT, ResNet, DINOv2, timm) or an AST."
        ) from error
    if missing := [key for key in report["missing_keys"] if not (new_head and _is_in_head(key))]:
        raise SpectroError(f"{name} lacks the weights {listing(sorted(missing), 3)}. Download or save it again.")
    return model


def weights_digest(folder: Path) -> str:
    """A digest of a model's weights. The head is left out: it is replaced, and a loaded model's may be random."""
    digest = xxh3_128()
    for path in sorted(folder.glob("pytorch_model*.bin")):
        digest.update(file_digest(path).encode())
    for path in sorted(folder.glob("*.safetensors")):
        with suppress(SafetensorError), safe_open(path, "pt") as weights:  # Loading names a damaged file.
            for key in weights.keys():  # noqa: SIM118
                if not _is_in_head(key):
                    digest.update(weights.get_tensor(key).flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _is_in_head(key: str) -> bool:
    return bool(set(key.split(".")[:2]) & {"classifier", "head", "fc"})


def load_extractor(name: str, **hub_options: Any) -> SpectrogramFeatureExtractor:
    try:
        settings, _ = FeatureExtractionMixin.get_feature_extractor_dict(name, **hub_options)
    except OSError:
        settings = {}
    kind = settings.pop("feature_extractor_type", None)
    if kind == "ASTFeatureExtractor":
        return KaldiFeatureExtractor.from_stock(ASTFeatureExtractor(**settings))
    known = {own.__name__: own for own in (SpectrogramFeatureExtractor, SummaryFeatureExtractor)}
    if kind not in known:
        raise SpectroError(f"{name} has no audio preprocessor_config.json. Give the output of `spectro-hf train`.")
    settings.pop("auto_map", None)
    return known[kind].from_dict(settings)
