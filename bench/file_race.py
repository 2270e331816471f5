"""The race of the engine alone against ONNX Runtime and OpenVINO: `race.py --files`."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterable
from pathlib import Path

import heat
import numpy as np
import report
import rivals
from figures import Entry, Row
from file_workloads import WORKLOADS
from rivals import FILE_ENGINES, FILE_REFERENCE, SUBJECT

EACH, MEAN = 1.0, 1.2  # The least speed-ups over the faster rival.
TOLERANCE = 1e-4  # Of the largest difference, over the largest magnitude of that output.


def export(names: list[str], folder: Path) -> Path:
    """Makes the files that are missing, and returns their folder."""
    models = folder / "models"
    files = {WORKLOADS[name][0] for name in names}
    if missing := sorted(file for file in files if not (models / f"{file}.onnx").exists()):
        python = rivals.environment("exporter", rivals.EXPORTER, folder)
        script = Path(__file__).parents[1] / "tools" / "export_onnx.py"
        subprocess.run([python, script, models, *missing], check=True)
    return models


def agrees(want: list[np.ndarray], got: list[np.ndarray]) -> bool:
    return len(want) == len(got) and all(
        a.shape == b.shape and np.abs(a - b).max() <= TOLERANCE * np.abs(a).max()
        for a, b in zip(want, got)
    )


def run(name: str, models: Path, pythons: dict[str, Path], rounds: int) -> Row:
    row = Row(name, "file_workloads", {engine: Entry() for engine in pythons})
    commands = {
        engine: (python, "file_contestant.py", models, name, FILE_ENGINES[engine].adapter)
        for engine, python in pythons.items()
    }
    variables = {engine: FILE_ENGINES[engine].variables for engine in pythons}
    with heat.started(row, commands, variables) as processes:
        (models / f"{WORKLOADS[name][0]}.onnx").read_bytes()  # Into the page cache, for all alike.
        for process in processes.values():
            process.entry.first_call_s = process.ask("start") or 0
        results = heat.ask_all(processes, "results")
        for engine, got in results.items():
            if got and results[FILE_REFERENCE] and not agrees(results[FILE_REFERENCE], got):
                row.entries[engine].fault = "its results differ from ONNX Runtime's"
        heat.take_turns(processes, rounds)
    return row


def cells(row: Row) -> list[str]:
    def each(field: str, scale: float = 1) -> str:
        entries = row.entries.values()
        return " / ".join(
            "fails" if x.fault else report.number(getattr(x, field) * scale) for x in entries
        )

    return [each("step_ms"), f"{row.lead:.2f}", each("first_call_s", 1e3), each("peak_mb")]


def misses(rows: list[Row]) -> Iterable[str]:
    for row in rows:
        theirs = row.entries[FILE_REFERENCE]
        if row.lead < EACH:
            yield f"missed: the speed-up of {row.name} is {row.lead:.2f}, not {EACH}"
        if row.ours.first_call_s >= theirs.first_call_s:
            yield f"missed: the first result of {row.name} comes later than ONNX Runtime's"
        if row.ours.peak_mb >= theirs.peak_mb:
            yield f"missed: {row.name} takes more memory than in ONNX Runtime"
    if (mean := statistics.geometric_mean(row.lead for row in rows)) < MEAN:
        yield f"missed: the geometric mean is {mean:.2f}, not {MEAN}"


def race(names: list[str], folder: Path, rounds: int, *, has_targets: bool) -> int:
    """Prints the table in Markdown, and returns the exit status."""
    models = export(names, folder)
    pythons = {
        name: rivals.environment(name, engine.requirements, folder)
        for name, engine in FILE_ENGINES.items()
    }
    rows = [run(name, models, pythons, rounds) for name in names]
    faults = [
        f"failed: {row.name}, {engine}: {fault}"
        for row in rows
        for engine in (FILE_REFERENCE, SUBJECT)
        if (fault := row.entries[engine].fault)
    ]
    if not faults:
        print(
            *(f"{FILE_ENGINES[e].title} {x.version}" for e, x in rows[0].entries.items()), sep=" / "
        )
        heads = ["step, ms", "speed-up", "file to first result, ms", "peak memory, MB"]
        print(f"\n{report.table(heads, rows, cells)}\n")
        print(f"The geometric mean is {statistics.geometric_mean(row.lead for row in rows):.2f}.")
        faults += misses(rows) if has_targets else ()
    for fault in faults:
        print(fault)
    return int(bool(faults))
