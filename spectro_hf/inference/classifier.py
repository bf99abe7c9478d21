"""A trained model, ready to use. Parts that need torch or pandas are imported when called, so exports start fast."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..api import public, with_options
from ..audio.formats import audio_files
from ..audio.loading import load_audio
from ..audio.samples import is_batch
from ..detection.live import listen_to
from ..detection.segmenting import DetectionOptions
from ..errors import SpectroError
from ..models.engine import EXPORT_CONFIG, Engine
from .embedder import SoundEmbedder, decoded_batches
from .onnx_engine import OnnxEngine

if TYPE_CHECKING:
    import pandas as pd

    from .saliency import Explanation


class SoundClassifier(SoundEmbedder):
    """A checkpoint or an ONNX export, with the features that it was trained on.

    Wherever a method takes `audio`, that is a path, a file's bytes, a dict with "array" and "sampling_rate", or an
    array or tensor with `sampling_rate`. It has `labels`, `multi_label` and, if that is true, `thresholds`.

    Args:
        engine: What runs the model. `from_pretrained` makes it.

    Example:
        >>> SoundClassifier.from_pretrained("out").predict("clip.wav")
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        facts = engine.facts
        self.labels, self.task, self.multi_label = facts.labels, facts.task, facts.task.multi_label
        self.thresholds = None if facts.thresholds is None else np.array(facts.thresholds)

    @classmethod
    @public
    def from_pretrained(
        cls, name: str | os.PathLike, *, device: str | None = None, **hub_options: Any
    ) -> "SoundClassifier":
        """Load a trained model. It runs no code and no pickle from the checkpoint.

        Args:
            name: The folder of a checkpoint or export, or a Hub id.
            device: A torch device; by default the GPU if there is one.
            **hub_options: Passed to `transformers`, such as `revision` and `token`.

        Returns:
            The classifier.

        Example:
            >>> classifier = SoundClassifier.from_pretrained("out", device="cpu")
        """
        if (folder := Path(name).expanduser()).joinpath(EXPORT_CONFIG).is_file():
            if device not in (None, "cpu"):
                raise SpectroError(f"An export runs on the CPU. For --device {device}, give the checkpoint.")
            return cls(OnnxEngine(folder))
        from .torch_engine import TorchEngine

        return cls(TorchEngine.load(name, device, **hub_options))

    @public
    def predict(self, audio: Any, sampling_rate: int | None = None) -> Any:
        """Classify whole clips.

        Args:
            audio: A clip, or a list of clips.
            sampling_rate: The rate of an array, in hertz.

        Returns:
            `{"label", "scores"}`, or `{"labels", "scores"}` if the model is multi-label; for a list, a list of those.

        Example:
            >>> classifier.predict("clip.wav")["label"]
        """
        scores = [row for clips in decoded_batches(audio, sampling_rate) for row in self.engine.score_clips(clips)]
        results = [self.task.result(row, self.labels, self.thresholds) for row in scores]
        return results if is_batch(audio) else results[0]

    @with_options(DetectionOptions)
    def detect(
        self, audio: Any, sampling_rate: int | None = None, *, per_window: bool = False, options: DetectionOptions
    ) -> "pd.DataFrame":
        """Find timed events in recordings of any length.

        Args:
            audio: A recording, a folder or a list.
            sampling_rate: The rate of an array, in hertz.
            per_window: Return each window's scores instead, indexed by file, start and end.

        Returns:
            A row for each event: `file`, `start`, `end`, `label` and `score`.

        Example:
            >>> classifier.detect("long.wav", threshold=0.7)
        """
        import pandas as pd

        from ..detection.recordings import detect_in

        given = audio if is_batch(audio) else [audio]
        recordings = [
            part
            for item in given
            for part in (audio_files([os.fspath(item)]) if isinstance(item, str | os.PathLike) else [item])
        ]
        found = [detect_in(self.engine, item, sampling_rate, options) for item in recordings]
        return pd.concat(
            [one.windows if per_window else one.events.table for one in found], ignore_index=not per_window
        )

    @with_options(DetectionOptions)
    def listen(
        self, chunks: Iterable[Any], sampling_rate: int, *, keep_up: bool = True, options: DetectionOptions
    ) -> Iterator[dict[str, Any]]:
        """Score live sound, as `detect` would.

        Args:
            chunks: Any stream of sample arrays.
            sampling_rate: Their rate, in hertz.
            keep_up: Skip windows that are already late, so that the lag cannot grow.

        Returns:
            An iterator of `{"start", "end", "labels", "scores", "skipped"}`, one for each hop.

        Example:
            >>> for window in classifier.listen(chunks, 16_000):
            ...     print(window["labels"])
        """
        return listen_to(self.engine, chunks, sampling_rate, options, keep_up=keep_up)

    @public
    def explain(self, audio: Any, sampling_rate: int | None = None, *, label: str | None = None) -> "Explanation":
        """Attribute a class's score to times and frequencies.

        Args:
            audio: A clip.
            sampling_rate: The rate of an array, in hertz.
            label: The class to explain; by default the predicted one.

        Returns:
            An object with `label`, `score`, `decibels` and `relevance` (bands, frames), `frequencies` and `seconds`.

        Example:
            >>> classifier.explain("clip.wav").relevance.shape
        """
        engine = self.torch_engine
        from .saliency import explain_clip

        return explain_clip(engine, *load_audio(audio, sampling_rate), label)
