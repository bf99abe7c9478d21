"""No column that changes the meaning is dropped, and the parsers give back what was written."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectro_hf import SpectroError, inspect_dataset, load_audio_dataset
from spectro_hf.data.entries import paths
from spectro_hf.data.entries.file_tree import FileTree
from spectro_hf.data.tables.files import table_of
from spectro_hf.data.tables.text import read_rows
from spectro_hf.data.tables.times import read_seconds

from .helpers import DATA, cuts_of, labels_of, needs_real_audio, put

CUTS = [("a.wav", 1, 3, "car"), ("b.wav", 6, 8, "voice")]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = put(tmp_path_factory.mktemp("columns"), {f"{name}.wav": 10 for name in "abcd"})
    return lambda text: put(folder, {"t.csv": text}) / "t.csv"


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        *[(header, "1,3", "6,8") for header in ("t_min,t_max", "Start Time (seconds),End Time (seconds)", "tmin,tmax")],
        *[
            (header, "1,3", "6,8")
            for header in ("onset_s,offset_s", "startTime,endTime", "from,to", "call_begin,call_end")
        ],
        ("OFFSET,DURATION,CLIP LENGTH", "1,2,10", "6,2,10"),
        ("start_ms,end_ms", '"1,000","3,000"', '"6,000","8,000"'),
        ("start (ms),length (ms)", "1.000,2.000", "6.000,2.000"),
        ("start_sample,end_sample", "8000,24000", "48000,64000"),
        ("start,end,start_sample,end_sample,f_min,f_max", "1,3,8,24,5,9", "6,8,48,64,5,9"),
        ("video_id,start,end", "x,1,3", "y,6,8"),
    ],
)
def test_columns_that_look_like_times_cut_the_clips(table, header, first, second):
    assert cuts_of(table(f"file,{header},label\na.wav,{first},car\nb.wav,{second},voice")) == CUTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,debut,fin,label\na.wav,1.5,3,car\nb.wav,6,8,voice", "debut and fin look like times"),
        ("file,time,label\na.wav,1,car\na.wav,6,car\nb.wav,2,voice", "'time' looks like a time"),
        ("file,offset,label\na.wav,1,car\nb.wav,6,voice", "'offset' but no end"),
        ("file,start_frame,end_frame,label\na.wav,1,3,car\nb.wav,6,8,voice", "frames of unknown length"),
        (
            "file,a_start,a_end,b_start,b_end,label\na.wav,1,3,1,2,car\nb.wav,6,8,1,2,voice",
            "could be in a_start, b_start",
        ),
    ],
)
def test_unclear_times_raise_a_question(table, text, message):
    with pytest.raises(SpectroError, match=f"{message}.*--start_column"):
        load_audio_dataset(table(text))
    assert "start" not in load_audio_dataset(table(text), start_column="none").features


def test_time_flags_headerless_times_and_times_that_only_say_where_a_clip_came_from(table):
    path = table("file,debut,fin,dauer,label\na.wav,1,3,2,car\nb.wav,6,8,2,voice")
    assert cuts_of(path, start_column="debut", end_column="fin") == CUTS
    assert cuts_of(path, start_column="Debut", duration_column="dauer") == CUTS
    with pytest.raises(SpectroError, match="no column 'ende'"):
        load_audio_dataset(path, start_column="debut", end_column="ende")
    assert cuts_of(table("a.wav,1.0,3.0,car\na.wav,6.0,8.0,voice")) == [CUTS[0], ("a.wav", *CUTS[1][1:])]
    found = inspect_dataset(table("file,ytid,start,end,label\na.wav,x,30,40,car\nb.wav,y,0,10,voice"))
    assert found["seconds"]["min"] == 10 and ["start", "end"] in found["used"]["columns"].values()


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("diagnosis,smoker,fever", "ill,yes,no ill,no,no well,no,yes well,yes,yes", "could be in diagnosis, smoker"),
        ("dog,cat,verified", "1,0,1 0,1,0 1,1,1 0,1,1", "verified may not be a class.*'dog,cat'"),
        ("dog,cat,indoors", "1,0,1 0,1,0 1,0,0 0,1,1", "indoors may not be a class.*'dog,cat'"),
        ("dog,cat,bird", "1,0,1 0,1,? 1,0,0 0,1,1", "row 3: 'bird' should be 0 or 1|could be in"),
    ],
)
def test_yes_no_columns_become_classes_only_beyond_doubt(table, header, rows, message):
    path = table("\n".join([f"file,{header}", *(f"{name}.wav,{row}" for name, row in zip("abcd", rows.split()))]))
    with pytest.raises(SpectroError, match=message):
        load_audio_dataset(path)


@pytest.mark.parametrize(
    "text",
    [
        "file,species,other_species\na.wav,owl,\nb.wav,wren,owl;crow",
        "file,label1,label2,label3\na.wav,owl,,\nb.wav,wren,owl,crow",
        'file,label,also\na.wav,owl,\nb.wav,wren,"owl, crow"',
    ],
)
def test_secondary_labels_count(table, text):
    assert labels_of(table(text)) == {"a.wav": ["owl"], "b.wav": ["wren", "owl", "crow"]}


@pytest.mark.parametrize(
    "text", ["a,dog\nb,cat\nc,dog", "a.wav,dog\nb.wav,cat\nc.wav,dog", "Notes\n\na;dog\nb;cat\nc;dog"]
)
def test_a_headerless_table_keeps_its_first_row(table, text):
    assert labels_of(table(text)) == {"a.wav": "dog", "b.wav": "cat", "c.wav": "dog"}


def test_instants_files_with_no_events_and_rows_with_no_label(table):
    points = table("file,time,label\na.wav,2,car\nb.wav,7,voice")
    assert [cut[1:3] for cut in cuts_of(points, start_column="time", end_column="time")] == [(1.5, 2.5), (6.5, 7.5)]
    assert labels_of(table("file,onset,offset,label\na.wav,1,3,car\nb.wav,,,")) == {
        "a.wav": "car",
        "b.wav": "background",
    }
    path = table("file,label\na.wav,car\nb.wav,")
    assert (
        labels_of(path, label_map="=") == {"a.wav": "car"} and labels_of(path, label_map="=other")["b.wav"] == "other"
    )


@needs_real_audio
def test_the_piha_table_needs_no_flags():
    cuts = cuts_of(DATA / "piha" / "marks.csv")
    assert len(cuts) == 78 and cuts[0] == ("ScreamingPiha1.ogg", 1.5448, pytest.approx(1.5448 + 2.1297), "bird")
    assert load_audio_dataset(DATA / "piha").features["label"].names == ["background", "bird"]


def test_another_machines_paths_take_work_in_proportion(tmp_path, monkeypatch):
    def work(count):
        names = [f"speaker{number}/take.wav" for number in range(count)]
        finder, calls, parts = (
            paths.FileFinder(FileTree(tmp_path, files={n: tmp_path / n for n in names})),
            [],
            paths._parts,
        )
        with monkeypatch.context() as patch:
            patch.setattr(paths, "_parts", lambda path: calls.append(1) or parts(path))
            found = finder.find_all([f"D:\\me\\{name}" for name in names])
        assert [file.name for file in found.values()] == names
        return len(calls)

    assert work(1000) <= 10 * work(100)


def test_two_paths_cannot_lead_to_one_file(table):
    with pytest.raises(SpectroError, match="both lead to a.wav"):
        load_audio_dataset(table("file,label\nD:/north/a.wav,x\nD:/south/a.wav,y"))


CELLS = (
    st.text(st.sampled_from("ab é鳥\"',;|\t\n1."), min_size=1, max_size=8)
    .map(str.strip)
    .filter(lambda cell: cell[:1].isalpha())
)


@given(
    st.lists(CELLS, min_size=1, max_size=6),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_any_table_that_csv_writes_is_read_back(table, labels, delimiter, quoting, has_header):
    rows = [[f"{number}.wav", label] for number, label in enumerate(labels)]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(
        [["file", "label"]] * has_header + rows
    )
    assert table_of(read_rows(table(text.getvalue())), "t").to_numpy().tolist() == rows


@given(st.integers(0, 10**8))
def test_times_in_every_spelling(milliseconds):
    seconds = milliseconds / 1000
    clock = f"{int(seconds // 3600)}:{int(seconds % 3600 // 60):02}:{seconds % 60:06.3f}"
    for text in (
        f"{seconds}",
        f"{seconds:.4f}".replace(".", ","),
        f"{seconds:,.4f}",
        f"{seconds:.9e}",
        f"{seconds} s",
        clock,
    ):
        assert read_seconds(text, "") == pytest.approx(seconds)
