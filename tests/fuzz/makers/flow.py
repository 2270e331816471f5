"""Loops and branches. Each grows a few statements from its operands, and takes those as a body."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import tensorflow as tf

from ..builder import FLOATS, NUMBERS, Builder, Rejected, Value, need
from ..program import CONSTANT
from .state import differentiate
from .table import MAKERS, makes

USUAL = ("AddV2", "Mul", "Sub", "Maximum", "Tanh", "MatMul", "ConcatV2", "GatherV2", "SelectV2")
NESTS = ("StatelessWhile", "StatelessIf", "StatelessCase", "scan", "PartitionedCall")
UNFIT = {"gradient", "assign", "Assert", "network", "updates", "cut"}  # These stay outside a body.


def grow(b: Builder, x: Value) -> Value:
    """Something that depends on x. Not every maker heeds `next_pick`."""
    others = sorted(name for name in MAKERS.keys() - UNFIT if "Apply" not in name)
    expansion = b.scopes[0].expansion
    for _ in range(b.between(1, 3)):
        op = b.choice(NESTS if b.chance(0.12) else USUAL if b.chance(0.6) else others)
        with suppress(Rejected):
            b.next_pick = x
            MAKERS[op].make(b, op)
            before = expansion.leading_to([b.values[-1].name], expansion.needs)
            need(any(x.name in expansion.needs[name] for name in before))
            x = b.values[-1]
    return x


def with_state(b: Builder, op: str, x: Value) -> Value:
    """An op has a twin for bodies with state, such as a variable that they read."""
    if op.startswith(("Stateless", "Partitioned")):
        return x
    return b.emit(f"{x} * {b.variable(x.dtype, ())}")


def closed(b: Builder, y: Value, state: Value) -> Value:
    """A value like the state, from y."""
    y = b.cast(y, state.dtype)
    if y.shape == state.shape:
        return y
    if b.broadcast(state.shape, y.shape) != state.shape:
        y = b.emit(f"tf.reduce_sum({y})")
    return b.raw(b.choice(("AddV2", "Maximum")), x=state, y=y)


def body(b: Builder, parameters: Sequence[Value], results: Sequence[Value]) -> str:
    text = f"BODY({' '.join(map(repr, parameters))}: {' '.join(map(repr, results))})"
    statements = b.scopes[0].expansion.expand(text)[0]  # Older ones may have become part of it.
    need("tape" not in statements and "update(" not in statements)
    return text


def finish(b: Builder, text: str, x: Value) -> None:
    y = b.emit(text)
    if y.dtype.is_floating and x.dtype.is_floating and b.chance(0.5):
        with suppress(Rejected):
            differentiate(b, y, [x])


@makes("StatelessWhile", 0.65)
@makes("While", 0.2)
def loop(b: Builder, op: str) -> None:
    states = list(dict.fromkeys(b.pick(NUMBERS) for _ in range(b.between(1, 2))))
    counter = b.source(tf.int32, (), lambda *_: [0], CONSTANT)
    results, is_loose = [], False
    for state in states:
        x = b.choice(states)
        if b.chance(0.3):
            x = b.raw("AddV2", x=x, y=b.cast(counter, x.dtype))
        y = grow(b, with_state(b, op, x))
        may_change = y.rank == state.rank and max(b.count(y.shape)) <= 2 * max(b.count(state.shape))
        if may_change and y.shape != state.shape and b.flag():
            is_loose, y = True, b.cast(y, state.dtype)
        else:
            y = closed(b, y, state)
        results.append(y)
    steps = b.size(b.dim_within(0, b.fixed(3)))
    step = body(b, [counter, *states], results)
    finish(b, f"repeat({steps}, {step}, {states}, {is_loose or b.chance(0.3)})", states[0])


@makes("scan", 0.4)
def scan(b: Builder, _: str) -> None:
    """It reads one list and writes another. With a matrix, it is an RNN."""
    state = b.pick(FLOATS, most=4)
    rows = b.shaped(state.dtype, (b.dim_within(1, b.fixed(4)), *state.shape))
    row = x = b.emit(f"{rows}[0]")
    if state.rank == 2 and b.flag():
        x = b.raw("MatMul", a=row, b=b.shaped(state.dtype, state.shape[1:] * 2))
    y = closed(b, grow(b, b.raw(b.choice(("AddV2", "Mul")), x=state, y=x)), state)
    finish(b, f"scan({body(b, [state, row], [y])}, {rows}, {state})", b.choice((rows, state)))


@makes("PartitionedCall StatefulPartitionedCall", 0.3)
def call(b: Builder, op: str) -> None:
    x = b.pick(NUMBERS)
    finish(b, f"call({body(b, [x], [grow(b, with_state(b, op, x))])}, {x})", x)


@makes("recompute_grad", 0.1)
def recompute_grad(b: Builder, _: str) -> None:
    x = b.pick(FLOATS)
    finish(b, f"tf.recompute_grad({body(b, [x], [grow(b, x)])})({x})", x)


@makes("StatelessIf StatelessCase", 0.5)
@makes("If Case", 0.15)
def branch(b: Builder, op: str) -> None:
    x = b.pick(NUMBERS)
    first = grow(b, with_state(b, op, x))
    others = [x if b.chance(0.2) else grow(b, x) for _ in range(1 + ("Case" in op))]
    if len(others) == 1 and others[0].rank == first.rank:  # A Case may trace to a wrong shape.
        others = [b.cast(others[0], first.dtype)]
    else:
        others = [closed(b, y, first) for y in others]
    arms = [f"lambda: {body(b, [x], [y])}({x})" for y in b.shuffled([first, *others])]
    index = b.size(b.dim_within(0, b.fixed(len(arms))))
    if b.chance(0.3):
        index = b.emit(f"tf.reduce_sum(tf.cast({b.pick(NUMBERS)} > 0, tf.int32)) % {len(arms)}")
    index = f"tf.convert_to_tensor({index})"
    if len(arms) == 2:
        finish(b, f"tf.cond({index} > 0, {', '.join(arms)})", x)
    else:
        finish(b, f"tf.switch_case({index}, [{', '.join(arms)}])", x)
