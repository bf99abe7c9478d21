"""Fitting a feature extractor to training clips."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...api import with_options
from ...console import say
from ...errors import SpectroError
from ...frontends.bandwidth import PASSBAND, bandwidths_differ, shared_band
from ...frontends.front_end import FrontEnd
from ...frontends.log_mel_settings import choose_log_mel
from ...frontends.options import FeatureOptions
from ...frontends.survey import ClipSurvey
from ..clips import Clips
from ..reading import examine, parallel_map, read_row
from ..sources.loading import Source, load_audio_dataset

SURVEY_CLIPS = 100
STATISTICS_CLIPS = 300
# Where bandwidths differ, it takes more clips to tell whether they follow the classes.
BANDWIDTH_CLIPS_A_CLASS, MOST_BANDWIDTH_CLIPS = 20, 2000


@with_options(FeatureOptions)
def fit_feature_extractor(training_data: Source, *, options: FeatureOptions) -> FrontEnd:
    """Choose an extractor's settings and statistics from training clips.

    Args:
        training_data: Anything that `load_audio_dataset` takes or gives.

    Returns:
        A fitted log-mel extractor.

    Example:
        >>> extractor = fit_feature_extractor(splits["train"], n_mels=64)
    """
    clips = Clips.of(load_audio_dataset(training_data))
    front_end = choose_for(clips, options)
    with parallel_map() as parallel:
        blocks = clips.sample(STATISTICS_CLIPS).row_blocks()
        results = (found for rows in blocks for found in parallel(lambda row: examine(row, front_end.encode), rows))
        front_end.fit_statistics(frames for _, frames in results if frames is not None)
    return front_end


def choose_for(clips: Clips, options: FeatureOptions | None = None) -> FrontEnd:
    options = options or FeatureOptions()
    options.check_features()
    surveys = survey(clips)
    front_end = choose_log_mel(surveys, options)
    print_bandwidth_notice(front_end, surveys)
    return front_end


def survey(clips: Clips) -> list[ClipSurvey]:
    """Survey a sample of the clips, or all of them if none of the sample is readable."""
    for chosen in (clips.sample(SURVEY_CLIPS), clips):
        surveys, flags = _surveyed(chosen)
        if surveys:
            shared = _shared_hertz(clips, surveys, flags)
            return [replace(found, shared_hertz=shared) for found in surveys]
    clips.examined().readable(skip=False)
    raise SpectroError("There are no clips to train on.")


def print_bandwidth_notice(front_end: FrontEnd, surveys: list[ClipSurvey]) -> None:
    """Say what became of a bandwidth that predicts the label."""
    if (shared := surveys[0].shared_hertz) is None:
        return
    if front_end.f_max <= PASSBAND * shared:
        way_out = " To use more, pass --sampling_rate." * front_end.band_limited
        say(f"The model hears only up to {front_end.f_max:.0f} Hz, which all classes share.{way_out}")
    else:
        say(
            f"These features reach {front_end.f_max:.0f} Hz, so the model can tell the classes by their files and not "
            f"by their sound. To prevent that, train an image model with --f_max {PASSBAND * shared:.0f} or less, "
            "or with no feature flags."
        )


def fit_statistics(front_end: FrontEnd, training_clips: Clips) -> None:
    front_end.fit_statistics(training_clips.sample(STATISTICS_CLIPS).encoded())


def quiet_level(training_clips: Clips) -> float:
    """The RMS level, in dBFS, that the loudest second of nine clips in ten reaches. Never as low as faint hiss."""

    def level(samples: np.ndarray, rate: int) -> float:
        return 20 * np.log10(max(second.std() for second in np.array_split(samples, len(samples) // rate or 1)) + 1e-9)

    with parallel_map() as parallel:
        blocks = training_clips.sample(SURVEY_CLIPS).row_blocks(16)
        levels = [found for rows in blocks for _, found in parallel(lambda row: examine(row, level), rows)]
    return round(float(np.clip(np.quantile([found for found in levels if found is not None] or [0], 0.1), -45, -30)), 1)


def _surveyed(clips: Clips) -> tuple[list[ClipSurvey], np.ndarray]:
    """The readable clips' surveys, and their classes as flags."""
    with parallel_map() as parallel:
        results = [found for rows in clips.row_blocks(16) for found in parallel(_survey_row, rows)]
    return [found for found in results if found], clips.flags[[found is not None for found in results]]


def _shared_hertz(clips: Clips, surveys: list[ClipSurvey], flags: np.ndarray) -> float | None:
    """Where the narrowest classes end, if the files' bandwidth predicts the label."""
    if not bandwidths_differ(np.array([found.bandwidth for found in surveys])):
        return None
    wanted = min(BANDWIDTH_CLIPS_A_CLASS * len(clips.labels), MOST_BANDWIDTH_CLIPS, len(clips))
    if wanted > max(len(surveys), SURVEY_CLIPS):
        surveys, flags = _surveyed(clips.sample(wanted))
    if (band := shared_band(np.array([found.bandwidth for found in surveys]), flags)) is None:
        return None
    say(
        f"The files' rate or bandwidth predicts the label: {band.share:.0%} of the clips of {clips.labels[band.label]} "
        f"hold nothing above about {band.hertz:.0f} Hz, against {band.others:.0%} of the others."
    )
    return band.hertz


def _survey_row(row: Any) -> ClipSurvey | None:
    try:
        return ClipSurvey.of(*read_row(row))
    except ValueError:
        return None  # Featurising lists every unreadable clip at once.
