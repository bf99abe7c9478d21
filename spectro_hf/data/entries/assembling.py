"""From the entries of one or more sources to the one layout that the rest of the library reads."""

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetInfo, Features, List, concatenate_datasets

from ...errors import SpectroError, join_names
from ..annotations.marks import BACKGROUND
from ..clips import ALWAYS_TRAINING
from ..options import COLUMN_FLAGS, DataOptions
from ..origins.guessing import guess_sources
from ..origins.links import linked_rows
from ..origins.values import Candidate
from ..tables.columns import SPLIT_NAMES, has_columns
from ..tables.labels import Labels, read_labels
from ..tables.text import cell_text
from .file_tree import matches
from .listing import GROUP_PREFIX, POSSIBLE_PREFIX, Entries
from .usage import Usage

IGNORED = "by --ignore_files"
READ_BEFORE = "Clips as spectro_hf reads them."


def to_dataset(sources: list[Entries], options: DataOptions, usage: Usage) -> Dataset:
    """Columns audio, file and label, and those of fold, group, split, start and end that the sources have."""
    origin = join_names((source.origin for source in sources), 3)
    _check_column_flags(options, usage, origin)
    parts = [
        _kept_rows(source, options, usage).assign(source=at, path=lambda rows: rows["file"])
        for at, source in enumerate(sources)
    ]
    _check_ignore_files(options, usage, origin)
    if len(sources) > 1:
        parts = [
            part.assign(row=[f"{row} of {source.origin}" for row in part["row"]])
            for part, source in zip(parts, sources)
        ]
    rows = _without_repeats(pd.concat(parts, ignore_index=True), sources, usage)
    if rows.empty:
        raise SpectroError(f"{origin} has no labelled clips. Check --label_column and --ignore_files.")
    declared = [source.class_names for source in sources]
    labels = read_labels(
        rows["label"].set_axis(rows["row"]),
        origin=origin,
        multi_label=options.multi_label,
        label_map=options.label_map,
        declared=list(dict.fromkeys(name for names in declared for name in names)) if all(declared) else [],
    )
    if not labels.names:
        raise SpectroError(f"{origin} has no labelled clips. Check --label_column and --label_map.")
    rows["label"] = pd.Series(labels.of_rows, index=rows.index, dtype=object)
    rows["written"] = pd.Series(map(tuple, labels.as_written), index=rows.index, dtype=object)
    if not labels.multi_label:
        rows = rows[rows["label"].map(bool)]
    if options.multi_label is not False and not any(source.embedded for source in sources):
        rows = _one_row_a_clip(rows, labels, origin)

    content = {"file": pa.array(rows["file"])}
    if "fold" in rows:
        content["fold"] = pa.array(rows["fold"].fillna(ALWAYS_TRAINING))
    if len((groups := _groups(rows.reset_index(drop=True), sources, options, usage)).columns):
        content["group"] = pa.array(_one_group_column(groups))
    if "split" in rows:
        content["split"] = pa.array(rows["split"].fillna("train"))
    content |= {edge: pa.array(rows[edge], pa.float64(), from_pandas=True) for edge in ("start", "end") if edge in rows}
    number = {name: place for place, name in enumerate(labels.names)}
    ids = [[number[name] for name in names] if labels.multi_label else number[names[0]] for names in rows["label"]]
    label_feature = List(ClassLabel(names=labels.names)) if labels.multi_label else ClassLabel(names=labels.names)
    features = Features({**Features.from_arrow_schema(pa.table(content).schema), "label": label_feature})
    described = Dataset(
        pa.table({**content, "label": ids}, schema=features.arrow_schema),
        info=DatasetInfo(READ_BEFORE, features=features),
    )
    return concatenate_datasets([_audio_of(rows, sources), described], axis=1)


def _check_column_flags(options: DataOptions, usage: Usage, origin: str) -> None:
    used = [name for names in usage.columns.values() for name in names]
    for flag in COLUMN_FLAGS:
        name = getattr(options, flag)
        if name and name.lower() != "none" and not has_columns([*used, *usage.columns, "column_3"], name):
            known = join_names(dict.fromkeys([*used, *usage.other_columns]), 30)
            raise SpectroError(f"{origin} has no column '{name}' for --{flag}. It has: {known}.")


def _check_ignore_files(options: DataOptions, usage: Usage, origin: str) -> None:
    for pattern in options.ignore_files or []:
        if not any(matches(name, pattern) for name in usage.left_out.get(IGNORED, ())):
            raise SpectroError(f"--ignore_files '{pattern}' matches nothing in {origin}. Give a path within it.")


def _kept_rows(source: Entries, options: DataOptions, usage: Usage) -> pd.DataFrame:
    """Without ignored files, extra splits and a test split that has no labels."""
    rows = source.rows
    if "start" in rows and rows["start"].notna().any():  # Among events, a row with neither times nor label says "none".
        is_empty = rows["start"].isna() & rows["label"].map(
            lambda cell: not isinstance(cell, list) and not cell_text(cell)
        )
        is_test = rows["split"] == "test" if "split" in rows else False
        rows = rows.assign(label=rows["label"].mask(is_empty & ~np.asarray(is_test), BACKGROUND))
    if options.ignore_files:
        is_ignored = rows["file"].map(lambda name: any(matches(name, pattern) for pattern in options.ignore_files))
        usage.leave_out(IGNORED, rows["file"][is_ignored])
        rows = rows[~is_ignored]
    if "split" not in rows:
        return rows
    splits = rows["split"].fillna("").astype(str)
    is_labelled = rows["label"].map(lambda cell: isinstance(cell, list) or bool(cell_text(cell)))
    is_extra, present = ~splits.isin(list(SPLIT_NAMES)), set(splits[is_labelled])
    # Beside a training split and a held-out one, the rest may be unchecked or overlap them.
    is_dropped = is_extra & ("train" in present) & ((splits != "") | bool(present & {"validation", "test"}))
    is_dropped |= (is_extra | (splits == "test")) & (splits != "") & ~splits.isin(present)
    for split, files in rows["file"][is_dropped].groupby(splits):
        usage.leave_out(
            f"in the split '{split}'" + ", which has no labels" * (split not in present) if split else "in no split",
            files,
        )
    splits = splits.mask(is_extra, "train")
    if set(splits[~is_dropped]) == {"validation", "test"}:  # A development set and an evaluation set.
        splits = splits.replace("validation", "train")
    rows = rows.assign(split=splits)[~is_dropped]
    return rows.drop(columns="split") if set(rows["split"]) == {"train"} else rows


