"""We delete or replace only what we wrote, and never an input."""

import shutil
import threading

import numpy as np
import pytest
from transformers import AutoModelForImageClassification

from spectro_hf import SpectroError, SpectroTrainer, SpectroTrainingArguments
from spectro_hf.output.folder import OutputFolder
from spectro_hf.output.record import RECORD_FILE

from .helpers import QUICK, read_json, run_python, tone, write

OVERWRITE = "--overwrite_output_dir"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def train(cli, backbones, tones):
    def run(folder, *flags, code=0, command="train", model=backbones["resnet"], dataset=tones):
        places = ("--model", model, "--dataset", dataset, "--output_dir", folder)
        return cli(command, *places, "--max_steps", 2, *QUICK, *flags, code=code)

    return run


@pytest.mark.parametrize("flags", [(), (OVERWRITE,)])
def test_the_starting_model_and_other_peoples_checkpoints_stay(train, backbones, tmp_path, flags):
    shutil.copytree(backbones["resnet"], tmp_path / "checkpoint-500")
    shutil.copytree(backbones["vit"], tmp_path / "checkpoint-7")
    before = contents(tmp_path)
    assert "starts from" in train(tmp_path, *flags, model=tmp_path / "checkpoint-500", code=2).err
    assert "checkpoint-7, checkpoint-500, which we did not write" in train(tmp_path, *flags, code=2).err
    assert contents(tmp_path) == before


def test_rotation_and_clearing_up_reach_only_our_checkpoint_files(train, tmp_path):
    (best := tmp_path / "checkpoint-best" / "weights.bin").parent.mkdir()
    best.write_text("mine")
    train(tmp_path, "--save_steps", 1, "--save_total_limit", 2, "--max_steps", 4)
    assert sorted(path.name for path in tmp_path.glob("checkpoint-*")) == [f"checkpoint-{n}" for n in (3, 4, "best")]
    assert "starts from" in train(tmp_path, OVERWRITE, model=tmp_path / "checkpoint-4", code=2).err
    (tmp_path / "checkpoint-4" / "notes.txt").write_text("mine")
    train(tmp_path, OVERWRITE)
    left = [name for name in contents(tmp_path) if name.startswith("checkpoint")]
    assert sorted(left) == ["checkpoint-4/notes.txt", "checkpoint-best/weights.bin"]


def test_the_users_files_are_refused_without_advising_the_flag(train, tones, tmp_path):
    rows = "".join(f"{path},{path.parent.name}\n" for path in tones.rglob("*.wav"))
    for name, text in {"split.csv": f"file,label\n{rows}", "README.md": "mine", "requirements.txt": "numpy"}.items():
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    for flags in ((), (OVERWRITE,)):
        assert "split.csv, which this run reads" in train(tmp_path, *flags, dataset=tmp_path / "split.csv", code=2).err
        error = train(tmp_path, *flags, code=2).err
        assert "requirements.txt, README.md, split.csv, which we did not write" in error and OVERWRITE not in error
    assert contents(tmp_path) == before


def test_our_own_files_are_kept_once_they_are_edited_or_read(train, cli, trained, tones, tmp_path):
    out = shutil.copytree(trained("resnet"), tmp_path / "out")
    before = contents(out)
    assert "this run reads" in train(out, OVERWRITE, model=out, code=2).err
    assert "this run reads" in train(out, OVERWRITE, dataset=out / "predictions.csv", code=2).err
    assert "this run reads" in cli("evaluate", out, "--dataset", tones, "--output_dir", out, OVERWRITE, code=2).err
    assert (
        "from `train`"
        in cli("evaluate", trained("vit"), "--dataset", tones, "--output_dir", out, OVERWRITE, code=2).err
    )
    with pytest.raises(SpectroError, match="this run reads"):
        loaded = AutoModelForImageClassification.from_pretrained(out)
        SpectroTrainer(loaded, SpectroTrainingArguments(str(out), overwrite_output_dir=True), dataset=tones)
    assert contents(out) == before
    (out / "README.md").write_bytes(before["README.md"] + b"My own notes.")
    assert "README.md, changed since we wrote it" in train(out, OVERWRITE, code=2).err


def test_overwriting_leaves_nothing_of_the_earlier_model(train, trained, tmp_path):
    out = shutil.copytree(trained("awkward"), tmp_path / "out")
    assert (out / "widget").is_dir()
    train(out, OVERWRITE)
    assert contents(out).keys() == contents(trained("resnet")).keys() and not (out / "widget").exists()


def test_a_file_that_appears_during_the_run_costs_neither_it_nor_the_model(tmp_path):
    folder = OutputFolder(tmp_path, "train", ["README.md"], last="README.md")
    with pytest.raises(SpectroError, match="This run's results are in"), folder, folder.staged() as stage:
        (stage / "README.md").write_text("ours")
        (tmp_path / "README.md").write_text("mine")
    assert sorted(contents(tmp_path).values()) == [b"mine", b"ours"]


