"""From a seed to a program."""

from __future__ import annotations

import random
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
    *("views", "rejoin", "summed_product", "attention", "computed_size", "cut", "scan"),
    *("StatelessWhile", "StatelessIf", "StatelessCase"),
}

# Some programs start from one of these, and then have only a few more ops.
OPENINGS = {
    "network": 0.12,
    "product": 0.12,
    "updates": 0.04,
    "cut": 0.1,
    "attention": 0.03,
    "messages": 0.02,
    "winograd": 0.01,
    "views": 0.1,
}

SCOPES = (
    *("recompute_scope", "keep_dtype_scope", "optimizer_scope", "gradients_scope"),
    *("disable_autofuse", "without_compile_scope"),
)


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


def with_scopes(b: Builder, program: Program) -> Program:
    """Around some runs of statements, which may overlap."""
    statements = list(program.statements)
    for _ in range(b.between(1, 3) if statements else 0):
        scope = "keep_dtype_scope" if program.options and b.flag() else b.choice(SCOPES)
        first = b.between(0, len(statements) - 1)
        for i, s in enumerate(statements[first : first + b.between(1, 8)], first):
            statements[i] = replace(s, scopes=(*s.scopes, scope))
    return replace(program, statements=tuple(statements))


def kind_of(seed: int) -> tuple[str, bool]:
    """The program's opening, if it has one, and whether it is for mixed precision."""
    dice = random.Random(f"kind {seed}")
    [opening] = dice.choices([*OPENINGS, ""], [*OPENINGS.values(), 1 - sum(OPENINGS.values())])
    return opening, dice.random() < (0.35 if opening else 0.08)


def generate(seed: int, favoured: tuple[str, ...] = ()) -> Program:
    """A program depends on its seed and on the makers. Favoured makers get half of the turns."""
    opening, is_mixed = kind_of(seed)
    b = Builder(seed, is_mixed)
    if opening:  # First, so that a new maker does not change what a seed reaches with it.
        with suppress(Rejected):
            MAKERS[opening].make(b, opening)
    names = sorted(STRUCTURAL if b.flag() else MAKERS)
    # Each program dwells on a few ops, which makes the chains that uniform draws would not.
    weights = [MAKERS[name].weight * (8 if b.chance(0.06) else 1) for name in names]
    wanted = b.choice((0, 0, 1, 3) if b.statements else (3, 6, 9, 12, 16, 24))
    for _ in range(5 * wanted):
        name = b.choice(favoured) if favoured and b.flag() else b.random.choices(names, weights)[0]
        with suppress(Rejected):
            MAKERS[name].make(b, name)
            wanted -= 1
        if not wanted or len(b.statements) > MOST_STATEMENTS:
            break
    program = b.finish()
    if is_mixed:
        mode = b.choice(("mixed_bfloat16", "mixed_bfloat16", "mixed_float16"))
        options = {"precision_mode": mode, "skip_passes": b.subset(["narrow"])}
        program = replace(program, options=options)
    if b.chance(0.4 if is_mixed else 0.2):
        program = with_scopes(b, program)
    has_sizes = any(s.name in b.touchy and not s.data[0].shape for s in program.of_kind(ARGUMENT))
    for _ in range(b.choice((0, 1, 1, 2) if has_sizes else (0, 0, 0, 1))):
        program = with_bad_call(b, program)
    return program
