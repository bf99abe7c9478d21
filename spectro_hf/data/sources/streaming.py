"""Training from shards with no cache. Only a line of description a clip stays in memory."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import datasets
import numpy as np
import pyarrow as pa
from datasets import Dataset, Features

from ...console import progress, without_bars
from ...errors import SpectroError
from ..clips import Clips
from ..entries.assembling import to_dataset
from ..entries.listing import Listing
from ..entries.usage import Usage
from ..options import DataOptions
from ..reading import FACTS, Row, examine, parallel_map
from ..tables.columns import named
from ..tables.times import Header
from .arrow import class_names, describe_rows, embedded_column, file_names, numbered, read_listing, with_split
from .loading import Source, find_shards, source_name
from .shards import Shard

OPEN_SHARDS = 8


class ShardAudio:
    """Rows by position, cheap when each shard is asked for front to back."""

    def __init__(self, shards: list[Shard], column: str, block_sizes: list[list[int]]) -> None:
        self.shards, self.column = shards, column
        self.blocks = [(shard, place) for shard, sizes in enumerate(block_sizes) for place in range(len(sizes))]
        self.block_starts = np.cumsum([0, *(size for sizes in block_sizes for size in sizes)])
        self._open: OrderedDict[int, tuple[Iterator[pa.Table], int, pa.Table | None]] = OrderedDict()

    def __getstate__(self) -> dict:
        return {**self.__dict__, "_open": OrderedDict()}

    def rows(self, positions: Sequence[int]) -> list[Row]:
        rows: list[Row] = []
        for position, block in zip(positions, self._block_of(np.asarray(positions))):
            cell = self._read(*self.blocks[block])[self.column][int(position - self.block_starts[block])]
            rows.append({"audio": cell.as_py()})
        return rows

    def shuffle_keys(self, positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Sort keys for an epoch: a few random shards at a time, mixing their first blocks, then their second..."""
        shard, place = np.array(self.blocks)[self._block_of(positions)].T
        turn = random.permutation(len(self.shards))[shard] // OPEN_SHARDS
        return turn * len(self.blocks) + place + random.random(len(positions))

    def _block_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.block_starts, positions, side="right") - 1

    def _read(self, shard: int, place: int) -> pa.Table:
        state = self._open.pop(shard, None)
        reader, reached, block = state if state and state[1] <= place else (self.shards[shard].blocks(), -1, None)
        for _ in range(place - reached):
            block = next(reader)
        self._open[shard] = reader, place, block
        if len(self._open) > OPEN_SHARDS:
            self._open.popitem(last=False)
        return block


def stream_clips(source: Source, options: DataOptions) -> Clips:
    """Read the shards once, to learn the classes, the duplicates and the unreadable clips before training."""
    options.check_data()
    shards = find_shards(source, options)
    if not shards:
        raise SpectroError(f"--streaming needs Parquet or WebDataset shards, and {source} has none. Leave it out.")
    several_splits = len({shard.split for shard in shards}) > 1
    tables, paths, facts, features = [], [], [], []
    block_sizes: list[list[int]] = [[] for _ in shards]
    column = None
    with parallel_map() as parallel, progress("Reading", None) as bar:
        for shard, sizes in zip(shards, block_sizes):
            for block in shard.blocks():
                column = column or embedded_column(block.schema, options.audio_column, origin=shard.url)
                if column not in block.column_names:
                    raise SpectroError(f"--streaming needs the audio inside the shards, and {shard.url} has none.")
                if not sizes:
                    features.append(Features.from_arrow_schema(block.schema))
                table, names = describe_rows(block, column, features[-1])
                tables.append(with_split(table, shard.split) if several_splits else table)
                paths.extend(names)
                found = parallel(examine, [{"audio": cell} for cell in block[column].to_pylist()])
                facts.append(pa.Table.from_pylist([clip for clip, _ in found], schema=FACTS))
                sizes.append(len(block))
                bar.update(len(block))
    if column is None:
        raise SpectroError(f"{source} has no rows.")

    table = numbered(tables)
    positions = Dataset.from_dict({"audio": np.arange(len(table))})
    known, usage = pa.concat_tables(facts), Usage()

    def header_of(row: int) -> Header | None:
        seconds, rate = (known[name][row].as_py() for name in ("seconds", "rate"))
        return rate and Header(seconds, rate)

    listing = Listing(source_name(source), table, file_names(table, paths), positions, header_of)
    listing.class_names, listing.embedded_columns = class_names(features), [column, *named(list(table), "audio")[:1]]
    with without_bars(datasets):
        dataset = to_dataset([read_listing(listing, options, usage)], options, usage)
    kept = dataset.with_format("arrow")[:]["audio"].to_numpy()
    clips = Clips.of(dataset, ShardAudio(shards, column, block_sizes))
    clips = replace(clips, table=clips.table.set_axis(kept)).as_read(usage, options).with_facts(known.take(kept))
    if "start" in clips.table and ((clips.table["end"] - clips.table["start"]) < clips.table["seconds"] - 0.05).any():
        raise SpectroError("--streaming does not cut clips at start and end. Leave it out, or store the clips cut.")
    return clips
