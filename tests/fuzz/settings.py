"""The settings under which a program runs."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from typing import Any

from .engine import REAL_MACHINE, instruction_sets
from .program import Program

Options = dict[str, Any]

OPTIONAL = "map row column contraction bundle chain prune cse flow unstack sink batch formats casts"
OPTIONAL += " fold algebra patterns"

# Bytes of L1 and L2. With these and very short tasks, small tensors are cut as large ones are.
CACHES = (REAL_MACHINE[:2], (16 << 10, 128 << 10), (16 << 10, 128 << 10), (48 << 10, 2 << 20))
SHORTEST_TASKS = (1, 8, 60)

# How a program is called: as a traced function, a `spotweld.function`, or in a v1 session.
ENABLED, FUNCTION, SESSION = "enabled", "function", "session"


@dataclass(frozen=True)
class Setting:
    options: Options
    machine: tuple[int, int, int] = REAL_MACHINE
    way: str = ENABLED
    is_twin: bool = False  # Of the setting before it, whose very bits it must give.
    runs_backwards: bool = False  # Through the calls, so that another one sets the guards.
    is_lean: bool = False  # Grappler runs nothing but Spotweld, which saves time.

    def for_program(self, program: Program) -> Options:
        options = {"min_nodes": 1, "strict": True, **program.options, **self.options}
        skipped = (given.get("skip_passes", ()) for given in (program.options, self.options))
        return options | {"skip_passes": sorted(set().union(*skipped))}

    def setup(self, program: Program) -> str:
        """For the program's script."""
        start = "traced = spotweld.function(fn, signature, autograph=False, "
        start = start if self.way == FUNCTION else "spotweld.enable("
        lines = [f"imagine({self.machine})", f"{start}**{self.for_program(program)})"]
        return "\n".join(lines + ["calls.reverse()"] * self.runs_backwards)

    def __str__(self) -> str:
        machine = "" if self.machine == REAL_MACHINE else f" on {self.machine}"
        return f"{self.options}{machine}" + ("" if self.way == ENABLED else f" in a {self.way}")


def lesser_options() -> list[Options]:
    levels = [{"isa": isa, "level": level} for isa in instruction_sets() for level in range(3)]
    return levels + [{"skip_passes": [name]} for name in OPTIONAL.split()]


def chosen_settings(program: Program, seed: int) -> list[Setting]:
    """Level 3 on each instruction set: alone and on threads, with and without forced chains. Then
    the interpreter, and one lesser setting."""
    dice = random.Random(f"settings {seed}")

    def machine() -> tuple[int, int, int]:
        return *dice.choice(CACHES), dice.choice(SHORTEST_TASKS)

    def threads() -> Options:
        rehearses = dice.random() < 0.7  # That shows a missing edge for sure, and nobody spins.
        return {
            "threads": dice.choice((2, 3, 7, 64) if rehearses else (2, 3)),
            "_rehearse": rehearses,
        }

    def memory() -> Options:
        budget = dice.choice((None, 1, 1, 2 ** dice.randint(10, 18)))
        return {"recompute": "auto", "memory_budget": budget} if dice.random() < 0.6 else {}

    forces = dice.random() < 0.5
    alone = Setting(
        {"_force_chains": forces, "threads": 1}, machine(), runs_backwards=True, is_lean=True
    )
    way = SESSION if program.suits_session() else FUNCTION if dice.random() < 0.06 else ENABLED
    usual = Setting({"threads": 3, "_force_chains": not forces, **memory()}, way=way)
    others = [{"isa": isa, "_force_chains": dice.random() < 0.3} for isa in instruction_sets()[1:]]
    others.append(dice.choice(lesser_options()))
    return [
        usual,
        alone,
        replace(alone, options=alone.options | threads(), is_twin=True),
        *(Setting(more | threads() | memory(), machine(), is_lean=True) for more in others),
        Setting({"isa": "reference", "level": 0}, is_lean=True),
    ]


def all_settings(program: Program, seed: int = 0) -> list[Setting]:
    return chosen_settings(program, seed) + [
        Setting(more, is_lean=True) for more in lesser_options()
    ]
