"""Remembers which trace of a `tf.function` serves which argument types.

TensorFlow works that out again on each call, at about 50 microseconds for each argument, which is
longer than many compiled steps take. Only eager calls with plain tensors in order are remembered.
The trace is still TensorFlow's choice, and runs as TensorFlow runs it, tapes included.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import (
    function_context,
    function_type_utils,
    tracing_compilation,
)
from tensorflow.python.framework.ops import EagerTensor

MOST_KEYS = 256
FIXED_DEFAULTS = (type(None), bool, int, float, str)

# For each function. A key seen once, or not to be remembered, gives no trace.
_Memory = dict[tuple[Any, ...], Callable[[], Any]]
_memories: weakref.WeakKeyDictionary[Any, _Memory] = weakref.WeakKeyDictionary()


def _seen_once() -> None:
    return None


def _refused() -> None:
    return None


def _look_up(function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    """The trace that has just run, if it took the arguments as they are and depends on no more."""
    if (
        function._function_captures.capture_types
        or any(arg.dtype in (tf.resource, tf.variant) for arg in args)
        or not all(isinstance(v, FIXED_DEFAULTS) for v in (function._default_values or {}).values())
    ):
        return _refused
    config = (
        function._no_variable_creation_config
        if function._created_variables
        else function._variable_creation_config
    )
    whole = function_type_utils.canonicalize_function_inputs(
        args, {}, function._function_type, function._default_values, function._is_pure
    )
    trace = tracing_compilation.trace_function(whole.args, whole.kwargs, config)
    taken = trace.function_type.unpack_inputs(trace.function_type.bind(*whole.args, **whole.kwargs))
    return weakref.ref(trace) if list(map(id, taken)) == list(map(id, args)) else _refused


def call(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Function._call`."""
    if kwargs or not set(map(type, args)) <= {EagerTensor} or not tf.executing_eagerly():
        return original(function, *args, **kwargs)

    traces = function._function_cache
    count = len(traces)  # A new trace may suit old arguments better.
    key = (
        count,
        function_context.make_function_context(),
        *map(EagerTensor._datatype_enum, args),
        *map(EagerTensor._shape_tuple, args),
    )
    memory = _memories.setdefault(function, {})
    known = memory.get(key)
    if known and (trace := known()) is not None:
        return trace._call_flat(list(args), trace.captured_inputs)

    result = original(function, *args)
    if known is not _refused and len(traces) == count:
        if len(memory) >= MOST_KEYS:
            memory.clear()
        # Shapes that never come back should not pay for a second look-up.
        memory[key] = _look_up(function, args) if known else _seen_once
    return result
