"""Parquet and WebDataset shards, local or on the Hub, read front to back in blocks."""

import json
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, groupby, islice
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError

from ...audio.formats import is_audio_name
from ...errors import SpectroError, join_names
from ...files import stable_hash
from ..entries.file_tree import FileTree
from ..tables.columns import split_name

SHARD_SUFFIXES = (".parquet", ".tar", ".tar.gz", ".tgz")
BLOCK_ROWS = 64


@dataclass(frozen=True)
class Shard:
    url: str
    split: str

    def blocks(self) -> Iterator[pa.Table]:
        """The rows, `BLOCK_ROWS` at a time."""
        try:
            with fsspec.open(self.url, "rb", expand=False) as file:
                if self.url.lower().endswith(".parquet"):
                    reader = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
                    for batch in reader.iter_batches(BLOCK_ROWS, use_threads=False):
                        yield pa.Table.from_batches([batch])
                else:
                    samples = _tar_samples(file)
                    for block in map(list, batched(samples, BLOCK_ROWS)):
                        names = dict.fromkeys(name for sample in block for name in sample)
                        yield pa.table({name: [sample.get(name) for sample in block] for name in names})
        except (pa.ArrowException, tarfile.TarError, EOFError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise SpectroError(f"{self.url} is not a readable shard ({error}). Replace or remove it.") from error


def is_shard(path: Path, *, with_audio: bool = False) -> bool:
    """Parquet, or a tar whose clips each have a label beside them. `with_audio` leaves out tables of paths."""
    if not path.name.lower().endswith(SHARD_SUFFIXES):
        return False
    try:
        if path.suffix.lower() == ".parquet":
            return not with_audio or any(holds_audio(entry.type) for entry in pq.read_schema(path))
        with open(path, "rb") as file:
            first = [sample for sample in islice(_tar_samples(file), 20) if sample["audio"]["bytes"]]
    except pa.ArrowException, tarfile.TarError, EOFError, ValueError, TypeError:
        return path.suffix.lower() == ".parquet"  # Reading it says what is wrong.
    # Tabs and times in a text are a recording's marks.
    labelled = [sample for sample in first if len(sample) > 1 and not re.search(r"\d\t", sample.get("txt", ""))]
    return 2 * len(labelled) > len(first)


def holds_audio(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool({"bytes", "array"} & set(kind.names))
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def shards_in(tree: FileTree) -> list[Shard]:
    """Each in the split that is declared for it or that its path names, else in train."""
    return [
        Shard(str(path.absolute()), tree.splits.get(name) or split_name(name) or "train")
        for name, path in tree.files.items()
        if is_shard(path)
    ]


def read_shards(shards: list[Shard]) -> dict[str, Dataset]:
    parts = {}
    for split in dict.fromkeys(shard.split for shard in shards):
        urls = [shard.url for shard in shards if shard.split == split]
        try:
            if urls[0].lower().endswith(".parquet"):
                parts[split] = Dataset.from_parquet(urls)
            else:
                version = stable_hash([(url, os.stat(url).st_size, os.stat(url).st_mtime_ns) for url in urls])
                parts[split] = Dataset.from_generator(_rows, gen_kwargs={"urls": tuple(urls)}, fingerprint=version)
        except (DatasetGenerationError, ValueError) as error:
            raise SpectroError(f"Cannot read {join_names(urls, 3)}: {error.__cause__ or error}") from error
    return parts


def _rows(urls: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for url in urls:
        for block in Shard(url, "").blocks():
            yield from block.to_pylist()


def _tar_samples(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """WebDataset: neighbouring members that share a name up to its first dot make one sample."""

    def key(member: tarfile.TarInfo) -> str:
        folder, _, name = member.name.rpartition("/")
        return f"{folder}/{name.partition('.')[0]}"

    with tarfile.open(fileobj=file, mode="r|*") as archive:
        members = (member for member in archive if member.isfile() and not key(member).endswith("/"))
        for _, together in groupby(members, key):
            sample: dict[str, Any] = {"audio": {"bytes": None, "path": None}}
            for member in together:
                content = archive.extractfile(member).read()  # type: ignore[union-attr]
                suffix = member.name.rpartition(".")[2].lower()
                if is_audio_name(member.name):
                    sample["audio"] = {"bytes": content, "path": member.name}
                elif suffix == "json":
                    sample = json.loads(content) | sample
                elif suffix in ("cls", "txt", "label"):
                    sample["txt" if suffix == "txt" else "label"] = content.decode().strip()
            yield sample
