"""`spotweld.function`: a `tf.function` whose graphs carry their own options.

The optimizer is given nothing but a graph. So each trace, and each gradient of one, gets a marker:
a NoOp with the options, which src/plugin/plugin.c looks for. The graph is never inlined, and each
of its calls has the overlay that `enable` gives to all calls.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, NamedTuple

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    concrete_function,
    polymorphic_function,
)
from tensorflow.python.framework import errors, ops
from tensorflow.python.ops import gen_control_flow_ops
from tensorflow.python.saved_model import save
from tensorflow.python.util import tf_decorator

from spotweld import _direct, _tf_keras
from spotweld._hooks import Function, Hooks

MARKER = "_spotweld_options"
NO_INLINE = "_noinline"


class Settings(NamedTuple):
    options: bytes  # As the library reads them.
    overlay: bytes
    short_calls: bool
    has_gpu: bool


# The functions and the graphs that have settings. While there is one, the hooks must stay.
settings_of: weakref.WeakKeyDictionary[Any, Settings] = weakref.WeakKeyDictionary()


def _mark(graph: Any, settings: Settings) -> None:
    settings_of[graph] = settings
    with graph.as_default(), graph.control_dependencies(None):
        marker = gen_control_flow_ops.no_op(name="spotweld_function")
    marker._set_attr(MARKER, AttrValue(s=settings.options))
    graph.control_outputs.append(marker)


def unmark(library: Any) -> None:
    """Makes ordinary functions of ours in a FunctionDefLibrary, which is to be kept, not run."""
    for function in library.function:
        for marker in [node for node in function.node_def if MARKER in node.attr]:
            function.attr.pop(NO_INLINE, None)
            for name in [name for name, to in function.control_ret.items() if to == marker.name]:
                del function.control_ret[name]
                function.signature.control_output.remove(name)
            function.node_def.remove(marker)


class SpotweldFunction(polymorphic_function.Function):  # type: ignore[misc]
    """TensorFlow makes a function of the same class for each object whose method it is."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bound = super().__get__(instance, owner)
        if type(bound) is SpotweldFunction and bound not in settings_of:
            settings_of[bound] = settings_of[self]
        return bound

    def _clone(self, python_function: Function | None) -> Any:
        plain = super()._clone(python_function)
        plain.__class__ = SpotweldFunction
        settings_of[plain] = settings_of[self]
        return plain

    def _generate_tracing_options(self, *args: Any, **kwargs: Any) -> Any:
        tracing = super()._generate_tracing_options(*args, **kwargs)
        body, settings = tracing.python_function, settings_of.get(self)
        if settings is None:  # It was pickled.
            return tracing

        def marked(*args: Any, **kwargs: Any) -> Any:
            _mark(ops.get_default_graph(), settings)
            with _tf_keras.plain_loops(wanted=not settings.has_gpu):
                return body(*args, **kwargs)

        tracing.python_function = tf_decorator.make_decorator(body, marked)
        return tracing


def make(fn: Function, settings: Settings | None, **tracing: object) -> Any:
    """Without settings it is a plain `tf.function`."""
    if settings is None:
        return polymorphic_function.function(fn, **tracing)
    function = SpotweldFunction(fn, getattr(fn, "__name__", "function"), **tracing)
    settings_of[function] = settings
    return tf_decorator.make_decorator(fn, function, decorator_name="tf.function")


class _Options:
    """Stands in for the eager context and for its call options, which get more attributes."""

    def __init__(self, eager: Any, overlay: bytes, more: dict[str, Any]) -> None:
        self._eager, self._overlay, self._more = eager, overlay, more

    def __getattr__(self, name: str) -> Any:
        return getattr(self._eager, name)

    @property
    def function_call_options(self) -> _Options:
        return self

    def as_attrs(self) -> dict[str, Any]:
        attrs = self._eager.function_call_options.as_attrs()
        if isinstance(attrs["config_proto"], bytes):
            attrs["config_proto"] += self._overlay
        return {**attrs, **self._more}


class Caller(_Options):
    """The eager context of one graph's calls."""

    def __init__(self, function: Any, settings: Settings) -> None:
        eager, graph = function._bound_context, function.graph
        super().__init__(eager, settings.overlay, {})
        self._twin = None
        if settings.short_calls and not settings.has_gpu and _direct.suits(graph):
            self._twin = _direct.Twin(eager, function, MARKER, settings.options)

    def route(self, name: bytes) -> tuple[bytes, _Options]:
        """The op by which this thread calls the graph now, and the op's attributes."""
        eager = self._eager
        if not self._twin or eager.device_name or eager.function_call_options.executor_type:
            return name, self
        return _direct.OP, _Options(eager, self._overlay, self._twin.attrs)

    def call_function(self, name: bytes, *args: Any) -> Any:
        op, options = self.route(name)
        if op != name:
            with contextlib.suppress(errors.OpError):
                return context.Context.call_function(options, op, *args)
        return context.Context.call_function(self, name, *args)


def _define(
    original: Function, name: Any, graph: Any, attrs: Any, *args: Any, **kwargs: Any
) -> Any:
    settings = settings_of.get(graph)
    if settings is None:
        return original(name, graph, attrs, *args, **kwargs)
    function = original(name, graph, {**(attrs or {}), NO_INLINE: True}, *args, **kwargs)
    function._bound_context = Caller(function, settings)
    return function


def _differentiate(original: Function, attrs: Any, forward_graph: Any, backwards_graph: Any) -> Any:
    if forward_graph in settings_of and backwards_graph not in settings_of:
        _mark(backwards_graph, settings_of[forward_graph])
    return original(attrs, forward_graph, backwards_graph)


def _save(original: Function, *args: Any, **kwargs: Any) -> Any:
    parts = original(*args, **kwargs)
    unmark(parts[0].graph_def.library)
    return parts


HOOKS = Hooks(
    (atomic_function, "from_func_graph", _define),
    (concrete_function, "_create_forward_backward_with_graph", _differentiate),
    (save, "_build_meta_graph", _save),
)
