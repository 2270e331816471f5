"""Runs a range of seeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from .check import Fault, Invalid, Trial
from .engine import schedule_counts, taken_ops
from .generate import generate
from .program import Program
from .settings import ENABLED, Setting, chosen_settings
from .shrink import shrink


@dataclass
class Tally:
    """How much was really tested."""

    counts: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)
    reached: Counter[str] = field(default_factory=Counter)  # Graphs, by schedule and by feature.

    def add(self, trial: Trial, settings: list[Setting], schedules: Iterable[str]) -> None:
        program = trial.program
        self.ops += trial.ops
        self.counts.update(graphs=1, calls=len(trial.calls))
        self.reached.update({*schedules, *(s for each in program.statements for s in each.scopes)})
        self.reached.update({f"called in a {s.way}" for s in settings if s.way != ENABLED})
        self.reached.update(filter(None, [program.options.get("precision_mode")]))
        for call in trial.calls:
            if isinstance(call.expected, type):
                self.counts["failing calls"] += 1
                continue
            for bounds in call.expected:
                self.counts["results"] += 1
                self.counts["exact results"] += bounds.is_exact or not np.any(bounds.width)
                self.counts["unknown results"] += not bounds.is_exact and bounds.unknown.all()

    def table(self) -> str:
        names = [*schedule_counts(), *sorted(self.reached.keys() - schedule_counts().keys())]
        lines = [f"{self.reached[name]:7} {name}" for name in names]
        missed = ", ".join(sorted(taken_ops() - self.ops.keys())) or "none"
        lines = ["graphs that reached:", *lines, f"rows of the import table never made: {missed}"]
        return "\n".join(f"# {line}" for line in lines)

    def __str__(self) -> str:
        parts = [f"{count:d} {name}" for name, count in self.counts.items()]
        return ", ".join([*parts, f"{self.ops.total()} nodes of {len(self.ops)} types"])


@dataclass(frozen=True)
class Finding:
    seed: int
    program: Program
    fault: Fault

    def shrunk(self) -> Finding:
        faults = [self.fault]

        def fails(program: Program) -> bool:
            with suppress(Invalid):
                fault = Trial(program).check(self.fault.settings)
                if fault and fault.kind == self.fault.kind:
                    faults.append(fault)
                    return True
            return False

        return Finding(self.seed, shrink(self.program, fails), faults[-1])

    def __str__(self) -> str:
        heading = f"seed {self.seed}: {self.fault}".replace("\n", "\n# ")
        return f"# {heading}\n{self.program.script(self.fault.settings[-1].setup(self.program))}"


def search(
    seeds: Iterable[int],
    tally: Tally,
    favoured: tuple[str, ...] = (),
    settings_for: Callable[[Program, int], list[Setting]] = chosen_settings,
    announce: Callable[[object], None] = lambda _: None,
) -> Iterator[Finding]:
    for seed in seeds:
        try:
            trial = Trial(generate(seed, favoured))
        except Invalid:
            tally.counts["discarded"] += 1
            continue
        settings, before = settings_for(trial.program, seed), schedule_counts()
        fault = trial.check(settings, announce)
        with np.errstate(all="ignore"):
            tally.add(trial, settings, schedule_counts() - before)
        if fault:
            yield Finding(seed, trial.program, fault)