def test_a_second_run_into_the_folder_is_refused_at_its_start(train, backbones, tones, cli, trained, tmp_path):
    args = SpectroTrainingArguments(str(tmp_path / "out"), max_steps=1, n_mels=32, num_frames=32)
    first = SpectroTrainer(backbones["resnet"], args, dataset=tones)
    clip = tones / "low" / "0.wav"
    done = run_python(
        "-m", "spectro_hf", "detect", trained("resnet"), clip, "--output_dir", args.output_dir, check=False
    )
    assert done.returncode == 2 and "Another run is writing" in done.stderr
    errors = []
    thread = threading.Thread(target=lambda: errors.append(train(args.output_dir, OVERWRITE, code=2).err))
    thread.start()
    thread.join()
    assert errors[0].startswith("error: Another run is writing")
    again = SpectroTrainer(backbones["resnet"], args, dataset=tones)  # A notebook's cell, run twice.
    again.train()
    again.save_model()
    with pytest.raises(SpectroError, match="from an earlier run"):
        first.save_model()


def test_detect_keeps_peoples_tables_and_its_own_once_corrected(cli, trained, tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.wav", np.r_[tone(0, 1) / 3, tone(300, 1)])
    theirs = tmp_path / "b.Table.1.selections.txt"
    theirs.write_text("Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\n1\t1\t2\towl\n")
    flags = ("--format", "raven", "--output_dir", tmp_path, OVERWRITE)
    before = contents(tmp_path)
    assert f"{theirs.name}, which we did not write" in cli("detect", trained("resnet"), tmp_path, *flags, code=2).err
    assert contents(tmp_path) == before
    for _ in range(2):
        cli("detect", trained("resnet"), tmp_path / "a.wav", *flags)
    ours = tmp_path / "a.Table.1.selections.txt"
    ours.write_text(ours.read_text().replace("low", "wren"))
    assert "changed since" in cli("detect", trained("resnet"), tmp_path / "a.wav", *flags, code=2).err


def test_cv_notices_a_changed_model_and_drops_folds_that_it_no_longer_has(train, backbones, tmp_path):
    model, out = shutil.copytree(backbones["resnet"], tmp_path / "model"), tmp_path / "cv"
    train(out, "--folds", 3, command="cv", model=model)
    assert train(out, "--folds", 3, OVERWRITE, command="cv", model=model).err.count("already done") == 3
    changed = AutoModelForImageClassification.from_pretrained(model)
    next(changed.parameters()).data += 0.1
    changed.save_pretrained(model)
    assert "differs in: starting weights" in train(out, "--folds", 3, command="cv", model=model, code=2).err
    assert "already done" not in train(out, "--folds", 3, OVERWRITE, command="cv", model=model).err
    assert "this run reads" in train(out, "--folds", 3, OVERWRITE, command="cv", model=out / "fold-1", code=2).err
    train(out, "--folds", 2, OVERWRITE, command="cv", model=model)
    assert sorted(path.name for path in out.glob("fold-*")) == ["fold-1", "fold-2"]


@pytest.mark.parametrize("name", ["ensemble", "onnx", "cv", "compare", "evaluate", "detect", "soundscape"])
def test_folders_of_the_first_release_can_be_replaced(released, cli, monkeypatch, name):
    folder, record = released("0.1.0")
    monkeypatch.chdir(folder)
    command = record["commands"][name].split()
    command += ["--max_steps", 2] * (name == "ensemble")
    (folder / name / "notes.txt").write_text("mine")
    if name in ("cv", "compare"):
        assert "training" not in cli(*command).err.lower()
    else:
        assert OVERWRITE in cli(*command, code=2).err
    assert "already done" not in cli(*command, OVERWRITE).err
    assert (folder / name / RECORD_FILE).exists() and (folder / name / "notes.txt").read_text() == "mine"


def test_a_run_of_the_first_release_whose_split_has_moved_says_how_to_resume(released, cli, monkeypatch):
    folder, record = released("0.1.0")
    monkeypatch.chdir(folder)
    command = record["commands"]["unfinished"].split()
    (folder / "clips" / "takes.csv").write_text(
        "file,client_id\n" + "".join(f"low/{n}.wav,{n // 4}\n" for n in range(8)).replace(",0", ",a")
    )
    assert "--group_column none" in cli(*command, code=2).err
    assert "Resuming from" in cli(*command, "--group_column", "none").err


def test_a_run_that_the_first_release_left_unfinished_is_resumed(released, cli, monkeypatch):
    folder, record = released("0.1.0")
    monkeypatch.chdir(folder)
    assert "Resuming from" in cli(*record["commands"]["unfinished"].split()).err
    resumed, unbroken = (read_json(folder / name / "metrics.json") for name in ("unfinished", "resnet"))
    assert resumed["per_class"] == unbroken["per_class"] and not list(folder.glob("unfinished/checkpoint-*"))
    (folder / "vit" / "README.md").write_text("A card of my own.")
    assert "README.md, which we did not" in cli(*record["commands"]["vit"].split(), OVERWRITE, code=2).err
