"""The rules of the ops on images."""

from __future__ import annotations

import numpy as np

from .bounds import Bounds, epsilon, largest, tiniest, wide
from .kernels import Kernel
from .rules import FIRST, Rule, define, moves, split
from .sum_rules import eigen_moves, magnitude, radius, sums, wild

define("SpaceToDepth DepthToSpace SpaceToBatch BatchToSpace SpaceToBatchND BatchToSpaceND", moves)
define("ExtractImagePatches ResizeNearestNeighbor", moves)
define("MirrorPadGrad ResizeNearestNeighborGrad", sums, rounds_each_step=True)


def pools_maxima(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    [bounds] = moves(kernel, inputs, results)
    [x], arguments = split(inputs, FIRST)
    [doubt] = kernel(*arguments([x.unknown.astype(x.dtype)]))
    return [bounds.with_either_zero().unknown_where(doubt > 0)]


define("MaxPool MaxPoolV2", pools_maxima)


def weighs(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], data: int = 0
) -> list[Bounds]:
    """A sum of the elements of one input, with weights in [0, 1]. A weight of zero may still meet
    an infinity, and an interpolation takes differences; so the whole input sets the error."""
    if not inputs[data].value.size:  # Eager may leave the result unwritten.
        return [Bounds.exact(np.zeros_like(results[0])).with_either_zero()]
    [y], x = results, inputs[data]
    if kernel.op == "ResizeBilinearGrad":
        inputs = [x, Bounds.exact(inputs[1].value)]
    if kernel.op.startswith("MaxPool"):  # Only the sign of a zero in the images has no say.
        if any((image.low != image.high)[image.uncertain].any() for image in inputs[:2]):
            return [Bounds.exact(y).unknown_where(True)]
        inputs = [Bounds.exact(image.value) for image in inputs[:2]] + inputs[2:]
    _, arguments = split(inputs, slice(data, data + 1))
    ones = np.ones_like(x.value)
    weight = wide(kernel(*arguments([ones]))[0]) + 1
    terms = max(64, x.value.size // max(y.size, 1) * 4)
    size, doubt = magnitude(x).max(initial=0), radius(x).max(initial=0)
    slack = weight * (doubt + terms * (epsilon(y.dtype) * size + tiniest(y.dtype)))
    lost = (x.uncertain & wild(x)).any() or not size * terms < largest(y.dtype)
    return [Bounds.exact(y).widened(slack).with_either_zero().unknown_where(lost)]


define("AvgPool ResizeBilinear ResizeBilinearGrad", weighs)
define("AvgPoolGrad AvgPool3DGrad", weighs, data=1)
define("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", weighs, data=2)


def pools_volumes(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], rule: Rule
) -> list[Bounds]:
    """Eigen's 3-D pooling differs from oneDNN's, and from its own 2-D one, in two ways. It marks
    padding with a value, which a NaN or the lowest number may pass for. And it may move windows."""
    [bounds], x = rule(kernel, inputs, results), inputs[0]
    is_marked = not (wide(x.value) > -largest(x.dtype)).all()
    return [bounds.unknown_where(is_marked or eigen_moves(kernel, x, kernel.attrs["ksize"][1:-1]))]


define("MaxPool3D", pools_volumes, rule=pools_maxima)
define("AvgPool3D", pools_volumes, rule=weighs)


def filters(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Like `weighs`, but on each axis negative weights may double what the positive ones give."""
    [y], x = results, inputs[0]
    if "Grad" in kernel.op:
        inputs = [x, Bounds.exact(inputs[1].value), *inputs[2:]]
    _, arguments = split(inputs, FIRST)
    gain = 4 * (abs(kernel(*arguments([np.ones_like(x.value)]))[0]).max(initial=0) + 1)
    terms = max(64, x.value.size // max(y.size, 1) * 4)
    size, doubt = magnitude(x).max(initial=0), radius(x).max(initial=0)
    slack = gain * (doubt + terms * (epsilon(y.dtype) * size + tiniest(y.dtype)))
    lost = wild(x).any() or not np.isfinite(wide(x.value)).all() or size * gain > largest(y.dtype)
    return [Bounds.exact(y).widened(slack).with_either_zero().unknown_where(lost)]


define(
    "ResizeBicubic ResizeBicubicGrad ResizeArea ScaleAndTranslate ScaleAndTranslateGrad", filters
)


def mixes(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """The same steps as eager's, but not monotone."""
    [x], _ = split(inputs, FIRST)
    return [Bounds.exact(results[0]).with_either_zero().unknown_where(not x.is_exact)]


define("ImageProjectiveTransformV2 ImageProjectiveTransformV3 RGBToHSV HSVToRGB", mixes)


def normalizes(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Batch norm and its gradient. Each result is a sum of products of at most `degree` factors,
    of which each is an operand, a centered one, or an inverse deviation."""
    is_gradient = "Grad" in kernel.op
    x = inputs[is_gradient]
    count = x.value.size // x.value.shape[-1]
    size = 2 * max(1, *(magnitude(operand).max(initial=0) for operand in inputs))
    inverse = max(1, kernel.attrs["epsilon"] ** -0.5)
    degree = 4 if is_gradient else 2
    slack = (count + 8) * epsilon(np.dtype(np.float32)) * size**degree * inverse ** (degree - 1)
    is_tame = size < 1e6 and all(v.is_exact and np.isfinite(v.value).all() for v in inputs)
    return [Bounds.exact(y).widened(slack).unknown_where(not is_tame) for y in results]


define("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", normalizes)
define("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", normalizes)
