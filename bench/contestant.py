"""One engine on one workload, in a process of its own. heat.py calls its methods over a pipe.

python contestant.py DESCRIPTOR MODULE WORKLOAD ADAPTER
"""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from typing import Any

import adapters
import demand
import numpy as np
import tensorflow as tf
import timing

CHECKED_STEPS = 3


class Contestant:
    def __init__(self, module: str, name: str, adapter: str) -> None:
        self.work = importlib.import_module(module).WORKLOADS[name]()
        batches = [tuple(map(tf.constant, batch)) for batch in self.work.batches]
        self.timed = batches[: timing.TIMED_SHAPES]
        self.checked = batches[:CHECKED_STEPS]
        if name.startswith("dyn_"):
            self.checked = self.timed if adapter == "xla" else batches
        self.floats = [v for v in self.work.variables if v.dtype.is_floating]
        self.before = [v.numpy().astype(np.float32) for v in self.floats]
        self.runner = getattr(adapters, adapter)(self.work)

    def _run(self, batch: tuple[tf.Tensor, ...]) -> tuple[float, Any]:
        start = time.perf_counter()
        outputs = self.runner.step(*batch)
        return time.perf_counter() - start, outputs

    def version(self) -> str:
        return self.runner.version

    def start(self) -> list[float]:
        """The seconds of each checked call. Tracing is over by then."""
        calls = list(map(self._run, self.checked))
        self.outputs = [np.array(x) for _, outputs in calls for x in tf.nest.flatten(outputs)]
        return [seconds for seconds, _ in calls]

    def results(self) -> tuple[list[np.ndarray], dict[int, np.ndarray]]:
        """The outputs of those calls, and the change in each float variable that has one."""
        changes = (v.numpy().astype(np.float32) - old for v, old in zip(self.floats, self.before))
        results = self.outputs, {i: x.ravel() for i, x in enumerate(changes) if x.any()}
        self.outputs, self.before = [], []
        return results

    def settle(self) -> None:
        """Meets the shapes that are still new, and starts the peak of memory anew."""
        for batch in self.timed[len(self.checked) :]:
            self._run(batch)
        timing.forget_peak()

    def turn(self, seconds: float) -> float:
        def one_pass() -> None:
            for batch in self.timed:
                self.runner.step(*batch)

        return timing.typical_seconds(one_pass, seconds) / len(self.timed)

    def peak_mb(self) -> float:
        return timing.peak_mb()

    def account(self) -> dict[str, Any]:
        return self.runner.account(self.timed[0])

    def demand(self) -> list[float]:
        """The mean operations and bytes of a timed step."""
        shapes = [tuple(tuple(x.shape) for x in batch) for batch in self.timed]
        batches = dict(zip(shapes, self.timed))
        of_shape = {shape: demand.measure(self.work.step, batches[shape]) for shape in batches}
        return list(map(statistics.fmean, zip(*map(of_shape.get, shapes))))


if __name__ == "__main__":
    timing.serve(int(sys.argv[1]), Contestant(*sys.argv[2:]))
