"""How bounds pass through each op.

An op that is exactly rounded and monotone maps the ends of its operands' ranges to the ends of its
own, so chains of such ops stay exact to the bit. A math function adds its stated error, and a sum
the worst that any order of adding can do. Whatever is discontinuous in an uncertain element makes
that element unknown. No tolerance is picked to fit a result.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import tensorflow as tf

from .bounds import Bounds, epsilon, finite, is_float, is_nan, order, tiniest, wide
from .kernels import Kernel, Undecidable

# Given the kernel, its inputs and eager's results.
Rule = Callable[[Kernel, list[Bounds], list[np.ndarray]], list[Bounds]]
RULES: dict[str, Rule] = {}


def define(ops: str, rule: Callable[..., list[Bounds]], /, **settings: Any) -> None:
    RULES.update(dict.fromkeys(ops.split(), partial(rule, **settings)))


def any_of(masks: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.logical_or, masks, np.False_)


def need_exact(inputs: Sequence[Bounds]) -> None:
    if not all(x.is_exact for x in inputs):
        raise Undecidable


def split(
    inputs: list[Bounds], data: slice
) -> tuple[list[Bounds], Callable[..., list[np.ndarray]]]:
    """The data inputs, and a function that puts arrays in their places among the other inputs."""
    places = range(len(inputs))[data]
    need_exact([x for i, x in enumerate(inputs) if i not in places])

    def arguments(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        values = [x.value for x in inputs]
        values[data] = arrays
        return values

    return inputs[data], arguments


FIRST, ALL = slice(0, 1), slice(None)


def exact(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """The rule of an op that has no other."""
    need_exact(inputs)
    return [Bounds.exact(y) for y in results]


def ignores_elements(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]
) -> list[Bounds]:
    return [Bounds.exact(y) for y in results]


define("Shape ShapeN Size Rank ZerosLike OnesLike", ignores_elements)


def moves(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], data: slice = FIRST
) -> list[Bounds]:
    operands, arguments = split(inputs, data)
    if all(x.is_exact for x in operands):
        return [Bounds.exact(y) for y in results]
    lows = kernel(*arguments([x.low for x in operands]))
    highs = kernel(*arguments([x.high for x in operands]))
    return [Bounds(*parts).unknown_where(False) for parts in zip(results, lows, highs, strict=True)]


define("Identity StopGradient PreventGradient Snapshot EnsureShape Reshape ExpandDims", moves)
define("Squeeze Transpose ConjugateTranspose BroadcastTo Tile Unpack SplitV Slice", moves)
define("StridedSlice Pad MirrorPad ReverseV2 Roll MatrixBandPart Gather GatherV2 GatherNd", moves)
define("IdentityN Pack", moves, data=ALL)
define("Diag DiagPart MatrixDiag MatrixDiagPart", moves)
define("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", moves, data=slice(2))
define("MatrixDiagPartV2 MatrixDiagPartV3", moves, data=slice(0, 3, 2))
define("MatrixDiagV2 MatrixDiagV3", moves, data=slice(0, 5, 4))
define("ReverseSequence XlaDynamicSlice", moves)
define("XlaDynamicUpdateSlice", moves, data=slice(2))
define("ConcatV2", moves, data=slice(-1))
define("Concat Split Fill", moves, data=slice(1, None))
define("PadV2", moves, data=slice(0, 3, 2))
define("OneHot", moves, data=slice(2, 4))
define("StridedSliceGrad", moves, data=slice(4, 5))
RULES["DynamicStitch"] = lambda k, inputs, results: moves(
    k, inputs, results, slice(k.attrs["N"], None)
)
define("TensorScatterUpdate", moves, data=slice(0, 3, 2))
define("TensorStridedSliceUpdate", moves, data=slice(0, 5, 4))
define("SparseToDense", moves, data=slice(2, 4))
define("DynamicPartition", moves)
RULES["ParallelDynamicStitch"] = RULES["DynamicStitch"]


def pads_rows(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Eager does not look for faults in the partitions if its result is empty."""
    if inputs[1].value.size and not results[0].size:
        raise Undecidable
    return moves(kernel, inputs, results, slice(1, 3))


define("RaggedTensorToTensor", pads_rows)


