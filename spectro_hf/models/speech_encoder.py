"""What Whisper and wav2vec2 share."""

from collections.abc import Sequence

from torch import Tensor
from transformers import AutoModelForAudioClassification, PreTrainedModel

from ..errors import SpectroError
from ..frontends.front_end import FrontEnd, ModelInputs
from .family import ModelFamily
from .head import Head
from .recipe import SPEECH


class SpeechEncoder(ModelFamily):
    """Early layers describe general sound, and the last ones hardly do, so a head always reads several."""

    auto_class = AutoModelForAudioClassification
    packaging = "stock"
    takes_any_image = can_export = False
    freezes_as_readout = True  # The stock classifier has a projection before its head, which would stay random.
    most_layers_read = 7
    recipe = SPEECH

    def head(self, model: PreTrainedModel) -> Head:
        return Head([model.classifier])

    def feature_maps(self, model: PreTrainedModel, inputs: ModelInputs, front_end: FrontEnd) -> Sequence[Tensor]:
        raise SpectroError("--layer draws maps over time and frequency, which a speech encoder does not have.")


def layers_kept(layers: int) -> int:
    """A read-out leaves out the upper third of a deep encoder."""
    return min(layers, max(2 * layers // 3, 6))
