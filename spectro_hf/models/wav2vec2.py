"""wav2vec2 and the models built like it, on raw samples."""

import copy
from typing import Any

from transformers import AutoModel, PretrainedConfig, PreTrainedModel

from ..frontends.encoder_inputs import EncoderInput, SamplesInput
from ..frontends.front_end import FrontEnd
from ..frontends.joined_settings import WindowPlan
from ..frontends.options import FeatureOptions
from ..frontends.registry import saved_settings
from ..frontends.survey import ClipSurvey
from ..frontends.waveform import WaveformFrontEnd, choose_waveform
from .loading import load_model
from .speech_encoder import SpeechEncoder, layers_kept


class Wav2Vec2(SpeechEncoder):
    model_types = ("wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat", "data2vec-audio")

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_waveform(surveys, options, saved_settings(self.name))

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        config.use_weighted_layer_sum = True
        _without_masking(config)
        model = self.load_weights(config, new_head=True, attn_implementation="eager" if on_cpu else None)
        model.freeze_feature_encoder()
        return model

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.base_model
        stem = [net.feature_extractor, net.feature_projection, net.encoder.pos_conv_embed]
        if not getattr(model.config, "do_stable_layer_norm", False):  # Otherwise it follows the last block.
            stem.append(net.encoder.layer_norm)
        return [stem, *([block] for block in net.encoder.layers)]

    def encoder_input(self, plan: WindowPlan) -> EncoderInput:
        stock = WaveformFrontEnd.from_saved(saved_settings(self.name))
        return SamplesInput(**plan.played(stock.sampling_rate), do_normalize=stock.do_normalize)

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        _without_masking(config := copy.deepcopy(self.config))
        config.num_hidden_layers = layers_kept(config.num_hidden_layers)
        return load_model(AutoModel, self.name, config)


def _without_masking(config: PretrainedConfig) -> None:
    """Its own masking is for long speech: it hides brief sounds, and fails on clips under 0.2 s."""
    config.apply_spec_augment, config.mask_time_prob, config.mask_feature_prob = False, 0.0, 0.0
    config.layerdrop = 0.0
