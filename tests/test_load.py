"""spotweld.load, on frozen graphs: what does not depend on a model's format."""

import gc
import gzip
import io
import os
import pickle
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import frozen
import spotweld
from frozen import assert_classified, batch, freeze, placeholder


@pytest.fixture(scope="module")
def contents():
    return freeze(frozen.classifier)


@pytest.fixture(scope="module")
def model(contents):
    return spotweld.load(contents)


def test_a_model_describes_itself_and_runs(contents, tmp_path):
    (tmp_path / "m.pb").write_bytes(contents)
    model = spotweld.load(tmp_path / "m.pb", threads=2)
    assert model.inputs == {"x": (np.float32, (None, 96))}
    assert [port.dtype for port in model.outputs.values()] == [np.float32, np.int64]
    for rows in (5, 1, 0):
        assert_classified(model.run({"x": batch(rows)}), batch(rows))


def test_outputs_can_be_chosen_and_outlive_the_model(contents):
    model = spotweld.load(bytearray(contents), outputs=["matmul:0"])
    row = model.run({"x": np.eye(96, dtype=np.float32)})["matmul:0"][3]
    del model
    gc.collect()
    assert row.flags.writeable
    assert_array_equal(row, frozen.WEIGHTS[3])
    with pytest.raises(spotweld.Error, match="no tensor 'logits'"):
        spotweld.load(contents, outputs="logits")


def test_an_input_with_a_default_may_be_left_out():
    def build():
        scale = tf.compat.v1.placeholder_with_default(2.0, [], "scale")
        tf.multiply(placeholder("x", [2]), scale, "y")

    model = spotweld.load(freeze(build))
    assert model.run({"x": [1, 2]})["y"].tolist() == [2, 4]
    assert model.run({"x": [1, 2], "scale": 3})["y"].tolist() == [3, 6]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.asfortranarray(x.astype(">f4")),
        unaligned,
        lambda x: OnlyDLPack(np.asfortranarray(x)),
        tf.constant,
        np.ndarray.tolist,
    ],
)
def test_arrays_of_any_form(model, form):
    assert_classified(model.run({"x": form(batch(3))}), batch(3))


def test_bfloat16_by_dlpack():
    model = spotweld.load(freeze(lambda: tf.negative(placeholder("x", [2], tf.bfloat16), "y")))
    assert model.run({"x": OnlyDLPack(tf.constant([1, -3], tf.bfloat16))})["y"].tolist() == [-1, 3]
    with pytest.raises(spotweld.Error, match=r"'x' .* must be bfloat16"):
        model.run({"x": OnlyDLPack(np.zeros(2, np.uint16))})


def test_every_dtype_goes_in_and_out():
    values = np.array([[0, 1], [2, 100]])
    inputs = {dtype: values.astype(dtype) for dtype in frozen.DTYPES}
    inputs["bfloat16"] = values.astype(ml_dtypes.bfloat16)
    outputs = spotweld.load(freeze(frozen.mirrors)).run(inputs)
    for name, given in inputs.items():
        assert_array_equal(outputs[f"{name}_out"], given[::-1], strict=True)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, r"'x' is missing: it must be float32 \[\?, 96\]"),
        ({"x": batch(1), "y": np.array("a")}, "no input 'y': its inputs are 'x'"),
        ({"x\0y": batch(1)}, "no input 'x.x00y'"),
        ({"x": np.zeros((1, 96))}, r"'x' must be float32 \[\?, 96\], but is float64 \[1, 96\]"),
        ({"x": batch(1).astype(complex)}, "'x' must be float32, but is complex128"),
        ({"x": batch(1)[0]}, r"but is float32 \[96\]"),
        ({"x": batch(2)[:, 1:]}, r"but is float32 \[2, 95\]"),
        ({"x": np.zeros([1] * 20, np.float32)}, "'x' has rank 20"),
        ({"x": [[1], [2, 3]]}, "'x' cannot be read as an array"),
        ({"x": None}, "'x' must be float32, but is object"),
        (batch(1), "a dict from names to arrays"),
    ],
)
def test_a_wrong_input_is_named(model, inputs, message):
    with pytest.raises(spotweld.Error, match=message):
        model.run(inputs)


def test_python_numbers_keep_their_meaning():
    model = spotweld.load(freeze(lambda: tf.abs(placeholder("x", [None], tf.int8), "y")))
    assert model.run({"x": [-3, 4]})["y"].tolist() == [3, 4]
    for wrong in ([300], [1.5]):
        with pytest.raises(spotweld.Error, match="must be int8"):
            model.run({"x": wrong})


