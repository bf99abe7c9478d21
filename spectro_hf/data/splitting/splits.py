"""Which clips train, validate and test."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from datasets import DatasetDict

from ...api import with_options
from ...errors import SpectroError, join_names
from ...options import options_of
from ..clips import ALWAYS_TRAINING, Clips
from ..entries.listing import plain_fold
from ..options import ClipOptions, DataOptions, SplitOptions
from ..origins.links import has_known_sources, source_ids
from ..sources.loading import Source, read_source
from ..tables.labels import natural_order
from .grouping import hold_out

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    train: Clips
    validation: Clips
    test: Clips
    description: str
    is_one_of_folds: bool = False  # Its results are pooled with those of the other folds.
    is_shared: bool = False  # Other runs rely on its test clips.

    @property
    def parts(self) -> dict[str, Clips]:
        return {name: getattr(self, name) for name in PARTS}

    @property
    def calibration(self) -> Clips:
        """The clips that thresholds are chosen on: training clips, scored without their source, if no others."""
        return self.validation if len(self.validation) else self.train

    @property
    def local_description(self) -> str:
        """With the names of the held-out folds, which `description` leaves out where they may be people's."""
        if not re.match(r"test on \d+ of the", self.description):
            return self.description
        tested = sorted(set(self.test.table["fold"]), key=natural_order)
        return f"{self.description} (tested: {join_names(tested)})"

    def facts(self) -> dict[str, Any]:
        """What metrics.json says of the split. It names no file, speaker or other source, since it goes to the Hub."""
        return {
            "split": self.description,
            "test_sharing_source": self.shared_sources(),
            "split_cautions": self.cautions(),
        }

    def shared_sources(self) -> int | None:
        """How many test clips share a group, a file or their sound with a training clip; None if that is unknown."""
        table = pd.concat([self.train.table, self.test.table])
        sources = source_ids(table)
        shared = int(np.isin(sources[len(self.train) :], sources[: len(self.train)]).sum())
        return shared if shared or has_known_sources(table) else None

    def cautions(self) -> list[str]:
        """What a score on this split cannot say, for want of sources."""
        if not len(self.test):
            return []
        whole = pd.concat([part.table for part in self.parts.values()])
        flags, sources = np.concatenate([part.flags for part in self.parts.values()]), source_ids(whole)
        counts = np.array([len(set(sources[own])) for own in flags.T])
        labels, is_tested = np.array(self.train.labels, object), self.test.class_counts > 0
        is_trained = self.train.class_counts > 0
        notes = []
        if len(apart := labels[(counts == 1) & ~(is_tested & is_trained)]):
            notes.append(
                f"All clips of {join_names(apart)} come from one source, so no model can be both trained and tested on "
                "them. The score says nothing of how well they are recognised."
            )
        if len(untrained := labels[is_tested & ~is_trained]):
            notes.append(
                f"The test has clips of {join_names(untrained)} and training has none, so they count as mistakes."
            )
        if len(leaked := labels[(counts == 1) & is_tested & is_trained]):
            notes.append(
                f"All clips of {join_names(leaked)} come from one source, which is in both training and "
                "test. The score "
                "says how well the model knows that source again, and not how it does on new recordings."
            )
        if has_known_sources(whole) and not has_known_sources(whole.drop(columns="copies", errors="ignore")):
            notes.append(
                "Only near-copies are known as sources. If other clips share a speaker or recording with training "
                "clips, the scores are higher than they will be on new recordings."
            )
        if not self.is_one_of_folds and len(self.test) > 1 and len(set(source_ids(self.test.table))) == 1:
            notes.append(
                "All test clips come from one source, so another could score very differently, and the interval "
                "is wide. Cross-validation (spectro-hf cv) tests on all."
            )
        return notes


@with_options(ClipOptions)
def split_dataset(dataset: Source, *, options: ClipOptions) -> DatasetDict:
    """Split a dataset as `train` would.

    Args:
        dataset: Anything that `load_audio_dataset` takes or gives.

    Returns:
        Those of "train", "validation" and "test" that have clips.

    Example:
        >>> splits = split_dataset("clips", test_size=0.25)
    """
    source, usage = read_source(dataset, options_of(options, DataOptions))
    split = make_split(Clips.of(source).as_read(usage, options).examined(), options)
    return DatasetDict({name: source.select(part.table.index) for name, part in split.parts.items() if len(part)})


def fold_names(clips: Clips) -> list[str]:
    """The dataset's folds in order; none if there is only one."""
    folds = sorted(set(clips.table["fold"]) - {ALWAYS_TRAINING}, key=natural_order) if "fold" in clips.table else []
    return folds if len(folds) > 1 else []


def in_folds(clips: Clips, folds: object, *, flag: str) -> np.ndarray:
    """A mask of the clips in the folds that the user named."""
    if "fold" not in clips.table:
        raise SpectroError(f"--{flag} needs folds, and the dataset has none. Name their column with --fold_column.")
    known = sorted(set(clips.table["fold"]), key=natural_order)
    wanted = [plain_fold(fold) for fold in str(folds).split(",")]
    if set(wanted) - set(known):
        raise SpectroError(f"--{flag} {folds} is not among the dataset's folds: {join_names(known)}.")
    return clips.table["fold"].isin(wanted).to_numpy()


