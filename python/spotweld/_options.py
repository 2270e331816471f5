"""Turns arguments and environment variables into the text that the library reads."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Mapping

from spotweld import _library, _mixlist

PREFIX = "SPOTWELD_"
PATHS = ("dump_dir", "trace_file")


def _spell(name: str, value: object) -> str:
    if name in PATHS and not isinstance(value, (str, bytes, os.PathLike)):
        raise ValueError(f"option {name} cannot be {value!r}: choose a path, or None")
    if isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, (str, bytes, os.PathLike)):
        text = os.fsdecode(value)
    elif isinstance(value, float) and value.is_integer():  # Bytes are often written as 2e9.
        text = str(int(value))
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


def _is_writable_folder(path: str) -> bool:
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)


def _can_write(name: str, path: str) -> bool:
    """The library makes the folders that lead to `dump_dir`, but not those to `trace_file`."""
    if name == "dump_dir":
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        return _is_writable_folder(path)
    if os.path.exists(path):
        return not os.path.isdir(path) and os.access(path, os.W_OK)
    return _is_writable_folder(os.path.dirname(path))


def _checked_path(name: str, given: str) -> str:
    """The first write comes much later, when an error would stop a step, perhaps after a chdir."""
    path = os.path.abspath(given)
    if not _can_write(name, path):
        raise ValueError(f"option {name} cannot be '{given}': choose a path that can be written")
    return path


def resolve(arguments: Mapping[str, object]) -> dict[str, str]:
    """The checked options. An argument overrides the environment; None means the default."""
    names = _library.option_names()
    options = _from_environment(names)
    for name, value in arguments.items():
        if value is None and name in names:
            options.pop(name, None)
        elif name != _mixlist.OPTION:
            options[name] = _spell(name, value)
    mixlist = arguments.get(_mixlist.OPTION, options.get(_mixlist.OPTION))
    if mixlist is not None:
        options[_mixlist.OPTION] = _mixlist.spell(mixlist)
    for name in filter(options.get, PATHS):
        options[name] = _checked_path(name, options[name])
    _library.check_options(options)
    return options


def for_engine(arguments: Mapping[str, object], names: list[str]) -> dict[str, str]:
    """As `resolve`, but with just these options, and with "" for each default."""
    for name in arguments:
        if name not in names:
            raise ValueError(f"unknown option '{name}'; the choices are {', '.join(names)}")
    options = resolve(arguments)
    return {name: options.get(name, "") for name in names}
