"""Learning a task that needs both the frequencies and their order in time."""

import numpy as np
import pytest
import torch

from spectro_hf import SpectroTrainer
from spectro_hf.training.cropping import Cropper

from .helpers import RATE, write
from .test_training import arguments


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """Rising and falling sweeps in two bands, at random times, lengths and levels in noise. Chance is 25%."""
    folder, random = tmp_path_factory.mktemp("sweeps"), np.random.default_rng(0)
    for name, edges in {
        "low-up": (300, 1000),
        "low-down": (1000, 300),
        "up": (1300, 3400),
        "down": (3400, 1300),
    }.items():
        for number in range(50):
            hertz = np.geomspace(*edges, round(random.uniform(0.15, 0.25) * RATE)) * random.uniform(0.9, 1.1)
            samples = random.normal(0, random.uniform(0.003, 0.02), RATE // 2)
            start = random.integers(len(samples) - len(hertz))
            samples[start : start + len(hertz)] += np.sin(2 * np.pi * hertz.cumsum() / RATE) * random.uniform(0.1, 0.4)
            write(folder / name / f"{number}.wav", samples)
    return folder


def accuracy(model, dataset, folder, **settings):
    args = arguments(folder, test_size=0.3, group_column="none", max_steps=200, **settings)
    trainer = SpectroTrainer(model, args, dataset=dataset)
    trainer.train()
    assert trainer.results.metrics["n_test"] > 45
    return trainer.results.metrics["accuracy"]


@pytest.mark.parametrize("name", ["resnet", "vit", "ast"])
def test_each_kind_of_model_learns_it_with_its_default_augmentation(backbones, sweeps, tmp_path, name):
    own_features = {"n_mels": None, "num_frames": None} if name == "ast" else {}
    assert accuracy(backbones[name], sweeps, tmp_path, frozen_share=0, **own_features) > 0.85


def test_it_is_not_learnt_when_augmentation_scrambles_time(backbones, sweeps, tmp_path, monkeypatch):
    monkeypatch.setattr(Cropper, "_positions", lambda self, starts, _: starts[:, None] + torch.randperm(self.width))
    assert accuracy(backbones["resnet"], sweeps, tmp_path, frozen_share=0) < 0.7
