"""detect, listen, annotations and soundscapes."""

import io
import json
import sys
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spectro_hf import SoundClassifier, SpectroError, load_audio_dataset
from spectro_hf.audio.samples import resample
from spectro_hf.data.sources.synthetic import coloured_noise
from spectro_hf.detection.events import Events

from .helpers import PITCHES, QUICK, RATE, read_json, tone, write

PLANTED = [(1.0, 1.6, "low"), (3.03, 3.33, "high"), (5.2, 7.7, "middle"), (9.0, 9.5, "high")]


def scene(planted=PLANTED, seconds=11, seed=0):
    samples = tone(0, seconds, seed) / 3
    for start, end, label in planted:
        sound = tone(PITCHES[label], end - start, seed)
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


def as_planted(planted):
    return [(pytest.approx(start, abs=0.06), pytest.approx(end, abs=0.06), label) for start, end, label in planted]


def spans(events):
    return list(events[["start", "end", "label"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def classifier(trained):
    return SoundClassifier.from_pretrained(trained("resnet"))


@pytest.mark.parametrize("name", ["resnet", "vit", "multi-label"])
def test_planted_sounds_come_out_with_their_times(trained, name):
    found = SoundClassifier.from_pretrained(trained(name)).detect(resample(scene(), RATE, 44_100), 44_100)
    assert spans(found) == as_planted(PLANTED)


@given(st.floats(0, 0.45), st.sampled_from(list(PITCHES)))
def test_a_sound_keeps_its_class_wherever_the_windows_fall(classifier, start, label):
    planted = [(start, start + 0.25, label)]
    assert spans(classifier.detect(scene(planted, 1.5), RATE)) == as_planted(planted)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_silence_and_faint_noise_give_no_event(classifier, slope):
    noise = coloured_noise(60 * RATE, slope, RATE, np.random.default_rng(0)) * 10 ** (-48 / 20)
    dipped = noise * np.where(np.abs(np.arange(len(noise)) - 9 * RATE) < 2 * RATE, 0.1, 1)
    for samples in (
        dipped,
        noise / 9 + 0.05,
        np.zeros(5 * RATE),
        np.full(RATE, 0.2),
        noise,
        np.pad(noise, 9 * RATE),
        noise[:1],
    ):
        assert classifier.detect(samples, RATE).empty


def test_a_steady_loud_sound_is_one_event_and_a_background_class_is_none(classifier):
    assert spans(classifier.detect(tone(1000, 45), RATE)) == as_planted([(0, 45, "middle")])
    assert list(classifier.detect(scene(), RATE, background="HIGH")["label"]) == ["low", "middle"]
    with pytest.raises(SpectroError, match="--background"):
        classifier.detect(scene(), RATE, background="wind")


@given(st.integers(50, 30_000))
def test_listen_gives_the_scores_of_detect_whatever_the_chunks(classifier, size):
    samples = resample(scene(PLANTED[:2], 4), RATE, 11_025)
    windows = classifier.detect(samples, 11_025, per_window=True)
    live = list(classifier.listen(np.split(samples, range(size, len(samples), size)), 11_025, keep_up=False))
    assert [result["start"] for result in live] == list(windows.index.get_level_values("start"))
    assert np.allclose(pd.DataFrame([result["scores"] for result in live]), windows, atol=5e-3)
    assert {label for result in live for label in result["labels"]} == {"low", "high"}


def test_each_sample_is_transformed_once_and_memory_does_not_follow_length(classifier, tmp_path, monkeypatch):
    frames, original = [], classifier.engine.frames
    monkeypatch.setattr(
        classifier.engine, "frames", lambda samples: (found := original(samples), frames.append(len(found)))[0]
    )
    peaks = []
    for minutes in (5, 25):
        frames.clear()
        path = write(tmp_path / "long.wav", np.zeros(minutes * 60 * RATE, np.int16))
        tracemalloc.start()
        classifier.detect(path, hop_seconds=9)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sum(frames) == minutes * 60 * RATE // classifier.engine.facts.hop_length + 1
    assert peaks[1] < 1.3 * peaks[0]


def test_a_slow_model_skips_windows_and_does_not_fall_behind(classifier, monkeypatch):
    clock, original = [0.0], classifier.engine.score_sounds

    def slow(windows):
        clock[0] += 0.3  # Three hops.
        return original(windows)

    def microphone(start):
        for number, chunk in enumerate(np.split(tone(1000, 20), 200), start=1):
            clock[0] = max(clock[0], start + number / 10)
            yield chunk

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(classifier.engine, "score_sounds", slow)
    results = [(clock[0] - 0.3 - result["end"], result) for result in classifier.listen(microphone(0.3), RATE)]
    assert max(lag for lag, _ in results) < 1.3
    assert (
        50
        < sum(result["labels"] == ["middle"] for _, result in results)
        < sum(result["skipped"] for _, result in results)
    )


def test_listen_reads_pcm_and_a_microphone(trained, cli, monkeypatch):
    stereo = (np.repeat(scene(PLANTED[:1], 3), 2) * 32_767).astype("<i2").tobytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stereo + b"\1"))))
    lines = cli("listen", trained("resnet"), "--stdin", "--sampling_rate", RATE, "--pcm_channels", 2).out.splitlines()
    assert {label for line in lines for label in json.loads(line)["labels"]} == {"low"}

    class Microphone(io.BytesIO):
        samplerate = RATE

        def __init__(self, callback, **_):
            callback(tone(2800, 1)[:, None], 0, None, None)

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(InputStream=Microphone))
    monkeypatch.setattr("spectro_hf.audio.live.PATIENCE_SECONDS", 0.05)
    done = cli("listen", trained("resnet"), code=2)
    assert json.loads(done.out.splitlines()[0])["labels"] == ["high"] and "stopped sending" in done.err


