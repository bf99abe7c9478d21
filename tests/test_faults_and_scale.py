"""Kills, full disks, several processes and streaming."""

import logging
import resource
import signal
import socket

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset

from spectro_hf import SpectroTrainer
from spectro_hf.data.options import DataOptions
from spectro_hf.data.sources import shards
from spectro_hf.data.sources.streaming import stream_clips
from spectro_hf.training.batches import EpochSampler

from .helpers import PITCHES, QUICK, read_json, run_python, tone, wav_bytes

# Runs the command line, and sends itself SIGKILL on the given call of the given function.
KILLER = """
import os, pkgutil, sys
from spectro_hf.cli.main import main
import spectro_hf.training.resuming as resuming
resuming.LEAST_SECONDS_BETWEEN_SAVES = 0
owner, name, calls = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], [int(sys.argv[3])]
original = getattr(owner, name)
def dying(*args, **kwargs):
    calls[0] -= 1
    if not calls[0]: os.kill(os.getpid(), 9)
    return original(*args, **kwargs)
setattr(owner, name, dying)
main(sys.argv[4:])
"""


def test_killed_in_features_training_and_saving_it_ends_as_an_unbroken_run(trained, cli, tmp_path):
    train = ("train", "--config", trained("vit") / "training_config.yaml", "--output_dir", tmp_path / "o")
    train += ("--cache_dir", tmp_path / "cache")
    for place in (
        ("spectro_hf.data.features.cache", "examine", 30),
        ("spectro_hf.training.trainer:ExperimentTrainer", "compute_loss", 25),
        ("spectro_hf.runs.outputs", "write_card", 1),
    ):
        assert run_python("-c", KILLER, *place, *train, check=False).returncode == -signal.SIGKILL
    assert "other seed" in cli(*train, "--seed", 5, code=2).err
    assert "Resuming from" in cli(*train).err
    for name in ("model.safetensors", "predictions.csv"):
        assert (tmp_path / "o" / name).read_bytes() == (trained("vit") / name).read_bytes()


@pytest.mark.parametrize("flags", [("--balance_classes",), ("--early_stopping_patience", 3, "--validation_size", 0.3)])
def test_resuming_within_an_epoch_keeps_the_order_and_the_patience(
    backbones, tones, cli, tmp_path, monkeypatch, caplog, flags
):
    train = ("train", "--model", backbones["resnet"], "--dataset", tones, *QUICK, *flags)
    train += ("--per_device_train_batch_size", 3, "--gradient_accumulation_steps", 2, "--output_dir")
    cli(*train, tmp_path / "whole")
    step = SpectroTrainer.training_step

    def interrupted(trainer, *more):
        if trainer.state.global_step == 13:
            raise KeyboardInterrupt
        return step(trainer, *more)

    with monkeypatch.context() as patch:
        patch.setattr("spectro_hf.training.resuming.LEAST_SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(SpectroTrainer, "training_step", interrupted)
        assert "same command" in cli(*train, tmp_path / "broken", code=130).err
    assert "unfinished run" in cli("predict", tmp_path / "broken", tones, code=2).err
    for clock in (tmp_path / "broken").glob("checkpoint-*/seconds_trained.json"):
        clock.write_text(str(read_json(clock) + 1000))
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", [caplog.handler])
    assert "Resuming from" in cli(*train, tmp_path / "broken").err and "do not match" not in caplog.text
    assert "logging_steps" not in (tmp_path / "broken" / "training_config.yaml").read_text()
    assert read_json(tmp_path / "broken" / "metrics.json")["train_seconds"] > 1000
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "broken")}) == 1


def test_a_full_disk_leaves_the_last_model_whole(trained, cli, tmp_path):
    train = (
        "train",
        "--config",
        trained("resnet") / "training_config.yaml",
        "--max_steps",
        1,
        "--output_dir",
        tmp_path,
    )
    cli(*train)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        done = cli(*train, "--seed", 3, "--overwrite_output_dir", code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "The disk is full" in done.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_two_processes_featurise_and_count_each_clip_once(backbones, tones, cli, tmp_path):
    (script := tmp_path / "counted.py").write_text(
        "import sys, spectro_hf.data.features.cache as cache, spectro_hf.cli.main as cli\n"
        "original, cache.MOST_SHARD_CLIPS = cache.examine, 5\n"
        f"seen = open(r'{tmp_path}/seen', 'a', buffering=1)\n"
        "cache.examine = lambda row, *more: seen.write(row['audio'] + chr(10)) and original(row, *more)\n"
        "cli.main(sys.argv[1:])"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ("-m", "torch.distributed.run", "--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", port)
    flags = ("--dataset", tones, "--output_dir", tmp_path / "o", "--cache_dir", tmp_path / "cache", *QUICK)
    flags += ("--per_device_eval_batch_size", 5, "--per_device_train_batch_size", 8, "--balance_classes")
    done = run_python(
        *launch, script, "train", "--model", backbones["resnet"], *flags, env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    seen = (tmp_path / "seen").read_text().splitlines()
    assert len(seen) == len(set(seen)) == 36 and done.stdout.count("precision") == 1
    metrics, table = read_json(tmp_path / "o" / "metrics.json"), pd.read_csv(tmp_path / "o" / "predictions.csv")
    assert metrics["n_test"] == table["file"].nunique() == len(table) == 36 - metrics["n_train"]
    assert metrics["accuracy"] > 0.8 and metrics["processes"] == 2
    cli("evaluate", tmp_path / "o", "--dataset", tones, "--output_dir", tmp_path / "alone")
    alone = pd.read_csv(tmp_path / "alone" / "predictions.csv").set_index("file").loc[table["file"]]
    assert np.allclose(alone["score_low"], table["score_low"], atol=1e-5)


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "BLOCK_ROWS", 2)
    for shard in range(10):
        rows = [
            {
                "audio": {"bytes": wav_bytes(tone(hertz, seed=shard * 9 + take)), "path": f"{label}{shard}{take}.wav"},
                "label": label,
            }
            for take in range(2)
            for label, hertz in PITCHES.items()
        ]
        Dataset.from_list(rows).to_parquet(tmp_path / "shards" / f"{shard}.parquet")
    return tmp_path / "shards"


def test_streaming_trains_with_no_cache_and_scores_as_the_cache_does(backbones, sharded, cli, tmp_path):
    flags = ("--dataset", sharded, "--cache_dir", tmp_path / "cache")
    cli("train", "--model", backbones["resnet"], "--streaming", "--output_dir", tmp_path / "o", *flags, *QUICK)
    assert read_json(tmp_path / "o" / "metrics.json")["accuracy"] == 1 and not (tmp_path / "cache").exists()
    cli("evaluate", tmp_path / "o", "--output_dir", tmp_path / "cached", *flags)
    streamed, cached = (pd.read_csv(tmp_path / name / "predictions.csv").set_index("file") for name in ("o", "cached"))
    assert np.allclose(streamed["score_low"], cached["score_low"][streamed.index], atol=1e-5)


def test_a_streamed_epoch_is_shuffled_and_opens_each_shard_once(sharded, monkeypatch):
    clips = stream_clips(sharded, DataOptions())
    opened, blocks = [], shards.Shard.blocks
    monkeypatch.setattr(shards.Shard, "blocks", lambda shard: opened.append(shard) or blocks(shard))
    order = list(EpochSampler(clips, balanced=False, seed=0))
    assert [row["audio"]["path"] for row in clips.audio.rows(order)] == list(clips.table["file"].iloc[order])
    assert len(opened) == 10 and sorted(order) == list(range(60)) != order
