"""The metadata baseline, the warning when a model beats no baseline, and what is said of shared sources."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from spectro_hf.cli.printing import print_metrics
from spectro_hf.data.clips import Clips
from spectro_hf.data.splitting.splits import Split
from spectro_hf.evaluation.metadata_baseline import cross_validated_metadata_scores, metadata_scores
from spectro_hf.evaluation.results import Results
from spectro_hf.evaluation.significance import lead_over
from spectro_hf.reports.report import render
from spectro_hf.runs.folds import pooled

from .helpers import QUICK, read_json, tone, write


def clips_of(targets, **columns):
    """Clips with no audio, whose level is noise and whose other properties are equal unless given."""
    count, classes = len(targets), targets.shape[1] if targets.ndim == 2 else targets.max() + 1
    names = [f"clip {number}" for number in range(count)]
    table = {"file": names, "digest": names, "rate": 8000, "codec": "pcm", "channels": 1, "seconds": 1.0}
    table["level_db"] = np.random.default_rng(count).normal(-20, 5, count)
    return Clips(pd.DataFrame(table | columns), targets, [f"c{number}" for number in range(classes)], None)


def halves(clips):
    return [clips.select(places) for places in np.split(np.arange(len(clips)), 2)]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("rate", [44100, 48000]),
        ("codec", ["mp3", "pcm"]),
        ("channels", [1, 2]),
        ("seconds", [1.0, 1.02]),
        ("level_db", [-np.inf, -20]),
        ("unseen", [0, 1]),
    ],
)
def test_the_metadata_baseline_learns_each_property_and_nothing_else(column, values):
    targets = np.arange(400) % 2
    train, test = halves(clips_of(targets, **{column: np.array(values)[targets]}))
    scores = metadata_scores(train, test)
    expected = pytest.approx(0.5, abs=0.1) if column == "unseen" else 1
    assert (scores.argmax(1) == test.targets).mean() == expected and scores.sum(1) == pytest.approx(1)
    assert (metadata_scores(train, replace(test, targets=1 - test.targets)) == scores).all()


def test_it_takes_hundreds_of_classes_and_several_labels():
    targets = np.arange(4000) % 200
    train, test = halves(clips_of(targets, seconds=1.0 + targets))
    assert (metadata_scores(train, test).argmax(1) == test.targets).mean() > 0.95
    flags = np.c_[targets % 2, targets % 3 == 0].astype(bool)
    train, test = halves(clips_of(flags, rate=8000 + flags[:, 0], channels=1 + flags[:, 1]))
    assert ((metadata_scores(train, test) > 0.5) == test.targets).all()


def test_without_training_clips_it_never_learns_from_a_clips_own_source():
    source = np.arange(600) // 6
    targets, seconds = source % 2, np.random.default_rng(0).uniform(1, 9, 100)[source]
    apart, together = (clips_of(targets, seconds=seconds, **more) for more in ({}, {"group": source.astype(str)}))
    right = [(cross_validated_metadata_scores(clips).argmax(1) == targets).mean() for clips in (apart, together)]
    assert right[1] < 0.6 and right[0] > right[1] + 0.1
    assert cross_validated_metadata_scores(clips_of(targets, group="one")) is None


def test_the_lead_is_mcnemars_and_slices_of_one_source_count_once():
    random, targets = np.random.default_rng(0), np.arange(60) % 3
    ours, theirs = (np.eye(3)[np.where(random.random(60) < share, targets, (targets + 1) % 3)] for share in (0.8, 0.6))
    lead = lead_over(theirs, ours, clips_of(targets), "balanced_accuracy")
    right = [scores.argmax(1) == targets for scores in (ours, theirs)]
    wins, losses = (right[0] & ~right[1]).sum(), (right[1] & ~right[0]).sum()
    assert lead["lead"] / lead["standard_error"] == pytest.approx((wins - losses) / np.sqrt(wins + losses))
    each = [balanced_accuracy_score(targets, scores.argmax(1)) for scores in (ours, theirs)]
    assert lead["lead"] == pytest.approx(each[0] - each[1])
    slices = clips_of(targets.repeat(9), group=np.arange(60).repeat(9).astype(str))
    assert lead_over(theirs.repeat(9, 0), ours.repeat(9, 0), slices, "balanced_accuracy") == pytest.approx(lead)


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_guessing_rarely_counts_as_better_and_skill_does(metric):
    random, clips = np.random.default_rng(0), clips_of(np.arange(40) % 2)
    constant, guesses = np.full((40, 2), 0.5), random.dirichlet([1, 1], (200, 40))
    leads = [lead_over(constant, scores, clips, metric) for scores in guesses]
    assert np.mean([lead["better"] for lead in leads]) <= 0.05
    assert lead_over(constant, clips.flags * 1.0, clips, metric)["better"]
    if metric == "auc":
        assert leads[0]["lead"] == pytest.approx(roc_auc_score(clips.targets, guesses[0][:, 1]) - 0.5)


def test_a_perfect_score_on_four_clips_could_be_chance(capsys):
    clips = clips_of(np.arange(4) % 2)
    print_metrics(Results(clips, clips.flags * 1.0, facts={"split": "x"}).metrics)
    assert "1.000 against 0.500, a lead that could be chance" in capsys.readouterr().out.splitlines()[0]


@pytest.fixture(scope="module")
def by_channels(tmp_path_factory):
    """Tones that a model tells apart, in files whose channels give the class away."""
    folder = tmp_path_factory.mktemp("channels")
    for number in range(60):
        samples = tone((300, 2800)[number % 2], seed=number)
        write(folder / "ab"[number % 2] / f"{number}.wav", np.tile(samples[:, None], 1 + number % 2))
    return folder


def test_every_command_opens_with_the_warning(by_channels, backbones, cli, tmp_path):
    model, data, warning = backbones["resnet"], ("--dataset", by_channels), "is no better than the metadata baseline"
    commands = {
        "train": ("--model", model, "--max_steps", 15, *QUICK),
        "evaluate": (tmp_path / "train",),
        "cv": ("--model", model, "--folds", 2, "--max_steps", 15, *QUICK),
        "compare": ("--models", model, "--max_steps", 15, *QUICK),
    }
    for command, flags in commands.items():
        assert warning in cli(command, *flags, *data, "--output_dir", tmp_path / command).out.splitlines()[0]
        assert warning in (tmp_path / command / "report.html").read_text().partition("</h1>")[2].partition("</p>")[0]
    assert warning in (tmp_path / "train" / "README.md").read_text().partition("## Use")[0]
    trained, evaluated, cv = (read_json(tmp_path / name / "metrics.json") for name in ("train", "evaluate", "cv"))
    for metrics in (trained, evaluated, cv["pooled"], *cv["folds"]):
        assert metrics["metadata_baseline"]["accuracy"] == 1 and "metadata_baseline" in metrics["no_better_than"]
    assert (
        trained["no_better_than"] == ["metadata_baseline"] and "cross-validated" in evaluated["metadata_baseline_fit"]
    )
    assert pd.read_csv(tmp_path / "compare" / "leaderboard.csv")["metadata_baseline_accuracy"].tolist() == [1]


def test_a_model_that_hears_the_classes_gets_no_warning(trained, tones, cli):
    assert "no better" not in cli("evaluate", trained("resnet"), "--dataset", tones).out


@pytest.mark.parametrize(
    ("counts", "shown"),
    [((None, None), "unknown"), ((None, 0), "unknown"), ((0, 0), "0 of 40"), ((3, None), "3 of 40")],
)
def test_shared_sources_and_the_splits_cautions_are_pooled(counts, shown, capsys):
    parts, folds, caution = halves(clips_of(np.arange(40) % 2)), {}, "<b>c0</b> has a single source."
    for train, test, count in zip(parts, parts[::-1], counts):
        facts = {"test_sharing_source": count, "split_cautions": [caution]}
        split = Split(train=train, validation=train.select(np.arange(0)), test=test, description="")
        folds[len(folds)] = Results.on_test(split, test.flags * 1.0, None, facts)
    metrics = pooled(folds, "two folds").metrics
    print_metrics(metrics)
    page = render("report.html", metrics=metrics, task=test.task, confusion={"labels": []}, mistakes=[])
    for text in (capsys.readouterr().out, page):
        assert f"share a source with training: {shown}." in text and text.count("has a single source") == 1
        assert ("It is unknown which clips" in text) == (shown == "unknown")
    assert caution not in page
