"""`spotweld.explain`, and the perf map."""

import html.parser
import importlib
import inspect
import os
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import spotweld

X = tf.constant(np.linspace(-1, 1, 8 * 16, dtype=np.float32).reshape(8, 16))


def line_with(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_explain.py:{first + next(i for i, x in enumerate(lines) if text in x)}: "


def ops_of(kernel):
    return {node["op"] for node in kernel["nodes"]}


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_kernels_have_their_nodes_bytes_and_guards(sw):
    def classify(x, w):
        hidden = x @ w
        return 2 * tf.nn.softmax(hidden)

    signature = [tf.TensorSpec([None, 16]), tf.TensorSpec([16, 24])]
    report = sw.explain(
        tf.function(classify, input_signature=signature), X, w=np.ones((16, 24), "f")
    )
    product, softmax = report.kernels
    assert (product["kind"], softmax["kind"]) == ("contraction", "row")
    assert (ops_of(product), ops_of(softmax)) == ({"MatMul"}, {"Softmax", "Mul"})
    assert (product["bytes_read"], product["bytes_written"]) == (4 * (8 + 24) * 16, 4 * 8 * 24)
    assert (product["flops"], product["runs"]) == (2 * 8 * 16 * 24, 1)
    assert product["nanoseconds"] > 0
    assert (softmax["reads"], softmax["apart"]) == ([0], "each needs loops of its own")
    assert softmax["bytes_live"] == 2 * 4 * 8 * 24
    assert line_with(classify, "softmax") in softmax["nodes"][0]["source"]
    (part,) = report.clusters[0]["parts"]
    assert part["guards"][0] == "s0 (axis 0 of input 0 for matmul, now 8) is from 1 up"
    assert "input 1 for matmul has 16 at axis 0, 24 at axis 1" in part["guards"]
    assert not report.left
    assert "Softmax, Mul" in str(report)


def test_left_nodes_have_reasons_and_lines():
    @tf.function
    def inner(x):
        return tf.linalg.cholesky(x @ tf.transpose(x) + tf.eye(8))

    def outer(x):
        y = tf.exp(inner(x))
        with spotweld.without_compile_scope():
            y = tf.sin(y)
        return tf.cos(y)

    report = spotweld.explain(spotweld.function(outer, min_nodes=1, exclude_ops=["Cos"]), X)
    left = {node["op"]: node for node in report.left}
    assert set(left) == {"Cholesky", "Sin", "Cos"}
    assert "without_compile_scope" in left["Sin"]["reason"]
    assert "exclude_ops" in left["Cos"]["reason"]
    assert line_with(inner.python_function, "cholesky") in left["Cholesky"]["source"]
    assert [cluster["waits_for"] for cluster in report.clusters] == [None, left["Cholesky"]["name"]]
    for node in report.left:
        assert node["reason"] in str(report)
        assert node["source"] in Page(report.html).text


def test_a_small_graph_is_left_and_spotweld_stays_off():
    report = spotweld.explain(lambda x: x + 1, 2 * tf.ones([]))
    assert "min_nodes" in report.left[0]["reason"]
    assert not report.clusters
    runs = spotweld.stats()["runs"]
    tf.function(lambda x: x @ tf.transpose(x))(X)
    assert spotweld.stats()["runs"] == runs


def test_loops_and_shapes_that_depend_on_data(sw):
    def function(x):
        for _ in tf.range(5):
            x = tf.tanh(x)
        return tf.exp(tf.boolean_mask(x, x > 0))

    report = sw.explain(function, X)
    (tanh,) = (kernel for kernel in report.kernels if "Tanh" in ops_of(kernel))
    assert tanh["runs"] == 5
    assert line_with(function, "tanh") in tanh["nodes"][0]["source"]
    assert "it is in a loop" in str(report)
    assert "a shape depends on the values of boolean_mask/" in str(report)


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_built_in_layer_has_its_line_in_keras(sw, package):
    keras = importlib.import_module(package)

    def activation(x):
        return tf.tanh(x)

    model = keras.Sequential([keras.layers.Dense(4, activation)])
    model(X)
    sources = {n["op"]: n["source"] for k in sw.explain(model, X).kernels for n in k["nodes"]}
    assert line_with(activation, "tanh") in sources["Tanh"]
    assert re.match(rf"{package}/src/layers/core/dense.py:\d+: .*matmul", sources["MatMul"])


def test_a_fallback_has_its_reason():
    with pytest.warns(spotweld.SpotweldWarning):
        function = spotweld.function(tf.exp, [tf.TensorSpec(None)], min_nodes=1)
        report = spotweld.explain(function, tf.ones([1] * 13))
    assert "rank 13" in report.clusters[0]["fallback"]


def test_variables_stay_and_other_effects_happen_once(sw):
    dense, table, passed, calls = tf.Variable(X), tf.Variable(X), tf.Variable(1.0), []

    @tf.function
    def step(count):
        dense.assign_sub(tf.exp(dense))
        table.scatter_add(tf.IndexedSlices(X[:1], [3]))
        count.assign_add(1)
        tf.numpy_function(lambda: calls.append(1), [], [])

    live = sw.stats()["graphs_live"]
    assert any("Exp" in ops_of(kernel) for kernel in sw.explain(step, passed).kernels)
    np.testing.assert_array_equal(dense, X)
    np.testing.assert_array_equal(table, X)
    assert (passed.numpy(), calls) == (1, [1])
    assert sw.stats()["graphs_live"] <= live


def test_an_update_in_place_is_timed_on_copies(sw):
    start = np.linspace(0, 1, 1 << 20, dtype=np.float32)
    weights, seen = tf.Variable(start), []

    def step():
        weights.assign_sub(0.5 * weights)
        tf.numpy_function(lambda last: seen.append(last), [weights[-1]], [])

    assert sw.explain(step).kernels
    assert seen == [0.5]
    assert sw.verify(step)
    np.testing.assert_array_equal(weights, start)


def test_names_stay_text(sw, tmp_path):
    def function(x):
        with tf.name_scope("a>b"):
            return tf.linalg.inv(tf.exp(x[:, :8]) + tf.eye(8))  # <u x='"'>&amp;\

    function.__name__ = "f"
    traced = tf.function(function)
    traced.__name__ = "</title><u>\x1b[2J"
    report = sw.explain(traced, X)
    page = Page(report.html)
    assert not page.tags & {"u", "script", "link", "img"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    for text in (page.text, str(report)):
        assert "</title><u>\\x1b[2J" in text
        assert "<u x='\"'>&amp;\\" in text
        assert "a>b/MatrixInverse" in text
    assert report.left[0]["source"].endswith("&amp;\\")

    frame = Page(report._repr_html_())
    assert frame.tags == {"iframe"}
    assert Page(dict(frame.attributes)["srcdoc"]).text == page.text
    report.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == report.html


def test_a_long_report_shows_the_slowest():
    def function(x):
        for _ in range(60):
            x = tf.sin(x)
        return x

    report = spotweld.explain(spotweld.function(function, min_nodes=1, level=0), X)
    assert len(report.kernels) == 60
    shown = [int(number) for number in re.findall(r"^ *(\d+) .*%", str(report), re.MULTILINE)]
    times = [kernel["nanoseconds"] for kernel in report.kernels]
    assert [times[number] for number in shown] == sorted(times, reverse=True)[:40]
    assert "and 20 faster kernels" in str(report)


def test_errors_pass_through(sw):
    with pytest.raises(TypeError, match="takes a function, not int"):
        sw.explain(3)
    with pytest.raises(RuntimeError, match="eager mode"), tf.Graph().as_default():
        sw.explain(tf.exp, 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2"):
        sw.explain(tf.gather, X, tf.constant([99]))
    assert sw.explain(tf.gather, X, tf.constant([1])).kernels


@pytest.mark.parametrize("look", [spotweld.explain, spotweld.verify])
def test_an_error_has_its_source_line(sw, look):
    def pick(x, rows):
        return tf.gather(2 * x, rows) + 1

    with pytest.raises(tf.errors.InvalidArgumentError, match=line_with(pick, "tf.gather")):
        look(pick, X, tf.constant([99]))


@pytest.mark.parametrize("look", [spotweld.explain, spotweld.verify])
def test_a_concrete_function_has_its_own_name(sw, look):
    def doubled(x):
        return 2 * x

    assert "doubled" in str(look(tf.function(doubled).get_concrete_function(X), X)).split("\n")[0]


def test_the_perf_map_is_written_only_when_asked_for():
    def function(x):
        return tf.exp(x, name="growth")

    path = Path(f"/tmp/perf-{os.getpid()}.map")
    path.unlink(missing_ok=True)
    spotweld.function(function, min_nodes=1)(X)
    assert not path.exists()
    named = spotweld.function(function, min_nodes=1, perf_map=True)
    named(X)
    start, size, name = path.read_text().split(" ", 2)
    path.unlink()
    assert re.fullmatch(r"spotweld map 0: (\w+/)?growth\n", name)
    code = re.findall(r"^(\w+)-(\w+) r-x", Path("/proc/self/maps").read_text(), re.MULTILINE)
    first, end = int(start, 16), int(start, 16) + int(size, 16)
    assert any(int(low, 16) <= first < end <= int(high, 16) for low, high in code)


def test_arguments_may_be_arrays_or_be_left_out(sw):
    class Layer:
        @tf.function
        def call(self, x, scale=2.0):
            return tf.exp(x) * scale

    layer = Layer()
    for function in (layer.call, tf.exp):
        assert "Exp" in ops_of(sw.explain(function, X.numpy()).kernels[0])
