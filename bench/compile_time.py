"""Compares the time to compile a training step of 20,000 nodes with the time to trace it.

Exits with 1 if compiling takes a tenth of the tracing or more.
"""

from __future__ import annotations

import sys
import time

import keras
import numpy as np
import tensorflow as tf

import spotweld

NODES, TARGET = 20_000, 0.1
BLOCKS, WIDTH, TOKENS = 18, 32, 8


def make_model() -> keras.Model:
    """A deep, thin transformer."""
    x = inputs = keras.Input((TOKENS, WIDTH))
    for _ in range(BLOCKS):
        h = keras.layers.LayerNormalization()(x)
        x = x + keras.layers.MultiHeadAttention(2, WIDTH // 2)(h, h)
        h = keras.layers.Dense(2 * WIDTH, "gelu")(keras.layers.LayerNormalization()(x))
        x = x + keras.layers.Dense(WIDTH)(h)
    return keras.Model(inputs, x)


def main() -> int:
    model, optimizer = make_model(), keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    @tf.function(input_signature=[tf.TensorSpec([None, TOKENS, WIDTH])])
    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True)))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    start = time.perf_counter()
    nodes = len(step.get_concrete_function().graph.get_operations())
    tracing = time.perf_counter() - start

    spotweld.enable(strict=True)
    step(np.ones([4, TOKENS, WIDTH], np.float32))
    stats = spotweld.stats()
    share = stats["compile_seconds"] / tracing
    print(f"{nodes} nodes: traced in {tracing:.2f} s, compiled in {stats['compile_seconds']:.2f} s")
    print(f"{share:.1%} of the tracing; the target is under {TARGET:.0%}")
    return int(nodes < NODES or not stats["compilations"] or share >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
