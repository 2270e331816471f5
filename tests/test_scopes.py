"""Which nodes the scopes mark, as the engine sees them."""

import re

import numpy as np
import pytest
import tensorflow as tf

import spotweld

v1 = tf.compat.v1
X = np.linspace(0.1, 0.9, 64, dtype=np.float32).reshape(8, 8)


@pytest.fixture
def marks(sw, tmp_path):
    """Makes a call. Returns, for each op, the sorted marks of each of its nodes after import."""

    def find(call, *args):
        folder = tmp_path / f"dumps{len(list(tmp_path.iterdir()))}"
        sw.enable(min_nodes=1, strict=True, dump_dir=folder)
        call(*args)
        found = {}
        for path in folder.rglob("*-imported.ir"):
            for op, tail in re.findall(r'^ *%\d+ = (\w+) .*"(.*)$', path.read_text(), re.M):
                found.setdefault(op, []).append(tail.replace("@", "").strip())
        return {op: sorted(tails) for op, tails in found.items()}

    return find


@pytest.mark.parametrize(
    ("names", "attribute", "value"),
    [
        ("keep_dtype_scope", "_keep_dtype", 1),
        ("recompute_scope npu_recompute_scope", "_recompute", True),
        ("gradients_scope npu_gradients_scope", "_backward", True),
        ("optimizer_scope npu_optimizer_scope", "_optimizer", True),
        ("without_compile_scope without_npu_compile_scope", "_without_npu_compile", True),
        ("disable_autofuse", "_disable_autofuse_scope", True),
    ],
)
def test_a_scope_sets_its_attribute_and_renames_nothing(names, attribute, value):
    for name in names.split():
        with tf.Graph().as_default():
            with pytest.raises(KeyError), getattr(spotweld, name)():
                inside, variable = tf.tanh(1.0, name="inside").op, v1.get_variable("v", [])
                raise KeyError
            outside = tf.tanh(1.0).op
        assert (inside.name, variable.name) == ("inside", "v:0")
        assert repr(inside.get_attr(attribute)) == repr(value)
        assert attribute not in outside.node_def.attr


def test_a_scope_does_nothing_in_eager_mode(marks):
    def call():
        with spotweld.keep_dtype_scope():
            tf.function(tf.tanh)(tf.constant(X))

    assert marks(call)["tanh"] == [""]


def test_marks_nest_and_reach_into_calls_loops_and_branches(marks):
    called = tf.function(tf.tanh)

    @tf.function
    def fn(x, n):
        x = called(x)
        with spotweld.keep_dtype_scope():
            x = called(x)
            with spotweld.disable_autofuse():
                for _ in tf.range(n):
                    x = tf.sin(called(x))
            x = tf.cond(n > 1, lambda: tf.cos(x), lambda: x)
        return tf.exp(called(x))

    found = marks(fn, tf.constant(X), tf.constant(2))
    assert found["tanh"] == ["", "", "keep_dtype", "keep_dtype unfused"]
    assert (found["sin"], found["cos"], found["exp"]) == (
        ["keep_dtype unfused"],
        ["keep_dtype"],
        [""],
    )


def test_each_use_of_the_recompute_scope_is_a_region(marks):
    called = tf.function(tf.sin)

    @tf.function
    def block(x):
        with spotweld.recompute_scope():
            return called(tf.tanh(x))

    @tf.function
    def fn(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = block(block(x))
            with spotweld.recompute_scope():
                y = called(tf.tanh(y))
        return y, tape.gradient(y, x)

    found = marks(fn, tf.constant(X))
    assert len(set(found["tanh"])) == 3
    assert found["sin"] == found["tanh"]
    assert all(re.fullmatch(r"recompute=\d+", text) for text in found["sin"])
    assert found["cos"] == ["backward"] * 3


@tf.custom_gradient
def custom_sin(x):
    return tf.sin(x), lambda dy: dy * tf.cos(x)


def looped_sin(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.sin(y)), (0, x))[1]


def with_tape(forward, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = forward(x)
    return tape.gradient(y, x)


def with_gradients(forward, x):
    return tf.gradients(forward(x), x)


@pytest.mark.parametrize("differentiate", [with_tape, with_gradients])
@pytest.mark.parametrize("kind", ["plain", "called", "custom", "looped"])
@pytest.mark.parametrize("around", [False, True], ids=["inline", "inside_a_call"])
def test_gradients_of_kept_nodes_are_kept(marks, differentiate, kind, around):
    sin = {"plain": tf.sin, "called": tf.function(tf.sin), "custom": custom_sin}.get(
        kind, looped_sin
    )

    def forward(x):
        with spotweld.keep_dtype_scope():
            kept = sin(x)
        with spotweld.disable_autofuse():
            return kept + sin(x)

    forward = tf.function(forward) if around else forward
    found = marks(tf.function(lambda x: differentiate(forward, x)), tf.constant(X))
    assert found["cos"] == ["backward", "keep_dtype backward"]
