"""How the cost of reading grows: cuts from compressed recordings, and tables of another machine's paths. Synthetic."""

from functools import partial
from pathlib import Path

import av
import numpy as np

from spectro_hf import inspect_dataset, load_audio_dataset

from .common import scratch, seconds_for

RATE = 22_050
CODECS = {"m4a": "aac", "mp3": "libmp3lame"}


def marked_recording(folder: Path, suffix: str, minutes: int) -> Path:
    """A table of 1 s cuts, ten a minute."""
    minute = np.random.default_rng(0).uniform(-0.2, 0.2, (1, 60 * RATE)).astype(np.float32)
    with av.open(str(folder / f"{minutes}.{suffix}"), "w") as file:
        stream = file.add_stream(CODECS[suffix], rate=RATE, layout="mono")
        for number in range(minutes):
            frame = av.AudioFrame.from_ndarray(minute, "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, number * minute.size
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    rows = [f"{minutes}.{suffix},{start},{start + 1},{start // 6 % 2}" for start in range(0, 60 * minutes, 6)]
    (table := folder / f"{minutes}-{suffix}.csv").write_text("\n".join(["file,start,end,label", *rows]))
    return table


def foreign_table(folder: Path, rows: int) -> Path:
    """Every speaker's folder has files of the same names."""
    names = [f"speaker{number // 2}/take{number % 2}.wav" for number in range(rows)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    lines = [f"D:/study/{name},{number % 2}" for number, name in enumerate(names)]
    (table := folder / "labels.csv").write_text("\n".join(["file,label", *lines]))
    return table


def show(name: str, small: float, large: float) -> None:
    print(f"{name}: {small:.2f} s and {large:.2f} s, {large / small:.1f}x for 10x the work")


if __name__ == "__main__":
    with scratch() as root:
        inspect_dataset("synthetic")  # Imports.
        for suffix in CODECS:
            tables = [marked_recording(root, suffix, minutes) for minutes in (3, 30)]
            show(
                f"30 and 300 cuts from 3 and 30 minutes of {suffix}",
                *(seconds_for(partial(inspect_dataset, table)) for table in tables),
            )
        tables = [foreign_table(root / str(rows), rows) for rows in (400, 4000)]
        show(
            "400 and 4,000 rows of another machine's paths",
            *(seconds_for(partial(load_audio_dataset, table), 3) for table in tables),
        )
