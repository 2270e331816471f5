"""ONNX's ops with free sizes, constant operands and older opsets, which the backend suite lacks."""

import ml_dtypes
import numpy as np
import pytest

import spotweld
from onnx_text import agree, assert_close, load, normal, parse, random, run


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def on_images(nodes, opset=22, **weights):
    return parse(f"g (float[N, 4, H, W] x) => (float[] y) {{ {nodes} }}", opset, **weights)


W = normal(4, 2, 3, 2)
IMAGE_CASES = [
    ("y = Conv <group = 2, pads = [1, 0, 2, 1], strides = [2, 1]> (x, w)", {"w": W}),
    ('y = Conv <group = 2, auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w)', {"w": W}),
    ("y = Conv <group = 4, dilations = [2, 1]> (x, w, b)", {"w": W[:, :1], "b": normal(4)}),
    (
        "y = ConvTranspose <strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2]> (x, w)",
        {"w": W},
    ),
    ("y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1> (x)", {}),
    ("y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)", {}),
    ("h = GlobalAveragePool(x)  y = Flatten(h)", {}),
    ("y = BatchNormalization(x, a, a, a, a)", {"a": floats(1, 2, 3, 4)}),
    ("y = InstanceNormalization(x, a, a)", {"a": normal(4)}),
    ('y = Resize <mode = "linear"> (x, "", k)', {"k": floats(1, 1, 2, 1.5)}),
    ('y = Resize(x, "", k)', {"k": floats(1, 1, 2, 3)}),
    ('y = Resize <mode = "cubic"> (x, "", "", k)', {"k": ints(2, 4, 3, 3)}),
    ('y = Pad <mode = "reflect"> (x, p)', {"p": ints(0, 0, 2, 1, 0, 0, 1, 3)}),
    ('y = Pad <mode = "edge"> (x, p)', {"p": ints(0, 0, 2, 1, 0, 0, 1, 3)}),
    (
        "y = Slice(x, a, b, c, d)",
        {"a": [-1, 1], "b": [-(2**63), 2**63 - 1], "c": [2, 3], "d": [-2, 3]},
    ),
    ("y = Gather <axis = -1> (x, i)", {"i": -2}),
    ("y = Gather <axis = 2> (x, i)", {"i": [[-1, 0]]}),
    ("y = Reshape(x, s)", {"s": ints(0, 2, -1)}),
    ("y = Softmax <axis = 1> (x)", {}),
    ("y = ReduceLogSumExp(x, a)", {"a": ints(1, 3)}),
    ("y, i = TopK <axis = 2, largest = 0> (x, k)", {"k": ints(3)}),
    ('y = Einsum <equation = "nc..., cd, de"> (x, a, a)', {"a": normal(4, 4)}),
    ("y = DepthToSpace <blocksize = 2> (x)", {}),
]


@pytest.mark.parametrize("nodes, weights", IMAGE_CASES)
def test_free_sizes_compile_once(nodes, weights):
    feeds = [{"x": normal(2, 4, *size)} for size in [(7, 9), (8, 8), (10, 5)]]
    assert agree(on_images(nodes, **weights), *feeds, tolerance=1e-4) == 1


X = normal(2, 4, 3, 5)


@pytest.mark.parametrize(
    "opset, nodes, wanted",
    [
        (7, "y = Slice <starts = [1], ends = [99], axes = [1]> (x)", X[:, 1:]),
        (7, "y = Clip <min = -0.5> (x)", np.maximum(X, -0.5)),
        (7, "y = Pad <pads = [0, 0, 0, 1, 0, 0, -1, 0], value = 2.0> (x)",
         np.pad(X[:, :, :2], [(0, 0)] * 3 + [(1, 0)], constant_values=2)),
        (7, "y, i = TopK <k = 2> (x)", -np.sort(-X)[..., :2]),
        (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 1.0]> (x)", X.repeat(2, 2)),
        (7, "y, mask = Dropout <ratio = 0.5> (x)", X),
        (11, "a, y = Split <axis = 1, split = [1, 3]> (x)", X[:, 1:]),
        (11, "h = ReduceSum <axes = [1]> (x)  y = Squeeze <axes = [1]> (h)", X.sum(1)),
        (11, "y = Unsqueeze <axes = [-1, 0]> (x)", X[None, ..., None]),
        (11, "y = Softmax <axis = 2> (x)", np.exp(X) / np.exp(X).sum((2, 3), keepdims=True)),
    ],
)  # fmt: skip
def test_older_opsets(opset, nodes, wanted):
    assert_close(run(on_images(nodes, opset), x=X), [wanted])


def test_a_rounded_scale_gives_the_size_that_was_meant():
    model = on_images('y = Resize(x, "", k)', k=floats(1, 1, 0.7, 1 / 3))
    assert run(model, x=normal(1, 4, 10, 9))[0].shape == (1, 4, 7, 3)


def test_grouped_transposed_convolution():
    x, nodes = normal(1, 4, 5, 4), "y = ConvTranspose <strides = [2, 2], group = {}> (x, w)"
    apart = np.zeros((4, 4, 3, 2), np.float32)
    apart[:2, :2], apart[2:, 2:] = W[:2], W[2:]
    wanted = run(on_images(nodes.format(1), w=apart), x=x)
    assert_close(run(on_images(nodes.format(2), w=W), x=x), wanted)


