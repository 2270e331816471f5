"""Runs one model of each keras.applications family with and without Spotweld, by turns.

For inference and for a step of training it prints how far the results differ, the speed-up, and
the ops that stay in TensorFlow. Exits with 1 if any differs or is slower.
"""

from __future__ import annotations

import argparse
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import spotweld

# The smallest model of each family, and the side of its images.
FAMILIES = {
    "convnext": ("ConvNeXtTiny", 64),
    "densenet": ("DenseNet121", 64),
    "efficientnet": ("EfficientNetB0", 64),
    "efficientnet_v2": ("EfficientNetV2B0", 64),
    "inception_resnet_v2": ("InceptionResNetV2", 107),
    "inception_v3": ("InceptionV3", 107),
    "mobilenet": ("MobileNet", 64),
    "mobilenet_v2": ("MobileNetV2", 64),
    "mobilenet_v3": ("MobileNetV3Small", 64),
    "nasnet": ("NASNetMobile", 64),
    "resnet": ("ResNet50", 64),
    "resnet_v2": ("ResNet50V2", 64),
    "vgg16": ("VGG16", 64),
    "vgg19": ("VGG19", 64),
    "xception": ("Xception", 71),
}
CLASSES = 10

# An untrained network can magnify a rounding many times. So the results may differ by TOLERANCE,
# or by MARGIN times what it does to TensorFlow's own if each pixel is off by one rounding.
TOLERANCE, MARGIN = 1e-4, 10

observe = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "observe.py"))["run"]

Outcome = Callable[[tf.Tensor], np.ndarray]


def distance(got: np.ndarray, want: np.ndarray) -> float:
    want = want.astype(np.float64)
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def make_model(family: str) -> keras.Model:
    name, side = FAMILIES[family]
    keras.utils.set_random_seed(0)
    trunk = getattr(keras.applications, name)(
        weights=None, include_top=False, input_shape=(side, side, 3), pooling="avg"
    )
    return keras.Model(trunk.input, keras.layers.Dense(CLASSES)(trunk.output))


def inference(model: keras.Model) -> tuple[Callable, Outcome]:
    step = tf.function(lambda x: model(x, training=False), autograph=False)
    return step, lambda x: step(x).numpy()


def training(model: keras.Model) -> tuple[Callable, Outcome]:
    """The outcome is the change of all weights in the first step."""
    optimizer = keras.optimizers.SGD(1e-3)
    optimizer.build(model.trainable_variables)
    start = [v.numpy() for v in model.variables]

    @tf.function(autograph=False)
    def step(x: tf.Tensor) -> tf.Tensor:
        labels = tf.range(x.shape[0]) % CLASSES
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    def outcome(x: tf.Tensor) -> np.ndarray:
        for variable, value in zip(model.variables, start, strict=True):
            variable.assign(value)
        step(x)
        pairs = zip(model.variables, start, strict=True)
        return np.concatenate([np.ravel(v.numpy() - x0) for v, x0 in pairs if x0.dtype.kind == "f"])

    return step, outcome


def seconds_by_turns(step: Callable, x: tf.Tensor, rounds: int) -> list[float]:
    """Without Spotweld, and with it."""
    times: dict[Callable, list[float]] = {spotweld.disable: [], spotweld.enable: []}
    for _ in range(rounds):
        for switch, own in times.items():
            switch()
            step(x)
            began = time.perf_counter()
            step(x)
            own.append(time.perf_counter() - began)
    return [statistics.median(own) for own in times.values()]


def compare(label: str, step: Callable, outcome: Outcome, x: tf.Tensor, rounds: int) -> bool:
    spotweld.disable()
    want = outcome(x)
    limit = max(TOLERANCE, MARGIN * distance(outcome(tf.constant(np.nextafter(x, 0))), want))
    spotweld.enable()
    fallbacks = spotweld.stats()["fallback_runs"]
    error = distance(outcome(x), want)
    stock, own = seconds_by_turns(step, x, rounds)
    run = observe(step, x)
    left = ", ".join(f"{run.ops[op]} {op}" for op in sorted(run.left)) or "nothing"
    if spotweld.stats()["fallback_runs"] > fallbacks:
        left += ", and clusters that did not compile"
    print(
        f"{label:<30} {'agrees' if error <= limit else 'DIFFERS'} ({error:.0e} of {limit:.0e})"
        f" {stock * 1e3:7.1f} ms to {own * 1e3:7.1f} ms, {stock / own:5.2f}x;"
        f" {run.clusters} clusters; left: {left}",
        flush=True,
    )
    spotweld.disable()
    return error <= limit and own <= stock


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["inference", "training"])
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"unknown families: {', '.join(sorted(unknown))}")

    passed = True
    for family in arguments.families or FAMILIES:
        model = make_model(family)
        shape = (arguments.batch, *model.input_shape[1:])
        x = tf.constant(np.random.default_rng(0).uniform(0, 255, shape), tf.float32)
        for mode in (inference, training):
            if arguments.only in (None, mode.__name__):
                label = f"{FAMILIES[family][0]} {mode.__name__}"
                passed &= compare(label, *mode(model), x, arguments.rounds)
        keras.backend.clear_session()
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
