"""Random ops in whole functions. test_ops.py has the stateless ops one by one."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import observe
import spotweld


@pytest.fixture
def enable():
    yield spotweld.enable
    spotweld.disable()


@pytest.mark.parametrize("isa", ["auto", "avx2", "portable"])
def test_a_long_stream_is_tensorflows_across_tasks_and_a_carry(enable, isa):
    def draw(counter):
        return tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=[300_007], key=np.uint64([7 << 40 | 5]), counter=counter, alg=1, dtype=tf.uint32
        )

    counter = tf.constant([2**64 - 40_001, 2**32 - 1], tf.uint64)
    want = draw(counter)
    enable(min_nodes=1, strict=True, threads=3, isa=isa)
    run = observe.run(tf.function(draw), counter)
    assert not run.left
    np.testing.assert_array_equal(run.result, want)


def test_keras_dropout_does_not_cut_a_training_step(sw):
    def make_step():
        dropout = keras.layers.Dropout(0.25, seed=3)

        def step(x, w):
            with tf.GradientTape() as tape:
                tape.watch(w)
                loss = tf.reduce_sum(dropout(x @ w, training=True))
            return tape.gradient(loss, w) * 0.75

        return step

    x, w = tf.ones([9, 5]), tf.ones([5, 33])
    eager, compiled = make_step(), tf.function(make_step())
    for _ in range(2):
        run = observe.run(compiled, x, w)
        assert (run.clusters, run.left) == (1, set())
        np.testing.assert_allclose(run.result, eager(x, w), rtol=1e-6)
