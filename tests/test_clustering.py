"""Which nodes end up together: cycles, the cost rule, branches, loops, and random programs."""

import random

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import observe


def foreign(x):
    """The same values, through ops that the engine lacks."""
    return tf.ensure_shape(tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype), x.shape)


def check(fn, *args):
    run = observe.run(tf.function(fn), *args)
    for got, want in zip(tf.nest.flatten(run.result), tf.nest.flatten(fn(*args))):
        assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    return run


def test_a_path_through_tensorflow_splits_a_cluster(sw):
    def fn(x):
        y = tf.exp(x)
        return y * foreign(y + 1.0)

    assert check(fn, tf.range(5.0)).clusters == 2


def test_unrelated_work_shares_a_cluster(sw):
    assert check(lambda x, y: (tf.exp(x), tf.sin(foreign(y))), tf.ones(3), tf.ones(4)).clusters == 1


def test_cheap_nodes_go_to_the_cluster_that_reads_them(sw):
    v = tf.Variable(tf.ones(5))
    run = check(lambda x: foreign(tf.exp(x)) * tf.cos(v), tf.range(5.0))
    holds = [{node.op for node in body.node} for body in run.bodies()]
    assert [{"Cos", "Mul"} <= ops for ops in holds if "Exp" not in ops] == [True]


def test_other_types_stay_in_tensorflow(sw):
    run = check(lambda x: tf.abs(tf.exp(tf.complex(x, x * 2.0))) + 1.0, tf.range(3.0))
    assert run.left == {"Complex", "Exp", "ComplexAbs"}


def test_an_unchanged_value_goes_around_the_cluster(sw):
    v = tf.Variable(tf.ones(5))
    run = check(lambda x: (x, v.read_value(), x * v), tf.range(5.0))
    assert [sum(node.op == "_Retval" for node in body.node) for body in run.bodies()] == [1]


def test_inputs_declare_their_static_shapes(sw):
    w = tf.Variable(tf.ones([3, 2]))
    spec = tf.TensorSpec([None, 3])
    eye = tf.eye(4)
    fn = tf.function(lambda x: x @ w + tf.reduce_sum(tf.linalg.inv(eye)), [spec])
    shapes = {
        tuple(dim.size for dim in node.attr["_output_shapes"].list.shape[0].dim)
        for body in observe.run(fn, tf.ones([5, 3])).bodies()
        for node in body.node
        if node.op == "_Arg"
    }
    assert shapes == {(-1, 3), (3, 2), (4, 4)}


@pytest.mark.parametrize(
    ("fn", "shape", "clusters"),
    [
        (lambda x: x @ x, [4, 4], 1),
        (lambda x: tf.tanh(x * 2.0), [64, 64], 1),
        (lambda x: tf.tanh(x * 2.0), [], 0),
        (tf.tanh, [64, 64], 0),
        (lambda x: tf.math.polyval([float(i) for i in range(1, 12)], x), [], 1),
    ],
)
def test_the_cost_rule(sw, fn, shape, clusters):
    sw.enable(strict=True)
    assert check(fn, tf.fill(shape, 0.5)).clusters == clusters


def opaque(x):
    return tf.math.real(tf.complex(x, x))


@pytest.mark.parametrize(
    ("islands", "shape", "step", "clusters"),
    [
        (2, [None, 8], lambda x: x * 0.9 + 0.1, 2),
        (3, [None, 8], lambda x: x * 0.9 + 0.1, 0),
        (3, [None, 256], lambda x: x * 0.9 + 0.1, 3),
        (3, [None, 8], lambda x: tf.tanh(x * 0.9 + 0.1) * x, 3),
    ],
)
def test_among_many_a_cluster_must_be_likely_to_pay(sw, islands, shape, step, clusters):
    def fn(x):
        for _ in range(islands):
            x = opaque(step(x))
        return x

    sw.enable(strict=True)
    x = tf.ones([2, shape[1]])
    seen = observe.run(tf.function(fn, input_signature=[tf.TensorSpec(shape)]), x)
    assert_allclose(seen.result, fn(x), 1e-5)
    assert seen.clusters == clusters


def test_constant_work_that_ends_in_tensorflow_is_all_left_for_it_to_fold(sw):
    def fn(x):
        grid = tf.linspace(0.0, 1.0, 64)
        return x @ tf.linalg.inv(tf.exp(-tf.square(grid[:, None] - grid)) + tf.eye(64))

    sw.enable(strict=True)
    x = tf.eye(2, 64)
    seen = observe.run(tf.function(fn), x)
    assert_array_equal(seen.result, fn(x))
    assert [{node.op for node in body.node} for body in seen.bodies()] == [
        {"_Arg", "MatMul", "_Retval"}
    ]


@pytest.mark.parametrize("dtype", [tf.complex64, tf.complex128, tf.float32])
def test_what_stays_in_tensorflow_is_simplified(sw, dtype):
    def fn(z):
        turned = tf.transpose(z, [1, 2, 0])
        return z**2, z**3, tf.transpose(turned, [2, 0, 1]), tf.transpose(turned, [1, 2, 0])

    sw.enable(min_nodes=100)
    z = tf.cast(tf.reshape(tf.complex(tf.range(24.0) - 5, tf.range(24.0) % 5), [2, 3, 4]), dtype)
    seen = observe.run(tf.function(fn), z)
    for got, want in zip(seen.result, fn(z)):
        assert_allclose(got, want, 1e-5)
    assert [seen.ops[op] for op in ("Square", "Pow", "Transpose")] == [1, 1, 2]


