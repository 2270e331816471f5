"""Calls of the stateless random ops."""

import numpy as np

from op_calls import Call, cases, corners, i32

DRAWS = " ".join(
    f"StatelessRandom{kind}{version}"
    for kind in ("Uniform", "Normal", "UniformInt", "UniformFullInt")
    for version in ("", "V2")
)


def words(d, count):
    return d.rng.integers(0, 2**64, count, np.uint64)


def draw(d, shape, *state, ends=(-5, 1000)):
    usual = [words(d, 1), words(d, 2), 1] if d.op.endswith("V2") else [i32([d.n, -7])]
    inputs = [shape, *(state or usual)]
    if "UniformInt" in d.op:
        return Call(*inputs, *map(d.of, ends))
    call = Call(*inputs, dtype=d.dtype)
    return call.close() if "Normal" in d.op else call


@cases(DRAWS)
def draws(d):
    yield draw(d, i32([d.n, 37]))
    if d.op.endswith("V2"):
        about_to_carry = np.array([2**64 - 1 - d.n, 2**32 - 1, 9], np.uint64)
        yield draw(d, [67], words(d, 1), about_to_carry, 3)
    else:
        yield draw(d, [], words(d, 2).view(np.int64))
    if "UniformInt" in d.op:
        yield draw(d, [50], ends=(d.dtype.min, d.dtype.max))
        if d.dtype.size == 8:
            for width in (2**38 - 3, 2**47 + 1):
                yield draw(d, [50], ends=(-1, width - 1))


@corners("StatelessRandomUniformV2 StatelessRandomNormalV2")
def keyed_corners(d):
    yield draw(d, i32([2, -1])).fails("-1")
    yield draw(d, i32(3)).fails("[]")
    yield draw(d, [3], words(d, 2), words(d, 2), 1).fails("[2]")
    yield draw(d, [3], words(d, 1), words(d, 1), 1).overruns("[1]")
    yield draw(d, [3], words(d, 1), words(d, 2), 4).fails("4")


@corners("StatelessRandomUniformInt StatelessRandomUniformIntV2")
def range_corners(d):
    yield draw(d, [3], ends=(4, 4)).fails("4 >= 4")
    yield draw(d, [0], ends=(4, 4))
    yield draw(d, [3], ends=([1], 4)).fails("[1]")


@cases("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def key_and_counter(d):
    yield Call(d.mixed(2))


@corners("StatelessRandomGetKeyCounter")
def seed_corners(d):
    yield Call(d.plain(3)).fails("[3]")


@cases("StatelessRandomGetAlg")
def algorithm(d):
    yield Call()
