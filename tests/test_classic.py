"""Representations, the classic models, compare and plot."""

import librosa
import numpy as np
import pandas as pd
import pytest
import scipy.fft
import torch
from PIL import Image

from spectro_hf import SoundClassifier, SpectroTrainer, SpectroTrainingArguments
from spectro_hf.frontends.log_mel_settings import choose_log_mel
from spectro_hf.frontends.options import FeatureOptions
from spectro_hf.frontends.summary import choose_summary
from spectro_hf.frontends.survey import ClipSurvey
from spectro_hf.models.classic import classic_models
from spectro_hf.models.shallow import Shallow
from spectro_hf.reports.pictures import PITCH_CLASSES, chroma, overview_figure
from spectro_hf.runs import cross_validation
from spectro_hf.runs.preparation import family_for, prepare_experiment

from .helpers import PITCHES, read_json, tone, write_classes

NEURAL = [name for name, kind in classic_models().items() if not issubclass(kind, Shallow)]
SMALL = (
    "--vocabulary_size",
    50,
    "--num_frames",
    30,
    "--n_mels",
    32,
    "--disable_tqdm",
    "--per_device_train_batch_size",
    8,
)
SURVEY = [ClipSurvey.of(tone(1000, 1), 8000)]


@pytest.mark.parametrize("representation", ["log-mel", "log-mel-delta", "mel", "linear", "cqt"])
def test_representations_put_a_tone_at_its_frequency_and_take_one_sample(representation):
    extractor = choose_log_mel(SURVEY, FeatureOptions(representation=representation))
    samples = np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000) / 9
    assert extractor.frequencies[extractor(samples)["pixel_values"][0, 0].mean(1).argmax()] == pytest.approx(
        1000, rel=0.03
    )
    assert extractor(np.ones(1))["pixel_values"].isfinite().all()


def test_mfcc_is_the_dct_of_log_mel():
    mfcc, log_mel = (choose_log_mel(SURVEY, FeatureOptions(representation=name)) for name in ("mfcc", "log-mel"))
    ours, plain = (extractor(tone(700))["pixel_values"][0, 0].numpy() * 20 - 60 for extractor in (mfcc, log_mel))
    assert np.allclose(ours, scipy.fft.dct(plain, axis=0, norm="ortho"), atol=0.02)


def test_the_summary_vector_holds_what_it_says():
    extractor = choose_summary(SURVEY, FeatureOptions())
    samples = librosa.tone(440, sr=8000, duration=1).astype(np.float32) / 2
    vector = extractor.encode(samples).flatten().float().numpy()
    assert len(vector) == 196 and extractor.frequencies[vector[:128].argmax()] == pytest.approx(440, rel=0.03)
    assert PITCH_CLASSES[vector[168:180].argmax()] == "A"
    assert vector[193:195] == pytest.approx([880 / 8000, 20 * np.log10(0.5 / 2**0.5)], rel=0.01)
    assert all(extractor.encode(clip).isfinite().all() for clip in (np.ones(1), np.zeros(500), tone(900, 0.01)))


@pytest.fixture(scope="module")
def compared(tmp_path_factory, tones):
    from spectro_hf.cli.main import main

    folder = tmp_path_factory.mktemp("compared")
    flags = ("--dataset", tones, "--output_dir", folder, "--max_steps", 70, "--learning_rate", 1e-2, *SMALL)
    main(["compare", *map(str, flags), "--models", *classic_models()])
    return folder


def test_all_eleven_learn_on_the_same_clips(compared):
    table = pd.read_csv(compared / "leaderboard.csv")
    assert table.columns[0] == "model" and len(table) == 11 and (table["accuracy"] > 0.7).all()
    assert (table[["parameters", "clips_per_second"]] > 0).all(axis=None)
    assert len({path.read_text() for path in compared.glob("*/fold-test/split.csv")}) == 1
    page = (compared / "report.html").read_text()
    assert page.count('<table class="matrix') == 11 and "Importance of each feature group" in page


@pytest.mark.parametrize("name", NEURAL)
def test_neural_ones_load_and_predict_what_evaluation_scored(compared, tones, name):
    folder = compared / name / "fold-test"
    table = pd.read_csv(folder / "predictions.csv")
    results = SoundClassifier.from_pretrained(folder).predict([tones / file for file in table["file"]])
    assert np.allclose([result["scores"]["low"] for result in results], table["score_low"], atol=2e-5)


