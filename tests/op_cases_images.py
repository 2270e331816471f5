"""Calls of pooling, batch norm, resizing and the other ops on images."""

import numpy as np
import tensorflow as tf

from op_calls import INF, NAN, Call, Literal, cases, corners


def pooled_shape(shape, window):
    """Of the output, channels last."""
    widths = window.get("explicit_paddings", [0] * 2 * len(shape))
    sizes = [size + sum(widths[2 * i : 2 * i + 2]) for i, size in enumerate(shape)]
    spans = [1] * len(shape) if window["padding"] == "SAME" else window["ksize"]
    steps = zip(sizes, spans, window["strides"], strict=True)
    return [max((size - span) // stride + 1, 0) for size, span, stride in steps]


def pool(d, make, shape, taps, strides, padding, **more):
    """A call of whichever pooling op, or gradient of one, d is for."""
    if "3D" in d.op:
        shape, taps, strides = (shape[0], 3, *shape[1:]), (2, *taps), (1, *strides)
    window = {"ksize": [1, *taps, 1], "strides": [1, *strides, 1], "padding": padding, **more}
    x, dy = make(*shape), d.whole(*pooled_shape(shape, window))
    if "Grad" not in d.op:
        inputs = [x]
    elif d.op.startswith("Avg"):
        inputs = [list(shape), dy]
    else:  # Only the gradient in three dimensions reads the maxima.
        inputs = [x, d.whole(*dy.shape), dy]
    if d.op.endswith("V2"):
        inputs += [window.pop("ksize"), window.pop("strides")]
    return Call(*inputs, **window).any_zero()


@cases("MaxPool MaxPoolV2 MaxPool3D MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad")
def max_pool(d):
    """Ties are common. oneDNN and Eigen differ on a bfloat16 window that has no finite number. In
    3-D, what Eigen makes of a NaN depends on its place in the window and on its channel."""
    is_finite = d.op == "MaxPool3D" or (d.dtype == tf.bfloat16 and "Grad" not in d.op)
    make = d.whole if is_finite else d.mixed
    yield pool(d, make, (2, d.n + 3, 6, 19), (3, 3), (2, 2), "SAME")
    yield pool(d, d.whole, (d.n, 5, 4, 3), (2, 2), (2, 2), "VALID")


@cases("AvgPool AvgPool3D")
def average_pool(d):
    yield pool(d, d.whole, (2, d.n + 3, 6, 19), (3, 3), (2, 1), "SAME").close(2)


@cases("AvgPoolGrad AvgPool3DGrad")
def average_pool_grad(d):
    yield pool(d, d.whole, (2, 8, 6, 19), (3, 3), (2, 1), "SAME").close(4)


@corners("MaxPool MaxPoolGrad MaxPool3DGrad AvgPool AvgPoolGrad")
def pool_corners(d):
    yield pool(d, d.whole, (d.n, 7, 8, 1), (2, 1), (3, 2), "VALID").close(2)


@corners("MaxPool MaxPoolGrad MaxPool3D AvgPool AvgPool3D")
def windows_that_overlap_much(d):
    """These are reduced an axis at a time."""
    make = d.mixed if d.op in ("MaxPool", "MaxPoolGrad") else d.whole
    yield pool(d, make, (2, d.n + 6, 9, 5), (5, 7), (1, 2), "SAME").close(2)


@corners("MaxPoolGrad")
def more_taps_than_a_block_of_a_sum(d):
    yield pool(d, d.mixed, (2, d.n + 12, 15, 5), (13, 11), (1, 1), "SAME").close(2)


@corners("MaxPool MaxPoolGrad MaxPool3DGrad AvgPool AvgPoolGrad")
def lone_window(d):
    """At the smaller sizes, one window spans the height."""
    yield pool(d, d.whole, (2, d.n + 14, 4, 3), (14, 2), (2, 1), "VALID").close(4)


@corners("MaxPool MaxPoolGrad AvgPool")
def window_wider_than_image(d):
    """Eigen's other gradients reach past such a window."""
    yield pool(d, d.whole, (1, 3, 4, 2), (4, 5), (1, 3), "SAME").close(2)


@corners("MaxPool MaxPoolGrad")
def max_pool_corners(d):
    def rows(*shape):
        values = [[NAN, 1, 2], [1, NAN, 2], [NAN] * 3, [-INF] * 3, [-INF, NAN, -INF], [INF, 1, INF]]
        values += [[-INF, NAN, d.dtype.min]]
        return d.of(values).reshape(shape)

    def padded(*widths):
        widths = [0, 0, 0, 0, *widths, 0, 0]
        return pool(d, rows, (7, 1, 3, 1), (1, 3), (1, 1), "EXPLICIT", explicit_paddings=widths)

    yield padded(2, 1)
    yield padded(3, 0).fails("3")


@corners("MaxPool AvgPool")
def pool_errors(d):
    window = {"ksize": [1, 4, 4, 1], "strides": [1] * 4, "padding": "VALID"}
    yield Call(d.whole(4, 4, 2), **window).fails("[4,4,2]")
    yield Call(d.whole(1, 2, 4, 2), **window).fails("4 elements")


@corners("MaxPoolGrad")
def max_pool_grad_errors(d):
    window = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "VALID"}
    x, y = d.whole(1, 3, 3, 1), d.whole(1, 2, 2, 1)
    yield Call(x, y, d.whole(1, 2, 3, 1), **window).fails("[1,2,3,1]")


def per_channel(d, channels, count):
    return [d.rng.uniform(0.5, 2, channels).astype(np.float32) for _ in range(count)]


# The outputs that these cases leave out are reserved space, which Eigen does not fill.
@cases("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(d):
    x, vectors = d.plain(2, d.n + 1, 3, 19), per_channel(d, 19, 4)
    yield Call(x, *vectors, exponential_avg_factor=0.25).close(16).first(5)
    yield Call(x, *vectors, is_training=False, epsilon=0.01).close(16).first(3)


@corners("FusedBatchNormV3")
def batch_norm_corners(d):
    vectors, none = per_channel(d, 3, 2), [d.whole(0)] * 2
    yield Call(d.plain(d.n, 1, 1, 3), *vectors, *none).close(64).first(3)
    yield Call(d.plain(2, 3, 2, 4, 2), *vectors, *none, data_format="NCDHW").close(16).first(3)
    yield Call(d.plain(2, 2, 2, 4), *vectors, *none).fails("[3]")
    yield Call(d.plain(2, 2, 2, 3), *vectors, *none, is_training=False).fails("[0]")
    yield Call(d.plain(2, 2, 3), *vectors, *none).fails("[2,2,3]")


@cases("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad(d):
    images = [d.whole(d.n, 2, 3, 19) for _ in range(2)]
    vectors = per_channel(d, 19, 4 if d.op.endswith("V3") else 3)
    for is_training in (True, False):
        yield Call(*images, *vectors, is_training=is_training).close(256).first(3)


@corners("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad_epsilon(d):
    vectors = per_channel(d, 3, 4 if d.op.endswith("V3") else 3)
    yield Call(d.whole(2, 2, 2, 3), d.whole(2, 2, 2, 3), *vectors, epsilon=0.5).close(256).first(3)


MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@cases("ResizeNearestNeighbor ResizeBilinear")
def resize(d):
    for mode in MODES if d.dtype == tf.float32 else MODES[2:]:
        yield Call(d.mixed(2, d.n + 1, 6, 3), [13, 4], **mode).any_zero()


@corners("ResizeNearestNeighbor ResizeBilinear")
def resize_corners(d):
    yield Call(d.mixed(d.n, 3, 4, 2), [3, 4])
    yield Call(d.plain(1, 3, 1, 17), [1, 4], align_corners=True)
    yield Call(d.plain(1, 2, 2, 1), [0, 3]).fails("0 by 3")
    yield Call(d.plain(1, 2, 2, 0), [3, 3]).fails("channel")
    yield Call(d.plain(1, 2, 2, 1), [3, 3], **MODES[1], **MODES[2]).fails("align_corners")


@cases("ResizeNearestNeighborGrad")
def nearest_grad(d):
    yield Call(d.whole(d.n, 6, 8, 3), [3, 2]).any_zero()
    yield Call(d.whole(2, d.n, 3, 19), [4, 5], **MODES[1]).any_zero()


@corners("ResizeNearestNeighborGrad")
def nearest_grad_corners(d):
    yield Call(d.whole(d.n, 6, 37, 2), [3, 3], **MODES[2]).any_zero()
    yield Call(d.whole(1, 2, 2, 1), [0, 3]).fails("0 by 3")


@corners("ResizeBilinearGrad")
def bilinear_grad_corners(d):
    yield Call(d.mixed(d.n, 5, 2, 3), d.whole(d.n, 2, 5, 3), **MODES[1]).close(16)
    yield Call(d.whole(1, 0, 2, 1), d.whole(1, 2, 2, 1)).fails("0 by 2")


@cases("ResizeBilinearGrad")
def bilinear_grad(d):
    dy = d.whole(2, d.n + 4, 3, 19).astype(np.float32)
    for mode in MODES if d.dtype == tf.float32 else MODES[2:]:
        yield Call(dy, d.whole(2, 4, 5, 19), **mode).close(2**33 if d.dtype == tf.float64 else 16)


@cases("ResizeBicubic ResizeArea")
def resize_by_filter(d):
    for mode in MODES[: 2 + ("Area" not in d.op)] if d.dtype == tf.float32 else MODES[:1]:
        yield Call(d.whole(2, d.n + 1, 11, 3), [13, 4], **mode).close(32)


@corners("ResizeBicubic ResizeArea")
def filter_corners(d):
    yield Call(d.mixed(d.n, 9, 14, 17), [4, 9]).close(256)
    yield Call(d.plain(1, 3, 1, 1), [1, 4], align_corners=True).close(32)
    yield Call(d.plain(1, 2, 2, 1), [0, 3]).fails("0 by 3")


@cases("ResizeBicubicGrad")
def bicubic_grad(d):
    dy = d.whole(2, d.n + 14, 3, 3).astype(np.float32)
    for mode in MODES if d.dtype == tf.float32 else MODES[2:]:
        yield Call(dy, d.whole(2, 4, 15, 3), **mode).close(2**36 if d.dtype == tf.float64 else 128)


FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle"]
FILTERS += ["keyscubic", "mitchellcubic"]


def scaled(d, scale, shift=(0, 0), **attrs):
    x, dy = d.whole(2, d.n + 6, 9, 3), d.whole(2, 5, 20, 3)
    inputs = [dy, x] if "Grad" in d.op else [x, [5, 20]]
    return Call(*inputs, np.float32(scale), np.float32(shift), **attrs).close(128)


@cases("ScaleAndTranslate ScaleAndTranslateGrad")
def scale_and_translate(d):
    yield scaled(d, [5 / (d.n + 6), 20 / 9])


@corners("ScaleAndTranslate ScaleAndTranslateGrad")
def filters(d):
    for i, name in enumerate(FILTERS if "Grad" not in d.op else FILTERS[3:5]):
        yield scaled(d, [0.3, 2.5], [0.7, -4.25], kernel_type=name, antialias=i % 3 > 0)
    yield scaled(d, [1, 0]).fails("[1 0]")
    yield scaled(d, [1, 1, 1]).fails("[3]")


@corners("ScaleAndTranslateGrad")
def gradient_without_pixels(d):
    yield Call(
        d.whole(2, d.n, 3, 1), d.whole(2, 4, 5 - d.n % 7, 1), d.of([1, 1]), d.of([0, 0])
    ).close()


def warped(d, images, transforms, **attrs):
    fill = [np.float32(7)] if d.op.endswith("V3") else []
    return Call(images, np.float32(transforms), [6, 19], *fill, **attrs).any_zero()


def transforms_of(d, count):
    """Far beyond the edges. Their positions are often halves, and some are infinite."""
    affine = d.rng.integers(-6, 7, (count, 6)) / 2
    return np.concatenate([affine, d.rng.integers(-1, 2, (count, 2)) / 8], 1)


@cases("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projective_transform(d):
    method = "NEAREST" if d.op.endswith("V2") else "BILINEAR"
    yield warped(d, d.whole(d.n, 5, d.n, 3), transforms_of(d, d.n), interpolation=method)


@corners("ImageProjectiveTransformV2")
def wrapped_transform(d):
    images, transforms = d.whole(9, 4, 5, 1), transforms_of(d, 9)
    yield warped(d, images, transforms, interpolation="NEAREST", fill_mode="WRAP")


@corners("ImageProjectiveTransformV3")
def fill_modes(d):
    for mode in ("NEAREST", "WRAP", "REFLECT"):
        for method in ("NEAREST", "BILINEAR"):
            images, transforms = d.mixed(9, 4, d.n, 1), transforms_of(d, 9)
            yield warped(d, images, transforms, interpolation=method, fill_mode=mode)
    images, usual = d.plain(d.n, 3, 3, 17), {"interpolation": "BILINEAR", "fill_mode": "REFLECT"}
    yield warped(d, images, [[0.3, 0.1, INF, 0.7, -0.2, 0.1, 0.01, 0]], **usual)
    yield warped(d, images, [[NAN, 0, 0, 0, 1, 0, 0, 0]], **usual)
    yield warped(d, images, transforms_of(d, 2), **usual).fails("[2,8]")


@cases("RGBToHSV HSVToRGB")
def colors(d):
    yield Call(d.between(-0.2, 1.2, d.n, 19, 3)).any_zero()
    yield Call(d.whole(d.n, 19, 3, low=-1, high=3)).any_zero()


@corners("RGBToHSV HSVToRGB")
def color_corners(d):
    yield Call(d.mixed(d.n, 99, 3)).any_zero()
    yield Call(d.plain(3)).any_zero()


@cases("SpaceToDepth DepthToSpace")
def depth(d):
    yield Call(d.mixed(2, 2 * d.n, 4, 12), block_size=2)


@corners("SpaceToDepth DepthToSpace")
def depth_corners(d):
    yield Call(d.plain(1, 3, 4, 10), block_size=3).fails("multiple")
    yield Call(d.plain(4, 4, 4), block_size=2).fails("[4,4,4]")


@cases("SpaceToBatch BatchToSpace")
def batch(d):
    yield Call(d.mixed(4, 2 * d.n + 1, 3, 2), [[1, 0], [2, 1]], block_size=2)


def blocks(x, block, widths):
    return Call(x, Literal(block, np.int32), Literal(widths, np.int64))


@cases("SpaceToBatchND BatchToSpaceND")
def batch_nd(d):
    yield blocks(d.mixed(6, 2 * d.n + 1, 3, 5), [2, 3], [[1, 0], [2, 1]])


@corners("SpaceToBatchND BatchToSpaceND")
def batch_corners(d):
    yield blocks(d.plain(2 * d.n, 4), [2], [[0, 0]])
    yield blocks(d.plain(3, 3), [2], [[0, 0]]).fails("multiple")
    yield blocks(d.plain(4, 4), [2, 2], [[0, 0], [0, 0]]).fails("[4,4]")


@cases("MirrorPadGrad")
def mirror_pad_grad(d):
    yield Call(d.plain(d.n + 5, 7, 3), [[2, 1], [2, 2], [0, 0]], mode="REFLECT").any_zero()
    yield Call(d.plain(d.n, 6), [[0, 0], [2, 2]], mode="SYMMETRIC").any_zero()


@corners("MirrorPadGrad")
def mirror_pad_grad_corners(d):
    yield Call(d.plain(3), [[1, 1]], mode="REFLECT").fails("too wide")


@cases("ExtractImagePatches")
def image_patches(d):
    window = {"ksizes": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "rates": [1, 1, 2, 1]}
    yield Call(d.mixed(2, d.n + 3, 7, 3), **window, padding="SAME")
    yield Call(d.mixed(d.n, 6, 7, 3), **window, padding="VALID")
