"""Trains a small classifier and a small language model in float32 and in both narrow types.

The data is made here, and has noise, so that each loss levels off above zero. A seed picks the
first weights and the batches. The final loss is measured in float32, on data that training never
saw. A narrow type passes if its mean over the seeds is as close to float32's mean as float32's
seeds are to each other.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from workloads import Batch, Rng, TokenAndPosition

import spotweld

MODES = ("origin", "mixed_bfloat16", "mixed_float16")
BATCH, HELD_OUT = 32, 2048
CLASSES, SIDE = 10, 12
VOCABULARY, LENGTH, WIDTH = 16, 16, 32

_world = np.random.default_rng(0)
PATTERNS = _world.standard_normal((CLASSES, SIDE, SIDE, 1))
SUCCESSORS = _world.dirichlet(np.full(VOCABULARY, 0.1), VOCABULARY).cumsum(-1)


def noisy_patterns(rng: Rng, count: int) -> Batch:
    classes = rng.integers(0, CLASSES, count)
    images = 0.25 * PATTERNS[classes] + rng.standard_normal((count, SIDE, SIDE, 1))
    return images.astype(np.float32), classes.astype(np.int32)


def texts(rng: Rng, count: int) -> Batch:
    """A token depends on the one two places before it, which only attention can see."""
    tokens = rng.integers(0, VOCABULARY, (count, LENGTH + 1), dtype=np.int32)
    for place in range(2, LENGTH + 1):
        chances = SUCCESSORS[tokens[:, place - 2], :-1]
        tokens[:, place] = (chances < rng.random((count, 1))).sum(-1)
    return tokens[:, :-1], tokens[:, 1:]


def classifier() -> keras.Model:
    images = keras.Input((SIDE, SIDE, 1))
    x = layers.Conv2D(16, 3, padding="same", activation="gelu")(images)
    x = layers.Conv2D(16, 3, 2, padding="same", activation="relu")(x)
    return keras.Model(images, layers.Dense(CLASSES)(layers.Flatten()(x)))


def language_model() -> keras.Model:
    ids = keras.Input((LENGTH,), dtype="int32")
    x = TokenAndPosition(VOCABULARY, LENGTH, WIDTH)(ids)
    h = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(2, WIDTH // 2)(h, h, use_causal_mask=True)
    h = layers.LayerNormalization()(x)
    x = x + layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, activation="gelu")(h))
    return keras.Model(ids, layers.Dense(VOCABULARY)(layers.LayerNormalization()(x)))


@dataclass
class Task:
    build: Callable[[], keras.Model]
    sample: Callable[[Rng, int], Batch]


TASKS = {
    "classifier": Task(classifier, noisy_patterns),
    "language_model": Task(language_model, texts),
}


def final_losses(task: Task, seeds: Sequence[int], steps: int) -> dict[str, list[float]]:
    """By mode, for each seed. One traced step serves all, since it follows `enable`."""
    model = task.build()
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, steps))
    optimizer.build(model.trainable_variables)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    fresh = [variable.numpy() for variable in optimizer.variables]
    inputs, targets = task.sample(np.random.default_rng(1 << 20), HELD_OUT)

    @tf.function
    def step(x: tf.Tensor, y: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = loss_of(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))

    losses: dict[str, list[float]] = {mode: [] for mode in MODES}
    for seed in seeds:
        keras.utils.set_random_seed(seed)
        weights, rng = task.build().get_weights(), np.random.default_rng(seed)
        batches = [tuple(map(tf.constant, task.sample(rng, BATCH))) for _ in range(steps)]
        for mode in MODES:
            model.set_weights(weights)
            optimizer.set_weights(fresh)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*will not be faster")
                spotweld.enable(precision_mode=mode, strict=True)
            for batch in batches:
                step(*batch)
            losses[mode].append(float(loss_of(targets, model(inputs))))
    return losses


def strays(losses: dict[str, list[float]]) -> list[str]:
    """The modes that end outside the spread of float32's seeds."""
    wide = losses["origin"]
    mean, spread = statistics.fmean(wide), max(wide) - min(wide)
    return [mode for mode in MODES if not abs(statistics.fmean(losses[mode]) - mean) <= spread]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3000)
    args = parser.parse_args()
    if args.seeds < 2 or args.steps < 1:
        parser.error("it takes at least two seeds and one step")

    failed = False
    for name, task in TASKS.items():
        losses = final_losses(task, range(args.seeds), args.steps)
        print(name)
        for mode, own in losses.items():
            verdict = "  outside the spread" if mode in strays(losses) else ""
            each = " ".join(f"{loss:.4f}" for loss in own)
            print(f"    {mode:15} mean {statistics.fmean(own):.4f}  of {each}{verdict}", flush=True)
        failed |= bool(strays(losses))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
