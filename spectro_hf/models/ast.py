"""Stock Audio Spectrogram Transformers, from a pretrained AST or from a ViT's ImageNet weights."""

from typing import Any

import torch
from torch import nn
from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification, PretrainedConfig

from ..errors import SpectroError
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.settings import ClipSurvey, FeatureOptions, choose_kaldi_extractor
from .vision_transformers import Transformer, patch_grid, resample_positions

_SHARED_WITH_VIT = (
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "qkv_bias"),
    *("layer_norm_eps", "patch_size", "id2label", "label2id", "problem_type"),
)


class PretrainedAST(Transformer):
    """Keeps the checkpoint's features and strides, and changes only its length."""

    def choose_extractor(self, surveys: list[ClipSurvey], options: FeatureOptions) -> SpectrogramFeatureExtractor:
        try:
            stock = ASTFeatureExtractor.from_pretrained(self.name)
        except OSError as error:
            raise SpectroError(f"{self.name} has no preprocessor_config.json. Save its extractor there.") from error
        sizes = {"patch_size": self.patch_size, "stride": self.config.time_stride}
        return choose_kaldi_extractor(surveys, options, stock=stock, **sizes)

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        model = super().load(config, extractor, on_cpu=on_cpu)
        embeddings = model.base_model.embeddings
        old = embeddings.get_shape(model.config)
        model.config.max_length = extractor.num_frames
        new = embeddings.get_shape(model.config)
        prefix, patches = embeddings.position_embeddings.detach().tensor_split([2], dim=1)
        if new[1] <= old[1]:
            # Cutting keeps the time scale that the model learnt; stretching would not.
            patches = patches.unflatten(1, old)[:, :, : new[1]].flatten(1, 2)
        else:
            patches = resample_positions(patches, old, new)
        embeddings.position_embeddings = nn.Parameter(torch.cat([prefix, patches], dim=1))
        return model


class ASTFromViT(Transformer):
    """Patches do not overlap, which gives 5 s of audio 256 tokens where AST's defaults give 1,214."""

    def choose_extractor(self, surveys: list[ClipSurvey], options: FeatureOptions) -> SpectrogramFeatureExtractor:
        return choose_kaldi_extractor(surveys, options, patch_size=self.patch_size, stride=self.patch_size)

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        vit = super().load(config, extractor, on_cpu=on_cpu).base_model
        ast_config = ASTConfig(
            **{name: getattr(config, name) for name in _SHARED_WITH_VIT},
            frequency_stride=self.patch_size,
            time_stride=self.patch_size,
            num_mel_bins=extractor.n_mels,
            max_length=extractor.num_frames,
            attn_implementation="eager" if on_cpu else None,
        )
        model = ASTForAudioClassification(ast_config)
        weights = vit.state_dict()
        old, new = (patch_grid(size, self.patch_size) for size in (config.image_size, extractor.image_size))
        first, patches = weights["embeddings.position_embeddings"].tensor_split([1], dim=1)
        projection = "embeddings.patch_embeddings.projection.weight"
        weights |= {
            "embeddings.position_embeddings": torch.cat([first, first, resample_positions(patches, old, new)], dim=1),
            "embeddings.distillation_token": weights["embeddings.cls_token"],
            # The sum gives what a repeated channel would, and 2 undoes the stock extractor's halving.
            projection: 2 * weights[projection].sum(1, keepdim=True),
        }
        model.base_model.load_state_dict(weights)
        return model
