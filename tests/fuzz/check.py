"""Compares Spotweld with the oracle."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import spotweld

from . import cell_rules  # noqa: F401
from .bounds import is_nan, order
from .engine import REAL_MACHINE, taken_ops
from .kernels import Undecidable
from .oracle import FUNCTIONS, Expected, Oracle
from .prelude import imagine
from .program import ARGUMENT, REFUSALS, VARIABLE, Program, array_of
from .settings import ENABLED, FUNCTION, Setting

Outcome = list[np.ndarray] | tf.errors.OpError

# What only carries values or order to and from the nodes that compute.
PLUMBING = {"Const", "NoOp", "Identity", "IdentityN"}
CARRIERS = re.compile("Placeholder|Variable|FakeParam")
ON_LISTS = re.compile("List|Optional")
ALSO_ON_LISTS = {op: f"{op}OfLists" for op in ("AddN", "ZerosLike")}
CONTROL_FLOW = {"Switch", "_SwitchN", "BlockLSTM", "BlockLSTMGrad", *FUNCTIONS}


@dataclass(frozen=True)
class Fault:
    kind: str  # Shrinking keeps this the same.
    detail: str
    settings: Sequence[Setting]  # It shows in the last.

    def __str__(self) -> str:
        return f"{self.kind} with {self.settings[-1]}: {self.detail}"


def op_types(graphs: Iterable[Any]) -> Iterator[str]:
    """With those that oneDNN has renamed under both names."""
    for node in (node for graph in graphs for node in graph.node):
        if node.op in ALSO_ON_LISTS and node.attr["T"].type == tf.variant.as_datatype_enum:
            yield ALSO_ON_LISTS[node.op]
        else:
            yield from (node.op, re.sub("^_Mkl(Native)?", "", node.op))


@contextmanager
def watching_ops() -> Iterator[set[str]]:
    """Gathers the op types of the graphs that TensorFlow builds meanwhile, after all rewriting."""
    ops: set[str] = set()
    context.enable_graph_collection()
    try:
        yield ops
        tf.raw_ops.Identity(input=0.0)  # The graph of a call that fails waits for one that works.
        for function in context.export_run_metadata().function_graphs:
            ops.update(op_types(function.partition_graphs))
    finally:
        context.disable_graph_collection()


def difference(expected: Expected, outcome: Outcome) -> tuple[str, str] | None:
    if isinstance(outcome, Exception):
        if type(outcome) is expected:
            return None
        # Only a truncated remainder by zero raises that, and hides a later fault of the call.
        if expected is tf.errors.InternalError and "incompatible shapes" in outcome.message:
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
    return all(
        (x.dtype, x.shape) == (y.dtype, y.shape)
        and (x.tobytes() == y.tobytes() or ((order(x) == order(y)) | is_nan(x) & is_nan(y)).all())
        for x, y in zip(a, b, strict=True)
    )


class Invalid(Exception):
    """TensorFlow cannot trace the program, or the oracle can decide none of its calls."""


class Call(NamedTuple):
    number: int
    arguments: list[tf.Tensor]
    values: list[tf.Tensor]  # Of the variables. Calls with equal ones share the tensor.
    expected: Expected
    accepted: list[Outcome]  # Most settings give the same bits, which need no second look.


Runner = Callable[[Call], list[np.ndarray]]


@cache
def lean_call_options() -> Any:
    config = context.context().config
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.append("function")
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return context.FunctionCallOptions(config_proto=config)


class Trial:
    """A traced program, and what its calls must give. Make it while Spotweld is off."""

    def __init__(self, program: Program) -> None:
        self.program = program
        values = program.tensors(VARIABLE)
        self.variables, self.held = list(map(tf.Variable, values[0])), values[0]
        self.writes = any(s.is_effect or "update(" in s.text for s in program.statements)
        self.leaves_nodes = any("without_compile_scope" in s.scopes for s in program.statements)
        try:
            self.source = program.load(self.variables)
            function = tf.function(self.source, program.signature(), autograph=False)
            self.function = function.get_concrete_function()
        except (*REFUSALS, SyntaxError, AssertionError) as error:  # The last, in nested gradients.
            raise Invalid from error
        try:
            oracle = Oracle(self.function.graph, self.variables, program.options)
        except ValueError as error:  # Shape inference sees more in a function that is read back.
            raise Invalid from error
        self.ops = Counter(oracle.function.op_types())
        self.calls: list[Call] = []
        for number, given in enumerate(zip(program.tensors(ARGUMENT), values, strict=True)):
            try:
                self.calls.append(Call(number, *given, oracle.run(*given), []))
            except Undecidable:
                continue
        if not self.calls:
            raise Invalid

    def call(self, function: Any, call: Call) -> list[np.ndarray]:
        for variable, old, new in zip(self.variables, self.held, call.values, strict=True):
            if self.writes or old is not new:  # Otherwise its packed form is to be used again.
                variable.assign(new, read_value=False)
        self.held = call.values
        return [array_of(tensor) for tensor in (*function(*call.arguments), *self.variables)]

    def eager_raises(self, call: Call, outcome: Outcome) -> bool:
        """The oracle skips dead nodes, but TensorFlow may keep one, such as a loop."""
        if not isinstance(outcome, Exception):
            return False
        return type(outcome_of(self.call, self.source, call)) is type(outcome)

    def stock_differs(self, call: Call) -> bool:
        """In a graph, the nodes that a scope leaves to TensorFlow may not give eager's results."""
        if not self.leaves_nodes:
            return False
        return bool(difference(call.expected, outcome_of(self.call, self.function, call)))

    def in_session(self, stack: ExitStack, ops: set[str]) -> Runner:
        v1 = tf.compat.v1
        with tf.Graph().as_default():
            inputs = [v1.placeholder(s.dtype, s.shape) for s in self.program.signature()]
            values = [v1.placeholder(v.dtype, v.shape) for v in self.variables]
            variables = [v1.Variable(value, use_resource=False) for value in values]
            start = v1.variables_initializer(variables)
            results = self.program.load(variables, gives_effects=True)(*inputs)
            results = tf.nest.map_structure(
                tf.identity, results
            )  # A fetched node may stay outside.
            session = v1.Session()
        stack.callback(session.close)

        def run(call: Call) -> list[np.ndarray]:
            session.run(start, dict(zip(values, map(array_of, call.values), strict=True)))
            feeds = dict(zip(inputs, map(array_of, call.arguments), strict=True))
            asked, told = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
            outputs, _ = session.run(results, feeds, asked, told)
            ops.update(op_types(told.partition_graphs))
            return list(map(np.array, (*outputs, *session.run(variables))))

        self.ops.update(op.type for op in session.graph.get_operations() if "Apply" in op.type)
        return run

    def outcomes(self, setting: Setting, calls: Sequence[Call], ops: set[str]) -> list[Outcome]:
        """Adds the op types that TensorFlow ran to `ops`, unless the setting is lean."""
        options, eager = setting.for_program(self.program), context.context()
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*(will not be faster|memory_budget)")
            imagine(setting.machine)
            stack.callback(imagine, REAL_MACHINE)
            if setting.is_lean:
                stack.callback(setattr, eager, "function_call_options", eager.function_call_options)
                eager.function_call_options = lean_call_options()
            else:
                stack.callback(lambda: ops.update(seen))
                seen = stack.enter_context(watching_ops())

            function = self.function
            if setting.way == FUNCTION:
                signature = self.program.signature()
                function = spotweld.function(self.source, signature, autograph=False, **options)
            else:
                spotweld.enable(**options)
                stack.callback(spotweld.disable)
            if setting.way in (ENABLED, FUNCTION):
                return [outcome_of(self.call, function, call) for call in calls]
            run = self.in_session(stack, ops)
            return [outcome_of(run, call) for call in calls]

    def engines_share(self) -> frozenset[str]:
        """The op types that TensorFlow must not run."""
        if self.leaves_nodes:
            return frozenset()
        share = (taken_ops() | CONTROL_FLOW | set(ALSO_ON_LISTS.values())) - PLUMBING
        lacked = (op for op in self.ops.keys() - share - PLUMBING if not CARRIERS.search(op))
        if not any(lacked):
            return share
        # A gradient has brought in an op that keeps its loop or branch outside, with their lists.
        return frozenset(op for op in share - CONTROL_FLOW if not ON_LISTS.search(op))

    def check_one(self, setting: Setting, before: list[Outcome]) -> tuple[str, str] | None:
        """Replaces the outcomes of the setting before with its own."""
        # A call that is repeated finds its binding, its packed weights and a short way.
        calls = self.calls[:: -1 if setting.runs_backwards else 1]
        calls += calls[-1:] * (2 if setting.way == FUNCTION else 1)
        fallbacks, ops = spotweld.stats()["fallback_runs"], set()
        outcomes = self.outcomes(setting, calls, ops)
        for call, outcome in zip(calls, outcomes, strict=True):
            if not any(same_bits(outcome, other) for other in call.accepted):
                found = difference(call.expected, outcome)
                if found and not self.eager_raises(call, outcome) and not self.stock_differs(call):
                    return found[0], f"call {call.number}: {found[1]}"
                call.accepted.append(outcome)
        if spotweld.stats()["fallback_runs"] != fallbacks:
            return "fall-back", "a cluster ran in TensorFlow"
        if left := ops & self.engines_share():
            return "left to TensorFlow", ", ".join(sorted(left))
        if not same_bits(outcomes[-1], outcomes[len(self.calls) - 1]):
            return "a repeat changes bits", f"call {calls[-1].number}"
        if setting.is_twin and not all(map(same_bits, outcomes, before)):
            return "threads change bits", "compare with threads=1"
        before[:] = outcomes
        return None

    def check(
        self, settings: Sequence[Setting], announce: Callable[[Setting], None] = lambda _: None
    ) -> Fault | None:
        """The first fault."""
        outcomes: list[Outcome] = []
        for i, setting in enumerate(settings):
            announce(setting)
            with np.errstate(all="ignore"):
                if found := self.check_one(setting, outcomes):
                    return Fault(*found, settings[i - setting.is_twin : i + 1])
        return None


def outcome_of(run: Callable[..., list[np.ndarray]], *arguments: Any) -> Outcome:
    try:
        return run(*arguments)
    except tf.errors.OpError as error:
        return error
