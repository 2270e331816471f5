"""Mixed precision rounds what it says, and nothing else."""

import contextlib
import importlib
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import spotweld
import spotweld.ops

pytestmark = pytest.mark.filterwarnings("ignore:.*will not be faster")

NARROW = {"mixed_bfloat16": tf.bfloat16, "mixed_float16": tf.float16}
both_modes = pytest.mark.parametrize("mode", NARROW)
rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return tf.constant(rng.normal(0, scale, shape), tf.float32)


def rounded(x, dtype=tf.bfloat16):
    return tf.cast(tf.cast(x, dtype), tf.float32)


def error(got, want):
    return float(tf.norm(got - want) / tf.norm(want))


def mixed(sw, mode="mixed_bfloat16", **options):
    sw.enable(precision_mode=mode, min_nodes=1, strict=True, **options)


def dumped(folder, name):
    """The text of every dump of that name."""
    return "".join(path.read_text() for path in sorted(folder.rglob(name)))


def kernels(folder):
    """The kinds of the fused kernels, and the types of all that they store."""
    text = dumped(folder, "*-narrow.ir")
    return re.findall(r'kind="(\w+)"', text), re.findall(r"= result .* : (\w+)", text)


def white_ops():
    """Calls whose first two arguments are multiplied."""
    image, small, taps = normal(2, 9, 9, 6), normal(2, 5, 5, 20), normal(3, 3, 6, 20)
    raw, sliding = tf.raw_ops, {"strides": [1, 2, 2, 1], "padding": "SAME"}

    def channels_first(x, w):
        if tf.executing_eagerly():
            return tf.transpose(tf.nn.conv2d(x, w, 1, "SAME"), [0, 3, 1, 2])
        return tf.nn.conv2d(tf.transpose(x, [0, 3, 1, 2]), w, 1, "SAME", "NCHW")

    def to_input(w, dy):
        return tf.nn.conv2d_transpose(dy, w, image.shape, 2)

    def to_filter(x, dy):
        return raw.Conv2DBackpropFilter(
            input=x, filter_sizes=taps.shape, out_backprop=dy, **sliding
        )

    def depthwise(x, w):
        return raw.DepthwiseConv2dNative(input=x, filter=w, **sliding)

    def cell(xh, w, c=normal(5, 4), b=normal(16)):  # noqa: B008
        if tf.executing_eagerly():
            i, j, f, _ = tf.split(xh @ w + b, 4, 1)
            return tf.sigmoid(f + 1) * c + tf.sigmoid(i) * tf.tanh(j)
        return spotweld.ops.basic_lstm_cell(xh[:, :3], xh[:, 3:], c, w, b)[0]

    return [
        (tf.matmul, normal(33, 71), normal(71, 19)),
        (lambda a, b: tf.matmul(a, b, True, True), normal(3, 17, 40), normal(21, 17)),
        (lambda a, b: (-a)[::2, 1:] @ b[3:22], normal(9, 20), normal(30, 5)),
        (lambda a, b: (-a)[:, -1] @ tf.concat([b, -b], 1), normal(4, 30, 8), normal(8, 9)),
        (lambda a, b: tf.pad(a, [[0, 0], [1, 1]], "REFLECT") @ b, normal(4, 6), normal(8, 9)),
        (lambda a, b: tf.einsum("bqhd,bkhd->bhqk", a, b), normal(2, 7, 3, 8), normal(2, 9, 3, 8)),
        (lambda a, b: tf.einsum("ij,ij->i", a, b), normal(7, 33), normal(7, 33)),
        (lambda x, w: tf.nn.conv2d(-x, w, 1, "SAME"), image, taps),
        (lambda x, w: tf.nn.conv2d(x, w, 2, "VALID"), image, taps),
        (channels_first, image, taps),
        (to_input, taps, small),
        (to_filter, image, small),
        (depthwise, small, normal(3, 3, 20, 2)),
        (cell, normal(5, 7), normal(7, 16)),
    ]


