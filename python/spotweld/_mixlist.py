"""Turns `modify_mixlist` into the moves that the library reads: "black+MatMul,black-Exp"."""

from __future__ import annotations

import difflib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from spotweld import _library

OPTION = "modify_mixlist"
SIGNS = {"to-add": "+", "to-remove": "-"}
LISTS = ("white-list", "gray-list", "black-list")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep the last of two equal keys, and drop the other's ops in silence."""
    keys = [key for key, _ in pairs]
    for key in keys:
        if keys.count(key) > 1:
            raise ValueError(f"the key '{key}' appears twice in one object")
    return dict(pairs)


def _load(path: str) -> object:
    try:
        with open(path, "rb") as file:
            return json.loads(file.read(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None


def _entries(table: object, keys: Collection[str], where: str) -> Iterator[tuple[str, object]]:
    choices = ", ".join(keys)
    if not isinstance(table, Mapping):
        raise ValueError(f"{where} must be an object with the keys {choices}, not {table!r:.80}")
    for key, value in table.items():
        if key not in keys:
            raise ValueError(f"{where} cannot have the key {key!r}: choose from {choices}")
        yield key, value


def _check_op(op: object, known: list[str], where: str) -> None:
    if op in known:
        return
    from spotweld import _tensorflow

    if not (isinstance(op, str) and op.isascii() and op.isidentifier() and _tensorflow.has_op(op)):
        names = {name.lower(): name for name in known}
        close = difflib.get_close_matches(str(op).lower(), names, n=1)
        hint = f"did you mean '{names[close[0]]}'?" if close else "see the names in tf.raw_ops"
        raise ValueError(f"{where}: TensorFlow has no op {op!r:.80}; {hint}")


def _moves(mixlist: object) -> Iterator[str]:
    known = _library.op_names()
    places: dict[str, set[tuple[str, str]]] = {}
    for name, changes in _entries(mixlist, LISTS, "the mix list"):
        for action, ops in _entries(changes, SIGNS, name):
            where = f"{name}, {action}"
            if not isinstance(ops, (list, tuple, set, frozenset)):
                raise ValueError(f"{where} must be a list of op types, not {ops!r:.80}")
            for op in ops:
                _check_op(op, known, where)
                for other, other_action in places.setdefault(op, set()):
                    if other != name and action == other_action == "to-add":
                        raise ValueError(f"{where}: '{op}' is added to both {other} and {name}")
                    if other == name and action != other_action:
                        raise ValueError(f"{name}: '{op}' is both added and removed")
                places[op].add((name, action))
                yield name.partition("-")[0] + SIGNS[action] + op


def spell(value: object) -> str:
    """`value` is a mapping, or the path of a JSON file."""
    if not isinstance(value, (Mapping, str, bytes, os.PathLike)):
        raise ValueError(f"option {OPTION} cannot be {value!r:.80}: choose a path, a dict or None")
    path = None if isinstance(value, Mapping) else os.fsdecode(value)
    try:
        return ",".join(sorted(set(_moves(value if path is None else _load(path)))))
    except ValueError as error:
        file = "" if path is None else f", file '{path}'"
        raise ValueError(f"option {OPTION}{file}: {error}") from None
