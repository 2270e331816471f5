"""ScopedGraphManager."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1
X = np.linspace(0, 1, 256 * 256, dtype=np.float32).reshape(256, 256)


def held(sw):
    gc.collect()
    return sw.stats()["graphs_live"], sw.stats()["bytes_held"]


def assert_no_more(sw, before):
    """Earlier tests' graphs may go at any time, and so may their idle buffers."""
    assert all(np.less_equal(held(sw), before))


def only_one():
    return pytest.raises(tf.errors.InternalError, match="only one run is allowed")


def two_clusters(between=tf.tanh):
    import spotweld

    weight = tf.Variable(X)

    @tf.function(autograph=False)
    def fn(x):
        y = tf.sin(x @ weight) @ X
        with spotweld.without_compile_scope():
            y = between(y)
        return tf.exp(y * 0.001) * 3.0

    return fn


def test_code_packs_and_workspace_are_freed_and_come_back(sw):
    fn, x = two_clusters(), tf.constant(X)
    before = held(sw)
    want = [fn(x).numpy() for _ in range(3)][-1]
    assert all(np.greater(held(sw), before))
    for _ in range(2):
        with sw.ScopedGraphManager():
            np.testing.assert_array_equal(fn(x), want)
            assert sw.stats()["graphs_live"] >= 2
        assert_no_more(sw, before)

    compilations = sw.stats()["compilations"]
    for _ in range(2):
        np.testing.assert_array_equal(fn(x), want)
    assert sw.stats()["compilations"] == compilations + 2


def test_a_session_keeps_its_initialized_variables_and_its_other_graphs(sw):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, X.shape)
        weight = v1.Variable(tf.sin(x) * 2.0)
        step, other = weight + 1.0, tf.cos(x)
        session.run(other, {x: X})
        before = held(sw)

        manager = sw.ScopedGraphManager()
        manager.start()
        session.run(weight.initializer, {x: X})
        session.run(weight)  # It does not reach the engine.
        with only_one():
            session.run(step)
        with only_one():
            session.make_callable(step)()
        manager.stop()

        assert_no_more(sw, before)
        compilations = sw.stats()["compilations"]
        session.run(other, {x: X})
        assert sw.stats()["compilations"] == compilations
        np.testing.assert_allclose(session.run(step), np.sin(X) * 2 + 1, rtol=1e-6)


def test_one_run_may_loop_and_call_in_tensorflow(sw):
    @tf.function(experimental_attributes={"_noinline": True})
    def called(x):
        with sw.without_compile_scope():
            x = tf.tanh(x)
        return tf.sin(x)

    @tf.function
    def fn(x):
        for _ in tf.range(3):
            x = called(tf.cos(x))
        return x

    before, runs = held(sw), sw.stats()["runs"]
    with sw.ScopedGraphManager():
        fn(tf.constant(X))
        assert sw.stats()["runs"] >= runs + 6
        with only_one():
            called(tf.constant(X))
    assert_no_more(sw, before)


def test_a_run_that_fails_is_freed_too(sw):
    fn = tf.function(lambda i: tf.gather(tf.sin(X), i))
    before = held(sw)
    with pytest.raises(tf.errors.InvalidArgumentError), sw.ScopedGraphManager():
        fn(tf.constant([999]))
    assert_no_more(sw, before)
    for _ in range(2):
        fn(tf.constant([0]))


def test_a_function_may_be_deleted_inside(sw):
    before = held(sw)
    with sw.ScopedGraphManager():
        two_clusters()(tf.constant(X))
        gc.collect()
    assert_no_more(sw, before)


def test_misuse(sw):
    manager = sw.ScopedGraphManager()
    with pytest.warns(UserWarning, match="no run reached the engine") as caught, manager:
        for nested in (manager, sw.ScopedGraphManager()):
            with pytest.raises(RuntimeError, match="do not nest"), nested:
                pass
        with pytest.raises(RuntimeError, match="not open"):
            sw.ScopedGraphManager().stop()
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(RuntimeError, match="not open"):
        manager.stop()
    with pytest.raises(KeyError), manager:
        raise KeyError


def test_a_second_run_is_refused_while_the_first_is_in_progress(sw):
    halfway, resume = threading.Event(), threading.Event()

    def pause(y):
        halfway.set()
        resume.wait()
        return y

    fn, x = two_clusters(lambda y: tf.numpy_function(pause, [y], tf.float32)), tf.constant(X)
    before = held(sw)
    with sw.ScopedGraphManager(), ThreadPoolExecutor(1) as pool:
        first = pool.submit(lambda: fn(x).numpy())
        try:
            assert halfway.wait(60)
            with only_one():
                fn(x)
        finally:
            resume.set()
        result = first.result()
    assert_no_more(sw, before)
    np.testing.assert_array_equal(fn(x), result)


@pytest.mark.filterwarnings("ignore:no run reached the engine")
def test_scopes_may_open_and_close_while_threads_run(sw):
    fn, x = two_clusters(), tf.constant(X[:8])
    want = fn(x).numpy()

    def work():
        for _ in range(150):
            try:
                np.testing.assert_array_equal(fn(x), want)
            except tf.errors.InternalError as error:
                assert "only one run is allowed" in error.message

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(work) for _ in range(3)]
        while not all(job.done() for job in jobs):
            with sw.ScopedGraphManager():
                threading.Event().wait(0.002)
            threading.Event().wait(0.002)
    for job in jobs:
        job.result()
    np.testing.assert_array_equal(fn(x), want)
