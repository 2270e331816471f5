"""Graphs that TensorFlow would never write. The findings of scripts/fuzz-parsers belong here."""

import numpy as np
import pytest
import tensorflow as tf

import spotweld

AttrValue = tf.compat.v1.AttrValue


def attr_value(value):
    if isinstance(value, tf.DType):
        return AttrValue(type=value.as_datatype_enum)
    if isinstance(value, tf.TensorShape):
        return AttrValue(shape=value.as_proto())
    if isinstance(value, tuple):
        return AttrValue(list=AttrValue.ListValue(type=[t.as_datatype_enum for t in value]))
    if isinstance(value, list):
        return AttrValue(list=AttrValue.ListValue(i=value))
    return AttrValue(s=value) if isinstance(value, bytes) else AttrValue(i=value)


def one_node(op, *constants, **attrs):
    """With T as float32, unless it is given."""
    graph = tf.compat.v1.GraphDef()
    for i, value in enumerate(constants):
        tensor = tf.make_tensor_proto(value)
        attr = {"value": AttrValue(tensor=tensor), "dtype": AttrValue(type=tensor.dtype)}
        graph.node.add(name=f"c{i}", op="Const", attr=attr)
    attr = {name: attr_value(value) for name, value in {"T": tf.float32, **attrs}.items()}
    graph.node.add(name="y", op=op, input=[node.name for node in graph.node], attr=attr)
    graph.node.add(name="z", op="Neg", input=["c0", "^y"], attr={"T": graph.node[0].attr["dtype"]})
    return graph.SerializeToString()


def ones(*shape):
    return np.ones(shape, np.float32)


WIDE = {"strides": [1, 1 << 30, 1, 1], "padding": b"VALID"}
CASES = {
    "the attribute axis has too many axes": ("Pack", [1.0], {"axis": tf.TensorShape([1] * 40)}),
    "it has 100000 outputs, and may have 1 to 65536": ("Unpack", [ones(2)], {"num": 100000}),
    "its attribute T is a list": ("ApplyGradientDescent", [1.0] * 3, {"T": (tf.float32,) * 50}),
    "its attribute out_idx is a list": ("Unique", [ones(2)], {"out_idx": (tf.int32,) * 3}),
    "its condition is f32, not bool": ("Assert", [1.0], {}),
    "inputs of these types give i32, not f32": ("TopKV2", [[1, 2], 1], {}),
    "k must fit in 32 bits": ("MatrixDiagPartV2", [ones(2, 2), np.int64(-(2**63)), 0.0], {}),
    "the product of its strides is over 4096": (
        "Conv2DBackpropInput",
        [[1, 1, 1, 1], ones(1, 1, 1, 1), ones(1, 1, 1, 1)],
        WIDE,
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_the_error_names_the_cause(words):
    op, constants, attrs = CASES[words]
    with pytest.raises(spotweld.Error, match=words):
        spotweld.load(
            one_node(op, *constants, **attrs), outputs="z" if op == "Assert" else "y"
        ).run()
