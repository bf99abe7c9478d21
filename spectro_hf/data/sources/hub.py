"""Datasets on the Hub, and clones of them, whose cards may declare configurations and splits."""

import posixpath
import re
from pathlib import Path

import datasets
from datasets.exceptions import DataFilesNotFoundError
from huggingface_hub import HfApi, snapshot_download

from ...audio.formats import is_audio_name
from ...errors import SpectroError, did_you_mean
from ..entries.file_tree import FileTree
from ..tables.columns import split_name
from .archives import ARCHIVE
from .label_files import LABEL_FILE_SUFFIXES


def hub_builder(name: str, config: str | None) -> datasets.DatasetBuilder | None:
    """None for a repo in which `datasets` finds nothing that it knows, which may still be a folder that we do."""
    path = Path(name)
    siblings = map(str, path.parent.iterdir()) if path.parent.is_dir() else []
    missing, hint = f"--dataset {name}: no such file or folder", did_you_mean(name, siblings)
    looks_local = name.lower().endswith((*LABEL_FILE_SUFFIXES, ".parquet")) or ARCHIVE.search(name)
    if not path.is_dir() and (looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)):
        raise SpectroError(f"{missing}.{hint}")
    try:
        return datasets.load_dataset_builder(name, config)
    except DataFilesNotFoundError:
        if config is None:
            return None
        raise SpectroError(f"{name} has no files in a configuration '{config}'. Check --dataset_config.") from None
    except Exception as error:  # The Hub client, its HTTP library and `datasets` share no base class.
        reason = " ".join(str(error).strip().splitlines()[:2])
        if "config" in reason.lower() and isinstance(error, ValueError):
            raise SpectroError(f"{name}: {reason} Choose with --dataset_config.") from error
        raise SpectroError(f"{missing}, and the Hub did not give it: {reason}{hint}") from error


def declares_configurations(folder: Path) -> bool:
    card = folder / "README.md"
    return card.is_file() and bool(re.match(rb"---\s.*?^configs:", card.read_bytes(), re.DOTALL | re.MULTILINE))


def repo_tree(name: str, builder: datasets.DatasetBuilder | None) -> FileTree:
    """The files of the builder's configuration, downloaded if need be. `datasets` would need FFmpeg to read them."""
    local = FileTree(Path(name)) if Path(name).is_dir() else None
    splits = _declared_splits(name, builder, local)
    if not splits:
        return local or FileTree(Path(snapshot_download(name, repo_type="dataset")), name)
    everything = list(local.files) if local else HfApi().list_repo_files(name, repo_type="dataset")
    wanted = list(splits)
    if are_tables := not any(is_audio_name(file) or ARCHIVE.search(file) for file in wanted):
        wanted += [file for file in everything if is_audio_name(file) or ARCHIVE.search(file)]
    elif not any(file.lower().endswith(LABEL_FILE_SUFFIXES) for file in wanted):
        folders = {file.partition("/")[0] if "/" in file else "" for file in wanted}
        tables = (file for file in everything if file.lower().endswith(LABEL_FILE_SUFFIXES))
        is_only_one = builder is not None and len(builder.builder_configs) <= 1
        wanted += [file for file in tables if is_only_one or file.partition("/")[0] in folders]
    # By folder and type, since each pattern is tried on every file of the repo.
    patterns = {posixpath.join(_escaped(posixpath.dirname(file)), "*" + posixpath.splitext(file)[1]) for file in wanted}
    patterns = set(map(_escaped, wanted)) if len(wanted) <= 500 else patterns
    root = local.root if local else Path(snapshot_download(name, repo_type="dataset", allow_patterns=sorted(patterns)))
    tree = FileTree(root, name, {file: root / file for file in sorted(wanted)})
    tree.has_declared_tables = are_tables
    if len(set(splits.values())) > 1:
        tree.splits = {file: split_name(split) or split for file, split in splits.items()}
    return tree


def _declared_splits(name: str, builder: datasets.DatasetBuilder | None, local: FileTree | None) -> dict[str, str]:
    """The split of each file that the card gives the configuration; nothing if `datasets` only guessed."""
    if builder is None or not (local or _card_declares_configurations(name)):
        return {}
    prefix = re.escape(local.root.resolve().as_posix()) if local else rf"hf://datasets/{re.escape(name)}@[^/]+"
    files = builder.config.data_files or {}
    return {
        re.sub(rf"^{prefix}/", "", url, flags=re.IGNORECASE): str(split)
        for split, urls in files.items()
        for url in urls
    }


def _card_declares_configurations(name: str) -> bool:
    card_folder = snapshot_download(name, repo_type="dataset", allow_patterns="README.md")
    return declares_configurations(Path(card_folder))


def _escaped(path: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", path)
