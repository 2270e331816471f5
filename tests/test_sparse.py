"""Sizes that depend on data, and tables that are read and updated by rows."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import observe
from test_in_place import HAS_API, address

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


def runs_our_scatter(run):
    """As far as this TensorFlow lets a plug-in write into variables."""
    labels = {node.attr["_kernel"].s for node in run.nodes if node.op.startswith("ResourceScatter")}
    return labels == {b"spotweld" if HAS_API else b""}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("op", ["Update", "Add", "Sub", "Mul"])
def test_scatters_into_a_variable_give_eager_values(sw, op, dtype):
    rng, scatter = np.random.default_rng(0), getattr(tf.raw_ops, f"ResourceScatter{op}")

    def write(variable, ids, x):
        scatter(resource=variable.handle, indices=ids, updates=x)

    for row, points in (((), (7,)), ((3, 5), (2, 4)), ((300,), (1000,)), ((2,), ()), ((2,), (0,))):
        start = rng.integers(-9, 9, (40, *row)).astype(dtype)
        ours, eager = tf.Variable(start), tf.Variable(start)
        for shape, index in ((points + row, np.int32), ((), np.int64)):
            ids, x = rng.integers(0, 40, points).astype(index), rng.integers(-1, 3, shape)
            ids, x, held = tf.constant(ids), tf.constant(x.astype(dtype)), ours.read_value()
            before = eager.numpy()
            assert runs_our_scatter(observe.run(tf.function(write), ours, ids, x))
            write(eager, ids, x)
            assert_array_equal(ours, eager)
            assert_array_equal(held, before)


def test_a_scatter_into_a_variable_copies_nothing_and_checks_its_inputs(sw):
    table = tf.Variable(tf.zeros((50, 4)))
    unknown = [tf.TensorSpec(None, tf.int32), tf.TensorSpec(None)]

    @tf.function(input_signature=unknown)
    def add(ids, x):
        table.scatter_add(tf.IndexedSlices(x, ids))

    def place():
        tf.raw_ops.DisableCopyOnRead(resource=table.handle)
        return address(table)

    add([1], tf.ones((1, 4)))
    first = place()
    table.sparse_read([1])  # From now on, a dense access would copy the table.
    add([1, 1], tf.ones((2, 4)))
    assert place() == first
    for ids, shape, cause in (
        ([50, 2], (2, 4), r"50 is not in \[0, 50\)"),
        ([-1], (), r"-1 is not in \[0, 50\)"),
        ([1, 2], (3, 4), "shape"),
        ([1, 2], (2,), "shape"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            add(ids, tf.ones(shape))
    assert_array_equal(table, 3 * tf.one_hot([1] * 4, 50, axis=0))


def test_threads_lose_no_scatter(sw):
    table = tf.Variable(tf.zeros((8, 64)))

    @tf.function
    def count(row):
        table.scatter_add(tf.IndexedSlices(table.sparse_read([row]) * 0 + 1, [row]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: [count(row) for _ in range(100)], tf.range(8)))
    assert_array_equal(table, np.full((8, 64), 100))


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
