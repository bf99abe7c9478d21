"""Finding audio files, and encoding excerpts for a browser."""

import io
import mimetypes
import os
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from .containers import HEAD_BYTES, format_of
from .samples import resample

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff"),
    *(
        ".aifc",
        ".au",
        ".m4a",
        ".m4b",
        ".m4r",
        ".3ga",
        ".mpga",
        ".aac",
        ".amr",
        ".caf",
        ".weba",
        ".mka",
        ".mp2",
        ".spx",
        ".wma",
        ".ape",
    ),
    *(".wv", ".ac3", ".sph", ".voc"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".3g2", ".webm", ".mkv", ".avi", ".wmv", ".flv", ".ogv", ".mpg"),
    *(".mpeg", ".mts", ".m2ts"),
    *(".w4v", ".wac"),  # These cannot be read, but should be reported and not passed over.
)


def is_audio_name(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith(AUDIO_SUFFIXES)


def is_audio_file(path: Path) -> bool:
    """By its name or, if that says nothing of its type, by its first bytes."""
    if is_audio_name(path.name):
        return True
    kind = mimetypes.guess_type(path.name)[0] or ""
    if kind.startswith(("image/", "text/csv", "text/plain")) or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        head = file.read(HEAD_BYTES)
    if head[4:8] == b"ftyp":
        return head[8:12] not in (b"heic", b"heix", b"mif1", b"avif", b"crx ")  # Photos.
    # Any file could start with the two bytes that mark a bare frame.
    return head.startswith(b"ID3") or format_of(head) in ("wav", "aiff", "flac", "ogg", "matroska", "caf", "mpegts")


def visible_files(root: Path, *, most_folders: int | None = None) -> list[Path]:
    """Every file below `root`, sorted, without hidden ones and what macOS and notebooks leave behind."""
    found: list[Path] = []
    for folder, subfolders, names in islice(os.walk(root, followlinks=True), most_folders):
        here = Path(folder).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            # A link to a folder above would never end.
            if not name.startswith((".", "__MACOSX", "$RECYCLE", "@eaDir"))
            and not here.is_relative_to(Path(folder, name).resolve())
        ]
        found.extend(Path(folder, name) for name in names if not name.startswith((".", "~$")))
    return sorted(found, key=str)


def audio_files(paths: list[str]) -> list[str]:
    """The given paths, each folder replaced by the audio files below it."""
    files: list[str] = []
    for path in paths:
        below = visible_files(Path(path)) if os.path.isdir(path) else []
        files.extend([str(file) for file in below if is_audio_file(file)] or [path])
    return files


def encode_mp3(samples: np.ndarray, rate: int) -> bytes:
    """MP3, the one compressed format that every browser plays."""
    mp3_rate = 16_000 if rate <= 16_000 else 32_000
    buffer = io.BytesIO()
    soundfile.write(buffer, resample(samples, rate, mp3_rate).clip(-1, 1), mp3_rate, format="MP3")
    return buffer.getvalue()
