"""Runs the engines on one workload, each in a process of its own.

They import, build and trace at the same time. Whatever is timed, one does alone: its first calls,
and then short turns, so that a noisy machine slows all alike.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import roofline
import timing
from agreement import Results, disagreement
from figures import Entry, Row
from rivals import ENGINES, REFERENCE, SUBJECT

Command = tuple[str | Path, ...]  # A Python, a script of this folder, and its arguments.
HOPELESS_SECONDS = 3  # An engine whose step takes this long gets only one turn.


class Process:
    """A contestant. Once it has died or hung, its entry has a fault, and it answers None."""

    def __init__(self, entry: Entry, command: Command, variables: dict[str, str]) -> None:
        threads = str(len(os.sched_getaffinity(0)))
        self.entry = entry
        self.pipe, theirs = multiprocessing.Pipe()
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        python, script, *args = command
        self.child = subprocess.Popen(
            [python, Path(__file__).parent / script, str(theirs.fileno()), *args],
            env={
                **os.environ,
                **dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"), threads),
                **variables,
                "TF_CPP_MIN_LOG_LEVEL": "3",
                "CUDA_VISIBLE_DEVICES": "",
            },
            pass_fds=[theirs.fileno()],
            stdout=self.log,
            stderr=self.log,
        )
        theirs.close()

    def tell(self, *request: object) -> None:
        if self.child.poll() is None:
            self.pipe.send(request)

    def hear(self) -> Any:
        try:
            return timing.answer(self.pipe)
        except (EOFError, OSError):
            self.end()
            return None

    def ask(self, *request: object) -> Any:
        self.tell(*request)
        return self.hear()

    def end(self, *, in_order: bool = False) -> None:
        self.child.kill()
        self.child.wait()
        if not in_order and not self.entry.fault:
            self.log.seek(0)
            errors = [line.strip() for line in self.log if "Error" in line]
            self.entry.fault = f"it failed: {errors[-1][:200] if errors else 'it died or hung'}"


def ask_all(processes: dict[str, Process], *request: object) -> dict[str, Any]:
    for process in processes.values():
        process.tell(*request)
    return {engine: process.hear() for engine, process in processes.items()}


@contextlib.contextmanager
def started(
    row: Row, commands: dict[str, Command], variables: dict[str, dict[str, str]]
) -> Iterator[dict[str, Process]]:
    """A process for each of the row's entries, once all are ready."""
    processes: dict[str, Process] = {}
    try:
        for engine, entry in row.entries.items():
            processes[engine] = Process(entry, commands[engine], variables[engine])
        for engine, version in ask_all(processes, "version").items():
            row.entries[engine].version = version or ""
        yield processes
    finally:
        for process in processes.values():
            process.end(in_order=True)


def _start(processes: dict[str, Process]) -> None:
    for process in processes.values():
        if calls := process.ask("start"):
            process.entry.first_call_s, process.entry.first_pass_s = calls[0], sum(calls)

    results = {e: Results(*x) for e, x in ask_all(processes, "results").items() if x}
    for engine in results if REFERENCE in results else ():
        xla = results.get("xla")
        processes[engine].entry.fault = disagreement(results[REFERENCE], results[engine], xla)
    ask_all(processes, "settle")


def take_turns(processes: dict[str, Process], rounds: int) -> None:
    times: dict[str, list[float]] = {engine: [] for engine in processes}
    for _ in range(rounds):
        for engine, process in processes.items():
            if not times[engine] or (times[engine][0] or 0) < HOPELESS_SECONDS:
                times[engine].append(process.ask("turn", timing.ROUND_SECONDS))
    for engine, peak_mb in ask_all(processes, "peak_mb").items():
        if peak_mb:
            processes[engine].entry.peak_mb = peak_mb
            processes[engine].entry.step_ms = statistics.median(times[engine]) * 1e3


def run(row: Row, pythons: dict[str, Path], probe: Path, rounds: int) -> None:
    """Fills in the row."""
    commands: dict[str, Command] = {}
    variables, trains = {}, row.name.startswith("train_")
    for name, python in pythons.items():
        own, row.entries[name] = ENGINES[name], Entry()
        commands[name] = python, "contestant.py", row.module, row.name, own.adapter
        variables[name] = own.variables | (own.in_training if trains else {})
    with started(row, commands, variables) as processes:
        _start(processes)
        take_turns(processes, rounds)
        others = {e: process for e, process in processes.items() if e != REFERENCE}
        processes[REFERENCE].tell("demand")
        for engine, account in ask_all(others, "account").items():
            row.entries[engine].account = account or {}
        row.operations, row.bytes = processes[REFERENCE].hear() or (0, 0)
    row.peak, row.bandwidth = roofline.limits(probe, row.bytes)
    if row.entries[SUBJECT].account.get("fallback_runs"):
        row.entries[SUBJECT].fault = "a cluster fell back to TensorFlow"
