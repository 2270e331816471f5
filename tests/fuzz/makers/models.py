"""Products of every proportion, and small networks with their training steps. These have the sizes
and the weights that tiles, chains, packing, recomputation and updates in place need."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from ..builder import AROUND_VECTORS, FLOATS, SMALL, Builder, Dim, Rejected, Shape, Value, need
from ..program import ARGUMENT, CONSTANT
from .flow import closed, grow
from .mixtures import attend
from .state import OPTIMIZERS, apply_optimizer, differentiate
from .table import MAKERS, makes

MOST_ELEMENTS, MOST_MULTIPLICATIONS = 150_000, 4_000_000
ONE, LONG, ROUND = (1,), (129, 200, 257, 260, 272, 300, 385, 513), (256, 512, 1024)
ANY_SIZE = (ONE, SMALL, AROUND_VECTORS, LONG, LONG, ROUND, (1025, 2049, 4099))

# Sizes for m, n and k, and how often a is transposed: any; a decoder's step; a weight's gradient.
PROPORTIONS = (
    *[(ANY_SIZE, ANY_SIZE, ANY_SIZE, 0.3)] * 3,
    *[((ONE,), (LONG, ROUND), ANY_SIZE, 0.1)] * 2,
    ((LONG, ROUND, ROUND), (AROUND_VECTORS,), (LONG,), 0.9),
)
NARROW_LAYERS, WIDE_LAYERS = (3, 8, 12, 16, 17, 24, 33), (65, 72, 80)  # Only those update in place.
ACTIVATIONS = ("tf.nn.relu({0})", "tf.tanh({0})", "{0} * tf.sigmoid({0})", "{0} * {0}", "{0} * 0.5")
READERS = ("{0}[::-1]", "{0}[0]", "tf.reduce_max({0})", "tf.reduce_sum({0}, 0)", "tf.cumsum({0})")


def size_among(b: Builder, sizes: Sequence[int], share_fixed: float = 0.5) -> Dim:
    if b.chance(share_fixed):
        return b.fixed(b.choice(sizes))
    return tuple(b.choice(sizes) for _ in range(b.calls))


@dataclass
class Weights:
    """Of one dtype. Those that are variables are kept, each with the value that was read."""

    b: Builder
    dtype: tf.DType
    share_variable: float
    variables: dict[Value, Value] = field(default_factory=dict)

    def new(self, *shape: Dim) -> Value:
        """It is about as much below 1 as its sums would be above."""
        b, scale = self.b, 2.0 ** -(max(self.b.count(shape[:-1])).bit_length() // 2)

        def fill(_: int, count: int) -> np.ndarray:
            return b.elements(self.dtype, count) * (max(scale, 0.25) if b.is_dyadic else scale)

        is_fixed = all(len(set(dim)) == 1 for dim in shape)
        if is_fixed and b.chance(self.share_variable):
            variable = b.variable(self.dtype, shape, fill)
            self.variables[variable] = b.emit(f"{variable}.read_value()")
            return self.variables[variable]
        is_constant = is_fixed and b.chance(0.2)
        return b.source(self.dtype, shape, fill, CONSTANT if is_constant else ARGUMENT)


@makes("product", 0.5)
def product(b: Builder, _: str) -> None:
    b.most_elements = max(b.most_elements, MOST_ELEMENTS)
    *ranges, share_flipped = b.choice(PROPORTIONS)
    while True:
        m, n, k = (size_among(b, b.choice(sizes), 0.7) for sizes in ranges)
        batch: Shape = tuple(size_among(b, SMALL) for _ in range(b.choice((0, 0, 0, 1, 2))))
        is_quick = max(b.count((*batch, m, n, k))) <= MOST_MULTIPLICATIONS
        if is_quick and all(b.fits((*batch, *pair)) for pair in ((m, k), (k, n), (m, n))):
            break
    weights, flips = Weights(b, b.dtype(FLOATS), 0.3), (b.chance(share_flipped), b.chance(0.3))
    x = b.shaped(weights.dtype, (*batch, *((k, m) if flips[0] else (m, k))))
    w = weights.new(*b.narrowed(batch), *((n, k) if flips[1] else (k, n)))
    b.next_pick = b.emit(f"tf.matmul({x}, {w}, {flips[0]}, {flips[1]})")
    if b.flag():
        op = b.choice(("BiasAdd", "Mul", "AddV2", "Relu", "Transpose", "Cast", "Sum"))
        MAKERS[op].make(b, op)


@dataclass
class Network(Weights):
    widths: Sequence[int] = ()

    def width(self) -> Dim:
        return self.b.fixed(self.b.choice(self.widths))

    def finish(self, x: Value) -> Value:
        if self.b.flag():
            x = self.b.raw("BiasAdd", value=x, bias=self.new(x.shape[-1]))
        return self.b.emit(self.b.choice(ACTIVATIONS).format(x))

    def project(self, x: Value, width: Dim | None = None) -> Value:
        return self.b.emit(f"{x} @ {self.new(x.shape[-1], width or self.width())}")

    def dense(self, x: Value) -> Value:
        return self.finish(self.project(x))

    def feed_forward(self, x: Value) -> Value:
        y = self.project(self.dense(x), x.shape[-1])
        return self.b.emit(f"{x} + {y}") if self.b.flag() else y

    def gate(self, x: Value) -> Value:
        width = self.width()
        return self.b.emit(f"{self.finish(self.project(x, width))} * {self.project(x, width)}")

    def norm(self, x: Value) -> Value:
        x = self.b.emit(f"{x} - tf.reduce_mean({x}, -1, keepdims=True)")
        return self.b.emit(f"{x} * tf.math.rsqrt(tf.reduce_mean({x} * {x}, -1, keepdims=True) + 1)")

    def attention(self, x: Value) -> Value:
        need(self.b.fits((*x.shape[:-1], x.shape[-2])))
        depth = self.b.fixed(self.b.choice((2, 4, 8)))
        return attend(self.b, self.project(x, depth), self.project(x, depth), self.project(x))

    def convolution(self, x: Value, op: str = "Conv2D", taps: int = 0) -> Value:
        taps, stride = taps or self.b.between(2, 3), self.b.choice((1, 1, 1, 2)) if not taps else 1
        outputs = self.width() if op == "Conv2D" else self.b.fixed(1)
        w = self.new(self.b.fixed(taps), self.b.fixed(taps), x.shape[-1], outputs)
        window = {"strides": [1, stride, stride, 1], "padding": "SAME"}
        return self.finish(self.b.raw(op, input=x, filter=w, **window))

    def separable(self, x: Value) -> Value:
        return self.convolution(self.convolution(x, "DepthwiseConv2dNative"), taps=1)

    def anything(self, x: Value) -> Value:
        return closed(self.b, grow(self.b, x), x)

    def layers(self, rank: int) -> list[Callable[[Value], Value]]:
        if rank == 4:
            return [self.convolution, self.separable, self.separable, self.norm, self.anything]
        return [self.dense, self.feed_forward, self.gate, self.norm, self.attention, self.anything]

    def step(self, variable: Value, grad: Value) -> None:
        b = self.b
        if b.chance(0.2):
            apply_optimizer(b, b.choice(OPTIMIZERS.split()), grad, variable)
            return
        if b.chance(0.6):
            grad = b.emit(f"{grad} + {self.variables[variable]} * 0.125")
        if b.chance(0.4):
            momentum = b.variable(self.dtype, variable.shape)
            grad = b.emit(f"{momentum}.read_value() * 0.5 + {grad}")
            b.effect(f"{momentum}.assign({grad}, read_value=False)")
        b.effect(f"{variable}.assign_sub({grad} * 0.25, read_value=False)")

    def train(self, y: Value, x: Value) -> None:
        b = self.b
        trained = sorted(b.shuffled(list(self.variables)), key=lambda v: -b.count(v.shape)[0])[:3]
        sources = [self.variables[variable] for variable in trained]
        grads = differentiate(b, y, [*sources, x] if not sources or b.flag() else sources)
        with b.within(*b.subset(["optimizer_scope"], 0.3)):
            for variable, grad in zip(trained, grads if b.chance(0.8) else (), strict=False):
                self.step(variable, grad)


def inputs_for(b: Builder, net: Network) -> Value:
    rank = b.choice((2, 2, 3, 3, 4))
    if rank == 4:
        net.widths = NARROW_LAYERS
        rows = [size_among(b, (1, 2)), *(size_among(b, range(3, 11)) for _ in range(2))]
    else:
        rows = [size_among(b, SMALL)] * (rank - 2)
        many = 400 // math.prod(map(max, rows))
        rows.append(size_among(b, range(many // 3, many) if b.chance(0.3) else range(1, 26)))
    return b.fresh(net.dtype, (*rows, net.width()))


@makes("network", 0.1)
def network(b: Builder, _: str) -> None:
    b.most_elements = max(b.most_elements, MOST_ELEMENTS // 4)
    widths = WIDE_LAYERS if b.flag() else NARROW_LAYERS
    net = Network(b, b.dtype(FLOATS), 0.8, widths=widths)
    x = y = inputs_for(b, net)
    recomputes, trains = b.flag(), b.chance(0.8)
    for _ in range(b.choice((1, 1, 2, 2, 3))):
        scopes = b.subset(["recompute_scope"], 0.7 * (recomputes and trains))
        with b.within(*scopes), suppress(Rejected):
            y = b.choice(net.layers(y.rank))(y)
    if trains:
        net.train(y, x)


@makes("updates", 0.1)
def updates(b: Builder, _: str) -> None:
    """Variables that are large enough to change in place, among readers of their old and new
    values."""
    b.most_elements = max(b.most_elements, MOST_ELEMENTS // 4)
    dtype, side = b.dtype(FLOATS), b.choice(WIDE_LAYERS)
    shape = b.fixed(side * (2 if dtype.size == 2 else 1)), b.fixed(side)
    variables = [b.variable(dtype, shape) for _ in range(b.between(1, 2))]
    olds = [b.emit(f"{variable}.read_value()") for variable in variables]
    for variable, old in zip(variables, olds, strict=True):
        other = b.choice(olds)
        delta = closed(b, grow(b, other), other) if b.chance(0.3) else b.partner(old)
        method = b.choice(("assign", "assign_add", "assign_sub"))
        b.effect(f"{variable}.{method}({old} * 0.5 + {delta}, read_value=False)")
        if b.chance(0.7):
            new = b.emit(f"{variable}.read_value()")
            summary = b.emit(b.choice(READERS).format(new))
            b.emit(f"{summary} - {b.choice(olds)}")