@pytest.mark.parametrize("options", [{}, {"level": 0}, {"isa": "portable"}], ids=str)
@both_modes
def test_white_ops_round_their_operands_and_sum_in_float32(sw, mode, options):
    cases = white_ops()
    mixed(sw, mode, **options)
    step = tf.function(lambda pairs: [case[0](*pair) for case, pair in zip(cases, pairs)])
    results = step([case[1:] for case in cases])
    for number, ((fn, *operands), got) in enumerate(zip(cases, results)):
        assert got.dtype == tf.float32
        assert error(got, fn(*(rounded(x, NARROW[mode]) for x in operands))) < 2e-6, number
        assert error(got, fn(*operands)) > 2e-5, number


def block_cells(x, h, c, w, b, factor=None):
    """The results of the stock cells; with `factor`, their formulas on operands that it rounds."""
    raw, peep, u, v = tf.raw_ops, tf.zeros(4), w[:, :8], w[:, 8:12]
    if factor is None:
        lstm = {"cs_prev": c, "h_prev": h, "w": w, "b": b, "wci": peep, "wcf": peep, "wco": peep}
        steps = {**lstm, "seq_len_max": tf.constant(2, tf.int64), "x": tf.stack([x, x])}
        gru = {"x": x, "h_prev": h, "w_ru": u, "w_c": v, "b_ru": b[:8], "b_c": b[:4]}
        y, z = raw.BlockLSTM(**steps), raw.GRUBlockCell(**gru)
        last = {"cs_grad": tf.stack([c, 0 * c]), "h_grad": 0 * y.h, "use_peephole": False}
        dy = raw.BlockLSTMGrad(**steps, **y._asdict(), **last)
        dz = raw.GRUBlockCellGrad(**gru, r=c, u=c, c=c, d_h=h)
        return raw.LSTMBlockCell(x=x, **lstm).h, y.h[1], dy.x_grad[0], dy.w_grad, z.h, dz.d_x

    def times(a, b, **turned):
        return tf.matmul(factor(a), factor(b), **turned)

    def step(c, h):
        i, j, f, o = tf.split(times(tf.concat([x, h], 1), w) + b, 4, 1)
        i, j, f, o = tf.sigmoid(i), tf.tanh(j), tf.sigmoid(f + 1), tf.sigmoid(o)
        gates = tf.concat([j * i * (1 - i), i * (1 - j * j), c * f * (1 - f), 0 * o], 1)
        return f * c + i * j, o * tf.tanh(f * c + i * j), gates * tf.tile(c, [1, 4])

    c1, h1, gates = step(c, h)
    dx, dw = (
        times(gates, w[:3], transpose_b=True),
        times(tf.concat([x, h], 1), gates, transpose_a=True),
    )
    reset, update = tf.split(tf.sigmoid(times(tf.concat([x, h], 1), u) + b[:8]), 2, 1)
    new = tf.tanh(times(tf.concat([x, h * reset], 1), v) + b[:4])
    dc = times(h * (1 - c) * (1 - c * c), v, transpose_b=True)
    dru = tf.concat([dc[:, 3:] * h * c * (1 - c), h * (h - c) * c * (1 - c)], 1)
    gru_dx = times(dru, u[:3], transpose_b=True) + dc[:, :3]
    return h1, step(c1, h1)[1], dx, dw, update * (h - new) + new, gru_dx


@both_modes
def test_stock_cells_round_only_what_they_multiply(sw, mode):
    draw = np.random.default_rng(1).uniform
    shapes = (5, 3), (5, 4), (5, 4), (7, 16), 16
    operands = [tf.constant(draw(-1, 1, shape), tf.float32) for shape in shapes]
    ops = ["LSTMBlockCell", "BlockLSTM", "BlockLSTMGrad", "GRUBlockCell", "GRUBlockCellGrad"]
    for mixlist, dtype in (None, NARROW[mode]), ({"white-list": {"to-remove": ops}}, tf.float32):
        mixed(sw, mode, modify_mixlist=mixlist)
        want = block_cells(*operands, lambda x, dtype=dtype: rounded(x, dtype))
        errors = list(map(error, tf.function(block_cells)(*operands), want))
        assert max(errors) < 2e-6, errors


