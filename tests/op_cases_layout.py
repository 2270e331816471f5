"""Calls of ops that deal in shapes, move elements, or index by data."""

import numpy as np
import tensorflow as tf

from op_calls import Call, Fixed, cases, corners, has_kernel, i32, i64


@cases("Shape Size")
def shape(d):
    yield Call(d.whole(d.n, 3, 2))
    yield Call(d.whole(), out_type=tf.int64)


@cases("Rank")
def rank(d):
    yield Call(d.whole(d.n, 3))


@cases("ShapeN")
def shape_n(d):
    yield Call((d.whole(d.n, 3), d.whole(), d.whole(2, d.n, 1)))


@cases("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d):
    for a, b in ([d.n, 3], [3]), ([1, 1, 3], [1, d.n, 1]), ([1, d.n], [1, d.n]), ([], [1]):
        yield Call(d.of(a), d.of(b))


@corners("BroadcastArgs BroadcastGradientArgs")
def broadcast_args_corners(d):
    yield Call([2, 3], [4, 3]).fails("[4,3]")
    yield Call([[2, 3]], [3]).fails("[1,2]")
    yield Call([], [])


@cases("ConcatOffset")
def concat_offset(d):
    yield Call(-2, (d.of([2, d.n, 3]), d.of([2, 4, 3]), d.of([2, 1, 3])))


@corners("ConcatOffset")
def concat_offset_corners(d):
    yield Call(0, ([2, 3], [2, 4])).fails("4")
    yield Call(0, ([2, 3], [2])).fails("[1]")
    yield Call(2, ([2, 3], [2, 3])).fails("2")


@cases("Fill")
def fill(d):
    yield Call(i32([d.n, 19]), d.mixed())
    yield Call(i64([]), d.mixed())


@corners("Fill")
def fill_corners(d):
    yield Call(2, d.mixed(1))
    yield Call([2, -3], d.mixed()).fails("-3")
    yield Call([2], d.mixed(2)).fails("[2]")
    yield Call([[2]], d.mixed()).fails("[1,1]")


@cases("Range")
def range_(d):
    if not has_kernel("Range", d.dtype):  # TensorFlow 2.16 has none for 16-bit floats.
        return
    yield Call(Fixed(0, d.type), d.of(d.n), Fixed(1, d.type))
    yield Call(d.of(d.n * 9), d.of(-3), d.of(-2.7))
    if d.dtype.size > 2:  # TensorFlow cannot trace a constant range of 16-bit floats.
        yield Call(*(Fixed(x, d.type) for x in (-1.1, 20, 1.3)))


@corners("Range")
def range_corners(d):
    for dtype in (np.int32, np.float32):
        yield Call(*np.array([3, 3, 1], dtype))
        yield Call(*np.array([[0], [3], [1]], dtype))
        yield Call(*np.array([0, 7, 0], dtype)).fails("7")
        yield Call(*np.array([0, -7, 1], dtype)).fails("-7")
        yield Call(*np.array([0, 7, -1], dtype)).fails("7")
    # Its length overflows in TensorFlow 2.16.
    yield Call(*i32([-(2**31), 2**31 - 1, 2**30])).like(lambda *_: tf.range(-2, 2) * 2**30)
    yield Call(*d.of([0, np.nan, 1])).fails()
    yield Call(*d.of([0, np.inf, 1])).fails()
    yield Call([0, 1], 3, 1).fails("[2]")


@cases("Reshape")
def reshape(d):
    yield Call(d.mixed(d.n, 4, 3), [-1, 6])
    yield Call(d.mixed(d.n, 6), np.array([3, d.n, 2], np.int64))


@corners("Reshape")
def reshape_corners(d):
    yield Call(d.mixed(d.n, 3), [5, -1])
    yield Call(d.mixed(2, 0, 3), [-1, 0])
    yield Call(d.mixed(0, 3), [-1, 5])
    yield Call(d.mixed(1, 1), [])
    yield Call(d.mixed(3), 3)
    yield Call(d.mixed(2, 3), [4, -1]).fails("[2,3]")
    yield Call(d.mixed(2, 3), [7]).fails("[7]")
    yield Call(d.mixed(3), [0, -1]).fails("[3]")
    yield Call(d.mixed(4), [-1, -1]).fails("-1")
    yield Call(d.mixed(4), [-2, -2]).fails("-2")
    yield Call(d.mixed(4), [[4]]).fails("[1,1]")


@cases("ExpandDims")
def expand_dims(d):
    yield Call(d.mixed(d.n, 3), 1)
    yield Call(d.mixed(d.n, 3), i64([-1]))


@corners("ExpandDims")
def expand_dims_corners(d):
    yield Call(d.mixed(2), 2).fails("2")
    yield Call(d.mixed(2), -3).fails("-3")
    yield Call(d.mixed(2), [0, 1]).fails("[2]")


@cases("Squeeze")
def squeeze(d):
    yield Call(d.mixed(1, d.n, 1))
    yield Call(d.mixed(1, d.n, 1), axis=[-1, 2])


@corners("Squeeze")
def squeeze_corners(d):
    yield Call(d.mixed(1, 3), axis=[1]).fails("[1,3]")
    yield Call(d.mixed(1, 3), axis=[2]).fails("2")


@cases("Transpose ConjugateTranspose")
def transpose(d):
    yield Call(d.mixed(d.n, 19), [1, 0])
    # TensorFlow 2.16 crashes on a negative axis.
    call = Call(d.mixed(d.n, 2, 3, 4), i64([2, 0, -1, 1]))
    yield call.like(lambda x, axes: tf.transpose(x, tf.where(axes < 0, axes + 4, axes)))


@corners("Transpose")
def transpose_corners(d):
    yield Call(d.mixed(), [])
    yield Call(d.mixed(2, 3), [0, 0]).fails("twice")
    yield Call(d.mixed(2, 3), [0, 2]).fails("2")
    yield Call(d.mixed(2, 3), [0]).fails("[1]")


@cases("BroadcastTo")
def broadcast_to(d):
    yield Call(d.mixed(d.n, 1), i32([2, d.n, 19]))
    yield Call(d.mixed(), i64([3]))


@corners("BroadcastTo")
def broadcast_to_corners(d):
    yield Call(d.mixed(d.n), [2, 5])
    yield Call(d.mixed(3), [1]).fails("[3]")
    yield Call(d.mixed(1, 3), [3]).fails("[1,3]")
    yield Call(d.mixed(1), [-2]).fails("-2")
    yield Call(d.mixed(1), 2).fails()


@cases("Tile")
def tile(d):
    yield Call(d.mixed(d.n, 3), [2, 3])
    yield Call(d.mixed(1, 2, 3), np.array([d.n, 1, 2], np.int64))


@corners("Tile")
def tile_corners(d):
    yield Call(d.mixed(), [])
    yield Call(d.mixed(*[2] * 6), [2] * 6)
    yield Call(d.mixed(2), [-1]).fails("-1")
    yield Call(d.mixed(2), [2, 2]).fails("[2]")


@cases("ConcatV2")
def concat(d):
    yield Call((d.mixed(d.n, 3), d.mixed(2, 3)), 0)
    yield Call((d.mixed(d.n, 3), d.mixed(d.n, 0), d.mixed(d.n, 19)), i64(-1))


@cases("Concat")
def concat_v1(d):
    yield Call(1, (d.mixed(d.n, 3), d.mixed(d.n, 2)))


@corners("ConcatV2")
def concat_corners(d):
    yield Call((d.mixed(2), d.mixed(3)), [0])
    yield Call((d.mixed(0, 2), d.mixed(2, 3)), 0).fails("[0,2]")
    yield Call((d.mixed(2), d.mixed(2, 3)), 0).fails("[2,3]")
    yield Call((d.mixed(), d.mixed()), 0).fails()
    yield Call((d.mixed(2), d.mixed(2)), 1).fails("1")


@cases("Pack")
def pack(d):
    yield Call((d.mixed(), d.mixed(), d.mixed()))
    yield Call((d.mixed(d.n, 3), d.mixed(d.n, 3)), axis=-1)


@corners("Pack")
def pack_corners(d):
    yield Call((d.mixed(2),), axis=1)
    yield Call((d.mixed(2), d.mixed(3))).fails("[3]")
    yield Call((d.mixed(2), d.mixed(2)), axis=2).fails("2")


@cases("Unpack")
def unpack(d):
    yield Call(d.mixed(d.n, 3, 2), num=3, axis=-2)


@corners("Unpack")
def unpack_corners(d):
    yield Call(d.mixed(1), num=1)
    yield Call(d.mixed(3), num=2).fails("[3]")
    yield Call(d.mixed(), num=1).fails()


@cases("Split")
def split(d):
    yield Call(0, d.mixed(2 * d.n, 3), num_split=2)
    yield Call(-1, d.mixed(d.n, 57), num_split=3)


@corners("Split")
def split_corners(d):
    yield Call(0, d.mixed(d.n), num_split=5)
    yield Call(0, d.mixed(3), num_split=1)
    yield Call(1, d.mixed(4), num_split=2).fails("1")
    yield Call([0], d.mixed(4), num_split=2).fails("[1]")


@cases("SplitV")
def split_v(d):
    yield Call(d.mixed(d.n + 3, 2), [1, -1, 2], 0, num_split=3)
    yield Call(d.mixed(d.n, 9), i64([4, 0, 5]), -1, num_split=3)


@corners("SplitV")
def split_v_corners(d):
    yield Call(d.mixed(d.n), [-1, 5], 0, num_split=2)
    yield Call(d.mixed(4), [1, 2], 0, num_split=2).fails("[4]")
    yield Call(d.mixed(4), [-1, -1], 0, num_split=2).fails("-1")
    yield Call(d.mixed(4), [6, -2], 0, num_split=2).fails("-2")
    yield Call(d.mixed(4), [4], 0, num_split=2).fails("[1]")


@cases("ReverseV2")
def reverse(d):
    yield Call(d.mixed(d.n, 2, 19), [0, -1])


@corners("ReverseV2")
def reverse_corners(d):
    yield Call(d.mixed(2), [])
    yield Call(d.mixed(2), [0, -1]).fails("twice")
    yield Call(d.mixed(2), [1]).fails("1")
    yield Call(d.mixed(2), 0).fails()


@cases("Roll")
def roll(d):
    yield Call(d.mixed(d.n + 1, 19), [2, -23, 1], [0, 1, -1])


@corners("Roll")
def roll_corners(d):
    yield Call(d.mixed(d.n), -3, 0)
    yield Call(d.mixed(3), [1, 1], [0]).fails("[2]")
    yield Call(d.mixed(3), 1, 1).fails("1")


@cases("Slice")
def slice_(d):
    yield Call(d.mixed(d.n, 23), [1, 2], [-1, 19])
    yield Call(d.mixed(9, 3), np.array([d.n, 0], np.int64), i64([2, 3]))


@corners("Slice")
def slice_corners(d):
    yield Call(d.mixed(2), [2], [-1])
    yield Call(d.mixed(4), [3], [2]).fails("[4]")
    yield Call(d.mixed(4), [5], [-1]).fails("[4]")
    yield Call(d.mixed(4), [-1], [1]).fails("-1")
    yield Call(d.mixed(4), [0], [-2]).fails("-2")
    yield Call(d.mixed(4), [0, 0], [1, 1]).fails("[2]")


def strided(index):
    """begin, end, strides and the masks for a Python index expression."""
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    rows = []
    for i, entry in enumerate(index):
        if isinstance(entry, slice):
            rows.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            masks["begin"] |= (entry.start is None) << i
            masks["end"] |= (entry.stop is None) << i
        else:
            rows.append((entry, entry + 1, 1) if isinstance(entry, int) else (0, 0, 1))
            masks[{...: "ellipsis", None: "new_axis"}.get(entry, "shrink_axis")] |= 1 << i
    return [list(column) for column in zip(*rows)], {f"{k}_mask": v for k, v in masks.items()}


def strided_call(d, shape, index, wrap=list):
    bounds, masks = strided(index)
    if d.op == "StridedSlice":
        return Call(d.mixed(*shape), *map(wrap, bounds), **masks)
    dy = d.mixed(*np.zeros(shape)[index].shape)
    shape = np.array(shape, np.int32 if wrap is list else np.int64)
    return Call(shape, *map(wrap, bounds), dy, **masks)


@cases("StridedSlice StridedSliceGrad")
def strided_slice(d):
    yield strided_call(d, (d.n, 3, 23), np.s_[1:, -1, 2:21])
    yield strided_call(d, (d.n, 3, 23), np.s_[::-2, None, ..., 1::3], i64)


@corners("StridedSlice StridedSliceGrad")
def strided_slice_corners(d):
    for one in np.s_[:-2, -6:6, 6:2, 6:2:-1, -9::-1, :-9:-1, 3::-3, 1:99:4, ::99, 4:-99:-2]:
        yield strided_call(d, (d.n, 2), (one,))
    yield strided_call(d, (d.n,), (slice(-(2**63), 2**63 - 1),), i64)
    yield strided_call(d, (2, 3), np.s_[..., None, 0, None])


@corners("StridedSlice")
def strided_slice_errors(d):
    yield strided_call(d, (d.n,), (-5,))
    yield strided_call(d, (2, 3), np.s_[0, 3]).fails("3")
    yield strided_call(d, (2,), np.s_[0, 0]).fails("[2]")
    yield strided_call(d, (2, 3), np.s_[..., 0, ...]).fails("ellipsis")
    yield Call(d.mixed(3), [0], [2], [0]).fails("stride")
    yield Call(d.mixed(3), [0], [2], [-1], shrink_axis_mask=1).fails("stride")
    yield Call(d.mixed(3), [0, 0], [2], [1]).fails("[2]")


@corners("StridedSliceGrad")
def strided_slice_grad_errors(d):
    yield Call([4], [0], [2], [1], d.mixed(3)).fails("[3]")
    yield Call([-4], [0], [2], [1], d.mixed(2)).fails("-4")


@cases("Pad")
def pad(d):
    yield Call(d.mixed(d.n, 2, 19), [[1, 0], [0, 0], [2, 3]])
    yield Call(d.mixed(3), np.array([[d.n, 1]], np.int64))


@cases("PadV2")
def pad_v2(d):
    yield Call(d.mixed(d.n, 19), [[0, 2], [1, 1]], d.mixed())


@corners("Pad")
def pad_corners(d):
    yield Call(d.mixed(), Fixed(np.zeros((0, 2)), np.int32))
    yield Call(d.mixed(3), [[1, -2]]).fails("-2")
    yield Call(d.mixed(3), [[1, 1], [1, 1]]).fails("[2,2]")
    yield Call(d.mixed(3), [1, 1]).fails("[2]")


@corners("PadV2")
def pad_v2_corners(d):
    yield Call(d.mixed(3), [[1, 1]], d.mixed(1)).fails("[1]")


@cases("MirrorPad")
def mirror_pad(d):
    for mode in ("REFLECT", "SYMMETRIC"):
        yield Call(d.mixed(d.n, 19), [[1, 0], [2, 18]], mode=mode)


@corners("MirrorPad")
def mirror_pad_corners(d):
    yield Call(d.mixed(3), [[3, 0]], mode="SYMMETRIC")
    yield Call(d.mixed(3), [[3, 0]], mode="REFLECT").fails("[3]")


@cases("MatrixBandPart")
def band_part(d):
    yield Call(d.mixed(2, d.n, 19), -1, 0)
    yield Call(d.mixed(d.n, 4), np.int64(1), np.int64(2))


@corners("MatrixBandPart")
def band_part_corners(d):
    yield Call(d.mixed(2, 3), 2, -7)
    yield Call(d.mixed(2, 3), 3, 0).fails("num_lower is 3")
    yield Call(d.mixed(2, 3), 0, 4).fails("num_upper is 4")
    yield Call(d.mixed(3), 0, 0).fails("[3]")


@cases("GatherV2")
def gather(d):
    yield Call(d.mixed(9, 19), d.ids(9, d.n, 2), 0)
    yield Call(d.mixed(d.n, 9), d.ids(9, 19, dtype=np.int64), i64(-1))
    yield Call(d.mixed(d.n, 2, 9, 3), d.ids(9, d.n, 4, dtype=np.int16), 2, batch_dims=1)


@cases("Gather")
def gather_v1(d):
    yield Call(d.mixed(d.n, 3), d.ids(d.n))


@corners("GatherV2")
def gather_corners(d):
    yield Call(d.mixed(2, 3), d.ids(3, 2, 1), 1, batch_dims=-1)
    yield Call(d.mixed(3, 0), [5], 0)
    yield Call(d.mixed(0, 3), [], 0)
    yield Call(d.mixed(3), i32([0] * 36 + [3]), 0).fails("3 is not in [0, 3)")
    yield Call(d.mixed(3), np.array([1, -2], np.int64), 0).fails("-2 is not in [0, 3)")
    yield Call(d.mixed(3), np.array([2**32], np.int64), 0).fails("4294967296")
    yield Call(d.mixed(0, 3), [0], 0).fails("[0,3]")
    yield Call(d.mixed(), [0], 0).fails()
    yield Call(d.mixed(3), [0], 1).fails("1")
    yield Call(d.mixed(3), [0], [0]).fails("[1]")
    yield Call(d.mixed(2, 3), d.ids(3, 3, 1), 1, batch_dims=1).fails("[3,1]")
    yield Call(d.mixed(2, 3), d.ids(2, 2, 1), 0, batch_dims=1).fails("[2,1]")


@cases("GatherNd")
def gather_nd(d):
    yield Call(d.mixed(4, 6, 3), d.ids(4, d.n, 2))
    yield Call(d.mixed(d.n, 5, 6), d.ids(min(d.n, 5), 2, 4, 3, dtype=np.int64))


@corners("GatherNd")
def gather_nd_corners(d):
    yield Call(d.mixed(2, 3), d.ids(1, 2, 0))
    yield Call(d.mixed(0, 3), d.ids(1, 0, 1))
    yield Call(d.mixed(2, 3), [[0, 3]]).fails("3 is not in [0, 3)")
    yield Call(d.mixed(2, 3), [[1, -1]]).fails("-1")
    yield Call(d.mixed(2, 0), [[1]]).fails("[2,0]")
    yield Call(d.mixed(2), [[0, 0]]).fails("[1,2]")


@cases("OneHot")
def one_hot(d):
    yield Call(d.ids(21, d.n) - 1, 19, d.mixed(), d.mixed())
    yield Call(d.ids(5, 2, 3, dtype=np.int64), i32(d.n), d.mixed(), d.mixed(), axis=1)


@corners("OneHot")
def one_hot_corners(d):
    yield Call(np.array([200, 1], np.uint8), 300, d.of(1), d.of(0), axis=0)
    yield Call([0], -2, d.of(1), d.of(0)).fails("-2")
    yield Call([0], 2, d.of([1]), d.of(0)).fails("[1]")
    yield Call([0], 2, d.of(1), d.of(0), axis=2).fails("2")


@cases("InvertPermutation")
def invert_permutation(d):
    yield Call(Fixed([2, 0, 3, 1], d.type))
    yield Call(d.of(d.rng.permutation(d.n * 9)))


@corners("InvertPermutation")
def invert_permutation_corners(d):
    yield Call([0, 0]).fails()
    yield Call([0, 2]).fails()
    yield Call([[0]]).fails("[1,1]")


@cases("DynamicStitch")
def stitch(d):
    yield Call(([0, 1, 2], 1), (d.mixed(3, d.n), d.mixed(d.n)))
    order = i32(d.rng.permutation(d.n + 4))
    yield Call((order[:4].reshape(2, 2), order), (d.mixed(2, 2, 3), d.mixed(d.n + 4, 3)))


@corners("DynamicStitch")
def stitch_corners(d):
    yield Call(([],), (d.mixed(0, 2),))
    yield Call(([0, -1],), (d.mixed(2),)).fails("-1")
    yield Call(([0, 1],), (d.mixed(3),)).fails("[3]")
    yield Call(([0], [1]), (d.mixed(1, 2), d.mixed(1, 3))).fails("[1,3]")


def segment_data(d, *shape):
    return d.mixed(*shape) if d.op.endswith(("Min", "Max")) else d.whole(*shape, low=-2, high=3)


def spreading_nan(d, call):
    """TensorFlow 2.16 drops some NaNs from a segment's minimum or maximum."""
    if not d.op.endswith(("Min", "Max")) or not d.dtype.is_floating:
        return call
    name = d.op.replace("Unsorted", "unsorted_").replace("Segment", "segment_").lower()

    def reference(x, *ids):
        best = getattr(tf.math, name)(x, *ids)
        nans = getattr(tf.math, name[:-3] + "sum")(tf.cast(tf.math.is_nan(x), tf.int32), *ids)
        return tf.where(nans > 0, d.of(np.nan), best)

    return call.like(reference)


@cases("SegmentSum SegmentMean SegmentProd SegmentMin SegmentMax")
def segments(d):
    yield spreading_nan(d, Call(segment_data(d, d.n, 19), np.sort(d.ids(7, d.n)))).any_zero()
    yield spreading_nan(d, Call(segment_data(d, 4), np.array([1, 1, 1, d.n + 1], np.int64))).close(
        1
    )


@corners("SegmentSum SegmentMax")
def segments_corners(d):
    yield Call(d.whole(3), [0, 2, 1]).fails("not increasing")
    yield Call(d.whole(2), [-1, 1]).fails("-1")
    yield Call(d.whole(3), [0, 1]).fails("[3]")
    yield Call(d.whole(1, 2), [[0, 1]]).fails("[1,2]")


@cases("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax")
def unsorted_segments(d):
    yield spreading_nan(d, Call(segment_data(d, d.n, 19), d.ids(5, d.n) - 1, 6)).any_zero()
    yield spreading_nan(
        d, Call(segment_data(d, 2, 3), d.ids(d.n, 2, 3, dtype=np.int64), i32(d.n))
    ).any_zero()


@corners("UnsortedSegmentSum")
def unsorted_segments_corners(d):
    yield Call(d.whole(2), 1, 3).any_zero()
    yield Call(d.whole(2, 0), [7, 0], 2)
    yield Call(d.whole(2), [-1, -1], 0)
    yield Call(d.whole(2), [0, 2], 2).fails("2 is not in [0, 2)")
    yield Call(d.whole(3), [0, 1], 2).fails("[3]")
    yield Call(d.whole(2), [0, 1], -1).fails("-1")
    yield Call(d.whole(2), [0, 1], [2]).fails("[1]")


@cases("Empty")
def empty(d):
    yield Call(i32([d.n, 3]), dtype=d.dtype, init=True)


@corners("Empty")
def empty_corners(d):
    yield Call([2, -1], dtype=d.dtype).fails("-1")
    yield Call(2, dtype=d.dtype).fails("[]")
