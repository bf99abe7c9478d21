"""The classic methods. A module here that defines `MODELS`, a dict of classes by name, adds them to `--model`."""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def classic_models() -> dict[str, type]:
    modules = [import_module(f".{module.name}", __package__) for module in pkgutil.iter_modules(__path__)]
    return {name: kind for module in modules for name, kind in getattr(module, "MODELS", {}).items()}