@both_modes
def test_other_work_keeps_its_bits(sw, mode):
    @tf.function
    def fn(x):
        wide = tf.cast(x, tf.float64)
        with sw.optimizer_scope():
            update = x @ x
        with sw.keep_dtype_scope(), tf.GradientTape() as tape:
            tape.watch(x)
            kept = tf.tanh(x @ tf.transpose(x))
        others = tf.nn.softmax(x * 3), tf.einsum("ij->ji", x), wide @ wide
        return update, kept, tape.gradient(kept, x), *others

    x = normal(160, 160, scale=0.1)
    want = fn(x)
    mixed(sw, mode)
    for ours, theirs in zip(fn(x), want):
        assert_array_equal(ours, theirs)


def test_each_spelling_names_its_mode(sw):
    fine = 1 + 2**-9 + 2**-13
    product = tf.function(lambda a: a @ tf.ones([1, 1]))
    for value, spellings in {
        fine: ["origin", "must_keep_origin_dtype"],
        1.0: ["mixed_bfloat16", "allow_mix_precision_bf16"],
        1 + 2**-9: ["mixed_float16", "allow_mix_precision_fp16", "allow_mix_precision"],
    }.items():
        for spelling in spellings:
            mixed(sw, spelling)
            assert product(tf.fill([1, 1], fine)).numpy() == value, spelling
    with pytest.raises(ValueError, match=r"precision_mode cannot be 'fast'.*mixed_bfloat16"):
        mixed(sw, "fast")


@both_modes
def test_a_cpu_without_the_instructions_gets_a_warning(sw, mode):
    with pytest.warns(spotweld.SpotweldWarning, match=f"{mode} .* will not be faster"):
        mixed(sw, mode, isa="portable")


def test_casts_add_no_kernels_and_activations_are_stored_narrow(sw, tmp_path):
    weights = [tf.Variable(normal(64, 64, scale=0.1)) for _ in range(3)]

    @tf.function
    def gradients(x):
        with tf.GradientTape() as tape:
            x = tf.tanh(x)
            for w in weights:
                x = tf.nn.gelu(x @ w)
            loss = tf.reduce_sum(tf.square(x @ weights[0]))
        return tape.gradient(loss, weights)

    x = normal(512, 64)
    results = {}
    for mode in ("origin", *NARROW):
        mixed(sw, mode, dump_dir=tmp_path / mode)
        results[mode] = gradients(x)
    for mode, tolerance in {"mixed_bfloat16": 2e-2, "mixed_float16": 2e-3}.items():
        assert max(map(error, results[mode], results["origin"])) < tolerance

    (kinds, stored), (wide_kinds, wide_stored) = (
        kernels(tmp_path / mode) for mode in ("mixed_bfloat16", "origin")
    )
    assert len(kinds) <= len(wide_kinds)
    assert stored.count("bf16") >= 9
    assert stored.count("f32") <= len(weights) + 2 < wide_stored.count("f32")


@both_modes
def test_what_leads_to_a_result_or_a_black_op_is_not_rounded(sw, mode):
    def fn(x, w, master):
        updated = master - 0.1 * (x @ w)
        scores = tf.nn.softmax((x @ tf.abs(w)) * 8 + 1e5)
        return updated, updated @ w, scores, tf.reduce_sum(tf.tanh(x @ -w), 1)

    x, w = (rounded(t, NARROW[mode]) for t in (normal(256, 128), normal(128, 128, scale=0.1)))
    master = normal(256, 128)
    want = tf.function(fn)(x, w, master)
    mixed(sw, mode)
    got = tf.function(fn)(x, w, master)
    assert error(got[0], want[0]) < 1e-6
    assert error(got[1], rounded(got[0], NARROW[mode]) @ w) < 1e-6
    assert error(got[2], want[2]) < 1e-2
    assert error(got[3], want[3]) < 1e-5


