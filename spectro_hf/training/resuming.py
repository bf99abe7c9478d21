"""Checkpoints that let the same command carry on after a kill."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..console import say
from ..data.splits import Split
from ..errors import SpectroError, listing
from ..files import read_json, write_json
from .arguments import SpectroTrainingArguments

# Written last, so a checkpoint that has it is whole.
MARKER = "run.json"
CLOCK = "seconds_trained.json"
LEAST_SECONDS_BETWEEN_SAVES = 30
MODEL_COPY_PREFIX = "spectro-hf-model-"
# These change nothing that a checkpoint holds.
_INCIDENTAL = {
    *("output_dir", "dataset", "cache_dir", "skip_unreadable", "push_to_hub", "hub_model_id", "hub_private_repo"),
    *("hub_revision", "widget_audio", "license", "report_to", "run_name", "log_level", "dataloader_num_workers"),
    *("resume_from_checkpoint", "save_steps", "label_map"),
}


def run_identity(args: SpectroTrainingArguments, split: Split) -> dict[str, Any]:
    """What must be equal for one run to continue another."""
    settings = {name: str(value) for name, value in args.non_default().items() if name not in _INCIDENTAL}
    if MODEL_COPY_PREFIX in args.model:  # A loaded model's scratch folder has a new name each time.
        settings["model"] = Path(args.model).name
    clips = {f"{name} clips": part.fingerprint() for name, part in split.parts.items()}
    return {**settings, **clips, "processes": args.world_size}


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return sorted(name for name in first.keys() | second.keys() if first.get(name) != second.get(name))


def checkpoints(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdecimal()]
    return sorted(found, key=lambda path: int(path.name.removeprefix("checkpoint-")))


def starting_point(args: SpectroTrainingArguments, identity: dict[str, Any], asked: str | bool | None) -> str | None:
    """The checkpoint that was asked for, else this run's latest whole one. Others are not given up unasked."""
    asked = args.resume_from_checkpoint if asked is None else asked
    if asked not in (None, True, False, "true", "True"):
        if not Path(str(asked), "trainer_state.json").is_file():
            raise SpectroError(f"--resume_from_checkpoint {asked} is not a checkpoint-N folder.")
        return str(asked)
    folder, own = Path(args.output_dir), []
    for path in checkpoints(folder):
        changed = differences(read_json(path / MARKER), identity) if (path / MARKER).is_file() else None
        # Ours lack this file, even when a kill has left them without their marker.
        changed = ["software"] if (path / "training_args.bin").exists() else changed
        if changed and not args.overwrite_output_dir:
            raise SpectroError(
                f"{folder} holds an unfinished run with other {listing(changed)}. Repeat that command to finish it, "
                "choose another --output_dir, or pass --overwrite_output_dir to discard it."
            )
        own += [path] * (changed == [] and asked is not False)
    args.distributed_state.wait_for_everyone()
    if args.should_save:
        remove_checkpoints(folder, keep=own)
    if own:
        say(f"Resuming from {own[-1]}.")
    return str(own[-1]) if own else None


@contextmanager
def intervals_of(checkpoint: str | None, args: SpectroTrainingArguments) -> Iterator[None]:
    """A checkpoint holds a share of the run as a count of steps, and the Trainer would warn that the two differ."""
    names = ("logging_steps", "eval_steps", "save_steps") if checkpoint else ()
    shares = {name: share for name in names if 0 < (share := getattr(args, name) or 0) < 1}
    for name in shares:
        setattr(args, name, read_json(Path(str(checkpoint), "trainer_state.json"))[name])
    try:
        yield
    finally:
        for name, share in shares.items():
            setattr(args, name, share)


def remove_checkpoints(folder: Path, *, keep: list[Path]) -> None:
    for path in set(checkpoints(folder)) - set(keep):
        (path / MARKER).unlink(missing_ok=True)
        shutil.rmtree(path)


class ResumePoints(TrainerCallback):
    """Marks checkpoints as whole, and asks for one often enough that a kill costs little and saving under 3%."""

    def __init__(self, identity: dict[str, Any], accelerator: Accelerator, *, timed: bool) -> None:
        self.identity, self.accelerator, self.timed = identity, accelerator, timed
        self.due = self.step_ended = self.began = 0.0

    def start_clock(self, checkpoint: str | None) -> None:
        earlier = read_json(Path(checkpoint, CLOCK)) if checkpoint and Path(checkpoint, CLOCK).is_file() else 0.0
        self.began = time.monotonic() - earlier

    @property
    def seconds_trained(self) -> float:
        return time.monotonic() - self.began

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.due = time.monotonic() + LEAST_SECONDS_BETWEEN_SAVES

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.step_ended = time.monotonic()
        # A run resumed from the end of an epoch would skip that epoch's validation.
        validation_is_next = args.eval_strategy == "epoch" and state.epoch % 1 == 0
        if self.timed and state.global_step >= state.max_steps:
            control.should_save = False  # The model itself is about to be saved.
        elif self.timed and state.global_step % 10 == 0 and not validation_is_next:
            # One clock decides, or processes would wait for each other at different places.
            control.should_save |= broadcast_object_list([self.step_ended > self.due])[0]

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save and folder.is_dir():
            write_json(folder / CLOCK, self.seconds_trained)
            write_json(folder / MARKER, self.identity)
        now = time.monotonic()
        self.due = now + max(LEAST_SECONDS_BETWEEN_SAVES, 40 * (now - self.step_ended))
