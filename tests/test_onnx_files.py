"""ONNX files: their tensors, functions and external data, and what is refused."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import spotweld
from onnx_text import assert_close, load, normal, parse, run
from spotweld import onnx_backend

DENSE = "dense (float[N, 80] x) => (float[N, 64] y) { h = MatMul(x, w)  y = Relu(h) }"
W, X = normal(80, 64), normal(3, 80)
Y = np.maximum(X @ W, 0)


def refused(model, *words):
    with pytest.raises(spotweld.Error) as caught:
        load(model) if isinstance(model, onnx.ModelProto) else spotweld.load(model)
    for word in words:
        assert word in str(caught.value)


def giving(tensor):
    model = parse("g () => (float y) { y = Identity(w) }")
    model.graph.output[0].ClearField("type")
    model.graph.initializer.append(tensor)
    return model


def test_ports_keep_their_names_and_free_sizes():
    model = load(parse(DENSE, w=W))
    assert model.inputs == {"x": (np.float32, ("N", 80))}
    assert model.outputs == {"y": (np.float32, ("N", 64))}


def test_inputs_that_differ_in_a_named_size():
    model = load(parse("g (float[N, 3] x, float[N, 3] z) => (float[N, 3] y) { y = Add(x, z) }"))
    with pytest.raises(spotweld.Error, match="the size 'N' is 2 in the input 'x', but 4 in 'z'"):
        model.run({"x": normal(2, 3), "z": normal(4, 3)})
    assert model.run({"x": normal(2, 3), "z": normal(1, 3)})["y"].shape == (2, 3)


@pytest.mark.parametrize("code", [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16])
def test_tensors_listed_by_type(code):
    value = np.array([[0, 1, -3], [100, -100, 7]]).astype(helper.tensor_dtype_to_np_dtype(code))
    (got,) = run(giving(helper.make_tensor("w", code, value.shape, value.ravel())))
    assert got.dtype == value.dtype and (got == value).all()


@pytest.mark.parametrize(
    "dims", [[7], [2, 2], [-6], [1 << 40], [1 << 40, 1 << 40], [1 << 61, 2], [1] * 13]
)
@pytest.mark.parametrize("raw", [False, True])
def test_a_shape_that_does_not_fit_its_data(dims, raw):
    tensor = helper.make_tensor("w", TensorProto.INT32, [6], np.arange(6, dtype=np.int32), raw)
    tensor.dims[:] = dims
    refused(giving(tensor), "the tensor 'w'")


def test_an_initializer_that_is_an_input_may_be_replaced():
    model = load(parse(DENSE.replace("] x)", "] x, float[80, 64] w)"), w=W))
    for feed, wanted in [({}, Y), ({"w": -W}, np.maximum(X @ -W, 0)), ({}, Y)]:
        assert_close([model.run({"x": X, **feed})["y"]], [wanted])


def test_old_models_list_their_weights_as_inputs():
    model = parse(DENSE.replace("] x)", "] x, float[80, 64] w)"), opset=7, w=W)
    model.ir_version = 3
    assert list(load(model).inputs) == ["x"]


def test_outputs_cut_off_what_is_lacking():
    model = parse(DENSE.replace("Relu", "own.Odd"), w=W)
    assert_close([load(model, outputs=["h"]).run({"x": X})["h"]], [X @ W])
    with pytest.raises(spotweld.Error, match="'absent'"):
        load(model, outputs=["absent"])


def test_outputs_of_any_name_keep_their_shapes():
    model, odd = parse(DENSE, w=W), " a, b\\ "
    model.graph.node[1].output[0] = model.graph.output[0].name = odd
    assert load(model, outputs={odd}).outputs == {odd: (np.float32, ("N", 64))}
    assert list(load(model, outputs="x , h,").outputs) == ["x", "h"]


@pytest.mark.parametrize("outputs", [None, ["y"]])
def test_nodes_in_any_order(outputs):
    """The branch reads a later node, and has a name of its own that a later node has too."""
    model = parse("""
        g (bool c, float[2] x) => (float[2] y) {
            y = own.Twice(h)
            r = If (c) <then_branch = t () => (float[2] r) { r = Neg(h)  h = Exp(a) },
                        else_branch = e () => (float[2] r) { r = Identity(x) }>
            h = Add(r, x)
            a = Abs(x)
        }
        <domain: "own"> Twice (x) => (y) { y = Add(h, x)  h = Identity(x) }
    """)
    x = normal(2)
    got = load(model, outputs=outputs).run({"c": True, "x": x})["y"]
    assert_close([got], [2 * (x - np.exp(abs(x)))])


def test_every_prefix_of_a_file_is_refused():
    model = parse(DENSE, w=W[:2, :2])
    del model.opset_import[1]
    contents = model.SerializeToString()
    for length in range(len(contents)):
        with pytest.raises(spotweld.Error):
            spotweld.load(contents[:length])


def test_a_cut_off_file_is_named(tmp_path):
    path = tmp_path / "cut.onnx"
    path.write_bytes(parse(DENSE, w=W).SerializeToString()[:-500])
    refused(path, "cut.onnx", "ONNX", "cut off")


def test_all_that_is_lacking_is_in_one_list():
    model = parse("""
        g (bool c, float[2] x, string[1] s) => (float[2] y) {
            a = own.First(x)
            b = Relu <slope = 2.0> (a)
            d = own.Wrapper(b)
            y = If (c) <then_branch = t () => (float[2] r) { r = Bernoulli(d) },
                        else_branch = e () => (float[2] r) { r = own.First(d) }>
        }
        <domain: "own", opset_import: ["": 22]> Wrapper (x) => (y) { y = Second(x) }
    """)
    refused(
        model, "own::First, Relu with the attribute 'slope', Bernoulli, Second, the type string"
    )


@pytest.mark.parametrize(
    "nodes, opset, message",
    [
        ("y = Relu(z)", 22, "no earlier node gives its input 'z'"),
        ("y = Relu(z)  z = Relu(y)", 22, "no earlier node gives its input 'y'"),
        ("z = Relu(x)", 22, "its output 'y'"),
        ("y = Add(x)", 22, "y (Add): it lacks input 1"),
        ("y = Relu(x, x)", 22, "it takes no input 1"),
        ("y, z = Relu(x)", 22, "it has no output 1"),
        ("y = Concat(x, x)", 22, "lacks the attribute 'axis'"),
        ("i = Shape(x)  y = Add(x, i)", 22, "its inputs are f32 and i64"),
        ("s = SequenceConstruct(x)  y = Relu(s)", 22, "cannot be a sequence"),
        ("y = Shape(x)", 22, "declared as float"),
        ("y = Relu(x)", 30, "opset 30"),
        ("y = PRelu(x, x)", 6, "PRelu of opset 6"),
    ],
)
def test_a_wrong_graph(nodes, opset, message):
    refused(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", opset), message)


def test_functions_have_attributes_defaults_and_opsets_of_their_own():
    model = parse("""
        g (float[2, 3, 4] x) => (float[2, 3, 4] y, float[2, 3, 4] z) {
            y = own.Outer <slope = 0.5> (x)
            z = own.Outer(x)
        }
        <domain: "own", opset_import: ["": 22, "own": 1]>
        Outer <slope> (x, unused) => (y) { y = own.Inner <a: float = @slope> (x) }
        <domain: "own", opset_import: ["": 11]>
        Inner <a: float = 0.25> (x) => (y) {
            h = LeakyRelu <alpha: float = @a> (x)
            y = Softmax(h)
        }
    """)
    x = normal(2, 3, 4)
    powers = [np.exp(np.where(x < 0, slope * x, x)) for slope in (0.5, 0.25)]
    assert_close(run(model, x=x), [e / e.sum((1, 2), keepdims=True) for e in powers])


def calling(*bodies):
    functions = [f'<domain: "own"> F{i} (x) => (y) {{ {body} }}' for i, body in enumerate(bodies)]
    return parse("g (float x) => (float y) { y = own.F0(x) }" + "\n".join(functions))


def doubling(times):
    calls = [f"h = own.F{i + 1}(x)  y = own.F{i + 1}(h)" for i in range(times)]
    return calling(*calls, "y = Neg(x)")


def test_limits_on_calls():
    refused(calling("y = own.F0(x)"), "limit of 32", "calls itself")
    refused(doubling(28), "limit of 1048576 nodes")


def test_a_small_file_cannot_take_much_memory():
    refused(doubling(18), "limit of 129 MiB")
    assert run(doubling(14), x=np.float32(3)) == [3]


def test_the_limit_on_nested_graphs():
    def field(number, payload):
        size = len(payload)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7]) + payload

    graph = b""
    for _ in range(200):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    refused(b"\x08\x08" + field(7, graph), "limit of 32")


def save_external(folder, **entries):
    """The model is in folder/model, with its weights 4 bytes into w.bin."""
    model = parse(DENSE, w=W)
    (tensor,) = model.graph.initializer
    (folder / "model").mkdir()
    for place in (folder, folder / "model"):
        (place / "w.bin").write_bytes(b"head" + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "w.bin", "offset": 4} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    path = folder / "model" / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data(tmp_path):
    path = save_external(tmp_path, length=W.nbytes)
    assert_close([spotweld.load(path).run({"x": X})["y"]], [Y])
    refused(onnx.load(path, load_external_data=False), "w.bin", "by its path")


def test_external_data_that_was_not_fetched(tmp_path):
    path = save_external(tmp_path)
    (path.parent / "w.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    refused(path, "w.bin: it seems to be a Git LFS pointer")


def test_external_data_in_a_download_cache(tmp_path):
    snapshot = tmp_path / "sn\u00e4p shot"
    snapshot.mkdir()
    for i, file in enumerate(sorted(save_external(tmp_path).parent.iterdir())):
        file.rename(file.with_name(f"blob{i}"))
        (snapshot / file.name).symlink_to(f"../model/blob{i}")
    assert_close([spotweld.load(snapshot / "model.onnx").run({"x": X})["y"]], [Y])


def test_external_data_beyond_4_gib(tmp_path):
    path = save_external(tmp_path, offset=5 << 30)
    with (path.parent / "w.bin").open("wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(W.tobytes())
    assert_close([spotweld.load(path).run({"x": X})["y"]], [Y])


@pytest.mark.parametrize(
    "entries, message",
    [
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "{}/w.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "absent.bin"}, "absent.bin"),
        ({"location": "w.bin\0x"}, "zero byte"),
        ({"offset": 8}, "cut off"),
        ({"offset": -4}, "offset '-4'"),
        ({"offset": 2**64 - 1}, "cut off"),
        ({"length": 16}, "its shape takes"),
    ],
)
def test_wrong_external_data(tmp_path, entries, message):
    path = save_external(tmp_path, **{key: str(x).format(tmp_path) for key, x in entries.items()})
    (path.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    refused(path, message)


def test_the_backend_interface():
    model = parse(DENSE, w=W)
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    assert onnx_backend.is_compatible(model)
    assert not onnx_backend.is_compatible(parse(DENSE.replace("Relu", "own.Odd"), w=W))
    assert_close([onnx_backend.run_model(model, X)["y"]], [Y])
    assert_close(onnx_backend.prepare(model, threads=1).run({"x": X}), [Y])
    assert_close(onnx_backend.run_node(helper.make_node("Sub", "ab", "c"), [X, X[0]]), [X - X[0]])
    with pytest.raises(spotweld.Error, match="takes 1 inputs"):
        onnx_backend.run_model(model, [X, X])
