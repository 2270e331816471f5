"""SavedModels and frozen graphs in the engine alone, against TensorFlow."""

import importlib

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.core.protobuf import tensor_bundle_pb2
from tensorflow.python.framework import convert_to_constants, function, meta_graph, op_def_registry
from tensorflow.python.ops import control_flow_util

import saved_models
import seeds
import spotweld
import test_ops
from op_calls import CASES
from op_rows import ROWS, difference
from saved_models import INDEX, edit, numbers, save, save_v1, v1

X = numbers(3, 4)


@pytest.fixture(autouse=True)
def keep_seeds(monkeypatch):
    """For scripts/fuzz-parsers: keeps each model that a test loads."""

    def keep_and_load(model, **options):
        if isinstance(model, bytes):
            seeds.keep("graph", model)
        else:
            for seed in saved_models.as_seeds(model):
                seeds.keep("tensorflow", seed)
        return load(model, **options)

    load = spotweld.load
    if seeds.FOLDER:
        monkeypatch.setattr(spotweld, "load", keep_and_load)


def assert_same(got, want):
    assert set(got) == set(want)
    for name, value in want.items():
        assert (got[name].dtype, got[name].shape) == (np.asarray(value).dtype, np.shape(value))
        assert_allclose(got[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


def agree(folder, traced, *runs):
    """The saved variables and TensorFlow's go through the same runs."""
    model = spotweld.load(folder)
    for x in runs or [X]:
        assert_same(model.run({"x": x}), traced["serving_default"](tf.constant(x)))
    return model


@pytest.fixture
def session(monkeypatch):
    """Of TensorFlow 1, with its loops and branches."""
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", False)
    with tf.Graph().as_default(), v1.Session() as made:
        yield made


def agree_v1(folder, session, inputs, outputs, runs, **arguments):
    session.run(v1.global_variables_initializer())
    save_v1(folder, session, inputs, outputs, **arguments)
    session.run(v1.local_variables_initializer())
    model = spotweld.load(folder)
    for run in runs:
        assert_same(model.run(run), session.run(outputs, {inputs[k]: x for k, x in run.items()}))


def test_every_op_without_its_default_attributes(tmp_path):
    def has_defaults(op):
        attrs = getattr(op_def_registry.get(op), "attr", [])
        return hasattr(tf.raw_ops, op) and any(attr.HasField("default_value") for attr in attrs)

    calls = [
        (op, call)
        for op in filter(has_defaults, test_ops.OPS)
        for dtype in [tf.float32 if tf.float32 in ROWS[op] else ROWS[op][0]]
        for call in test_ops.calls_of(CASES, op, dtype, 5)
    ]
    traced, given = test_ops.as_function(calls, lambda shape: shape), test_ops.arguments(calls)
    with traced.graph.as_default():
        inputs = {f"x{i}": x for i, x in enumerate(traced.inputs)}
        outputs = {f"y{i}": y for i, y in enumerate(traced.outputs)}
        signature = v1.saved_model.predict_signature_def(inputs, outputs)
        meta = v1.train.export_meta_graph(graph=traced.graph, strip_default_attrs=True)
    meta.signature_def["all"].CopyFrom(signature)
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    edit(tmp_path, lambda message: message.meta_graphs.append(meta))

    got = spotweld.load(tmp_path).run(dict(zip(inputs, (x.numpy() for x in given), strict=True)))
    wanted = [(op, call, y) for op, call in calls for y in test_ops.eager(op, call)]
    faults = [
        (op, difference(y, got[name], call.ulps, call.signed_zeros))
        for name, (op, call, y) in zip(outputs, wanted, strict=True)
    ]
    assert not [fault for fault in faults if fault[1]]


def test_the_defaults_of_block_lstms(tmp_path):
    def serve(x):
        given = {"cs_prev": x * 9, "h_prev": x, "w": numbers(8, 16), "b": numbers(16)}
        given |= dict.fromkeys(["wci", "wcf", "wco"], numbers(4))
        steps = {"seq_len_max": tf.constant(2, tf.int64), "x": tf.stack([x, -x])}
        return {
            "cell": tf.raw_ops.LSTMBlockCell(x=x, **given).cs,
            "first": tf.raw_ops.BlockLSTM(**steps, **given).cs,
            "second": tf.raw_ops.BlockLSTMV2(**steps, **given).cs,
        }

    def strip(message):
        meta_graph.strip_graph_default_valued_attrs(message.meta_graphs[0])

    traced = save(tmp_path, serve)
    edit(tmp_path, strip)
    agree(tmp_path, traced)


@pytest.mark.parametrize("name", ["keras", "tf_keras"])
def test_keras_models(tmp_path, name):
    library = importlib.import_module(name)
    layers = library.layers
    ids = library.Input((None,), dtype="int32", name="ids")
    h = layers.Conv1D(6, 2, padding="same")(layers.Embedding(9, 4)(ids))
    h = layers.Dropout(0.5)(layers.BatchNormalization()(h))
    model = library.Model(ids, layers.Dense(3)(layers.GRU(5)(h)))
    model.set_weights([abs(numbers(*w.shape)) / 3 for w in model.weights])
    if name == "keras":
        model.export(tmp_path, verbose=False)
    else:
        model.save(tmp_path)
    loaded = spotweld.load(tmp_path)
    assert loaded.inputs["ids"].shape == (None, None)
    x = np.arange(10, dtype=np.int32).reshape(2, 5) % 9
    (got,) = loaded.run({"ids": x}).values()
    assert_allclose(got, model(x), rtol=1e-4, atol=1e-5)


def test_variables_are_written_in_order_in_calls_loops_and_branches(tmp_path):
    total, steps, w = tf.Variable(numbers(4)), tf.Variable(0), tf.Variable(numbers(4, 4))

    @tf.function(autograph=False)
    def count():
        return steps.assign_add(1)

    def body(i, h):
        total.assign_sub(tf.reduce_mean(h, 0))
        h = tf.cond(count() % 3 > 0, lambda: h + total, lambda: h * total.assign(total / 2))
        return i + 1, tf.tanh(h @ w)

    def serve(x):
        before = total.read_value()
        _, h = tf.while_loop(lambda i, h: i < tf.shape(x)[0], body, [0, x])
        picked = tf.switch_case(steps % 3, [count, lambda: -steps, lambda: steps.assign(1)])
        return {"before": before, "h": h, "after": total, "picked": picked, "steps": steps}

    traced = save(tmp_path, serve, total=total, steps=steps, w=w)
    agree(tmp_path, traced, X, X[:2], X[:0], X[:1], X)


def test_sparse_accesses_and_optimizers(tmp_path):
    table, speed = tf.Variable(numbers(5, 4)), tf.Variable(numbers(5, 4, seed=1))
    small = tf.Variable(np.uint8([3, 200]))

    def serve(x):
        ops, handle = tf.raw_ops, table.handle
        table.scatter_add(tf.IndexedSlices(x, [1, 1, 4]))
        table.scatter_max(tf.IndexedSlices(x[:1], [2]))
        ops.ResourceScatterSub(resource=handle, indices=[[0, 1]], updates=0.5)
        ops.ResourceScatterUpdate(resource=handle, indices=3, updates=x[0])
        table.scatter_nd_add([[0, 2]], x[0, :1])
        table[1:3, 0].assign(x[:2, 1])
        ops.ResourceApplyMomentum(var=handle, accum=speed.handle, lr=0.1, grad=table, momentum=0.9)
        return {
            "rows": tf.gather(table, [[4, 0]]),
            "each": tf.gather(table, [1, 0, 3, 2, 2], batch_dims=1),
            "some": table.gather_nd([[1, 2]]),
            "shape": ops.VariableShape(input=handle),
            "table": table,
            "small": small.assign_sub([2, 1]),
        }

    agree(tmp_path, save(tmp_path, serve, table=table, speed=speed, small=small), X, -X)


def test_draws(tmp_path, session):
    x = v1.placeholder(tf.float32, [None, 4])
    outputs = {
        "uniform": tf.random.uniform(tf.shape(x), seed=1),
        "normal": tf.random.normal([5], seed=2),
        "integer": tf.random.uniform([5], 0, 1000, tf.int32, seed=3),
    }
    agree_v1(tmp_path / "seeded", session, {"x": x}, outputs, [{"x": X}] * 3)
    save_v1(tmp_path / "free", session, {"x": x}, {"y": tf.random.uniform([8])})
    first, second = (spotweld.load(tmp_path / "free") for _ in range(2))
    assert len({m.run({"x": X})["y"].tobytes() for m in (first, first, second)}) == 3


def test_an_assertion_fails_the_run_and_writes_nothing(tmp_path):
    calls = tf.Variable(0)

    def serve(x):
        calls.assign_add(1)
        tf.debugging.assert_positive(x, message="not so")
        tf.print("passed", x)
        return {"calls": calls}

    save(tmp_path, serve, calls=calls)
    model = spotweld.load(tmp_path)
    with pytest.raises(spotweld.Error, match="not so"):
        model.run({"x": X})
    assert model.run({"x": abs(X)})["calls"] == 1


def test_choosing_signatures_and_outputs(tmp_path):
    w = tf.Variable(numbers(4))
    functions = {
        "scale": lambda x: {"y": x * w, "text": tf.strings.as_string(x)},
        "shift": lambda x: {"y": x + w},
    }
    save(tmp_path, functions, w=w)
    with pytest.raises(spotweld.Error, match=r"several signatures.*: scale, shift$"):
        spotweld.load(tmp_path)
    with pytest.raises(spotweld.Error, match="no signature '__saved_model_init_op'; it has scale"):
        spotweld.load(tmp_path, signature="__saved_model_init_op")
    with pytest.raises(spotweld.Error, match="no output 'z'; it has text, y"):
        spotweld.load(tmp_path, signature="scale", outputs="z")
    assert_same(spotweld.load(tmp_path, signature="shift").run({"x": X}), {"y": X + w})
    model = spotweld.load(tmp_path / "saved_model.pb", signature="scale", outputs="y")
    assert_same(model.run({"x": X}), {"y": X * w})
    edit(tmp_path, lambda message: message.meta_graphs[0].signature_def.pop("scale"))
    assert_same(spotweld.load(tmp_path).run({"x": X}), {"y": X + w})
    edit(tmp_path, lambda message: message.meta_graphs[0].signature_def.pop("shift"))
    with pytest.raises(spotweld.Error, match="has no signature: save it with"):
        spotweld.load(tmp_path)


def test_choosing_an_output_with_a_space_in_its_name(tmp_path):
    w = tf.Variable(numbers(4))
    save(tmp_path, {"both": lambda x: {"the sum": x + w, "y": x}}, w=w)
    assert_same(spotweld.load(tmp_path, outputs="the sum").run({"x": X}), {"the sum": X + w})


def test_choosing_outputs_avoids_a_table_of_labels(tmp_path):
    w = tf.Variable(numbers(4))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0, 1], ["a", "b"]), "?")

    def classify(x):
        label = table.lookup(tf.argmax(x * w, 1, tf.int32))
        return {"y": x * w, "label": label, "classes": table.size()}

    save(tmp_path, {"classify": classify}, w=w, table=table)
    assert_same(spotweld.load(tmp_path, outputs="y").run({"x": X}), {"y": X * w})
    with pytest.raises(spotweld.Error, match=r"lacks these ops: .*LookupTableFindV2"):
        spotweld.load(tmp_path)


