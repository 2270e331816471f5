"""Whether a process's resident memory stays flat under what a server meets in time.

Exits with 1 if it grows by over 4 MB more than in stock TensorFlow, which keeps a little for each
function that it has ever traced.
"""

from __future__ import annotations

import argparse
import gc
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import spotweld

MOST_GROWTH, CACHE_BYTES = 4e6, 2_000_000
HUGE_ROWS = 8192  # The scores and the result take 268 MB each.
WAYS = ("stock", "enable", "function", "load")
Maker = Callable[[float], Callable[[Any], Any]]


def resident() -> int:
    """Without the pages of files, which the system may drop at any time and so hide a growth."""
    gc.collect()
    whole, of_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return (whole - of_files) * os.sysconf("SC_PAGESIZE")


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def maker(way: str) -> Maker:
    """Makes a new function of a matrix for each number."""
    import tensorflow as tf

    options = {"min_nodes": 1, "strict": True, "cache_bytes": CACHE_BYTES}
    if way == "enable":
        spotweld.enable(**options)

    def make(number: float) -> Callable[[Any], Any]:
        def body(x: Any) -> Any:
            scores = tf.nn.softmax(tf.matmul(x, x, transpose_b=True) * number)
            return scores + tf.transpose(scores)  # Needs a workspace: it cannot go tile by tile.

        signature = [tf.TensorSpec([None, None], name="x")]
        if way == "function":
            return spotweld.function(body, signature, autograph=False, **options)
        function = tf.function(body, signature, autograph=False)
        if way != "load":
            return function
        contents = function.get_concrete_function().graph.as_graph_def().SerializeToString()
        model = spotweld.load(contents, cache_bytes=CACHE_BYTES)
        return lambda x: model.run({"x": x})["Identity"]

    return make


def call(function: Callable[[Any], Any], rows: int, columns: int) -> None:
    assert abs(np.sum(function(np.ones((rows, columns), np.float32))) / rows - 2) < 0.01


def growth(step: Callable[[int], None], warm_up: int, count: int) -> int:
    """From the lowest point: at some time the process gives back what its start has left over."""
    for i in range(warm_up):
        step(count + i)
    sizes = []
    for i in range(count):
        if i % max(count // 10, 1) == 0:
            sizes.append(resident())
        step(i)
    return resident() - min(sizes)


def measure(make: Maker) -> list[int]:
    functions = growth(lambda i: call(make(i + 2.0), 3, 4), 50, 1000)
    one = make(0.5)
    shapes = growth(lambda i: call(one, 1 + i % 100, 1 + i // 100), 500, 10_000)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak()
    request = growth(lambda i: call(one, 4 if i else HUGE_ROWS, 4), 2, 2)
    assert peak() - before > 5 * HUGE_ROWS**2, "the request took little more than its result"
    return [shapes, request, functions]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--way", choices=WAYS, help="measure this one, in this process")
    if way := parser.parse_args().way:
        print(*measure(maker(way)))
        assert (spotweld.stats()["runs"] > 11_000) == (way != "stock"), "another engine has run it"
        return 0

    print(f"{'growth in MB':14}{'10,000 shapes':>18}{'a huge request':>18}{'1,000 functions':>18}")
    rows = []
    for way in WAYS:
        output = subprocess.check_output([sys.executable, __file__, "--way", way])
        rows.append(np.array(output.split(), float))
        print(f"{way:14}" + "".join(f"{size / 1e6:18.1f}" for size in rows[-1]), flush=True)
    return int((np.array(rows) > np.maximum(rows[0], 0) + MOST_GROWTH).any())


if __name__ == "__main__":
    sys.exit(main())
