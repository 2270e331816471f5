"""Short formulas of few operands and plain constants, which is where identities apply, on the
values for which an identity is most likely to be wrong."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..builder import FLOATS, NUMBERS, Builder, Rejected, Value, specials_of
from .table import makes

# In a form, N is a number and B is a bool.
FORMS = {
    "N": (
        *("-N", "tf.abs(N)", "N + N", "N - N", "N * N", "tf.minimum(N, N)", "tf.maximum(N, N)"),
        *("tf.where(B, N, N)", "tf.cast(tf.cast(N, OTHER), TYPE)", "DIVISION"),
    ),
    "B": ("~B", "~B", "B & B", "B | B", "tf.where(B, B, B)", "COMPARISON"),
}
COMPARISONS = ("N < N", "N <= N", "N > N", "N >= N", "tf.equal(N, N)", "tf.not_equal(N, N)")


def formula(b: Builder, kind: str, depth: int, operands: list[Value]) -> str:
    dtype = operands[0].dtype
    if kind == "N" and depth <= 0:
        constants = (0, 1, -1, 2, -0.0, 0.5, 3) if dtype.is_floating else (0, 1, 2)
        return repr(b.scalar(dtype, constants) if b.chance(0.3) else b.choice(operands))
    if depth <= 0 and b.chance(0.2):
        return f"tf.constant({b.flag()})"
    form = b.choice(FORMS[kind]) if depth > 0 else "COMPARISON"
    words = {
        "COMPARISON": b.choice(COMPARISONS),
        "DIVISION": b.choice(("N / N", "N ** N")) if dtype.is_floating else "N // N",
        "OTHER": repr(b.choice(FLOATS if dtype.is_floating else NUMBERS)),
        "TYPE": repr(dtype),
    }
    for word, text in words.items():
        form = form.replace(word, text)
    parts = (formula(b, c, depth - b.between(1, 2), operands) if c in FORMS else c for c in form)
    return f"({''.join(parts)})"


@makes("idioms", 2)
def idioms(b: Builder, _: str) -> None:
    dtype, shape = b.dtype(NUMBERS), (b.dim(), b.fixed(b.between(5, 19)))

    def edges(_: int, count: int) -> np.ndarray:
        usual = b.elements(dtype, count).tolist()
        items = [b.choice(specials_of(dtype)) if b.flag() else item for item in usual]
        return np.array(items, dtype.as_numpy_dtype)

    operands = [b.source(dtype, shape, edges) for _ in range(2)]
    for _ in range(b.between(2, 5)):
        with suppress(Rejected):
            b.emit(formula(b, b.choice("NNB"), 2, operands))
