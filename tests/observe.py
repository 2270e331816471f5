"""Asks TensorFlow what it ran, so that no test has to trust Spotweld's own account."""

import os
import re
import warnings
from collections import Counter

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

CLUSTER = "SpotweldCluster"

# These compute nothing: they carry values, order and variables to and from a cluster.
CARRIERS = {
    "_Arg",
    "_EagerConst",
    "_Retval",
    "Assign",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "AssignVariableOp",
    "Const",
    "DisableCopyOnRead",
    "Identity",
    "IdentityN",
    "NoOp",
    "Placeholder",
    "ReadVariableOp",
    "VarHandleOp",
    "VariableShape",
    "VariableV2",
}


def plain_op(node):
    """Its op type, as it was before oneDNN took the node."""
    return re.sub("^_Mkl(Native)?", "", node.op)


class Run:
    """The result of a call, and the nodes of the graphs that TensorFlow ran for it."""

    def __init__(self, result, graphs):
        self.result = result
        self.graphs = list(graphs)
        self.nodes = [node for graph in self.graphs for node in graph.node]
        self.ops = Counter(map(plain_op, self.nodes))
        self.clusters = self.ops[CLUSTER]
        self.left = set(self.ops) - CARRIERS - {CLUSTER}  # What TensorFlow computed itself.
        if os.getenv("PARSER_SEEDS"):
            import seeds  # Only here, since the benchmarks load this file alone.

            for body in self.bodies():
                seeds.keep("graph", body.SerializeToString())

    def bodies(self):
        """The GraphDef inside each cluster."""
        parse = tf.compat.v1.GraphDef.FromString
        return [parse(node.attr["body"].s) for node in self.nodes if node.op == CLUSTER]


def run(call, *args, **kwargs):
    """Makes the call. Every function in it is optimized and compiled anew; eager ops count too."""
    context.enable_graph_collection()
    try:
        tf.abs(0)  # With the next line, drops what a call that raised has left.
        context.export_run_metadata()
        context.context().clear_kernel_cache()
        result = call(*args, **kwargs)
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_graph_collection()
    assert functions, "the call ran no graph"
    return Run(result, (graph for function in functions for graph in function.partition_graphs))


def run_session(session, fetches, feeds=None):
    """The same for one step of a v1 session."""
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    metadata = tf.compat.v1.RunMetadata()
    result = session.run(fetches, feeds, options=options, run_metadata=metadata)
    return Run(result, metadata.partition_graphs)


def measure(sw, step, x, **options):
    """The results of two calls, and the workspace that a warning names, if there is one."""
    sw.enable(min_nodes=1, strict=True, **{"memory_budget": 1, **options})
    tf.random.set_seed(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [t.numpy() for _ in range(2) for t in step(x)]
    found = [re.search(r"least workspace found, (\d+) bytes", str(w.message)) for w in caught]
    sizes = [int(match[1]) for match in found if match]
    assert len(sizes) <= 1, "one cluster warns once"
    return results, sizes[0] if sizes else None


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b)
