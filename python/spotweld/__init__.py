"""Spotweld: a graph engine and fusing compiler that plugs into TensorFlow.

    import spotweld
    spotweld.enable()
    model.fit(x, y)

Importing this package does not import TensorFlow; `enable` does.
"""

import importlib
from types import ModuleType

from spotweld._library import SpotweldWarning, version
from spotweld._switch import config_proto, disable, enable, stats

__version__ = version()
npu_config_proto = config_proto

__all__ = [
    "SpotweldWarning",
    "__version__",
    "config_proto",
    "disable",
    "enable",
    "npu_config_proto",
    "stats",
]


def __getattr__(name: str) -> ModuleType:
    if name == "ops":  # It imports TensorFlow, so it waits for its first use.
        return importlib.import_module("spotweld.ops")
    raise AttributeError(f"module 'spotweld' has no attribute '{name}'")
