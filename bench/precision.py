"""Times a `precision_mode` beside Spotweld's own float32, on the workloads of race.py.

Each mode has its own copy of the model. They take turns in short rounds, and a figure is the median
of its rounds. The error is that of the first call's outputs, as a share of their norm.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from agreement import error
from timing import ROUND_SECONDS, TIMED_SHAPES
from workloads import WORKLOADS

import spotweld

DEFAULT_NAMES = ("train_transformer", "infer_bert", "infer_resnet50")


class Contestant:
    def __init__(self, name: str, mode: str) -> None:
        work = WORKLOADS[name]()
        self.mode = mode
        self.step = tf.function(work.step, input_signature=work.signature)
        self.batches = [tuple(map(tf.constant, batch)) for batch in work.batches[:TIMED_SHAPES]]
        self.switch_on()
        self.outputs = [t.numpy() for t in tf.nest.flatten(self.step(*self.batches[0]))]
        self.run_all()

    def switch_on(self) -> None:
        spotweld.enable(precision_mode=self.mode, strict=True)

    def run_all(self) -> float:
        """Seconds for each step."""
        start = time.perf_counter()
        for batch in self.batches:
            self.step(*batch)
        return (time.perf_counter() - start) / len(self.batches)

    def take_turn(self) -> float:
        self.switch_on()
        self.step(*self.batches[0])  # The other's turn has emptied the caches.
        passes, end = [], time.perf_counter() + ROUND_SECONDS
        while not passes or time.perf_counter() < end:
            passes.append(self.run_all())
        return statistics.median(passes)


def race(name: str, mode: str, rounds: int) -> tuple[float, float]:
    """Prints a line, and returns the speed-up and the error."""
    wide, narrow = Contestant(name, "origin"), Contestant(name, mode)
    turns = [(wide.take_turn(), narrow.take_turn()) for _ in range(rounds)]
    wide_ms, narrow_ms = (statistics.median(times) * 1e3 for times in zip(*turns))
    gap = max(map(error, wide.outputs, narrow.outputs))
    print(
        f"{name}: {wide_ms / narrow_ms:.2f}x    float32 {wide_ms:.2f} ms / "
        f"{mode} {narrow_ms:.2f} ms    error {gap:.1e}",
        flush=True,
    )
    return wide_ms / narrow_ms, gap


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT_NAMES, help="workloads, or prefixes")
    parser.add_argument("--mode", default="mixed_bfloat16")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--each", type=float, default=0, help="least speed-up on any workload")
    parser.add_argument("--error", type=float, default=0.1, help="largest error on any workload")
    args = parser.parse_args()

    if unknown := [n for n in args.names if not any(k.startswith(n) for k in WORKLOADS)]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    names = [name for name in WORKLOADS if name.startswith(tuple(args.names))]
    results = [race(name, args.mode, args.rounds) for name in names]
    return int(not all(speedup >= args.each and gap <= args.error for speedup, gap in results))


if __name__ == "__main__":
    sys.exit(main())
