"""Runs a small function on the thread that calls it.

TensorFlow hands each function to its pool and sleeps, which takes longer than a small one runs. An
eager op it runs in place, also if that op is a call. So a small graph gets a twin that can be
inlined into such an op. Only graphs without effects do: if the twin fails, the function itself
runs, and gives the error as usual.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import threading
import weakref
from typing import Any

from tensorflow.python.framework import dtypes, errors

from spotweld import _library

OP = b"StatefulPartitionedCall"
MOST_NODES, MOST_ELEMENTS = 256, 1 << 18  # They bound what a dead twin holds; see _release.
MOST_DEAD = 16
READS = frozenset(("ReadVariableOp", "ResourceGather"))

_lock = threading.RLock()
_live: collections.Counter[str] = collections.Counter()  # Twins, by TensorFlow's wrapper of OP.
_dead: collections.Counter[str] = collections.Counter()


@functools.cache
def _known_ops() -> frozenset[str]:
    return frozenset(
        (*_library.op_names(), "Const", "Identity", "IdentityN", "NoOp", "Placeholder")
    )


def suits(graph: Any) -> bool:
    """The ops must be the engine's, since TensorFlow would run others one at a time."""
    nodes = graph.get_operations()
    if len(nodes) > MOST_NODES or not graph.inputs or not graph.outputs:
        return False
    if any(
        op.device or (op.type not in READS and (op._is_stateful or op.type not in _known_ops()))
        for op in nodes
    ):
        return False
    held = [*graph.variables, *(op.outputs[0] for op in nodes if op.type == "Const")]
    sizes = [value.shape.num_elements() for value in held]
    return None not in sizes and sum(sizes) <= MOST_ELEMENTS


def _twin_of(function: Any, marker: str, options: bytes) -> Any:
    """Inlining loses the marker and the shapes of the arguments, so the nodes carry both."""
    twin = copy.deepcopy(function.cached_definition)
    twin.signature.name += "_direct"
    twin.ClearField("attr")
    shaped = {
        argument.name: given.shape
        for argument, given in zip(twin.signature.input_arg, function.graph.inputs)
        if given.dtype not in (dtypes.resource, dtypes.variant) and given.shape.rank is not None
    }
    for node in twin.node_def:
        node.input[:] = [f"{x}/spotweld_shape:output:0" if x in shaped else x for x in node.input]
    for argument in twin.signature.input_arg:
        if argument.name in shaped:
            node = twin.node_def.add(name=f"{argument.name}/spotweld_shape", op="EnsureShape")
            node.input.append(argument.name)
            node.attr["T"].type = argument.type
            node.attr["shape"].shape.CopyFrom(shaped[argument.name].as_proto())
    for node in twin.node_def:
        node.attr[marker].s = options
    return twin


def _release(eager: Any, name: str, wrapper: str) -> None:
    """TensorFlow keeps a twin's kernels under a wrapper, which all calls with as many inputs and
    outputs share. Removing that has the live ones compile again, so it waits until it pays."""
    with _lock, contextlib.suppress(errors.OpError):
        _live[wrapper] -= 1
        _dead[wrapper] += 1
        eager.remove_function(name)
        if not _live[wrapper] or _dead[wrapper] >= _live[wrapper] + MOST_DEAD:
            del _dead[wrapper]
            eager.remove_function(wrapper)


class Twin:
    """It stays in the eager context while this object lives. `attrs` are those that OP needs."""

    def __init__(self, eager: Any, function: Any, marker: str, options: bytes) -> None:
        twin = _twin_of(function, marker, options)
        name = twin.signature.name
        inputs = [argument.type for argument in twin.signature.input_arg]
        outputs = [argument.type for argument in twin.signature.output_arg]
        wrapper = (
            f"__wrapped__{OP.decode()}_Tin_{len(inputs)}_Tout_{len(outputs)}"
            "_device_/job:localhost/replica:0/task:0/device:CPU:0"
        )
        with _lock:
            eager.add_function_def(twin)
            _live[wrapper] += 1
        weakref.finalize(self, _release, eager, name, wrapper).atexit = False
        self.attrs = {"Tin": inputs, "Tout": outputs, "f": name, "config": ""}
