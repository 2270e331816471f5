"""Remembers which trace of a `tf.function` serves which argument types.

TensorFlow works that out again on each call, at about 50 microseconds for each argument, which is
longer than many compiled steps take. Only eager calls are remembered, whose arguments are tensors
and Python literals, alone or in tuples, lists and dicts. The trace is still TensorFlow's choice.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from tensorflow.python.eager import context, record
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    function_context,
    function_type_utils,
    tracing_compilation,
)
from tensorflow.python.framework import dtypes, errors, ops
from tensorflow.python.framework.ops import EagerTensor

MOST_KEYS = 256
LITERALS = frozenset((type(None), bool, int, float, str))


class _Choice(NamedTuple):
    trace: weakref.ref[Any]
    order: list[int]  # Which of the call's tensors each input of the trace is.


class _Unchosen(Enum):
    SEEN = 0  # Shapes that never come back should not pay for a second look-up.
    REFUSED = 1


_Memory = dict[tuple[Any, ...], "_Choice | _Unchosen"]
_memories: weakref.WeakKeyDictionary[Any, _Memory] = weakref.WeakKeyDictionary()


def _describe(values: Any, key: list[Any], tensors: list[Any]) -> bool:
    """Adds all that can decide the trace to the key. False if a value is of another kind."""
    for value in values:
        kind = type(value)
        if kind is EagerTensor:
            key += value._datatype_enum(), value._shape_tuple()
            tensors.append(value)
        elif kind in LITERALS:
            key += kind, value
        elif kind is tuple or kind is list:
            key += kind, len(value)
            if not _describe(value, key, tensors):
                return False
        elif kind is dict:
            key += kind, len(value)
            if not all(type(name) is str for name in value):
                return False
            key += value
            if not _describe(value.values(), key, tensors):
                return False
        else:
            return False
    return True


def _look_up(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Any]
) -> _Choice | _Unchosen:
    """The trace that has just run, if it took the tensors as they are and depends on no more."""
    if (
        function._function_captures.capture_types
        or any(tensor.dtype in (dtypes.resource, dtypes.variant) for tensor in tensors)
        or not set(map(type, (function._default_values or {}).values())) <= LITERALS
    ):
        return _Unchosen.REFUSED
    places = {id(tensor): place for place, tensor in enumerate(tensors)}
    if len(places) < len(tensors):  # One is given twice, which hides the order.
        return _Unchosen.SEEN

    config = (
        function._no_variable_creation_config
        if function._created_variables
        else function._variable_creation_config
    )
    whole = function_type_utils.canonicalize_function_inputs(
        args, kwargs, function._function_type, function._default_values, function._is_pure
    )
    trace = tracing_compilation.trace_function(whole.args, whole.kwargs, config)
    taken = trace.function_type.unpack_inputs(trace.function_type.bind(*whole.args, **whole.kwargs))
    if sorted(map(id, taken)) != sorted(places):
        return _Unchosen.REFUSED
    return _Choice(weakref.ref(trace), [places[id(tensor)] for tensor in taken])


def _run(trace: Any, inputs: list[Any]) -> Any:
    """Does what `_call_flat` comes down to when nothing watches the call."""
    captured = trace._captured_inputs
    if (
        record.could_possibly_record()
        or ops.get_default_graph().building_function
        or not set(map(type, captured)) <= {EagerTensor}
    ):
        return trace._call_flat(inputs, trace.captured_inputs)

    function = trace._inference_function
    kind = function.function_type
    try:
        outputs = function._bound_context.call_function(
            function.name, inputs + captured, len(kind.flat_outputs)
        )
    except errors.OpError:
        with atomic_function.InterpolateRuntimeError(function):  # Adds the user's source lines.
            raise
    return kind.pack_output(outputs)


def call(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Function._call`."""
    traces = function._function_cache
    count = len(traces)  # A new trace may suit old arguments better.
    parts: list[Any] = [count, *kwargs]
    tensors: list[Any] = []
    if not context.executing_eagerly() or not _describe((*args, *kwargs.values()), parts, tensors):
        return original(function, *args, **kwargs)

    key = (function_context.make_function_context(), *parts)
    memory = _memories.setdefault(function, {})
    known = memory.get(key)
    if type(known) is _Choice and (trace := known.trace()) is not None:
        return _run(trace, [tensors[place] for place in known.order])

    result = original(function, *args, **kwargs)
    if known is not _Unchosen.REFUSED and len(traces) == count:
        if len(memory) >= MOST_KEYS:
            memory.clear()
        memory[key] = _look_up(function, args, kwargs, tensors) if known else _Unchosen.SEEN
    return result
