"""Whole loops, branches and calls inside clusters, and what keeps one out."""

import random
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose
from tensorflow.python.eager import context

import observe

v1 = tf.compat.v1
X = tf.constant([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
TOO_DEEP = [1] * 13 + [3]  # The engine refuses this rank, so TensorFlow runs the cluster.


def foreign(x):
    """The same values, through ops that the engine lacks."""
    return tf.ensure_shape(tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype), x.shape)


def same(got, want):
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def check(fn, *calls, variables=()):
    """Compares results and variables with eager's. Returns the first call's run."""
    traced, start = tf.function(fn, autograph=False), [v.numpy() for v in variables]

    def outcome(call, args):
        for v, value in zip(variables, start):
            v.assign(value)
        return call(*args), [v.numpy() for v in variables]

    calls = [[tf.convert_to_tensor(a) for a in args] for args in calls]
    run = observe.run(traced, *calls[0])
    for args in calls:
        same(outcome(traced, args), outcome(fn, args))
    return run


def repeat(n, step, x):
    return tf.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, step(i, h)), (0, x))[1]


def with_gradient(fn):
    def both(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x, *rest)
            loss = tf.reduce_sum(y * y)
        return y, tape.gradient(loss, x)

    return both


def loop(x, n):
    return repeat(n, lambda _, h: tf.tanh(h * x) + 0.5, x)


def branch(x, n):
    return tf.cond(n > 1, lambda: tf.tanh(x) * x, lambda: tf.exp(x))


def branches_on_one_predicate(x, n):
    big = n > 1
    y = tf.cond(big, lambda: tf.sin(x), lambda: x * 2.0)
    return tf.cond(big, lambda: tf.sin(x) * y, lambda: y + x)


def case(x, n):
    return tf.switch_case(n, [lambda: x * x, lambda: tf.tanh(x), lambda: tf.sin(x) + 1.0])


def branch_in_loop(x, n):
    return repeat(n, lambda i, h: tf.tanh(branch(h, i) + x), x)


def loop_in_branch(x, n):
    return tf.cond(n > 0, lambda: loop(x, n), lambda: x * 3.0)


def loop_in_loop(x, n):
    return repeat(n, lambda i, h: loop(h, i), x)


def scan(x, n):
    return tf.scan(lambda h, row: tf.tanh(h + row) * tf.cast(n, tf.float32), x)


FORMS = [loop, branch, branches_on_one_predicate, case, branch_in_loop, loop_in_branch, scan]


@pytest.mark.parametrize("form", [*FORMS, loop_in_loop])
def test_control_flow_and_its_gradient_are_one_cluster(sw, form):
    run = check(with_gradient(form), (X, 3), (X, 0), (X, 1))
    assert (run.clusters, run.left) == (1, set())


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
@pytest.mark.parametrize("form", [branches_on_one_predicate, case, branch_in_loop])
def test_tensorflow_can_run_what_was_rebuilt(sw, form):
    sw.enable(min_nodes=1)
    fn = with_gradient(lambda x, n: form(tf.reshape(x, [3]), n))
    traced = tf.function(fn, [tf.TensorSpec(None), tf.TensorSpec([], tf.int32)], autograph=False)
    x, before = tf.reshape(X[0], TOO_DEEP), sw.stats()["fallback_runs"]
    for n in map(tf.constant, (3, 0)):
        same(traced(x, n), fn(x, n))
    assert sw.stats()["fallback_runs"] - before == 2


@pytest.fixture
def v1_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def run_v1(sw, fn):
    """Compares a session's results with eager's. Returns the last run."""
    with tf.Graph().as_default():
        x, n = v1.placeholder(tf.float32, X.shape), v1.placeholder(tf.int32, [])
        with v1.Session(config=sw.config_proto(min_nodes=1, strict=True)) as session:
            y = fn(x, n)
            runs = [observe.run_session(session, y, {x: X.numpy(), n: i}) for i in (0, 3)]
    for run, i in zip(runs, (0, 3)):
        same(run.result, fn(X, tf.constant(i)))
    return runs[-1]


def v1_gradient(form):
    def both(x, n):
        if tf.executing_eagerly():
            return with_gradient(form)(x, n)
        y = form(x, n)  # A session might feed a node that is both fetched and read.
        return tf.identity(y), tf.gradients(tf.reduce_sum(y * y), x, gate_gradients=True)[0]

    return both


@pytest.mark.usefixtures("v1_control_flow")
@pytest.mark.parametrize("form", [loop, branch, branch_in_loop, loop_in_branch, loop_in_loop])
def test_v1_control_flow(sw, form):
    assert not run_v1(sw, form).left
    left = run_v1(sw, v1_gradient(form)).left
    assert ("StackV2" in left) if form is loop_in_branch else not left  # Its stacks start in one.


def test_an_op_that_the_engine_lacks_leaves_only_the_loop_around_it(sw):
    run = check(lambda x, n: repeat(n, lambda i, h: foreign(loop(h, i)), x), (X, 3), (X, 0))
    assert run.ops["LoopCond"] == 1
    assert "Tanh" not in run.left