def test_options(contents, monkeypatch, tmp_path):
    with pytest.raises(ValueError, match=r"unknown option 'strict'.*threads"):
        spotweld.load(contents, strict=True)
    with pytest.raises(ValueError, match="level"):
        spotweld.load(contents, level=7)
    with pytest.warns(spotweld.SpotweldWarning, match="float16"):
        spotweld.load(contents, precision_mode="mixed_float16")
    monkeypatch.setenv("SPOTWELD_DUMP_DIR", str(tmp_path))
    spotweld.load(contents, dump_dir=None)
    assert not list(tmp_path.iterdir())
    spotweld.load(contents)
    assert list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "rows", "side"), [(None, 1, 64), ({"x": (8, 30, 30, None)}, 8, 30)]
)
def test_compile_does_the_work_of_a_first_run(given, rows, side):
    def build():
        image = placeholder("x", [None, None, None, 3])
        tf.nn.conv2d(image, np.ones((11, 11, 3, 4), np.float32), 2, "VALID", name="y")

    model = spotweld.load(freeze(build))
    model.compile(given)
    before = spotweld.stats()["compilations"]
    y = model.run({"x": np.ones((rows, side, side, 3), np.float32)})["y"]
    assert_array_equal(y, np.full((rows, side // 2 - 5, side // 2 - 5, 4), 363))
    assert spotweld.stats()["compilations"] == before


def test_all_unsupported_ops_are_listed():
    def build():
        x = placeholder("x", [3, 3])
        inner = tf.function(lambda x: tf.linalg.cholesky(x) + tf.linalg.inv(x))
        tf.linalg.det(tf.linalg.inv(inner(x)))

    with pytest.raises(spotweld.Error) as caught:
        spotweld.load(freeze(build))
    listed = str(caught.value).split("these ops: ")[1].split(", ")
    assert sorted(listed) == ["Cholesky", "MatrixDeterminant", "MatrixInverse"]


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "contents")
    return data.getvalue()


def tarred():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("saved_model.pb"))
    return data.getvalue()


def in_hdf5():
    h5py.File(data := io.BytesIO(), "w").close()
    return data.getvalue()


FOREIGN = {
    "it is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML page": b"\xef\xbb\xbf\n\n<!DOCTYPE html>\n<title>Not Found</title>",
    r"\.keras archive.*model\.export": zipped("model.weights.h5"),
    r"PyTorch.*torch\.onnx\.export": zipped("net/data.pkl"),
    "ZIP archive: unpack": zipped("model.onnx"),
    "tar archive": tarred(),
    "gzip": gzip.compress(b"model"),
    r"\.h5.*model\.export": in_hdf5(),
    "pickle": pickle.dumps({}),
    "safetensors": b'\x02\0\0\0\0\0\0\0{"": 0}',
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(20),
    "graph as text": b'node {\n  name: "x"\n}\n',
    "it is text": b"\nEntry not found",
    "unknown kind": bytes(100),
}


@pytest.mark.parametrize("words", FOREIGN)
def test_a_foreign_file_is_named_for_what_it_seems(words, tmp_path):
    (tmp_path / "model.onnx").write_bytes(FOREIGN[words])
    with pytest.raises(spotweld.Error, match=rf"model\.onnx: .*{words}"):
        spotweld.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("m.ckpt.meta", "simple_save"),
        ("m.ckpt.data-00000-of-00001", "data of a TensorFlow checkpoint"),
        ("keras_metadata.pb", "SavedModel's folder"),
        ("fingerprint.pb", "SavedModel's folder"),
        ("m.onnx_data", "name the .onnx file"),
    ],
)
def test_a_file_from_beside_a_model(contents, tmp_path, name, words):
    (tmp_path / name).write_bytes(b"\n\2\x12\0")
    with pytest.raises(spotweld.Error, match=f"{name}: it seems to be .*{words}"):
        spotweld.load(tmp_path / name)
    (tmp_path / name).write_bytes(contents)
    assert list(spotweld.load(tmp_path / name).inputs) == ["x"]


def test_a_graph_that_was_not_frozen():
    contents = freeze(lambda: placeholder("x", [2]) * tf.compat.v1.get_variable("w", [2]))
    with pytest.raises(spotweld.Error, match="variable 'w': freeze the graph"):
        spotweld.load(contents)


