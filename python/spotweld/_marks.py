"""Puts the attributes of scopes on nodes, also where TensorFlow's own attribute scope does not.

That one reaches neither the bodies of loops nor gradients, and all threads share it. An attribute
of a call is lost when TensorFlow inlines it, and the callee's trace may serve unmarked calls too;
so a call also carries its marks in its name, which becomes the prefix of the inlined nodes. No
other node is renamed, except for gradients. src/import/tensorflow/marks.c reads both forms.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.distribute import mirrored_run
from tensorflow.python.eager import context, execute, record
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import ops
from tensorflow.python.ops import gradients_util

from spotweld._hooks import Function, Hooks

Marks = dict[str, int]  # By attribute. Each value is a bool or an int, as the attribute is.

KEEP_DTYPE = "_keep_dtype"
TELLS_GRADIENTS = "_spotweld_tells_gradients"  # So the importer need not guess which they are.
REGION = "_recompute_region"
ATTRIBUTES = frozenset((
    KEEP_DTYPE, REGION, "_recompute", "_backward", "_optimizer", "_without_npu_compile",
    "_disable_autofuse_scope",
))  # fmt: skip


class _Thread(threading.local):
    scopes: tuple[tuple[Any, Marks], ...] = ()  # Each with its graph, the innermost last.


_thread = _Thread()
_lock = threading.Lock()
_is_used = False


@contextlib.contextmanager
def _within(scopes: tuple[tuple[Any, Marks], ...]) -> Iterator[None]:
    outer, _thread.scopes = _thread.scopes, scopes
    try:
        yield
    finally:
        _thread.scopes = outer


def _adding(marks: Marks) -> contextlib.AbstractContextManager[None]:
    return _within((*_thread.scopes, (ops.get_default_graph(), marks)))


def _marks_in(graph: Any) -> Marks:
    """Of our scopes and of TensorFlow's, in this graph and around its loop or branch."""
    marks = _marks_in(graph.outer_graph) if getattr(graph, "is_control_flow_graph", False) else {}
    for name, value in graph._attr_scope_map.items():
        if name in ATTRIBUTES and isinstance(value, AttrValue):
            marks[name] = value.i or value.b
    for owner, own in _thread.scopes:
        if owner is graph:
            marks.update(own)
    return marks


def _marks_here() -> Marks:
    return {} if context.executing_eagerly() else _marks_in(ops.get_default_graph())


def _naming(marks: Marks) -> Any:
    """A name scope such as `spotweld_scope._recompute._recompute_region-3`."""
    words = [f"{name}-{on}" if name == REGION else name for name, on in sorted(marks.items()) if on]
    graph = ops.get_default_graph()
    path = filter(None, [graph.get_name_scope(), ".".join(["spotweld_scope", *words])])
    return graph.name_scope("/".join(path) + "/")


def _create_op(original: Function, graph: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    marks = _marks_in(graph)
    given = op.node_def.attr if marks else ()  # An imported node keeps its own.
    for name, value in marks.items():
        if name not in given:
            op._set_attr(name, AttrValue(b=value) if type(value) is bool else AttrValue(i=value))
    if marks.get(KEEP_DTYPE):
        op._set_attr(TELLS_GRADIENTS, AttrValue(b=True))
    return original(graph, op, *args, **kwargs)


def _call(original: Function, *args: Any, **kwargs: Any) -> Any:
    marks = _marks_here()
    with _naming(marks) if marks else contextlib.nullcontext():
        return original(*args, **kwargs)


def _record_gradient(original: Function, *args: Any, **kwargs: Any) -> Any:
    """A tape names an op's gradient after the name scope that it finds here."""
    with _naming({KEEP_DTYPE: 1}) if _marks_here().get(KEEP_DTYPE) else contextlib.nullcontext():
        return original(*args, **kwargs)


def _as_gradient(function: Function, *, keeps_dtype: bool) -> Function:
    marks: Marks = {"_backward": True, KEEP_DTYPE: 1} if keeps_dtype else {"_backward": True}

    def gradient(*args: Any, **kwargs: Any) -> Any:
        with _adding(marks):
            return function(*args, **kwargs)

    return gradient


def _record_operation(
    original: Function,
    op_type: Any,
    output_tensors: Any,
    input_tensors: Any,
    backward_function: Function,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A tape learns of a call or of a custom gradient, whose nodes it names as forward ones."""
    if marks := _marks_here():
        backward_function = _as_gradient(backward_function, keeps_dtype=bool(marks.get(KEEP_DTYPE)))
    return original(op_type, output_tensors, input_tensors, backward_function, *args, **kwargs)


def _differentiate(original: Function, scope: Any, op: Any, func: Any, grad_fn: Function) -> Any:
    """`tf.gradients` reaches an op. So do the gradients of calls, loops and branches."""
    with contextlib.suppress(ValueError):
        if op.get_attr(KEEP_DTYPE):
            grad_fn = _as_gradient(grad_fn, keeps_dtype=True)
    return original(scope, op, func, grad_fn)


def _hand_over(original: Function, owner: Any, fn: Function, args: Any, kwargs: Any) -> Any:
    """A mirrored strategy traces `fn` on another thread."""
    scopes = _thread.scopes

    @functools.wraps(fn)
    def marked(*args: Any, **kwargs: Any) -> Any:
        with _within(scopes):
            return fn(*args, **kwargs)

    return original(owner, marked if scopes else fn, args, kwargs)


HOOKS = Hooks(
    (ops.Graph, "_create_op_helper", _create_op),
    (atomic_function, "partitioned_call_op", _call),
    (execute, "record_gradient", _record_gradient),
    (record, "record_operation", _record_operation),
    (record, "record_operation_backprop_only", _record_operation),
    (gradients_util, "_MaybeCompile", _differentiate),
    (mirrored_run, "_call_for_each_replica", _hand_over),
    (mirrored_run._MirroredReplicaContext, "_merge_call", _hand_over),
)


def switch_on() -> None:
    """Graphs may carry marks from elsewhere, and their gradients are yet to be traced."""
    with _lock:
        HOOKS.install()


def switch_off() -> None:
    """Once a scope has marked a node, its gradient may be asked for at any time."""
    with _lock:
        if not _is_used:
            HOOKS.remove()


def scope(marks: Marks) -> contextlib.AbstractContextManager[None]:
    global _is_used
    if context.executing_eagerly():
        return contextlib.nullcontext()
    _is_used = True
    switch_on()
    return _adding(marks)
