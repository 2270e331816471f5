"""Has tf-keras trace its LSTM and GRU as plain loops.

Their other form is a call that may be swapped for cuDNN's. TensorFlow never inlines it, so its
forward and backward halves arrive as separate graphs, with tensor lists between them.
"""

from __future__ import annotations

import sys
from typing import Any

from tensorflow.python.eager import context
from tensorflow.python.saved_model import save_context

_FLAG = "_could_use_gpu_kernel"
_LAYERS = {"tf_keras.src.layers.rnn.lstm": "LSTM", "tf_keras.src.layers.rnn.gru": "GRU"}


class _PlainWhileTracing:
    """Stands in front of each layer's own flag, which keeps its value."""

    def __get__(self, layer: Any, owner: type) -> Any:
        if layer is None:
            return self
        if _FLAG not in vars(layer):
            raise AttributeError(_FLAG)
        if not vars(layer)[_FLAG] or context.executing_eagerly() or save_context.in_save_context():
            return vars(layer)[_FLAG]
        return bool(layer.dropout) and layer.implementation == 1  # The forms then drop differently.

    def __set__(self, layer: Any, value: Any) -> None:
        vars(layer)[_FLAG] = value


def _classes() -> list[type]:
    found = (getattr(sys.modules.get(module), name, None) for module, name in _LAYERS.items())
    return [layer for layer in found if layer]


def patch() -> None:
    """Does nothing until tf-keras is imported."""
    for layer in _classes():
        if _FLAG not in vars(layer):
            setattr(layer, _FLAG, _PlainWhileTracing())


def restore() -> None:
    for layer in _classes():
        if isinstance(vars(layer).get(_FLAG), _PlainWhileTracing):
            delattr(layer, _FLAG)
