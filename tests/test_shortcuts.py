"""Silence, bandwidth and dead channels must neither give a class away nor hide a sound."""

import io
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch

from spectro_hf import SoundClassifier, SpectroError, SpectroTrainingArguments, fit_feature_extractor
from spectro_hf.audio.decoding import read_audio
from spectro_hf.audio.live import pcm_chunks
from spectro_hf.audio.samples import resample, to_mono
from spectro_hf.data.clips import Clips
from spectro_hf.data.features.fitting import survey
from spectro_hf.data.sources.loading import load_audio_dataset
from spectro_hf.data.sources.synthetic import coloured_noise
from spectro_hf.frontends.bandwidth import shared_band
from spectro_hf.frontends.kaldi import KaldiFrontEnd, choose_kaldi
from spectro_hf.frontends.log_mel_settings import choose_log_mel
from spectro_hf.frontends.options import FeatureOptions
from spectro_hf.frontends.registry import load_front_end
from spectro_hf.frontends.summary import choose_summary
from spectro_hf.frontends.survey import ClipSurvey
from spectro_hf.models.recipe import CONVOLUTIONAL, TRANSFORMER
from spectro_hf.tasks.task import MULTI_LABEL, SINGLE_LABEL
from spectro_hf.training.cropping import Cropper, adapt_to_brief_sounds
from spectro_hf.training.resuming import checkpoint_to_resume, with_resumed_settings

from .helpers import DATA, RATE, encode, needs_real_audio, tone, write


def beeps(count, seconds=2.0, first=0.3, gap=0.3, length=0.1):
    samples, time = np.zeros(round(seconds * RATE), np.float32), np.arange(round(length * RATE))
    for number in range(count):
        samples[round((first + number * gap) * RATE) :][: len(time)] = 0.3 * np.sin(time * 0.8) * np.hanning(len(time))
    return samples


def noise(seconds, rate=RATE, dbfs=-20, slope=0, seed=0):
    samples = coloured_noise(round(seconds * rate), slope, rate, np.random.default_rng(seed))
    return (samples * 10 ** (dbfs / 20)).astype(np.float32)


def bursts(levels):
    """How many times each row, (rows, frames), rises to the upper half of its range."""
    levels = np.asarray(levels)
    is_loud = levels > (levels.max() + levels.min()) / 2
    return (np.diff(is_loud.astype(int), prepend=0) == 1).sum(-1).tolist()


def fitted(**options):
    extractor = choose_log_mel([ClipSurvey.of(noise(2), RATE)], FeatureOptions(n_mels=32, **options))
    extractor.fit_statistics(extractor.spectrogram(beeps(count)) for count in (1, 2, 3))
    return extractor


@pytest.mark.parametrize(("dbfs", "slope"), [(-80, 0), (-70, 0), (-70, 1)])
@pytest.mark.parametrize("seconds", [1, 2, 7])
def test_a_faint_noise_floor_changes_no_image_and_one_beep_is_one(dbfs, slope, seconds):
    extractor, clip = fitted(), beeps(1, seconds)
    silent, room = (extractor(samples)["pixel_values"] for samples in (clip, clip + noise(seconds, RATE, dbfs, slope)))
    assert bursts(silent[:, 0].amax(1)) == bursts(room[:, 0].amax(1)) == [1]
    assert (silent - room).abs().mean() < 0.01


@pytest.mark.parametrize("seconds", [0.05, 1, 7])
def test_zeros_after_a_short_clip_do_not_move_it(seconds):
    extractor, clip = fitted(), beeps(2, seconds=0.8)
    assert torch.equal(
        extractor(np.pad(clip, (0, round(seconds * RATE))))["pixel_values"], extractor(clip)["pixel_values"]
    )


def test_silent_ends_get_no_windows_unless_they_are_kept():
    clip = beeps(3, 9, first=3.7)
    assert bursts(fitted()(clip)["pixel_values"][:, 0].amax(1)) == [3]
    assert len(fitted(keep_silence=True)(clip)["pixel_values"]) == 8


def test_quiet_clips_keep_their_range():
    extractor = fitted()
    loud = extractor(beeps(2))["pixel_values"]
    extractor.fit_statistics(extractor.spectrogram(beeps(count) / 100) for count in (1, 2, 3))
    assert np.corrcoef(loud.flatten(), extractor(beeps(2) / 100)["pixel_values"].flatten())[0, 1] > 0.9


def test_time_averages_are_the_same_over_a_faint_noise_floor():
    extractor = choose_summary([ClipSurvey.of(noise(2), RATE)], FeatureOptions())
    silent, room = (extractor.encode(beeps(2) + noise(2, dbfs=dbfs)).float() for dbfs in (-300, -80))
    assert torch.allclose(silent, room, atol=0.5, rtol=0.02)


