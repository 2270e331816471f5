"""Describes single calls of TensorFlow's ops, and makes data for them."""

from __future__ import annotations

import inspect
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_library, op_def_registry

NAN, INF = np.nan, np.inf


class Call:
    """Inputs in the op's order, and attributes by name.

    A NumPy array is data. A Python number, list or `Fixed` is a parameter, which a test may make a
    constant. A tuple is a list of tensors.
    """

    def __init__(self, *inputs, **attrs):
        self.inputs, self.attrs = inputs, attrs
        self.ulps = 0
        self.signed_zeros = True
        self.reference = None
        self.error = None
        self.may_pass = False
        self.outputs = None

    def close(self, ulps=8):
        """The result may be off by that many roundings, of itself or of 1 if it is smaller."""
        self.ulps = ulps
        return self.any_zero()

    def any_zero(self):
        """TensorFlow's sign of a zero depends on where in a vector it lies, or on a sum's order."""
        self.signed_zeros = False
        return self

    def first(self, count):
        """Only that many outputs are specified."""
        self.outputs = count
        return self

    def like(self, reference):
        """What the op means, if eager mode cannot name it, or some release gets it wrong."""
        self.reference = reference
        return self

    def fails(self, words=""):
        """TensorFlow rejects the call, and the engine's message has these words."""
        self.error = words
        return self

    def overruns(self, words):
        """It fails, but an older TensorFlow lacks the check, and reads past a tensor's end."""
        self.may_pass = True
        return self.fails(words)

    def leaves(self):
        return [x for given in self.inputs for x in (given if type(given) is tuple else [given])]

    def apply(self, op, tensors, name=None):
        """The outputs, in a list, given a tensor for each leaf."""
        rest = iter(tensors)
        inputs = [[next(rest) for _ in x] if type(x) is tuple else next(rest) for x in self.inputs]
        if self.reference and tf.executing_eagerly():
            result = self.reference(*inputs)
        elif self.reference:
            names = [arg.name for arg in op_def_registry.get(op).input_arg]
            result = op_def_library.apply_op(op, name, **dict(zip(names, inputs)), **self.attrs)
        else:
            function = getattr(tf.raw_ops, op)
            names = inspect.signature(function).parameters
            result = function(**dict(zip(names, inputs)), **self.attrs, name=name)
        if result is None or isinstance(result, tf.Operation):
            with tf.control_dependencies([] if result is None else [result]):
                return [tf.constant(0)]
        return tf.nest.flatten(result)[: self.outputs]


class Fixed:
    """A parameter of some other type than int32."""

    def __init__(self, value, dtype):
        self.value = np.array(value, dtype)


class Literal(Fixed):
    """A parameter that is never fed, since TensorFlow cannot trace its op without it."""


def is_data(leaf):
    return isinstance(leaf, (np.ndarray, np.generic))


def value_of(leaf):
    if isinstance(leaf, Fixed):
        return leaf.value
    return np.asarray(leaf) if is_data(leaf) or isinstance(leaf, str) else np.array(leaf, np.int32)


def has_kernel(op, dtype):
    """Whether this TensorFlow has the op for that type on a CPU. The op has one type attribute."""
    return any(
        dtype.as_datatype_enum in kernel.constraint[0].allowed_values.list.type
        for kernel in kernels.get_registered_kernels_for_op(op).kernel
        if kernel.device_type == "CPU"
    )


def i32(value):
    return np.array(value, np.int32)


def i64(value):
    return Fixed(value, np.int64)


class Data:
    """Arrays of one dtype. Cases use `n` for the size that changes from call to call."""

    def __init__(self, op: str, dtype: tf.DType, n: int):
        self.op, self.dtype, self.n = op, dtype, n
        self.type = dtype.as_numpy_dtype
        self.rng = np.random.default_rng([zlib.crc32(op.encode()), n])

    def of(self, values):
        return np.array(values).astype(self.type)

    def whole(self, *shape, low=-4, high=5):
        """Small whole numbers, whose sums are exact in any order."""
        if self.dtype.is_bool:
            return np.array(self.rng.random(shape) < 0.5)
        return self.of(
            self.rng.integers(max(low, 0) if self.dtype.is_unsigned else low, high, shape)
        )

    def between(self, low, high, *shape):
        return self.of(self.rng.uniform(low, high, shape))

    def plain(self, *shape):
        """Finite floats of moderate size; integers of any size."""
        if self.dtype.is_floating:
            return self.of(self.rng.standard_normal(shape) * 2)
        if self.dtype.is_bool:
            return self.whole(*shape)
        anywhere = self.rng.integers(self.dtype.min, self.dtype.max, shape, self.type, True)
        return np.where(self.rng.random(shape) < 0.5, anywhere, self.whole(*shape, high=10))

    def edges(self):
        if self.dtype.is_floating:
            return self.of([NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 6, 40, -40])
        if self.dtype.is_bool:
            return self.of([False, True])
        low, high = self.dtype.min, self.dtype.max
        return np.array([low, high, low + 1, 0, 1, 2, 6, 7, -1 if low else 3], self.type)

    def mixed(self, *shape):
        """Plain values, and edge cases among them."""
        edges = self.rng.choice(self.edges(), shape)
        return np.where(self.rng.random(shape) < 0.25, edges, self.plain(*shape)).astype(self.type)

    def every(self):
        """A matrix in which each row has every edge case."""
        edges = np.tile(self.edges(), (self.n, 1))
        return np.concatenate([edges, self.plain(self.n, 24)], 1)

    def pairs(self):
        """Two matrices in which each row has every pair of edge cases."""
        grids = np.meshgrid(self.edges(), self.edges())
        rows = [np.tile(grid.ravel(), (self.n, 1)) for grid in grids]
        return [np.concatenate([x, self.plain(self.n, 24)], 1) for x in rows]

    def ids(self, limit, *shape, dtype=np.int32):
        return self.rng.integers(0, max(limit, 1), shape).astype(dtype)

    def flags(self, *shape):
        return np.array(self.rng.random(shape) < 0.5)


Case = Callable[[Data], Iterable[Call]]

CASES: dict[str, list[Case]] = defaultdict(list)  # Run in every dtype.
CORNERS: dict[str, list[Case]] = defaultdict(list)  # Run in one, and each call by itself.


def _register(table, ops):
    def add(case):
        for op in ops.split():
            table[op].append(case)
        return case

    return add


def cases(ops: str):
    """Calls that succeed when n is 5 or 7, and differ in nothing but their data."""
    return _register(CASES, ops)


def corners(ops: str):
    """Errors, and unusual shapes and parameters."""
    return _register(CORNERS, ops)
