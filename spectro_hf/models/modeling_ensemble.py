"""Several convolutional nets as one `transformers` model. This file is copied into their checkpoints."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndNoAttention, ImageClassifierOutput
from transformers.utils import can_return_tuple


class EnsembleConfig(PretrainedConfig):
    """`members` holds each net's config as a dict, and `widths` the size of its embedding."""

    model_type = "spectro_hf_ensemble"

    def __init__(self, members: Any = (), widths: Any = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.members, self.widths = list(members), list(widths)

    def member_configs(self) -> list[PretrainedConfig]:
        """Without a dtype of their own, so that they take the one that the whole is loaded in."""
        return [AutoConfig.for_model(**settings | {"dtype": None}) for settings in self.members]


@dataclass
class EnsembleOutput(ImageClassifierOutput):
    """`member_logits` is (members, images, classes), and `logits` is its mean."""

    member_logits: Tensor | None = None


class EnsembleModel(PreTrainedModel):
    """`pooler_output` is the members' embeddings side by side, and `hidden_states` are theirs in turn."""

    config_class = EnsembleConfig
    base_model_prefix = "ensemble"
    main_input_name = "pixel_values"

    def __init__(self, config: EnsembleConfig) -> None:
        super().__init__(config)
        nets = (AutoModel.from_config(member, trust_remote_code=False) for member in config.member_configs())
        self.members = nn.ModuleList(nets)
        self.post_init()

    @can_return_tuple
    def forward(self, pixel_values: Tensor, output_hidden_states: bool = False) -> Any:
        outputs = [net(pixel_values, output_hidden_states=output_hidden_states) for net in self.members]
        return BaseModelOutputWithPoolingAndNoAttention(
            pooler_output=torch.cat([output.pooler_output.flatten(1) for output in outputs], dim=1),  # type: ignore[arg-type]
            hidden_states=tuple(state for output in outputs for state in output.hidden_states or ()) or None,
        )


class EnsembleForImageClassification(PreTrainedModel):
    """One linear head, of which each member has its own columns."""

    config_class = EnsembleConfig
    base_model_prefix = "ensemble"
    main_input_name = "pixel_values"

    def __init__(self, config: EnsembleConfig) -> None:
        super().__init__(config)
        self.ensemble = EnsembleModel(config)
        self.classifier = nn.Linear(sum(config.widths), config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(self, pixel_values: Tensor, labels: Tensor | None = None, output_hidden_states: bool = False) -> Any:
        outputs, widths = self.ensemble(pixel_values, output_hidden_states, return_dict=True), self.config.widths
        logits = self.classifier(outputs.pooler_output)
        parts = zip(outputs.pooler_output.split(widths, 1), self.classifier.weight.split(widths, 1))
        each = torch.stack([nn.functional.linear(len(widths) * x, weight, self.classifier.bias) for x, weight in parts])
        loss = None if labels is None else self.loss_function(labels, logits, self.config)
        return EnsembleOutput(loss=loss, logits=logits, hidden_states=outputs.hidden_states, member_logits=each)