@pytest.mark.parametrize("kind", ["image", "ast"])
@pytest.mark.parametrize(("seconds", "first"), [(0.9, 0.1), (2, 0.05), (2, 1.2), (8, 5)])
def test_training_crops_keep_the_count_of_beeps(kind, seconds, first):
    is_ast = kind == "ast"
    if is_ast and seconds > 2:
        seconds, first = 1.5, 0.7  # It keeps silent ends, so a longer clip's crop can miss them.
    extractor = KaldiFrontEnd(sampling_rate=RATE, num_frames=200, n_mels=32) if is_ast else fitted()
    cropper = Cropper(extractor, crop_share=1 if is_ast else 0.625, time_shift=1.0, time_stretch=0.2)
    frames, lengths = extractor.pack([extractor.encode(beeps(count, seconds, first)) for count in (1, 2, 3)])
    torch.manual_seed(0)
    crops = cropper(frames, lengths, torch.arange(3).repeat(50))
    levels = crops[:, 0].amax(1).clamp(min=crops.max() - 40)
    assert bursts(levels) == [1, 2, 3] * 50
    assert len(set(levels[::3].argmax(1).tolist())) > 20  # They still move.


def test_crops_and_patches_are_whole_only_where_a_beep_could_be_lost():
    def suited(recipe, clips, task=SINGLE_LABEL):
        training = SimpleNamespace(encoded=lambda: map(extractor.spectrogram, clips))
        return adapt_to_brief_sounds(recipe, extractor, SimpleNamespace(sample=lambda _: training, task=task))

    extractor = fitted()
    near, far = ([beeps(count, first=0.1, gap=gap) for count in (1, 2, 3)] for gap in (0.3, 0.8))
    mixed = [*far, noise(2)]
    assert [suited(CONVOLUTIONAL, clips).crop_share for clips in (near, far, mixed)] == [0.625, 1, 0.625]
    assert [suited(TRANSFORMER, clips).patch_keep for clips in (near, mixed)] == [1, 0.4]
    assert (
        suited(CONVOLUTIONAL, mixed, MULTI_LABEL).crop_share == suited(TRANSFORMER, mixed, MULTI_LABEL).patch_keep == 1
    )


@pytest.mark.parametrize("name", ["resnet", "ast"])
def test_detect_and_listen_show_the_model_one_beep(trained, monkeypatch, name):
    classifier, seen = SoundClassifier.from_pretrained(trained(name)), []
    front_end = classifier.engine.front_end
    inputs = front_end.model_inputs
    monkeypatch.setattr(
        front_end, "model_inputs", lambda windows, *more: seen.extend(windows) or inputs(windows, *more)
    )
    samples = beeps(1, first=1, length=0.04) + noise(2, dbfs=-80)
    classifier.detect(samples, RATE)
    list(classifier.listen([samples], RATE, keep_up=False))
    levels = np.array(seen).max((1, 2))
    assert set(bursts(levels.clip(min=levels.max() - 40))) == {0, 1}  # `listen` warms up on silence.


def test_only_a_run_begun_with_looped_clips_goes_on_looping(released, tmp_path):
    folder, _ = released("0.1.0")
    args = SpectroTrainingArguments(str(folder / "unfinished"))
    for run in (args, args.updated(output_dir=str(folder / "cv"))):
        begun = with_resumed_settings(fitted(), run)
        assert (begun.loop, begun.trim_silence, begun.band_floors_db) == (True, True, None)
    assert not with_resumed_settings(fitted(), args.updated(keep_silence=True)).trim_silence
    assert not with_resumed_settings(fitted(), args.updated(overwrite_output_dir=True)).loop
    assert load_front_end(str(folder / "ast")).loop
    with pytest.raises(SpectroError, match="SpectroTrainingArguments"):
        checkpoint_to_resume(args.updated(output_dir=str(tmp_path)), {}, str(folder / "unfinished" / "checkpoint-10"))


def test_where_a_band_ends(tmp_path):
    def found(samples, **options):
        return ClipSurvey.of(*read_audio(write(tmp_path / "a.wav", samples, 44_100, **options))).bandwidth

    upsampled = resample(noise(1, 16_000, -45, slope=1), 16_000, 44_100)
    assert found(upsampled) == found(upsampled, subtype="FLOAT") == pytest.approx(7700, abs=300)
    coded = encode(tmp_path / "a.m4a", "mp4", "aac", noise(1, 44_100), 44_100)
    assert 10_000 < ClipSurvey.of(*read_audio(coded)).bandwidth < 19_000
    hum, bird = (0.3 * np.sin(np.arange(44_100, dtype=np.float32) * step) for step in (0.01, 0.7))
    rumble = resample(noise(1, 8000), 8000, 44_100) + noise(1, 44_100, -50, seed=1)
    for full_band in (hum, bird, hum + noise(1, 44_100, -70), noise(1, 44_100, slope=2), rumble, 0 * hum):
        assert found(full_band) == 22_050


