"""Keras 3's built-in layers, losses, metrics and optimizers, each as a small step.

As a script, it runs them all, or those named, against eager TensorFlow, and prints the ops that
each leaves to TensorFlow. test_keras_parts.py runs a share of them.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import keras
import numpy as np
import tensorflow as tf

import observe
import spotweld

BATCH = 4


def floats(*shape, low=-2.0, high=2.0):
    return lambda rng: rng.uniform(low, high, (BATCH, *shape)).astype(np.float32)


def ids(limit, *shape, dtype=np.int32):
    return lambda rng: rng.integers(0, limit, (BATCH, *shape)).astype(dtype)


def shares(rng):
    return rng.dirichlet(np.ones(5), BATCH).astype(np.float32)


def one_hot(rng):
    return np.eye(5, dtype=np.float32)[rng.integers(0, 5, BATCH)]


ROWS, SEQUENCES, IMAGES, VOLUMES = floats(6), floats(6, 4), floats(6, 6, 4), floats(4, 4, 4, 2)
BY_RANK = {"1D": SEQUENCES, "2D": IMAGES, "3D": VOLUMES}
PHOTOS = floats(8, 8, 3, low=0, high=255)
UNIT, BITS = floats(5, low=0.02, high=0.98), ids(2, 5, dtype=np.float32)


@dataclass
class Step:
    """`call` takes the inputs and gives tensors. It may change the variables."""

    call: Callable
    inputs: list[np.ndarray]
    variables: list = field(default_factory=list)


def draw(makers):
    rng = np.random.default_rng(0)
    return [make(rng) for make in makers]


def with_gradients(call, inputs, weights):
    sources = [x for x in inputs if x.dtype.is_floating] + [w.value for w in weights]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = tf.nest.flatten(call())
        losses = [tf.reduce_sum(tf.sin(y * 0.1)) for y in outputs if y.dtype.is_floating]
    gradients = tape.gradient(losses, sources) if losses and sources else []
    return outputs + [tf.convert_to_tensor(x) for x in gradients if x is not None]


def layer_step(make, makers, is_list=False, trains=True):
    layer, inputs = make(), draw(makers)

    def apply(xs, training):
        return layer(list(xs), training=training) if is_list else layer(*xs, training=training)

    def call(*xs):
        if not trains:
            return [apply(xs, False), apply(xs, True)]
        trained = with_gradients(lambda: apply(xs, True), xs, layer.trainable_variables)
        return [apply(xs, False), trained]

    if type(layer).__name__.endswith("Transpose"):  # See COMPILED.
        layer.build(inputs[0].shape)
    else:
        apply([tf.constant(x) for x in inputs], False)
    return Step(call, inputs, layer.variables)


def loss_step(make, makers):
    loss = make()
    return Step(
        lambda y, guess, weight: with_gradients(lambda: loss(y, guess, weight), [guess], []),
        draw(makers),
    )


def metric_step(make, makers):
    metric, inputs = make(), draw(makers)
    metric.update_state(*inputs)

    def call(*xs):
        metric.update_state(*xs)
        return metric.result()

    return Step(call, inputs, metric.variables)


def optimizer_step(make):
    """With a dense gradient and a sparse one."""
    optimizer = make()
    weights = [keras.Variable(x) for x in draw([ROWS, UNIT])]
    optimizer.build(weights)

    def call(x, rows):
        with tf.GradientTape() as tape:
            picked = tf.gather(weights[1].value, rows)
            loss = tf.reduce_sum(tf.sin(x * weights[0])) + tf.reduce_sum(tf.sin(picked))
        optimizer.apply(tape.gradient(loss, weights))
        return loss

    return Step(call, draw([ROWS, ids(BATCH)]), weights + optimizer.variables)


def label(name, options):
    return name + (f"({', '.join(f'{k}={v}' for k, v in options.items())})" if options else "")


PARTS: dict[str, Callable[[], Step]] = {}


def layers(names, *makers, arguments=(), is_list=False, trains=True, **options):
    """A `#` in a name stands for 1D, 2D and 3D."""
    for pattern in names.split():
        for rank in BY_RANK if "#" in pattern else [""]:
            name = pattern.replace("#", rank)
            if hasattr(keras.layers, name):
                make = partial(getattr(keras.layers, name), *arguments, **options)
                inputs = makers or [BY_RANK[rank]]
                key = label(f"layers.{name}", options)
                PARTS[key] = partial(layer_step, make, inputs, is_list, trains)


def wrapped(name, make, *makers):
    PARTS[f"layers.{name}"] = partial(layer_step, make, makers)


L = keras.layers
layers("Dense TernaryDense", ROWS, arguments=[3])
layers("EinsumDense", SEQUENCES, arguments=["abc,cd->abd", (6, 3)])
layers("Embedding ReversibleEmbedding", ids(9, 3), arguments=[9, 4], mask_zero=True)
layers("Identity Flatten Masking ActivityRegularization", SEQUENCES)
layers("ELU LeakyReLU PReLU ReLU Softmax", SEQUENCES)
layers("ReLU", ROWS, max_value=1.5, negative_slope=0.1, threshold=0.2)
layers("Reshape", SEQUENCES, arguments=[(-1, 3)])
layers("Permute", SEQUENCES, arguments=[(2, 1)])
layers("RepeatVector", ROWS, arguments=[3])
layers("Conv# Conv#Transpose SeparableConv#", arguments=[2, 2], strides=2, padding="same")
layers("Conv# Conv#Transpose", arguments=[2, 2], dilation_rate=2)
layers("Conv#", arguments=[2, 2], groups=2)
layers("Conv# Conv#Transpose SeparableConv#", arguments=[2, 2], data_format="channels_first")
layers("Conv1D", SEQUENCES, arguments=[2, 2], padding="causal")
layers("DepthwiseConv#", arguments=[2], depth_multiplier=2)
layers("MaxPooling# AveragePooling#", arguments=[2])
layers("MaxPooling# AveragePooling#", arguments=[2], data_format="channels_first")
layers("AdaptiveMaxPooling# AdaptiveAveragePooling#", arguments=[3])
layers("GlobalMaxPooling# GlobalAveragePooling# UpSampling# ZeroPadding#")
layers("Cropping#", arguments=[1])
for method in ("bilinear", "bicubic", "lanczos3"):
    layers("UpSampling2D", IMAGES, interpolation=method)
layers("BatchNormalization LayerNormalization RMSNormalization UnitNormalization", IMAGES)
layers("GroupNormalization", IMAGES, groups=2)
layers("Normalization", ROWS, mean=0.5, variance=2.0)
layers("Dropout AlphaDropout GaussianDropout GaussianNoise", SEQUENCES, arguments=[0.3])
layers("SpatialDropout#", arguments=[0.3])
layers("Add Subtract Multiply Average Maximum Minimum Concatenate", ROWS, ROWS, is_list=True)
layers("Dot", SEQUENCES, SEQUENCES, is_list=True, axes=1, normalize=True)
layers("Attention AdditiveAttention", SEQUENCES, SEQUENCES, is_list=True, dropout=0.2)
layers("MultiHeadAttention", SEQUENCES, SEQUENCES, arguments=[2, 3])
layers("GroupQueryAttention", SEQUENCES, SEQUENCES, arguments=[3, 4, 2], dropout=0.2)
layers("SimpleRNN LSTM GRU", SEQUENCES, arguments=[3], return_sequences=True)
layers("LSTM GRU", SEQUENCES, arguments=[3], dropout=0.2, recurrent_dropout=0.2)
layers("ConvLSTM1D", floats(2, 4, 2), arguments=[2, 2])
layers("ConvLSTM2D", floats(2, 4, 4, 2), arguments=[2, 2])
layers("ConvLSTM3D", floats(2, 3, 3, 3, 2), arguments=[2, 2])
wrapped("Bidirectional", lambda: L.Bidirectional(L.GRU(3)), SEQUENCES)
wrapped("StackedRNNCells", lambda: L.RNN([L.LSTMCell(3), L.GRUCell(2)]), SEQUENCES)
wrapped("TimeDistributed", lambda: L.TimeDistributed(L.Dense(3)), SEQUENCES)
wrapped("SpectralNormalization", lambda: L.SpectralNormalization(L.Dense(3)), ROWS)
for name, _ in inspect.getmembers(keras.activations, inspect.isfunction):
    if name not in ("get", "serialize", "deserialize", "threshold"):
        layers("Activation", ROWS, activation=name)

preprocessing = partial(layers, trains=False)
for mode in ("one_hot", "multi_hot", "count"):
    preprocessing("CategoryEncoding", ids(5, 3), arguments=[5], output_mode=mode)
preprocessing("Discretization", ROWS, arguments=[[-1.0, 0.0, 1.0]])
preprocessing("Rescaling", PHOTOS, arguments=[0.5, 1.0])
preprocessing("CenterCrop RandomCrop Resizing", PHOTOS, arguments=[5, 6])
for method in ("nearest", "bicubic", "area"):
    preprocessing("Resizing", PHOTOS, arguments=[5, 11], interpolation=method)
preprocessing("Resizing", PHOTOS, arguments=[5, 6], antialias=True)
preprocessing("AutoContrast RandomFlip RandomGrayscale RandomInvert", PHOTOS)
preprocessing("Equalization", PHOTOS, bins=4)
preprocessing("Solarization RandomErasing RandomGaussianBlur RandomPerspective", PHOTOS)
preprocessing("RandomElasticTransform MixUp CutMix RandAugment Mosaic", PHOTOS)
preprocessing("AugMix", PHOTOS, num_chains=1, chain_depth=1)
preprocessing("ContrastLimitedAdaptiveHistogramEqualization", PHOTOS, tile_grid_size=(2, 2))
preprocessing("RandomBrightness RandomContrast RandomHue RandomSaturation", PHOTOS, arguments=[0.3])
preprocessing("RandomColorDegeneration RandomSharpness RandomRotation", PHOTOS, arguments=[0.3])
preprocessing("RandomZoom RandomShear RandomTranslation", PHOTOS, arguments=[0.3, 0.2])
preprocessing("RandomPosterization", PHOTOS, arguments=[4])
preprocessing("RandomColorJitter", PHOTOS, arguments=[(0, 255), 0.2, 0.2, 0.2, 0.2])
layers("STFTSpectrogram", floats(32, 1), frame_length=8, frame_step=4, fft_length=8, window=None)


def subclasses(module, base):
    found = dict(inspect.getmembers(module, inspect.isclass))
    return {name: kind for name, kind in found.items() if issubclass(kind, base) and kind != base}


def truth_and_guess(name):
    if "Sparse" in name:
        return [ids(5), shares]
    if name in ("IoU", "MeanIoU"):
        return [ids(5, 3), ids(5, 3)]
    if name == "Circle":
        return [ids(2), UNIT]
    if name in ("Mean", "Sum"):
        return [UNIT]
    is_categorical = any(word in name for word in ("Categorical", "OneHot", "KL", "Score"))
    return [one_hot, shares] if is_categorical else [BITS, UNIT]


NEEDS = {
    "num_classes": 5,
    "target_class_ids": [0, 1],
    "fn": keras.losses.mean_absolute_error,
    **dict.fromkeys(("precision", "recall", "sensitivity", "specificity"), 0.5),
}


def maker_of(kind):
    needed = [k for k, v in inspect.signature(kind).parameters.items() if v.default is v.empty]
    return partial(kind, **{name: NEEDS[name] for name in needed if name in NEEDS})


for name, kind in subclasses(keras.losses, keras.Loss).items():
    if name != "CTC":
        makers = [ids(5), shares] if "Generalized" in name else truth_and_guess(name)
        PARTS[f"losses.{name}"] = partial(loss_step, kind, [*makers, floats(low=0)])
for name, kind in subclasses(keras.metrics, keras.Metric).items():
    PARTS[f"metrics.{name}"] = partial(metric_step, maker_of(kind), truth_and_guess(name))
for options in ({"curve": "PR"}, {"multi_label": True}, {"thresholds": [0.2, 0.7]}):
    make = partial(keras.metrics.AUC, **options)
    PARTS[label("metrics.AUC", options)] = partial(metric_step, make, [BITS, UNIT])
PARTS["metrics.Precision(top_k=2)"] = partial(
    metric_step, partial(keras.metrics.Precision, top_k=2), [BITS, UNIT]
)

OPTIMIZERS = subclasses(keras.optimizers, keras.Optimizer)
for name, kind in OPTIMIZERS.items():
    if name not in ("LossScaleOptimizer", "MultiOptimizer"):
        PARTS[f"optimizers.{name}"] = partial(optimizer_step, kind)
PARTS["optimizers.LossScaleOptimizer"] = partial(
    optimizer_step, lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
)
for name, options in [
    ("SGD", {"momentum": 0.9, "nesterov": True, "clipnorm": 0.5, "use_ema": True}),
    ("Adam", {"amsgrad": True, "global_clipnorm": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "clipvalue": 0.5}),
]:
    make = partial(OPTIMIZERS[name], **options)
    PARTS[label(f"optimizers.{name}", options)] = partial(optimizer_step, make)
for name, arguments in {
    "CosineDecay": (0.1, 5, 0.0, "decay", 0.2, 1),
    "CosineDecayRestarts": (0.1, 1),
    "ExponentialDecay": (0.1, 2, 0.5),
    "InverseTimeDecay": (0.1, 2, 0.5),
    "PiecewiseConstantDecay": ([0, 5], [0.1, 0.2, 0.3]),
    "PolynomialDecay": (0.1, 5),
}.items():
    schedule = getattr(keras.optimizers.schedules, name)(*arguments)
    PARTS[f"schedules.{name}"] = partial(optimizer_step, partial(keras.optimizers.SGD, schedule))


# These draw other numbers once they are traced, so a stock tf.function is their reference.
TRACED = ("layers.AugMix", "layers.RandomElasticTransform")
# Without oneDNN, eager TensorFlow refuses these on a CPU, so XLA is their reference.
COMPILED = ("Transpose(dilation_rate", "Transpose(data_format")


def compare(name: str) -> tuple[list[str], set[str]]:
    """Takes two steps in eager TensorFlow, and the same two with Spotweld and any batch size.

    Returns how their results and variables differ, and the ops that TensorFlow computed.
    """
    spotweld.disable()
    keras.utils.set_random_seed(0)
    step = PARTS[name]()
    inputs = [tf.constant(x) for x in step.inputs]
    start = [v.numpy() for v in step.variables]

    def outcome(call):
        results = tf.nest.flatten([call(*inputs), call(*inputs)])
        return [np.array(x.numpy()) for x in results + list(step.variables)]

    signature = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in inputs]
    function = tf.function(step.call, input_signature=signature, autograph=False)
    function = function.get_concrete_function()
    reference = function if name.startswith(TRACED) else step.call
    if any(word in name for word in COMPILED):
        reference = tf.function(step.call, autograph=False, jit_compile=True)
    wanted = outcome(reference)
    for variable, value in zip(step.variables, start, strict=True):
        variable.assign(value)
    spotweld.enable(min_nodes=1, strict=True)
    run = observe.run(outcome, function)
    faults = [
        f"result {i}: expected {want.ravel()[:4]}, got {got.ravel()[:4]}"
        for i, (want, got) in enumerate(zip(wanted, run.result, strict=True))
        if not is_close(want, got)
    ]
    return faults, run.left


def is_close(want, got):
    if (want.shape, want.dtype) != (got.shape, got.dtype) or want.dtype.kind != "f":
        return want.dtype == got.dtype and np.array_equal(want, got)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0.1)
    return np.allclose(got, want, rtol=0, atol=2e-5 * scale, equal_nan=True)


def main(words):
    is_right = True
    for name in PARTS:
        if not words or any(word in name for word in words):
            faults, left = compare(name)
            print(f"{name}: {'; '.join(faults) or 'agrees'}; left: {' '.join(sorted(left)) or '-'}")
            is_right &= not faults
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
