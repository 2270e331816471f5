"""Faults that `planted` puts into a copy of the source, one at a time."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    what: str
    file: str
    right: str  # It stands in the file once.
    wrong: str

    def applied(self, root: Path) -> str:
        text = (root / self.file).read_text()
        if text.count(self.right) != 1:
            raise LookupError(f"{self.file} must have {self.right!r} once")
        return text.replace(self.right, self.wrong)


FAULTS = {
    "rule": Fault(
        "`not (x < y)` becomes `y <= x` for floats too, despite NaN",
        "src/passes/algebra.c",
        '"le(y, x)",        PASS_EXACT}',
        '"le(y, x)"}',
    ),
    "guard": Fault(
        "Sizes that are found to differ leave no guard",
        "src/ir/guard.c",
        "guard(difference, a->hint == b->hint ? SYM_IS_ZERO : SYM_NOT_ZERO);",
        "if (a->hint == b->hint) guard(difference, SYM_IS_ZERO);",
    ),
    "tail": Fault(
        "A row's maximum does not mask its last vector",
        "src/cpu/emit/lower.c",
        "(!l->step.copies || lower_mask(l, copy))) {",
        "(!l->step.copies || (lower_mask(l, copy) && accumulator->imm != VIR_MAX))) {",
    ),
    "edge": Fault(
        "A task that reuses workspace does not wait for its earlier readers",
        "src/runtime/order.c",
        "wait_for_uses(o, &o->reads, &u, true, true);",
        "wait_for_uses(o, &o->reads, &u, true, false);",
    ),
    "lifetime": Fault(
        "The tight memory plan lets a buffer begin in the step in which another ends",
        "src/runtime/plan.c",
        "own.t.first <= b->t.last",
        "own.t.first < b->t.last",
    ),
    "recompute": Fault(
        "A recomputed node keeps only two of its attributes",
        "src/passes/recompute/recompute.c",
        "draft.attrs = attrs;",
        "if (n->attr_count > 2) attrs[2] = attrs[n->attr_count], draft.attr_count = 3;"
        "draft.attrs = attrs;",
    ),
    "cast": Fault(
        "Packing rounds a weight's ties to bfloat16 away from zero, not to even",
        "src/cpu/gemm_round.inc",
        "size + 0x7fff + (size >> 16 & 1)",
        "size + 0x8000",
    ),
    "tile": Fault(
        "A chain's sum expects a short last tile only in the last matrix",
        "src/runtime/chains/run.c",
        "t->ends_period = t->end % cut->period == 0;",
        "t->ends_period = t->end == cut->rows;",
    ),
    "sweep": Fault(
        "The row sweep forgets the earlier slices of a long sum",
        "src/cpu/gemm.c",
        "l->kernels->sweep(c, a.at, &b, t->add);",
        "l->kernels->sweep(c, a.at, &b, j->data->adds);",
    ),
    "in-place": Fault(
        "A variable is overwritten although a later kernel reads its old value",
        "src/runtime/overwrite.c",
        " || histories[input].last_user > writer",
        "",
    ),
}
