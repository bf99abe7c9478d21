"""With no flags, clips of one source stay together, and clips of different sources do not."""

import io
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from datasets import Dataset

from spectro_hf import inspect_dataset, load_audio_dataset, split_dataset
from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.landmarks import find_peaks
from spectro_hf.data.origins.near_copies import copy_pairs

from .helpers import DATA, QUICK, needs_real_audio, put, read_json, tone, write

PEOPLE = ["george", "theo", "mary_ann", "lucas", "nicolas", "jackson"]
IDS = [100652, 7061, 203929, 58937, 135776, 98223]
HASHES = ["0a7c2a8d", "12345678", "deadbeef", "f9af0e67", "3d53244b", "c1d39ce8"]
VIDEOS = ["--PJHxphWEs", "a_Zhev-py1s", "Qw3rty_AbCd", "zzTop-12_xY", "M4nyW0rdsAa", "-0DLPzsiXXE"]
CLIPS = [(source, label, take) for source in range(6) for label in ("dog", "rain") for take in range(3)]


def groups_of(files, labels, options=None, **columns):
    rows = {"audio": [{"bytes": b"", "path": name} for name in files], "label": labels, **columns}
    dataset = load_audio_dataset(Dataset.from_dict(rows), **options or {})
    return dataset["group"][:] if "group" in dataset.features else None


def partition(values):
    return list(pd.factorize(pd.Series(values))[0])


@pytest.mark.parametrize(
    "name",
    [
        lambda s, c, t: f"{c}/{IDS[s]}-{len(c)}-0-{t}.wav",
        lambda s, c, t: f"{c}/{HASHES[s]}_nohash_{t}.wav",
        lambda s, c, t: f"{c}/{len(c)}_{PEOPLE[s]}_{t}.wav",
        lambda s, c, t: f"{c}/flight{s}_{t:03}_.wav",
        lambda s, c, t: f"{c}/{uuid.UUID(int=s * 3**79)}-{1430757039803 + t * 977}-1.7-m-04.wav",
        lambda s, c, t: f"{c}/{s % 3 + 1}-{IDS[s]}-{'ABC'[t]}-{len(c)}.ogg",
        lambda s, c, t: f"{c}/{c}_XC{IDS[s]}_seg{t}.wav",
        lambda s, c, t: f"{c}/{VIDEOS[s]}_{t * 10}_{t * 10 + 10}.wav",
        lambda s, c, t: f"{c}/S4A03895_20190522_0{s}3000_{t * 2.5}.wav",
        lambda s, c, t: f"{c}/{101 + s}_{t}b1_Al_sc.wav",
        lambda s, c, t: f"{c}/{c}_p{s}_{t}.wav",
        lambda s, c, t: f"{c}/take{t}_{PEOPLE[s].replace('_', '')}.wav",
        lambda s, c, t: f"{c}/{t + 1:02}_{PEOPLE[s].replace('_', '')}.wav",
        lambda s, c, t: f"{c}/seg{t}_site{s}.wav",
        lambda s, c, t: f"{c}/0.{77 + t}4_{s * 3 + t}_REC{s}_2023050{s + 1}_050000_{t * 3}.0s_{t * 3 + 3}.0s.wav",
        lambda s, c, t: f"{'fan' if t else 'pump'}/id_0{s}/{c}/{t}.wav",
        lambda s, c, t: f"speaker{s}/{c}/{t}.wav",
        lambda s, c, t: f"audio/{c}/{PEOPLE[s]}/{t}.wav",
    ],
)
def test_names_and_folders_that_share_a_source(name):
    groups = groups_of([name(*clip) for clip in CLIPS], [label for _, label, _ in CLIPS])
    assert partition(groups) == [source for source, _, _ in CLIPS]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "{c}/{c}_{n:03}.wav",
            "{c}/{c}{n}.wav",
            "{c}/{n}.wav",
            "{c}/{n:03}_{c}.wav",
            "{c}/clip_{n}.wav",
            "{c}/{c}.{n:05}.wav",
        ),
        *("{c}/REC{n:04}.wav", "{c}/my set_{c} take {n}.wav", "{c}/{code}_{n}.wav", "{c}/20190522_0{code}{n:02}00.wav"),
        *("{c}/XC{unique}.wav", "{c}/{unique}_{loud}.wav", "part{half}/{c}/{n}.wav", "{c}/{half}-{unique}-A.wav"),
    ],
)
def test_class_names_and_running_numbers_are_not_sources(name):
    clips = [
        {
            "c": c,
            "n": n,
            "code": len(c) - 3,
            "unique": 70001 + 977 * n + len(c),
            "loud": ["soft", "loud"][n % 2],
            "half": n % 2,
        }
        for c in ("dog", "rain")
        for n in range(20)
    ]
    assert groups_of([name.format(**clip) for clip in clips], [clip["c"] for clip in clips]) is None


