"""Runs ops on tensors of more than 2^31 elements, where an index of 32 bits would wrap.

    python tests/huge_tensors.py [WORD...]

It needs 12 GB of memory. Each case runs with its sizes declared, and with them unknown.
"""

import sys
import time

import numpy as np
import pytest
import tensorflow as tf

import spotweld

# A little over 2^31 elements. The period divides neither size, nor any power of two.
ROWS, COLUMNS, PERIOD = 65_600, 32_771, 251
COUNT = ROWS * COLUMNS
SOME_ROWS = np.array([0, 1, 32_766, 65_529, 65_530, 65_531, ROWS - 1])  # 2^31 lies in 65,530.
BAND = 1 << 26

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def elements(rows, columns=None):
    """Those of the matrix, by arithmetic."""
    columns = np.arange(COLUMNS) if columns is None else np.asarray(columns)
    return (np.asarray(rows, np.int64)[:, None] * COLUMNS + columns) % PERIOD


def periodic(count, dtype=np.uint8):
    """Aligned, so that TensorFlow takes it without a copy."""
    size = np.dtype(dtype).itemsize
    room = np.empty(count * size + 64, np.uint8)
    array = room[-room.ctypes.data % 64 :][: count * size].view(dtype)
    band = (np.arange(PERIOD << 12) % PERIOD).astype(dtype)
    for start in range(0, count, len(band)):
        array[start : start + len(band)] = band[: count - start]
    return array


def same(found, wanted):
    assert found.shape == np.shape(wanted), (found.shape, np.shape(wanted))
    step = max(BAND // max(found[:1].size, 1), 1) if found.ndim else None
    for start in range(0, len(found), step) if step else [None]:
        part = slice(start, start + step) if step else ()
        assert np.array_equal(found[part], np.asarray(wanted)[part]), f"it differs from {start} on"


def matrix(dtype=np.uint8):
    return periodic(COUNT, dtype).reshape(ROWS, COLUMNS)


def sums_of_rows():
    """A row's sum depends only on its first element."""
    sums = [((first + np.arange(COLUMNS)) % PERIOD).sum() for first in range(PERIOD)]
    return np.array(sums)[elements(np.arange(ROWS), [0])[:, 0]]


def sums_of_columns():
    return np.resize(elements(np.arange(ROWS), np.arange(PERIOD)).sum(0), COLUMNS)


@case
def map_of_a_vector(run):
    x = periodic(COUNT)
    y = run(lambda x: x + 1, x)
    y -= 1
    same(y, x)


@case
def map_with_broadcasts(run):
    x, row, column = matrix(), periodic(COLUMNS), periodic(ROWS)[:, None]
    y = run(lambda x, row, column: x + row - column, x, row, column)
    y -= row
    y += column
    same(y, x)


@case
def reduce_all(run):
    y = run(lambda x: tf.reduce_sum(tf.cast(x, tf.int64)), periodic(COUNT))
    same(y, sums_of_rows().sum())


@case
def reduce_rows(run):
    same(run(lambda x: tf.reduce_sum(tf.cast(x, tf.int32), 1), matrix()), sums_of_rows())


@case
def reduce_columns(run):
    same(run(lambda x: tf.reduce_sum(tf.cast(x, tf.int32), 0), matrix()), sums_of_columns())


@case
def argmax(run):
    x = periodic(COUNT)
    x[-5] = 255
    same(run(tf.argmax, x), COUNT - 5)


@case
def gather_rows(run):
    same(run(tf.gather, matrix(), SOME_ROWS.astype(np.int32)), elements(SOME_ROWS))


@case
def gather_elements(run):
    indices = np.int64([5, 2**31 - 1, 2**31, 2**31 + 1, COUNT - 1] * 7)
    same(run(tf.gather, periodic(COUNT), indices), indices % PERIOD)


@case
def gather_by_coordinates(run):
    indices = np.int32([[row, COLUMNS - 2] for row in SOME_ROWS])
    same(run(tf.gather_nd, matrix(), indices), elements(SOME_ROWS, [COLUMNS - 2])[:, 0])


@case
def gather_many_rows(run):
    y = run(tf.gather, elements(range(PERIOD)).astype(np.uint8), periodic(ROWS, np.int32))
    same(y, matrix())


@case
def scatter_by_coordinates(run):
    x, indices = matrix(), np.int32([[row, COLUMNS - 2] for row in SOME_ROWS])
    y = run(tf.tensor_scatter_nd_update, x, indices, np.full(len(indices), 255, np.uint8))
    x[SOME_ROWS, COLUMNS - 2] = 255
    same(y, x)


@case
def transpose(run):
    y = run(tf.transpose, matrix())
    same(y[:PERIOD], elements(range(ROWS), range(PERIOD)).T)
    same(y[PERIOD:], y[:-PERIOD])


@case
def reverse(run):
    x = periodic(COUNT)
    same(run(lambda x: tf.reverse(x, [0]), x), x[::-1])


@case
def slices(run):
    same(run(lambda x: x[:, -1], matrix()), elements(range(ROWS), [COLUMNS - 1])[:, 0])
    same(run(lambda x: x[-9:], periodic(COUNT)), np.arange(COUNT - 9, COUNT) % PERIOD)


@case
def concat_of_vectors(run):
    x = periodic(COUNT)
    cut = COUNT // 128 * 64
    same(run(lambda *parts: tf.concat(parts, 0), x[:cut], x[cut:], x[:0]), x)


@case
def concat_of_columns(run):
    x, more = matrix(), periodic(ROWS * 3).reshape(ROWS, 3)
    y = run(lambda *parts: tf.concat(parts, 1), more, x)
    same(y[:, :3], more)
    same(y[:, 3:], x)


@case
def pad(run):
    x = periodic(COUNT)
    y = run(lambda x: tf.pad(x, [[2, 3]]), x)
    same(y[2:-3], x)
    assert not y[:2].any() and not y[-3:].any()


@case
def scan(run):
    y = run(lambda x: tf.cumsum(x, 1), matrix())
    same(y[:, -1], sums_of_rows() % 256)
    same(y[SOME_ROWS], elements(SOME_ROWS).cumsum(1) % 256)


@case
def positions_are_refused(run):
    for function in (tf.where, lambda x: tf.unique(x).y, lambda x: tf.math.top_k(x, 2).values):
        with pytest.raises(spotweld.Error, match=f"{COUNT} elements"):
            run(function, np.zeros(COUNT, np.uint8))
    same(run(tf.where, np.uint8([0, 1])), [[1]])


@case
def product_of_a_huge_matrix(run):
    x = matrix(np.float32)
    for columns in (1, 9):
        y = run(tf.matmul, x, np.ones((COLUMNS, columns), np.float32))
        same(y, np.repeat(sums_of_rows()[:, None], columns, 1))
    y = run(tf.matmul, np.ones((2, ROWS), np.float32), x)
    same(y, [sums_of_columns()] * 2)


@case
def product_that_is_huge(run):
    a, b = elements(range(ROWS), range(3)), elements(range(3))
    y = run(lambda a, b: tf.nn.relu(a @ b), np.float32(a), np.float32(b))
    same(y[SOME_ROWS], a[SOME_ROWS] @ b)
    same(y[:, -1], a @ b[:, -1])


@case
def convolution(run):
    x = matrix(np.float16)[None, :, :, None]
    y = run(lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 1, 1], x.dtype), 13, "VALID"), x)[0, ..., 0]
    corners = [
        x[0, i : ROWS - 1 + i : 13, k : COLUMNS - 1 + k : 13, 0] for i in (0, 1) for k in (0, 1)
    ]
    same(y, sum(corners))


