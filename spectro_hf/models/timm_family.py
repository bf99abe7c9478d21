"""Any model of timm's, through the `transformers` wrapper."""

import json
from functools import cache
from typing import Any, ClassVar

import torch
from transformers import PretrainedConfig, PreTrainedModel

from .family import ModelFamily
from .head import Head, output_layers


class TimmFamily(ModelFamily):
    model_types = ("timm_wrapper",)
    timm_classes: ClassVar[tuple[str, ...]] = ("Module",)

    @classmethod
    def matches(cls, config: PretrainedConfig) -> bool:
        if config.model_type not in TimmFamily.model_types:
            return False
        return any(base.__name__ in cls.timm_classes for base in type(skeleton_of(config)).__mro__)

    @property
    def requirements(self) -> list[str]:
        return ["timm"]

    def head(self, model: PreTrainedModel) -> Head:
        parts = model.timm_model.get_classifier()
        return Head(output_layers(parts if isinstance(parts, tuple) else [parts], model.config.num_labels))

    def is_new_weight(self, model: PreTrainedModel, key: str) -> bool:
        head = set(self.head(model).parameters())
        return dict(model.named_parameters()).get(key) in head


def skeleton_of(config: PretrainedConfig) -> Any:
    """The architecture with no weights."""
    return _skeleton(config.architecture, json.dumps(config.model_args or {}))


@cache
def _skeleton(architecture: str, arguments: str) -> Any:
    import timm

    with torch.device("meta"):
        return timm.create_model(architecture, **json.loads(arguments))
