"""Every model family and command on a GPU, against the CPU. It needs no network: `make check-gpu`."""

import numpy as np
import pandas as pd
import pytest
import torch

from spectro_hf import SoundClassifier, SpectroTrainer, SpectroTrainingArguments
from spectro_hf.models.classic import classic_models
from spectro_hf.models.shallow import Shallow

from .helpers import PITCHES, QUICK, RATE, read_json, tone, write

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

IMAGE_NETS = ["resnet", "vit", "dinov2", "timm-vit", "timm-resnet", "timm-convnext", "timm-efficientnet", "ensemble"]
FAMILIES = [*IMAGE_NETS, "ast", "ast-from-vit", "wav2vec2", "whisper", "clap", "probe", "multi-label"]
SMALL_NETS = [name for name, kind in classic_models().items() if not issubclass(kind, Shallow)]
CLIPS = [tone(hertz, seconds) for hertz in PITCHES.values() for seconds in (0.1, 0.4, 1.5)]


def scores_on(device, folder):
    classifier = SoundClassifier.from_pretrained(folder, device=device)
    assert classifier.torch_engine.model.device.type == device
    return np.array([list(classifier.predict(clip, RATE)["scores"].values()) for clip in CLIPS])


def assert_devices_agree(folder):
    assert (folder / "report.html").exists() and (folder / "README.md").exists()
    assert np.abs(scores_on("cuda", folder) - scores_on("cpu", folder)).max() < 2e-3


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_scores_as_on_a_cpu_and_runs_every_command(trained, cli, tones, tmp_path, name):
    folder, clip = trained(name), tones / "low" / "0.wav"
    assert_devices_agree(folder)
    recording = write(tmp_path / "long.wav", np.concatenate([np.zeros(RATE), tone(PITCHES["low"], 2), np.zeros(RATE)]))
    cli("predict", folder, clip)
    cli("detect", folder, recording)
    cli("embed", folder, tones, "--output", tmp_path / "vectors.parquet")
    cli("explain", folder, clip, "--output", tmp_path / "why.png")
    cli("plot", clip, "--model", folder, "--output", tmp_path / "input.png")
    assert {"vectors.parquet", "why.png", "input.png"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("name", SMALL_NETS)
def test_a_small_net_learns_and_is_saved(cli, tones, tmp_path, name):
    flags = ("--num_frames", 30, "--n_mels", 32, "--max_steps", 70, "--learning_rate", 1e-2)
    flags += ("--per_device_train_batch_size", 8, *("--vocabulary_size", 50) * name.startswith("tokens"))
    cli("train", "--model", name, "--dataset", tones, "--output_dir", tmp_path, *flags)
    assert read_json(tmp_path / "metrics.json")["accuracy"] > 0.7
    assert_devices_agree(tmp_path)
    if name == "lstm":
        assert SoundClassifier.from_pretrained(tmp_path).explain(tone(300), RATE).relevance.max() == 1


@pytest.mark.parametrize(
    "flags",
    [
        ("--fp16",),
        ("--bf16", "false"),
        ("--streaming",),
        ("--freeze_backbone", "--learning_rate", 0.1),
        ("--mixup_share", 0.2, "--time_mask", 0.1, "--frequency_mask", 0.1, "--channels", "deltas"),
        ("--early_stopping_patience", 5, "--validation_size", 0.25, "--balance_classes"),
        ("--dataloader_num_workers", 2),
        ("--representation", "mfcc"),
    ],
    ids=lambda flags: flags[0],
)
def test_a_way_of_training_learns(cli, backbones, tones, tmp_path, flags):
    source = tones
    if "--streaming" in flags:
        rows = [
            {"audio": {"bytes": path.read_bytes(), "path": path.name}, "label": path.parent.name}
            for path in sorted(tones.glob("*/*.wav"))
        ]
        pd.DataFrame(rows).to_parquet(source := tmp_path / "clips.parquet")
    cli("train", "--model", backbones["resnet"], "--dataset", source, "--output_dir", tmp_path / "out", *QUICK, *flags)
    assert read_json(tmp_path / "out" / "metrics.json")["accuracy"] >= 0.8


@pytest.mark.parametrize(
    ("name", "flags"), [("resnet", QUICK), ("probe", ("--recipe", "probe")), ("probe", ("--recipe", "probe", "--fp16"))]
)
def test_cv_evaluate_and_export(cli, backbones, tones, tmp_path, name, flags):
    cli("cv", "--model", backbones[name], "--dataset", tones, "--folds", 2, "--output_dir", tmp_path / "cv", *flags)
    fold = tmp_path / "cv" / "fold-1"
    assert read_json(fold / "metrics.json")["accuracy"] >= 0.8
    cli("evaluate", fold, "--dataset", tones, "--output_dir", tmp_path / "scored")
    assert read_json(tmp_path / "scored" / "metrics.json")["accuracy"] >= 0.8
    pytest.importorskip("onnxruntime")
    cli("export", fold, "--output_dir", tmp_path / "onnx")
    exported = SoundClassifier.from_pretrained(tmp_path / "onnx")
    scores = [list(exported.predict(clip, RATE)["scores"].values()) for clip in CLIPS]
    assert np.abs(scores - scores_on("cuda", fold)).max() < 5e-3


def test_the_trainer_uses_the_gpu_in_half_precision(backbones, tones, tmp_path):
    trainer = SpectroTrainer(backbones["vit"], SpectroTrainingArguments(str(tmp_path), max_steps=2), dataset=tones)
    seen = set()
    trainer.model.classifier.register_forward_hook(lambda _, __, logits: seen.add((logits.is_cuda, logits.itemsize)))
    trainer.train()
    assert seen == {(True, 2)}
