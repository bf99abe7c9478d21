"""The `PreTrainedModel` that holds any small net."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import ImageClassifierOutput

from .classic import classic_models
from .options import ClassicOptions


class SmallNetConfig(PretrainedConfig):
    """`net` names the model, `input_shape` is (channels, bands, frames), and `options` are its `ClassicOptions`."""

    model_type = "spectro_hf_small_net"

    def __init__(self, net: str = "", input_shape: Any = None, options: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.net, self.input_shape, self.options = net, input_shape, options or {}


class SmallNetForAudioClassification(PreTrainedModel):
    config_class = SmallNetConfig
    main_input_name = "pixel_values"

    def __init__(self, config: SmallNetConfig) -> None:
        super().__init__(config)
        kind: Any = classic_models()[config.net]
        self.body, width = kind.body(*config.input_shape, ClassicOptions(**config.options))
        self.classifier = nn.Linear(width, config.num_labels)
        self.mixed_precision = kind.mixed_precision
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """torch's own initialisation stands; `SmallNet.adapt` applies Xavier's where the published nets did."""

    def forward(self, pixel_values: Tensor) -> ImageClassifierOutput:
        device = pixel_values.device.type
        with torch.autocast(device, enabled=self.mixed_precision and torch.is_autocast_enabled(device)):
            return ImageClassifierOutput(logits=self.classifier(self.body(pixel_values)))
