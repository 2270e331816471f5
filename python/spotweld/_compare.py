"""Tells a wrong value from one that was only rounded in another order."""

from __future__ import annotations

from typing import Any

import numpy as np

# The distance from 1 to the next number, and the tolerance.
FLOATS = {
    "float64": (2.0**-52, 1e-10),
    "complex128": (2.0**-52, 1e-10),
    "float32": (2.0**-23, 1e-4),
    "complex64": (2.0**-23, 1e-4),
    "float16": (2.0**-10, 4e-3),
    "bfloat16": (2.0**-7, 3e-2),
}
NOISE_MARGIN = 2


def _wide(value: Any) -> Any:
    return value.astype(np.result_type(np.float64, value.dtype if value.dtype.kind == "c" else "f"))


def _gaps(got: Any, want: Any) -> Any:
    """Infinite between unequal values that are not both finite floats."""
    if want.dtype.name not in FLOATS:
        return np.where(got == want, 0, np.inf)
    got, want = _wide(got), _wide(want)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(abs(got - want), nan=np.inf, posinf=np.inf)
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, gaps)


def _allowed_gaps(want: Any, start: Any, tolerance: float | None, narrow: str | None) -> Any:
    name = want.dtype.name
    if name not in FLOATS:
        return 0
    if tolerance is None:
        tolerance = FLOATS[narrow if narrow and name == "float32" else name][1]
    want = _wide(want)
    with np.errstate(all="ignore"):
        size = abs(want if start is None else want - _wide(start))
        sizes = size[np.isfinite(size) & (size > 0)]
        allowed = tolerance * (size + (np.quantile(sizes, 0.25) if sizes.size else 0))
        if start is not None and tolerance:
            allowed = allowed + 2 * FLOATS[name][0] * abs(want)
    return np.where(np.isfinite(allowed), allowed, 0)


class Comparison:
    """Of Spotweld's NumPy array with TensorFlow's.

    A variable has its `start`, so that a wrong update shows however small it is. `narrow` names the
    type of mixed precision, or is None.
    """

    def __init__(
        self, got: Any, want: Any, start: Any, tolerance: float | None, narrow: str | None
    ) -> None:
        self._got, self._want = got, want
        if start is not None and start.shape != want.shape:
            start = None
        self._allowed = _allowed_gaps(want, start, tolerance, narrow)
        self._largest: Any = 0  # The gaps that noise has made, for each element,
        self._second: Any = 0  # and the next largest.

    def _past(self, gaps: Any, noise: Any) -> Any:
        usual = np.quantile(noise, 0.5, method="lower") if np.size(noise) else 0
        noise = np.maximum(noise, usual if usual < np.inf else 0)
        return gaps > self._allowed + NOISE_MARGIN * noise

    def _wrong(self, got: Any) -> Any:
        return self._past(_gaps(got, self._want), self._largest)

    def accepts(self, got: Any) -> bool:
        return bool(got.shape == self._want.shape and not self._wrong(got).any())

    def agrees(self) -> bool:
        return self.accepts(self._got)

    def allow(self, noisy: Any) -> None:
        """TensorFlow gives that if it rounds another way, so no run can be held to more."""
        if noisy.shape == self._want.shape:
            gaps = _gaps(noisy, self._want)
            self._second = np.maximum(self._second, np.minimum(self._largest, gaps))
            self._largest = np.maximum(self._largest, gaps)

    def fault(self) -> str | None:
        """How Spotweld's is wrong, if it is. Where some elements jumped in just one of the runs
        with noise, as at a tie, others may jump that did so in none."""
        got, want = self._got, self._want
        if got.shape != want.shape:
            return f"its shape is {list(got.shape)}, and TensorFlow's {list(want.shape)}"
        wrong = self._wrong(got)
        count = np.count_nonzero(wrong)
        if count <= np.count_nonzero(self._past(self._largest, self._second)) // 2:
            return None
        if not want.shape:
            return f"it is {got[()]!s}, and TensorFlow's {want[()]!s}"
        at = np.unravel_index(np.argmax(np.where(wrong, _gaps(got, want), -1)), want.shape)
        return (
            f"{count} of {want.size} elements differ; at {list(map(int, at))} "
            f"Spotweld has {got[at]!s}, and TensorFlow {want[at]!s}"
        )
