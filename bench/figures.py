"""What a race measures, what follows from that, and its JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rivals import REFERENCE, SUBJECT


@dataclass
class Entry:
    """One engine on one workload. One with a fault is no rival there."""

    version: str = ""
    step_ms: float = 0.0
    first_call_s: float = 0.0  # Tracing excluded.
    first_pass_s: float = 0.0  # The checked calls: for dyn_, one on every shape, but for XLA.
    peak_mb: float = 0.0  # Of the whole process, during the timed steps.
    account: dict[str, Any] = field(default_factory=dict)  # The adapter's own figures.
    fault: str = ""


@dataclass
class Row:
    name: str
    module: str
    entries: dict[str, Entry] = field(default_factory=dict)
    operations: float = 0.0  # These two of a step, as demand.py counts them.
    bytes: float = 0.0
    peak: float = 0.0  # These two a second, as roofline.py measures them.
    bandwidth: float = 0.0

    @property
    def ours(self) -> Entry:
        return self.entries[SUBJECT]

    @property
    def fault(self) -> str:
        faults = (
            f"{e}: {self.entries[e].fault}" for e in (REFERENCE, SUBJECT) if self.entries[e].fault
        )
        return next(faults, "")

    @property
    def rivals(self) -> dict[str, float]:
        """The step of each one that ran right."""
        return {e: x.step_ms for e, x in self.entries.items() if e != SUBJECT and not x.fault}

    @property
    def stock_ms(self) -> float:
        """TensorFlow's step as it comes, which is with oneDNN on some CPUs."""
        return self.rivals.get(self.ours.account["host"], self.rivals[REFERENCE])

    @property
    def speedup(self) -> float:
        return min(self.stock_ms, self.rivals.get("xla", self.stock_ms)) / self.ours.step_ms

    @property
    def lead(self) -> float:
        """The speed-up over the fastest of all rivals."""
        return min(self.rivals.values()) / self.ours.step_ms

    @property
    def peak_share(self) -> float:
        return self.operations / self.peak / (self.ours.step_ms / 1e3)

    @property
    def bandwidth_share(self) -> float:
        return self.bytes / self.bandwidth / (self.ours.step_ms / 1e3)

    @property
    def compile_share(self) -> float | None:
        """Our compile time over XLA's first call."""
        if "xla" not in self.rivals:
            return None
        return self.ours.account["compile_seconds"] / self.entries["xla"].first_call_s


@dataclass
class Figures:
    machine: str
    rows: dict[str, Row] = field(default_factory=dict)

    @property
    def sound(self) -> list[Row]:
        return [row for row in self.rows.values() if not row.fault]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def read(path: Path) -> Figures:
        data = json.loads(path.read_text())
        rows = {name: Row(**row) for name, row in data["rows"].items()}
        for row in rows.values():
            row.entries = {engine: Entry(**entry) for engine, entry in row.entries.items()}
        return Figures(data["machine"], rows)
