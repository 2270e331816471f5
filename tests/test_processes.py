"""Ctrl-C, and the end of the interpreter."""

import numpy as np
import pytest
import tensorflow as tf

# Each `count` gives n if that is even, and otherwise never ends.
COMMON = """
import os, resource, signal, sys, threading, time
import numpy as np, spotweld

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))  # In case a loop does not end.
signal.signal(signal.SIGINT, signal.default_int_handler)

def count_with(model):
    return lambda n: model.run({"n": n})["Identity"]

def once_busy(action):
    '''When the process has computed for a tenth of a second more.'''
    def wait(start=time.process_time()):
        while time.process_time() < start + 0.1:
            time.sleep(0.01)
        action()

    thread = threading.Thread(target=wait)
    thread.start()
    return thread

def press():
    os.kill(os.getpid(), signal.SIGINT)

def interrupt(count):
    try:
        once_busy(press)
        count(1)
    except KeyboardInterrupt:
        assert count(4) == 4
        print("interrupted")
"""


@pytest.fixture
def counter(tmp_path):
    """Its loop reads a weight that is large enough to be read from the model's own bytes."""
    table = np.arange(1 << 20, dtype=np.int64) % 2 * 9 + 2

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64, "n")])
    def count(n):
        def step(i):
            return [i + tf.gather(table, i % len(table))]

        return tf.while_loop(lambda i: i != n, step, [tf.constant(0, tf.int64)])

    path = tmp_path / "count.pb"
    path.write_bytes(count.get_concrete_function().graph.as_graph_def().SerializeToString())
    return str(path)


@pytest.fixture
def run(python, counter):
    def run(source):
        done = python(COMMON + source, arguments=[counter], OPENBLAS_NUM_THREADS="1")
        return done.stdout.split()

    return run


def test_ctrl_c_ends_a_loop_of_a_loaded_model(run):
    source = """
model = spotweld.load(sys.argv[1])
interrupt(count_with(model))
interrupt(lambda n: model.compile({"n": n}) or n)
"""
    assert run(source) == ["interrupted"] * 2


def test_ctrl_c_leaves_other_threads_and_other_handlers_alone(run):
    source = """
model, other = spotweld.load(sys.argv[1]), spotweld.load(sys.argv[1])

def count_until_cancelled(model):
    try:
        count_with(model)(1)
    except spotweld.Error as error:
        print(str(error).split()[-1])

thread = threading.Thread(target=count_until_cancelled, args=[other])
thread.start()
interrupt(count_with(model))
while thread.is_alive():
    other.cancel()

signal.signal(signal.SIGINT, lambda *_: print("handled"))
once_busy(lambda: (press(), once_busy(model.cancel)))
count_until_cancelled(model)
"""
    assert run(source) == ["interrupted", "cancelled", "handled", "cancelled"]


def test_the_interpreter_may_end_during_runs(run):
    source = """
class Slow:
    '''It ends with the modules, and gives the other threads time to miss what those have freed.'''
    def __del__(self, sleep=time.sleep):
        sleep(0.05)

def serve(count, n):
    while True:
        count(n)

for source, n in (sys.argv[1], 1), (sys.argv[1], 100), (open(sys.argv[1], "rb").read(), 1):
    count = count_with(spotweld.load(source, threads=2))
    threading.Thread(target=serve, args=(count, n), daemon=True).start()
del source, count
sys.slow = Slow()
once_busy(lambda: print("ending")).join()
"""
    assert run(source) == ["ending"]


def test_in_tensorflow(run):
    source = """
import observe, tensorflow as tf

steps = tf.Variable(0)

def count(n):
    def step(i):
        steps.assign_add(1)
        return [i + 2]

    return tf.while_loop(lambda i: i != n, step, [0])[0]

def warmed(function, calls):
    for _ in range(calls):
        assert function(tf.constant(4)) == 4
    return lambda n: function(tf.constant(n))

interrupt(warmed(spotweld.function(count, autograph=False, strict=True), 3))
assert steps == 8, "an interrupted loop writes nothing"

spotweld.enable(strict=True, short_calls=False)
function = warmed(tf.function(count, autograph=False), 1)
interrupt(function)

traced = tf.function(count, autograph=False).get_concrete_function(tf.constant(4))
interrupt(lambda n: spotweld.explain(traced, tf.constant(n)) and n)

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    n = tf.compat.v1.placeholder(tf.int32, [])
    total = tf.identity(tf.while_loop(lambda i: tf.not_equal(i, n), lambda i: [i + 2], [0]))
    assert observe.run_session(session, total, {n: 2}).left == set()
    interrupt(lambda value: session.run(total, {n: value}))

threading.Thread(target=function, args=[1], daemon=True).start()
once_busy(lambda: print("ending")).join()
"""
    assert run(source) == ["interrupted"] * 4 + ["ending"]
