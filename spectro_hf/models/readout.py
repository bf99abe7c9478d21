"""Any encoders, each with its own input, under one linear head that reads all their layers."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PretrainedConfig, PreTrainedModel

from ..errors import SpectroError
from ..frontends.front_end import FrontEnd, ModelInputs
from ..frontends.joined_settings import choose_joined
from ..frontends.options import FeatureOptions
from ..frontends.registry import load_front_end
from ..frontends.survey import ClipSurvey
from .ensemble import JoinedFamily, StartsFromMembers, member_settings
from .family import ModelFamily
from .hardware import has_native_bf16
from .modeling_readout import ReadoutConfig, ReadoutForAudioClassification, ReadoutModel, layer_maps, summary
from .recipe import READOUT

if TYPE_CHECKING:
    from ..data.clips import Clips

STATISTICS_CLIPS = 64


class SavedReadout(JoinedFamily):
    model_types = (ReadoutConfig.model_type,)
    config_class = ReadoutConfig
    auto_class = ReadoutForAudioClassification
    pipeline_auto_class = "AutoModelForAudioClassification"
    remote_classes = {
        "AutoConfig": ReadoutConfig,
        "AutoModel": ReadoutModel,
        "AutoModelForAudioClassification": ReadoutForAudioClassification,
        "AutoModelForImageClassification": ReadoutForAudioClassification,
    }
    takes_any_image = False
    recipe = READOUT

    @cached_property
    def encoder_fingerprints(self) -> list[str]:
        return [f"{self.name} {self.fingerprint} {number}" for number in range(len(self.members))]

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        options.refuse_features(f"The trained model {self.public_name}")
        return load_front_end(self.name)

    def fit_statistics(self, model: PreTrainedModel, front_end: FrontEnd, training: "Clips") -> None:
        windows = torch.cat(
            [front_end.loudest_window(frames) for frames in training.sample(STATISTICS_CLIPS).encoded()]
        )
        standardise_on(model, front_end, windows)

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        each = [model.readout.maps(number, values) for number, values in enumerate(inputs.values())]
        if not (maps := [values[0] for maps in each for values in maps if values.shape[2] > 1]):
            raise SpectroError("--layer draws maps over time and frequency, which a speech encoder does not have.")
        return maps

    def for_streaming(self, model: PreTrainedModel) -> PreTrainedModel:
        """Only the encoders may lose precision: standardising subtracts nearly equal numbers."""
        model = copy.deepcopy(model)
        if has_native_bf16(on_cpu=model.device.type == "cpu"):
            model.readout.members.bfloat16()
        return model


class NewReadout(StartsFromMembers, SavedReadout):
    def __init__(self, name: str, members: list[ModelFamily]) -> None:
        super().__init__(name, ReadoutConfig(), members)

    @cached_property
    def encoder_fingerprints(self) -> list[str]:
        return [f"{member.hub_id} {member.fingerprint}" for member in self.members]

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_joined(surveys, options, [member.encoder_input for member in self.members])

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        if not hasattr(front_end, "encoder_inputs"):
            raise SpectroError(f"{self.public_name} computes its own features. Give the clips, and no extractor.")
        nets, config.encoders = [], []
        for member, encoder_input, example in zip(
            self.members, front_end.encoder_inputs, front_end(np.zeros(1)).values()
        ):
            nets.append(net := member.load_encoder(encoder_input).eval())
            layout = member.encoder_layout(encoder_input)
            try:
                with torch.no_grad():
                    maps = layer_maps(net, example, **layout)
            except (RuntimeError, ValueError, TypeError, AssertionError) as error:
                raise SpectroError(f"The layers of {member.public_name} cannot be read ({error}).") from error
            layers = member.layers_read(len(maps))
            widths = [summary(maps[at]).shape[1] for at in layers]
            config.encoders.append(
                {"config": member_settings(net.config), "layout": layout, "layers": layers, "widths": widths}
            )
        with torch.device("meta"):
            model = ReadoutForAudioClassification(config)  # type: ignore[arg-type]
        model.readout.members = nn.ModuleList(nets)
        size = model.classifier.in_features
        model.readout.mean, model.readout.scale = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))
        model.classifier.to_empty(device="cpu")
        return model


def standardisation(summaries: Tensor, widths: list[int]) -> tuple[Tensor, Tensor]:
    """The mean, and the scale that gives each layer's part a mean squared length of 1."""
    mean = summaries.mean(0)
    std = (summaries - mean).square_().mean(0).sqrt()
    scales = []
    for part in std.split(widths):
        scale = 1 / (part + 0.01 * part.mean() + 1e-6)  # A value that hardly varies is not blown up.
        scales.append(scale / (part * scale).norm().clamp(min=1e-3))
    return mean, torch.cat(scales)


@torch.no_grad()
def standardise_on(model: PreTrainedModel, front_end: FrontEnd, windows: Tensor) -> None:
    """Set a read-out's mean and scale from example windows, with its encoders weighted equally."""
    readout, encoders = model.eval().readout, model.config.encoders
    readout.mean.zero_()
    readout.scale.fill_(1)
    rows = [readout(**front_end.model_inputs(some.to(model.device))).pooler_output for some in windows.split(8)]
    mean, scale = standardisation(torch.cat(rows), [width for encoder in encoders for width in encoder["widths"]])
    shares = [torch.full([sum(each["widths"])], 1 / len(each["widths"]) / len(encoders)) for each in encoders]
    readout.mean, readout.scale = mean, scale * torch.cat(shares).sqrt().to(scale)
