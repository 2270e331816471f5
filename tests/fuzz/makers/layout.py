"""Ops that move elements, or deal in shapes."""

from __future__ import annotations

import tensorflow as tf

from ..builder import ANY, INDICES, Builder, Code, Dim, Value, need
from ..program import CONSTANT
from .table import dtypes_of, makes


def minus(a: Dim, b: Dim) -> Dim:
    return tuple(x - y for x, y in zip(a, b, strict=True))


def replaced(shape: tuple[Dim, ...], axis: int, *dims: Dim) -> tuple[Dim, ...]:
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def factors(b: Builder, dim: Dim) -> list[Dim]:
    options = [*b.dims, *map(b.fixed, (1, 2, 3, 4, 8))]
    first = b.choice([d for d in options if all(f and n % f == 0 for n, f in zip(dim, d))])
    return b.shuffled([first, tuple(n // f for n, f in zip(dim, first, strict=True))])


@makes("Reshape", 6)
def reshape(b: Builder, op: str) -> None:
    x = b.pick()
    shape = list(b.shuffled(x.shape) if b.chance(0.2) else x.shape)
    for _ in range(b.between(1, 2)):
        axis = b.between(0, max(len(shape) - 1, 0))
        merged = b.count(shape[axis : axis + b.between(1, 3)])
        width = next(n for n in (3, 2, 1, 0) if b.count(shape[axis : axis + n]) == merged)
        shape[axis : axis + width] = factors(b, merged) if b.flag() else [merged]
    if b.chance(0.4):
        shape[b.between(0, len(shape) - 1)] = b.fixed(-1)
    b.raw(op, tensor=x, shape=b.sizes(shape, b.choice((tf.int32, *INDICES))))


@makes("Transpose", 6)
@makes("ConjugateTranspose", 0.1)
def transpose(b: Builder, op: str) -> None:
    x = b.pick(least=2)
    b.raw(op, x=x, perm=b.sizes([b.fixed(axis) for axis in b.shuffled(range(x.rank))]))


@makes("ExpandDims", 1.5)
def expand_dims(b: Builder, op: str) -> None:
    x = b.pick()
    b.raw(op, input=x, axis=b.between(-x.rank - 1, x.rank))


@makes("Squeeze", 0.7)
def squeeze(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    ones = [b.spelled(i, x.rank) for i, dim in enumerate(x.shape) if dim == b.fixed(1)]
    b.raw(op, input=x, axis=b.subset(ones, 0.7))


@makes("BroadcastTo", 2)
def broadcast_to(b: Builder, op: str) -> None:
    x = b.pick()
    shape = [b.dim() if dim == b.fixed(1) else dim for dim in (b.fixed(1),) * b.flag() + x.shape]
    need(b.fits(shape))
    b.raw(op, input=x, shape=b.sizes(shape))


@makes("Tile", 1.2)
def tile(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    need(x.dtype != tf.uint16)  # TensorFlow takes that type only where there is nothing to copy.
    multiples = [b.dim() if b.chance(0.15) else b.fixed(b.choice((1, 1, 2, 3))) for _ in x.shape]
    need(b.fits([b.count([*x.shape, *multiples])]))
    b.raw(op, input=x, multiples=b.sizes(multiples))


@makes("ConcatV2", 4.5)
@makes("Concat", 0.1)
def concat(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)

    def part() -> Value:
        rest = replaced(x.shape, axis)
        found = b.matching(x.dtype, lambda s: len(s) == x.rank and replaced(s, axis) == rest)
        return found or b.fresh(x.dtype, replaced(x.shape, axis, b.dim()))

    values = b.shuffled([x, *(part() for _ in range(b.choice((1, 1, 1, 2, 3, 6))))])
    where = {"axis" if op == "ConcatV2" else "concat_dim": b.spelled(axis, x.rank)}
    b.raw(op, values=values, **where)


@makes("Pack", 1.2)
def pack(b: Builder, op: str) -> None:
    x = b.pick()
    values = b.shuffled([x, *(b.like(x) for _ in range(b.between(0, 3)))])
    b.raw(op, values=values, axis=b.between(-x.rank - 1, x.rank))


@makes("Unpack", 0.7)
def unpack(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)
    need(max(x.shape[axis]) < 10)
    b.raw(op, value=x, num=x.shape[axis][0], axis=b.spelled(axis, x.rank))


@makes("Split", 1)
def split(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)
    parts = b.choice([n for n in (2, 3, 4, 5) if all(size % n == 0 for size in x.shape[axis])])
    b.raw(op, axis=b.spelled(axis, x.rank), value=x, num_split=parts)


@makes("SplitV", 0.7)
def split_by_sizes(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)
    rest, parts = x.shape[axis], []
    for _ in range(b.between(1, 2)):
        parts.append(b.dim_within(0, rest))
        rest = minus(rest, parts[-1])
    sizes = b.sizes(b.shuffled([*parts, b.fixed(-1) if b.flag() else rest]))
    b.raw(op, value=x, size_splits=sizes, axis=b.spelled(axis, x.rank), num_split=len(parts) + 1)


@makes("Slice", 2)
def crop(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    begin, size = [b.fixed(0)] * x.rank, [b.fixed(-1)] * x.rank
    for axis in {b.axis(x), b.axis(x)}:
        size[axis] = b.dim_within(min(1, *x.shape[axis]), x.shape[axis])
        begin[axis] = b.dim_within(0, minus(x.shape[axis], size[axis]))
    b.raw(op, input=x, begin=b.sizes(begin), size=b.sizes(size))


def slice_arguments(b: Builder, x: Value) -> dict[str, object]:
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    begin, end, strides, axis = [], [], [], 0
    while axis < x.rank and not (strides and b.chance(0.15)):
        bit, dim = 1 << len(strides), x.shape[axis]
        limits = [b.dim_within(tuple(-n - 1 for n in dim), tuple(n + 1 for n in dim)) for _ in "be"]
        stride, kind = b.choice((1, 1, 1, 1, 2, 3, -1, -1, -2)), b.between(0, 11)
        if kind == 0:
            masks["new_axis"] |= bit
        elif kind == 1 and not masks["ellipsis"]:
            masks["ellipsis"] |= bit
            axis += b.between(0, x.rank - axis - 1)
        elif kind < 4 and min(dim) > 0:
            masks["shrink_axis"] |= bit
            limits[0], stride = b.dim_within(-min(dim), minus(dim, b.fixed(1))), 1
            axis += 1
        else:
            masks["begin"] |= bit * b.chance(0.65)
            masks["end"] |= bit * b.chance(0.65)
            axis += 1
        begin.append(limits[0])
        end.append(limits[1])
        strides.append(stride)
    named = {f"{name}_mask": mask for name, mask in masks.items() if mask}
    return {"begin": b.sizes(begin), "end": b.sizes(end), "strides": strides, **named}


@makes("StridedSlice", 4)
def strided_slice(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    b.raw(op, input=x, **slice_arguments(b, x))


@makes("StridedSliceGrad", 0.7)
def strided_slice_grad(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    arguments = slice_arguments(b, x)
    dy = b.like(b.raw("StridedSlice", input=x, **arguments))
    b.raw(op, shape=b.sizes(x.shape), dy=dy, **arguments)


@makes("Pad PadV2", 1.5)
@makes("MirrorPad", 0.3)
def pad(b: Builder, op: str) -> None:
    x = b.pick(least=1)

    def side() -> object:
        return b.size(b.dim_within(0, b.fixed(3))) if b.chance(0.4) else 0

    extra = {
        "Pad": dict,
        "PadV2": lambda: {"constant_values": b.scalar(x.dtype)},
        "MirrorPad": lambda: {"mode": b.choice(("REFLECT", "SYMMETRIC"))},
    }[op]()
    b.raw(op, input=x, paddings=[[side(), side()] for _ in x.shape], **extra)


@makes("ReverseV2", 1)
def reverse(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axes = {b.axis(x), *b.subset(range(x.rank))}
    b.raw(op, tensor=x, axis=[b.spelled(axis, x.rank) for axis in axes])


@makes("Roll", 0.3)
def roll(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axes = [b.spelled(b.axis(x), x.rank) for _ in range(b.between(1, 2))]
    b.raw(op, input=x, shift=b.sizes([b.dim_within(-9, b.fixed(9)) for _ in axes]), axis=axes)


@makes("MatrixBandPart", 0.4)
def band_part(b: Builder, op: str) -> None:
    x = b.pick(least=2)
    lower, upper = (b.size(b.dim_within(-1, dim), tf.int64) for dim in x.shape[-2:])
    b.raw(op, input=x, num_lower=lower, num_upper=upper)


@makes("Const", 0.1)
def constant(b: Builder, _: str) -> None:
    x = b.pick()
    shape = [b.fixed(min(dim)) for dim in x.shape]
    b.raw("Identity", input=b.source(x.dtype, shape, kind=CONSTANT))


@makes("Fill", 0.6)
def fill(b: Builder, op: str) -> None:
    b.raw(op, dims=b.sizes(b.pick().shape), value=b.shaped(b.dtype(ANY), ()))


@makes("Range", 0.7)
def arange(b: Builder, op: str) -> None:
    dtype = b.choice((tf.int32, tf.int32, tf.int64, tf.float32, tf.float64))
    start, limit = b.size(b.fixed(b.choice((0, 0, -3, 1)))), b.size(b.dim())
    step = b.choice((1, 1, 2, 3, 0.5 if dtype.is_floating else 1))
    limits = (start, limit, step) if b.chance(0.8) else (limit, start, -step)
    start, limit, step = (Code(f"tf.cast({item!r}, {dtype!r})") for item in limits)
    b.raw(op, start=start, limit=limit, delta=step)


@makes("Shape Size Rank ShapeN", 0.6)
def measure(b: Builder, op: str) -> None:
    attrs = {} if op == "Rank" else {"out_type": b.choice(INDICES)}
    b.raw(op, input=[b.pick(), b.pick()] if op == "ShapeN" else b.pick(), **attrs)


@makes("EnsureShape", 0.1)
def ensure_shape(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    b.raw(op, input=x, shape=[dim[0] if len(set(dim)) == 1 else None for dim in x.shape])


@makes("BroadcastArgs BroadcastGradientArgs", 0.2)
def broadcast_arguments(b: Builder, op: str) -> None:
    shape = b.pick().shape
    b.raw(op, s0=b.sizes(b.narrowed(shape)), s1=b.sizes(b.narrowed(shape)))


@makes("ConcatOffset", 0.1)
def concat_offset(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)
    shapes = [b.sizes(replaced(x.shape, axis, b.dim())) for _ in range(b.between(2, 4))]
    b.raw(op, concat_dim=b.spelled(axis, x.rank), shape=shapes)


@makes("InvertPermutation", 0.1)
def invert_permutation(b: Builder, op: str) -> None:
    dim = b.dim_within(0, b.fixed(9))
    b.raw(op, x=b.source(tf.int32, (dim,), lambda _, count: b.numbers.permutation(count)))
