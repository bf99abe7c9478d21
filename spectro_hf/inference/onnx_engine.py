"""Running an export in onnxruntime, with neither torch nor transformers."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..audio.samples import frame_spectra, resample
from ..errors import SpectroError, require
from ..files import read_json
from ..models.checkpoint_format import check_format
from ..models.engine import EXPORT_CONFIG, EXPORT_MODEL, ModelFacts

# Tensors inside the graph, at which streams enter and leave it.
PADDED, FRAMES, SCORES = "padded_samples", "frames", "scores"


class OnnxEngine:
    def __init__(self, folder: Path) -> None:
        self.path = folder / EXPORT_MODEL
        try:
            self.facts = ModelFacts(**check_format(read_json(folder / EXPORT_CONFIG), str(folder))["model"])
        except (KeyError, TypeError, UnicodeDecodeError, json.JSONDecodeError) as error:
            raise SpectroError(f"{folder / EXPORT_CONFIG} is damaged. Export the model again.") from error

    def score_clips(self, clips: Sequence[tuple[np.ndarray, int]]) -> np.ndarray:
        rate = self.facts.sampling_rate
        return np.stack([self._whole.run(None, {"samples": resample(*clip, rate)})[0] for clip in clips])

    def frames(self, samples: np.ndarray) -> np.ndarray:
        return self._halves[0].run(None, {PADDED: samples})[0]

    def band_levels(self, frames: np.ndarray) -> np.ndarray:
        return frame_spectra(frames[:, 0]) if self.facts.frames_are_samples else frames[:, frames.shape[1] // 2]

    def score_sounds(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        # One at a time is no slower, and dynamic quantisation would let a batch's windows affect each other.
        return np.stack([self._halves[1].run(None, {FRAMES: frames})[0] for frames in sounds])

    @cached_property
    def _whole(self) -> Any:
        return self._session(str(self.path))

    @cached_property
    def _halves(self) -> list[Any]:
        onnx = require("onnx", extra="onnx")
        try:
            graph = onnx.utils.Extractor(onnx.load(self.path, load_external_data=False))
        except Exception as error:  # protobuf's errors share no base class with OSError.
            raise self._damaged(error) from error
        halves = [graph.extract_model([first], [last]) for first, last in ((PADDED, FRAMES), (FRAMES, SCORES))]
        return [self._session(half.SerializeToString()) for half in halves]

    def _session(self, model: str | bytes) -> Any:
        runtime = require("onnxruntime", extra="onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        # Threads that spin between runs would take the cores from decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Each onnxruntime error derives straight from Exception.
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> SpectroError:
        return SpectroError(f"Cannot load {self.path} ({str(error).splitlines()[0]}). Export the model again.")
