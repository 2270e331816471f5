"""What mixed precision may do to a graph's values, as docs/precision.md promises it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf

from .bounds import Bounds

NARROW_TYPES = {"mixed_bfloat16": ml_dtypes.bfloat16, "mixed_float16": np.float16}
FEWEST_STORED_NARROW = 16384
WHITE = re.compile(r"(Batch)?MatMul|Einsum|Conv|DepthwiseConv")

# The rules of these follow the same work in plain ops, whose products are white.
HOLD_PRODUCTS = re.compile(r".*(LSTM|GRU)|_Fused")


def is_white(op: tf.Operation) -> bool:
    return bool(WHITE.match(op.type)) and len(op.inputs) > 1


def is_left(op: tf.Operation) -> bool:
    return "_without_npu_compile" in op.node_def.attr


def has_mark(op: tf.Operation, mark: str) -> bool:
    return mark in op.node_def.attr or f".{mark}" in op.name


Reading = Callable[[Bounds], Bounds]


@dataclass(frozen=True)
class Precision:
    narrow: Any
    stores: bool  # Activations, besides rounding the operands of white ops.
    is_inner: bool = False  # Then any value may be an activation.
    hides_sizes: bool = False  # A rule's plain ops have the call's shapes, which the engine lacks.

    @staticmethod
    def of(options: dict[str, Any]) -> Precision | None:
        narrow = NARROW_TYPES.get(options.get("precision_mode", ""))
        return narrow and Precision(narrow, "narrow" not in options.get("skip_passes", ()))

    def rounded(self, x: Bounds) -> Bounds:
        parts = (x.value,) if x.is_exact else (x.value, x.low, x.high)
        parts = [np.asarray(part.astype(self.narrow).astype(np.float32)) for part in parts]
        return Bounds.exact(*parts) if x.is_exact else Bounds(*parts).unknown_where(False)

    def perhaps_rounded(self, x: Bounds) -> Bounds:
        other = self.rounded(x)
        return Bounds.hull(x.value, x.low, x.high, other.low, other.high)

    def may_be_stored_narrow(self, x: tf.Tensor) -> bool:
        count = None if self.hides_sizes else x.shape.num_elements()
        return count is None or count >= FEWEST_STORED_NARROW or x.op.type == "TensorListPopBack"

    def inside(self, op: tf.Operation) -> Precision | None:
        """That of the node's functions, or of its plain ops."""
        is_kept = has_mark(op, "_keep_dtype") or has_mark(op, "_optimizer")
        hides = bool(HOLD_PRODUCTS.match(op.type)) and not all(
            x.shape.is_fully_defined() for x in op.inputs
        )
        return None if is_kept or is_left(op) else replace(self, is_inner=True, hides_sizes=hides)

    def readings(self, ops: Sequence[tf.Operation]) -> dict[tf.Operation, dict[int, Reading]]:
        """What each node does to its float32 operands first. The nodes follow their inputs."""
        activations: set[tf.Operation] = set()
        found: dict[tf.Operation, dict[int, Reading]] = {}
        for op in ops:
            sources = {x.op for x in op.inputs}
            holds = HOLD_PRODUCTS.match(op.type) or re.search("While|If|Case|Call", op.type)
            if self.is_inner or is_white(op) or holds or sources & activations:
                activations.add(op)
            found[op] = {}
            for i, x in enumerate(op.inputs):
                if x.dtype != tf.float32 or op.name.startswith("Identity"):
                    continue
                if is_white(op) and self.inside(op):
                    found[op][i] = self.rounded
                elif self.stores and x.op in activations and self.may_be_stored_narrow(x):
                    found[op][i] = self.perhaps_rounded
        return found
