"""The cases of the `onnx` package's backend suite. Each passes, or is refused by name."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import onnx_calls
import spotweld
from spotweld import onnx_backend

LEAST_PASSING = 1900


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows, on purpose.
        return load_model_tests(kind="node")


def as_arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def expected_outputs(case, inputs, outputs):
    # The suite made these in float32, and has 1.9e-7 where 0 is right. That is beyond its own
    # tolerance, so they are made again in float64.
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        y = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        return [np.stack([y.real, y.imag], -1).astype(np.float32)]
    return outputs


def ops_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from ops_of(attribute.g)


def run_case(case, **options):
    model = onnx_backend.prepare(case.model, **options)
    for inputs, outputs in case.data_sets:
        inputs = as_arrays(inputs)
        wanted = expected_outputs(case, inputs, as_arrays(outputs))
        Runner.assert_similar_outputs(wanted, model.run(inputs), case.rtol, case.atol)


def is_refusal(case, message):
    """Whether it says that something is lacking, and names an op or a type of the case."""
    lack = message.partition(" lacks")[2]
    names = "|".join(["the type", "an input that", "an output that", *ops_of(case.model.graph)])
    return re.search(names, lack)


def test_node_cases(cases):
    passed, faults, used = 0, [], set()
    for case in cases:
        try:
            run_case(case)
        except spotweld.Error as error:
            if not is_refusal(case, str(error)):
                faults.append(f"{case.name}: {error}")
        except AssertionError as error:
            faults.append(f"{case.name}: {error}")
        else:
            passed += 1
            used.update(ops_of(case.model.graph))
    assert not faults, "\n".join(faults)
    assert passed >= LEAST_PASSING

    # The suite has sequences and optionals only as inputs and outputs: test_onnx_flow.py has them.
    rows = onnx_calls.rows()
    assert not [op for op in rows if op not in used and not re.search("Sequence|^Optional$", op)]
