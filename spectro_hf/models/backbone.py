"""What training needs to know about a kind of model, and the answers for any image model."""

import copy
import math
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from ..data.clips import Clips
from ..errors import SpectroError
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.settings import ClipSurvey, FeatureOptions, choose_extractor
from .loading import load_model, weights_digest
from .recipe import CONVOLUTIONAL, Recipe


class Backbone:
    """A pretrained image model that takes any image size."""

    recipe: Recipe = CONVOLUTIONAL
    patch_size = 16

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        self.name, self.config = name, config
        self.origin = name  # A loaded model's `name` is a scratch copy, and one built from a config has no origin.

    @property
    def hub_id(self) -> str | None:
        """The base model to credit; a local folder has no public name."""
        return None if os.path.exists(self.origin) or os.path.isabs(self.origin) else self.origin or None

    @property
    def public_name(self) -> str:
        return self.hub_id or Path(self.name).name

    @cached_property
    def fingerprint(self) -> str | None:
        """Changes with the starting weights, though the model's name stays."""
        return (
            weights_digest(Path(self.name)) if os.path.isdir(self.name) else getattr(self.config, "_commit_hash", None)
        )

    @property
    def num_channels(self) -> int:
        return getattr(self.config, "num_channels", 3)

    def choose_extractor(self, surveys: list[ClipSurvey], options: FeatureOptions) -> SpectrogramFeatureExtractor:
        return choose_extractor(surveys, options, patch_size=self.patch_size, num_channels=self.num_channels)

    def build(
        self, extractor: SpectrogramFeatureExtractor, training: Clips, *, on_cpu: bool, zero_head: bool = True
    ) -> PreTrainedModel:
        """The model, sized to the extractor's image, with a new head."""
        model = self.load(labelled(self.config, training), extractor, on_cpu=on_cpu)
        head = head_of(model)
        with torch.no_grad():
            nn.init.zeros_(head.weight) if zero_head else nn.init.normal_(head.weight, std=0.02)
            # Sigmoids that start at one half would spend the first epochs learning that labels are rare.
            prior = torch.from_numpy((training.class_counts + 0.5) / (len(training) + 1))
            head.bias.copy_(prior.logit() if training.multi_label else torch.zeros_like(prior))
            try:
                model.eval()(extractor(torch.zeros(1))[extractor.model_input_names[0]])
            except (RuntimeError, ValueError, AssertionError) as error:
                rows, frames = extractor.image_size
                raise SpectroError(
                    f"{self.name} cannot take a {rows} x {frames} image ({error}). "
                    "Set --n_mels and --num_frames to the size that it expects."
                ) from error
        return model.to(memory_format=torch.channels_last)

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        return load_model(self.name, config, new_head=True)

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        """The stem and then each block, from the input up; empty for an architecture that is not known."""
        return []

    def freeze_lowest(self, model: PreTrainedModel, share: float) -> None:
        layers = self.layers(model)
        for layer in layers[: math.ceil(share * len(layers))]:
            for part in layer:
                part.requires_grad_(False)

    def rate_multipliers(self, model: PreTrainedModel) -> dict[nn.Module, float]:
        """The parts that learn at a multiple of the learning rate."""
        return {}

    def tokens(self, model: PreTrainedModel) -> tuple[nn.Module, int] | None:
        """For transformers, the module that gives the token sequence, and how many tokens precede the patches."""
        return None


def head_of(model: PreTrainedModel) -> nn.Linear:
    return [module for module in model.modules() if isinstance(module, nn.Linear)][-1]


def embedding_function(model: PreTrainedModel) -> Callable[[Tensor], Tensor]:
    """From the model's input to what its head receives."""
    head = head_of(model)

    def embed(image: Tensor) -> Tensor:
        received: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0])):
            model(image)
        return received.pop()

    return embed


def labelled(config: PretrainedConfig, clips: Clips) -> PretrainedConfig:
    """A copy of `config` for the classes of `clips`."""
    config = copy.deepcopy(config)
    # timm configs save these in place of id2label, and the rest belongs to the model that we start from.
    for inherited in ("label_names", "num_classes", "auto_map", "custom_pipelines", "spectro_hf"):
        vars(config).pop(inherited, None)
    config.id2label = dict(enumerate(clips.labels))
    config.label2id = {name: number for number, name in enumerate(clips.labels)}
    config.problem_type = f"{'multi' if clips.multi_label else 'single'}_label_classification"
    return config
