"""Sound classification with Hugging Face: labelled clips in, a tested model out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `import spectro_hf` does not wait for torch.
_HOMES = {
    "SoundClassifier": "inference.classifier",
    "SoundEmbedder": "inference.embedder",
    "SpectroError": "errors",
    "SpectroTrainer": "runs.spectro_trainer",
    "SpectroTrainingArguments": "training.arguments",
    "SpectrogramFeatureExtractor": "frontends.feature_extraction_spectrogram",
    "compare": "runs.comparison",
    "cross_validate": "runs.cross_validation",
    "evaluate_model": "runs.evaluating",
    "export_onnx": "export.exporting",
    "feature_extractor_of": "data.features.featurize",
    "featurize": "data.features.featurize",
    "fit_feature_extractor": "data.features.fitting",
    "inspect_dataset": "data.inspection",
    "load_audio_dataset": "data.sources.loading",
    "push_model": "hub.push",
    "split_dataset": "data.splitting.splits",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .data.features.featurize import feature_extractor_of as feature_extractor_of
    from .data.features.featurize import featurize as featurize
    from .data.features.fitting import fit_feature_extractor as fit_feature_extractor
    from .data.inspection import inspect_dataset as inspect_dataset
    from .data.sources.loading import load_audio_dataset as load_audio_dataset
    from .data.splitting.splits import split_dataset as split_dataset
    from .errors import SpectroError as SpectroError
    from .export.exporting import export_onnx as export_onnx
    from .frontends.feature_extraction_spectrogram import SpectrogramFeatureExtractor as SpectrogramFeatureExtractor
    from .hub.push import push_model as push_model
    from .inference.classifier import SoundClassifier as SoundClassifier
    from .inference.embedder import SoundEmbedder as SoundEmbedder
    from .runs.comparison import compare as compare
    from .runs.cross_validation import cross_validate as cross_validate
    from .runs.evaluating import evaluate_model as evaluate_model
    from .runs.spectro_trainer import SpectroTrainer as SpectroTrainer
    from .training.arguments import SpectroTrainingArguments as SpectroTrainingArguments


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
