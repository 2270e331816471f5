"""tf.distribute, with processes on loopback. distributed.py has what they do."""

import contextlib
import json
import pickle
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import distributed

COMMUNICATION = {"CollectiveReduceV2", "_Send", "_Recv", "_HostSend", "_HostRecv"}


class Group:
    def __init__(self, folder, stack, **sizes):
        self.folder, self.stack, self.processes = folder, stack, {}
        with contextlib.ExitStack() as listeners:

            def address():
                listener = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
                return f"127.0.0.1:{listener.getsockname()[1]}"

            self.cluster = {job: [address() for _ in range(size)] for job, size in sizes.items()}

    def start(self, role, index=0):
        script = [distributed.__file__, role, json.dumps(self.cluster), str(index), self.folder]
        with open(self.folder / f"{role}{index}.log", "w") as log:
            process = subprocess.Popen(
                [sys.executable, *script], stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        self.processes[f"{role}{index}"] = process

    def result(self, name):
        deadline = time.monotonic() + 300
        while not (self.folder / name).exists():
            for other, process in self.processes.items():
                log = (self.folder / f"{other}.log").read_text()[-3000:]
                assert not process.poll() and time.monotonic() < deadline, f"{other}: {log}"
            time.sleep(0.1)
        return pickle.loads((self.folder / name).read_bytes())


@pytest.fixture(scope="module")
def alone():
    """The weights after eager TensorFlow has learnt from the whole batches in one process."""
    model = distributed.Model()
    for batch in distributed.batches():
        tf.distribute.get_strategy().run(model.learn, (tf.constant(batch),))
    return model.values()


def assert_trained(weights, alone):
    for got, want in zip(weights, alone, strict=True):
        assert_allclose(got, want, atol=1e-6)


def test_two_workers_with_and_without_spotweld(tmp_path, alone):
    with contextlib.ExitStack() as stack:
        group = Group(tmp_path, stack, worker=2)
        for index in range(2):
            group.start("mirrored", index)
        workers = [group.result(f"mirrored{index}") for index in range(2)]

    for index, worker in enumerate(workers):
        assert_trained(worker["both"]["weights"], alone)
        assert_trained(worker["mixed"]["weights"], alone)
        assert worker["both"]["left"] <= COMMUNICATION
        assert (
            worker["both"]["clusters"] == [f"/job:worker/replica:0/task:{index}/device:CPU:0"] * 2
        )
    for first, second in zip(*(worker["both"]["weights"] for worker in workers), strict=True):
        assert_array_equal(first, second)
    assert [len(worker["mixed"]["clusters"]) for worker in workers] == [2, 0]


def test_mirrored_devices_remote_devices_and_a_parameter_server(tmp_path, alone):
    with contextlib.ExitStack() as stack:
        group = Group(tmp_path, stack, worker=1, ps=1)
        for role in ("worker", "ps", "chief"):
            group.start(role)
        chief = group.result("chief0")
        group.processes["worker0"].stdin.close()
        worker = group.result("worker0")

    mirrored = chief["mirrored"]
    assert_trained(mirrored["weights"], alone)
    assert mirrored["left"] <= COMMUNICATION
    assert {device[-5:] for device in mirrored["clusters"]} == {"CPU:0", "CPU:1"}
    assert mirrored["marks"] == [("Tanh", "_keep_dtype")] * 2 + [("Tanh", "_optimizer")] * 4

    thrice = distributed.batches()[0]
    for _ in range(3):
        thrice = np.sin(thrice * 2)
    assert_allclose(chief["session"][0], thrice, atol=1e-5)
    assert chief["session"][1] == ["/job:worker/replica:0/task:0/device:CPU:0"]
    assert_allclose(chief["function"][0], thrice, atol=1e-5)
    assert chief["function"][1] == 1
    assert_allclose(chief["from_worker"][0], thrice, atol=1e-5)
    assert chief["from_worker"][1] == 0  # The worker optimized it, and left the client's nodes.

    assert_trained(chief["served"], alone)
    assert worker["runs"] >= 1 + distributed.STEPS
