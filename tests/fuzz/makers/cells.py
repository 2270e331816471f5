"""Spotweld's own ops, and TensorFlow's fused cells."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..builder import Builder, Dim, Shape, need
from .table import input_names, makes

OWN_CALLS = {
    "Eye": "ops.eye",
    "BasicLSTMCell": "ops.basic_lstm_cell",
    "BasicLSTMCellCStateGrad": "ops.basic_lstm_cell_c_state_grad",
    "BasicLSTMCellWeightGrad": "ops.basic_lstm_cell_weight_grad",
    "BasicLSTMCellInputGrad": "ops.basic_lstm_cell_input_grad",
}
CELL_TYPES = (tf.float32, tf.float16, tf.bfloat16)


@makes("Eye", 0.2)
def eye(b: Builder, op: str) -> None:
    dtype = b.dtype((*CELL_TYPES, tf.int8, tf.uint8, tf.int16, tf.int32, tf.int64, tf.bool))
    sizes = max(b.dim()) % 70 + 1, max(b.dim()) % 70 - 1, b.subset((1, 2, 3), 0.3)
    b.emit(f"{OWN_CALLS[op]}(*{sizes}, {dtype!r})")


def operands(b: Builder, op: str, dtypes: tuple[tf.DType, ...], time: Shape = ()) -> dict[str, Any]:
    """By their names in the op's definition. One state is a value that exists."""
    state = b.pick(dtypes, 2, 2)
    (batch, hidden), features = state.shape, b.dim()
    rows: Dim = tuple(map(sum, zip(features, hidden, strict=True)))
    twice, gates = (tuple(k * size for size in hidden) for k in (2, 4))
    need("WeightGrad" not in op or b.fits((rows, gates)))  # Its result.
    shapes = {"x": (*time, batch, features), "dgate": (batch, gates), "w": (rows, gates)}
    shapes |= {"w_ru": (rows, twice), "w_c": (rows, hidden), "b": (gates,), "b_ru": (twice,)}
    shapes |= dict.fromkeys(("wci", "wcf", "wco", "b_c"), (hidden,))
    shapes |= dict.fromkeys(("cs_prev", "h_prev"), state.shape)
    return {
        name: b.shaped(state.dtype, shapes.get(name, (*time, *state.shape)))
        for name in input_names(op)
        if name != "seq_len_max"
    }


@makes(" ".join(op for op in OWN_CALLS if op != "Eye"), 0.6)
def own_cell(b: Builder, op: str) -> None:
    arguments = [repr(x) for x in operands(b, op, CELL_TYPES).values()]
    if op == "BasicLSTMCell":
        arguments.append(f"forget_bias={b.choice((0, 0.5, 1))}")
    b.emit(f"{OWN_CALLS[op]}({', '.join(arguments)})")


def lstm_attrs(b: Builder, op: str) -> dict[str, Any]:
    attrs: dict[str, Any] = {"use_peephole": b.flag()}
    if "Grad" not in op:
        attrs["cell_clip"] = b.choice((-1, 0, 0.5, 3))
    if op in ("LSTMBlockCell", "BlockLSTM"):
        attrs["forget_bias"] = b.choice((0, 0.5, 1))
    return attrs


@makes("LSTMBlockCell LSTMBlockCellGrad", 0.2)
def lstm_block(b: Builder, op: str) -> None:
    b.raw(op, **operands(b, op, (tf.float32, tf.float16)), **lstm_attrs(b, op))


@makes("BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2", 0.2)
def lstm_sequence(b: Builder, op: str) -> None:
    length = b.dim_within(0, b.fixed(4))
    steps = b.size(length if b.flag() else b.dim_within(0, length), tf.int64)
    b.raw(op, seq_len_max=steps, **operands(b, op, (tf.float32,), (length,)), **lstm_attrs(b, op))


@makes("GRUBlockCell GRUBlockCellGrad", 0.2)
def gru_block(b: Builder, op: str) -> None:
    b.raw(op, **operands(b, op, (tf.float32,)))
