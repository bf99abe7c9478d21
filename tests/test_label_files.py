"""Whatever in a folder could hold labels or a split is used, or the command stops and names it."""

import json
import shutil
import tarfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset, DatasetDict

from spectro_hf import SpectroError, inspect_dataset, load_audio_dataset
from spectro_hf.detection.events import SUFFIXES

from .helpers import QUICK, cuts_of, encode, labels_of, put, tone, touch, wav_bytes, write

PETS = {f"{label}/{label}{number}.wav": 1 for label in ("dog", "rain") for number in range(3)}


def sides(source, **options):
    dataset = load_audio_dataset(source, **options)
    return dict(zip(dataset["file"], dataset["split"]))


def test_a_table_at_the_root_with_secondary_labels(tmp_path, cli):
    touch(tmp_path, "train_audio/owl/1.ogg", "train_audio/wren/2.ogg", "test_soundscapes/night.ogg")
    table = "primary_label,secondary_labels,rating,filename\nowl,[],A,owl/1.ogg\nwren,['owl'],B,wren/2.ogg"
    others = {"taxonomy.csv": "code,order\nowl,x\nwren,y", "sample_submission.csv": "file,label\nnight.ogg,owl"}
    put(tmp_path, {"train_metadata.csv": table, **others})
    assert labels_of(tmp_path) == {"train_audio/owl/1.ogg": ["owl"], "train_audio/wren/2.ogg": ["wren", "owl"]}
    assert list(labels_of(tmp_path, multi_label=False).values()) == ["owl", "wren"]
    assert cli("inspect", "--dataset", tmp_path).out.splitlines()[2:7] == [
        "Files: train_metadata.csv (labels)",
        "Columns: filename (audio); primary_label, secondary_labels (label)",
        "Not used, audio with no label: test_soundscapes/night.ogg",
        "Not used, no labels of these clips: sample_submission.csv, taxonomy.csv",
        "Columns not used: rating",
    ]
    (tmp_path / "train_metadata.csv").unlink()
    with pytest.raises(SpectroError, match="taxonomy.csv may hold labels|no class folder"):
        load_audio_dataset(tmp_path)


def test_train_begins_by_saying_what_it_used(backbones, awkward_table, cli, tmp_path):
    flags = ("--dataset", awkward_table, "--output_dir", tmp_path, "--max_steps", 1, *QUICK)
    assert cli("train", "--model", backbones["resnet"], *flags).err.splitlines()[:2] == [
        "Files: awkward.csv (labels, fold)",
        "Columns: file (audio); label (label); fold (fold)",
    ]


def test_a_headerless_table_in_each_folder(tmp_path):
    for part in "ab":
        touch(tmp_path / f"training-{part}", f"{part}0001.wav", f"{part}0002.wav")
        put(tmp_path / f"training-{part}", {"REFERENCE.csv": f"{part}0001,1\n{part}0002,-1\n"})
    assert Counter(labels_of(tmp_path).values()) == {"1": 2, "-1": 2}


@pytest.mark.parametrize(
    "files",
    [
        {"x/key.tsv": "a.wav\tdog\nb.wav\tcat"},
        {"part1.csv": "file,label\na.wav,dog", "part2.csv": "Path;Class\nb.wav;cat"},
        {"one.csv": "file,label\na.wav,dog\nb.wav,cat", "copy.tsv": "file\tlabel\nb.wav\tcat"},
        {"truth.json": '{"a.wav": "dog", "b.wav": "cat"}'},
        {"truth.json": '{\n"dog": ["a.wav"], "cat": ["b.wav"]}'},
        {"examples.json": '{"a": {"label": "dog"}, "b": {"label": "cat"}}'},
        {"data.json": '{"data": [{"wav": "a.wav", "labels": "dog"}, {"wav": "b.wav", "labels": "cat"}]}'},
        {"utt2class.txt": "a.wav dog\nb.wav cat"},
        {"sounds/a.json": '{"label": "dog"}', "sounds/b.json": '{"label": "cat"}'},
    ],
)
def test_tables_under_any_name_and_in_any_place(tmp_path, files):
    put(tmp_path, {"sounds/a.wav": 1, "sounds/b.wav": 1, "README.txt": "a.wav\nb.wav", **files})
    assert labels_of(tmp_path) == {"sounds/a.wav": "dog", "sounds/b.wav": "cat"}


