"""Sound classification with Hugging Face: labelled clips in, a tested model out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `import spectro_hf` does not wait for torch.
_HOMES = {
    "SoundClassifier": "inference.classifier",
    "SpectroError": "errors",
    "SpectroTrainer": "training.trainer",
    "SpectroTrainingArguments": "training.arguments",
    "SpectrogramFeatureExtractor": "features.feature_extraction_spectrogram",
    "compare": "training.comparison",
    "cross_validate": "training.cross_validation",
    "evaluate_model": "evaluation.saved_model",
    "export_onnx": "inference.export",
    "feature_extractor_of": "data.featurize",
    "featurize": "data.featurize",
    "fit_feature_extractor": "data.fitting",
    "inspect_dataset": "data.inspection",
    "load_audio_dataset": "data.loading",
    "push_model": "hub.push",
    "split_dataset": "data.splits",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .data.featurize import feature_extractor_of as feature_extractor_of
    from .data.featurize import featurize as featurize
    from .data.fitting import fit_feature_extractor as fit_feature_extractor
    from .data.inspection import inspect_dataset as inspect_dataset
    from .data.loading import load_audio_dataset as load_audio_dataset
    from .data.splits import split_dataset as split_dataset
    from .errors import SpectroError as SpectroError
    from .evaluation.saved_model import evaluate_model as evaluate_model
    from .features.feature_extraction_spectrogram import SpectrogramFeatureExtractor as SpectrogramFeatureExtractor
    from .hub.push import push_model as push_model
    from .inference.classifier import SoundClassifier as SoundClassifier
    from .inference.export import export_onnx as export_onnx
    from .training.arguments import SpectroTrainingArguments as SpectroTrainingArguments
    from .training.comparison import compare as compare
    from .training.cross_validation import cross_validate as cross_validate
    from .training.trainer import SpectroTrainer as SpectroTrainer


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
