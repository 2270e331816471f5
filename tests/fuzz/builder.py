"""Grows a program. Each statement runs at once for every call, so TensorFlow itself says whether it
is valid and what shapes it has."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from .program import ARGUMENT, CONSTANT, REFUSALS, VARIABLE, Data, Program, Scope, Source, Statement

FLOATS = (tf.float32, tf.float64, tf.float16, tf.bfloat16)
INDICES = (tf.int32, tf.int64)
INTEGERS = (*INDICES, tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32, tf.uint64)
NUMBERS = FLOATS + INTEGERS
BOOLS = (tf.bool,)
ANY = NUMBERS + BOOLS

SMALL = (1, 2, 2, 3, 3, 4, 5, 6, 7)
AROUND_VECTORS = (8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65)
LARGE = (96, 127, 128, 129, 200, 256, 257, 385, 1003, 4099)
LONGEST_PATTERN = 509  # A prime, so that no stride is a multiple of it.
HIGHEST_RANK = 5

Dim = tuple[int, ...]  # A size in each call.
Shape = tuple[Dim, ...]
Fill = Callable[[int, int], Any]  # Given a call and a count, that many elements.


class Rejected(Exception):
    """The attempt at a statement came to nothing."""


def need(condition: object) -> None:
    if not condition:
        raise Rejected


def specials_of(dtype: tf.DType) -> list[Any]:
    if dtype.is_bool:
        return [False, True]
    if dtype.is_integer:
        return [dtype.min, dtype.max, dtype.min + 1, dtype.max - 1, dtype.max // 3, 0]
    largest = float(dtype.max)
    sizes = np.inf, 0.0, 1.0, 100.0, largest
    return [np.nan, *sizes, *(-size for size in sizes), largest**0.6, largest**-0.6]


@dataclass(eq=False)
class Value:
    name: str
    dtype: tf.DType
    shape: Shape
    uses: int = 0

    def __repr__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)


class Code(str):
    """Source text, as opposed to a string in it."""

    def __repr__(self) -> str:
        return str(self)


class Builder:
    def __init__(self, seed: int, is_mixed: bool = False) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.calls = self.choice((1, 2, 2, 3))
        self.is_large = self.chance(0.2)
        self.most_elements = 150_000 if self.is_large else 6000
        self.has_empties = self.chance(0.12)
        self.has_specials = self.chance(0.35)
        # Then even sums are exact, and ties are common; but nothing is left to round.
        self.is_dyadic = self.chance(0.2 if is_mixed else 0.6)
        self.hides = self.choice((0, 0, 0.3, 1))  # The share of fixed sizes that stay undeclared.
        # Unlike a dimension, a size that is a value has no known range, and not even a sign.
        self.gives_sizes = random.Random(f"sizes {seed}").random() < 0.25
        self.given_sizes: dict[Dim, Value] = {}
        usual = tf.float32 if is_mixed else self.choice((tf.float32,) * 4 + FLOATS)
        self.dtypes = [usual, self.choice(ANY)]
        self.dims = [self.new_dim() for _ in range(self.random.randint(2, 4))]
        self.scopes = [Scope() for _ in range(self.calls)]
        self.sources: list[Source] = []
        self.statements: list[Statement] = []
        self.values: list[Value] = []  # Those that later statements may pick.
        self.known: dict[str, Value] = {}
        self.variables: list[Value] = []
        self.next_pick: Value | None = None  # What `pick` gives next, if its rank suits.
        self.touchy: set[str] = set()  # Values in which one bad element makes some op fail.
        self.marks: tuple[str, ...] = ()  # Spotweld's scopes around the next statement.

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choice(self, items: Sequence[Any]) -> Any:
        need(items)
        return self.random.choice(items)

    def flag(self) -> bool:
        return self.chance(0.5)

    def between(self, low: int, high: int) -> int:
        need(low <= high)
        return self.random.randint(low, high)

    def subset(self, items: Sequence[Any], share: float = 0.5) -> list[Any]:
        return [item for item in items if self.chance(share)]

    def shuffled(self, items: Sequence[Any]) -> list[Any]:
        return self.random.sample(list(items), len(items))

    def dtype(self, allowed: Sequence[tf.DType]) -> tf.DType:
        usual = [dtype for dtype in self.dtypes if dtype in allowed]
        if usual and self.chance(0.85):
            return usual[0] if self.chance(0.7) else usual[-1]
        return self.choice(allowed)

    # Sizes.

    def fixed(self, size: int) -> Dim:
        return (size,) * self.calls

    def new_dim(self) -> Dim:
        def size() -> int:
            if self.has_empties and self.chance(0.25):
                return 0
            if self.is_large and self.chance(0.5):
                return self.choice(LARGE)
            return self.choice(SMALL if self.flag() else AROUND_VECTORS)

        return self.fixed(size()) if self.flag() else tuple(size() for _ in range(self.calls))

    def dim(self) -> Dim:
        return self.choice(self.dims) if self.chance(0.8) else self.fixed(self.choice(SMALL))

    def dim_within(self, low: Dim | int, high: Dim) -> Dim:
        """A size in those limits, both included: the same for all calls, or not."""
        low = self.fixed(low) if isinstance(low, int) else low
        if max(low) <= min(high) and self.chance(0.75):
            return self.fixed(self.between(max(low), min(high)))
        return tuple(self.between(a, b) for a, b in zip(low, high, strict=True))

    def count(self, shape: Sequence[Dim]) -> Dim:
        return tuple(math.prod(dim[call] for dim in shape) for call in range(self.calls))

    def fits(self, shape: Sequence[Dim]) -> bool:
        return len(shape) <= HIGHEST_RANK and max(self.count(shape)) <= self.most_elements

    def new_shape(self, ranks: Sequence[int]) -> Shape:
        rank = self.random.choices(ranks, [(1, 3, 8, 5, 2, 1)[r] for r in ranks])[0]
        shape = [self.dim() for _ in range(rank)]
        while not self.fits(shape):
            shape[self.between(0, rank - 1)] = self.fixed(self.choice(SMALL))
        return tuple(shape)

    def size(self, dim: Dim, dtype: tf.DType = tf.int32) -> Any:
        """An expression for it: a literal, a dimension of some value, or a new argument."""
        holders = [(v, i) for v in self.values for i, d in enumerate(v.shape) if d == dim]
        is_fixed = len(set(dim)) == 1
        if holders and self.chance(0.2 if is_fixed else 0.9):
            value, axis = self.choice(holders)
            return Code(f"tf.shape({value}, {dtype!r})[{axis}]")
        if is_fixed and self.chance(0.95):
            return dim[0] if dtype == tf.int32 else Code(f"tf.constant({dim[0]}, {dtype!r})")
        scalar = self.size_argument(dim, dtype)
        if self.chance(0.15):  # Only a segment can find a size that has been a float.
            return Code(f"tf.cast(tf.cast({scalar}, tf.float32) * 1.0, {dtype!r})")
        return scalar

    def size_argument(self, dim: Dim, dtype: tf.DType = tf.int32) -> Value:
        scalar = self.source(dtype, (), lambda call, _: [dim[call]], ARGUMENT)
        self.touchy.add(scalar.name)
        return scalar

    def with_given_sizes(self, x: Value) -> Value:
        """The same tensor, whose shape the engine knows only from the values of arguments."""
        for dim in x.shape:
            if dim not in self.given_sizes or self.chance(0.1):
                self.given_sizes[dim] = self.size_argument(dim)
        sizes: list[Any] = [self.given_sizes[dim] for dim in x.shape]
        if min(self.count(x.shape)) and self.chance(0.2):
            sizes[self.axis(x)] = -1
        return self.raw("Reshape", tensor=x, shape=sizes)

    def sizes(self, dims: Sequence[Dim], dtype: tf.DType = tf.int32) -> Any:
        if not dims:
            return Code(f"tf.constant([], {dtype!r})")
        if self.chance(0.05):
            shape = (self.fixed(len(dims)),)
            return self.source(dtype, shape, lambda call, _: [d[call] for d in dims], ARGUMENT)
        return [self.size(dim, dtype) for dim in dims]

    def axis(self, x: Value) -> int:
        return self.between(0, x.rank - 1)

    def spelled(self, axis: int, rank: int) -> int:
        return axis - rank if self.chance(0.3) else axis

    # Data.

    def elements(self, dtype: tf.DType, count: int) -> np.ndarray:
        numpy_type = dtype.as_numpy_dtype
        if dtype.is_bool:
            return self.numbers.random(count) < self.choice((0.05, 0.5, 0.5, 0.95))
        if dtype.is_integer:
            items = self.numbers.integers(-9 * (dtype.min < 0), 10, count).astype(numpy_type)
        else:
            items = self.numbers.standard_normal(count) * self.choice((0.5, 1, 1, 4))
            # With a few bits more than a narrow type has, many values lie halfway between two.
            steps = 4 if self.is_dyadic else self.choice((2**9, 2**12, 2**60, 2**60))
            items = (np.round(items * steps) / steps).astype(numpy_type)
        if self.has_specials and count and self.chance(0.6):
            for _ in range(self.between(1, 1 + count // 16)):
                at = self.choice((0, -1, self.between(0, count - 1)))
                items[at] = self.choice(specials_of(dtype))
        return items

    def source(
        self, dtype: tf.DType, shape: Sequence[Dim], fill: Fill | None = None, kind: str = ""
    ) -> Value:
        """A new argument, constant or variable. Later statements do not pick it."""
        need(self.fits(shape))
        if not kind:
            is_fixed = all(len(set(dim)) == 1 for dim in shape)
            kind = CONSTANT if is_fixed and self.chance(0.2) else ARGUMENT
        data = []
        varies = kind == ARGUMENT or (kind == VARIABLE and self.flag())
        for call in range(self.calls if varies else 1):
            count = min(self.count(shape)[call], LONGEST_PATTERN)
            items = fill(call, count) if fill else self.elements(dtype, count)
            pattern = np.asarray(items).astype(dtype.as_numpy_dtype)
            data.append(Data(tuple(dim[call] for dim in shape), pattern))
        declared = tuple(
            dim[0] if len(set(dim)) == 1 and not self.chance(self.hides) else None for dim in shape
        )
        source = Source(
            f"{kind}{len(self.sources)}",
            tuple(data if varies else data * self.calls),
            None if self.hides == 1 and self.chance(0.05) else declared,
        )
        self.sources.append(source)
        for call, scope in enumerate(self.scopes):
            scope.define(source, call)
        self.known[source.name] = Value(source.name, dtype, tuple(shape))
        return self.known[source.name]

    def variable(self, dtype: tf.DType, shape: Shape, fill: Fill | None = None) -> Value:
        need(all(len(set(dim)) == 1 for dim in shape) and dtype != tf.int32)
        return self.source(dtype, shape, fill, VARIABLE)

    def fresh(self, dtype: tf.DType, shape: Sequence[Dim]) -> Value:
        if dtype.is_floating and all(len(set(dim)) == 1 for dim in shape) and self.chance(0.15):
            self.variables.append(self.variable(dtype, tuple(shape)))
            return self.emit(f"{self.variables[-1]}.read_value()")
        x = self.source(dtype, shape)
        if self.gives_sizes and x.rank and self.chance(0.9):
            return self.with_given_sizes(x)
        self.values.append(x)
        return x

    def scalar(self, dtype: tf.DType, choices: Sequence[float] = ()) -> Value:
        choices = choices or (0, 1, 1, 2, 3, 4, 7, -1, -2, 0.5, 0.1, -0.0)
        item = self.choice([c for c in choices if c >= 0 or not dtype.is_unsigned])
        return self.source(dtype, (), lambda *_: [item], CONSTANT if self.chance(0.8) else ARGUMENT)

    def indices(self, shape: Sequence[Dim], limit: Dim, low: int = 0) -> Value:
        """Positions below the limit: given, or computed from other values."""
        dtype = self.choice(INDICES)
        found = [v for v in self.values if v.shape == tuple(shape) and v.dtype.is_integer]
        if found and min(limit) > 0 and self.flag():
            x = self.cast(self.choice(found), dtype)
            return self.raw("FloorMod", x=x, y=self.size(limit, dtype))

        def fill(call: int, count: int) -> np.ndarray:
            return self.numbers.integers(low, max(limit[call], 1), count)

        positions = self.source(dtype, shape, fill, ARGUMENT if len(set(limit)) > 1 else "")
        self.touchy.add(positions.name)
        return positions

    # Operands.

    def prefer_recent(self, values: Sequence[Value]) -> Value:
        weights = [(i + 1) ** 2 * (1 if v.uses else 4) for i, v in enumerate(values)]
        return self.random.choices(values, weights)[0]

    def cast(self, x: Value, dtype: tf.DType) -> Value:
        return x if x.dtype == dtype else self.raw("Cast", x=x, DstT=dtype)

    def pick(self, dtypes: Sequence[tf.DType] = ANY, least: int = 0, most: int = 5) -> Value:
        """A value of one of those types, with a rank in that range."""
        found = [v for v in self.values if least <= v.rank <= most]
        wish, self.next_pick = self.next_pick, None
        if wish in found:
            return self.cast(wish, wish.dtype if wish.dtype in dtypes else self.dtype(dtypes))
        if found and self.chance(0.93):
            x = self.prefer_recent([v for v in found if v.dtype in dtypes] or found)
            return x if x.dtype in dtypes else self.cast(x, self.dtype(dtypes))
        return self.fresh(self.dtype(dtypes), self.new_shape(range(least, most + 1)))

    def matching(self, dtype: tf.DType, accepts: Callable[[Shape], bool]) -> Value | None:
        """Now and then, a value that exists and has an acceptable shape."""
        found = [v for v in self.values if accepts(v.shape)]
        typed = [v for v in found if v.dtype == dtype]
        if found and self.chance(0.65 if typed else 0.4):
            return self.cast(self.choice(typed if typed and self.chance(0.8) else found), dtype)
        return None

    def shaped(self, dtype: tf.DType, shape: Sequence[Dim]) -> Value:
        return self.matching(dtype, lambda s: s == tuple(shape)) or self.fresh(dtype, shape)

    def like(self, x: Value) -> Value:
        return self.shaped(x.dtype, x.shape)

    def broadcast(self, a: Shape, b: Shape) -> Shape | None:
        try:
            calls = [
                np.broadcast_shapes([d[call] for d in a], [d[call] for d in b])
                for call in range(self.calls)
            ]
        except ValueError:
            return None
        shape = tuple(zip(*calls, strict=True))
        return shape if self.fits(shape) else None

    def narrowed(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one; some of its sizes are 1 in some calls only."""

        def narrow(dim: Dim) -> Dim:
            if self.chance(0.1):
                return tuple(self.choice((1, size)) for size in dim)
            return self.fixed(1) if self.chance(0.25) else dim

        return tuple(map(narrow, shape[self.between(0, len(shape)) if self.chance(0.3) else 0 :]))

    def partner(self, x: Value, dtype: tf.DType | None = None) -> Value:
        """A value that broadcasts with x."""
        dtype = dtype or x.dtype
        if self.chance(0.15):
            return self.scalar(dtype)
        found = self.matching(dtype, lambda s: self.broadcast(x.shape, s) is not None)
        if found and (found is not x or self.chance(0.3)):
            return found
        shape = self.narrowed(x.shape)
        if self.chance(0.1) and self.broadcast(x.shape, wider := (self.dim(), *shape)) is not None:
            shape = wider
        return self.fresh(dtype, shape)

    # Statements.

    @contextmanager
    def within(self, *scopes: str) -> Iterator[None]:
        outer, self.marks = self.marks, (*self.marks, *scopes)
        try:
            yield
        finally:
            self.marks = outer

    def run(self, text: str, is_effect: bool) -> tuple[Statement, list[Any]]:
        statement = Statement(f"v{len(self.statements)}", text, is_effect, self.marks)
        try:
            results = [scope.run(statement) for scope in self.scopes]
        except REFUSALS as error:
            raise Rejected from error
        return statement, results

    def accept(self, statement: Statement) -> None:
        self.statements.append(statement)
        for name in statement.reads:
            if name in self.known:
                self.known[name].uses += 1

    def emit(self, text: str, is_effect: bool = False) -> Value:
        """Adds a statement. If it gives several tensors, some are named, and one is returned."""
        statement, results = self.run(text, is_effect)
        if isinstance(results[0], (list, tuple)):
            need(results[0])
            self.accept(statement)
            parts = self.shuffled(range(len(results[0])))[: self.between(1, 3)]
            return [self.emit(f"{statement.name}[{i}]") for i in parts][-1]
        need(len({result.shape.rank for result in results}) == 1)
        shape = tuple(zip(*(result.shape for result in results), strict=True))
        need(self.fits(shape))
        self.accept(statement)
        self.known[statement.name] = Value(statement.name, results[0].dtype, shape)
        self.values.append(self.known[statement.name])
        return self.values[-1]

    def emit_all(self, text: str) -> list[Value]:
        """Adds a statement that gives a list, and names each tensor."""
        statement, results = self.run(text, False)
        self.accept(statement)
        return [self.emit(f"{statement.name}[{i}]") for i in range(len(results[0]))]

    def effect(self, text: str) -> None:
        self.accept(self.run(text, True)[0])

    def raw(self, op: str, **arguments: Any) -> Value:
        return self.emit(call_text(op, arguments))

    def finish(self) -> Program:
        results = [v for v in self.values if v.name.startswith("v")]
        outputs = [v.name for v in results if not v.uses or self.chance(0.12)]
        if self.values and self.chance(0.05):  # Twice the same, or just an input.
            outputs.append(self.choice(self.values).name)
        parts = tuple(self.sources), tuple(self.statements), tuple(outputs)
        return Program(*parts, self.calls).pruned()


def call_text(op: str, arguments: dict[str, Any]) -> str:
    return f"raw.{op}({keywords(arguments)})"


def keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())
