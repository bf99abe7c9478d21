"""Training with other libraries, at their defaults."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import torch
from datasets import Dataset, DatasetDict
from safetensors.torch import save_file
from transformers import (
    ASTConfig,
    ASTFeatureExtractor,
    ASTForAudioClassification,
    PrinterCallback,
    ResNetModel,
    Trainer,
    TrainingArguments,
)

from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.samples import resample
from spectro_hf.models.loading import quiet_transformers
from spectro_hf.training.presets import DEFAULT_MODEL

from .common import StepClock, scratch

_TO_TORCHVISION = {
    r"embedder\.embedder\.convolution": "conv1",
    r"embedder\.embedder\.normalization": "bn1",
    r"encoder\.stages\.(\d)\.layers": lambda match: f"layer{int(match[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda match: f"conv{int(match[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda match: f"bn{int(match[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def opensoundscape(splits: DatasetDict, clips_seen: int, python: str) -> tuple[str, float, float]:
    """Its version, training clips a second and accuracy, from the same ResNet-18 weights and as many clips as ours."""
    with quiet_transformers():
        weights = ResNetModel.from_pretrained(DEFAULT_MODEL).state_dict()
    for pattern, replacement in _TO_TORCHVISION.items():
        weights = {re.sub(pattern, replacement, name): values for name, values in weights.items()}
    with scratch() as folder:
        save_file(weights, folder / "weights.safetensors")
        for name in ("train", "test"):
            labels = pd.Series(list(splits[name]["label"]), pd.Index(list(splits[name]["audio"]), name="file"))
            pd.get_dummies(labels).to_csv(folder / f"{name}.csv")
        script = Path(__file__).with_name("opensoundscape_training.py").resolve()
        printed = subprocess.check_output(
            [Path(python).absolute(), "-P", script, str(clips_seen)], cwd=folder, text=True
        )
    version, rate, accuracy = printed.split()[-3:]
    return version, float(rate), float(accuracy)


def stock_ast(clips: Dataset) -> tuple[float, int]:
    """Training clips a second, and tokens. The weights are random, which changes no timing."""
    extractor, config = ASTFeatureExtractor(), ASTConfig(num_labels=clips.features["label"].num_classes)
    rows = []
    for clip in clips.select(range(16)):
        samples = resample(*read_audio(clip["audio"]), 16_000)
        values = extractor(samples, sampling_rate=16_000)["input_values"][0]
        rows.append({"input_values": torch.from_numpy(values), "label": clip["label"]})
    with scratch() as folder:
        args = TrainingArguments(folder, max_steps=2, save_strategy="no", disable_tqdm=True, use_cpu=True)
        trainer = Trainer(
            ASTForAudioClassification(config), args, train_dataset=rows, callbacks=[clock := StepClock(1)]
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return clock.clips_per_second, ast_patches(config.to_dict()) + 2


def ast_patches(config: Mapping) -> int:
    rows = (config["num_mel_bins"] - config["patch_size"]) // config["frequency_stride"] + 1
    return rows * ((config["max_length"] - config["patch_size"]) // config["time_stride"] + 1)
