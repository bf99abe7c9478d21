"""`--model A+B`: convolutional nets that train side by side and are saved as one model."""

from functools import cached_property
from typing import Any, Self

import torch
from torch import nn
from transformers import AutoModel, PretrainedConfig, PreTrainedModel

from ..frontends.front_end import FrontEnd
from .family import ModelFamily
from .loading import load_model
from .modeling_ensemble import EnsembleConfig, EnsembleForImageClassification, EnsembleModel
from .recipe import ENSEMBLE

JOINER = "+"
_ABOUT_THE_SOURCE = ("id2label", "label2id", "label_names", "num_classes", "architectures", "_name_or_path")


class JoinedFamily(ModelFamily):
    """A model whose `base_model.members` are nets of other families."""

    def __init__(self, name: str, config: PretrainedConfig, members: list[ModelFamily]) -> None:
        super().__init__(name, config)
        self.members = members

    @classmethod
    def from_config(cls, name: str, config: PretrainedConfig) -> Self:
        from .registry import family_of  # The registry lists this class.

        return cls(name, config, [family_of(name, member) for member in config.member_configs()])

    @property
    def requirements(self) -> list[str]:
        return sorted({package for member in self.members for package in member.requirements})

    def fuse_layers(self, model: PreTrainedModel) -> None:
        for member, net in zip(self.members, model.base_model.members):
            member.fuse_layers(net)

    def freeze_lowest(self, model: PreTrainedModel, share: float) -> None:
        for member, net in zip(self.members, model.base_model.members):
            member.freeze_lowest(net, share)

    def rate_multipliers(self, model: PreTrainedModel) -> dict[nn.Module, float]:
        rates = (member.recipe.learning_rate / self.recipe.learning_rate for member in self.members)
        return dict(zip(model.base_model.members, rates))


class StartsFromMembers(JoinedFamily):
    """Its weights come from each member's own checkpoint."""

    @property
    def hub_id(self) -> str | None:
        return JOINER.join(member.hub_id for member in self.members if member.hub_id) or None

    @property
    def public_name(self) -> str:
        return JOINER.join(member.public_name for member in self.members)

    @cached_property
    def fingerprint(self) -> str | None:
        return JOINER.join(str(member.fingerprint) for member in self.members)


class SavedEnsemble(JoinedFamily):
    model_types = (EnsembleConfig.model_type,)
    config_class = EnsembleConfig
    auto_class = EnsembleForImageClassification
    remote_classes = {
        "AutoConfig": EnsembleConfig,
        "AutoModel": EnsembleModel,
        "AutoModelForImageClassification": EnsembleForImageClassification,
    }
    recipe = ENSEMBLE


class NewEnsemble(StartsFromMembers, SavedEnsemble):
    def __init__(self, name: str, members: list[ModelFamily]) -> None:
        super().__init__(name, EnsembleConfig([member_settings(member.config) for member in members]), members)

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        nets = [load_model(AutoModel, member.name, member.config) for member in self.members]
        image = torch.zeros(1, self.num_channels, *front_end.image_size)
        with torch.no_grad():
            config.widths = [net(image).pooler_output.numel() for net in nets]
        with torch.device("meta"):
            model = EnsembleForImageClassification(config)  # type: ignore[arg-type]
        model.ensemble.members = nn.ModuleList(nets)
        model.classifier.to_empty(device="cpu")
        return model


def member_settings(config: PretrainedConfig) -> dict[str, Any]:
    return {key: value for key, value in config.to_diff_dict().items() if key not in _ABOUT_THE_SOURCE}
