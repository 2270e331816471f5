"""v1 sessions, and graphs that are saved or frozen."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.ops import data_flow_ops

import observe

v1 = tf.compat.v1
rng = np.random.default_rng(0)
X, W = rng.standard_normal((16, 8), np.float32), rng.standard_normal((8, 8), np.float32)


@pytest.fixture
def session(sw):
    with tf.Graph().as_default(), v1.Session(config=sw.config_proto(min_nodes=1, strict=True)) as s:
        yield s


@pytest.mark.parametrize("use_resource", [False, True], ids=["ref", "resource"])
@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: v1.train.GradientDescentOptimizer(0.1),
        lambda: v1.train.MomentumOptimizer(0.1, 0.9),
        lambda: v1.train.AdamOptimizer(0.01),
        lambda: v1.train.RMSPropOptimizer(0.01),
    ],
    ids=["sgd", "momentum", "adam", "rmsprop"],
)
def test_training(sw, optimizer, use_resource):
    def train():
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [None, 8])
            a, b = (v1.Variable(w, use_resource=use_resource) for w in (W, W.T))
            steps = v1.Variable(0, trainable=False, use_resource=use_resource)
            loss = tf.reduce_mean(tf.square(tf.tanh(x @ a) @ b - x))
            step = optimizer().minimize(loss, global_step=steps)
            session.run(v1.global_variables_initializer())
            runs = [observe.run_session(session, [loss, step], {x: X}) for _ in range(4)]
            return runs[0], [run.result[0] for run in runs], session.run([a, b]), session.run(steps)

    run, *got = train()
    assert run.clusters == 1
    assert run.left <= {"AssignAdd"}
    sw.disable()
    for ours, theirs in zip(got, train()[1:]):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_ref_is_read_after_the_update_that_it_follows(session):
    v = v1.Variable([1.0, 2.0], use_resource=False)
    update = tf.raw_ops.ApplyGradientDescent(var=v, alpha=0.5, delta=v * 2.0 + 2.0)
    with tf.control_dependencies([update.op]):
        after = v * 10.0
    session.run(v.initializer)
    assert_array_equal(session.run(after), [-10.0, -10.0])


def test_a_ref_weight_is_never_kept(session):
    w = v1.Variable(tf.ones([128, 128]), use_resource=False)
    y, same = tf.ones([16, 128]) @ w, tf.reshape(w, [-1])
    bump = v1.scatter_nd_add(w, [[77, 5]], [1.0])
    session.run(w.initializer)
    held = [session.run([y, same]) for _ in range(5)][-1][1]
    session.run(bump.op)
    assert (session.run([y, same])[0][0, 5], held.max()) == (129.0, 1.0)


def test_a_weight_that_is_fed_again_from_the_same_array(session):
    memory = np.ones(128 * 128 + 16, np.float32)
    array = memory[-memory.ctypes.data % 64 // 4 :][: 128 * 128].reshape(128, 128)
    w, value = tf.Variable(tf.zeros([128, 128])), v1.placeholder(tf.float32, [128, 128])
    load, y = w.assign(value, read_value=False), tf.ones([16, 128]) @ w
    for fill in (1.0, 2.0):
        array[:] = fill
        session.run(load, {value: array})
        assert [session.run(y)[0, 0] for _ in range(4)] == [128 * fill] * 4


def test_any_node_can_be_fed_or_fetched(session):
    x, y = v1.placeholder(tf.float32, [None]), v1.placeholder(tf.float32, [None])
    two = tf.constant(2.0)
    middle = tf.square(x + 1.0) * two
    first, second = tf.split(middle + y, 2)
    end = first - second * two
    ones = np.ones(2, np.float32)
    assert session.run(end, {x: ones, y: [1, 0]}) == [-7]
    assert session.run(end, {middle: ones, y: [1, 0]}) == [0]  # Without x.
    assert session.run(end, {x: ones, y: [1, 0], two: 1.0}) == [1]
    assert session.run([end, second], {x: ones, y: [1, 0], first: [0]}) == [[-16], [8]]
    assert session.run([end, middle.op], {x: ones, middle: ones, y: [1, 0]})[0] == [0]
    assert_array_equal(session.run([end, middle], {x: ones, y: [1, 0]})[1], [8, 8])


def test_fetch_sets_do_not_share_a_kernel(session):
    v = tf.Variable(tf.ones(20_000))
    update = v.assign_add(v * 2.0, read_value=False)
    with tf.control_dependencies([update]):
        total = tf.reduce_max(v)
    session.run(v.initializer)
    assert (session.run(update), session.run(total)) == (None, 9.0)
    assert session.run(total, {update.inputs[1]: np.ones(20_000)}) == 10.0


def test_v1_control_flow(session):
    v1.disable_control_flow_v2()
    try:
        n, w = v1.placeholder(tf.int32, []), v1.Variable(0.5, use_resource=False)

        def body(i, h):
            return i + 1, tf.cond(i < 2, lambda: h * w + 1.0, lambda: h * h)

        _, h = tf.while_loop(lambda i, _: i < n, body, (0, w * 4.0))
        (gradient,) = tf.gradients(h, w)
    finally:
        v1.enable_control_flow_v2()
    session.run(w.initializer)
    run = observe.run_session(session, [h, gradient], {n: 3})
    assert (run.result, "Mul" in run.left) == ([4.0, 16.0], False)
    assert session.run([h, gradient], {n: 0}) == [2.0, 4.0]


def test_a_session_with_its_own_config_is_served_until_disabled(sw):
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto()) as session:
        x = v1.placeholder(tf.float32, [None, 8])
        y = tf.nn.relu(tf.nn.bias_add(x @ W, W[0]))
        run = observe.run_session(session, y, {x: X})
        assert (run.clusters, run.left) == (1, set())
        assert_allclose(run.result, np.maximum(X @ W + W[0], 0), atol=1e-5)
        sw.disable()
        assert observe.run_session(session, y * 2.0, {x: X}).clusters == 0


class Model(tf.Module):
    def __init__(self):
        self.w = tf.Variable(W)
        self.inner = tf.function(lambda x: tf.tanh(x @ self.w))

    @tf.function(input_signature=[tf.TensorSpec([None, 8])])
    def __call__(self, x):
        with tf.device("/job:localhost/replica:0/task:0/device:CPU:0"):
            return self.inner(x) * 2.0


def test_a_saved_model_holds_no_trace_and_runs_when_loaded(sw, tmp_path):
    model = Model()
    model(X)
    tf.saved_model.save(model, str(tmp_path))
    saved = (tmp_path / "saved_model.pb").read_bytes()
    overlay = sw.config_proto(v1.ConfigProto(), min_nodes=1, strict=True).SerializeToString()
    assert b"potweld" not in saved
    assert overlay not in saved

    loaded = tf.saved_model.load(str(tmp_path))
    for call in (loaded, loaded.signatures["serving_default"]):
        run = observe.run(call, tf.constant(X))
        assert (run.clusters, run.left) == (1, set())
        assert_allclose(tf.nest.flatten(run.result)[0], np.tanh(X @ W) * 2, atol=1e-5)


def test_a_frozen_graph_holds_no_cluster(sw):
    with tf.Graph().as_default() as graph, tf.device("/job:localhost/replica:0/task:0/cpu:0"):
        tf.tanh(v1.placeholder(tf.float32, [None, 8], name="x") @ W * 2.0, name="y")
    placed = v1.wrap_function(lambda: v1.import_graph_def(graph.as_graph_def(), name=""), [])
    model = Model()
    for function in (model.__call__.get_concrete_function(), placed.prune("x:0", "y:0")):
        frozen = convert_to_constants.convert_variables_to_constants_v2(function)
        assert b"potweld" not in frozen.graph.as_graph_def().SerializeToString()
    assert observe.run(frozen, tf.constant(X)).clusters == 1


def test_xla_still_compiles_in_a_session(session):
    @tf.function(jit_compile=True)
    def compiled(x):
        with tf.device("/CPU:0"):
            return tf.tanh(x @ W) * 2.0 + 1.0

    x = v1.placeholder(tf.float32, [16, 8])
    assert_allclose(session.run(compiled(x) - 1.0, {x: X}), np.tanh(X @ W) * 2, atol=1e-5)


@pytest.mark.parametrize("kind", ["queue", "staging area"])
def test_what_waits_for_room_does_not_hold_up_what_makes_room(sw, kind):
    config = v1.ConfigProto(operation_timeout_in_ms=60_000, inter_op_parallelism_threads=4)
    with (
        tf.Graph().as_default(),
        v1.Session(config=sw.config_proto(config, min_nodes=1)) as session,
    ):
        if kind == "queue":
            queue = tf.queue.FIFOQueue(1, tf.float32, [[]])
            put, get = queue.enqueue, queue.dequeue
        else:
            area = data_flow_ops.StagingArea([tf.float32], [[]], capacity=1)
            put, get = lambda x: area.put([x]), lambda: area.get()[0]
        x = v1.placeholder(tf.float32, [])
        session.run(put(tf.constant(5.0)))
        early = x * 2.0
        with tf.control_dependencies([early]):
            taken = get()
        with tf.control_dependencies([put(x)]):
            late = x * 3.0
        run = observe.run_session(session, [early, taken, late], {x: 1})
    assert (run.result, run.clusters) == ([2, 5, 3], 2)
