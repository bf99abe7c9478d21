"""The baseline: the recipe that tutorials commonly give for a ViT on audio.

22,050 Hz; 64 linear-power mels, one clip at a time; resized to 224 x 224; (x - 0.5) / 0.5; repeated to 3 channels;
ViT-B in float32; Adam at 1e-4; batches of 32; 10 epochs.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import soundfile
import torch
import torchaudio
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import ViTForImageClassification

from spectro_hf.models.loading import quiet_transformers

from .common import VIT

RATE, EPOCHS, BATCH = 22_050, 10, 32
MEL = torchaudio.transforms.MelSpectrogram(RATE, n_fft=1024, hop_length=512, n_mels=64)


def to_image(row: dict) -> dict:
    samples, rate = soundfile.read(row["audio"], dtype="float32", always_2d=True)
    waveform = torchaudio.functional.resample(torch.from_numpy(samples.T).mean(0, keepdim=True), rate, RATE)
    image = torch.nn.functional.interpolate(MEL(waveform)[None], size=(224, 224), mode="bilinear")[0]
    return {"pixel_values": ((image - 0.5) / 0.5).repeat(3, 1, 1)}


def images(clips: Dataset, cache_file: Path | None = None) -> Dataset:
    caching = {"load_from_cache_file": False, "cache_file_name": cache_file and str(cache_file)}
    mapped = clips.select_columns(["audio", "label"]).map(to_image, remove_columns="audio", **caching)
    return mapped.with_format("torch")


@dataclass
class Outcome:
    seconds: float
    accuracy: float | None  # Only after all the epochs.


def run(train: Dataset, test: Dataset, epochs: int = EPOCHS) -> Outcome:
    """With fewer epochs than the recipe's, their time is scaled up to all ten."""
    torch.manual_seed(0)
    start = time.perf_counter()
    classes = train.features["label"].num_classes
    train, test = images(train), images(test)
    with quiet_transformers():
        model = ViTForImageClassification.from_pretrained(VIT, num_labels=classes, ignore_mismatched_sizes=True)
    optimiser = torch.optim.Adam(model.train().parameters(), lr=1e-4)
    loop_start = time.perf_counter()
    for _ in range(epochs):
        for batch in DataLoader(train, BATCH, shuffle=True):
            model(batch["pixel_values"], labels=batch["label"]).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    not_run = (time.perf_counter() - loop_start) * (EPOCHS / epochs - 1)
    with torch.no_grad():
        batches = DataLoader(test, BATCH)
        right = sum((model.eval()(batch["pixel_values"]).logits.argmax(1) == batch["label"]).sum() for batch in batches)
    return Outcome(time.perf_counter() - start + not_run, float(right / len(test)) if epochs == EPOCHS else None)
