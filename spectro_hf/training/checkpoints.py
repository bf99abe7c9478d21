"""The checkpoint-N folders of an output folder: which are ours, and removing only those."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import SpectroError, join_names
from ..files import write_json

# Written first, so a checkpoint that has it is ours.
CLOCK = "seconds_trained.json"
# Written last, so a checkpoint that has it is whole.
MARKER = "run.json"
_TRAINER_FILES = re.compile(
    r"(preprocessor_)?config\.json|model.*\.safetensors(\.index\.json)?|(optimizer|scheduler|scaler)\.pt"
    r"|rng_state(_\d+)?\.pth|trainer_state\.json|\.tmp\w+|\..*\.part"
)


def checkpoints(folder: Path) -> list[Path]:
    """Every checkpoint-N, earliest first."""
    found = [path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdecimal()]
    return sorted(found, key=lambda path: int(path.name.removeprefix("checkpoint-")))


def own_checkpoints(folder: Path) -> list[Path]:
    return [path for path in checkpoints(folder) if (path / CLOCK).is_file() and not path.is_symlink()]


def begin_checkpoint(path: Path) -> None:
    write_json(path / CLOCK, 0.0)
    (path / MARKER).unlink(missing_ok=True)


def check_checkpoints(folder: Path, *, model: Iterable[Path], resumed: Path | None) -> None:
    """The Trainer writes over any checkpoint-N, so none may be someone else's or the starting model."""
    found = [path for path in checkpoints(folder) if not (resumed and resumed.exists() and path.samefile(resumed))]
    starts_from = {file.parent.resolve() for file in model}
    if read := [path.name for path in found if path.resolve() in starts_from]:
        raise SpectroError(
            f"{folder} holds {read[0]}, the model that this run starts from. Choose another --output_dir."
        )
    own = own_checkpoints(folder)
    if foreign := [path.name for path in found if path not in own and (path.is_file() or any(path.iterdir()))]:
        raise SpectroError(
            f"{folder} holds {join_names(foreign, 4)}, which we did not write: perhaps another program's unfinished "
            "run. Such folders are never replaced: choose another --output_dir, or move them."
        )


def remove_checkpoints(folder: Path, *, keep: Iterable[str | Path | None] = ()) -> None:
    """Remove what we wrote in our checkpoints. Anything that the user has put in one stays."""
    kept = {Path(path).resolve() for path in keep if path}
    for path in own_checkpoints(folder):
        if path.resolve() not in kept:
            written = [file for file in path.iterdir() if file.is_file() and _TRAINER_FILES.fullmatch(file.name)]
            for file in (path / MARKER, *written, path / CLOCK):
                file.unlink(missing_ok=True)
            with suppress(OSError):
                path.rmdir()