ATTENTION = """
    g (int64[B, S] ids, float[B, 2, P, 8] past) => (float[B, S, 16] y, float[B, 2, T, 8] keys) {
        shape = Shape(ids)
        b = Gather(shape, zero)
        s = Gather(shape, one)
        p = Shape <start = 2, end = 3> (past)
        rows = Unsqueeze(b, first)
        columns = Unsqueeze(s, first)
        total = Add(p, columns)
        places = Slice(positions, p, total, first)
        words = Gather(table, ids)
        x = Add(words, places)
        h = MatMul(x, w)
        split = Concat <axis = 0> (rows, columns, heads)
        h4 = Reshape(h, split)
        q = Transpose <perm = [0, 2, 1, 3]> (h4)
        keys = Concat <axis = 2> (past, q)
        turned = Transpose <perm = [0, 1, 3, 2]> (keys)
        scores = MatMul(q, turned)
        weights = Softmax(scores)
        mixed = MatMul(weights, keys)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        joined = Concat <axis = 0> (rows, columns, rest)
        y = Reshape(back, joined)
    }
"""


def test_an_exported_decoder_compiles_once():
    sizes = {"zero": 0, "one": 1, "first": [0], "heads": [2, 8], "rest": [-1]}
    model = parse(
        ATTENTION, positions=normal(32, 16), table=normal(9, 16), w=normal(16, 16) / 4, **sizes
    )
    feeds = [
        {"ids": random.integers(-9, 9, (batch, length)), "past": normal(batch, 2, past, 8)}
        for batch, length, past in [(1, 1, 1), (1, 1, 7), (3, 5, 2), (2, 20, 12)]
    ]
    assert agree(model, *feeds, tolerance=1e-4) == 1
    with pytest.raises(spotweld.Error, match=r"words: index -10 is not in \[0, 9\)"):
        run(model, ids=[[-10]], past=feeds[0]["past"])


@pytest.mark.parametrize("dtype, low, high", [(ml_dtypes.int4, -8, 7), (ml_dtypes.uint2, 0, 3)])
def test_integers_of_under_8_bits(dtype, low, high):
    text = """g (float[3, 5] x) => (float[3, 5] w, float[3, 5] y) {
        w = DequantizeLinear <axis = 1, block_size = 2> (codes, scales)
        q = QuantizeLinear(x, step, zero)
        y = DequantizeLinear(q, step, zero)
    }"""
    codes, scales, x = random.integers(low, high + 1, (3, 5)), normal(3, 3), normal(3, 5) * 3
    weights = {"codes": codes.astype(dtype), "zero": np.array(1, dtype), "step": np.float32(0.5)}
    y = (np.clip(np.rint(x * 2) + 1, low, high) - 1) / 2
    wanted = [codes * scales.repeat(2, 1)[:, :5], y]
    assert_close(run(parse(text, 25, scales=scales, **weights), x=x), wanted)


@pytest.mark.parametrize("inner", [256, 257, 1536])
def test_products_of_bytes_are_exact(inner):
    a, b = (random.integers(250, 256, shape, np.uint8) for shape in [(2, 3, inner), (inner, 5)])
    text = f"g (uint8[2, N, {inner}] a) => (int32[] y) {{ y = MatMulInteger(a, b, one, zeros) }}"
    zeros = np.uint8([0, 0, 1, 255, 9])
    (y,) = run(parse(text, b=b, one=np.uint8(1), zeros=zeros), a=a)
    np.testing.assert_array_equal(y, (a.astype(int) - 1) @ (b.astype(int) - zeros))


@pytest.mark.parametrize("length", [1, 67, 400, 1024])
def test_long_transforms(length):
    x = normal(2, length, 2)
    y = np.fft.fft(x.astype(np.float64) @ [1, 1j])
    model = parse("g (float[2, N, 2] x) => (float[2, N, 2] y) { y = DFT(x) }")
    assert_close(run(model, x=x), [np.stack([y.real, y.imag], -1)])


def test_determinants_need_pivots():
    x = np.stack([normal(6, 6), np.eye(6, dtype=np.float32)[::-1], np.ones((6, 6), np.float32)])
    model = parse("g (float[3, 6, 6] x) => (float[3] y) { y = Det(x) }")
    assert_close(run(model, x=x), [np.linalg.det(x)], 1e-4)


def test_suppression_in_many_classes():
    text = """g (float[B, N, 4] boxes, float[B, 3, N] scores) => (int64[K, 3] y) {
        y = NonMaxSuppression(boxes, scores, most, overlap, least)
    }"""
    model = parse(text, most=ints(6), overlap=floats(0.2), least=floats(0.5))
    agree(model, *({"boxes": normal(2, n, 4), "scores": normal(2, 3, n)} for n in (30, 1, 0)))


@pytest.mark.filterwarnings("ignore::spotweld.SpotweldWarning")  # It may not be faster here.
def test_mixed_precision_rounds_the_factors_but_not_the_bias():
    x, w, b = normal(3, 8), normal(8, 4), normal(4)
    model = parse("g (float[3, 8] x) => (float[3, 4] y) { y = Gemm(x, w, b) }", w=w, b=b)
    got = load(model, precision_mode="mixed_bfloat16").run({"x": x})["y"]
    x, w = (each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in (x, w))
    assert_close([got], [x @ w + b])


@pytest.mark.parametrize(
    "nodes, message",
    [
        ("y = Conv(x, w)", "do not fit the channels"),
        ('y = Pad <mode = "mirror"> (x, p)', "must be one of: constant reflect edge wrap"),
        ("y = MaxPool <kernel_shape = [9, 9]> (x)", "does not fit"),
        ("y = Transpose <perm = [0, 0, 1, 2]> (x)", "named twice"),
        ("y = Reshape(x, p)", "no dimension 4 to copy"),
        ("y = Flatten <axis = 5> (x)", "axis 5"),
    ],
)
def test_an_op_that_does_not_fit_is_named(nodes, message):
    with pytest.raises(spotweld.Error, match=f"y .*{message}"):
        run(on_images(nodes, w=W, p=np.zeros(8, np.int64)), x=X)
