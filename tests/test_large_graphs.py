"""Deep and wide graphs, on a small stack. bench/large_graphs.py has them at full size."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import large_graphs
import observe
import spotweld
from frozen import freeze, placeholder
from large_graphs import X, on_small_stack

NODES, DEEPEST, HIGHEST_RANK, MOST_UNKNOWN_PARTS = 1200, 32, 12, 1000
MOST_SIZES = 4096


@pytest.mark.parametrize("kind", large_graphs.KINDS)
def test_alone(kind):
    graph = large_graphs.Graph(kind, NODES)
    large_graphs.check(graph, large_graphs.run_alone(graph))


@pytest.mark.parametrize("kind", ["deep_layers", "deep_masks", "deep_loops", "wide_inputs"])
def test_in_tensorflow(sw, kind):
    graph, runs = large_graphs.Graph(kind, NODES // 2), sw.stats()["runs"]
    large_graphs.check(graph, on_small_stack(large_graphs.session_call(graph)))
    assert sw.stats()["runs"] == runs + 1


def test_too_many_nodes_are_left_to_tensorflow(sw):
    graph, before = large_graphs.Graph("deep_layers", 100), sw.stats()
    sw.enable(min_nodes=1, _most_nodes=50)
    with pytest.warns(sw.SpotweldWarning, match=r"it has \d+ nodes, and Spotweld takes at most 50"):
        large_graphs.check(graph, large_graphs.session_call(graph)())
    assert sw.stats()["compile_seconds"] == before["compile_seconds"]


def nest(x, depth):
    """Loops and branches in turn, which add `depth` in all."""
    if not depth:
        return x
    if depth % 2:
        return tf.cond(x[0, 0] > 0, lambda: nest(x + 1, depth - 1), lambda: x)
    return tf.while_loop(lambda i, _: i < 1, lambda i, y: (i + 1, nest(y + 1, depth - 1)), (0, x))[
        1
    ]


@pytest.fixture
def v1_nest():
    """TensorFlow 1's control flow takes much less time to build."""

    def build(depth):
        tf.compat.v1.disable_control_flow_v2()
        try:
            return freeze(lambda: tf.identity(nest(placeholder("x", X.shape), depth), "y"))
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return build


def run_in_session(contents):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(contents), name="")
        return observe.run_session(session, "y:0", {"x:0": X})


def test_the_deepest_nest(sw, v1_nest):
    contents = v1_nest(DEEPEST)
    outputs = on_small_stack(lambda: spotweld.load(contents, outputs=["y"]).run({"x": X}))
    assert_array_equal(outputs["y"], X + DEEPEST)
    run = run_in_session(contents)
    assert_array_equal(run.result, X + DEEPEST)
    assert run.clusters == 1 and not run.left


def test_a_deeper_nest_is_left_to_tensorflow(sw, v1_nest):
    contents = v1_nest(DEEPEST + 1)
    with pytest.raises(spotweld.Error, match="nest over 32 deep"):
        spotweld.load(contents, outputs=["y"])
    with pytest.warns(sw.SpotweldWarning, match="around .*cond.*: they nest over 32 deep"):
        assert_array_equal(run_in_session(contents).result, X + DEEPEST + 1)


def test_the_highest_rank(sw):
    x = np.arange(2**HIGHEST_RANK, dtype=np.float32).reshape([2] * HIGHEST_RANK)
    fn = tf.function(lambda x: tf.reduce_sum(tf.transpose(x) + x[0], [1, 4]), autograph=False)
    assert_array_equal(fn(x), (x.T + x[0]).sum((1, 4)))


def test_a_sum_of_too_many_unknown_sizes_compiles_for_the_given_ones():
    def build():
        tf.concat([placeholder(name, [None]) for name in feeds], 0, name="y")

    feeds = {f"x{i}": np.full(2 + i % 3, i, np.float32) for i in range(MOST_UNKNOWN_PARTS + 30)}
    model = spotweld.load(freeze(build))
    for first in (2, 5):
        feeds["x0"] = np.arange(first, dtype=np.float32)
        assert_array_equal(model.run(feeds)["y"], np.concatenate(list(feeds.values())))


def test_a_shape_of_too_many_values_is_left_to_tensorflow(sw):
    def last_part(count):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x, sizes = placeholder("x", [None]), tf.compat.v1.placeholder(tf.int32, [count])
            feeds = {x: np.arange(count), sizes: np.ones(count)}
            return session.run(-tf.split(x, sizes)[-1], feeds).item()

    assert last_part(MOST_SIZES) == 1 - MOST_SIZES
    sw.enable(min_nodes=1)
    with pytest.warns(sw.SpotweldWarning, match="split.*more than 4096 values"):
        assert last_part(MOST_SIZES + 1) == -MOST_SIZES