def test_an_input_with_a_default(tmp_path):
    def add_default(message):
        signature = message.meta_graphs[0].signature_def["serving_default"]
        signature.defaults["x"].CopyFrom(tf.make_tensor_proto(X))

    save(tmp_path, lambda x: {"y": -x})
    edit(tmp_path, add_default)
    assert_same(spotweld.load((tmp_path / "saved_model.pb").read_bytes()).run(), {"y": -X})


def test_weights_of_every_type_at_odd_offsets(tmp_path):
    dtypes = [tf.int8, tf.float64, tf.bool, tf.float32, tf.bfloat16, tf.float16, tf.int64]
    weights = [tf.Variable(tf.cast(numbers(4, 4099) * 9, dtype)) for dtype in dtypes]
    weights += [tf.Variable(numbers(4, 0))]

    def serve(x):
        outputs = {f"y{i}": x @ tf.cast(w, tf.float32) for i, w in enumerate(weights)}
        return {**outputs, "same": tf.math.sqrt(tf.abs(weights[1])), "rows": weights[3][1:3]}

    agree(tmp_path, save(tmp_path, serve, weights=weights, note=tf.Variable("text")), X / 9)
    entries = saved_models.read_index((tmp_path / INDEX).read_bytes())
    entry = entries[b"weights/3/.ATTRIBUTES/VARIABLE_VALUE"]
    assert tensor_bundle_pb2.BundleEntryProto.FromString(entry).offset % 2


