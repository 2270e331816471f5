"""Reads and writes around a cluster: their order, aliases, threads, tables and packed weights."""

import datetime
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import observe
from test_in_place import HAS_API, in_place

LARGE = 20_000


def in_threads(call, times):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda _: call(), range(times)))


def test_one_read_before_and_one_write_after(sw):
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def fn(x):
        old = v.read_value()
        v.assign(v * x)
        v.assign_add(x)
        v.assign_sub(old)
        return old, v + tf.cast(tf.raw_ops.VariableShape(input=v.handle), tf.float32)

    run = observe.run(fn, tf.constant([3.0, 4.0]))
    assert_array_equal(run.result, [[1, 2], [7, 12]])
    assert_array_equal(v, [5, 10])
    accesses = {op: n for op, n in run.ops.items() if "Variable" in op}
    assert (run.clusters, accesses) == (1, {"ReadVariableOp": 1, "AssignVariableOp": 1})


def test_two_variables_swap(sw):
    a, b = tf.Variable(1.0), tf.Variable(2.0)

    @tf.function
    def swap():
        old = a.read_value()
        a.assign(b)
        b.assign(old)
        return a - b

    assert [swap().numpy() for _ in range(3)] == [1, -1, 1]


def test_an_optimizers_results_may_be_overwritten(sw):
    w, momentum = tf.Variable(1.0), tf.Variable(0.0)

    @tf.function
    def fn(x):
        tf.raw_ops.ResourceApplyMomentum(
            var=w.handle, accum=momentum.handle, lr=0.5, grad=x, momentum=0.5
        )
        momentum.assign(momentum * 3.0)
        w.assign(x)
        w.assign_add(momentum)
        w.assign(w * w)

    assert observe.run(fn, tf.constant(1.0)).left == set()
    assert (w, momentum) == (16.0, 3.0)


def test_a_variable_may_change_its_shape(sw):
    v = tf.Variable([1.0], shape=[None])
    grow = tf.function(lambda: tf.reduce_sum(v.assign(tf.concat([v, v * 2.0], 0))))
    assert [grow().numpy() for _ in range(3)] == [3, 9, 27]


@pytest.mark.parametrize(
    ("size", "delta", "options", "write"),
    [
        (LARGE, lambda v: v * 0.5, {}, "AssignVariableOp"),
        (LARGE, lambda v: v * 0.5, {"atomic_updates": True}, "AssignSubVariableOp"),
        (LARGE, lambda v: tf.ones_like(v) * 0.5, {}, "AssignSubVariableOp"),
        (4096, lambda v: v * 0.5, {}, "AssignSubVariableOp"),
    ],
)
def test_only_a_large_weights_update_becomes_an_assignment(sw, size, delta, options, write):
    sw.enable(min_nodes=1, strict=True, **options)
    v = tf.Variable(tf.ones(size))
    run = observe.run(tf.function(lambda: v.assign_sub(delta(v))))
    assert [op for op in run.ops if op.startswith("Assign")] == [write]
    assert_array_equal([run.result, v], np.full((2, size), 0.5))


def test_an_update_from_an_assigned_moment_is_assigned_too(sw):
    weight, moment, total = (tf.Variable(tf.ones(size)) for size in (LARGE, LARGE, 1))

    def step(gradient):
        moment.assign_add((gradient - moment) * 0.5)
        weight.assign_sub(moment * 0.25)
        total.assign_add(moment[:1])

    run = observe.run(tf.function(step), tf.fill([LARGE], 3.0))
    assert (run.ops["AssignVariableOp"], run.ops["AssignAddVariableOp"]) == (2, 1)
    assert (weight[0], moment[0], total[0]) == (0.5, 2.0, 3.0)


@pytest.mark.parametrize("size", [1, LARGE])
def test_threads_lose_no_count(sw, size):
    total, steps, x = tf.Variable(tf.zeros(size)), tf.Variable(0, dtype=tf.int64), tf.ones(size)

    @tf.function
    def count():
        steps.assign_add(steps * 0 + 1)
        total.assign_add(x * 3.0)
        seen = tf.reduce_min(total)
        total.assign_sub(tf.abs(x))
        return seen + tf.cast(steps, tf.float32)

    run = observe.run(count)
    assert (run.clusters, run.left, run.result.numpy()) == (1, set(), 4.0)
    in_threads(count, 999)
    assert steps.numpy() == 1000
    assert_array_equal(total, 2000.0)


