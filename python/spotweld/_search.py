"""Compares two runs of a trace, and looks for the first node that differs.

A tensor that is looked at must reach memory, which changes how the graph fuses. So the results are
compared first, on the graph as it is, and only then are its nodes probed.
"""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from spotweld import _library
from spotweld._compare import Comparison
from spotweld._noise import Noise
from spotweld._sources import Sources
from spotweld._trace import CALLS, Edit, Probe, Trace, callees, producer, type_of
from spotweld._verify import Verdict

FIRST_PROBES, FEWEST_PROBES, PROBED_BYTES = 256, 16, 1 << 28
MOST_NOISY_RUNS = 16
READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")
CONSUMERS = ("IteratorGetNext", "MultiDeviceIteratorGetNext", "QueueDequeue")
OPAQUE = (tf.resource, tf.variant)
NARROW = {
    "mixed_bfloat16": "bfloat16",
    "allow_mix_precision_bf16": "bfloat16",
    "mixed_float16": "float16",
    "allow_mix_precision_fp16": "float16",
    "allow_mix_precision": "float16",
}


class Node(NamedTuple):
    path: tuple[str, ...]
    name: str
    op: str
    tensors: list[str]  # Those of its outputs that are read, and can be compared.
    handles: list[int]  # The inputs of the whole function that it takes as resources.

    @property
    def full_name(self) -> str:
        return "/".join((*self.path, self.name))


def _live_nodes(function: Any) -> Iterator[Any]:
    """Each after its inputs, and otherwise in the order in which they were traced."""
    nodes = list(function.node_def)
    places = {node.name: place for place, node in enumerate(nodes)}

    def places_of(names: Any) -> set[int]:
        return {places[name] for name in map(producer, names) if name in places}

    waits: dict[int, int] = {}
    users: dict[int, list[int]] = {}
    stack = list(places_of((*function.ret.values(), *function.control_ret.values())))
    while stack:
        if (place := stack.pop()) not in waits:
            sources = places_of(nodes[place].input)
            waits[place] = len(sources)
            stack += sources
            for source in sources:
                users.setdefault(source, []).append(place)
    ready = sorted(place for place, count in waits.items() if not count)
    while ready:
        place = heapq.heappop(ready)
        yield nodes[place]
        for user in users.get(place, ()):
            waits[user] -= 1
            if not waits[user]:
                heapq.heappush(ready, user)


def _flatten(
    trace: Trace, name: str, path: tuple[str, ...], given: Sequence[Any]
) -> Iterator[Node]:
    """A call follows the nodes of its function. `given` has a handle's number for each argument."""
    function = trace.definition(name)
    handles = {arg.name: handle for arg, handle in zip(function.signature.input_arg, given)}
    nodes = list(_live_nodes(function))
    read: dict[str, list[str]] = {}
    for tensor in sorted({*function.ret.values(), *(x for node in nodes for x in node.input)}):
        if ":" in tensor:
            read.setdefault(producer(tensor), []).append(tensor)
    for node in nodes:
        taken = [handles.get(x) for x in node.input]
        if node.op in CALLS:
            yield from _flatten(trace, node.attr["f"].func.name, (*path, node.name), taken)
            taken = []
        typed = [(x, type_of(node, x)) for x in read.get(node.name, ()) if node.op != "Const"]
        tensors = [x for x, dtype in typed if dtype and tf.as_dtype(dtype) not in OPAQUE]
        yield Node(path, node.name, node.op, tensors, [x for x in taken if x is not None])


def _check_repeatable(trace: Trace) -> None:
    names = [trace.root]
    for name in names:
        for node in trace.definition(name).node_def:
            if node.op.startswith(CONSUMERS):
                raise ValueError(
                    f"spotweld.verify cannot run {trace.name} twice alike, since {node.name} "
                    f"({node.op}) takes new data each time: pass it one batch instead"
                )
            names += [callee.name for callee in callees(node) if callee.name not in names]


def _array(tensor: Any) -> Any:
    return np.zeros(0) if tensor.dtype in OPAQUE else np.asarray(tensor.numpy())


