"""CLAP's audio tower. `transformers` has no classifier for it, so it is always the encoder of a read-out."""

import copy
from dataclasses import replace
from typing import Any

from transformers import ClapAudioConfig, ClapAudioModel, ClapFeatureExtractor, PretrainedConfig, PreTrainedModel

from ..frontends.encoder_inputs import ClapInput, EncoderInput
from ..frontends.joined_settings import WindowPlan
from ..frontends.registry import saved_settings
from .family import ModelFamily
from .loading import load_model
from .recipe import SPEECH


class Clap(ModelFamily):
    model_types = ("clap", ClapAudioConfig.model_type)
    needs_readout = True
    recipe = replace(SPEECH, learning_rate=2e-5)

    @property
    def audio_config(self) -> PretrainedConfig:
        return getattr(self.config, "audio_config", self.config)

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.audio_encoder
        return [[net.batch_norm, net.patch_embed], *([stage] for stage in net.layers)]

    def encoder_input(self, plan: WindowPlan) -> EncoderInput:
        stock = ClapFeatureExtractor.from_dict(saved_settings(self.name))
        return ClapInput(
            **plan.played(stock.sampling_rate, longest=stock.max_length_s, step=1),
            length=stock.nb_max_samples,
            n_fft=stock.fft_window_size,
            hop_length=stock.hop_length,
            bands=stock.feature_size,
            f_min=stock.frequency_min,
            f_max=stock.frequency_max,
            scale="htk" if self.audio_config.enable_fusion else "slaney",
        )

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        config = copy.deepcopy(self.audio_config)
        config.enable_fusion = False  # It acts only on clips longer than a window.
        return load_model(ClapAudioModel, self.name, config, key_mapping={r"^audio_model\.": ""})

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        return {"folds": self.audio_config.spec_size // self.audio_config.num_mel_bins}