def test_augmented_copies_go_with_their_original():
    clips = [
        (prefix, label, number)
        for label in ("dog", "rain")
        for number in range(5)
        for prefix in ("", "noise_", "pitch_")
    ]
    groups = groups_of(
        [f"{label}/{prefix}{label}_{number:03}.wav" for prefix, label, number in clips], [clip[1] for clip in clips]
    )
    assert partition(groups) == [at // 3 for at in range(len(clips))]


def test_merged_classes_do_not_become_sources(tmp_path):
    put(
        tmp_path,
        {f"{label}/{label}_{number}.wav": 0.1 for label in ("tap", "fan", "dog", "cat") for number in range(2)},
    )
    assert "group" not in load_audio_dataset(tmp_path, label_map="tap=home,fan=home,dog=pet,cat=pet").features


@pytest.mark.parametrize(
    ("column", "values"),
    [
        *[(name, PEOPLE) for name in ("client_id", "User ID", "speaker_name", "individual", "recordist")],
        ("patient_number", range(6)),
        ("video_id", VIDEOS),
        ("kenmerk", HASHES),
        ("who", [f"P{number:03}" for number in range(6)]),
    ],
)
def test_columns_that_identify_a_source(column, values):
    files, labels = [f"{number}.wav" for number in range(len(CLIPS))], [label for _, label, _ in CLIPS]
    others = {"speaker_age": [30 + take for *_, take in CLIPS], "track_id": [take for *_, take in CLIPS]}
    columns = {column: [values[source] for source, _, _ in CLIPS]} | ({} if column in ("kenmerk", "who") else others)
    assert partition(groups_of(files, labels, **columns)) == [source for source, _, _ in CLIPS]
    assert groups_of(files, labels, {"group_column": "none"}, **columns) is None


def melody(seed, seconds=2):
    random = np.random.default_rng(seed)
    tones = np.sin(np.arange(16_000 * seconds)[:, None] * random.uniform(0.1, 2.5, 6))
    return (tones * np.repeat(random.random((20 * seconds, 6)), 800, 0)).sum(1).astype(np.float32) / 8


def as_mp3(samples, rate):
    soundfile.write(buffer := io.BytesIO(), samples, rate, format="MP3")
    return read_audio(buffer.getvalue())


CHANGES = {
    "re-encoded": as_mp3,
    "resampled": lambda samples, rate: (soxr.resample(samples, rate, 22_050), 22_050),
    "louder": lambda samples, rate: (samples * 3, rate),
    "noised": lambda samples, rate: (samples + tone(0, len(samples) / 8000) / 0.003 * samples.std() / 30, rate),
    "a slice": lambda samples, rate: (samples[len(samples) // 3 + 17 :], rate),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["synthetic", pytest.param("real", marks=needs_real_audio)])
def test_near_copies_are_paired_and_nothing_else_is(kind, change):
    files = sorted(DATA.glob("esc10/*/1-*-A.ogg"))[::3] if kind == "real" else []
    clips = [read_audio(path) for path in files] or [(melody(seed), 16_000) for seed in range(20)]
    peaks = [find_peaks(*clip) for clip in (*clips, *(CHANGES[change](*clip) for clip in clips))]
    pairs = copy_pairs(peaks, np.arange(len(peaks)))
    assert set(np.diff(pairs).ravel()) == {len(clips)} and len(pairs) >= 0.9 * len(clips)


def test_near_copies_stay_on_one_side_and_an_own_split_counts_them(tmp_path):
    for number in range(10):
        for name, gain in (("a", 1), ("b", 0.5)):
            write(
                tmp_path / "all" / "xy"[number % 2] / f"{number + 10 * (name == 'b')}.wav",
                melody(number, 1) * gain,
                16_000,
            )
    found = inspect_dataset(tmp_path / "all")
    assert found["test_sharing_source"] == 0 and found["sources"][0]["sources"] == 10
    assert found["split_cautions"][0].startswith("Only near-copies are known")
    tested = [int(Path(name).stem) for name in split_dataset(tmp_path / "all")["test"]["file"]]
    assert len(tested) == 2 * len({number % 10 for number in tested})
    assert inspect_dataset(tmp_path / "all", group_column="none")["test_sharing_source"] is None
    (tmp_path / "all" / "test.txt").write_text("x/0.wav\ny/1.wav\ny/11.wav")
    found = inspect_dataset(tmp_path / "all")
    assert (found["splits"]["test"], found["test_sharing_source"]) == (3, 1)


def test_with_no_known_source_the_overlap_is_unknown(tones, cli):
    assert "share a source with training: unknown" in cli("inspect", "--dataset", tones).out


def test_a_class_with_one_source_is_named_with_what_the_score_means(tmp_path):
    put(tmp_path, {f"{c}/{IDS[s]}-0-{t}.wav": 0.1 for c, s in (("dog", 0), ("rain", 3)) for t in range(5)})
    found = inspect_dataset(tmp_path)
    assert found["test_sharing_source"] == found["splits"]["test"] > 0
    assert "dog, rain come from one source, which is in both" in found["split_cautions"][0]
    put(tmp_path, {f"rain/{IDS[2]}-0-{take}.wav": 0.2 for take in range(5)})
    found = inspect_dataset(tmp_path)
    assert found["test_sharing_source"] == 0 and "dog come from one source, so no" in found["split_cautions"][0]
    assert "All test clips come from one source" in found["split_cautions"][1]


def test_folds_that_are_people_are_named_only_locally(tmp_path):
    rows = "".join(f"{at}.wav,{'xy'[at % 2]},{PEOPLE[at // 2]}\n" for at in range(6))
    put(tmp_path, {f"{at}.wav": 0.1 for at in range(6)} | {"t.csv": f"file,label,speaker\n{rows}"})
    public = "test on 1 of the 3 folds, train on 1 of the 3 folds; validation on 1 of the 3 folds"
    found = inspect_dataset(tmp_path, fold_column="speaker", validation_fold="george")
    assert found["split"] == f"{public} (tested: theo)"


def test_a_model_knows_the_recordings_and_groups_that_it_heard(backbones, cli, tmp_path):
    def table(name, shift, prefix="", speakers=("@theo", "NA", "-ann")):
        rows = [
            f"{prefix}{at}.wav,{start + shift},{start + 0.5},{'xy'[start]},{speakers[at]}"
            for at in range(3)
            for start in (0, 1)
        ]
        return put(tmp_path, {name: "\n".join(["file,start,end,label,speaker", *rows])}) / name

    def heard(dataset):
        cli("evaluate", tmp_path / "model", "--dataset", dataset, "--output_dir", out := tmp_path / dataset.stem)
        return read_json(out / "metrics.json")["test_sharing_source"]

    for at in range(3):
        for prefix, seed in (("", at), ("renamed", at), ("other", at + 9)):
            write(tmp_path / f"{prefix}{at}.wav", tone(500, 2, seed))
    flags = ("--output_dir", tmp_path / "model", "--test_size", 0, "--max_steps", 1, *QUICK)
    cli("train", "--model", backbones["resnet"], "--dataset", table("a.csv", 0), *flags)
    assert heard(table("moved.csv", 0.01, "renamed", "abc")) == heard(table("same_people.csv", 0, "other")) == 6
    assert heard(table("new.csv", 0, "other", "abc")) == 0
    split = pd.read_csv(tmp_path / "model" / "split.csv")
    split.drop(columns="recording").to_csv(tmp_path / "model" / "split.csv", index=False)  # As 0.1.0 wrote it.
    assert heard(table("moved_too.csv", 0.01, "", "abc")) == 6


@needs_real_audio
@pytest.mark.parametrize(
    ("table", "columns"),
    [
        ("esc50/meta/esc50.csv", ("filename", "category", "src_file")),
        ("urbansound8k/metadata/UrbanSound8K.csv", ("slice_file_name", "class", "fsID")),
        ("fsdd/metadata.csv", ("file_name", "digit", "speaker")),
    ],
)
def test_real_names_in_class_folders_are_grouped_as_their_tables_group_them(table, columns):
    files, labels, sources = (pd.read_csv(DATA / table, dtype=str)[name] for name in columns)
    names = [f"{label}/{Path(file).name}" for file, label in zip(files, labels)]
    assert partition(groups_of(names, list(labels))) == partition(sources)
