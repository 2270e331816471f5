"""Fails each of the library's requests to the system in turn, under Python: scripts/test-faults.

Each must end in an error or a right result, leak nothing, and leave the same call able to succeed.
"""

import ctypes
import gc
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator
from tensorflow.python.eager import context

import onnx_text
import saved_models
import spotweld
from saved_models import numbers

library = ctypes.CDLL(spotweld._library.PATH)
library.failing_start.argtypes = ctypes.c_int64, ctypes.c_int
library.failing_stop.restype, library.failing_held.restype = ctypes.c_bool, ctypes.c_int64

X = numbers(5, 8, 8, 16)
FILTER, WEIGHTS = numbers(3, 3, 16, 8) / 12, numbers(512, 512) / 23


def network(x, weights):
    x = tf.reshape(tf.nn.conv2d(x, FILTER, 1, "SAME"), [-1, 512])
    x = tf.scan(lambda state, row: tf.tanh(state @ weights + row), x[:, None], x[:1])[:, 0]
    x = tf.cond(tf.reduce_max(x) > 0, lambda: x + 1, lambda: -x)
    return tf.boolean_mask(x, tf.range(tf.shape(x)[0]) % 2 == 0)


def retry(call):
    try:
        return call()
    except (spotweld.Error, MemoryError, tf.errors.ResourceExhaustedError) as error:
        assert "memory" in str(error) or type(error) is MemoryError, error
    return call()


def run_file(path, x, wanted, **options):
    def trial():
        model = retry(lambda: spotweld.load(path, threads=2, **options))
        retry(lambda: model.compile({"x": x}))
        (found,) = retry(lambda: model.run({"x": x})).values()
        assert_allclose(found, wanted, atol=1e-4)

    return trial


def saved_model(folder):
    weights = tf.Variable(WEIGHTS)
    specs = [tf.TensorSpec([None, *X.shape[1:]], name="x")]
    saved_models.save(folder, lambda x: network(x, weights), specs, weights=weights)
    return run_file(folder, X, network(X, WEIGHTS))


def frozen_graph(folder):
    traced = tf.function(lambda x: network(x, WEIGHTS), autograph=False)
    graph = traced.get_concrete_function(X).graph
    (folder / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    options = {"recompute": "auto", "memory_budget": 1000, "trace_file": folder / "trace.json"}
    return run_file(folder / "m.pb", X, network(X, WEIGHTS), outputs=["Identity"], **options)


def onnx_file(folder):
    text = """g (float[n, 8, 8, 16] x) => (float[?, ?] y) {
        maps = Conv <pads = [1, 1, 1, 1]> (x, filter)
        rows = Flatten (maps)
        last = Loop (steps, goes_on, rows) <body = b (int64 i, bool c, float[?, ?] state)
                                                  => (bool d, float[?, ?] next) {
            d = Identity (c)
            product = MatMul (state, weights)
            next = Tanh (product)
        }>
        y = Compress <axis = 0> (last, mask)
    }"""
    weights = {"filter": numbers(4, 8, 3, 3) / 8, "weights": WEIGHTS, "mask": np.arange(5) != 2}
    model = onnx_text.parse(text, steps=np.int64(3), goes_on=True, **weights)
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": X})
    onnx.save(model, folder / "m.onnx", save_as_external_data=True)
    return run_file(folder / "m.onnx", X, wanted)


def plug_in(folder):
    """A cluster with a loop and a packed weight, and one that updates in place and draws."""
    weights, total, wanted = tf.Variable(WEIGHTS), tf.Variable(WEIGHTS), network(X, WEIGHTS)

    @tf.function(autograph=False)
    def update():
        total.assign_sub(total * 0.5 + tf.random.uniform([], 0.0, 1e-9, seed=1))

    infer = tf.function(lambda x: network(x, weights), autograph=False)

    def trial():
        total.assign(WEIGHTS)
        retry(lambda: spotweld.enable(min_nodes=1, threads=2))
        for _ in range(2):
            assert_allclose(retry(lambda: infer(X)), wanted, atol=1e-4)
        retry(update)
        assert_allclose(total, WEIGHTS / 2, atol=1e-6)
        spotweld.disable()
        context.context().clear_kernel_cache()

    return trial


def sweep(trial):
    """Returns how many requests there are."""
    trial()
    gc.collect()
    gc.freeze()
    for nth in range(1, sys.maxsize):
        held = library.failing_held()
        library.failing_start(nth, 1)
        trial()
        gc.collect()
        has_failed = library.failing_stop()
        assert library.failing_held() == held, f"request {nth} leaks"
        if not has_failed:
            return nth - 1


if __name__ == "__main__":
    warnings.simplefilter("ignore", spotweld.SpotweldWarning)
    for prepare in (saved_model, frozen_graph, onnx_file, plug_in):
        if prepare.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{prepare.__name__}: {sweep(prepare(Path(folder)))} requests", flush=True)
