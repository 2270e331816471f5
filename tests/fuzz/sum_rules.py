"""The rules of ops that combine many elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from .bounds import Bounds, epsilon, finite, is_float, is_nan, largest, tiniest, wide
from .kernels import Kernel, Undecidable
from .rules import ALL, FIRST, any_of, define, maps, moves, need_exact, split

GRID = 16  # Sums of multiples of 1 / GRID are exact while they are small.


def accumulator(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype.itemsize == 2 else dtype


def magnitude(x: Bounds) -> np.ndarray:
    return (
        abs(finite(x.value)) if x.is_exact else np.maximum(abs(finite(x.low)), abs(finite(x.high)))
    )


def radius(x: Bounds) -> np.ndarray:
    return finite(x.width)


def wild(x: Bounds) -> np.ndarray:
    return ~np.isfinite(x.width)


def is_dyadic(x: np.ndarray) -> bool:
    scaled = finite(x) * GRID
    return bool((scaled == np.floor(scaled)).all())


def of_integers(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], data: slice
) -> list[Bounds]:
    operands, _ = split(inputs, data)
    return [Bounds.exact(results[0]).unknown_where(not all(x.is_exact for x in operands))]


def sums(
    kernel: Kernel,
    inputs: list[Bounds],
    results: list[np.ndarray],
    data: slice = FIRST,
    multiplies: bool = False,
    averages: bool = False,
    rounds_each_step: bool = False,
) -> list[Bounds]:
    """A sum of elements, or of their products, in any order. With n terms it is off by at most
    n epsilons of the sum of their magnitudes."""
    [y] = results
    if not is_float(y.dtype):
        return of_integers(kernel, inputs, results, data)
    operands, arguments = split(inputs, data)
    inner = y.dtype if rounds_each_step else accumulator(y.dtype)

    def total(part: Callable[[Bounds], np.ndarray]) -> np.ndarray:
        return kernel.precisely(*arguments([wide(part(x)) for x in operands]))[0]

    def touches(mask: Callable[[Bounds], np.ndarray]) -> np.ndarray:
        if not multiplies:
            return total(mask) > 0
        return total(lambda x: 1.0 + mask(x)) > terms

    middle, mass = total(lambda x: x.value), total(magnitude)
    terms = operands[0].value.size if averages else total(lambda x: np.ones(x.value.shape))
    if averages and kernel.op == "Mean":
        terms //= max(y.size, 1)
    slack = (terms + 2) * (epsilon(inner) * mass + tiniest(inner))
    lost = ~(mass * (terms if averages else 1) < largest(inner) / 2) & ~is_nan(mass)
    if all(x.is_exact or not x.width.any() for x in operands):
        if not averages and all(is_dyadic(x.value) for x in operands):
            slack = np.where(mass * GRID ** (1 + multiplies) * epsilon(inner) < 1, 0, slack)
    else:
        spread = total(lambda x: magnitude(x) + radius(x)) - mass
        slack = slack + spread + epsilon(np.float64) * (terms + 2) * (mass + spread)
        lost |= any(wild(x).any() for x in operands) and touches(wild)
        if multiplies:  # An infinity takes its sign, or becomes NaN, by an uncertain factor.
            lost |= ~np.isfinite(middle)
    slack = np.where(np.isfinite(middle), slack, 0)
    bounds = Bounds.hull(y, middle - slack, middle + slack)
    if y.dtype == np.float64:  # The middle has an error of its own.
        bounds = bounds.widened(slack)
    return [bounds.with_either_zero().unknown_where(lost)]


def contracts(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """An einsum may sum an operand before it multiplies: in its own type, and to a zero that an
    infinity would have met as two terms."""
    *terms, result = kernel.attrs["equation"].decode().replace("->", ",").split(",")
    sizes = set()
    for term, x in zip(terms, inputs, strict=True):
        head, _, tail = term.partition("...")
        sizes |= {*zip(head, x.value.shape), *zip(tail[::-1], x.value.shape[::-1])}
    if len(dict(sizes)) < len(sizes):  # Eager may overlook a size of 0 that does not match.
        raise Undecidable
    is_staged = any(
        "".join([*terms, result]).count(c) == term.count(c) for term in terms for c in term
    )
    [bounds] = sums(kernel, inputs, results, ALL, len(inputs) > 1, rounds_each_step=is_staged)
    is_tame = all(
        (magnitude(x) < largest(x.dtype) ** 0.5).all() for x in inputs if is_float(x.dtype)
    )
    return [bounds.unknown_where(is_staged and not is_tame)]


define("Sum BiasAddGrad", sums)
define("Cumsum UnsortedSegmentSum SegmentSum", sums, rounds_each_step=True)
define("Mean", sums, averages=True)
define("SegmentMean", sums, averages=True, rounds_each_step=True)
define("AddN", sums, data=ALL, rounds_each_step=True)
define("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", sums, data=ALL, multiplies=True)
define("Einsum", contracts)


def eigen_moves(kernel: Kernel, x: Bounds, window: Sequence[int]) -> bool:
    """It shifts 3-D `SAME` windows that leave out two or more elements at the end."""
    axes = zip(x.value.shape[1:], window, kernel.attrs["strides"][1:])
    is_short = any((size - 1) % stride + 1 - taps >= 2 for size, taps, stride in axes)
    return is_short and len(window) == 3 and kernel.attrs["padding"] == b"SAME"


def convolves(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], data: slice, meets_zeros: slice
) -> list[Bounds]:
    """TensorFlow's kernels differ on whether padding is skipped, or is zeros that spoil an inf. The
    3-D gradients also multiply by zeros between the strides."""
    [bounds] = sums(kernel, inputs, results, data, multiplies=True)
    operands = inputs[data if kernel.op.startswith("Conv3DBackprop") else meets_zeros]
    is_lost = any((wild(x) | ~np.isfinite(wide(x.value))).any() for x in operands)
    if kernel.op in ("Conv", "Conv3D"):
        is_lost |= eigen_moves(kernel, inputs[0], inputs[1].value.shape[:-2])
    return [bounds.widened(winograd_slack(kernel, inputs, data)).unknown_where(is_lost)]


def winograd_slack(kernel: Kernel, inputs: list[Bounds], data: slice) -> np.ndarray | float:
    """Winograd's transforms add up a window, and a filter's taps, before they multiply. So each
    input's rounding meets every tap. A product of sums is at most 2.25 of that."""
    if kernel.op not in ("Conv", "Conv2D", "Conv2DBackpropInput"):
        return 0.0
    operands, arguments = split(inputs, data)
    sizes = [magnitude(x) for x in operands]
    at, summed = (0, -1) if "Backprop" in kernel.op else (1, -2)
    channels = sizes[at].shape[summed]
    if operands[at].dtype != np.float32 or sizes[at].shape[:-2] != (3, 3) or channels < 32:
        return 0.0
    sizes[at] = np.broadcast_to(sizes[at].sum((0, 1)), sizes[at].shape)
    return 2.25 * (channels + 12) * epsilon(np.float32) * kernel.precisely(*arguments(sizes))[0]


