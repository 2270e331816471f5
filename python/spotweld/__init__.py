"""Spotweld: a graph engine and fusing compiler that plugs into TensorFlow.

    import spotweld
    spotweld.enable()
    model.fit(x, y)

It also runs models alone:

    outputs = spotweld.load("model.onnx").run({"input_ids": ids})

Importing this package does not import TensorFlow; `enable` does.
"""

import importlib as _importlib
import types as _types

from spotweld import _library
from spotweld._explain import Report, explain
from spotweld._library import Error, SpotweldWarning
from spotweld._lifetime import ScopedGraphManager
from spotweld._model import Model, load
from spotweld._scopes import (
    disable_autofuse,
    gradients_scope,
    keep_dtype_scope,
    optimizer_scope,
    recompute_scope,
    without_compile_scope,
)
from spotweld._switch import config_proto, disable, enable, function, stats
from spotweld._verify import Verdict, verify

__version__ = _library.version()
npu_config_proto = config_proto
npu_gradients_scope = gradients_scope
npu_optimizer_scope = optimizer_scope
npu_recompute_scope = recompute_scope
without_npu_compile_scope = without_compile_scope

__all__ = [
    "Error",
    "Model",
    "Report",
    "ScopedGraphManager",
    "SpotweldWarning",
    "Verdict",
    "__version__",
    "config_proto",
    "disable",
    "disable_autofuse",
    "enable",
    "explain",
    "function",
    "gradients_scope",
    "keep_dtype_scope",
    "load",
    "npu_config_proto",
    "npu_gradients_scope",
    "npu_optimizer_scope",
    "npu_recompute_scope",
    "optimizer_scope",
    "recompute_scope",
    "stats",
    "verify",
    "without_compile_scope",
    "without_npu_compile_scope",
]


def __getattr__(name: str) -> _types.ModuleType:
    if name in ("ops", "onnx_backend"):  # They import TensorFlow and ONNX, so only at first use.
        return _importlib.import_module(f"spotweld.{name}")
    raise AttributeError(f"module 'spotweld' has no attribute '{name}'")
