"""The scopes. Each marks the nodes that are traced inside it, and does nothing in eager mode.

Marks reach into called functions, loops and branches, nest, and survive saving and loading.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

_regions = itertools.count(1)


def _scope(**marks: int) -> contextlib.AbstractContextManager[None]:
    from spotweld import _marks

    return _marks.scope(marks)


@contextlib.contextmanager
def keep_dtype_scope() -> Iterator[None]:
    """The nodes, and their gradients, ignore `precision_mode`."""
    with _scope(_keep_dtype=1):
        yield


@contextlib.contextmanager
def recompute_scope() -> Iterator[None]:
    """The results are not kept for backward nodes, but computed again just before those need them.

    Each use of the scope is one region, whose inputs are kept. Random draws stay the same.
    """
    with _scope(_recompute=True, _recompute_region=next(_regions)):
        yield


@contextlib.contextmanager
def gradients_scope() -> Iterator[None]:
    """Marks backward nodes. Those that `GradientTape` or `tf.gradients` make count without it."""
    with _scope(_backward=True):
        yield


@contextlib.contextmanager
def optimizer_scope() -> Iterator[None]:
    """Marks the update of the weights, which runs in full precision and is never recomputed."""
    with _scope(_optimizer=True):
        yield


@contextlib.contextmanager
def without_compile_scope() -> Iterator[None]:
    """The nodes stay in TensorFlow."""
    with _scope(_without_npu_compile=True):
        yield


@contextlib.contextmanager
def disable_autofuse() -> Iterator[None]:
    """The nodes run in the engine, unfused."""
    with _scope(_disable_autofuse_scope=True):
        yield
