"""Times the call of a small `spotweld.function` beside that of the same `tf.function`, by turns.

The stock call starts below the wrapper that Spotweld puts around it. Exits with 1 if one of the
required calls costs over a quarter of it.
"""

from __future__ import annotations

import functools
import statistics
import sys

import numpy as np
import tensorflow as tf
from timing import by_turns

import spotweld

TARGET, ROUNDS, SECONDS = 0.25, 15, 0.03
STOCK_CALL = type(tf.function(abs)).__call__

X = tf.ones([4, 16])
WEIGHTS, BIAS, TOTAL = tf.Variable(tf.ones([16, 16])), tf.Variable(tf.ones(16)), tf.Variable(0.0)


def scale(x):
    return x * 2.0 + 1.0


def layer(x):
    return tf.nn.relu(x @ WEIGHTS + BIAS)


def nested(batch, *, gain):
    return {"y": layer(batch["a"] + batch["b"]) * gain, "top": tf.reduce_max(batch["a"])}


def update(x):
    return TOTAL.assign_add(tf.reduce_sum(layer(x)))


CALLS = {  # The function, its arguments and keywords, and whether the target holds for it.
    "two ops": (scale, (X,), {}, True),
    "a layer": (layer, (X,), {}, True),
    "an array": (layer, (X.numpy(),), {}, True),
    "a variable": (scale, (BIAS,), {}, True),
    "dicts, a keyword": (nested, ({"a": X, "b": X + 1},), {"gain": 2.0}, True),
    "writes a variable": (update, (X,), {}, False),
}


def main() -> int:
    missed = False
    print(f"{'call':<18} {'tf.function us':>14} {'Spotweld us':>12} {'ratio':>6}")
    for name, (fn, args, keywords, is_required) in CALLS.items():
        stock = functools.partial(STOCK_CALL, tf.function(fn), *args, **keywords)
        short = functools.partial(spotweld.function(fn), *args, **keywords)
        stock(), short()
        theirs, ours = by_turns((stock, short), ROUNDS, SECONDS)
        ratio = statistics.median(np.divide(ours, theirs))
        times = (statistics.median(t) * 1e6 for t in (theirs, ours))
        print("{:<18} {:14.1f} {:12.1f} {:6.2f}".format(name, *times, ratio))
        missed |= is_required and ratio > TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
