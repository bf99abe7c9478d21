"""Decorators that give public functions their keyword options and their one error type."""

import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from .errors import FileAccessError, SpectroError, did_you_mean


def public[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Raise the system's file errors as `SpectroError` too."""

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            if isinstance(error, SpectroError | BrokenPipeError):
                raise
            raise FileAccessError(str(error)) from error

    return call


def with_options[Result](group: type) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Replace a function's `options` parameter with one keyword parameter for each field of the dataclass `group`.

    The fields' types, defaults and descriptions go into the signature and the docstring, so each is written once.
    """
    fields = {entry.name: entry for entry in dataclasses.fields(group)}

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        own = inspect.signature(function)
        kept = [parameter for parameter in own.parameters.values() if parameter.name != "options"]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=entry.default, annotation=entry.type)
            for name, entry in fields.items()
        ]
        names = [parameter.name for parameter in (*kept, *added)]

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Result:
            if unknown := [name for name in kwargs if name not in names]:
                raise SpectroError(f"{function.__name__} has no option {unknown[0]}.{did_you_mean(unknown[0], names)}")
            options = group(**{name: kwargs.pop(name) for name in fields if name in kwargs})
            return public(function)(*args, options=options, **kwargs)

        described = [f"{name}: {entry.metadata['help'].replace('%%', '%')}" for name, entry in fields.items()]
        before, returns, after = inspect.cleandoc(function.__doc__ or "").partition("\n\nReturns:")
        call.__doc__ = before + "\n" + textwrap.indent("\n".join(described), "    ") + returns + after
        call.__signature__ = own.replace(parameters=[*kept, *added])  # type: ignore[attr-defined]
        call.option_group = group  # type: ignore[attr-defined]
        return call

    return decorate
