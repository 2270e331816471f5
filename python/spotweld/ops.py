"""Eye, and an LSTM cell with its three gradient ops.

They work eagerly and in graphs, whether Spotweld is on or off. While it is on they fuse with their
neighbours. Importing this module imports TensorFlow, and registers the ops with it.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library, op_def_registry

from spotweld import _switch

__all__ = [
    "basic_lstm_cell",
    "basic_lstm_cell_c_state_grad",
    "basic_lstm_cell_input_grad",
    "basic_lstm_cell_weight_grad",
    "eye",
]

_Tensors = tuple[Any, ...]

_CELL_TYPES = ("float32", "float16", "bfloat16")
_EYE_TYPES = (*_CELL_TYPES, "int8", "uint8", "int16", "int32", "int64", "bool")

_obstacle = _switch.load()


def _apply(op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> _Tensors:
    if _obstacle:
        raise RuntimeError(f"{op} is not available: {_obstacle}")
    definition = op_def_registry.get(op)
    flat_attrs = tuple(itertools.chain(*attrs.items()))
    if tf.executing_eagerly():
        count = len(definition.output_arg)
        outputs = execute.execute(op.encode(), count, list(inputs), flat_attrs, context.context())
    else:
        arguments = {arg.name: x for arg, x in zip(definition.input_arg, inputs)}
        settings = {key: value for key, value in attrs.items() if key != "T"}
        outputs = tf.nest.flatten(op_def_library.apply_op(op, name, **arguments, **settings))
        inputs = outputs[0].op.inputs
    if execute.must_record_gradient():
        execute.record_gradient(op, list(inputs), flat_attrs, outputs)
    return tuple(outputs)


def _with_shapes(outputs: _Tensors, *shapes: Any) -> _Tensors:
    if not tf.executing_eagerly():
        for output, shape in zip(outputs, shapes):
            output.set_shape(shape)
    return outputs


def _need_type(op: str, dtype: Any, allowed: Sequence[str]) -> int:
    if dtype.name not in allowed:
        raise TypeError(f"{op} does not take {dtype.name}; the choices are {', '.join(allowed)}")
    return int(dtype.as_datatype_enum)


def _operands(op: str, values: Sequence[Any], **attrs: Any) -> tuple[list[Any], dict[str, Any]]:
    """The values as tensors of one type, and the attributes with that type."""
    if attrs.get("keep_prob", 1) != 1:
        raise ValueError(f"{op}: keep_prob must be 1, not {attrs['keep_prob']}: there is no mask")
    if attrs.get("activation", "tanh") not in ("tanh", b"tanh"):
        raise ValueError(f"{op}: the activation must be tanh, not {attrs['activation']!r}")
    first = tf.convert_to_tensor(next(filter(tf.is_tensor, values), values[0]))
    attrs["T"] = _need_type(op, first.dtype, _CELL_TYPES)
    return [tf.convert_to_tensor(x, first.dtype) for x in values], attrs


def _size(axis: int, *matrices: Any) -> int | None:
    """What is known of it while tracing. Sizes that do not fit are the kernel's to refuse."""
    sizes = (x.shape[axis] for x in matrices if x.shape.rank == 2)
    return next((int(size) for size in sizes if size is not None), None)


def eye(
    num_rows: int,
    num_columns: int = 0,
    batch_shape: Sequence[int] = (),
    dtype: Any = tf.float32,
    name: str | None = None,
) -> Any:
    """Identity matrices, of shape `batch_shape + [rows, columns]`; square if `num_columns <= 0`."""
    rows, columns = operator.index(num_rows), operator.index(num_columns)
    batch = [operator.index(size) for size in batch_shape]
    if rows <= 0:
        raise ValueError(f"Eye: num_rows must be positive, not {rows}")
    if any(size <= 0 for size in batch):
        raise ValueError(f"Eye: batch_shape must be positive, not {batch}")
    attrs: dict[str, Any] = {"num_rows": rows, "num_columns": columns, "batch_shape": batch}
    attrs["dtype"] = _need_type("Eye", tf.as_dtype(dtype), _EYE_TYPES)
    shape = [*batch, rows, columns if columns > 0 else rows]
    return _with_shapes(_apply("Eye", [], attrs, name), shape)[0]


