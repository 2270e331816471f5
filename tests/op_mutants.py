"""Changes the calls of tests/op_cases_*.py in one place at a time, and compares with eager mode.

    python tests/op_mutants.py [--all] [OP...]

A change is to a shape, an index or other small number, an attribute, or a type other than the
data's. It fails if TensorFlow gives a result and Spotweld does not give the same, but for what
docs/numerics.md lists. `--all` also shows those, the calls that only Spotweld accepts, and errors
of another class.
"""

import argparse
import copy
import inspect
import itertools
import multiprocessing
import os
import re
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import spotweld
import test_ops
from op_calls import CASES, Fixed, Literal, is_data, value_of
from op_rows import DTYPES, difference

ULPS = 256
FAULTS = ("differs", "refused", "crashed")

# Their kernels let some operands pass that do not fit each other.
LAX = re.compile(r"Pool|Conv[23]|Einsum|[de]Bincount|LSTMBlock|NonAliasingAdd|NearestNeighborGrad")


def with_leaves(call, values):
    def leaf(old, new):
        return new if is_data(old) else (Literal if type(old) is Literal else Fixed)(new, new.dtype)

    mutant, rest = copy.copy(call), map(leaf, call.leaves(), map(np.asarray, values))
    mutant.inputs = [
        tuple(next(rest) for _ in x) if type(x) is tuple else next(rest) for x in call.inputs
    ]
    return mutant


def with_attr(call, name, value):
    mutant = copy.copy(call)
    mutant.attrs = {**call.attrs, name: value}
    return mutant


def resized(x, axis, size):
    return np.take(x, np.arange(size), axis, mode="wrap") if x.shape[axis] else x


def near(number):
    return sorted({-9, -2, -1, 0, 1, 9, number - 1, number + 1, -number} - {number})


