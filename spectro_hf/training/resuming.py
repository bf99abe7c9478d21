"""Checkpoints that let the same command carry on after a kill."""

import copy
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..console import say
from ..data.splitting.splits import Split
from ..errors import SpectroError, join_names
from ..files import read_json, write_json
from ..frontends.front_end import FrontEnd
from .arguments import SpectroTrainingArguments
from .checkpoints import CLOCK, MARKER, own_checkpoints, remove_checkpoints

LEAST_SECONDS_BETWEEN_SAVES = 30
MODEL_COPY_PREFIX = "spectro-hf-model-"
# These change nothing that a checkpoint holds.
_INCIDENTAL = {
    *("output_dir", "dataset", "cache_dir", "skip_unreadable", "push_to_hub", "hub_model_id", "hub_private_repo"),
    *("hub_revision", "widget_audio", "license", "report_to", "run_name", "log_level", "dataloader_num_workers"),
    *("resume_from_checkpoint", "save_steps", "label_map", "ignore_files", "group_column"),
}
WEIGHTS = "starting weights"
_OLD_SPLIT = "(0.1.0 did not look for sources; for its split, pass --group_column none or the column that it used)"
FEATURES = "preprocessor_config.json"


def run_identity(args: SpectroTrainingArguments, split: Split, weights: str | None) -> dict[str, Any]:
    """What must be equal for one run to continue another. `weights` is the starting model's fingerprint."""
    settings = {name: str(value) for name, value in args.non_default().items() if name not in _INCIDENTAL}
    if MODEL_COPY_PREFIX in args.model:  # A loaded model's scratch folder has a new name each time.
        settings["model"] = Path(args.model).name
    clips = {f"{name} clips": part.fingerprint() for name, part in split.parts.items()}
    return {**settings, **clips, "processes": args.world_size, WEIGHTS: weights}


def differences(stored: dict[str, Any], identity: dict[str, Any], args: SpectroTrainingArguments) -> list[str]:
    """0.1.0 did not record the starting weights, so they count as the same unless a fresh start is allowed."""
    is_first_release = WEIGHTS not in stored
    if is_first_release and not args.overwrite_output_dir:
        stored = {**stored, WEIGHTS: identity[WEIGHTS]}
    names = (stored.keys() | identity.keys()) - _INCIDENTAL
    changed = sorted(name for name in names if stored.get(name) != identity.get(name))
    return [f"{name} {_OLD_SPLIT}" if name == "test clips" and is_first_release else name for name in changed]


def named_checkpoint(asked: str | os.PathLike | bool | None) -> Path | None:
    """The folder that `resume_from_checkpoint` names, if it names one."""
    return None if asked in (None, True, False, "true", "True") else Path(str(asked))


def resumes_looped_run(args: SpectroTrainingArguments) -> bool:
    """Whether this run continues one that began with the looped clips of 0.1.0."""
    if named := named_checkpoint(args.resume_from_checkpoint):
        return _loops(named)
    folder = Path(args.output_dir)
    if args.overwrite_output_dir or args.resume_from_checkpoint is False:
        return False
    begun = [path for path in own_checkpoints(folder) if (path / MARKER).is_file()]
    if (folder / ".progress").is_dir():  # The folds of `cv` and `compare` must all have the same features.
        begun += [*folder.glob("fold-*"), *folder.glob("*/fold-*")]
    return any(map(_loops, begun))


def with_resumed_settings(front_end: FrontEnd, args: SpectroTrainingArguments) -> FrontEnd:
    """The extractor, or a copy that treats silence as the unfinished run did."""
    if front_end.loop or not resumes_looped_run(args):
        return front_end
    say("This run began with 0.1.0, so it still trims and loops clips. --overwrite_output_dir starts it anew.")
    front_end = copy.deepcopy(front_end)
    front_end.use_looping(trim_silence=not args.keep_silence and args.recipe != "tutorial")
    return front_end


def _loops(folder: Path) -> bool:
    return (folder / FEATURES).is_file() and read_json(folder / FEATURES).get("loop", True)


