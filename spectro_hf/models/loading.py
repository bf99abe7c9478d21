"""Loading `transformers` models, with one clear error for each way that it fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from transformers import (
    PretrainedConfig,
    PreTrainedModel,
)
from xxhash import xxh3_128

from ..console import without_bars
from ..errors import SpectroError, join_names
from ..files import file_digest

_HEAD_NAMES = {"classifier", "head", "fc", "projector"}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without the table of replaced head weights, which looks like an error. `load_model` checks what matters."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with without_bars(transformers):
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_model(
    auto_class: Any,
    name: str,
    config: PretrainedConfig,
    *,
    is_new_weight: Callable[[PreTrainedModel, str], bool] | None = None,
    **options: Any,
) -> PreTrainedModel:
    """The model in float32, with no remote code. The checkpoint must have every weight that is not new."""
    settings = {"dtype": torch.float32, "trust_remote_code": False, "ignore_mismatched_sizes": bool(is_new_weight)}
    try:
        with quiet_transformers():
            model, report = auto_class.from_pretrained(
                name, config=config, output_loading_info=True, **settings, **options
            )
    except (OSError, SafetensorError, RuntimeError) as error:
        raise SpectroError(f"Cannot load the weights of {name}: {str(error).strip().splitlines()[0]}") from error
    except ValueError as error:
        raise SpectroError(
            f"{name} is a {config.model_type} model. Use an image backbone (ViT, ResNet, DINOv2, timm), "
            "or an audio encoder (Whisper, wav2vec2, AST, CLAP)."
        ) from error
    if missing := [key for key in report["missing_keys"] if not (is_new_weight and is_new_weight(model, key))]:
        raise SpectroError(f"{name} lacks the weights {join_names(sorted(missing), 3)}. Download or save it again.")
    return model


def weights_digest(folder: Path) -> str:
    """A digest of a model's weights. The head is left out: it is replaced, and a loaded model's may be random."""
    digest = xxh3_128()
    for path in sorted(folder.glob("pytorch_model*.bin")):
        digest.update(file_digest(path).encode())
    for path in sorted(folder.glob("*.safetensors")):
        with suppress(SafetensorError), safe_open(path, "pt") as weights:  # Loading names a damaged file.
            for key in weights.keys():  # noqa: SIM118
                if not _HEAD_NAMES & set(key.split(".")[:2]):
                    digest.update(weights.get_tensor(key).flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
