"""Derives the coefficients of the vector math functions. Needs mpmath.

    python tools/math_tables.py | clang-format > src/kernel/math_tables.c

src/kernel/math_tables.h says what each table approximates. A fit minimizes the largest relative
error by Lawson's reweighted least squares. Its coefficients are then rounded to the float type one
at a time, lowest power first, and the rest are fitted again to make up for each rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp

mp.dps = 120
Real = Any  # mpmath has no type stubs.
Function = Callable[[Real], Real]
POINTS = 160


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def split(x: Real, bits: int, count: int) -> list[Real]:
    """Floats of falling size whose sum is x."""
    parts: list[Real] = []
    for _ in range(count):
        parts.append(rounded(x - sum(parts), bits))
    return parts


@dataclass
class Target:
    """A function on an interval. With `is_one_at_zero`, its fit is exactly 1 there."""

    function: Function
    low: Real
    high: Real
    is_one_at_zero: bool = True
    crowding: int = 1  # Above 1, moves the samples towards `low`.
    is_share: bool = False  # It is fitted as P / (x P + Q), with a Q that is 0 at `high`.

    def samples(self) -> list[Real]:
        steps = [(1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * POINTS))) / 2 for i in range(POINTS)]
        return [self.low + (self.high - self.low) * step**self.crowding for step in steps]


class Fit:
    """P / Q with Q(0) = 1. The unknowns are P's coefficients, then the rest of Q's."""

    def __init__(self, target: Target, above: int, below: int) -> None:
        self.above = above
        self.is_share = target.is_share
        self.xs = target.samples()
        self.ys = [target.function(x) for x in self.xs]
        if target.is_share:
            self.xs[-1], self.ys[-1] = target.high, 1 / target.high
        # P / y - Q is linear in the unknowns, and is Q times the relative error.
        self.columns = [
            [x**k * (1 / y - x * self.is_share) for x, y in zip(self.xs, self.ys, strict=True)]
            for k in range(above + 1)
        ] + [[-(x**k) for x in self.xs] for k in range(1, below + 1)]
        self.powers = [*range(above + 1), *range(1, below + 1)]
        self.values = [mp.zero] * len(self.columns)
        self.free = sorted(range(len(self.columns)), key=self.powers.__getitem__)
        self.weights = [mp.one] * POINTS
        if target.is_one_at_zero:
            self.values[self.free.pop(0)] = mp.one

    def numerator(self) -> list[Real]:
        return self.values[: self.above + 1]

    def denominator(self) -> list[Real]:
        return [mp.one, *self.values[self.above + 1 :]]

    def divisors(self) -> list[Real]:
        p, q = self.numerator()[::-1], self.denominator()[::-1]
        return [mp.polyval(q, x) + (x * mp.polyval(p, x) if self.is_share else 0) for x in self.xs]

    def errors(self) -> list[Real]:
        p = self.numerator()[::-1]
        points = zip(self.xs, self.ys, self.divisors(), strict=True)
        return [abs(mp.polyval(p, x) / divisor / y - 1) for x, y, divisor in points]

    def solve(self) -> None:
        scales = [w / q**2 for w, q in zip(self.weights, self.divisors(), strict=True)]
        if self.is_share:
            scales[-1] = max(scales) * 1e6
        fixed = [k for k in range(len(self.values)) if k not in self.free]
        rest = [
            1 - mp.fdot((self.values[k], self.columns[k][i]) for k in fixed) for i in range(POINTS)
        ]
        rows = [[s * c for s, c in zip(scales, self.columns[k], strict=True)] for k in self.free]
        normal = mp.matrix([[mp.fdot(row, self.columns[k]) for k in self.free] for row in rows])
        solution = mp.lu_solve(normal, [mp.fdot(row, rest) for row in rows])
        for k, value in zip(self.free, solution, strict=True):
            self.values[k] = value

    def reweight(self) -> None:
        weights = [w * e for w, e in zip(self.weights, self.errors(), strict=True)]
        total = sum(weights)
        self.weights = [w / total + mp.mpf("1e-9") for w in weights]

    def run(self, bits: int) -> None:
        for step in range(20):
            self.solve()
            if step >= 4:  # A denominator must settle before its errors mean anything.
                self.reweight()
        while self.free:
            self.solve()
            self.reweight()
            k = self.free.pop(0)
            self.values[k] = rounded(self.values[k], bits)


def numbers(values: list[Real]) -> str:
    digits = (float(v).hex().split("p") for v in values)
    return ", ".join(f"{head.rstrip('0').rstrip('.')}p{power}" for head, power in digits)


def table(name: str, target: Target, degree: int | tuple[int, int], bits: int) -> str:
    """The definition of a polynomial, or of a ratio for two degrees."""
    above, below = degree if isinstance(degree, tuple) else (degree, 0)
    fit = Fit(target, above, below)
    fit.run(bits)
    text = f"{{{above + 1}, {{{numbers(fit.numerator())}}}}}"
    if below:
        text = f"{{{text}, {{{below + 1}, {{{numbers(fit.denominator())}}}}}}}"
    return f"\n/* Relative error {float(max(fit.errors())):.1e}. */\n{name} = {text}"


def odd(function: Function) -> Function:
    """g such that function(x) = x g(x^2)."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def over_x(function: Function) -> Function:
    return lambda x: function(x) / x