def test_variables_cut_into_shards(tmp_path):
    w, cube = tf.Variable(numbers(4, 9000)), tf.Variable(numbers(70, 30, 4))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=20000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    traced = save(tmp_path, lambda x: {"y": x @ w, "z": cube * x[0]}, None, options, w=w, cube=cube)
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 5
    agree(tmp_path, traced)


def test_a_compressed_index_of_many_blocks(tmp_path):
    weights = [tf.Variable(numbers(4, seed=i)) for i in range(9)]
    traced = save(tmp_path, lambda x: {"y": x @ tf.stack(weights, 1)}, weights=weights)
    plain = (tmp_path / INDEX).read_bytes()
    entries = saved_models.read_index(plain)
    packed = saved_models.write_index(entries, pack=saved_models.snappy)
    assert len(packed) < len(saved_models.write_index(entries))
    (tmp_path / INDEX).write_bytes(packed)
    checkpoint = tf.train.load_checkpoint(str(tmp_path / "variables/variables"))
    assert_array_equal(checkpoint.get_tensor("weights/8/.ATTRIBUTES/VARIABLE_VALUE"), weights[8])
    agree(tmp_path, traced)


@pytest.mark.parametrize("use_resource", [False, True])
def test_v1_variables(tmp_path, session, use_resource):
    x = v1.placeholder(tf.float32, [None, 4])
    with v1.variable_scope("model", use_resource=use_resource):
        parts = v1.get_variable("w", [4, 300], partitioner=v1.fixed_size_partitioner(3, axis=1))
        total = v1.get_variable("total", initializer=numbers(4))
        calls = v1.get_local_variable("calls", initializer=5)
    middle = tf.nn.relu(x)
    with tf.control_dependencies([v1.assign_add(total, middle[0]), v1.assign_add(calls, 1)]):
        outputs = {"y": middle @ parts, "total": total.read_value(), "calls": calls.read_value()}
    saver = v1.train.Saver({"renamed": total, "w": list(parts)}, sharded=True)
    arguments = {"saver": saver, "main_op": v1.local_variables_initializer()}
    agree_v1(tmp_path / "m", session, {"h": middle}, outputs, [{"h": X}] * 2, **arguments)


