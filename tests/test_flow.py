"""Loops, branches and lists in the engine, against TensorFlow without it."""

import itertools
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

import observe
from fuzz import flow
from op_rows import FLOW_ROWS

raw = tf.raw_ops
F32 = {"element_dtype": tf.float32}


def normal(*shape):
    return tf.constant(np.random.default_rng(sum(shape)).normal(size=shape), tf.float32)


def assert_close(got, expected):
    for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5 * np.max(np.abs(b), initial=1))


def agree(fn, calls, signature=None):
    """Returns the function, after it has matched eager execution and left TensorFlow no work."""
    compiled = tf.function(fn, input_signature=signature, autograph=False)
    assert observe.run(compiled, *calls[0]).left == set()
    for call in calls:
        assert_close(compiled(*call), fn(*call))
    return compiled


def kernels_run(trace):
    events = json.loads(trace.read_text())
    events = events["traceEvents"] if isinstance(events, dict) else events
    return [event["name"] for event in events if event.get("cat") == "kernel"]


def with_gradients(fn, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = fn()
        loss = tf.reduce_sum(y * y)
    return y, tape.gradient(loss, inputs, unconnected_gradients="zero")


def repeat(steps, body, *states, shapes=None):
    invariants = shapes and (tf.TensorShape([]), *map(tf.TensorShape, shapes))
    first = tf.constant(0)
    return tf.while_loop(
        lambda i, *_: i < steps, lambda i, *s: (i + 1, *body(i, *s)), (first, *states), invariants
    )[1:]


def test_nested_loops_and_branches_have_gradients(sw):
    def fn(x, w, steps):
        def inner(i, h):
            return (tf.cond(i % 3 < 2, lambda: tf.tanh(h * w) + x, lambda: h * 0.5),)

        def outer(i, h):
            (h,) = repeat(i, inner, h)
            return (tf.switch_case(i - 1, [lambda: h + w, lambda: h * x, lambda: -h]),)

        return with_gradients(lambda: repeat(steps, outer, x * w)[0], x, w)

    agree(fn, [(normal(37), normal(1, 37)[0], tf.constant(n)) for n in (5, 0, 1)])


def test_carried_shapes_change_without_compiling(sw):
    def fn(x, steps):
        def body(i, rows, a, b):
            return tf.concat([rows * 0.5, x[: i + 1]], 0), b, a

        return repeat(steps, body, x[:2], x, -x, shapes=[[None, 3], [40, 3], [40, 3]])

    compiled = agree(fn, [(normal(40, 3), tf.constant(n)) for n in (5, 0)])
    before = sw.stats()["compilations"]
    assert_close(compiled(normal(40, 3), tf.constant(30)), fn(normal(40, 3), tf.constant(30)))
    assert sw.stats()["compilations"] == before


def test_a_loop_of_no_steps_does_not_run_its_invariant_work(sw):
    @tf.function(input_signature=[tf.TensorSpec([None]), *[tf.TensorSpec([], tf.int32)] * 2])
    def fn(x, index, steps):
        return repeat(steps, lambda i, total: (total + tf.gather(x, index, name="pick"),), 1.0)[0]

    assert fn([2.0, 3.0], 1, 4) == 13
    assert fn([2.0, 3.0], 7, 0) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"pick.*7"):
        fn([2.0, 3.0], 7, 1)


def test_an_assert_fails_only_in_the_branch_and_step_that_run(sw):
    @tf.function
    def fn(x, limit):
        def body(i, h):
            with tf.control_dependencies([tf.debugging.Assert(h < limit, ["too large", h])]):
                return (h * 2,)

        return tf.cond(x > 0, lambda: repeat(4, body, x)[0], lambda: x)

    one, limit = tf.constant(1.0), tf.constant(9.0)
    assert observe.run(fn, one, limit).left == set()
    assert [fn(one, limit), fn(-one, -limit)] == [16, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"too large.*\[12\]"):
        fn(one * 3, limit)


