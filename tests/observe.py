"""Asks TensorFlow what it ran, so that no test has to trust Spotweld's own account."""

from collections import Counter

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


class Run:
    """The result of a call, and the nodes of the graphs that TensorFlow ran for it."""

    def __init__(self, result, graphs):
        self.result = result
        self.graphs = list(graphs)
        self.nodes = [node for graph in self.graphs for node in graph.node]
        self.ops = Counter(node.op for node in self.nodes)
        self.clusters = self.ops[CLUSTER]
        self.left = set(self.ops) - CARRIERS - {CLUSTER}  # What TensorFlow computed itself.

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
