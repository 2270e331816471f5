"""Every row of the import table, in every dtype that it takes, against eager TensorFlow.

test_optimizer_ops.py has the rows that update variables.
"""

import functools
import re

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import observe
import op_cases_cells  # noqa: F401
import op_cases_convolutions  # noqa: F401
import op_cases_diagonals  # noqa: F401
import op_cases_images  # noqa: F401
import op_cases_layout  # noqa: F401
import op_cases_math  # noqa: F401
import op_cases_random  # noqa: F401
import op_cases_sparse  # noqa: F401
import op_cases_sums  # noqa: F401
import op_list
from op_calls import CASES, CORNERS, Data, Literal, is_data, value_of
from op_rows import DTYPES, ROWS, difference

OPS = [op for op in ROWS if "Apply" not in op]

# The plug-in connects their readers to their inputs, so no cluster's body has them.
RELAYS = {"Identity", "IdentityN", "NoOp"}


def calls_of(table, op, dtype, n):
    return [call for case in table[op] for call in case(Data(op, dtype, n))]


def eager(op, call):
    """The outputs, or the error."""
    try:
        outputs = call.apply(op, [tf.constant(value_of(x)) for x in call.leaves()])
    except tf.errors.OpError as error:
        return error
    if call.may_pass:
        return tf.errors.InvalidArgumentError(None, None, "it reads past the end of a tensor")
    return [y.numpy() for y in outputs]


def is_fed(leaf, feeds_parameters):
    feeds_parameters &= not isinstance(leaf, Literal)
    return is_data(leaf) or (feeds_parameters and value_of(leaf).dtype.kind not in "OU")


def arguments(calls, feeds_parameters=False):
    leaves = [x for _, call in calls for x in call.leaves()]
    return [tf.constant(value_of(x)) for x in leaves if is_fed(x, feeds_parameters)]


def as_function(calls, declare, feeds_parameters=False):
    """One function that makes all the (op, call) pairs, with the shapes that `declare` gives."""

    def body(*given):
        given, results = iter(given), []
        for i, (op, call) in enumerate(calls):
            tensors = [
                next(given) if is_fed(x, feeds_parameters) else tf.constant(value_of(x))
                for x in call.leaves()
            ]
            # An op that computes nothing is only taken together with one that does.
            outputs = call.apply(op, tensors, f"tested{i}")
            results.append([tf.raw_ops.ReverseV2(tensor=y, axis=no_axes()) for y in outputs])
        return results

    no_axes = functools.cache(lambda: tf.zeros([0], tf.int32))
    signature = [
        tf.TensorSpec(declare(x.shape), x.dtype) for x in arguments(calls, feeds_parameters)
    ]
    return tf.function(body, input_signature=signature, autograph=False).get_concrete_function()


def output_faults(op, call, want, got):
    if isinstance(want, Exception):
        return [f"TensorFlow rejects a call of {op}: {want}"]
    faults = [
        difference(a, b.numpy(), call.ulps, call.signed_zeros)
        for a, b in zip(want, got, strict=True)
    ]
    return [f"{op}, output {i}: {fault}" for i, fault in enumerate(faults) if fault]


def assert_agree(calls, wanted, results):
    triples = zip(calls, wanted, results, strict=True)
    faults = [x for (op, call), want, got in triples for x in output_faults(op, call, want, got)]
    assert not faults, "\n".join(faults)


def assert_engine_ran(run, calls):
    taken = {node.op for body in run.bodies() for node in body.node}
    assert not run.left
    assert not {op for op, _ in calls} - taken - RELAYS


@pytest.fixture
def whole_graphs():
    """Grappler would remove some ops before the plug-in saw them."""
    options = {"dependency_optimization": False, "shape_optimization": False}
    tf.config.optimizer.set_experimental_options({**options, "disable_model_pruning": True})
    yield
    tf.config.optimizer.set_experimental_options(dict.fromkeys([*options, "disable_model_pruning"]))


def test_every_row_has_a_case():
    assert set(OPS) == set(CASES)
    assert set(CORNERS) <= set(OPS)


def test_the_manual_lists_every_row():
    assert op_list.PATH.read_text() == op_list.page(), "run `python tests/op_list.py`"


@functools.cache
def batch(dtype, n):
    """The calls of every op in that dtype, and their results without Spotweld."""
    calls = [(op, c) for op in OPS if dtype in ROWS[op] for c in calls_of(CASES, op, dtype, n)]
    return calls, [eager(op, call) for op, call in calls]


@pytest.fixture(params=DTYPES, ids=lambda dtype: dtype.name)
def batches(request):
    return [batch(request.param, n) for n in (5, 7)]


