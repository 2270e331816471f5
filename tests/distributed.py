"""The processes of test_distribute.py: `distributed.py ROLE CLUSTER INDEX FOLDER`."""

import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import observe
import spotweld

BATCH, STEPS = 16, 3


def batches():
    rng = np.random.default_rng(0)
    return rng.standard_normal((STEPS, BATCH, 80), dtype=np.float32)


class Model:
    """Its first weight is large enough for a cluster to compute the new value."""

    def __init__(self):
        rng = np.random.default_rng(1)
        values = [rng.standard_normal(shape, dtype=np.float32) / 9 for shape in [(80, 64), (64, 4)]]
        self.weights = [tf.Variable(value) for value in values]

    def learn(self, x):
        with tf.GradientTape() as tape:
            with spotweld.keep_dtype_scope():
                hidden = tf.tanh(x @ self.weights[0])
            loss = tf.reduce_sum(tf.square(hidden @ self.weights[1] - x[:, :4])) / BATCH
        gradients = tape.gradient(loss, self.weights)
        with spotweld.optimizer_scope():
            tf.distribute.get_replica_context().merge_call(self.update, (gradients,))

    def update(self, strategy, gradients):
        sums = strategy.extended.batch_reduce_to("SUM", list(zip(gradients, self.weights)))
        for weight, total in zip(self.weights, sums):
            strategy.extended.update(weight, lambda w, g: w.assign_sub(0.1 * tf.tanh(g)), (total,))

    def values(self):
        return [weight.numpy() for weight in self.weights]


def train(strategy):
    """Each replica learns from its share of each batch."""
    with strategy.scope():
        model = Model()

    def on_replica(batch):
        replica = tf.distribute.get_replica_context()
        shares = tf.reshape(batch, [replica.num_replicas_in_sync, -1, batch.shape[1]])
        model.learn(shares[replica.replica_id_in_sync_group])

    step = tf.function(lambda batch: strategy.run(on_replica, (batch,)), autograph=False)
    first, *rest = batches()
    run = observe.run(step, tf.constant(first))
    for batch in rest:
        step(tf.constant(batch))
    clusters = [node.device for node in run.nodes if node.op == observe.CLUSTER]
    traced = step.get_concrete_function(tf.constant(first)).graph.get_operations()
    marks = sorted(
        (op.type, *(name for name in ("_keep_dtype", "_optimizer") if name in op.node_def.attr))
        for op in traced
        if op.type == "Tanh"
    )
    return {"weights": model.values(), "left": run.left, "clusters": clusters, "marks": marks}


def mirrored_worker(cluster, index):
    """Spotweld is switched on before the process has a task. Later only the first worker has it."""
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
    spotweld.enable(min_nodes=1, strict=True)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    results = {"both": train(strategy)}
    if index:
        spotweld.disable()
    return {**results, "mixed": train(strategy)}


def serve(job, cluster):
    """Until its input ends. The parameter server never loads the plug-in."""
    server = tf.distribute.Server(tf.train.ClusterSpec(cluster), job, 0, start=False)
    if job == "worker":
        spotweld.enable(min_nodes=1, strict=True)
    server.start()
    sys.stdin.read()
    return {"runs": spotweld.stats()["runs"]}


def coordinator(cluster):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    spotweld.enable(min_nodes=1, strict=True)
    results = {"mirrored": train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))}
    x = batches()[0]

    def across_tasks(x, *jobs):
        for job in jobs:
            with tf.device(f"/job:{job}/replica:0/task:0/device:CPU:0"):
                x = tf.sin(x * 2.0)
        return x

    with tf.Graph().as_default():
        fed = tf.compat.v1.placeholder(tf.float32)
        with tf.compat.v1.Session(f"grpc://{cluster['worker'][0]}") as session:
            run = observe.run_session(session, across_tasks(fed, "ps", "worker", "ps"), {fed: x})
    results["session"] = run.result, [n.device for n in run.nodes if n.op == observe.CLUSTER]

    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster))
    runs = spotweld.stats()["runs"]
    with tf.device("/job:worker/replica:0/task:0/device:CPU:0"):
        back = tf.function(lambda x: across_tasks(x, "worker", "localhost", "worker"))
        results["from_worker"] = back(tf.constant(x)).numpy(), spotweld.stats()["runs"] - runs

    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster), rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    runs = spotweld.stats()["runs"]
    spread = tf.function(lambda x: across_tasks(x, "ps", "chief", "worker"), autograph=False)
    results["function"] = spread(tf.constant(x)).numpy(), spotweld.stats()["runs"] - runs

    with strategy.scope():
        model = Model()
    step = tf.function(lambda batch: strategy.run(model.learn, (batch,)), autograph=False)
    scheduler = tf.distribute.coordinator.ClusterCoordinator(strategy)
    for batch in batches():
        scheduler.schedule(step, (tf.constant(batch),))
        scheduler.join()
    return {**results, "served": model.values()}


if __name__ == "__main__":
    role, cluster, index, folder = sys.argv[1], json.loads(sys.argv[2]), *sys.argv[3:]
    if role == "mirrored":
        result = mirrored_worker(cluster, int(index))
    else:
        result = coordinator(cluster) if role == "chief" else serve(role, cluster)
    draft = Path(folder, f"{role}{index}.draft")
    draft.write_bytes(pickle.dumps(result))
    draft.rename(draft.with_suffix(""))
    sys.stdin.read()  # Its peers may still need it.
    os._exit(0)  # TensorFlow's servers do not shut down cleanly.
