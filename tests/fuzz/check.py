"""Compares Spotweld with the oracle."""

from __future__ import annotations

import ctypes
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import spotweld
from spotweld import _library

from . import cell_rules  # noqa: F401
from .bounds import is_nan, order
from .oracle import FUNCTIONS, Expected, Oracle
from .program import Program, array_of
from .rules import Undecidable

Options = dict[str, Any]
Outcome = list[np.ndarray] | tf.errors.OpError

# What only carries values or order to and from the nodes that compute.
PLUMBING = {"Const", "NoOp", "Identity", "IdentityN"}
CONTROL_FLOW = {"Switch", "_SwitchN", "BlockLSTM", "BlockLSTMGrad", *FUNCTIONS}
FUSION_KINDS = ("map", "row", "column", "contraction", "bundle", "chain")


@cache
def taken_ops() -> frozenset[str]:
    """The op types of the import table."""
    row = ctypes.CDLL(_library.PATH).sw_internal_import_row
    row.restype = ctypes.c_char_p
    names = (row(i, ctypes.byref(ctypes.c_uint())) for i in itertools.count())
    return frozenset(name.decode() for name in itertools.takewhile(bool, names))


def chain_counts() -> dict[str, int]:
    """What the bindings of this process have chosen so far."""
    read = ctypes.CDLL(_library.PATH).sw_internal_chain_count
    read.restype = ctypes.c_char_p
    count = ctypes.c_int64()
    names = (read(i, ctypes.byref(count)) for i in itertools.count())
    return {name.decode(): count.value for name in itertools.takewhile(bool, names)}


def enable(options: Options) -> Options:
    options = {"min_nodes": 1, "strict": True, **options}
    spotweld.enable(**options)
    return options


@cache
def instruction_sets() -> list[str]:
    """Those that this machine can run, best first."""
    found = []
    for isa in ("avx512", "avx2", "portable"):
        try:
            enable({"isa": isa})
            found.append(isa)
        except ValueError:
            pass
    spotweld.disable()
    return found


def settings(turn: int | None = None) -> list[Options]:
    """The interpreter, each level on each instruction set, and level 3 without each kind of fusion
    and with every chain. Given a turn, only the interpreter and level 3 always run, and the
    rest take turns."""
    isas = instruction_sets()
    lower = [{"isa": isa, "level": level} for isa in isas for level in range(3)]
    lower += [{"skip_passes": kind} for kind in FUSION_KINDS]
    return [
        {"isa": "reference", "level": 0},
        *({"isa": isa, "level": 3, "threads": 3} for isa in isas),
        {"_force_chains": True, "threads": 3},
        *(lower if turn is None else [lower[turn % len(lower)]]),
    ]


@dataclass(frozen=True)
class Fault:
    kind: str  # Shrinking keeps this the same.
    detail: str
    options: Options = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.kind} with {self.options}: {self.detail}"


@contextmanager
def watching_ops() -> Iterator[set[str]]:
    """Gathers the op types of the graphs that TensorFlow builds meanwhile, after all rewriting."""
    ops: set[str] = set()
    context.enable_graph_collection()
    try:
        yield ops
        for function in context.export_run_metadata().function_graphs:
            ops.update(node.op for graph in function.partition_graphs for node in graph.node)
    finally:
        context.disable_graph_collection()


def difference(expected: Expected, outcome: Outcome) -> tuple[str, str] | None:
    if isinstance(outcome, Exception):
        if type(outcome) is expected:
            return None
        return f"unexpected {type(outcome).__name__}", outcome.message
    if isinstance(expected, type):
        return "missing error", f"eager raises {expected.__name__}"
    for i, (bounds, got) in enumerate(zip(expected, outcome, strict=True)):
        want = bounds.value
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return (
                "wrong type",
                f"result {i} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}",
            )
        if len(wrong := np.argwhere(bounds.violations(got))):
            at = tuple(wrong[0].tolist())
            return "wrong value", (
                f"result {i} has {got[at]} at {at}, where eager has {want[at]} and the bounds are "
                f"{bounds.low[at]} to {bounds.high[at]}; {len(wrong)} of {got.size} are wrong"
            )
    return None


