"""The `spectro_hf` entry of a checkpoint's config.json."""

from collections.abc import Mapping
from typing import Any

from ..errors import SpectroError

CONFIG_KEY = "spectro_hf"
# 2: short clips are padded unless `loop` is set, and each band has a floor.
FORMAT_VERSION = 2


def check_format(entry: Mapping[str, Any] | None, name: str) -> dict[str, Any]:
    """The entry, unless a later release wrote it."""
    if entry and entry.get("format_version", 0) > FORMAT_VERSION:
        raise SpectroError(
            f"{name} has checkpoint format {entry['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade spectro-hf."
        )
    return dict(entry or {})
