"""Graphs that suit Spotweld badly. Each maker gives a function that does one piece of work.

`opaque` stands for any op that the engine lacks: a cheap one, so that overheads show.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

Work = Callable[[], Any]
CASES: dict[str, Callable[[], Work]] = {}


def case(maker: Callable[[], Work]) -> Callable[[], Work]:
    CASES[maker.__name__] = maker
    return maker


def normal(*shape: int) -> tf.Tensor:
    return tf.constant(np.random.default_rng(shape).standard_normal(shape, np.float32))


def opaque(x: tf.Tensor) -> tf.Tensor:
    return tf.math.real(tf.complex(x, x))


def traced(fn: Callable[..., Any], *args: tf.Tensor, any_rows: bool = False) -> Work:
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in args] if any_rows else None
    function = tf.function(fn, input_signature=specs)
    return lambda: function(*args)


def repeated(step: Callable[[tf.Tensor], tf.Tensor], times: int) -> Callable[..., tf.Tensor]:
    def unrolled(x: tf.Tensor) -> tf.Tensor:
        for _ in range(times):
            x = step(x)
        return x

    return unrolled


def looped(step: Callable[[tf.Tensor], tf.Tensor], times: int) -> Callable[..., tf.Tensor]:
    return lambda x: tf.while_loop(lambda i, _: i < times, lambda i, x: (i + 1, step(x)), (0, x))[1]


# Tiny graphs, and scalars.


@case
def tiny_map() -> Work:
    return traced(lambda x: x * 2.0 + 1.0, normal(4))


@case
def tiny_product() -> Work:
    return traced(tf.matmul, normal(4, 4), normal(4, 2))


@case
def tiny_variable_argument() -> Work:
    return traced(lambda v: v * 2.0, tf.Variable(normal(4)))


@case
def tiny_session() -> Work:
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4])
        y = tf.nn.relu(tf.nn.bias_add(x @ np.eye(4, dtype=np.float32), tf.ones(4)))
    session, feeds = tf.compat.v1.Session(graph=graph), {x: normal(2, 4).numpy()}
    return lambda: session.run(y, feeds)


@case
def scalars() -> Work:
    return traced(repeated(lambda x: tf.sin(x) * 0.9 + 0.1, 100), normal())


@case
def scalar_loop() -> Work:
    def collatz(n: tf.Tensor) -> tf.Tensor:
        return tf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)

    return traced(looped(collatz, 200), tf.constant(27))


@case
def scalar_variables() -> Work:
    totals = [tf.Variable(0.0) for _ in range(40)]

    def update(x: tf.Tensor) -> tf.Tensor:
        for i, total in enumerate(totals):
            total.assign_add(x * float(i))
        return x

    return traced(update, normal())


# Strings.


@case
def strings() -> Work:
    words = [f"word{i}" for i in range(500)]
    pairs = tf.lookup.KeyValueTensorInitializer(words, tf.range(500, dtype=tf.int64))
    table = tf.lookup.StaticHashTable(pairs, -1)

    def encode(lines: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tokens = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(lines), "[,.]", ""))
        ids = tf.ragged.map_flat_values(table.lookup, tokens) + 2
        grams = tf.strings.to_hash_bucket_fast(tf.strings.ngrams(tokens, 2), 1000)
        return ids.to_tensor(shape=[None, 16]), grams.to_tensor(), tokens.row_lengths()

    lines = [", ".join(words[i : i + 4 + i % 9]).title() for i in range(32)]
    return traced(encode, tf.constant(lines), any_rows=True)


@case
def string_features() -> Work:
    def parse(lines: tf.Tensor) -> list[tf.Tensor]:
        numbers = [tf.strings.to_number(field) for field in tf.io.decode_csv(lines, [""] * 30)]
        return [tf.strings.as_string(tf.cast(x * 0.5 + 1.0, tf.int32)) for x in numbers]

    return traced(parse, tf.constant([",".join(map(str, range(30)))] * 8), any_rows=True)


# Many small clusters between ops that the engine lacks.


@case
def islands_of_maps() -> Work:
    return traced(repeated(lambda x: opaque(x * 0.9 + 0.1), 100), normal(4, 8), any_rows=True)


@case
def islands_of_products() -> Work:
    w = tf.Variable(normal(8, 8) / 3)
    return traced(repeated(lambda x: opaque(x @ w), 100), normal(4, 8), any_rows=True)


@case
def islands_of_layers() -> Work:
    w, b = tf.Variable(normal(64, 64) / 8), tf.Variable(normal(64))
    step = repeated(lambda x: opaque(tf.nn.relu(tf.nn.bias_add(x @ w, b))), 50)
    return traced(step, normal(32, 64))


@case
def islands_of_shapes() -> Work:
    def step(x: tf.Tensor) -> tf.Tensor:
        flat = opaque(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] * tf.shape(x)[2]]))
        return tf.reshape(flat * 1.0, tf.shape(x)) + tf.zeros_like(x)

    return traced(repeated(step, 50), normal(4, 8, 8))


@case
def islands_in_a_loop() -> Work:
    w = normal(8, 8) / 3
    return traced(looped(lambda x: opaque(tf.tanh(x @ w)), 200), normal(4, 8), any_rows=True)


# One product.


@case
def huge_product() -> Work:
    return traced(tf.matmul, normal(2048, 2048), normal(2048, 2047))


@case
def huge_vector_product() -> Work:
    return traced(tf.matmul, normal(1, 4096), normal(4096, 4096))


@case
def huge_double_product() -> Work:
    return traced(tf.matmul, *(tf.cast(normal(1024, n), tf.float64) for n in (1024, 1000)))


@case
def product_of_rotations() -> Work:
    return traced(tf.matmul, normal(20000, 3, 3), normal(20000, 3, 3), any_rows=True)


# Input pipelines.


def drained(dataset: tf.data.Dataset) -> Work:
    """An epoch, which includes optimizing the pipeline's functions."""
    return lambda: [batch for batch in dataset][-1]  # noqa: C416


