"""Cuts a failing program down, for as long as it fails in the same way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import tensorflow as tf

from .program import ARGUMENT, NAME, REFUSALS, Data, Program, Scope, Source, array_of

Values = dict[str, list[np.ndarray]]  # By name, for each call.


def evaluate(program: Program) -> Values:
    """The tensors that every call computes before any failure."""
    values: Values = {}
    for call in range(program.calls):
        scope = Scope()
        results = {source.name: scope.define(source, call) for source in program.sources}
        for statement in program.statements:
            try:
                results[statement.name] = scope.run(statement)
            except (*REFUSALS, SyntaxError):
                break
        for name, result in results.items():
            if isinstance(result, tf.Tensor):
                values.setdefault(name, []).append(array_of(result))
    return {name: arrays for name, arrays in values.items() if len(arrays) == program.calls}


def renamed(program: Program, old: str, new: str) -> Program:
    def rename(text: str) -> str:
        return NAME.sub(lambda match: new if match[0] == old else match[0], text)

    statements = tuple(replace(s, text=rename(s.text)) for s in program.statements)
    return replace(program, statements=statements, outputs=tuple(map(rename, program.outputs)))


def fewer_calls(program: Program) -> Iterator[Program]:
    for call in range(program.calls if program.calls > 1 else 0):
        yield program.with_calls(i for i in range(program.calls) if i != call)


def fewer_results(program: Program) -> Iterator[Program]:
    outputs, statements = program.outputs, program.statements
    if any(s.is_effect for s in statements):
        yield replace(program, statements=tuple(replace(s, is_effect=False) for s in statements))
    if len(outputs) > 2:
        yield from (replace(program, outputs=(name,)) for name in outputs)
    for i in range(len(outputs)):
        yield replace(program, outputs=outputs[:i] + outputs[i + 1 :])
    read = {*outputs, *(name for s in statements for name in s.reads)}
    for effect in (s for s in statements if s.is_effect and s.name not in read):
        yield replace(program, statements=tuple(s for s in statements if s is not effect))


def fewer_scopes(program: Program) -> Iterator[Program]:
    for scopes in sorted({s.scopes for s in program.statements} - {()}):
        bare = (replace(s, scopes=()) if s.scopes == scopes else s for s in program.statements)
        yield replace(program, statements=tuple(bare))
    if program.options:
        yield replace(program, options={})


def earlier_results(program: Program) -> Iterator[Program]:
    values = evaluate(program)
    for statement in program.statements:
        if statement.name in values:
            yield replace(program, outputs=(statement.name,))


def fewer_statements(program: Program) -> Iterator[Program]:
    """A statement gives way to an argument with its value, or to one of its operands."""
    values = evaluate(program)
    name = f"{ARGUMENT}{1 + max((int(s.name[1:]) for s in program.sources), default=0)}"
    for statement in reversed(program.statements):
        arrays = values.get(statement.name)
        if not arrays or statement.is_effect:
            continue
        if program.outputs != (statement.name,):
            data = tuple(Data(array.shape, array.reshape(-1)) for array in arrays)
            dims = list(zip(*(array.shape for array in arrays), strict=False))
            fixed = tuple(dim[0] if len(set(dim)) == 1 else None for dim in dims)
            for declared in dict.fromkeys([fixed, (None,) * len(dims)]):
                sources = (*program.sources, Source(name, data, declared))
                yield renamed(replace(program, sources=sources), statement.name, name)
        for operand in dict.fromkeys(statement.reads):
            if operand in values and values[operand][0].dtype == arrays[0].dtype:
                yield renamed(program, statement.name, operand)


def resized(program: Program, old: int, new: int) -> Program:
    def swap(shape: tuple[int | None, ...]) -> tuple:
        return tuple(new if size == old else size for size in shape)

    sources = tuple(
        Source(
            s.name,
            tuple(Data(swap(d.shape), d.pattern) for d in s.data),
            s.declared and swap(s.declared),
        )
        for s in program.sources
    )
    literal = re.compile(rf"(?<![\w.-]){old}(?![\w.])")
    statements = tuple(replace(s, text=literal.sub(str(new), s.text)) for s in program.statements)
    return replace(program, sources=sources, statements=statements)


def smaller_sizes(program: Program) -> Iterator[Program]:
    sizes = {size for source in program.sources for data in source.data for size in data.shape}
    for old in sorted(sizes, reverse=True):
        yield from (resized(program, old, new) for new in (2, 3, 17, 65) if new < old > 4)


def plainer_sources(program: Program) -> Iterator[Program]:
    def with_source(i: int, source: Source) -> Program:
        return replace(program, sources=(*program.sources[:i], source, *program.sources[i + 1 :]))

    for i, source in enumerate(program.sources):
        shapes = {data.shape for data in source.data}
        if source.kind == ARGUMENT and len(shapes) == 1 and source.declared not in shapes:
            yield with_source(i, replace(source, declared=shapes.pop()))
        pattern = source.data[0].pattern
        if max(data.pattern.size for data in source.data) > 7:
            specials = pattern[~(abs(pattern.astype(np.float64)) < 50)][:7]
            for short in (np.arange(7).astype(pattern.dtype), pattern[:7], specials):
                if short.size:
                    data = tuple(Data(d.shape, short) for d in source.data)
                    yield with_source(i, replace(source, data=data))


STEPS = (
    fewer_calls,
    fewer_results,
    fewer_scopes,
    earlier_results,
    fewer_statements,
    smaller_sizes,
    plainer_sources,
)


def shrink(program: Program, fails: Callable[[Program], bool], most_tries: int = 300) -> Program:
    seen = {program.script()}
    is_smaller = True
    while is_smaller:
        is_smaller = False
        for step in STEPS:
            candidates = step(program)
            while len(seen) <= most_tries and (candidate := next(candidates, None)):
                candidate = candidate.pruned()
                text = candidate.script()
                is_new = text not in seen
                seen.add(text)
                if is_new and fails(candidate):
                    program, candidates, is_smaller = candidate, step(candidate), True
    return program