@both_modes
def test_the_gradient_of_a_maximum_still_finds_it(sw, mode):
    w = rounded(normal(64, 64, scale=0.2))

    @tf.function
    def fn(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            h = tf.reshape(tf.tanh(x @ w), [-1, 4, 4, 64])
            pooled = tf.nn.max_pool2d(h * 1.3, 2, 2, "VALID")
            loss = tf.reduce_sum(tf.square(tf.reduce_max(pooled * 0.7, [1, 2]) @ w))
        return tape.gradient(loss, x)

    x = rounded(normal(8192, 64, scale=0.3))
    want = fn(x)
    mixed(sw, mode)
    assert error(fn(x), want) < 2e-2


def recurrence(w, xs):
    def body(t, h):
        z = h @ w + xs[t]
        return t + 1, tf.tanh(z) * tf.sigmoid(z)

    return tf.while_loop(lambda t, _: t < len(xs), body, (0, tf.zeros_like(xs[0])))[1]


def test_a_loop_rounds_and_keeps_its_activations_narrow(sw, tmp_path):
    w, xs = tf.Variable(normal(32, 32, scale=0.3)), normal(6, 8, 32)

    @tf.function
    def fn(xs):
        with tf.GradientTape() as tape:
            h = recurrence(w, xs)
        return h, tape.gradient(h, w)

    h = tf.zeros_like(xs[0])
    for x in xs:
        z = rounded(h) @ rounded(w) + x
        h = tf.tanh(z) * tf.sigmoid(z)
    wide = fn(xs)
    mixed(sw, dump_dir=tmp_path)
    got = fn(xs)
    assert error(got[0], h) < error(wide[0], h) / 4
    assert 1e-4 < error(got[1], wide[1]) < 2e-2
    assert len(re.findall("list_last.* : bf16", dumped(tmp_path, "prepare-*-narrow.ir"))) == 2


@pytest.fixture
def policy():
    yield keras.mixed_precision.set_global_policy
    keras.mixed_precision.set_global_policy("float32")


@pytest.mark.parametrize("by_policy", [False, True])
@both_modes
def test_weights_are_rounded_and_packed_once(sw, policy, mode, by_policy):
    policy(mode if by_policy else "float32")
    mixed(sw, "origin" if by_policy else mode)
    layers = keras.layers
    model = keras.Sequential([layers.Conv1D(64, 3), layers.LSTM(64), layers.Dense(64)])
    x = normal(16, 8, 64)
    model(x)
    predict, start = tf.function(model), sw.stats()["packings"]
    first = predict(x), predict(x)
    packings = sw.stats()["packings"]
    assert packings >= start + 4
    assert_array_equal(predict(x), first[0])
    assert sw.stats()["packings"] == packings
    model.set_weights([np.zeros(w.shape) for w in model.weights])
    assert not predict(x).numpy().astype(float).any()


@pytest.mark.parametrize("isa", [{}, {"isa": "portable"}], ids=str)
@both_modes
def test_packing_rounds_as_a_cast_does(sw, mode, isa):
    """Every value of the type, each tie between two, and their neighbours."""
    exact = tf.cast(tf.bitcast(np.arange(2**16, dtype=np.uint16), NARROW[mode]), tf.float32).numpy()
    with np.errstate(invalid="ignore"):
        ties = np.float32([*(exact[:-1] / 2 + exact[1:] / 2), 65520, -65520, 3.4e38])
    bits = np.concatenate([exact, ties]).view(np.uint32)
    values = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
    w = tf.Variable(values[None])
    mixed(sw, mode, **isa)
    product = tf.function(lambda x: x @ w)
    for _ in range(3):
        assert_array_equal(product(tf.ones([1, 1])), rounded(w, NARROW[mode]) * tf.ones_like(w))


def small_network():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    hidden = [layers.Conv2D(8, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
    model = keras.Sequential(
        [keras.Input((6, 6, 3)), *hidden, layers.Flatten(), layers.Dense(4, dtype="float32")]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.02), loss, jit_compile=False)
    return model


@both_modes
def test_keras_policies_train_as_in_tensorflow(sw, policy, mode):
    policy(mode)
    x, y = normal(32, 6, 6, 3), rng.integers(0, 4, 32)

    def losses(model):
        return [model.train_on_batch(x, y) for _ in range(8)]

    model, runs = small_network(), sw.stats()["runs"]
    got = losses(model)
    assert sw.stats()["runs"] >= runs + 8
    assert got[-1] < 0.9 * got[0]
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == ("_float16" in mode)
    sw.disable()
    assert_allclose(got, losses(small_network()), rtol=2e-2)


@pytest.mark.parametrize("by_policy", [False, True])
def test_loss_scaling_skips_the_steps_that_overflow(sw, policy, by_policy):
    policy("mixed_float16") if by_policy else mixed(sw, "mixed_float16")
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    layer.build((None, 4))
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5), 2.0**17)
    optimizer.build(layer.weights)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = optimizer.scale_loss(tf.reduce_sum(tf.cast(layer(x), tf.float32)))
        optimizer.apply(tape.gradient(loss, layer.weights))

    for scale, weight in [(2**16, 0), (2**15, 0), (2**15, -0.5)]:
        step(tf.ones([1, 4]))
        assert optimizer.dynamic_scale.numpy() == scale
        assert_array_equal(layer.kernel.numpy(), np.full((4, 1), weight))


