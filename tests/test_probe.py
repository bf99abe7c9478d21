"""`--recipe probe`: the ridge head against scikit-learn's, its cache, and its checkpoint in every command."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

from spectro_hf import SoundClassifier, SoundEmbedder, SpectroError, export_onnx
from spectro_hf.frontends.sample_frames import SampleFrontEnd
from spectro_hf.inference import summary_cache
from spectro_hf.models.recipe import PROBE_MODELS
from spectro_hf.reports.card import with_model_id
from spectro_hf.tasks.task import SINGLE_LABEL
from spectro_hf.training import ridge

from .helpers import PITCHES, RATE, read_json, run_without_library, tone, write, write_classes


def examples(rows=120, signal=1.0):
    """Two encoders, of which only the first knows the class. Clips of one source are alike, and share a class."""
    random = np.random.default_rng(0)
    sources = np.sort(random.integers(rows // 3, size=rows))
    classes = sources % 3
    values = random.normal(size=(rows, 80)) + random.normal(size=(rows, 80))[sources] + 5
    values[:, :40] += signal * random.normal(size=(3, 40))[classes]
    values, weights = torch.tensor(values).float(), torch.tensor(random.uniform(0.5, 2, rows)).float()
    return ridge.Examples(
        lambda at: values[at], [[20, 20], [40]], torch.eye(3)[classes], weights, sources, SINGLE_LABEL
    )


@pytest.mark.parametrize("exact_rows", [1000, 100])
def test_the_head_and_its_held_out_scores_are_those_of_refitting(exact_rows, monkeypatch):
    monkeypatch.setattr(ridge, "EXACT_ROWS", exact_rows)
    given = examples()
    head = ridge.fit_ridge(given, seed=0)
    values = (given.read(np.arange(120)) - head.mean) * head.scale

    def predicted(training):
        reference = Ridge(head.penalty).fit(values[training], given.targets[training], given.weights[training])
        return reference.predict(values)

    left_out = given.sources if exact_rows > 120 else np.unique(given.sources, return_inverse=True)[1] % ridge.FOLDS
    held_out = sum(predicted(left_out != each) * (left_out == each)[:, None] for each in np.unique(left_out))
    expected = np.concatenate([predicted(np.arange(120)), held_out]).ravel()
    logits = torch.cat([values @ head.weight.T + head.bias, head.held_out_logits]).numpy().ravel()
    assert np.polyval(np.polyfit(logits, expected, 1), logits) == pytest.approx(expected, abs=5e-3)
    assert head.encoder_weights[0] > 0.75


def test_with_nothing_to_learn_the_held_out_scores_are_at_chance():
    given = examples(300, signal=0)
    logits = ridge.fit_ridge(given, seed=0).held_out_logits
    assert 0.2 < (logits.argmax(1) == given.targets.argmax(1)).float().mean() < 0.45
    assert logits.softmax(1).amax(1).mean() < 0.5


@pytest.fixture
def probe(cli, backbones, tmp_path):
    def run(command, dataset, name, *flags, code=0):
        places = ("--dataset", dataset, "--output_dir", tmp_path / name, "--cache_dir", tmp_path / "cache")
        done = cli(command, "--recipe", "probe", "--model", backbones["probe"], *places, *flags, code=code)
        return done.err if code else read_json(tmp_path / name / "metrics.json")

    return run


def test_each_clip_is_embedded_once_whatever_the_folds_labels_or_damage(probe, tones, tmp_path, monkeypatch):
    embedded, embed = [], summary_cache._embed
    monkeypatch.setattr(summary_cache, "_embed", lambda *given: embedded.extend(given[1]) or embed(*given))
    shutil.copytree(tones, clips := tmp_path / "clips")
    assert probe("cv", clips, "cv", "--folds", 2)["mean"]["accuracy"] == 1 and len(embedded) == 2 * 36
    write_classes(clips, {"new": 1800}, each=4)
    probe("train", clips, "more", "--test_size", 0, "--label_map", "low=middle")
    assert len(embedded) == 2 * 40
    assert SoundClassifier.from_pretrained(tmp_path / "more").predict(tone(1800), RATE)["label"] == "new"
    for shard in tmp_path.glob("cache/embeddings/*/*.npy"):
        shard.write_bytes(shard.read_bytes()[:200])
    assert probe("train", clips, "again")["accuracy"] == 1


def test_multi_label_thresholds_and_operating_points_cost_no_clip(probe, chords):
    metrics = probe("train", chords, "out", "--operating_point", "recall=0.9")
    assert metrics["n_validation"] == 0 and metrics["map"] > 0.95 and metrics["macro_f1"] > 0.8
    assert metrics["operating_point"]["validation"]["recall"] >= 0.9 and not metrics["operating_point"]["untuned"]


def test_one_clip_a_class_is_enough(probe, tmp_path):
    probe("train", write_classes(tmp_path / "one", each=1), "out", "--test_size", 0)
    classifier = SoundClassifier.from_pretrained(tmp_path / "out")
    assert [classifier.predict(tmp_path / "one" / label / "0.wav")["label"] for label in PITCHES] == list(PITCHES)


def test_flags_that_cannot_act_are_refused(probe, tones, trained):
    for flags in (("--learning_rate", 0.1), ("--max_steps", 3), ("--mixup_share", 0.5), ("--channels", "deltas")):
        assert flags[0] in probe("train", tones, "out", *flags, code=2)
    assert "svm has no pretrained" in probe("train", tones, "out", "--model", "svm", code=2)
    assert "--freeze_backbone" in probe("train", tones, "out", "--model", trained("resnet"), code=2)
    assert "at most 30 s" in probe("train", tones, "out", "--window_seconds", 40, code=2)


def test_its_settings_repeat_it_and_it_takes_a_new_head(trained, tones, cli, tmp_path):
    cli("train", "--config", trained("probe") / "training_config.yaml", "--output_dir", tmp_path / "again")
    assert (tmp_path / "again/predictions.csv").read_text() == (trained("probe") / "predictions.csv").read_text()
    flags = ("--recipe", "probe", "--dataset", tones, "--label_map", "low=middle", "--test_size", 0)
    cli("train", "--model", trained("probe"), *flags, "--output_dir", tmp_path / "head")
    assert SoundClassifier.from_pretrained(tmp_path / "head").predict(tone(300), RATE)["label"] == "middle"


def test_it_loads_without_the_library_and_survives_being_saved_again(trained, tones, tmp_path):
    row = pd.read_csv(trained("probe") / "predictions.csv").iloc[0]
    code = """
