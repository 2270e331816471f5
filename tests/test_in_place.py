"""Large variables are updated in their own buffers, and nobody can tell."""

import ctypes
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow.python.ops import resource_variable_ops

import observe

SIZE = 300_000  # Enough for several threads.
START = np.arange(SIZE, dtype=np.float32) % 1000
HAS_API = hasattr(ctypes.CDLL("libtensorflow_cc.so.2"), "TF_GetInputTensorFromVariable")


def in_place(run):
    """How many variables the run's clusters lock and write."""
    clusters = [node for node in run.nodes if node.op == observe.CLUSTER]
    return sum(len(node.attr["in_place"].list.i) for node in clusters)


def address(variable):
    return np.asarray(memoryview(variable.read_value())).ctypes.data


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_an_update_keeps_the_buffer_unless_it_is_held(sw, dtype):
    w, m = tf.Variable(START.astype(dtype)), tf.Variable(np.ones(SIZE, dtype))

    @tf.function
    def step():
        old = m.read_value()
        m.assign(m * 2)
        w.assign_sub(old + w * 0)

    assert in_place(observe.run(step)) == 2 * HAS_API
    before = address(w), address(m)
    step()
    assert (address(w), address(m)) == before or not HAS_API
    held, array = w.read_value(), m.numpy()
    step()
    assert_array_equal(held, START - 3)
    assert_array_equal(w, START - 7)
    assert (set(array), set(m.numpy())) == ({4}, {8})


def test_values_that_a_step_returns_stay(sw):
    v = tf.Variable(START)
    new = tf.function(lambda: v.assign(v * 1.0 + 1.0).read_value())
    old = tf.function(lambda: (v.read_value(), v.assign(v * 1.0 + 1.0))[0])
    values = [new(), new(), old(), old(), new()]
    assert_array_equal(values, START + np.array([[1], [2], [2], [3], [5]]))


@pytest.mark.parametrize(
    "other",
    [
        lambda x: tf.reverse(x, [0]),
        lambda x: x[:1],
        lambda x: tf.reduce_max(x),
        lambda x: tf.reshape(tf.transpose(tf.reshape(x, [500, -1])), [-1]),
        lambda x: tf.reshape(tf.reshape(x, [-1, 100]) @ tf.eye(100)[::-1], [-1]),
        lambda x: tf.cumsum(x * 0 + 1),
    ],
)
def test_an_update_may_read_other_elements(sw, other):
    v, w = tf.Variable(START), tf.Variable(START)

    def step():
        old = v.read_value()
        v.assign(v + other(old))
        w.assign(w - other(old))
        return other(old * 2)

    want = [step(), step()], v.numpy(), w.numpy()
    v.assign(START), w.assign(START)
    traced = tf.function(step)
    first = observe.run(traced)
    assert in_place(first) == 2 * HAS_API
    for pair in zip(([first.result, traced()], v, w), want):
        assert_array_equal(*pair)


def test_a_gradient_sees_the_weights_before_their_update(sw):
    """Enough rows for the products to form a chain, with the updates as its epilogues."""
    rng = np.random.default_rng(0)
    x = tf.constant(rng.integers(-1, 2, (8192, 96)), tf.float32)
    starts = [rng.integers(-1, 2, shape).astype(np.float32) for shape in [(96, 384), (384, 96)]]

    def step(a, b):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.relu(x @ a) @ b * x)
        for weight, gradient in zip((a, b), tape.gradient(loss, (a, b))):
            weight.assign_sub(gradient)

    want, got = ([tf.Variable(start) for start in starts] for _ in range(2))
    step(*want)
    assert in_place(observe.run(tf.function(lambda: step(*got)))) == 2 * HAS_API
    for pair in zip(got, want):
        assert_array_equal(*pair)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_step_that_fails_writes_nothing(sw, is_late):
    v = tf.Variable(START)

    @tf.function
    def step(x):
        new = v.assign(v + x)
        return tf.debugging.check_numerics(tf.reduce_max(new if is_late else x), "step")

    ones = np.ones(SIZE, np.float32)
    assert in_place(observe.run(step, tf.constant(ones))) == HAS_API
    ones[-1] = np.inf
    with pytest.raises(tf.errors.InvalidArgumentError, match="Inf"):
        step(tf.constant(ones))
    assert_array_equal(v, START + 1)


def test_readers_see_whole_steps(sw):
    v = tf.Variable(tf.zeros(SIZE))
    step = tf.function(lambda: v.assign(v * 1.0 + 1.0)[0])
    step()

    def read(_):
        value = v.read_value()
        first = value.numpy()
        step()
        return len(set(first[::997])) == 1 and np.array_equal(first, value)

    with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("ignore")
        assert all(pool.map(read, range(60)))


def test_two_handles_of_one_variable(sw):
    v, other = tf.Variable(START), tf.Variable(START)

    @tf.function
    def step(alias):
        with tf.control_dependencies([alias.assign(alias * 2.0, read_value=False)]):
            v.assign(v + 1.0)

    step(other)
    step(v)
    assert_array_equal(v, 2 * (START + 1) + 1)


def test_an_uninitialized_variable_is_an_error(sw):
    v = resource_variable_ops.UninitializedVariable(shape=[SIZE], dtype=tf.float32, name="v")
    step = tf.function(lambda: v.assign(v * 2.0 + 1.0)[0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        step()
    v.assign(START)
    assert step() == 1