def selects(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    condition, *branches = inputs
    if condition.is_exact:
        return moves(kernel, inputs, results, slice(1, 3))
    cases = [
        moves(
            kernel,
            [Bounds.exact(c), *branches],
            kernel(c, *(x.value for x in branches)),
            slice(1, 3),
        )[0]
        for c in (condition.low, condition.high)
    ]
    return [Bounds.hull(results[0], *(end for case in cases for end in (case.low, case.high)))]


define("Select SelectV2", selects)


def landmarks(x: Bounds, turns: bool) -> list[np.ndarray]:
    """The ends of each range, and the zeros in it, where most functions turn or jump."""
    if x.is_exact or not is_float(x.dtype):
        return [x.value]
    points = [x.low, x.high]
    for zero in np.array([-0.0, 0.0] if turns else [], x.dtype):
        inside = (order(x.low) < order(zero)) & (order(zero) < order(x.high))
        if inside.any():
            points.append(np.where(inside, zero, x.low))
    return points


Term = Callable[..., Any]  # Of the result and the operands, all in float64.


def maps(
    kernel: Kernel,
    inputs: list[Bounds],
    results: list[np.ndarray],
    ulps: float = 0,
    scale: Term | None = None,
    bend: Term | None = None,
    jumps: bool = False,
    either_zero: bool = False,
    unspecified: Term | None = None,
    turns: bool = True,
    ufunc: np.ufunc | None = None,
) -> list[Bounds]:
    """An elementwise op, monotone on each side of zero unless it `jumps`, or has a second
    derivative of up to `bend`. It may be off by `ulps` of its result, or of `scale` if larger.
    Unless it `turns`, zero is a point like any other. A `ufunc` gives its true float64 values."""
    [y] = results
    lost = any_of([x.uncertain if jumps or not is_float(x.dtype) else x.unknown for x in inputs])
    points = list(itertools.product(*(landmarks(x, turns) for x in inputs)))
    samples = [kernel(*point)[0] for point in points] if len(points) > 1 else []
    is_inexact = ulps and is_float(y.dtype)
    if is_inexact and y.dtype != np.float64:  # Eager's own error is no fault of the engine's.
        samples += [kernel.precisely(*point)[0] for point in points]
    elif is_inexact and ufunc:
        samples += [ufunc(*point, dtype=np.longdouble).astype(y.dtype) for point in points]
    bounds = Bounds.hull(y, *samples)
    if is_inexact or (bend and samples and is_float(y.dtype)):
        size = np.maximum(*(abs(finite(e)) for e in (bounds.low, bounds.high)))
        operands = [wide(y), *(wide(x.value) for x in inputs)]
        if scale:
            size = np.maximum(size, abs(scale(*operands)))
        slack = size * min(ulps, 4 if y.itemsize == 2 else ulps) * epsilon(y.dtype)
        slack = slack + (2 * tiniest(y.dtype) if ulps else 0)
        if bend:
            width = sum(x.width for x in inputs)
            slack = slack + np.where(width > 0, abs(bend(*operands)) * width**2, 0)
        bounds = bounds.widened(slack)
    if unspecified:
        lost = lost | any_of([unspecified(y, *point) for point in points])
    return [(bounds.with_either_zero() if either_zero else bounds).unknown_where(lost)]


def pairs(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], **settings: Any
) -> list[Bounds]:
    """Like `maps`, for two operands that need only have as many elements."""
    y, dy = inputs
    if y.value.shape != dy.value.shape:
        dy = Bounds(*(part.reshape(y.value.shape) for part in (dy.value, dy.low, dy.high)))
    return maps(kernel, [y, dy], results, **settings)


def one(*_: np.ndarray) -> float:
    return 1


