"""Options are dataclass fields, described once for Python, flags and YAML."""

from dataclasses import dataclass, field, fields
from typing import Any


def option(default: Any, description: str) -> Any:
    """A dataclass field whose description becomes the flag's help."""
    return field(default=default, metadata={"help": description.replace("%", "%%")}, kw_only=True)


def values_of(options: object, group: type) -> dict[str, Any]:
    """The values that `options` holds for the fields of the dataclass `group`."""
    return {entry.name: getattr(options, entry.name) for entry in fields(group)}


def options_of[Group](options: object, group: type[Group]) -> Group:
    """One group's options, out of an object that holds more."""
    return group(**values_of(options, group))


@dataclass
class DeviceOptions:
    device: str | None = option(None, "A torch device, such as cpu or cuda:1; by default the GPU if there is one.")
