"""The elementwise ops on special values and limits, against eager TensorFlow."""

import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf

import observe

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
INTEGERS = [tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64]

REALS = [0, 1e-30, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 9, 87, 88.5, 89, 127, 300, 709, 710, 40000]
REALS += [2**24, 2**31, 3e9, 2**32, 2**63, 1e19, 1e30, np.inf, np.nan]
WHOLES = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 127, 128, 255, 32767, 32768, 2**24 + 1, 2**31 - 1]
WHOLES += [2**31, 2**47, 2**53 + 1, 2**62 + 2**38 + 1, 2**63 - 1, 2**63]

EXACT = ["Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Invert", "PopulationCount"]
EXACT += ["AddV2", "Sub", "Mul", "RealDiv", "TruncateDiv", "TruncateMod", "FloorDiv", "FloorMod"]
EXACT += ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"]
EXACT += ["Minimum", "Maximum", "Equal", "NotEqual", "Less", "LessEqual"]
ROUNDED = ["Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Pow", "Sigmoid", "Erf", "Erfc", "Ndtri"]
ROUNDED += ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Atan2", "Lgamma", "Digamma"]
ROUNDED += ["Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"]
EPSILON = {tf.float16: 2**-10, tf.bfloat16: 2**-7, tf.float32: 2**-23, tf.float64: 2**-52}


def specials(dtype):
    if dtype.is_floating:
        values = np.array([x for size in REALS for x in (float(size), -float(size))])
    else:
        values = np.array([x % 2**64 for size in WHOLES for x in (size, -size)], np.uint64)
    with np.errstate(over="ignore"):
        return values.astype(dtype.as_numpy_dtype)


def parameters(op):
    return [p.name for p in inspect.signature(op).parameters.values() if p.default is p.empty]


def apply(name, *operands):
    op = getattr(tf.raw_ops, name)
    if name == "Round" and operands[0].dtype in (tf.int32, tf.int64) and tf.executing_eagerly():
        return operands[0]  # TensorFlow 2.21 gives zeros.
    return op(**dict(zip(parameters(op), operands, strict=True)))


def operands(name, dtype):
    """Every special value, or every pair of them, but for those on which TensorFlow raises."""
    x = y = specials(dtype)
    if name == "Erf" and dtype == tf.float64:
        x = x[~np.isinf(x)]  # See test_erf_of_infinity_is_one.
    if name == "Digamma" and np.isnan(tf.math.digamma(0.0)):
        x = x[x != 0]  # See test_digamma_of_zero_is_minus_infinity.
    if len(parameters(getattr(tf.raw_ops, name))) == 1:
        return [x]
    if dtype.is_integer and name.endswith(("Div", "Mod")):
        y = y[y != 0]
    if dtype.is_integer and name == "Pow":
        y = y[y >= 0]
    return [grid.ravel() for grid in np.meshgrid(x, y)]


def agree(got, want, tolerance):
    if got.dtype.kind in "biu":
        return got == want
    got, want = got.astype(np.float64), want.astype(np.float64)
    close = np.isclose(got, want, rtol=tolerance, atol=0) & (np.signbit(got) == np.signbit(want))
    return close | (np.isnan(got) & np.isnan(want))


def differences(op, inputs, got, tolerance):
    """Where `got` is neither what eager gives in a long tensor, nor for that element alone."""
    want = op(*(tf.constant(np.tile(x, 64)) for x in inputs)).numpy()[: len(got)]
    found = []
    for i in np.flatnonzero(~agree(got, want, tolerance)):
        alone = op(*(tf.constant(x[i : i + 1]) for x in inputs)).numpy()
        if not agree(got[i : i + 1], alone, tolerance).all():
            found.append(f"{[float(x[i]) for x in inputs]} gives {got[i]}, not {want[i]}")
    return found


def check(cases):
    """Takes, by name, an op with its inputs and tolerance. They all run in one function."""
    inputs = [[tf.constant(x) for x in case[1]] for case in cases.values()]
    ops = [case[0] for case in cases.values()]

    def apply_all(inputs):
        return [op(*x) for op, x in zip(ops, inputs, strict=True)]

    run = observe.run(tf.function(apply_all, autograph=False), inputs)
    assert not run.left
    report = []
    for (name, (op, given, tolerance)), got in zip(cases.items(), run.result, strict=True):
        found = differences(op, given, got.numpy(), tolerance)
        report += [f"{name}, {len(found)}: {'; '.join(found[:5])}"] if found else []
    assert not report, "\n".join(report)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=lambda dtype: dtype.name)
def test_ops_agree_with_eager(sw, dtype):
    cases = {}
    for name in EXACT + ROUNDED:
        op, inputs = functools.partial(apply, name), operands(name, dtype)
        try:
            op(*map(tf.constant, inputs))
        except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError):
            continue  # TensorFlow has no kernel for this type.
        cases[name] = (op, inputs, 16 * EPSILON.get(dtype, 0) if name in ROUNDED else 0)
    assert len(cases) >= 15
    check(cases)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=lambda dtype: dtype.name)
def test_casts_agree_with_eager(sw, dtype):
    cases = {}
    for to in [tf.bool, *FLOATS, *INTEGERS]:
        x = specials(dtype)
        if dtype.is_floating and to == tf.uint8:
            x = x[~(x >= 2**15)]  # There eager gives 255, 0 or the low byte, by type and position.
        cases[to.name] = (functools.partial(tf.cast, dtype=to), [x], 0)
    check(cases)


def test_erf_of_infinity_is_one(sw):
    """Eager TensorFlow 2.22 gives NaN, in float64 alone. That fault is not copied."""
    run = observe.run(
        tf.function(lambda x: tf.math.erf(x)), tf.constant([np.inf, -np.inf], tf.float64)
    )
    assert not run.left
    assert run.result.numpy().tolist() == [1, -1]


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64], ids=lambda t: t.name)
def test_digamma_of_zero_is_minus_infinity(sw, dtype):
    """As in TensorFlow 2.22. In 2.16 it is NaN."""
    run = observe.run(tf.function(lambda x: tf.math.digamma(x)), tf.constant([0.0, -0.0], dtype))
    assert not run.left
    assert run.result.numpy().tolist() == [-np.inf, -np.inf]