def second(y: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return b


def overflows_by_order(_: np.ndarray, y: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Eager's gradient of a sigmoid takes one order in whole vectors, and the other in the rest."""
    rest = np.ones_like(y) - y
    return np.isfinite(wide(dy * (y * rest))) != np.isfinite(wide(dy * y * rest))


def multiplies(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Only an infinity makes anything special of a zero."""
    is_finite = all(np.isfinite(x.low).all() and np.isfinite(x.high).all() for x in inputs)
    return maps(kernel, inputs, results, turns=not is_finite)


define("Mul", multiplies)
define("Add AddV2 Sub Neg", maps, turns=False)
define("Abs Square Floor Ceil Round Rint IsNan IsInf IsFinite", maps)
define("Less LessEqual Greater GreaterEqual LogicalNot LogicalAnd LogicalOr Bucketize", maps)
define("Invert PopulationCount BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", maps)
define("Maximum Minimum ClipByValue Relu Relu6 Sign ReluGrad LeakyRelu", maps, either_zero=True)
define("LeakyReluGrad MulNoNan", maps, either_zero=True)
define("Relu6Grad", maps, either_zero=True, jumps=True)
define("SquaredDifference", maps, bend=one)
define("ApproximateEqual", maps, jumps=True)
define("Sqrt Rsqrt Reciprocal Inv Xdivy Softsign", maps, ulps=4)
define("Exp Expm1 Log Log1p Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh", maps, ulps=8)
define("Erf", maps, ulps=8, unspecified=lambda y, x: is_nan(y) & ~is_nan(x))  # See numerics.md.
define("Erfc Erfinv Ndtri Sigmoid Xlogy Xlog1py Atan2", maps, ulps=8)
define("Elu Selu Softplus", maps, ulps=8, scale=one)  # Eager subtracts 1 from exp, or adds it.
define("Sin Cos", maps, ulps=8, bend=one)
define("Tan", maps, ulps=8, jumps=True)
define("Lgamma Digamma", maps, ulps=64, scale=one, jumps=True)
define("EluGrad SeluGrad", maps, ulps=8, scale=lambda y, dy, x: dy)
define("TanhGrad", pairs, ulps=4, scale=second, bend=second)
define("SigmoidGrad", pairs, ulps=4, scale=second, bend=second, unspecified=overflows_by_order)
define("SqrtGrad RsqrtGrad ReciprocalGrad InvGrad", pairs, ulps=16)
define("SoftplusGrad SoftsignGrad", maps, ulps=16)


def draws_normals(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """A logarithm, a root and a sine of exact operands: the bounds of one math function."""
    need_exact(inputs)
    snapshot = Kernel("Snapshot", {"T": tf.as_dtype(results[0].dtype).as_datatype_enum}, 1)
    return maps(snapshot, [Bounds.exact(results[0])], results, ulps=8)


define("StatelessRandomNormal StatelessRandomNormalV2", draws_normals)


def adds_bias(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    x, bias = inputs
    is_first = kernel.attrs.get("data_format") == b"NCHW"
    shape = bias.value.shape + (1,) * (x.value.ndim - 2 if is_first else 0)
    bias = Bounds(*(a.reshape(shape) for a in (bias.value, bias.low, bias.high)))
    add = Kernel("AddV2", {"T": kernel.attrs["T"]}, 1)
    return maps(add, [x, bias.unknown_where(False)], results, turns=False)


define("BiasAdd BiasAddV1", adds_bias)


def divides(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], **how: Any
) -> list[Bounds]:
    """The second operand can make an op on integers fail."""
    if not is_float(results[0].dtype):
        need_exact(inputs[1:])
    return maps(kernel, inputs, results, **how)


def raises_to(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    base, exponent = inputs
    [bounds] = divides(kernel, inputs, results, ulps=8, ufunc=np.power)
    return [bounds.unknown_where(exponent.uncertain & ~(base.low > 0))]


def divides_or_zero(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]
) -> list[Bounds]:
    """At a divisor of zero it is zero, but right beside that it has no limit."""
    [bounds], y = maps(kernel, inputs, results, ulps=4), inputs[1]
    return [bounds.unknown_where((y.low <= 0) & (y.high >= 0) & (y.low != y.high))]


define("DivNoNan", divides_or_zero)
define("Div RealDiv FloorDiv TruncateDiv", divides)
define("Mod FloorMod TruncateMod", divides, jumps=True)
define("Pow", raises_to)


def compares(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    a, b = inputs
    is_vague = any_of([x.uncertain & (x.low != x.high) for x in inputs])
    may_meet = ((a.low <= b.high) & (b.low <= a.high)) | a.unknown | b.unknown
    return [Bounds.exact(results[0]).unknown_where(is_vague & may_meet)]


define("Equal NotEqual", compares)


def out_of_range(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """C leaves these casts open, and eager's vector and scalar code differ. Only for the two types
    that the hardware converts to is there one answer."""
    if not is_float(x.dtype) or y.dtype.kind not in "iu" or y.dtype in (np.int32, np.int64):
        return np.False_
    return ~((wide(x) > np.iinfo(y.dtype).min - 1) & (wide(x) < float(np.iinfo(y.dtype).max + 1)))


def casts(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    [x], [y] = inputs, results
    if x.dtype == bool and not x.is_exact:
        return [Bounds.hull(y, x.low, x.high)]
    [bounds] = maps(kernel, inputs, results, unspecified=out_of_range)
    if y.dtype in (np.int32, np.int64):  # Too large a float gives the least integer.
        bounds = bounds.unknown_where(x.uncertain & (wide(x.high) >= np.iinfo(y.dtype).max))
    return [bounds]


def reinterprets(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    [x], [y] = inputs, results
    lost = x.uncertain | is_nan(x.value)  # A NaN may have any bits.
    if y.ndim != lost.ndim:
        lost = lost[..., None] if y.ndim > lost.ndim else lost.any(-1)
    return [Bounds.exact(y).unknown_where(lost)]


define("Cast", casts)
define("Bitcast", reinterprets)


def checks_numerics(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]
) -> list[Bounds]:
    return inputs


define("CheckNumerics CheckNumericsV2", checks_numerics)
define("Assert", ignores_elements)


def need_certain_failure(kernel: Kernel, inputs: list[Bounds]) -> None:
    """Raises if whether the op fails hangs on an uncertain value."""
    if kernel.op.startswith("CheckNumerics"):
        [x] = inputs
        if (x.uncertain & ~np.isfinite(x.width)).any():
            raise Undecidable
    elif kernel.op == "Assert":
        need_exact(inputs[:1])
