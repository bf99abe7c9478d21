"""A trained model, ready to use. Parts that need torch or pandas are imported when called, so exports start fast."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..audio.formats import audio_files
from ..audio.loading import load_audio
from ..audio.samples import is_batch
from ..errors import SpectroError
from .engine import EXPORT_CONFIG, Engine
from .events import DetectionOptions
from .live import listen_to
from .onnx_engine import OnnxEngine
from .scores import as_result

if TYPE_CHECKING:
    import pandas as pd

    from .saliency import Explanation
    from .torch_engine import TorchEngine


class SoundClassifier:
    """A checkpoint or an ONNX export, with the features that it was trained on.

    Wherever a method takes `audio`, that is a path, a file's bytes, a dict with "array" and "sampling_rate", or an
    array or tensor with `sampling_rate`. It has `labels`, `multi_label` and, if that is true, `thresholds`.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, facts = engine, engine.facts
        self.labels, self.multi_label = facts.labels, facts.multi_label
        self.thresholds = np.array(facts.thresholds) if facts.multi_label else None

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike, *, device: str | None = None, **hub_options: Any
    ) -> "SoundClassifier":
        """Load a folder or Hub id, on the GPU if there is one. It runs no code and no pickle from the checkpoint."""
        if (folder := Path(name).expanduser()).joinpath(EXPORT_CONFIG).is_file():
            return cls(OnnxEngine(folder))
        from .torch_engine import TorchEngine

        return cls(TorchEngine.load(name, device, **hub_options))

    @property
    def torch_engine(self) -> "TorchEngine":
        """The checkpoint's `model` and `extractor`."""
        if isinstance(self.engine, OnnxEngine):
            raise SpectroError("An export serves predict, detect and listen. For this, give the checkpoint.")
        return self.engine  # type: ignore[return-value]

    def predict(self, audio: Any, sampling_rate: int | None = None) -> Any:
        """Score a whole clip, or each of a list: `{"label", "scores"}`, or `{"labels", "scores"}` if multi-label."""
        scores = [row for clips in _batches(audio, sampling_rate) for row in self.engine.score_clips(clips)]
        results = [as_result(row, self.labels, self.thresholds) for row in scores]
        return results if is_batch(audio) else results[0]

    def detect(
        self, audio: Any, sampling_rate: int | None = None, *, per_window: bool = False, **options: Any
    ) -> "pd.DataFrame":
        """Events (`file`, `start`, `end`, `label`, `score`) in a recording of any length, a folder or a list.

        With `per_window`, each window's scores instead, indexed by file, start and end. `options` are the flags of
        `spectro-hf detect`: `threshold`, `hop_seconds`, `background` and `steady_db`.
        """
        import pandas as pd

        from .detection import detect_in

        given = audio if is_batch(audio) else [audio]
        recordings = [
            part
            for item in given
            for part in (audio_files([os.fspath(item)]) if isinstance(item, str | os.PathLike) else [item])
        ]
        found = [detect_in(self.engine, item, sampling_rate, DetectionOptions(**options)) for item in recordings]
        return pd.concat([one.windows if per_window else one.events for one in found], ignore_index=not per_window)

    def listen(
        self, chunks: Iterable[Any], sampling_rate: int, *, keep_up: bool = True, **options: Any
    ) -> Iterator[dict[str, Any]]:
        """Yield `{"start", "end", "labels", "scores", "skipped"}` each hop, from any stream of sample arrays.

        Scores are those of `detect`, which takes the same `options`. With `keep_up`, windows that are already late
        are skipped, so that the lag cannot grow.
        """
        return listen_to(self.engine, chunks, sampling_rate, DetectionOptions(**options), keep_up=keep_up)

    def embed(self, audio: Any, sampling_rate: int | None = None) -> np.ndarray:
        """The vector that the head reads: (size,) for a clip, or (clips, size) for a list."""
        from .embeddings import embed_clips

        vectors = np.concatenate([embed_clips(self.torch_engine, clips) for clips in _batches(audio, sampling_rate)])
        return vectors if is_batch(audio) else vectors[0]

    def find_similar(
        self, audio: Any, index: str | os.PathLike, sampling_rate: int | None = None, *, top_k: int = 10
    ) -> "pd.DataFrame":
        """The rows most like a clip, in a Parquet file that `spectro-hf embed` wrote with this model."""
        from .embeddings import find_similar

        return find_similar(self.torch_engine, self.embed(audio, sampling_rate), index, top_k)

    def explain(self, audio: Any, sampling_rate: int | None = None, *, label: str | None = None) -> "Explanation":
        """How much each time and frequency spoke for `label`; by default, for the predicted class.

        The result has `label`, `score`, `decibels` and `relevance` (bands, frames), `frequencies` and `seconds`.
        """
        engine = self.torch_engine
        from .saliency import explain_clip

        return explain_clip(engine, *load_audio(audio, sampling_rate), label)


def _batches(audio: Any, rate: int | None) -> Iterator[list[tuple[np.ndarray, int]]]:
    clips = audio if is_batch(audio) else [audio]
    for start in range(0, len(clips), 8):
        yield [load_audio(clip, rate) for clip in clips[start : start + 8]]