def test_a_path_that_holds_no_model(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "checkpoint").touch()
    (tmp_path / "served/1").mkdir(parents=True)
    (tmp_path / "served/1/saved_model.pb").touch()
    ends = os.pipe()
    for name, words in [
        ("absent", "absent: No such file"),
        ("pipe", "pipe: it is not a regular file"),
        ("", r"no saved_model\.pb; it seems to be a checkpoint"),
        ("served", "one of its versions"),
        (f"/dev/fd/{ends[0]}", "it is not a regular file"),
        ("a\0b", "NUL"),
    ]:
        with pytest.raises(spotweld.Error, match=words):
            spotweld.load(tmp_path / name)
    for end in ends:
        os.close(end)


def test_a_cut_off_file_is_refused(contents):
    for size in (1, 7, len(contents) // 2, len(contents) - 1):
        with pytest.raises(spotweld.Error, match=r"cut off|corrupt|text"):
            spotweld.load(contents[:size])


def test_many_threads_run_one_model(contents):
    model = spotweld.load(contents, threads=2)
    sizes = [1 + 37 * i % 400 for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        for rows, outputs in zip(sizes, pool.map(lambda n: model.run({"x": batch(n)}), sizes)):
            assert_classified(outputs, batch(rows))


def test_another_thread_goes_on_and_can_cancel_a_run():
    @tf.function(input_signature=[tf.TensorSpec([], tf.int64, "n")])
    def count(n):
        return tf.while_loop(lambda i: i != n, lambda i: [i + 2], [tf.constant(0, tf.int64)])

    model = spotweld.load(count.get_concrete_function().graph.as_graph_def().SerializeToString())
    ended = threading.Event()

    def keep_cancelling():
        while not ended.wait(0.01):
            model.cancel()

    thread = threading.Thread(target=keep_cancelling)
    thread.start()
    try:
        with pytest.raises(spotweld.Error, match="cancelled"):
            model.run({"n": 1})
    finally:
        ended.set()
        thread.join()
    assert model.run({"n": 6})["Identity"] == 6


SIDE, LAYERS = 512, 8


@pytest.fixture(scope="module")
def large():
    def build():
        x = placeholder("x", [None, SIDE])
        for i in range(LAYERS):
            x = x @ np.roll(np.eye(SIDE, dtype=np.float32), i, 1)
        tf.identity(x, "y")

    return freeze(build)


def run_large(model):
    x = np.arange(64 * SIDE, dtype=np.float32).reshape(64, SIDE)
    assert_array_equal(model.run({"x": x})["y"], np.roll(x, sum(range(LAYERS)), 1))


def test_weights_are_in_memory_once(large, tmp_path):
    def resident():
        entry = Path("/proc/self/smaps").read_text().split(str(tmp_path / "m.pb"))[1]
        return 1024 * int(entry.split("Rss:")[1].split()[0])

    (tmp_path / "m.pb").write_bytes(large)
    model = spotweld.load(tmp_path / "m.pb")
    before = spotweld.stats()["packings"]
    run_large(model)
    assert spotweld.stats()["packings"] == before + LAYERS
    assert resident() < len(large) / 8


def test_a_mapped_file_may_be_replaced_but_not_written_to(large, tmp_path):
    path = tmp_path / "m.pb"
    path.write_bytes(large)
    first = spotweld.load(path)
    path.unlink()
    path.write_bytes(large)
    second = spotweld.load(path)
    path.write_bytes(b"shorter")
    run_large(first)
    with pytest.raises(spotweld.Error, match=r"m\.pb: it was written to"):
        run_large(second)


def test_a_forked_server_needs_no_tensorflow(python, large, tmp_path):
    (tmp_path / "m.pb").write_bytes(large)
    source = f"""
        import os, sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, spotweld

        model = spotweld.load("{tmp_path}/m.pb", threads=3)
        x = np.arange(64 * {SIDE}, dtype=np.float32).reshape(64, -1)

        def serve(request):
            assert (model.run({{"x": x}})["y"] == np.roll(x, {sum(range(LAYERS))}, 1)).all()

        serve(0)
        child = os.fork()
        threads = len(os.listdir("/proc/self/task"))
        serve(0)
        assert child or len(os.listdir("/proc/self/task")) == threads + 2
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(serve, range(6)))
        if child:
            print(os.waitpid(child, 0)[1], "tensorflow" in sys.modules)
    """
    assert python(source, OPENBLAS_NUM_THREADS="1").stdout == "0 False\n"
