"""A program is Python source and its data, so what is printed is what ran."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

PRELUDE = """\
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
from numpy import inf, nan
from spotweld import ops

raw = tf.raw_ops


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


def gradient(tape, y, x, dy):
    if not tape:
        return tf.convert_to_tensor(tf.gradients(y, x, dy, unconnected_gradients="zero")[0])
    return tf.convert_to_tensor(tape.gradient(y, x, dy, unconnected_gradients="zero"))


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
"""

# The first letter of a source's name tells its kind. Statements are named v0, v1 and so on.
ARGUMENT, CONSTANT, VARIABLE = "x", "c", "w"
NAME = re.compile(r"\b[xcwv]\d+\b")

# BODY(x0 v1: v5 v6) is the function from the first values to the second: the statements between
# them, once more. So a program stays one flat list, and what shrinks it shrinks its bodies too.
BODY = re.compile(r"BODY\(([\w ]+):([\w ]+)\)")


def array_of(tensor: tf.Tensor) -> np.ndarray:
    return np.asarray(tensor.numpy())  # NumPy alone cannot read a bfloat16 scalar.


def prelude() -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(PRELUDE, names)
    return names


@dataclass(frozen=True, eq=False)
class Data:
    """A tensor that repeats a pattern, so that even a large one is short to print."""

    shape: tuple[int, ...]
    pattern: np.ndarray

    def array(self) -> np.ndarray:
        return np.resize(self.pattern, self.shape)

    def text(self) -> str:
        dtype = tf.as_dtype(self.pattern.dtype)
        pattern = self.pattern[: int(np.prod(self.shape))]
        items = pattern.astype(np.float64).tolist() if dtype.is_floating else pattern.tolist()
        return f"data(tf.{dtype.name}, {list(self.shape)}, {items})"


@dataclass(frozen=True)
class Source:
    name: str
    data: tuple[Data, ...]  # For each call. A constant or a variable repeats one.
    declared: tuple[int | None, ...] | None = None  # The shape in an argument's signature.

    @property
    def kind(self) -> str:
        return self.name[0]

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.data[0].pattern.dtype)


@dataclass(frozen=True)
class Statement:
    name: str
    text: str
    is_effect: bool = False  # It stays although nothing reads it.

    @property
    def reads(self) -> list[str]:
        return NAME.findall(self.text)


class Expansion:
    """Statements with a lambda for each BODY, and the names that each then needs from outside."""

    def __init__(self, statements: Iterable[Statement] = ()) -> None:
        self.texts: dict[str, str] = {}
        self.needs: dict[str, set[str]] = {}
        for statement in statements:
            self.add(statement)

    def add(self, statement: Statement) -> None:
        self.texts[statement.name], self.needs[statement.name] = self.expand(statement.text)

    def expand(self, text: str) -> tuple[str, set[str]]:
        needs = set(NAME.findall(BODY.sub("", text)))

        def function(match: re.Match[str]) -> str:
            parameters, results = match[1].split(), match[2].split()
            changed = set(parameters)
            for name, own in self.needs.items():
                if changed & own:
                    changed.add(name)
            inside = self.leading_to(results, changed.difference(parameters))
            needs.update(set(results).union(*(self.needs[name] for name in inside)) - changed)
            lines = [f"{name} := {self.texts[name]}" for name in inside]
            return f"(lambda {', '.join(parameters)}: [{', '.join([*lines, listed(results)])}][-1])"

        return BODY.sub(function, text), needs

    def leading_to(self, results: Iterable[str], among: Container[str]) -> list[str]:
        needed = set(results)
        for name in reversed(self.needs):
            if name in needed and name in among:
                needed |= self.needs[name]
        return [name for name in self.needs if name in needed and name in among]


def listed(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"


@dataclass(frozen=True)
class Program:
    sources: tuple[Source, ...]
    statements: tuple[Statement, ...]
    outputs: tuple[str, ...]
    calls: int

    def of_kind(self, kind: str) -> list[Source]:
        return [source for source in self.sources if source.kind == kind]

    def pruned(self) -> Program:
        needed, kept = set(self.outputs), []
        for statement in reversed(self.statements):
            if statement.is_effect or statement.name in needed:
                kept.append(statement)
                needed.update(statement.reads)
        sources = tuple(source for source in self.sources if source.name in needed)
        return replace(self, sources=sources, statements=tuple(reversed(kept)))

    def with_calls(self, calls: Iterable[int]) -> Program:
        calls = list(calls)
        sources = (replace(s, data=tuple(s.data[i] for i in calls)) for s in self.sources)
        return replace(self, sources=tuple(sources), calls=len(calls))

    def definition(self) -> str:
        """Defines `fn`, which needs the constants and variables."""
        whole = Expansion(self.statements)
        roots = [*self.outputs, *(s.name for s in self.statements if s.is_effect)]
        body = [f"{name} = {whole.texts[name]}" for name in whole.leading_to(roots, whole.texts)]
        if any("tape" in line for line in body):
            watched = [s.name for s in self.sources if s.kind != VARIABLE and s.dtype.is_floating]
            # Under a tape that persists, tracing differentiates every loop, which is slow.
            is_symbolic = any("lambda" in line for line in body)
            body = [f"    {line}" for line in body]
            body.insert(0, f"with recording({listed(watched)}, {is_symbolic}) as tape:")
        constants = [s.name for s in self.of_kind(CONSTANT)]
        head = [f"{name} = tf.constant(constants[{name!r}])" for name in constants]
        lines = [*head, *body, f"return [{', '.join(self.outputs)}]"]
        parameters = ", ".join(s.name for s in self.of_kind(ARGUMENT))
        return f"def fn({parameters}):\n" + "".join(f"    {line}\n" for line in lines)

    def signature(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(s.declared, s.dtype) for s in self.of_kind(ARGUMENT)]

    def arguments(self, call: int) -> list[tf.Tensor]:
        return [tf.constant(s.data[call].array()) for s in self.of_kind(ARGUMENT)]

    def load(self) -> tuple[Callable[..., Any], dict[str, tf.Variable]]:
        """The function, ready to trace, and fresh variables for it."""
        variables = {s.name: tf.Variable(s.data[0].array()) for s in self.of_kind(VARIABLE)}
        constants = {s.name: s.data[0].array() for s in self.of_kind(CONSTANT)}
        names = {**prelude(), **variables, "constants": constants}
        exec(self.definition(), names)
        return tf.function(names["fn"], self.signature(), autograph=False), variables

    def script(self, options: dict[str, Any]) -> str:
        """A script that prints the results of eager TensorFlow and of Spotweld."""
        arguments, variables = self.of_kind(ARGUMENT), self.of_kind(VARIABLE)
        specs = (f"tf.TensorSpec({s.declared}, tf.{s.dtype.name})" for s in arguments)
        constants = (f"{s.name!r}: {s.data[0].text()}.numpy()" for s in self.of_kind(CONSTANT))
        shown = ", ".join(s.name for s in variables)
        return "\n".join(
            [
                "import spotweld\n" + PRELUDE + "\n",
                self.definition() + "\n",
                f"constants = {{{', '.join(constants)}}}",
                *(
                    f"{s.name} = tf.Variable(first_{s.name} := {s.data[0].text()})"
                    for s in variables
                ),
                "calls = [",
                *(
                    f"    [{', '.join(s.data[call].text() for s in arguments)}],"
                    for call in range(self.calls)
                ),
                "]",
                f"traced = tf.function(fn, [{', '.join(specs)}], autograph=False)",
                f"spotweld.enable(**{options})",
                "for arguments in calls:",
                "    for label, run in [('eager', fn), ('spotweld', traced)]:",
                *(f"        {s.name}.assign(first_{s.name})" for s in variables),
                "        try:",
                f"            print(label, run(*arguments), {shown})",
                "        except tf.errors.OpError as error:",
                "            print(label, repr(error))",
                "",
            ]
        )


def program_of(*lines: str, declares: bool = True, **arrays: np.ndarray) -> Program:
    """A program of one call, for tests. It returns each line's value, unless another reads it."""
    sources = tuple(
        Source(name, (Data(x.shape, x.reshape(-1)),), x.shape if declares else (None,) * x.ndim)
        for name, x in arrays.items()
    )
    statements = tuple(Statement(f"v{i}", line, ".handle" in line) for i, line in enumerate(lines))
    read = {name for statement in statements for name in statement.reads}
    outputs = tuple(s.name for s in statements if s.name not in read and not s.is_effect)
    return Program(sources, statements, outputs, 1)


class Scope:
    """Runs statements eagerly, one at a time, for one call."""

    def __init__(self) -> None:
        self.tape = tf.GradientTape(persistent=True)
        self.names = {**prelude(), "tape": self.tape}
        self.expansion = Expansion()

    def define(self, source: Source, call: int) -> Any:
        array = source.data[call].array()
        value = tf.Variable(array) if source.kind == VARIABLE else tf.constant(array)
        if source.dtype.is_floating:
            with self.tape:
                self.tape.watch(value)
        self.names[source.name] = value
        return value

    def run(self, statement: Statement) -> Any:
        self.expansion.add(statement)
        with self.tape:
            self.names[statement.name] = eval(self.expansion.texts[statement.name], self.names)
        return self.names[statement.name]
