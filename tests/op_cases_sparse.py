"""Calls of scatters, bins, sparse segments, and ops with sizes that depend on data."""

import numpy as np
import tensorflow as tf

from op_calls import NAN, Call, Fixed, cases, corners, i32, i64
from op_cases_layout import strided

SCATTERS = "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax"


def forms(*endings):
    return " ".join(f"SparseSegment{name}{e}" for name in ("Sum", "Mean", "SqrtN") for e in endings)


def scatter_call(d, shape, indices, updates=None):
    make = d.mixed if d.op.endswith(("Update", "Min", "Max")) else d.whole
    rows = np.shape(indices)[:-1] + shape[np.shape(indices)[-1] :]
    updates = make(*(rows if updates is None else updates))
    if d.op == "ScatterNd":
        return Call(indices, updates, np.array(shape, indices.dtype)).any_zero()
    return Call(make(*shape), indices, updates).any_zero()


@cases(f"{SCATTERS} ScatterNd ScatterNdNonAliasingAdd")
def scatter(d):
    yield scatter_call(d, (6, 19), d.ids(4, d.n, 1))
    yield scatter_call(d, (d.n + 1, 3), d.ids(min(d.n + 1, 3), 2, 4, 2, dtype=np.int64))


@corners("TensorScatterAdd ScatterNd")
def scatter_corners(d):
    yield scatter_call(d, (3, 2), i32([1])).fails("[1]")
    yield scatter_call(d, (0, 2), d.ids(1, 0, 1))
    yield scatter_call(d, (3, 2), i32([[3]])).fails("3 is not in [0, 3)")
    yield scatter_call(d, (3, 2), i32([[0, -1]])).fails("-1")
    yield scatter_call(d, (3, 2), i32([[0]]), (1, 3)).fails("[1,3]")
    yield scatter_call(d, (3, 0), i32([[0]])).fails("[3,0]")
    yield scatter_call(d, (3,), i32([[0, 0]])).fails("[1,2]")


@corners("TensorScatterMin TensorScatterMax")
def scatter_extremes_of_nan(d):
    yield Call(d.of([NAN, 1, 2]), [[0], [1], [1]], d.of([1, NAN, 0]))


def update_call(d, shape, index, value=None, wrap=list):
    bounds, masks = strided(index)
    value = np.zeros(shape)[index].shape if value is None else value
    return Call(d.mixed(*shape), *map(wrap, bounds), d.mixed(*value), **masks)


@cases("TensorStridedSliceUpdate")
def strided_update(d):
    yield update_call(d, (d.n + 2, 3, 23), np.s_[1:, -1, 2:21])
    yield update_call(d, (d.n + 2, 3, 23), np.s_[::-2, None, ..., 1::3], (3, 1), i64)


@corners("TensorStridedSliceUpdate")
def strided_update_corners(d):
    for one in np.s_[:-2, 6:2, 6:2:-1, 3::-3, ::99]:
        yield update_call(d, (d.n, 2), (one,))
    yield update_call(d, (2, 3), np.s_[:, 1:], (1, 1, 2))
    yield update_call(d, (2, 3), np.s_[:1, :], (2,)).fails("[1,3]")


@cases("Where")
def where(d):
    yield Call(d.mixed(d.n * 19))
    yield Call(d.mixed(3, d.n, 5))


@corners("Where")
def where_corners(d):
    yield Call(d.of([[0, -0.0], [0, 0]]))
    yield Call(d.of(1)).fails("[]")


@cases("Unique UniqueWithCounts")
def unique(d):
    yield Call(d.mixed(d.n * 19))


@cases("UniqueV2 UniqueWithCountsV2")
def unique_along(d):
    slices = np.take(d.mixed(3, 4, 1), d.ids(4, d.n * 3), 1)
    yield Call(slices, [-2], out_idx=np.int64)


@corners("UniqueWithCountsV2")
def unique_corners(d):
    yield Call(d.of([NAN, -0.0, 0, NAN, 1, 0]), Fixed([], np.int32))
    yield Call(d.of([[NAN, 1], [NAN, 1], [0, 1], [-0.0, 1]]), [0])
    yield Call(d.mixed(3, 0), [0])
    yield Call(d.mixed(3, 2), Fixed([], np.int32)).fails("[3,2]")
    yield Call(d.mixed(3), [1]).fails("1")


