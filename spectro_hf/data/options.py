"""Options for reading and splitting a dataset."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import SpectroError, join_names
from ..options import option

COLUMN_FLAGS = tuple(f"{role}_column" for role in ("audio", "label", "fold", "group", "start", "end", "duration"))
PATTERN_GROUPS = ("label", "group", "fold", "split")


@dataclass
class DataOptions:
    """How to read a dataset. Columns left unset are recognised by name."""

    audio_column: str | None = option(None, "Column with the audio or its path.")
    label_column: str | None = option(None, "Column with the label, or several 0/1 columns joined by commas.")
    fold_column: str | None = option(None, "Column with the fold, or 'none' to ignore folds.")
    group_column: str | None = option(
        None, "Columns, joined by commas, whose equal values stay in one split; or 'none'."
    )
    start_column: str | None = option(
        None, "Column with the time at which each clip starts, or 'none' for whole files."
    )
    end_column: str | None = option(None, "Column with the time at which each clip ends.")
    duration_column: str | None = option(None, "Column with each clip's length, in place of --end_column.")
    name_pattern: str | None = option(
        None, "A regular expression on each file's path, whose named groups give its label, group, fold or split."
    )
    ignore_files: list[str] | None = option(None, "Files or folders of the dataset to leave out; * matches anything.")
    label_map: str | None = option(
        None, "Renames or merges classes: 'old=new,old2=new', or a table, JSON or YAML file. An empty name drops."
    )
    multi_label: bool | None = option(None, "Whether a clip can have several labels; by default, as the data shows.")
    dataset_config: str | None = option(None, "Configuration of a Hub dataset that has several.")
    skip_unreadable: bool = option(False, "Go on without unreadable clips, and list them in skipped.csv.")
    streaming: bool = option(False, "Read Parquet or WebDataset shards as they are needed, with no cache.")
    cache_dir: str | None = option(None, "Where features are cached; by default, in the `datasets` cache.")

    @property
    def pattern_groups(self) -> list[str]:
        return list(re.compile(self.name_pattern).groupindex) if self.name_pattern else []

    @property
    def cache_folder(self) -> Path:
        import datasets

        return Path(self.cache_dir or Path(datasets.config.HF_DATASETS_CACHE, "spectro_hf")).expanduser()

    def check_data(self) -> None:
        if isinstance(self.ignore_files, str):
            self.ignore_files = [self.ignore_files]
        if self.end_column and self.duration_column:
            raise SpectroError("--end_column and --duration_column contradict each other. Give one.")
        if (self.start_column or "").lower() == "none" and (self.end_column or self.duration_column):
            raise SpectroError("--start_column none takes whole files. Leave out --end_column and --duration_column.")
        try:
            groups = self.pattern_groups
        except re.error as error:
            raise SpectroError(f"--name_pattern is not a regular expression: {error}.") from error
        if self.name_pattern is not None and (not groups or set(groups) - set(PATTERN_GROUPS)):
            raise SpectroError(
                f"--name_pattern needs groups named {join_names(PATTERN_GROUPS)} and no others, "
                "as in '(?P<label>[a-z]+)_(?P<group>\\d+)'."
            )
        if both := [role for role in groups if getattr(self, f"{role}_column", None)]:
            raise SpectroError(f"--name_pattern and --{both[0]}_column both give the {both[0]}. Keep one.")

    def data_files(self, dataset: object) -> list[object]:
        """The paths that reading `dataset` is given."""
        return [*(dataset if isinstance(dataset, list | tuple) else [dataset]), self.label_map]


@dataclass
class SplitOptions:
    """How to split a dataset. By default: its own test split, else its last fold, else by group."""

    test_fold: str | None = option(None, "Fold to test on, or several joined by commas.")
    validation_fold: str | None = option(None, "Fold for early stopping, thresholds and calibration.")
    test_size: float | None = option(None, "Share of clips to test on, in place of folds (0.2 without). 0: no test.")
    validation_size: float | None = option(
        None, "Share of the training clips to validate on; by default none, or 0.1 from 2,000 multi-label clips."
    )
    split: Literal["auto", "grouped", "random"] = option(
        "auto", "'grouped' ignores the dataset's own splits and folds. 'random' ignores groups too, and flatters."
    )
    split_seed: int = option(0, "Draws another split. It is apart from --seed so that reruns share a test set.")

    @property
    def calibrates_on_training(self) -> bool:
        """Whether the fit itself gives held-out scores, so that no clip need be set aside for them."""
        return False

    def check_split(self) -> None:
        if self.split not in ("auto", "grouped", "random"):
            raise SpectroError(f"--split must be auto, grouped or random, got {self.split}.")
        for part in ("test", "validation"):
            size, fold = getattr(self, f"{part}_size"), getattr(self, f"{part}_fold")
            if size is not None and not 0 <= size < 1:
                raise SpectroError(f"--{part}_size is a share from 0 to 1, such as 0.2; got {size:g}.")
            if fold is not None and (size is not None or self.split != "auto"):
                other = f"--{part}_size" if size is not None else f"--split {self.split}"
                raise SpectroError(f"--{part}_fold and {other} contradict each other. Give one.")


@dataclass
class ClipOptions(SplitOptions, DataOptions):
    """Both of the above."""
