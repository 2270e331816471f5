"""A program is Python source and its data, so what is printed is what ran."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

PRELUDE = """\
import numpy as np
import tensorflow as tf
from numpy import inf, nan

raw = tf.raw_ops


def data(dtype, shape, pattern):
    return tf.constant(np.resize(np.array(pattern, dtype.as_numpy_dtype), shape))


def gradient(tape, y, x, dy):
    return tf.convert_to_tensor(tape.gradient(y, x, dy, unconnected_gradients="zero"))
"""

# The first letter of a source's name tells its kind. Statements are named v0, v1 and so on.
ARGUMENT, CONSTANT, VARIABLE = "x", "c", "w"
NAME = re.compile(r"\b[xcwv]\d+\b")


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
        body = [f"{s.name} = {s.text}" for s in self.statements]
        if any("tape" in line for line in body):
            watched = [s.name for s in self.sources if s.kind != VARIABLE and s.dtype.is_floating]
            body = [f"    {line}" for line in [f"tape.watch([{', '.join(watched)}])", *body]]
            body.insert(0, "with tf.GradientTape(persistent=True) as tape:")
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

    def define(self, source: Source, call: int) -> Any:
        array = source.data[call].array()
        value = tf.Variable(array) if source.kind == VARIABLE else tf.constant(array)
        if source.dtype.is_floating:
            with self.tape:
                self.tape.watch(value)
        self.names[source.name] = value
        return value

    def run(self, statement: Statement) -> Any:
        with self.tape:
            self.names[statement.name] = eval(statement.text, self.names)
        return self.names[statement.name]
