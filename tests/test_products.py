"""Batches of tiny matrix products."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal


def whole(dtype, *shape):
    return tf.constant(np.random.default_rng(shape).integers(-2, 3, shape), dtype)


def products(sw, fn, *args):
    return sum(kernel["kind"] == "contraction" for kernel in sw.explain(fn, *args).kernels)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize(("m", "k", "n"), [(3, 3, 3), (1, 12, 1), (6, 1, 5), (4, 8, 8)])
def test_they_are_elementwise_work_with_their_gradients(sw, dtype, m, k, n):
    def fn(a, b):
        with tf.GradientTape() as tape:
            tape.watch([a, b])
            y = tf.matmul(a, b, transpose_b=True)
        return y, *tape.gradient(y, [a, b], y)

    specs = [tf.TensorSpec([None, 2, m, k], dtype), tf.TensorSpec([None, 1, n, k], dtype)]
    traced = tf.function(fn, input_signature=specs)
    for count in (0, 1, 101):
        a, b = whole(dtype, count, 2, m, k), whole(dtype, count, 1, n, k)
        for got, want in zip(traced(a, b), fn(a, b), strict=True):
            assert_array_equal(got, want)
    assert products(sw, traced, a, b) == 0


def test_a_long_chain_of_them_is_not_one_formula(sw):
    def unrolled(joints):
        total, *others = tf.unstack(joints)
        for joint in others:
            total = total @ joint
        return total

    turns = np.random.default_rng(0).permuted(np.tile(np.arange(4), (30, 70, 1)), axis=-1)
    joints = tf.one_hot(turns, 4)
    assert_array_equal(tf.function(unrolled)(joints), unrolled(joints))


@pytest.mark.parametrize(("a", "b"), [((70, 9, 9), (70, 9, 9)), ((70, 4, 4), (4, 4))])
def test_larger_or_shared_matrices_stay_products(sw, a, b):
    assert products(sw, tf.matmul, whole(tf.float32, *a), whole(tf.float32, *b)) == 1
