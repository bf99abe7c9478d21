"""Decoding a dataset's rows on all cores, and accounting for those that cannot be."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from ..audio.decoding import AudioError, AudioStream, audio_seconds, length_and_rate, read_with_header
from ..audio.landmarks import find_peaks
from ..audio.samples import decoded_part, encoded_part
from ..console import say
from ..errors import SpectroError
from .tables.times import Header

Row = Mapping[str, Any]
AUDIO_COLUMNS = ("audio", "start", "end")
FACTS = pa.schema(
    {
        "digest": pa.string(),
        "seconds": pa.float64(),
        "rate": pa.int64(),
        "channels": pa.int64(),
        "codec": pa.string(),
        "level_db": pa.float64(),  # RMS, in dBFS.
        "peaks": pa.binary(),  # For finding near-copies.
        "error": pa.string(),
    }
)


def read_row(row: Row) -> tuple[np.ndarray, int]:
    """Mono samples and their rate, cut to the row's start and end."""
    samples, stream = _read(row)
    return samples, stream.rate


def _read(row: Row) -> tuple[np.ndarray, AudioStream]:
    start, end = row.get("start") or 0.0, row.get("end")
    if (encoded := encoded_part(row["audio"])) is None:
        samples, rate = decoded_part(row["audio"], None)
        if end is not None and not _is_already_cut(len(samples) / rate, start, end):
            samples = samples[round(start * rate) : round(end * rate)]
        if not len(samples):
            raise AudioError(f"the clip starts at {start:g} s, after the audio ends")
        return samples, AudioStream(rate, 1, None, iter(()))
    if start and end is not None and _is_already_cut(audio_seconds(encoded), start, end):
        start, end = 0.0, None
    return read_with_header(encoded, start, end)


def header_of(audio: Any) -> Header | None:
    """A clip's length and rate; None if it cannot be read, which is reported with all such clips."""
    try:
        if (encoded := encoded_part(audio)) is None:
            samples, rate = decoded_part(audio, None)
            return Header(len(samples) / rate, rate)
        return Header(*length_and_rate(encoded))
    except ValueError:
        return None


def _is_already_cut(seconds: float, start: float, end: float) -> bool:
    """Whether a file is the clip itself, and the times only say where in some recording it came from."""
    return end > seconds + 0.05 and abs(end - start - seconds) < 0.05


def examine[Result](row: Row, compute: Callable[[np.ndarray, int], Result] | None = None) -> tuple[dict, Result | None]:
    """A row's `FACTS`, and `compute` of its audio. The digest is of the samples, so it is the same in WAV and FLAC."""
    try:
        samples, stream = _read(row)
    except ValueError as error:
        return {"error": str(error)}, None
    facts = {
        "digest": xxh3_128_hexdigest(np.ascontiguousarray(samples).data)[:20],
        "seconds": len(samples) / stream.rate,
        "rate": stream.rate,
        "channels": stream.channels,
        "codec": stream.codec,
        "level_db": 10 * math.log10(float(np.einsum("i,i", samples, samples)) / len(samples) + 1e-14),
        "peaks": find_peaks(samples, stream.rate).tobytes(),
    }
    return facts, compute and compute(samples, stream.rate)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def parallel_map[Result]() -> Iterator[Callable[[Callable[[Any], Result], Sequence[Any]], list[Result]]]:
    """A parallel `map`. Decoding and FFTs release the GIL, and threads cannot deadlock after torch as forks can."""
    workers = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else 0
    # One clip a thread beats all threads on each clip.
    pool = ThreadPoolExecutor(workers, initializer=lambda: torch and torch.set_num_threads(1))
    try:
        yield lambda function, items: list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
        if torch:
            torch.set_num_threads(torch_threads)


def unreadable_among(table: pd.DataFrame, *, skip: bool) -> pd.DataFrame:
    """The `file` and `error` of rows that failed. Unless `skip`, any such row raises one error that lists all."""
    failed = table.loc[table["error"].notna(), ["file", "error"]]
    if len(failed) and (not skip or len(failed) == len(table)):
        lines = "".join(f"\n  {file}: {error}" for file, error in failed.to_numpy())
        way_out = "Check the paths and --audio_column."
        if len(failed) < len(table):
            way_out = "Fix or remove them, or pass --skip_unreadable. Cached features are kept."
        raise SpectroError(f"{len(failed)} of {len(table)} clips cannot be read:{lines}\n{way_out}")
    if len(failed):
        say(f"Skipping {len(failed)} unreadable clips.")
    return failed
