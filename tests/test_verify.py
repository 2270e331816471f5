"""`spotweld.verify`. The private option `_wrong_op` gives one op another's kernel."""

import numpy as np
import pytest
import tensorflow as tf

import spotweld
from spotweld import _search, _trace

X = tf.constant(np.random.default_rng(0).normal(size=(8, 16)), tf.float32)


def with_fault(function, ops):
    return spotweld.function(function, min_nodes=1, strict=True, _wrong_op=ops)


def test_a_step_with_draws_and_cancelling_sums_agrees(sw):
    weights, bias = tf.Variable(tf.transpose(X)), tf.Variable(X[0, :8])

    def step(x):
        with tf.GradientTape() as tape:
            y = tf.nn.dropout(x, 0.5) @ weights + bias
            loss = tf.reduce_sum(tf.sin(y - tf.reduce_mean(y, 0)))
        for variable, slope in zip((weights, bias), tape.gradient(loss, (weights, bias))):
            variable.assign_sub(0.01 * slope / (abs(slope) + 1e-7))  # The bias's is all rounding.
        return loss, tf.strings.as_string(tf.shape(y))

    verdict = sw.verify(step, X)
    assert verdict, verdict
    assert verdict.node is None
    assert "outputs: 2, variables: 2" in str(verdict)
    assert "ran no part" not in str(verdict)
    np.testing.assert_array_equal(weights, tf.transpose(X))
    np.testing.assert_array_equal(bias, X[0, :8])


def test_a_wrong_kernel_is_named_inside_a_call(monkeypatch):
    @tf.function
    def layer(x):
        return tf.exp(tf.tanh(x * 2, name="squash"))

    def model(x):
        return tf.reduce_sum(tf.nn.softmax(layer(tf.cos(x) + 1)) * x)

    monkeypatch.setattr(_search, "FIRST_PROBES", 2)
    verdict = spotweld.verify(with_fault(model, "Tanh Sin"), X)
    assert not verdict
    assert (verdict.node, verdict.op) == ("PartitionedCall/squash", "Tanh")
    assert verdict.source.endswith('return tf.exp(tf.tanh(x * 2, name="squash"))')
    assert verdict.source in str(verdict)
    assert spotweld.verify(with_fault(model, "Tanh Sin"), X, tolerance=1e3)


def test_a_small_wrong_update_is_named():
    variable = tf.Variable(X + 10)

    def step():
        variable.assign_sub(1e-4 * tf.tanh(X, name="slope"))

    verdict = spotweld.verify(with_fault(step, "Tanh Sin"))
    assert verdict.node == "slope"
    assert "the variable Variable:0" in str(verdict)
    np.testing.assert_array_equal(variable, X + 10)


@pytest.mark.parametrize(
    ("function", "ops", "detail"),
    [
        (lambda x: tf.argmax(x, 1) + 1, "ArgMax ArgMin", "8 of 8 elements"),
        (lambda x: tf.abs(x) * 2, "Abs Sqrt", "Spotweld has nan"),
    ],
)
def test_integers_and_nan(function, ops, detail):
    verdict = spotweld.verify(with_fault(function, ops), X)
    assert verdict.op == ops.split()[0]
    assert detail in str(verdict)


def test_a_fault_that_probing_hides(monkeypatch):
    run = _trace.Trace.run

    def wrong_only_if_fused(self, options, values, probes, **more):
        if options and any(tensor.startswith("Cos:") for _, tensor in probes):
            options = {"min_nodes": "1"}
        return run(self, options, values, probes, **more)

    monkeypatch.setattr(_trace.Trace, "run", wrong_only_if_fused)
    verdict = spotweld.verify(with_fault(lambda x: tf.exp(tf.tanh(tf.cos(x))) + 1, "Tanh Sin"), X)
    assert verdict.op == "Tanh"
    assert "only when fused" in str(verdict)


def test_what_cannot_be_checked_is_said():
    assert "ran no part" in str(spotweld.verify(tf.linalg.inv, X[:, :8]))
    batches = iter(tf.data.Dataset.range(3))
    with pytest.raises(ValueError, match=r"IteratorGetNext.*one batch"):
        spotweld.verify(lambda data: next(data) + 1, batches)
    assert next(batches) == 0
    with pytest.raises(ValueError, match="tolerance"):
        spotweld.verify(tf.exp, X, tolerance=-1)
