"""The user's errors, and falling back to TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import observe

ANY = tf.TensorSpec(None)
TOO_DEEP = [1] * 13 + [3]  # More dimensions than the engine has.


@pytest.mark.parametrize(
    ("fn", "bad"),
    [
        (lambda i: tf.add(i, [1, 2], name="culprit"), [1, 1, 1]),
        (lambda i: tf.gather([1.0, 2.0], i, name="culprit"), [1, 2]),
        (lambda i: tf.math.floordiv(7, i, name="culprit"), [1, 0]),
        (lambda i: tf.debugging.check_numerics(1 / i, "oh", name="culprit"), [1, 0]),
    ],
)
def test_an_error_names_the_node_and_the_next_call_works(sw, fn, bad):
    traced, good = tf.function(fn, [tf.TensorSpec([None], tf.int32)]), tf.constant([1, 1])
    for _ in range(2):
        with pytest.raises(tf.errors.InvalidArgumentError, match="culprit"):
            traced(tf.constant(bad))
        assert_allclose(traced(good), fn(good))
    assert observe.run(traced, good).left == set()


def asserted(i):
    with tf.control_dependencies([tf.Assert(i[0] < 5, ["culprit", i])]):
        return tf.identity(i)


@pytest.mark.parametrize(
    ("make_sizes", "bad"),
    [
        (lambda i: tf.gather([4, 3, 2], i, name="culprit"), [1, 7]),
        (lambda i: tf.math.floordiv([3, 4], i, name="culprit"), [1, 0]),
        (lambda i: tf.truncatemod([7, 4], i * 2 + [2, 3], name="culprit"), [-1, 1]),
        (asserted, [7, 1]),
    ],
)
def test_a_bad_value_is_named_before_the_shape_that_it_spoils(sw, make_sizes, bad):
    def fn(x, i):
        return tf.reshape(x, make_sizes(i)) * 2.0

    x, bad = tf.ones(12), tf.constant(bad)
    with pytest.raises(tf.errors.OpError) as eager:
        fn(x, bad)
    with pytest.raises(eager.type, match="culprit"):
        tf.function(fn)(x, bad)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot reshape"):
        tf.function(fn)(x, tf.constant([2, 2]))


def test_a_negative_number_of_ragged_rows_raises_where_eager_crashes(sw):
    @tf.function
    def pad(rows, ids, values):
        return tf.raw_ops.RaggedTensorToTensor(
            shape=[3, -1],
            values=values,
            default_value=0.0,
            row_partition_tensors=[rows, ids],
            row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        )

    with pytest.raises(tf.errors.InvalidArgumentError, match="must not be negative, but is -1"):
        pad(tf.constant(-1), tf.range(3), tf.ones(3))


def test_an_error_leads_to_the_users_source(sw):
    def lookup(i):
        return tf.gather([1.0, 2.0], i, name="culprit")

    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"(?s)node culprit defined.*in lookup"
    ):
        tf.function(lookup)(tf.constant(2))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        i = tf.compat.v1.placeholder(tf.int32, [])
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            session.run(lookup(i) * 2.0, {i: 2})
    assert caught.value.op.name == "culprit"


def test_a_cluster_that_fails_writes_nothing(sw):
    total = tf.Variable(0)

    @tf.function
    def add(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x > 0, data=[x])]):
            total.assign_add(1)

    assert observe.run(add, tf.constant(1)).left == set()
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        add(tf.constant(-1))
    assert total.numpy() == 1


@pytest.mark.parametrize("size", [3, 30_000])
def test_a_delta_is_not_broadcast(sw, size):
    v = tf.Variable(tf.ones(size))
    fn = tf.function(lambda x: v.assign_sub(x * tf.reduce_mean(v)), [tf.TensorSpec([None])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="AssignSubVariableOp"):
        fn(tf.ones(1))
    assert_allclose(v, 1.0)


@pytest.mark.parametrize("write", ["assign", "assign_add", "assign_sub"])
@pytest.mark.parametrize("make", [lambda x: x, lambda x: x * 2.0], ids=["given", "computed"])
def test_a_wrong_shape_raises_even_if_it_is_overwritten(sw, write, make):
    v = tf.Variable(tf.ones(3))

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def fn(x):
        getattr(v, write)(make(x), name="culprit")
        v.assign(tf.fill([3], tf.reduce_sum(x)))

    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit"):
        fn(tf.ones(2))
    assert_allclose(v, 1.0)
    assert observe.run(fn, tf.ones(3)).left == set()
    assert_allclose(v, 3.0)


@pytest.mark.parametrize("use", [tf.identity, tf.reduce_max], ids=["kept", "fused away"])
@pytest.mark.parametrize(
    "make",
    [
        lambda x, n: tf.fill([n, n, n], x[0], name="culprit"),
        lambda x, n: tf.broadcast_to(x[0], [n, n, n], name="culprit"),
        lambda x, n: tf.tile(x[:1, None, None], [n, n, n], name="culprit"),
    ],
    ids=["Fill", "BroadcastTo", "Tile"],
)
def test_an_absurd_size_raises_as_in_tensorflow(sw, make, use):
    fn, x = tf.function(lambda x, n: use(make(x, n))), tf.ones(2)
    for n, error in ((10**6, "ResourceExhaustedError"), (2**31 - 1, "InvalidArgumentError")):
        with pytest.raises(getattr(tf.errors, error), match="culprit"):
            fn(x, tf.constant(n))
        assert_allclose(fn(x, tf.constant(2)), 1.0)


def test_tensorflow_runs_what_cannot_compile_with_one_warning(sw):
    sw.enable(min_nodes=1)
    fn, x = tf.function(lambda x: tf.exp(tf.abs(x)), [ANY]), -tf.ones(TOO_DEEP)
    before = sw.stats()
    with pytest.warns(sw.SpotweldWarning, match="rank 14") as caught:
        results = [fn(x), fn(x), fn(-tf.ones(3))]
    assert len(caught) == 1
    assert_allclose([tf.reshape(y, [3]) for y in results], np.e, rtol=1e-6)
    assert [sw.stats()[n] - before[n] for n in ("fallback_runs", "runs")] == [2, 1]


def test_strict_raises_instead(sw):
    with pytest.raises(tf.errors.UnimplementedError, match="rank 14"):
        tf.function(tf.exp, [ANY])(tf.ones(TOO_DEEP))


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
def test_a_fall_back_updates_variables_and_keeps_checks(sw):
    sw.enable(min_nodes=1)
    w, momentum, steps = tf.Variable([1.0, 2.0, 3.0]), tf.Variable(tf.zeros(3)), tf.Variable(0)

    @tf.function(input_signature=[ANY])
    def step(x):
        gradient = tf.reshape(x, [3])
        tf.raw_ops.Assert(condition=gradient[0] > 0, data=[gradient])
        tf.raw_ops.ResourceApplyMomentum(
            var=w.handle, accum=momentum.handle, lr=0.5, grad=gradient, momentum=0.5
        )
        return steps.assign_add(1)

    x, before = tf.ones(TOO_DEEP), sw.stats()["fallback_runs"]
    assert [step(x).numpy() for _ in range(2)] == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        step(-x)
    assert sw.stats()["fallback_runs"] - before == 3
    assert_allclose(w, [-0.25, 0.75, 1.75])
    assert_allclose(momentum, 1.5)


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
def test_a_fall_back_checks_what_is_overwritten(sw):
    sw.enable(min_nodes=1)
    v = tf.Variable(tf.ones(2))

    @tf.function(input_signature=[ANY])
    def fn(x):
        v.assign(tf.reshape(x, [-1]), name="culprit")
        v.assign(tf.fill([2], tf.reduce_sum(x)))

    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit"):
        fn(tf.ones(TOO_DEEP))
    fn(tf.ones([*TOO_DEEP[:-1], 2]))
    assert_allclose(v, 2.0)
