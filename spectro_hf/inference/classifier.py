"""A trained model, ready to use."""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import ASTFeatureExtractor, FeatureExtractionMixin, PreTrainedModel

from ..audio.loading import load_audio
from ..audio.samples import is_batch
from ..errors import SpectroError
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.kaldi import KaldiFeatureExtractor
from ..models.loading import load_config, load_model
from .checkpoint_format import CONFIG_KEY, checked
from .scores import as_result, probabilities


class SoundClassifier:
    """A model and the feature extractor that it was trained with. Scores are those that evaluation gave."""

    def __init__(self, model: PreTrainedModel, feature_extractor: SpectrogramFeatureExtractor) -> None:
        self.model, self.feature_extractor = model.eval(), feature_extractor
        config = model.config
        self.settings = checked(getattr(config, CONFIG_KEY, None), config.name_or_path)
        self.labels: list[str] = [config.id2label[number] for number in range(config.num_labels)]
        self.multi_label = config.problem_type == "multi_label_classification"
        thresholds = self.settings.get("thresholds") or [0.5] * len(self.labels)
        self.thresholds = np.array(thresholds) if self.multi_label else None

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike, *, device: str | None = None, **hub_options: Any
    ) -> "SoundClassifier":
        """Load a folder or Hub id, on the GPU if there is one. It runs no code and no pickle from the checkpoint."""
        name = os.path.expanduser(name)
        config = load_config(name, **hub_options)
        checked(getattr(config, CONFIG_KEY, None), name)
        extractor = load_extractor(name, **hub_options)
        model = load_model(name, config, use_safetensors=True, **hub_options)
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        return cls(model.to(device, memory_format=torch.channels_last), extractor)

    def predict(self, audio: Any, sampling_rate: int | None = None) -> dict[str, Any] | list[dict[str, Any]]:
        """Score a whole clip, or each of a list: `{"label", "scores"}`, or `{"labels", "scores"}` if multi-label.

        A clip is a path, a file's bytes, a dict with "array" and "sampling_rate", or an array with `sampling_rate`.
        """
        clips = audio if is_batch(audio) else [audio]
        results = []
        for start in range(0, len(clips), 8):
            loaded = (load_audio(clip, sampling_rate) for clip in clips[start : start + 8])
            scores = self.score_frames(
                *self.feature_extractor.pack([self.feature_extractor.spectrogram(*clip) for clip in loaded])
            )
            results += [as_result(row, self.labels, self.thresholds) for row in scores]
        return results if is_batch(audio) else results[0]

    @torch.inference_mode()
    def score_frames(self, frames: Tensor, lengths: Tensor) -> np.ndarray:
        """Probabilities, (clips, classes), for a batch of spectrograms."""
        device = self.model.device
        logits = self.feature_extractor.clip_logits(
            lambda image: self.model(image).logits,
            frames.to(device),
            lengths.to(device),
            multi_label=self.multi_label,
        )
        return probabilities(logits.cpu().numpy(), multi_label=self.multi_label)


def load_extractor(name: str, **hub_options: Any) -> SpectrogramFeatureExtractor:
    try:
        settings, _ = FeatureExtractionMixin.get_feature_extractor_dict(name, **hub_options)
    except OSError:
        settings = {}
    kind = settings.pop("feature_extractor_type", None)
    if kind == "ASTFeatureExtractor":
        return KaldiFeatureExtractor.from_stock(ASTFeatureExtractor(**settings))
    if kind != "SpectrogramFeatureExtractor":
        raise SpectroError(f"{name} has no audio preprocessor_config.json. Give the output of `spectro-hf train`.")
    settings.pop("auto_map", None)
    return SpectrogramFeatureExtractor(**settings)
