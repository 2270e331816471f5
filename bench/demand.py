"""The least that a step demands of the machine, from the ops that it runs and their real shapes.

Operations are the multiplications and additions of products and convolutions whose results are
used, as their definitions have them. Bytes are those of the inputs, outputs and variables, each
read and written at most once; of a table, only the rows in use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

Shape = Sequence[int]


def _product(inputs: list[Shape], output: Shape, attrs: dict[str, Any]) -> int:
    return (
        math.prod(output) * inputs[0][-2 if attrs.get("transpose_a") or attrs.get("adj_x") else -1]
    )


def _einsum(inputs: list[Shape], output: Shape, attrs: dict[str, Any]) -> int:
    operands, result = tf.compat.as_str(attrs["equation"]).split("->")
    summed = {}
    for labels, shape in zip(operands.split(","), inputs):
        head, _, tail = labels.partition("...")
        sizes = [*zip(head, shape), *zip(tail[::-1], shape[::-1])]
        summed.update({label: size for label, size in sizes if label not in result})
    return math.prod(output) * math.prod(summed.values()) if len(inputs) == 2 else 0


def _convolution(op: str, inputs: list[Shape], output: Shape) -> int:
    """Each element of the forward result, or of its gradient, meets one window of the filter."""
    kernel = output if "BackpropFilter" in op else inputs[1]
    result = inputs[2] if "Backprop" in op else output
    return math.prod(result) * math.prod(kernel[: -2 if op.startswith("Depthwise") else -1])


def multiply_adds(op: str, inputs: list[Shape], output: Shape, attrs: dict[str, Any]) -> int:
    if op.startswith(("MatMul", "BatchMatMul")):
        return _product(inputs, output, attrs)
    if op.startswith(("Conv2D", "Conv3D", "DepthwiseConv2d")) or op == "Conv":
        return _convolution(op, inputs, output)
    return _einsum(inputs, output, attrs) if op == "Einsum" else 0


def _bytes(tensor: tf.Tensor) -> int:
    return math.prod(tensor.shape) * tensor.dtype.size


class _Ledger:
    def __init__(self, batch: Sequence[tf.Tensor]) -> None:
        self.operations = 0
        self.unused: dict[int, int] = {}  # The operations behind a result that nothing has read.
        self.sources = {x._id: x._id for x in batch}  # The input or the variable that a value is.
        self.read: dict[int, int] = {}  # Bytes, by source.
        self.written: dict[int, int] = {}

    def use(self, tensor: tf.Tensor) -> None:
        self.operations += self.unused.pop(tensor._id, 0)

    def note(self, op: str, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        op = tf.compat.as_str(op)
        tensors = [x for x in tf.nest.flatten(inputs) if isinstance(x, tf.Tensor)]
        if op == "ReadVariableOp":
            self.sources[outputs[0]._id] = tensors[0]._id
        elif op.startswith(("Assign", "ResourceScatter")):
            self.written[tensors[0]._id] = _bytes(tensors[-1])
            if op != "AssignVariableOp":
                self.read.setdefault(tensors[0]._id, _bytes(tensors[-1]))
        for place, tensor in enumerate(tensors if op not in ("Shape", "ShapeN", "Size") else ()):
            self.use(tensor)
            if source := self.sources.get(tensor._id):
                taken = outputs[0] if op.startswith("Gather") and place == 0 else tensor
                self.read[source] = min(self.read.get(source, 0) + _bytes(taken), _bytes(tensor))
        if len(outputs or ()) == 1:
            shapes = [tf.nest.flatten(list(getattr(x, "shape", ()))) for x in inputs]
            named = dict(zip(attrs[::2], attrs[1::2])) if attrs else {}
            self.unused[outputs[0]._id] = 2 * multiply_adds(op, shapes, outputs[0].shape, named)


def measure(step: Callable[..., Any], batch: Sequence[tf.Tensor]) -> tuple[int, int]:
    """Operations and bytes. It runs the step eagerly, so loops count as often as they turn."""
    ledger = _Ledger(batch)
    op_callbacks.add_op_callback(ledger.note)
    try:
        outputs = tf.nest.flatten(step(*batch))
    finally:
        op_callbacks.remove_op_callback(ledger.note)
    for output in outputs:
        ledger.use(output)
    moved = (*ledger.read.values(), *ledger.written.values(), *map(_bytes, outputs))
    return ledger.operations, sum(moved)
