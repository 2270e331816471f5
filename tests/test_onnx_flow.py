"""ONNX's loops, branches, sequences and recurrent ops, beyond what the backend suite has."""

import numpy as np
import pytest

import spotweld
from onnx_text import agree, assert_close, normal, parse, run

LOOP = """
    g (int64 count, bool go, float[2] x, float limit) => (float[M] grown, float[N, 2] trail) {{
        start = Neg(x)
        grown, trail = Loop ({}, start) <body = b (int64 i, bool on, float[K] v) =>
                                                  (bool next_on, float[L] next, float[2] row) {{
            step = Cast <to = 1> (i)
            next_on = Less(step, limit)
            is_late = Greater(step, one)
            row = If (is_late) <then_branch = t () => (float[2] r) {{ r = Mul(x, step) }},
                                else_branch = e () => (float[2] r) {{ r = Add(start, one) }}>
            next = Concat <axis = 0> (v, row)
        }}>
    }}
"""


@pytest.mark.parametrize(
    "given, count, go, steps",
    [
        ("count, go", 3, True, 3),
        ("count, go", 9, True, 5),
        ("count, go", 9, False, 0),
        ("count, go", 0, True, 0),
        ('"", go', 0, True, 5),
        ('count, ""', 7, False, 7),
    ],
)
def test_a_loop_that_reads_outer_values_and_grows(given, count, go, steps):
    x = normal(2)
    model = parse(LOOP.format(given), one=np.float32(1))
    rows = np.reshape([x * i if i > 1 else 1 - x for i in range(steps)], (steps, 2))
    assert_close(run(model, count=count, go=go, x=x, limit=3.5), [np.append(-x, rows), rows])


def test_scan_along_axes_and_backwards():
    model = parse("""
        g (float[2] first, float[2, T] a, float[U, 2] b) => (float[2] last, float[2, T] sums) {
            last, sums = Scan (first, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [0, 1], scan_output_axes = [1],
                scan_output_directions = [1],
                body = f (float[2] s, float[2] p, float[2] q) => (float[2] next, float[2] out) {
                    product = Mul(p, q)
                    next = Add(s, product)
                    out = Identity(next)
                }>
        }
    """)
    first, a, b = normal(2), normal(2, 5), normal(5, 2)
    sums = first[:, None] + np.cumsum(a * b[::-1].T, 1)
    assert_close(run(model, first=first, a=a, b=b), [sums[:, -1], sums[:, ::-1]])
    assert_close(run(model, first=first, a=a[:, :0], b=b[:0]), [first, a[:, :0]])
    with pytest.raises(spotweld.Error, match="lengths"):
        run(model, first=first, a=a, b=normal(6, 2))


EDITS = """
    g (float[2, 7] x, int64 into, int64 out) => (float[2, N] y, int64 n, float[2, K] last) {
        parts = SplitToSequence <axis = -1> (x, three)
        doubled = SequenceMap (parts, x) <body = f (float[2, P] p, float[2, 7] all) =>
                                                   (float[2, P] q) { q = Add(p, p) }>
        longer = SequenceInsert(doubled, x, into)
        shorter = SequenceErase(longer, out)
        y = ConcatFromSequence <axis = 1> (shorter)
        n = SequenceLength(longer)
        last = SequenceAt(shorter, back)
    }
"""


@pytest.mark.parametrize("into, out", [(0, 1), (3, 0), (-1, -1), (1, 3)])
def test_editing_a_sequence(into, out):
    x = normal(2, 7)
    parts = np.split(2 * x, [3, 6], 1)
    parts.insert(into, x)
    del parts[out]
    got = run(parse(EDITS, three=3, back=-1), x=x, into=into, out=out)
    assert_close(got, [np.concatenate(parts, 1), 4, parts[-1]])


@pytest.mark.parametrize("into, out", [(4, 0), (-4, 0), (0, 4), (0, -5)])
def test_a_position_outside_a_sequence(into, out):
    with pytest.raises(spotweld.Error, match="not in a list"):
        run(parse(EDITS, three=3, back=-1), x=normal(2, 7), into=into, out=out)


