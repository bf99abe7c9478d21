"""Small nets trained from scratch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from ..errors import SpectroError
from ..frontends.front_end import FrontEnd, ModelInputs
from ..options import values_of
from .classic import classic_models
from .family import ModelFamily
from .head import Head
from .modeling_small_net import SmallNetConfig, SmallNetForAudioClassification
from .options import ClassicOptions
from .recipe import FROM_SCRATCH

if TYPE_CHECKING:
    from ..data.clips import Clips


class SmallNet(ModelFamily):
    """Subclasses give a `body`, and the `features` and `channels` that it was designed for."""

    model_types = (SmallNetConfig.model_type,)
    config_class = SmallNetConfig
    auto_class = SmallNetForAudioClassification
    packaging = "library"
    is_pretrained = takes_any_image = can_export = False
    recipe = FROM_SCRATCH
    channels = 1
    patch_size = 1
    mixed_precision = False  # Only convolutions are large enough to gain from it.

    def __init__(self, name: str, options: ClassicOptions) -> None:
        super().__init__(name, SmallNetConfig(name, options=values_of(options, ClassicOptions)))

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        """A module from (clips, channels, bands, frames) to (clips, width), and that width."""
        raise NotImplementedError

    @classmethod
    def from_config(cls, name: str, config: PretrainedConfig) -> Self:
        family = classic_models()[config.net](config.net, ClassicOptions(**config.options))
        family.name = name
        return family

    def head(self, model: PreTrainedModel) -> Head:
        return Head([model.classifier])

    def for_streaming(self, model: PreTrainedModel) -> PreTrainedModel:
        return model

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        raise SpectroError("--layer is for image backbones.")

    @property
    def num_channels(self) -> int:
        return self.channels

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        config.input_shape = [front_end.num_channels, *front_end.image_size]
        return with_xavier(SmallNetForAudioClassification(config))

    def build(self, front_end: FrontEnd, training: "Clips", **settings: bool) -> PreTrainedModel:
        model = super().build(front_end, training, **settings)
        with_xavier(self.head(model))
        return model


def with_xavier(model: Any) -> Any:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(module.weight)
    return model