def checkpoint_to_resume(
    args: SpectroTrainingArguments, identity: dict[str, Any], asked: str | bool | None
) -> str | None:
    """The checkpoint that was asked for, else this run's latest whole one. Other runs' are removed only on request."""
    if named := named_checkpoint(asked):
        if not (named / "trainer_state.json").is_file():
            raise SpectroError(f"--resume_from_checkpoint {asked} is not a checkpoint-N folder.")
        if _loops(named) and not resumes_looped_run(args):
            raise SpectroError(
                f"{asked} began with the features of 0.1.0, which must be known before the clips are read. "
                "Give resume_from_checkpoint to SpectroTrainingArguments, not to train()."
            )
        return str(named)
    folder, resumable = Path(args.output_dir), []
    for path in own_checkpoints(folder):
        if not (path / MARKER).is_file():
            continue
        changed = differences(read_json(path / MARKER), identity, args)
        if changed and not args.overwrite_output_dir:
            raise SpectroError(
                f"{folder} holds an unfinished run with other {join_names(changed)}. Repeat that command to finish it, "
                "choose another --output_dir, or pass --overwrite_output_dir to discard it."
            )
        if not changed and asked is not False and (resumes_looped_run(args) or not _loops(path)):
            resumable.append(path)
    args.distributed_state.wait_for_everyone()
    if args.should_save:
        remove_checkpoints(folder, keep=resumable)
    if resumable:
        say(f"Resuming from {resumable[-1]}.")
    return str(resumable[-1]) if resumable else None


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


class ResumePoints(TrainerCallback):
    """Marks checkpoints as whole, and asks for one often enough that a kill costs little and saving under 3%."""

    def __init__(self, identity: dict[str, Any], accelerator: Accelerator, *, timed: bool) -> None:
        self.identity, self.accelerator, self.timed = identity, accelerator, timed
        self.due = self.step_ended = self.began = 0.0
        self.limit: int | None = None
        self.named: Path | None = None  # A checkpoint that the user gave is an input.

    @contextmanager
    def rotating(self, args: SpectroTrainingArguments) -> Iterator[None]:
        """Apply `save_total_limit` here, since the Trainer would delete any folder named checkpoint-*."""
        self.limit, args.save_total_limit = args.save_total_limit, None
        try:
            yield
        finally:
            args.save_total_limit = self.limit

    def start_clock(self, checkpoint: str | None) -> None:
        earlier = read_json(Path(checkpoint, CLOCK)) if checkpoint and Path(checkpoint, CLOCK).is_file() else 0.0
        self.began = time.monotonic() - earlier

    @property
    def seconds_trained(self) -> float:
        return time.monotonic() - self.began

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.due = time.monotonic() + LEAST_SECONDS_BETWEEN_SAVES

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.step_ended = time.monotonic()
        # A run resumed from the end of an epoch would skip that epoch's validation.
        validation_is_next = args.eval_strategy == "epoch" and state.epoch % 1 == 0
        if self.timed and state.global_step >= state.max_steps:
            control.should_save = False  # The model itself is about to be saved.
        elif self.timed and state.global_step % 10 == 0 and not validation_is_next:
            # One clock decides, or processes would wait for each other at different places.
            control.should_save |= broadcast_object_list([self.step_ended > self.due])[0]

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save and folder.is_dir():
            write_json(folder / CLOCK, self.seconds_trained)
            write_json(folder / MARKER, self.identity)
            self._rotate(args, state, latest=folder)
        now = time.monotonic()
        self.due = now + max(LEAST_SECONDS_BETWEEN_SAVES, 40 * (now - self.step_ended))

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if args.should_save and self.limit == 1 and state.best_model_checkpoint:
            remove_checkpoints(Path(args.output_dir), keep=[state.best_model_checkpoint, self.named])

    def _rotate(self, args: TrainingArguments, state: TrainerState, *, latest: Path) -> None:
        if not self.limit or self.limit < 0:
            return
        best = [Path(state.best_model_checkpoint)] if state.best_model_checkpoint else []
        by_priority = list(dict.fromkeys([latest, *best, *reversed(own_checkpoints(latest.parent))]))
        remove_checkpoints(latest.parent, keep=[*by_priority[: self.limit], *best, self.named])
