"""ONNX's backend interface: `prepare(model).run(inputs)`. It needs the `onnx` package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from spotweld._library import Error
from spotweld._model import Model, load

__all__ = ["Backend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, object]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    if len(values) != len(names):
        raise Error(f"the model takes {len(names)} inputs, {list(names)}, but got {len(values)}")
    return dict(zip(names, values))


class _Prepared(base.BackendRep):
    def __init__(self, model: Model, graph: onnx.GraphProto) -> None:
        self._model = model
        given = {tensor.name for tensor in graph.initializer}
        self._required = [name for name in model.inputs if name not in given]
        self._names = [output.name for output in graph.output]
        self._outputs = base.namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, or the inputs that have no initializer in their order.

        The result is a tuple that also takes the outputs' names as keys.
        """
        results = self._model.run(_by_name(self._required, inputs))
        return self._outputs(*(results[name] for name in self._names))


class Backend(base.Backend):
    """Keyword arguments are the options of `spotweld.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> _Prepared:
        if not cls.supports_device(device):
            raise Error(f"the device must be CPU, not {device}")
        # ONNX's test runner passes a case's tolerances on to the backend.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return _Prepared(load(model.SerializeToString(), **options), model.graph)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the newest opset unless `opset_version` names another."""
        named = _by_name([name for name in node.input if name], inputs)
        arrays = {name: np.asarray(value) for name, value in named.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = helper.make_model(helper.make_graph([node], node.op_type, ports, outputs))
        model.opset_import[0].version = kwargs.pop("opset_version", model.opset_import[0].version)
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