class Search:
    def __init__(self, trace: Trace, tolerance: float | None) -> None:
        _check_repeatable(trace)
        self._trace = trace
        self._tolerance = tolerance
        self._narrow = NARROW.get(trace.options.get("precision_mode", ""))
        self._outputs = trace.definition(trace.root).signature.output_arg
        self._bytes = 0  # Of the last probes.

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        inputs = self._trace.inputs
        given = [i if x.dtype == tf.resource else None for i, x in enumerate(inputs)]
        return list(_flatten(self._trace, self._trace.root, (), given))

    def _run(self, options: Any, probes: Sequence[Probe], edit: Edit | None = None) -> list[Any]:
        """The probes; or without any, the outputs and then the variables."""
        outputs, variables = self._trace.run(options, probes, seeds=True, edit=edit)
        return list(map(_array, outputs[len(self._outputs) :] if probes else outputs + variables))

    def _suspects(self, got: Any, want: Any, starts: Iterable[Any]) -> dict[int, Comparison]:
        """The results that are past the tolerance."""
        every = (Comparison(*x, self._tolerance, self._narrow) for x in zip(got, want, starts))
        return {i: comparison for i, comparison in enumerate(every) if not comparison.agrees()}

    def _first_fault(
        self, suspects: dict[int, Comparison], probes: Sequence[Probe]
    ) -> tuple[int, str] | None:
        for number in range(0 if self._tolerance == 0 else MOST_NOISY_RUNS):
            if not suspects:
                break
            try:
                noisy = self._run(None, probes, Noise(number, self._narrow).add_to)
            except tf.errors.OpError:  # A check of the function's own minds the noise.
                continue
            for i, comparison in suspects.items():
                comparison.allow(noisy[i])
            suspects = {i: each for i, each in suspects.items() if not each.agrees()}
        return next(((i, fault) for i, each in suspects.items() if (fault := each.fault())), None)

    def _check_repeat(self, suspects: dict[int, Comparison]) -> None:
        """Otherwise what changes from run to run would pass for noise."""
        again = self._run(None, ()) if suspects else []
        for i, comparison in suspects.items():
            if not comparison.accepts(again[i]):
                raise ValueError(
                    f"spotweld.verify cannot run {self._trace.name} twice alike: in TensorFlow"
                    f" alone, {self._maker_of(i)[0]} changes from run to run"
                )

    def _probe(self, places: Sequence[int]) -> tuple[int, str] | None:
        """The first of these nodes that differs, and how."""
        owners = [place for place in places for _ in self._nodes[place].tensors]
        probes = [(self._nodes[at].path, x) for at in places for x in self._nodes[at].tensors]
        want = self._run(None, probes)
        self._bytes = sum(value.nbytes for value in want)
        try:
            got = self._run(self._trace.options, probes)
        except tf.errors.OpError:
            return None
        found = self._first_fault(self._suspects(got, want, [None] * len(got)), probes)
        return found and (owners[found[0]], found[1])

    def _scan(self, places: list[int]) -> tuple[int, str] | None:
        """Probes all of them, as many at a time as fit in memory."""
        count = FIRST_PROBES
        while places:
            if found := self._probe(places[:count]):
                return found
            places = places[count:]
            count = max(FEWEST_PROBES, min(4 * count, count * PROBED_BYTES // (self._bytes + 1)))
        return None

    def _bisect(self, places: list[int]) -> tuple[int, str] | None:
        """Probes one at a time, which leaves the fusions before it as they were."""
        earliest = None
        while places:
            middle = len(places) // 2
            found = self._probe(places[middle : middle + 1])
            earliest = found or earliest
            places = places[:middle] if found else places[middle + 1 :]
        return earliest

    def _last_writer(self, handles: Sequence[int], end: int) -> int | None:
        for place in reversed(range(end)):
            node = self._nodes[place]
            if node.op not in READS and set(handles) & set(node.handles):
                return place
        return None

    def _maker_of(self, result: int) -> tuple[str, int | None]:
        """What the user calls that result, and the node that makes it."""
        trace = self._trace
        if result < len(self._outputs):
            name = producer(trace.definition(trace.root).ret[self._outputs[result].name])
            places = (i for i, node in enumerate(self._nodes) if node[:2] == ((), name))
            return f"output {result}", next(places, None)
        at = trace.variables[result - len(self._outputs)]
        names = (v.name for v in trace.graph.variables if v.handle is trace.inputs[at])
        name = next(names, trace.graph.inputs[at].op.name)
        return f"the variable {name}", self._last_writer([at], len(self._nodes))

    def _blame(self, result: int, fault: str) -> Verdict:
        what, maker = self._maker_of(result)
        headline = f"Spotweld differs from TensorFlow in {what}: {fault}."
        places = [i for i, node in enumerate(self._nodes) if node.tensors]
        found, remark = self._scan(places), ""
        if not found and (found := self._bisect([i for i in places if i <= (maker or 0)])):
            remark = "\nIt differs only when fused, so the fault may be in a node before it."
        place, fault = found or (maker, fault)
        if place is None:
            return Verdict(False, headline)
        if self._nodes[place].op == "ReadVariableOp":  # It only shows what was written.
            place = self._last_writer(self._nodes[place].handles, place) or place
        node = self._nodes[place]
        source = Sources(self._trace.graph).line_of(node.full_name)
        message = (
            f"{headline}\nThe first node that differs is {node.full_name} ({node.op}): {fault}."
        )
        message += f"\n    {source}" * bool(source) + remark
        return Verdict(False, message, node.full_name, node.op, source or None)

    def judge(self) -> Verdict:
        trace = self._trace
        want = self._run(None, ())
        runs = _library.stats()["runs"]
        try:
            got = self._run(trace.options, ())
        except tf.errors.OpError as error:
            return Verdict(False, f"Spotweld fails where TensorFlow does not: {error.message}")
        has_run = _library.stats()["runs"] > runs
        starts = [None] * len(self._outputs) + [_array(trace.values[i]) for i in trace.variables]
        suspects = self._suspects(got, want, starts)
        self._check_repeat(suspects)
        if found := self._first_fault(suspects, ()):
            return self._blame(*found)

        message = (
            f"Spotweld agrees with TensorFlow on {trace.name} "
            f"(outputs: {len(self._outputs)}, variables: {len(trace.variables)})."
        )
        if suspects:
            message += (
                f" In {len(suspects)} of those it is past the tolerance, but so is TensorFlow when"
                " it rounds another way."
            )
        if not has_run:
            message += " But the engine ran no part of it; spotweld.explain says why."
        return Verdict(True, message)
