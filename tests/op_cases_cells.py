"""Calls of Spotweld's own ops, beside the same in stock ops, and of TensorFlow's fused cells."""

import numpy as np
import tensorflow as tf

from fuzz.cell_rules import plain_cell, plain_input_grad, plain_state_grad, plain_weight_grad
from op_calls import Call, cases, corners

DEFAULTS = dict.fromkeys(["keep_prob", "forget_bias", "state_is_tuple", "activation"])


def call_like(d, plain, *shapes, **attrs):
    def reference(*inputs):
        return [tf.cast(y, d.dtype) for y in plain(*(tf.cast(x, tf.float64) for x in inputs))]

    return Call(*(d.between(-1, 1, *shape) for shape in shapes), **attrs).like(reference).close()


@cases("Eye")
def eye(d):
    def like(shape):
        return lambda: tf.constant(np.broadcast_to(np.eye(*shape[-2:]), shape).astype(d.type))

    yield Call(num_rows=19, num_columns=0, batch_shape=[], dtype=d.dtype).like(like((19, 19)))
    yield Call(num_rows=5, num_columns=3, batch_shape=[2, 1], dtype=d.dtype).like(
        like((2, 1, 5, 3))
    )


@cases("BasicLSTMCell")
def cell(d):
    shapes = (d.n, 3), (d.n, 9), (d.n, 9), (12, 36), (36,)
    yield call_like(d, lambda *x: plain_cell(*x, 0.5), *shapes, **(DEFAULTS | {"forget_bias": 0.5}))


@cases("BasicLSTMCellCStateGrad")
def state_grad(d):
    yield call_like(d, plain_state_grad, *[(d.n, 19)] * 8, forget_bias=None, activation=None)


@cases("BasicLSTMCellWeightGrad")
def weight_grad(d):
    yield call_like(d, plain_weight_grad, (d.n, 3), (d.n, 9), (d.n, 36))


@cases("BasicLSTMCellInputGrad")
def input_grad(d):
    yield call_like(d, plain_input_grad, (d.n, 20), (12, 20), keep_prob=None)


def lstm_block_shapes(d, peephole=9):
    return [(d.n, 3), (d.n, 9), (d.n, 9), (12, 36), *[(peephole,)] * 3, (36,)]


def gru_block_shapes(d):
    return [(d.n, 3), (d.n, 9), (12, 18), (12, 9), (18,), (9,)]


def block_call(d, shapes, **attrs):
    return Call(*(d.between(-1, 1, *shape) for shape in shapes), **attrs).close()


@cases("LSTMBlockCell")
def lstm_block(d):
    yield block_call(d, lstm_block_shapes(d))
    yield block_call(d, lstm_block_shapes(d), forget_bias=0.5, cell_clip=0.4, use_peephole=True)


@cases("LSTMBlockCellGrad")
def lstm_block_grad(d):
    for use_peephole in (False, True):
        yield block_call(d, lstm_block_shapes(d) + [(d.n, 9)] * 8, use_peephole=use_peephole)


@corners("LSTMBlockCell")
def lstm_block_corners(d):
    yield block_call(d, lstm_block_shapes(d, peephole=2), cell_clip=-1.0)
    yield block_call(d, [*lstm_block_shapes(d)[:-1], (35,)]).fails("b must have shape [36]")


@cases("GRUBlockCell")
def gru_block(d):
    yield block_call(d, gru_block_shapes(d))


@cases("GRUBlockCellGrad")
def gru_block_grad(d):
    yield block_call(d, gru_block_shapes(d) + [(d.n, 9)] * 4)


@corners("GRUBlockCell")
def gru_block_corners(d):
    yield block_call(d, [(d.n, 4), *gru_block_shapes(d)[1:]]).fails("w_ru must have shape [13,18]")