def test_parquet_beside_audio_and_audio_in_a_sibling_folder(tmp_path):
    put(tmp_path, {"set/wavs/a.wav": 1, "set/wavs/b.wav": 1, "set/csv/t.csv": "file,label\na.wav,dog\nb.wav,cat"})
    expected = {"wavs/a.wav": "dog", "wavs/b.wav": "cat"}
    assert labels_of(tmp_path / "set/csv/t.csv") == labels_of(tmp_path / "set/csv") == expected
    pd.read_csv(tmp_path / "set/csv/t.csv").to_parquet(tmp_path / "set/any.parquet")
    assert labels_of(tmp_path / "set", ignore_files=["csv"]) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"dog/dog0.txt": "0.2\t0.8\tbark"}, "dog/dog0.txt labels only 1 of its 6"),
        ({"labels.csv": "file,label\ndog0.wav,bark\nrain1.wav,storm"}, "labels.csv labels only 2 of its 6"),
        ({"notes.csv": "file,place\n" + "".join(f"{n},{'ab'[i % 2]}\n" for i, n in enumerate(PETS))}, "'place' may be"),
        ({"dog/dog0.txt": "bark"}, "dog/dog0.txt may hold labels"),
        ({"dog/dog0.eaf": "<ANNOTATION_DOCUMENT/>"}, "dog0.eaf may hold labels"),
        ({"key.xls": "?"}, "key.xls may hold labels"),
        ({"patients.csv": "patient,diagnosis\ndog,ill\nrain,healthy"}, "patients.csv may hold labels"),
        ({"chosen.txt": "dog/dog0.wav\nrain/rain0.wav"}, "chosen.txt lists some of the clips"),
    ],
)
def test_class_folders_are_neither_replaced_nor_taken_in_doubt(tmp_path, files, message):
    put(tmp_path, PETS | files)
    with pytest.raises(SpectroError, match=message):
        load_audio_dataset(tmp_path)
    expected = {name: name.partition("/")[0] for name in PETS}
    assert labels_of(tmp_path, label_column="folder_1") == labels_of(tmp_path, ignore_files=list(files)) == expected


def test_tables_that_disagree_are_named(tmp_path):
    put(tmp_path, {"a.wav": 1, "b.wav": 1, "old.csv": "file,label\na.wav,x\nb.wav,y", "new.csv": "file,class\na.wav,y"})
    with pytest.raises(SpectroError, match="old.csv and .*new.csv give a.wav different labels"):
        load_audio_dataset(tmp_path)
    assert labels_of(tmp_path, label_column="class") == {"a.wav": "y"}
    for options, message in [
        ({"ignore_files": ["new.csv", "gone"]}, "'gone' matches nothing"),
        ({"dataset_config": "x"}, "for a Hub"),
    ]:
        with pytest.raises(SpectroError, match=message):
            load_audio_dataset(tmp_path, **options)


@pytest.mark.parametrize(
    "files",
    [
        {"testing_list.txt": "dog/dog0.wav\nrain/rain0.wav", "validation_list.txt": "dog/dog1.wav"},
        {"lists/test.csv": "id\ndog0\nrain0", "lists/val.lst": "dog1.wav"},
        {"splits.json": '{"test": ["dog0.wav", "rain0.wav"], "dev": ["dog1.wav"]}'},
        {
            "who.csv": "file,fold\n"
            + "".join(f"{n},{s}\n" for n, s in zip(PETS, ["test", "val", "train", "test", "train", "train"]))
        },
    ],
)
def test_split_lists(tmp_path, files):
    put(tmp_path, PETS | files | {"_background_noise_/hiss.wav": 1})
    held = {"dog/dog0.wav": "test", "rain/rain0.wav": "test", "dog/dog1.wav": "validation"}
    assert sides(tmp_path) == dict.fromkeys(PETS, "train") | held


