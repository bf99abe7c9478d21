"""Knowing our files by their content where there is no record: 0.1.0 kept none, and a copy may leave it behind."""

import re
from pathlib import Path

_RESULTS = {
    "metrics.json": rb'"n_test"',
    "predictions.csv": rb"\Afile,.*label,prediction,correct",
    "report.html": rb"default-src 'none'; img-src data:",
    "skipped.csv": rb"\Afile,error\n",
}
_REMOTE_CODE = (
    *("handler", "pipeline_spectrogram", "feature_extraction_spectrogram", "modeling_ensemble", "spectra", "windowing"),
    *("decoding", "loading", "samples", "streams", "containers", "ffmpeg_decoder", "libsndfile_decoder"),
    *("errors", "front_end", "decibels", "pooling"),
)
# For each command: the file that shows that it wrote to the folder, what that holds, and what each of its files holds.
_FOLDERS: dict[str, tuple[str, bytes, dict[str, bytes]]] = {
    "train": (
        "config.json",
        rb'"spectro_hf": \{',
        {
            **_RESULTS,
            **dict.fromkeys(("config.json", "model.safetensors", "preprocessor_config.json"), b""),
            **dict.fromkeys((f"{name}.py" for name in _REMOTE_CODE), rb"copied into (their )?checkpoints"),
            "confusion_matrix.png": rb"Matplotlib",
            "README.md": rb"\n- spectro-hf\r?\n",
            "requirements.txt": rb"\Atransformers>=.*\s+torch\s+torchaudio\s",
            "split.csv": rb"\Afile,.*split,digest\n",
            "training_config.yaml": rb"\Amodel: ",
        },
    ),
    "compare": (
        ".progress/models.json",
        b"",
        {"leaderboard.csv": rb"\Amodel,", "report.html": _RESULTS["report.html"]},
    ),
    "cv": (".progress/run.json", rb'"test clips"', {**_RESULTS, "suspects.csv": rb"\Afile,.*label_score"}),
    "evaluate": ("metrics.json", rb'"test_sharing_source"', _RESULTS),
    "export": ("onnx_config.json", rb'"format_version"', {"onnx_config.json": b"", "model.onnx": b""}),
    "soundscape": (
        "metrics.json",
        rb'"false_alarms_per_hour"',
        {
            "metrics.json": b"",
            "soundscape.wav": rb"\ARF64",
            "planted.csv": rb"\Astart,end,label,source\n",
            "detected.csv": rb"\Afile,start,end,label,score\n",
        },
    ),
}
_TIME = rb"\d+\.\d{6}\t"
_RAVEN_ROW = rb"\d+\tSpectrogram 1\t1\t%s%s.*\t[01]\.\d{4}\r?\n" % (_TIME, _TIME)
_DETECTIONS = {
    ".windows.csv": b"",
    ".timeline.png": rb"Matplotlib",
    ".events.csv": rb"\Afile,start,end,label,score\r?\n",
    ".Table.1.selections.txt": rb"\A.*\tBegin File\tAnnotation\tScore\r?\n(%s)*\Z" % _RAVEN_ROW,
    ".labels.txt": rb"\A(%s%s.*\n)*\Z" % (_TIME, _TIME),
}
_WRITTEN_TOGETHER_SECONDS = 5


def recognise(path: Path) -> str | None:
    """The command whose output a file is, as far as it and its neighbours show."""
    if suffix := next((suffix for suffix in _DETECTIONS if path.name.endswith(suffix)), None):
        return "detect" if _is_detection(path, suffix) else None
    if re.fullmatch(r"example_\d+\.\w+", path.name) and path.parent.name == "widget":
        card = path.parents[1] / "README.md"
        return recognise(card) if _holds(card, re.escape(f"src: widget/{path.name}".encode())) else None
    if not any(path.name in files for _, _, files in _FOLDERS.values()):
        return None
    for command, (sign, content, files) in _FOLDERS.items():
        if path.name in files and _holds(path.parent / sign, content):
            return command if _holds(path, files[path.name]) else None
    return None


def usual_files(folder: Path, command: str) -> list[str]:
    """The names that a command's files in a folder would have."""
    examples = [f"widget/{path.name}" for path in folder.glob("widget/example_*")]
    return [*_FOLDERS[command][2], *examples] if command in _FOLDERS else []


def _is_detection(path: Path, suffix: str) -> bool:
    windows = path.with_name(path.name.removesuffix(suffix) + ".windows.csv")
    if not _holds(windows, rb'\Afile,start,end,"?score_') or not _holds(path, _DETECTIONS[suffix]):
        return False
    if suffix != ".labels.txt":
        return True
    # Audacity writes its labels just as we do. Ours are a recording's only events, and came with its window scores.
    stem = path.name.removesuffix(suffix)
    has_others = any(path.with_name(stem + other).exists() for other in (".events.csv", ".Table.1.selections.txt"))
    return not has_others and abs(path.stat().st_mtime - windows.stat().st_mtime) < _WRITTEN_TOGETHER_SECONDS


def _holds(path: Path, pattern: bytes) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return bool(re.search(pattern, file.read(2**23) if pattern else b""))
