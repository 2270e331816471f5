"""Makes TensorFlow round each value of a function another way, to show what rounding can change.

A value moves to one of its two neighbours on a coarser grid. Which one follows from its bits, and a
value on the grid stays. So equal values stay equal, and so do zeros, small whole numbers, and what
an op only moves or picks.

Sums of 16-bit floats run in float32, as in Spotweld. Some of TensorFlow's kernels round each step,
which loses small terms whatever their last bits are.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from spotweld._trace import producer, type_of

# The grid lacks so many last bits. That moves a value a few times as far as another order does.
DROPPED_BITS = {"float64": 12, "float32": 5, "float16": 1, "bfloat16": 1}
ABSENT_BITS = {"float16": 13, "bfloat16": 16}  # Of float32's.
PRODUCTS = re.compile("MatMul|Einsum|Conv|LSTM|GRU")
SUMS = re.compile("Sum|Cumsum|Mean|AddN|BiasAddGrad|AvgPool|MatMul|Conv")
NARROW_TYPES = (tf.float16, tf.bfloat16)
MOST_STEPS = 1000  # Then a loop that waits for its last bits to settle can end.


def _coarsen(value: Any, narrow: str | None, seed: int) -> Any:
    flat = np.ravel(value)
    dropped = ABSENT_BITS[narrow] if narrow else DROPPED_BITS[flat.dtype.name]
    bits = flat.view(f"u{flat.itemsize}")
    number, width = bits.dtype.type, 8 * flat.itemsize
    odd = number(0x9E3779B97F4A7C15 >> (64 - width) | 1)
    mixed = (bits ^ number(seed >> (64 - width))) * odd
    mixed = (mixed ^ mixed >> number(width // 2)) * odd
    moved = (bits + (mixed >> number(width - dropped))) >> number(dropped) << number(dropped)
    moved = moved.view(flat.dtype)
    if narrow == "float16":  # Its smallest numbers have fewer bits still.
        moved = np.where(abs(moved) < 1, moved.clip(-1, 1).astype(np.float16), moved)
    return np.where(np.isfinite(moved) & np.isfinite(flat), moved, flat).reshape(np.shape(value))


def _is_narrow_sum(node: Any) -> bool:
    return bool(SUMS.search(node.op)) and "T" in node.attr and node.attr["T"].type in NARROW_TYPES


def _add_node(function: Any, op: str, tensor: str) -> Any:
    name = f"spotweld_noise_{len(function.node_def)}"
    return function.node_def.add(name=name, op=op, input=[tensor])


def _add_cast(function: Any, tensor: str, source: Any, target: Any) -> str:
    node = _add_node(function, "Cast", tensor)
    node.attr["SrcT"].type = source.as_datatype_enum
    node.attr["DstT"].type = target.as_datatype_enum
    node.attr["Truncate"].b = False
    return f"{node.name}:y:0"


class Noise:
    """For one run, which it must outlive. `narrow` names mixed precision's type, or is None."""

    def __init__(self, number: int, narrow: str | None) -> None:
        self._seed = int(np.random.default_rng(number).integers(2**64, dtype=np.uint64))
        # Short sums of 16-bit values are exact in float32, which would hide its own rounding.
        self._narrow = None if number % 8 == 1 else narrow
        self._callbacks: list[Callable[[Any], Any]] = []  # TensorFlow holds them weakly.

    def _round(self, narrow: str | None, steps: Iterator[int], value: Any) -> Any:
        with np.errstate(all="ignore"):
            return _coarsen(value, narrow, self._seed) if next(steps) < MOST_STEPS else value

    def _add_rounding(self, function: Any, tensor: str, dtype: Any, narrow: str | None) -> str:
        self._callbacks.append(functools.partial(self._round, narrow, itertools.count()))
        node = _add_node(function, "PyFuncStateless", tensor)
        node.attr["token"].s = script_ops._py_funcs.insert(self._callbacks[-1]).encode()
        for types in ("Tin", "Tout"):
            node.attr[types].list.type.append(dtype.as_datatype_enum)
        return f"{node.name}:output:0"

    def add_to(self, function: Any) -> None:
        """Puts a node between each float tensor of a FunctionDef and its readers."""
        nodes = {node.name: node for node in function.node_def}
        types = {argument.name: argument.type for argument in function.signature.input_arg}
        for tensor in {*function.ret.values(), *(x for node in nodes.values() for x in node.input)}:
            if ":" in tensor:
                types[tensor] = type_of(nodes[producer(tensor)], tensor)
        dtypes = {tensor: tf.as_dtype(number) for tensor, number in types.items() if number}
        products = {name for name, node in nodes.items() if PRODUCTS.search(node.op)}
        operands = {tensor for name in products for tensor in nodes[name].input}
        widened = {name for name, node in nodes.items() if _is_narrow_sum(node)}

        @functools.cache
        def rounded(tensor: str) -> str:
            dtype, maker = dtypes.get(tensor), producer(tensor)
            if dtype is None or dtype.name not in DROPPED_BITS:
                return tensor
            is_mixed = dtype == tf.float32 and (tensor in operands or maker in products)
            if maker in widened and dtype in NARROW_TYPES:
                tensor = _add_cast(function, tensor, tf.float32, dtype)
            return self._add_rounding(function, tensor, dtype, self._narrow if is_mixed else None)

        for name, node in nodes.items():
            for i, tensor in enumerate(list(node.input)):
                node.input[i] = rounded(tensor)
                if name in widened and dtypes.get(tensor) in NARROW_TYPES:
                    node.input[i] = _add_cast(function, node.input[i], dtypes[tensor], tf.float32)
                    node.attr["T"].type = tf.float32.as_datatype_enum
        for name, tensor in list(function.ret.items()):
            function.ret[name] = rounded(tensor)