@cases("DynamicPartition")
def partition(d):
    yield Call(d.mixed(d.n * 3, 19), i32(d.rng.permutation(d.n * 3) % 3), num_partitions=3)


@corners("DynamicPartition")
def partition_corners(d):
    yield Call(d.mixed(2, d.n), d.ids(2, 2, d.n), num_partitions=3)
    yield Call(d.mixed(2), 1, num_partitions=2)
    yield Call(d.mixed(2), [0, 2], num_partitions=2).fails("2 is not in [0, 2)")
    yield Call(d.mixed(3), [0, 1], num_partitions=2).fails("[3]")


@cases("ParallelDynamicStitch")
def parallel_stitch(d):
    order = i32(d.rng.permutation(d.n + 4))
    yield Call((order[:4], order[4:]), (d.mixed(4, 3), d.mixed(d.n, 3)))


@cases("SparseToDense")
def densify(d):
    places = np.sort(d.rng.permutation(40)[: d.n])
    yield Call(np.stack(np.divmod(places, 8), 1), i64([5, 8]), d.mixed(d.n), d.mixed())
    yield Call(d.ids(4, d.n), [6], d.mixed(), d.mixed(), validate_indices=False)


@corners("SparseToDense")
def densify_corners(d):
    yield Call(1, [3], d.mixed(), d.mixed())
    yield Call([1, 1], [3], d.mixed(2), d.mixed(), validate_indices=False)
    yield Call([1, 1], [3], d.mixed(2), d.mixed()).fails("repeated")
    yield Call([2, 1], [3], d.mixed(2), d.mixed()).fails("out of order")
    yield Call([1, 3], [3], d.mixed(2), d.mixed()).fails("3 is not in [0, 3)")
    yield Call([1, 2], [3], d.mixed(3), d.mixed()).fails("[3]")
    yield Call([1, 2], [3, 3], d.mixed(2), d.mixed()).fails("[3,3]")


@cases("Bincount DenseBincount")
def bins(d):
    yield Call(d.ids(8, d.n * 9), 6, d.whole(0))
    yield Call(d.ids(8, d.n, 9), i32(d.n + 1), d.whole(d.n, 9)).any_zero()


@corners("DenseBincount")
def dense_bins_corners(d):
    yield Call(d.ids(5, d.n, 4, dtype=np.int64), i64(3), d.whole(0), binary_output=True)
    # For a scalar, TensorFlow 2.16 gives no bins.
    yield Call(1, 3, d.whole(0), binary_output=False).like(lambda x, size, _: tf.one_hot(x, size))
    yield Call([[1, -5]], 3, d.whole(0)).fails("-5")
    yield Call([1], -3, d.whole(0)).fails("-3")
    yield Call([1, 1], 3, d.whole(3)).fails("[3]")
    yield Call([[[1]]], 3, d.whole(0)).fails("[1,1,1]")


@cases("SparseBincount")
def sparse_bins(d):
    indices = d.ids(3, d.n * 4, 2, dtype=np.int64)
    yield Call(indices, d.ids(8, d.n * 4), i64([3, 3]), 6, d.whole(d.n * 4)).any_zero()
    yield Call(indices[:, :1], d.ids(8, d.n * 4), i64([3]), 6, d.whole(0), binary_output=True)


@corners("SparseBincount")
def sparse_bins_corners(d):
    yield Call(i64([[3, 0]]), [1], i64([3, 2]), 2, d.whole(0)).fails("3 is not in [0, 3)")


@cases("RaggedBincount")
def ragged_bins(d):
    splits = np.array([0, 0, d.n, d.n, 3 * d.n, 4 * d.n, 4 * d.n])
    yield Call(splits, d.ids(8, d.n * 4), 6, d.whole(d.n * 4)).any_zero()


@corners("RaggedBincount")
def ragged_bins_corners(d):
    yield Call(i64([0, 1, 4]), [1, 2, 0, 2], 3, d.whole(0), binary_output=True)
    yield Call(i64([0, 2]), [1, 0, 2], 3, d.whole(0)).fails("to 2")
    yield Call(i64([0, 1]), [-1], 3, d.whole(0)).fails("-1")


@cases(forms("", "WithNumSegments"))
def sparse_segments(d):
    count = [7] if d.op.endswith("Segments") else []
    indices = d.ids(4, d.n * 3, dtype=np.int64)
    yield Call(d.whole(4, 19), indices, np.sort(d.ids(6, d.n * 3)), *count).close(2)


