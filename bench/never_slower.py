"""Times graphs that suit Spotweld badly (unsuited.py) beside stock TensorFlow, by turns.

A case's figure is the median, over its rounds, of our time over TensorFlow's. Exits with 1 if one
is over 1.05, or if results differ. With SPOTWELD_SHORT_CALLS=false, what Spotweld saves in Python
hides nothing.
"""

from __future__ import annotations

import argparse
import statistics
import sys

import numpy as np
import tensorflow as tf
from agreement import OUTPUT_TOLERANCE
from timing import by_turns, chosen
from unsuited import CASES, Work

import spotweld

TARGET = 1.05
SWITCHES = (spotweld.disable, spotweld.enable)


def agree(want: object, got: object) -> bool:
    pairs = zip(*(map(np.asarray, tf.nest.flatten(result)) for result in (want, got)))
    return all(
        np.linalg.norm(a - b) <= OUTPUT_TOLERANCE * np.linalg.norm(a)
        if a.dtype.kind in "fc"
        else np.array_equal(a, b)
        for a, b in pairs
    )


def race(name: str, rounds: int, seconds: float) -> bool:
    works: list[Work] = []
    results, runs = [], spotweld.stats()["runs"]
    for switch in SWITCHES:
        switch()
        works.append(CASES[name]())
        results.append(works[-1]())
    runs = spotweld.stats()["runs"] - runs

    theirs, ours = by_turns(works, rounds, seconds, SWITCHES)
    ratio = statistics.median(np.divide(ours, theirs))
    fault = "WRONG" if not agree(*results) else "slower" if ratio > TARGET else ""
    times = " ".join(f"{statistics.median(t) * 1e3:11.3f}" for t in (theirs, ours))
    print(f"{name:<22} {times} {ratio:6.2f} {runs:9} {fault}", flush=True)
    return not fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="cases, or their prefixes (default: all)")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.05, help="of each turn")
    args = parser.parse_args()

    names = chosen(parser, args.names, CASES)
    print(f"{'case':<22} {'stock ms':>11} {'Spotweld ms':>11} {'ratio':>6} {'clusters':>9}")
    passed = [race(name, args.rounds, args.seconds) for name in names]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
