"""Checkpoints that let the same command carry on after a kill."""

import shutil
import time
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..data.splits import Split
from ..errors import SpectroError, listing
from ..files import read_json, write_json
from .arguments import SpectroTrainingArguments

# Written last, so a checkpoint that has it is whole.
MARKER = "run.json"
LEAST_SECONDS_BETWEEN_SAVES = 30
# These change nothing that a checkpoint holds.
_INCIDENTAL = {
    *("output_dir", "dataset", "cache_dir", "skip_unreadable", "push_to_hub", "hub_model_id", "hub_private_repo"),
    *("hub_revision", "widget_audio", "license", "report_to", "run_name", "log_level", "dataloader_num_workers"),
    *("resume_from_checkpoint", "save_steps", "label_map"),
}


def run_identity(args: SpectroTrainingArguments, split: Split) -> dict[str, Any]:
    """What must be equal for one run to continue another."""
    settings = {name: str(value) for name, value in args.non_default().items() if name not in _INCIDENTAL}
    clips = {f"{name} clips": part.fingerprint() for name, part in split.parts.items()}
    return {**settings, **clips, "processes": args.world_size}


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return sorted(name for name in first.keys() | second.keys() if first.get(name) != second.get(name))


def checkpoints(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("checkpoint-*") if path.name.removeprefix("checkpoint-").isdecimal()]
    return sorted(found, key=lambda path: int(path.name.removeprefix("checkpoint-")))


def resumable_checkpoints(folder: Path, identity: dict[str, Any], *, overwrite: bool) -> list[Path]:
    """This run's whole checkpoints. Those of another run are not given up unasked."""
    whole = [path for path in checkpoints(folder) if (path / MARKER).is_file()]
    others = {path: changed for path in whole if (changed := differences(read_json(path / MARKER), identity))}
    if others and not overwrite:
        raise SpectroError(
            f"{folder} holds an unfinished run with other {listing(next(iter(others.values())))}. Repeat that "
            "command to finish it, choose another --output_dir, or pass --overwrite_output_dir to discard it."
        )
    return [path for path in whole if path not in others]


def remove_checkpoints(folder: Path, *, keep: list[Path]) -> None:
    for path in set(checkpoints(folder)) - set(keep):
        (path / MARKER).unlink(missing_ok=True)
        shutil.rmtree(path)


class ResumePoints(TrainerCallback):
    """Marks checkpoints as whole, and asks for one often enough that a kill costs little and saving under 3%."""

    def __init__(self, identity: dict[str, Any], accelerator: Accelerator, *, timed: bool) -> None:
        self.identity, self.accelerator, self.timed = identity, accelerator, timed
        self.due = self.step_ended = 0.0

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
            write_json(folder / MARKER, self.identity)
        now = time.monotonic()
        self.due = now + max(LEAST_SECONDS_BETWEEN_SAVES, 40 * (now - self.step_ended))