def test_threads_that_train_one_model_are_warned_or_lose_nothing(sw):
    w = tf.Variable(tf.zeros([300, 300]))
    step = tf.function(lambda: tf.shape(w.assign_add(tf.minimum(w @ w, 0.0) + 1.0)))
    sw.enable(atomic_updates=True, strict=True)
    in_threads(step, 200)
    assert_array_equal(w, 200.0)

    sw.enable(strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(100):
            in_threads(step, 20)
            if caught:
                break
        in_threads(step, 50)
    assert ["atomic_updates" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("nest", [lambda v: v, lambda v: {"a": [0, v]}], ids=["bare", "nested"])
def test_a_variable_that_is_both_passed_and_captured(sw, nest):
    v = tf.Variable(tf.ones(LARGE))

    @tf.function
    def fn(given_State):
        other = tf.nest.flatten(given_State)[-1]
        with tf.control_dependencies([v.assign_add(v * 2.0, read_value=False)]):
            update = other.assign_add(tf.ones(LARGE), read_value=False)
        with tf.control_dependencies([update]):
            return v + 1.0

    assert_array_equal(fn(nest(v)), 5.0)
    assert_array_equal(v, 4.0)


def twin_of(variable):
    twin = tf.raw_ops.Identity(input=variable.handle)
    twin._handle_data = variable.handle._handle_data
    return twin


def test_two_captured_handles_of_one_variable(sw):
    v = tf.Variable(1.0)
    twin = twin_of(v)

    @tf.function
    def fn(x):
        with tf.control_dependencies([v.assign(x * 2.0)]):
            return tf.raw_ops.ReadVariableOp(resource=twin, dtype=tf.float32) + 1.0

    assert fn(tf.constant(4.0)).numpy() == 9.0


def test_writes_through_two_handles_keep_their_order(sw):
    v = tf.Variable(1.0)
    twin = twin_of(v)

    @tf.function
    def fn(x):
        done = []
        for scale, handle in ((2.0, v.handle), (3.0, twin), (4.0, v.handle)):
            with tf.control_dependencies(done):
                done = [tf.raw_ops.AssignVariableOp(resource=handle, value=x * scale)]

    for x in range(1, 40):
        fn(tf.constant(float(x)))
        assert v.numpy() == 4 * x


def test_an_optimizer_op_sees_an_update_through_another_handle(sw):
    v = tf.Variable(1.0)
    twin = twin_of(v)

    @tf.function
    def fn(x):
        first = tf.raw_ops.ResourceApplyGradientDescent(var=v.handle, alpha=2.0, delta=x)
        with tf.control_dependencies([first]):
            tf.raw_ops.ResourceApplyGradientDescent(var=twin, alpha=3.0, delta=x)

    assert observe.run(fn, tf.constant(1.0)).left == set()
    assert v.numpy() == -4


def test_a_cluster_locks_a_variable_once_for_all_its_handles(sw):
    v, w = tf.Variable(tf.ones(LARGE)), tf.Variable(tf.ones(LARGE))
    handles = v.handle, twin_of(v), w.handle

    @tf.function
    def fn():
        new = [tf.raw_ops.ReadVariableOp(resource=x, dtype=tf.float32) * 2.0 for x in handles]
        with tf.control_dependencies(new):
            for handle, value in zip(handles, new):
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)

    assert in_place(observe.run(fn)) == 3 * HAS_API
    assert (set(v.numpy()), set(w.numpy())) == ({2}, {2})


def test_updates_in_a_loop_and_a_branch(sw):
    w, odd = tf.Variable(tf.ones(LARGE)), tf.Variable(0)

    @tf.function
    def fn(n):
        for i in tf.range(n):
            if i % 2 == 1:
                odd.assign_add(1)
                w.assign_add(w * tf.cast(odd, tf.float32))
        return tf.reduce_max(w)

    run = observe.run(fn, tf.constant(6))
    assert (run.result.numpy(), odd.numpy(), run.ops["AssignVariableOp"]) == (24.0, 3, 1)


@pytest.mark.parametrize("atomic", [False, True])
def test_a_table_is_read_without_a_copy(sw, atomic):
    sw.enable(min_nodes=1, strict=True, atomic_updates=atomic)
    table = tf.Variable(tf.ones([50, 4]))

    @tf.function
    def step(ids):
        rows = tf.gather(table.read_value(), ids) * 2.0
        table.scatter_add(tf.IndexedSlices(rows, ids))
        return tf.reduce_sum(table)

    run = observe.run(step, tf.constant([3, 3]))
    assert (run.clusters, run.ops["DisableCopyOnRead"]) == (2, 0 if atomic else 2 + HAS_API)
    assert [run.result.numpy(), step(tf.constant([3])).numpy()] == [216.0, 256.0]


def test_a_table_that_is_handed_out_is_a_copy(sw):
    table = tf.Variable(tf.ones([50, 4]))

    @tf.function
    def step(ids):
        old = table.read_value()
        table.scatter_add(tf.IndexedSlices(tf.gather(old, ids), ids))
        return old

    run = observe.run(step, tf.constant([0]))
    step(tf.constant([0]))
    assert (run.ops["DisableCopyOnRead"], run.result[0, 0].numpy()) == (HAS_API, 1.0)


def packings(sw, call, times):
    before = sw.stats()["packings"]
    for _ in range(times):
        call()
    return sw.stats()["packings"] - before


@pytest.fixture
def dense():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((16, 128), (128, 128)))
    x, w = tf.constant(x), tf.Variable(w)
    return x, w, tf.function(lambda: x @ w)


