"""TensorFlow's eager kernels, and the ways around their own faults."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute

from .bounds import is_float, wide
from .precision import Precision
from .prelude import plain
from .program import array_of, tensor_of

CONVOLUTIONS = "Conv|Conv[23]D.*|DepthwiseConv.*"


class Undecidable(Exception):
    """Whether the call fails, or what shapes it gives, hangs on an uncertain value."""


@dataclass(frozen=True)
class Kernel:
    """An eager op with its attributes."""

    op: str
    attrs: dict[str, Any]
    output_count: int
    precision: Precision | None = None  # For a rule that follows the same work in plain ops.

    def execute(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        if self.op.startswith("Xla"):
            return [plain(self.op, self.attrs, *tensors)]
        attrs = tuple(itertools.chain(*self.attrs.items())) or None
        results = execute.execute(
            self.op.encode(), self.output_count, list(tensors), attrs, context.context()
        )
        return list(results or ())

    def run(self, tensors: Sequence[tf.Tensor]) -> list[np.ndarray]:
        return [array_of(result) for result in self.execute(tensors)]

    def as_it_is(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return self.run(list(map(tensor_of, arrays)))

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        for ops, run in WORKAROUNDS.items():
            if re.fullmatch(ops, self.op):
                return run(self, *arrays)
        return self.as_it_is(*arrays)

    def is_convolution(self) -> bool:
        return bool(re.fullmatch(CONVOLUTIONS, self.op))

    def in_float64(self) -> Kernel:
        names = {"T", "Ta", "Tb", "Tout"} & set(self.attrs)
        return replace(self, attrs=self.attrs | dict.fromkeys(names, tf.float64.as_datatype_enum))

    def precisely(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return self.in_float64()(*(wide(a) if is_float(a.dtype) else a for a in arrays))


def convolve(kernel: Kernel, *arrays: np.ndarray) -> list[np.ndarray]:
    """In float64, which oneDNN leaves alone: its kernels abort on bad sizes. TensorFlow's own
    leave some gradients of empty tensors unwritten."""
    if not all(array.size for array in arrays):
        raise Undecidable
    wider = [wide(a) if is_float(a.dtype) else a for a in arrays]
    try:
        return [y.astype(arrays[-1].dtype) for y in kernel.in_float64().as_it_is(*wider)]
    except tf.errors.OpError as error:
        x, w = (a.shape if is_float(a.dtype) else a.ravel().tolist() for a in arrays[:2])
        if len(x) == len(w) > 2 and 0 < w[-2] < x[-1] and x[-1] % w[-2] == 0:
            raise Undecidable from error  # Spotweld takes groups where the kernel does not.
        raise


def spread_segments(kernel: Kernel, *arrays: np.ndarray) -> list[np.ndarray]:
    """Without indices, eager writes nothing."""
    results = kernel.as_it_is(*arrays)
    return results if arrays[1].size else list(map(np.zeros_like, results))


def run_lstm(kernel: Kernel, *arrays: np.ndarray) -> list[np.ndarray]:
    """Older releases abort on a bad count of steps, and the gradient crashes on a sequence or a
    state that is too short."""
    _, x, cs, h, *others = (array.shape for array in arrays)
    if not 0 <= arrays[0] <= x[0]:
        raise Undecidable
    if "Grad" in kernel.op and (cs != h or cs[:1] != x[1:2] or set(others[5:]) != {x[:1] + cs}):
        raise Undecidable
    return kernel.as_it_is(*arrays)


def pooled_shape(window: dict[str, Any], sizes: Sequence[int]) -> tuple[int, ...]:
    """With C's division, so that a window which just fails to fit gives a size of zero."""
    taps = window["ksize"] if window["padding"] == b"VALID" else itertools.repeat(1)
    return tuple(int((n - k) / step + 1) for n, k, step in zip(sizes, taps, window["strides"]))


def spread_means(kernel: Kernel, sizes: np.ndarray, dy: np.ndarray) -> list[np.ndarray]:
    """Eager may write past its result if the gradient has another shape than the pooling's."""
    if dy.shape != pooled_shape(kernel.attrs, sizes.ravel().tolist()):
        raise Undecidable
    return kernel.as_it_is(sizes, dy)


def pool_maxima(kernel: Kernel, *arrays: np.ndarray) -> list[np.ndarray]:
    """Where no window fits, oneDNN's kernels raise an error that TensorFlow's own do not."""
    x, window = arrays[0], kernel.attrs
    if kernel.op.endswith("V2"):
        window = window | {"ksize": arrays[-2].ravel(), "strides": arrays[-1].ravel()}
    try:
        return kernel.as_it_is(*arrays)
    except tf.errors.InvalidArgumentError as error:
        taps, steps = window["ksize"], window["strides"]
        is_sound = x.ndim == len(taps) == len(steps) and min(*taps, *steps) > 0
        if not (is_sound and window["padding"] == b"VALID") or min(pooled_shape(window, x.shape)):
            raise
        if "Grad" in kernel.op:
            raise Undecidable from error
        return [np.empty(pooled_shape(window, x.shape), x.dtype)]


def pad_rows(kernel: Kernel, *arrays: np.ndarray) -> list[np.ndarray]:
    """Eager may crash on a negative number of rows."""
    if kernel.attrs["row_partition_types"][0] == b"FIRST_DIM_SIZE" and (arrays[3] < 0).any():
        raise Undecidable
    return kernel.as_it_is(*arrays)


def round_to_even(kernel: Kernel, x: np.ndarray) -> list[np.ndarray]:
    """Release 2.21 gives zeros for integers."""
    return kernel.as_it_is(x) if is_float(x.dtype) else [x]


WORKAROUNDS: dict[str, Callable[..., list[np.ndarray]]] = {
    CONVOLUTIONS: convolve,
    "SparseSegment.*Grad.*": spread_segments,
    "BlockLSTM.*": run_lstm,
    "AvgPool(3D)?Grad": spread_means,
    "MaxPool(3D)?(Grad)?(V2)?": pool_maxima,
    "RaggedTensorToTensor": pad_rows,
    "Round": round_to_even,
}
