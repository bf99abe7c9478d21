from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from datasets import Value
from transformers import AutoModelForImageClassification, Trainer, TrainingArguments

from spectro_hf import SpectroError, SpectrogramFeatureExtractor, featurize, fit_feature_extractor, split_dataset
from spectro_hf.audio.decoding import read_audio
from spectro_hf.data.features import cache

from .helpers import tone, write, write_classes


def extractor(**settings):
    return SpectrogramFeatureExtractor(8000, 48, 80, 256, 512, **{"n_mels": 32, **settings})


@pytest.fixture
def computed(monkeypatch):
    """The clips that were really transformed, in shards small enough to tell apart."""
    calls, original = [], SpectrogramFeatureExtractor.prepare
    monkeypatch.setattr(SpectrogramFeatureExtractor, "prepare", lambda *given: calls.append(1) or original(*given))
    monkeypatch.setattr(cache, "USUAL_SHARD_CLIPS", 4)
    monkeypatch.setattr(cache, "MOST_SHARD_CLIPS", 8)

    def count(*arguments, **options):
        calls.clear()
        featurize(*arguments, **options)
        return len(calls)

    count.calls = calls
    return count


def test_rows_are_what_the_extractor_gives_and_one_half_precision_plane_is_stored(tones):
    features = featurize(tones, used := extractor())
    path = features.with_format(None)[5]["audio"]
    assert torch.equal(features[5]["pixel_values"], used(*read_audio(path))["pixel_values"][0])
    assert features.features["pixel_values"].feature == Value("float16")
    assert len(features.with_format(None)[5]["pixel_values"]) == 41 * 32


def test_the_cache_is_reused_until_a_file_a_setting_or_the_code_changes(tmp_path, computed, monkeypatch):
    clips = write_classes(tmp_path / "clips")
    assert [computed(clips, extractor()), computed(clips, extractor(channels="deltas"))] == [36, 0]
    write(clips / "low" / "3.wav", tone(1234))
    assert 1 <= computed(clips, extractor()) < 36
    assert computed(clips, extractor(f_min=99.0)) == 36
    monkeypatch.setattr(cache, "_library_code", lambda: "edited")
    assert computed(clips, extractor()) == 36


def test_a_damaged_shard_is_recomputed_and_two_runs_share_the_work(tmp_path, computed):
    clips = write_classes(tmp_path / "clips")
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: featurize(clips, extractor(), cache_dir=tmp_path / "cache"), range(2)))
    assert len(computed.calls) == 36 and torch.equal(runs[0][:]["pixel_values"], runs[1][:]["pixel_values"])
    next((tmp_path / "cache").glob("*.arrow")).write_bytes(b"half a file")
    assert 1 <= computed(clips, extractor(), cache_dir=tmp_path / "cache") <= 8


def test_unreadable_clips_are_listed_together_and_the_rest_is_kept(tmp_path, computed):
    clips = write_classes(tmp_path / "clips")
    (clips / "low" / "empty.wav").touch()
    (clips / "high" / "text.wav").write_text("not audio at all")
    write(clips / "high" / "nan.wav", np.full(9, np.nan), subtype="FLOAT")
    with pytest.raises(SpectroError, match=r"(?s)3 of 39.*nan.wav.*text.wav.*empty.wav.*--skip_unreadable"):
        featurize(clips, extractor())
    assert computed(clips, extractor(), skip_unreadable=True) == 0
    assert len(featurize(clips, extractor(), skip_unreadable=True)) == 36


def test_statistics_come_from_the_training_split_alone(tmp_path):
    write_classes(tmp_path / "train")
    for number in range(40):
        write(tmp_path / "test" / "low" / f"{number}.wav", np.random.default_rng(number).uniform(-1, 1, 3000))
    featurize(tmp_path, with_test := extractor())
    featurize(tmp_path / "train", alone := extractor())
    assert (with_test.mean, with_test.std, with_test.floor_db) == (alone.mean, alone.std, alone.floor_db)


def test_a_plain_trainer_learns_from_it(tones, backbones, tmp_path):
    splits = split_dataset(tones)
    features = featurize(splits, fit_feature_extractor(splits["train"], n_mels=32, num_frames=32))
    model = AutoModelForImageClassification.from_pretrained(
        backbones["resnet"], num_labels=3, ignore_mismatched_sizes=True
    )
    args = TrainingArguments(tmp_path, max_steps=60, learning_rate=5e-3, save_strategy="no", use_cpu=True)
    trainer = Trainer(model, args, train_dataset=features["train"])
    trainer.train()
    output = trainer.predict(features["test"])
    assert (output.predictions.argmax(1) == output.label_ids).all()
