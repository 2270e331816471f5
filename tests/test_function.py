"""spotweld.function: a tf.function with Spotweld on for it alone, and with options of its own."""

import collections
import gc
import resource
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import tracing_compilation
from tensorflow.python.framework import convert_to_constants

import observe
import spotweld

OFTEN = range(4)
X = tf.constant(np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
W = tf.constant(np.linspace(0.1, 2, 16, dtype=np.float32).reshape(4, 4))


@pytest.fixture(autouse=True, scope="module")
def _leaves_nothing_behind():
    yield
    gc.collect()
    spotweld.disable()


def layer(x, w=None):
    return tf.tanh(x @ (W if w is None else w)) * 2.0


def assert_close(got, want):
    tf.nest.map_structure(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-6), got, want)


def runs(call, *args):
    """The call's result, and how many clusters the engine ran for it."""
    before = spotweld.stats()["runs"]
    return call(*args), spotweld.stats()["runs"] - before


def test_it_is_on_for_this_function_alone():
    ours, theirs = spotweld.function(layer), tf.function(layer)
    for _ in OFTEN:
        assert [runs(fn, X)[1] for fn in (ours, theirs)] == [1, 0]
    seen = observe.run(ours, X)
    assert (seen.clusters, seen.left) == (1, set())
    assert_close(seen.result, layer(X))


def test_it_decorates_with_and_without_arguments():
    @spotweld.function
    def bare(x):
        """Its text."""
        return layer(x)

    @spotweld.function(input_signature=[tf.TensorSpec([None, 4])], strict=True)
    def typed(x):
        return layer(x)

    assert (bare.__name__, bare.__doc__) == ("bare", "Its text.")
    assert isinstance(bare, tf.types.experimental.PolymorphicFunction)
    for _ in OFTEN:
        for x in (X, X[:1], X.numpy(), X.numpy().astype(np.float64), X.numpy().tolist()):
            assert_close(runs(typed, x), (layer(tf.cast(x, tf.float32)), 1))
        assert_close(runs(bare, X), (layer(X), 1))
        with pytest.raises(TypeError):
            typed(tf.ones([2, 3]))
    assert typed.experimental_get_tracing_count() == 1


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="unknown option 'jit_compile'; the choices are"):
        spotweld.function(jit_compile=True)
    with pytest.raises(ValueError, match="level"):
        spotweld.function(layer, level=9)
    with pytest.raises(TypeError, match="takes a function, not list"):
        spotweld.function([tf.TensorSpec([])])


def test_it_retraces_as_tf_function_does():
    calls = [(X, 2), (X[:2], 2), (X[:1], 2), (X, 3), (X.numpy(), 2), (tf.cast(X, tf.float64), 2)]
    for options in ({}, {"reduce_retracing": True}):
        ours, theirs = (
            make(lambda x, n: x @ tf.transpose(x) * n, **options)
            for make in (spotweld.function, tf.function)
        )
        for call in calls * 4:
            assert_close(ours(*call), theirs(*call))
        assert ours.experimental_get_tracing_count() == theirs.experimental_get_tracing_count()


def test_structures_and_keywords_take_the_short_path(monkeypatch):
    pair = collections.namedtuple("pair", "x w")

    def fn(data, *, shift, scale=1.0):
        return {"y": pair(layer(*data["pair"]) * scale + shift[0], None), "kind": (data["n"],)}

    ours = spotweld.function(fn)
    for turn in range(6):
        if turn == 4:
            monkeypatch.setattr(tracing_compilation, "trace_function", None)
        data, shift = {"pair": pair(X * turn, W), "n": 7}, [np.full(4, turn, np.float32)]
        got = ours(data, scale=3.0, shift=shift)
        assert_close(got["y"].x, fn(data, scale=3.0, shift=shift)["y"].x)
        assert got["y"].w is None and got["kind"] == (7,)


def test_an_array_is_copied():
    fn, array = spotweld.function(lambda x: x), np.zeros(1024, np.float32)
    results = [fn(array) for _ in OFTEN]
    array += 1
    assert not np.any(results)


def model_class():
    class Model(tf.Module):
        w = None

        @spotweld.function(strict=True)
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(W)
            return layer(x, self.w)

    return Model


def test_each_object_has_its_own_method_and_variables():
    kind = model_class()
    first, second = kind(), kind()
    second(X)
    second.w.assign(-W)
    for _ in OFTEN:
        assert_close([runs(first, X), runs(second, X)], [(layer(X), 1), (-layer(X), 1)])
    variable = weakref.ref(first.w)
    del first
    gc.collect()
    assert variable() is None


def test_a_variable_may_start_from_an_argument():
    made = []

    @spotweld.function
    def accumulate(x):
        if not made:
            made.append(tf.Variable(x * 2.0))
        return made[0].assign_add(layer(x))

    for count in range(1, 5):
        assert_close(accumulate(X), X * 2.0 + count * layer(X))


def derivatives(model, w, x):
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(x)
            loss = tf.reduce_sum(model(x))
        slope = inner.gradient(loss, x)
    return slope, outer.gradient(slope, w)


@pytest.mark.parametrize("around", [lambda fn: fn, tf.function, spotweld.function])
def test_gradients_run_in_the_engine(around):
    w = tf.Variable(W / 8)  # Where tanh is flat, its slope is mostly rounding.
    ours = spotweld.function(lambda x: layer(x, w), strict=True)
    step = around(lambda x: derivatives(ours, w, x))
    for _ in OFTEN:
        got, count = runs(step, X)
        assert_close(got, derivatives(lambda x: layer(x, w), w, X))
        assert count >= 3
    assert not {"MatMul", "_FusedMatMul", "Tanh", "TanhGrad"} & observe.run(step, X).left