@case
def data_scalars() -> Work:
    def scale(i: tf.Tensor) -> tf.Tensor:
        return tf.cast(i % 7, tf.float32) / 7.0 * 2.0 - 1.0

    return drained(tf.data.Dataset.range(2000).map(scale).filter(lambda x: x < 0.5).batch(500))


@case
def data_rows() -> Work:
    basis, rows = normal(16, 8), tf.data.Dataset.from_tensor_slices(normal(2000, 16))
    return drained(rows.map(lambda x: tf.linalg.matvec(basis, x * 0.5 + 1.0, True)).batch(200))


@case
def data_images() -> Work:
    def augment(i: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
        x = tf.image.stateless_random_flip_left_right(tf.cast(image, tf.float32) / 255.0, (i, i))
        x = tf.image.stateless_random_crop(tf.image.resize(x, (72, 72)), (64, 64, 3), (i, i))
        return tf.image.per_image_standardization(x)

    images = tf.data.Dataset.from_tensor_slices(tf.cast(normal(128, 96, 96, 3) > 0, tf.uint8) * 255)
    return drained(images.enumerate().map(augment, tf.data.AUTOTUNE).batch(32).prefetch(2))


@case
def data_short_epochs() -> Work:
    images = tf.data.Dataset.from_tensor_slices(normal(64, 32, 32, 3))
    return drained(images.map(lambda x: tf.clip_by_value(x * 0.5 + 0.1, -1.0, 1.0)).batch(32))


# Eight threads at once.


def on_eight_threads(rows: int, width: int) -> Work:
    weights = [tf.Variable(normal(width, width) / width**0.5) for _ in range(3)]

    def model(x: tf.Tensor) -> tf.Tensor:
        for w in weights:
            x = tf.nn.relu(x @ w)
        return x

    call, pool = traced(model, normal(rows, width), any_rows=True), ThreadPoolExecutor(8)
    return lambda: list(pool.map(lambda _: [call() for _ in range(8)][-1], range(8)))


@case
def threads_small() -> Work:
    return on_eight_threads(1, 64)


@case
def threads_large() -> Work:
    return on_eight_threads(64, 512)


# Ops that stay in TensorFlow, where Grappler's passes would have saved work.


@case
def constant_inverse() -> Work:
    def solve(x: tf.Tensor) -> tf.Tensor:
        grid = tf.linspace(0.0, 1.0, 256)
        kernel = tf.exp(-tf.square(grid[:, None] - grid) * 50.0) + tf.eye(256)
        return x @ tf.linalg.inv(kernel)

    return traced(solve, normal(8, 256))


@case
def constant_of_a_shape() -> Work:
    def low_pass(x: tf.Tensor) -> tf.Tensor:
        count = tf.shape(x)[1]
        window = tf.exp(-tf.cast(tf.range(count), tf.float32) / tf.cast(count, tf.float32) * 9.0)
        return tf.signal.irfft(tf.signal.rfft(x) * tf.signal.rfft(window))

    return traced(low_pass, normal(1, 16384), any_rows=True)


@case
def spectrogram() -> Work:
    def log_mel(audio: tf.Tensor) -> tf.Tensor:
        power = tf.abs(tf.signal.stft(audio, 400, 160, 512)) ** 2
        return tf.math.log(power @ tf.signal.linear_to_mel_weight_matrix(80, 257, 16000) + 1e-6)

    return traced(log_mel, normal(1, 16000))


@case
def complex_algebra() -> Work:
    return traced(
        repeated(lambda z: tf.transpose(tf.transpose(z)) ** 2 + z, 4),
        tf.complex(normal(128, 128), normal(128, 128)) / 8,
    )


@case
def complex_identities() -> Work:
    """Grappler drops these, though they change how NaN spreads and the sign of zero."""
    z = tf.complex(normal(128, 128), normal(128, 128))
    return traced(repeated(lambda z: (z * 1.0 + 0.0) / 4.0, 4), z)
