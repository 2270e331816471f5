"""Runs of ops that passes look for, and that single draws would seldom line up."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from ..builder import FLOATS, INDICES, Builder, Rejected, Value, need
from ..program import ARGUMENT
from .state import differentiate
from .sums import reduce
from .table import MAKERS, makes

VIEWS = (*("Reshape", "Transpose", "ReverseV2") * 2, "StridedSlice", "Tile", "BroadcastTo")


@makes("views", 3)
def views(b: Builder, _: str) -> None:
    """Each takes the one before, so that positions need divisions."""
    b.next_pick = b.pick(least=b.choice((1, 3, 3)))
    for op in [*(b.choice(VIEWS) for _ in range(b.between(2, 4))), b.choice(("Mul", "Sum"))]:
        MAKERS[op].make(b, op)
        b.next_pick = b.values[-1]


@makes("rejoin", 1.5)
def rejoin(b: Builder, _: str) -> None:
    """Slices of one value, concatenated and then sliced again."""
    x = b.pick(least=1)
    axis = b.axis(x)
    cuts = ["", *(repr(b.size(b.dim_within(0, x.shape[axis]))) for _ in range(b.between(1, 3))), ""]
    parts = [b.emit(f"{x}[{':, ' * axis}{low}:{high}]") for low, high in pairwise(cuts)]
    if b.flag():
        changed = b.between(0, len(parts) - 1)
        parts[changed] = b.raw("Mul", x=parts[changed], y=b.scalar(x.dtype))
    b.next_pick = b.raw("ConcatV2", values=b.shuffled(parts) if b.chance(0.3) else parts, axis=axis)
    op = b.choice(("Slice", "StridedSlice", "Split", "Sum"))
    MAKERS[op].make(b, op)


@makes("summed_product", 1)
def summed_product(b: Builder, _: str) -> None:
    """As in the gradient of a broadcast operand."""
    b.next_pick = b.pick(least=3)
    MAKERS["BatchMatMulV2"].make(b, "BatchMatMulV2")
    product = b.values[-1]
    reduce(b, "Sum", product, b.subset(range(product.rank - 2), 0.8), b.flag())


def attend(b: Builder, q: Value, k: Value, v: Value) -> Value:
    scores = b.raw("BatchMatMulV2", x=q, y=k, adj_y=True)
    if b.chance(0.3):
        scores = b.raw("AddV2", x=scores, y=b.shaped(q.dtype, scores.shape[-2:]))
    weights = b.raw("Softmax", logits=scores)
    if b.chance(0.4):
        noise = b.emit(f"tf.random.stateless_uniform(tf.shape({weights}), [1, 2], alg='philox')")
        weights = b.emit(f"tf.where({noise} < 0.7, {weights}, 0)")
    return b.raw("BatchMatMulV2", x=weights, y=v)


@makes("attention", 1)
def attention(b: Builder, _: str) -> None:
    """Two products with work on rows between them, and often their gradients."""
    q = b.pick(FLOATS, least=2, most=4)
    *batch, rows, depth = q.shape
    keys, width = b.dim(), b.dim()
    need(b.fits((*batch, rows, keys)) and b.fits((*batch, rows, width)))
    k, v = (b.shaped(q.dtype, (*batch, keys, size)) for size in (depth, width))
    y = attend(b, q, k, v)
    if b.flag():
        y = b.raw("Mul", x=y, y=reduce(b, "Max", y, list(range(y.rank)), False))
    if b.chance(0.7):
        differentiate(b, y, b.shuffled([q, k, v])[: b.between(1, 3)])


@makes("messages", 0.8)
def messages(b: Builder, _: str) -> None:
    """Gathered rows, masked or weighted, summed by segment: a graph network's layer."""
    table, edges, count = b.pick(FLOATS, least=2, most=3), b.dim(), b.dim()
    need(min(table.shape[0]) > 0 and all(b.fits((n, *table.shape[1:])) for n in (edges, count)))
    rows = b.emit(f"tf.gather({table}, {b.indices((edges,), table.shape[0])})")

    def spread(dtype: tf.DType, axes: int) -> str:
        return (
            f"{b.shaped(dtype, rows.shape[:axes])}[{':, ' * axes}{'None, ' * (rows.rank - axes)}]"
        )

    if b.flag():
        rows = b.emit(f"tf.where({spread(tf.bool, 1)}, {rows}, tf.zeros([], {rows.dtype!r}))")
    if b.chance(0.7):
        rows = b.emit(
            " * ".join(b.shuffled([f"{rows}", spread(rows.dtype, b.between(1, rows.rank - 1))]))
        )
    ids = b.indices((edges,), count, low=-1)
    b.raw("UnsortedSegmentSum", data=rows, segment_ids=ids, num_segments=b.size(count))


@makes("computed_size", 1.5)
def computed_size(b: Builder, _: str) -> None:
    """Integer arithmetic on a shape, which must come out the same when it is done on symbols."""
    x, dtype = b.pick(least=1), b.choice(INDICES)
    sizes = b.raw("Shape", input=x, out_type=dtype)
    for _ in range(b.between(1, 4)):
        k = b.size(b.dim(), dtype) if b.chance(0.3) else b.choice((-3, -1, 2, 3, 5, 2**30))
        steps = (
            *(f"{sizes} {op} {k}" for op in ("+", "-", "*", "//", "%")),
            *(
                f"tf.{op}({sizes}, {k})"
                for op in ("minimum", "maximum", "truncatediv", "truncatemod")
            ),
            *(f"tf.{op}({sizes})" for op in ("abs", "negative", "sign", "square", "cumsum")),
            f"tf.math.cumprod({sizes}, exclusive=True, reverse={b.flag()})",
            f"tf.where({sizes} > {k}, {sizes}, {sizes}[::-1])",
            f"tf.cast(tf.cast({sizes}, {b.choice((tf.int8, tf.uint8, tf.bool))!r}), {dtype!r})",
            f"tf.gather({sizes}, {sizes} % {x.rank})",
        )
        sizes = b.emit(b.choice(steps))
    size = f"tf.{b.choice(('reduce_sum', 'reduce_max', 'reduce_prod'))}({sizes})"
    b.emit(b.choice((f"{x}[{size} % 7 - 3:]", f"{x}[..., :{size}]", f"tf.range({size} % 40)")))


@makes("cut", 1.5)
def cut(b: Builder, _: str) -> None:
    """Any ops on a size that each call computes. An input of size 0 gets a variant of its own, so
    only here is it up to a lowering's guards to notice one."""
    x = b.pick(least=1)
    axis = b.axis(x)
    ends = [b.between(min(size, not b.chance(0.3)), size) for size in x.shape[axis]]
    end = b.source(tf.int32, (), lambda call, _: [ends[call]], ARGUMENT)
    b.touchy.add(end.name)
    part = b.emit(f"{x}[{':, ' * axis}:{end}]")
    names = sorted(name for name in MAKERS if not name.islower() and "Apply" not in name)
    for op in b.random.choices(names, [MAKERS[name].weight ** 0.5 for name in names], k=4):
        with suppress(Rejected):
            b.next_pick = part
            MAKERS[op].make(b, op)
