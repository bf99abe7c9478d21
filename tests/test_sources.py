import io
import json
import shutil
import tarfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from datasets import Audio, ClassLabel, Dataset, DatasetDict

from spectro_hf import SpectroError, inspect_dataset, load_audio_dataset

from .helpers import DATA, labels_of, needs_real_audio, tone, touch, wav_bytes, write


def table(root, text, name="t.csv", encoding="utf-8"):
    (root / name).write_bytes(text.encode(encoding))
    return root / name


@pytest.fixture
def two(tmp_path):
    return touch(tmp_path, "audio/a.wav", "audio/b.wav", "audio/c.wav")


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        ("file,label\naudio/a.wav,dog\naudio/b.wav,café\n", "t.csv", "utf-8"),
        ("File Name; LABEL \r\naudio\\a.wav; dog\r\n;\r\n\r\naudio\\b.wav;café \r\n", "t.csv", "utf-8-sig"),
        ("sep=;\nMy clips, 2026;\n\nfile;class\na.wav;dog\nB.WAV;café", "T.CSV", "cp1252"),
        ("path\tcategory\nC:\\Users\\me\\audio\\a.wav\tdog\nC:\\Users\\me\\audio\\b.wav\tcafé\n", "t.txt", "utf-16"),
        ("audio/a.wav\tdog\naudio/b.wav\tcafé\n", "meta.txt", "utf-8"),
        (",fname,classID,class\n0,a,3,dog\n1,b,7,café\n", "t.csv", "utf-8"),
        ('{"audio": "audio/a.wav", "label": "dog"}\n\n{"audio": "audio/b.wav", "label": "café"}', "t.jsonl", "utf-8"),
        ("Clip,Animal\na.wav,dog\nb.wav,café", "t.csv", "utf-8"),
        ("file,dog,café\na.wav,1,0\nb.wav,0,1", "t.csv", "utf-8"),
    ],
)
def test_tables_as_people_save_them(two, text, name, encoding):
    assert labels_of(table(two, text, name, encoding)) == {"audio/a.wav": "dog", "audio/b.wav": "café"}


