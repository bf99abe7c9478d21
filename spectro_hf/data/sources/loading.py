"""Opening whatever was given as `--dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset

from ...api import with_options
from ...console import say, without_bars
from ...errors import SpectroError, join_names
from ...output.record import writers_of
from ..entries.assembling import IGNORED, to_dataset
from ..entries.file_tree import FileTree, matches
from ..entries.listing import Entries
from ..entries.usage import Usage, unused_lines
from ..options import DataOptions
from .archives import ARCHIVE, unpacked, with_archives_unpacked
from .arrow import read_datasets
from .folder import read_folder
from .hub import declares_configurations, hub_builder, repo_tree
from .label_files import LABEL_FILE_SUFFIXES
from .label_reader import read_label_file_alone
from .shards import SHARD_SUFFIXES, Shard, is_shard, read_shards, shards_in
from .synthetic import SYNTHETIC, synthetic_dataset

type OneSource = str | os.PathLike | Dataset | Mapping[str, Dataset]
type Source = OneSource | Sequence[OneSource]


@with_options(DataOptions)
def load_audio_dataset(source: Source, *, options: DataOptions) -> Dataset:
    """Read labelled audio in any supported layout.

    Args:
        source: A folder, archive, label table, Parquet file, saved dataset, `Dataset`, `DatasetDict` or Hub id, or a
            list of those.

    Returns:
        A dataset with `audio` (not decoded), `file` and `label` (a ClassLabel, or a list of them), and those of
        `fold`, `group`, `split`, `start` and `end` that the source has.

    Example:
        >>> load_audio_dataset("clips").features["label"].names
    """
    dataset, usage = read_source(source, options)
    if any(isinstance(one, str | os.PathLike) for one in each_source(source)) or usage.left_out:
        for line in unused_lines(usage.as_dict()["unused"]):
            say(line)
    return dataset


def read_source(source: Source, options: DataOptions) -> tuple[Dataset, Usage]:
    """As `load_audio_dataset`, with what each file and column was used for."""
    options.check_data()
    sources, usage = each_source(source), Usage()
    if options.dataset_config and not any(map(_has_configurations, sources)):
        raise SpectroError(
            f"--dataset_config is for a Hub dataset, and {source_name(source)} is not one. Leave it out."
        )
    usage.is_one_source = len(sources) == 1
    with without_bars(datasets):
        return to_dataset([_open(one, options, usage) for one in sources], options, usage), usage


def each_source(source: Source) -> list[Any]:
    if isinstance(source, list | tuple) and not source:
        raise SpectroError("The list of datasets is empty. Give a folder, a label table or a Hub id.")
    return list(source) if isinstance(source, list | tuple) else [source]


def source_name(source: Source | None) -> str:
    """A name for a card or report, which shows no local path."""
    if isinstance(source, list | tuple):
        return " + ".join(map(source_name, source))
    if not isinstance(source, str | os.PathLike):
        return "custom"
    path = Path(source).expanduser()
    if not path.exists():
        return str(source)
    path = path.resolve()
    return path.parent.name if path.stem.lower() in ("metadata", "meta", "labels") else path.name


def find_shards(source: Source, options: DataOptions) -> list[Shard]:
    """The Parquet or WebDataset files of paths or Hub ids; none if any is another kind of source."""
    found = [_shards_of(one, options) for one in each_source(source)]
    return [shard for shards in found for shard in shards] if all(found) else []


def _shards_of(source: OneSource, options: DataOptions) -> list[Shard]:
    if not isinstance(source, str | os.PathLike) or source == SYNTHETIC:
        return []
    path = Path(source).expanduser()
    if path.exists() and not (options.dataset_config and _has_configurations(source)):
        return shards_in(FileTree(path) if path.is_dir() else FileTree(path.parent, files={path.name: path}))
    builder = hub_builder(str(source), options.dataset_config)
    files = (builder and builder.config.data_files) or {}
    return [Shard(url, str(split)) for split, urls in files.items() for url in urls if url.endswith(SHARD_SUFFIXES)]


def _has_configurations(source: OneSource) -> bool:
    if not isinstance(source, str | os.PathLike) or source == SYNTHETIC:
        return False
    path = Path(source).expanduser()
    return not path.exists() or declares_configurations(path)


def _open(source: OneSource, options: DataOptions, usage: Usage) -> Entries:
    if isinstance(source, Dataset | Mapping):
        parts = {"train": source} if isinstance(source, Dataset) else source
        if all(isinstance(part, Dataset) for part in parts.values()):
            return read_datasets(parts, options, usage, origin="The dataset", folder=Path.cwd())
    if not isinstance(source, str | os.PathLike):
        raise SpectroError(f"Expected a path, a Hub id, a Dataset or a DatasetDict, got {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_file():
        return _open_file(path, options, usage)
    if path.is_dir() and not declares_configurations(path):
        return _open_tree(FileTree(path), options, usage)
    if source == SYNTHETIC:
        return replace(_open(synthetic_dataset(), options, usage), origin=SYNTHETIC)
    name = str(path if path.is_dir() else source)
    builder = hub_builder(name, options.dataset_config)
    if builder is None or builder.name not in ("parquet", "arrow"):
        return _open_tree(repo_tree(name, builder), options, usage)
    builder.download_and_prepare()
    return read_datasets(
        builder.as_dataset(), options, usage, origin=name, folder=path if path.is_dir() else Path.cwd()
    )


def _open_file(path: Path, options: DataOptions, usage: Usage) -> Entries:
    if path.name.lower().endswith(LABEL_FILE_SUFFIXES):
        return read_label_file_alone(path, options, usage)
    if is_shard(path):
        parts = read_shards(shards_in(FileTree(path.parent, files={path.name: path})))
        return read_datasets(parts, options, usage, origin=str(path), folder=path.parent)
    if ARCHIVE.search(path.name):
        return _open_tree(FileTree(unpacked(path, options.cache_folder), str(path)), options, usage)
    raise SpectroError(
        f"{path} is not a folder, a zip or tar archive, Parquet or a table ({join_names(LABEL_FILE_SUFFIXES)})."
    )


def _open_tree(tree: FileTree, options: DataOptions, usage: Usage) -> Entries:
    if (tree.root / "dataset_dict.json").is_file() or (tree.root / "state.json").is_file():
        saved = datasets.load_from_disk(str(tree.root))
        parts = {"train": saved} if isinstance(saved, Dataset) else saved
        return read_datasets(parts, options, usage, origin=tree.origin, folder=tree.root)
    tree = _without_ignored(tree, options, usage)
    shards = [name for name, path in tree.files.items() if is_shard(path, with_audio=bool(tree.audio))]
    if shards and tree.audio:
        raise SpectroError(
            f"{tree.origin} holds audio both in files and in {join_names(shards, 3)}. "
            "Give one of them as --dataset, or leave the other out with --ignore_files."
        )
    if shards and not any(ARCHIVE.search(name) for name in tree.files if name not in shards):
        usage.leave_out("beside shards", (name for name in tree.files if name not in shards))
        return read_datasets(read_shards(shards_in(tree)), options, usage, origin=tree.origin, folder=tree.root)
    tree = _without_ignored(with_archives_unpacked(tree, options.cache_folder, usage), options, usage)
    return read_folder(tree, options, usage)


def _without_ignored(tree: FileTree, options: DataOptions, usage: Usage) -> FileTree:
    """Without what --ignore_files names, and what our own commands wrote: a model's output is not ground truth."""
    gone = [name for name in tree.files if any(matches(name, pattern) for pattern in options.ignore_files or ())]
    usage.leave_out(IGNORED, gone)
    could_be_ours = {path: name for name, path in tree.files.items() if name not in tree.audio or _is_our_audio(name)}
    for path, command in writers_of(could_be_ours).items():
        usage.leave_out(f"written by `{command}` and not edited", [could_be_ours[path]])
        gone.append(could_be_ours[path])
    # A model or checkpoint below the dataset has tables of its own, which are about other runs.
    models = {name.rpartition("/")[0] for name in tree.files if name.endswith(("/trainer_state.json", ".safetensors"))}
    models -= {"", *(name.rpartition("/")[0] for name in tree.audio)}
    of_models = [name for name in tree.files if name.rpartition("/")[0] in models and name not in gone]
    usage.leave_out("part of a model", of_models)
    gone += of_models
    return tree.without(gone) if gone else tree


def _is_our_audio(name: str) -> bool:
    return "widget/example_" in name or name.endswith("soundscape.wav")
