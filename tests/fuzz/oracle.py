"""Runs a traced graph node by node on eager TensorFlow's kernels, with bounds.

Going by the graph gives gradients their bounds for nothing, and prunes what `tf.function` prunes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from . import image_rules, sum_rules  # noqa: F401
from .bounds import Bounds, epsilon, finite, is_float, wide
from .kernels import Kernel, Undecidable
from .list_rules import has_variants, on_variants
from .precision import Precision, is_left
from .program import array_of
from .rules import RULES, any_of, exact, need_certain_failure, need_exact

OPTIMIZER_ULPS = 32
LARGEST_TAME_GRADIENT = 16

# The attributes that name the functions of each op.
FUNCTIONS = {
    prefix + op: attrs
    for prefix in ("", "Stateless")
    for op, attrs in (
        ("While", "cond body"),
        ("If", "else_branch then_branch"),
        ("Case", "branches"),
    )
} | {"PartitionedCall": "f", "StatefulPartitionedCall": "f"}

# The outputs and then the variables; or the type of the exception.
Expected = list[Bounds] | type


class Slot:
    """A variable."""

    def __init__(self, value: np.ndarray) -> None:
        self.bounds = Bounds.exact(value)


def kernel_of(op: tf.Operation, precision: Precision | None) -> Kernel:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, tf.DType):
            return value.as_datatype_enum
        return tf.TensorShape(value) if hasattr(value, "unknown_rank") else value

    attrs = {attr.name: plain(op.get_attr(attr.name)) for attr in op.op_def.attr}
    return Kernel(op.type, attrs, len(op.outputs), precision and precision.inside(op))


def apply(kernel: Kernel, inputs: list[Bounds]) -> list[Bounds]:
    need_certain_failure(kernel, inputs)
    try:
        is_private = kernel.op.startswith("_")  # Then only its rule can tell its results.
        results = [] if is_private else kernel(*(x.value for x in inputs))
    except tf.errors.OpError:
        if kernel.op != "Assert":
            need_exact([x for x in inputs if not is_float(x.dtype)])
        raise
    return RULES.get(kernel.op, exact)(kernel, inputs, results)


def optimize(kernel: Kernel, inputs: list[Any]) -> None:
    """The makers keep the slots well-conditioned, so errors scale with the operands."""
    slots = [x for x in inputs if isinstance(x, Slot)]
    operands = [x.bounds if isinstance(x, Slot) else x for x in inputs]

    def step(op: Kernel, convert: Any) -> list[np.ndarray]:
        arrays = [convert(x.value) if is_float(x.dtype) else x.value for x in operands]
        variables = [tf.Variable(array) for array in arrays[: len(slots)]]
        op.run([v.handle for v in variables] + [tf.constant(a) for a in arrays[len(slots) :]])
        return [array_of(v) for v in variables]

    results, precise = step(kernel, np.asarray), step(kernel.in_float64(), wide)
    sizes = [sum_rules.magnitude(x) for x in operands]
    lost = any_of([x.width != 0 for x in operands] + [s > LARGEST_TAME_GRADIENT for s in sizes])
    for slot, y, better in zip(slots, results, precise, strict=True):
        scale = np.broadcast_arrays(abs(finite(y)), *sizes)
        slack = OPTIMIZER_ULPS * epsilon(y.dtype) * np.max(scale, 0)
        slot.bounds = Bounds.hull(y, better).widened(slack).unknown_where(lost)


def use_variable(kernel: Kernel, inputs: list[Any]) -> list[Any]:
    slot = inputs[0]
    if kernel.op == "Identity":
        return [slot]
    if kernel.op == "ReadVariableOp":
        return [slot.bounds]
    if kernel.op == "VariableShape":
        dtype = tf.as_dtype(kernel.attrs["out_type"]).as_numpy_dtype
        return [Bounds.exact(np.array(slot.bounds.value.shape, dtype))]
    if kernel.op.startswith("ResourceApply"):
        optimize(kernel, inputs)
    elif slot.bounds.value.shape != inputs[1].value.shape:
        raise Undecidable  # What a variable holds after that is not defined.
    elif kernel.op == "AssignVariableOp":
        slot.bounds = inputs[1]
    else:
        op = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}[kernel.op]
        [slot.bounds] = apply(Kernel(op, {"T": kernel.attrs["dtype"]}, 1), [slot.bounds, inputs[1]])
    return []


def first_failure(values: Sequence[Any]) -> tf.errors.OpError | None:
    return next((x for x in values if isinstance(x, tf.errors.OpError)), None)


def live_ops(graph: Any) -> list[tf.Operation]:
    """Each after its inputs. A gradient gives a loop inputs that were made after it."""
    sources: dict[tf.Operation, list[tf.Operation]] = {}
    waiting = [*(tensor.op for tensor in graph.outputs), *graph.control_outputs]
    while waiting:
        if (op := waiting.pop()) not in sources:
            sources[op] = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
            waiting += sources[op]
    return list(TopologicalSorter(sources).static_order())


def is_tensorflows_own(op: tf.Operation, kernel: Kernel, inputs: list[Bounds]) -> bool:
    """Whether a scope leaves the node to a kernel whose results the rules cannot tell. A 16-bit one
    may truncate, or round each step of a sum, so it is known only for eager's very operands; and
    convolutions run in float64 here."""
    if op.type == "Identity" or not is_left(op):
        return False
    if op.type == "_FusedDepthwiseConv2dNative":
        raise Undecidable  # Only oneDNN has a kernel for it.
    if op.type.startswith("BlockLSTM") and inputs[0].value < len(inputs[1].value):
        raise Undecidable  # It leaves the unused steps unwritten, so even a repeat may differ.
    is_narrow = any(y.dtype in (tf.float16, tf.bfloat16) for y in op.outputs)
    return is_narrow and (kernel.is_convolution() or not all(x.is_exact for x in inputs))


class Function:
    """A graph's live nodes. An error stands in for the results of its node and for all that follows
    from them, since a loop's unused states are pruned too. Each is added to `failures`."""

    def __init__(
        self, graph: Any, failures: list[tf.errors.OpError], precision: Precision | None
    ) -> None:
        self.graph, self.failures = graph, failures
        self.ops = live_ops(graph)
        self.kernels = {op: kernel_of(op, precision) for op in self.ops if op.type != "Const"}
        self.inner = {op: self.functions_of(op) for op in self.ops if op.type in FUNCTIONS}
        self.readings = precision.readings(self.ops) if precision else {}
        self.failed_effect: tf.errors.OpError | None = None

    def functions_of(self, op: tf.Operation) -> list[Function]:
        named = tf.nest.flatten([op.get_attr(attr) for attr in FUNCTIONS[op.type].split()])
        with self.graph.as_default():
            graphs = [function_def_to_graph(definition_of(self.graph, f.name)) for f in named]
        return [Function(graph, self.failures, self.kernels[op].precision) for graph in graphs]

    def op_types(self) -> Iterator[str]:
        for op in self.ops:
            yield op.type
            for function in self.inner.get(op, ()):
                yield from function.op_types()

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        known = {tensor.name: x for tensor, x in zip(self.graph.inputs, arguments, strict=True)}
        for op in self.ops:
            if op.type == "Placeholder":
                continue
            inputs = [known[tensor.name] for tensor in op.inputs]
            failure = first_failure([known.get(before.name) for before in op.control_inputs])
            if op not in self.inner and op.type != "IdentityN":
                failure = failure or first_failure(inputs)
            try:
                results = [failure] * len(op.outputs) if failure else self.step(op, inputs)
            except tf.errors.OpError as error:
                failure, results = error, [error] * len(op.outputs)
                self.failures.append(error)
            known[op.name] = failure
            known.update(zip((t.name for t in op.outputs), results, strict=True))
        self.failed_effect = first_failure([known[op.name] for op in self.graph.control_outputs])
        return [known[tensor.name] for tensor in self.graph.outputs]

    def step(self, op: tf.Operation, inputs: list[Any]) -> list[Any]:
        if op.type == "Const":
            return [Bounds.exact(np.asarray(tf.make_ndarray(op.get_attr("value"))))]
        if op.type in ("NoOp", "IdentityN"):
            return inputs
        with np.errstate(all="ignore"):
            for i, read in self.readings.get(op, {}).items():
                inputs[i] = read(inputs[i]) if isinstance(inputs[i], Bounds) else inputs[i]
            if op.type.endswith("PartitionedCall"):
                return self.inner[op][0](inputs)
            if op in self.inner:
                return (loop if op.type.endswith("While") else branch)(self.inner[op], inputs)
            if inputs and isinstance(inputs[0], Slot):
                return use_variable(self.kernels[op], inputs)
            if has_variants(op):
                return on_variants(self.kernels[op], inputs)
            try:
                results = apply(self.kernels[op], inputs)
            except tf.errors.OpError as error:
                if is_left(op) and self.kernels[op].is_convolution():
                    raise Undecidable from error  # oneDNN's kernel may abort instead.
                raise
            if is_tensorflows_own(op, self.kernels[op], inputs):
                return [y.unknown_where(True) for y in results]
            return results