def test_xlsx_with_a_title_and_numbers(two):
    rows = [["Field notes"], [], ["File", "Label", "Fold"], ["a.wav", 7, 1.0], [], ["b.wav", "NA", 2]]
    pd.DataFrame([[*row, None, None, None][:3] for row in rows]).to_excel(two / "t.xlsx", header=False, index=False)
    assert labels_of(two / "t.xlsx") == {"audio/a.wav": "7", "audio/b.wav": "NA"}
    assert load_audio_dataset(two / "t.xlsx")["fold"] == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label,category\na.wav,x,p\nb.wav,y,p", "label, category.*--label_column"),
        ("clean,noisy,label\na.wav,b.wav,x", "clean, noisy.*--audio_column"),
        ("file,label\na.wav,x\n\nb.wav,\n", "row 4.*--multi_label"),
        ("file,label\na.wav,x\nb.wav,y,z\n", "row 3: 3 cells"),
        ("file,label\n,x\nb.wav,y\n", "row 2: no file"),
        ('file,label\na.wav,"Dog, small"\nb.wav,"Dog, large"', "one label or several.*--multi_label"),
        ("file,label,start,end\na.wav,x,soon,2", "row 2: 'soon' is not a time"),
        ("file,label,start,end\na.wav,x,3,2", "row 2: the end"),
        ("file,label,fold\na.wav,x,1\nb.wav,y,", "row 3: no fold"),
        ("file,label\na.wav,x\nb.wav,x\na.wav,y", "row 2, 4: one clip with different labels"),
        ("file,label,offset,duration\na.wav,x,0,1\nb.wav,y,,1", "row 3: the end"),
        ("file,client_id\na.wav,p\nb.wav,q", "no label column"),
        ("file,label,start\na.wav,x,1", "no end or duration"),
        ("file,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_unclear_tables_name_the_cause(two, text, message):
    with pytest.raises(SpectroError, match=message):
        load_audio_dataset(table(two, text))


@pytest.mark.parametrize(
    "text",
    [
        "file,labels\na.wav,dog;cat\nb.wav,cat\nc.wav,",
        'file,labels\na.wav,"dog, cat"\nb.wav,cat\na.wav,dog\nc.wav,',
        "file;tags\na.wav;dog|cat\nb.wav;cat\nc.wav;",
        "file,labels\na.wav,\"['dog', 'cat']\"\nb.wav,['cat']\nc.wav,[]",
        "file,dog,cat\na.wav,1,1\nb.wav,0,TRUE\nc.wav,0,0",
    ],
)
def test_multi_label_is_detected(two, text):
    assert list(labels_of(table(two, text)).values()) == [["dog", "cat"], ["cat"], []]


def test_names_with_commas_and_typed_case(two):
    path = table(two, 'file,label\na.wav,"Chirp, tweet"\nb.wav,Dog\nc.wav,dog \nb.wav,Dog')
    assert list(labels_of(path).values()) == ["Chirp, tweet", "Dog", "Dog"]
    assert list(labels_of(table(two, "file,label\na.wav,Am\nb.wav,AM")).values()) == ["Am", "AM"]


def test_a_missing_file_is_not_mistaken_for_its_namesake(tmp_path):
    touch(tmp_path, "cat/1.wav")
    found = inspect_dataset(table(tmp_path, "file,label\ncat/1.wav,cat\ndog/1.wav,dog"))
    assert [clip["file"] for clip in found["unreadable"]] == ["dog/1.wav"]


@pytest.mark.parametrize(
    "names",
    [
        ["car/1.WAV", "train/1.wav"],
        ["set/audio/car/1.wav", "set/audio/train/1.wav"],
        ["car/1.wav", "car/more/deep/2.wav", "train/2020/1.wav"],
        ["car/day1/1.wav", "car/day2/1.wav", "train/day1/1.wav"],
        ["site1/car/1.wav", "site2/car/1.wav", "site2/train/1.wav"],
        ["Train/car/1.wav", "val/car/1.wav", "test/train/1.wav"],
        ["fold1/car/1.wav", "fold2/train/1.wav"],
    ],
)
def test_class_folders_at_any_depth(tmp_path, names):
    touch(tmp_path, *names)
    for junk in (".DS_Store", "car/._1.wav", "__MACOSX/car/x.wav", "car/notes.txt"):
        (tmp_path / junk).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / junk).write_text("junk")
    assert labels_of(tmp_path) == {name: "car" if "car/" in name else "train" for name in names}


def test_two_levels_of_words_need_a_choice(tmp_path):
    touch(tmp_path, "kitchen/tap/1.wav", "kitchen/fridge/1.wav", "office/door/1.wav")
    with pytest.raises(SpectroError, match=r"folder_1 \(kitchen.*folder_2.*--label_column"):
        load_audio_dataset(tmp_path)
    assert set(labels_of(tmp_path, label_column="folder_2").values()) == {"tap", "fridge", "door"}


def test_audiofolder_with_metadata_in_each_split(tmp_path):
    for split in ("train", "test"):
        table(touch(tmp_path / split, "a.wav", "b.wav"), "file_name,genre\na.wav,x\nb.wav,y", "metadata.csv")
    dataset = load_audio_dataset(tmp_path)
    assert set(zip(dataset["file"], dataset["split"])) == {(f"{s}/{n}.wav", s) for s in ("train", "test") for n in "ab"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (None, "low=deep,MIDDLE=deep,high="),
        ("m.csv", "from;to\nlow;deep\nmiddle;deep\nhigh;"),
        ("m.yaml", "deep: [low, middle]\nhigh: null"),
        ("m.json", '{"low": "deep", "middle": "deep", "high": null}'),
    ],
)
def test_label_map_merges_and_drops(tones, tmp_path, name, text):
    label_map = table(tmp_path, text, name) if name else text
    assert Counter(labels_of(tones, label_map=label_map).values()) == {"deep": 24}


