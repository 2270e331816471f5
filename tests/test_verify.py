"""`spotweld.verify`. The private option `_wrong_op` gives one op another's kernel."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import spotweld
from spotweld import _search, _trace

X = tf.constant(np.random.default_rng(0).normal(size=(8, 16)), tf.float32)


def with_fault(function, ops, **options):
    return spotweld.function(function, min_nodes=1, strict=True, _wrong_op=ops, **options)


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


@pytest.mark.parametrize("mode", ["origin", "mixed_bfloat16"])
@pytest.mark.filterwarnings("ignore:.*bfloat16")
def test_an_element_at_a_jump_excuses_no_other(mode):
    def gated(x):
        return tf.where(x > 0.3, tf.tanh(x @ tf.eye(1)), 0.0)

    x = tf.constant(np.arange(101)[:, None] / 100, tf.float32)
    assert spotweld.verify(with_fault(gated, "Tanh Cos", precision_mode=mode), x).op == "Tanh"


@pytest.mark.filterwarnings("ignore:.*bfloat16")
@pytest.mark.parametrize("by_policy", [False, True])
def test_a_bfloat16_step_agrees_unless_a_kernel_is_wrong(by_policy):
    tf.keras.utils.set_random_seed(0)
    layers, dtype = tf.keras.layers, "mixed_bfloat16" if by_policy else "float32"
    model = tf.keras.Sequential(
        [
            tf.keras.Input([16]),
            layers.Dense(32, dtype=dtype),
            layers.BatchNormalization(dtype=dtype),
            layers.Dense(32, activation="tanh", dtype=dtype),
            layers.Dense(16),
        ]
    )
    model.compile("sgd", "mse")
    options = {} if by_policy else {"precision_mode": "mixed_bfloat16"}
    verdict = spotweld.verify(spotweld.function(model.train_step, **options), (X, X))
    assert verdict, verdict
    assert spotweld.verify(with_fault(model.train_step, "Tanh Erf", **options), (X, X)).op == "Tanh"


def test_rounding_that_no_input_causes_is_allowed(sw):
    def centered():
        z = tf.random.normal([256, 64])
        return tf.reduce_sum(z - tf.reduce_mean(z, 0), 0)

    assert "rounds another way" in str(sw.verify(centered))
    assert not sw.verify(centered, tolerance=0)


def test_a_loop_that_waits_for_its_last_bits_ends_under_noise(monkeypatch):
    def root(x):
        def is_off(y):
            return tf.reduce_any(abs(y * y - x) > 4e-7 * x)

        return tf.tanh(tf.while_loop(is_off, lambda y: [(y + x / y) / 2], [x])[0])

    monkeypatch.setattr(_search, "MOST_NOISY_RUNS", 1)
    assert spotweld.verify(with_fault(root, "Tanh Cos"), abs(X) + 1).op == "Tanh"


def test_a_fault_that_probing_hides(monkeypatch):
    run = _trace.Trace.run

    def wrong_only_if_fused(self, options, probes, **more):
        if options and any(tensor.startswith("Cos:") for _, tensor in probes):
            options = {"min_nodes": "1"}
        return run(self, options, probes, **more)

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
    ticks = itertools.count()
    with pytest.raises(ValueError, match="output 0 changes from run to run"):
        spotweld.verify(lambda: tf.numpy_function(lambda: next(ticks), [], tf.int64) + 1)
    with pytest.raises(ValueError, match="tolerance"):
        spotweld.verify(tf.exp, X, tolerance=-1)
