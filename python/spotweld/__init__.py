"""Spotweld: a graph engine and fusing compiler that plugs into TensorFlow.

    import spotweld
    spotweld.enable()
    model.fit(x, y)

It also runs models alone:

    outputs = spotweld.load("model.onnx").run({"input_ids": ids})

Importing this package does not import TensorFlow; `enable` does.
"""

import importlib
from types import ModuleType

from spotweld._explain import Report, explain
from spotweld._library import Error, SpotweldWarning, version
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

__version__ = version()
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


def __getattr__(name: str) -> ModuleType:
    if name == "ops":  # It imports TensorFlow, so it waits for its first use.
        return importlib.import_module("spotweld.ops")
    raise AttributeError(f"module 'spotweld' has no attribute '{name}'")
