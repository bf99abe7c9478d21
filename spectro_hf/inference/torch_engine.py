"""Running a checkpoint in torch."""

import copy
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.summary import SummaryFeatureExtractor
from ..models.backbone import embedding_function
from ..models.hardware import has_native_bf16
from ..models.loading import load_config, load_extractor, load_model
from ..models.modeling_small_net import SmallNetForAudioClassification
from .checkpoint_format import CONFIG_KEY, checked
from .engine import DEFAULT_STEADY_DB, ModelFacts
from .scores import probabilities


class TorchEngine:
    def __init__(self, model: PreTrainedModel, extractor: SpectrogramFeatureExtractor) -> None:
        self.model, self.extractor, config = model.eval(), extractor, model.config
        self.settings = checked(getattr(config, CONFIG_KEY, None), config.name_or_path)
        labels = [config.id2label[number] for number in range(config.num_labels)]
        multi_label = config.problem_type == "multi_label_classification"
        needs_whole_clip = extractor.representation == "cqt" or isinstance(extractor, SummaryFeatureExtractor)
        self.facts = ModelFacts(
            labels=labels,
            thresholds=(self.settings.get("thresholds") or [0.5] * len(labels)) if multi_label else None,
            steady_db=self.settings.get("steady_db", DEFAULT_STEADY_DB),
            frame_span=None if needs_whole_clip else extractor.frame_span,
            **{
                name: getattr(extractor, name)
                for name in ("sampling_rate", "hop_length", "num_frames", "floor_db", "f_min", "f_max", "loop")
            },
        )

    @classmethod
    def load(cls, name: str | os.PathLike, device: str | None = None, **hub_options: Any) -> "TorchEngine":
        """It runs no code and no pickle from the checkpoint."""
        name = os.path.expanduser(name)
        config = load_config(name, **hub_options)
        checked(getattr(config, CONFIG_KEY, None), name)
        extractor = load_extractor(name, **hub_options)
        model = load_model(name, config, use_safetensors=True, **hub_options)
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        return cls(model.to(device, memory_format=torch.channels_last), extractor)

    def score_clips(self, clips: Sequence[tuple[np.ndarray, int]]) -> np.ndarray:
        return self.score_frames(*self.extractor.pack([self.extractor.spectrogram(*clip) for clip in clips]))

    @torch.inference_mode()
    def score_frames(self, frames: Tensor, lengths: Tensor) -> np.ndarray:
        """Probabilities for a batch of whole spectrograms, in float32 as evaluation computes them."""
        device, multi_label = self.model.device, self.facts.multi_label
        logits = self.extractor.clip_logits(
            lambda image: self.model(image).logits, frames.to(device), lengths.to(device), multi_label=multi_label
        )
        return probabilities(logits.cpu().numpy(), multi_label=multi_label)

    def frames(self, samples: np.ndarray) -> np.ndarray:
        return self.extractor.whole_frames(samples).numpy()

    @torch.inference_mode()
    def score_windows(self, windows: np.ndarray) -> np.ndarray:
        model = self._fast_model
        image = self.extractor.to_model_input(torch.from_numpy(windows).to(model.device).permute(0, 2, 3, 1))
        layout = torch.channels_last if image.ndim == 4 else torch.contiguous_format
        logits = model(image.to(model.dtype, memory_format=layout)).logits
        return probabilities(logits.float().cpu().numpy(), multi_label=self.facts.multi_label)

    @torch.inference_mode()
    def embed_frames(self, frames: Tensor, lengths: Tensor) -> np.ndarray:
        """What the head receives, pooled over each clip's windows as scores are."""
        embed, device = embedding_function(self.model), self.model.device
        return self.extractor.clip_logits(embed, frames.to(device), lengths.to(device)).cpu().numpy()

    @cached_property
    def _fast_model(self) -> PreTrainedModel:
        """For streams: batch norm folded into the convolutions, and bfloat16 where the hardware has it."""
        if isinstance(self.model, SmallNetForAudioClassification):
            return self.model
        model = copy.deepcopy(self.model)
        for parent in [module for module in model.modules() if type(module).__name__.startswith("ResNet")]:
            for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
        dtype = torch.bfloat16 if has_native_bf16(on_cpu=model.device.type == "cpu") else torch.float32
        return model.to(dtype, memory_format=torch.channels_last)
