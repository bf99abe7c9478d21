import librosa
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import ASTFeatureExtractor, ResNetConfig

from spectro_hf import SpectrogramFeatureExtractor
from spectro_hf.frontends.kaldi import KaldiFrontEnd
from spectro_hf.frontends.log_mel_settings import choose_log_mel
from spectro_hf.frontends.options import FeatureOptions
from spectro_hf.frontends.survey import ClipSurvey
from spectro_hf.frontends.windowing import window_grid
from spectro_hf.models.registry import family_of

from .helpers import tone

NOISE = np.random.default_rng(0).normal(0, 0.1, 40_000).astype(np.float32)


def small(**settings):
    return SpectrogramFeatureExtractor(8000, 32, 80, 256, 512, 32, **settings)


def test_log_mel_agrees_with_librosa():
    samples = NOISE + tone(900, 2.5, rate=16_000)
    settings = {"n_fft": 1024, "hop_length": 320, "win_length": 640, "n_mels": 128, "fmin": 20, "htk": True, "norm": 1}
    power = librosa.feature.melspectrogram(y=samples, sr=16_000, **settings) / 320**2  # The Hann window sums to 320.
    ours = SpectrogramFeatureExtractor().transform(samples)[:, 0].T
    assert np.allclose(ours, librosa.power_to_db(power, amin=1e-14, top_db=None), atol=0.01)


def test_a_tint_tells_bands_apart_and_leaves_the_spectrogram_as_the_channels_mean():
    plain, tinted = (small(channels=name)(NOISE[:2500])["pixel_values"][0] for name in ("repeat", "tinted"))
    assert torch.allclose(tinted.mean(0), plain[0], atol=1e-5)
    colours = (tinted - plain).permute(2, 1, 0)  # (frames, bands, channels)
    assert torch.allclose(colours, colours[:1], atol=1e-5)
    assert torch.pdist(colours[0]).min() > 0.05


@pytest.mark.parametrize(
    ("config", "flags", "channels"),
    [
        ({}, {}, "tinted"),
        ({}, {"channels": "repeat"}, "repeat"),
        ({}, {"representation": "log-mel-delta"}, "deltas"),
        ({}, {"representation": "mfcc"}, "repeat"),
        ({"num_channels": 1}, {}, "repeat"),
    ],
)
def test_a_resnet_gets_a_tint_only_on_a_log_mel_in_colour(config, flags, channels):
    family = family_of("resnet", ResNetConfig(**config))
    assert family.choose_front_end([ClipSurvey.of(NOISE, 16_000)], FeatureOptions(**flags)).channels == channels


def test_deltas_agree_with_librosa_and_windows_differ_in_sharpness():
    image = small(channels="deltas")(NOISE[:2500])["pixel_values"][0].numpy() * 20 - 60
    assert np.allclose(image[1], librosa.feature.delta(image[0], width=5, mode="nearest"), atol=1e-3)
    click = np.zeros(2480, np.float32)
    click[1200] = 1
    image = small(channels="windows", trim_silence=False)(click)["pixel_values"][0]
    frames_lit = (image[:, 10] > image.min()).sum(1)
    assert frames_lit[0] < frames_lit[1] < frames_lit[2]


@given(
    length=st.integers(1, 9000),
    rate=st.sampled_from([1000, 8000, 11_025, 44_100, 192_000]),
    level=st.sampled_from([0, 1e-9, 1, 32_768]),
    channels=st.sampled_from(["repeat", "deltas", "windows"]),
)
def test_any_clip_gives_finite_windows_under_mixed_precision(length, rate, level, channels):
    extractor = small(channels=channels)
    with torch.autocast("cpu", torch.bfloat16):
        image = extractor(NOISE[:length] * level, sampling_rate=rate)["pixel_values"]
    assert image.shape[1:] == (3, 32, 32) and image.dtype == torch.float32 and image.half().isfinite().all()
    assert torch.equal(image, extractor(NOISE[:length] * level, sampling_rate=rate)["pixel_values"])


