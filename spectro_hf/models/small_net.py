"""Small nets trained from scratch."""

from dataclasses import replace
from typing import Any

from torch import nn
from transformers import PretrainedConfig, PreTrainedModel

from ..data.clips import Clips
from ..features.feature_extraction_spectrogram import SpectrogramFeatureExtractor
from ..features.settings import ClipSurvey, FeatureOptions, choose_extractor
from ..features.summary import SummaryFeatureExtractor
from ..options import values_of
from .backbone import Backbone, head_of
from .modeling_small_net import SmallNetConfig, SmallNetForAudioClassification
from .options import ClassicOptions
from .recipe import FROM_SCRATCH


class SmallNet(Backbone):
    """Subclasses give a `body`, and the `features` and `channels` that it was designed for."""

    recipe = FROM_SCRATCH
    features: dict[str, Any] = {}
    channels = 1
    fingerprint = None
    patch_size = 1
    mixed_precision = False  # Only convolutions are large enough to gain from it.

    def __init__(self, name: str, options: ClassicOptions) -> None:
        super().__init__(name, SmallNetConfig(name, options=values_of(options, ClassicOptions)))

    @staticmethod
    def body(channels: int, bands: int, frames: int, options: ClassicOptions) -> tuple[nn.Module, int]:
        """A module from (clips, channels, bands, frames) to (clips, width), and that width."""
        raise NotImplementedError

    def fit(self, model: Any, extractor: SpectrogramFeatureExtractor, training: Clips) -> None:
        """Fit what is not learnt by gradient."""

    @property
    def hub_id(self) -> None:
        return None

    def choose_extractor(self, surveys: list[ClipSurvey], options: FeatureOptions) -> SpectrogramFeatureExtractor:
        given = {name: value for name, value in values_of(options, FeatureOptions).items() if value is not None}
        options = FeatureOptions(**self.features | given)
        return choose_extractor(surveys, options, patch_size=self.patch_size, num_channels=self.channels)

    def load(self, config: PretrainedConfig, extractor: SpectrogramFeatureExtractor, *, on_cpu: bool) -> Any:
        config.input_shape = [extractor.num_channels, *extractor.image_size]
        return with_xavier(SmallNetForAudioClassification(config))

    def build(self, extractor: SpectrogramFeatureExtractor, training: Clips, **settings: bool) -> PreTrainedModel:
        model = super().build(extractor, training, **settings)
        nn.init.xavier_uniform_(head_of(model).weight)
        self.fit(model, extractor, training)
        return model


def with_xavier(model: Any) -> Any:
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(module.weight)
    return model


def summary_extractor(surveys: list[ClipSurvey], options: FeatureOptions) -> SummaryFeatureExtractor:
    """The rate and range follow the data and the flags; the layout of the vector is fixed."""
    options = replace(
        FeatureOptions(**values_of(options, FeatureOptions)), n_mels=128, channels=None, representation=None
    )
    settings = choose_extractor(surveys, options).to_dict()
    del settings["feature_extractor_type"]
    return SummaryFeatureExtractor(**settings | {"num_frames": 1, "num_channels": 1})
