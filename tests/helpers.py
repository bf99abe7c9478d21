"""Synthetic clips and small utilities for the tests."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "released"
DATA = Path(os.environ.get("SPECTRO_HF_DATA", ROOT.parent / "shared" / "data"))
needs_real_audio = pytest.mark.skipif(not DATA.is_dir(), reason="the real audio is absent")
RATE = 8000
PITCHES = {"low": 300, "middle": 1000, "high": 2800}
QUICK = ("--n_mels", 32, "--num_frames", 32, "--learning_rate", 3e-3, "--disable_tqdm")


def tone(hertz, seconds=0.4, seed=0, rate=RATE):
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    wave = np.sin(2 * np.pi * hertz * random.uniform(0.95, 1.05) * time) * random.uniform(0.2, 0.4)
    return (wave + random.normal(0, 0.003, len(time))).astype(np.float32)


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def wav_bytes(samples, rate=RATE):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format="WAV")
    return buffer.getvalue()


def encode(path, container, codec, samples, rate):
    with av.open(str(path), "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.bit_rate = 12_200 if "amr" in codec else 64_000
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def write_classes(folder, pitches=PITCHES, each=12, first=0):
    for label, hertz in pitches.items():
        for number in range(first, first + each):
            write(folder / label / f"{number}.wav", tone(hertz, seed=hertz + number))
    return folder


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def run_python(*arguments, env=None, check=True, **options):
    """A fresh interpreter, with no programs such as ffmpeg on its PATH."""
    environment = {**os.environ, "PATH": str(Path(sys.executable).parent), **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stderr[-1500:]
    return done


def run_without_library(code, *arguments, **options):
    """Run `code` where spectro_hf cannot be imported, and return the JSON of its last line."""
    done = run_python("-c", f"import sys; sys.modules['spectro_hf'] = None\n{code}", *arguments, **options)
    return json.loads(done.stdout.splitlines()[-1])


def touch(root, *names):
    for number, name in enumerate(names):
        write(root / name, tone(500, 0.1, seed=number), format="WAV")
    return root


def labels_of(source, **options):
    from spectro_hf import load_audio_dataset

    dataset = load_audio_dataset(source, **options)
    feature = dataset.features["label"]
    return {row["file"]: getattr(feature, "feature", feature).int2str(row["label"]) for row in dataset}


def put(root, files):
    """Write texts by their path. A number stands for a recording of that many seconds."""
    for number, (name, content) in enumerate(files.items()):
        if isinstance(content, str):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content, encoding="utf-8")
        else:
            write(root / name, tone(500, content, seed=number), format="WAV")
    return root


def cuts_of(source, **options):
    """Each clip's file, start, end and label, without the background between marks."""
    from spectro_hf import load_audio_dataset

    dataset = load_audio_dataset(source, **options)
    names = getattr(feature := dataset.features["label"], "feature", feature)
    rows = [(row["file"], row.get("start"), row.get("end"), names.int2str(row["label"])) for row in dataset]
    return [row for row in rows if row[-1] != "background"]
