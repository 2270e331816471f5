"""Scatters, bins, sparse segments, and ops whose results have sizes that depend on data."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ..builder import INDICES, LONGEST_PATTERN, Builder, Dim, Value, need
from ..program import ARGUMENT
from .indexing import coordinates, index_shape
from .layout import slice_arguments
from .table import dtypes_of, input_names, makes

WIDE = (tf.float32, tf.float64, tf.int32, tf.int64)
FLOATS = (tf.float32, tf.float64, tf.float16, tf.bfloat16)
REDUCTIONS = [f"SparseSegment{name}" for name in ("Sum", "Mean", "SqrtN")]


def rising(b: Builder, length: Dim, limit: Dim) -> Value:
    def fill(call: int, _: int) -> np.ndarray:
        return np.sort(b.numbers.integers(0, max(limit[call], 1), length[call]))

    return b.source(b.choice(INDICES), (length,), fill, ARGUMENT)


@makes("TensorScatterUpdate TensorScatterAdd TensorScatterSub ScatterNd", 1)
@makes("TensorScatterMin TensorScatterMax ScatterNdNonAliasingAdd", 0.3)
def scatter(b: Builder, op: str) -> None:
    x, shape = b.pick(dtypes_of(op) if op != "ScatterNd" else WIDE, least=1), index_shape(b)
    need(x.dtype != tf.bool or op == "TensorScatterUpdate")
    depth = b.between(1, x.rank)
    need(b.fits(shape + x.shape[depth:]))
    indices, updates = (
        coordinates(b, shape, x.shape[:depth]),
        b.shaped(x.dtype, shape + x.shape[depth:]),
    )
    if op == "ScatterNd":
        b.raw(op, indices=indices, updates=updates, shape=b.sizes(x.shape, indices.dtype))
    else:
        b.raw(op, **dict(zip(input_names(op), (x, indices, updates), strict=True)))


@makes("TensorStridedSliceUpdate", 0.3)
def strided_update(b: Builder, op: str) -> None:
    x = b.pick(least=1)
    arguments = slice_arguments(b, x)
    value = b.shaped(x.dtype, b.narrowed(b.raw("StridedSlice", input=x, **arguments).shape))
    b.raw(op, input=x, value=value, **arguments)


@makes("Where", 0.5)
def where(b: Builder, op: str) -> None:
    b.raw(op, condition=b.pick(least=1))


@makes("Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2", 0.5)
def unique(b: Builder, op: str) -> None:
    has_axis = op.endswith("V2")
    x = b.pick((*WIDE, tf.bool, tf.uint8, tf.int16), least=1, most=4 if has_axis else 1)
    axis = {"axis": [b.spelled(b.axis(x), x.rank)]} if has_axis else {}
    b.raw(op, x=x, out_idx=b.choice(INDICES), **axis)


@makes("DynamicPartition", 0.3)
def partition(b: Builder, op: str) -> None:
    x, count = b.pick(least=1), b.between(1, 4)
    partitions = b.cast(b.indices(x.shape[: b.between(0, x.rank)], b.fixed(count)), tf.int32)
    b.raw(op, data=x, partitions=partitions, num_partitions=count)


@makes("ParallelDynamicStitch", 0.05)
def stitch(b: Builder, op: str) -> None:
    x = b.pick(least=1)

    def order(call: int, _: int) -> np.ndarray:
        return b.numbers.permutation(x.shape[0][call])

    b.raw(op, indices=[b.source(tf.int32, x.shape[:1], order, ARGUMENT)], data=[x])


@makes("SparseToDense", 0.2)
def densify(b: Builder, op: str) -> None:
    x, shape = b.pick(least=1, most=1), b.new_shape((1, 2, 3))
    indices = coordinates(b, x.shape, shape)
    b.raw(
        op,
        sparse_indices=indices,
        output_shape=b.sizes(shape, indices.dtype),
        sparse_values=x,
        default_value=b.scalar(x.dtype),
        validate_indices=False,
    )


@makes("Bincount DenseBincount SparseBincount RaggedBincount", 0.3)
def bins(b: Builder, op: str) -> None:
    x, size = b.pick(WIDE, least=1, most=2 if op in ("Bincount", "DenseBincount") else 1), b.dim()
    values = b.indices(x.shape, tuple(n + 2 for n in size))
    weights = x if b.flag() else b.fresh(x.dtype, (b.fixed(0),))
    if op == "Bincount":
        b.raw(op, arr=b.cast(values, tf.int32), size=b.size(size), weights=weights)
        return
    given = {"input": values}
    if op == "SparseBincount":
        shape = b.new_shape((1, 2))
        indices = b.cast(coordinates(b, x.shape, shape), tf.int64)
        given = {"indices": indices, "values": values, "dense_shape": b.sizes(shape, tf.int64)}
    elif op == "RaggedBincount":

        def splits(call: int, _: int) -> list[int]:
            length = x.shape[0][call]
            return [0, *np.sort(b.numbers.integers(0, length + 1, 3)), length]

        given = {"splits": b.source(tf.int64, (b.fixed(5),), splits, ARGUMENT), "values": values}
    is_binary = weights is not x and b.flag()
    b.raw(op, size=b.size(size, values.dtype), weights=weights, binary_output=is_binary, **given)


@makes(" ".join(name + form for name in REDUCTIONS for form in ("", "WithNumSegments")), 0.5)
def sparse_segments(b: Builder, op: str) -> None:
    x, length, count = b.pick(FLOATS, least=1), b.dim(), b.dim()
    need(b.fits((length, *x.shape[1:])) and b.fits((count, *x.shape[1:])))
    extra = {"num_segments": b.size(count)} if op.endswith("Segments") else {}
    indices = b.indices((length,), x.shape[0])
    b.raw(op, data=x, indices=indices, segment_ids=rising(b, length, count), **extra)


@makes(" ".join(name + form for name in REDUCTIONS for form in ("Grad", "GradV2")), 0.4)
def sparse_segments_grad(b: Builder, op: str) -> None:
    x, length, rows = b.pick(FLOATS, least=1), b.dim(), b.dim()
    need(b.fits((length, *x.shape[1:])) and b.fits((rows, *x.shape[1:])))
    given = x, b.indices((length,), rows), rising(b, length, x.shape[0]), b.size(rows)
    b.raw(op, **dict(zip(input_names(op), given, strict=True)))


@makes("ListDiff", 0.1)
def difference(b: Builder, op: str) -> None:
    x = b.pick(INDICES, least=1, most=1)
    b.raw(op, x=x, y=b.shaped(x.dtype, (b.dim(),)), out_idx=b.choice(INDICES))


@makes("RaggedTensorToTensor", 0.3)
def from_ragged(b: Builder, op: str) -> None:
    x, rows = b.pick(least=1, most=3), b.dim()
    need(min(rows) and b.fits((rows, *x.shape)))
    need(max(*rows, *x.shape[0]) < LONGEST_PATTERN)

    def splits(call: int, count: int) -> np.ndarray:
        return np.sort([0, *b.numbers.integers(0, x.shape[0][call] + 1, count - 1)])

    if b.flag():
        ids = rising(b, x.shape[0], rows)
        kinds, parts = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"], [b.size(rows, ids.dtype), ids]
    else:
        kinds = ["ROW_SPLITS"]
        parts = [b.source(b.choice(INDICES), (tuple(n + 1 for n in rows),), splits, ARGUMENT)]
    asked = [b.dim() if b.chance(0.3) else None for _ in range(2)]
    need(b.fits((asked[0] or rows, asked[1] or x.shape[0], *x.shape[1:])))
    sizes = [b.size(dim) if dim else -1 for dim in asked] + [-1] * (x.rank - 1)
    b.raw(
        op,
        shape=sizes if b.flag() else -1,
        values=x,
        default_value=b.scalar(x.dtype) if b.flag() else b.shaped(x.dtype, x.shape[1:]),
        row_partition_tensors=parts,
        row_partition_types=kinds,
    )


@makes("ReverseSequence", 0.2)
def reverse_sequence(b: Builder, op: str) -> None:
    x = b.pick(least=2)
    batch, time = b.shuffled(range(x.rank))[:2]
    lengths = b.indices([x.shape[batch]], tuple(n + 1 for n in x.shape[time]))
    b.raw(op, input=x, seq_lengths=lengths, seq_dim=time, batch_dim=batch)


@makes("Empty", 0.1)
def empty(b: Builder, op: str) -> None:
    x = b.pick()
    b.raw(op, shape=b.sizes(x.shape), dtype=x.dtype, init=True)
