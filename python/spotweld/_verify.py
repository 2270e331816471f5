"""`spotweld.verify`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True, repr=False)
class Verdict:
    """True if Spotweld and TensorFlow agree, so `assert verdict, verdict` checks and explains.

    Attributes:
        ok: Its truth value.
        message: What it prints as.
        node: The first node that differs, or None. Its `op` and `source` line come with it.
    """

    __module__ = "spotweld"

    ok: bool
    message: str
    node: str | None = None
    op: str | None = None
    source: str | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message


def verify(
    fn: Callable[..., Any], /, *args: Any, tolerance: float | None = None, **kwargs: Any
) -> Verdict:
    """Runs `fn(*args, **kwargs)` with and without Spotweld, and names the first node that differs.

    `fn` and the options are as for `explain`. Each run works on copies of the variables, and draws
    the same random numbers. Other effects, such as prints, happen in each run. `tolerance` is
    relative, and by default follows the dtype and `precision_mode`; 0 asks for equal values.

    Raises:
        ValueError: No two runs of `fn` are alike, as when it takes from an iterator or a queue.
    """
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"tolerance cannot be {tolerance!r}: choose a number from 0 up")
    from spotweld import _search, _trace

    with _trace.aside("verify", fn, args, kwargs) as trace:
        return _search.Search(trace, tolerance).judge()
