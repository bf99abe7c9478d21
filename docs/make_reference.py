"""Writes reference.md from the docstrings and option fields, so that each is described once."""

import argparse
import dataclasses
import inspect
import re
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import spectro_hf
from spectro_hf.cli.main import COMMANDS, main
from spectro_hf.cli.parsing import Parser

PAGE = Path(__file__).with_name("reference.md")
METHODS = {
    "SoundClassifier": ("from_pretrained", "predict", "detect", "listen", "explain"),
    "SoundEmbedder": ("from_pretrained", "embed", "find_similar"),
    "SpectroTrainer": ("train", "results", "save_model", "push_to_hub"),
    "SpectrogramFeatureExtractor": ("__call__", "clip_logits"),
}
SHARED = {
    "DataOptions": "Data flags",
    "SplitOptions": "Split flags",
    "FeatureOptions": "Feature flags",
    "SpectroTrainingArguments": "Training flags",
    "AugmentationOptions": "Augmentation flags",
    "PositiveClassOptions": "Positive class flag",
    "DecisionOptions": "Operating point flag",
    "ClassicOptions": "Classic model flags",
}
INTRODUCTION = """# Reference

`make reference` writes this page from the code. The shared flags have the same names in Python and in `--config` files.
`train`, `cv` and `compare` also take every flag of `transformers.TrainingArguments`, such as `--output_dir`,
`--max_steps` and `--seed`; `compare` has `--models` in place of `--model`.
[Training](training.md#recipes) gives the defaults that depend on the recipe and the model."""


def parser_of(command: str) -> Parser:
    with mock.patch.object(Parser, "print_help", autospec=True) as shown, suppress(SystemExit):
        main([command, "--help"])
    return shown.call_args.args[0]


def row(action: argparse.Action) -> str:
    name = action.option_strings[0] if action.option_strings else action.dest.upper()
    choices = " One of " + ", ".join(f"`{choice}`" for choice in action.choices) + "." if action.choices else ""
    text = (action.help or "") % vars(action) + choices
    return f"| `{name}` | " + re.sub(r"([|<*])", r"\\\1", text).strip() + " |"


def table(rows: list[str]) -> str:
    return "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows])


def commands() -> list[str]:
    parts, shared = ["## Commands"], {title: {} for title in SHARED.values()}
    for command, (_, description) in COMMANDS.items():
        parser, own, links = parser_of(command), [], []
        for group in parser._action_groups:
            shown = [action for action in group._group_actions if action.help != argparse.SUPPRESS]
            rows = [row(action) for action in shown if action.dest != "help"]
            if title := SHARED.get(group.title):
                shared[title] |= dict.fromkeys(rows)
                links.append(link(title))
            elif group.title != "TrainingArguments":
                own += rows
        takes = f" More flags: {', '.join(links)}." if links else ""
        usage = parser.usage % {"prog": parser.prog}
        parts += [f"### {command}", f"`{usage}`", f"{description}.{takes}", *[table(own)] * bool(own)]
    for title, rows in shared.items():
        parts += [f"## {title}", table(list(rows))]
    return parts


def link(title: str) -> str:
    return f"[{title.removesuffix(' flags').lower()}](#{title.lower().replace(' ', '-')})"


def entry(name: str, thing: Any) -> list[str]:
    groups = [group for group in getattr(thing, "option_group", object).__mro__ if group.__name__ in SHARED]
    shared = {key: SHARED[group.__name__] for group in groups for key in group.__annotations__}
    call = f"{name}(...)" if callable(thing) else name
    if callable(thing) and not dataclasses.is_dataclass(thing) and thing is not spectro_hf.SpectroError:
        signature = inspect.signature(thing)
        kept = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
        own = [each for each in kept if each.name not in shared and not each.name.startswith("_")]
        call = f"{name}{signature.replace(parameters=own, return_annotation=signature.empty)}"
        call = f"{call[:-1]}, ...)" if shared else call
    text, *sections = re.split(r"\n\n(Args|Returns|Example):\n", inspect.getdoc(thing))
    parts = [f"`{call}`", text]
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2])):
        if title == "Args":
            items = [line.split(":", 1) for line in body.replace("\n    ", " ").splitlines()]
            lines = [f"- `{key}`:{meaning}" for key, meaning in items if key not in shared]
            links = ", ".join(link(title) for title in dict.fromkeys(shared.values()))
            parts.append("\n".join([*lines, *[f"- As keywords, these flags: {links}."] * bool(shared)]))
        else:
            parts.append(f"Returns: {body}" if title == "Returns" else f"```pycon\n{body}\n```")
    return parts


def names() -> list[str]:
    parts = ["## Python", "Import these from `spectro_hf`."]
    for name in spectro_hf.__all__:
        parts += [f"### {name}", *entry(name, thing := getattr(spectro_hf, name))]
        for method in METHODS.get(name, ()):
            parts += entry(f".{method}", getattr(thing, method))
    return parts


def page() -> str:
    return "\n\n".join([INTRODUCTION, *commands(), *names()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
