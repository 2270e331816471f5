"""Convolutions and their gradients in every form, against NumPy.

Data are small whole numbers, so any order of summing gives the same bits.
"""

from __future__ import annotations

import gc
import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

import observe


@dataclass(frozen=True)
class Form:
    image: tuple[int, ...]
    taps: tuple[int, ...]
    channels: int
    outputs: int
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)
    padding: str | tuple[tuple[int, int], ...] = "SAME"
    groups: int = 1
    channels_first: bool = False
    batch: int = 2
    dtype: type = np.float32

    def widths(self):
        if self.padding != "SAME":
            return [(0, 0)] * len(self.image) if self.padding == "VALID" else list(self.padding)
        axes = zip(self.image, self.taps, self.strides, self.dilations, strict=True)
        totals = [max((-(-n // s) - 1) * s + (t - 1) * d + 1 - n, 0) for n, t, s, d in axes]
        return [(total // 2, total - total // 2) for total in totals]

    def stored(self, x):
        return (np.moveaxis(x, -1, 1) if self.channels_first else x).astype(self.dtype)

    def per_axis(self, spatial, other):
        return [other, other, *spatial] if self.channels_first else [other, *spatial, other]


def example(f: Form, seed=0):
    """(x, w, dy) and (y, dx, dw), tap by tap."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-2, 3, (f.batch, *f.image, f.channels)).astype(float)
    w = rng.integers(-2, 3, (*f.taps, f.channels // f.groups, f.outputs)).astype(float)
    padded = np.pad(x, [(0, 0), *f.widths(), (0, 0)])
    axes = zip(padded.shape[1:-1], f.taps, f.strides, f.dilations, strict=True)
    positions = [(n - (t - 1) * d - 1) // s + 1 for n, t, s, d in axes]
    dy = rng.integers(-2, 3, (f.batch, *positions, f.outputs)).astype(float)

    y, dx, dw = np.zeros_like(dy), np.zeros_like(padded), np.zeros_like(w)
    dy_rows = dy.reshape(-1, f.groups, f.outputs // f.groups)
    for tap in itertools.product(*map(range, f.taps)):
        axes = zip(tap, positions, f.strides, f.dilations, strict=True)
        at = (slice(None), *(slice(t * d, t * d + (p - 1) * s + 1, s) for t, p, s, d in axes))
        rows = padded[at].reshape(len(dy_rows), f.groups, -1)
        matrices = w[tap].reshape(-1, f.groups, f.outputs // f.groups)
        y += np.einsum("rgc,cgo->rgo", rows, matrices).reshape(y.shape)
        dx[at] += np.einsum("rgo,cgo->rgc", dy_rows, matrices).reshape(dx[at].shape)
        dw[tap] = np.einsum("rgc,rgo->cgo", rows, dy_rows).reshape(w[tap].shape)
    inside = (slice(before, before + n) for n, (before, _) in zip(f.image, f.widths(), strict=True))
    given = f.stored(x), w.astype(f.dtype), f.stored(dy)
    return given, (f.stored(y), f.stored(dx[(slice(None), *inside)]), dw.astype(f.dtype))


def convolve(f: Form, x, w, dy):
    """Each result passes through an epilogue, which changes nothing."""
    is_2d, raw = len(f.image) == 2, tf.raw_ops
    attrs = {
        "strides": f.per_axis(f.strides, 1),
        "dilations": f.per_axis(f.dilations, 1),
        "padding": f.padding if isinstance(f.padding, str) else "EXPLICIT",
        "data_format": "".join(f.per_axis("HW" if is_2d else "DHW", "C")).replace("C", "N", 1),
    }
    if attrs["padding"] == "EXPLICIT":
        attrs["explicit_paddings"] = np.ravel(f.per_axis(f.padding, (0, 0))).tolist()
    forward = raw.Conv2D if is_2d else raw.Conv3D
    to_input = raw.Conv2DBackpropInput if is_2d else raw.Conv3DBackpropInputV2
    to_filter = raw.Conv2DBackpropFilter if is_2d else raw.Conv3DBackpropFilterV2
    results = (
        forward(input=x, filter=w, **attrs),
        to_input(input_sizes=tf.shape(x), filter=w, out_backprop=dy, **attrs),
        to_filter(input=x, filter_sizes=tf.shape(w), out_backprop=dy, **attrs),
    )
    return [tf.maximum(result, -60000) for result in results]


VOLUME = {"strides": (1, 1, 1), "dilations": (1, 1, 1)}
FORMS = [
    Form((9, 7), (3, 3), 40, 70),
    Form((13, 14), (3, 3), 40, 70),
    Form((15, 11), (3, 3), 66, 32, padding="VALID", channels_first=True),
    Form((9, 8), (3, 3), 17, 16, strides=(2, 2)),
    Form((8, 9), (1, 1), 16, 24, strides=(2, 2)),
    Form((6, 5), (1, 1), 20, 33, padding="VALID"),
    Form((13, 12), (7, 7), 3, 16, strides=(2, 2), padding=((3, 3), (0, 8))),
    Form((11, 12), (3, 2), 5, 9, strides=(2, 3), dilations=(3, 2)),
    Form((12, 12), (3, 3), 4, 1, strides=(2, 1), dilations=(2, 2), padding="VALID"),
    Form((9, 10), (4, 4), 3, 20, strides=(2, 2)),
    Form((9, 14), (4, 4), 16, 8, strides=(4, 4), padding="VALID"),
    Form((7, 6), (3, 5), 2, 6, strides=(1, 2), padding="VALID"),
    Form((1, 40), (1, 5), 1, 12),
    Form((1, 150), (1, 131), 1, 1),
    Form((9, 10), (3, 4), 1, 1, strides=(1, 2)),
    Form((6, 7), (3, 3), 19, 3, strides=(1, 2)),
    Form((7, 6), (3, 3), 12, 24, strides=(1, 2), groups=3),
    Form((7, 8), (3, 3), 35, 35, groups=35),
    Form((8, 9), (7, 7), 200, 200, groups=200),
    Form((7, 13), (3, 4), 3, 3, strides=(2, 1), dilations=(1, 2), groups=3),
    Form((15, 14), (5, 3), 6, 12, strides=(2, 1), dilations=(1, 2), groups=6),
    Form((6, 7), (3, 2), 5, 18, strides=(2, 1), channels_first=True, padding=((1, 0), (2, 1))),
    Form((6, 7), (3, 3), 9, 9, groups=9, channels_first=True),
    Form((6, 7), (3, 3), 9, 10, strides=(2, 2), dtype=np.float64),
    Form((6, 7), (3, 3), 9, 10, strides=(2, 1), dtype=np.float16),
    Form((4, 5, 6), (2, 3, 2), 3, 17, strides=(2, 1, 2), dilations=(1, 2, 1)),
    Form((4, 4, 6), (2, 2, 2), 3, 8, strides=(2, 2, 2), dilations=(1, 1, 1)),
    Form((4, 3, 5), (3, 2, 2), 4, 6, groups=2, channels_first=True, **VOLUME),
]


def assert_right(forms, wanted, results):
    for f, want, got in zip(forms, wanted, results, strict=True):
        for name, a, b in zip(("y", "dx", "dw"), want, got, strict=True):
            np.testing.assert_array_equal(b.numpy(), a, f"{name} of {f}", strict=True)


def as_function(forms, given, leaves_sizes_open):
    def spec(f, x, is_image):
        shape = f.per_axis([None] * len(f.image), x.shape[1 if f.channels_first else -1])
        shape = [None, *shape[1:]] if is_image and leaves_sizes_open else x.shape
        return tf.TensorSpec(shape, x.dtype)

    def body(*flat):
        return [convolve(f, *flat[3 * i : 3 * i + 3]) for i, f in enumerate(forms)]

    pairs = zip(forms, given, strict=True)
    specs = [spec(f, x, i != 1) for f, arrays in pairs for i, x in enumerate(arrays)]
    return tf.function(body, input_signature=specs, autograph=False).get_concrete_function()


def tensors(given):
    return [tf.constant(x) for arrays in given for x in arrays]


@pytest.mark.parametrize("leaves_sizes_open", [False, True], ids=["static", "open"])
def test_every_form(leaves_sizes_open, sw):
    given, wanted = zip(*map(example, FORMS), strict=True)
    function = as_function(FORMS, given, leaves_sizes_open)
    run = observe.run(function, *tensors(given))
    assert not run.left
    assert_right(FORMS, wanted, run.result)
    if not leaves_sizes_open:
        return

    compilations = sw.stats()["compilations"]
    for more in (1, 6):
        forms = [replace(f, batch=more, image=tuple(n + more for n in f.image)) for f in FORMS]
        given, wanted = zip(*map(example, forms), strict=True)
        assert_right(forms, wanted, function(*tensors(given)))
    assert sw.stats()["compilations"] == compilations


def test_a_long_filter_spans_the_image_and_then_does_not(sw):
    forms = [Form((5, width), (2, 9), 3, 4, padding=((0, 0), (1, 0))) for width in (8, 11, 8)]
    function = as_function(forms[:1], [example(forms[0])[0]], leaves_sizes_open=True)
    for form in forms:
        given, wanted = example(form)
        assert_right([form], [wanted], function(*tensors([given])))


@pytest.mark.parametrize(
    "form",
    [Form((2, 2), (3, 3), 96, 96, batch=64), Form((40, 40), (7, 7), 32, 3, dtype=np.float16)],
    ids=["a filter's gradient for each small image", "narrow windows for few outputs"],
)
def test_no_large_copy_is_made_of(form, sw):
    """Either would take 20 MB."""
    given, wanted = example(form)
    function = as_function([form], [given], leaves_sizes_open=True)
    gc.collect()
    before = sw.stats()["bytes_held"]
    assert_right([form], [wanted], function(*tensors([given])))
    assert sw.stats()["bytes_held"] - before < 8 << 20


def test_the_spare_outputs_of_a_batch_norms_gradient_have_their_declared_shape(sw):
    """TensorFlow checks that where a branch keeps them for its own gradient."""

    @tf.function
    def spare(x, c):
        saved = {"reserve_space_1": c, "reserve_space_2": c}
        return tf.raw_ops.FusedBatchNormGrad(y_backprop=x, x=x, scale=c, **saved)[3:]

    sw.enable(strict=True, min_nodes=1)
    run = observe.run(spare, tf.ones([2, 2, 2, 3]), tf.ones(3))
    assert [y.shape for y in run.result] == [[0], [0]]
    assert not run.left
