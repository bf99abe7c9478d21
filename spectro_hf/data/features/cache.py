"""The feature cache: Arrow shards written by `Dataset.map`, each named by everything that it depends on."""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets import Dataset, concatenate_datasets
from filelock import FileLock, Timeout
from xxhash import xxh3_128_hexdigest

from ...audio.samples import encoded_part
from ...console import progress, without_bars
from ...files import stable_hash
from ...frontends.front_end import FrontEnd
from ...memory import reusing_memory
from ..clips import DatasetAudio
from ..mapped import remapped
from ..reading import FACTS, Row, examine, parallel_map

USUAL_SHARD_CLIPS, MOST_SHARD_CLIPS = 200, 600


def cached_frames(dataset: Dataset, front_end: FrontEnd, folder: Path) -> Dataset:
    """For each row, its `FACTS` and its flattened half-precision frames as `pixel_values`."""
    folder.mkdir(parents=True, exist_ok=True)
    store = DatasetAudio(dataset.with_format(None))
    audio, everything = store.dataset, range(len(dataset))
    keys = [_clip_key(row) for start in everything[::64] for row in store.rows(everything[start : start + 64])]
    shared_key = front_end_key(front_end)
    paths = {rows: folder / f"{stable_hash(shared_key, keys[rows.start : rows.stop])}.arrow" for rows in _shards(keys)}
    done: dict[range, Dataset] = {}

    with (
        reusing_memory(),
        without_bars(datasets),
        progress("Features", len(audio)) as bar,
        ThreadPoolExecutor(2) as shards,  # With two in hand, the cores decode one while the other is written.
        parallel_map() as parallel,  # Closed first, so that Ctrl-C does not wait for the shards.
    ):

        def compute(batch: pa.Table) -> pa.Table:
            facts, encoded = zip(*parallel(lambda row: examine(row, front_end.encode), batch.to_pylist()))
            flat = [np.empty(0, np.float16) if frames is None else frames.numpy().ravel() for frames in encoded]
            offsets = np.cumsum([0, *map(len, flat)])
            bar.update(len(batch))
            values = pa.LargeListArray.from_arrays(offsets, np.concatenate(flat))
            return pa.Table.from_pylist(list(facts), schema=FACTS).append_column("pixel_values", values)

        def load_or_compute(rows: range, path: Path) -> Dataset:
            if path.exists() and (shard := _load(path, audio, rows)) is not None:
                bar.update(len(rows))
                return shard
            arrow = remapped(audio).select(rows).with_format("arrow")
            where = {"cache_file_name": str(path), "new_fingerprint": path.stem, "load_from_cache_file": False}
            arrow.map(compute, batched=True, batch_size=128, remove_columns=audio.column_names, **where)
            return Dataset.from_file(str(path))

        def take(rows: range, timeout: int) -> None:
            with suppress(Timeout), FileLock(paths[rows].with_suffix(".lock"), timeout=timeout):
                done[rows] = load_or_compute(rows, paths[rows])

        # Processes that share a cache split the work: first each takes the shards that no other holds, then waits.
        for timeout in (0, -1):
            list(shards.map(partial(take, timeout=timeout), [rows for rows in paths if rows not in done]))
    return concatenate_datasets([done[rows] for rows in paths])


def _load(path: Path, audio: Dataset, rows: range) -> Dataset | None:
    """A shard, unless it is damaged or records a failure that has since gone away."""
    try:
        shard = Dataset.from_file(str(path))
    except pa.ArrowInvalid, OSError:
        return None
    failed = [row for row, error in zip(rows, shard.data["error"].to_pylist()) if error]
    still_right = len(shard) == len(rows) and all("error" in examine(audio[row])[0] for row in failed)
    return shard if still_right else None


def _shards(keys: list[str]) -> list[range]:
    """Borders depend on the clips beside them, so adding or changing a file redoes one shard, not all after it."""
    borders = [0]
    for place, key in enumerate(keys):
        if place > borders[-1] and (int(key, 16) % USUAL_SHARD_CLIPS == 0 or place - borders[-1] == MOST_SHARD_CLIPS):
            borders.append(place)
    return [range(start, stop) for start, stop in zip(borders, [*borders[1:], len(keys)])]


def _clip_key(row: Row) -> str:
    source = encoded_part(row["audio"])
    content: Any = source
    if isinstance(source, bytes):
        content = xxh3_128_hexdigest(source)
    elif source is None:
        audio = row["audio"] or {}
        content = (
            xxh3_128_hexdigest(np.asarray(audio.get("array"), float).tobytes()),
            audio.get("sampling_rate"),
        )
    elif os.path.exists(source):
        status = os.stat(source)
        content = os.path.abspath(source), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stable_hash(content, row.get("start"), row.get("end"))


def front_end_key(front_end: FrontEnd) -> str:
    # A user's subclass is feature code too.
    names = [name for name in ("encode", "spectrogram", "transform", "whole_frames") if hasattr(front_end, name)]
    methods = [inspect.unwrap(getattr(type(front_end), name)).__code__ for name in names]
    overrides = [
        (code.co_code, [c for c in code.co_consts if not inspect.iscode(c)], code.co_names) for code in methods
    ]
    return stable_hash(front_end.cache_settings(), overrides, _library_code())


@cache
def _library_code() -> str:
    package = Path(__file__).parents[2]
    files = [*sorted(package.glob("audio/*.py")), *sorted(package.glob("frontends/*.py"))]
    files += [Path(__file__), package / "data" / "reading.py"]
    return stable_hash([file.read_bytes() for file in files], [*map(version, ("soundfile", "soxr", "torchaudio"))])
