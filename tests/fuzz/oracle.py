"""Runs a traced graph node by node on eager TensorFlow's kernels, with bounds.

Going by the graph gives gradients their bounds for nothing, and prunes what `tf.function` prunes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from . import image_rules, sum_rules  # noqa: F401
from .bounds import Bounds, epsilon, is_float, wide
from .program import array_of
from .rules import RULES, Kernel, Undecidable, any_of, exact, need_certain_failure, need_exact

OPTIMIZER_ULPS = 32
LARGEST_TAME_GRADIENT = 16

# The outputs and then the variables; or the type of the exception.
Expected = list[Bounds] | type


class Slot:
    """A variable."""

    def __init__(self, value: np.ndarray) -> None:
        self.bounds = Bounds.exact(value)


def kernel_of(op: tf.Operation) -> Kernel:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, tf.DType):
            return value.as_datatype_enum
        return tf.TensorShape(value) if hasattr(value, "unknown_rank") else value

    attrs = {attr.name: plain(op.get_attr(attr.name)) for attr in op.op_def.attr}
    return Kernel(op.type, attrs, len(op.outputs))


def apply(kernel: Kernel, inputs: list[Bounds]) -> list[Bounds]:
    need_certain_failure(kernel.op, inputs)
    try:
        results = kernel(*(x.value for x in inputs))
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
    lost = any_of([x.width() != 0 for x in operands] + [s > LARGEST_TAME_GRADIENT for s in sizes])
    for slot, y, better in zip(slots, results, precise, strict=True):
        scale = np.broadcast_arrays(abs(sum_rules.finite(y)), *sizes)
        slack = OPTIMIZER_ULPS * epsilon(y.dtype) * np.max(scale, 0)
        slot.bounds = Bounds.hull(y, better).widened(slack).unknown_where(lost)


def use_variable(kernel: Kernel, inputs: list[Any]) -> list[Bounds]:
    slot = inputs[0]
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


class Oracle:
    def __init__(self, graph: Any, variables: Sequence[tf.Variable]) -> None:
        self.graph = graph
        self.variables = [(v.handle, array_of(v)) for v in variables]
        needed = {tensor.op for tensor in graph.outputs} | set(graph.control_outputs)
        for op in reversed(graph.get_operations()):
            if op in needed:
                needed.update([tensor.op for tensor in op.inputs], op.control_inputs)
        self.ops = [op for op in graph.get_operations() if op in needed]
        self.kernels = {op: kernel_of(op) for op in self.ops if op.type != "Const"}

    def run(self, arguments: Sequence[tf.Tensor]) -> Expected:
        slots = {id(handle): Slot(value) for handle, value in self.variables}
        given = [Bounds.exact(array_of(tensor)) for tensor in arguments]
        given += [
            slots.get(id(tensor)) or Bounds.exact(array_of(tensor))
            for tensor in self.graph.external_captures
        ]
        known = {tensor.name: x for tensor, x in zip(self.graph.inputs, given, strict=True)}
        try:
            for op in self.ops:
                if op.type not in ("Placeholder", "NoOp"):
                    results = self.step(op, [known[tensor.name] for tensor in op.inputs])
                    known.update(zip((t.name for t in op.outputs), results, strict=True))
        except tf.errors.OpError as error:
            return type(error)
        return [known[t.name] for t in self.graph.outputs] + [s.bounds for s in slots.values()]

    def step(self, op: tf.Operation, inputs: list[Any]) -> list[Bounds]:
        if op.type == "Const":
            return [Bounds.exact(np.asarray(tf.make_ndarray(op.get_attr("value"))))]
        with np.errstate(all="ignore"):
            if inputs and isinstance(inputs[0], Slot):
                return use_variable(self.kernels[op], inputs)
            return apply(self.kernels[op], inputs)
