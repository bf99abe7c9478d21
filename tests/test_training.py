import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from spectro_hf import SoundClassifier, SpectroError, SpectroTrainer, SpectroTrainingArguments, featurize, split_dataset
from spectro_hf.training.augmentation import Augmenter
from spectro_hf.training.batches import EpochSampler

from .helpers import PITCHES, QUICK, ROOT, read_json, run_python, tone, write, write_classes

FAMILIES = [
    "resnet",
    "vit",
    "dinov2",
    "timm-vit",
    "timm-resnet",
    "timm-convnext",
    "timm-efficientnet",
    "ast",
    "ast-from-vit",
    "wav2vec2",
    "ensemble",
]


def arguments(folder, **settings):
    quick = {"n_mels": 32, "num_frames": 32, "learning_rate": 3e-3, "disable_tqdm": True}
    return SpectroTrainingArguments(str(folder), **quick | settings)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_trains_and_predicts_what_evaluation_scored(trained, tones, cli, name):
    folder = trained(name)
    metrics, table = read_json(folder / "metrics.json"), pd.read_csv(folder / "predictions.csv")
    assert metrics["accuracy"] >= 0.8 and metrics["n_train"] + metrics["n_test"] == 36
    lines = cli("predict", folder, *(tones / file for file in table["file"]), "--json").out.splitlines()
    scores = pd.DataFrame([json.loads(line)["scores"] for line in lines]).add_prefix("score_")
    assert np.allclose(scores, table[scores.columns], atol=2e-5)
    assert not list(folder.glob("checkpoint-*")) and not list(folder.glob("*.bin"))


def test_vit_is_stock_at_the_spectrograms_shape(trained):
    config = read_json(trained("vit") / "config.json")
    assert (config["architectures"], config["image_size"]) == (["ViTForImageClassification"], [32, 32])
    assert set(config["id2label"].values()) == set(PITCHES)


def test_a_sound_at_the_end_of_a_long_quiet_recording_decides_its_class(trained):
    classifier = SoundClassifier.from_pretrained(trained("resnet"))
    for label, hertz in PITCHES.items():
        assert classifier.predict(np.concatenate([tone(0, 20) / 3, tone(hertz, 0.8)]), 8000)["label"] == label


def test_predict_scores_the_rest_after_a_bad_file(trained, tones, cli, tmp_path):
    done = cli("predict", trained("resnet"), tmp_path / "gone.wav", tones / "low", code=1)
    assert "gone.wav: no such file" in done.err and len(done.out.splitlines()) == 13


def test_saved_settings_repeat_the_run_and_another_seed_does_not(trained, cli, tmp_path):
    config = trained("vit") / "training_config.yaml"
    assert yaml.safe_load(config.read_text())["head_lr_multiplier"] == 10
    printed = cli("train", "--config", config, "--output_dir", tmp_path / "same").out
    assert ["class", "precision", "recall", "F1", "clips"] in map(str.split, printed.splitlines())
    cli("train", "--config", config, "--output_dir", tmp_path / "other", "--seed", 1)
    assert weights(tmp_path / "same") == weights(trained("vit")) != weights(tmp_path / "other")
    assert (tmp_path / "other" / "split.csv").read_text() == (trained("vit") / "split.csv").read_text()


def test_the_example_runs_under_accelerate_with_two_classes(backbones, tmp_path):
    clips = write_classes(tmp_path / "clips", {"low": 300, "high": 2000})
    flags = ("--model", backbones["vit"], "--dataset", clips, "--output_dir", tmp_path / "out", *QUICK)
    done = run_python("-m", "accelerate.commands.launch", ROOT / "examples" / "train_vit.py", *flags)
    assert "precision" in done.stdout and read_json(tmp_path / "out" / "metrics.json")["accuracy"] == 1


