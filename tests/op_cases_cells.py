"""Calls of Spotweld's own ops, beside the same in stock ops."""

import numpy as np
import tensorflow as tf

from op_calls import Call, cases

DEFAULTS = dict.fromkeys(["keep_prob", "forget_bias", "state_is_tuple", "activation"])


def plain_cell(x, h, c, w, b, forget_bias=1.0):
    i, j, f, o = tf.split(tf.concat([x, h], 1) @ w + b, 4, 1)
    it, jt, ft, ot = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + forget_bias), tf.sigmoid(o)
    ct = ft * c + it * jt
    return ct, ot * tf.tanh(ct), it, jt, ft, ot, tf.tanh(ct)


def plain_state_grad(c, dht, dct, it, jt, ft, ot, tanhct):
    dc = dct + dht * ot * (1 - tanhct**2)
    di, dj, df = dc * jt * it * (1 - it), dc * it * (1 - jt**2), dc * c * ft * (1 - ft)
    return tf.concat([di, dj, df, dht * tanhct * ot * (1 - ot)], 1), dc * ft


def plain_weight_grad(x, h, dgate):
    return tf.transpose(tf.concat([x, h], 1)) @ dgate, tf.reduce_sum(dgate, 0)


def plain_input_grad(dgate, w):
    return tf.split(dgate @ tf.transpose(w), [-1, dgate.shape[1] // 4], 1)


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
