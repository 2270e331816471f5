"""The import tables against the installed TensorFlow's op registry: no attribute goes unheeded."""

import inspect

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import spotweld
import test_ops
from frozen import freeze, placeholder
from op_calls import CASES, CORNERS
from op_rows import FLOW_ROWS, ROWS
from test_optimizer_ops import FLAGS

# Their values do not bear on a CPU kernel's results.
INERT = {"grad_a", "grad_b", "grad_x", "grad_y", "sparse_gradient", "use_cudnn_on_gpu"}
# The table takes only their defaults.
REFUSED = {"Truncate", "bad_indices_policy", "groups", "sorted"}
# Eager TensorFlow lacks the kernels. See test_convolutions.py and test_formats.py.
OF_LAYOUTS = {"data_format", "dilations", "explicit_paddings"}
# Those of one op that are inert, or that Python knows by another name.
OWN = {"Gather": {"validate_indices"}, "PreventGradient": {"message"}, "Squeeze": {"squeeze_dims"}}

# The ops that have no calls in op_cases_*.py, and the attributes that their code was written for.
KNOWN = {
    "optimizers": ([op for op in ROWS if "Apply" in op], {*FLAGS, "use_locking"}),
    "flow": (
        FLOW_ROWS,
        {"config", "config_proto", "executor_type", "output_shapes", "parallel_iterations"}
        | {"num_elements", "resize_if_index_out_of_bounds"}
        | {"cell_clip", "forget_bias", "use_peephole"},
    ),
    "frames": (
        ["Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch"],
        {"frame_name", "is_constant", "parallel_iterations"},
    ),
    "stacks": (["StackV2", "StackPushV2", "StackPopV2"], {"stack_name", "swap_memory"}),
    "draws": (["RandomStandardNormal", "RandomUniform", "RandomUniformInt"], {"seed", "seed2"}),
    "variables": (
        ["ReadVariableOp", "VariableShape", "ResourceGather"]
        + [f"Assign{kind}VariableOp" for kind in ("", "Add", "Sub")]
        + [f"ResourceScatter{kind}" for kind in ("Update", "Add", "Sub", "Mul")],
        {"batch_dims", "validate_indices", "validate_shape"},
    ),
}


def attrs_of(op):
    """But for types, functions and the lengths of lists, which the graph shows."""
    definition = op_def_registry.get(op)
    lengths = {arg.number_attr for arg in [*definition.input_arg, *definition.output_arg]}
    skipped = ("type", "list(type)", "func", "list(func)")
    return {a.name for a in definition.attr if a.type not in skipped and a.name not in lengths}


def varied(op):
    """The attributes that some call of the op sets to other than their defaults."""
    dtype, given = test_ops.usual_dtype(op), inspect.signature(getattr(tf.raw_ops, op)).parameters
    calls = [call for table in (CASES, CORNERS) for call in test_ops.calls_of(table, op, dtype, 5)]
    return {name for call in calls for name, x in call.attrs.items() if x != given[name].default}


def test_each_attribute_is_tested_with_another_value_than_its_default():
    untested = [
        (op, name)
        for op in test_ops.OPS
        if hasattr(tf.raw_ops, op)
        for name in attrs_of(op) - varied(op) - INERT - REFUSED - OF_LAYOUTS - OWN.get(op, set())
    ]
    assert not untested


@pytest.mark.parametrize("family", KNOWN)
def test_other_ops_have_no_new_attribute(family):
    ops, known = KNOWN[family]
    assert set().union(*map(attrs_of, ops)) == known


@pytest.mark.parametrize("op", ["Exp", "TensorListStack"])
def test_an_attribute_of_a_later_tensorflow_is_not_ignored(op):
    def build():
        rows = tf.raw_ops.TensorListFromTensor(tensor=placeholder("x", [2, 3]), element_shape=-1)
        given = {"element_shape": -1, "element_dtype": tf.float32}
        tf.exp(tf.raw_ops.TensorListStack(input_handle=rows, **given))

    graph = tf.compat.v1.GraphDef.FromString(freeze(build))
    next(node for node in graph.node if node.op == op).attr["backwards"].b = True
    with pytest.raises(spotweld.Error, match="its attribute backwards is unknown"):
        spotweld.load(graph.SerializeToString())