def test_simple_save_and_several_graphs(tmp_path, session):
    x, w = v1.placeholder(tf.float32), v1.Variable(numbers(4), use_resource=False)
    session.run(w.initializer)
    v1.saved_model.simple_save(session, str(tmp_path / "simple"), {"x": x}, {"y": x * w})
    assert_same(spotweld.load(tmp_path / "simple").run({"x": X}), {"y": X * numbers(4)})

    builder = v1.saved_model.Builder(str(tmp_path / "several"))
    signature = lambda y: {"s": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}  # noqa: E731
    builder.add_meta_graph_and_variables(session, ["train"], signature(x - w))
    builder.add_meta_graph(["serve", "tpu"], signature(x / w))
    builder.add_meta_graph(["serve"], signature(x + w))
    builder.save()
    assert_same(spotweld.load(tmp_path / "several").run({"x": X}), {"y": X + numbers(4)})


def test_v1_loops_branches_and_arrays(tmp_path, session):
    x, flag = v1.placeholder(tf.float32, [None, 4]), v1.placeholder(tf.bool, [])
    w = v1.Variable(numbers(4, 4), use_resource=False)
    count = v1.Variable(0.0, use_resource=True)

    def step(h, row):
        def deeper():
            return tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * row), [0, h])[1]

        return tf.tanh(tf.cond(row[0] > 0, deeper, lambda: h + tf.linalg.matvec(w, row)))

    def counted():
        with tf.control_dependencies([count.assign_add(1.0)]):
            return x + count.read_value(), tf.cond(flag, lambda: x[0], lambda: -x[0])

    first, row = tf.cond(flag, counted, lambda: (x, tf.ones([4])))
    second = tf.cond(flag, lambda: first * 2, lambda: first @ w)
    is_training = v1.placeholder_with_default(False, [])
    second = tf.cond(is_training, lambda: tf.random.shuffle(second), lambda: second)
    grown = tf.while_loop(
        lambda i, _: i <= tf.shape(x)[0],
        lambda i, array: (i + 1, array.write(i, i * i)),
        [0, tf.TensorArray(tf.int32, 0, dynamic_size=True)],
    )[1]
    outputs = {"scan": tf.scan(step, second, row), "grown": grown.stack(), "size": grown.size()}
    assert {"Enter", "TensorArrayV3"} <= {op.type for op in session.graph.get_operations()}
    runs = [{"x": X * s, "flag": np.array(f)} for s, f in [(1, True), (-1, False), (-1, True)]]
    agree_v1(tmp_path / "m", session, {"x": x, "flag": flag}, outputs, runs)


