"""What the library tells and takes only for tests."""

from __future__ import annotations

import ctypes
import itertools
from collections import Counter
from functools import cache

import spotweld
from spotweld import _library

from .prelude import imagine

_flow_row = _library._bind("sw_internal_flow_row", ctypes.c_char_p, ctypes.c_int)
_schedule_count = _library._bind(
    "sw_internal_schedule_count", ctypes.c_char_p, ctypes.c_int, ctypes.POINTER(ctypes.c_int64)
)

REAL_MACHINE = imagine((0, 0, 0))
imagine(REAL_MACHINE)


@cache
def taken_ops() -> frozenset[str]:
    """The op types of the import tables."""
    flow = itertools.takewhile(bool, map(_flow_row, itertools.count()))
    return frozenset((*_library.op_names(), *(name.decode() for name in flow)))


def schedule_counts() -> Counter[str]:
    """How many bindings of this process have had each schedule."""
    count = ctypes.c_int64()
    names = itertools.takewhile(bool, (_schedule_count(i, count) for i in itertools.count()))
    return Counter({name.decode(): count.value for name in names})


@cache
def instruction_sets() -> list[str]:
    """Those that this machine can run, best first."""
    found = []
    for isa in ("avx512", "avx2", "portable"):
        try:
            spotweld.enable(isa=isa)
            found.append(isa)
        except ValueError:
            pass
    spotweld.disable()
    return found
