"""One trace of a function, to be run aside from the program.

What runs is a renamed copy of the graph, whose nodes carry options as those of a
`spotweld.function` do, on copies of the variables. So the user's variables are never written, no
setting changes, and what was compiled goes with the copy.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops.handle_data_util import get_resource_handle_data

from spotweld import _function, _interrupts, _library, _switch, _tensorflow, _tf_keras
from spotweld._sources import Sources

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
Probe = tuple[tuple[str, ...], str]  # The calls that lead to a function, and a tensor in it.
Edit = Callable[[Any], None]  # Of a FunctionDef.

_copies = itertools.count()


def callees(node: Any) -> list[Any]:
    """The NameAttrLists of the functions that a NodeDef names."""
    values = node.attr.values()
    return [f for value in values for f in (value.func, *value.list.func) if f.name]


def producer(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def type_of(node: Any, tensor: str) -> int:
    """Of a NodeDef's output, which a FunctionDef names as "node:argument:index". 0 if unknown."""
    _, name, index = tensor.split(":")
    signature = op_def_registry.get(node.op)
    for argument in signature.output_arg if signature else ():
        if argument.name == name and argument.type_list_attr:
            return int(node.attr[argument.type_list_attr].list.type[int(index)])
        if argument.name == name:
            return int(argument.type or node.attr[argument.type_attr].type)
    return 0


def _is_for_xla(function: Any) -> bool:
    return "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b


class _Copier:
    """Copies a function and all that it calls."""

    def __init__(self, trace: Trace, options: bytes, overlay: bytes, *, seeds: bool) -> None:
        self._trace, self._options, self._overlay, self._seeds = trace, options, overlay, seeds
        self._plain: dict[tuple[str, Edit | None], Any] = {}
        self.made: list[Any] = []

    def copy(self, name: str, probes: Sequence[Probe], edit: Edit | None) -> Any:
        """The probes become further outputs, in their order. What XLA runs is not edited."""
        function = self._trace.definition(name)
        edit = None if _is_for_xla(function) else edit
        if not probes and (name, edit) in self._plain:
            return self._plain[name, edit]
        function = copy.deepcopy(function)
        function.signature.name = f"{name}_aside_{next(_copies)}"
        inner: dict[str, list[Probe]] = {}
        for path, tensor in probes:
            if path:
                inner.setdefault(path[0], []).append((path[1:], tensor))
        ports = {
            node.name: self._adapt(node, inner.get(node.name, ()), edit)
            for node in function.node_def
        }
        nodes = {node.name: node for node in function.node_def} if probes else {}
        for number, (path, tensor) in enumerate(probes):
            source = f"{path[0]}:output:{next(ports[path[0]])}" if path else tensor
            dtype = type_of(nodes[producer(source)], source)
            function.signature.output_arg.add(name=f"spotweld_probe_{number}", type=dtype)
            function.ret[f"spotweld_probe_{number}"] = source
        if edit:
            edit(function)
        if not probes:
            self._plain[name, edit] = function
        self.made.append(function)
        return function

    def _adapt(self, node: Any, probes: Sequence[Probe], edit: Edit | None) -> Iterator[int]:
        """Returns the numbers of the outputs that the probes get."""
        attr, first = node.attr, 0
        for callee in callees(node):
            signature = self.copy(callee.name, probes, edit).signature
            callee.name = signature.name
        if probes:
            first = len(attr["Tout"].list.type)
            attr["Tout"].list.type[:] = [output.type for output in signature.output_arg]
            attr.pop("_output_shapes", None)
            node.ClearField("experimental_type")
        if node.op in CALLS and not attr["config"].s:
            attr["config"].s = b""
            attr["config_proto"].s += self._overlay
        if self._seeds and _is_unseeded(node):
            attr["seed"].i, attr["seed2"].i = 1, zlib.crc32(node.name.encode())
        attr[_function.MARKER].s = self._options
        return itertools.count(first)


def _is_unseeded(node: Any) -> bool:
    if any(name in node.attr and node.attr[name].i for name in ("seed", "seed2")):
        return False
    signature = op_def_registry.get(node.op)
    return bool(signature) and any(attr.name == "seed2" for attr in signature.attr)


def _read(handle: Any, placeholder: Any) -> Any:
    """The value of a variable, or None for any other input."""
    data = handle.dtype == tf.resource and get_resource_handle_data(placeholder)
    if not data or len(data.shape_and_type) != 1:
        return None
    try:
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=data.shape_and_type[0].dtype)
    except tf.errors.OpError:  # It is a table, an iterator or the like.
        return None


