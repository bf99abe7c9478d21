"""Every setting of a run."""

import copy
import dataclasses
import math
import os
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import TrainingArguments

from ..console import say
from ..data.options import ClipOptions
from ..data.sources.loading import each_source
from ..data.splitting.splits import Split
from ..errors import SpectroError, join_names
from ..evaluation.decision import DecisionOptions
from ..evaluation.operating_point import Target
from ..frontends.front_end import FrontEnd
from ..frontends.options import FeatureOptions
from ..models.hardware import gpu_gigabytes, has_fast_fp16, has_native_bf16, has_usable_gpu
from ..models.options import ClassicOptions
from ..models.recipe import CLOSED_FORM, HEAD_ONLY, Recipe
from ..options import option, values_of
from ..output.folder import model_files
from .augmentation import AugmentationOptions
from .presets import PRESETS, RecipeName

# With the largest class this many times the smallest, plain sampling starves the small ones.
SKEW_TO_BALANCE = 4
_RANGES = {
    "learning_rate": (0, 10),
    "num_train_epochs": (1e-9, math.inf),
    "per_device_train_batch_size": (1, math.inf),
    "per_device_eval_batch_size": (1, math.inf),
    "gradient_accumulation_steps": (1, math.inf),
    "early_stopping_patience": (1, math.inf),
    "folds": (2, 1000),
    "vocabulary_size": (50, 1000),
    "reduce_to": (1, math.inf),
    **dict.fromkeys(("frozen_share", "time_stretch", "mixup_share"), (0, 1)),
    **dict.fromkeys(("patch_keep", "crop_share"), (0.01, 1)),
    **dict.fromkeys(("weight_decay", "head_lr_multiplier", "gain_db", "equaliser_db"), (0, math.inf)),
    **dict.fromkeys(("time_shift", "time_mask", "frequency_mask", "noise_share", "label_smoothing_factor"), (0, 1)),
}

# These act only where a model is trained by gradient steps.
GRADIENT_SETTINGS = (
    *("learning_rate", "num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps"),
    *("optim", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "lr_scheduler_type", "warmup_steps"),
    *("max_grad_norm", "label_smoothing_factor", "head_lr_multiplier", "frozen_share", "patch_keep", "torch_compile"),
    *("early_stopping_patience", "load_best_model_at_end", "eval_strategy", "save_strategy", "save_steps"),
    *("save_total_limit", "gradient_checkpointing", "activation_checkpointing", "resume_from_checkpoint"),
    *(entry.name for entry in dataclasses.fields(AugmentationOptions)),
)


