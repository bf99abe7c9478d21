import struct

import av
import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from spectro_hf.audio.decoding import AudioError, read_audio
from spectro_hf.audio.samples import to_mono

from .helpers import DATA, encode, needs_real_audio, tone, wav_bytes, write


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize(
    ("name", "container", "codec", "rate"),
    [
        ("a.m4a", "ipod", "aac", 44_100),
        ("a.3gp", "3gp", "aac", 16_000),
        ("amr.3gp", "3gp", "libopencore_amrnb", 8000),
        ("a.caf", "caf", "alac", 44_100),
        ("pcm.caf", "caf", "pcm_s16be", 44_100),
        ("a.webm", "webm", "libopus", 48_000),
        ("a.aac", "adts", "aac", 44_100),
        ("a.opus", "ogg", "libopus", 48_000),
        ("a.mp3", "mp3", "libmp3lame", 44_100),
        ("a.flac", "flac", "flac", 44_100),
        ("a.aiff", "aiff", "pcm_s16be", 44_100),
    ],
)
def test_containers_give_the_sound_from_path_and_bytes(tmp_path, name, container, codec, rate):
    if codec not in av.codecs_available:
        pytest.skip(f"this PyAV cannot encode {codec}")
    original = np.concatenate([tone(500, 1, rate=rate), tone(1500, 1, rate=rate)])
    path = encode(tmp_path / name, container, codec, original, rate)
    samples, found_rate = read_audio(path)
    assert (found_rate, len(samples) / rate) == (rate, pytest.approx(2, abs=0.15))
    assert samples.std() == pytest.approx(original.std(), rel=0.3)
    assert np.array_equal(read_audio(path.read_bytes())[0], samples)
    part = read_audio(path, 1.25, 1.75)[0]
    assert (len(part), pitch(part, rate)) == (rate // 2, pytest.approx(pitch(original[rate:], rate), abs=5))


@needs_real_audio
@pytest.mark.filterwarnings("ignore")
def test_real_wav_files_agree_with_scipy():
    compared = 0
    for path in sorted((DATA / "formats").rglob("*.wav")):
        samples, rate = read_audio(path)
        try:
            their_rate, theirs = wavfile.read(path)
        except Exception:  # It reads no A-law, µ-law or ADPCM.
            assert len(samples)
            continue
        scale = 1 if theirs.dtype.kind == "f" else 2 ** (8 * theirs.itemsize - 1)
        theirs = (theirs / scale - (theirs.dtype.kind == "u")).reshape(len(theirs), -1).mean(1)
        assert rate == their_rate and np.allclose(samples, theirs[: len(samples)], atol=1e-6), path
        compared += 1
    assert compared > 25


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"just some text, and no audio", "not readable"),
        (b"\0\0\0\x18ftypM4A " + bytes(50), "not readable|no audio"),
        (wav_bytes(np.zeros(0)), "no samples"),
        (wav_bytes(np.zeros((4, 300))), "300 channels"),
        (wav_bytes(np.zeros(9), 2_000_000), "2000000 Hz"),
        (wav_bytes(np.zeros(9), 1), "1 Hz"),
    ],
    ids=range(7),
)
def test_bad_audio_says_why(content, reason):
    with pytest.raises(AudioError, match=reason):
        read_audio(content)


def test_nan_and_missing_files_say_why(tmp_path):
    with pytest.raises(AudioError, match="NaN"):
        read_audio(write(tmp_path / "nan.wav", np.array([0, np.nan]), subtype="FLOAT"))
    with pytest.raises(AudioError, match="no such file"):
        read_audio(tmp_path / "gone.wav")


def test_a_header_that_claims_weeks_is_refused_unread(tmp_path):
    flac = bytearray(write(tmp_path / "a.flac", tone(440)).read_bytes())
    flac[21:26] = bytes([flac[21] | 0x0F]) + struct.pack(">I", 2**32 - 1)
    (tmp_path / "a.flac").write_bytes(flac)
    assert soundfile.info(tmp_path / "a.flac").duration > 1e6
    with pytest.raises(AudioError, match="4 hours"):
        read_audio(tmp_path / "a.flac")


def test_stereo_with_one_channel_inverted_does_not_cancel():
    samples = tone(440)
    stereo = np.stack([samples, -samples], axis=1)
    assert np.allclose(read_audio(wav_bytes(stereo))[0], samples, atol=1e-4)
    assert np.allclose(to_mono(stereo.T), samples)
