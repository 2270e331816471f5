"""Measures the machine's limits: its float32 peak, and its bandwidth for a given amount of data."""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
from pathlib import Path

SECONDS, TRIES = 0.04, 3


def build(folder: Path) -> Path:
    program, source = folder / "peak", Path(__file__).with_name("peak.c")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run([*compiler, *flags, source, "-o", program], check=True)
    return program


def _once(program: Path, footprint: float) -> list[float]:
    cores = os.sched_getaffinity(0)
    probes = [
        subprocess.Popen(
            [program, str(SECONDS), str(int(footprint / len(cores)))],
            stdout=subprocess.PIPE,
            preexec_fn=functools.partial(os.sched_setaffinity, 0, [core]),
        )
        for core in cores
    ]
    rates = [map(float, probe.communicate()[0].split()) for probe in probes]
    return [sum(of_all_cores) for of_all_cores in zip(*rates)]


def limits(program: Path, footprint: float) -> tuple[float, float]:
    """Operations and bytes a second, of all the cores at once. Each is the best of a few tries."""
    operations, bandwidth = map(max, zip(*(_once(program, footprint) for _ in range(TRIES))))
    return operations, bandwidth
