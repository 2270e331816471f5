"""What is known about a tensor: eager's value, and the range of values that are just as right."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property, reduce

import ml_dtypes
import numpy as np


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def wide(x: np.ndarray) -> np.ndarray:
    return np.asarray(x, np.float64)


def finite(x: np.ndarray) -> np.ndarray:
    """In float64, with zeros for the rest."""
    x = wide(x)
    is_finite = np.isfinite(x)
    return x if is_finite.all() else np.where(is_finite, x, 0)


def order(x: np.ndarray) -> np.ndarray:
    """Numbers that compare as x does, but with -0 below +0. It means nothing for NaN."""
    if not is_float(x.dtype):
        return x
    bits, sign = np.asarray(x).view(f"i{x.itemsize}"), 8 * x.itemsize - 1
    like = bits.dtype.type  # With a Python number, NumPy 1 would widen a scalar.
    return bits ^ (bits >> like(sign) & like((1 << sign) - 1))


def ordered(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `order`."""
    keys = np.asarray(keys)
    return np.asarray(order(keys.view(dtype))).view(dtype) if is_float(dtype) else keys


def is_nan(x: np.ndarray) -> np.ndarray:
    return np.asarray(x != x)


@cache
def limits(dtype: np.dtype) -> np.ndarray:
    if is_float(dtype):
        return np.array([-np.inf, np.inf], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


@cache
def epsilon(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


@cache
def largest(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).max)


@cache
def tiniest(dtype: np.dtype) -> float:
    """What underflow may lose. Only float16 keeps its subnormals."""
    info = ml_dtypes.finfo(dtype)
    return float(info.smallest_subnormal if dtype == np.float16 else info.smallest_normal)


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each element lies from low to high. Where those are NaN it is NaN, and where they are the
    type's limits it is unknown, and may be NaN too. All three arrays have the tensor's type."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def exact(value: np.ndarray) -> Bounds:
        return Bounds(value, value, value)

    @staticmethod
    def hull(value: np.ndarray, *samples: np.ndarray) -> Bounds:
        """The least bounds that hold the value and the samples."""
        if not samples:
            return Bounds.exact(value)
        keys = [order(np.asarray(sample, value.dtype)) for sample in (value, *samples)]
        low, high = (ordered(reduce(pick, keys), value.dtype) for pick in (np.minimum, np.maximum))
        nans = is_nan(value)
        mixed = reduce(np.logical_or, [is_nan(sample) != nans for sample in samples])
        return Bounds(value, low, high).unknown_where(mixed)

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @cached_property
    def uncertain(self) -> np.ndarray:
        if self.is_exact:
            return np.zeros(self.value.shape, bool)
        return (order(self.low) != order(self.high)) & ~is_nan(self.low)

    @cached_property
    def unknown(self) -> np.ndarray:
        if self.is_exact:
            return self.uncertain
        low, high = limits(self.dtype)
        return (self.low == low) & (self.high == high)

    @cached_property
    def width(self) -> np.ndarray:
        if self.is_exact:
            return np.zeros(self.value.shape)
        return np.where(self.uncertain, wide(self.high) - wide(self.low), 0)

    def unknown_where(self, mask: np.ndarray | bool) -> Bounds:
        bounds = self
        if np.any(mask):
            low, high = limits(self.dtype)
            mask = np.broadcast_to(mask, self.value.shape)
            bounds = Bounds(
                self.value, np.where(mask, low, self.low), np.where(mask, high, self.high)
            )
        return bounds if bounds.uncertain.any() else Bounds.exact(self.value)

    def widened(self, slack: np.ndarray | float) -> Bounds:
        """Finite ends move out by the slack; if that is not finite, the element is unknown."""
        low, high = wide(self.low), wide(self.high)
        if np.isfinite(high - low + slack).all() and np.all(slack > 0):
            ends = (np.asarray(end, self.dtype) for end in (low - slack, high + slack))
            return Bounds(self.value, *ends).unknown_where(False)
        is_open = (np.isfinite(low) | np.isfinite(high)) & ~np.isfinite(slack)
        low = np.where(np.isfinite(low) & (slack > 0), low - slack, low).astype(self.dtype)
        high = np.where(np.isfinite(high) & (slack > 0), high + slack, high).astype(self.dtype)
        return Bounds(self.value, low, high).unknown_where(is_open)

    def with_either_zero(self, mask: np.ndarray | bool = True) -> Bounds:
        """Where a zero is allowed, it may have either sign."""
        if not is_float(self.dtype) or (self.low.all() and self.high.all()):
            return self
        negative, positive = np.array([-0.0, 0.0], self.dtype)
        low = np.where((self.low == 0) & mask, negative, self.low)
        high = np.where((self.high == 0) & mask, positive, self.high)
        return Bounds(self.value, low, high).unknown_where(False)

    def violations(self, got: np.ndarray) -> np.ndarray:
        within = (order(self.low) <= order(got)) & (order(got) <= order(self.high))
        is_right = np.where(is_nan(self.low) | is_nan(got), is_nan(self.low) & is_nan(got), within)
        return ~(is_right | self.unknown)
