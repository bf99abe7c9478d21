"""wav2vec2 and the models built like it, on raw samples."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoModelForAudioClassification, PretrainedConfig, PreTrainedModel

from ..errors import SpectroError
from ..frontends.front_end import FrontEnd, ModelInputs
from ..frontends.options import FeatureOptions
from ..frontends.registry import saved_settings
from ..frontends.survey import ClipSurvey
from ..frontends.waveform import choose_waveform
from .family import ModelFamily
from .head import Head
from .recipe import Recipe


class Wav2Vec2(ModelFamily):
    model_types = ("wav2vec2", "hubert", "wavlm", "unispeech", "unispeech-sat", "data2vec-audio")
    auto_class = AutoModelForAudioClassification
    packaging = "stock"
    takes_any_image = can_export = False
    recipe = Recipe(
        learning_rate=1e-4, epochs_at_1000_clips=5, head_lr_multiplier=20, frozen_share=0.05, gain_db=0, noise_share=0
    )

    def head(self, model: PreTrainedModel) -> Head:
        return Head([model.classifier])

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_waveform(surveys, options, saved_settings(self.name))

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        # Early layers describe general sound, and the last ones hardly do, so the head reads a weighted sum of all.
        config.use_weighted_layer_sum, config.layerdrop = True, 0.0
        # Its own masking is for long speech: it hides brief sounds, and fails on clips under 0.2 s.
        config.apply_spec_augment, config.mask_time_prob, config.mask_feature_prob = False, 0.0, 0.0
        model = self.load_weights(config, new_head=True, attn_implementation="eager" if on_cpu else None)
        model.freeze_feature_encoder()
        return model

    def layers(self, model: PreTrainedModel) -> list[list[Any]]:
        net = model.base_model
        stem = [net.feature_extractor, net.feature_projection, net.encoder.pos_conv_embed]
        if not getattr(model.config, "do_stable_layer_norm", False):  # Otherwise it follows the last block.
            stem.append(net.encoder.layer_norm)
        return [stem, *([block] for block in net.encoder.layers)]

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        raise SpectroError("--layer draws maps over time and frequency, which a waveform model does not have.")