def test_an_input_pipeline_is_left_alone(sw):
    sw.enable(strict=True)
    runs = sw.stats()["runs"]
    x, y = np.arange(9999.0), np.arange(9999.0) + 1.0
    indices = tf.data.Dataset.range(6).batch(2).map(lambda i: i * 2 + 1)
    data = indices.map(lambda i: (tf.gather(x, i), tf.gather(y, i))).unbatch()
    assert_array_equal(list(data.as_numpy_iterator()), np.arange(1, 13).reshape(6, 2))
    assert sw.stats()["runs"] == runs


def test_only_the_chosen_branch_runs(sw):
    taken, skipped = tf.Variable(0), tf.Variable(0)

    @tf.function
    def fn(n):
        half = n * 0 + 12
        if n != 0:
            taken.assign_add(1)
            result = half // n
        else:
            skipped.assign_add(1)
            result = half
        return result + 1

    assert observe.run(fn, tf.constant(4)).left <= {"Switch", "Merge"}
    assert [fn(tf.constant(n)).numpy() for n in (0, 3, 0)] == [13, 5, 13]
    assert (taken.numpy(), skipped.numpy()) == (2, 2)


def test_a_switch_of_many_ways(sw):
    def fn(i, x):
        return tf.switch_case(i + 1, [lambda: x * 2.0, lambda: x, lambda: tf.exp(x)]) + tf.sin(x)

    sw.enable(min_nodes=1, strict=True, exclude_ops="Merge")  # So that the branch is not rebuilt.
    for i in (-1, 0, 1):
        assert check(fn, tf.constant(i), tf.range(3.0)).clusters == 4


def test_no_cluster_spans_a_loop(sw):
    """The count reaches the loop's result only through a back edge."""

    def fn(x, n):
        def body(i, h, step):
            return i + 1, h + step, step * 0.5

        step = tf.exp(x)
        return tf.while_loop(lambda i, *_: i < n, body, (0, x, step))[1] * step

    sw.enable(min_nodes=1, strict=True, exclude_ops="LoopCond")
    for n in (0, 3):
        check(fn, tf.range(3.0), tf.constant(n))


def test_a_loop_and_its_gradient(sw):
    w = tf.Variable(tf.eye(4) * 0.5)

    def fn(x, n):
        with tf.GradientTape() as tape:
            _, h = tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, x))
            loss = tf.reduce_sum(h * h)
        return loss, tape.gradient(loss, w)

    assert not check(fn, tf.ones([2, 4]), tf.constant(3)).left & {"MatMul", "Tanh", "TanhGrad"}


def test_two_critical_sections_do_not_wait_for_each_other(sw):
    with tf.Graph().as_default():
        v, section = tf.Variable(1.0), tf.CriticalSection()
        steps = [section.execute(lambda: v.assign(v * 2.0 + 1.0)) for _ in range(3)]
        config = sw.config_proto(
            tf.compat.v1.ConfigProto(operation_timeout_in_ms=60_000), min_nodes=1
        )
        with tf.compat.v1.Session(config=config) as session:
            session.run(v.initializer)
            assert sorted(session.run(steps)) == [3.0, 7.0, 15.0]


def random_block(rng, variables, values, depth):
    """Emits random integer statements, which mix clusters, TensorFlow's ops and control flow."""
    values = list(values)
    for _ in range(rng.randint(2, 12 - 4 * depth)):
        a, b, v = rng.choice(values), rng.choice(values), rng.choice(variables)
        kind, seeds = rng.randrange(13 if depth < 2 else 10), (rng.random(), rng.random())

        def nested(which, *extra, seeds=seeds, known=tuple(values)):
            return random_block(random.Random(seeds[which]), variables, known + extra, depth + 1)

        if kind < 2:
            values.append(a * 3 - b)
        elif kind == 2:
            values.append(foreign(a))
        elif kind < 5:
            values.append(v.read_value())
        elif kind < 8:
            (v.assign, v.assign_add, v.assign_sub)[kind - 5](a)
        elif kind == 8:
            v.scatter_add(tf.IndexedSlices(a[:1], tf.constant([1])))
        elif kind == 9:
            values.append(tf.identity(a) if rng.random() < 0.5 else tf.constant([1, 2, 3]))
        elif kind == 10:
            values.append(tf.cond(a[0] % 2 == 0, lambda: nested(0), lambda: nested(1)))
        elif kind == 11:
            loop = (lambda i, _, b=b: i < b[1] % 3), (lambda i, x: (i + 1, nested(0, x)))
            values.append(tf.while_loop(*loop, (0, a))[1])
        else:
            values.append(tf.function(lambda x: nested(0, x), autograph=False)(a))
    return values[-1] + rng.choice(values) if rng.random() < 0.7 else rng.choice(values)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_does_what_it_does_in_tensorflow(sw, seed):
    variables = [tf.Variable([0, 0, 0]) for _ in range(3)]
    fn = tf.function(
        lambda x: random_block(random.Random(seed), variables, [x], 0), autograph=False
    )

    def outcome():
        for i, v in enumerate(variables):
            v.assign([i, 5, 7])
        results = [fn(tf.constant([n, n + 1, 4])) for n in range(4)]
        return [t.numpy() for t in results + variables]

    sw.enable(min_nodes=1 + seed % 3, strict=True)
    got = outcome()
    sw.disable()
    assert_array_equal(got, outcome())