def same_bits(a: Outcome, b: Outcome) -> bool:
    if isinstance(a, Exception) or isinstance(b, Exception):
        return type(a) is type(b)
    return all(((order(x) == order(y)) | is_nan(x) & is_nan(y)).all() for x, y in zip(a, b))


class Invalid(Exception):
    """TensorFlow cannot trace the program, or the oracle can decide none of its calls."""


class Trial:
    """A traced program, and what its calls must give. Make it while Spotweld is off."""

    def __init__(self, program: Program) -> None:
        self.program = program
        try:
            function, variables = program.load()
            self.function = function.get_concrete_function()
        except (ValueError, TypeError, LookupError, SyntaxError, tf.errors.OpError) as error:
            raise Invalid from error
        self.variables = list(variables.values())
        self.initial = [variable.read_value() for variable in self.variables]
        self.writes = any(statement.is_effect for statement in program.statements)
        oracle = Oracle(self.function.graph, self.variables)
        self.ops = Counter(oracle.function.op_types())
        self.calls: dict[int, tuple[list[tf.Tensor], Expected]] = {}
        for call in range(program.calls):
            arguments = program.arguments(call)
            try:
                self.calls[call] = arguments, oracle.run(arguments)
            except Undecidable:
                continue
        if not self.calls:
            raise Invalid

    def run(self, arguments: Sequence[tf.Tensor]) -> Outcome:
        if self.writes:
            for variable, value in zip(self.variables, self.initial, strict=True):
                variable.assign(value, read_value=False)
        try:
            results = self.function(*arguments)
        except tf.errors.OpError as error:
            return error
        return [array_of(tensor) for tensor in (*results, *self.variables)]

    def compare(self) -> tuple[list[Outcome], tuple[str, str] | None]:
        """Runs every call as Spotweld is set now."""
        outcomes = [self.run(arguments) for arguments, _ in self.calls.values()]
        with np.errstate(all="ignore"):
            for (call, (_, expected)), outcome in zip(self.calls.items(), outcomes, strict=True):
                if found := difference(expected, outcome):
                    return outcomes, (found[0], f"call {call}: {found[1]}")
        return outcomes, None

    def is_large(self) -> bool:
        return any(np.prod(d.shape) > 5000 for s in self.program.sources for d in s.data)


def check_one(trial: Trial, options: Options) -> Fault | None:
    fallbacks = spotweld.stats()["fallback_runs"]
    with watching_ops() as ops:
        outcomes, found = trial.compare()
    if found:
        return Fault(*found, options)
    if spotweld.stats()["fallback_runs"] != fallbacks:
        return Fault("fall-back", "a cluster ran in TensorFlow", options)
    if left := ops & (taken_ops() | CONTROL_FLOW) - PLUMBING:
        return Fault("left to TensorFlow", ", ".join(sorted(left)), options)
    if options.get("threads", 1) > 1 and (trial.is_large() or "_force_chains" in options):
        enable(options | {"threads": 1})
        alone, _ = trial.compare()
        enable(options)
        if not all(map(same_bits, outcomes, alone)):
            return Fault("threads change bits", "compare with threads=1", options)
    return None


def check(
    trials: dict[Any, Trial],
    all_options: Sequence[Options],
    announce: Callable[[int, Options], None] = lambda *_: None,
) -> dict[Any, Fault]:
    """The first fault of each trial that has one.

    Trials come in batches because new options make TensorFlow build its eager kernels again.
    """
    faults: dict[Any, Fault] = {}
    try:
        for options in all_options:
            options = enable(options)
            for key, trial in trials.items():
                announce(key, options)
                if key not in faults and (fault := check_one(trial, options)):
                    faults[key] = fault
    finally:
        spotweld.disable()
    return faults