def test_a_sequence_that_a_loop_fills():
    model = parse("""
        g (float[3, 2] x, int64 count) => (float[3, N] y, float[2, 3] z) {
            none = SequenceEmpty()
            columns = SplitToSequence <axis = 1, keepdims = 0> (x)
            all = Loop (count, "", none) <body = b (int64 i, bool on, seq(float[3]) s) =>
                                                   (bool still, seq(float[3]) t) {
                still = Identity(on)
                column = SequenceAt(columns, i)
                t = SequenceInsert(s, column)
            }>
            y = ConcatFromSequence <axis = -1, new_axis = 1> (all)
            a = SequenceAt(all, zero)
            three = SequenceConstruct(a, a, a)
            two = SequenceErase(three)
            z = ConcatFromSequence <axis = 0, new_axis = 1> (two)
        }
    """, zero=0)  # fmt: skip
    x = normal(3, 2)
    assert_close(run(model, x=x, count=2), [x, [x[:, 0]] * 2])


def test_an_optional_from_a_branch():
    model = parse("""
        g (bool c, float[2] x) => (float[2] y) {
            o = If (c) <then_branch = t () => (optional(float[2]) r) { r = Optional(x) },
                else_branch = e () => (optional(float[2]) r) {
                    r = Optional <type: type_proto = float[2]> ()
                }>
            has = OptionalHasElement(o)
            y = If (has) <then_branch = t () => (float[2] r) { r = OptionalGetElement(o) },
                          else_branch = e () => (float[2] r) { r = Neg(x) }>
        }
    """)
    x = normal(2)
    assert_close(run(model, c=True, x=x) + run(model, c=False, x=x), [x, -x])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rnn_step(x, h, c, r, bias):
    return np.maximum(x + h @ r.T + bias, 0), c


def gru_step(x, h, c, r, bias):
    (xz, xr, xn), (hz, hr, hn) = np.split(x, 3), np.split(h @ r.T + bias, 3)
    z = sigmoid(xz + hz)
    return (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h, c


def lstm_step(x, h, c, r, bias):
    i, o, f, new = np.split(np.clip(x + h @ r.T + bias, -1.5, 1.5), 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(new)
    return sigmoid(o) * np.tanh(c), c


@pytest.mark.parametrize(
    "op, gates, step",
    [
        ('RNN <activations = ["Relu", "Relu"],', 1, rnn_step),
        ("GRU <linear_before_reset = 1,", 3, gru_step),
        ("LSTM <clip = 1.5,", 4, lstm_step),
    ],
)
def test_both_directions_with_lengths(op, gates, step):
    w, r, b = normal(2, 4 * gates, 3), normal(2, 4 * gates, 4) / 2, normal(2, 8 * gates)
    text = f"""g (float[T, B, 3] x, int32[B] n, float[2, B, 4] h) => (float[] y, float[] last) {{
        y, last = {op} direction = "bidirectional", hidden_size = 4> (x, w, r, b, n, h)
    }}"""
    x, lengths, first = normal(5, 3, 3), np.int32([5, 2, 3]), normal(2, 3, 4)
    y, last = np.zeros((5, 2, 3, 4)), first.copy()
    for d, row in np.ndindex(2, 3):
        c, (input_bias, bias) = 0, np.split(b[d], 2)
        for t in range(lengths[row])[:: -1 if d else 1]:
            last[d, row], c = step(x[t, row] @ w[d].T + input_bias, last[d, row], c, r[d], bias)
            y[t, d, row] = last[d, row]
    assert_close(run(parse(text, w=w, r=r, b=b), x=x, n=lengths, h=first), [y, last])


def test_an_lstm_compiles_nothing_for_another_length():
    text = "g (float[T, B, 3] x) => (float[] y) { y = LSTM <hidden_size = 4> (x, w, r) }"
    model = parse(text, w=normal(1, 16, 3), r=normal(1, 16, 4))
    feeds = [{"x": normal(*shape)} for shape in [(5, 2, 3), (9, 2, 3), (7, 4, 3)]]
    assert agree(model, feeds[0]) == agree(model, *feeds)
