"""The import table's rows, and how closely their results must match TensorFlow's."""

import ctypes
import itertools

import numpy as np
import tensorflow as tf

from spotweld import _library

# In the order of ir_dtype.
DTYPES = [
    *(tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64),
    *(tf.float16, tf.bfloat16, tf.float32, tf.float64),
]

EPSILON = {tf.float16: 2.0**-10, tf.bfloat16: 2.0**-7, tf.float32: 2.0**-23, tf.float64: 2.0**-52}


def _read_rows():
    read = ctypes.CDLL(_library.PATH).sw_internal_import_row
    read.restype = ctypes.c_char_p
    bits = ctypes.c_uint()
    for i in itertools.count():
        name = read(i, ctypes.byref(bits))
        if not name:
            return
        yield name.decode(), [t for k, t in enumerate(DTYPES) if bits.value >> k & 1]


def _read_flow_rows():
    read = ctypes.CDLL(_library.PATH).sw_internal_flow_row
    read.restype = ctypes.c_char_p
    return [name.decode() for name in itertools.takewhile(bool, map(read, itertools.count()))]


TYPES_TAKEN = dict(_read_rows())
ROWS = {op: dtypes or [tf.bool] for op, dtypes in TYPES_TAKEN.items()}  # One without runs once.
FLOW_ROWS = _read_flow_rows()


def difference(want, got, ulps=0, signed_zeros=True):
    """How two arrays differ, or None."""
    want, got = np.asarray(want), np.asarray(got)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"expected {want.dtype}{want.shape}, got {got.dtype}{got.shape}"
    epsilon = EPSILON.get(tf.as_dtype(want.dtype))
    if epsilon:
        want, got = want.astype(np.float64), got.astype(np.float64)
        with np.errstate(invalid="ignore"):
            near = np.abs(got - want) <= ulps * epsilon * np.maximum(np.abs(want), 1)
        same = np.where(np.isfinite(want), near, (want == got) | np.isnan(want) & np.isnan(got))
        if signed_zeros:
            same &= (want != 0) | (np.signbit(want) == np.signbit(got))
    else:
        same = want == got
    if same.all():
        return None
    at = np.flatnonzero(~same)[0]
    return f"element {at} of {want.shape}: expected {want.flat[at]}, got {got.flat[at]}"