def test_a_weight_is_packed_once_until_it_changes(sw, dense):
    x, w, fn = dense
    assert packings(sw, fn, 10) == 1
    w.assign_add(tf.scatter_nd([[77, 5]], [1.0], w.shape))
    assert_allclose(fn(), x @ w, atol=1e-3)
    assert packings(sw, fn, 10) == 1
    w[77, 5].assign(9.0)
    assert_allclose(fn(), x @ w, atol=1e-3)


def test_one_row_reads_a_wide_weight_where_it_is(sw):
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((16, 128), (128, 300)))
    w = tf.Variable(w)
    fn = tf.function(lambda x: x @ w, input_signature=[tf.TensorSpec([None, 128])])
    assert packings(sw, lambda: fn(x[:1]), 10) == 0
    assert packings(sw, lambda: fn(x), 10) <= 1
    assert_allclose(fn(x[:1]), x[:1] @ w, atol=1e-3)


def test_a_weight_that_keeps_changing_is_seldom_pinned(sw, dense):
    x, w, fn = dense
    nudge = tf.scatter_nd([[77, 5]], [1.0], w.shape)

    def change_and_call():
        w.assign_add(nudge)
        assert_allclose(fn(), x @ w, atol=1e-2)

    assert packings(sw, change_and_call, 100) < 10


def aligned_zeros(*shape):
    """TensorFlow shares an array's memory only if it is aligned."""
    room = np.zeros(np.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape)


def assert_edits_show(array, product):
    for row in range(1, 9):
        array[row, 5] = 1.0
        for _ in range(3):
            assert product()[0, 5] == row


def test_a_weight_that_shares_a_dlpack_array_follows_it(sw):
    array = aligned_zeros(128, 128)
    w = tf.Variable(tf.experimental.dlpack.from_dlpack(array.__dlpack__()))
    assert_edits_show(array, tf.function(lambda: tf.ones([16, 128]) @ w))


def test_a_dlpack_array_is_given_back(sw):
    array = aligned_zeros(4)
    before = sys.getrefcount(array)
    tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    assert sys.getrefcount(array) == before
    with pytest.raises(tf.errors.InvalidArgumentError, match="dltensor"):
        tf.experimental.dlpack.from_dlpack(datetime.datetime_CAPI)


def test_a_weight_that_shares_a_feed_follows_it(sw):
    array = aligned_zeros(128, 128)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.float32, array.shape)
        w = tf.Variable(fed)
        product = tf.ones([16, 128]) @ w
        session.run(w.initializer, {fed: array})
        assert_edits_show(array, lambda: session.run(product))


def test_without_a_cache_nothing_stays_packed(sw):
    sw.disable()
    array = aligned_zeros(128, 128)
    w = tf.Variable(tf.experimental.dlpack.from_dlpack(array.__dlpack__()))
    sw.enable(strict=True, cache_bytes=0)
    assert_edits_show(array, tf.function(lambda: tf.ones([16, 128]) @ w))


def test_a_call_sees_whole_weights_while_another_thread_assigns(sw):
    x, w = tf.ones([16, 128]), tf.Variable(tf.zeros([128, 128]))
    fn = tf.function(lambda: x @ w)

    def assign_and_call():
        low = w.assign_add(tf.ones([128, 128]))[0, 0].numpy()
        for _ in range(5):
            y = fn().numpy() / 128
            assert low <= y.min() == y.max()

    in_threads(assign_and_call, 60)