@pytest.mark.parametrize(("is_launched", "expected"), [(True, [3]), (False, [])])
def test_a_lone_cpu_process_takes_back_the_cores_that_accelerate_withholds(
    tmp_path, monkeypatch, is_launched, expected
):
    asked = []
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    if is_launched:
        monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "NO")
    monkeypatch.setattr("spectro_hf.training.runtime.usable_cores", lambda: 3)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"num_physical_cores": 8})
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    with pytest.raises(SpectroError, match="No dataset"):
        SpectroTrainer("cnn", arguments(tmp_path, use_cpu=True))
    assert asked == expected


def test_python_takes_featurized_splits_and_a_loaded_model(backbones, tones, tmp_path):
    from transformers import AutoModelForImageClassification

    splits = featurize(split_dataset(tones))
    model = AutoModelForImageClassification.from_pretrained(backbones["resnet"])
    args = arguments(tmp_path, mixup_share=0.3, gradient_accumulation_steps=2, max_steps=40)
    trainer = SpectroTrainer(model, args, train_dataset=splits["train"], eval_dataset=splits["test"])
    trainer.train()
    assert trainer.evaluate()["eval_accuracy"] == trainer.evaluate(splits["test"])["eval_accuracy"] > 0.6
    assert trainer.results.metrics["n_test"] == len(splits["test"]) and args.num_train_epochs is None
    assert [group["initial_lr"] for group in trainer.optimizer.param_groups] == pytest.approx([3e-3] * 2 + [15e-3] * 2)
    trainer.save_model()
    assert f"model: {backbones['resnet']}\n" in (tmp_path / "training_config.yaml").read_text()
    assert trainer.results.metrics["model"] == "resnet"


def test_each_augmentation_acts_and_all_off_gives_the_evaluation_image(backbones, tones, tmp_path):
    off = dict.fromkeys(["time_shift", "gain_db", "frequency_mask", "time_mask", "noise_share", "mixup_share"], 0)
    off |= {"time_stretch": 0, "equaliser_db": 0}
    trainer = SpectroTrainer(backbones["resnet"], arguments(tmp_path, **off), dataset=tones)
    frames, lengths = trainer.split.train.frames(range(20))
    extractor, targets = trainer.processing_class, torch.eye(20)
    plain = extractor.to_model_input(extractor.cut(frames, lengths, torch.zeros(20, dtype=torch.long)))
    assert torch.equal(trainer.augmenter(frames, lengths, targets)[0]["pixel_values"], plain)
    for name in off:
        augmenter = Augmenter(extractor, trainer.args.updated(**{name: 0.5}), trainer.task, trainer.args.device)
        image, soft = augmenter(frames, lengths, targets)
        assert not torch.equal(image["pixel_values"], plain) and torch.allclose(soft.sum(1), torch.ones(20))
        assert torch.equal(soft, targets) == (name != "mixup_share")


def test_skewed_data_is_drawn_evenly(backbones, tmp_path):
    write_classes(tmp_path / "clips", {"common": 300}, each=60)
    write_classes(tmp_path / "clips", {"rare": 2000}, each=5)
    trainer = SpectroTrainer(backbones["resnet"], arguments(tmp_path / "out"), dataset=tmp_path / "clips")
    drawn = torch.cat([batch["labels"] for batch in trainer.get_train_dataloader()])
    assert drawn.float().mean() == pytest.approx(0.5, abs=0.03)
    assert isinstance(trainer.get_train_dataloader().batch_sampler.sampler, EpochSampler)


def test_multi_label_learns_and_keeps_its_thresholds(trained):
    metrics, classifier = (
        read_json(trained("multi-label") / "metrics.json"),
        SoundClassifier.from_pretrained(trained("multi-label")),
    )
    assert metrics["map"] > 0.95 > 0.75 > metrics["baseline"]["map"] and "accuracy" not in metrics
    assert metrics["hamming_loss"] < metrics["baseline"]["hamming_loss"] and len(set(classifier.thresholds)) > 1
    assert sorted(classifier.predict((tone(300) + tone(2800)) / 2, 8000)["labels"]) == ["high", "low"]
    assert classifier.predict(tone(0) / 2, 8000)["labels"] == []


