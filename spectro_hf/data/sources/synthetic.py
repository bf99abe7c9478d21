"""A small synthetic dataset, to try the library without audio at hand. Its scores say nothing of real sound."""

import io
from collections.abc import Callable, Iterator

import numpy as np
import soundfile
from datasets import Dataset

SYNTHETIC = "synthetic"
RATE, SECONDS = 16_000, 2.0
Sound = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _tone(hertz: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * np.cumsum(hertz) / RATE)


def _cycle(time: np.ndarray, random: np.random.Generator, slowest: float, fastest: float) -> np.ndarray:
    return (time * random.uniform(slowest, fastest) + random.random()) % 1


SOUNDS: dict[str, Sound] = {
    "beeps": lambda t, r: _tone(np.full_like(t, r.uniform(700, 3500))) * (_cycle(t, r, 2, 6) < 0.4),
    "chirps": lambda t, r: _tone(r.uniform(1000, 2500) * (1 + 2 * (c := _cycle(t, r, 2, 6)))) * (c < 0.4),
    "hum": lambda t, r: np.tanh(4 * _tone(np.full_like(t, r.uniform(60, 300)))) / 2,
    "knocks": lambda t, r: r.normal(size=len(t)) * np.exp(-30 * _cycle(t, r, 1.5, 5)),
    "siren": lambda t, r: _tone(r.uniform(600, 1800) * (1 + 0.3 * np.sin(2 * np.pi * _cycle(t, r, 0.5, 2)))),
    "waves": lambda t, r: r.normal(size=len(t)) * np.sin(np.pi * _cycle(t, r, 0.5, 1.5)) ** 2 / 2,
}


def synthetic_dataset(clips_per_class: int = 40) -> Dataset:
    """Six kinds of sound at random pitch, pace and level, in noise from faint to louder than the sound."""
    random = np.random.default_rng(0)
    time = np.arange(int(RATE * SECONDS)) / RATE
    rows = []
    for label, sound in SOUNDS.items():
        for number in range(clips_per_class):
            noise = random.normal(size=len(time)) * 10 ** random.uniform(-2, 0.1)
            buffer = io.BytesIO()
            soundfile.write(buffer, (sound(time, random) + noise) * random.uniform(0.03, 0.15), RATE, format="WAV")
            audio = {"bytes": buffer.getvalue(), "path": f"synthetic_{label}_{number}.wav"}
            rows.append({"audio": audio, "label": label})
    return Dataset.from_list(rows)


def coloured_noise(length: int, slope: float, rate: int, random: np.random.Generator) -> np.ndarray:
    """Noise of unit variance whose power falls as frequency ** -slope from 20 Hz up: 0 white, 1 pink, 2 brown."""
    hertz = np.fft.rfftfreq(length, 1 / rate)
    noise = np.fft.irfft(
        np.fft.rfft(random.normal(size=length)) * (hertz >= 20) / np.maximum(hertz, 20) ** (slope / 2), length
    )
    return (noise / max(noise.std(), 1e-12)).astype(np.float32)


def assorted_sounds(count: int, seconds: float, rate: int) -> Iterator[np.ndarray]:
    """Bursts of tones and noise over backgrounds, to stand in for real audio of an unknown kind."""
    random = np.random.default_rng(0)
    time = np.arange(round(seconds * rate)) / rate
    for _ in range(count):
        sound = coloured_noise(len(time), random.uniform(0, 2.5), rate, random) * 10 ** random.uniform(-3.5, -0.3)
        for kind in random.choice(list(SOUNDS), random.integers(1, 3)):
            burst = coloured_noise(len(time), random.uniform(0, 2), rate, random) * np.exp(
                -random.uniform(3, 40) * _cycle(time, random, 0.5, 5)
            )
            sound += (
                np.tanh(3 * SOUNDS[kind](time, random)) if random.random() < 0.5 else burst
            ) * 10 ** random.uniform(-1, 0)
        yield sound
