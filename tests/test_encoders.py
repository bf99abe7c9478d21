"""Audio encoders as `--model`: their features against the stock extractors', and each way of training them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from transformers import AutoModelForImageClassification

from spectro_hf import SoundClassifier, SpectroTrainer
from spectro_hf.frontends.encoder_inputs import SamplesInput
from spectro_hf.frontends.joined_settings import WindowPlan
from spectro_hf.frontends.options import FeatureOptions
from spectro_hf.frontends.survey import ClipSurvey
from spectro_hf.models.modeling_readout import layer_maps
from spectro_hf.models.registry import open_family

from .helpers import PITCHES, read_json, tone
from .test_training import arguments

STOCK = {
    "whisper": (16_000, {"max_length": 16_000}),
    "wav2vec2": (16_000, {}),
    "ast": (16_000, {}),
    "clap": (48_000, {}),
}


@pytest.mark.parametrize("name", STOCK)
def test_an_encoders_input_is_the_stock_extractors(name, backbones):
    rate, options = STOCK[name]
    samples = tone(700, 1, rate=rate) + tone(0, 1, rate=rate) * 10
    stock = hf.AutoFeatureExtractor.from_pretrained(backbones[name])
    expected = stock(samples, sampling_rate=rate, return_tensors="pt", **options)[stock.model_input_names[0]]
    encoder_input = open_family(str(backbones[name]), as_readout=True).members[0].encoder_input(WindowPlan(None, 1, 1))
    if name == "whisper":
        encoder_input = replace(encoder_input, range_db=80)
    ours = encoder_input(torch.tensor(samples)[None], rate)
    torch.testing.assert_close(ours, expected[:, : ours.shape[1]].float(), atol=2e-3, rtol=1e-3)


def test_clap_is_the_stock_audio_tower_with_its_time_unfolded(backbones):
    family = open_family(str(backbones["clap"])).members[0]
    encoder_input = family.encoder_input(WindowPlan(None, 2, 1))
    net, stock = family.load_encoder(encoder_input), hf.ClapModel.from_pretrained(backbones["clap"]).audio_model
    sound = torch.tensor(tone(700, 2, rate=48_000))[None]
    inputs, late = (encoder_input(x, 48_000) for x in (sound, sound * (torch.arange(96_000) < 80_000)))
    torch.testing.assert_close(net(inputs).pooler_output, stock(inputs).pooler_output)
    first, second = (layer_maps(net, x, **family.encoder_layout(encoder_input))[0][0] for x in (inputs, late))
    changed = (first != second).any(0).all(0)
    assert changed[-8:].all() and not changed[:48].any()


def test_resampling_keeps_a_tone_and_speed_moves_it():
    samples = torch.tensor(np.sin(2 * np.pi * 12_000 * np.arange(44_100) / 44_100), dtype=torch.float32)[None]
    slowed, plain = (SamplesInput(rate=16_000, samples=16_000, speed=s, do_normalize=False) for s in (0.5, 1))
    expected = np.sin(2 * np.pi * 6000 * np.arange(16_000) / 16_000)
    assert slowed(samples, 44_100)[0, 100:].numpy() == pytest.approx(expected[100:], abs=2e-3)
    assert plain(samples, 44_100)[0, 100:-100].abs().max() < 1e-3


@pytest.mark.parametrize(("hertz", "rate", "speed"), [(40_000, 192_000, 1 / 8), (1000, 44_100, 1), (60, 1000, 4)])
def test_sound_outside_an_encoders_range_is_played_into_it(hertz, rate, speed, backbones):
    surveys = [ClipSurvey.of(tone(hertz, 2, rate=rate), rate)]
    front_end = open_family(backbones["probe"]).choose_front_end(surveys, FeatureOptions())
    assert [each.speed for each in front_end.encoder_inputs] == [speed, 1]


def test_a_fine_tuned_whisper_is_a_stock_checkpoint(trained):
    classify, ours = hf.pipeline("audio-classification", str(trained("whisper"))), trained("whisper")
    assert not list(ours.glob("modeling_*.py")) and classify.model.config.max_source_positions == 50
    for label, hertz in PITCHES.items():
        result = SoundClassifier.from_pretrained(ours).predict(clip := tone(hertz, rate=16_000), 16_000)
        assert result["label"] == label
        assert {row["label"]: row["score"] for row in classify(clip)} == pytest.approx(result["scores"], abs=5e-3)


def with_fitted_batch_norm(backbone, folder):
    """As in a pretrained net. Unfitted, a random net's activations vanish, and standardising magnifies each step."""
    net = AutoModelForImageClassification.from_pretrained(backbone)
    images = torch.randn(8, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.optim.swa_utils.update_bn([images], net)
    net.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "names", ["wav2vec2+resnet", "ast+vit", "clap+timm-vit+dinov2", "whisper+timm-resnet+timm-efficientnet"]
)
def test_any_encoders_can_be_joined_fine_tuned_and_loaded_again(names, backbones, tones, tmp_path, tmp_path_factory):
    folders = {name: backbones[name] for name in names.split("+")}
    for name in folders.keys() & {"timm-resnet", "timm-efficientnet"}:
        folders[name] = with_fitted_batch_norm(folders[name], tmp_path_factory.mktemp(name))
    model = "+".join(map(str, folders.values()))
    trainer = SpectroTrainer(model, arguments(tmp_path, max_steps=12, learning_rate=2e-5), dataset=tones)
    before = [
        torch.cat([each.detach().flatten() for each in net.parameters()]) for net in trainer.model.readout.members
    ]
    trainer.train()
    trainer.save_model()
    classifier = SoundClassifier.from_pretrained(tmp_path)
    for start, net in zip(before, classifier.torch_engine.model.readout.members):
        assert 0 < (torch.cat([each.flatten() for each in net.parameters()]) - start).abs().max() < 0.05
    scores = classifier.predict(tones / trainer.split.test.table["file"].iloc[0])["scores"]
    assert [scores[label] for label in classifier.labels] == pytest.approx(trainer.results.scores[0], abs=1e-3)
    assert trainer.results.metrics["accuracy"] == 1


@pytest.mark.parametrize(("name", "flags"), [("whisper", ()), ("wav2vec2", ("--max_steps", 20)), ("clap", ())])
def test_a_frozen_audio_encoder_is_read_at_every_layer(name, flags, backbones, tones, cli, tmp_path):
    cli("train", "--model", backbones[name], "--freeze_backbone", *flags, "--dataset", tones, "--output_dir", tmp_path)
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["accuracy"] == 1 and ("ridge" in metrics["weights"]) == (not flags)
    assert len(read_json(tmp_path / "config.json")["encoders"][0]["layers"]) == 3


def test_a_loaded_ast_trains_with_its_authors_recipe(backbones, tones, tmp_path, monkeypatch):
    """Its name is a Hub id, so its extractor is not in a folder of that name."""
    model = hf.ASTForAudioClassification.from_pretrained(backbones["ast"])
    model.name_or_path = "someone/ast"
    settings = read_json(backbones["ast"] / "preprocessor_config.json")
    monkeypatch.setattr("spectro_hf.runs.preparation.saved_settings", {"someone/ast": settings}.__getitem__)
    args = arguments(tmp_path, learning_rate=None, n_mels=None, num_frames=None)
    trainer = SpectroTrainer(model, args, dataset=tones)
    assert (trainer.args.learning_rate, trainer.args.patch_keep, trainer.args.frozen_share) == (1e-5, 1, 0)
    assert trainer.processing_class.n_mels == 36