def test_lists_never_cross_a_boundary(sw):
    def fn(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x, n)
        return tape.gradient(y, x, foreign(y))

    run = check(fn, (X, 3), (X, 0))
    assert run.ops["LoopCond"] == 2
    assert not run.left & {"Tanh", "TanhGrad"}


@pytest.mark.parametrize("is_seed", [False, True])
def test_a_loop_waits_for_what_its_gradient_waits_for(sw, is_seed):
    def fn(x, n):
        late = foreign(tf.sin(x))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x, n)
        slope = tape.gradient(y, x, late if is_seed else None)
        return y, slope * late

    assert not check(fn, (X, 3), (X, 0)).ops["LoopCond"]


@pytest.mark.parametrize("first_must_stay", [False, True])
def test_a_loop_waits_for_another_that_waits(sw, first_must_stay):
    def with_slope(x, n, make_seed):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loop(x, n)
        return y, tape.gradient(y, x, make_seed(y))

    def fn(x, n):
        first, slope = with_slope(x, n, lambda y: foreign(y if first_must_stay else tf.sin(x)))
        return slope, *with_slope(x * 0.5, n, lambda _: first)

    assert check(fn, (X, 3), (X, 0)).ops["LoopCond"] == 2 * first_must_stay


def test_a_list_that_is_returned_stays_in_tensorflow(sw):
    fn = tf.function(lambda x: tf.TensorArray(tf.float32, 2).unstack(x * 2.0).flow)
    rows = tf.raw_ops.TensorListStack(
        input_handle=fn(X), element_shape=-1, element_dtype=tf.float32
    )
    same(rows, X * 2.0)


def test_a_loop_reads_what_was_written_before_it(sw):
    w = tf.Variable(X)

    def fn(x, n):
        w.assign(foreign(x) * 3.0)
        y = repeat(n, lambda _, h: tf.tanh(h * w), x)
        w.assign(x)
        return y

    assert "LoopCond" not in check(fn, (X * 0.5, 2), (X, 0), variables=[w]).left


def test_a_loop_carries_the_variables_that_it_writes(sw):
    state, count = tf.Variable(X), tf.Variable(5)

    def step(i, h):
        state.assign(tf.tanh(state + h))
        tf.cond(i % 2 == 0, lambda: count.assign_add(i), lambda: count.assign_sub(1))
        return h + state * tf.cast(count, tf.float32)

    run = check(lambda x, n: repeat(n, step, x), (X, 5), (X, 0), variables=[state, count])
    assert not run.left
    assert (run.ops["AssignAddVariableOp"], run.ops["AssignVariableOp"]) == (1, 1)


def test_a_sum_of_floats_keeps_its_order(sw):
    total = tf.Variable(2.0**24)
    check(lambda n: repeat(n, lambda *_: total.assign_add(1.0), 0.0), (8,), variables=[total])
    assert total.numpy() == 2.0**24


def test_loops_on_several_threads_lose_no_count(sw):
    count = tf.Variable(0)
    fn = tf.function(lambda n: repeat(n, lambda *_: count.assign_add(1), 0), autograph=False)
    assert not observe.run(fn, tf.constant(0)).left

    def work():
        for _ in range(50):
            fn(tf.constant(20))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert count.numpy() == 4 * 50 * 20


def test_a_loop_that_polls_a_variable_is_left(sw):
    limit = tf.Variable(3)

    def fn(x):
        return tf.while_loop(lambda i, _: i < limit, lambda i, h: (i + 1, h * h), (0, x))[1]

    assert "LoopCond" in check(fn, (X,)).left


def test_an_assertion_in_a_loop_guards_a_write(sw):
    total = tf.Variable(tf.zeros_like(X))

    def step(_, h):
        tf.debugging.Assert(tf.reduce_max(h) < 10.0, [h])
        return h * 2.0

    fn = tf.function(lambda n: total.assign_add(repeat(n, step, X)), autograph=False)
    assert not observe.run(fn, tf.constant(2)).left
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        fn(tf.constant(5))
    same(total, X * 4.0)


def random_block(rng, variables, values, flags, depth):
    """Integer statements with much control flow, some of it on shared predicates."""
    values, flags = list(values), list(flags)
    for _ in range(rng.randint(2, 8 - 2 * depth)):
        a, b, (counter, state) = rng.choice(values), rng.choice(values), variables
        kind, seeds = rng.randrange(13 if depth < 2 else 7), (rng.random(), rng.random())

        def nested(which, *extra, seeds=seeds, known=tuple(values)):
            inner = random.Random(seeds[which])
            return random_block(inner, variables, known + extra, flags, depth + 1)

        if kind < 2:
            values.append(foreign(a) if rng.random() < 0.1 else (a * 3 - b) % 11)
        elif kind < 4:
            values.append(a + (counter if kind == 2 else state))
        elif kind == 4:
            rng.choice([counter.assign_add, counter.assign_sub])(a[0])
        elif kind == 5:
            (state.assign if rng.random() < 0.3 else state.assign_add)(a)
        elif kind == 6:
            flags.append(a[0] % 2 == 0)
        elif kind < 10:
            values.append(tf.cond(rng.choice(flags), lambda: nested(0), lambda: nested(1)))
        else:
            values.append(repeat(b[1] % 3, lambda _, h: nested(0, h), a))
    return values[-1] + rng.choice(values)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_nest_with_variables(sw, seed):
    variables = [tf.Variable(1), tf.Variable([2, 5, 7])]

    def fn(x):
        return random_block(random.Random(seed), variables, [x], [x[0] > 1], 0)

    check(fn, *[([n, n + 1, 4],) for n in range(4)], variables=variables)


