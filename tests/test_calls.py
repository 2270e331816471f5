"""Remembering a tf.function's trace must not change which one runs, or how."""

import gc
import weakref

import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function import tracing_compilation

OFTEN = range(4)


@pytest.mark.parametrize(("short_calls", "expected"), [(True, 0), (False, 4)])
def test_a_repeated_call_skips_the_dispatch(sw, monkeypatch, short_calls, expected):
    sw.enable(short_calls=short_calls)
    fn, x, lookups = tf.function(lambda x, scale=2.0: x * scale), tf.ones(3), []
    for _ in OFTEN:
        fn(x)
    original = tracing_compilation.trace_function
    monkeypatch.setattr(
        tracing_compilation, "trace_function", lambda **kw: lookups.append(1) or original(**kw)
    )
    assert [fn(x * i).numpy()[0] for i in OFTEN] == [0, 2, 4, 6]
    assert len(lookups) == expected


def test_each_dtype_and_shape_gets_its_own_trace(sw):
    fn = tf.function(lambda x, y: (x.shape.num_elements() * x.dtype.size, x - y))
    for _ in OFTEN:
        for x, size in ((tf.ones(3), 12), (tf.ones(3, tf.float64), 24), (tf.ones([2, 1]), 8)):
            assert fn(x, x)[0] == size
            assert tf.reduce_all(fn(x, x * 3)[1] == -2)
    assert fn.experimental_get_tracing_count() == 3


def test_a_later_trace_is_chosen_as_tensorflow_would(sw):
    def choices():
        fn, x, seen = tf.function(lambda x: tf.constant(x.shape[1] or -1)), tf.ones([2, 3]), []
        for shape in ([None, None], [None, 3], [2, None], [None, 4]):
            fn.get_concrete_function(tf.TensorSpec(shape))
            seen += [int(fn(x)) for _ in OFTEN]
        return seen

    ours = choices()
    sw.disable()
    assert ours == choices()


def test_a_signature_still_refuses_other_shapes(sw):
    fn = tf.function(lambda x: x + 1.0, input_signature=[tf.TensorSpec([None, 2])])
    for _ in OFTEN:
        assert fn(tf.ones([5, 2])).shape == (5, 2)
        with pytest.raises(TypeError):
            fn(tf.ones([5, 3]))


def test_a_default_that_changes_is_seen(sw):
    scales = [2.0]
    fn = tf.function(lambda x, scales=scales: x * scales[0])
    assert [fn(tf.ones([])) for _ in OFTEN] == [2.0] * 4
    scales[0] = 3.0
    assert fn(tf.ones([])) == 3.0


def test_a_tape_records_a_remembered_call(sw):
    w, x = tf.Variable(3.0), tf.constant(5.0)
    fn = tf.function(lambda x: w * x * x)
    for _ in OFTEN:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x)
        assert tape.gradient(y, [w, x]) == [25.0, 30.0]


def test_a_function_and_its_variables_can_be_freed(sw):
    class Model(tf.Module):
        w = None

        @tf.function
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(2.0)
            return self.w * x

    model = Model()
    assert [model(tf.ones([])) for _ in OFTEN] == [2.0] * 4
    variable = weakref.ref(model.w)
    del model
    gc.collect()
    assert variable() is None


def test_nested_arguments_and_keywords_keep_their_places(sw, monkeypatch):
    @tf.function
    def fn(data, *, flip=False, last=None):
        (a, b), named = data
        digits = [a, b, named["x"], named["w"], last]
        return tf.stack(digits[::-1] if flip else digits)

    def calls(first):
        a, b, c, d, e = (tf.constant(first + i) for i in range(5))
        return [
            fn(((a, b), {"x": c, "w": d}), last=e).numpy().tolist(),
            fn(([a, b], {"w": d, "x": c}), last=e, flip=False).numpy().tolist(),
            fn(last=a, flip=True, data=((e, d), {"w": b, "x": c})).numpy().tolist(),
        ]

    one = tf.constant(1)
    for _ in OFTEN:  # These calls cannot show which tensor goes where.
        fn(((one, one), {"x": one, "w": one}), last=one)
    for first in OFTEN:
        assert calls(first) == [list(range(first, first + 5))] * 3
    monkeypatch.setattr(tracing_compilation, "trace_function", None)
    assert calls(7) == [[7, 8, 9, 10, 11]] * 3


def test_a_literal_that_a_signature_converts_is_passed_each_time(sw):
    fn = tf.function(lambda x, y: x - y, input_signature=[tf.TensorSpec([])] * 2)
    for i in OFTEN:
        assert [fn(tf.constant(float(i)), 1.0), fn(5.0, y=tf.constant(float(i)))] == [i - 1, 5 - i]


def test_variables_as_arguments_keep_their_places_and_their_gradients(sw):
    @tf.function
    def fn(a, b):
        a.assign_add(1.0)
        return a * 10.0 - b

    v, w = tf.Variable(0.0), tf.Variable(0.0)
    for _ in OFTEN:
        for a, b in ((v, w), (w, v), (v, v)):
            old = float(a)
            assert (fn(a, b), a) == ((old + 1) * 10 - b, old + 1)
        with tf.GradientTape() as tape:
            y = fn(v, w)
        assert tape.gradient(y, [v, w]) == [10.0, -1.0]


def test_a_returned_handle_keeps_its_shape(sw):
    w = tf.Variable(tf.ones([2, 3]))
    fn = tf.function(lambda: tf.identity(w.handle))
    for _ in OFTEN:
        assert tf.TensorShape(fn()._handle_data.shape_and_type[0].shape) == [2, 3]


def test_an_error_in_a_remembered_call_shows_the_source_line(sw):
    sw.enable(exclude_ops="GatherV2")

    @tf.function
    def fn(ids):
        return tf.gather(tf.range(3.0), ids)

    for _ in OFTEN:
        fn(tf.constant([1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)test_calls\.py.*in fn"):
        fn(tf.constant([3]))


def test_a_trace_is_searched_for_loops_once_for_all_its_shapes(sw, monkeypatch):
    searches = []
    monkeypatch.setattr("spotweld._interrupts.may_loop", searches.append)
    fn = tf.function(lambda x: x + 1.0, input_signature=[tf.TensorSpec([None])])
    for size in range(1, 4):
        for _ in OFTEN:
            assert fn(tf.ones(size)).numpy().tolist() == [2] * size
    assert searches == [fn.get_concrete_function().graph]
