"""A program is Python source and its data, so what is printed is what ran."""

from __future__ import annotations

import inspect
import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from . import prelude

# How TensorFlow turns a statement down.
REFUSALS = tf.errors.OpError, ValueError, TypeError, LookupError, NotImplementedError

# The first letter of a source's name tells its kind. Statements are named v0, v1 and so on.
ARGUMENT, CONSTANT, VARIABLE = "x", "c", "w"
NAME = re.compile(r"\b[xcwv]\d+\b")

# BODY(x0 v1: v5 v6) is the function from the first values to the second: the statements between
# them, once more. So a program stays one flat list, and what shrinks it shrinks its bodies too.
BODY = re.compile(r"BODY\(([\w ]+):([\w ]+)\)")
FLOW = re.compile(r"\b(repeat|scan|call|cond|switch_case)\(")


def tensor_of(array: np.ndarray) -> tf.Tensor:
    """As `tf.constant` in eager mode, without the layers around it."""
    return EagerTensor(array, "")


def array_of(tensor: tf.Tensor) -> np.ndarray:
    return np.asarray(tensor.numpy())  # NumPy alone cannot read a bfloat16 scalar.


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
    data: tuple[Data, ...]  # For each call. A constant repeats one, as a variable may.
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
    scopes: tuple[str, ...] = ()  # Spotweld's. Neighbours that have the same ones share their use.

    @property
    def reads(self) -> list[str]:
        return NAME.findall(self.text)


class Expansion:
    """Statements with a lambda for each BODY, and the names that each then needs from outside."""

    def __init__(self, statements: Iterable[Statement] = ()) -> None:
        self.texts: dict[str, str] = {}
        self.needs: dict[str, set[str]] = {}
        self.scopes: dict[str, tuple[str, ...]] = {}
        for statement in statements:
            self.add(statement)

    def add(self, statement: Statement) -> None:
        self.texts[statement.name], self.needs[statement.name] = self.expand(statement.text)
        self.scopes[statement.name] = statement.scopes

    def in_body(self, name: str) -> str:
        text, scopes = self.texts[name], self.scopes[name]
        return f"{name} := within({scopes}, lambda: {text})" if scopes else f"{name} := {text}"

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
            lines = map(self.in_body, inside)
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
    options: dict[str, Any] = field(default_factory=dict)  # Those that bear on its results.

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

    def definition(self, gives_effects: bool = False) -> str:
        """Defines `fn`, which needs the constants and variables."""
        whole = Expansion(self.statements)
        effects = [s.name for s in self.statements if s.is_effect]
        roots = [*self.outputs, *effects]
        body = []
        for scopes, run in itertools.groupby(
            whole.leading_to(roots, whole.texts), whole.scopes.get
        ):
            if scopes:
                body.append(f"with {', '.join(f'spotweld.{scope}()' for scope in scopes)}:")
            body += [f"{'    ' * bool(scopes)}{name} = {whole.texts[name]}" for name in run]
        if any("tape" in line for line in body):
            watched = [s.name for s in self.sources if s.kind != VARIABLE and s.dtype.is_floating]
            # Under a tape that persists, tracing differentiates every loop, which is slow.
            is_symbolic = any(map(FLOW.search, body))
            body = [f"    {line}" for line in body]
            body.insert(0, f"with recording({listed(watched)}, {is_symbolic}) as tape:")
        constants = [s.name for s in self.of_kind(CONSTANT)]
        head = [f"{name} = tf.constant(constants[{name!r}])" for name in constants]
        lines = [
            *head,
            *body,
            f"return {listed(self.outputs)}" + f", {listed(effects)}" * gives_effects,
        ]
        parameters = ", ".join(s.name for s in self.of_kind(ARGUMENT))
        return f"def fn({parameters}):\n" + "".join(f"    {line}\n" for line in lines)

    def signature(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(s.declared, s.dtype) for s in self.of_kind(ARGUMENT)]

    def tensors(self, kind: str) -> list[list[tf.Tensor]]:
        """Those of the arguments or the variables, for each call."""
        tensor = cache(lambda data: tf.constant(data.array()))
        return [[tensor(s.data[call]) for s in self.of_kind(kind)] for call in range(self.calls)]

    def suits_session(self) -> bool:
        """A session orders no effects. So each must be an optimizer's, on variables of its own."""
        effects = [s for s in self.statements if s.is_effect]
        uses = Counter(name for s in self.statements for name in s.reads)
        # A loop with a ref would stay in TensorFlow, and a tape does not see refs.
        is_plain = not any(FLOW.search(s.text) or "tape" in s.text for s in self.statements)
        return (
            bool(effects)
            and is_plain
            and all(
                re.match(r"update\('(?!Keras|AdamWith)", s.text)
                and all(uses[name] == 1 for name in s.reads if name[0] == VARIABLE)
                for s in effects
            )
        )

    def load(self, variables: Iterable[Any], gives_effects: bool = False) -> Callable[..., Any]:
        """The Python function, on those variables."""
        names = {s.name: v for s, v in zip(self.of_kind(VARIABLE), variables, strict=True)}
        constants = {s.name: s.data[0].array() for s in self.of_kind(CONSTANT)}
        names |= {**vars(prelude), "constants": constants}
        exec(self.definition(gives_effects), names)
        return names["fn"]

    def script(self, setup: str = "spotweld.enable(min_nodes=1, strict=True)") -> str:
        """A script that prints the results of eager TensorFlow and of `traced`, after the setup."""
        arguments, variables = self.of_kind(ARGUMENT), self.of_kind(VARIABLE)
        specs = (f"tf.TensorSpec({s.declared}, tf.{s.dtype.name})" for s in arguments)
        constants = (f"{s.name!r}: {s.data[0].text()}.numpy()" for s in self.of_kind(CONSTANT))

        def given(sources: list[Source], call: int) -> str:
            return listed(s.data[call].text() for s in sources)

        return "\n".join(
            [
                inspect.getsource(prelude) + "\n",
                self.definition() + "\n",
                f"constants = {{{', '.join(constants)}}}",
                "calls = [",
                *(
                    f"    ({given(arguments, i)}, {given(variables, i)}),"
                    for i in range(self.calls)
                ),
                "]",
                "variables = list(map(tf.Variable, calls[0][1]))",
                f"{listed(s.name for s in variables)} = variables",
                f"signature = {listed(specs)}",
                "traced = tf.function(fn, signature, autograph=False)",
                setup,
                "for arguments, values in calls:",
                "    for label, run in [('eager', fn), ('spotweld', traced)]:",
                "        for variable, value in zip(variables, values):",
                "            variable.assign(value)",
                "        try:",
                "            print(label, run(*arguments), *variables)",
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
        self.names = {**vars(prelude), "tape": self.tape}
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
