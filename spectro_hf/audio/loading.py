"""One entry for every form of audio. This file is copied into checkpoints with its imports."""

from typing import Any

import numpy as np

from .decoding import AudioError, read_audio
from .samples import decoded_part, encoded_part


def load_audio(audio: Any, rate: int | None = None) -> tuple[np.ndarray, int]:
    """Mono samples and their rate from a path, bytes, a `datasets` audio dict, or an array sampled at `rate`."""
    encoded = encoded_part(audio)
    if encoded is None:
        return decoded_part(audio, rate)
    try:
        return read_audio(encoded)
    except AudioError as error:
        raise AudioError(f"{'audio bytes' if isinstance(encoded, bytes) else encoded}: {error}") from error
