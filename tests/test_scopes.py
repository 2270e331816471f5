"""Which nodes the scopes mark, as the engine sees them."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import observe
import spotweld

pytestmark = pytest.mark.filterwarnings("ignore:.*will not be faster")

v1 = tf.compat.v1
X = np.linspace(0.1, 0.9, 64, dtype=np.float32).reshape(8, 8)


@pytest.fixture
def marks(sw, tmp_path):
    """Makes a call. Returns, for each op, the sorted marks of each of its nodes after import."""

    def find(call, *args):
        folder = tmp_path / f"dumps{len(list(tmp_path.iterdir()))}"
        sw.enable(min_nodes=1, strict=True, dump_dir=folder)
        call(*args)
        found = {}
        for path in folder.rglob("*-imported.ir"):
            for op, tail in re.findall(r'^ *%\d+ = (\w+) .*"(.*)$', path.read_text(), re.M):
                found.setdefault(op, []).append(tail.replace("@", "").strip())
        return {op: sorted(tails) for op, tails in found.items()}

    return find


@pytest.mark.parametrize(
    ("names", "attribute", "value"),
    [
        ("keep_dtype_scope", "_keep_dtype", 1),
        ("recompute_scope npu_recompute_scope", "_recompute", True),
        ("gradients_scope npu_gradients_scope", "_backward", True),
        ("optimizer_scope npu_optimizer_scope", "_optimizer", True),
        ("without_compile_scope without_npu_compile_scope", "_without_npu_compile", True),
        ("disable_autofuse", "_disable_autofuse_scope", True),
    ],
)
def test_a_scope_sets_its_attribute_and_renames_nothing(names, attribute, value):
    for name in names.split():
        with tf.Graph().as_default():
            with pytest.raises(KeyError), getattr(spotweld, name)():
                inside, variable = tf.tanh(1.0, name="inside").op, v1.get_variable("v", [])
                raise KeyError
            outside = tf.tanh(1.0).op
        assert (inside.name, variable.name) == ("inside", "v:0")
        assert repr(inside.get_attr(attribute)) == repr(value)
        assert attribute not in outside.node_def.attr


def test_a_scope_does_nothing_in_eager_mode(marks):
    def call():
        with spotweld.keep_dtype_scope():
            tf.function(tf.tanh)(tf.constant(X))

    assert marks(call)["tanh"] == [""]


def test_marks_nest_and_reach_into_calls_loops_and_branches(marks):
    called = tf.function(tf.tanh)

    @tf.function
    def fn(x, n):
        x = called(x)
        with spotweld.keep_dtype_scope():
            x = called(x)
            with spotweld.disable_autofuse():
                for _ in tf.range(n):
                    x = tf.sin(called(x))
            x = tf.cond(n > 1, lambda: tf.cos(x), lambda: x)
        return tf.exp(called(x))

    found = marks(fn, tf.constant(X), tf.constant(2))
    assert found["tanh"] == ["", "", "keep_dtype", "keep_dtype unfused"]
    assert (found["sin"], found["cos"], found["exp"]) == (
        ["keep_dtype unfused"],
        ["keep_dtype"],
        [""],
    )


def test_each_use_of_the_recompute_scope_is_a_region(marks):
    called = tf.function(tf.sin)

    @tf.function
    def block(x):
        with spotweld.recompute_scope():
            return called(tf.tanh(x))

    @tf.function
    def fn(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = block(block(x))
            with spotweld.recompute_scope():
                y = called(tf.tanh(y))
        return y, tape.gradient(y, x)

    found = marks(fn, tf.constant(X))
    assert len(set(found["tanh"])) == 3
    assert found["sin"] == found["tanh"]
    assert all(re.fullmatch(r"recompute=\d+", text) for text in found["sin"])
    assert found["cos"] == ["backward"] * 3


@tf.custom_gradient
def custom_sin(x):
    return tf.sin(x), lambda dy: dy * tf.cos(x)


def looped_sin(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.sin(y)), (0, x))[1]


def with_tape(forward, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = forward(x)
    return tape.gradient(y, x)


def with_gradients(forward, x):
    return tf.gradients(forward(x), x)


@pytest.mark.parametrize("differentiate", [with_tape, with_gradients])
@pytest.mark.parametrize("kind", ["plain", "called", "custom", "looped"])
@pytest.mark.parametrize("around", [False, True], ids=["inline", "inside_a_call"])
def test_gradients_of_kept_nodes_are_kept(marks, differentiate, kind, around):
    sin = {"plain": tf.sin, "called": tf.function(tf.sin), "custom": custom_sin}.get(
        kind, looped_sin
    )

    def forward(x):
        with spotweld.keep_dtype_scope():
            kept = sin(x)
        with spotweld.disable_autofuse():
            return kept + sin(x)

    forward = tf.function(forward) if around else forward
    found = marks(tf.function(lambda x: differentiate(forward, x)), tf.constant(X))
    assert found["cos"] == ["backward", "keep_dtype backward"]


def test_a_whole_step_is_marked(marks):
    table, weight = tf.Variable(X), tf.Variable(np.ones((8, 1024), np.float32))

    @tf.function
    def step(ids):
        with spotweld.keep_dtype_scope():
            rows = tf.gather(table, ids)
        with tf.GradientTape() as tape:
            y = tf.tanh(rows @ weight)
            loss = tf.reduce_sum(tf.sin(y) * y)
        gradient = tape.gradient(loss, weight)
        with spotweld.gradients_scope():
            gradient = tf.abs(gradient)
        with spotweld.optimizer_scope():
            weight.assign_sub(gradient)

    found = marks(step, tf.constant([1, 2]))
    assert found["abs"] == found["cos"] == ["backward"]
    assert found["neg"] == ["optimizer"]
    assert found["take"] == ["keep_dtype"]


def test_a_kept_update_does_not_keep_the_gradients_that_read_its_variable(marks, sw):
    w = tf.Variable(X)

    @tf.function
    def step(x):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            y = tf.sin(x @ w)
        dx = tape.gradient(y, x)
        with sw.keep_dtype_scope():
            w.assign_sub(tf.abs(dx))

    assert marks(step, tf.constant(X))["matmul"] == ["", "backward"]


def test_a_graph_that_was_marked_elsewhere_is_honoured(marks, sw):
    with tf.Graph().as_default() as graph:
        x, w, u = (v1.placeholder(tf.float32, name=name) for name in "xwu")
        hidden = tf.matmul(x, w, name="kept")
        with tf.name_scope("NpuRecompute"):
            y = tf.sin(tf.matmul(hidden, u))
        tf.add_n(tf.gradients(tf.tanh(y, name="unfused"), [x, u]), name="result")
    definition = graph.as_graph_def()
    nodes = {node.name: node for node in definition.node}
    nodes["kept"].attr["_keep_dtype"].i = 1
    nodes["unfused"].attr["_disable_autofuse_scope"].b = True
    nodes["unfused"].attr["_optimizer"].b = False

    def call():
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(definition, name="")
            session.run("result:0", {"x:0": X, "w:0": X, "u:0": X})

    found = marks(call)
    assert found["matmul"] == [
        "backward", "backward", "keep_dtype", "keep_dtype backward", "recompute"
    ]  # fmt: skip
    assert (found["tanh"], found["cos"]) == (["unfused"], ["backward"])


def test_marks_survive_saving_and_reach_the_gradients_of_a_loaded_model(marks, tmp_path):
    called, module = tf.function(tf.sin), tf.Module()

    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def fn(x):
        with spotweld.keep_dtype_scope():
            x = called(tf.sin(x))
        with spotweld.recompute_scope():
            x = called(x)
        with spotweld.without_compile_scope():
            return tf.exp(x)

    module.fn = fn
    tf.saved_model.save(module, tmp_path / "model")
    loaded = tf.saved_model.load(tmp_path / "model")

    found = marks(loaded.fn, tf.constant(X))
    assert [text.split("=")[0] for text in found["sin"]] == ["keep_dtype"] * 2 + ["recompute"]
    assert "exp" not in found
    found = marks(tf.function(lambda x: with_tape(loaded.fn, x)), tf.constant(X))
    assert found["cos"] == ["backward"] + ["keep_dtype backward"] * 2


@pytest.mark.parametrize("inlined", [True, False])
def test_without_compile_scope_leaves_calls_and_loops_too(sw, inlined):
    called = tf.function(tf.tanh, experimental_attributes={"_noinline": not inlined})

    @tf.function
    def fn(x):
        x = tf.exp(called(x))
        with sw.without_compile_scope():
            x = looped_sin(called(tf.abs(x)))
        return tf.cos(x)

    x, runs = tf.constant(X), sw.stats()["runs"]
    run = observe.run(fn, x)
    assert sw.stats()["runs"] == runs + 2
    assert {"Abs", "Sin"} <= run.left and not {"Exp", "Cos"} & run.left
    assert run.ops["Tanh" if inlined else "PartitionedCall"] == 1
    np.testing.assert_allclose(run.result, fn.python_function(x), rtol=1e-6)


def test_kept_nodes_of_calls_ignore_the_precision_mode(sw):
    """The second call stays one, since it writes a variable."""
    sw.enable(min_nodes=1, strict=True, precision_mode="mixed_bfloat16")
    fine, count = 1 + 2.0**-12, tf.Variable(0)
    inlined = tf.function(lambda a, b: a @ b)

    @tf.function(experimental_attributes={"_noinline": True})
    def counted(a, b):
        count.assign_add(1)
        return a @ b

    @tf.function
    def fn(a, b):
        narrow = inlined(a, b), counted(a, b)
        with sw.keep_dtype_scope():
            return *narrow, inlined(a, b), counted(a, b)

    results = fn(tf.fill([64, 64], fine), tf.eye(64))
    assert [float(result[0, 0]) for result in results] == [1, 1, fine, fine]


def test_disable_autofuse_gives_each_node_a_kernel_and_the_same_bits(sw, tmp_path):
    def run(scope):
        @tf.function
        def fn(x):
            x = tf.abs(x) + 1.0
            with scope():
                x = tf.sqrt(tf.nn.relu(x @ x))
            return -tf.sin(x)

        sw.enable(min_nodes=1, strict=True, dump_dir=tmp_path / scope.__name__)
        result = fn(tf.constant(np.tile(X, (8, 8))))
        (dump,) = (tmp_path / scope.__name__).rglob("*-fuse.ir")
        return result, dump.read_text().count("= fused ")

    (want, fused), (got, unfused) = run(contextlib.nullcontext), run(sw.disable_autofuse)
    np.testing.assert_array_equal(got, want)
    assert (fused, unfused) == (2, 5)


def test_another_thread_that_builds_the_same_graph_is_not_marked():
    def build():
        with graph.as_default():
            return tf.tanh(1.0).op

    with tf.Graph().as_default() as graph, spotweld.optimizer_scope(), ThreadPoolExecutor() as pool:
        assert "_optimizer" not in pool.submit(build).result().node_def.attr


@pytest.mark.parametrize(
    ("key", "mode"),
    [("precision_mode", b"allow_mix_precision_bf16"), ("precision_mode_v2", b"mixed_bfloat16")],
)
def test_a_config_for_the_ascend_adapter_sets_the_precision(sw, key, mode):
    config = v1.ConfigProto()
    adapter = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    adapter.parameter_map["use_off_line"].b = True
    adapter.parameter_map[key].s = mode
    with tf.Graph().as_default(), v1.Session(config=sw.npu_config_proto(config_proto=config)) as s:
        x = v1.placeholder(tf.float32)
        assert s.run(x @ tf.eye(64), {x: np.full((64, 64), 1 + 2.0**-12)})[0, 0] == 1

    adapter.parameter_map[key].s = b"force_fp16"
    with pytest.raises(ValueError, match=r"force_fp16.*mixed_float16"):
        sw.npu_config_proto(config)
