"""`detect` beside OpenSoundscape on a 10-minute 44.1 kHz WAV, then live latency, cold starts, quiet and memory.

The WAV is ESC-10 clips end to end, with the quiet gate off, so that every window meets the model. MODEL is a
ResNet-18 trained on ESC-10. OpenSoundscape pins its own dependencies, so it runs under --peer_python.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import soundfile

from spectro_hf import SoundClassifier, export_onnx
from spectro_hf.audio.decoding import read_audio
from spectro_hf.data.sources.synthetic import coloured_noise

from .common import DATA, command, run_command, scratch, seconds_for

RATE, SECONDS = 44_100, 600
PEER = """
import sys, time, opensoundscape
model = opensoundscape.CNN("resnet18", list("abcdefghij"), sample_duration=5.0, sample_rate=32000, arch_weights=None)
times = []
for workers in (0, 0, 2):
    start = time.perf_counter()
    assert len(model.predict([sys.argv[1]], batch_size=16, num_workers=workers, progress_bar=False)) == 120
    times.append(time.perf_counter() - start)
print(opensoundscape.__version__, min(times))"""


def speed(models: dict[str, Path], recording: Path, peer_python: str | None) -> None:
    peer = None
    if peer_python:
        version, seconds = subprocess.check_output([peer_python, "-c", PEER, recording], text=True).split()[-2:]
        print(f"OpenSoundscape {version}: {SECONDS / (peer := float(seconds)):.0f}x real time")
    for name, path in models.items():
        classifier = SoundClassifier.from_pretrained(path)
        ours = seconds_for(lambda: classifier.detect(recording, hop_seconds=60, steady_db=-200), repeats=4)  # noqa: B023
        print(f"detect, {name}: {SECONDS / ours:.0f}x real time" + (f", {peer / ours:.1f}x the peer" if peer else ""))
        chunks = np.split(read_audio(recording, 0, 60)[0], 600)
        stamps = [time.perf_counter() for _ in classifier.listen(chunks, RATE, steady_db=-200)]
        print(f"listen, {name}: {np.quantile(np.diff(stamps), 0.95) * 1000:.0f} ms a hop (95th percentile)")
        print(f"cold predict, {name}: {run_command('predict', path, next((DATA / 'esc10').rglob('*.ogg'))):.1f} s")


def quiet(model: Path) -> None:
    classifier, random = SoundClassifier.from_pretrained(model), np.random.default_rng(0)
    for name, slope in {"white": 0, "pink": 1, "brown": 2}.items():
        noise = np.concatenate([coloured_noise(60 * 32_000, slope, 32_000, random) for _ in range(60)])
        print(f"an hour of {name} noise at -50 dBFS: {len(classifier.detect(noise * 10**-2.5, 32_000))} events")


def memory(model: Path, recording: Path, folder: Path) -> None:
    """A minute of sound each ten minutes, in silence, so that ten hours fit on a disk."""
    sound = read_audio(recording, 0, 60)[0]
    for minutes in (1, 600):
        with soundfile.SoundFile(folder / "long.flac", "w", RATE, 1, compression_level=0) as file:
            for minute in range(minutes):
                file.write(sound * (minute % 10 == 0))
        # A fresh parent, since a child's peak starts at its parent's.
        parent = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
        parent += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        kibibytes = subprocess.check_output(
            [sys.executable, "-c", parent, *command("detect", model, folder / "long.flac")]
        )
        print(f"peak memory for {minutes} min: {int(kibibytes) * 1024 / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer_python", help="The Python of an environment that has opensoundscape.")
    parser.add_argument(
        "--parts", nargs="+", choices=("speed", "quiet", "memory"), default=("speed", "quiet", "memory")
    )
    flags = parser.parse_args()
    with scratch() as folder:
        clips = [read_audio(path)[0] for path in sorted((DATA / "esc10").rglob("*.ogg"))[::3]]
        soundfile.write(recording := folder / "ten.wav", np.concatenate(clips)[: SECONDS * RATE].clip(-1, 1), RATE)
        if "speed" in flags.parts:
            export_onnx(flags.model, folder / "int8", dataset=DATA / "esc10.csv", int8=True)
            speed({"checkpoint": flags.model, "int8": folder / "int8"}, recording, flags.peer_python)
        if "quiet" in flags.parts:
            quiet(flags.model)
        if "memory" in flags.parts:
            memory(flags.model, recording, folder)


if __name__ == "__main__":
    main()