def test_the_three_formats_and_the_output_folder(trained, cli, tmp_path):
    detect = ("detect", trained("resnet"), write(tmp_path / "in" / "day.wav", scene()))
    table = pd.read_csv(io.StringIO(cli(*detect).out))
    assert list(table) == ["file", "start", "end", "label", "score"] and spans(table) == as_planted(PLANTED)
    audacity = [line.split("\t") for line in cli(*detect, "--format", "audacity").out.splitlines()]
    assert [(float(start), float(end), label) for start, end, label in audacity] == spans(table)
    raven = pd.read_csv(io.StringIO(cli(*detect, "--format", "raven").out), sep="\t")
    assert list(raven)[:7] == [
        "Selection",
        "View",
        "Channel",
        "Begin Time (s)",
        "End Time (s)",
        "Low Freq (Hz)",
        "High Freq (Hz)",
    ]
    assert list(raven["Selection"]) == [1, 2, 3, 4] and list(raven["Begin Time (s)"]) == list(table["start"])

    (tmp_path / "in" / "bad.wav").touch()
    write(tmp_path / "in" / "more" / "day.wav", np.zeros(RATE))
    folder = ("detect", trained("resnet"), tmp_path / "in", "--output_dir", tmp_path / "o")
    assert "bad.wav: the file is empty" in cli(*folder, code=1).err
    written = {path.relative_to(tmp_path / "o").as_posix() for path in (tmp_path / "o").rglob("[!.]*.*")}
    assert written == {
        f"{stem}.{end}" for stem in ("day", "more/day") for end in ("events.csv", "windows.csv", "timeline.png")
    }
    assert "--overwrite_output_dir" in cli(*folder, code=2).err


