"""Opening whatever was given as `--dataset`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import datasets
from datasets import Dataset
from datasets.exceptions import DatasetGenerationError
from huggingface_hub import snapshot_download

from ..audio.formats import is_audio_name, visible_files
from ..console import without_bars
from ..errors import SpectroError, did_you_mean, listing
from ..files import stable_hash
from .arrow import list_datasets
from .listing import Listing, to_dataset
from .local import list_folder, list_table
from .options import DataOptions
from .shards import SHARD_SUFFIXES, Shard, local_shards
from .synthetic import SYNTHETIC, synthetic_dataset
from .tables import TABLE_SUFFIXES

Source: TypeAlias = str | os.PathLike | Dataset | Mapping[str, Dataset]


def load_audio_dataset(source: Source, **options: Any) -> Dataset:
    """Read a folder, a label table, Parquet, a saved dataset, a `Dataset`, a `DatasetDict` or a Hub id.

    The result has `audio` (not decoded), `file` and `label` (a ClassLabel, or a list of them), and those of
    `fold`, `group`, `split`, `start` and `end` that the source has. `options` are the data flags.
    """
    settings = DataOptions(**options)
    with without_bars(datasets):
        return to_dataset(_open(source, settings), settings)


def source_name(source: Source | None) -> str:
    """A name for a card or report, which shows no local path."""
    if not isinstance(source, str | os.PathLike):
        return "custom"
    path = Path(source).expanduser()
    if not path.exists():
        return str(source)
    path = path.resolve()
    return path.parent.name if path.stem.lower() in ("metadata", "meta", "labels") else path.name


def find_shards(source: Source, options: DataOptions) -> list[Shard]:
    """The Parquet or WebDataset files of a path or Hub id; none if it is another kind of source."""
    if not isinstance(source, str | os.PathLike) or source == SYNTHETIC:
        return []
    path = Path(source).expanduser()
    if path.exists():
        return local_shards(visible_files(path), path) if path.is_dir() else local_shards([path], path.parent)
    files = _hub_builder(str(source), options).config.data_files or {}
    return [Shard(url, str(split)) for split, urls in files.items() for url in urls if url.endswith(SHARD_SUFFIXES)]


def _open(source: Source, options: DataOptions) -> Listing:
    if isinstance(source, Dataset | Mapping):
        parts = {"train": source} if isinstance(source, Dataset) else source
        if all(isinstance(part, Dataset) for part in parts.values()):
            return list_datasets(parts, options, origin="The dataset", folder=Path.cwd())
    if not isinstance(source, str | os.PathLike):
        raise SpectroError(f"Expected a path, a Hub id, a Dataset or a DatasetDict, got {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_dir():
        return _open_folder(path, options)
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return list_table(path, options)
    if path.is_file():
        if shards := local_shards([path], path.parent):
            return list_datasets(_read_shards(shards), options, origin=str(path), folder=path.parent)
        raise SpectroError(f"{path} is not a folder, Parquet, a tar shard or a table ({listing(TABLE_SUFFIXES)}).")
    if source == SYNTHETIC:
        return _open(synthetic_dataset(), options)
    builder = _hub_builder(str(source), options)
    if builder.name not in ("parquet", "arrow"):
        # `datasets` needs a system FFmpeg to build other kinds, so they are read as a folder.
        return _open_folder(Path(snapshot_download(str(source), repo_type="dataset")), options)
    builder.download_and_prepare()
    return list_datasets(builder.as_dataset(), options, origin=str(source), folder=Path.cwd())


def _open_folder(path: Path, options: DataOptions) -> Listing:
    if (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
        saved = datasets.load_from_disk(str(path))
        parts = {"train": saved} if isinstance(saved, Dataset) else saved
        return list_datasets(parts, options, origin=str(path), folder=path)
    files = visible_files(path)
    shards = local_shards(files, path)
    if any(is_audio_name(file.name) for file in files):
        # Beside audio files, an archive is the download that they came from.
        shards = [shard for shard in shards if shard.url.endswith("metadata.parquet")]
    if not shards:
        return list_folder(path, files, options)
    return list_datasets(_read_shards(shards), options, origin=str(path), folder=path)


def _read_shards(shards: list[Shard]) -> dict[str, Dataset]:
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
            raise SpectroError(f"Cannot read {listing(urls, 3)}: {error.__cause__ or error}") from error
    return parts


def _rows(urls: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for url in urls:
        for block in Shard(url, "").blocks():
            yield from block.to_pylist()


def _hub_builder(name: str, options: DataOptions) -> datasets.DatasetBuilder:
    path = Path(name)
    siblings = map(str, path.parent.iterdir()) if path.parent.is_dir() else []
    missing = f"--dataset {name}: no such file or folder"
    hint = did_you_mean(name, siblings)
    looks_local = path.suffix.lower() in TABLE_SUFFIXES + SHARD_SUFFIXES
    if looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise SpectroError(f"{missing}.{hint}")
    try:
        return datasets.load_dataset_builder(name, options.dataset_config)
    except Exception as error:  # The Hub client, its HTTP library and `datasets` share no base class.
        reason = str(error).strip().partition("\n")[0]
        raise SpectroError(f"{missing}, and the Hub did not give it: {reason}{hint}") from error
