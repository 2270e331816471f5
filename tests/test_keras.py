"""Keras 3 and tf-keras learn and predict as they do without Spotweld."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose

import observe

rng = np.random.default_rng(0)
X, Y = rng.standard_normal((200, 20), np.float32), rng.integers(0, 3, 200)
IDS = rng.integers(0, 500, (200, 4))

both = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf_keras"])


def classifier(k, optimizer="adam", first=(), steps=1):
    layers = first or [k.Input((20,))]
    model = k.Sequential([*layers, k.layers.Dense(256, "tanh"), k.layers.Dense(3)])
    weights = np.random.default_rng(1)
    model.set_weights([weights.normal(0, 0.1, w.shape) for w in model.get_weights()])
    loss = k.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(
        optimizer, loss, metrics=["accuracy"], steps_per_execution=steps, jit_compile=False
    )
    return model


def check_against_tensorflow(sw, build, x=X):
    def outcome():
        model = build()
        losses = model.fit(x, Y, epochs=2, shuffle=False, verbose=0).history["loss"]
        return losses, model.evaluate(x, Y, verbose=0), model.predict(x, verbose=0)

    sw.enable(strict=True)
    runs = sw.stats()["runs"]
    got = outcome()
    # Of 7 batches, thrice. Keras 3 predicts up to four of them in one graph, and so in one run.
    assert sw.stats()["runs"] - runs >= 3 * 7 + 2
    sw.disable()
    for ours, theirs in zip(got, outcome()):
        assert_allclose(ours, theirs, rtol=2e-3, atol=2e-4)


@both
@pytest.mark.parametrize("steps", [1, 4])
def test_fit_evaluate_and_predict(sw, k, steps):
    check_against_tensorflow(sw, lambda: classifier(k, steps=steps))


@both
@pytest.mark.parametrize("steps", [1, 4])
def test_a_training_step_is_one_cluster(sw, k, steps):
    sw.enable(strict=True)
    model = classifier(k, steps=steps)
    run = observe.run(model.fit, X[:128], Y[:128], verbose=0)
    (graph,) = [g for g in run.graphs if any(node.op == observe.CLUSTER for node in g.node)]
    step = observe.Run(None, [graph])
    assert step.clusters == 1
    assert not step.left & {"MatMul", "Mul", "Sub", "Sqrt", "Sum", "DivNoNan", "ArgMax"}


def test_a_legacy_optimizer_of_tf_keras(sw):
    def build():
        return classifier(tf_keras, tf_keras.optimizers.legacy.Adam())

    run = observe.run(build().train_on_batch, X, Y)
    assert not run.left & {"MatMul", "ResourceApplyAdam"}
    check_against_tensorflow(sw, build)


@both
def test_an_embedding_with_sparse_updates(sw, k):
    def build():
        first = [k.Input((4,), dtype="int32"), k.layers.Embedding(500, 16), k.layers.Flatten()]
        return classifier(k, k.optimizers.Adagrad(0.05), first)

    check_against_tensorflow(sw, build, IDS)


def test_gradient_accumulation_updates_in_a_branch(sw):
    optimizer = keras.optimizers.SGD
    check_against_tensorflow(
        sw, lambda: classifier(keras, optimizer(0.1, 0.9, gradient_accumulation_steps=3))
    )


def test_an_exported_model_serves(sw, tmp_path):
    model = classifier(keras)
    model.export(tmp_path / "model", verbose=False)
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    run = observe.run(loaded.serve, tf.constant(X))
    assert (run.clusters, run.left) == (1, set())
    assert_allclose(run.result, model(X), atol=1e-5)
