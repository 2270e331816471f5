"""What the importer does beyond single ops: shape arithmetic, order, and what it leaves alone."""

import inspect
import itertools

import numpy as np
import pytest
import tensorflow as tf

import observe

R = tf.raw_ops


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).standard_normal(shape, np.float32))


def assert_one_compilation(sw, fn, signature, calls):
    function = tf.function(fn, input_signature=signature, autograph=False)
    before = sw.stats()["compilations"]
    first = observe.run(function, *calls[0])
    results = [first.result, *(function(*args) for args in calls[1:])]
    assert (first.clusters, first.left) == (1, set())
    assert sw.stats()["compilations"] - before == 1

    sw.disable()
    for args, got in zip(calls, results, strict=True):
        for a, b in zip(got, fn(*args), strict=True):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("batches", [(1, 6, 33), (6, 1, 33)])
def test_one_compilation_serves_a_batch_of_one_in_a_training_step(sw, batches):
    def step(x, labels, w, scale):
        with tf.GradientTape() as tape:
            tape.watch([x, w, scale])
            centred = x - tf.reduce_mean(x, -1, keepdims=True)
            spread = tf.math.rsqrt(tf.reduce_mean(centred**2, -1, keepdims=True) + 0.1)
            h = tf.einsum("btc,cd->btd", centred * spread * scale, w)
            h += tf.matmul(x, w)
            logits = tf.concat([tf.reduce_max(h, 1), h[:, -1], tf.reduce_sum(h[:, 1:], 1)], -1)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return loss, *tape.gradient(loss, [x, w, scale])

    shapes = [tf.TensorSpec([None, None, 5]), tf.TensorSpec([None], tf.int32)]
    signature = [*shapes, tf.TensorSpec([5, 3]), tf.TensorSpec([5])]
    calls = [(normal(n, n + 2, 5), tf.range(n) % 9, normal(5, 3), normal(5)) for n in batches]
    assert_one_compilation(sw, step, signature, calls)


def test_shape_arithmetic_takes_no_further_compilation(sw):
    def fn(x):
        rows, columns = tf.unstack(tf.shape(x))
        flat = tf.reshape(tf.tile(x, [2, 1]), [-1, tf.reduce_prod(tf.shape(x)[1:]) * 2])
        even = tf.pad(x, [[0, -rows % 4], [0, 0]])
        steps = tf.range(0.0, 1.0, 0.25) * tf.cast(tf.range(rows), tf.float32)[:, None]
        return flat, tf.reshape(even, [-1, 4, columns]), x[: rows // 2, -3:], steps

    calls = [(normal(*shape),) for shape in ((5, 7), (8, 2), (1, 1), (37, 19))]
    assert_one_compilation(sw, fn, [tf.TensorSpec([None, None])], calls)


def test_broadcast_axes_stay_exact_for_a_sum_of_something_else(sw):
    def fn(x, a, b):
        axes, _ = R.BroadcastGradientArgs(s0=tf.shape(a), s1=tf.shape(b))
        return tf.reduce_sum(x, axes, keepdims=True)

    function = tf.function(fn, input_signature=[tf.TensorSpec([None, None])] * 3)
    x = tf.ones([4, 3])
    for rows, columns, want in (1, 1, [[12]]), (4, 1, [[3]] * 4), (1, 3, [[1] * 3] * 4):
        got = function(x, tf.ones([rows, columns]), tf.ones([1, 3]))
        np.testing.assert_array_equal(got, np.float32(want), strict=True)


def test_a_deep_graph_imports(sw):
    @tf.function(autograph=False)
    def fn(x):
        for _ in range(1001):
            x = R.Neg(x=x)
        return x

    run = observe.run(fn, tf.ones(3))
    assert (run.clusters, run.left, run.result.numpy().tolist()) == (1, set(), [-1, -1, -1])


def assert_with_a_computed_string(x):
    R.Assert(condition=x[0] < 99, data=[tf.strings.as_string(x)])
    return x


LEFT = {
    "Cast": lambda x: R.Cast(x=x, DstT=tf.bfloat16, Truncate=True),
    "TopKV2": lambda x: R.TopKV2(input=x, k=3, sorted=False).values,
    "EuclideanNorm": lambda x: R.EuclideanNorm(input=tf.cast(x * 9, tf.int32), axis=0),
    "Assert": assert_with_a_computed_string,
}
if "bad_indices_policy" in inspect.signature(R.GatherNd).parameters:
    LEFT["GatherNd"] = lambda x: R.GatherNd(params=x, indices=[[9]], bad_indices_policy="IGNORE")


@pytest.mark.parametrize("op", LEFT)
def test_what_the_table_refuses_stays_in_tensorflow(sw, op):
    def fn(x):
        return LEFT[op](x * 1.5)

    run = observe.run(tf.function(fn, autograph=False), normal(6))
    assert op in run.left
    assert run.clusters
    np.testing.assert_array_equal(run.result.numpy(), fn(normal(6)).numpy())


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16])
def test_the_gradients_of_broadcasts_stop_compiling(sw, dtype):
    def gradients(a, b):
        with tf.GradientTape() as tape:
            tape.watch([a, b])
            y = tf.where(a > b, a * b, a - b)
        return tape.gradient(y, [a, b])

    def operand(shape):
        return tf.constant(rng.integers(-2, 3, shape), dtype)

    fn = tf.function(gradients, [tf.TensorSpec([None] * 3, dtype)] * 2)
    rng, before = np.random.default_rng(0), sw.stats()["compilations"]
    for shapes in itertools.product(itertools.product([3, 1], [4, 1], [19, 1]), repeat=2):
        a, b = map(operand, shapes)
        for ours, eager in zip(fn(a, b), gradients(a, b)):
            np.testing.assert_array_equal(ours, eager, strict=True)
    assert sw.stats()["compilations"] - before == 9
    with pytest.raises(tf.errors.InvalidArgumentError):
        fn(operand([3, 4, 19]), operand([3, 2, 19]))
    np.testing.assert_array_equal(fn(operand([1, 4, 1]), operand([0, 4, 1]))[0], 0)
