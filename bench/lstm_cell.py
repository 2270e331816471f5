"""A training step of a 35-step LSTM: basic_lstm_cell against the same cell in stock TensorFlow."""

import argparse
import time

import numpy as np
import tensorflow as tf

import spotweld

STEPS = 35


def stock_cell(x, h, c, w, b):
    i, j, f, o = tf.split(tf.concat([x, h], 1) @ w + b, 4, 1)
    c = tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
    return c, tf.sigmoid(o) * tf.tanh(c)


def measure(cell, batch, hidden, repeats):
    """The least seconds that a step took, and the last loss."""
    rng = np.random.default_rng(0)
    xs = tf.constant(rng.standard_normal((STEPS, batch, hidden), np.float32))
    w = tf.Variable(rng.standard_normal((2 * hidden, 4 * hidden), np.float32) / hidden**0.5)
    b = tf.Variable(tf.zeros([4 * hidden]))

    @tf.function
    def step(xs):
        with tf.GradientTape() as tape:
            c = h = tf.zeros([batch, hidden])
            loss = 0.0
            for x in tf.unstack(xs):
                c, h = cell(x, h, c, w, b)[:2]
                loss += tf.reduce_mean(h * h)
        for variable, gradient in zip((w, b), tape.gradient(loss, (w, b)), strict=True):
            variable.assign_sub(0.01 * gradient)
        return loss

    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        loss = float(step(xs))
        times.append(time.perf_counter() - start)
    return min(times), loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=20)
    parser.add_argument("--hidden", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=50)
    sizes = vars(parser.parse_args())

    stock, stock_loss = measure(stock_cell, **sizes)
    spotweld.enable(strict=True)
    own, own_loss = measure(spotweld.ops.basic_lstm_cell, **sizes)
    np.testing.assert_allclose(own_loss, stock_loss, rtol=1e-4)
    print(f"stock {stock * 1e3:.2f} ms, Spotweld {own * 1e3:.2f} ms: {stock / own:.2f}x")


if __name__ == "__main__":
    main()