def test_start_and_end_cut_clips(tmp_path):
    write(tmp_path / "long.wav", tone(500, 70))
    found = inspect_dataset(table(tmp_path, "file;label;Start (s);End (s)\nlong.wav;x;0,5;1\nlong.wav;y;1:00;1:02"))
    assert (found["seconds"]["min"], found["seconds"]["max"]) == (0.5, 2)


def test_other_ways_to_write_times_and_one_row_a_label(two):
    for text in ("file,label,start,duration\na.wav,x,0.25,0.5", "file,label,start_ms,end_ms\na.wav,x,250,750"):
        assert [load_audio_dataset(table(two, text))[0][edge] for edge in ("start", "end")] == [0.25, 0.75]
    tags = table(two, "file,label\na.wav,x\nb.wav,x\na.wav,y")
    assert labels_of(tags, multi_label=True) == {"audio/a.wav": ["x", "y"], "audio/b.wav": ["x"]}


def test_every_group_column_counts(two):
    groups = load_audio_dataset(table(two, "file,label,recording,patient\na.wav,x,1,p\nb.wav,x,2,P\nc.wav,y,3,q"))[
        "group"
    ]
    assert groups[0] == groups[1] != groups[2]


def test_datasets_parquet_saved_and_tar_agree(tmp_path):
    audio = [{"bytes": wav_bytes(tone(500, seed=number)), "path": f"{number}.wav"} for number in range(4)]
    dataset = Dataset.from_dict({"audio": audio, "label": [1, 0, 1, 0]}).cast_column("audio", Audio())
    dataset = dataset.cast_column("label", ClassLabel(names=["y", "x"]))
    dataset.to_parquet(tmp_path / "parquet" / "data" / "train-0.parquet")
    DatasetDict(train=dataset.select([0, 1]), test=dataset.select([2, 3])).save_to_disk(tmp_path / "saved")
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        for number, clip in enumerate(audio):
            for suffix, content in (("wav", clip["bytes"]), ("json", json.dumps({"label": "xy"[number % 2]}).encode())):
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    for source in (dataset, tmp_path / "parquet", tmp_path / "saved", tmp_path / "shard.tar"):
        assert labels_of(source) == {"0.wav": "x", "1.wav": "y", "2.wav": "x", "3.wav": "y"}
        assert inspect_dataset(source)["seconds"]["sum"] == 1.6
    assert inspect_dataset(tmp_path / "shard.tar", streaming=True) == inspect_dataset(tmp_path / "shard.tar")
    assert inspect_dataset(tmp_path / "saved")["split"].startswith("the dataset's own test split")
    arrays = Dataset.from_dict({"audio": [{"array": np.ones(80), "sampling_rate": 8000}], "label": ["x"]})
    assert inspect_dataset(arrays)["seconds"]["sum"] == 0.01


@needs_real_audio
@pytest.mark.parametrize(
    ("name", "clips", "classes", "label", "columns"),
    [
        ("esc10.csv", 400, 10, "Dog bark", {"fold", "group"}),
        ("esc10", 400, 10, "001 - Dog bark", {"group"}),
        ("esc50", 2000, 50, "dog", {"fold", "group"}),
        ("urbansound8k", 1761, 10, "dog_bark", {"fold", "group"}),
        ("fsdd", 900, 10, "7", {"group"}),
    ],
)
def test_real_layouts_need_no_flags(name, clips, classes, label, columns):
    dataset = load_audio_dataset(DATA / name)
    names = dataset.features["label"].names
    assert (len(dataset), len(names), label in names) == (clips, classes, True)
    assert set(dataset.column_names) == {"audio", "file", "label", *columns}
    assert all((DATA / name).parent.joinpath(path).is_file() for path in dataset["audio"][:])


@needs_real_audio
def test_audioset_segment_list(tmp_path):
    for path in (DATA / "audioset").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    touch(tmp_path, "audio/Y--PJHxphWEs.wav", "audio/--ZhevVpy1s_50_60.flac")
    labels = labels_of(tmp_path)
    assert len(labels) == 500 and labels["audio/Y--PJHxphWEs.wav"] == ["Speech", "Gush"]
    assert len(inspect_dataset(tmp_path)["unreadable"]) == 498
