"""The stateless random ops."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..builder import FLOATS, INDICES, Builder, Code
from .table import makes


def seed(b: Builder) -> Any:
    return b.shaped(b.dtype(INDICES), (b.fixed(2),))


@makes("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg StatelessRandomGetAlg", 0.1)
def key_and_counter(b: Builder, op: str) -> None:
    b.raw(op, **({"seed": seed(b)} if "Key" in op else {}))


@makes("StatelessRandomUniform StatelessRandomNormal StatelessRandomUniformInt", 0.2)
@makes("StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessRandomUniformIntV2", 0.3)
@makes("StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", 0.1)
def draw(b: Builder, op: str) -> None:
    arguments: dict[str, Any] = {"shape": Code(f"tf.shape({b.pick()})")}
    if op.endswith("V2"):
        key, counter = (b.shaped(tf.uint64, (b.fixed(n),)) for n in (1, 2))
        arguments |= {"key": key, "counter": counter, "alg": b.choice((1, 3))}
    else:
        arguments["seed"] = seed(b)
    dtype = b.dtype(INDICES if "Int" in op else FLOATS)
    if "UniformInt" in op:
        arguments |= {"minval": b.scalar(dtype, (-9, 0)), "maxval": b.scalar(dtype, (1, 7, 1000))}
    else:
        arguments["dtype"] = dtype
    b.raw(op, **arguments)