def changed_arrays(x, holds_numbers):
    yield from (x[None], x[..., None])
    if x.ndim and x.size:
        yield from (x[0], x.ravel(), x.ravel()[0])
    for axis, size in enumerate(x.shape):
        yield from (resized(x, axis, new) for new in {0, 1, size + 1} - {size})
    for place in sorted({0, x.size // 2, x.size - 1}) if holds_numbers and x.size else ():
        for number in near(x.flat[place].item()) if abs(x.flat[place].item()) < 1e6 else ():
            y = x.copy()
            y.flat[place] = np.array(number).astype(x.dtype)
            yield y


def changed_inputs(call, dtype):
    """These need no new trace."""
    values = [value_of(x) for x in call.leaves()]
    free = [test_ops.is_fed(x, feeds_parameters=True) for x in call.leaves()]
    for i, x in itertools.compress(enumerate(values), free):
        holds_numbers = x.dtype != dtype.as_numpy_dtype or x.size <= 4
        for y in changed_arrays(x, holds_numbers and x.dtype != bool):
            yield with_leaves(call, [*values[:i], y, *values[i + 1 :]])

    def shrunk(x, size, new):
        for axis in np.flatnonzero(np.equal(x.shape, size)):
            x = resized(x, axis, new)
        return x

    for size, new in itertools.product(sorted({n for x in values for n in x.shape}), (0, 1)):
        yield with_leaves(call, [shrunk(x, size, new) if f else x for x, f in zip(values, free)])


def other_values(attr, value):
    if attr.type == "bool":
        return [not value]
    if attr.type == "int":
        return [x for x in near(value) if not attr.has_minimum or x >= attr.minimum]
    if attr.type == "float":
        return [0.0, -1.5, 2.5]
    if attr.type == "string":
        return [x.decode() for x in attr.allowed_values.list.s]
    if attr.type == "type":
        return [t for t in DTYPES if t.as_datatype_enum in attr.allowed_values.list.type]
    if attr.type == "list(int)" and value:
        places = itertools.product({0, 1 % len(value), len(value) - 1}, (-1, 0, 1, 2, 5))
        return [value[1:], *([*value[:i], x, *value[i + 1 :]] for i, x in places)]
    return []


def changed_attrs(op, call, dtype):
    definition = op_def_registry.get(op)
    given = inspect.signature(getattr(tf.raw_ops, op)).parameters
    types = [
        arg.type_attr
        for arg, x in zip(definition.input_arg, call.inputs)
        for _ in (x if type(x) is tuple else [x])
    ]
    values = [value_of(x) for x in call.leaves()]
    for attr in definition.attr:
        if attr.name in types:
            own = values[types.index(attr.name)].dtype
            if own == dtype.as_numpy_dtype and len(set(filter(None, types))) == 1:
                continue  # test_ops.py has every type of the data.
            for new in (t.as_numpy_dtype for t in other_values(attr, None) if t != own):
                with np.errstate(invalid="ignore"):
                    cast = [x.astype(new) if t == attr.name else x for x, t in zip(values, types)]
                yield with_leaves(call, cast)
        elif attr.name in given:
            value = call.attrs.get(attr.name, given[attr.name].default)
            others = other_values(attr, value)
            yield from (with_attr(call, attr.name, x) for x in others if x != value)


def mutants(op):
    """Each with the call whose trace serves it."""
    dtype = test_ops.usual_dtype(op)
    for call in test_ops.calls_of(CASES, op, dtype, 5):
        yield from ((call, mutant) for mutant in changed_inputs(call, dtype))
        yield from ((mutant, mutant) for mutant in changed_attrs(op, call, dtype))


def describe(op, call):
    def show(x):
        return f"{x.dtype}{list(x.shape)}" + (f"={x.tolist()}" if 0 < x.size <= 6 else "")

    attrs = (f"{name}={value!r}" for name, value in call.attrs.items())
    return f"{op}({', '.join([*(show(value_of(x)) for x in call.leaves()), *attrs])})"


def words_of(error):
    text = re.sub(r"\{\{.*?\}\} ?", "", error.message.strip())
    own = re.search(r"^tested0(: | \(\w+\): ).*", text, re.MULTILINE)
    return f"{type(error).__name__}: {own[0] if own else text.splitlines()[-1]}"[:200]


def is_undefined(op, call):
    """TensorFlow leaves a result uninitialized, or overlooks an attribute."""
    if op.startswith("FusedBatchNorm") and not call.attrs.get("is_training", True):
        return call.outputs > 3  # Only training saves its statistics.
    if op.startswith("FusedBatchNorm") or re.fullmatch(r"SparseSegment\w+Grad", op):
        return any(value_of(x).size == 0 for x in call.leaves()[:2])
    if op.startswith("DepthwiseConv2dNativeBackprop"):
        return max(call.attrs.get("dilations") or [1]) > 1
    return op == "Empty" and not call.attrs.get("init")


def judge(op, call, want, got):
    """A verdict and its reason, or None."""
    if isinstance(want, Exception):
        if not isinstance(got, Exception):
            return "accepted", words_of(want)
        return None if type(got) is type(want) else ("class", f"{words_of(want)} / {words_of(got)}")
    if isinstance(got, Exception):
        return "stricter" if LAX.search(op) else "refused", words_of(got)
    if is_undefined(op, call):
        return None
    faults = (difference(a, b.numpy(), ULPS, False) for a, b in zip(want, got, strict=True))
    return next((("differs", fault) for fault in faults if fault), None)


def try_mutants(ops, progress, findings):
    """`progress` is an op, a mutant, and whether Spotweld is running it."""
    options = {"dependency_optimization": False, "shape_optimization": False}
    tf.config.optimizer.set_experimental_options({**options, "disable_model_pruning": True})
    spotweld.enable(min_nodes=1, strict=True)
    traced = function = None
    for op in ops[progress[0] :]:
        for source, call in itertools.islice(mutants(op), progress[1], None):
            try:
                want = test_ops.eager(op, call)
                if source is not traced:
                    function = test_ops.as_function([(op, source)], lambda shape: None, True)
                    traced = source
            except (ValueError, TypeError):  # TensorFlow's Python side refuses it.
                progress[1] += 1
                continue
            progress[2] = True
            try:
                got = function(*test_ops.arguments([(op, call)], feeds_parameters=True))[0]
            except tf.errors.OpError as error:
                got = error
            if verdict := judge(op, call, want, got):
                findings.send((op, *verdict, describe(op, call)))
            progress[1:] = progress[1] + 1, False
        progress[:2] = progress[0] + 1, 0


def find(ops):
    """Some of TensorFlow's kernels abort on bad input, so they run in a child."""
    fork = multiprocessing.get_context("fork")
    progress = fork.Array("i", 3, lock=False)
    while progress[0] < len(ops):
        reader, writer = fork.Pipe(duplex=False)
        child = fork.Process(target=try_mutants, args=(ops, progress, writer))
        child.start()
        writer.close()
        try:
            while True:
                yield reader.recv()
        except EOFError:
            child.join()
        if child.exitcode > 0:
            sys.exit(child.exitcode)
        if child.exitcode:
            op = ops[progress[0]]
            _, call = next(itertools.islice(mutants(op), progress[1], None))
            verdict = "crashed" if progress[2] else "aborts TensorFlow"
            yield op, verdict, f"signal {-child.exitcode}", describe(op, call)
            progress[1:] = progress[1] + 1, False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", metavar="OP")
    parser.add_argument("--all", action="store_true")
    given = parser.parse_args()
    known = [op for op in test_ops.OPS if hasattr(tf.raw_ops, op)]
    if unknown := set(given.ops) - set(known):
        parser.error(f"there are no calls of {', '.join(sorted(unknown))}")

    seen = set()
    for op, verdict, reason, call in find(given.ops or known):
        kind = op, verdict, re.sub(r"[-\d.,()\[\] ]+", " ", reason)
        if kind not in seen and (given.all or verdict in FAULTS):
            print(f"{verdict}: {call}\n    {reason}", flush=True)
        seen.add(kind)
    return any(verdict in FAULTS for _, verdict, _ in seen)


if __name__ == "__main__":
    sys.exit(main())
