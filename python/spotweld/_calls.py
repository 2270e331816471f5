"""Remembers which trace of a `tf.function` serves which argument types.

TensorFlow works that out again on each call, at about 50 microseconds for each argument, which is
longer than many compiled steps take. Only eager calls are remembered, whose arguments are tensors,
arrays, variables and Python literals, alone or in tuples, lists and dicts. The trace is still
TensorFlow's choice.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import cancellation, context, core
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    eager_function_run,
    function_context,
    function_type_utils,
    polymorphic_function,
    tracing_compilation,
)
from tensorflow.python.framework import constant_op, dtypes, errors, ops, tensor_spec
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.profiler import trace as profiler
from tensorflow.python.util import nest

from spotweld import _direct, _function, _interrupts, _library, _lifetime

MOST_KEYS = 256
MOST_REPORTED = polymorphic_function.FREQUENT_TRACING_WARNING_MAX_CALL_HISTORY
LITERALS = frozenset((type(None), bool, int, float, str))
_EAGER = frozenset((EagerTensor,))
_execute_loops = functools.partial(_interrupts.call, True, pywrap_tfe.TFE_Py_Execute)


class _Choice(NamedTuple):
    trace: weakref.ref[Any]
    order: list[int] | None  # Which of the call's tensors each input of the trace is, unless plain.
    takes_arrays: bool
    execute: Callable[..., Any]  # From here on, how TensorFlow runs the trace.
    name: str
    attrs: tuple[Any, ...]
    outputs: int
    gives_one_tensor: bool
    pack: Callable[[list[Any]], Any]


class _Unchosen(Enum):
    SEEN = 0  # Shapes that never come back should not pay for a second look-up.
    REFUSED = 1


class _Memory:
    """Of one function."""

    def __init__(self) -> None:
        self.choices: dict[tuple[Any, ...], _Choice | _Unchosen] = {}
        self.is_wanted = False
        self.unreported = 0  # Short calls. TensorFlow warns if too few came without a trace.
        self.watch: weakref.ref[Any] | None = None  # Drops the memory with the function.


_memories: dict[int, _Memory] = {}  # By the function's id.
_executors: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()
_is_on = False
_retracing = polymorphic_function._frequent_tracing_detector_manager
# A profile shows each call. Older versions of TensorFlow have a flag for it.
_is_profiled = profiler.enabled if callable(profiler.enabled) else lambda: profiler.enabled


def _describe(values: Any, key: list[Any], tensors: list[Any]) -> bool:
    """Adds all that can decide the trace to the key. False if a value is of another kind."""
    for value in values:
        kind = type(value)
        if kind is EagerTensor:
            key += value._datatype_enum(), value._shape_tuple()
            tensors.append(value)
        elif kind in LITERALS:
            key += kind, value
        elif kind is np.ndarray and value.dtype.kind in "biuf":
            key += kind, value.dtype, value.shape
            tensors.append(value)
        elif kind is ResourceVariable and pywrap_tfe.TFE_Py_TapeSetIsEmpty():  # A tape watches it.
            key += kind, value._handle._id
            tensors.append(value._handle)
        elif kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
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


def _as_tensor(value: Any) -> Any:
    return constant_op.constant(value) if type(value) is np.ndarray else value


def _executor(trace: Any) -> Callable[..., Any]:
    """Looking for loops reads the whole graph, and one trace may serve many shapes."""
    if trace not in _executors:
        may_loop = _interrupts.may_loop(trace.graph)
        _executors[trace] = _execute_loops if may_loop else pywrap_tfe.TFE_Py_Execute
    return _executors[trace]


def _look_up(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Choice | _Unchosen:
    """The trace that has just run, if it took the tensors as they are and depends on no more."""
    tensors: list[Any] = []
    leaves = nest.flatten((args, kwargs))
    args, values = nest.map_structure(_as_tensor, (args, list(kwargs.values())))
    _describe((*args, *values), [], tensors)
    if (
        function._function_captures.capture_types
        or any(
            type(x) is EagerTensor and x.dtype in (dtypes.resource, dtypes.variant) for x in leaves
        )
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
    try:
        whole = function_type_utils.canonicalize_function_inputs(
            args,
            dict(zip(kwargs, values)),
            function._function_type,
            function._default_values,
            function._is_pure,
        )
    except TypeError:  # The signature converts an array to another dtype.
        return _Unchosen.REFUSED
    trace = tracing_compilation.trace_function(whole.args, whole.kwargs, config)
    taken = trace.function_type.unpack_inputs(trace.function_type.bind(*whole.args, **whole.kwargs))
    if sorted(map(id, taken)) != sorted(places):
        return _Unchosen.REFUSED
    order = [places[id(tensor)] for tensor in taken]
    compiled = trace._inference_function
    output = compiled.function_type.output
    name, caller = compiled.name, compiled._bound_context
    if isinstance(caller, _function.Caller):
        name, caller = caller.route(name)
    attrs = caller.function_call_options.as_attrs()
    return _Choice(
        weakref.ref(trace),
        None if order == sorted(order) else order,
        np.ndarray in map(type, leaves),
        _executor(trace),
        name.decode(),
        tuple(itertools.chain(*attrs.items())),
        len(compiled.function_type.flat_outputs),
        type(output) is tensor_spec.TensorSpec and not output.dtype._handle_data,
        compiled.function_type.pack_output,
    )


def switch(*, is_on: bool) -> None:
    """Sets `short_calls` for plain functions. Must follow each change of the overlay."""
    global _is_on
    _is_on = is_on
    _memories.clear()


def _new_memory(function: Any) -> _Memory:
    own, memory, place = _function.settings_of.get(function), _Memory(), id(function)
    _memories[place] = memory  # First, so that a switch on another thread drops it.
    memory.watch = weakref.ref(function, functools.partial(_memories.pop, place))
    memory.is_wanted = own.short_calls if own else _is_on
    return memory


def _fail(choice: _Choice, trace: Any, inputs: list[Any], error: Exception) -> Any:
    if choice.name.encode() == _direct.OP:  # It has had no effect.
        return trace._call_flat(inputs, trace.captured_inputs)
    with atomic_function.InterpolateRuntimeError(trace._inference_function):  # Adds source lines.
        known = error if isinstance(error, errors.OpError) else core._status_to_exception(error)
        raise known from None


def call(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `Function.__call__`.

    The thread has slept during the last call, so all of this runs cold, at microseconds for each
    Python function. Hence it is one function, and reads fields rather than TensorFlow's accessors.
    """
    if _lifetime.current is not None:  # A first call may run the initializers of variables too.
        with _lifetime.one_run():
            return original(function, *args, **kwargs)

    memory = _memories.get(id(function)) or _new_memory(function)
    eager = context._context or context.context()
    thread = eager._thread_local_data
    options = thread.function_call_options  # None until the thread's first call.
    graph = ops._default_graph_stack.get_default()
    if (
        not (memory.is_wanted and options and thread.is_eager)
        or graph._building_function
        or eager_function_run.RUN_FUNCTIONS_EAGERLY
        or _is_profiled()
    ):
        return original(function, *args, **kwargs)

    traces = function._function_cache._primary
    count = len(traces)  # A new trace may suit old arguments better.
    device = thread.device_name
    parts = [count, device, options._config_proto_serialized, options._executor_type, *kwargs]
    tensors: list[Any] = []
    if not _describe((*args, *kwargs.values()) if kwargs else args, parts, tensors):
        return original(function, *args, **kwargs)
    if graph._distribution_strategy_stack:
        parts.append(function_context.make_function_context())  # Otherwise it is always the same.

    key = tuple(parts)
    known = memory.choices.get(key)
    if type(known) is _Choice and (trace := known.trace()) is not None:
        memory.unreported += 1
        inputs = tensors if known.order is None else [tensors[place] for place in known.order]
        if known.takes_arrays:
            inputs = list(map(_as_tensor, inputs))
        captured = trace._captured_inputs
        if (
            not pywrap_tfe.TFE_Py_TapeSetIsEmpty()
            or thread.op_callbacks
            or cancellation.context() is not None
            or (captured and not _EAGER.issuperset(map(type, captured)))
        ):
            return trace._call_flat(inputs, trace.captured_inputs)
        try:  # What that comes down to when nothing watches the call.
            outputs = known.execute(
                eager._context_handle,
                device,
                known.name,
                inputs + captured,
                known.attrs,
                known.outputs,
            )
        except (errors.OpError, core._NotOkStatusException) as error:  # By TensorFlow's version.
            return _fail(known, trace, inputs, error)
        if _library.warning_count.value:
            _library.issue_warnings()
        return outputs[0] if known.gives_one_tensor else known.pack(outputs)

    for _ in range(min(memory.unreported, MOST_REPORTED)):
        _retracing.called_without_tracing(function._key_for_call_stats)
    memory.unreported = 0
    result = original(function, *args, **kwargs)
    if known is not _Unchosen.REFUSED and len(traces) == count:
        if len(memory.choices) >= MOST_KEYS:
            memory.choices.clear()
        memory.choices[key] = _look_up(function, args, kwargs) if known else _Unchosen.SEEN
    return result