def test_splits_from_tables_and_folders_and_an_extra_one(tmp_path):
    put(tmp_path / "a", {"1.wav": 1, "2.wav": 1, "train.csv": "file,label\n1.wav,x", "test.csv": "file,label\n2.wav,y"})
    assert sides(tmp_path / "a") == {"1.wav": "train", "2.wav": "test"}
    put(tmp_path / "b", {"audio_train/1.wav": 1, "audio_test/2.wav": 1, "all.csv": "file,label\n1.wav,x\n2.wav,y"})
    assert sides(tmp_path / "b") == {"audio_train/1.wav": "train", "audio_test/2.wav": "test"}
    touch(tmp_path / "c", "train/x/1.wav", "test/y/1.wav", "extra/x/1.wav")
    assert inspect_dataset(tmp_path / "c")["unused"]["files"] == {"in the split 'extra'": ["extra/x/1.wav"]}
    part = Dataset.from_list([{"audio": {"bytes": wav_bytes(tone(500)), "path": "1.wav"}, "label": "x"}])
    assert load_audio_dataset(DatasetDict(train=part, test=part, other=part))["split"] == ["train", "test"]


def test_other_ways_to_say_the_split(tmp_path):
    for at, (first, second) in enumerate([("dev", "eval"), ("development", "evaluation"), ("train", "holdout")]):
        assert (
            list(sides(touch(tmp_path / str(at), f"{first}/x/1.wav", f"{second}/y/2.wav")).values()).count("test") == 1
        )
        assert sides(tmp_path / str(at))[f"{first}/x/1.wav"] == "train"
    put(tmp_path / "flag", {"1.wav": 1, "2.wav": 1, "t.csv": "file,label,is_test\n1.wav,x,False\n2.wav,y,True"})
    assert sides(tmp_path / "flag") == {"1.wav": "train", "2.wav": "test"}
    assert len(labels_of(touch(tmp_path / "kaggle", "train/x/1.wav", "train/y/1.wav", "test/1.wav"))) == 2
    lists = {
        f"setup/fold{fold}_{part}.txt": f"{at}.wav"
        for fold in (1, 2)
        for part, at in (("test", fold), ("train", 3 - fold))
    }
    put(tmp_path / "tut", {"1.wav": 1, "2.wav": 1, "meta.txt": "1.wav\tx\n2.wav\ty", **lists})
    assert load_audio_dataset(tmp_path / "tut")["fold"] == ["1", "2"]


def test_notes_and_models_beside_a_complete_table(released, tmp_path):
    others = {"meta/human.xlsx": "?", "meta/raters.csv": "file,heard\na.wav,y", "classes.json": '["x", "y"]'}
    root = put(tmp_path / "set", {"a.wav": 1, "meta/all.csv": "file,label\na.wav,x", **others})
    assert labels_of(root) == {"a.wav": "x"}
    assert {name for names in inspect_dataset(root)["unused"]["files"].values() for name in names} == set(others)
    with pytest.raises(SpectroError, match="human.xlsx is not an Excel"):
        load_audio_dataset(put(root, {"b.wav": 1}))
    release = released("0.1.0")[0]
    for name in ("unfinished", "cv", "resnet", "soundscape"):
        shutil.move(release / name, release / "clips" / name)
    assert Counter(labels_of(release / "clips").values()) == {"high": 8, "low": 8, "middle": 8}


def test_tables_of_absent_audio_and_of_wrong_labels(tmp_path):
    put(tmp_path, {"a.wav": 1, "whole.csv": "file,label\na.wav,x", "slices.csv": "file,label\na.0.wav,x\na.1.wav,x"})
    assert inspect_dataset(tmp_path)["unused"]["files"] == {"as none of its audio is here": ["slices.csv"]}
    with pytest.raises(SpectroError, match="train_fp.csv lists labels that are wrong"):
        load_audio_dataset(put(tmp_path, {"train_fp.csv": "file,label\na.wav,y"}))


