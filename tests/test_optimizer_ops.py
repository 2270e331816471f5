"""The import table's optimizer ops, on resource and ref variables, against eager TensorFlow."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import observe
from op_calls import Data
from op_rows import EPSILON, ROWS, difference

FLAGS = ("use_nesterov", "update_slots", "multiply_linear_by_lr")

# Any other scalar lies between 0 and 1. The two sets take different branches.
SCALARS = [{"lr_power": -0.5, "l1": 0.25}, {"lr_power": -0.75, "l1": 0.0}]


class Step:
    """One call of an op, whose variables hold positive values."""

    def __init__(self, op, dtype, flag, scalars, shape=(3, 19)):
        self.op = op
        twin = op_def_registry.get(self.resource_op)
        self.attrs = {attr.name: flag for attr in twin.attr if attr.name in FLAGS}
        data = Data(op, dtype, flag)
        self.initial, self.given = [], {}
        for arg in twin.input_arg:
            if arg.type == tf.resource:
                # A mean of gradients must stay below the root of the mean of their squares.
                self.initial.append(data.between(*(0, 0.5) if arg.name == "mg" else (1, 2), *shape))
            elif arg.name in ("grad", "delta"):
                self.given[arg.name] = data.plain(*shape)
            elif arg.name == "global_step":
                self.given[arg.name] = np.int64(3)
            else:
                self.given[arg.name] = data.of(scalars.get(arg.name, data.rng.uniform(0.3, 0.7)))

    @property
    def resource_op(self):
        return self.op if self.op.startswith("Resource") else "Resource" + self.op

    def apply(self, op, variables, given):
        function = getattr(tf.raw_ops, op)
        names = inspect.signature(function).parameters
        return function(**dict(zip(names, variables)), **given, **self.attrs, name="tested")

    def eager(self):
        variables = [tf.Variable(x) for x in self.initial]
        self.apply(self.resource_op, [v.handle for v in variables], self.given)
        return [v.numpy() for v in variables]


def steps_of(prefix, dtype):
    ops = [op for op in ROWS if op.startswith(prefix) and dtype in ROWS[op]]
    return [Step(op, dtype, flag, SCALARS[flag]) for op in ops for flag in (False, True)]


def assert_agrees(steps, run, wanted, results):
    assert not run.left
    assert run.clusters
    faults = [
        f"{step.op} {step.attrs}, variable {i}: {fault}"
        for step, want, got in zip(steps, wanted, results, strict=True)
        for i, (a, b) in enumerate(zip(want, got, strict=True))
        if (fault := difference(a, b, ulps=8, signed_zeros=False))
    ]
    assert not faults, "\n".join(faults)


def as_function(steps, variables, declare):
    def body(all_given):
        for step, own, given in zip(steps, variables, all_given, strict=True):
            step.apply(step.op, [v.handle for v in own], given)

    specs = [{k: tf.TensorSpec(declare(x), x.dtype) for k, x in s.given.items()} for s in steps]
    return tf.function(body, input_signature=[specs], autograph=False)


@pytest.fixture(params=EPSILON, ids=lambda dtype: dtype.name)
def expected(request, prefix):
    """The steps in one dtype, and the variables after them without Spotweld."""
    steps = steps_of(prefix, request.param)
    return steps, [step.eager() for step in steps]


def test_every_row_is_run():
    covered = {(s.op, t) for t in EPSILON for p in ("Apply", "Resource") for s in steps_of(p, t)}
    assert covered == {(op, t) for op in ROWS if "Apply" in op for t in ROWS[op]}


@pytest.mark.parametrize("declare", [np.shape, lambda x: None], ids=["static", "unknown"])
@pytest.mark.parametrize("prefix", ["Resource"])
def test_resource_variables(expected, declare, sw):
    steps, wanted = expected
    variables = [[tf.Variable(x) for x in step.initial] for step in steps]
    run = observe.run(as_function(steps, variables, declare), [step.given for step in steps])
    assert_agrees(steps, run, wanted, [[v.numpy() for v in own] for own in variables])


@pytest.mark.parametrize("declare", [np.shape, lambda x: None], ids=["static", "unknown"])
@pytest.mark.parametrize("prefix", ["Apply"])
def test_ref_variables(expected, declare, sw):
    v1 = tf.compat.v1
    steps, wanted = expected
    with tf.Graph().as_default():
        variables = [[v1.Variable(x, use_resource=False) for x in s.initial] for s in steps]
        feeds, updates = {}, []
        for step, own in zip(steps, variables, strict=True):
            given = {k: v1.placeholder(x.dtype, declare(x)) for k, x in step.given.items()}
            feeds.update((given[k], x) for k, x in step.given.items())
            updates.append(step.apply(step.op, own, given).op)
        with v1.Session(config=sw.config_proto(min_nodes=1, strict=True)) as session:
            session.run(v1.global_variables_initializer())
            run = observe.run_session(session, tf.group(updates), feeds)
            assert_agrees(steps, run, wanted, session.run(variables))


@pytest.mark.parametrize(
    ("op", "name", "value"),
    [
        ("ResourceApplyAdam", "grad", np.ones((1, 19))),
        ("ResourceApplyAdam", "lr", [0.5]),
        ("ResourceApplyMomentum", "grad", 1),
        ("ResourceApplyProximalAdagrad", "lr", 0),
        ("ResourceApplyProximalAdagrad", "l1", -1),
        ("ResourceApplyProximalAdagrad", "l2", -1),
    ],
)
def test_a_bad_operand_raises_and_writes_nothing(op, name, value, sw):
    step = Step(op, tf.float32, False, SCALARS[0])
    step.given[name] = np.array(value, np.float32)
    with pytest.raises(tf.errors.InvalidArgumentError):
        step.eager()
    variables = [tf.Variable(x) for x in step.initial]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tested \(update\)|tested: "):
        as_function([step], [variables], lambda x: None)([step.given])
    np.testing.assert_array_equal(variables, step.initial)
