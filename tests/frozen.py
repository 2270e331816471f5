"""Small frozen graphs, for the tests of running a model alone."""

import numpy as np
import tensorflow as tf


def placeholder(name, shape, dtype=tf.float32):
    return tf.compat.v1.placeholder(dtype, shape, name)


def freeze(build):
    """The serialized graph of what `build` makes."""
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def().SerializeToString()


WEIGHTS = np.random.default_rng(0).standard_normal((96, 64), np.float32)


def classifier():
    scores = placeholder("x", [None, 96]) @ WEIGHTS
    tf.nn.softmax(scores, name="head/chances")
    tf.argmax(scores, 1, name="best")


def classify(x):
    scores = x.astype(np.float64) @ WEIGHTS
    powers = np.exp(scores - scores.max(1, keepdims=True, initial=-np.inf))
    return {"head/chances": powers / powers.sum(1, keepdims=True), "best": scores.argmax(1)}


def batch(rows):
    return np.random.default_rng(rows).standard_normal((rows, 96), np.float32) / 4


def assert_classified(outputs, x):
    wanted = classify(x)
    assert outputs.keys() == wanted.keys()
    np.testing.assert_allclose(outputs["head/chances"], wanted["head/chances"], rtol=1e-4)
    np.testing.assert_array_equal(outputs["best"], wanted["best"], strict=True)


DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def mirrors():
    """For each dtype, an input of that name, and an output with its rows in reverse."""
    for dtype in [*DTYPES, "bfloat16"]:
        tf.reverse(placeholder(dtype, None, dtype), [0], name=f"{dtype}_out")
