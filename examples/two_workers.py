"""Trains one model on two workers, which it starts on this machine.

    python examples/two_workers.py

On several machines, run it on each with a TF_CONFIG of its own instead.
"""

from __future__ import annotations

import hashlib
import json
import os
import socket
import subprocess
import sys
import time

import numpy as np

import spotweld

WORKERS, FEATURES, CLASSES, BATCH, STEPS = 2, 256, 10, 256, 200


def work() -> None:
    import tensorflow as tf

    spotweld.enable()
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index, workers = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    with strategy.scope():  # Every worker gets the first one's initial weights.
        model = tf.keras.Sequential(
            [
                tf.keras.Input((FEATURES,)),
                tf.keras.layers.Dense(512, activation="gelu"),
                tf.keras.layers.Dense(CLASSES),
            ]
        )
        optimizer = tf.keras.optimizers.Adam()
        optimizer.build(model.trainable_variables)

    def on_replica(x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x))
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    @tf.function
    def step(x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(on_replica, (x, labels)), axis=None)

    # Noisy points around one centre for each class. Each worker draws its own share of a batch.
    centres = np.random.default_rng(0).standard_normal((CLASSES, FEATURES), np.float32) * 0.2
    rng, losses = np.random.default_rng(1 + index), []
    for _ in range(STEPS):
        labels = rng.integers(0, CLASSES, BATCH // workers)
        x = centres[labels] + rng.standard_normal((len(labels), FEATURES), np.float32)
        losses.append(float(step(x, labels)))

    digest = hashlib.sha256(b"".join(w.tobytes() for w in model.get_weights())).hexdigest()
    print(
        f"worker {index}: loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {digest[:12]}, "
        f"{spotweld.stats()['runs']} runs in Spotweld"
    )


def free_addresses() -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (a, b)]


def launch() -> int:
    cluster, workers = {"worker": free_addresses()}, []
    threads = str(max(1, len(os.sched_getaffinity(0)) // WORKERS))  # They share this machine.
    try:
        for index in range(WORKERS):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = {"SPOTWELD_THREADS": threads, **os.environ, "TF_CONFIG": config}
            workers.append(subprocess.Popen([sys.executable, __file__], env=environment))
        while True:  # If one fails, the other would wait for it for ever.
            codes = [worker.poll() for worker in workers]
            if any(codes) or None not in codes:
                return int(any(codes))
            time.sleep(0.1)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    sys.exit(work() if "TF_CONFIG" in os.environ else launch())