def _new_variable(value: Any, placeholder: Any) -> Any:
    """Its handle, which owns it. It shares the value's memory until it is written."""
    shape = tf.TensorShape(get_resource_handle_data(placeholder).shape_and_type[0].shape)
    with tf.device(value.device):
        handle = tf.raw_ops.VarHandleOp(
            dtype=value.dtype, shape=shape, shared_name=context.anonymous_name()
        )
        tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return handle


class Trace:
    """`values` has the function's flat inputs, and at `variables` their values for handles."""

    def __init__(self, fn: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        is_traced = isinstance(fn, tf.types.experimental.ConcreteFunction)
        self.name = fn.graph.name if is_traced else getattr(fn, "__name__", type(fn).__name__)
        if not is_traced and not hasattr(fn, "get_concrete_function"):
            fn = tf.function(fn)
        with _tf_keras.plain_loops(wanted=not _tensorflow.sees_gpu()):
            self.concrete = fn if is_traced else fn.get_concrete_function(*args, **kwargs)
        self.graph = self.concrete.graph
        self.root = self.concrete.name.decode()
        self.settings = _function.settings_of.get(self.graph) or _switch.settings_in_force()
        self._definitions: dict[str, Any] = {}

        if not is_traced and fn._default_values:  # The trace does not know them.
            whole = fn._function_type.bind_with_defaults(args, kwargs, fn._default_values)
            args, kwargs = whole.args, whole.kwargs
        binder = copy.copy(self.concrete)  # TensorFlow binds the arguments, and calls nothing.
        binder._call_flat = lambda given, captured_inputs, **_: [*given, *captured_inputs]
        self.inputs = [
            tf.convert_to_tensor(x.handle if isinstance(x, tf.Variable) else x)
            for x in binder(*args, **kwargs)
        ]
        read = list(map(_read, self.inputs, self.graph.inputs))
        self.variables = [i for i, value in enumerate(read) if value is not None]
        self.values = [x if value is None else value for x, value in zip(self.inputs, read)]

    @property
    def options(self) -> dict[str, str]:
        return _library.decode(self.settings.options)

    def is_for_xla(self) -> bool:
        return _is_for_xla(self.definition(self.root))

    def definition(self, name: str) -> Any:
        if name not in self._definitions:
            self._definitions[name] = context.context().get_function_def(name)
        return self._definitions[name]

    def run(
        self,
        options: dict[str, str] | None,
        probes: Sequence[Probe] = (),
        *,
        seeds: bool = False,
        edit: Edit | None = None,
    ) -> tuple[list[Any], list[Any]]:
        """Without options, TensorFlow runs it alone. With `seeds`, each run draws alike.

        Returns the outputs and then the probes, and the variables' last values.
        """
        eager, overlay = context.context(), self.settings.overlay
        if options is None:
            alone = config_pb2.ConfigProto()
            alone.graph_options.rewrite_options.use_plugin_optimizers = _tensorflow.OFF
            overlay += alone.SerializeToString()
            options = {"min_nodes": str(2**31 - 1)}
        copier = _Copier(self, _library.encode(options), overlay, seeds=seeds)
        signature = copier.copy(self.root, probes, edit).signature
        config = eager.function_call_options.config_proto_serialized + overlay

        inputs, twins = list(self.values), {}
        for i in self.variables:  # One variable may be both passed and captured.
            if id(self.inputs[i]) not in twins:
                twins[id(self.inputs[i])] = _new_variable(self.values[i], self.graph.inputs[i])
            inputs[i] = twins[id(self.inputs[i])]
        with contextlib.ExitStack() as added:
            for function in copier.made:
                eager.add_function_def(function)
                added.callback(eager.remove_function, function.signature.name)
            attrs = ("executor_type", "", "config_proto", config)
            outputs = _interrupts.call(
                True,
                execute.execute,
                signature.name,
                len(signature.output_arg),
                inputs,
                attrs,
                eager,
            )
        return list(outputs or ()), [_read(inputs[i], self.graph.inputs[i]) for i in self.variables]


@contextlib.contextmanager
def aside(caller: str, fn: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[Trace]:
    """Traces `fn`, with the hooks that Spotweld needs even if it is off."""
    if not callable(fn):
        raise TypeError(f"spotweld.{caller} takes a function, not {type(fn).__name__}")
    if not tf.executing_eagerly():
        raise RuntimeError(f"spotweld.{caller} runs a function: call it in eager mode")
    with _switch.hooks_installed():
        _tensorflow.share_context()
        trace = Trace(fn, args, kwargs)
        try:
            yield trace
        except tf.errors.OpError as error:  # TensorFlow knows no source lines of the copy.
            node = re.search(r"\{\{node (\S+?)\}\}", error.message)
            if source := node and Sources(trace.graph).line_of(node[1]):
                error._message += f"\n    {source}"
            raise
    _library.issue_warnings()