def test_static_shapes(batches, whole_graphs, sw):
    calls, wanted = batches[0]
    run = observe.run(as_function(calls, lambda shape: shape), *arguments(calls))
    assert_engine_ran(run, calls)
    assert_agree(calls, wanted, run.result)


def test_unknown_shapes_compile_once(batches, whole_graphs, sw):
    (calls, wanted), (other_calls, other_wanted) = batches
    function = as_function(calls, lambda shape: [None] * shape.rank)
    run = observe.run(function, *arguments(calls))
    assert_engine_ran(run, calls)
    assert_agree(calls, wanted, run.result)

    compilations = sw.stats()["compilations"]
    assert_agree(other_calls, other_wanted, function(*arguments(other_calls)))
    assert sw.stats()["compilations"] == compilations


SIZES = (5, 1, 0, 7)


def usual_dtype(op):
    return next(t for t in (tf.float32, tf.int32, tf.bool) if t in ROWS[op])


@pytest.fixture(params=OPS)
def series(request):
    """For each call of an op in one dtype: the call and its eager outcome at each size."""
    op = request.param
    dtype = usual_dtype(op)
    by_size = [calls_of(CASES, op, dtype, n) + calls_of(CORNERS, op, dtype, n) for n in SIZES]
    return op, [[(call, eager(op, call)) for call in calls] for calls in zip(*by_size, strict=True)]


def outcome_faults(op, call, want, function, given):
    if call.error is None and not isinstance(want, Exception):
        return output_faults(op, call, want, function(*given)[0])
    assert isinstance(want, Exception), f"TensorFlow accepts a call of {op} that should fail"
    with pytest.raises(type(want)) as raised:
        function(*given)
    own_words = re.search(r"^tested0(: | \(\w+\): )(.*)", raised.value.message, re.MULTILINE)
    assert own_words, "the engine did not raise it"
    assert (call.error or "") in own_words[2]
    return []


def test_unknown_ranks_small_sizes_and_errors(series, whole_graphs, sw):
    """Parameters are fed too, so nothing is known before the call."""
    op, all_outcomes = series
    faults = []
    for i, outcomes in enumerate(all_outcomes):
        function = as_function([(op, outcomes[0][0])], lambda shape: None, feeds_parameters=True)
        for n, (call, want) in zip(SIZES, outcomes, strict=True):
            given = arguments([(op, call)], feeds_parameters=True)
            found = outcome_faults(op, call, want, function, given)
            faults += [f"call {i}, n = {n}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_ops_of_several_outputs_are_taken_inside_a_branch(sw):
    """There the importer needs the names of the outputs, which library.c lists."""
    ops = [op for op in OPS if len(op_def_registry.get(op).output_arg) > 1]
    calls = [(op, calls_of(CASES, op, usual_dtype(op), 5)[0]) for op in ops]
    inner = as_function(calls, lambda shape: shape)

    def fn(flag, *given):
        def total():
            return sum(tf.math.count_nonzero(y) for y in tf.nest.flatten(inner(*given)))

        return tf.cond(flag, total, lambda: tf.constant(0, tf.int64))

    run = observe.run(tf.function(fn, autograph=False), tf.constant(True), *arguments(calls))
    assert not run.left
    assert set(ops) <= {n.op for f in run.bodies()[0].library.function for n in f.node_def}


def traces(op, call):
    """TensorFlow's shape inference is stricter about constants than some of its kernels."""
    with tf.Graph().as_default():
        fed = tf.compat.v1.placeholder
        try:
            call.apply(op, [fed(x.dtype) if is_data(x) else value_of(x) for x in call.leaves()])
        except ValueError:
            return False
    return True


@pytest.fixture
def valid_corners():
    calls = [(op, call) for op in OPS for call in calls_of(CORNERS, op, usual_dtype(op), 5)]
    outcomes = [(pair, eager(*pair)) for pair in calls if traces(*pair)]
    return zip(*(x for x in outcomes if not isinstance(x[1], Exception)), strict=True)


def test_corners_with_constant_parameters(valid_corners, whole_graphs, sw):
    calls, wanted = valid_corners
    run = observe.run(as_function(calls, lambda shape: None), *arguments(calls))
    assert_engine_ran(run, calls)
    assert_agree(calls, wanted, run.result)


def test_each_empty_tensor_is_new_for_an_op_that_writes_in_place(sw):
    @tf.function
    def sums(row):
        blanks = [tf.raw_ops.Empty(shape=[3, 2], dtype=tf.float32, init=True) for _ in range(2)]
        return [tf.reduce_sum(tf.raw_ops.InplaceAdd(x=x, i=[0], v=row)) for x in blanks]

    row = tf.ones([1, 2])
    run = observe.run(lambda: sums(row) + sums(row))
    assert run.left == {"InplaceAdd"}
    assert [float(x) for x in run.result] == [2] * 4
