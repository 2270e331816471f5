"""Sizes that depend on data, and tables that are read and updated by rows."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import observe

SCATTERS = {"ResourceScatterAdd", "ResourceScatterSub"}


def test_independent_counts_share_one_cut_and_compile_once(sw):
    @tf.function
    def fn(ids, x):
        results = []
        for column in tf.unstack(ids, axis=1):
            values, places = tf.unique(column)
            results += [values, tf.math.unsorted_segment_sum(x, places, tf.size(values))]
            results += [tf.boolean_mask(x, column > 2), tf.range(tf.reduce_max(column))]
        return results

    rng = np.random.default_rng(0)
    x = tf.constant(rng.integers(0, 9, (90, 3)), tf.float32)
    before = sw.stats()["compilations"]
    for limit in (5, 20, 1000):
        ids = tf.constant(rng.integers(0, limit, (90, 6)), tf.int32)
        for got, want in zip(fn(ids, x), fn.python_function(ids, x), strict=True):
            assert_array_equal(got, want)
    assert sw.stats()["compilations"] - before == 2


@pytest.mark.parametrize("atomic", [False, True])
def test_rows_are_gathered_in_order_with_the_writes(sw, atomic):
    sw.enable(min_nodes=1, strict=True, atomic_updates=atomic)
    table = tf.Variable(tf.range(5.0)[:, None] * [1.0, 1.0])

    @tf.function
    def step(ids):
        old = table.sparse_read(ids) * 2.0
        table.scatter_add(tf.IndexedSlices(old, ids))
        middle = table.sparse_read(ids) + 0.5
        table.assign(table + 1.0)
        return old, middle, table.sparse_read(ids) + 0.5

    run = observe.run(step, tf.constant([3, 3]))
    assert [y[0, 0].numpy() for y in run.result] == [6, 15.5, 16.5]
    assert run.left == {"ResourceScatterAdd"} | ({"ResourceGather"} if atomic else set())
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"5 is not in \[0, 5\)"):
        step(tf.constant([0, 5]))
    assert_array_equal(table[:, 0], [1, 2, 3, 16, 5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weighted_messages_are_summed_without_being_stored(sw, dtype):
    @tf.function
    def layer(nodes, weights, sources, targets):
        with tf.GradientTape() as tape:
            tape.watch(nodes)
            messages = tf.gather(nodes, sources) * weights[..., None]
            y = tf.math.unsorted_segment_sum(messages, targets, 50)
        return y, tf.convert_to_tensor(tape.gradient(y, nodes, nodes))

    rng, edges = np.random.default_rng(0), 20_000
    nodes, weights = (rng.integers(-3, 4, s).astype(dtype) for s in ((50, 3, 45), (edges, 3)))
    sources, targets = rng.integers(0, 50, edges), rng.integers(-1, 50, edges)
    weights[np.argmin(targets), 1] = np.inf  # It meets the zeros of a dropped row's gradient.
    inputs = list(map(tf.constant, (nodes, weights, sources, targets)))
    before = sw.stats()["bytes_held"]
    for got, want in zip(layer(*inputs), layer.python_function(*inputs), strict=True):
        assert_array_equal(got, want)
    assert sw.stats()["bytes_held"] - before < edges * nodes[0].nbytes / 4


def test_a_loop_gathers_from_a_table(sw):
    table = tf.Variable([2, 0, 3, 1])
    follow = tf.function(
        lambda n: tf.while_loop(
            lambda i, _: i < n, lambda i, at: (i + 1, table.sparse_read(at)), (0, 0)
        )[1]
    )
    run = observe.run(follow, tf.constant(3))
    assert (run.result.numpy(), run.left, run.ops["DisableCopyOnRead"]) == (1, set(), 1)


def trainer(optimizer, rows):
    """A step on two tables, and all its variables."""
    rng = np.random.default_rng(0)
    tables = [keras.Variable(rng.standard_normal((n, 16), np.float32)) for n in (7, rows)]
    optimizer.build(tables)

    def step(ids):
        with tf.GradientTape() as tape:
            a, b = (keras.ops.take(t, ids % t.shape[0], axis=0) for t in tables)
            loss = tf.reduce_sum(tf.tanh(a * b))
        optimizer.apply(tape.gradient(loss, tables), tables)
        return loss

    return step, [*tables, *optimizer.variables]


@pytest.mark.parametrize(("name", "clusters"), [("SGD", 1), ("Adagrad", 2), ("Adam", 1)])
def test_sparse_steps_agree_and_leave_only_scatters(sw, name, clusters):
    make = getattr(keras.optimizers, name)
    (eager, wanted), (step, variables) = (trainer(make(0.1), 300) for _ in range(2))
    batches = [tf.constant(ids) for ids in ([3, 250, 3, 9], [4, 3, 17, 17], [1, 2, 5, 6])]
    step = tf.function(step)
    run = observe.run(step, batches[0])
    assert run.left <= SCATTERS and run.clusters == clusters
    eager(batches[0])
    for ids in batches[1:]:
        assert_allclose(step(ids), eager(ids), rtol=1e-4)
        if name == "Adagrad":  # The next step spreads this to a row that it does not name.
            for accumulator in (wanted[-1], variables[-1]):
                accumulator.value.scatter_nd_update([[200, 1]], [np.nan])
    for got, want in zip(variables, wanted, strict=True):
        assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
def test_a_sparse_step_makes_nothing_as_large_as_its_table(sw, name):
    def address(variable):
        return np.asarray(memoryview(variable.value._read_variable_op(no_copy=True))).ctypes.data

    rows = 100_000
    step, variables = trainer(getattr(keras.optimizers, name)(0.1), rows)
    step, ids = tf.function(step), tf.constant([3, 250, 3, 9])
    before = sw.stats()["bytes_held"]
    step(ids)
    large = [v for v in variables if v.shape[:1] == (rows,)]
    addresses = list(map(address, large))
    step(ids)
    assert list(map(address, large)) == addresses
    assert sw.stats()["bytes_held"] - before < rows * 16
