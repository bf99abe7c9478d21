"""A file gives all of its audio or an error, and a cut is the same samples as that stretch of the whole."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from spectro_hf import SoundClassifier
from spectro_hf.audio import ffmpeg_decoder
from spectro_hf.audio.decoding import AudioError, audio_seconds, read_audio
from spectro_hf.audio.samples import to_mono

from .helpers import RATE, encode, tone, wav_bytes, write

TAG = b"ID3\3\0\0\0\0\0\x0a" + bytes(10)


def noise(seconds, rate=RATE):
    return np.random.default_rng(0).uniform(-0.2, 0.2, round(seconds * rate)).astype(np.float32)


def seconds_of(path):
    samples, rate = read_audio(path)
    assert np.array_equal(read_audio(path.read_bytes())[0], samples)
    assert audio_seconds(path) == pytest.approx(len(samples) / rate, abs=0.08)
    return len(samples) / rate


def saved(folder, content, name="a.bin"):
    (folder / name).write_bytes(content)
    return folder / name


@pytest.fixture(scope="module")
def mp3(tmp_path_factory):
    """10 s at a variable rate, whose first frames would suggest a far shorter file."""
    samples = np.r_[noise(1, 44_100), 0.2 * np.sin(np.arange(9 * 44_100) * 0.1)]
    path = tmp_path_factory.mktemp("mp3") / "a.mp3"
    return write(path, samples, 44_100, bitrate_mode="VARIABLE", compression_level=0.2).read_bytes()


def without_index(mp3):
    return mp3[mp3.index(b"\xff\xfb", 200) :]


def test_mp3s_with_no_index_or_joined_are_read_whole(mp3, tmp_path):
    cover_art = b"ID3\3\0\0\0\x10\0\0" + np.random.default_rng(0).bytes(16 << 14)
    other_rate = write(tmp_path / "other.mp3", noise(3, 16_000), 16_000).read_bytes()
    for content, seconds in [
        (mp3, 10),
        (without_index(mp3), 10),
        (mp3 * 2, 20.1),
        ((TAG + mp3 + b"TAG" + bytes(125)) * 3, 30),
        ((cover_art + mp3) * 2, 20),
        (mp3 + other_rate, 13.1),
    ]:
        assert seconds_of(saved(tmp_path, content)) == pytest.approx(seconds, abs=0.1)
    assert audio_seconds(saved(tmp_path, mp3[1000:], "broadcast.mp3")) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "ogg", "rf64"])
def test_joined_files_are_read_one_after_another(tmp_path, suffix):
    first, second = (write(tmp_path / f"{rate}.{suffix}", noise(2, rate), rate) for rate in (RATE, 2 * RATE))
    joined = saved(tmp_path, first.read_bytes() * 2 + second.read_bytes())
    assert seconds_of(joined) == 6
    assert np.array_equal(read_audio(joined, 1.5, 2.5)[0], np.roll(read_audio(first)[0], RATE // 2)[:RATE])


def test_joined_m4a_files(tmp_path):
    one = encode(tmp_path / "a.m4a", "ipod", "aac", noise(2), RATE)
    assert seconds_of(saved(tmp_path, one.read_bytes() * 2)) == 2 * seconds_of(one)


@pytest.mark.parametrize("size", [0, 8000, 2**32 - 1])
def test_a_wav_whose_recorder_never_wrote_its_size(tmp_path, size):
    wav = wav_bytes(noise(3))
    path = saved(
        tmp_path,
        wav[:4] + min(36 + size, 2**32 - 1).to_bytes(4, "little") + wav[8:40] + size.to_bytes(4, "little") + wav[44:],
    )
    assert seconds_of(path) == 3 and np.array_equal(read_audio(path)[0], read_audio(wav)[0])
    assert np.array_equal(read_audio(path, 2, 2.5)[0], read_audio(wav, 2, 2.5)[0])


def test_other_unfinished_headers(tmp_path):
    flac = write(tmp_path / "a.flac", noise(2)).read_bytes()
    flac = flac[:18] + (int.from_bytes(flac[18:26]) >> 36 << 36).to_bytes(8) + bytes(16) + flac[42:]
    assert seconds_of(saved(tmp_path, flac)) == 2
    assert seconds_of(saved(tmp_path, flac[:-100])) == 3 * 4096 / RATE  # All but the frame that was cut off.
    rf64 = write(tmp_path / "a.rf64", noise(2)).read_bytes()
    assert seconds_of(saved(tmp_path, rf64[:28] + (8000).to_bytes(8, "little") + rf64[36:])) == 2
    with pytest.raises(AudioError, match="header covers only.*save it again"):
        read_audio(write(tmp_path / "a.aiff", noise(1)).read_bytes() + wav_bytes(noise(1))[44:])


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", b"guan\3\0\0\0abc\0", b"TAG" + bytes(125), TAG, bytes(500)])
def test_what_follows_a_finished_wav_is_not_audio(tmp_path, tail):
    assert seconds_of(saved(tmp_path, wav_bytes(noise(1)) + tail)) == 1


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *[
            ("adts", "aac"),
            ("ogg", "flac"),
            ("flac", "flac"),
            ("mov", "aac"),
            ("matroska", "aac"),
            ("avi", "pcm_s16le"),
        ],
        *[
            ("asf", "wmav2"),
            ("mpegts", "mp2"),
            ("mpeg", "mp2"),
            ("flv", "aac"),
            ("wv", "wavpack"),
            ("wav", "libmp3lame"),
        ],
    ],
)
def test_rarer_formats_and_videos_with_and_without_a_tag(tmp_path, container, codec):
    path = encode(tmp_path / "a", container, codec, noise(2, 44_100), 44_100)
    assert seconds_of(path) == seconds_of(saved(tmp_path, TAG + path.read_bytes())) == pytest.approx(2, abs=0.1)


def test_damage_in_the_middle_is_an_error(tmp_path):
    content = bytearray(encode(tmp_path / "a.m4a", "ipod", "aac", noise(4), RATE).read_bytes())
    content[len(content) // 3 : len(content) // 2] = b"\xff" * (len(content) // 2 - len(content) // 3)
    with pytest.raises(AudioError, match="not readable"):
        read_audio(bytes(content))


@pytest.fixture(scope="module")
def long_files(tmp_path_factory, mp3):
    folder, rate = tmp_path_factory.mktemp("long"), 16_000
    sweep = (0.3 * np.sin(np.arange(20 * rate) ** 2 / 4e6)).astype(np.float32)
    files = [encode(folder / name, name, "aac", sweep, rate) for name in ("ipod", "adts")]
    files += [encode(folder / "a.oga", "ogg", "flac", sweep, rate), write(folder / "a.mp3", sweep, rate)]
    files += [write(folder / "gsm.wav", sweep, 8000, subtype="GSM610")]
    files += [saved(folder, mp3 * 2, "joined.mp3"), saved(folder, without_index(mp3) * 2, "bare.mp3")]
    return {path: read_audio(path) for path in files}


@given(start=st.floats(0, 19.5), seconds=st.floats(0.01, 3))
def test_a_cut_is_that_stretch_of_the_whole(long_files, start, seconds):
    for path, (whole, rate) in long_files.items():
        expected = whole[round(start * rate) : round((start + seconds) * rate)]
        cut = read_audio(path, start, start + seconds)[0]
        assert len(cut) == pytest.approx(len(expected), abs=2048 if start + seconds > 19.9 else 0), path
        # AAC fills some bands with noise of its own, and GSM's predictor takes long to settle.
        assert np.abs(cut[: len(expected)] - expected[: len(cut)]).mean() < 0.01, path


def test_a_late_cut_decodes_no_more_than_an_early_one(long_files, monkeypatch):
    decoded, frames = [], ffmpeg_decoder._frames
    monkeypatch.setattr(
        ffmpeg_decoder, "_frames", lambda file: (decoded.append(frame.samples) or frame for frame in frames(file))
    )
    for path, (_, rate) in long_files.items():
        decoded.clear()
        read_audio(path, 17, 17.5)
        assert 0.5 < sum(decoded) / rate < 4, path
        with pytest.raises(AudioError, match=r"starts at 50 s, after the file's [24]0"):
            read_audio(path, 50, 51)


@given(
    st.binary(max_size=60),
    st.sampled_from(
        [
            b"",
            b"RIFF\0\0\0\0WAVE",
            b"ID3\3\0\0\0\0",
            b"fLaC",
            b"OggS",
            b"\xff\xfb",
            b"\0\0\0\1ftyp",
            b"FORM\0\0\0\0AIFF",
        ]
    ),
)
def test_any_bytes_give_audio_or_an_audio_error(content, head):
    try:
        assert len(read_audio(head + content)[0])
    except AudioError as error:
        assert str(error)


@pytest.mark.parametrize("level", [1, 0.001])
@pytest.mark.parametrize("kind", [np.int16, np.int32, np.int64, np.float32, np.float64, list])
def test_16_bit_values_in_any_type_give_the_same_samples(kind, level):
    pcm = (tone(700) * level * 2**15).astype(np.int16)
    assert np.array_equal(to_mono(pcm.tolist() if kind is list else pcm.astype(kind)), pcm / 2**15)


def test_wider_samples_keep_their_scale_or_are_refused_with_the_fix(tmp_path):
    for level in (1, 1e-5):
        path = write(tmp_path / "a.wav", tone(700) * level, subtype="PCM_24")
        assert np.array_equal(to_mono(soundfile.read(path, dtype="int32")[0]), read_audio(path)[0])
    assert np.array_equal(to_mono(loud := tone(700) * 20), loud)
    with pytest.raises(ValueError, match=r"Divide them by it \(2\*\*23"):
        to_mono((tone(700) * 2**23).astype(np.int32))
    unscaled = write(tmp_path / "b.wav", tone(700) * 2**15, subtype="FLOAT")
    assert np.allclose(read_audio(unscaled)[0], tone(700))


def test_a_quiet_chunk_of_a_stream_keeps_the_streams_scale(trained):
    classifier = SoundClassifier.from_pretrained(trained("resnet"))
    samples = np.r_[tone(300, 1), tone(0, 2) / 2**12]

    def scores(stream):
        return [window["scores"] for window in classifier.listen(np.split(stream, 30), RATE, keep_up=False)]

    pcm = (samples.astype(float) * 2**31).astype(np.int32)
    assert scores(pcm) == scores(pcm / 2**31)
