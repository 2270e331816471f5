"""Switching Spotweld on and off."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from spotweld import _library, _options

if TYPE_CHECKING:
    from spotweld._function import Settings

_lock = threading.RLock()
_numbers: dict[object, int] = {}  # Each set of options that was ever in force.
_warned: set[str] = set()

atexit.register(_library.issue_warnings)


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, _library.SpotweldWarning, stacklevel=4)


def load() -> str | None:
    """Hands the library to TensorFlow. Returns what prevents that, if anything does."""
    from spotweld import _tensorflow

    with _lock:
        return _tensorflow.load()


def _register_gradients() -> None:
    """An imported graph may need them. The module takes the lock, so its import comes first."""
    importlib.import_module("spotweld.ops")


def _checked(options: dict[str, object]) -> dict[str, str]:
    chosen = _options.resolve(options)
    from spotweld import _tensorflow

    _tensorflow.check_op_types(chosen.get("exclude_ops", ""))
    _register_gradients()
    return chosen


def _settle(chosen: dict[str, str]) -> Settings | None:
    """Needs the lock. None, after a warning, if this TensorFlow cannot take the plug-in."""
    from spotweld import _function, _tensorflow

    if obstacle := _tensorflow.load():
        _warn_once(f"Spotweld stays off: {obstacle}")
        return None
    sees_gpu = _tensorflow.sees_gpu()
    if sees_gpu:
        _warn_once("a GPU is visible, and Spotweld takes only the nodes placed on the CPU")
    number = _numbers.setdefault(tuple(sorted(chosen.items())), len(_numbers) + 1)
    overlay = _tensorflow.make_overlay(number, keep_passes=sees_gpu)
    short_calls = _library.wants_short_calls(chosen)
    return _function.Settings(_library.encode(chosen), overlay, short_calls, sees_gpu)


def enable(**options: object) -> None:
    """Switches Spotweld on for the process.

    Calling it again replaces the options: one that is left out returns to its `SPOTWELD_*`
    environment variable, or else to its default. Functions that are already traced follow from
    their next call, on every thread. If this TensorFlow cannot take the plug-in, there is one
    warning and the program runs without it.

    Raises:
        ValueError: An option's name or value is unknown. Nothing has changed then.
    """
    chosen = _checked(options)
    from spotweld import _tensorflow

    with _lock:
        if settings := _settle(chosen):
            _library.enable(chosen, settings.overlay)
            _tensorflow.switch_on(settings)
    _library.issue_warnings()


def function(
    fn: Callable[..., Any] | None = None,
    input_signature: object = None,
    *,
    autograph: bool = True,
    reduce_retracing: bool = False,
    **options: object,
) -> Any:
    """Like `tf.function`, also as a decorator: Spotweld on for this function alone.

    The result is a `tf.function`. It and its gradients run with these options wherever it is
    called, whatever `enable` and `disable` say. An option that is left out has its `SPOTWELD_*`
    environment variable's value, or else its default. Saved models hold it as a plain function.

    Raises:
        ValueError: An option's name or value is unknown.
        TypeError: `fn` cannot be called.
    """
    if fn is not None and not callable(fn):
        raise TypeError(f"spotweld.function takes a function, not {type(fn).__name__}")
    chosen = _checked(options)
    from spotweld import _tensorflow

    def decorate(fn: Callable[..., Any]) -> Any:
        with _lock:
            return _tensorflow.make_function(
                fn,
                settings,
                input_signature=input_signature,
                autograph=autograph,
                reduce_retracing=reduce_retracing,
            )

    with _lock:
        if settings := _settle(chosen):
            _library.warn_of(chosen)
    _library.issue_warnings()
    return decorate if fn is None else decorate(fn)


@contextlib.contextmanager
def hooks_installed() -> Iterator[None]:
    """For running one function aside. If Spotweld is off, they are gone afterwards."""
    from spotweld import _tensorflow

    _register_gradients()
    with _lock:
        if obstacle := _tensorflow.load():
            raise RuntimeError(f"Spotweld cannot run here: {obstacle}")
        _tensorflow.install_hooks()
    try:
        yield
    finally:
        with _lock:
            if not _tensorflow.enabled:
                _tensorflow.switch_off()


def settings_in_force() -> Settings:
    """Those of `enable`, or else those that it would give. TensorFlow has the plug-in."""
    from spotweld import _tensorflow

    defaults = None if _tensorflow.enabled else _checked({})
    with _lock:
        settings = _tensorflow.enabled or _settle(defaults or {})
    assert settings
    return settings


def disable() -> None:
    """Switches Spotweld off, and leaves TensorFlow as `enable` found it.

    A v1 session keeps the graphs that it has already run, and a `spotweld.function` stays on.
    """
    with _lock:
        if tensorflow := sys.modules.get("spotweld._tensorflow"):
            tensorflow.switch_off()
        _library.disable()
    _library.issue_warnings()


def config_proto(config: Any = None, **options: object) -> Any:
    """Enables Spotweld, and returns a `ConfigProto` for a v1 session.

    The result has all the settings of `config`, which is not changed. As in the Ascend adapter,
    that argument may be named `config_proto`, and may give `precision_mode`, `precision_mode_v2`
    and `modify_mixlist` as parameters of an "NpuOptimizer".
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