def test_all_handle_multi_label_data(chords, cli, tmp_path):
    flags = ("--dataset", chords, "--output_dir", tmp_path, "--max_steps", 60, "--learning_rate", 3e-3, *SMALL)
    cli(
        "compare",
        *flags,
        "--models",
        *classic_models(),
        "--token_unit",
        "patches",
        "--token_convolution",
    )
    table = pd.read_csv(tmp_path / "leaderboard.csv")
    assert len(table) == 11 and "accuracy" not in table and (table["map"] > 0.8).all()


def test_a_failure_loses_nothing_and_a_rerun_skips_what_is_done(awkward_table, cli, tmp_path, monkeypatch):
    compare = ("compare", "--dataset", awkward_table, "--output_dir", tmp_path, "--models")
    assert "Did you mean knn" in cli(*compare, "knm", "svm", code=1).err
    table = pd.read_csv(tmp_path / "leaderboard.csv", index_col="model")
    assert table["accuracy_std"]["svm"] > 0 and "not a folder" in table["error"]["knm"]
    trained, original = [], cross_validation.fit
    monkeypatch.setattr(
        cross_validation, "fit", lambda experiment: trained.append(experiment.family.name) or original(experiment)
    )
    cli(*compare, "knn", "svm")
    assert {"knn", "svm"} < set(cli(*compare, "knn").out.split())
    assert trained == ["knn"] * 3 and "<script>" not in (tmp_path / "report.html").read_text()
    assert "--overwrite_output_dir" in cli(*compare, "svm", "--test_fold", 1, code=2).err
    assert (
        "pickle"
        in cli("train", "--model", "svm", "--dataset", awkward_table, "--output_dir", tmp_path / "o", code=2).err
    )


@pytest.mark.parametrize(
    ("name", "options", "fitted"),
    [
        ("svm", {}, lambda model: model.pipeline["scale"].mean_),
        ("svm", {"reduce": "pca"}, lambda model: model.pipeline["reduce"].components_),
        ("svm", {"reduce": "autoencoder"}, lambda model: model.pipeline["reduce"].net_.coefs_[0]),
        ("knn", {}, lambda model: [model.pipeline[-1].n_neighbors, *model.pipeline["scale"].scale_]),
        ("mlp", {}, lambda trainer: trainer.processing_class.mean),
        ("tokens-mean", {"vocabulary_size": 50}, lambda trainer: trainer.model.body[0].vocabulary),
    ],
)
def test_what_is_fitted_depends_on_the_training_clips_alone(tmp_path, name, options, fitted):
    def fit(run, train_first, test_pitches):
        write_classes(tmp_path / run / "train", first=train_first, each=5)
        write_classes(tmp_path / run / "test", test_pitches, first=50, each=5)
        args = SpectroTrainingArguments(str(tmp_path / "o"), model=name, **options)
        if not isinstance(model := family_for(args), Shallow):
            return np.array(fitted(SpectroTrainer(args=args, dataset=tmp_path / run)))
        model.fit(prepare_experiment(model, tmp_path / run, args).split, seed=0)
        return np.array(fitted(model))

    first = fit("a", 0, PITCHES)
    assert np.array_equal(first, fit("other-test", 0, {"low": 3500}))
    assert not np.array_equal(first, fit("other-train", 20, PITCHES))


def test_a_backbone_takes_another_representation(train_resnet, tmp_path):
    train_resnet(tmp_path, "--representation", "mfcc")
    assert read_json(tmp_path / "metrics.json")["accuracy"] > 0.8
    assert SoundClassifier.from_pretrained(tmp_path).torch_engine.front_end.representation == "mfcc"


def test_plot_has_true_axes(trained, tones, cli, tmp_path):
    samples = torch.sin(2 * torch.pi * 1000 * torch.arange(16_000) / 8000).numpy()
    axes = overview_figure(samples, 8000, choose_log_mel(SURVEY, FeatureOptions()), "").axes[1]
    ticks = {label.get_text(): place for label, place in zip(axes.get_yticklabels(), axes.get_yticks())}
    assert axes.images[0].get_array().mean(1).argmax() == pytest.approx(ticks["1k"], abs=1) and axes.get_xlim() == (
        0,
        2,
    )
    assert PITCH_CLASSES[chroma(samples, 8000).mean(0).argmax()] == "B"
    plot = ("plot", tones / "low" / "0.wav", "--output", tmp_path / "a.png")
    cli(*plot)
    assert "--overwrite" in cli(*plot, code=2).err
    cli(*plot, "--model", trained("vit"), "--overwrite")
    assert Image.open(tmp_path / "a.png").size == (1100, 440)
