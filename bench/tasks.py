"""Shows how the workloads' kernels split over many cores, on a machine that has few.

One thread runs each task of a step that is planned for --threads, and times it. The pool's own
scheduling is then played through with those times, as if each seat had a core. Memory bandwidth,
hand-overs and TensorFlow's own ops are left out, so the figures are what the task graph allows.

  busy        the share of all cores' time that is spent in tasks
  efficiency  the same, but counting only the work of the step that is planned for one thread

Exits with 1 if a step's results differ in any bit from those on one thread.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

import spotweld

WARM_STEPS = 2  # By then weights are packed.


@dataclass
class Step:
    """Times are in microseconds."""

    results: list[bytes]
    tasks: list[dict[str, Any]]
    span: float

    @property
    def work(self) -> float:
        return sum(task["dur"] for task in self.tasks)


def rehearse(work: Any, threads: int, trace: Path) -> Step:
    spotweld.enable(threads=threads, trace_file=trace, _rehearse=True)
    step = tf.function(work.step, input_signature=work.signature)
    batch = tuple(map(tf.constant, max(work.batches, key=lambda b: sum(map(np.size, b)))))
    for _ in range(WARM_STEPS):
        step(*batch)
    earlier = len(json.loads(trace.read_bytes())["traceEvents"])
    results = [x.numpy().tobytes() for x in (*tf.nest.flatten(step(*batch)), *work.variables)]
    events = json.loads(trace.read_bytes())["traceEvents"][earlier:]
    tasks, runs = ([e for e in events if e["cat"] == kind] for kind in ("task", "rehearsal"))
    return Step(results, tasks, sum(run["dur"] for run in runs))


def idle_times(step: Step, threads: int) -> Counter[str]:
    """Charges the time of idle cores to the kernels that run meanwhile."""
    edges = [(task["ts"], 1, task["name"]) for task in step.tasks]
    edges += [(task["ts"] + task["dur"], -1, task["name"]) for task in step.tasks]
    idle: Counter[str] = Counter()
    running: Counter[str] = Counter()
    before = 0.0
    for now, change, name in sorted(edges):
        if (busy := sum(running.values())) and busy < threads:
            for kernel, count in running.items():
                idle[kernel] += (now - before) * (1 - busy / threads) * count / busy
        running[name] += change
        if not running[name]:
            del running[name]
        before = now
    return idle


def show(name: str, alone: Step, spread: Step, threads: int, worst: int) -> None:
    sizes = sorted(task["dur"] for task in spread.tasks)
    room = spread.span * threads
    print(
        f"{name:24} {len(sizes):7} {statistics.median(sizes):7.1f} {sizes[-1]:8.1f}"
        f" {alone.work / 1e3:9.2f} {spread.span / 1e3:8.3f}"
        f" {spread.work / room:5.0%} {alone.work / room:10.0%}"
    )
    kernels = defaultdict(list)
    for task in spread.tasks:
        kernels[task["name"]].append(task["dur"])
    for kernel, idle in idle_times(spread, threads).most_common(worst):
        own = kernels[kernel]
        print(
            f"    {idle / spread.span:4.0%} idle beside {len(own):5} tasks of up to"
            f" {max(own):7.1f} us: {kernel[:90]}"
        )
    sys.stdout.flush()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads, or their prefixes (default: all)")
    parser.add_argument("--module", default="workloads", help="the module that holds WORKLOADS")
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--worst", type=int, default=0, help="kernels to list that idle the cores")
    args = parser.parse_args()

    known = importlib.import_module(args.module).WORKLOADS
    if unknown := [n for n in args.names if not any(k.startswith(n) for k in known)]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    print(f"{'':32} task us: {'':7} step ms on cores:")
    print(f"{'':24}   tasks  median  longest {1:9} {args.threads:8}  busy efficiency")
    differing = []
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in known if name.startswith(tuple(args.names or known))):
            alone, spread = (
                rehearse(known[name](), threads, Path(folder, f"{name}-{threads}.json"))
                for threads in (1, args.threads)
            )
            show(name, alone, spread, args.threads, args.worst)
            if alone.results != spread.results:
                differing.append(name)
    if differing:
        print(f"other bits than on one thread: {', '.join(differing)}")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
