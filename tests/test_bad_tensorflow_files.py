"""What the readers of TensorFlow's files refuse, and how they say so."""

import re
import shutil

import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto, BundleHeaderProto

import spotweld
from saved_models import DATA, INDEX, edit, numbers, read_index, save, varint, write_index

KEY = b"w/.ATTRIBUTES/VARIABLE_VALUE"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, w = tmp_path_factory.mktemp("saved"), tf.Variable(numbers(4, 50))
    save(folder, lambda x: {"y": x @ w}, w=w)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def refusal(model, **options):
    with pytest.raises(spotweld.Error) as caught:
        spotweld.load(model, **options)
    return str(caught.value)


@pytest.mark.parametrize("part", ["saved_model.pb", INDEX, DATA])
def test_a_file_that_is_cut_off_missing_or_a_pointer(folder, part):
    whole = (folder / part).read_bytes()
    for size in (0, 1, 2, 7, len(whole) // 2, len(whole) - 1):
        (folder / part).write_bytes(whole[:size])
        assert re.match(f"{folder}/{part}: .*(cut off|empty|corrupt)", refusal(folder))
    (folder / part).write_bytes(POINTER)
    assert refusal(folder).startswith(f"{folder}/{part}: it seems to be a Git LFS pointer")
    (folder / part).unlink()
    assert part in refusal(folder)


@pytest.mark.parametrize("part", [INDEX, DATA])
def test_a_flipped_bit(folder, part):
    data = bytearray((folder / part).read_bytes())
    data[40] ^= 4
    (folder / part).write_bytes(data)
    assert re.match(f"{folder}/{part}: .*checksum", refusal(folder))


def change_entry(folder, key, change):
    entries = read_index((folder / INDEX).read_bytes())
    entry = (BundleEntryProto if key else BundleHeaderProto).FromString(entries[key])
    change(entry)
    (folder / INDEX).write_bytes(write_index({**entries, key: entry.SerializeToString()}))


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        (KEY, lambda e: setattr(e, "size", 1 << 60), "it is cut off"),
        (KEY, lambda e: setattr(e, "offset", -8), "it is cut off"),
        (KEY, lambda e: setattr(e, "shard_id", -1), "it names shard"),
        (KEY, lambda e: setattr(e.shape.dim[0], "size", 1 << 40), "do not fit its shape"),
        (KEY, lambda e: setattr(e.shape.dim[0], "size", 1 << 62), "impossible shape"),
        (KEY, lambda e: e.shape.dim.reverse(), "another type or shape"),
        (KEY, lambda e: setattr(e, "dtype", 3), "another type or shape"),
        (KEY, lambda e: e.slices.add(), "lacks a part of 'w/"),
        (b"", lambda e: setattr(e, "endianness", 1), "big-endian"),
        (b"", lambda e: setattr(e, "num_shards", 1 << 30), "number of shards"),
        (b"", lambda e: setattr(e.version, "min_consumer", 2), "later version"),
    ],
)
def test_an_index_that_lies(folder, key, change, words):
    change_entry(folder, key, change)
    assert words in refusal(folder)


def test_the_checkpoint_of_another_model(folder):
    entries = read_index((folder / INDEX).read_bytes())
    del entries[KEY]
    (folder / INDEX).write_bytes(write_index(entries))
    assert refusal(folder).startswith(f"{folder}/{INDEX}: it lacks '{KEY.decode()}'")


@pytest.mark.parametrize(
    ("packed", "words"),
    [
        (varint(1 << 40) + b"\0a", "impossible size"),
        (b"\x08\0a\x0e\x02\0", "reaches outside"),
        (b"\x08\0a", "ends early"),
    ],
)
def test_bad_compression(folder, packed, words):
    (folder / INDEX).write_bytes(write_index({b"": b""}, pack=lambda _: packed))
    assert words in refusal(folder)


def test_files_stay_in_the_folder(folder, tmp_path):
    (folder / DATA).rename(tmp_path / "elsewhere")
    (folder / DATA).symlink_to(tmp_path / "elsewhere")
    assert "links to a file outside the model's folder" in refusal(folder)
    assert "load it by its path" in refusal((folder / "saved_model.pb").read_bytes())

    # A download cache links every file into one other folder.
    for number, part in enumerate(["saved_model.pb", INDEX]):
        (folder / part).rename(tmp_path / str(number))
        (folder / part).symlink_to(tmp_path / str(number))
    got = spotweld.load(folder).run({"x": numbers(1, 4)})["y"]
    assert_allclose(got, numbers(1, 4) @ numbers(4, 50), rtol=1e-5, atol=1e-6)


def test_all_unsupported_ops_are_listed(tmp_path):
    w = tf.Variable(numbers(4, 4))

    def serve(x):
        looped = tf.while_loop(lambda h: h[0, 0] < 9, lambda h: [tf.linalg.inv(h @ w)], [x])[0]
        picked = tf.cond(x[0, 0] > 0, lambda: tf.linalg.cholesky(x), lambda: x)
        tf.linalg.det(x)
        return {"y": looped + picked + tf.math.zeta(x, x)}

    save(tmp_path, serve, w=w)
    listed = re.search("the engine lacks these ops: (.*)", refusal(tmp_path)).group(1)
    assert sorted(listed.split(", ")) == ["Cholesky", "MatrixInverse", "Zeta"]


def test_a_signature_that_lacks_an_input(folder):
    edit(folder, lambda m: m.meta_graphs[0].signature_def["serving_default"].inputs.clear())
    assert "need the placeholder 'serving_default_x'" in refusal(folder)


def calls(depth, width, last):
    """Each function calls the next `width` times in a row."""
    graph = graph_pb2.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    graph.node.add(name="y", op="f_0", input=["x"])
    for level in range(depth):
        function, value = graph.library.function.add(), "x"
        function.signature.name = f"f_{level}"
        function.signature.input_arg.add(name="x", type=1)
        function.signature.output_arg.add(name="y", type=1)
        for i in range(width):
            op = f"f_{level + 1}" if level + 1 < depth else last
            function.node_def.add(name=f"n{i}", op=op, input=[value]).attr["T"].type = 1
            value = f"n{i}:y:0"
        function.ret["y"] = value
    return graph.SerializeToString()


def test_limits_on_nesting_and_size():
    assert spotweld.load(calls(32, 1, "Neg")).run({"x": 2.0})["y"] == -2
    assert "nest over 32 deep" in refusal(calls(33, 1, "Neg"))
    assert "nest over 32 deep" in refusal(calls(2, 1, "f_0"))
    assert "over the limit on size" in refusal(calls(30, 2, "Neg"))


def test_a_constant_is_not_allocated_by_its_shape():
    graph = graph_pb2.GraphDef()
    value = tf.make_tensor_proto(1.0)
    value.tensor_shape.dim.add(size=1 << 44)
    constant = graph.node.add(name="c", op="Const")
    constant.attr["value"].tensor.CopyFrom(value)
    constant.attr["dtype"].type = 1
    graph.node.add(name="y", op="Neg", input=["c"]).attr["T"].type = 1
    assert list(spotweld.load(graph.SerializeToString()).outputs) == ["y"]
    graph.node.add(name="p", op="PlaceholderWithDefault", input=["c"]).attr["dtype"].type = 1
    assert "far more than the file holds" in refusal(graph.SerializeToString(), outputs="p")
