"""Whether an engine's results are stock TensorFlow's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

OUTPUT_TOLERANCE = 2e-4  # Norm of the error over norm of the output.
# The same for the change in all variables. ReLU and Adam amplify rounding, by an amount that
# depends on the model, so the tolerance is three times XLA's error, kept within these bounds.
UPDATE_TOLERANCE = (2e-2, 2e-1)


class Results(NamedTuple):
    outputs: list[np.ndarray]
    updates: dict[int, np.ndarray]  # The change in each float variable that has one.


def error(want: np.ndarray, got: np.ndarray) -> float:
    if want.shape != got.shape or want.dtype != got.dtype:
        return np.inf
    gap = np.linalg.norm((got.astype(np.float64) - want).ravel())
    return float(gap / max(np.linalg.norm(want.astype(np.float64).ravel()), 1e-30))


def update_error(want: Results, got: Results) -> float:
    def norm(arrays: list[np.ndarray]) -> float:
        return math.hypot(*(np.linalg.norm(x.astype(np.float64)) for x in arrays))

    changed = want.updates.keys() | got.updates.keys()
    gaps = [want.updates.get(i, 0) - got.updates.get(i, 0) for i in changed]
    return norm(gaps) / max(norm(list(want.updates.values())), 1e-30)


def disagreement(want: Results, got: Results, xla: Results | None) -> str:
    for index, pair in enumerate(zip(want.outputs, got.outputs)):
        if not (gap := error(*pair)) <= OUTPUT_TOLERANCE:
            return f"output {index} differs by {gap:.1e}"
    tolerance = np.clip(3 * update_error(want, xla) if xla else np.inf, *UPDATE_TOLERANCE)
    if not (gap := update_error(want, got)) <= tolerance:
        return f"the variables' update differs by {gap:.1e}"
    for index, update in want.updates.items():
        if np.abs(update).max() > 1e-6 and index not in got.updates:
            return f"variable {index} was not updated"
    return ""
