"""Finds the line of the user's program that made a node."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import sysconfig
from typing import Any

LONGEST_CODE = 100
_UNSEEN, _KERAS, _LIBRARY, _USER = range(4)  # How much a line in such a file tells.
_TRACER = os.path.join(os.path.dirname(__file__), "_trace.py")
_INSTALLED = re.compile(r"^.*/(site|dist)-packages/")
_KERAS_PLUMBING = re.compile(r"keras/src/(backend(?!.*trainer)|ops/|utils/)")
_INLINED = re.compile(r"^\w+/_\d+/")  # What TensorFlow adds for a loop's or a branch's function.


def _folder(path: str) -> str:
    return os.path.join(path, "")


def _packages(*names: str) -> tuple[str, ...]:
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return tuple(_folder(os.path.dirname(file)) for file in files if file)


class Sources:
    """For a graph and the functions that it calls."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._ops: dict[Any, dict[str, Any]] = {}
        self._keras = _packages("keras", "tf_keras")
        self._frameworks = _packages("tensorflow", "spotweld")
        self._rank = functools.cache(self._rank_of)
        self._describe = functools.cache(_describe)

    def _rank_of(self, file: str) -> int:
        if file.startswith(self._keras):
            return _UNSEEN if _KERAS_PLUMBING.search(file) else _KERAS
        if file.startswith((*self._frameworks, "<frozen")) or "__autograph_generated" in file:
            return _UNSEEN
        if _INSTALLED.match(file):
            return _LIBRARY
        return _UNSEEN if file.startswith(_folder(sysconfig.get_path("stdlib"))) else _USER

    def _ops_of(self, graph: Any) -> dict[str, Any]:
        if graph not in self._ops:
            self._ops[graph] = {op.name: op for op in graph.get_operations()}
        return self._ops[graph]

    def _find(self, graph: Any, name: str) -> Any:
        """Optimizers name a node after the one that it came from, and the calls that led there."""
        ops, head = self._ops_of(graph), name
        while head and head not in ops:
            head = head.rpartition("/")[0]
        if not head or head == name:
            return ops.get(head)

        rest = _INLINED.sub("", name[len(head) + 1 :])
        for value in ops[head].node_def.attr.values():
            for callee in (value.func, *value.list.func):
                function = callee.name and graph._get_function(callee.name)
                if function and (found := self._find(function.graph, rest)):
                    return found
        return ops[head]

    def _find_anywhere(self, name: str) -> Any:
        """A function that is optimized alone has the names that it was traced with."""
        graphs = [self._graph]
        for graph in graphs:
            if op := self._find(graph, name):
                return op
            graphs += [f.graph for f in graph._functions.values() if f.graph not in graphs]
        return None

    def line_of(self, name: str) -> str:
        """As "model.py:12: y = tf.exp(x)", or empty."""
        op = self._find_anywhere(name)
        frames = (op and op.traceback) or ()
        best, best_rank = None, _UNSEEN
        for depth in reversed(range(len(frames))):
            frame = frames[depth]
            if (rank := self._rank(frame.filename)) > best_rank:
                best, best_rank = frame, rank
            if best_rank == _USER or frame.filename == _TRACER:  # Beyond it is the call of explain.
                break
        return self._describe(best.filename, best.lineno) if best else ""


def _describe(file: str, line: int) -> str:
    code = linecache.getline(file, line).strip()
    if len(code) > LONGEST_CODE:
        code = code[:LONGEST_CODE] + "..."
    shown = _INSTALLED.sub("", file).removeprefix(_folder(os.getcwd()))
    return f"{shown}:{line}" + (f": {code}" if code else "")
