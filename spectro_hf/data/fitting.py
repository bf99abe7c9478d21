"""Fitting a feature extractor to training clips."""

from typing import Any

import numpy as np

from ..errors import SpectroError
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.settings import ClipSurvey, FeatureOptions, choose_extractor
from .clips import Clips
from .loading import Source, load_audio_dataset
from .reading import all_cores, examine, read_row

SURVEY_CLIPS = 100
STATISTICS_CLIPS = 300


def fit_feature_extractor(training_data: Source, **options: Any) -> SpectrogramFeatureExtractor:
    """An extractor whose settings and statistics suit `training_data`. `options` are the feature flags."""
    clips = Clips.of(load_audio_dataset(training_data))
    extractor = choose_for(clips, FeatureOptions(**options))
    with all_cores() as parallel:
        blocks = clips.sample(STATISTICS_CLIPS).row_blocks()
        results = (
            found for rows in blocks for found in parallel(lambda row: examine(row, extractor.spectrogram), rows)
        )
        extractor.fit_statistics(frames for _, frames in results if frames is not None)
    return extractor


def choose_for(clips: Clips, options: FeatureOptions | None = None) -> SpectrogramFeatureExtractor:
    options = options or FeatureOptions()
    options.check_features()
    return choose_extractor(survey(clips), options)


def survey(clips: Clips) -> list[ClipSurvey]:
    """Listen to a sample of the clips, or to all if none of the sample is readable."""
    for chosen in (clips.sample(SURVEY_CLIPS), clips):
        with all_cores() as parallel:
            results = [found for rows in chosen.row_blocks(16) for found in parallel(_survey_row, rows)]
        if surveys := [found for found in results if found]:
            return surveys
    clips.examined().readable(skip=False)
    raise SpectroError("There are no clips to train on.")


def fit_statistics(extractor: SpectrogramFeatureExtractor, training_clips: Clips) -> None:
    extractor.fit_statistics(training_clips.sample(STATISTICS_CLIPS).spectrograms())


def quiet_level(training_clips: Clips) -> float:
    """The RMS level, in dBFS, that the loudest second of nine clips in ten reaches. Never as low as faint hiss."""

    def level(samples: np.ndarray, rate: int) -> float:
        return 20 * np.log10(max(second.std() for second in np.array_split(samples, len(samples) // rate or 1)) + 1e-9)

    with all_cores() as parallel:
        blocks = training_clips.sample(SURVEY_CLIPS).row_blocks(16)
        levels = [found for rows in blocks for _, found in parallel(lambda row: examine(row, level), rows)]
    return round(float(np.clip(np.quantile([found for found in levels if found is not None] or [0], 0.1), -45, -30)), 1)


def _survey_row(row: Any) -> ClipSurvey | None:
    try:
        return ClipSurvey.of(*read_row(row))
    except ValueError:
        return None  # Featurising lists every unreadable clip at once.
