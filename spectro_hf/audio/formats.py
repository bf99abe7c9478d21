"""Finding audio files, and encoding excerpts for a browser."""

import io
import os
from pathlib import Path

import numpy as np
import soundfile

from .samples import resample

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff"),
    *(".aifc", ".au", ".m4a", ".mp4", ".aac", ".3gp", ".3gpp", ".amr", ".caf", ".webm", ".weba", ".mka"),
    # Most of these cannot be read, but should be reported and not passed over.
    *(".wma", ".ape", ".wv", ".ac3", ".sph", ".voc", ".w4v", ".wac"),
)


def is_audio_name(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith(AUDIO_SUFFIXES)


def visible_files(root: Path) -> list[Path]:
    """Every file below `root`, sorted, without hidden ones and what macOS and notebooks leave behind."""
    found: list[Path] = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            # A link to a folder above would never end.
            if not name.startswith((".", "__MACOSX")) and not here.is_relative_to(Path(folder, name).resolve())
        ]
        found.extend(Path(folder, name) for name in names if not name.startswith((".", "~$")))
    return sorted(found, key=str)


def audio_files(paths: list[str]) -> list[str]:
    """The given paths, each folder replaced by the audio files below it."""
    files: list[str] = []
    for path in paths:
        below = visible_files(Path(path)) if os.path.isdir(path) else []
        files.extend([str(file) for file in below if is_audio_name(file.name)] or [path])
    return files


def encode_mp3(samples: np.ndarray, rate: int) -> bytes:
    """MP3, the one compressed format that every browser plays."""
    mp3_rate = 16_000 if rate <= 16_000 else 32_000
    buffer = io.BytesIO()
    soundfile.write(buffer, resample(samples, rate, mp3_rate).clip(-1, 1), mp3_rate, format="MP3")
    return buffer.getvalue()