def _without_repeats(rows: pd.DataFrame, sources: list[Entries], usage: Usage) -> pd.DataFrame:
    """Of several datasets, each file's name starts with its own; and a clip that two of them hold counts once."""
    if len(sources) == 1:
        return rows
    is_path = rows["audio"].map(lambda audio: isinstance(audio, str))
    clips = rows.filter(["audio", "start", "end"]).assign(label=rows["label"].map(str))
    is_repeat = is_path & clips.duplicated()
    usage.leave_out("already in an earlier dataset", rows["file"][is_repeat])
    prefixes = [source.origin.rstrip("/\\").replace("\\", "/").rpartition("/")[2] for source in sources]
    prefixes = [f"{prefix} ({at + 1})" if prefixes.count(prefix) > 1 else prefix for at, prefix in enumerate(prefixes)]
    files = [f"{prefixes[source]}/{file}" for source, file in zip(rows["source"], rows["file"])]
    rows = rows.assign(file=files)[~is_repeat]
    return rows.assign(file=rows["file"].mask(is_path, rows.groupby(rows["audio"].map(str))["file"].transform("first")))


def _one_row_a_clip(rows: pd.DataFrame, labels: Labels, origin: str) -> pd.DataFrame:
    """Tables often give a clip one row for each of its labels."""
    places = rows.filter(["file", "start", "end"])
    if not places.duplicated().any():
        return rows
    clip = places.groupby(list(places), dropna=False, sort=False).ngroup().to_numpy()
    merged: list[dict[str, None]] = [{} for _ in range(clip.max() + 1)]
    for number, names in zip(clip, rows["label"]):
        merged[number].update(dict.fromkeys(names))
    if labels.multi_label:
        return rows[~places.duplicated()].assign(label=[list(names) for names in merged])
    if several := [number for number, names in enumerate(merged) if len(names) > 1]:
        raise SpectroError(
            f"{origin}, row {join_names(rows['row'][clip == several[0]])}: one clip with different labels. "
            "Pass --multi_label true to merge such rows, or --multi_label false to keep them apart."
        )
    return rows


def _groups(rows: pd.DataFrame, sources: list[Entries], options: DataOptions, usage: Usage) -> pd.DataFrame:
    """A column for each way in which clips share a source. Unless a flag says which, they are guessed."""

    def with_prefix(prefix: str) -> pd.DataFrame:
        return rows.filter(like=prefix).fillna("").astype(object).rename(columns=lambda name: name.removeprefix(prefix))

    groups, possible = with_prefix(GROUP_PREFIX).map(str.casefold), with_prefix(POSSIBLE_PREFIX)
    found = [Candidate(f"the same {name}", groups[name]) for name in groups]
    if (
        options.group_column is None
        and "group" not in options.pattern_groups
        and not all(one.was_read_before for one in sources)
    ):
        groups, guessed = guess_sources(list(rows["path"]), rows["written"], groups, possible)
        usage.use_columns("group", [name for name in possible if f"the same {name}" in groups])
        usage.sources_are_guessed = not found and bool(guessed)
        found += guessed
    usage.sources = [candidate.described(rows["file"]) for candidate in found]
    return groups


def _one_group_column(cells: pd.DataFrame) -> pd.Series:
    """Clips that share a value in any of the columns are one group, named by the first of its values."""
    if cells.shape[1] == 1:
        return cells.iloc[:, 0]
    names = cells.mask(cells == "").bfill(axis=1).iloc[:, 0].fillna("").astype(str)
    return names.groupby(linked_rows(cells)).transform("min")


def _audio_of(rows: pd.DataFrame, sources: list[Entries]) -> Dataset:
    columns = []
    for at, own in rows.groupby("source")["audio"]:
        embedded = sources[at].embedded
        if embedded is None:
            columns.append(Dataset.from_dict({"audio": list(own)}))
        else:
            columns.append(embedded if len(own) == len(embedded) else embedded.select(np.asarray(own, int)))
    if len({column.data.schema.field("audio").type for column in columns}) > 1:
        columns = list(map(_in_any_form, columns))
    return columns[0] if len(columns) == 1 else concatenate_datasets(columns)


def _in_any_form(column: Dataset) -> Dataset:
    """With one type for paths, files' bytes and arrays, so that datasets of each can be joined."""
    kind = pa.struct(
        {"path": pa.string(), "bytes": pa.binary(), "array": pa.list_(pa.float32()), "sampling_rate": pa.int64()}
    )

    def convert(batch: pa.Table) -> pa.Table:
        cells = [
            {"path" if isinstance(cell, str) else "bytes": cell} if isinstance(cell, str | bytes) else cell
            for cell in batch["audio"].to_pylist()
        ]
        return pa.table({"audio": pa.array(cells, kind)})

    features = Features.from_arrow_schema(pa.schema({"audio": kind}))
    return column.with_format("arrow").map(convert, batched=True, batch_size=64, features=features).with_format(None)
