"""From a seed to a program."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .builder import Builder, Rejected
from .makers import MAKERS
from .program import ARGUMENT, Data, Program

MOST_STATEMENTS = 50

# Half of the programs keep to what the fuser has to arrange, with just enough arithmetic between.
STRUCTURAL = {
    *("Reshape", "Transpose", "ExpandDims", "BroadcastTo", "Tile", "ConcatV2", "Pack", "Split"),
    *("Slice", "StridedSlice", "Pad", "ReverseV2", "GatherV2", "OneHot", "UnsortedSegmentSum"),
    *("Sum", "Max", "ArgMax", "normalize", "Cumsum", "MatMul", "BatchMatMulV2", "Einsum"),
    *("AddV2", "Mul", "Maximum", "Tanh", "Cast", "SelectV2", "BiasAdd", "gradient"),
    *("views", "rejoin", "summed_product", "attention", "computed_size", "loop", "branch", "scan"),
}


def spoiled(b: Builder, data: Data, declared: tuple[int | None, ...] | None) -> Data:
    """The data with another size, or with an element that some op may refuse."""
    free = [axis for axis, size in enumerate(declared or ()) if size is None]
    if free and b.chance(0.6):
        axis = b.choice(free)
        size = b.choice((1, data.shape[axis] + 1))
        pattern = data.pattern if data.pattern.size else np.ones(1, data.pattern.dtype)
        return Data((*data.shape[:axis], size, *data.shape[axis + 1 :]), pattern)
    pattern = data.pattern.copy()
    if pattern.size:
        is_integer = pattern.dtype.kind in "iub"
        items = (-1, 0, min(int(pattern.max()), 99) + 1) if is_integer else (np.nan, np.inf, 9.0)
        pattern[b.between(0, pattern.size - 1)] = np.array(b.choice(items)).astype(pattern.dtype)
    return Data(data.shape, pattern)


def with_bad_call(b: Builder, program: Program) -> Program:
    """Repeats the first call with one argument spoiled. Good calls follow."""
    arguments = program.of_kind(ARGUMENT)
    if not arguments:
        return program
    touchy = [source for source in arguments if source.name in b.touchy]
    victim = b.choice(touchy if touchy and b.chance(0.6) else arguments)
    at = b.between(0, 1)
    program = program.with_calls([0, *range(program.calls)])
    sources = list(program.sources)
    index = [source.name for source in sources].index(victim.name)
    data = list(sources[index].data)
    data[at] = spoiled(b, data[at], victim.declared)
    sources[index] = replace(sources[index], data=tuple(data))
    return replace(program, sources=tuple(sources))


def generate(seed: int, favoured: tuple[str, ...] = ()) -> Program:
    """A program depends on its seed and on the makers. Favoured makers get half of the turns."""
    b = Builder(seed)
    names = sorted(STRUCTURAL if b.flag() else MAKERS)
    # Each program dwells on a few ops, which makes the chains that uniform draws would not.
    weights = [MAKERS[name].weight * (8 if b.chance(0.06) else 1) for name in names]
    wanted = b.choice((3, 6, 9, 12, 16, 24))
    for _ in range(5 * wanted):
        name = b.choice(favoured) if favoured and b.flag() else b.random.choices(names, weights)[0]
        with suppress(Rejected):
            MAKERS[name].make(b, name)
            wanted -= 1
        if not wanted or len(b.statements) > MOST_STATEMENTS:
            break
    program = b.finish()
    return with_bad_call(b, program) if b.chance(0.3) else program