def list_results(x):
    def stack(items, shape=-1):
        return raw.TensorListStack(input_handle=items, element_shape=shape, **F32)

    def concat(items, lengths=()):
        given = {"element_shape": [-1, 3], "leading_dims": tf.constant(lengths, tf.int64)}
        return list(raw.TensorListConcatV2(input_handle=items, **given, **F32))

    rows = raw.TensorListFromTensor(tensor=x, element_shape=[-1])
    blank = raw.TensorListReserve(element_shape=-1, num_elements=4, **F32)
    one = raw.TensorListSetItem(input_handle=blank, index=2, item=x[0])
    grown = raw.TensorListSetItem(
        input_handle=one, index=5, item=x[1], resize_if_index_out_of_bounds=True
    )
    empty = raw.EmptyTensorList(element_shape=[3], max_num_elements=-1, **F32)
    pushed = raw.TensorListPushBack(input_handle=rows, tensor=x[2] * 2)
    shorter, last = raw.TensorListPopBack(input_handle=rows, element_shape=-1, **F32)
    parts = raw.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=[1, 0, 3])
    scattered = {"tensor": x, "indices": [4, 0, 2, 0]}
    optional = raw.OptionalFromValue(components=[x, x > 0])
    return [
        [stack(items) for items in (rows, one, grown, empty, pushed, shorter)],
        last,
        stack(blank, [3]),
        raw.TensorListGetItem(input_handle=one, index=0, element_shape=-1, **F32),
        raw.TensorListGather(input_handle=grown, indices=[5, 1, 2], element_shape=-1, **F32),
        stack(raw.TensorListResize(input_handle=rows, size=6)),
        concat(parts),
        concat(raw.TensorListResize(input_handle=parts, size=4), [1, 0, 3, 2]),
        stack(raw.TensorListScatter(element_shape=-1, **scattered)),
        stack(raw.TensorListScatterV2(element_shape=-1, num_elements=8, **scattered)),
        stack(raw.TensorListScatterIntoExistingList(input_handle=rows, **scattered)),
        stack(raw.AddN(inputs=[rows, one, raw.ZerosLike(x=rows), rows])),
        stack(raw.ZerosLike(x=raw.StopGradient(input=raw.IdentityN(input=[one, x])[0]))),
        raw.TensorListLength(input_handle=grown),
        raw.TensorListElementShape(input_handle=parts, shape_type=tf.int64),
        raw.TensorListElementShape(input_handle=blank, shape_type=tf.int32),
        raw.OptionalHasValue(optional=optional),
        raw.OptionalHasValue(optional=raw.OptionalNone()),
        raw.OptionalGetValue(
            optional=optional, output_types=[tf.float32, tf.bool], output_shapes=[x.shape] * 2
        ),
    ]


def test_every_list_op(sw):
    compiled = agree(list_results, [(normal(4, 3),)])
    tested = {op.type for op in compiled.get_concrete_function(normal(4, 3)).graph.get_operations()}
    assert {name for name in FLOW_ROWS if "List" in name or "Optional" in name} <= tested


def test_unread_parts_of_a_split_have_their_own_lengths_in_the_gradient(sw):
    def fn(x):
        def middle():
            return tf.TensorArray(tf.float32, 3, infer_shape=False).split(x, [1, 2, 3]).read(1)

        return with_gradients(middle, x)[1][0]

    run = observe.run(tf.function(fn, autograph=False), tf.range(6.0))
    assert (run.left, run.result.numpy().tolist()) == (set(), [0, 2, 4, 0, 0, 0])