HALF_STEP = mp.ln2 / 2 * 1.001
MANTISSA = (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1)


def print_format(name: str, bits: int, exponent_bits: int, degrees: dict[str, Any]) -> None:
    bias = 2 ** (exponent_bits - 1) - 1
    short_ln2 = rounded(mp.ln2, bits - exponent_bits)
    erf_end = rounded(mp.erfinv(1 - mp.mpf(2) ** -(bits + 1)), 8)
    targets = {
        "exp": Target(mp.exp, -HALF_STEP, 2 * HALF_STEP),
        "expm1": Target(over_x(mp.expm1), -HALF_STEP, 2 * HALF_STEP),
        "tanh": Target(over_x(mp.expm1), -HALF_STEP, HALF_STEP),
        "log": Target(over_x(mp.log1p), *MANTISSA),
        "sin": Target(odd(mp.sin), 0, 0.64),
        "cos": Target(lambda z: mp.cos(mp.sqrt(z)), 0, 0.64),
        "asin": Target(odd(mp.asin), 0, 0.25),
        "atan": Target(odd(mp.atan), 0, 1),
        "gauss": Target(lambda r: 2 ** (-r / short_ln2), -HALF_STEP, HALF_STEP),
        "erf": Target(over_x(mp.erf), 0, erf_end, is_one_at_zero=False, is_share=True),
        "erfc": Target(
            lambda x: mp.erfc(x) * 2 ** (x * x / short_ln2),
            0,
            mp.sqrt(bias * mp.ln2),
            crowding=2,
        ),
    }
    print(f"\nconst kernel_math_tables {name} = {{")
    print(f".fraction_bits = {bits - 1}, .bias = {bias},")
    print(f".ln2 = {{{numbers(split(mp.ln2, bits, 2))}}},")
    print(f".half_pi = {{{numbers(split(mp.pi / 2, bits, 3))}}},")
    print(f".short_ln2 = {numbers([short_ln2])}, .erf_end = {numbers([erf_end])},")
    for field, target in targets.items():
        print(table(f".{field}", target, degrees[field], bits) + ",")
    print("};")


def main() -> None:
    print("/* Made by tools/math_tables.py; do not edit. */")
    print('#include "kernel/math_tables.h"')
    single = {
        "exp": 6,
        "expm1": 6,
        "tanh": 5,
        "log": 8,
        "sin": 3,
        "cos": 4,
        "asin": 5,
        "atan": 8,
    }
    single |= {"gauss": 5, "erf": (7, 5), "erfc": (4, 4)}
    print_format("kernel_tables_f32", 24, 8, single)
    double = {
        "exp": 12,
        "expm1": 12,
        "tanh": 11,
        "log": 21,
        "sin": 6,
        "cos": 7,
        "asin": 12,
    }
    double |= {"atan": 20, "gauss": 11, "erf": (24, 9), "erfc": (10, 11)}
    print_format("kernel_tables_f64", 53, 11, double)

    log2 = Target(lambda f: mp.log1p(f) / f / mp.ln2, *MANTISSA, is_one_at_zero=False)
    exp2 = Target(lambda r: 2**r, -0.5, 0.5)
    print(table("const kernel_polynomial kernel_pow_log2", log2, 12, 53) + ";")
    print(table("const kernel_polynomial kernel_pow_exp2", exp2, 6, 53) + ";")


if __name__ == "__main__":
    main()