def test_inside_a_tf_function_only_its_own_nodes_are_taken():
    ours = spotweld.function(layer)
    seen = observe.run(tf.function(lambda x: tf.sin(ours(x) @ W)), X)
    assert_close(seen.result, tf.sin(layer(X) @ W))
    assert "Sin" in seen.left and "Tanh" not in seen.left
    assert runs(tf.function(lambda x: tf.sin(ours(x) @ W)), X)[1] == 1


@pytest.mark.parametrize(("options", "clusters"), [({}, 1), ({"level": 1}, 3)])
def test_it_joins_a_caller_with_the_same_options(options, clusters):
    inner = spotweld.function(layer, **options)
    outer = spotweld.function(lambda x: inner(x @ W) @ W)
    assert_close(runs(outer, X), (layer(X @ W) @ W, clusters))


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")
def test_its_options_hold_whatever_the_process_has():
    def product(x):
        return x @ W

    exact, narrow = (
        spotweld.function(product, precision_mode=mode) for mode in ("origin", "mixed_bfloat16")
    )
    rounded = tf.matmul(*(tf.cast(tf.cast(x, tf.bfloat16), tf.float32) for x in (X, W)))
    both = tf.function(lambda x: (exact(x), narrow(x)))
    for switch in (
        spotweld.disable,
        spotweld.enable,
        lambda: spotweld.enable(precision_mode="mixed_float16", exclude_ops="MatMul"),
        spotweld.disable,
    ):
        switch()
        for _ in OFTEN:
            assert_close([(exact(X), narrow(X)), both(X)], [(X @ W, rounded)] * 2)


def test_grappler_does_not_change_its_results():
    def fn(x):
        return (x + 1e8) - 1e8, x * 0.0, (x @ W) / 3.0

    x = tf.constant([[1.0, np.inf, 2.0, 3.0]])
    np.testing.assert_array_equal(spotweld.function(fn)(x)[:2], fn(x)[:2])


def test_threads_call_functions_with_different_options():
    takes, leaves = spotweld.function(layer), spotweld.function(layer, exclude_ops="MatMul,Tanh")

    def work(seed):
        xs = [X[: 1 + (seed + i) % 3] * float(seed) for i in range(12)]
        return [((takes(x), leaves(x)), (layer(x),) * 2) for x in xs]

    with ThreadPoolExecutor(8) as pool:
        results, count = runs(lambda: list(pool.map(work, range(8))))
    for pairs in results:
        assert_close(*zip(*pairs))
    assert count == 8 * 12


def test_a_mirrored_strategy_runs_it():
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    assert_close(runs(strategy.run, spotweld.function(layer), (X,)), (layer(X), 1))


def test_a_small_function_runs_on_the_calling_thread():
    def sleeps(fn):
        [fn(X) for _ in OFTEN]
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        [fn(X) for _ in range(100)]
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before

    assert sleeps(spotweld.function(layer)) < 20


def test_one_compilation_serves_all_calls_and_goes_with_the_function():
    w = tf.Variable(W)
    fn = spotweld.function(
        lambda x: [layer(x, w) + float(i) for i in range(9)], [tf.TensorSpec([None, 4])]
    )
    before = spotweld.stats()
    for rows in [1, 2, 3] * 4:
        w.assign(W * float(rows))
        assert_close(fn(X[:rows])[8], layer(X[:rows], w) + 8.0)
    assert spotweld.stats()["compilations"] == before["compilations"] + 1
    gc.collect()
    live = spotweld.stats()["graphs_live"]
    del fn
    gc.collect()
    assert spotweld.stats()["graphs_live"] == live - 1


def test_an_error_names_the_source_line():
    @spotweld.function(min_nodes=1)
    def look_up(ids):
        return tf.gather(W, ids)

    for _ in OFTEN:
        look_up(tf.constant([1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)test_function\.py.*in look_up"):
        look_up(tf.constant([4]))


def test_it_follows_run_functions_eagerly():
    fn = spotweld.function(lambda x: tf.constant(tf.executing_eagerly()))
    assert not any(fn(X) for _ in OFTEN)
    tf.config.run_functions_eagerly(True)
    try:
        assert fn(X)
    finally:
        tf.config.run_functions_eagerly(False)


def test_a_concrete_function_runs_in_the_engine():
    concrete = spotweld.function(layer).get_concrete_function(tf.TensorSpec([None, 4]))
    gc.collect()
    spotweld.disable()
    assert_close(runs(concrete, X), (layer(X), 1))


def test_saved_and_frozen_models_hold_a_plain_function(tmp_path):
    model = model_class()()
    signature = model.__call__.get_concrete_function(X)
    tf.saved_model.save(model, tmp_path, signature)
    saved = (tmp_path / "saved_model.pb").read_bytes()
    assert not any(word in saved for word in (b"Spotweld", b"_spotweld_options", b"_noinline"))
    loaded = tf.saved_model.load(tmp_path)
    assert_close(runs(loaded, X), (layer(X), 0))
    assert_close(loaded.signatures["serving_default"](X)["output_0"], layer(X))

    for concrete in (signature, tf.function(lambda x: model(x)).get_concrete_function(X)):
        frozen = convert_to_constants.convert_variables_to_constants_v2(concrete)
        assert "MatMul" in {op.type for op in frozen.graph.get_operations()}
        assert_close(runs(frozen, X), ([layer(X)], 0))


def test_xla_compiles_it_with_its_caller():
    ours = spotweld.function(layer)
    assert_close(runs(tf.function(lambda x: ours(x), jit_compile=True), X), (layer(X), 0))
