"""What the statements of a program may call."""

import ctypes
from contextlib import ExitStack, contextmanager

import numpy as np
import tensorflow as tf
from numpy import inf, nan  # noqa: F401
from tensorflow.compiler.tf2xla.ops import gen_xla_ops  # noqa: F401
from tensorflow.python.framework import op_def_library

import spotweld
from spotweld import _library, ops  # noqa: F401

raw = tf.raw_ops


class Machine(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("l1_bytes", "l2_bytes", "shortest_task")]


def imagine(sizes):
    """From now on the engine cuts its plans for that machine. Returns the one before."""
    function = _library._bind("sw_internal_imagine", Machine, Machine)
    before = function(Machine(*sizes))
    return before.l1_bytes, before.l2_bytes, before.shortest_task


def data(dtype, shape, pattern):
    return tf.constant(np.resize(np.array(pattern, dtype.as_numpy_dtype), shape))


@contextmanager
def recording(watched, is_symbolic):
    if is_symbolic and not tf.executing_eagerly():
        yield None
        return
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(watched)
        yield tape


def gradient(tape, y, xs, dy):
    find = tape.gradient if tape else tf.gradients
    return list(map(tf.convert_to_tensor, find(y, xs, dy, unconnected_gradients="zero")))


def within(scopes, compute):
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(getattr(spotweld, scope)())
        return compute()


def like(x, shape):
    return x if shape.rank is None else tf.ensure_shape(x, shape)


def repeat(steps, body, states, is_loose):
    def step(i, *old):
        return i + 1, *map(like, body(i, *old), shapes)

    shapes = [tf.TensorShape(None if is_loose else x.shape) for x in states]
    first, kept = (tf.constant(0), *states), (tf.TensorShape([]), *shapes)
    return tf.while_loop(lambda i, *_: i < steps, step, first, kept)[1:]


def scan(body, rows, state):
    return tf.scan(lambda old, row: like(body(old, row)[0], state.shape), rows, state)


def call(body, x):
    return (body if tf.executing_eagerly() else tf.function(body, autograph=False))(x)[0]


def update(rule, **arguments):
    """An optimizer's op for either kind of variable. Gives the variable's new value."""
    op = "Resource" * hasattr(arguments["var"], "handle") + f"Apply{rule}"
    done = getattr(raw, op)(**{name: getattr(x, "handle", x) for name, x in arguments.items()})
    with tf.control_dependencies([] if done is None else [done]):
        return arguments["var"].read_value()


def private(op, inputs, **attrs):
    """An op that has no eager kernel."""
    if tf.executing_eagerly():
        return tf.stop_gradient(plain(op, attrs, *tf.nest.flatten(list(inputs.values()))))
    return tf.stop_gradient(op_def_library.apply_op(op, "private", **inputs, **attrs))


def plain(op, attrs, x, *rest):
    """The same in ordinary ops."""
    if op.startswith("Xla"):
        tf.ensure_shape(rest[op == "XlaDynamicUpdateSlice"], [x.shape.rank])
    if op == "XlaDynamicSlice":
        return tf.slice(x, tf.clip_by_value(rest[0], 0, tf.shape(x) - rest[1]), rest[1])
    if op == "XlaDynamicUpdateSlice":
        room = tf.shape(x) - tf.shape(rest[0])
        start = tf.clip_by_value(rest[1], 0, room)
        widths = tf.stack([start, room - start], 1)
        return tf.where(tf.pad(tf.ones_like(rest[0], tf.bool), widths), tf.pad(rest[0], widths), x)
    if op == "_MklSwish":
        return x * tf.sigmoid(x)
    if op == "_FusedMatMul":
        x = tf.matmul(x, rest[0], attrs["transpose_a"], attrs["transpose_b"])
    elif op.startswith("_Fused"):
        convolve = getattr(raw, op.removeprefix("_Fused"))
        x = convolve(input=x, filter=rest[0], strides=attrs["strides"], padding=attrs["padding"])
    for link in map(tf.compat.as_str, attrs.get("fused_ops") or attrs["op_names"]):
        x = tf.nn.bias_add(x, rest[1]) if link == "BiasAdd" else unary(link, x)
    return x


def unary(op, x):
    return getattr(raw, op)(**{"features" if op in ("Relu", "Relu6", "Elu") else "x": x})
