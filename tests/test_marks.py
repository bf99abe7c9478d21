"""Marks land on their own recording."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectro_hf import SpectroError, load_audio_dataset

from .helpers import cuts_of, put

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"


def raven(columns, *rows):
    return "\n".join([f"{RAVEN}\t{columns}", *(f"{at}\tSpectrogram 1\t1\t{row}" for at, row in enumerate(rows, 1))])


def textgrid(**tiers):
    text = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n{len(tiers)}\n'
    return text + "".join(
        f'"IntervalTier"\n"{name}"\n0\n2\n2\n0\n1\n"{a}"\n1\n2\n"{b}"\n' for name, (a, b) in tiers.items()
    )


def test_begin_path_tells_namesakes_apart(tmp_path):
    table = raven(
        "Begin Path\tFile Offset (s)\tAnnotation", "1\t2\tD:\\a\\0600.wav\t1\towl", "15\t17\tD:\\b\\0600.wav\t5\tfrog"
    )
    put(tmp_path, {"a/0600.wav": 10, "b/0600.wav": 10, "a/all.Table.1.selections.txt": table})
    assert cuts_of(tmp_path) == [("a/0600.wav", 1, 2, "owl"), ("b/0600.wav", 5, 7, "frog")]
    (tmp_path / "b" / "0600.wav").unlink()
    with pytest.raises(SpectroError, match=r"marks in D:.b.0600.wav, which is not in"):
        load_audio_dataset(tmp_path)


def test_a_box_across_two_files_and_an_absent_one(tmp_path):
    columns = "Begin File\tEnd File\tFile Offset (s)\tAnnotation"
    put(tmp_path, {"a.wav": 10, "b.wav": 10, "a.selections.txt": raven(columns, "9\t16\ta.wav\tb.wav\t9\towl")})
    assert cuts_of(tmp_path) == [("a.wav", 9, 10, "owl"), ("b.wav", 0, 6, "owl")]
    (tmp_path / "b.wav").unlink()
    with pytest.raises(SpectroError, match="marks in b.wav"):
        load_audio_dataset(tmp_path)


def test_mirrored_folders(tmp_path):
    for site, label in (("s1", "owl"), ("s2", "frog")):
        put(tmp_path, {f"audio/{site}/0600.wav": 3, f"labels/{site}/0600.txt": f"1\t2\t{label}"})
    assert cuts_of(tmp_path) == [("audio/s1/0600.wav", 1, 2, "owl"), ("audio/s2/0600.wav", 1, 2, "frog")]
    (tmp_path / "audio/s2/0600.wav").unlink()
    with pytest.raises(SpectroError, match="s2/0600.txt has no recording"):
        load_audio_dataset(tmp_path)


def test_a_box_with_no_label_is_not_background_and_an_empty_table_is(tmp_path):
    marked = raven("Species", "0\t0.5\towl", "1\t1.5\towl", "2\t6\t")
    put(
        tmp_path,
        {
            "audio/1.wav": 6,
            "audio/2.wav": 6,
            "tables/1.Table.1.selections.txt": marked,
            "tables/2.Table.1.selections.txt": RAVEN,
        },
    )
    dataset = load_audio_dataset(tmp_path)
    assert dataset.features["label"].names == ["background", "owl"]
    assert {row["file"] for row in dataset if row["label"] == 0} == {"audio/2.wav"}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return put(tmp_path_factory.mktemp("marks"), {"a.wav": 9})


@given(
    st.lists(
        st.sampled_from(['"chip', 'chip"', '5" nail', "as in a.wav", "song", "it's", "start", "file"]),
        min_size=1,
        max_size=6,
    )
)
def test_labels_are_free_text(recording, labels):
    expected = [("a.wav", at, at + 0.5, label) for at, label in enumerate(labels)]
    rows = [f"{start}\t{end}\t{label}" for _, start, end, label in expected]
    for text in ("\n".join(rows), raven("Annotation", *rows)):
        assert cuts_of(put(recording, {"a.txt": text})) == expected


def test_more_than_three_columns(tmp_path):
    put(tmp_path, {"a.wav": 4, "a.txt": "0\t1\t0\t0\n1\t2\t1\t0\n2\t3\t0\t1\n3\t4\t1\t1\n"})
    assert [cut[-1] for cut in cuts_of(tmp_path)] == [[], ["column_3"], ["column_4"], ["column_3", "column_4"]]
    assert [cut[-1] for cut in cuts_of(tmp_path, label_column="column_4")] == list("0011")
    with pytest.raises(SpectroError, match="no column 'wheeze'"):
        load_audio_dataset(put(tmp_path, {"a.txt": "0\t1\towl"}), label_column="wheeze")


def test_a_table_or_textgrid_beside_each_recording(tmp_path):
    for name in ("ann/1", "bob/1"):
        put(tmp_path / "csv", {f"{name}.wav": 2, f"{name}.csv": "onset_s,offset_s,label\n0,1,cough\n1,2,laugh"})
        put(tmp_path / "praat", {f"{name}.wav": 2, f"{name}.TextGrid": textgrid(calls=("cough", "laugh")).rstrip()})
    expected = [
        (f"{name}/1.wav", at, at + 1, label) for name in ("ann", "bob") for at, label in enumerate(("cough", "laugh"))
    ]
    assert cuts_of(tmp_path / "csv") == cuts_of(tmp_path / "praat") == expected
    path = (
        put(tmp_path / "praat", {"ann/1.TextGrid": textgrid(calls=("cough", ""), words=("", "hi"))}) / "ann/1.TextGrid"
    )
    with pytest.raises(SpectroError, match="could be in calls, words"):
        load_audio_dataset(path)
    assert cuts_of(path, label_column="words") == [("1.wav", 1, 2, "hi")]


def test_label_studios_exports(tmp_path):
    put(tmp_path, {"take 1.wav": 4, "take2.wav": 4})
    address, regions = "/data/upload/1/0a1b2c3d-take%201.wav", [{"start": 0.5, "end": 1.5, "labels": ["hum"]}]
    result = [{"value": regions[0], "from_name": "label", "type": "labels"}]
    annotations = [{"result": result}, {"was_cancelled": True, "result": [{"value": {**regions[0], "end": 3}}]}]
    unseen = {"annotations": [], "predictions": [{"result": result}], "data": {"audio": "/data/upload/1/take2.wav"}}
    short = {"audio": address, "id": 1, "label": regions, "annotator": 1}
    exports = {
        "full.json": json.dumps([{"annotations": annotations, "data": {"audio": address}}, unseen]),
        "min.json": json.dumps([short]),
        "export.csv": pd.DataFrame([{**short, "label": json.dumps(regions)}]).to_csv(index=False),
    }
    for name, text in exports.items():
        assert cuts_of(put(tmp_path, {name: text}) / name) == [("take 1.wav", 0.5, 1.5, "hum")]
    chosen = [{"result": [{"value": {"choices": ["hum"]}, "from_name": "topic"}]}]
    put(tmp_path, {"full.json": json.dumps([{"annotations": chosen, "data": {"audio": address}}, unseen])})
    assert cuts_of(tmp_path / "full.json") == [("take 1.wav", None, None, "hum")]
