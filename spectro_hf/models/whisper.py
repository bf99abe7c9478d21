"""Whisper's encoder, on a window as long as the clips and not 30 s."""

import copy
import math
from typing import Any

from torch import nn
from transformers import PretrainedConfig, PreTrainedModel

from ..errors import SpectroError
from ..frontends.encoder_inputs import EncoderInput, WhisperInput
from ..frontends.front_end import FrontEnd
from ..frontends.joined_settings import WindowPlan
from ..frontends.options import FeatureOptions
from ..frontends.survey import ClipSurvey, choose_seconds
from ..frontends.whisper import WHISPER_RATE, WhisperFrontEnd
from .speech_encoder import SpeechEncoder, layers_kept

POSITIONS_A_SECOND = 50


class Whisper(SpeechEncoder):
    model_types = ("whisper",)

    @property
    def longest_seconds(self) -> float:
        return self.config.max_source_positions / POSITIONS_A_SECOND

    def is_new_weight(self, model: PreTrainedModel, key: str) -> bool:
        return not key.startswith("encoder.")

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        options.refuse_features("Whisper", but=("window_seconds", "keep_silence"))
        if (options.window_seconds or 0) > self.longest_seconds:
            raise SpectroError(f"{self.public_name} takes at most {self.longest_seconds:g} s. Lower --window_seconds.")
        seconds = min(math.ceil(choose_seconds(surveys, options)), int(self.longest_seconds))
        return WhisperFrontEnd(seconds=seconds, bands=self.config.num_mel_bins)

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        config.use_weighted_layer_sum, config.is_encoder_decoder = True, False
        model = self.load_weights(config, new_head=True, attn_implementation="eager" if on_cpu else None)
        _cut_positions(model.encoder, front_end.seconds * POSITIONS_A_SECOND)
        return model

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = getattr(model, "encoder", model)
        return [[net.conv1, net.conv2], *([block] for block in net.layers)]

    def encoder_input(self, plan: WindowPlan) -> EncoderInput:
        return WhisperInput(**plan.played(WHISPER_RATE, longest=self.longest_seconds), bands=self.config.num_mel_bins)

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        config = copy.deepcopy(self.config)
        config.encoder_layers = layers_kept(config.encoder_layers)
        config.suppress_tokens = config.begin_suppress_tokens = config.forced_decoder_ids = None
        encoder = self.load_weights(config, new_head=True).encoder
        _cut_positions(encoder, encoder_input.samples * POSITIONS_A_SECOND // WHISPER_RATE)
        return encoder


def _cut_positions(encoder: Any, count: int) -> None:
    encoder.embed_positions = nn.Embedding.from_pretrained(encoder.embed_positions.weight[:count].detach().clone())
    encoder.config.max_source_positions = encoder.max_source_positions = count
