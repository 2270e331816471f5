"""Ops that take or give positions."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ..builder import ANY, INDICES, Builder, Dim, Value, need
from ..program import ARGUMENT
from .table import dtypes_of, makes


def index_shape(b: Builder, most: int = 2) -> tuple[Dim, ...]:
    found = [v.shape for v in b.values if v.dtype.is_integer and v.rank <= most]
    return b.choice(found) if found and b.flag() else b.new_shape(range(most + 1))


@makes("GatherV2", 4.5)
def gather(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    axis = b.axis(x)
    batch = b.between(0, axis) if b.chance(0.3) else 0
    shape = index_shape(b)
    need(b.fits(x.shape[:axis] + shape + x.shape[axis + 1 :]))
    indices = b.indices(x.shape[:batch] + shape, x.shape[axis])
    b.raw(op, params=x, indices=indices, axis=b.spelled(axis, x.rank), batch_dims=batch)


@makes("Gather", 0.2)
def gather_rows(b: Builder, op: str) -> None:
    x, shape = b.pick(least=1), index_shape(b)
    need(b.fits(shape + x.shape[1:]))
    b.raw(op, params=x, indices=b.indices(shape, x.shape[0]))


def coordinates(b: Builder, shape: tuple[Dim, ...], limits: tuple[Dim, ...]) -> Value:
    dtype = b.choice(INDICES)
    columns = [b.cast(b.indices(shape, limit), dtype) for limit in limits]
    return b.raw("Pack", values=columns, axis=-1)


@makes("GatherNd", 0.6)
def gather_nd(b: Builder, op: str) -> None:
    x, shape = b.pick(least=1), index_shape(b)
    depth = b.between(1, x.rank)
    need(b.fits(shape + x.shape[depth:]))
    b.raw(op, params=x, indices=coordinates(b, shape, x.shape[:depth]))


@makes("OneHot", 0.8)
def one_hot(b: Builder, op: str) -> None:
    shape, depth, dtype = index_shape(b), b.dim(), b.dtype(ANY)
    need(b.fits((*shape, depth)))
    b.raw(
        op,
        indices=b.indices(shape, tuple(n + 1 for n in depth), low=-1),
        depth=b.size(depth),
        on_value=b.scalar(dtype),
        off_value=b.scalar(dtype),
        axis=b.between(-1, len(shape)),
    )


@makes("UnsortedSegmentSum", 1)
@makes("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd", 0.4)
def unsorted_segments(b: Builder, op: str) -> None:
    x, count = b.pick(dtypes_of(op), least=1), b.dim()
    depth = 1 if b.chance(0.7) else b.between(1, x.rank)
    need(b.fits((count, *x.shape[depth:])))
    ids = b.indices(x.shape[:depth], count, low=-b.flag())
    b.raw(op, data=x, segment_ids=ids, num_segments=b.size(count))


@makes("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", 0.6)
def sorted_segments(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=1)

    def rising(call: int, _: int) -> np.ndarray:
        return np.sort(b.numbers.integers(0, 6, x.shape[0][call]))

    b.raw(op, data=x, segment_ids=b.source(b.choice(INDICES), x.shape[:1], rising))


@makes("DynamicStitch", 0.2)
def stitch(b: Builder, op: str) -> None:
    x = b.pick(least=1)  # Its rows fill every position, since eager leaves gaps uninitialized.

    def order(call: int, _: int) -> np.ndarray:
        return b.numbers.permutation(x.shape[0][call])

    again = b.new_shape((0, 1))
    indices = [
        b.source(tf.int32, x.shape[:1], order, ARGUMENT),
        b.cast(b.indices(again, x.shape[0]), tf.int32),
    ]
    b.raw(op, indices=indices, data=[x, b.shaped(x.dtype, again + x.shape[1:])])


@makes("ArgMax ArgMin", 1.5)
def arg_best(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=1)
    b.raw(op, input=x, dimension=b.spelled(b.axis(x), x.rank), output_type=b.choice(INDICES))


@makes("TopKV2", 0.6)
def top_k(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=1)
    b.raw(op, input=x, k=b.size(b.dim_within(0, x.shape[-1])))


@makes("InTopKV2 InTopK", 0.2)
def in_top_k(b: Builder, op: str) -> None:
    x = b.pick((tf.float32,), least=2, most=2)
    targets, k = b.indices(x.shape[:1], x.shape[1]), b.between(1, 4)
    b.raw(
        op, predictions=x, targets=targets, k=k if op == "InTopK" else b.scalar(targets.dtype, [k])
    )
