"""Small ONNX models from their text form."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import seeds
import spotweld

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def parse(text, opset=22, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def load(model, **options):
    contents = model.SerializeToString()
    seeds.keep("onnx", contents)
    return spotweld.load(contents, **options)


def run(model, **inputs):
    return list(load(model).run(inputs).values())


def assert_close(got, wanted, tolerance=1e-5):
    assert len(got) == len(wanted)
    for x, y in zip(got, wanted):
        assert x.shape == np.shape(y)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def agree(model, *feeds, tolerance=1e-5):
    """Compares with ONNX's reference evaluator. Returns how often the model was compiled."""
    ours, theirs = load(model), ReferenceEvaluator(model)
    before = spotweld.stats()["compilations"]
    for feed in feeds:
        assert_close(list(ours.run(feed).values()), theirs.run(None, feed), tolerance)
    return spotweld.stats()["compilations"] - before
