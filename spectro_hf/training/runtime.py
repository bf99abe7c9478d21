"""How a training process behaves: its threads and its progress bar."""

import math
import os
from typing import Any

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..console import progress, say
from ..data.reading import usable_cores
from ..errors import SpectroError


def reclaim_cores(args: TrainingArguments) -> None:
    """`accelerate launch` gives a process one thread by default, which suits a GPU and starves a lone CPU run."""
    launched = "ACCELERATE_DYNAMO_BACKEND" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1"
    if launched and args.device.type == "cpu" and args.world_size == 1:
        torch.set_num_threads(min(usable_cores(), torch.cpu.get_capabilities()["num_physical_cores"]))


def mention_idle_gpus(args: TrainingArguments) -> None:
    if args.n_gpu and args.world_size == 1 and (count := torch.cuda.device_count()) > 1:
        say(f"Using one of {count} GPUs. To use all, start with: torchrun --nproc_per_node {count} -m spectro_hf")


class TrainingProgress(TrainerCallback):
    """One bar on standard error, where the stock callbacks print every log entry to standard output."""

    bar: Any = None

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        self.bar = progress("Training", state.max_steps, "step", initial=state.global_step, disable=hidden)
        self.shown: dict[str, str] = {}

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: Any
    ) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise SpectroError(f"Training diverged at step {state.global_step}. Lower --learning_rate.")
        if self.bar is not None:
            self.shown |= {name: f"{logs[name]:.3f}" for name in ("loss", "eval_accuracy", "eval_map") if name in logs}
            self.bar.set_postfix(self.shown, refresh=False)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.bar.close()
        self.bar = None
