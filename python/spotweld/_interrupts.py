"""Lets Ctrl-C end a compiled loop. src/runtime/interrupt.h has the other half."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` takes microseconds to wrap a handler.
import itertools
import threading
from collections.abc import Callable
from ctypes import c_bool
from typing import Any

from spotweld._library import _bind

LOOPS = frozenset(("While", "StatelessWhile", "LoopCond"))
_enter = _bind("sw_internal_enter_call", None, c_bool, c_bool)
_leave = _bind("sw_internal_leave_call", c_bool)


def may_loop(graph: Any) -> bool:
    definitions = (function.cached_definition for function in graph._functions.values())
    inner = (node.op for definition in definitions for node in definition.node_def)
    return not LOOPS.isdisjoint(itertools.chain((op.type for op in graph.get_operations()), inner))


def call(is_handed_on: bool, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Makes a call that may run loops: on this thread, or on others if it is handed on.

    A program with a handler of its own may mean to finish the call, so its loops go on.
    """
    is_heeded = (
        threading.get_ident() == threading.main_thread().ident
        and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
    )
    try:
        _enter(is_heeded, is_handed_on)
        return function(*args, **kwargs)
    except Exception:
        # TensorFlow makes its error in Python, and turns an interrupt there into a RuntimeError.
        if _leave():
            raise KeyboardInterrupt from None
        raise
    finally:
        _leave()