def basic_lstm_cell(
    x: Any,
    h: Any,
    c: Any,
    w: Any,
    b: Any,
    keep_prob: float = 1.0,
    forget_bias: float = 1.0,
    state_is_tuple: bool = True,
    activation: str = "tanh",
    name: str | None = None,
) -> _Tensors:
    """One step. Returns `ct, ht, it, jt, ft, ot, tanhct`; only the first two are differentiable.

    `w` is `[I + H, 4H]`, with the rows for `x` first, and the gates in the order i, j, f, o.
    """
    op = "BasicLSTMCell"
    inputs, attrs = _operands(
        op,
        [x, h, c, w, b],
        keep_prob=float(keep_prob),
        forget_bias=float(forget_bias),
        state_is_tuple=bool(state_is_tuple),
        activation=activation,
    )
    state = [_size(0, *inputs[:3]), _size(1, *inputs[1:3])]
    return _with_shapes(_apply(op, inputs, attrs, name), *[state] * 7)


def basic_lstm_cell_c_state_grad(
    c: Any,
    dht: Any,
    dct: Any,
    it: Any,
    jt: Any,
    ft: Any,
    ot: Any,
    tanhct: Any,
    forget_bias: float = 1.0,
    activation: str = "tanh",
    name: str | None = None,
) -> _Tensors:
    """Returns `dgate, dct_1`: the gradients of the gates' sums, and of `c`, the previous state."""
    op, values = "BasicLSTMCellCStateGrad", [c, dht, dct, it, jt, ft, ot, tanhct]
    inputs, attrs = _operands(op, values, forget_bias=float(forget_bias), activation=activation)
    batch, hidden = _size(0, *inputs), _size(1, *inputs)
    outputs = _apply(op, inputs, attrs, name)
    return _with_shapes(outputs, [batch, hidden and 4 * hidden], [batch, hidden])


def basic_lstm_cell_weight_grad(x: Any, h: Any, dgate: Any, name: str | None = None) -> _Tensors:
    """Returns `dw, db`."""
    op = "BasicLSTMCellWeightGrad"
    inputs, attrs = _operands(op, [x, h, dgate])
    features, hidden, width = (_size(1, matrix) for matrix in inputs)
    rows = None if features is None or hidden is None else features + hidden
    return _with_shapes(_apply(op, inputs, attrs, name), [rows, width], [width])


def basic_lstm_cell_input_grad(
    dgate: Any, w: Any, keep_prob: float = 1.0, name: str | None = None
) -> _Tensors:
    """Returns `dxt, dht`."""
    op = "BasicLSTMCellInputGrad"
    inputs, attrs = _operands(op, [dgate, w], keep_prob=float(keep_prob))
    batch, rows, width = _size(0, inputs[0]), _size(0, inputs[1]), _size(1, *inputs)
    hidden = width and width // 4
    features = None if rows is None or hidden is None or rows < hidden else rows - hidden
    return _with_shapes(_apply(op, inputs, attrs, name), [batch, features], [batch, hidden])


def _cell_gradient(op: Any, dct: Any, dht: Any, *_: Any) -> _Tensors:
    x, h, c, w, _b = op.inputs
    it, jt, ft, ot, tanhct = op.outputs[2:]
    dct, dht = (tf.zeros_like(c) if dy is None else dy for dy in (dct, dht))
    dgate, dc = basic_lstm_cell_c_state_grad(
        c, dht, dct, it, jt, ft, ot, tanhct, forget_bias=op.get_attr("forget_bias")
    )
    return (*basic_lstm_cell_input_grad(dgate, w), dc, *basic_lstm_cell_weight_grad(x, h, dgate))


tf.RegisterGradient("BasicLSTMCell")(_cell_gradient)
tf.no_gradient("Eye")
