"""Switching Spotweld on and off."""

from __future__ import annotations

import atexit
import importlib
import sys
import threading
import warnings
from typing import Any

from spotweld import _library, _options

_lock = threading.RLock()
_numbers: dict[object, int] = {}  # Each set of options that was ever in force.
_warned: set[str] = set()

atexit.register(_library.issue_warnings)


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, _library.SpotweldWarning, stacklevel=3)


def load() -> str | None:
    """Hands the library to TensorFlow. Returns what prevents that, if anything does."""
    from spotweld import _tensorflow

    with _lock:
        return _tensorflow.load()


def _register_gradients() -> None:
    """An imported graph may need them. The module takes the lock, so its import comes first."""
    importlib.import_module("spotweld.ops")


def enable(**options: object) -> None:
    """Switches Spotweld on for the process.

    Calling it again replaces the options: one that is left out returns to its `SPOTWELD_*`
    environment variable, or else to its default. Functions that are already traced follow from
    their next call, on every thread. If this TensorFlow cannot take the plug-in, there is one
    warning and the program runs without it.

    Raises:
        ValueError: An option's name or value is unknown. Nothing has changed then.
    """
    chosen = _options.resolve(options)
    from spotweld import _tensorflow

    _tensorflow.check_op_types(chosen.get("exclude_ops", ""))
    _register_gradients()
    with _lock:
        if obstacle := _tensorflow.load():
            _warn_once(f"Spotweld stays off: {obstacle}")
            return
        sees_gpu = _tensorflow.sees_gpu()
        if sees_gpu:
            _warn_once("a GPU is visible, and Spotweld takes only the nodes placed on the CPU")
        number = _numbers.setdefault(tuple(sorted(chosen.items())), len(_numbers) + 1)
        overlay = _tensorflow.make_overlay(number, keep_passes=sees_gpu)
        _library.enable(chosen, overlay)
        short_calls = _library.wants_short_calls(chosen)
        _tensorflow.switch_on(overlay, short_calls=short_calls, has_gpu=sees_gpu)
    _library.issue_warnings()


def disable() -> None:
    """Switches Spotweld off, and leaves TensorFlow as `enable` found it.

    A v1 session keeps the graphs that it has already run.
    """
    with _lock:
        if tensorflow := sys.modules.get("spotweld._tensorflow"):
            tensorflow.switch_off()
        _library.disable()
    _library.issue_warnings()


def config_proto(config: Any = None, **options: object) -> Any:
    """Enables Spotweld, and returns a `ConfigProto` for a v1 session.

    The result has all the settings of `config`, which is not changed. As in the Ascend adapter,
    that argument may be named `config_proto`, and may give `precision_mode` and `modify_mixlist`
    as parameters of an "NpuOptimizer".
    """
    from spotweld import _tensorflow

    if config is None:
        config = options.pop("config_proto", None)
    _tensorflow.session_config(config)  # Refuses a wrong one before anything changes.
    _register_gradients()
    with _lock:
        enable(**{**_tensorflow.adapter_options(config), **options})
        return _tensorflow.session_config(config)


def stats() -> dict[str, float]:
    """Counters of the whole process.

    `compilations` and `compile_seconds` count variants; `runs` the clusters that the engine ran,
    and `fallback_runs` those that TensorFlow ran in its stead; `graphs_live` the graphs that hold
    compiled code now, and `bytes_held` the memory that is kept between runs. `bindings`,
    `packings` and `allocations` count work that a steady step does not repeat.
    """
    _library.issue_warnings()
    return _library.stats()
