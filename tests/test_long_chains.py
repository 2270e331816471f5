"""A size that is derived again and again must not take exponential time."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

MATRIX = [tf.TensorSpec([None, None])]


def matrix(rows, columns):
    return tf.constant(np.arange(rows * columns, dtype=np.float32).reshape(rows, columns) % 7)


def test_slices_of_slices(sw):
    def differences(x):
        for _ in range(40):
            x = tf.abs(x[1:, :-1] - x[:-1, 1:])
        return x

    fn, before = tf.function(differences, MATRIX, autograph=False), sw.stats()["compilations"]
    for x in (matrix(70, 60), matrix(45, 90), matrix(100, 43)):
        assert_array_equal(fn(x), differences(x), strict=True)
    assert sw.stats()["compilations"] - before == 1
    for x in (matrix(41, 40), matrix(20, 50), matrix(1, 2)):
        assert_array_equal(fn(x), differences(x), strict=True)


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
def test_quotients_of_sums_of_quotients(sw):
    def grow(x):
        for _ in range(40):
            x = tf.concat([x, x[::9] + 1.0], 0)
        return x

    sw.enable(min_nodes=1)
    x = matrix(5, 2)
    assert_array_equal(tf.function(grow, MATRIX, autograph=False)(x), grow(x))


def test_slices_with_one_reader_each(sw):
    def crop(x):
        for _ in range(30):
            x = x[1:, :-1] + 1.0
        return x

    fn = tf.function(crop, MATRIX, autograph=False)
    for x in (matrix(70, 60), matrix(31, 90), matrix(9, 40)):
        assert_array_equal(fn(x), crop(x), strict=True)


@pytest.mark.parametrize("signature", [None, MATRIX])
def test_transposes_of_reshapes(sw, signature):
    def shuffle(x):
        for _ in range(45):
            x = tf.reshape(tf.transpose(x), tf.shape(x)) + 1.0
        return x

    sw.enable(min_nodes=1, strict=True)
    x = matrix(7, 11)
    assert_array_equal(tf.function(shuffle, signature, autograph=False)(x), shuffle(x))
