"""What `trust_remote_code=True` loads. This file is copied into checkpoints with its imports."""

import os
from typing import Any

import torch
from transformers import Pipeline, PreTrainedModel

from ..audio.loading import load_audio
from ..errors import SpectroError
from ..frontends.feature_extraction_spectrogram import SpectrogramFeatureExtractor as LibraryFeatureExtractor
from ..frontends.joined import JoinedFeatureExtractor as LibraryJoinedExtractor
from ..tasks.pooling import highest_window, mean_by_loudness

FUNCTIONS = {"softmax": lambda logits: logits.softmax(-1), "sigmoid": torch.sigmoid, "none": lambda logits: logits}


class SpectrogramFeatureExtractor(LibraryFeatureExtractor):
    """The same extractor. Being defined here, saving it again also saves the pipeline that the config names."""


class JoinedFeatureExtractor(LibraryJoinedExtractor):
    """Likewise."""


def is_multi_label(model: PreTrainedModel) -> bool:
    return model.config.problem_type == "multi_label_classification"


def save_with_pooler(model: PreTrainedModel, folder: str | os.PathLike) -> None:
    """Save a classifier so that `AutoModel` initialises no weight at random.

    `ViTModel` has a pooler that the classifier lacks. This one passes the class token on unchanged.
    """
    weights = model.state_dict()
    if model.config.model_type in ("vit", "deit"):
        size, prefix = model.config.hidden_size, f"{model.base_model_prefix}.pooler.dense"
        weights |= {f"{prefix}.weight": torch.eye(size), f"{prefix}.bias": torch.zeros(size)}
        model.config.pooler_act, model.config.pooler_output_size = "linear", size
    model.save_pretrained(folder, state_dict=weights)


class SpectrogramPipeline(Pipeline):
    """`audio-classification` over the whole recording, from paths, bytes, arrays and dicts, with no ffmpeg."""

    _load_feature_extractor = True
    _load_tokenizer = _load_image_processor = _load_processor = False

    def _sanitize_parameters(self, **given: Any) -> tuple[dict, dict, dict]:
        if given.get("function_to_apply") not in (None, *FUNCTIONS):
            raise SpectroError(f"function_to_apply must be one of {list(FUNCTIONS)}, got {given['function_to_apply']}.")
        if given.get("top_k") is not None and given["top_k"] < 1:
            raise SpectroError(f"top_k must be at least 1, or None for every label; got {given['top_k']}.")
        reading = {name: given[name] for name in ("sampling_rate",) if name in given}
        return reading, {}, {name: given[name] for name in ("top_k", "function_to_apply") if name in given}

    def preprocess(self, audio: Any, sampling_rate: int | None = None) -> dict[str, Any]:
        front_end = self.feature_extractor
        frames = front_end.encode(*load_audio(audio, sampling_rate or front_end.sampling_rate))
        # An array, unlike a tensor, is not padded when the pipeline makes batches.
        return {"frames": frames.numpy()}

    def _forward(self, inputs: dict[str, Any]) -> dict[str, torch.Tensor]:
        clips = inputs["frames"] if isinstance(inputs["frames"], list) else [inputs["frames"]]
        frames, lengths = self.feature_extractor.pack([torch.from_numpy(clip) for clip in clips])
        rows, loudness, clip = self.feature_extractor.window_outputs(
            lambda inputs: self.model(**{name: values.to(self.model.dtype) for name, values in inputs.items()}).logits,
            frames.to(self.device),
            lengths.to(self.device),
        )
        pool = highest_window if is_multi_label(self.model) else mean_by_loudness
        return {"logits": pool(rows, loudness, clip, len(clips))}

    def postprocess(self, outputs: dict, top_k: int | None = 5, function_to_apply: str | None = None) -> list[dict]:
        function = FUNCTIONS[function_to_apply or ("sigmoid" if is_multi_label(self.model) else "softmax")]
        scores, ids = function(outputs["logits"][0]).sort(descending=True)
        names = self.model.config.id2label
        return [{"score": score, "label": names[at]} for score, at in zip(scores.tolist(), ids.tolist())][:top_k]

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        save_with_pooler(self.model, save_directory)
        self.feature_extractor.save_pretrained(save_directory)
