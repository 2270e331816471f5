"""Random nests of loops, branches and lists, with their gradients, against eager TensorFlow.

    python -m tests.fuzz.flow FIRST_SEED COUNT

The main fuzzer has any arithmetic in shallow nests. Here the nests are deep. The arithmetic is
tame, in float64, and no choice depends on it, so one tight tolerance serves every program.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

import spotweld

from .check import CONTROL_FLOW, watching_ops

WIDTH, LENGTH = 3, 4
SETTINGS = ({"level": 3, "threads": 3}, {"level": 1}, {"isa": "reference", "level": 0})
CALLS = ((2, 3), (1, 0), (5, 4), (2, 1))  # Rows, and the number that counts steps.


class Writer:
    """Writes `fn`. Every value is a matrix of one shape, and every index is in range."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.count = 0

    def name(self, letter: str) -> str:
        self.count += 1
        return f"{letter}{self.count}"

    def line(self, depth: int, text: str) -> None:
        self.lines.append("    " * (depth + 2) + text)

    def expression(self, values: list[str], counters: list[str]) -> str:
        a, b = self.random.choice(values), self.random.choice(values[-3:])
        i, w = self.random.choice(counters), self.random.choice("wu")
        index = counters[-1] if len(counters) > 1 else f"{i} % {LENGTH}"
        return self.random.choice(
            [
                a,
                f"{a} * 0.5 + {b}",
                f"tf.tanh({a} * {b})",
                f"tf.tanh({b} @ {w})",
                f"tf.nn.bias_add(tf.matmul({b}, {w}, transpose_b=True), bias)",
                f"{b} + rows.read({index}) @ {w}",
                f"{a} - rows.read(({i} + 1) % {LENGTH})",
                f"{b} * tf.cast({i}, tf.float64)",
                f"tf.reshape(tf.transpose({a}), tf.shape({b})) + tf.zeros_like({b})",
                f"{a} - tf.reduce_mean({b}, 0)",
            ]
        )

    def block(self, depth: int, values: list[str], counters: list[str]) -> list[str]:
        values = list(values)
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.random() * (1 + depth) ** 1.5
            if depth < 2 and kind < 0.6:
                values += self.loop(depth, values, counters)
            elif depth < 3 and kind < 1.0:
                values += self.branch(depth, values, counters)
            else:
                text = self.expression(values, counters)
                values.append(self.name("v"))
                self.line(depth, f"{values[-1]} = {text}")
        return values

    def pick(self, values: list[str], count: int) -> str:
        return ", ".join([values[-1], *self.random.choices(values, k=count - 1)])

    def loop(self, depth: int, values: list[str], counters: list[str]) -> list[str]:
        body, i, trail = self.name("body"), self.name("i"), self.name("trail")
        states = [self.name("v") for _ in range(self.random.randint(1, 3))]
        self.line(depth, f"def {body}({i}, {trail}, {', '.join(states)}):")
        inner = self.block(depth + 1, values + states, [*counters, i])
        written = f"{trail}.write({i} + 1, {self.random.choice(inner)})"
        self.line(depth + 1, f"return {i} + 1, {written}, {self.pick(inner, len(states))}")
        results = [self.name("v") for _ in range(len(states) + 1)]
        steps = self.random.choice([*counters, "2"])
        first = f"(tf.constant(0), start({values[-1]}), {self.pick(values, len(states))})"
        loop = f"tf.while_loop(lambda i, *_: i < {steps}, {body}, {first})"
        self.line(depth, f"_, {trail}, {', '.join(results[1:])} = {loop}")
        self.line(depth, f"{results[0]} = tf.reduce_sum({trail}.stack(), 0)")
        return self.random.sample(results, len(results))

    def branch(self, depth: int, values: list[str], counters: list[str]) -> list[str]:
        names = [self.name("branch") for _ in range(self.random.randint(2, 3))]
        for name in names:
            self.line(depth, f"def {name}():")
            inner = self.block(depth + 1, values, counters) if name != names[1] else values
            self.line(depth + 1, f"return {self.pick(inner, 2)}")
        results, i = [self.name("v"), self.name("v")], self.random.choice(counters)
        if len(names) == 2:
            call = f"tf.cond({i} % 2 < 1, {', '.join(names)})"
        else:
            call = f"tf.switch_case({i} - 1, [{', '.join(names)}])"
        self.line(depth, f"{', '.join(results)} = {call}")
        return results


def source_of(seed: int) -> str:
    writer = Writer(seed)
    values = writer.block(0, ["x[0]", "x[1]"], ["n"])
    return "\n".join(
        [
            "def fn(x, w, u, bias, n):",
            "    def start(v):",
            "        return tf.TensorArray(tf.float64, 1, True, False).write(0, v)",
            "    with tf.GradientTape() as tape:",
            "        tape.watch([x, w, u, bias])",
            f"        rows = tf.TensorArray(tf.float64, {LENGTH}, False, False).unstack(x)",
            *writer.lines,
            f"        ys = [{writer.pick(values, 2)}]",
            "        loss = tf.reduce_sum(tf.sin(ys[0]) * ys[1])",
            "    grads = tape.gradient(loss, [x, w, u, bias], unconnected_gradients='zero')",
            "    return ys + [tf.convert_to_tensor(g) for g in grads]",
        ]
    )


def arguments_of(rows: int, steps: int) -> list[tf.Tensor]:
    shapes = (LENGTH, rows, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH,)
    generator = np.random.default_rng(rows)
    return [*(tf.constant(generator.uniform(-1, 1, s)) for s in shapes), tf.constant(steps)]


def fault_of(seed: int) -> str | None:
    names = {"tf": tf}
    exec(source_of(seed), names)
    calls = [arguments_of(*call) for call in CALLS]
    expected = [names["fn"](*call) for call in calls]
    signature = [tf.TensorSpec([LENGTH, None, WIDTH], tf.float64)]
    signature += map(tf.TensorSpec.from_tensor, calls[0][1:])
    traced = tf.function(names["fn"], signature, autograph=False).get_concrete_function()
    try:
        for options in (SETTINGS[0], SETTINGS[1 + seed % 2]):
            spotweld.enable(min_nodes=1, strict=True, **options)
            with watching_ops() as ops:
                results = [traced(*call) for call in calls]
            if left := ops & CONTROL_FLOW:
                return f"{sorted(left)} left to TensorFlow"
            for got, wanted in zip(*map(tf.nest.flatten, (results, expected)), strict=True):
                got, wanted = got.numpy(), wanted.numpy()
                slack = 1e-9 * np.max(np.abs(wanted), initial=1)
                if got.shape != wanted.shape or not np.all(np.abs(got - wanted) <= slack):
                    return f"with {options}, {got} should be {wanted}"
    except tf.errors.OpError as error:
        return error.message
    finally:
        spotweld.disable()
    return None


def search(seeds: Iterable[int]) -> Iterator[str]:
    for seed in seeds:
        if fault := fault_of(seed):
            yield f"# seed {seed}: {fault}\n{source_of(seed)}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    sys.exit("\n\n".join(search(range(first, first + count))) or None)