def runner(is_declared):
    def run(function, *arrays):
        shapes = [x.shape if is_declared else [None] * x.ndim for x in arrays]
        names = [f"x{i}" for i in range(len(arrays))]
        with tf.Graph().as_default() as graph:
            dtypes = [x.dtype for x in arrays]
            tf.identity(function(*map(tf.compat.v1.placeholder, dtypes, shapes, names)), "y")
        model = spotweld.load(
            graph.as_graph_def().SerializeToString(), outputs=["y"], cache_bytes=0
        )
        return model.run({k: x for k, x in zip(names, arrays) if k in model.inputs})["y"]

    return run


def run_in_tensorflow(function, *arrays):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.compat.v1.placeholder(x.dtype, x.shape) for x in arrays]
        return session.run(function(*inputs), dict(zip(inputs, arrays)))


def main(words):
    spotweld.enable(min_nodes=1, strict=True, cache_bytes=0)
    ways = {"declared": runner(is_declared=True), "unknown": runner(is_declared=False)}
    trials = [(name, way, run) for name in CASES for way, run in ways.items()]
    trials.append(("map_of_a_vector", "plug-in", run_in_tensorflow))
    failures = 0
    for name, way, run in trials:
        if words and not any(word in f"{name} {way}" for word in words):
            continue
        start, runs = time.process_time(), spotweld.stats()["runs"]
        try:
            CASES[name](run)
            assert spotweld.stats()["runs"] > runs, "the engine did not run"
            verdict = "right"
        except (AssertionError, spotweld.Error) as error:
            verdict, failures = f"FAILED: {error}", failures + 1
        print(f"{name:26}{way:10}{time.process_time() - start:5.1f} s  {verdict}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
