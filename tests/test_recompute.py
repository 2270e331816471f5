"""Recomputation saves workspace, and changes no result."""

import contextlib
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from observe import assert_same, measure, run

ROWS, WIDTH, BLOCKS, DEPTH = 512, 64, 4, 4
LAYER_BYTES = ROWS * WIDTH * 4


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).standard_normal(shape, dtype=np.float32))


def plain(block, x):
    return block(x)


def scoped(sw):
    def call(block, x):
        with sw.recompute_scope():
            return block(x)

    return call


def chain(call, *, activation=tf.tanh, rate=0.1):
    """The gradients of a deep network. `call` applies one block of it."""
    weights = [tf.Variable(w / 8) for w in normal(BLOCKS * DEPTH, WIDTH, WIDTH)]

    def block(first):
        def apply(x):
            for w in weights[first : first + DEPTH]:
                x = activation(x @ w)
            return tf.nn.dropout(x, rate, seed=first) if rate else x

        return apply

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH])])
    def step(x):
        with tf.GradientTape() as tape:
            for first in range(0, len(weights), DEPTH):
                x = call(block(first), x)
            loss = tf.reduce_sum(x * x)
        return tape.gradient(loss, weights)

    return step


@pytest.mark.parametrize("level", [0, 3])
def test_regions_save_memory_and_keep_masks(sw, level):
    step, x = chain(scoped(sw)), normal(ROWS, WIDTH)
    want, full = measure(sw, step, x, recompute="off", level=level)
    got, lean = measure(sw, step, x, level=level)
    assert_same(got, want)
    assert lean < 0.7 * full


def test_regions_reach_into_calls_and_custom_gradients(sw):
    def call(block, x):
        return scoped(sw)(tf.function(block), x)

    x = normal(ROWS, WIDTH)
    for step in chain(call, rate=0), chain(scoped(sw), activation=tf.nn.silu):
        want, full = measure(sw, step, x, recompute="off")
        got, lean = measure(sw, step, x)
        assert_same(got, want)
        assert lean < 0.7 * full


def test_connected_marked_nodes_are_a_region(sw):
    def call(block, x):
        mark = {"_recompute": tf.compat.v1.AttrValue(b=True)}
        with tf.compat.v1.get_default_graph()._attr_scope(mark):
            x = block(x)
        return tf.sin(x)

    step, x = chain(call, rate=0), normal(ROWS, WIDTH)
    want, full = measure(sw, step, x, recompute="off")
    got, lean = measure(sw, step, x)
    assert_same(got, want)
    assert lean < 0.8 * full


@pytest.mark.parametrize("fast_math", [False, True])
def test_recompute_grad_keeps_its_saving(sw, fast_math):
    def call(block, x):
        return tf.recompute_grad(lambda x: block(tf.sin(x)))(x)

    x = normal(ROWS, WIDTH)
    want, full = measure(sw, chain(lambda block, x: block(tf.sin(x)), rate=0), x)
    got, lean = measure(sw, chain(call, rate=0), x, fast_math=fast_math)
    assert_same(got, want)
    assert lean < 0.7 * full


def test_a_budget_is_met_or_the_least_is_named(sw):
    step, x = chain(plain), normal(ROWS, WIDTH)
    want, full = measure(sw, step, x)
    got, least = measure(sw, step, x, recompute="auto")
    assert_same(got, want)
    assert 4 * LAYER_BYTES < least < 0.6 * full
    for budget in (least + full) // 2, 2 * full:
        got, over = measure(sw, step, x, recompute="auto", memory_budget=budget)
        assert_same(got, want)
        assert over is None


def test_only_a_size_that_outgrows_the_budget_compiles(sw):
    step = chain(plain)

    def compilations(*rows):
        before = sw.stats()["compilations"]
        with warnings.catch_warnings():
            warnings.simplefilter("error", sw.SpotweldWarning)
            for count in rows:
                step(normal(count, WIDTH))
        return sw.stats()["compilations"] - before

    sw.enable(recompute="auto")
    assert compilations(8, 1000, 33) == 1
    sw.enable(recompute="auto", memory_budget=16 * LAYER_BYTES)
    assert compilations(8, ROWS // 4, 33) == 1
    assert compilations(ROWS) >= 1
    assert compilations(ROWS + 20, 8, ROWS - 50, ROWS, ROWS // 4) == 0


@pytest.mark.parametrize("mode", ["manual", "auto"])
def test_batch_norm_and_dropout_layers_move_once(sw, mode):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    blocks = [
        keras.Sequential(
            [
                keras.Input((16, 16, 16)),
                layers.Conv2D(16, 3, padding="same"),
                layers.BatchNormalization(),
                layers.Activation("gelu"),
                layers.Dropout(0.2),
            ]
        )
        for _ in range(6)
    ]
    state = [v for block in blocks for v in block.variables]
    start = [v.numpy() for v in state]
    scope = sw.recompute_scope if mode == "manual" else contextlib.nullcontext

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            for block in blocks:
                with scope():
                    x = block(x, training=True)
            loss = tf.reduce_mean(x * x)
        return tape.gradient(loss, [v for v in state if v.trainable])

    def train(recompute):
        for variable, value in zip(state, start, strict=True):
            variable.assign(value)
        gradients, workspace = measure(sw, step, normal(16, 16, 16, 16), recompute=recompute)
        return gradients + [v.numpy() for v in state], workspace

    (want, full), (got, lean) = train("off"), train(mode)
    assert_same(got, want)
    assert lean < 0.7 * full


def test_draws_wait_for_their_readers(sw):
    w = normal(WIDTH, WIDTH) / 8

    @tf.function
    def noisy(x):
        for i in range(16):
            x = tf.nn.dropout(x @ w, 0.1, seed=i)
        return [x]

    assert measure(sw, noisy, normal(ROWS, WIDTH))[1] < 6 * LAYER_BYTES


def test_a_large_sum_stays_in_its_cluster(sw):
    """Grappler's memory pass would rewrite it, once a graph seems to need over 200 MB."""

    @tf.function
    def spread(x):
        wide = tf.broadcast_to(x, [4096, 4096])
        return tf.reduce_max(tf.add_n([wide * 2.0, wide * 3.0, wide * 4.0, wide * 5.0]))

    seen = run(spread, tf.ones(4096))
    assert (float(seen.result), seen.clusters, seen.left) == (14.0, 1, set())


def test_a_budget_may_be_a_whole_float(sw):
    step, x = chain(plain), normal(ROWS, WIDTH)
    assert measure(sw, step, x, memory_budget=1e3)[1] > 1000
    assert measure(sw, step, x, memory_budget=2e16)[1] is None


def test_the_heap_gives_back_its_free_pages_when_the_engine_grows(python):
    python("""
        from pathlib import Path
        import tensorflow as tf
        import spotweld

        def resident_mb():
            return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024

        spotweld.enable(min_nodes=1, strict=True)
        outer = tf.function(lambda x: x * x[:, None], [tf.TensorSpec([None])])
        outer(tf.ones(2))
        blocks = [b"x" * 2**16 for _ in range(2000)][::100]
        before = resident_mb()
        result = outer(tf.ones(3000))
        assert resident_mb() < before - 50
    """)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recompute": True}, "manual, auto, off"),
        ({"memory_budget": 0}, "memory_budget"),
        ({"memory_budget": "2GB"}, "whole number"),
        ({"memory_budget": 0.5}, "whole number"),
    ],
)
def test_wrong_options_list_the_choices(sw, options, message):
    with pytest.raises(ValueError, match=message):
        sw.enable(**options)