def test_bad_uses_of_lists_raise(sw):
    @tf.function(input_signature=[tf.TensorSpec(None), tf.TensorSpec([], tf.int32)])
    def fn(x, which):
        def first(items, name="first"):
            given = {"index": which - which, "element_shape": -1, "name": name}
            return raw.TensorListGetItem(input_handle=items, **given, **F32)

        rows = raw.TensorListFromTensor(tensor=x, element_shape=-1)
        full = raw.EmptyTensorList(element_shape=-1, max_num_elements=0, **F32)
        mixed = raw.TensorListPushBack(input_handle=rows, tensor=x)
        bad = {"name": "bad"}
        cases = [
            lambda: raw.TensorListGetItem(
                input_handle=rows, index=9, element_shape=-1, **F32, **bad
            ),
            lambda: first(raw.TensorListSetItem(input_handle=rows, index=2, item=x, **bad)),
            lambda: first(raw.TensorListPushBack(input_handle=full, tensor=x, **bad)),
            lambda: raw.TensorListPopBack(input_handle=full, element_shape=-1, **F32, **bad)[1],
            lambda: raw.TensorListStack(input_handle=mixed, element_shape=-1, **F32, **bad),
            lambda: raw.TensorListStack(input_handle=full, element_shape=-1, **F32, **bad),
            lambda: first(raw.TensorListResize(input_handle=full, size=1), "bad"),
            lambda: first(raw.TensorListResize(input_handle=full, size=-which, **bad)),
            lambda: first(raw.AddN(inputs=[rows, mixed], **bad)),
            lambda: first(raw.TensorListSplit(tensor=x, element_shape=-1, lengths=[3], **bad)),
            lambda: first(rows),
        ]
        return tf.switch_case(which, cases)

    assert observe.run(fn, normal(2, 3), tf.constant(10)).left == set()
    for which in range(10):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"bad \(list_"):
            fn(normal(2, 3), which)


def updated(x, update, starts):
    x = x.numpy()
    starts = np.clip(list(map(int, starts)), 0, np.subtract(x.shape, update.shape))
    x[tuple(map(slice, starts, starts + update.shape))] = update
    return tf.constant(x)


def test_slices_are_clamped_and_leave_their_operand_alone(sw):
    @tf.function
    def fn(cache, x, steps):
        def body(i, cache, total):
            new = xla.dynamic_update_slice(cache, x + total, [0, 2 * i - 1, 1])
            return new, total + tf.reduce_sum(cache * new) / 99

        once = xla.dynamic_update_slice(cache, x, [steps, steps, -steps])
        part = xla.dynamic_slice(cache, [steps, steps, 1], [2, 3, 2])
        return *repeat(steps, body, cache, 0.0), once, part

    cache, x = normal(2, 7, 5), normal(2, 2, 3)
    assert observe.run(fn, cache, x, tf.constant(1)).left == set()
    for steps in (0, 2, 6):
        state, total = normal(2, 7, 5), tf.constant(0.0)
        for i in range(steps):
            new = updated(state, x + total, [0, 2 * i - 1, 1])
            state, total = new, total + tf.reduce_sum(state * new) / 99
        once, part = updated(cache, x, [0, steps, 0]), cache[:, min(steps, 4) :][:, :3, 1:3]
        assert_close(fn(cache, x, tf.constant(steps)), [state, total, once, part])
    assert_close(cache, normal(2, 7, 5))