import json, soundfile, transformers as hf
folder, clip, again = sys.argv[1:]
hf.pipeline("audio-classification", model=folder, trust_remote_code=True).save_pretrained(again)
rows = hf.pipeline("audio-classification", model=again, trust_remote_code=True)(clip)
inputs = hf.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=True)(*soundfile.read(clip))
base, whole = (auto.from_pretrained(folder, trust_remote_code=True)(**inputs)[0][0]
               for auto in (hf.AutoModel, hf.AutoModelForAudioClassification))
print(json.dumps([{row["label"]: row["score"] for row in rows}, base.tolist(), whole.softmax(0).tolist()]))"""
    scores, embedding, from_auto = run_without_library(code, trained("probe"), clip := tones / row["file"], tmp_path)
    classifier = SoundClassifier.from_pretrained(trained("probe"))
    assert scores == pytest.approx(classifier.predict(clip)["scores"], abs=1e-4)
    assert from_auto == pytest.approx([row[f"score_{label}"] for label in classifier.labels], abs=1e-3)
    assert embedding == pytest.approx(classifier.embed(clip).tolist(), abs=1e-3)
    assert str(trained("probe").parents[1]) not in (trained("probe") / "config.json").read_text()


def test_it_exports_detects_and_explains(trained, tones, cli, tmp_path):
    assert export_onnx(trained("probe"), tmp_path / "onnx", dataset=tones)["largest_difference"] < 5e-3
    recording = np.concatenate([np.pad(tone(hertz, 0.8), RATE) for hertz in (300, 2800)])
    for folder in (tmp_path / "onnx", trained("probe")):
        classifier = SoundClassifier.from_pretrained(folder)
        assert {"low", "high"} <= set(classifier.detect(recording, RATE)["label"])
        assert len(classifier.predict(np.zeros(3), RATE)["scores"]) == 3
    clips = [np.zeros(RATE), recording, np.pad(tone(300), 3 * RATE)]
    exported = SoundClassifier.from_pretrained(tmp_path / "onnx")
    for clip in clips:
        assert exported.predict(clip, RATE)["scores"] == pytest.approx(
            classifier.predict(clip, RATE)["scores"], abs=5e-3
        )
    why = classifier.explain(tone(2800), RATE)
    assert why.label == "high" and 2300 < why.frequencies[why.relevance.sum(1).argmax()] < 3300
    cli("explain", folder, tones / "low" / "0.wav", "--layer", 0, "--output", tmp_path / "maps.png")
    cli("plot", tones / "low" / "0.wav", "--model", folder, "--output", tmp_path / "seen.png")


def test_an_export_that_fails_on_silence_is_not_kept(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(SampleFrontEnd, "loudness", lambda _, x: (x.flatten(1).square().mean(1) + 1e-14).sqrt())
    with pytest.raises(SpectroError, match="scores for silence"):
        export_onnx(trained("probe"), tmp_path / "onnx", int8=True)
    assert not (tmp_path / "onnx" / "model.onnx").exists()


@pytest.mark.parametrize("name", ["probe", "resnet"])
def test_the_cards_auto_classes_score_a_clip_with_pauses_as_predict_does(trained, tmp_path, name):
    clip = write(tmp_path / "clip.wav", np.concatenate([tone(2800), np.zeros(3 * RATE), tone(300) / 30]))
    snippet = re.findall(r"```python\n(.*?)```", (trained(name) / "README.md").read_text(), re.DOTALL)[-1]
    snippet = with_model_id(snippet, str(trained(name))).replace("clip.wav", str(clip))
    exec(snippet, found := {})
    scores = dict(zip(found["model"].config.id2label.values(), found["scores"].tolist()))
    assert scores == pytest.approx(SoundClassifier.from_pretrained(trained(name)).predict(clip)["scores"], abs=1e-4)


def test_a_recipe_given_as_a_model_is_named(cli, tones):
    assert "train --recipe probe" in cli("predict", "probe", tones, code=2).err


def test_level_and_faint_noise_do_not_move_its_scores(trained):
    classifier, clip = SoundClassifier.from_pretrained(trained("probe")), np.pad(tone(1000, 0.2), (0, 1600))
    faint = np.random.default_rng(0).normal(0, 1e-4, len(clip))
    plain, *others = (classifier.predict(each, RATE)["scores"] for each in (clip, clip / 30, clip + faint))
    assert others == [pytest.approx(plain, abs=0.02)] * 2


def test_embed_needs_no_training(backbones, tones, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(PROBE_MODELS, "probe", backbones["probe"])
    cli("embed", "probe", tones, "--output", index := tmp_path / "clips.parquet")
    found = SoundEmbedder.from_pretrained(backbones["probe"]).find_similar(tone(1000), index, RATE, top_k=5)
    assert found["file"].str.contains("middle").all()
    with pytest.raises(SpectroError, match="not made with this model"):
        SoundEmbedder.from_pretrained(backbones["whisper"]).find_similar(tone(1000), index, RATE)
