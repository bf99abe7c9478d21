"""Stock Audio Spectrogram Transformers, from a pretrained AST or from a ViT's ImageNet weights."""

import copy
from typing import Any

import torch
from torch import nn
from transformers import (
    ASTConfig,
    ASTFeatureExtractor,
    ASTForAudioClassification,
    AutoModel,
    AutoModelForAudioClassification,
    PretrainedConfig,
    PreTrainedModel,
)

from ..errors import SpectroError
from ..frontends.encoder_inputs import EncoderInput, KaldiInput
from ..frontends.front_end import FrontEnd
from ..frontends.joined_settings import WindowPlan
from ..frontends.kaldi import choose_kaldi
from ..frontends.options import FeatureOptions
from ..frontends.survey import ClipSurvey
from .loading import load_model
from .recipe import PRETRAINED_AST
from .vision_transformers import Transformer, patch_grid, resample_positions

_SHARED_WITH_VIT = (
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act", "qkv_bias"),
    *("layer_norm_eps", "patch_size", "id2label", "label2id", "problem_type"),
)


class AST(Transformer):
    packaging = "stock"
    takes_any_image = can_export = False


class PretrainedAST(AST):
    """Keeps the checkpoint's features and strides, and changes only its length."""

    model_types = ("audio-spectrogram-transformer",)
    auto_class = AutoModelForAudioClassification
    recipe = PRETRAINED_AST

    def patch_strides(self) -> tuple[int, int]:
        return self.config.frequency_stride, self.config.time_stride

    @property
    def stock_extractor(self) -> ASTFeatureExtractor:
        try:
            return ASTFeatureExtractor.from_pretrained(self.name)
        except OSError as error:
            raise SpectroError(f"{self.name} has no preprocessor_config.json. Save its extractor there.") from error

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        sizes = {"patch_size": self.patch_size, "stride": self.config.time_stride}
        return choose_kaldi(surveys, options, stock=self.stock_extractor, **sizes)

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        return _with_length(super().adapt(config, front_end, on_cpu=on_cpu), front_end.num_frames)

    def encoder_input(self, plan: WindowPlan) -> EncoderInput:
        stock = self.stock_extractor
        mean, std = (stock.mean, 2 * stock.std) if stock.do_normalize else (0.0, 1.0)
        return KaldiInput(**plan.played(stock.sampling_rate), bands=stock.num_mel_bins, mean=mean, std=std)

    def load_encoder(self, encoder_input: EncoderInput) -> PreTrainedModel:
        frames = encoder_input(torch.zeros(1, 1), encoder_input.rate).shape[1]
        return _with_length(load_model(AutoModel, self.name, copy.deepcopy(self.config)), frames)

    def encoder_layout(self, encoder_input: EncoderInput) -> dict[str, Any]:
        return {"rows": (self.config.num_mel_bins - self.patch_size) // self.config.frequency_stride + 1, "prefix": 2}


def _with_length(model: PreTrainedModel, frames: int) -> PreTrainedModel:
    embeddings = model.base_model.embeddings
    old = embeddings.get_shape(model.config)
    model.config.max_length = frames
    new = embeddings.get_shape(model.config)
    prefix, patches = embeddings.position_embeddings.detach().tensor_split([2], dim=1)
    if new[1] <= old[1]:
        # Cutting keeps the time scale that the model learnt; stretching would not.
        patches = patches.unflatten(1, old)[:, :, : new[1]].flatten(1, 2)
    else:
        patches = resample_positions(patches, old, new)
    embeddings.position_embeddings = nn.Parameter(torch.cat([prefix, patches], dim=1))
    return model


class ASTFromViT(AST):
    """Patches do not overlap, which gives 5 s of audio 256 tokens where AST's defaults give 1,214."""

    def __init__(self, name: str, config: PretrainedConfig) -> None:
        if config.model_type != "vit":
            raise SpectroError(
                f"--architecture ast starts from a ViT or an AST, and {name} is a {config.model_type}. "
                "Try --model google/vit-base-patch16-224."
            )
        super().__init__(name, config)

    def choose_front_end(self, surveys: list[ClipSurvey], options: FeatureOptions) -> FrontEnd:
        return choose_kaldi(surveys, options, patch_size=self.patch_size, stride=self.patch_size)

    def adapt(self, config: PretrainedConfig, front_end: FrontEnd, *, on_cpu: bool) -> Any:
        vit = super().adapt(config, front_end, on_cpu=on_cpu).base_model
        ast_config = ASTConfig(
            **{name: getattr(config, name) for name in _SHARED_WITH_VIT},
            frequency_stride=self.patch_size,
            time_stride=self.patch_size,
            num_mel_bins=front_end.n_mels,
            max_length=front_end.num_frames,
            attn_implementation="eager" if on_cpu else None,
        )
        model = ASTForAudioClassification(ast_config)
        weights = vit.state_dict()
        old, new = (patch_grid(size, self.patch_size) for size in (config.image_size, front_end.image_size))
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