def test_every_form_of_a_clip_gives_the_same_image():
    pcm = (tone(700, 0.3) * 32_768).astype(np.int16)
    samples = pcm / 32_768
    stereo = np.stack([samples * 1.5, samples * 0.5])
    forms = [pcm, samples.tolist(), torch.tensor(samples), stereo, stereo.T, {"array": samples, "sampling_rate": 8000}]
    for form in forms:
        assert torch.allclose(small()(form)["pixel_values"], small()(samples)["pixel_values"], atol=0.01)
    assert small()([samples, NOISE[:4000]])["clip_index"].tolist() == [0, 1, 1, 1]
    for wrong in (np.zeros((32, 900)), np.zeros(0), np.array([np.nan]), "a.wav"):
        with pytest.raises(ValueError, match=r"list|no samples|NaN|Expected audio"):
            small()(wrong)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=5), st.integers(2, 100))
def test_windows_cover_every_frame(lengths, width):
    clip, starts = window_grid(torch.tensor(lengths), width)
    for number, length in enumerate(lengths):
        seen = {frame for start in starts[clip == number].tolist() for frame in range(start, start + width)}
        assert seen == set(range(max(length, width)))


def test_settings_saved_without_loop_trim_and_loop():
    old = small(trim_silence=True).to_dict()
    del old["loop"]
    extractor = SpectrogramFeatureExtractor.from_dict(old)
    images = [extractor(np.pad(NOISE[:800], zeros))["pixel_values"] for zeros in ((500, 500), (4000, 9000))]
    assert torch.equal(*images)
    looped = extractor(NOISE[:800])["pixel_values"][0, 0]
    assert torch.equal(looped[:, :11], looped[:, 11:22])


def test_statistics_standardise_and_settings_survive_saving(tmp_path):
    extractor, clips = small(channels="deltas", f_min=50.0), [tone(hertz, 0.3) for hertz in range(200, 3000, 200)]
    extractor.fit_statistics(map(extractor.spectrogram, clips))
    std, mean = torch.std_mean(extractor(clips)["pixel_values"], dim=(0, 2, 3))
    assert torch.allclose(mean, torch.zeros(3), atol=1e-3) and torch.allclose(std, torch.ones(3), atol=1e-3)
    extractor.save_pretrained(tmp_path)
    loaded = SpectrogramFeatureExtractor.from_pretrained(tmp_path)
    assert torch.equal(loaded(clips)["pixel_values"], extractor(clips)["pixel_values"])


@pytest.mark.parametrize(
    ("hertz", "rate", "seconds", "expected_rate"),
    [(900, 8000, 0.5, 8000), (900, 44_100, 5, 44_100), (10_000, 96_000, 3, 32_000), (45_000, 192_000, 0.2, 192_000)],
)
def test_settings_suit_the_clips(hertz, rate, seconds, expected_rate):
    clips = [tone(hertz, seconds, seed, rate) + np.resize(NOISE, round(rate * seconds)) / 5 for seed in range(4)]
    extractor = choose_log_mel([ClipSurvey.of(clip, rate) for clip in clips], FeatureOptions())
    assert extractor.sampling_rate == expected_rate and extractor.f_max > hertz * 1.05
    assert seconds <= extractor.window_seconds < seconds * 1.15
    assert extractor.filters.sum(0).min() > 0.99


def test_an_empty_top_is_dropped_and_flags_win():
    surveys = [ClipSurvey.of(np.sin(np.arange(88_200, dtype=np.float32) / 50), 44_100)]
    assert choose_log_mel(surveys, FeatureOptions()).f_max <= 1000
    chosen = choose_log_mel(surveys, FeatureOptions(sampling_rate=22_050, f_min=100, f_max=9000, window_seconds=1))
    assert (chosen.sampling_rate, chosen.f_min, chosen.f_max, round(chosen.window_seconds)) == (22_050, 100, 9000, 1)


@pytest.mark.parametrize("length", [3000, 400 + 63 * 160])
def test_ast_features_are_those_of_the_stock_extractor(length):
    stock = ASTFeatureExtractor(num_mel_bins=64, max_length=64)
    theirs = stock(NOISE[:length], sampling_rate=16_000, return_tensors="pt")["input_values"]
    assert torch.allclose(KaldiFrontEnd.from_stock(stock)(NOISE[:length])["input_values"], theirs, atol=2e-3)
