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
NOISE_MARGIN = 8


def _wide(value: Any) -> Any:
    return value.astype(np.result_type(np.float64, value.dtype if value.dtype.kind == "c" else "f"))


class Ruler:
    """Measures NumPy arrays. `narrow` names the type of mixed precision, or is None."""

    def __init__(self, tolerance: float | None, narrow: str | None) -> None:
        self._tolerance, self._narrow = tolerance, narrow

    def _limits(self, value: Any) -> tuple[float, float]:
        name = value.dtype.name
        step, tolerance = FLOATS[self._narrow if self._narrow and name == "float32" else name]
        return step, tolerance if self._tolerance is None else self._tolerance

    def jitter(self, value: Any, random: np.random.Generator) -> Any:
        """Changes the last bits of floats. Whole numbers may be counts or indices, and stay."""
        if value.dtype.name not in FLOATS:
            return value
        wide = _wide(value)
        with np.errstate(all="ignore"):
            moved = wide * (1 + self._limits(value)[0] * random.uniform(-2, 2, value.shape))
            return np.where(wide == wide.round(), wide, moved).astype(value.dtype)

    def _wrong_floats(self, got: Any, want: Any, start: Any, jittered: Any) -> Any:
        tolerance, step = self._limits(want)[1], FLOATS[want.dtype.name][0]
        got, want = _wide(got), _wide(want)
        size = abs(want if start is None else want - _wide(start))
        sizes = size[np.isfinite(size) & (size > 0)]
        allowed = tolerance * (size + (np.quantile(sizes, 0.25) if sizes.size else 0))
        if start is not None and tolerance:
            allowed = allowed + 2 * step * abs(want)
        if jittered is not None:
            noise = abs(_wide(jittered) - want)
            allowed = allowed + NOISE_MARGIN * np.max(noise, where=np.isfinite(noise), initial=0)
        is_near = np.isfinite(want) & (abs(got - want) <= allowed)
        return ~(is_near | (got == want) | (np.isnan(got) & np.isnan(want)))

    def fault(self, got: Any, want: Any, start: Any = None, jittered: Any = None) -> str | None:
        """How `got` is wrong, if it is.

        A variable has its `start`, so that a wrong update shows however small it is. `jittered` is
        TensorFlow's result from jittered inputs: no run can be held to more than that keeps.
        """
        if got.shape != want.shape:
            return f"its shape is {list(got.shape)}, and TensorFlow's {list(want.shape)}"
        start, jittered = (
            x if x is not None and x.shape == want.shape else None for x in (start, jittered)
        )
        is_float = want.dtype.name in FLOATS
        with np.errstate(all="ignore"):
            wrong = self._wrong_floats(got, want, start, jittered) if is_float else got != want
            unsure = 0 if is_float or jittered is None else np.count_nonzero(jittered != want)
            count = np.count_nonzero(wrong)
            if count <= NOISE_MARGIN * unsure:
                return None
            gaps = np.where(wrong, abs(_wide(got) - _wide(want)), -1) if is_float else wrong
        if not want.shape:
            return f"it is {got[()]!s}, and TensorFlow's {want[()]!s}"
        at = np.unravel_index(np.argmax(gaps), want.shape)
        return (
            f"{count} of {want.size} elements differ; at {list(map(int, at))} "
            f"Spotweld has {got[at]!s}, and TensorFlow {want[at]!s}"
        )