def make_split(clips: Clips, options: SplitOptions, *, needs_validation: bool = False) -> Split:
    options.check_split()
    own = clips.table["split"].to_numpy() if "split" in clips.table and options.split == "auto" else None
    own = own if own is not None and (own == "train").any() else np.full(len(clips), "train")
    validation = np.zeros(len(clips), bool)
    if options.validation_fold is not None:
        validation = in_folds(clips, options.validation_fold, flag="validation_fold")
    test, description = _choose_test(clips, options, own, validation)
    if (validation & test).any():
        raise SpectroError(
            "--validation_fold and --test_fold are the same. Test data must not be used for model selection."
        )

    wants_validation = needs_validation or clips.task.wants_validation(int((~test).sum()))
    share, default_share = options.validation_size, 0.1 * (wants_validation and not options.calibrates_on_training)
    if options.validation_fold is not None:
        description += f"; validation on {_public_folds(clips, validation)}"
    elif share is None and (validation := (own == "validation") & ~test).any():
        description += "; the dataset's own validation split"
    elif share := (default_share if share is None else share):
        rest = np.flatnonzero(~test)
        validation[rest[_hold_out(clips.select(rest), share, options, "validation")]] = True
        if options.validation_size and not validation.any():
            raise SpectroError("--validation_size: each class has a single source, so none can be held out.")
        description += f"; {share:.0%} of the rest for validation" * bool(validation.any())

    train = ~test & ~validation
    if "digest" in clips.table and options.split != "random":
        digests = clips.table["digest"]
        before = train.sum() + validation.sum()
        validation = validation & ~digests.isin(digests[test].dropna()).to_numpy()
        train &= ~digests.isin(digests[test | validation].dropna()).to_numpy()
        if dropped := int(before - train.sum() - validation.sum()):
            description += f"; {dropped} exact copies of held-out clips left out"
    if not train.any():
        raise SpectroError(f"No clips are left to train on ({description}).")
    parts = [clips.select(np.flatnonzero(mask)) for mask in (train, validation, test)]
    return Split(parts[0], parts[1], parts[2], description)


def _choose_test(
    clips: Clips, options: SplitOptions, own: np.ndarray, validation: np.ndarray
) -> tuple[np.ndarray, str]:
    folds = fold_names(clips) if options.split == "auto" else []
    fold = options.test_fold
    if fold is None and options.test_size is None:
        if (own == "test").any():
            return own == "test", "the dataset's own test split"
        if (own == "validation").any() and not folds:
            return own == "validation", "the dataset's own validation split, used as the test split"
        fold = next((name for name in reversed(folds) if not validation[clips.table["fold"] == name].any()), None)
    if fold is not None:
        test = in_folds(clips, fold, flag="test_fold")
        return test, f"test on {_public_folds(clips, test)}, train on {_public_folds(clips, ~test & ~validation)}"

    share = 0.2 if options.test_size is None else options.test_size
    test = np.zeros(len(clips), bool)
    if not share:
        return test, "no test split"
    rest = np.flatnonzero(~validation)
    test[rest[_hold_out(clips.select(rest), share, options, "test")]] = True
    if not test.any() and options.split != "random" and (clips.sources_are_guessed or "copies" in clips.table):
        # What was only guessed does not stop a run. `Split.cautions` says what its score then means.
        certain = clips.table.drop(columns=["copies", *["group"] * clips.sources_are_guessed], errors="ignore")
        test[rest[_hold_out(replace(clips, table=certain).select(rest), share, options, "test")]] = True
        if test.any():
            return (
                test,
                f"about {share:.0%} of each class for testing, with sources on both sides, as each has only one",
            )
    if not test.any():
        raise SpectroError(
            "No clip can be held out for testing: each class has a single source (one clip, recording or group). "
            f"Add recordings, {'pass --group_column none, ' * ('group' in clips.table)}accept a flattering score "
            "with --split random, or train without a score by --test_size 0."
        )
    if options.split == "random":
        return test, f"a random {share:.0%} of each class for testing, with sources on both sides"
    together = "groups, " * ("group" in clips.table) + "clips of one file, " * ("start" in clips.table)
    alike = "near-copies" if clips.finds_copies else "identical audio"
    return test, f"about {share:.0%} of each class for testing, keeping together {together}{alike}"


def _public_folds(clips: Clips, chosen: np.ndarray) -> str:
    """Folds by their numbers. Other names are counted instead: they may be people's, and this goes to the Hub."""
    folds = sorted(set(clips.table["fold"][chosen]) - {ALWAYS_TRAINING}, key=natural_order)
    if all(re.fullmatch(r"\d{1,2}", fold) for fold in set(clips.table["fold"]) - {ALWAYS_TRAINING}):
        return f"fold{'s' * (len(folds) > 1)} {join_names(folds, 20)}"
    return f"{len(folds)} of the {len(fold_names(clips))} folds"


def _hold_out(clips: Clips, share: float, options: SplitOptions, part: str) -> np.ndarray:
    return hold_out(clips, share, grouped=options.split != "random", salt=f"{part} {options.split_seed}")
