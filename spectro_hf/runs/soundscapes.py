"""Synthetic soundscapes: real clips planted in a background at known times, to measure detection on."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from ..audio.loading import load_audio
from ..audio.samples import resample
from ..data.clips import Clips
from ..data.options import ClipOptions
from ..data.reading import read_row
from ..data.sources.loading import Source
from ..data.sources.opening import in_model_order, open_clips, print_usage
from ..data.sources.synthetic import coloured_noise
from ..data.splitting.splits import make_split
from ..detection.events import Events
from ..detection.segmenting import DetectionOptions
from ..errors import SpectroError
from ..files import write_csv, write_json
from ..inference.classifier import SoundClassifier
from ..options import DeviceOptions, option
from ..output.folder import OutputFolder

SOUNDSCAPE_FILES = ("soundscape.wav", "planted.csv", "detected.csv", "metrics.json")
SLOPES = {"white": 0.0, "pink": 1.0, "brown": 2.0}


@dataclass
class SoundscapeOptions(DeviceOptions, ClipOptions):
    snr_db: float = option(20.0, "How far each clip's sounding part is above the background.")
    noise: str = option("pink", "The background: white, pink, brown, or an audio file to loop.")
    noise_db: float = option(-45.0, "The background's level, in dBFS.")
    gap_seconds: float = option(8.0, "Mean pause between clips; each is from half to one and a half times this.")
    seed: int = option(0, "Draws another order, other pauses and other noise.")
    overwrite_output_dir: bool = option(False, "Replace an earlier soundscape in the output folder.")


def score_soundscape(
    model: str | os.PathLike,
    dataset: Source,
    output_dir: str | os.PathLike,
    *,
    detection: DetectionOptions,
    settings: SoundscapeOptions,
) -> dict[str, Any]:
    """Plant the dataset's test clips, run `detect` with the options in `detection`, and score its events."""
    if not 0 <= settings.gap_seconds <= 600:
        raise SpectroError(f"--gap_seconds must be from 0 to 600, got {settings.gap_seconds:g}.")
    inputs, overwrite = [*settings.data_files(dataset), settings.noise], settings.overwrite_output_dir
    folder = OutputFolder(
        output_dir, "soundscape", SOUNDSCAPE_FILES, last="metrics.json", overwrite=overwrite, inputs=inputs
    )
    with folder, folder.staged() as stage:
        classifier = SoundClassifier.from_pretrained(model, device=settings.device)
        clips = make_split(print_usage(open_clips(dataset, settings)), settings).test
        if not len(clips):
            raise SpectroError("A soundscape needs held-out clips. Give a --test_fold or a --test_size above 0.")
        clips = in_model_order(clips, classifier.labels, task=classifier.task)
        clips = clips.examined().readable(skip=settings.skip_unreadable)
        planted = make_soundscape(clips, stage / "soundscape.wav", classifier.engine.facts.sampling_rate, settings)
        planted = planted[~planted["label"].map(detection.is_background).astype(bool)]
        detected = classifier.detect(stage / "soundscape.wav", **vars(detection)).assign(file="soundscape.wav")
        checked = {"soundscape.wav": soundfile.info(stage / "soundscape.wav").duration}
        reference = Events(planted.assign(file="soundscape.wav"), checked)
        metrics = Events(detected, checked).scored_against(reference)
        metrics |= {"planted": len(planted), "detected": len(detected), "seconds": round(reference.seconds, 1)}
        metrics |= {"snr_db": settings.snr_db, "synthetic": True}
        write_csv(stage / "planted.csv", planted)
        write_csv(stage / "detected.csv", detected)
        write_json(stage / "metrics.json", metrics)
    return metrics


def make_soundscape(clips: Clips, path: Path, rate: int, options: SoundscapeOptions) -> pd.DataFrame:
    """Write the clips into one recording, and return their `start`, `end`, `label` and `source`."""
    random = np.random.default_rng(options.seed)
    if options.noise in SLOPES:
        noise = coloured_noise(60 * rate, SLOPES[options.noise], rate, random)
    else:
        noise = resample(*load_audio(options.noise), rate)
    noise = noise / max(noise.std(), 1e-9) * 10 ** (options.noise_db / 20)
    planted = []
    with soundfile.SoundFile(path, "w", rate, 1, "FLOAT", format="RF64") as output:

        def add(sound: np.ndarray) -> None:
            output.write(sound + noise.take(np.arange(output.frames, output.frames + len(sound)), mode="wrap"))

        for place in random.permutation(len(clips)):
            add(np.zeros(round(random.uniform(0.5, 1.5) * options.gap_seconds * rate)))
            sound, level = _sounding(resample(*read_row(clips.audio.rows([clips.table.index[place]])[0]), rate), rate)
            times = round(output.frames / rate, 3), round((output.frames + len(sound)) / rate, 3)
            planted += [
                (*times, clips.labels[at], clips.table["file"].iloc[place]) for at in np.flatnonzero(clips.flags[place])
            ]
            add(sound / level * 10 ** ((options.noise_db + options.snr_db) / 20))
        add(np.zeros(round(options.gap_seconds * rate)))
    return pd.DataFrame(planted, columns=["start", "end", "label", "source"])


def _sounding(samples: np.ndarray, rate: int) -> tuple[np.ndarray, float]:
    """A clip without its silent ends, and the RMS of its 20 ms frames that are within 30 dB of the loudest."""
    size = max(min(rate // 50, len(samples)), 1)
    power = (samples[: len(samples) // size * size].reshape(-1, size).astype(float) ** 2).mean(1)
    audible = np.flatnonzero(power >= power.max() * 1e-6)
    return samples[audible[0] * size : (audible[-1] + 1) * size], max(
        power[power >= power.max() * 1e-3].mean() ** 0.5, 1e-9
    )
