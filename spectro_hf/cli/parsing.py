"""Flags from option dataclasses and YAML."""

import argparse
import dataclasses
import inspect
import json
import types
import typing
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal, NoReturn

import yaml

from ..errors import SpectroError, did_you_mean
from .main import COMMANDS

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class OneOrMore(argparse.Action):
    """A flag's value, or a list of them if it is repeated."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if earlier is not None:
            value = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """Unlike `HfArgumentParser` it imports no torch, which `inspect` and exported models do without."""

    def __init__(self, command: str, usage: str) -> None:
        description = f"{COMMANDS[command][1]}."
        super().__init__(f"spectro-hf {command}", f"%(prog)s {usage} [flags]", description, allow_abbrev=False)
        self.flags: list[str] = []

    def add_dataset(self, description: str, *, required: bool = True) -> None:
        self.add_argument("--dataset", action=OneOrMore, required=required, help=description)

    def add_options(self, options: type, *, skip: Sequence[str] = ()) -> None:
        """A flag for each field of a dataclass. Flags that are not given stay out of the result."""
        hints = typing.get_type_hints(options)
        groups: dict[type, Any] = {}
        owners = {name: owner for owner in reversed(options.__mro__) for name in inspect.get_annotations(owner)}
        fields = [entry for entry in dataclasses.fields(options) if entry.init and entry.name not in skip]
        for entry in sorted(fields, key=lambda entry: options.__mro__.index(owners[entry.name])):
            owner, flag = owners[entry.name], f"--{entry.name}"
            if owner not in groups:
                groups[owner] = self.add_argument_group(owner.__name__)
            description = entry.metadata.get("help", "")
            if entry.default not in (None, False, "", dataclasses.MISSING):
                description += " (default: " + str(getattr(entry.default, "value", entry.default)) + ")"
            spellings = dict.fromkeys([flag, "--" + entry.name.replace("_", "-")])
            settings = {"default": argparse.SUPPRESS, "dest": entry.name, **_value_settings(hints[entry.name])}
            if entry.name == "dataset":
                settings = {**settings, "nargs": None, "action": OneOrMore}
            groups[owner].add_argument(flag, help=description, **settings)
            for spelling in list(spellings)[1:]:
                self.add_argument(spelling, help=argparse.SUPPRESS, **settings)
            if settings.get("const"):
                self.add_argument(
                    f"--no_{entry.name}",
                    dest=entry.name,
                    action="store_false",
                    default=argparse.SUPPRESS,
                    help=argparse.SUPPRESS,
                )
            self.flags.append(flag)

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        values, unknown = self.parse_known_intermixed_args(argv)
        if unknown and unknown[0].startswith("+") and "--model" in self.flags:
            self.error("join an ensemble's models with no spaces, as in --model A+B")
        if unknown:
            flag = unknown[0].partition("=")[0]
            self.error(
                f"unknown {'flag' if flag.startswith('-') else 'argument'} {flag}.{did_you_mean(flag, self.flags)}"
            )
        return vars(values)

    def parse_with_config(self, argv: Sequence[str]) -> dict[str, Any]:
        """Flags win over the YAML file that --config names."""
        self.add_argument("--config", help="A YAML file of these flags, without their dashes.")
        values = self.parse(argv)
        if (config := values.pop("config")) is None:
            return values
        try:
            saved = {key: value for key, value in self.parse(_config_flags(Path(config))).items() if key != "config"}
        except SpectroError as error:
            raise SpectroError(f"--config {config}: {error}") from error
        if "recipe" in saved and values.get("recipe", saved["recipe"]) != saved["recipe"]:
            raise SpectroError(
                f"{config} holds the settings of --recipe {saved['recipe']}, which would overrule those of --recipe "
                f"{values['recipe']}. Give --dataset and your other flags in place of --config."
            )
        return saved | values

    def error(self, message: str) -> NoReturn:
        raise SpectroError(f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`.")


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise argparse.ArgumentTypeError(f"expected true or false, got '{text}'")
    return _BOOLEANS[text.lower()]


def _value_settings(hint: Any) -> dict[str, Any]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    kinds = [kind for kind in typing.get_args(hint) if kind is not type(None)] if is_union else [hint]
    kind = kinds[0]
    if kinds == [bool]:
        return {"type": boolean, "nargs": "?", "const": True, "metavar": "BOOL"}
    if typing.get_origin(kind) is Literal:
        return {"choices": typing.get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {"choices": [member.value for member in kind], "metavar": "NAME"}
    if list[str] in kinds:
        return {"nargs": "+", "action": "extend", "metavar": "TEXT"}
    if kinds in ([int], [float]):
        return {"type": kind, "metavar": "N"}
    return {
        "type": _json_or_text if any(typing.get_origin(kind) is dict or kind is dict for kind in kinds) else str,
        "metavar": "TEXT",
    }


def _json_or_text(text: str) -> Any:
    return json.loads(text) if text.startswith("{") else text


def _config_flags(path: Path) -> list[str]:
    try:
        # As text, each value meets the same checks as a flag: YAML alone reads 1e-4 as a word and "no" as False.
        settings = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader) or {}
        typed = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SpectroError(" ".join(str(error).split())) from error
    if not isinstance(settings, dict):
        raise SpectroError("expected lines such as `learning_rate: 1e-4`.")
    flags = []
    for name, value in settings.items():
        if isinstance(value, dict):
            flags.append(f"--{name}={json.dumps(value if name == 'label_map' else typed[name])}")
        elif isinstance(value, list):
            flags += [f"--{name}={item}" for item in value]
        elif value not in ("", "null", "~"):
            flags.append(f"--{name}={value}")
    return flags
