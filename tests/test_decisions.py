"""Curves, the positive class, and an operating point in every way of predicting."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch
from sklearn import metrics as reference
from transformers import AutoFeatureExtractor, AutoModelForImageClassification, pipeline

from spectro_hf import SoundClassifier
from spectro_hf.apps.demo import build_app
from spectro_hf.cli.main import main
from spectro_hf.evaluation.operating_point import Target, fit_operating_point
from spectro_hf.evaluation.positive_class import PositiveClassOptions
from spectro_hf.evaluation.results import Results
from spectro_hf.evaluation.roc import Curve
from spectro_hf.reports import statements
from spectro_hf.tasks.task import SINGLE_LABEL

from .helpers import QUICK, RATE, read_json, tone, write
from .test_baselines import clips_of


def noisy_scores(truth, seed=0):
    """Rounded, so that there are ties."""
    return (1 / (1 + np.exp(-np.random.default_rng(seed).normal(truth * 2.0 - 1)))).round(2)


def recall_by_trying_every_threshold(scores, truth, fpr):
    return max((scores[truth] >= at).mean() for at in [*scores, 2] if (scores[~truth] >= at).mean() <= fpr)


def test_two_classes_get_auc_and_recall_at_fixed_false_positive_rates():
    truth = np.arange(500) < 100
    scores = noisy_scores(truth)
    results = Results(clips_of(np.where(truth, 0, 1)), np.c_[scores, 1 - scores], facts={"positive_class": "c0"})
    found, pairs = results.metrics, np.sign(scores[truth][:, None] - scores[~truth])
    assert found["auc"] == pytest.approx((pairs.mean() + 1) / 2) == found["roc"]["c0"]["auc"]
    for key, fpr in (("recall_at_1pct_fpr", 0.01), ("recall_at_5pct_fpr", 0.05)):
        assert 0 < found[key] == recall_by_trying_every_threshold(scores, truth, fpr)
    precision, recall, _ = reference.precision_recall_curve(truth, scores)
    assert results.curves["c0"].precision[1:] == pytest.approx(precision[-2::-1])
    assert results.curves["c0"].recall == pytest.approx(recall[::-1])


def test_a_rate_is_not_measured_on_too_few_negatives():
    truth = np.arange(120)[:, None] < [20, 21, 0]  # 100 negatives, 99, and no positives.
    scores = noisy_scores(truth)
    found = Results(clips_of(truth), scores, np.full(3, 0.5)).metrics
    assert list(found["roc"]) == ["c0", "c1"] and found["roc"]["c1"]["recall_at_1pct_fpr"] is None
    assert found["recall_at_1pct_fpr"] == recall_by_trying_every_threshold(scores[:, 0], truth[:, 0], 0.01)
    each = [recall_by_trying_every_threshold(scores[:, at], truth[:, at], 0.05) for at in (0, 1)]
    assert found["recall_at_5pct_fpr"] == pytest.approx(np.mean(each))
    assert "the 1 of 2 classes that have at least 100" in statements.roc_lines(found)[0]
    few = Results(clips_of(truth[:60]), scores[:60], np.full(3, 0.5)).metrics
    assert few["recall_at_1pct_fpr"] is None and "not measurable" in statements.roc_lines(few)[0]


@pytest.mark.parametrize(
    ("labels", "counts", "expected"),
    [
        (["alarm", "background"], [90, 10], "alarm"),
        (["drone", "nodrone"], [50, 50], "drone"),
        (["abnormal", "normal"], [50, 50], "abnormal"),
        (["no", "yes"], [10, 90], "yes"),
        (["nose", "owl"], [10, 90], "nose"),
        (["cat", "dog"], [49, 51], "dog"),
    ],
)
def test_the_default_positive_class(labels, counts, expected):
    assert PositiveClassOptions().positive_of(labels, np.array(counts), SINGLE_LABEL) == expected


@pytest.mark.parametrize(
    ("target", "threshold"),
    [
        ("fpr=0.1", 7.5),
        ("fpr=20%", 4.5),
        ("fpr=0.6", 3.5),  # Any threshold from 2 to 5 finds four of the five.
        ("recall=0.4", 7.5),
        ("recall=0.7", 4.5),
        ("recall=0.9", 0.5),
        ("precision=0.8", 4.5),
        ("precision=0.9", 7.5),
    ],
)
def test_the_threshold_for_a_target(target, threshold):
    curve = Curve.of(np.arange(9.0, -1, -1), np.array([1, 1, 0, 1, 1, 0, 0, 0, 1, 0], bool))
    assert Target.parse(target).threshold(curve) == (threshold, True)


def test_targets_that_validation_cannot_meet_measure_or_tune_are_said():
    truth = np.array([[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
    logits = np.tile([[3.0], [2], [1], [0]], 3)
    offsets, record = fit_operating_point(Target("precision", 0.9), logits, clips_of(truth), None)
    assert offsets[:2].tolist() == [0.5, 1.5]
    assert (record["too_few_clips"], record["unmet"], record["untuned"]) == (["c0", "c1"], ["c0"], ["c2"])
    assert len(statements.operating_point_cautions(record)) == 3


@pytest.fixture(scope="module")
def blurred(tmp_path_factory):
    """Two classes of tone. A fifth of the alarms sound like the rest, so a high recall needs a low threshold."""
    folder, rows = tmp_path_factory.mktemp("blurred"), []
    for number in range(90):
        is_alarm, name = number % 2 == 0, f"{number}.wav"
        write(folder / name, tone(2800 if is_alarm and number % 5 else 300, seed=number))
        rows.append([name, "alarm" if is_alarm else "other", number % 3 + 1])
    pd.DataFrame(rows, columns=["file", "label", "fold"]).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def tuned(blurred, backbones, tmp_path_factory):
    """A model's folder, a test clip whose label its operating point changes, and that clip's scores."""
    root = tmp_path_factory.mktemp("tuned")

    def get(name):
        if not (folder := root / name).exists():
            flags = ["--model", backbones[name], "--dataset", blurred, "--output_dir", folder, "--validation_fold", 2]
            flags += ["--operating_point", "recall=0.99", "--max_steps", 20, *QUICK[4 * (name == "ast") :]]
            main(["train", *map(str, flags)])
        offset = read_json(folder / "metrics.json")["operating_point"]["per_class"]["alarm"]["logit_offset"]
        table = pd.read_csv(folder / "predictions.csv")
        log_odds = np.log(table["score_alarm"] / table["score_other"])
        row = table.loc[log_odds[(log_odds > 0) & (log_odds + offset < 0)].idxmax()]
        return folder, blurred / row["file"], {"alarm": row["score_alarm"], "other": row["score_other"]}

    return get


def top(rows):
    return max(rows, key=lambda row: row["score"])["label"]


def test_the_operating_point_is_chosen_on_validation_and_recorded(tuned, blurred, cli, tmp_path):
    folder = tuned("resnet")[0]
    record = read_json(folder / "metrics.json")["operating_point"]
    assert record == read_json(folder / "config.json")["spectro_hf"]["operating_point"]
    assert record["validation"]["recall"] == 1 and record["too_few_clips"] == ["alarm"]
    classifier, table = SoundClassifier.from_pretrained(folder), pd.read_csv(blurred / "labels.csv")
    for part, fold in (("validation", 2), ("test", 3)):
        rows = table[table["fold"] == fold]
        said = np.array([one["label"] for one in classifier.predict([blurred / name for name in rows["file"]])])
        counts = [int((said[rows["label"] == label] == "alarm").sum()) for label in ("alarm", "other")]
        assert [record[part]["true_positives"], record[part]["false_positives"]] == counts
        line = f"({counts[0]} of 15), false-positive rate {counts[1] / 15:.3f}"
        assert all(line in (folder / name).read_text() for name in ("README.md", "report.html"))
    printed = cli("evaluate", folder, "--dataset", blurred, "--test_fold", 3, "--output_dir", tmp_path).out
    assert read_json(tmp_path / "metrics.json")["operating_point"] == record and line in printed
    assert "Positive class: alarm" in printed and 'class="roc"' in (tmp_path / "report.html").read_text()
    assert "Positive class: other" in cli("evaluate", folder, "--dataset", blurred, "--positive_class", "other").out


def test_every_way_of_predicting_honours_it(tuned, cli, tmp_path):
    folder, clip, scores = tuned("resnet")
    samples, classifier = soundfile.read(clip, dtype="float32")[0], SoundClassifier.from_pretrained(folder)
    assert json.loads(cli("predict", folder, clip, "--json").out)["label"] == "alarm"
    assert top(pipeline("audio-classification", model=str(folder), trust_remote_code=True)(str(clip))) == "alarm"
    handler = runpy.run_path(str(folder / "handler.py"))["EndpointHandler"](str(folder))
    assert top(handler({"inputs": clip.read_bytes()})) == "alarm"
    inputs = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=True)(samples, sampling_rate=RATE)
    model = AutoModelForImageClassification.from_pretrained(folder)
    assert model.config.id2label[model(**inputs).logits.mean(0).argmax().item()] == "alarm"
    assert build_app(folder).fns[0].fn(str(clip))[0] == pytest.approx(scores, abs=1e-4)

    def heard(model):
        live = {label for result in model.listen([samples], RATE, keep_up=False) for label in result["labels"]}
        return set(model.detect(clip)["label"]), live

    assert heard(classifier) == ({"alarm"}, {"alarm"})
    cli("export", folder, "--output_dir", tmp_path / "onnx")
    assert SoundClassifier.from_pretrained(tmp_path / "onnx").predict(clip)["label"] == "alarm"

    # With the shift undone, the same weights say otherwise.
    plain = SoundClassifier.from_pretrained(folder)
    with torch.no_grad():
        offset = plain.torch_engine.settings["operating_point"]["per_class"]["alarm"]["logit_offset"]
        plain.torch_engine.model.classifier[-1].bias[0] += offset
    assert plain.predict(clip)["label"] == "other" and heard(plain) == ({"other"}, {"other"})


def test_an_asts_stock_pipeline_honours_it(tuned):
    folder, clip, _ = tuned("ast")
    classify = pipeline("audio-classification", model=str(folder), trust_remote_code=False)
    assert top(classify(soxr.resample(soundfile.read(clip, dtype="float32")[0], RATE, 16_000))) == "alarm"


def test_multi_label_targets_hold_at_a_score_of_one_half(backbones, chords, cli, tmp_path):
    flags = ("--model", backbones["resnet"], "--dataset", chords, "--output_dir", tmp_path, "--max_steps", 3, *QUICK)
    cli("train", *flags, "--operating_point", "fpr=0.25", "--validation_size", 0.3)
    record, split = read_json(tmp_path / "metrics.json")["operating_point"], pd.read_csv(tmp_path / "split.csv")
    assert read_json(tmp_path / "config.json")["spectro_hf"]["thresholds"] == [0.5] * 3
    files = split["file"][split["split"] == "validation"].tolist()
    truth = pd.read_csv(chords / "labels.csv").set_index("file")["labels"].fillna("")[files]
    classify = pipeline("audio-classification", model=str(tmp_path), trust_remote_code=True)
    found = classify([str(chords / file) for file in files])
    scores = pd.DataFrame([{row["label"]: row["score"] for row in rows} for rows in found])
    for label, row in record["per_class"].items():
        has, column = truth.str.contains(label).to_numpy(), scores[label].to_numpy()
        assert (column[~has] >= 0.5).mean() == row["validation"]["fpr"] <= 0.25
        assert (column[has] >= 0.5).mean() == recall_by_trying_every_threshold(column, has, 0.25)
    shown = build_app(tmp_path).fns[0].fn(str(chords / files[0]))[3]
    assert set(shown.split(", ")) == (set(scores.columns[scores.iloc[0] >= 0.5]) or {"none"})


def test_cv_tunes_each_fold_of_a_classic_model_and_resumes(blurred, cli, tmp_path):
    cv = ("cv", "--model", "svm", "--dataset", blurred, "--output_dir", tmp_path, "--validation_size", 0.5)
    cli(*cv, "--operating_point", "recall=0.99")
    metrics, table = read_json(tmp_path / "metrics.json"), pd.read_csv(tmp_path / "predictions.csv")
    record, claimed = metrics["pooled"]["operating_point"], table["label"][table["prediction"] == "alarm"]
    assert [fold["operating_point"]["validation"]["recall"] for fold in metrics["folds"]] == [1, 1, 1]
    assert record["test"]["true_positives"] == (claimed == "alarm").sum() > 36  # The alarms that sound like one.
    assert record["test"]["false_positives"] == (claimed == "other").sum() > 10
    assert "training" not in cli(*cv, "--operating_point", "recall=0.99").err
    assert read_json(tmp_path / "metrics.json") == metrics
    assert "operating_point" in cli(*cv, "--operating_point", "recall=0.5", code=2).err


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("train", ["--operating_point", "fpr=0.01"], "--operating_point is for two classes"),
        ("cv", ["--operating_point", "fpr=0.01"], "--operating_point is for two classes"),
        ("compare", ["--positive_class", "low"], "--positive_class is for two classes"),
        ("train", ["--operating_point", "fpr=5"], "such as fpr=0.01"),
        ("train", ["--operating_point", "fpr=0.1", "--validation_size", 0], "Leave out --validation_size 0"),
        ("cv", ["--label_map", "high=", "--positive_class", "lo"], "Did you mean low?"),
    ],
)
def test_flags_that_cannot_act_are_refused_before_training(backbones, tones, cli, tmp_path, command, flags, message):
    model = ("--models" if command == "compare" else "--model", backbones["resnet"])
    assert message in cli(command, *model, "--dataset", tones, "--output_dir", tmp_path, *flags, *QUICK, code=2).err
    assert not list(tmp_path.rglob("*.safetensors"))
