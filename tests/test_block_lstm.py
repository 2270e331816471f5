"""Stock BlockLSTM with its gradient, and stock tf.eye. test_ops.py has the single cells."""

import numpy as np
import pytest
import tensorflow as tf

import observe

raw = tf.raw_ops
NAMES = "seq_len_max", "x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"


def operands(steps, length=5, batch=3, dtype=tf.float32):
    shapes = [(length, batch, 2), *[(batch, 7)] * 2, (9, 28), *[(7,)] * 3, (28,)]
    rng = np.random.default_rng(length)
    values = [tf.constant(rng.uniform(-1, 1, shape), dtype) for shape in shapes]
    return [tf.constant(steps, tf.int64), *values]


def both_ways(*inputs):
    """Past seq_len_max TensorFlow writes only cs and h."""
    given, results = dict(zip(NAMES, inputs, strict=True)), []
    for forward, backward, attrs in (
        (raw.BlockLSTM, raw.BlockLSTMGrad, {"use_peephole": False, "forget_bias": 0.5}),
        (raw.BlockLSTMV2, raw.BlockLSTMGradV2, {"use_peephole": True, "cell_clip": 0.6}),
    ):
        y = forward(**given, **attrs)
        dy = {"cs_grad": tf.cos(y.cs), "h_grad": y.h + 1, "use_peephole": attrs["use_peephole"]}
        results += [y.cs, y.h, *(gate[: inputs[0]] for gate in y)]
        results += backward(**given, **y._asdict(), **dy)
    return results


def traced(fn, inputs):
    signature = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in inputs]
    return tf.function(fn, signature, autograph=False)


@pytest.mark.parametrize(("dtype", "slack"), [(tf.float32, 1e-5), (tf.float16, 2**-6)])
def test_sequences_of_any_length(sw, dtype, slack):
    sizes = [(5, 5, 3), (2, 4, 9), (0, 3, 2), (0, 0, 2), (1, 1, 1), (6, 6, 200)]
    calls = [operands(*size, dtype) for size in sizes]
    function = traced(both_ways, calls[0])
    run = observe.run(function, *calls[0])
    assert (run.clusters, run.left) == (1, set())
    for call in calls[: None if dtype == tf.float32 else 2]:
        for got, want in zip(function(*call), both_ways(*call), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, atol=slack * np.max(np.abs(want), initial=1))


def test_bad_operands_are_named(sw):
    def fn(*inputs):
        return raw.BlockLSTM(**dict(zip(NAMES, inputs, strict=True)), name="lstm").h

    good = operands(5)
    function = traced(fn, good)
    for place, bad, words in (
        (0, good[0] + 1, "seq_len_max must be from 0 to 5, not 6"),
        (0, -good[0], "not -5"),
        (3, good[3][:2], r"h_prev must have shape \[3,7\], not \[2,7\]"),
        (4, good[4][1:], r"w must have shape \[9,28\], not \[8,28\]"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"lstm.*{words}"):
            function(*good[:place], bad, *good[place + 1 :])


def test_stock_eye_is_taken_whole(sw):
    def eyes(x):
        n, m = tf.unstack(tf.shape(x))
        forms = tf.eye(3), tf.eye(2, 5, [2, 1]), tf.eye(n), tf.eye(n, m), tf.eye(m, n, [n, 2])
        others = tf.eye(n, m, tf.shape(x), tf.int64), tf.eye(m, dtype=tf.bool)
        return [tf.reverse(y, [0]) for y in (*forms, *others)]

    function = traced(eyes, [tf.ones([3, 4])])
    assert not observe.run(function, tf.ones([3, 4])).left
    for x in map(tf.ones, ([3, 4], [19, 2], [1, 1], [0, 3])):
        for got, want in zip(function(x), eyes(x), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