@dataclass
class SpectroTrainingArguments(
    ClipOptions, FeatureOptions, AugmentationOptions, ClassicOptions, DecisionOptions, TrainingArguments
):
    """`TrainingArguments` with the data, split, feature and augmentation options. Unset ones follow the model.

    It takes `output_dir`, then each flag of `spectro-hf train` but `--config` as a keyword.

    Example:
        >>> args = SpectroTrainingArguments("out", recipe="fast", test_fold=5)
    """

    dataset: str | list[str] | None = option(
        None, "A folder, archive, label table, Parquet, saved dataset, Hub id, or 'synthetic'. Repeat it to add more."
    )
    recipe: RecipeName = option(
        "balanced",
        "Sets the default model and how it is trained. probe and best fit a head on frozen encoders; tutorial is the "
        "slow baseline of the benchmarks.",
    )
    model: str = option(
        None,
        "A Hub id or folder of a ViT, ResNet, DINOv2, timm, Whisper, wav2vec2, AST or CLAP model, a classic name, or "
        "several joined as A+B; by default the recipe's.",
    )
    architecture: Literal["ast"] | None = option(None, "Turn a ViT into a stock AST, which needs no remote code.")
    overwrite_output_dir: bool = option(False, "Replace what an earlier run wrote in the output folder.")
    freeze_backbone: bool = option(False, "Embed each window once, and train only the head, with no augmentation.")
    frozen_share: float | None = option(None, "Share of the layers, from the input up, that are not trained.")
    head_lr_multiplier: float | None = option(None, "The new head's learning rate, as a multiple of the rest's.")
    patch_keep: float | None = option(None, "Share of its patches that a transformer sees in training.")
    balance_classes: bool | None = option(None, "Draw classes equally often; by default, if the data is skewed.")
    early_stopping_patience: int | None = option(
        None, "Stop after this many validations without a gain, and keep the best weights."
    )
    folds: int | None = option(
        None, "For cv and compare: how many grouped folds to make; by default the dataset's own, or 5."
    )
    widget_audio: list[str] | None = option(None, "Clips to publish as the model card's examples.")
    license: str | None = option(None, "The licence that the model card states, such as cc-by-4.0.")

    learning_rate: float | None = option(None, "Peak learning rate; by default, the one that suits the model.")
    num_train_epochs: float | None = option(None, "Passes over the data; by default, set by the model and data size.")
    per_device_train_batch_size: int | None = option(None, "Clips in a training batch on each device.")
    weight_decay: float | None = option(None, "AdamW's weight decay; by default, the one that suits the model.")
    bf16: bool | None = option(None, "Mixed precision in bfloat16; by default, where the hardware has it.")
    fp16: bool | None = option(None, "Mixed precision in float16; by default on a GPU without bfloat16, such as a T4.")
    lr_scheduler_type: str | None = option(None, "The learning-rate schedule: by default cosine; linear, constant...")
    warmup_steps: float | None = option(None, "Warm-up, in steps or as a share of the run; by default 0.1.")
    max_grad_norm: float | None = option(None, "Gradients are clipped to this norm, by default 1; 0 turns it off.")
    label_smoothing_factor: float | None = option(None, "Label smoothing, for single-label data; by default 0.1.")
    logging_steps: float = option(0.04, "How often to log, in steps or as a share of the run.")
    logging_nan_inf_filter: bool = option(False, "Leave NaN losses out of the log, at a device sync each step.")
    per_device_eval_batch_size: int = option(32, "Clips in an evaluation batch on each device.")

    closed_form = False  # Set in a resolved copy.

    def __post_init__(self) -> None:
        _check_is_name(self.model)
        if self.model in PRESETS and not os.path.exists(self.model):
            raise SpectroError(f"There is no model {self.model}. Did you mean --recipe {self.model}?")
        if self.recipe not in PRESETS:
            raise SpectroError(f"--recipe must be one of {join_names(PRESETS)}, got {self.recipe}.")
        preset = self._preset = PRESETS[self.recipe]
        unset = {entry.name: entry.default for entry in dataclasses.fields(self)}
        self._gradient_flags = [
            f"--{name}"
            for name in GRADIENT_SETTINGS
            if getattr(self, name, None) not in (unset.get(name), preset.trainer_settings.get(name), None)
        ]
        for name, value in {"model": preset.model, **preset.trainer_settings}.items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        self.check_data()
        self.check_split()
        self.check_features()
        if (
            self.operating_point is not None
            and Target.parse(self.operating_point)
            and self.validation_size == 0
            and not preset.probes
        ):
            raise SpectroError("--operating_point is chosen on validation clips. Leave out --validation_size 0.")
        for name, (lowest, highest) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not lowest <= value <= highest:
                allowed = f"from {lowest:g} to {highest:g}" if highest < math.inf else f"at least {lowest:.3g}"
                raise SpectroError(f"--{name} must be {allowed}, got {value}.")
        if self.freeze_backbone:
            self._refuse_augmentation()
            self.ddp_find_unused_parameters = False  # Only the head learns, and every step uses it.
        self._choose_precision_and_device()
        self.remove_unused_columns = False  # Batches hold frames, not the model's arguments.
        if self.accelerator_config is None and not self.use_cpu and torch.cuda.is_available():  # type: ignore[has-type]
            self.accelerator_config = {"non_blocking": True}  # Or each batch's copy waits for the last step.
        self.hub_strategy = "end"  # Intermediate checkpoints hold optimiser state, which never goes to the Hub.
        try:
            super().__post_init__()
        except ValueError as error:
            raise SpectroError(str(error)) from error

    def _choose_precision_and_device(self) -> None:
        if torch.accelerator.current_accelerator(check_available=True) is None:
            self.use_cpu = True
        elif not self.use_cpu and torch.cuda.is_available() and not has_usable_gpu():
            say("This build of torch does not support the GPU, so the CPU is used. pytorch.org lists other builds.")
            self.use_cpu = True
        if self.bf16 is None:
            self.bf16 = not self.fp16 and has_native_bf16(on_cpu=self.use_cpu)
            if self.fp16 is None:
                self.fp16 = not self.bf16 and not self.use_cpu and has_fast_fp16()
        self.fp16 = bool(self.fp16)

    @property
    def n_gpu(self) -> int:
        """More would bring `DataParallel`, which loses mixed precision and cannot copy every model."""
        return min(super().n_gpu, 1)

    def _refuse_augmentation(self) -> None:
        names = (*values_of(self, AugmentationOptions), "patch_keep", "frozen_share")
        if given := [f"--{name}" for name in names if getattr(self, name) not in (None, getattr(HEAD_ONLY, name))]:
            raise SpectroError(
                f"--freeze_backbone embeds each clip once, so {join_names(given, 12)} could not act. "
                "Leave one or the other out of the flags and of any --config file."
            )

    def check_augmentations(self, front_end: FrontEnd, recipe: Recipe) -> None:
        """Refuse those that cannot act. A recipe's own values pass, since a saved config lists them all."""
        for name, value in values_of(self, AugmentationOptions).items():
            if value and name not in front_end.augmentations and value != getattr(self.recipe_for(recipe), name):
                raise SpectroError(f"--{name} cannot act on the features of {self.model}. Leave it out.")

    @property
    def is_probe(self) -> bool:
        preset = PRESETS[self.recipe]
        return preset.probes == "any model" or (preset.probes == "its model" and self.model == preset.model)

    @property
    def calibrates_on_training(self) -> bool:
        return self.is_probe

    def check_probe(self) -> None:
        if self.is_probe and self._gradient_flags:
            raise SpectroError(
                f"--recipe {self.recipe} fits its head in closed form, so {join_names(self._gradient_flags)} could not "
                "act. Leave that out, or fine-tune with --recipe balanced and a --model."
            )

    @property
    def checkpoints_gradients(self) -> bool:
        return bool(self.gradient_checkpointing or getattr(self, "activation_checkpointing", False))  # Its newer name.

    @property
    def repo_id(self) -> str:
        return self.hub_model_id or Path(self.output_dir).resolve().name

    @property
    def needs_validation(self) -> bool:
        evaluates = self.early_stopping_patience or self.load_best_model_at_end or self.eval_strategy != "no"
        return bool(evaluates or self.operating_point) and not self.is_probe

    @property
    def input_files(self) -> list[object]:
        """What the run reads, and so must not replace."""
        return [*self.data_files(self.dataset), *model_files(self.model), *(self.widget_audio or [])]

    def updated(self, **values: Any) -> "SpectroTrainingArguments":
        """A copy with other values. Unlike `dataclasses.replace`, it does not set up the devices again."""
        duplicate = copy.copy(self)
        duplicate.__dict__.update(values)
        return duplicate

    def with_inputs(self, model: str | os.PathLike | None, dataset: Any) -> tuple["SpectroTrainingArguments", Any]:
        """A copy that records a model and dataset passed beside the arguments, and the dataset to use."""
        if PRESETS.get(self.recipe) != self._preset:
            raise SpectroError(f"A recipe sets other defaults, so give it at once: {type(self).__name__}(recipe=...).")
        _check_is_name(model)
        source = self.dataset if dataset is None else dataset
        names = [os.fspath(one) if isinstance(one, str | os.PathLike) else None for one in each_source(source)]
        name = None if None in names else names[0] if len(names) == 1 else names
        return self.updated(
            model=os.path.expanduser(model or self.model),
            dataset=name,
        ), source

    def recipe_for(self, own: Recipe) -> Recipe:
        """What `--recipe` and `--freeze_backbone` make of a model's own recipe."""
        if self.is_probe or (self.freeze_backbone and own.closed_form_if_frozen and not self._gradient_flags):
            return CLOSED_FORM
        return HEAD_ONLY if self.freeze_backbone else PRESETS[self.recipe].applied_to(own)

    def resolved(self, recipe: Recipe, split: Split) -> "SpectroTrainingArguments":
        """A copy in which the recipe and the data have filled in what was left unset."""
        clips = len(split.train) / self.world_size
        by_rule = recipe.batch_size_for(clips, gpu_gigabytes(self.device))
        batch_size = self.per_device_train_batch_size or by_rule
        counts = split.train.class_counts[split.train.class_counts > 0]
        is_skewed = bool(counts.max() >= SKEW_TO_BALANCE * counts.min())
        defaults = {
            **{name: value for name, value in dataclasses.asdict(recipe).items() if hasattr(self, name)},
            # Adam's rate goes with the square root of the batch size.
            "learning_rate": recipe.learning_rate * math.sqrt(max(min(by_rule, batch_size) / recipe.batch_size, 1)),
            "num_train_epochs": recipe.epochs(len(split.train), batch_size * self.world_size),
            "per_device_train_batch_size": batch_size,
            "balance_classes": is_skewed if recipe.balance_classes is None else recipe.balance_classes,
            "save_total_limit": None if self.keeps_checkpoints else 2,
        }
        values: dict[str, Any] = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        values["closed_form"] = recipe.closed_form
        if not split.train.task.classes_exclude_each_other:
            values["label_smoothing_factor"] = 0.0
        if len(split.validation) and self.eval_strategy == "no":
            values["eval_strategy"] = type(self.eval_strategy)("epoch")
        if self.early_stopping_patience:
            metric = self.metric_for_best_model or "loss"
            values |= {"load_best_model_at_end": True, "metric_for_best_model": metric}
            values |= {"restore_callback_states_from_checkpoint": True}
            values |= {
                "greater_is_better": bool(self.greater_is_better),
                "save_strategy": type(self.save_strategy)("best"),
            }
        return self.updated(**values)

    @property
    def keeps_checkpoints(self) -> bool:
        """Checkpoints outlive the run only if the user asked for them."""
        return (
            self.save_strategy != "steps"
            or self.save_steps != TrainingArguments.save_steps
            or bool(self.save_total_limit)
        )

    def acting_values(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.to_dict().items()
            if not (self.closed_form and name in GRADIENT_SETTINGS)
        }

    def non_default(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as plain values. It holds no token."""
        values = self.acting_values()
        settings = {}
        for entry in dataclasses.fields(self):
            default = entry.default.value if isinstance(entry.default, Enum) else entry.default
            if entry.init and entry.name not in _DERIVED and values.get(entry.name) not in (default, None, [], {}):
                settings[entry.name] = values[entry.name]
        return {name: value for name, value in settings.items() if value is not False or name not in _FALSE_BY_DEFAULT}


def _check_is_name(model: object) -> None:
    if not isinstance(model, str | os.PathLike | None):
        raise SpectroError(f"The model must be a name or a folder, not a {type(model).__name__}. An ensemble is 'A+B'.")


# Set from the machine or from other settings, so that saving them would only pin a run to where it first ran.
_DERIVED = {
    *("accelerator_config", "dataloader_pin_memory", "disable_tqdm", "do_eval", "hub_strategy", "hub_token"),
    *("local_rank", "remove_unused_columns", "use_cpu", "fsdp_config", "overwrite_output_dir", "save_total_limit"),
}
_FALSE_BY_DEFAULT = {"fp16", "activation_checkpointing", "gradient_checkpointing"}
