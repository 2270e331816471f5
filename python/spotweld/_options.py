"""Turns arguments and environment variables into the text that the library reads."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Mapping

from spotweld import _library

PREFIX = "SPOTWELD_"


def _spell(name: str, value: object) -> str:
    if isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, (str, bytes, os.PathLike)):
        text = os.fsdecode(value)
    elif isinstance(value, Iterable):
        text = ",".join(sorted(_spell(name, item) for item in value))
    else:
        text = str(value)
    if "\0" in text:
        raise ValueError(f"option '{name}' holds a NUL character")
    return text


def _from_environment(names: list[str]) -> dict[str, str]:
    """Other tools may use the prefix too, so only a name close to an option's is an error."""
    options = {}
    for variable, value in os.environ.items():
        name = variable[len(PREFIX) :].lower()
        if not variable.startswith(PREFIX) or not value:
            continue
        if name in names:
            options[name] = value
        elif difflib.get_close_matches(name, names, cutoff=0.8):
            choices = ", ".join(PREFIX + name.upper() for name in names)
            raise ValueError(f"unknown option {variable}; the choices are {choices}")
    return options


def resolve(arguments: Mapping[str, object]) -> dict[str, str]:
    """The checked options. An argument overrides the environment; None means the default."""
    names = _library.option_names()
    options = _from_environment(names)
    for name, value in arguments.items():
        if value is None and name in names:
            options.pop(name, None)
        else:
            options[name] = _spell(name, value)
    _library.check_options(options)
    return options
