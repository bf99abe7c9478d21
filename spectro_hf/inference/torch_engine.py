"""Running a checkpoint in torch."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..files import stable_hash
from ..frontends.front_end import Forward, FrontEnd, ModelInputs
from ..frontends.registry import load_front_end
from ..models.checkpoint_format import CONFIG_KEY, check_format
from ..models.engine import DEFAULT_STEADY_DB, ModelFacts
from ..models.family import in_image_layout
from ..models.hardware import choose_device, image_layout
from ..models.registry import family_of, load_config
from ..tasks.pooling import mean_by_loudness
from ..tasks.task import task_named


class TorchEngine:
    def __init__(self, model: PreTrainedModel, front_end: FrontEnd) -> None:
        self.model, self.front_end, config = model.eval(), front_end, model.config
        self.family, self.task = family_of(config.name_or_path, config), task_named(config.problem_type)
        self.settings = check_format(getattr(config, CONFIG_KEY, None), config.name_or_path)
        default_thresholds = self.task.default_thresholds(config.num_labels)
        shared = ("sampling_rate", "hop_length", "num_frames", "frame_span", "floor_db", "f_min", "f_max", "loop")
        self.facts = ModelFacts(
            labels=[config.id2label[number] for number in range(config.num_labels)],
            thresholds=None if default_thresholds is None else self.settings.get("thresholds") or [*default_thresholds],
            steady_db=self.settings.get("steady_db", DEFAULT_STEADY_DB),
            **{name: getattr(front_end, name) for name in (*shared, "frames_are_samples")},
        )

    @classmethod
    def load(cls, name: str | os.PathLike, device: str | None = None, **hub_options: Any) -> "TorchEngine":
        """It runs no code and no pickle from the checkpoint."""
        name = os.path.expanduser(name)
        config = load_config(name, **hub_options)
        check_format(getattr(config, CONFIG_KEY, None), name)
        front_end = load_front_end(name, **hub_options)
        model = family_of(name, config).load_weights(config, use_safetensors=True, **hub_options)
        return cls(model.to(chosen := choose_device(device), memory_format=image_layout(chosen)), front_end)

    @cached_property
    def embedding_key(self) -> str:
        """Stored with embeddings, which compare only if it is the same."""
        return stable_hash(next(self.family.head(self.model).parameters())[:4].tolist(), self.facts.labels)

    def encode(self, clips: Sequence[tuple[np.ndarray, int]]) -> tuple[Tensor, Tensor]:
        return self.front_end.pack([self.front_end.encode(*clip) for clip in clips])

    def score_clips(self, clips: Sequence[tuple[np.ndarray, int]]) -> np.ndarray:
        return self.score_frames(*self.encode(clips))

    def score_frames(self, frames: Tensor, lengths: Tensor) -> np.ndarray:
        return self.task.probabilities(self.logits(frames, lengths).cpu().numpy())

    def logits(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """A row for each whole clip of a batch."""
        return self.task.pool(*self._run(lambda inputs: self.model(**inputs).logits, frames, lengths), len(lengths))

    def window_embeddings(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What the head receives for each window, with the window's loudness and clip."""
        return self._run(lambda inputs: self.family.embed(self.model, inputs), frames, lengths)

    def embed_frames(self, frames: Tensor, lengths: Tensor) -> np.ndarray:
        return mean_by_loudness(*self.window_embeddings(frames, lengths), len(lengths)).cpu().numpy()

    def frames(self, samples: np.ndarray) -> np.ndarray:
        return self.front_end.whole_frames(samples).numpy()

    def band_levels(self, frames: np.ndarray) -> np.ndarray:
        return self.front_end.band_levels(torch.from_numpy(frames)).numpy()

    @torch.inference_mode()
    def score_sounds(self, sounds: Sequence[np.ndarray]) -> np.ndarray:
        model, front_end = self._streaming_model, self.front_end
        frames, lengths = (part.to(model.device) for part in front_end.pack([*map(torch.from_numpy, sounds)]))

        def forward(inputs: ModelInputs) -> Tensor:
            cast = {name: x.to(model.dtype) if x.is_floating_point() else x for name, x in inputs.items()}
            return model(**in_image_layout(cast)).logits

        windows = front_end.cut(frames, lengths, front_end.window_starts(frames, lengths)[1])
        logits = front_end.run_on_windows(forward, windows, None if front_end.loop else lengths)
        return self.task.probabilities(logits.float().cpu().numpy())

    @torch.no_grad()
    def _run(self, forward: Forward, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.front_end.window_outputs(forward, frames.to(self.model.device), lengths.to(self.model.device))

    @cached_property
    def _streaming_model(self) -> PreTrainedModel:
        return self.family.for_streaming(self.model)
