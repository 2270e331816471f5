"""All that reaches into TensorFlow's Python side.

While Spotweld is on, a small ConfigProto is laid over that of each call from eager code and each
new session. It turns off the Grappler passes that would change results. Being part of the key under
which TensorFlow keeps optimized functions, it also makes every thread follow a switch at once. The
user's own settings are never written, and nothing that is traced or saved holds a trace of it.
"""

from __future__ import annotations

import contextlib
import copy
import difflib
import itertools
import re
import sys
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, meta_graph_pb2, rewriter_config_pb2
from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session, session
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import polymorphic_function
from tensorflow.python.framework import func_graph, op_def_registry
from tensorflow.python.grappler import tf_optimizer

from spotweld import _calls, _function, _interrupts, _library, _lifetime, _marks, _tasks, _tf_keras
from spotweld._hooks import Function, Hooks

OLDEST = (2, 16)
LOOPS_SEEN = "_spotweld_loops"  # Of a session: its graph's version, and whether that may loop.
OFF = rewriter_config_pb2.RewriterConfig.OFF

enabled: _function.Settings | None = None
_overlay = b""
_has_gpu = False
_eager_context: object = None  # Keeps alive what the library fetches the bodies of functions from.


def _call_attrs(original: Function, options: Any) -> Any:
    attrs = original(options)
    if context.executing_eagerly() and isinstance(attrs["config_proto"], bytes):
        attrs["config_proto"] += _overlay  # Protocol buffers merge by concatenation.
    return attrs


def _run(original: Function, *args: Any, **kwargs: Any) -> Any:
    with contextlib.nullcontext() if _lifetime.current is None else _lifetime.one_run():
        result = _interrupts.call(True, original, *args, **kwargs)
    _library.issue_warnings()
    return result


def _run_session(original: Function, self: Any, options: Any, feeds: Any, *args: Any) -> Any:
    """A fed array that has more owners after the run has been kept, perhaps as a variable.

    A tiny run takes 150 microseconds, so one without loops skips all that it can.
    """
    version, may_loop = self.__dict__.get(LOOPS_SEEN, (-1, False))
    if not may_loop and version != (version := self._graph.version):
        may_loop = _interrupts.may_loop(self._graph)
        self.__dict__[LOOPS_SEEN] = version, may_loop
    owners = [*map(sys.getrefcount, feeds.values())]
    try:
        if may_loop or _lifetime.current is not None:
            return _run(original, self, options, feeds, *args)
        return original(self, options, feeds, *args)
    finally:
        if owners != (now := [*map(sys.getrefcount, feeds.values())]):
            for array in itertools.compress(feeds.values(), map(int.__lt__, owners, now)):
                _library.lend_array(array)
        if _library.warning_count.value:
            _library.issue_warnings()


def _from_dlpack(original: Function, capsule: object, *args: Any) -> Any:
    _library.lend_dlpack(capsule)
    return original(capsule, *args)


def _share_context(capsule: object) -> None:
    global _eager_context
    _library.set_eager_context(None if _tasks.served else capsule)
    _eager_context = capsule


def share_context() -> None:
    _share_context(context.context()._handle)


