"""What the library needs to know about a kind of model, and the answers for any image classifier."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForImageClassification, PretrainedConfig, PreTrainedModel

from ..errors import SpectroError
from ..frontends.encoder_inputs import EncoderInput
from ..frontends.front_end import FrontEnd, ModelInputs
from ..frontends.joined_settings import WindowPlan
from ..frontends.log_mel_settings import choose_log_mel
from ..frontends.options import FeatureOptions
from ..frontends.survey import ClipSurvey
from ..options import values_of
from ..tasks.task import Task
from .hardware import has_native_bf16, image_layout
from .head import Head, output_layers
from .loading import load_model, weights_digest
from .recipe import CONVOLUTIONAL, Recipe

if TYPE_CHECKING:
    from ..data.clips import Clips


class ModelFamily:
    """One model's family, made from its name and config, for training and after loading alike.

    To add a family, subclass this in a file of its own and list it in `registry.FAMILIES`.
    """

    model_types: ClassVar[tuple[str, ...]] = ()
    config_class: ClassVar[type | None] = None  # Only for a config that `transformers` does not know.
    auto_class: ClassVar[Any] = AutoModelForImageClassification
    remote_classes: ClassVar[dict[str, type]] = {}  # By Auto class; their file is copied into checkpoints.
    # What a checkpoint needs to run: its own feature code, only `transformers`, or this library.
    packaging: ClassVar[Literal["remote code", "stock", "library"] | None] = "remote code"
    is_pretrained: ClassVar[bool] = True
    takes_any_image: ClassVar[bool] = True
    pipeline_auto_class: ClassVar[str] = "AutoModelForImageClassification"
    is_convolutional: ClassVar[bool] = False  # Such nets can share one image in an ensemble.
    needs_readout: ClassVar[bool] = False  # It has no classifier of its own.
    freezes_as_readout: ClassVar[bool] = False
    most_layers_read: ClassVar[int] = 4
    can_export: ClassVar[bool] = True
    has_input_gradient: ClassVar[bool] = True

    recipe: Recipe = CONVOLUTIONAL
    features: dict[str, Any] = {}  # Defaults of the feature flags, for a log-mel image in colour.
    patch_size = 16

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        self.name, self.config = name, config
        self.origin = name  # A loaded model's `name` is a scratch copy, and one built from a config has no origin.

    @classmethod
    def matches(cls, config: PretrainedConfig) -> bool:
        return config.model_type in cls.model_types

    @classmethod
    def from_config(cls, name: str, config: PretrainedConfig) -> Self:
        return cls(name, config)

    @property
    def hub_id(self) -> str | None:
        """The base model to credit. A local folder has no public name."""
        is_local = os.path.exists(self.origin) or os.path.isabs(self.origin)
        return self.origin if self.origin and self.is_pretrained and not is_local else None

    @property
    def public_name(self) -> str:
        return self.hub_id or Path(self.name).name

    @cached_property
    def fingerprint(self) -> str | None:
        """Changes with the starting weights, even under the same name."""
        if self.is_pretrained and os.path.isdir(self.name):
            return weights_digest(Path(self.name))
        return getattr(self.config, "_commit_hash", None)

    @property
    def num_channels(self) -> int:
        return getattr(self.config, "num_channels", 3)

    @property
    def requirements(self) -> list[str]:
        """Packages that its checkpoints need beyond the usual ones."""
        return []

    def load_weights(self, config: PretrainedConfig, *, new_head: bool = False, **options: Any) -> PreTrainedModel:
        is_new = self.is_new_weight if new_head else None
        return load_model(self.auto_class, self.name, config, is_new_weight=is_new, **options)

    def is_new_weight(self, model: PreTrainedModel, key: str) -> bool:
        """Whether a starting checkpoint may lack this weight."""
        return not key.startswith(f"{model.base_model_prefix}.")

    def head(self, model: PreTrainedModel) -> Head:
        parts = [part for part in model.children() if part is not model.base_model]
        return Head(output_layers(parts, model.config.num_labels))

    # Training

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        given = {name: value for name, value in values_of(options, FeatureOptions).items() if value is not None}
        has_defaults = options.representation in (None, "log-mel") and self.num_channels == 3
        options = FeatureOptions(**(self.features if has_defaults else {}) | given)
        return choose_log_mel(surveys, options, patch_size=self.patch_size, num_channels=self.num_channels)

    def use_first_release_defaults(self) -> None:
        """To finish a run that 0.1.0 began."""
        self.features = {}

    def recipe_for(self, front_end: FrontEnd) -> Recipe:
        return self.recipe

    def build(self, front_end: FrontEnd, training: "Clips", *, on_cpu: bool, zero_head: bool = True) -> PreTrainedModel:
        """The model to train: sized to the front end's windows, with a new head."""
        model = self.adapt(_with_classes(self.config, training.labels, training.task), front_end, on_cpu=on_cpu)
        frequencies = (training.class_counts + 0.5) / (len(training) + 1)
        self.head(model).reset(training.task.initial_bias(frequencies), zero_weights=zero_head)
        try:
            with torch.no_grad():
                model.eval()(**front_end(np.zeros(1)))
        except (RuntimeError, ValueError, AssertionError) as error:
            rows, frames = front_end.image_size
            raise SpectroError(
                f"{self.name} cannot take a {rows} x {frames} input ({error}). "
                "Set --n_mels and --num_frames to the size that it expects."
            ) from error
        return model

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        """The starting weights in a model of `config` that takes the front end's inputs."""
        return self.load_weights(config, new_head=True)

    def fit_statistics(self, model: PreTrainedModel, front_end: FrontEnd, training: "Clips") -> None:
        """Fit what gradient steps will not."""

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        """The stem and then each block, from the input up; empty for an unknown architecture."""
        return []

    def freeze_lowest(self, model: PreTrainedModel, share: float) -> None:
        layers = self.layers(model)
        for layer in layers[: math.ceil(share * len(layers))]:
            for part in layer:
                part.requires_grad_(False)

    def rate_multipliers(self, model: PreTrainedModel) -> dict[nn.Module, float]:
        """The parts, besides the head, that learn at a multiple of the learning rate."""
        return {}

    def drop_patches(self, model: PreTrainedModel, keep: float) -> None:
        """Make a transformer see only a share of its patches while it trains."""

    # As an encoder of a read-out

    def encoder_input(self, plan: WindowPlan) -> EncoderInput:
        return replace(plan.image, channels=self.num_channels)

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        """The starting weights with no head, in a model that takes this input."""
        return load_model(AutoModel, self.name, self.config, is_new_weight=lambda _, key: key.startswith("pooler."))

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        """The keywords of `layer_maps`."""
        return {}

    def layers_read(self, states: int) -> list[int]:
        """Which hidden states are read: evenly spaced, and ending with the last."""
        step = max(round(states / self.most_layers_read - 0.01), 1)
        return list(range(states))[::-step][: self.most_layers_read][::-1]

    # Inference

    def embed(self, model: PreTrainedModel, inputs: ModelInputs) -> Tensor:
        """What the head receives for each window."""
        return self.head(model).inputs_during(lambda: model(**inputs))

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        """Each layer's output for one window, as (channels, rows, columns)."""
        return [state[0] for state in model(**inputs, output_hidden_states=True).hidden_states]

    def fuse_layers(self, model: PreTrainedModel) -> None:
        """Merge layers, in place, where inference gives the same result faster."""

    def for_streaming(self, model: PreTrainedModel) -> PreTrainedModel:
        """A faster copy, in bfloat16 where the hardware has it."""
        self.fuse_layers(model := copy.deepcopy(model))
        dtype = torch.bfloat16 if has_native_bf16(on_cpu=model.device.type == "cpu") else torch.float32
        return model.to(dtype, memory_format=image_layout(model.device))


def in_image_layout(inputs: ModelInputs) -> ModelInputs:
    return {key: x.contiguous(memory_format=image_layout(x.device)) if x.ndim == 4 else x for key, x in inputs.items()}


def _with_classes(config: PretrainedConfig, labels: list[str], task: Task) -> PretrainedConfig:
    config = copy.deepcopy(config)
    # timm configs save the first two in place of id2label, and the rest belong to the starting model.
    for inherited in ("label_names", "num_classes", "auto_map", "custom_pipelines", "spectro_hf"):
        vars(config).pop(inherited, None)
    config.id2label = dict(enumerate(labels))
    config.label2id = {name: number for number, name in enumerate(labels)}
    config.problem_type = task.problem_type
    return config
