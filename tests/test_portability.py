"""Checkpoints in a process that has neither spectro_hf nor ffmpeg."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard

from spectro_hf import SoundClassifier, SpectroError

from .helpers import ROOT, read_json, run_without_library, tone, write

REMOTE = ["resnet", "vit", "dinov2", "timm-vit", "timm-resnet", "multi-label", "awkward"]
STOCK = ["ast", "ast-from-vit", "wav2vec2"]


@pytest.fixture(scope="module")
def outside(trained, tones, tmp_path_factory):
    """For a model's name: what the other process found, and the library's own scores for its two clips."""
    root = tmp_path_factory.mktemp("outside")
    clips = [tones / "low" / "0.wav", write(root / "long.wav", np.concatenate([tone(300, 1), tone(2800, 3)]))]
    folders = [shutil.copytree(trained(name), root / trained(name).name).name for name in REMOTE + STOCK]
    found = run_without_library((ROOT / "tests" / "portable_checks.py").read_text(), *clips, tones, *folders, cwd=root)

    def get(name):
        results = SoundClassifier.from_pretrained(trained(name)).predict(clips)
        return found[f"{name}.v1"], *(pytest.approx(r["scores"], abs=3e-3 if name in STOCK else 1e-5) for r in results)

    get.evaluator = found["evaluator"]
    return get


@pytest.mark.parametrize("name", REMOTE)
def test_the_pipeline_gives_the_scores_of_predict(outside, name):
    found, short, long = outside(name)
    assert all(scores == short for scores in found["forms"] + found["saved_again"])
    assert found["batches"] == [[short, long, short]] * 2 and found["top_k"] == [1, 2, 3, 3]


@pytest.mark.parametrize("name", REMOTE)
def test_auto_classes_initialise_nothing(outside, name):
    found = outside(name)[0]
    assert found["missing"] == [] and found["embeddings"][0] == found["embeddings"][1]
    assert np.std(found["embeddings"][0]) > 0


@pytest.mark.parametrize("name", STOCK)
def test_audio_models_need_no_remote_code(outside, name):
    found, short, _ = outside(name)
    model = "Wav2Vec2ForSequenceClassification" if name == "wav2vec2" else "ASTForAudioClassification"
    assert found["classes"] == ["AudioClassificationPipeline", model, f"{model.partition('For')[0]}FeatureExtractor"]
    assert found["scores"] == short


def test_an_ast_is_as_long_as_the_clips(trained):
    assert read_json(trained("ast") / "config.json")["max_length"] < 50


@pytest.mark.parametrize("name", REMOTE + STOCK)
def test_the_endpoint_handler_and_the_cards_snippets(outside, name):
    found, short, _ = outside(name)
    assert found["handler"] == [short, short] and len(found["handler_raw"]) == 1
    assert isinstance(found["handler_path"], str) and found["snippets"] == (1 if name in STOCK else 2)


def test_the_evaluator_accepts_the_pipeline(outside):
    assert outside.evaluator == 1


def test_remote_code_is_the_librarys_own(trained):
    ours = (ROOT / "spectro_hf" / "frontends" / "feature_extraction_spectrogram.py").read_text()
    assert (trained("vit") / "feature_extraction_spectrogram.py").read_text() == ours.replace("..tasks.", ".").replace(
        "..e", ".e"
    )


def test_remote_code_needs_no_more_than_python_3_11(trained):
    files = [path for name in ("probe", "ensemble") for path in trained(name).glob("*.py")]
    # F821 finds an annotation that names a class before it exists, which only 3.14 allows.
    lint = ["ruff", "check", "--isolated", "--no-cache", "--target-version", "py311", "--select", "F821"]
    assert files and subprocess.run([sys.executable, "-m", *lint, *files]).returncode == 0


def test_a_later_format_and_pickled_weights_are_refused(trained, tmp_path):
    folder = shutil.copytree(trained("resnet"), tmp_path / "model")
    torch.save(SoundClassifier.from_pretrained(folder).torch_engine.model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(SpectroError, match="safetensors"):
        SoundClassifier.from_pretrained(folder)
    config = read_json(folder / "config.json")
    config["spectro_hf"]["format_version"] += 1
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(SpectroError, match="Upgrade"):
        SoundClassifier.from_pretrained(folder)


def test_the_card_has_the_hubs_metadata_and_the_runs_limits(trained):
    card, metrics = ModelCard.load(trained("awkward") / "README.md"), read_json(trained("awkward") / "metrics.json")
    assert (card.data.library_name, card.data.pipeline_tag) == ("transformers", "audio-classification")
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["accuracy"] == round(
        metrics["accuracy"], 4
    )
    assert card.data.license is None and card.data.base_model is None  # A local backbone has no public name.
    for expected in (
        "test on fold 3, train on folds 1, 2",
        "Rare classes",
        "above 4000 Hz",
        "| learning_rate | 0.003 |",
    ):
        assert expected in card.text
