"""Six workloads from further families: vision, speech, graphs, retrieval, diffusion and physics.

They were fixed before the engine was tuned for any of them. They run as those of workloads.py do.
"""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from workloads import (
    NUM_BATCHES,
    Batch,
    Workload,
    inference,
    labels,
    mlp,
    normal,
    padded_ids,
    perturb,
    seeded,
    signature_of,
    state_of,
    training,
    zipf_ids,
)


def minimize(optimizer: keras.Optimizer, model: keras.Model, loss_fn: Callable[..., tf.Tensor]):
    """A custom training step on the loss that `loss_fn` makes of a batch."""
    optimizer.build(model.trainable_variables)

    def step(*batch: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = loss_fn(*batch)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    return step


class ClassTokenAndPosition(layers.Layer):
    """Puts a learned token before the patches, and adds learned positions."""

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        _, count, width = input_shape
        self.token = self.add_weight(shape=(1, 1, width), initializer="random_normal")
        self.positions = self.add_weight(shape=(1, count + 1, width), initializer="random_normal")

    def call(self, patches: tf.Tensor) -> tf.Tensor:
        tokens = tf.tile(self.token, (tf.shape(patches)[0], 1, 1))
        return tf.concat([tokens, patches], axis=1) + self.positions


def infer_vit() -> Workload:
    """ViT-Tiny/16: 12 layers of width 192 on 197 tokens, two 224x224 images."""
    rng = seeded(17)
    images = keras.Input((224, 224, 3))
    patches = layers.Conv2D(192, 16, strides=16)(layers.Rescaling(1 / 127.5, -1.0)(images))
    x = ClassTokenAndPosition()(layers.Reshape((196, 192))(patches))
    for _ in range(12):
        h = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(3, 64)(h, h)
        h = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.Dense(192)(layers.Dense(768, activation="gelu")(h))
    logits = layers.Dense(1000)(layers.LayerNormalization(epsilon=1e-6)(x)[:, 0])
    batches = [(labels(rng, 256, 2, 224, 224, 3).astype(np.float32),) for _ in range(NUM_BATCHES)]
    return inference(rng, keras.Model(images, logits), batches)


def conformer_block(x: keras.KerasTensor, mask: keras.KerasTensor) -> keras.KerasTensor:
    width = x.shape[-1]

    def feed_forward(x: keras.KerasTensor) -> keras.KerasTensor:
        h = layers.Dense(4 * width, activation="swish")(layers.LayerNormalization()(x))
        return x + 0.5 * layers.Dense(width)(h)

    x = feed_forward(x)
    h = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(4, width // 4)(h, h, attention_mask=mask)
    value, gate = ops.split(layers.Conv1D(2 * width, 1)(layers.LayerNormalization()(x)), 2, axis=-1)
    h = layers.DepthwiseConv1D(31, padding="same")(value * ops.sigmoid(gate))
    x = x + layers.Conv1D(width, 1)(layers.Activation("swish")(layers.BatchNormalization()(h)))
    return layers.LayerNormalization()(feed_forward(x))


def infer_conformer() -> Workload:
    """Speech recognition: 8 Conformer blocks of width 144 on two clips of up to 5 seconds."""
    rng = seeded(18)
    features = keras.Input((500, 80))  # Log-mel frames of 10 ms.
    lengths = keras.Input((), dtype="int32")
    x = ops.expand_dims(features, -1)
    for _ in range(2):
        x = layers.Conv2D(144, 3, strides=2, padding="same", activation="relu")(x)
    x = layers.Dense(144)(layers.Reshape((125, 20 * 144))(x))
    angles = np.arange(125)[:, None] / 10000 ** (np.arange(0, 144, 2) / 144)
    x = x + np.concatenate([np.sin(angles), np.cos(angles)], axis=-1).astype(np.float32)[None]
    valid = ops.expand_dims((lengths + 3) // 4, -1) > np.arange(125, dtype=np.int32)[None]
    for _ in range(8):
        x = conformer_block(x, ops.expand_dims(valid, 1))
    model = keras.Model([features, lengths], ops.log_softmax(layers.Dense(256)(x)))
    batches = [
        (normal(rng, 2, 500, 80), rng.integers(300, 501, 2, dtype=np.int32))
        for _ in range(NUM_BATCHES)
    ]
    return inference(rng, model, batches)


class GraphAttention(layers.Layer):
    """Each node sums its neighbours' messages, weighted by a softmax over its incoming edges."""

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.heads, self.width = heads, width
        self.project = layers.Dense(heads * width, use_bias=False)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.project.build(input_shape)
        self.from_source = self.add_weight(shape=(self.heads, self.width))
        self.from_target = self.add_weight(shape=(self.heads, self.width))
        self.bias = self.add_weight(
            shape=(self.heads * self.width,), initializer="zeros", name="bias"
        )

    def call(self, nodes: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
        source, target, count = edges[:, 0], edges[:, 1], tf.shape(nodes)[0]
        h = tf.reshape(self.project(nodes), (-1, self.heads, self.width))
        scores = tf.nn.leaky_relu(
            tf.gather(tf.reduce_sum(h * self.from_source, -1), source)
            + tf.gather(tf.reduce_sum(h * self.from_target, -1), target)
        )
        peak = tf.stop_gradient(tf.math.unsorted_segment_max(scores, target, count))
        weights = tf.exp(scores - tf.gather(peak, target))
        weights /= tf.gather(tf.math.unsorted_segment_sum(weights, target, count), target)
        total = tf.math.unsorted_segment_sum(
            tf.gather(h, source) * weights[..., None], target, count
        )
        return tf.reshape(total, (-1, self.heads * self.width)) + self.bias


class NodeClassifier(keras.Model):
    def __init__(self, depth: int, classes: int) -> None:
        super().__init__()
        self.embed = layers.Dense(128, activation="relu")
        self.blocks = [(GraphAttention(4, 32), layers.LayerNormalization()) for _ in range(depth)]
        self.classify = layers.Dense(classes)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        features, edges = inputs
        x = self.embed(features)
        for attend, norm in self.blocks:
            x = norm(x + tf.nn.elu(attend(x, edges)))
        return self.classify(x)


def train_gnn() -> Workload:
    """3 graph attention layers on sampled graphs of about 3,000 nodes and 27,000 edges, Adam."""
    rng = seeded(19)

    def graph() -> Batch:
        count = int(rng.integers(2800, 3200))
        hubs = rng.permutation(count)[zipf_ids(rng, count, 4 * count)]
        links = np.stack([hubs, labels(rng, count, 4 * count)], axis=1)
        loops = np.stack([np.arange(count)] * 2, axis=1)
        edges = np.concatenate([links, links[:, ::-1], loops]).astype(np.int32)
        return normal(rng, count, 128), edges, labels(rng, 40, count)

    batches = [graph() for _ in range(NUM_BATCHES)]
    model = NodeClassifier(3, 40)
    model(list(batches[0][:2]))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return training(rng, model, keras.optimizers.Adam(1e-3), loss, batches)


def train_two_tower() -> Workload:
    """Retrieval: user and item towers, a softmax over the batch of 1024, Adagrad."""
    rng = seeded(20)
    items = 50_000
    user, item = keras.Input((), dtype="int32"), keras.Input((), dtype="int32")
    history, title = keras.Input((20,), dtype="int32"), keras.Input((12,), dtype="int32")
    context = keras.Input((16,))

    def pooled(ids: keras.KerasTensor, vocab: int) -> keras.KerasTensor:
        return layers.GlobalAveragePooling1D()(layers.Embedding(vocab, 64, mask_zero=True)(ids))

    def tower(*parts: keras.KerasTensor) -> keras.KerasTensor:
        hidden = mlp(layers.Concatenate()(parts), (256, 128))
        return layers.UnitNormalization()(layers.Dense(64)(hidden))

    query = tower(layers.Embedding(100_000, 64)(user), pooled(history, items), context)
    candidate = tower(layers.Embedding(items, 64)(item), pooled(title, 10_000))
    model = keras.Model([user, history, context, item, title], [query, candidate])
    perturb(rng, model.weights)

    def loss_fn(user, history, context, item, title, frequency) -> tf.Tensor:
        queries, candidates = model([user, history, context, item, title], training=True)
        scores = tf.matmul(queries, candidates, transpose_b=True) / 0.1 - tf.math.log(frequency)
        targets = tf.eye(tf.shape(scores)[0])
        repeats = tf.cast(item[:, None] == item[None, :], tf.float32) - targets  # Not negatives.
        losses = tf.nn.softmax_cross_entropy_with_logits(targets, scores - 1e9 * repeats)
        return tf.reduce_mean(losses)

    def batch() -> Batch:
        clicked = zipf_ids(rng, items, 1024)
        return (
            labels(rng, 100_000, 1024),
            padded_ids(rng, items, 1024, 20),
            normal(rng, 1024, 16),
            clicked,
            padded_ids(rng, 10_000, 1024, 12),
            (1 / (clicked * np.log(items))).astype(np.float32),
        )

    batches = [batch() for _ in range(NUM_BATCHES)]
    optimizer = keras.optimizers.Adagrad(0.05)
    step = minimize(optimizer, model, loss_fn)
    return Workload(step, signature_of(batches[0]), batches, state_of(model, optimizer))


def residual_block(x: keras.KerasTensor, time: keras.KerasTensor, width: int) -> keras.KerasTensor:
    def convolve(x: keras.KerasTensor) -> keras.KerasTensor:
        h = layers.Activation("swish")(layers.GroupNormalization(8)(x))
        return layers.Conv2D(width, 3, padding="same")(h)

    h = convolve(convolve(x) + layers.Dense(width)(ops.swish(time))[:, None, None, :])
    return h + (x if x.shape[-1] == width else layers.Conv2D(width, 1)(x))


def spatial_attention(x: keras.KerasTensor) -> keras.KerasTensor:
    _, rows, columns, width = x.shape
    h = layers.Reshape((rows * columns, width))(layers.GroupNormalization(8)(x))
    h = layers.MultiHeadAttention(4, width // 4)(h, h)
    return x + layers.Reshape((rows, columns, width))(h)


def infer_diffusion() -> Workload:
    """One guided DDIM step of a two-level U-Net with attention, on a 32x32x4 latent."""
    rng = seeded(21)
    latent, moment = keras.Input((32, 32, 4)), keras.Input(())
    condition = keras.Input((), dtype="int32")
    rates = np.exp(-np.log(10000) * np.arange(32) / 32).astype(np.float32)
    angles = ops.expand_dims(moment, -1) * rates[None]
    waves = ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=-1)
    time = layers.Dense(256)(layers.Dense(256, activation="swish")(waves))
    time = time + layers.Embedding(11, 256)(condition)
    high = residual_block(layers.Conv2D(64, 3, padding="same")(latent), time, 64)
    low = residual_block(layers.Conv2D(64, 3, strides=2, padding="same")(high), time, 128)
    low = residual_block(spatial_attention(low), time, 128)
    x = layers.Conv2D(64, 3, padding="same")(layers.UpSampling2D()(low))
    x = residual_block(layers.Concatenate()([x, high]), time, 64)
    x = layers.Activation("swish")(layers.GroupNormalization(8)(x))
    model = keras.Model([latent, moment, condition], layers.Conv2D(4, 3, padding="same")(x))
    perturb(rng, model.weights)
    signal = tf.constant(np.cumprod(1 - np.linspace(1e-4, 0.02, 1000)), tf.float32)

    def step(x: tf.Tensor, t: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
        both = [
            tf.concat([x, x], 0),
            tf.cast(tf.concat([t, t], 0), tf.float32),
            tf.concat([label + 1, tf.zeros_like(label)], 0),
        ]
        guided, plain = tf.split(model(both, training=False), 2)
        noise = plain + 4.0 * (guided - plain)
        now, then = (tf.gather(signal, at)[:, None, None, None] for at in (t, t - 20))
        clean = tf.clip_by_value((x - tf.sqrt(1 - now) * noise) / tf.sqrt(now), -3.0, 3.0)
        return tf.sqrt(then) * clean + tf.sqrt(1 - then) * noise

    batches = [
        (normal(rng, 1, 32, 32, 4), np.int32([800 - 200 * i]), labels(rng, 10, 1))
        for i in range(NUM_BATCHES)
    ]
    return Workload(step, signature_of(batches[0]), batches, state_of(model))


def train_pinn() -> Workload:
    """Physics-informed network for steady 2-D Navier-Stokes flow: 2,048 points, Adam."""
    rng = seeded(22)
    points = keras.Input((2,))
    model = keras.Model(points, layers.Dense(3)(mlp(points, (64,) * 5, "tanh")))
    perturb(rng, model.weights)
    viscosity = 0.01

    def loss_fn(inside: tf.Tensor, wall: tf.Tensor, wall_velocity: tf.Tensor) -> tf.Tensor:
        x, y = inside[:, :1], inside[:, 1:]
        with tf.GradientTape(persistent=True) as second:
            second.watch([x, y])
            with tf.GradientTape(persistent=True) as first:
                first.watch([x, y])
                u, v, p = tf.split(model(2.0 * tf.concat([x, y], axis=1) - 1.0), 3, axis=1)
            (u_x, u_y), (v_x, v_y), (p_x, p_y) = (first.gradient(f, [x, y]) for f in (u, v, p))
        u_curve = second.gradient(u_x, x) + second.gradient(u_y, y)
        v_curve = second.gradient(v_x, x) + second.gradient(v_y, y)
        residuals = (
            u * u_x + v * u_y + p_x - viscosity * u_curve,
            u * v_x + v * v_y + p_y - viscosity * v_curve,
            u_x + v_y,
            model(2.0 * wall - 1.0)[:, :2] - wall_velocity,
        )
        return tf.add_n([tf.reduce_mean(tf.square(residual)) for residual in residuals])

    def batch() -> Batch:
        wall = rng.random((256, 2), dtype=np.float32)
        wall[np.arange(256), labels(rng, 2, 256)] = labels(rng, 2, 256)
        lid = np.stack([wall[:, 1] == 1, np.zeros(256)], axis=1).astype(np.float32)
        return rng.random((2048, 2), dtype=np.float32), wall, lid

    batches = [batch() for _ in range(NUM_BATCHES)]
    optimizer = keras.optimizers.Adam(1e-3)
    step = minimize(optimizer, model, loss_fn)
    return Workload(step, signature_of(batches[0]), batches, state_of(model, optimizer))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    builder.__name__: builder
    for builder in (
        infer_vit,
        infer_conformer,
        train_gnn,
        train_two_tower,
        infer_diffusion,
        train_pinn,
    )
}
