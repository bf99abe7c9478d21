"""The front ends that a checkpoint can name."""

from contextlib import suppress
from typing import Any

from transformers import FeatureExtractionMixin

from ..errors import SpectroError
from .feature_extraction_spectrogram import SpectrogramFeatureExtractor
from .front_end import FrontEnd
from .joined import JoinedFeatureExtractor
from .kaldi import KaldiFrontEnd
from .summary import SummaryFeatureExtractor
from .waveform import WaveformFrontEnd
from .whisper import WhisperFrontEnd

# By the `feature_extractor_type` that each is saved under.
FRONT_ENDS: dict[str, type[FrontEnd]] = {
    "SpectrogramFeatureExtractor": SpectrogramFeatureExtractor,
    "SummaryFeatureExtractor": SummaryFeatureExtractor,
    "ASTFeatureExtractor": KaldiFrontEnd,
    "Wav2Vec2FeatureExtractor": WaveformFrontEnd,
    "WhisperFeatureExtractor": WhisperFrontEnd,
    "JoinedFeatureExtractor": JoinedFeatureExtractor,
}


def saved_settings(name: str, **hub_options: Any) -> dict[str, Any]:
    """The content of a model's preprocessor_config.json; empty if it has none."""
    with suppress(OSError):
        return FeatureExtractionMixin.get_feature_extractor_dict(name, **hub_options)[0]
    return {}


def load_front_end(name: str, **hub_options: Any) -> FrontEnd:
    settings = saved_settings(name, **hub_options)
    if (kind := settings.pop("feature_extractor_type", None)) not in FRONT_ENDS:
        raise SpectroError(f"{name} has no audio preprocessor_config.json. Give the output of `spectro-hf train`.")
    settings.pop("auto_map", None)
    return FRONT_ENDS[kind].from_saved(settings)