def test_check_overflow_names_the_first_node(sw):
    @tf.function
    def fn(x, mask):
        grown = tf.exp(x @ x, name="grow")
        ratio = tf.math.log(grown / grown - x + 9, name="ratio")
        looped = tf.while_loop(lambda y: y < 1e30, lambda y: [tf.square(y, "again")], [x[0, 0] + 2])
        return ratio, tf.nn.softmax(x + mask), looped

    def run(value):
        return fn(tf.fill([1, 1], value), tf.constant([0, -np.inf]))

    sw.enable(check_overflow=True, strict=True)
    assert_array_equal(run(8.0)[1], [[1, 0]])
    assert np.isnan(run(np.nan)[0]).all()
    for value, name in [(20.0, "grow"), (5.0, "again")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name}: overflow: it made"):
            run(value)
    with pytest.raises(tf.errors.InvalidArgumentError, match="lone: overflow"):
        tf.function(lambda x: tf.math.log(x, name="lone"))(tf.zeros(1))


def test_check_overflow_sees_what_float16_cannot_hold(sw):
    fn = tf.function(lambda x: tf.matmul((x @ x) * 600, x, name="product"))
    for mode, outcome in {
        "mixed_bfloat16": contextlib.nullcontext(),
        "mixed_float16": pytest.raises(
            tf.errors.InvalidArgumentError, match=r"product: .* float16"
        ),
    }.items():
        mixed(sw, mode, check_overflow=True)
        with outcome:
            fn(tf.ones([128, 128]))


@pytest.mark.parametrize("task", ["classifier", "language_model"])
def test_training_ends_within_the_spread_of_the_seeds(sw, monkeypatch, task):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    convergence = importlib.import_module("convergence")
    losses = convergence.final_losses(convergence.TASKS[task], range(3), steps=250)
    assert not convergence.strays(losses)
    assert max(losses["origin"]) < 1.5  # Guessing gives 2.3 and 2.8.
    assert len({tuple(own) for own in losses.values()}) == len(losses)