define("Conv Conv2D Conv3D DepthwiseConv2dNative", convolves, data=ALL, meets_zeros=slice(1, 2))
for _to, _data, _other in (("Input", slice(1, 3), 1), ("Filter", slice(0, 3, 2), 2)):
    _ops = f"Conv2DBackprop{_to} Conv3DBackprop{_to}V2 DepthwiseConv2dNativeBackprop{_to}"
    define(_ops, convolves, data=_data, meets_zeros=slice(_other, _other + 1))


def sums_squares(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """L2Loss and EuclideanNorm, step by step."""
    x, dtype = inputs[0], {"T": kernel.attrs["T"]}
    is_norm = kernel.op == "EuclideanNorm"

    def step(rule: Callable[..., list[Bounds]], op: Kernel, *operands: Bounds) -> Bounds:
        return rule(op, list(operands), op(*(operand.value for operand in operands)))[0]

    squares = step(maps, Kernel("Square", dtype, 1), x)
    squares = squares.widened(magnitude(squares) * epsilon(x.dtype) + tiniest(x.dtype))
    axes = inputs[1] if is_norm else Bounds.exact(np.arange(x.value.ndim, dtype=np.int32))
    total = step(sums, replace(kernel, op="Sum"), squares, axes)
    ends = [
        np.sqrt(np.maximum(wide(e), 0)) if is_norm else wide(e) / 2 for e in (total.low, total.high)
    ]
    bounds = Bounds.hull(results[0], *ends, kernel.precisely(*(i.value for i in inputs))[0])
    return [bounds.widened(2 * magnitude(bounds) * epsilon(x.dtype)).unknown_where(total.unknown)]


define("L2Loss EuclideanNorm", sums_squares)


def multiplies_out(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """A product in any order: unknown if some order would overflow or underflow."""
    [y] = results
    if not is_float(y.dtype):
        return of_integers(kernel, inputs, results, FIRST)
    [x], arguments = split(inputs, FIRST)

    def product(factors: np.ndarray) -> np.ndarray:
        return kernel.precisely(*arguments([wide(factors)]))[0]

    size = np.where(magnitude(x) > 0, magnitude(x), 1)
    is_vague = x.uncertain & ~(x.width < abs(wide(x.value)) / 2) & (x.low != x.high)
    lost = product(~is_vague) == 0
    lost |= ~(product(np.maximum(size, 1)) < largest(y.dtype) / 4)
    lost |= ~(product(np.minimum(size, 1)) > 4 * tiniest(y.dtype) / epsilon(y.dtype))
    middle = product(x.value)
    growth = product(1 + 2 * radius(x) / size + 2 * epsilon(y.dtype)) - 1
    bounds = Bounds.hull(y, middle).widened(abs(finite(middle)) * growth)
    return [bounds.with_either_zero().unknown_where(lost)]


define("Prod Cumprod UnsortedSegmentProd SegmentProd", multiplies_out)


def extremes(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], spreads_nan: bool = True
) -> list[Bounds]:
    [bounds] = moves(kernel, inputs, results)
    [x], arguments = split(inputs, FIRST)
    doubt = x.unknown | (is_nan(x.value) & (not spreads_nan))
    if not is_float(x.dtype) or not doubt.any():
        return [bounds.with_either_zero()]
    above, below = (kernel(*arguments([(doubt * sign).astype(x.dtype)]))[0] for sign in (1, -1))
    return [bounds.with_either_zero().unknown_where(above != below)]


define("Max Min All Any", extremes)
define("UnsortedSegmentMax UnsortedSegmentMin SegmentMax SegmentMin", extremes, spreads_nan=False)


def ranks(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Positions by order. They are unknown for a row that is uncertain; and top-k's for one with a
    NaN, for which eager's comparison is no order."""
    [x], _ = split(inputs, FIRST)
    doubt = x.uncertain & (x.low != x.high)
    if kernel.op.startswith("Arg"):
        return [Bounds.exact(results[0]).unknown_where(doubt.any(int(inputs[1].value)))]
    if kernel.op.startswith("InTopK"):
        return [Bounds.exact(results[0]).unknown_where(doubt.any(-1))]
    lost = (doubt | is_nan(x.value)).any(-1, keepdims=True)
    values, positions = map(Bounds.exact, results)
    return [values.with_either_zero().unknown_where(lost), positions.unknown_where(lost)]


define("ArgMax ArgMin TopKV2 InTopK InTopKV2", ranks)


def normalizes(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Softmax and its relatives, by a bound on the error of each log-probability."""
    x, dtype = inputs[0], inputs[0].dtype
    if not x.value.size:
        return [Bounds.exact(y).with_either_zero() for y in results]
    precise = kernel.precisely(*(i.value for i in inputs))
    shifted = wide(x.value) - wide(x.value).max(-1, keepdims=True)
    error = 2 * x.width.max(-1, keepdims=True) + epsilon(dtype) * (8 + 2 * abs(finite(shifted)))
    error = error + x.value.shape[-1] * epsilon(accumulator(dtype))
    lost = wild(x).any(-1, keepdims=True)

    def around(i: int, slack: np.ndarray, unknown: np.ndarray) -> Bounds:
        bounds = Bounds.hull(results[i], precise[i])
        return bounds.widened(slack + 2 * tiniest(dtype)).unknown_where(unknown)

    if kernel.op == "LogSoftmax":
        return [around(0, error + epsilon(dtype) * abs(finite(precise[0])), lost)]
    logs = finite(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))
    wobble = np.where(np.isfinite(shifted), np.exp(logs + error) - np.exp(logs), 0)
    if kernel.op == "Softmax":
        return [around(0, wobble, lost)]

    if kernel.op.startswith("Sparse"):
        need_exact(inputs[1:])
        weights, doubt = wide(inputs[1].value[:, None] == np.arange(logs.shape[-1])), 0.0
    else:
        weights, doubt = magnitude(inputs[1]), radius(inputs[1])
        lost = lost | wild(inputs[1]).any(-1, keepdims=True)
    rounding = 4 * epsilon(dtype) + logs.shape[-1] * epsilon(accumulator(dtype))
    loss_slack = (weights * (error + rounding * abs(logs)) + doubt * (abs(logs) + error)).sum(-1)
    overflows = ~((weights * abs(logs)).sum(-1) < largest(dtype) / 2)
    return [
        around(0, loss_slack, any_of([lost[..., 0], overflows])),
        around(1, wobble + doubt + 2 * epsilon(dtype) * (1 + weights), lost),
    ]


define("Softmax LogSoftmax", normalizes)
define("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", normalizes)


def scatters_sums(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], data: slice
) -> list[Bounds]:
    """The first result is a sum of terms, which may be scaled or negated. Any other is exact."""
    y, *others = results
    if not is_float(y.dtype):
        return of_integers(kernel, inputs, results, data)
    operands, arguments = split(inputs, data)
    adding = replace(kernel, op=kernel.op.replace("Sub", "Add"))

    def total(part: Callable[[Bounds], np.ndarray]) -> np.ndarray:
        return adding.precisely(*arguments([wide(part(x)) for x in operands]))[0]

    terms = max(x.value.size for x in inputs) + 4
    mass = total(lambda x: magnitude(x) + radius(x))
    slack = terms * (2 * epsilon(y.dtype) * mass + tiniest(y.dtype)) + total(radius)
    lost = (total(wild) > 0) | ~(mass * terms < largest(y.dtype) / 2)
    bounds = Bounds.exact(y).widened(np.where(np.isfinite(wide(y)), slack, 0))
    return [bounds.with_either_zero().unknown_where(lost), *map(Bounds.exact, others)]


def counts(
    kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray], values: int = 0
) -> list[Bounds]:
    """Eager may read past weights that do not fit, which Spotweld rejects."""
    weights = inputs[-1].value
    if weights.size and weights.shape != inputs[values].value.shape:
        raise tf.errors.InvalidArgumentError(None, None, "the weights do not fit")
    return scatters_sums(kernel, inputs, results, slice(-1, None))


def counts_rows(kernel: Kernel, inputs: list[Bounds], results: list[np.ndarray]) -> list[Bounds]:
    """Eager overlooks splits that decrease, which docs/sparse.md says that Spotweld rejects."""
    need_exact(inputs[:1])
    if (np.diff(inputs[0].value) < 0).any():
        raise tf.errors.InvalidArgumentError(None, None, "the splits decrease")
    return counts(kernel, inputs, results, values=1)


define("RaggedBincount", counts_rows)
define("ScatterNd", scatters_sums, data=slice(1, 2))
define(
    "ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterSub", scatters_sums, data=slice(0, 3, 2)
)
define("Bincount DenseBincount", counts)
define("SparseBincount", counts, values=1)
for reduction, form in itertools.product(
    ("Sum", "Mean", "SqrtN"), ("", "WithNumSegments", "Grad", "GradV2")
):
    define(f"SparseSegment{reduction}{form}", scatters_sums, data=FIRST)
