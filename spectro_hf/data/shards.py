"""Parquet and WebDataset shards, local or on the Hub, read front to back in blocks."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from ..audio.formats import is_audio_name
from ..errors import SpectroError
from .folders import split_name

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
                    while block := list(islice(samples, BLOCK_ROWS)):
                        names = dict.fromkeys(name for sample in block for name in sample)
                        yield pa.table({name: [sample.get(name) for sample in block] for name in names})
        except (pa.ArrowException, tarfile.TarError, EOFError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise SpectroError(f"{self.url} is not a readable shard ({error}). Replace or remove it.") from error


def local_shards(files: list[Path], root: Path) -> list[Shard]:
    """The shards among `files`, each in the split that its path names, else in train."""
    return [
        Shard(str(path.absolute()), split_name(path.relative_to(root).as_posix()) or "train")
        for path in files
        if path.name.lower().endswith(SHARD_SUFFIXES)
    ]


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