def test_a_bandwidth_counts_only_if_it_predicts_the_label():
    def hertz(narrow_of_20):
        bandwidths = [8000 if number < narrow else 22_050 for narrow in narrow_of_20 for number in range(20)]
        band = shared_band(np.array(bandwidths), np.eye(len(narrow_of_20), dtype=bool).repeat(20, 0))
        return band and band.hertz

    assert [hertz(counts) for counts in ([20, 0], [17, 2], [20, 20, 0], [20] + [0] * 49, [20, 0] * 25)] == [8000] * 5
    assert [hertz(counts) for counts in ([10, 10], [12, 6], [1, 0], [20, 20], [0, 0])] == [None] * 5


@pytest.mark.parametrize("upsampled", [False, True])
def test_classes_at_two_rates_look_alike(tmp_path, capsys, upsampled):
    def clip(rate, seed):
        samples = noise(0.5, rate, seed=seed)
        return (resample(samples, rate, 44_100), 44_100) if upsampled else (samples, rate)

    for seed in range(16):
        rate = (16_000, 44_100)[seed % 2]
        write(tmp_path / f"at{rate}" / f"{seed}.wav", *clip(rate, seed))
    extractor = fit_feature_extractor(tmp_path, n_mels=32)
    assert "100% of the clips of at16000" in capsys.readouterr().err and "all classes share" in extractor.describe()
    assert 6500 < extractor.f_max <= 7200 and extractor.sampling_rate == 16_000
    surveys = survey(Clips.of(load_audio_dataset(tmp_path)))
    summary = choose_summary(surveys, FeatureOptions())

    def mean(features, rate):
        return torch.stack([features(*clip(rate, seed)) for seed in range(8)]).float().mean(0)

    def bands(samples, rate):
        return extractor(samples, rate)["pixel_values"][0, 0, :, 5:-15].mean(1) * extractor.std[0][0]

    assert (mean(bands, 16_000) - mean(bands, 44_100)).abs().max() < 1.2  # In decibels; the densities differ by 4.4.
    ends = [mean(summary.encode, rate).flatten()[-3:] for rate in (16_000, 44_100)]
    assert torch.allclose(*ends, rtol=0.02)  # Zero crossings, RMS and bandwidth.
    ast = choose_kaldi(surveys, FeatureOptions(), patch_size=16, stride=16)
    assert ast.f_max == extractor.f_max
    assert fit_feature_extractor(tmp_path, f_max=12_000).f_max == 12_000
    assert "can tell the classes by their files" in capsys.readouterr().err
    assert not choose_log_mel(surveys, FeatureOptions(sampling_rate=44_100)).band_limited


@needs_real_audio
@pytest.mark.parametrize("name", ["fsdd", "finch"])
def test_real_classes_keep_their_band(name):
    assert survey(Clips.of(load_audio_dataset(DATA / name)))[0].shared_hertz is None


def with_dead_channels(live):
    """Digital silence, faint hiss and an offset beside the one live channel."""
    return np.stack([0 * live, live, noise(len(live) / RATE, dbfs=-80), 0 * live + 0.02], axis=1)


@pytest.mark.parametrize("name", ["a.wav", "a.mka"])
def test_dead_channels_are_left_out_of_every_cut(tmp_path, name):
    live = np.concatenate([noise(3, dbfs=-75, seed=1), tone(500, 1)])
    channels, path = with_dead_channels(live), tmp_path / name
    if name == "a.wav":
        write(path, channels)
    else:
        with av.open(str(path), "w", format="matroska") as output:
            stream = output.add_stream("pcm_f32le", rate=RATE, layout="quad")
            frame = av.AudioFrame.from_ndarray(channels.reshape(1, -1), format="flt", layout="quad")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    whole = read_audio(path)[0]
    assert np.allclose(whole, live, atol=1e-4) and np.array_equal(to_mono(channels.T), live)
    assert np.array_equal(read_audio(path, 0.5, 1)[0], whole[RATE // 2 : RATE])


def test_stereo_that_changes_sides_stays_the_mean(tmp_path):
    left = np.pad(tone(500, 1), (0, RATE))
    path = write(tmp_path / "a.wav", np.stack([left, left[::-1]], axis=1), subtype="FLOAT")
    assert np.array_equal(read_audio(path, 0, 1)[0], left[:RATE] / 2)
    assert np.allclose(to_mono(np.stack([left, left / 10]) / 100), left * 0.0055)


def test_live_pcm_keeps_its_live_channel_through_a_pause():
    live = np.concatenate([tone(500, 1), noise(3, dbfs=-75, seed=1)])
    source = io.BufferedReader(io.BytesIO(with_dead_channels(live).astype("<f4").tobytes()))
    assert np.array_equal(np.concatenate(list(pcm_chunks(source, "f32le", 4))), live)
