"""Chains keep their middle tensors out of the workspace, and change no result."""

import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from observe import assert_same, measure

HEADS, TOKENS, DEPTH = 2, 2051, 16
SCORE_BYTES = HEADS * TOKENS * TOKENS * 4


def normal(*shape):
    return tf.constant(np.random.default_rng(shape).standard_normal(shape, dtype=np.float32))


def assert_close(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=2e-5 * np.abs(b).max())


def kernels(sw, step, x, path, **options):
    sw.enable(min_nodes=1, strict=True, trace_file=path, **options)
    step(x)
    sw.disable()
    return [e["name"] for e in json.loads(path.read_text())["traceEvents"] if e["cat"] == "kernel"]


def attend(x, rate=0.0):
    """Causal attention on [batch, tokens, 3, heads, depth]."""
    q, k, v = tf.unstack(x, axis=2)
    scores = tf.einsum("bqhd,bkhd->bhqk", q, k) / 4
    at = tf.range(tf.shape(x)[1])
    weights = tf.nn.softmax(tf.where(at[:, None] >= at, scores, -1e9))
    if rate:
        weights = tf.nn.experimental.stateless_dropout(weights, rate, [1, 2], "philox")
    return [tf.einsum("bhqk,bkhd->bqhd", weights, v)]


def attention_gradient(x, rate=0.1):
    with tf.GradientTape() as tape:
        tape.watch(x)
        [y] = attend(x, rate)
        loss = tf.reduce_sum(tf.square(y - tf.reduce_mean(y)))
    return [y, tape.gradient(loss, x)]


def traced(body, *shape):
    return tf.function(lambda x: body(x), input_signature=[tf.TensorSpec(shape)], autograph=False)


def feed_forward(x):
    return [tf.nn.gelu(x @ (normal(32, 512) / 6)) @ normal(512, 32)]


def separable(x):
    x = tf.nn.depthwise_conv2d(x, normal(3, 3, 64, 1), [1] * 4, "VALID")
    return [tf.nn.conv2d(tf.nn.relu6(x), normal(1, 1, 64, 16), 1, "VALID")]


@pytest.mark.parametrize(
    ("body", "shape", "middle_bytes"),
    [
        (attend, (1, TOKENS, 3, HEADS, DEPTH), SCORE_BYTES),
        (feed_forward, (7, 1201, 32), 7 * 1201 * 512 * 4),
        (separable, (3, 150, 131, 64), 3 * 148 * 129 * 64 * 4),
    ],
)
def test_the_middle_never_exists_whole(sw, body, shape, middle_bytes):
    step, x = traced(body, None, None, *shape[2:]), normal(*shape)
    want, full = measure(sw, step, x, skip_passes="chain", threads=2)
    got, lean = measure(sw, step, x, threads=2)
    assert full >= middle_bytes > 4 * lean
    assert_same(got, want)
    assert_same(measure(sw, step, x, threads=5)[0], want)
    assert_close(got[:1], body(x))


def test_the_backward_pass_makes_its_scores_again(sw):
    step = traced(attention_gradient, None, None, 3, HEADS, DEPTH)
    x = normal(1, TOKENS, 3, HEADS, DEPTH)
    got, lean = measure(sw, step, x, threads=2)
    assert lean < SCORE_BYTES / 2
    assert_close(got[:2], attention_gradient(x))
    for threads in 1, 7:
        assert_same(measure(sw, step, x, threads=threads)[0], got)
    assert measure(sw, step, x, threads=2, recompute="off")[1] > 2 * SCORE_BYTES


def test_keras_attention_stores_neither_scores_nor_masks(sw):
    layer = keras.layers.MultiHeadAttention(HEADS, DEPTH, dropout=0.1, seed=1)
    x = normal(1, TOKENS, 32)
    layer.build(x.shape, x.shape)

    def gradients(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(x, x, use_causal_mask=True, training=True) ** 2)
        return tape.gradient(loss, layer.trainable_weights)

    assert measure(sw, traced(gradients, None, TOKENS, 32), x, threads=2)[1] < SCORE_BYTES / 2


def test_the_binding_chooses(sw, tmp_path):
    step, path = traced(attend, None, None, 3, HEADS, DEPTH), tmp_path / "trace.json"
    before = sw.stats()["compilations"]

    def both(_):
        for tokens in 3, 700:
            step(normal(2, tokens, 3, HEADS, DEPTH))

    names = kernels(sw, both, None, path, threads=2, dump_dir=tmp_path)
    assert sw.stats()["compilations"] == before + 1
    assert sum(name.startswith("row") for name in names) == 1
    [chain] = [name for name in names if name.startswith("chain")]
    assert re.match(r"chain \d+-\d+, \d+ tiles: ", chain)
    [dump] = tmp_path.glob("*/*-chain.ir")
    assert dump.read_text().count("chain=") >= 3


def test_large_weights_are_not_streamed_for_few_rows(sw, tmp_path):
    up, down = normal(512, 2048), normal(2048, 512)
    step = traced(lambda x: tf.nn.relu(x @ up) @ down, None, 512)
    names = kernels(sw, step, normal(128, 512), tmp_path / "trace.json", threads=2)
    assert [name.split()[0] for name in names] == ["contraction"] * 2


def test_siblings_run_as_one_and_keep_their_weights_packed(sw, tmp_path):
    weights = [tf.Variable(normal(64, width)) for width in (48, 64, 80)]
    step = traced(lambda x: [x @ w for w in weights], None, 64)
    x, packings = normal(50_000, 64), []

    def calls(x):
        for _ in range(4):
            before = sw.stats()["packings"]
            got = step(x)
            packings.append(sw.stats()["packings"] - before)
            assert_close(got, [x @ w for w in weights])

    names = kernels(sw, calls, x, tmp_path / "trace.json", threads=2, dump_dir=tmp_path)
    assert len(names) == 4 and all(name.startswith("chain 0-2") for name in names)
    assert sum(packings[:2]) == 3 and packings[2:] == [0, 0]
    [dump] = tmp_path.glob("*/*-fuse.ir")
    assert dump.read_text().count("bundle=0") == 3


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "AdamW"])
def test_an_update_is_the_epilogue_of_its_gradient(sw, optimizer):
    weight, optimizer = keras.Variable(normal(1024, 1024)), getattr(keras.optimizers, optimizer)()
    optimizer.build([weight])

    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.tanh(x @ weight))
        optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
        return [loss]

    _, workspace = measure(sw, traced(train, None, 1024), normal(8, 1024), threads=2)
    assert workspace < 1024 * 1024 * 4 / 4, "the gradient is never stored"
