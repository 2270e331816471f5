"""Convolutions, in the forms whose gradients all of TensorFlow's CPU kernels have."""

from __future__ import annotations

import tensorflow as tf

from ..builder import FLOATS, Builder, Dim, Value, need
from .table import input_names, makes


@makes("Conv2D DepthwiseConv2dNative", 2)
@makes("Conv Conv3D Conv2DBackpropInput Conv2DBackpropFilter", 1.2)
@makes("Conv3DBackpropInputV2 Conv3DBackpropFilterV2", 0.2)
@makes("DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter", 0.4)
def convolution(b: Builder, op: str) -> None:
    rank, is_depthwise = 3 if "3D" in op else 2, "Depthwise" in op
    x = b.pick(FLOATS, least=2, most=rank + 2)
    while x.rank < rank + 2:
        x = b.raw("ExpandDims", input=x, axis=b.between(0, x.rank - 1))
    image = x.shape[1:-1]
    outputs = b.fixed(b.between(1, 2)) if is_depthwise else b.dim()
    need(all(min(dim) for dim in (*x.shape, outputs)))

    padding = b.choice(("SAME", "VALID"))
    # oneDNN's gradient of a bfloat16 filter in 3D can crash if the filter overhangs the image.
    overhangs = padding == "SAME" and (rank, x.dtype) != (3, tf.bfloat16)
    taps = [b.between(1, 4 if overhangs else min(*dim, 4)) for dim in image]
    strides = [b.choice((1, 1, 2, 3)) for _ in image]
    convolve(b, op, x, outputs, padding, taps, strides[:1] * rank if is_depthwise else strides)


@makes("winograd", 0.6)
def winograd(b: Builder, _: str) -> None:
    """Enough channels and positions for 3x3 windows to be multiplied in 2x2 patches."""
    channels, outputs = (b.fixed(b.choice((32, 33, 48, 70))) for _ in range(2))
    sizes = [tuple(b.between(11, 15) for _ in channels) for _ in range(2)]
    image = sizes if b.flag() else [b.fixed(size[0]) for size in sizes]
    b.most_elements = max(b.most_elements, 50_000)
    x = b.shaped(tf.float32, (b.fixed(b.between(1, 2)), *image, channels))
    op = b.choice(("Conv2D", "Conv2DBackpropInput"))
    convolve(b, op, x, outputs, b.choice(("SAME", "VALID")), [3, 3], [1, 1])


def convolve(
    b: Builder, op: str, x: Value, outputs: Dim, padding: str, taps: list[int], strides: list[int]
) -> None:
    image, channels, is_depthwise = x.shape[1:-1], x.shape[-1], "Depthwise" in op
    positions = [
        tuple((size - (1 if padding == "SAME" else count)) // stride + 1 for size in dim)
        for dim, count, stride in zip(image, taps, strides, strict=True)
    ]
    w_shape = (*map(b.fixed, taps), channels, outputs)
    depth = tuple(size * outputs[0] for size in channels) if is_depthwise else outputs
    y_shape = (x.shape[0], *positions, depth)
    need(b.fits(y_shape))

    inputs = [
        b.sizes(x.shape) if "BackpropInput" in op else x,
        b.sizes(w_shape) if "BackpropFilter" in op else b.shaped(x.dtype, w_shape),
        *([b.shaped(x.dtype, y_shape)] if "Backprop" in op else []),
    ]
    named = dict(zip(input_names(op), inputs, strict=True))
    b.raw(op, **named, strides=[1, *strides, 1], padding=padding)
