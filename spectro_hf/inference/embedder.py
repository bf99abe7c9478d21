"""Vectors for clips, from a trained model or pretrained encoders. Parts that need torch are imported when called."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..api import public
from ..audio.loading import load_audio
from ..audio.samples import is_batch
from ..errors import SpectroError
from ..models.checkpoint_format import CONFIG_KEY
from ..models.engine import Engine
from ..models.recipe import PROBE_MODELS
from .onnx_engine import OnnxEngine

if TYPE_CHECKING:
    import pandas as pd

    from .torch_engine import TorchEngine


class SoundEmbedder:
    """Embeds clips and searches by example. A `SoundClassifier` is one too, and says what `audio` may be.

    Args:
        engine: What runs the model. `from_pretrained` makes it.

    Example:
        >>> SoundEmbedder.from_pretrained("probe").embed("clip.wav")
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @classmethod
    @public
    def from_pretrained(cls, name: str | os.PathLike, *, device: str | None = None) -> "SoundEmbedder":
        """Load a trained model, or encoders that need no training.

        Args:
            name: "probe" or "best" for that recipe's encoders; or a folder or Hub id of a trained model, of an
                encoder, or of several encoders joined by +.
            device: A torch device; by default the GPU if there is one.

        Returns:
            The embedder.

        Example:
            >>> embedder = SoundEmbedder.from_pretrained("openai/whisper-tiny")
        """
        from ..models.ensemble import JOINER
        from ..models.registry import load_config
        from .torch_engine import TorchEngine
        from .untrained import untrained_engine

        name = os.path.expanduser(name)
        if not Path(name, "config.json").exists() and (name in PROBE_MODELS or JOINER in name):
            return cls(untrained_engine(PROBE_MODELS.get(name, name), device))
        is_trained = hasattr(load_config(name), CONFIG_KEY)
        return cls(TorchEngine.load(name, device) if is_trained else untrained_engine(name, device))

    @property
    def torch_engine(self) -> "TorchEngine":
        """The checkpoint's `model` and `front_end`."""
        if isinstance(self.engine, OnnxEngine):
            raise SpectroError("An export serves predict, detect and listen. For this, give the checkpoint.")
        return self.engine  # type: ignore[return-value]

    @public
    def embed(self, audio: Any, sampling_rate: int | None = None) -> np.ndarray:
        """Compute each clip's vector: for a trained model, what its head reads.

        Args:
            audio: A clip, or a list of clips.
            sampling_rate: The rate of an array, in hertz.

        Returns:
            An array: (size,) for a clip, or (clips, size) for a list.

        Example:
            >>> embedder.embed("clip.wav").shape
        """
        from .embeddings import embed_clips

        vectors = np.concatenate(
            [embed_clips(self.torch_engine, clips) for clips in decoded_batches(audio, sampling_rate)]
        )
        return vectors if is_batch(audio) else vectors[0]

    @public
    def find_similar(
        self, audio: Any, index: str | os.PathLike, sampling_rate: int | None = None, *, top_k: int = 10
    ) -> "pd.DataFrame":
        """Search stored embeddings by cosine similarity.

        Args:
            audio: A clip.
            index: A Parquet file that `spectro-hf embed` wrote with this model.
            sampling_rate: The rate of an array, in hertz.
            top_k: How many rows to return.

        Returns:
            The most similar rows, best first: `file`, `start`, `end` and `similarity`.

        Example:
            >>> embedder.find_similar("clip.wav", "clips.parquet", top_k=5)
        """
        from .embeddings import find_similar

        return find_similar(self.torch_engine, self.embed(audio, sampling_rate), index, top_k)


def decoded_batches(audio: Any, rate: int | None) -> Iterator[list[tuple[np.ndarray, int]]]:
    clips = audio if is_batch(audio) else [audio]
    for start in range(0, len(clips), 8):
        yield [load_audio(clip, rate) for clip in clips[start : start + 8]]