def definition_of(graph: Any, name: str) -> Any:
    while not graph._is_function(name):
        graph = graph.outer_graph
    return graph._get_function(name).cached_definition


def choice_of(x: Any) -> int:
    if isinstance(x, tf.errors.OpError):
        raise x
    need_exact([x])
    return int(x.value)


def loop(functions: list[Function], states: list[Any]) -> list[Any]:
    test, body = functions
    while choice_of(*test(states)):
        states = body(states)
    return states


def branch(functions: list[Function], inputs: list[Any]) -> list[Any]:
    index = choice_of(inputs[0])
    return functions[index if 0 <= index < len(functions) else -1](inputs[1:])


class Oracle:
    def __init__(self, graph: Any, variables: Sequence[Any], options: dict[str, Any]) -> None:
        self.function = Function(graph, [], Precision.of(options))
        self.handles = [variable.handle for variable in variables]

    def run(self, arguments: Sequence[tf.Tensor], values: Sequence[tf.Tensor]) -> Expected:
        """The values are those of the variables."""
        slots = {id(h): Slot(array_of(x)) for h, x in zip(self.handles, values, strict=True)}
        given = [Bounds.exact(array_of(tensor)) for tensor in arguments]
        given += [
            slots.get(id(tensor)) or Bounds.exact(array_of(tensor))
            for tensor in self.function.graph.external_captures
        ]
        self.function.failures.clear()
        results = self.function(given)
        if len(set(map(type, self.function.failures))) > 1:
            raise Undecidable  # Which comes first.
        if failure := first_failure([*results, self.function.failed_effect]):
            return type(failure)
        if self.function.failures:
            raise Undecidable  # Whether it is pruned.
        return results + [slot.bounds for slot in slots.values()]
