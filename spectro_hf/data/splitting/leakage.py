"""split.csv: which clips a model was trained on, so that no later test includes them or their sources."""

import mmap
import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from xxhash import xxh3_128

from ...audio.samples import encoded_part
from ...errors import SpectroError
from ...files import spreadsheet_text
from ..clips import Clips
from .splits import Split

SPLIT_FILE = "split.csv"
_COLUMNS = ("file", "start", "end", "group", "recording", "split", "digest")
_SAMPLED_PLACES, _SAMPLED_BYTES = 8, 2**14


def split_table(split: Split, starting_model: str) -> pd.DataFrame:
    """`earlier` marks the clips that the starting model had heard."""
    parts = [part.table.assign(split=name, recording=recording_ids(part)) for name, part in split.parts.items()]
    if (earlier := training_clips_of(starting_model)) is not None:
        parts.append(earlier.assign(split="earlier"))
    table = pd.concat(parts)
    return table[[name for name in _COLUMNS if name in table]]


def training_clips_of(model: str | os.PathLike) -> pd.DataFrame | None:
    """The clips that shaped `model` or a model that it started from; None if it came without its list."""
    if not (split_file := Path(model).expanduser() / SPLIT_FILE).is_file():
        return None
    split = pd.read_csv(split_file, dtype=str, keep_default_na=False).map(_as_written)
    return split[split["split"] != "test"]


def seen_in_training(clips: Clips, model: str | os.PathLike) -> np.ndarray | None:
    """A mask of the clips whose audio, recording or group is among the model's training clips."""
    if (trained := training_clips_of(model)) is None:
        return None
    trained, table = (
        trained.reindex(columns=_COLUMNS, fill_value=""),
        clips.table.assign(recording=recording_ids(clips)),
    )
    seen = np.zeros(len(clips), bool)
    for name in ("digest", "recording", "group"):
        if name in table:
            seen |= table[name].isin(set(trained[name]) - {""}).to_numpy()
    # 0.1.0 knew a recording only by its name.
    named_only = trained["file"][(trained["recording"] == "") & (trained["start"] != "")]
    return seen | table["file"].map(_base_name).isin(set(named_only.map(_base_name))).to_numpy()


def drop_leaked_test_clips(split: Split, model: str) -> Split:
    """Without the test clips that the starting model was trained on. A split that other runs share cannot lose any."""
    if (seen := seen_in_training(split.test, model)) is None or not seen.any():
        return split
    if split.is_shared or seen.all():
        raise SpectroError(
            f"{model} was trained on {seen.sum()} of the {len(seen)} test clips or on their sources, which would "
            "inflate the score. Give another --model or other clips, or test nothing: `train` with --test_size 0."
        )
    description = f"{split.description}, less {seen.sum()} test clips that the starting model had heard"
    return replace(split, test=split.test.select(np.flatnonzero(~seen)), description=description)


def recording_ids(clips: Clips) -> list[str]:
    """The same for every cut from one file, whatever it is called. Empty for audio that is in no file."""
    if clips.is_streamed:
        return [""] * len(clips)
    of_path = cache(_file_id)
    sources = (encoded_part(row["audio"]) for rows in clips.row_blocks() for row in rows)
    return ["" if one is None else _bytes_id(one) if isinstance(one, bytes) else of_path(str(one)) for one in sources]


def _file_id(path: str | os.PathLike) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _bytes_id(content)


def _bytes_id(content: bytes | mmap.mmap) -> str:
    """Long recordings are sampled, since reading a season of them would take hours."""
    digest = xxh3_128(str(len(content)).encode())
    step = len(content) // _SAMPLED_PLACES if len(content) > 2**24 else _SAMPLED_BYTES
    for start in range(0, len(content), step):
        digest.update(content[start : start + _SAMPLED_BYTES])
    return digest.hexdigest()[:20]


def _as_written(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a name such as @theo."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell


def _base_name(file: str) -> str:
    return file.replace("\\", "/").rpartition("/")[2].casefold()
