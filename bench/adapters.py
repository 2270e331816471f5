"""How each engine runs a workload. All that is not timed happens before an adapter returns."""

from __future__ import annotations

import importlib.metadata
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port
from workloads import Workload


class Runner(NamedTuple):
    step: Callable[..., Any]  # Takes a batch as tensors.
    version: str
    account: Callable[[Any], dict[str, Any]] = lambda batch: {}  # Its own figures, after the race.


def _traced(work: Workload, **options: bool) -> Callable[..., Any]:
    step = tf.function(work.step, input_signature=work.signature, **options)
    step.get_concrete_function()
    return step


def _observe(step: Callable[..., Any], batch: Any) -> Any:
    observe = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "observe.py"))
    return observe["run"](step, *batch)


def stock(work: Workload) -> Runner:
    return Runner(_traced(work), tf.__version__)


def xla(work: Workload) -> Runner:
    return Runner(_traced(work, jit_compile=True), tf.__version__)


def zentf(work: Workload) -> Runner:
    """TensorFlow loads it at its import."""
    step = _traced(work)

    def account(batch: Any) -> dict[str, Any]:
        return {"own_nodes": sum("Zen" in node.op for node in _observe(step, batch).nodes)}

    return Runner(step, f"{importlib.metadata.version('zentf')} on {tf.__version__}", account)


def spotweld(work: Workload) -> Runner:
    import spotweld

    spotweld.enable()
    step = _traced(work)

    def account(batch: Any) -> dict[str, Any]:
        stats, seen = spotweld.stats(), _observe(step, batch)
        return {
            **{key: stats[key] for key in ("compilations", "compile_seconds", "fallback_runs")},
            "clusters": seen.clusters,
            "left": {op: seen.ops[op] for op in sorted(seen.left)},
            "host": "onednn" if _pywrap_util_port.IsMklEnabled() else "tf",  # As it comes here.
        }

    return Runner(step, spotweld.__version__, account)
