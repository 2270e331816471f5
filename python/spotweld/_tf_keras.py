"""Has tf-keras trace its LSTM and GRU as the plain loops that it runs in eager mode.

In a graph it wraps that loop in a call that may be swapped for cuDNN's. TensorFlow never inlines
the call, so its forward and backward halves arrive as separate graphs, with tensor lists between
them. The loop over the layer's cell would not do: it drops the same inputs in every step.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from tensorflow.python.saved_model import save_context

from spotweld._hooks import Function, Hooks

_hooks: dict[str, Hooks] = {}


def _select(plain: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
    return (original if save_context.in_save_context() else plain)(*args, **kwargs)


def patch() -> None:
    """Does nothing until tf-keras is imported."""
    for kind in ("lstm", "gru"):
        module = sys.modules.get(f"tf_keras.src.layers.rnn.{kind}")
        plain = getattr(module, f"standard_{kind}", None)
        if plain:
            row = module, f"{kind}_with_backend_selection", functools.partial(_select, plain)
            hooks = _hooks.setdefault(kind, Hooks(row))
            if hooks.fit():
                hooks.install()


def restore() -> None:
    for hooks in _hooks.values():
        hooks.remove()


@contextlib.contextmanager
def plain_loops(*, wanted: bool) -> Iterator[None]:
    """The same for one trace. The two forms give the same results, so others may see either."""
    patches = wanted and not any(hooks.is_installed() for hooks in _hooks.values())
    if patches:
        patch()
    try:
        yield
    finally:
        if patches:
            restore()
