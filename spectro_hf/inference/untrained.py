"""A read-out of pretrained encoders with no head, for embeddings that need no training."""

import numpy as np
import torch

from ..data.sources.synthetic import assorted_sounds
from ..files import stable_hash
from ..frontends.options import FeatureOptions
from ..frontends.survey import ClipSurvey
from ..models.hardware import choose_device, image_layout
from ..models.readout import standardise_on
from ..models.registry import open_family
from .torch_engine import TorchEngine

# Fixed, so that vectors from different calls compare.
RATE, SECONDS = 32_000, 5.0
STATISTICS_SOUNDS = 16


def untrained_engine(name: str, device: str | None) -> TorchEngine:
    family = open_family(name, as_readout=True)
    options = FeatureOptions(sampling_rate=RATE, f_max=RATE / 2, window_seconds=SECONDS)
    front_end = family.choose_front_end([ClipSurvey.of(np.zeros(RATE, np.float32), RATE)], options)
    chosen = choose_device(device)
    model = family.adapt(family.config, front_end, on_cpu=chosen.type == "cpu")
    model.to(chosen, memory_format=image_layout(chosen))
    sounds = [sound / np.abs(sound).max() for sound in assorted_sounds(STATISTICS_SOUNDS, SECONDS, RATE)]
    standardise_on(model, front_end, torch.cat([front_end.loudest_window(front_end.encode(x)) for x in sounds]))
    engine = TorchEngine(model, front_end)
    engine.embedding_key = stable_hash(family.fingerprint, front_end.to_dict())
    return engine