@corners("SparseSegmentMeanWithNumSegments")
def sparse_segments_corners(d):
    yield Call(d.whole(2), [0, 2], [0, 0], 1).fails("2 is not in [0, 2)")
    yield Call(d.whole(2), [0, 1], [1, 0], 2).fails("not increasing")
    yield Call(d.whole(2), [0, 1], [0, 3], 3).fails("3 is not in [0, 3)")
    yield Call(d.whole(2), [0, 1], [0], 3).fails("[1]")


@cases(forms("Grad", "GradV2"))
def sparse_segments_grad(d):
    count = d.n * 3 + 1
    yield Call(d.whole(4, 19), d.ids(9, count), np.sort(d.ids(4, count)), 11).close()


@corners("SparseSegmentMeanGrad SparseSegmentMeanGradV2")
def sparse_segments_grad_corners(d):
    yield Call(d.whole(3), [4, 1, 4], [2, 0, 2], 5).close()
    yield Call(d.whole(3), [1], [1], 0)
    yield Call(d.whole(3), [4], [1], 4).fails("4 is not in [0, 4)")
    yield Call(d.whole(3), [0], [3], 4).fails("3 is not in [0, 3)")


@corners("SparseSegmentSumGrad SparseSegmentMeanGrad SparseSegmentSqrtNGrad")
def sparse_segments_grad_without_indices(d):
    none = np.int32([])
    yield Call(d.whole(3, 2), none, none, 4).like(lambda x, *_: tf.zeros([4, 2], x.dtype))


@cases("ListDiff")
def difference(d):
    x = d.of(np.arange(3 * d.n) % 9)
    yield Call(x, d.of([2, 7, 2, 50]), out_idx=tf.int64)


@corners("ListDiff")
def difference_corners(d):
    yield Call(d.whole(6), d.whole(d.n))
    yield Call(d.whole(2, 2), d.whole(2)).fails("[2,2]")


def splits_of(d, rows, dtype=np.int64):
    """The first row is the longest, and some are empty."""
    lengths = [4, *d.rng.integers(0, 4, rows)][:rows]
    return np.cumsum([0, *lengths]).astype(dtype)


def ragged(shape, values, default, *partitions, kinds=None):
    kinds = kinds or ["ROW_SPLITS"] * len(partitions)
    return Call(shape, values, default, partitions, row_partition_types=kinds)


@cases("RaggedTensorToTensor")
def from_ragged(d):
    splits = splits_of(d, d.n)
    yield ragged(-1, d.mixed(splits[-1]), d.of(3), splits)


@corners("RaggedTensorToTensor")
def ragged_corners(d):
    outer = splits_of(d, d.n, np.int32)
    inner = splits_of(d, outer[-1], np.int32)
    values = d.plain(inner[-1], 3)
    yield ragged([6, -1, 2, 3], values, d.plain(3), outer, inner)
    yield ragged([2, 6, -1], values, d.of([1]), inner)
    ids = [np.repeat(np.arange(len(x) - 1), np.diff(x)) for x in (outer, inner)]
    kinds = ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"]
    yield ragged(-1, values, d.of(1), np.int64(d.n + 1), *ids, kinds=kinds)
    yield ragged(-1, d.plain(3), d.of(0), np.array([0, 2, 5])).overruns("5")
    yield ragged([2, 2, 4], d.plain(3, 2), d.of(0), np.array([0, 2, 3])).fails("4")
    yield ragged(-1, d.plain(3, 2), d.plain(3), np.array([0, 2, 3])).fails("3]")


@cases("ReverseSequence")
def reverse_sequence(d):
    yield Call(d.mixed(d.n, 6, 19), d.ids(7, d.n, dtype=np.int64), seq_dim=1)


@corners("ReverseSequence")
def sequence_corners(d):
    yield Call(d.plain(d.n, 2, 4), d.ids(d.n + 1, 4), seq_dim=0, batch_dim=2)
    yield Call(d.plain(2, 3), np.array([1, 4]), seq_dim=1).fails("4")
    yield Call(d.plain(2, 3), np.array([1, -1]), seq_dim=1).fails("-1")
    yield Call(d.plain(2, 3), np.array([1]), seq_dim=1).fails("[2,3]")
    yield Call(d.plain(2, 3), np.array([1, 1]), seq_dim=2).fails("seq_dim 2")
