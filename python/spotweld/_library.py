"""The C library, as the headers of src/plugin/ declare it."""

from __future__ import annotations

import ctypes
import itertools
import os
import warnings
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

PATH = str(Path(__file__).absolute().with_name("libspotweld.so"))


class SpotweldWarning(UserWarning):
    """The program goes on, but Spotweld does less than it was asked to."""


class Error(Exception):
    """A model could not be loaded or run. The message names the file, input or node."""

    __module__ = "spotweld"


class _Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2048))

    def __str__(self) -> str:
        return bytes(self.message).decode(errors="replace")


class _Stats(ctypes.Structure):
    _fields_ = (
        ("compilations", c_int64),
        ("runs", c_int64),
        ("fallback_runs", c_int64),
        ("graphs_live", c_int64),
        ("bytes_held", c_int64),
        ("bindings", c_int64),
        ("packings", c_int64),
        ("allocations", c_int64),
        ("compile_seconds", c_double),
    )


_library = ctypes.CDLL(PATH)
_lent: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
warning_count = c_int.in_dll(_library, "sw_internal_warning_count")


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[name]
    function.restype, function.argtypes = result, arguments
    return function


_BYTES = (c_char_p, c_size_t)
_version = _bind("sw_version", c_char_p)
_option_name = _bind("sw_plugin_option_name", c_char_p, c_int)
_import_row = _bind("sw_internal_import_row", c_char_p, c_int, POINTER(ctypes.c_uint))
_check_options = _bind("sw_plugin_check_options", c_bool, *_BYTES, POINTER(_Error))
_check_host = _bind("sw_plugin_check_host", c_bool, POINTER(_Error))
_is_registered = _bind("sw_plugin_is_registered", c_bool)
_enable = _bind("sw_plugin_enable", c_bool, *_BYTES, *_BYTES, POINTER(_Error))
_set_tasks = _bind("sw_plugin_set_tasks", c_bool, c_char_p)
_short_calls = _bind("sw_plugin_short_calls", c_bool, *_BYTES)
_warn_of = _bind("sw_plugin_warn_of", None, *_BYTES)
_disable = _bind("sw_plugin_disable", None)
_set_eager_context = _bind("sw_plugin_set_eager_context", None, c_void_p)
_read_stats = _bind("sw_plugin_read_stats", None, POINTER(_Stats))
_take_warning = _bind("sw_take_warning", c_int, POINTER(_Error))
_open_scope = _bind("sw_plugin_open_scope", None)
_close_scope = _bind("sw_plugin_close_scope", c_bool)
_set_sole_run = _bind("sw_plugin_set_sole_run", None, c_int64)
_start_loan = _bind("sw_plugin_start_loan", c_void_p, c_void_p, c_size_t)
_end_loan = _bind("sw_plugin_end_loan", None, c_void_p)
_watch_dlpack = _bind("sw_plugin_watch_dlpack", c_bool, c_void_p)
_SourceOf = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_size_t)
_open_report = _bind("sw_plugin_open_report", c_int64, c_char_p)
_add_fact = _bind("sw_plugin_add_fact", None, c_char_p, c_char_p)
_render_report = _bind(
    "sw_plugin_render_report", c_bool, _SourceOf, POINTER(c_char_p), POINTER(_Error)
)
close_report = _bind("sw_plugin_close_report", None)

_capsule_is_valid = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_void_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def encode(options: dict[str, str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for pair in sorted(options.items()) for word in pair)


def decode(text: bytes) -> dict[str, str]:
    words = list(map(os.fsdecode, text.split(b"\0")))
    return dict(zip(words[::2], words[1::2]))


def version() -> str:
    return str(_version().decode())


def list_names(name_at: Any) -> list[str]:
    """What a function of the library gives for 0, 1, 2 and so on, until that is NULL."""
    return [name.decode() for name in itertools.takewhile(bool, map(name_at, itertools.count()))]


def option_names() -> list[str]:
    return list_names(_option_name)


def op_names() -> list[str]:
    """The TensorFlow op types that the engine takes, but for control flow and lists."""
    return list_names(lambda i: _import_row(i, ctypes.c_uint()))


def check_options(options: dict[str, str]) -> None:
    text, error = encode(options), _Error()
    if not _check_options(text, len(text), error):
        raise ValueError(str(error))


def obstacle() -> str | None:
    """Why the TensorFlow of this process cannot take the plug-in, if it cannot."""
    error = _Error()
    return None if _check_host(error) else str(error)


def is_registered() -> bool:
    return bool(_is_registered())


def enable(options: dict[str, str], call_config: bytes) -> None:
    text, error = encode(options), _Error()
    if not _enable(text, len(text), call_config, len(call_config), error):
        raise MemoryError(str(error))


def set_tasks(prefixes: set[str]) -> None:
    if not _set_tasks(" ".join(sorted(prefixes)).encode()):
        raise MemoryError


def wants_short_calls(options: dict[str, str]) -> bool:
    text = encode(options)
    return bool(_short_calls(text, len(text)))


def warn_of(options: dict[str, str]) -> None:
    text = encode(options)
    _warn_of(text, len(text))


def disable() -> None:
    _disable()


def set_eager_context(capsule: object) -> None:
    """The capsule holds a TFE_Context, and must be kept until it is replaced, or by None."""
    _set_eager_context(
        None if capsule is None else _capsule_pointer(capsule, _capsule_name(capsule))
    )


def open_scope() -> None:
    _open_scope()


def close_scope() -> bool:
    """Frees what the engine holds for the scope's run. False if there was none."""
    return bool(_close_scope())


def set_sole_run(number: int) -> None:
    _set_sole_run(number)


def lend_array(array: Any) -> None:
    """TensorFlow shares this NumPy array's memory, so no weight in it may be kept packed."""
    if id(array) in _lent:
        return
    loan = _start_loan(array.ctypes.data, array.nbytes)
    if not loan:
        raise MemoryError
    _lent[id(array)] = array
    weakref.finalize(array, _end_loan, loan)


def lend_dlpack(capsule: object) -> None:
    """The same for a DLPack capsule that is yet to be consumed. Anything else is ignored."""
    name = b"dltensor"
    if _capsule_is_valid(capsule, name) and not _watch_dlpack(_capsule_pointer(capsule, name)):
        raise MemoryError


def open_report(title: str, facts: dict[str, str]) -> int:
    number = int(_open_report(os.fsencode(title)))
    for label, value in facts.items():
        _add_fact(os.fsencode(label), os.fsencode(value))
    return number


def render_report(source_of: Callable[[str], str]) -> list[str]:
    """The text, the page and the JSON."""
    raised: list[BaseException] = []  # Nothing can be raised through the library.

    def write_source(node: bytes, place: int, room: int) -> None:
        try:
            text = b"" if raised else os.fsencode(source_of(node.decode()))[: room - 1]
            ctypes.memmove(place, text + b"\0", len(text) + 1)
        except BaseException as error:
            raised.append(error)

    forms, error = (c_char_p * 3)(), _Error()
    if not _render_report(_SourceOf(write_source), forms, error):
        raise MemoryError(str(error))
    if raised:
        raise raised[0]
    return [(form or b"").decode() for form in forms]


def stats() -> dict[str, float]:
    counters = _Stats()
    _read_stats(counters)
    return {field[0]: getattr(counters, field[0]) for field in _Stats._fields_}


def issue_warnings() -> None:
    """Raises, as Python warnings, those that TensorFlow's threads have left."""
    while warning_count.value:
        warning = _Error()
        if _take_warning(warning):
            warnings.warn(str(warning), SpotweldWarning, stacklevel=2)
