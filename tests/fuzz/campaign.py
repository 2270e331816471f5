"""Runs a range of seeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from .check import Fault, Invalid, Options, Trial, chain_counts, check, settings
from .generate import generate
from .program import Program
from .shrink import shrink

BATCH = 25


@dataclass
class Tally:
    """How much was really tested."""

    counts: Counter[str] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)

    def add(self, trial: Trial) -> None:
        self.ops += trial.ops
        self.counts.update(graphs=1, calls=len(trial.calls))
        for _, expected in trial.calls.values():
            if isinstance(expected, type):
                self.counts["failing calls"] += 1
                continue
            for bounds in expected:
                self.counts["results"] += 1
                self.counts["exact results"] += not np.any(bounds.width())
                self.counts["unknown results"] += not bounds.is_exact and bounds.unknown().all()

    def __str__(self) -> str:
        parts = [
            f"{count} {name}" for name, count in (self.counts | Counter(chain_counts())).items()
        ]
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
                fault = check({0: Trial(program)}, [self.fault.options]).get(0)
                if fault and fault.kind == self.fault.kind:
                    faults.append(fault)
                    return True
            return False

        return Finding(self.seed, shrink(self.program, fails), faults[-1])

    def __str__(self) -> str:
        heading = f"seed {self.seed}: {self.fault}".replace("\n", "\n# ")
        return f"# {heading}\n{self.program.script(self.fault.options)}"


def search(
    seeds: Sequence[int],
    tally: Tally,
    favoured: tuple[str, ...] = (),
    all_options: Sequence[Options] = (),
    announce: Callable[[int, Options], None] = lambda *_: None,
) -> Iterator[Finding]:
    """Without options, the batches take turns at the lower levels."""
    for start in range(0, len(seeds), BATCH):
        trials = {}
        for seed in seeds[start : start + BATCH]:
            announce(seed, {})
            try:
                trials[seed] = Trial(generate(seed, favoured))
                with np.errstate(all="ignore"):
                    tally.add(trials[seed])
            except Invalid:
                tally.counts["discarded"] += 1
        chosen = all_options or settings(seeds[start] // BATCH)
        for seed, fault in check(trials, chosen, announce).items():
            yield Finding(seed, trials[seed].program, fault)