def test_annotations_train_a_model_that_keeps_quiet_about_the_background(backbones, trained, cli, tmp_path):
    for number in range(6):
        recording = write(tmp_path / "field" / f"day.{number}.wav", scene(seed=number))
        kind, suffix = (("raven", ".Table.1.selections.txt"), ("audacity", ".txt"))[number % 2]
        recording.with_suffix(suffix).write_text(cli("detect", trained("resnet"), recording, "--format", kind).out)
    dataset = load_audio_dataset(tmp_path / "field").to_pandas()
    assert dataset["label"].value_counts().sort_index().tolist()[1:] == [12, 6, 6]
    for clip in dataset[dataset["label"] == 0].itertuples():
        assert all(clip.end <= start or clip.start >= end for start, end, _ in PLANTED)
    cli(
        "train",
        "--model",
        backbones["resnet"],
        "--dataset",
        tmp_path / "field",
        "--output_dir",
        tmp_path / "o",
        "--window_seconds",
        0.5,
        *QUICK,
    )
    assert read_json(tmp_path / "o" / "metrics.json")["test_sharing_source"] == 0
    classifier = SoundClassifier.from_pretrained(tmp_path / "o")
    assert classifier.labels[0] == "background" and spans(classifier.detect(scene(seed=9), RATE)) == as_planted(PLANTED)
    assert classifier.detect(tone(0, 5) / 3, RATE, steady_db=-80).empty


def test_annotations_as_the_programs_write_them(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.wav", tone(0, 5))
    (tmp_path / "a.txt").write_text("1,000000\t2,000000\towl, young\r\n\\\t-1.0\t6334.5\r\n4.0\t4.0\twren\r\n")
    header = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tSpecies\n"
    rows = [f"1\t{view} 1\t1\t6.5\t7.5\tb.wav\t1.5\twren\n" for view in ("Waveform", "Spectrogram")]
    (tmp_path / "all.selections.txt").write_text(header + "".join(rows))
    dataset = load_audio_dataset(tmp_path, label_map="background=")
    assert dataset.features["label"].names == ["owl, young", "wren"]
    assert list(zip(dataset["file"], dataset["start"], dataset["end"])) == [
        ("a.wav", 1, 2),
        ("a.wav", 3.5, 4.5),
        ("b.wav", 1.5, 2.5),
    ]
    (tmp_path / "c.txt").write_text("1\t2\towl\n")
    with pytest.raises(SpectroError, match="c.txt has no recording"):
        load_audio_dataset(tmp_path)


def test_a_soundscape_plants_held_out_clips_at_the_stated_ratio(trained, tones, cli, tmp_path):
    cli(
        "soundscape",
        trained("resnet"),
        "--dataset",
        tones,
        "--output_dir",
        tmp_path,
        "--snr_db",
        30,
        "--gap_seconds",
        2,
    )
    planted, (samples, rate) = pd.read_csv(tmp_path / "planted.csv"), soundfile.read(tmp_path / "soundscape.wav")
    assert set(planted["source"]) == set(pd.read_csv(trained("resnet") / "predictions.csv")["file"])
    start, end = (round(planted[edge][0] * rate) for edge in ("start", "end"))
    assert 20 * np.log10(samples[start:end].std() / samples[:start].std()) == pytest.approx(30, abs=1)
    assert read_json(tmp_path / "metrics.json")["f1"] == 1


def test_event_metrics_count_repeats_and_wrong_classes_as_false_alarms():
    planted = pd.DataFrame([(0, 4, "a"), (10, 12, "b")], columns=["start", "end", "label"])
    detected = pd.DataFrame([(0, 1, "a"), (2, 3, "a"), (10, 12, "a"), (20, 21, "b")], columns=planted.columns)
    checked = {"a.wav": 1000, "b.wav": 800}
    reference = Events(planted.assign(file="a.wav"), checked)
    assert Events(planted.assign(file="b.wav"), checked).scored_against(reference)["recall"] == 0
    found = Events(detected.assign(file="a.wav"), checked).scored_against(reference)
    assert (found["precision"], found["recall"], found["false_alarms_per_hour"]) == (0.25, 0.5, 6)
