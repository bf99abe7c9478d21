from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spectro_hf import SpectroError, split_dataset
from spectro_hf.data.clips import Clips
from spectro_hf.data.options import SplitOptions
from spectro_hf.data.splitting.grouping import assign_folds
from spectro_hf.data.splitting.splits import make_split

from .helpers import tone, write, write_classes


def clips(targets, **columns):
    names = [f"{number}.wav" for number in range(len(targets))]
    table = pd.DataFrame({"file": names, "digest": names, **{name: list(map(str, c)) for name, c in columns.items()}})
    return Clips(table, np.array(targets), list("abcdefghij"[: max(targets) + 1]), audio=None)


def split(data, **options):
    return make_split(data, SplitOptions(**options))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 60), st.integers(0, 400)), min_size=30, max_size=120))
def test_no_group_or_audio_is_on_two_sides(rows):
    targets, groups, digests = zip(*rows)
    data = clips([0, 0, 1, 1, *targets], group=[*"wxyz", *groups], digest=[*"wxyz", *digests])
    parts = split(data, validation_size=0.2 if len(set(groups)) > 20 else None)
    assert sorted(row for part in parts.parts.values() for row in part.table.index) == list(range(len(data)))
    assert ((parts.train.class_counts > 0) == (data.class_counts > 0)).all() and parts.shared_sources() == 0
    folds = assign_folds(data, 3, grouped=True, salt="")
    for column in ("group", "digest"):
        sides = [set(part.table[column]) for part in parts.parts.values()]
        assert sum(map(len, sides)) == data.table[column].nunique()
        assert pd.Series(folds).groupby(data.table[column]).nunique().max() == 1


def test_the_split_is_stratified_and_stays_when_files_are_added():
    before, after = (split(clips([number % 5 for number in range(count)])) for count in (500, 600))
    assert ((before.test.class_counts >= 15) & (before.test.class_counts <= 25)).all()
    assert len(set(before.test.table["file"]) ^ set(after.test.table["file"][after.test.table.index < 500])) <= 5
    assert split(clips([0, 0, 1, 1])).test.class_counts.tolist() == [1, 1]


def test_speakers_who_say_everything_are_held_out_whole():
    parts = split(clips([number % 10 for number in range(600)], group=np.arange(600) // 100))
    assert parts.test.table["group"].nunique() == 1 and (parts.test.class_counts == 10).all()


def test_own_split_then_folds_then_groups():
    columns = {"split": ["train"] * 16 + ["test"] * 4, "fold": np.arange(20) // 2 + 1}
    targets = [0, 1] * 10
    assert list(split(clips(targets, **columns)).test.table.index) == [16, 17, 18, 19]
    by_fold = clips(targets, fold=columns["fold"])
    assert set(split(by_fold).test.table["fold"]) == {"10"}
    parts = split(by_fold, test_fold=10, validation_fold=9)
    assert [len(part) for part in parts.parts.values()] == [16, 2, 2]
    assert set(split(by_fold, validation_fold=10).test.table["fold"]) == {"9"}
    for options, message in [({"test_fold": 11}, "1, 2, 3"), ({"test_fold": 2, "validation_fold": 2}, "the same")]:
        with pytest.raises(SpectroError, match=message):
            split(by_fold, **options)


def test_copies_of_test_clips_leave_training_even_across_official_folds():
    parts = split(clips([0, 1] * 3, fold=[1, 1, 1, 1, 2, 2], digest=[1, 2, 3, 4, 1, 5]))
    assert list(parts.train.table.index) == [1, 2, 3] and "1 exact cop" in parts.description


@pytest.mark.parametrize(("count", "held_out"), [(600, 0), (3000, 240)])
def test_multi_label_clips_are_held_out_for_thresholds_only_when_plentiful(count, held_out):
    data = replace(clips([1] * count), targets=np.random.default_rng(0).random((count, 2)) < 0.4)
    assert len(split(data).validation) == pytest.approx(held_out, rel=0.1)


def test_a_random_split_counts_its_leak():
    data = clips([0] * 50 + [1] * 50, group=np.arange(100) // 25)
    parts = split(data, split="random")
    assert parts.shared_sources() == len(parts.test) > 0
    with pytest.raises(SpectroError, match="single source"):
        split(clips([0] * 5 + [1] * 5, group=[0] * 5 + [1] * 5))


def test_the_same_audio_in_another_format_and_cuts_of_one_file_stay_together(tmp_path):
    for path in list(write_classes(tmp_path / "a").rglob("*.wav")):
        write(path.with_name(f"copy{path.stem}.flac"), soundfile.read(path, dtype="int16")[0])
    test = split_dataset(tmp_path / "a")["test"]["file"][:]
    assert {name.replace("copy", "").replace("flac", "wav") for name in test if "copy" in name} == {
        name for name in test if "copy" not in name
    }
    rows = [
        f"{write(tmp_path / f'{n}.wav', tone(500, 3, n)).name},{at},{at + 1},{at}" for n in range(6) for at in (0, 1)
    ]
    (tmp_path / "cuts.csv").write_text("\n".join(["file,start,end,label", *rows]))
    parts = split_dataset(tmp_path / "cuts.csv")
    assert len(parts["test"]) and not set(parts["train"]["file"]) & set(parts["test"]["file"])
