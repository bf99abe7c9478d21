"""Encoders whose layers are all read by one linear head. This file is copied into their checkpoints."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, ClapAudioConfig, ClapAudioModel, PretrainedConfig, PreTrainedModel
from transformers.loss.loss_utils import ForSequenceClassificationLoss
from transformers.modeling_outputs import BaseModelOutputWithPooling, SequenceClassifierOutput
from transformers.models.whisper.modeling_whisper import WhisperEncoder
from transformers.utils import can_return_tuple

FREQUENCY_BANDS = 4
# `AutoModel` would give these with their decoder or text tower.
ENCODER_CLASSES = {"whisper": WhisperEncoder, "clap_audio_model": ClapAudioModel}


class ReadoutConfig(PretrainedConfig):
    """Each of `encoders` is a dict.

    It has the net's `config`, the hidden states that are read (`layers`), the size of each one's summary (`widths`),
    and any of the keywords of `layer_maps`.
    """

    model_type = "spectro_hf_readout"

    def __init__(self, encoders: Any = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoders = list(encoders)

    def member_configs(self) -> list[PretrainedConfig]:
        """Without a dtype of their own, so that they take the one that the whole is loaded in."""
        all_settings = [encoder["config"] | {"dtype": None} for encoder in self.encoders]
        return [
            ClapAudioConfig.from_dict(settings)
            if settings["model_type"] == ClapAudioConfig.model_type
            else AutoConfig.for_model(**settings)
            for settings in all_settings
        ]


def layer_maps(
    net: PreTrainedModel,
    inputs: Tensor,
    *,
    rows: int = 1,
    prefix: int = 0,
    folds: int = 1,
    by_block: bool = False,
    arguments: Any = None,
) -> list[Tensor]:
    """Each hidden state as (windows, channels, frequency, time).

    Tokens are `prefix` class tokens and then `rows` rows of patches. Some nets stack `folds` stretches of time.
    `by_block` is for timm's ConvNeXt, whose own hidden states are only the ends of its stages.
    """
    maps, inputs = [], inputs.to(net.dtype)
    if by_block:
        state = net.timm_model.stem(inputs)
        for stage in net.timm_model.stages[:-1]:
            state = stage.downsample(state)
            maps += [state := block(state) for block in stage.blocks]
        return maps
    for state in net(inputs, output_hidden_states=True, **arguments or {}).hidden_states:
        if state.ndim == 3:
            maps.append(nn.functional.layer_norm(state[:, prefix:], state.shape[2:]).mT.unflatten(2, (rows, -1)))
        else:
            maps.append(state.unflatten(2, (folds, -1)).transpose(2, 3).flatten(3))
    return maps


def summary(values: Tensor) -> Tensor:
    """A map's mean, standard deviation and maximum over time, for each channel in a few frequency bands."""
    parts = values.float().tensor_split(min(FREQUENCY_BANDS, values.shape[2]), dim=2)
    bands = torch.cat([part.mean(2) for part in parts], dim=1) if len(parts) > 1 else parts[0][:, :, 0]
    mean = bands.mean(2, keepdim=True)
    return torch.cat([mean[..., 0], (bands - mean).square().mean(2).clamp(min=1e-8).sqrt(), bands.amax(2)], dim=1)


class ReadoutModel(PreTrainedModel):
    """`pooler_output` is the layers' summaries side by side, standardised and weighted."""

    config_class = ReadoutConfig
    base_model_prefix = "readout"
    main_input_name = "input_0"
    _supports_sdpa = True

    def __init__(self, config: ReadoutConfig) -> None:
        super().__init__(config)
        self.members = nn.ModuleList(
            ENCODER_CLASSES.get(member.model_type, AutoModel.from_config)(member) for member in config.member_configs()
        )
        size = sum(sum(encoder["widths"]) for encoder in config.encoders)
        self.mean, self.scale = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))
        self.post_init()

    def train(self, mode: bool = True) -> Any:
        """Batch norm keeps its statistics, since those of each batch would undo the standardisation."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def maps(self, number: int, inputs: Tensor) -> list[Tensor]:
        """One encoder's layers that are read."""
        encoder = self.config.encoders[number]
        maps = layer_maps(self.members[number], inputs, **encoder["layout"])
        return [maps[at] for at in encoder["layers"]]

    def summaries(self, number: int, inputs: Tensor) -> Tensor:
        return torch.cat([summary(values) for values in self.maps(number, inputs)], dim=1)

    def standardised(self, summaries: Tensor) -> Tensor:
        return (summaries - self.mean) * self.scale

    @can_return_tuple
    def forward(self, clip_index: Tensor | None = None, **inputs: Tensor) -> Any:
        each = [self.summaries(number, inputs[f"input_{number}"]) for number in range(len(self.members))]
        return BaseModelOutputWithPooling(pooler_output=self.standardised(torch.cat(each, dim=1)))


class ReadoutForAudioClassification(PreTrainedModel):
    config_class = ReadoutConfig
    base_model_prefix = "readout"
    main_input_name = "input_0"
    _supports_sdpa = True

    def __init__(self, config: ReadoutConfig) -> None:
        super().__init__(config)
        self.readout = ReadoutModel(config)
        self.classifier = nn.Linear(len(self.readout.mean), config.num_labels)
        self.post_init()

    @can_return_tuple
    def forward(self, labels: Tensor | None = None, **inputs: Tensor) -> Any:
        embeddings = self.readout(**inputs, return_dict=True).pooler_output
        logits = self.classifier(embeddings.to(self.classifier.weight.dtype))
        loss = None if labels is None else ForSequenceClassificationLoss(labels, logits, self.config)
        return SequenceClassifierOutput(loss=loss, logits=logits)