def test_functions_that_are_called_by_name(tmp_path, session):
    inner = function.Defun(tf.float32, func_name="inner")(lambda x: (x + 1, x * x))
    outer = function.Defun(tf.float32, func_name="outer")(lambda x: inner(x)[1] - inner(-x)[0])
    x = v1.placeholder(tf.float32, [None, 4])
    agree_v1(tmp_path / "m", session, {"x": x}, {"y": outer(x)}, [{"x": X}])


@pytest.mark.parametrize("lowered", [False, True])
def test_frozen_loops_and_branches(lowered):
    w = tf.Variable(numbers(4, 4))

    def step(h, row):
        h = tf.cond(row[0] > 0, lambda: tf.linalg.matvec(w, h), lambda: h - row)
        return tf.switch_case(tf.cast(row[1] > 0, tf.int32), [lambda: h, tf.ones([4]).__neg__])

    traced = tf.function(lambda x: tf.scan(step, x), autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([None, 4], name="x"))
    frozen = convert_to_constants.convert_variables_to_constants_v2(concrete, lowered)
    graph = frozen.graph.as_graph_def()
    assert ("Enter" in {node.op for node in graph.node}) == lowered
    model = spotweld.load(graph.SerializeToString())
    for x in (X, -X, numbers(9, 4)):
        assert_allclose(model.run({"x": x})["Identity"], traced(x), rtol=1e-5, atol=1e-6)


def test_a_frozen_v1_graph(session):
    x, flag = (
        v1.placeholder(tf.float32, [None, 4], "x"),
        v1.placeholder_with_default(False, [], "f"),
    )
    w = v1.Variable(numbers(4, 4), name="w", use_resource=False)
    y = tf.identity(tf.cond(flag, lambda: x @ w, lambda: x - 1), "y")
    z = tf.add(v1.constant([1.0, 2.0], shape=[600, 4]), v1.constant(3.0, shape=[600, 4]), "z")
    session.run(w.initializer)
    graph = session.graph.as_graph_def()
    with pytest.raises(spotweld.Error, match="no value for the variable 'w': freeze"):
        spotweld.load(graph.SerializeToString(), outputs="y")
    frozen = v1.graph_util.convert_variables_to_constants(session, graph, ["y", "z"])
    model = spotweld.load(frozen.SerializeToString())
    assert_same(model.run({"x": X}), session.run({"y": y, "z": z}, {x: X}))
    assert_allclose(model.run({"x": X, "f": True})["y"], X @ numbers(4, 4), rtol=1e-5, atol=1e-6)