def test_an_excluded_op_is_not_taken_inside_a_loop(sw):
    sw.enable(min_nodes=1, exclude_ops="Tanh")
    assert "Tanh" in check(loop, (X, 2)).left


def test_a_loop_that_is_not_lowered(sw, monkeypatch):
    from tensorflow.python.ops import control_flow_util_v2

    monkeypatch.setattr(control_flow_util_v2, "_DISABLE_LOWER_USING_SWITCH_MERGE", True)
    w = tf.Variable(X)
    assert not check(lambda x, n: repeat(n, lambda i, h: branch(h * w, i), x), (X, 3), (X, 0)).left


def test_the_loops_of_the_ctc_loss(sw):
    def loss(logits):
        return keras.losses.CTC()(tf.constant([[1, 2, 0], [2, 2, 1]]), logits)

    logits = np.random.default_rng(0).standard_normal((2, 6, 4), np.float32)
    assert "While" not in check(with_gradient(loss), (logits,)).left


def test_an_xla_function_of_the_user_is_left(sw):
    inner = tf.function(lambda x: tf.tanh(x) + 1.0, jit_compile=True)
    assert check(lambda x: inner(x * 2.0), (X,)).left == {"PartitionedCall"}


def training(layer):
    def step(x):
        with tf.GradientTape() as tape:
            y = layer(x)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tape.gradient(loss, layer.trainable_weights)

    return step


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_recurrent_layers_leave_nothing(sw, k):
    layers = k.layers
    both_ways = layers.Bidirectional(layers.LSTM(4, return_sequences=True))
    model = k.Sequential([k.Input((None, 3)), layers.Masking(), both_ways, layers.GRU(5)])
    x = np.random.default_rng(0).standard_normal((2, 4, 3), np.float32)
    x[0, 2:] = 0
    run = check(training(model), (x,))
    assert (run.clusters, run.left) == (1, set())


def test_tf_keras_is_as_it_was_after_disabling(sw):
    layer = tf_keras.layers.LSTM(2)

    def calls():
        graph = tf.function(layer).get_concrete_function(tf.TensorSpec([1, 2, 3])).graph
        return any("api_implements" in f.attr for f in graph.as_graph_def().library.function)

    assert not calls()
    sw.disable()
    assert calls()


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_tf_keras_drops_other_inputs_in_each_step(sw, kind):
    def outcome():
        tf_keras.utils.set_random_seed(1)
        layer = getattr(tf_keras.layers, kind)(4, dropout=0.5)
        layer.build(x.shape)
        return observe.run(tf.function(lambda x: layer(x, training=True), autograph=False), x)

    x = np.random.default_rng(0).standard_normal((2, 4, 3), np.float32)
    run = outcome()
    assert (run.clusters, run.left) == (1, set())
    sw.disable()
    same(run.result, outcome().result)
    tf.random.set_seed(None)


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_grouped_convolution_leaves_no_call(sw, k):
    x = np.random.default_rng(0).standard_normal((2, 5, 5, 4), np.float32)
    layer = k.layers.Conv2D(6, 3, groups=2, padding="same")
    layer.build(x.shape)
    step = training(layer)
    run = observe.run(tf.function(step), x)
    assert (run.clusters, run.left) == (1, set())
    sw.disable()
    same(run.result, tf.function(step)(x))


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
def test_the_float16_mean_is_wide_even_in_a_fall_back(sw):
    sw.enable(min_nodes=1)
    mean = tf.function(
        lambda x: keras.ops.mean(tf.reshape(x, [-1])), [tf.TensorSpec(None, tf.float16)]
    )
    before = sw.stats()["fallback_runs"]
    run = observe.run(mean, tf.ones(70_000, tf.float16))
    assert (run.result.numpy(), run.left) == (1.0, set())
    assert mean(tf.ones([1] * 13 + [70_000], tf.float16)).numpy() == 1.0
    assert sw.stats()["fallback_runs"] - before == 1


def test_a_loop_is_taken_although_grappler_prunes_nothing(sw):
    @tf.function
    def fn(x):
        return tf.while_loop(lambda i, *_: i < 3, lambda i, y: (i + 1, tf.tanh(y) + x), (0, x))[1]

    passes = ("dependency_optimization", "loop_optimization", "function_optimization")
    tf.config.optimizer.set_experimental_options(
        {"disable_model_pruning": True, **dict.fromkeys(passes, False)}
    )
    try:
        run = observe.run(fn, X)
    finally:
        context.context()._optimizer_experimental_options.clear()
        tf.config.optimizer.set_experimental_options({})
    same(run.result, fn.python_function(X))
    assert run.left == set()
