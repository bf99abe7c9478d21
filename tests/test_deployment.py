"""export, explain and embed."""

import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

from spectro_hf import SoundClassifier, export_onnx

from .helpers import PITCHES, RATE, ROOT, run_python, tone, write
from .test_detection import scene, spans

CLIPS = [
    tone(300),
    np.ones(1, np.float32),
    np.pad(tone(1000, 0.1), 3000),
    np.pad(tone(2800, 0.6), (101, 9000)),
    np.zeros(9000, np.float32),
    np.concatenate([tone(300, 1) / 2, tone(2800, 2)]),
]


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    root = tmp_path_factory.mktemp("exported")

    def get(name):
        if not (root / name).exists():
            export_onnx(trained(name), root / name)
        return root / name

    return get


@pytest.mark.parametrize("name", ["resnet", "vit", "multi-label"])
def test_onnxruntime_alone_gives_the_checkpoints_scores_from_samples(trained, exported, name):
    session, classifier = (
        onnxruntime.InferenceSession(exported(name) / "model.onnx"),
        SoundClassifier.from_pretrained(trained(name)),
    )
    for clip in CLIPS:
        scores = classifier.predict(clip, RATE)["scores"]
        assert session.run(None, {"samples": clip})[0] == pytest.approx(
            [scores[label] for label in classifier.labels], abs=3e-3
        )
    assert spans(SoundClassifier.from_pretrained(exported(name)).detect(scene(), RATE)) == spans(
        classifier.detect(scene(), RATE)
    )
    assert str(ROOT).encode() not in (exported(name) / "model.onnx").read_bytes()


@pytest.mark.parametrize("channels", ["deltas", "windows"])
def test_other_channels_export_too(train_resnet, tones, tmp_path, channels):
    train_resnet(tmp_path / "m", "--channels", channels)
    assert export_onnx(tmp_path / "m", tmp_path / "o", dataset=tones)["largest_difference"] < 3e-3


@pytest.mark.parametrize("origin", ["0.1.0", "band-limited"])
def test_looped_and_levelled_features_export_too(released, trained, tmp_path, origin):
    if origin == "0.1.0":
        model = released(origin)[0] / "resnet"
    else:
        settings = (model := shutil.copytree(trained("resnet"), tmp_path / "m")) / "preprocessor_config.json"
        settings.write_text(json.dumps({**json.loads(settings.read_text()), "band_limited": True, "level_db": -30.0}))
    export_onnx(model, tmp_path / "o")
    ours, theirs = (SoundClassifier.from_pretrained(folder).engine for folder in (model, tmp_path / "o"))
    clips = [(clip, RATE) for clip in CLIPS]
    assert ours.score_clips(clips) == pytest.approx(theirs.score_clips(clips), abs=3e-3)
    assert theirs.facts.loop == (origin == "0.1.0")


@pytest.mark.parametrize(("name", "with_dataset"), [("resnet", True), ("resnet", False), ("vit", False)])
def test_int8_keeps_the_answers(trained, tones, cli, tmp_path, name, with_dataset):
    done = cli("export", trained(name), "--output_dir", tmp_path, "--int8", *["--dataset", tones] * with_dataset)
    assert ("real clips" if with_dataset else "synthetic clips") in done.out
    assert b"Quantize" in (tmp_path / "model.onnx").read_bytes()
    results = SoundClassifier.from_pretrained(tmp_path).predict([tone(hertz) for hertz in PITCHES.values()], RATE)
    assert [result["label"] for result in results] == list(PITCHES)
    assert "--overwrite_output_dir" in cli("export", trained(name), "--output_dir", tmp_path, code=2).err


def test_an_export_serves_the_commands_without_torch(exported, tmp_path):
    code = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["datasets"] = None
from spectro_hf.cli.main import main
main(["detect", *sys.argv[1:]])
main(["listen", sys.argv[1], "--stdin", "--sampling_rate", "8000"])
main(["predict", *sys.argv[1:], "--json"])"""
    lines = run_python(
        "-c", code, exported("resnet"), write(tmp_path / "a.wav", tone(300)), input="\0" * 900
    ).stdout.splitlines()
    assert ",low," in lines[1] and json.loads(lines[2])["labels"] == [] and json.loads(lines[-1])["label"] == "low"


@pytest.mark.parametrize("name", ["resnet", "vit", "multi-label"])
def test_each_class_lights_up_its_own_tone(trained, name):
    """Two equally loud tones, so a map that only followed loudness would fail."""
    samples = tone(0, 0.4)
    planted = {"low": 0.05, "high": 0.25}
    for label, start in planted.items():
        # Faded, since a cut-off tone clicks, and a click has high frequencies of its own.
        samples[round(start * RATE) :][:800] += tone(PITCHES[label], 0.1) * np.sqrt(np.hanning(800))
    classifier = SoundClassifier.from_pretrained(trained(name))
    for label, start in planted.items():
        found = classifier.explain(np.pad(samples, (RATE, 0)), RATE, label=label)
        band, frame = np.unravel_index(found.relevance.argmax(), found.relevance.shape)
        assert found.frequencies[band] == pytest.approx(PITCHES[label], rel=0.25)
        assert np.linspace(*found.seconds, found.relevance.shape[1])[frame] == pytest.approx(1.05 + start, abs=0.07)


@pytest.mark.parametrize("name", ["resnet", "vit", "ast"])
def test_explain_draws_relevance_and_feature_maps(trained, tones, cli, tmp_path, name):
    explain = ("explain", trained(name), tones / "low" / "0.wav", "--output", tmp_path / "a.png", "--overwrite")
    for flags in ([], ["--layer", 1]):
        cli(*explain, *flags)
        assert np.ptp(np.asarray(Image.open(tmp_path / "a.png").convert("RGB")), axis=2).max() > 100  # It has colour.
    assert "--layer must be" in cli(*explain, "--layer", 99, code=2).err
    assert "low, middle" in cli(*explain, "--label", "owl", code=2).err


def test_embed_stores_vectors_and_finds_like_clips(trained, exported, tones, cli, tmp_path):
    index, query = tmp_path / "e.parquet", write(tmp_path / "q.wav", tone(2800, seed=99))
    cli("embed", trained("resnet"), tones, "--output", index)
    table, classifier = pd.read_parquet(index), SoundClassifier.from_pretrained(trained("resnet"))
    assert len(table) == 36 and np.allclose(table["embedding"][0], classifier.embed(table["file"][0]), atol=1e-5)
    assert classifier.find_similar(query, index, top_k=8)["file"].str.contains("/high/").all()
    assert cli("embed", trained("resnet"), query, "--search", index, "--top_k", 3).out.count("/high/") == 3
    assert "not made with this model" in cli("embed", trained("vit"), query, "--search", index, code=2).err
    assert "is an ONNX export" in cli("embed", exported("resnet"), query, "--search", index, code=2).err

    cli(
        "embed",
        trained("resnet"),
        write(tmp_path / "long.wav", scene()),
        "--output",
        index,
        "--overwrite",
        "--per_window",
    )
    assert pd.read_parquet(index)["end"].max() == 11
    best = classifier.find_similar(tone(1000), index, RATE).iloc[0]
    assert 5 < best["start"] < best["end"] < 8
