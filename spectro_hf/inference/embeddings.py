"""Vectors for clips and windows, stored as Parquet and searched by cosine similarity."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..audio.decoding import AudioError, open_audio, read_audio
from ..errors import SpectroError
from .torch_engine import TorchEngine

PLACE_COLUMNS = ["file", "start", "end"]


def embed_clips(engine: TorchEngine, clips: list[tuple[np.ndarray, int]]) -> np.ndarray:
    return engine.embed_frames(*engine.encode(clips))


def embedding_rows(engine: TorchEngine, file: str, *, per_window: bool) -> pa.Table:
    """`file`, `start`, `end` and `embedding`: one row, or one for each window, read block by block."""
    times, vectors = [0.0], []
    try:
        for samples, rate in _windows(file, engine.facts.window_seconds) if per_window else [read_audio(file)]:
            times.append(times[-1] + len(samples) / rate)
            vectors.append(embed_clips(engine, [(samples, rate)])[0])
        if not vectors:
            raise AudioError("holds no samples")
    except AudioError as error:
        raise AudioError(f"{file}: {error}") from error
    embeddings = pa.FixedSizeListArray.from_arrays(np.concatenate(vectors), len(vectors[0]))
    columns = {"file": [file] * len(vectors), "start": np.round(times[:-1], 3), "end": np.round(times[1:], 3)}
    return pa.table({**columns, "embedding": embeddings}, metadata={"model": engine.embedding_key})


def find_similar(engine: TorchEngine, vector: np.ndarray, index: str | os.PathLike, top_k: int) -> pd.DataFrame:
    if top_k < 1:
        raise SpectroError(f"--top_k must be at least 1, got {top_k}.")
    try:
        stored = pq.ParquetFile(index)
    except pa.ArrowInvalid as error:
        raise SpectroError(f"{index} is not Parquet. Give a file that `spectro-hf embed` wrote.") from error
    if (stored.schema_arrow.metadata or {}).get(b"model") != engine.embedding_key.encode():
        raise SpectroError(
            f"{index} was not made with this model, so its vectors do not compare. Embed the audio again."
        )
    best = []
    for batch in stored.iter_batches(2**23 // len(vector) + 1):
        vectors = batch["embedding"].flatten().to_numpy().reshape(len(batch), -1)
        similarity = vectors @ vector / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(vector) + 1e-12)
        places = batch.select(PLACE_COLUMNS).to_pandas()
        best.append(places.assign(similarity=similarity.astype(float)).nlargest(top_k, "similarity"))
    return pd.concat(best).nlargest(top_k, "similarity").reset_index(drop=True)


def _windows(file: str, seconds: float) -> Iterator[tuple[np.ndarray, int]]:
    with open_audio(file) as stream:
        size, held = round(seconds * stream.rate), np.zeros(0, np.float32)
        for block in stream.blocks:
            held = np.concatenate([held, block])
            # A last sliver joins the window before it.
            while len(held) >= size * 1.25:
                yield held[:size], stream.rate
                held = held[size:]
        if len(held):
            yield held, stream.rate
