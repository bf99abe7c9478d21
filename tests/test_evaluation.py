"""cv, evaluate and inspect."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from spectro_hf.training.trainer import ExperimentTrainer

from .helpers import QUICK, read_json, write_classes


def test_cv_finds_the_mislabelled_clip_and_resumes_at_the_unfinished_fold(
    backbones, awkward_table, cli, tmp_path, monkeypatch
):
    cv = ("cv", "--model", backbones["resnet"], "--dataset", awkward_table, *QUICK, "--output_dir")
    cli(*cv, tmp_path / "whole")
    metrics = read_json(tmp_path / "whole" / "metrics.json")
    accuracies = [fold["accuracy"] for fold in metrics["folds"]]
    assert len(accuracies) == 3 and metrics["mean"]["accuracy"] == pytest.approx(np.mean(accuracies))
    assert metrics["std"]["accuracy"] == pytest.approx(np.std(accuracies, ddof=1))
    assert sorted(pd.read_csv(tmp_path / "whole" / "predictions.csv")["file"]) == sorted(
        pd.read_csv(awkward_table)["file"]
    )
    assert pd.read_csv(tmp_path / "whole" / "suspects.csv")["file"][0] == "tones/low/2.wav"
    assert "<audio" in (tmp_path / "whole" / "report.html").read_text()

    started, train = [], ExperimentTrainer.train

    def killed_in_second_fold(trainer):
        started.append(trainer.args.output_dir[-1])
        if len(started) == 2:
            raise KeyboardInterrupt
        return train(trainer)

    monkeypatch.setattr(ExperimentTrainer, "train", killed_in_second_fold)
    cli(*cv, tmp_path / "broken", code=130)
    cli(*cv, tmp_path / "broken")
    assert started == ["1", "2", "2", "3"]
    assert (tmp_path / "broken" / "predictions.csv").read_text() == (tmp_path / "whole" / "predictions.csv").read_text()
    assert "--overwrite_output_dir" in cli(*cv, tmp_path / "whole", "--seed", 7, code=2).err


def test_cv_makes_folds_and_copes_with_a_class_that_most_lack(backbones, cli, tmp_path):
    write_classes(write_classes(tmp_path / "clips"), {"lonely": 1800}, each=1)
    flags = ("--dataset", tmp_path / "clips", "--output_dir", tmp_path / "o", "--folds", 2, "--max_steps", 3)
    cli("cv", "--model", backbones["resnet"], *flags, *QUICK)
    assert sorted(fold["n_test"] for fold in read_json(tmp_path / "o" / "metrics.json")["folds"]) == [18, 19]


def test_evaluate_matches_labels_by_name(trained, tones, cli, tmp_path):
    new = write_classes(tmp_path / "new", {"Middle": 1000, "low": 300}, first=90)
    cli("evaluate", trained("resnet"), "--dataset", new, "--output_dir", tmp_path / "o")
    metrics = read_json(tmp_path / "o" / "metrics.json")
    assert (metrics["accuracy"], metrics["n_test"], metrics["test_sharing_source"]) == (1, 24, None)
    assert 0.8 < metrics["accuracy_interval"][0] < 0.9
    assert "test clips share a source" in cli("evaluate", trained("resnet"), "--dataset", tones).out
    one_class = cli("evaluate", trained("resnet"), "--dataset", new, "--ignore_files", "Middle").out
    assert "All test clips are of one class, low" in one_class.splitlines()[0]
    write_classes(new, {"whistle": 2800}, each=2)
    assert "whistle" in cli("evaluate", trained("resnet"), "--dataset", new, code=2).err
    assert "24 test clips" in cli("evaluate", trained("resnet"), "--dataset", new, "--label_map", "whistle=").out


def test_evaluate_repeats_the_training_runs_figures(trained, awkward_table, cli, tmp_path):
    cli("evaluate", trained("awkward"), "--dataset", awkward_table, "--test_fold", 3, "--output_dir", tmp_path)
    again, first = read_json(tmp_path / "metrics.json"), read_json(trained("awkward") / "metrics.json")
    assert all(again[key] == first[key] for key in ("accuracy", "macro_f1", "map", "per_class", "baseline"))


def test_inspect_shows_duplicates_and_unreadable_files(cli, tmp_path):
    shutil.copy(write_classes(tmp_path) / "low" / "1.wav", tmp_path / "high" / "copy.wav")
    (tmp_path / "low" / "bad.wav").touch()
    found = json.loads(cli("inspect", "--dataset", tmp_path, "--json").out)
    assert (found["clips"], found["labels"]) == (38, {"high": 13, "low": 13, "middle": 12})
    assert (found["duplicates"], found["rates"]) == ([["high/copy.wav", "low/1.wav"]], {"8000": 37})
    assert "low/bad.wav: the file is empty" in cli("inspect", "--dataset", tmp_path).out
