"""Random ops in whole functions. test_ops.py has the stateless ops one by one."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import observe
import spotweld


@pytest.fixture
def enable():
    yield spotweld.enable
    spotweld.disable()


@pytest.mark.parametrize("isa", ["auto", "avx2", "portable"])
def test_a_long_stream_is_tensorflows_across_tasks_and_a_carry(enable, isa):
    def draw(counter):
        return tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[300_007], key=np.uint64([7 << 40 | 5]), counter=counter, alg=1, dtype=tf.uint32
        )

    counter = tf.constant([2**64 - 40_001, 2**32 - 1], tf.uint64)
    want = draw(counter)
    enable(min_nodes=1, strict=True, threads=3, isa=isa)
    run = observe.run(tf.function(draw), counter)
    assert not run.left
    np.testing.assert_array_equal(run.result, want)


def test_keras_dropout_does_not_cut_a_training_step(sw):
    def make_step():
        dropout = keras.layers.Dropout(0.25, seed=3)

        def step(x, w):
            with tf.GradientTape() as tape:
                tape.watch(w)
                loss = tf.reduce_sum(dropout(x @ w, training=True))
            return tape.gradient(loss, w) * 0.75

        return step

    x, w = tf.ones([9, 5]), tf.ones([5, 33])
    eager, compiled = make_step(), tf.function(make_step())
    for _ in range(2):
        run = observe.run(compiled, x, w)
        assert (run.clusters, run.left) == (1, set())
        np.testing.assert_allclose(run.result, eager(x, w), rtol=1e-6)


def seeded_draws(x):
    shape = tf.shape(x)
    return [
        tf.random.uniform(shape, seed=1) + x,
        tf.random.uniform(shape, seed=1) + x,
        tf.random.uniform(tf.cast(shape, tf.int64), dtype=tf.float64, seed=2),
        tf.random.uniform(shape, -3, 90, tf.int64, seed=3),
        tf.random.normal(shape, seed=4),
    ]


def draws_in_a_loop(x):
    def step(i, total):
        return i + 1, total * 2 + tf.random.uniform(tf.shape(total), seed=5)

    total = tf.while_loop(lambda i, _: i < 3, step, (0, x))[1]
    return [tf.cond(tf.size(x) > 5, lambda: total + tf.random.uniform([], seed=6), lambda: total)]


def draws_in_a_nest(x):
    """Each op runs a number of times, and for sizes, that the data decides."""

    def inner(k, h):
        noise = tf.random.uniform([k + 1], 1, 9, tf.int32, seed=1)
        return k + 1, h + tf.cast(tf.reduce_sum(noise), tf.float32)

    def outer(i, h):
        dropped = tf.cond(i % 2 < 1, lambda: tf.nn.dropout(h, 0.5, seed=2), lambda: h * 2)
        return i + 1, tf.while_loop(lambda k, _: k < i, inner, (0, dropped))[1]

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.while_loop(lambda i, _: i < tf.size(x) % 4 + 1, outer, (0, x), parallel_iterations=1)
    return [y[1], tape.gradient(y[1], x)]


def sequence(body, shapes):
    function = tf.function(body, input_signature=[tf.TensorSpec(None)], autograph=False)
    return [y.numpy() for shape in shapes for y in function(tf.ones(shape))]


def assert_same_sequence(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=0)


@pytest.mark.parametrize("body", [seeded_draws, draws_in_a_loop, draws_in_a_nest])
def test_seeded_ops_keep_their_sequence_across_variants(enable, body):
    shapes = [(3, 7), (3, 7), (0,), (50,), (), (3, 7)]
    want = sequence(body, shapes)
    enable(min_nodes=1, strict=True)
    assert_same_sequence(sequence(body, shapes), want)
    run = observe.run(tf.function(body, autograph=False), tf.ones([4]))
    assert (run.clusters, run.left) == (1, set())


@pytest.mark.parametrize("body", [seeded_draws, draws_in_a_loop])
def test_a_fall_back_carries_the_sequence_on(enable, body):
    shapes = [(5,), (1,) * 13 + (7,), (6,)]
    want = sequence(body, shapes)
    enable(min_nodes=1)
    before = spotweld.stats()["fallback_runs"]
    with pytest.warns(spotweld.SpotweldWarning):
        assert_same_sequence(sequence(body, shapes), want)
        assert spotweld.stats()["fallback_runs"] == before + 1


def test_threads_share_out_one_sequence(enable):
    def draws(threads):
        function = tf.function(lambda: tf.random.uniform([20_000], seed=8)[:3] + 1)
        function = function.get_concrete_function()
        first = function()
        with ThreadPoolExecutor(threads) as pool:
            rest = pool.map(lambda _: function(), range(200))
            return sorted(tuple(y.numpy()) for y in [first, *rest])

    want = draws(1)
    enable(min_nodes=1, strict=True)
    assert draws(4) == want


def test_ops_without_seeds_never_repeat(sw):
    def body():
        return [tf.raw_ops.RandomUniform(shape=[8], dtype=tf.float32) for _ in range(2)]

    functions = [tf.function(body), tf.function(body)]
    assert not observe.run(functions[0]).left
    assert len({tuple(y.numpy()) for f in functions * 3 for y in f()}) == 12


def test_a_tf_keras_rnn_with_dropout_is_one_cluster(sw):
    layer = tf_keras.layers.GRU(4, dropout=0.5, recurrent_dropout=0.5)
    function, x = tf.function(lambda x: layer(x, training=True)), tf.ones([9, 3, 5])
    layer.build(x.shape)
    run = observe.run(function, x)
    assert (run.clusters, run.left) == (1, set())
    assert np.any(run.result != function(x))


def test_a_loop_without_seeds_never_repeats(sw):
    function = tf.function(lambda x: tf.map_fn(lambda _: tf.random.uniform([8]), x))
    assert not observe.run(function, tf.ones(4)).left
    assert len({tuple(row) for _ in range(3) for row in function(tf.ones(4)).numpy()}) == 12


def test_a_draw_in_the_test_of_a_loop_keeps_its_sequence(enable):
    def body(x):
        return tf.while_loop(lambda _: tf.random.uniform([], seed=1) < 0.8, lambda h: [h + 1], [x])

    want = sequence(body, [(2,)] * 4)
    enable(min_nodes=1, strict=True)
    assert_same_sequence(sequence(body, [(2,)] * 4), want)


def test_a_session_has_one_sequence_for_all_fetches(enable):
    def fetch():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.random.uniform([6], seed=9)
            return [session.run(y) for y in (x + 1, x * 2, x + 1)]

    want = fetch()
    enable(min_nodes=1, strict=True)
    assert_same_sequence(fetch(), want)
