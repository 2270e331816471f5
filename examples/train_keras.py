"""Trains one Keras model with and without Spotweld, and prints both times and losses."""

from __future__ import annotations

import time

import keras
import numpy as np

import spotweld

FEATURES, CLASSES, BATCH = 784, 10, 128


def make_data(count: int = 12_800) -> tuple[np.ndarray, np.ndarray]:
    """Noisy points around one centre for each class."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((CLASSES, FEATURES), dtype=np.float32) * 0.08
    labels = rng.integers(0, CLASSES, count)
    return centres[labels] + rng.standard_normal((count, FEATURES), dtype=np.float32), labels


def make_model() -> keras.Model:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((FEATURES,))])
    for width in (1024, 512, 256):
        model.add(keras.layers.Dense(width, activation="gelu"))
        model.add(keras.layers.LayerNormalization())
    model.add(keras.layers.Dense(CLASSES))
    model.compile(
        optimizer=keras.optimizers.Adam(1e-4),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        jit_compile=False,
    )
    return model


def fit(model: keras.Model, x: np.ndarray, y: np.ndarray, epochs: int) -> tuple[float, float]:
    """The seconds that an epoch takes, and the last one's loss.

    The clock stops when training ends. After that, tf.data may or may not wait for its tuning
    thread's next wake-up, at 1.3 s, 2.6 s and so on from the start, with or without Spotweld.
    """
    times = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_train_end=lambda _: times.append(time.perf_counter()))
    history = model.fit(x, y, BATCH, epochs, verbose=0, callbacks=[clock], shuffle=False).history
    return (times[1] - times[0]) / epochs, history["loss"][-1]


def report(name: str, x: np.ndarray, y: np.ndarray) -> float:
    model = make_model()
    first, _ = fit(model, x, y, epochs=1)
    later, loss = fit(model, x, y, epochs=3)
    print(f"{name:<10}  first epoch {first:.2f} s, later epochs {later:.2f} s, loss {loss:.5f}")
    return later


def main() -> None:
    x, y = make_data()
    stock = report("TensorFlow", x, y)
    spotweld.enable()
    ours = report("Spotweld", x, y)
    print(f"{stock / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
