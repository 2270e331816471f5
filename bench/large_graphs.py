"""How the time of a first run grows with the nodes of a graph, deep or wide.

Each kind of graph runs at a quarter of its size and at its full size, on a thread with a small
stack. The figures are CPU seconds: alone, of loading, compiling and running; in TensorFlow, of the
first step of a session. Of Grappler's own passes only pruning runs there: with them all, the time
grows with the square of an op's inputs, in stock TensorFlow too. It still does so with the number
of feeds, so compare wide_inputs with `--way stock`. Exits with 1 if four times the nodes take over
eight times as long, and fails on a wrong result.
"""

from __future__ import annotations

import argparse
import functools
import runpy
import sys
import time
from pathlib import Path

import spotweld

graphs = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "large_graphs.py"))
MOST_GROWTH = 8


def first_run(kind: str, nodes: int, way: str) -> float:
    graph, runs = graphs["Graph"](kind, nodes), spotweld.stats()["runs"]
    if way == "alone":
        call = functools.partial(graphs["run_alone"], graph)
    else:
        step = graphs["session_call"](graph, passes=["pruning"])
        call = functools.partial(graphs["on_small_stack"], step)
    start = time.process_time()
    results = call()
    seconds = time.process_time() - start
    graphs["check"](graph, results)
    assert (spotweld.stats()["runs"] > runs) == (way != "stock"), "another engine has run it"
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the kinds whose names hold one of these")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--way", choices=["alone", "plug-in", "stock"], default="alone")
    given = parser.parse_args()
    if given.way == "plug-in":
        spotweld.enable(min_nodes=1, strict=True)

    print(f"{'nodes':18}{given.nodes // 4:>9,}{given.nodes:>9,}   growth")
    worst = 0.0
    for kind in graphs["KINDS"]:
        if not given.words or any(word in kind for word in given.words):
            small, large = (first_run(kind, n, given.way) for n in (given.nodes // 4, given.nodes))
            print(f"{kind:18}{small:9.2f}{large:9.2f}{large / small:9.1f}", flush=True)
            worst = max(worst, large / small)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
