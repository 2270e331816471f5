"""The rules of cells, of fused ops and of Eye: the bounds of the same work in plain ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .bounds import Bounds
from .kernels import Kernel, Undecidable
from .oracle import Function, first_failure
from .prelude import plain
from .rules import RULES, need_exact


def plain_cell(x, h, c, w, b, forget_bias=1.0):
    i, j, f, o = tf.split(tf.concat([x, h], 1) @ w + b, 4, 1)
    it, jt, ft, ot = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + forget_bias), tf.sigmoid(o)
    ct = ft * c + it * jt
    return ct, ot * tf.tanh(ct), it, jt, ft, ot, tf.tanh(ct)


def plain_state_grad(c, dht, dct, it, jt, ft, ot, tanhct):
    dc = dct + dht * ot * (1 - tanhct * tanhct)
    di, dj, df = dc * jt * it * (1 - it), dc * it * (1 - jt * jt), dc * c * ft * (1 - ft)
    return tf.concat([di, dj, df, dht * tanhct * ot * (1 - ot)], 1), dc * ft


def plain_weight_grad(x, h, dgate):
    return tf.transpose(tf.concat([x, h], 1)) @ dgate, tf.reduce_sum(dgate, 0)


def plain_input_grad(dgate, w):
    return tf.split(dgate @ tf.transpose(w), [-1, dgate.shape[1] // 4], 1)


def in_order(kernel, gates):
    """To or from the order i, ci, f, o."""
    return [gates[k] for k in ((0, 2, 1, 3) if kernel.op.endswith("V2") else range(4))]


def peeping(kernel, z, state, w):
    return z + state * w if kernel.attrs["use_peephole"] else z


def need_shapes(tensors, shapes):
    """Plain ops would broadcast some operands that do not fit, and never read others."""
    for y, shape in zip(tensors, shapes, strict=True):
        y.shape.assert_is_compatible_with(shape)


def need_fit(x, cs, *others):
    """Of one step or of all. The others are h, w, the three peepholes and b."""
    (rows, width), cells = x.shape[-2:], cs.shape[1]
    weights = [[width + cells, 4 * cells], *[[cells]] * 3, [4 * cells]]
    need_shapes((cs, *others), [[rows, cells]] * 2 + weights)


def block_cell(kernel, x, before, h, w, wci, wcf, wco, b):
    need_fit(x, before, h, w, wci, wcf, wco, b)
    i, ci, f, o = in_order(kernel, tf.split(tf.concat([x, h], 1) @ w + b, 4, 1))
    i, ci = tf.sigmoid(peeping(kernel, i, before, wci)), tf.tanh(ci)
    f = tf.sigmoid(peeping(kernel, f + kernel.attrs.get("forget_bias", 0), before, wcf))
    cs, most = i * ci + f * before, kernel.attrs["cell_clip"]
    cs = tf.minimum(tf.maximum(cs, -most), most) if most > 0 else cs
    o = tf.sigmoid(peeping(kernel, o, cs, wco))
    return i, cs, f, o, ci, tf.tanh(cs), o * tf.tanh(cs)


def block_cell_grad(kernel, x, before, h, w, wci, wcf, wco, b, *kept):
    need_fit(x, before, h, w, wci, wcf, wco, b)
    need_shapes(kept, [before.shape] * len(kept))
    i, cs, f, o, ci, co, dcs, dh = kept
    do = o * (1 - o) * dh * co
    dc = peeping(kernel, (1 - co * co) * dh * o + dcs, do, wco)
    di, dci, df = i * (1 - i) * dc * ci, (1 - ci * ci) * dc * i, f * (1 - f) * dc * before
    dc = peeping(kernel, peeping(kernel, dc * f, di, wci), df, wcf)
    peepholes = [
        tf.reduce_sum(dz * state, 0) if kernel.attrs["use_peephole"] else tf.zeros_like(weight)
        for dz, state, weight in ((di, before, wci), (df, before, wcf), (do, cs, wco))
    ]
    return dc, tf.concat(in_order(kernel, [di, dci, df, do]), 1), *peepholes


def block_sequence(kernel, steps, x, cs, h, *weights):
    need_fit(x, cs, h, *weights)
    rows = [[tf.zeros_like(cs)] * 7] * (x.shape[0] + 1)  # The last is only for an empty sequence.
    for t in range(steps):
        rows[t] = block_cell(kernel, x[t], cs, h, *weights)
        cs, h = rows[t][1], rows[t][6]
    return [tf.stack(column)[:-1] for column in zip(*rows)]


def block_sequence_grad(kernel, steps, x, cs_prev, h_prev, w, wci, wcf, wco, b, *sequences):
    need_fit(x, cs_prev, h_prev, w, wci, wcf, wco, b)
    *kept, h, cs_grad, h_grad = (tf.ensure_shape(y, x.shape[:1] + cs_prev.shape) for y in sequences)
    cs, h = tf.concat([cs_prev[None], kept[1]], 0), tf.concat([h_prev[None], h], 0)
    dc = dh = tf.zeros_like(cs_prev)
    dx, gates = [tf.zeros(x.shape[1:])] * (x.shape[0] + 1), [tf.zeros([0, *b.shape])]
    peepholes = [list(map(tf.zeros_like, (wci, wcf, wco)))]
    for t in reversed(range(steps)):
        step = *(y[t] for y in kept), dc + cs_grad[t], dh + h_grad[t]
        dc, dgate, *own = block_cell_grad(kernel, x, cs[t], h[t], w, wci, wcf, wco, b, *step)
        dx[t], dh = plain_input_grad(dgate, w)
        gates.insert(0, dgate)
        peepholes.append(own)
    rows = [tf.reshape(y[:steps], [steps * y.shape[1], y.shape[2]]) for y in (x, h)]
    dw, db = plain_weight_grad(*rows, tf.concat(gates, 0))
    return tf.stack(dx)[:-1], dc, dh, dw, *map(tf.add_n, zip(*peepholes)), db


def gru_cell(_, x, h, w_ru, w_c, b_ru, b_c):
    r, u = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ w_ru + b_ru), 2, 1)
    c = tf.tanh(tf.concat([x, h * r], 1) @ w_c + b_c)
    return r, u, c, u * (h - c) + c


def gru_cell_grad(_, x, h, w_ru, w_c, _b_ru, _b_c, r, u, c, dh):
    def of_inputs(dz, w):
        return tf.split(dz @ tf.transpose(w), [x.shape[1], h.shape[1]], 1)

    dc = dh * (1 - u) * (1 - c * c)
    dx_c, dhr = of_inputs(dc, w_c)
    dru = tf.concat([dhr * h * r * (1 - r), dh * (h - c) * u * (1 - u)], 1)
    dx_ru, dh_ru = of_inputs(dru, w_ru)
    return dx_ru + dx_c, dh_ru + dhr * r + dh * u, dc, dru


def define_like(ops: str, work: Callable[..., Any], counts: int = 0, widens: bool = True) -> None:
    """`work` takes the kernel, that many Python integers, and then tensors, by default in f32."""

    def rule(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
        def widened(*tensors: tf.Tensor) -> list[tf.Tensor]:
            operands = (tf.cast(x, tf.float32) if widens else x for x in tensors)
            return [tf.cast(y, tensors[0].dtype) for y in work(kernel, *numbers, *operands)]

        need_exact(inputs[:counts])
        numbers = [int(x.value) for x in inputs[:counts]]
        specs = [tf.TensorSpec(x.value.shape, x.dtype) for x in inputs[counts:]]
        try:
            graph = tf.function(widened, specs, autograph=False).get_concrete_function().graph
        except ValueError as error:  # TensorFlow's kernel has not checked some size.
            raise Undecidable from error
        precision = kernel.precision if inputs[counts].dtype == np.float32 else None
        ys = Function(graph, [], precision)(inputs[counts:])
        if failure := first_failure(ys):
            raise failure
        return [y.with_either_zero() for y in ys]

    RULES.update(dict.fromkeys(ops.split(), rule))


define_like(
    "_FusedMatMul _FusedConv2D _FusedDepthwiseConv2dNative _MklSwish _UnaryOpsComposition",
    lambda k, *x: [plain(k.op, k.attrs, *x)],
    widens=False,
)
define_like("BasicLSTMCell", lambda k, *x: plain_cell(*x, k.attrs["forget_bias"]))
define_like("BasicLSTMCellCStateGrad", lambda _, *x: plain_state_grad(*x))
define_like("BasicLSTMCellWeightGrad", lambda _, *x: plain_weight_grad(*x))
define_like("BasicLSTMCellInputGrad", lambda _, *x: plain_input_grad(*x))
define_like("LSTMBlockCell", block_cell)
define_like("LSTMBlockCellGrad", block_cell_grad)
define_like("BlockLSTM BlockLSTMV2", block_sequence, counts=1)
define_like("BlockLSTMGrad BlockLSTMGradV2", block_sequence_grad, counts=1)
define_like("GRUBlockCell", gru_cell)
define_like("GRUBlockCellGrad", gru_cell_grad)


def eye(kernel: Kernel, _: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    rows, columns, batch = (kernel.attrs[a] for a in ("num_rows", "num_columns", "batch_shape"))
    one = np.eye(rows, columns if columns > 0 else rows)
    dtype = tf.as_dtype(kernel.attrs["dtype"]).as_numpy_dtype
    return [Bounds.exact(np.broadcast_to(one, (*batch, *one.shape)).astype(dtype))]


RULES["Eye"] = eye