def test_the_test_split_picks_nothing(backbones, cli, tmp_path):
    """Early stopping, statistics and calibration come out the same when the test clips are replaced."""
    for run, pitches in enumerate([PITCHES, {"low": 2000, "high": 150}]):
        data = write_classes(tmp_path / f"data{run}" / "train").parent
        write_classes(data / "test", pitches, first=50)
        flags = ("--early_stopping_patience", 2, "--validation_size", 0.3, "--output_dir", tmp_path / str(run))
        cli("train", "--model", backbones["vit"], "--dataset", data, *flags, *QUICK)
    assert weights(tmp_path / "0") == weights(tmp_path / "1")
    metrics = read_json(tmp_path / "0" / "metrics.json")
    assert metrics["temperature"] != 1 and "validation" in metrics["weights"] and metrics["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning_rat", 1], "Did you mean --learning_rate"),
        (["--label_column", "kind"], "no column 'kind'"),
        (["--model", "no/such-model"], "no/such-model"),
        (["--dataset", "missing.csv"], "missing.csv: no such file"),
        (["--test_fold", 5], "--fold_column"),
        (["--freeze_backbone", "--time_mask", 0.2], "--time_mask could not act"),
        (["--freeze_backbone", "--model", "cnn"], "no pretrained backbone"),
        (["--model", "best"], "--recipe best"),
        (["--recipe", "quick"], "balanced"),
        (["--model", "cnn", "--crop_share", 0.5], "takes one size only"),
        (["--model", "mlp", "--mixup_share", 0.5], "--mixup_share cannot act"),
        (["--patch_keep", 2], "--patch_keep must be"),
        (["--f_min", 5000, "--f_max", 100], "--f_min"),
        (["--architecture", "ast"], "starts from a ViT"),
        (["--optim", "best"], "--optim"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--widget_audio", "missing.wav"], "missing.wav"),
        (["--push_to_hub"], "token"),
        (["--push_to_hub", "--hub_model_id", "not a name"], "not a Hub repo name"),
        (["--streaming"], "Parquet or WebDataset"),
        (["--eval_strategy", "epoch", "--validation_size", 0], "--validation_fold"),
    ],
)
def test_mistakes_get_one_message_before_training(backbones, tones, cli, tmp_path, flags, message):
    done = cli(
        "train", "--model", backbones["resnet"], "--dataset", tones, "--output_dir", tmp_path / "o", *flags, code=2
    )
    assert message in done.err and done.err.count("\n") == 1 and not (tmp_path / "o").exists()


def test_nothing_is_overwritten_unasked(trained, cli, tmp_path):
    folder = shutil.copytree(trained("resnet"), tmp_path / "model")
    train = ("train", "--config", folder / "training_config.yaml", "--max_steps", 1, "--output_dir")
    assert "--overwrite_output_dir" in cli(*train, folder, code=2).err and weights(folder) == weights(trained("resnet"))
    (folder / "notes.txt").write_text("mine")
    cli(*train, folder, "--overwrite_output_dir")
    assert weights(folder) != weights(trained("resnet")) and (folder / "notes.txt").exists()
    (theirs := tmp_path / "plain" / "checkpoint-500" / "training_args.bin").parent.mkdir(parents=True)
    theirs.touch()
    assert "unfinished run" in cli(*train, tmp_path / "plain", code=2).err and theirs.exists()
    (tmp_path / "README.md").write_text("mine")
    assert "README.md" in cli(*train, tmp_path, code=2).err


def test_skipped_files_are_recorded(backbones, cli, tmp_path):
    write(write_classes(tmp_path / "clips") / "low" / "empty.wav", np.zeros(0))
    flags = ("--dataset", tmp_path / "clips", "--output_dir", tmp_path / "o", "--max_steps", 1, "--skip_unreadable")
    cli("train", "--model", backbones["resnet"], *flags)
    assert pd.read_csv(tmp_path / "o" / "skipped.csv").to_numpy().tolist() == [["low/empty.wav", "holds no samples"]]