def _call_function(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
    if self._context_handle is not _eager_context:
        _share_context(self._context_handle)
    return _run(original, self, *args, **kwargs)


def _new_session(
    original: Function, self: Any, target: Any = "", graph: Any = None, config: Any = None
) -> None:
    original(self, target, graph, session_config(None) if config is None else config)


def _new_function_graph(original: Function, *args: Any, **kwargs: Any) -> None:
    """A trace starts, and tf-keras may have been imported since the last."""
    if _overlay and not _has_gpu:
        _tf_keras.patch()
    original(*args, **kwargs)


def _optimize_graph(
    original: Function, config_proto: Any, metagraph: Any, *args: Any, **kwargs: Any
) -> Any:
    """Freezing and converting optimize graphs that are kept, not run."""
    if isinstance(config_proto, config_pb2.ConfigProto):
        config_proto = config_pb2.ConfigProto.FromString(config_proto.SerializeToString())
        config_proto.graph_options.rewrite_options.use_plugin_optimizers = OFF
    if _function.settings_of and isinstance(metagraph, meta_graph_pb2.MetaGraphDef):
        metagraph = copy.deepcopy(metagraph)
        _function.unmark(metagraph.graph_def.library)
    return original(config_proto, metagraph, *args, **kwargs)


_HOOKS = Hooks(
    (context.FunctionCallOptions, "as_attrs", _call_attrs),
    (polymorphic_function.Function, "__call__", _calls.call),
    (context.Context, "call_function", _call_function),
    (func_graph.FuncGraph, "__init__", _new_function_graph),
    (session.BaseSession, "__init__", _new_session),
    (session.BaseSession, "_call_tf_sessionrun", _run_session),
    (pywrap_tfe, "TFE_FromDlpackCapsule", _from_dlpack),
    (tf_optimizer, "OptimizeGraph", _optimize_graph),
)


def load() -> str | None:
    """Hands the library to TensorFlow, once. Returns what prevents that, if anything does."""
    release = tuple(map(int, re.findall(r"\d+", tf.__version__)[:2]))
    if not OLDEST <= release < (3,) or not all(
        map(Hooks.fit, (_HOOKS, _function.HOOKS, _marks.HOOKS, _tasks.HOOKS))
    ):
        return f"it needs TensorFlow 2.{OLDEST[1]} or a later 2.x, and this is {tf.__version__}"
    if _library.is_registered():
        return None
    if obstacle := _library.obstacle():
        return obstacle
    # The public wrapper would also reset the visible devices.
    pywrap_tf_session.TF_LoadPluggableDeviceLibrary(_library.PATH)
    return None


def has_op(name: str) -> bool:
    return op_def_registry.get(name) is not None


def check_op_types(names: str) -> None:
    for name in re.findall(r"[^, ]+", names):
        if not has_op(name):
            close = difflib.get_close_matches(name, dir(tf.raw_ops))
            raise ValueError(
                f"exclude_ops: TensorFlow has no op '{name}'; the choices are the names in "
                f"tf.raw_ops, such as {', '.join(close or ['MatMul'])}"
            )


def sees_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def make_overlay(number: int, *, keep_passes: bool) -> bytes:
    """`number` tells one set of options from the others. It counts from 1."""
    config = config_pb2.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.min_graph_nodes = -number  # Any negative value means that no graph is too small.
    if not keep_passes:
        rewrites.arithmetic_optimization = rewrites.constant_folding = rewrites.remapping = OFF
        # In a large graph it sums gradients in temporary variables, which cuts the step in two.
        rewrites.memory_optimization = rewrites.NO_MEM_OPT
    return bytes(config.SerializeToString(deterministic=True))


def session_config(config: Any) -> Any:
    """A copy of the config, or of the one that a session gets by default, with the overlay."""
    base = context.context().config if config is None else config
    if not isinstance(base, config_pb2.ConfigProto):
        raise TypeError(f"config must be a ConfigProto, not {type(base).__name__}")
    return config_pb2.ConfigProto.FromString(base.SerializeToString() + _overlay)


def adapter_options(config: Any) -> dict[str, object]:
    """What a config for the Ascend adapter says that bears on results."""
    optimizers = config.graph_options.rewrite_options.custom_optimizers if config else ()
    return {
        name.removesuffix("_v2"): value.s
        for optimizer in optimizers
        if optimizer.name == "NpuOptimizer"
        for name, value in sorted(optimizer.parameter_map.items())
        if name in ("precision_mode", "precision_mode_v2", "modify_mixlist") and value.s
    }


def install_hooks() -> None:
    """They change no call but those of a `spotweld.function`, until `switch_on`."""
    _HOOKS.install()
    _marks.switch_on()
    _tasks.switch_on()


def make_function(fn: Function, settings: _function.Settings | None, **tracing: object) -> Any:
    if settings:
        install_hooks()
        _function.HOOKS.install()
    return _function.make(fn, settings, **tracing)


def switch_on(settings: _function.Settings) -> None:
    global _overlay, _has_gpu, enabled
    enabled = settings
    _overlay, _has_gpu = settings.overlay, settings.has_gpu
    _calls.switch(is_on=settings.short_calls)
    install_hooks()


def switch_off() -> None:
    global _overlay, enabled
    _overlay, enabled = b"", None
    _calls.switch(is_on=False)
    _tf_keras.restore()
    if _function.settings_of:
        return
    _share_context(None)
    _function.HOOKS.remove()
    _tasks.HOOKS.remove()
    _marks.switch_off()
    _HOOKS.remove()
