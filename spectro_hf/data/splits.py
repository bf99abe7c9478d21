"""Which clips train, validate and test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset, DatasetDict

from ..errors import SpectroError, listing
from .clips import ALWAYS_TRAINING, Clips
from .grouping import hold_out, source_ids
from .loading import load_audio_dataset
from .options import SplitOptions
from .sources.listing import plain_fold
from .tables.labels import natural_order

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    train: Clips
    validation: Clips
    test: Clips
    description: str

    @property
    def parts(self) -> dict[str, Clips]:
        return {name: getattr(self, name) for name in PARTS}

    def facts(self) -> dict[str, Any]:
        """What metrics.json says of the split. It names no file, speaker or other source, since it goes to the Hub."""
        return {"split": self.description, "test_sharing_source": self.shared_sources(), "split_cautions": []}

    def shared_sources(self) -> int:
        """How many test clips share a group, a file or their exact audio with a training clip."""
        sources = source_ids(pd.concat([self.train.table, self.test.table]))
        return int(np.isin(sources[len(self.train) :], sources[: len(self.train)]).sum())


def split_dataset(dataset: Dataset, **options: Any) -> DatasetDict:
    """Split a dataset as `train` would. `options` are the split flags, such as `test_fold=5`."""
    source = load_audio_dataset(dataset)
    split = make_split(Clips.of(source).examined(), SplitOptions(**options))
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
        raise SpectroError(f"--{flag} {folds} is not among the dataset's folds: {listing(known)}.")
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
        raise SpectroError("--validation_fold and --test_fold are the same. The test fold must pick nothing.")

    share = options.validation_size
    if options.validation_fold is not None:
        description += f"; validation on fold {options.validation_fold}"
    elif share is None and (validation := (own == "validation") & ~test).any():
        description += "; the dataset's own validation split"
    elif share := (0.1 * (needs_validation or clips.multi_label) if share is None else share):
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
        others = sorted(set(clips.table["fold"][~test & ~validation]), key=natural_order)
        return test, f"test on fold {fold}, train on fold{'s' * (len(others) > 1)} {listing(others, 20)}"

    share = 0.2 if options.test_size is None else options.test_size
    test = np.zeros(len(clips), bool)
    if not share:
        return test, "no test split"
    rest = np.flatnonzero(~validation)
    test[rest[_hold_out(clips.select(rest), share, options, "test")]] = True
    if not test.any():
        raise SpectroError(
            "No clip can be held out for testing: each class has a single source (one clip, recording or group). "
            f"Add recordings, {'pass --group_column none, ' * ('group' in clips.table)}accept a flattering score "
            "with --split random, or train without a score by --test_size 0."
        )
    if options.split == "random":
        return test, f"a random {share:.0%} of each class for testing, with sources on both sides"
    together = "groups, " * ("group" in clips.table) + "clips of one file, " * ("start" in clips.table)
    return test, f"about {share:.0%} of each class for testing, keeping together {together}identical audio"


def _hold_out(clips: Clips, share: float, options: SplitOptions, part: str) -> np.ndarray:
    return hold_out(clips, share, grouped=options.split != "random", salt=f"{part} {options.split_seed}")
