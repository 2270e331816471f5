"""spotweld.ops as users call it. test_ops.py has each op in each of its types."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.framework import op_def_library

import observe
from fuzz.cell_rules import plain_cell
from op_cases_cells import DEFAULTS
from spotweld import ops


def cell_inputs(*steps, batch=3, features=2, hidden=5):
    rng, state = np.random.default_rng(0), (batch, hidden)
    shapes = (*steps, batch, features), state, state, (features + hidden, 4 * hidden), (4 * hidden,)
    return [tf.constant(rng.standard_normal(shape, np.float32) / 2) for shape in shapes]


def gradients(loss, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = loss(*inputs)
    return tape.gradient(value, inputs)


def test_eye_runs_while_spotweld_is_off():
    assert_array_equal(ops.eye(2, 3, [2], tf.bool), [np.eye(2, 3, dtype=bool)] * 2)
    traced = tf.function(lambda: ops.eye(4, -1)).get_concrete_function()
    assert traced.output_shapes == [4, 4]
    assert_array_equal(traced(), np.eye(4))


def test_the_gradient_matches_finite_differences():
    def both(*inputs):
        return tf.concat(ops.basic_lstm_cell(*inputs, forget_bias=0.5)[:2], 1)

    exact, estimated = tf.test.compute_gradient(both, cell_inputs(batch=2, hidden=2), 2**-6)
    for a, b in zip(exact, estimated, strict=True):
        assert_allclose(a, b, atol=2e-4)


@pytest.mark.parametrize("steps", [range, tf.range], ids=["unrolled", "loop"])
def test_a_training_step_is_one_cluster(sw, steps):
    def loss_of(cell, steps):
        def loss(xs, h, c, w, b):
            for t in steps(3):
                c, h = cell(xs[t], h, c, w, b)[:2]
            return tf.reduce_sum(h * h)

        return loss

    inputs, loss = cell_inputs(3), tf.autograph.to_graph(loss_of(ops.basic_lstm_cell, steps))
    run = observe.run(tf.function(lambda *x: gradients(loss, x), autograph=False), *inputs)
    assert (run.clusters, run.left) == (1, set())
    for a, b in zip(run.result, gradients(loss_of(plain_cell, range), inputs), strict=True):
        assert_allclose(a, b, atol=1e-6)


def test_a_graphdef_imports_and_has_a_gradient(sw):
    inputs = cell_inputs()
    arrays = [x.numpy() for x in inputs]
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [3, 2], "x")
        tf.identity(ops.basic_lstm_cell(x @ ops.eye(2), *arrays[1:])[1], "h")
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x, h = tf.import_graph_def(graph.as_graph_def(), return_elements=["x:0", "h:0"])
        got = session.run([h, *tf.gradients(h, x)], {x: arrays[0]})
    assert_allclose(got[0], plain_cell(*inputs)[1], atol=1e-6)
    assert_allclose(got[1], gradients(lambda *x: plain_cell(*x)[1], inputs)[0], atol=1e-6)


def test_the_format_pass_reads_the_tags_of_the_weight_and_its_gradient(sw, tmp_path):
    """golden/formats/lstm-gradients.ir has the whole of what it makes of them."""
    sw.enable(min_nodes=1, strict=True, dump_dir=str(tmp_path))
    x, h, _, w, _ = cell_inputs()
    dgate, turned = tf.ones([3, 20]), tf.transpose(w)
    for stored, call, *inputs in (
        ("HWCN", ops.basic_lstm_cell_input_grad, dgate, w),
        ("HWNC", lambda d, v: ops.basic_lstm_cell_input_grad(d, tf.transpose(v)), dgate, turned),
        ("HWCN", ops.basic_lstm_cell_weight_grad, x, h, dgate),
    ):
        before = set(tmp_path.rglob("*formats*"))
        tf.function(call, autograph=False)(*inputs)
        dumps = set(tmp_path.rglob("*formats*")) - before
        assert any(f'format="HWCN", stored="{stored}"' in path.read_text() for path in dumps)


def test_bad_arguments_are_named():
    x, h, c, w, b = cell_inputs()
    invalid = tf.errors.InvalidArgumentError
    for kind, words, call in (
        (TypeError, "float64", lambda: ops.eye(3, dtype=tf.float64)),
        (ValueError, "num_rows.* 0", lambda: ops.eye(0)),
        (ValueError, r"batch_shape.*\[2, 0\]", lambda: ops.eye(1, 1, [2, 0])),
        (ValueError, "keep_prob.*0.5", lambda: ops.basic_lstm_cell(x, h, c, w, b, 0.5)),
        (ValueError, "relu", lambda: ops.basic_lstm_cell(x, h, c, w, b, activation="relu")),
        (invalid, r"w must.*\[7,20\].*\[6,20\]", lambda: ops.basic_lstm_cell(x, h, c, w[1:], b)),
        (invalid, r"c must.*\[1,5\]", lambda: ops.basic_lstm_cell(x, h, c[:1], w, b)),
        (invalid, r"b must.*\[1\]", lambda: ops.basic_lstm_cell(x, h, c, w, b[:1])),
        (invalid, r"dct must.*\[3,2\]", lambda: ops.basic_lstm_cell_c_state_grad(c, c, *[x] * 6)),
        (invalid, r"dgate must.*\[3,5\]", lambda: ops.basic_lstm_cell_weight_grad(x, h, c)),
        (invalid, r"w must.*\[3,5\]", lambda: ops.basic_lstm_cell_input_grad(h, c)),
    ):
        with pytest.raises(kind, match=words):
            call()


@pytest.mark.parametrize("attrs", [{"keep_prob": 0.5}, {"activation": "relu"}], ids=str)
def test_a_node_with_a_bad_attribute_is_named(sw, attrs):
    def call(*inputs):
        arguments = dict(zip("xhcwb", inputs, strict=True))
        return op_def_library.apply_op("BasicLSTMCell", "cell", **arguments, **(DEFAULTS | attrs))

    [(name, value)] = attrs.items()
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"cell.*{name}.*{value}"):
        tf.function(call, autograph=False)(*cell_inputs())
