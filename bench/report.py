"""A race's figures as text: for the terminal, and as the Markdown of docs/performance.md."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable

from figures import Entry, Figures, Row
from rivals import ENGINES, SUBJECT


def number(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _roofline(row: Row) -> str:
    if row.peak_share >= row.bandwidth_share:
        return f"{row.peak_share:.0%} of peak"
    return f"{row.bandwidth_share:.0%} of bandwidth"


def _compile_share(row: Row) -> str:
    return f"1/{1 / row.compile_share:.0f}" if row.compile_share else ""


def lines(row: Row) -> Iterable[str]:
    if row.fault:
        yield f"{row.name}: {row.fault}"
    else:
        yield f"{row.name}: {row.speedup:.2f}x, {row.lead:.2f}x the fastest, {_roofline(row)}"
        yield (
            f"    {row.operations / 1e9:.3g} GFLOP at {row.peak / 1e9:.0f} a second, "
            f"{row.bytes / 1e6:.3g} MB at {row.bandwidth / 1e9:.0f} GB a second"
        )
    for engine, x in row.entries.items():
        yield (
            f"    {engine:<9} step {x.step_ms:8.2f} ms  first call {x.first_call_s:6.2f} s  "
            f"checked calls {x.first_pass_s:6.2f} s  {x.peak_mb:5.0f} MB  "
            f"{x.fault or x.account or ''}"
        )


def summary(rows: list[Row]) -> str:
    def mean(values: Iterable[float]) -> str:
        return f"{statistics.geometric_mean(values):.2f}"

    return (
        f"In the geometric mean of {len(rows)} workloads, Spotweld is "
        f"{mean(row.speedup for row in rows)} times as fast as the faster of stock TensorFlow and "
        f"XLA, and {mean(row.lead for row in rows)} times as fast as the fastest of all rivals."
    )


def table(heads: list[str], rows: list[Row], cells: Callable[[Row], list[str]]) -> str:
    body = [[f"`{row.name}`", *cells(row)] for row in rows]
    head, *rest = (f"| {' | '.join(line)} |" for line in (["workload", *heads], *body))
    return "\n".join([head, "|---|" + "--:|" * len(heads), *rest])


def markdown(figures: Figures) -> str:
    rows = figures.sound
    engines = [engine for engine in ENGINES if any(engine in row.entries for row in rows)]
    titles = [ENGINES[engine].title for engine in engines]

    def each(row: Row, value: Callable[[Entry], float]) -> list[str]:
        entries = (row.entries.get(engine) for engine in engines)
        return ["" if not x else "fails" if x.fault else number(value(x)) for x in entries]

    def steps(row: Row) -> list[str]:
        ratios = f"{row.speedup:.2f}", f"{row.lead:.2f}"
        return [*each(row, lambda x: x.step_ms), *ratios, _roofline(row)]

    def starts(row: Row) -> list[str]:
        compiling = number(row.ours.account["compile_seconds"] * 1e3)
        return [*each(row, lambda x: x.first_call_s * 1e3), compiling, _compile_share(row)]

    versions = {e: x.version for row in rows for e, x in row.entries.items() if x.version}
    faults = [
        f"- `{row.name}`, {ENGINES[engine].title}: {x.fault}"
        for row in figures.rows.values()
        for engine, x in row.entries.items()
        if x.fault
    ]
    parts = [
        f"{figures.machine}. {'; '.join(f'{ENGINES[e].title} {v}' for e, v in versions.items())}.",
        "### A step, in milliseconds",
        table([*titles, "speed-up", "over the fastest", "roofline"], rows, steps),
        summary(rows),
        "### The first call, in milliseconds",
        table([*titles, f"{ENGINES[SUBJECT].title} compiles", "of XLA's call"], rows, starts),
        "### Peak memory of the process, in MB",
        table(titles, rows, lambda row: each(row, lambda x: x.peak_mb)),
        *(["### Failures", "\n".join(faults)] if faults else []),
    ]
    return "\n\n".join(parts) + "\n"
