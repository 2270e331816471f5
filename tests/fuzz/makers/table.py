from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from ..builder import ANY, Builder

Make = Callable[[Builder, str], object]


@dataclass(frozen=True)
class Maker:
    make: Make
    weight: float


# By TensorFlow op type. A name in lower case is a mixture of several ops.
MAKERS: dict[str, Maker] = {}


def makes(ops: str, weight: float) -> Callable[[Make], Make]:
    """Registers a maker for some op types, which share the weight."""

    def register(make: Make) -> Make:
        for op in ops.split():
            MAKERS[op] = Maker(make, weight / len(ops.split()))
        return make

    return register


def definition(op: str) -> Any:
    return op_def_registry.get(op)


def input_names(op: str) -> list[str]:
    return [arg.name for arg in definition(op).input_arg]


def dtypes_of(op: str) -> list[tf.DType]:
    """What the op's definition allows for its first input. A kernel may still be missing."""
    first = definition(op).input_arg[0]
    if first.type:
        return [tf.as_dtype(first.type)]
    attr = next(attr for attr in definition(op).attr if attr.name == first.type_attr)
    allowed = attr.allowed_values.list.type
    return [dtype for dtype in ANY if not allowed or dtype.as_datatype_enum in allowed]
