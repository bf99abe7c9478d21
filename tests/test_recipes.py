"""`--recipe`, `--freeze_backbone`, and the shortcuts that make training quick without changing what it computes."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
import yaml
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModelForImageClassification, Trainer, ViTConfig

from benchmarks import common, gpu, tutorial
from spectro_hf import SoundClassifier, SpectroError, SpectroTrainer, SpectroTrainingArguments, export_onnx
from spectro_hf.models.recipe import CONVOLUTIONAL, TUTORIAL
from spectro_hf.tasks.task import MULTI_LABEL, SINGLE_LABEL
from spectro_hf.training import batches

from .helpers import PITCHES, read_json, tone, write, write_classes
from .test_training import arguments


def test_recipes_differ_in_effort_and_flags_win_over_them(backbones, tmp_path):
    clips = write_classes(tmp_path / "clips", each=110)

    def resolved(recipe, **flags):
        args = SpectroTrainingArguments(str(tmp_path / "out"), recipe=recipe, test_size=0, **flags)
        return SpectroTrainer(backbones["resnet"], args, dataset=clips).args

    fast, balanced, best = (resolved(name).num_train_epochs for name in ("fast", "balanced", "best"))
    assert fast < balanced < best
    args = resolved("tutorial", label_smoothing_factor=0.1, lr_scheduler_type="cosine", window_seconds=1)
    assert (args.label_smoothing_factor, args.lr_scheduler_type, args.learning_rate) == (0.1, "cosine", 1e-4)
    assert SpectroTrainingArguments(recipe="best").model != SpectroTrainingArguments().model
    with pytest.raises(SpectroError, match="fast, balanced"):
        SpectroTrainingArguments(recipe="quick")
    (late := SpectroTrainingArguments()).recipe = "best"
    with pytest.raises(SpectroError, match="give it at once"):
        SpectroTrainer(args=late, dataset=clips)


@given(clips=st.integers(2, 10**7), gigabytes=st.sampled_from([0, 4, 24, 80]))
def test_every_dataset_size_gets_enough_steps_in_batches_that_fit(clips, gigabytes):
    batch = CONVOLUTIONAL.batch_size_for(clips, gigabytes)
    assert batch in (16, 32, 64, 128) and (batch == 16 or (clips / batch >= 64 and gigabytes > 4))
    assert CONVOLUTIONAL.epochs(clips, batch) * np.ceil(clips / batch) >= 60
    assert (TUTORIAL.batch_size_for(clips, gigabytes), TUTORIAL.epochs(clips, 32)) == (32, 10)


def test_the_tutorial_recipe_gives_the_tutorials_image_and_settings(backbones, cli, tmp_path):
    for label, hertz in PITCHES.items():
        for seed in range(4):
            write(clip := tmp_path / "clips" / label / f"{seed}.wav", tone(hertz, 1, seed, 22_050), 22_050)
    flags = ("--recipe", "tutorial", "--model", backbones["vit"], "--dataset", tmp_path / "clips", "--max_steps", 1)
    cli("train", *flags, "--output_dir", out := tmp_path / "out")
    settings = yaml.safe_load((out / "training_config.yaml").read_text())
    expected = {"learning_rate": 1e-4, "num_train_epochs": 10, "per_device_train_batch_size": 32, "bf16": False}
    expected |= {"lr_scheduler_type": "constant", "weight_decay": 0, "patch_keep": 1, "frozen_share": 0, "gain_db": 0}
    assert settings | expected == settings
    assert "| max_steps | 1 |" in (card := (out / "README.md").read_text()) and "num_train_epochs" not in card
    ours = SoundClassifier.from_pretrained(out).engine.front_end(tone(2800, 1, 3, 22_050))["pixel_values"][0]
    inside = np.s_[..., 10:-10]  # torchaudio mirrors the ends, where we pad with silence.
    assert torch.allclose(ours[inside], tutorial.to_image({"audio": clip})["pixel_values"][inside], 0.01, 0.02)
    assert export_onnx(out, tmp_path / "onnx", dataset=tmp_path / "clips")["same_top_class"] == 1
    for more in (("--n_mels", 32), ("--model", "cnn"), ("--architecture", "ast")):
        assert "--recipe tutorial" in cli("train", *flags, *more, "--output_dir", tmp_path / "no", code=2).err


def test_a_saved_run_is_refused_beside_another_recipe(trained, cli, tmp_path):
    flags = ("--config", trained("resnet") / "training_config.yaml", "--recipe", "best", "--output_dir", tmp_path)
    assert "would overrule" in cli("train", *flags, code=2).err


def test_your_own_frozen_model_keeps_its_features_and_is_not_tested_on_what_it_heard(trained, tones, cli, tmp_path):
    start = trained("resnet")
    flags = ("--model", start, "--freeze_backbone", "--dataset", tones, "--max_steps", 20, "--split_seed", 3)
    assert "Leave out --f_min" in cli("train", *flags, "--f_min", 0, "--output_dir", tmp_path, code=2).err
    cli("train", *flags, "--test_size", 0.5, "--output_dir", out := tmp_path / "out")
    before, after = (read_json(folder / "preprocessor_config.json") for folder in (start, out))
    assert after == before | {"keeps_statistics": True}
    heard = pd.read_csv(start / "split.csv").query("split == 'train'")["file"]
    tested = pd.read_csv(out / "predictions.csv")["file"]
    assert len(tested) and not tested.isin(heard).any()
    assert "was trained on" in cli("cv", *flags, "--folds", 2, "--output_dir", tmp_path / "cv", code=2).err


def test_what_a_model_heard_is_known_two_models_on_and_once_loaded(trained, tones, tmp_path):
    loaded = AutoModelForImageClassification.from_pretrained(trained("resnet"))
    args = SpectroTrainingArguments(str(tmp_path / "second"), freeze_backbone=True, max_steps=2)
    second = SpectroTrainer(loaded, args, dataset=write_classes(tmp_path / "other", first=50))
    second.train()
    second.save_model()
    third = SpectroTrainer(tmp_path / "second", arguments(tmp_path / "third", test_size=0.5), dataset=tones)
    heard = pd.read_csv(trained("resnet") / "split.csv").query("split == 'train'")["file"]
    assert len(third.split.test) and not third.split.test.table["file"].isin(heard).any()
    with pytest.raises(SpectroError, match="Give recipe to SpectroTrainingArguments"):
        SpectroTrainer(loaded, dataset=tones, recipe="fast")


@pytest.mark.parametrize(
    ("origin", "shown", "credited"),
    [
        ("someone/net", "someone/net", "someone/net"),
        ("/gone/net", "net", None),
        ("", "ViTForImageClassification", None),
    ],
)
def test_a_loaded_model_is_credited_only_by_its_hub_id(backbones, tones, tmp_path, origin, shown, credited):
    loaded = AutoModelForImageClassification.from_pretrained(backbones["vit"])
    loaded.name_or_path = origin
    SpectroTrainer(loaded, arguments(tmp_path), dataset=tones).save_model()
    card = ModelCard.load(tmp_path / "README.md")
    assert (read_json(tmp_path / "metrics.json")["model"], card.data.base_model) == (shown, credited)
    assert "earlier model" not in card.text and "/gone" not in card.content


def test_int8_shrinks_a_convnext_whose_weights_are_mostly_matrices(trained, tmp_path):
    full, small = (export_onnx(trained("timm-convnext"), tmp_path / str(int8), int8=int8) for int8 in (False, True))
    operators = {node.op_type for node in onnx.load(tmp_path / "True" / "model.onnx").graph.node}
    assert "MatMulInteger" in operators and small["megabytes"] < full["megabytes"]
    assert small["mean_difference"] < 0.05
    with pytest.raises(SpectroError, match="is an ONNX export"):
        SpectroTrainer(tmp_path / "True", arguments(tmp_path / "again"))


def test_freeze_backbone_changes_only_the_head(train_resnet, backbones, tmp_path):
    train_resnet(tmp_path, "--freeze_backbone")
    before, after = (load_file(folder / "model.safetensors") for folder in (backbones["resnet"], tmp_path))
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"classifier"}


@pytest.mark.parametrize(("name", "data"), [("vit", "tones"), ("dinov2", "chords"), ("ast", "tones")])
def test_a_frozen_backbone_meets_each_window_once_and_the_head_scores_as_prediction_does(
    backbones, request, tmp_path, name, data
):
    sizes = {"n_mels": None, "num_frames": 26} if name == "ast" else {"window_seconds": 0.25}
    args = arguments(tmp_path, freeze_backbone=True, eval_strategy="epoch", bf16=False, max_steps=30, **sizes)
    trainer = SpectroTrainer(backbones[name], args, dataset=request.getfixturevalue(data))
    first_layer, seen = next(layer for layer in trainer.model.modules() if isinstance(layer, nn.Conv2d)), []
    first_layer.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    trainer.train()
    windows = sum(seen)
    train, validation = trainer.split.train, trainer.split.validation
    extractor = trainer.processing_class
    once, twice = (
        len(extractor.window_outputs(lambda x: next(iter(x.values())), *part.frames(range(len(part))))[0])
        for part in (train, validation)
    )
    assert len(train) < once and windows == once + 2 * twice  # Calibration scores the validation clips again.
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    with torch.no_grad():
        for parameter in trainer.head.parameters():
            parameter *= trainer.decision.temperature
    assert losses[0] > losses[-1] == pytest.approx(trainer.evaluate()["eval_loss"], rel=1e-4)


@pytest.mark.parametrize("model", ["resnet", "ast", "mlp"])
def test_clips_kept_on_the_device_give_the_same_weights(backbones, tones, tmp_path, monkeypatch, model):
    def weights(kind):
        args = SpectroTrainingArguments(str(tmp_path), max_steps=4, use_cpu=True, disable_tqdm=True)
        trainer = SpectroTrainer(backbones.get(model, model), args, dataset=tones)
        trainer.train()
        assert type(trainer.callback_handler.train_dataloader.dataset) is kind
        return nn.utils.parameters_to_vector(parameter.flatten() for parameter in trainer.model.parameters())

    streamed = weights(batches.ClipBatches)
    monkeypatch.setattr(batches, "free_gpu_bytes", lambda _: 2**30)
    assert torch.equal(weights(batches.ResidentBatches), streamed)


@pytest.mark.parametrize("model", ["resnet", "vit"])
def test_a_step_reads_no_value_back_from_the_device(backbones, tones, tmp_path, monkeypatch, model):
    """Meta tensors hold no values, so whatever would make a GPU wait raises."""
    args = arguments(
        tmp_path, time_mask=0.2, frequency_mask=0.2, patch_keep=0.5, mixup_share=0.5, prefer_loud=True, use_cpu=True
    )
    trainer, meta = SpectroTrainer(backbones[model], args, dataset=tones), torch.device("meta")
    trainer.train_dataset = batches.ResidentBatches(trainer.split.train, meta)
    trainer.augmenter = type(trainer.augmenter)(trainer.processing_class, trainer.args, trainer.task, meta)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It knows no meta device.
    trainer._hits = trainer._hits.to(meta)
    batch = {name: values.to(meta) for name, values in trainer.train_dataset.__getitems__([3, 1, 4, 15]).items()}
    trainer.compute_loss(trainer.model.train().to(meta), batch).backward()
    assert trainer.head[0].weight.grad.is_meta


@pytest.mark.parametrize("multi_label", [False, True])
def test_mixup_adds_the_power_of_the_clip_whose_label_it_adds(backbones, tones, tmp_path, multi_label):
    off = {"noise_share": 0, "gain_db": 0, "equaliser_db": 0, "channels": "repeat", "use_cpu": True}
    trainer = SpectroTrainer(backbones["resnet"], arguments(tmp_path, mixup_share=0.5, **off), dataset=tones)
    extractor, trainer.augmenter.task = trainer.processing_class, MULTI_LABEL if multi_label else SINGLE_LABEL
    extractor.mean, extractor.std, extractor.floor_db = [[0.0]], [[1.0]], -140.0
    frames = (torch.eye(32)[:, None] * 120 - 140).repeat_interleave(64, 0)  # Clip i has -20 dB in band i.
    image, targets = trainer.augmenter(frames, torch.full((32,), 64), torch.eye(32))
    amplitudes = 10 ** ((image["pixel_values"][:, 0, :, 0] + 20) / 20)
    shares = amplitudes / amplitudes.sum(1, keepdim=True)
    assert (targets > 0).sum(1).tolist() == [1] * 16 + [2] * 16
    assert torch.allclose(targets, (4 * shares).clamp(max=1) if multi_label else shares, atol=1e-3)


def test_a_share_of_less_than_one_clip_a_batch_still_mixes(backbones, tones, tmp_path):
    trainer = SpectroTrainer(backbones["resnet"], arguments(tmp_path, mixup_share=0.05, use_cpu=True), dataset=tones)
    batch = torch.zeros(4, 1, 32), torch.ones(4, dtype=int), torch.eye(4)
    mixed = sum(int((trainer.augmenter(*batch)[1] > 0).sum()) - 4 for _ in range(300))
    assert mixed / 1200 == pytest.approx(0.05, abs=0.02)


def test_a_crop_that_missed_the_sound_is_drawn_again(backbones, tones, tmp_path):
    trainer = SpectroTrainer(backbones["resnet"], arguments(tmp_path, noise_share=0, use_cpu=True), dataset=tones)
    frames = torch.full((1000, 1, 32), -70.0).index_fill(0, torch.arange(470), -20.0)

    def share_missed(prefer_loud):
        trainer.augmenter.amounts["prefer_loud"] = prefer_loud
        inputs, _ = trainer.augmenter(frames, torch.tensor([1000]), torch.ones(1000, 1), torch.zeros(1000, dtype=int))
        images = inputs["pixel_values"]
        return float((images.flatten(1).amax(1) < (images.max() + images.min()) / 2).float().mean())

    assert (share_missed(False), share_missed(True)) == pytest.approx((0.5, 0.25), abs=0.05)


def test_the_gpu_benchmark_reports_each_trainers_own_rate(capsys, monkeypatch):
    """Under a clock that counts steps: ours take one second each, and the plain Trainer's four."""
    now, step = [0.0], Trainer.training_step

    def timed_step(trainer, *more, **options):
        now[0] += 1 if isinstance(trainer, SpectroTrainer) else 4
        return step(trainer, *more, **options)

    monkeypatch.setattr(Trainer, "training_step", timed_step)
    monkeypatch.setattr(common, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    vit = ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, num_labels=10)
    gpu.compare({"tiny": vit}, clips=30, steps=3, compiled=False)
    assert re.search(r"of 16\n  plain Trainer: 4 clips/s.*\n  ours: 16 clips/s.*, 4.0x", capsys.readouterr().out)
