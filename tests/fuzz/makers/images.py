"""Pooling, batch norm, resizing and the other ops on images."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..builder import ANY, FLOATS, NUMBERS, Builder, Code, Value, call_text, need
from .table import makes

# oneDNN and Eigen round narrow floats at different steps.
WIDE = (tf.float32, tf.float64)
SINGLE = (tf.float32,)
FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle"]
FILTERS += ["keyscubic", "mitchellcubic"]


def images(b: Builder, dtypes: Any, rank: int = 4) -> Value:
    x = b.pick(dtypes, least=rank, most=rank)
    need(min(b.count(x.shape[1:])))
    return x


def some_window(b: Builder, x: Value, taps: str) -> dict[str, Any]:
    """It fits the image: oneDNN and Eigen differ on a larger one."""
    limits = [min(4, *dim) for dim in x.shape[1:-1]]
    return {
        taps: [1, *(b.between(1, limit) for limit in limits), 1],
        "strides": [1, *(b.between(1, 3) for _ in limits), 1],
        "padding": b.choice(("SAME", "VALID")),
    }


@makes("MaxPool MaxPoolV2 MaxPool3D MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", 1)
def max_pool(b: Builder, op: str) -> None:
    x = images(b, SINGLE, 5) if "3D" in op else images(b, WIDE)
    window = some_window(b, x, "ksize")
    if op in ("MaxPool", "MaxPoolGrad") and b.chance(0.3):
        widths = [b.between(0, taps - 1) for taps in window["ksize"] for _ in range(2)]
        window |= {"padding": "EXPLICIT", "explicit_paddings": widths}
    y = b.raw(op.replace("Grad", ""), input=x, **window)
    if "Grad" in op:
        b.raw(op, orig_input=x, orig_output=y, grad=b.like(y), **window)


@makes("AvgPool AvgPool3D AvgPoolGrad AvgPool3DGrad", 0.6)
def average_pool(b: Builder, op: str) -> None:
    x = images(b, SINGLE, 5) if "3D" in op else images(b, WIDE)
    need(min(x.shape[0]))
    window = some_window(b, x, "ksize")
    y = b.raw(op.replace("Grad", ""), **{"input" if "3D" in op else "value": x}, **window)
    if "Grad" in op:
        b.raw(op, orig_input_shape=Code(f"tf.shape({x})"), grad=b.like(y), **window)


@makes("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", 0.3)
@makes("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", 0.2)
def batch_norm(b: Builder, op: str) -> None:
    x = images(b, SINGLE)
    need(min(x.shape[0]))
    scale, offset, mean, variance = (b.shaped(tf.float32, x.shape[-1:]) for _ in range(4))
    variance = b.raw("Abs", x=variance)
    arguments = {"x": x, "scale": scale, "epsilon": 0.125, "is_training": b.flag()}
    if "Grad" in op:
        arguments |= {"y_backprop": b.like(x), "reserve_space_1": mean, "reserve_space_2": variance}
        arguments |= {"reserve_space_3": mean} if op.endswith("V3") else {}
    else:
        arguments |= {"offset": offset, "mean": mean, "variance": variance}
    b.emit(f"{call_text(op, arguments)}[:3]")


@makes("ResizeNearestNeighbor ResizeBilinear ResizeNearestNeighborGrad ResizeBilinearGrad", 0.8)
def resize(b: Builder, op: str) -> None:
    x = images(b, SINGLE if "Grad" in op else FLOATS)
    mode = b.choice(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    size = [tuple(2 * n for n in dim) if b.chance(0.3) else b.dim() for dim in x.shape[1:3]]
    need(b.fits(shape := (x.shape[0], *size, x.shape[3])))
    if op == "ResizeBilinearGrad":
        b.raw(op, grads=x, original_image=b.shaped(x.dtype, shape), **mode)
    else:
        b.raw(op, **{"grads" if "Grad" in op else "images": x}, size=b.sizes(size), **mode)


@makes("ResizeBicubic ResizeBicubicGrad ResizeArea ScaleAndTranslate ScaleAndTranslateGrad", 0.5)
def resize_by_filter(b: Builder, op: str) -> None:
    x, size = images(b, SINGLE if "Grad" in op else FLOATS), [b.dim(), b.dim()]
    need(b.fits(shape := (x.shape[0], *size, x.shape[3])))
    arguments: dict[str, Any] = {"images": x, "size": b.sizes(size)}
    if "Grad" in op:
        arguments = {"grads": x, "original_image": b.shaped(x.dtype, shape)}
    if op.startswith("Scale"):
        arguments["scale"] = [b.choice((0.125, 0.3, 1.0, 1.7, 6.0)) for _ in size]
        arguments["translation"] = [b.choice((0.0, 0.0, 0.5, -2.3)) for _ in size]
        arguments |= {"kernel_type": b.choice(FILTERS), "antialias": b.flag()}
    else:
        modes = ["align_corners"] + ["half_pixel_centers"] * ("Bicubic" in op)
        arguments[b.choice(modes)] = b.flag()
    b.raw(op, **arguments)


@makes("ImageProjectiveTransformV2 ImageProjectiveTransformV3", 0.3)
def projective_transform(b: Builder, op: str) -> None:
    x, size = images(b, (*FLOATS, tf.uint8, tf.int32)), [b.dim(), b.dim()]
    need(b.fits((x.shape[0], *size, x.shape[3])))
    shape = (x.shape[0] if b.flag() else b.fixed(1), b.fixed(8))
    steps = b.choice((4, 7))
    b.raw(
        op,
        images=x,
        transforms=b.source(tf.float32, shape, lambda _, n: b.numbers.integers(-9, 10, n) / steps),
        output_shape=b.sizes(size),
        **({"fill_value": b.scalar(tf.float32)} if op.endswith("V3") else {}),
        interpolation=b.choice(("NEAREST", "BILINEAR")),
        fill_mode=b.choice(("CONSTANT", "NEAREST", "WRAP", "REFLECT")),
    )


@makes("RGBToHSV HSVToRGB", 0.2)
def colors(b: Builder, op: str) -> None:
    x = b.pick(FLOATS, most=4)
    b.raw(op, images=b.raw("Pack", values=[x, b.like(x), b.like(x)], axis=-1))


@makes("SpaceToDepth DepthToSpace", 0.3)
def depth(b: Builder, op: str) -> None:
    x, block = images(b, ANY), b.between(2, 3)
    times = [1, block, block, 1] if op == "SpaceToDepth" else [1, 1, 1, block * block]
    shape = [tuple(n * k for n in dim) for dim, k in zip(x.shape, times, strict=True)]
    is_ready = all(n % k == 0 for dim, k in zip(x.shape, times, strict=True) for n in dim)
    b.raw(op, input=x if is_ready else b.shaped(x.dtype, shape), block_size=block)


@makes("SpaceToBatch SpaceToBatchND BatchToSpace BatchToSpaceND", 0.4)
def batch(b: Builder, op: str) -> None:
    is_general = op.endswith("ND")
    x = b.pick(NUMBERS, least=2) if is_general else images(b, NUMBERS)
    block = [b.between(1, 3) for _ in range(b.between(1, x.rank - 1))] if is_general else [2, 2]
    blocking = {"block_shape": block} if is_general else {"block_size": 2}
    widths = []
    for dim, size in zip(x.shape[1:], block, strict=False):
        before = b.between(0, 2)
        widths.append([before, b.size(tuple(-(n + before) % size for n in dim))])
    y = b.raw("SpaceToBatch" + "ND" * is_general, input=x, paddings=widths, **blocking)
    if op.startswith("Batch"):
        crops = [[b.between(0, 1), b.between(0, 1)] for _ in block]
        b.raw(op, input=b.like(y), crops=crops, **blocking)


@makes("MirrorPadGrad", 0.2)
def mirror_pad_grad(b: Builder, op: str) -> None:
    x = b.pick(FLOATS, least=1)
    widths = [[b.between(0, min(3, min(dim) // 3)) for _ in range(2)] for dim in x.shape]
    b.raw(op, input=x, paddings=widths, mode=b.choice(("REFLECT", "SYMMETRIC")))


@makes("ExtractImagePatches", 0.3)
def patches(b: Builder, op: str) -> None:
    x = images(b, NUMBERS)
    rates = [1, b.between(1, 2), b.between(1, 2), 1]
    b.raw(op, images=x, rates=rates, **some_window(b, x, "ksizes"))