@pytest.mark.parametrize("dtype", [tf.float32, tf.int64, tf.float16])
@pytest.mark.parametrize("kind", ["update", "add", "sub"])
def test_scatters_into_a_state_leave_its_other_holders_alone(sw, kind, dtype):
    scatter = getattr(tf, f"tensor_scatter_nd_{kind}")

    @tf.function(input_signature=[tf.TensorSpec(None, t) for t in (dtype, tf.int32, dtype)])
    def fn(start, points, updates):
        def body(i, state, older):
            new = scatter(state, points + i, updates + tf.reduce_max(state[1]))
            return i + 1, scatter(new, points, updates), state + 1 if kind == "add" else state

        return start, *tf.while_loop(lambda i, *_: i < 3, body, (0, start, start))[1:]

    start = tf.cast(tf.reshape(tf.range(60) % 7, (5, 4, 3)), dtype)
    for points, shape in (([[1], [0]], (2, 4, 3)), ([[[2, 1]], [[0, 0]]], (2, 1, 3))):
        inputs = start, tf.constant(points), tf.ones(shape, dtype)
        for got, want in zip(fn(*inputs), fn.python_function(*inputs), strict=True):
            np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(
        fn(start, tf.zeros((0, 1), tf.int32), tf.ones((0, 4, 3), dtype))[1], start
    )
    for points, shape, cause in (
        ([[3]], (1, 4, 3), r"5 is not in \[0, 5\)"),
        ([[0]], (1, 3), "shape"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)TensorScatter.*{cause}"):
            fn(start, points, tf.ones(shape, dtype))


def test_a_scatter_into_a_state_takes_the_shapes_that_any_other_does(sw):
    """The runtime checks numbers there, where the op's lowering asks about symbolic sizes."""

    def in_loop(x, points, updates):
        def body(i, state):
            return i + 1, tf.tensor_scatter_nd_update(state, points, updates)

        return tf.while_loop(lambda i, _: i < 2, body, (0, x))[1]

    def outcome(fn, x, points, updates):
        try:
            return fn(tf.zeros(x), tf.zeros(points, tf.int32), tf.ones(updates)).numpy().tolist()
        except tf.errors.InvalidArgumentError:
            return "refused"

    signature = [tf.TensorSpec(None, t) for t in (tf.float32, tf.int32, tf.float32)]
    ways = [tf.function(fn, signature) for fn in (tf.tensor_scatter_nd_update, in_loop)]
    taken = 0
    for shapes in itertools.product(
        [(), (0,), (3,), (3, 2)],
        [(), (0,), (1,), (0, 1), (2, 0), (2, 1), (2, 2)],
        [(), (0,), (2,), (0, 2), (2, 2), (2, 3)],
    ):
        plain, looped = (outcome(fn, *shapes) for fn in ways)
        assert plain == looped, shapes
        taken += plain != "refused"
    assert taken >= 6


def test_a_scatter_into_a_state_runs_no_kernel(sw, tmp_path):
    @tf.function
    def fn(state, x):
        for i in tf.range(9):
            state = tf.tensor_scatter_nd_add(state, [[i]], tf.tanh(x + state[i + 1])[None])
        return state

    sw.enable(min_nodes=1, strict=True, trace_file=tmp_path / "trace.json")
    inputs = tf.ones((10, 8)), tf.ones(8)
    np.testing.assert_allclose(fn(*inputs), fn.python_function(*inputs), rtol=1e-6)
    del fn
    sw.disable()
    kernels = (tmp_path / "trace.json").read_text()
    assert '"map ' in kernels and '"routine ' not in kernels


def test_a_stacked_cache_is_not_copied_in_each_step(sw, tmp_path):
    def decode(cache, x, steps, update=xla.dynamic_update_slice):
        def body(i, cache, x):
            layers = []
            for layer in (cache[:, 0, ...], cache[:, 1, ...], cache[:, 2, ...]):
                keys = update(layer[:, 0], x, [0, i, 0])
                values = update(layer[:, 1], tf.tanh(x), [0, i, 0])
                hidden = tf.cast(tf.range(tf.shape(layer)[2]) > i, tf.float32) * 99
                x = tf.nn.softmax(tf.matmul(x, keys, transpose_b=True) - hidden) @ values
                layers.append(tf.stack([keys, values], 1, name="restack"))
            return tf.stack(layers, 1, name="restack"), x

        return repeat(steps, body, cache, x)

    def copies():
        return sum("restack" in name for name in kernels_run(tmp_path / "trace.json"))

    sw.enable(min_nodes=1, strict=True, trace_file=str(tmp_path / "trace.json"))
    shapes = [None, 3, 2, None, 4], [None, 1, 4]
    fn = tf.function(decode, [*map(tf.TensorSpec, shapes), tf.TensorSpec([], tf.int32)])
    counts = []
    for steps in (0, 2, 9):
        inputs = normal(2, 3, 2, 9, 4), normal(2, 1, 4), tf.constant(steps)
        assert_close(fn(*inputs), decode(*inputs, updated))
        counts.append(copies())
    assert counts[2] - counts[1] == counts[1] - counts[0]


def simple_rnn(x, w, u, b):
    steps = tf.shape(x)[0]
    inputs = tf.TensorArray(tf.float32, steps, element_shape=x.shape[1:]).unstack(x)

    def body(i, h, outputs):
        h = tf.tanh(tf.nn.bias_add(inputs.read(i) @ w + h @ u, b))
        return h, outputs.write(i, h)

    h = tf.zeros([tf.shape(x)[1], 8])
    return repeat(steps, body, h, tf.TensorArray(tf.float32, steps))[1].stack()


def test_an_rnn_multiplies_for_many_steps_at_once(sw, tmp_path):
    def fn(*inputs):
        return with_gradients(lambda: simple_rnn(*inputs), *inputs)

    def products():
        return sum("contraction" in name for name in kernels_run(tmp_path / "trace.json"))

    weights = normal(5, 8), normal(8, 8) / 4, normal(8)
    signature = [tf.TensorSpec([None, None, 5]), *map(tf.TensorSpec.from_tensor, weights)]
    sw.enable(min_nodes=1, strict=True, trace_file=str(tmp_path / "trace.json"))
    sizes = [(6, 3), (1, 1), (13, 200), (2, 300)]  # The last two need several batches.
    compiled = agree(fn, [(normal(*size, 5), *weights) for size in sizes], signature)
    before, stats = products(), sw.stats()
    compiled(normal(20, 4, 5), *weights)
    assert products() - before == 2 * 20 + 4  # Only the products with `u` stay in the steps.
    assert sw.stats()["compilations"] == stats["compilations"]
    assert sw.stats()["packings"] - stats["packings"] <= 4


def test_cut_up_weights_and_fused_cells_have_their_gradients_made_at_once(sw, tmp_path):
    def cut_up(x, h, w):
        left, right = tf.split(w[5:], 2, 1)
        return tf.tanh(x @ w[:5, :8] + h @ left[:, :8]) * (h @ right[:, :8])

    def fused(x, h, w):
        return sw.ops.basic_lstm_cell(x, h, h, w, tf.zeros(32))[1]

    sw.enable(min_nodes=1, strict=True, trace_file=str(tmp_path / "trace.json"))
    for cell, in_each_step in ((cut_up, 4), (fused, 2)):

        def fn(x, w, cell=cell):
            def last():
                rows = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=[3, 5]).unstack(x)
                return repeat(rows.size(), lambda i, h: [cell(rows.read(i), h, w)], tf.ones([3, 8]))

            return with_gradients(lambda: last()[0], x, w)

        w, counts = normal(13, 32) / 3, []
        compiled = agree(fn, [(normal(4, 3, 5), w)], [*map(tf.TensorSpec, ([None, 3, 5], w.shape))])
        for steps in (1, 5, 6):
            compiled(normal(steps, 3, 5), w)
            counts.append(sum("contraction" in n for n in kernels_run(tmp_path / "trace.json")))
        assert np.diff(counts, 2) == [in_each_step]


def test_keras_recurrent_layers(sw):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((None, 5)),
            layers.Masking(),
            layers.Bidirectional(layers.GRU(4, return_sequences=True)),
            layers.LSTM(6),
        ]
    )

    def fn(x):
        return with_gradients(lambda: model(x), x, *[v.value for v in model.trainable_weights])

    masked = normal(3, 4, 5) * tf.sequence_mask([4, 1, 2], dtype=tf.float32)[..., None]
    agree(fn, [(masked,), (normal(1, 2, 5),)], [tf.TensorSpec([None, None, 5])])


def test_random_loops_and_branches():
    assert list(flow.search([0, 1, 2, 27])) == []
