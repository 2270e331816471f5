"""The ops on diagonals."""

from __future__ import annotations

from typing import Any

from ..builder import Builder, need
from .table import dtypes_of, makes


@makes("MatrixDiag MatrixDiagPart MatrixSetDiag", 0.1)
@makes("MatrixDiagV2 MatrixDiagPartV2 MatrixSetDiagV2", 0.1)
@makes("MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3", 0.4)
def band(b: Builder, op: str) -> None:
    x, version = b.pick(least=2), op[op.find("V") :] if "V" in op else ""
    need(min(b.count(x.shape[-2:])))
    where: dict[str, Any] = {}
    if version:
        lower = b.between(max(1 - min(x.shape[-2]), -3), min(min(x.shape[-1]) - 1, 3))
        where["k"] = [lower, b.between(lower, min(min(x.shape[-1]) - 1, 3))] if b.flag() else lower
    if version == "V3":
        where["align"] = "_".join(b.choice(("LEFT", "RIGHT")) for _ in range(2))
    padding = {"padding_value": b.scalar(x.dtype)} if version else {}
    packed = b.raw("MatrixDiagPart" + version, input=x, **where, **padding)
    if "Set" in op:
        b.raw(op, input=x, diagonal=b.like(packed), **where)
    elif "Part" not in op:
        sizes = {"num_rows": b.size(x.shape[-2]) if b.flag() else -1, "num_cols": -1}
        b.raw(op, diagonal=b.like(packed), **where, **padding, **(sizes if version else {}))


@makes("Diag DiagPart", 0.1)
def halves(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=1, most=2)
    need(b.fits(x.shape * 2))
    if op == "Diag":
        b.raw(op, diagonal=x)
    else:
        b.raw(op, input=b.shaped(x.dtype, x.shape * 2))
