"""Tensor lists and optionals. They only move elements, or add two, so TensorFlow's own kernels can
carry the two ends of the bounds beside the values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from .bounds import Bounds
from .kernels import Kernel, Undecidable
from .program import array_of
from .rules import need_exact

# The inputs that become elements.
ELEMENTS = {
    **dict.fromkeys(("TensorListFromTensor", "TensorListSplit"), slice(0, 1)),
    **dict.fromkeys(("TensorListScatter", "TensorListScatterV2"), slice(0, 1)),
    **dict.fromkeys(("TensorListPushBack", "TensorListScatterIntoExistingList"), slice(1, 2)),
    "TensorListSetItem": slice(2, 3),
    "OptionalFromValue": slice(None),
    "IdentityN": slice(None),
}


@dataclass(frozen=True)
class Variant:
    value: tf.Tensor
    low: tf.Tensor
    high: tf.Tensor
    is_sum: bool  # Then a zero may have either sign.


def has_variants(op: tf.Operation) -> bool:
    return any(tensor.dtype == tf.variant for tensor in (*op.inputs, *op.outputs))


def on_variants(kernel: Kernel, inputs: list[Any]) -> list[Any]:
    elements = range(len(inputs))[ELEMENTS.get(kernel.op, slice(0))]
    need_exact([x for i, x in enumerate(inputs) if isinstance(x, Bounds) and i not in elements])
    if kernel.op == "TensorListGather" and 0 in inputs[2].value.ravel():
        length, indices = tf.raw_ops.TensorListLength(input_handle=inputs[0].value), inputs[1].value
        if ((indices < 0) | (indices >= int(length))).any():
            raise Undecidable  # Eager does not look at the indices of an empty result.
    is_sum = kernel.op == "AddN" or any(isinstance(x, Variant) and x.is_sum for x in inputs)

    def result(*ends: tf.Tensor) -> Variant | Bounds:
        if ends[0].dtype == tf.variant:
            return Variant(*ends, is_sum)
        return Bounds.hull(*map(array_of, ends)).with_either_zero(is_sum).unknown_where(False)

    runs = (
        kernel.execute([tf.convert_to_tensor(getattr(x, end)) for x in inputs])
        for end in ("value", "low", "high")
    )
    return list(map(result, *runs))
