"""What the benchmarks share: timing by turns, peak memory, and choosing cases by name."""

from __future__ import annotations

import argparse
import ctypes
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

TIMED_SHAPES = 6  # XLA compiles every shape, so dyn_ workloads are timed on the first few.
ROUND_SECONDS = 0.2
ANSWER_SECONDS = 600


def typical_seconds(work: Callable[[], object], seconds: float) -> float:
    """The median time of `work`, which runs at least once and for so many seconds."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def by_turns(
    works: Sequence[Callable[[], object]],
    rounds: int,
    seconds: float,
    switches: Sequence[Callable[[], object]] = (),
) -> list[list[float]]:
    """Each work's typical time in each round. Its switch, if it has one, goes before each turn."""
    times: list[list[float]] = [[] for _ in works]
    for number in range(rounds):
        for i in range(len(works))[:: -1 if number % 2 else 1]:  # Going first may matter.
            if switches:
                switches[i]()
            times[i].append(typical_seconds(works[i], seconds))
    return times


def answer(pipe: Connection) -> Any:
    if not pipe.poll(ANSWER_SECONDS):
        raise EOFError
    return pipe.recv()


def serve(descriptor: int, contestant: object) -> None:
    """Calls the methods that come over that pipe, and sends their results back."""
    pipe = Connection(descriptor)
    while True:
        method, *args = pipe.recv()
        pipe.send(getattr(contestant, method)(*args))


def peak_mb() -> float:
    """This process's peak resident memory; getrusage would include the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def forget_peak() -> None:
    """Returns freed memory to the system and starts the peak anew."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def chosen(parser: argparse.ArgumentParser, prefixes: list[str], known: Iterable[str]) -> list[str]:
    """The known names with one of these prefixes, or all of them if there is none."""
    names = list(known)
    if unknown := [p for p in prefixes if not any(name.startswith(p) for name in names)]:
        parser.error(f"unknown: {', '.join(unknown)}; the choices are {', '.join(names)}")
    return [name for name in names if name.startswith(tuple(prefixes or names))]
