"""Channels-first graphs, which stock TensorFlow mostly refuses on a CPU, against channels last."""

import numpy as np
import tensorflow as tf

import observe


def network(x, filters, vector, form):
    """A step of training, with the common ops that take a format."""
    first = form == "NCHW"

    def spatial(*sizes):
        return [1, 1, *sizes] if first else [1, *sizes, 1]

    with tf.GradientTape() as tape:
        tape.watch([x, filters, vector])
        h = tf.nn.bias_add(tf.nn.conv2d(x, filters, 1, "SAME", form), vector, form)
        h, *_ = tf.compat.v1.nn.fused_batch_norm(h, vector, vector, data_format=form)
        h = tf.nn.max_pool2d(tf.tanh(h), spatial(3, 2), spatial(2, 1), "SAME", form)
        h = tf.pad(h, [[size - 1, 0] for size in spatial(2, 3)])
        h = tf.nn.avg_pool2d(h, spatial(2, 3), 1, "SAME", form)
        h *= tf.sigmoid(tf.reduce_mean(h, [2, 3] if first else [1, 2], keepdims=True))
        h = tf.concat([h, h * h], 1 if first else 3)
        loss = tf.reduce_sum(h * h)
    return h, *tape.gradient(loss, [x, filters, vector])


def random_tensors(*shapes):
    rng = np.random.default_rng(0)
    return [tf.constant(rng.standard_normal(shape, np.float32)) for shape in shapes]


def to_first(x):
    return tf.transpose(x, [0, x.shape.rank - 1, *range(1, x.shape.rank - 1)])


def assert_close(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


def test_a_network_runs_channels_last_inside(sw, tmp_path):
    x, *weights = random_tensors((2, 9, 6, 3), (3, 3, 3, 6), (6,))
    y, dx, *gradients = network(x, *weights, "NHWC")
    wanted = [to_first(y), to_first(dx), *gradients]

    def run(**options):
        sw.enable(min_nodes=1, strict=True, **options)
        function = tf.function(lambda *given: network(*given, "NCHW"), autograph=False)
        done = observe.run(
            function.get_concrete_function(to_first(x), *weights), to_first(x), *weights
        )
        assert not done.left
        assert_close(done.result, wanted)

    run(skip_passes=["formats"])
    run(dump_dir=str(tmp_path))
    [dump] = tmp_path.rglob("*legalize.ir")
    text = dump.read_text()
    assert text.count("perm=[0,2,3,1]") == 1  # Of x.
    assert text.count("perm=[0,3,1,2]") == 2  # To y and dx.


def test_pooling_in_three_dimensions(sw):
    def pools(x, form):
        taps = [1, 1, 2, 3, 2] if form == "NCDHW" else [1, 2, 3, 2, 1]
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.avg_pool3d(tf.nn.max_pool3d(x, taps, 1, "VALID", form), taps, 2, "SAME", form)
        return y, tape.gradient(y, x)

    sw.enable(strict=True)  # The cost rule takes them however few they are.
    [x] = random_tensors((2, 5, 6, 7, 3))
    results = tf.function(lambda x: pools(x, "NCDHW"), autograph=False)(to_first(x))
    assert_close(results, map(to_first, pools(x, "NDHWC")))
