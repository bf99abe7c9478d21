"""The entry point for Hugging Face Inference Endpoints. It is copied into checkpoints and runs alone."""

import base64
import io
from typing import Any

import soundfile
import soxr
from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = ".") -> None:
        self.pipeline = pipeline("audio-classification", model=path, trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> list[dict[str, Any]]:
        """`inputs` is an encoded audio file, as bytes or base64. It is never taken as a path or a URL."""
        audio = data.get("inputs")
        if isinstance(audio, str):
            try:
                audio = base64.b64decode("".join(audio.rpartition("base64,")[2].split()), validate=True)
            except ValueError:
                audio = None
        if not isinstance(audio, bytes | bytearray):
            raise ValueError('"inputs" must be an audio file, as bytes or as a base64 string.')
        given = data.get("parameters") or {}
        parameters = {name: given[name] for name in ("top_k", "function_to_apply") if given.get(name) is not None}
        if "top_k" in parameters:
            parameters["top_k"] = int(parameters["top_k"])  # From a query string it is text.
        if hasattr(self.pipeline.model.config, "custom_pipelines"):
            return self.pipeline(bytes(audio), **parameters)
        # The stock pipeline would need ffmpeg for bytes, and resamples otherwise than training did.
        samples, rate = soundfile.read(io.BytesIO(audio), dtype="float32", always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), rate, self.pipeline.feature_extractor.sampling_rate)
        if self.pipeline.model.config.problem_type == "multi_label_classification":
            parameters.setdefault("function_to_apply", "sigmoid")  # Thresholds are on these scores.
        return self.pipeline(samples, **parameters)
