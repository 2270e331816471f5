"""Wraps functions of TensorFlow's, and puts them back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def _wrap(original: Function, hook: Function) -> Function:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return wrapper


class Hooks:
    """Each row is an owner, its attribute, and a hook that takes the original and its arguments."""

    def __init__(self, *rows: tuple[Any, str, Function]) -> None:
        self._rows = rows
        self._originals: dict[tuple[Any, str], tuple[Function, Function]] = {}  # And the wrappers.

    def fit(self) -> bool:
        return all(hasattr(owner, name) for owner, name, _ in self._rows)

    def is_installed(self) -> bool:
        return bool(self._originals)

    def install(self) -> None:
        for owner, name, hook in self._rows:
            if (owner, name) not in self._originals:
                original = getattr(owner, name)
                self._originals[owner, name] = original, _wrap(original, hook)
                setattr(owner, name, self._originals[owner, name][1])

    def remove(self) -> None:
        for (owner, name), (original, wrapper) in list(self._originals.items()):
            if getattr(owner, name) is wrapper:  # Or else someone has wrapped it in turn.
                setattr(owner, name, original)
                del self._originals[owner, name]