def test_videos_files_with_no_extension_and_counter_examples(tmp_path):
    touch(tmp_path, "Owl/1", "-Owl/1.wav", "Wren/1.wav")
    for name, container in (("2.mov", "mov"), ("3.MKV", "matroska")):
        encode(tmp_path / "Wren" / name, container, "aac", tone(500), 8000)
    found = inspect_dataset(tmp_path)
    assert (found["clips"], found["labels"], found["unreadable"]) == (5, {"Owl": 1, "Wren": 3}, [])


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_archives_are_folders(tmp_path, kind):
    expected, options = labels_of(put(tmp_path / "clips", PETS)), {"cache_dir": tmp_path / "cache"}
    archive = shutil.make_archive(tmp_path / "clips" / "all", kind, put(tmp_path / "copy", PETS))
    assert labels_of(archive, **options) == labels_of(tmp_path / "clips", **options) == expected
    for number, label in enumerate(("dog", "cat")):  # The same names and sizes.
        shutil.make_archive(
            tmp_path / "each" / label, kind, write(tmp_path / label / "1.wav", tone(500, seed=number)).parent
        )
    assert labels_of(tmp_path / "each", **options) == {"dog/1.wav": "dog", "cat/1.wav": "cat"}


def test_an_archive_that_is_damaged_or_leads_outside_is_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(write(tmp_path / "1.wav", tone(500)), "../../outside.wav")
    for path in (tmp_path / "a.tar", put(tmp_path, {"b.zip": "half a download"}) / "b.zip"):
        with pytest.raises(SpectroError, match=f"{path.name} cannot be unpacked"):
            load_audio_dataset(path, cache_dir=tmp_path / "cache")
    assert not list(tmp_path.rglob("outside.wav"))


def test_a_repeated_dataset_adds_its_clips(tmp_path, cli):
    folders = put(tmp_path / "folders", PETS)
    table = (
        put(tmp_path / "more", {"1.wav": 1, "2.wav": 2, "t.csv": "file,kind,fold\n1.wav,Dog,1\n2.wav,owl,2"}) / "t.csv"
    )
    flags = ("--dataset", folders, "--dataset", table, "--dataset", folders / "dog", "--label_column", "kind", "--json")
    assert "no class folder" in cli("inspect", *flags, code=2).err
    found = json.loads(cli("inspect", *flags[:4], "--dataset", folders, *flags[6:]).out)
    assert (found["labels"], found["splits"]["test"]) == ({"dog": 4, "owl": 1, "rain": 3}, 1)
    arrays = Dataset.from_dict({"audio": [{"array": np.ones(80), "sampling_rate": 8000}], "label": ["hum"]})
    assert inspect_dataset([folders, arrays])["seconds"]["sum"] == 6.01


def test_name_pattern_gives_labels_groups_and_folds(tmp_path):
    touch(tmp_path, "Actor_01/03-1-01.wav", "Actor_02/05-2-02.wav")
    dataset = load_audio_dataset(tmp_path, name_pattern=r"(?P<label>\d+)-(?P<fold>\d)-(?P<group>\d+)")
    assert (dataset.features["label"].names, dataset["fold"], dataset["group"]) == (
        ["03", "05"],
        ["1", "2"],
        ["01", "02"],
    )
    for pattern, message in [
        ("(?P<label>03)-", "not match Actor_02/05"),
        ("(", "not a regular"),
        (r"(\d+)", "groups named"),
    ]:
        with pytest.raises(SpectroError, match=message):
            load_audio_dataset(tmp_path, name_pattern=pattern)


@pytest.mark.parametrize("kind", ["csv", "raven", "audacity"])
def test_detections_are_not_ground_truth_until_someone_has_corrected_them(trained, cli, tmp_path, kind):
    site = write(tmp_path / "site" / "a.wav", np.r_[tone(0, 1) / 3, tone(300, 1)]).parent
    cli("detect", trained("resnet"), site, "--format", kind, "--output_dir", site)
    without_record = shutil.copytree(site, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    for folder in (site, without_record):
        with pytest.raises(SpectroError, match="a model's output"):
            load_audio_dataset(folder)
    events = site / f"a{SUFFIXES[kind]}"
    events.write_text(events.read_text().replace("low", "wren"))
    assert [cut[-1] for cut in cuts_of(site)] == ["wren"]
