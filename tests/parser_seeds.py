"""Makes inputs that our parsers accept, for the harnesses in tests/c/fuzz/.

Usage: PARSER_SEEDS=FOLDER python tests/parser_seeds.py
"""

import contextlib
import functools
import io
import itertools
import re
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import frozen
import onnx_calls
import onnx_text
import saved_models
import seeds
import spotweld.ops  # TensorFlow learns of our own ops.
import test_ops
from onnx_calls import FREE_SIZE
from op_calls import CASES, is_data, value_of
from op_rows import DTYPES
from saved_models import v1


def one_op(op, call):
    def build():
        def tensor(i, leaf):
            if not is_data(leaf) or (leaf.dtype.kind == "i" and leaf.size <= 4):  # Perhaps a shape.
                return tf.constant(value_of(leaf), name=f"c{i}")
            shape = [None if size == FREE_SIZE else size for size in leaf.shape]
            return frozen.placeholder(f"x{i}", shape, leaf.dtype)

        return call.apply(op, [tensor(*pair) for pair in enumerate(call.leaves())], "op")

    return build


def loop_with_branch():
    def step(i, y):
        return i + 1, tf.cond(i > 1, lambda: y * x, lambda: y + 1)

    x = frozen.placeholder("x", [None])
    return tf.while_loop(lambda i, _: i < 3, step, [0, x])[1:]


def branch_with_gradient():
    x = frozen.placeholder("x", [2])
    return v1.gradients(tf.cond(x[0] > 0, lambda: tf.exp(x), lambda: -x), x)


def cases():
    x = frozen.placeholder("x", [], tf.int32)
    return [tf.switch_case(x, [lambda: x + 1, lambda: x * 2, lambda: -x])]


def scan():
    return [tf.scan(tf.add, frozen.placeholder("x", [None, 2]))]


def trace(build, has_frames=False):
    """The graph, and the names of its outputs."""
    (v1.disable_control_flow_v2 if has_frames else v1.enable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            outputs = [(y.name, y.dtype) for y in build()]
    finally:
        v1.enable_control_flow_v2()
    return graph.as_graph_def(), outputs


def as_body(graph, outputs):
    """In the form of a cluster's body."""
    body = v1.GraphDef()
    body.CopyFrom(graph)
    for i, node in enumerate(n for n in body.node if n.op == "Placeholder"):
        node.op = "_Arg"
        node.attr["index"].i = i
        node.attr["T"].type = node.attr["dtype"].type
        node.attr["_output_shapes"].list.shape.append(node.attr["shape"].shape)
        del node.attr["dtype"], node.attr["shape"]
    for i, (name, dtype) in enumerate(outputs):
        node = body.node.add(name=f"y{i}", op="_Retval", input=[name])
        node.attr["index"].i = i
        node.attr["T"].type = dtype.as_datatype_enum
    return body


FLOWS = [loop_with_branch, branch_with_gradient, cases, scan]


@functools.cache
def traced(stride):
    """The cases of some ops, and loops and branches with their functions."""
    ops = test_ops.OPS[::stride]
    calls = [
        (op, c) for op in ops for c in test_ops.calls_of(CASES, op, test_ops.usual_dtype(op), 5)[:3]
    ]
    return [trace(build) for build in [*itertools.starmap(one_op, calls), *FLOWS]]


def graph_seeds(stride):
    yield from (as_body(*pair).SerializeToString() for pair in traced(stride))
    yield from (trace(build, True)[0].SerializeToString() for build in (loop_with_branch, scan))


def wire_seeds(stride):
    yield from itertools.islice(graph_seeds(stride), 0, None, 8)
    for dtype, size, count in itertools.product([*DTYPES, tf.string], (1, 3), (3, 2000)):
        values = [b"ab"] * size if dtype == tf.string else np.ones(size, dtype.as_numpy_dtype)
        tensor = tf.make_tensor_proto(values, dtype, [count])
        yield v1.AttrValue(tensor=tensor).SerializeToString()


def dumps(graph, outputs, compiles):
    """The texts of the graph as it is imported, and perhaps as it is inferred and fused."""
    names = ",".join(name for name, _ in outputs)
    with tempfile.TemporaryDirectory() as folder:
        model = spotweld.load(graph.SerializeToString(), outputs=names, dump_dir=folder)
        if compiles:
            with contextlib.suppress(spotweld.Error):  # Not every op takes ones.
                model.compile({name: ones(port) for name, port in model.inputs.items()})
        paths = sorted(Path(folder).rglob("*.ir"))
        return [p.read_text() for p in paths if p.stem.endswith(("imported", "infer", "fuse"))]


def ones(port):
    return np.ones(
        [size if isinstance(size, int) else FREE_SIZE for size in port.shape], port.dtype
    )


def text_seeds(stride):
    for path in sorted(Path(__file__).with_name("golden").rglob("*.ir")):
        text = path.read_text()
        if path.parent.name == "text" and "--- error" not in text:
            yield re.split(r"^--- .*\n", text, flags=re.MULTILINE)[1].encode()
        yield from (part.encode() for part in text.split("--- expect\n")[1:])
    for i, (graph, outputs) in enumerate(traced(stride)):
        imported, *later = dumps(graph, outputs, compiles=i % 8 == 0)
        yield re.sub(r' : \w+( ".*")?$', "", imported, flags=re.MULTILINE).encode()
        yield from (text.encode() for text in later)


def onnx_seeds(stride):
    text = """layer (float[N, 4] x, bool c) => (float[N, 3] y) {
        p = Gemm <transB = 1> (x, w)
        y = If (c) <then_branch = a () => (float[N, 3] r) { r = Relu (p) },
                    else_branch = b () => (float[N, 3] s) { s = Softmax (p) }>
    }"""
    yield onnx_text.parse(text, w=saved_models.numbers(3, 4)).SerializeToString()
    yield from (model.SerializeToString() for model in onnx_calls.models())


def tensorflow_seeds(stride):
    w = tf.Variable(saved_models.numbers(4, 2))
    with tempfile.TemporaryDirectory() as folder:
        saved_models.save(folder, lambda x: {"y": x @ w}, w=w)
        yield from saved_models.as_seeds(Path(folder))


def npy_seeds(stride):
    forms = itertools.product("<>", "CF", [(), (0, 2), (2, 3, 2)])
    versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
    for (order, layout, shape), dtype in itertools.product(forms, frozen.DTYPES):
        array = np.ones(shape, np.dtype(dtype).newbyteorder(order), layout)
        file = io.BytesIO()
        np.lib.format.write_array(file, array, next(versions))
        yield file.getvalue()


def write(harness, folder, stride=1):
    """A stride of n takes every nth op."""
    for seed in globals()[f"{harness}_seeds"](stride):
        seeds.keep(harness, seed, folder)


if __name__ == "__main__":
    for name in seeds.LONGEST:
        write(name, seeds.FOLDER)
