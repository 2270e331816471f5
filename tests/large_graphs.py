"""Graphs of any number of nodes, deep or wide, with the outputs that NumPy gives for them.

They are written as GraphDefs, since tracing takes far longer. All their arithmetic is exact.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.testing import assert_array_equal

import spotweld

STACK_BYTES = 256 * 1024  # What docs/limits.md asks of a thread.
FLOAT, INT, LONG, BOOL = tf.float32, tf.int32, tf.int64, tf.bool
ROWS, COLUMNS = 3, 8
X = np.arange(ROWS * COLUMNS, dtype=np.float32).reshape(ROWS, COLUMNS) * 5 % 17 + 1
TURN = np.roll(np.arange(COLUMNS, dtype=np.int32), 1)

KINDS = {}


def kind(build):
    KINDS[build.__name__] = build
    return build


class Value(NamedTuple):
    name: str
    array: np.ndarray


class Graph:
    def __init__(self, kind, nodes):
        self.definition, self.size, self.feeds = tf.compat.v1.GraphDef(), nodes, {}
        self.definition.versions.producer = tf.version.GRAPH_DEF_VERSION
        self._shared = {}
        self.outputs = KINDS[kind](self, self.input(X))

    def steps(self, share=1.0):
        """Counts until the graph has that share of its nodes."""
        step = 0
        while len(self.definition.node) < share * self.size:
            yield step
            step += 1

    def op(self, op, array, *inputs, **attrs):
        """An input is a value, a name, or else a small constant. T defaults to the first's type."""
        names = [x if isinstance(x, str) else self.shared(x).name for x in inputs]
        node = self.definition.node.add(name=f"n{len(self.definition.node)}", op=op, input=names)
        if inputs and isinstance(inputs[0], Value):
            attrs = {"T": tf.as_dtype(inputs[0].array.dtype), **attrs}
        for name, value in attrs.items():
            if isinstance(value, tf.DType):
                node.attr[name].type = value.as_datatype_enum
            elif value is not None:
                setattr(node.attr[name], {bool: "b", int: "i", bytes: "s"}[type(value)], value)
        return Value(node.name, np.asarray(array))

    def input(self, array):
        value = self.op("Placeholder", array, dtype=FLOAT)
        self.definition.node[-1].attr["shape"].shape.CopyFrom(
            tf.TensorShape([None, COLUMNS]).as_proto()
        )
        self.feeds[value.name] = array
        return value

    def constant(self, array):
        value = self.op("Const", array, dtype=tf.as_dtype(array.dtype))
        tensor = self.definition.node[-1].attr["value"].tensor
        tensor.dtype = self.definition.node[-1].attr["dtype"].type
        tensor.tensor_content = array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        return value

    def shared(self, x):
        if isinstance(x, Value):
            return x
        if repr(x) not in self._shared:
            array = np.array(x)
            self._shared[repr(x)] = self.constant(array.astype(f"{array.dtype.kind}4"))
        return self._shared[repr(x)]

    def add(self, a, b):
        return self.op("AddV2", a.array + self.shared(b).array, a, b)

    def distance(self, a, b):
        difference = self.op("Sub", a.array - self.shared(b).array, a, b)
        return self.op("Abs", abs(difference.array), difference)

    def vary(self, x, step):
        """No two of these are equal nodes."""
        return self.add(x, self.constant(np.float32([step % 7, step // 7 % 7] * 4) + step // 49))

    def columns(self, x, start, count):
        array = x.array[:, start : start + count]
        return self.op("Slice", array, x, [0, start], [-1, count], Index=INT)

    def concat(self, parts, axis):
        array = np.concatenate([part.array for part in parts], axis)
        return self.op("ConcatV2", array, *parts, axis, N=len(parts), Tidx=INT)

    def take(self, x, indices, axis):
        array, types = x.array.take(indices.array, axis), (x.array.dtype, indices.array.dtype)
        types = dict(zip(("Tparams", "Tindices"), map(tf.as_dtype, types)))
        return self.op("GatherV2", array, x, indices, axis, T=None, Taxis=INT, **types)

    def largest(self, x):
        return self.op("Max", x.array.max(1, keepdims=True), x, 1, keep_dims=True, Tidx=INT)

    def total(self, parts):
        return self.op("AddN", sum(part.array for part in parts), *parts, N=len(parts))

    def layer(self, x, step):
        turn = np.roll(np.eye(COLUMNS, dtype=np.float32), step, 1)
        return self.op("MatMul", x.array @ turn, x, self.constant(turn))

    def kept_rows(self, x):
        """Those whose largest element is not 0."""
        top = self.op("Max", x.array.max(1), x, 1, Tidx=INT)
        places = self.op("Where", np.argwhere(top.array), top)
        rows = self.op("Reshape", places.array.ravel(), places, [-1], Tshape=INT)
        return self.take(x, rows, 0)

    def loop(self, x, body, steps=2):
        """`body` is given x and a function that brings a constant in. It must undo itself."""
        frame = {"frame_name": b"frame%d" % len(self.definition.node)}

        def bring(constant):
            value = self.shared(constant)
            return self.op("Enter", value.array, value, is_constant=True, **frame)

        entered = [self.op("Enter", y.array, y, **frame) for y in (self.shared(0), x)]
        merged = [self.op("Merge", y.array, y, N=2) for y in entered]
        merges = self.definition.node[-2:]
        goes_on = self.op("Less", True, merged[0], bring(steps))
        goes_on = self.op("LoopCond", True, goes_on, T=None)
        ways = [self.op("Switch", y.array, y, goes_on) for y in merged]
        count, y = (self.op("Identity", y.array, Value(f"{y.name}:1", y.array)) for y in ways)
        for merge, new in zip(merges, (self.add(count, bring(1)), body(y, bring))):
            merge.input.append(self.op("NextIteration", new.array, new).name)
        return self.op("Exit", x.array, ways[1])


@kind
def deep_arithmetic(g, x):
    y = x
    for step in g.steps():
        y = g.distance(y, x if step % 3 else float(step % 23))
    return [y]


@kind
def deep_views(g, x):
    shape = g.op("Shape", np.int32(X.shape), x, out_type=INT)
    for step in g.steps():
        x = g.op("Transpose", x.array.T, x, [1, 0], Tperm=INT)
        x = g.op("Reshape", x.array.reshape(X.shape), x, shape, Tshape=INT)
        x = g.op("ReverseV2", np.flip(x.array, step % 2), x, [step % 2], Tidx=INT)
    return [x]


@kind
def deep_pads(g, x):
    for _ in g.steps():
        padded = np.pad(x.array, [[0, 0], [1, 1]], "reflect")
        x = g.op("MirrorPad", padded, x, [[0, 0], [1, 1]], mode=b"REFLECT", Tpaddings=INT)
        x = g.op("Pad", np.pad(padded, [[0, 0], [1, 0]]), x, [[0, 0], [1, 0]], Tpaddings=INT)
        x = g.columns(x, 2, COLUMNS)
    return [x]


@kind
def deep_concats(g, x):
    for _ in g.steps():
        x = g.concat([g.columns(x, 1, COLUMNS - 1), g.columns(x, 0, 1)], 1)
    return [x]


@kind
def deep_appends(g, x):
    y = g.largest(x)
    for step in g.steps():
        y = g.concat([y, g.largest(g.vary(x, step))], 1)
    return [y]


@kind
def deep_gathers(g, x):
    turn = g.constant(TURN)
    for _ in g.steps():
        x = g.take(x, turn, 1)
    return [x]


@kind
def deep_scatters(g, x):
    row = g.op("Slice", X[:1], x, [0, 0], [1, -1], Index=INT)
    for step in g.steps():
        array = x.array + (np.arange(ROWS) == step % ROWS)[:, None] * row.array
        x = g.op("TensorScatterAdd", array, x, [[step % ROWS]], row, Tindices=INT)
    return [x]


@kind
def deep_sizes(g, x):
    shape = g.op("Shape", np.int32(X.shape), x, out_type=INT)
    for step in g.steps():
        shape = g.add(shape, (-1) ** step)
    return [g.op("Fill", np.full(shape.array, 2, np.float32), shape, 2.0, T=FLOAT, index_type=INT)]


@kind
def deep_constants(g, x):
    y = g.constant(X[0])
    for step in g.steps():
        y = g.distance(y, float(step % 23))
    return [g.add(x, y)]


@kind
def deep_controls(g, x):
    y = x
    for step in g.steps():
        checked = g.op("CheckNumerics", y.array, y, message=b"")
        y = g.op("Identity", y.array, y, "^" + g.op("NoOp", 0, "^" + checked.name).name)
        y = g.add(y, float((-1) ** step))
    return [y]


@kind
def deep_layers(g, x):
    """Forwards, and then backwards through every activation."""
    activations = []
    for step in g.steps(0.7):
        x = g.layer(x, step)
        x = g.add(g.distance(x, g.largest(x)), 1.0)
        activations.append(x)
    for step, activation in enumerate(reversed(activations)):
        x = g.layer(g.op("Minimum", np.minimum(x.array, activation.array), x, activation), step)
    return [x]


@kind
def deep_masks(g, x):
    for step in g.steps():
        x = g.add(g.kept_rows(x), float((-1) ** step))
    return [x]


@kind
def deep_branches(g, x):
    for step in g.steps():
        top = g.op("Max", x.array.max(), x, [0, 1], Tidx=INT)
        switch = g.op("Switch", x.array, x, g.op("Less", top.array < 9, top, 9.0))
        ways = [g.op("Identity", x.array, Value(f"{switch.name}:{i}", x.array)) for i in range(2)]
        ways = g.op("Neg", -x.array, ways[0]), g.op("Abs", abs(x.array), ways[1])
        x = g.op("Merge", ways[int(top.array < 9)].array, *ways, N=2)
        x = g.add(x, float(step % 3 - 1))
    return [x]


@kind
def deep_loops(g, x):
    for step in g.steps():
        x = g.add(g.loop(x, lambda y, bring: g.op("Neg", -y.array, y)), float((-1) ** step))
    return [x]


@kind
def deep_body(g, x):
    def body(y, bring):
        up, down = bring(1.0), bring(-1.0)
        for _ in g.steps():
            y = g.add(g.op("Abs", y.array + 1, g.add(y, up)), down)
        return y

    return [g.loop(x, body)]


@kind
def wide_sum(g, x):
    return [
        g.total([g.distance(g.vary(x, step % 4900), float(step // 4900)) for step in g.steps()])
    ]


@kind
def wide_concat(g, x):
    return [g.concat([g.largest(g.vary(x, step)) for step in g.steps()], 1)]


@kind
def wide_inputs(g, x):
    return [g.total([g.distance(g.input(X + step % 5), x) for step in g.steps()])]


@kind
def wide_outputs(g, x):
    return [g.vary(x, step) for step in g.steps()]


@kind
def wide_products(g, x):
    return [g.concat([g.layer(g.vary(x, step), step) for step in g.steps()], 0)]


@kind
def wide_lookups(g, x):
    indices = g.op("Cast", X.astype(np.int32), x, T=None, SrcT=FLOAT, DstT=INT)
    tables = (g.constant(np.arange(18, dtype=np.float32) + step) for step in g.steps())
    return [g.concat([g.take(table, indices, 0) for table in tables], 1)]


@kind
def wide_unstack(g, x):
    count = g.size // 2
    tiled = g.op(
        "Tile", np.tile(X, [1, count // COLUMNS]), x, [1, count // COLUMNS], Tmultiples=INT
    )
    name = g.op("Unpack", 0, tiled, num=tiled.array.shape[1], axis=1).name
    parts = [Value(f"{name}:{i}", column) for i, column in enumerate(tiled.array.T)]
    parts = [g.distance(part, float(i % 5)) for i, part in enumerate(parts)][::-1]
    return [g.op("Pack", np.stack([part.array for part in parts]), *parts, N=len(parts))]


@kind
def wide_masks(g, x):
    parts = [g.kept_rows(g.vary(x, step)) for step in g.steps(0.85)]
    return [g.concat([g.op("Max", y.array.max(0), y, 0, Tidx=INT) for y in parts], 0)]


def on_small_stack(function):
    usual = threading.stack_size(STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    finally:
        threading.stack_size(usual)


def check(graph, results):
    for found, wanted in zip(results, graph.outputs, strict=True):
        assert_array_equal(found, wanted.array, strict=True)


def run_alone(graph, **options):
    """Loads, runs and frees it."""
    contents, names = graph.definition.SerializeToString(), [y.name for y in graph.outputs]

    def run():
        return list(spotweld.load(contents, outputs=names, **options).run(graph.feeds).values())

    return on_small_stack(run)


def session_call(graph, passes=()):
    """A function that runs it in a new session of TensorFlow's, and on the calling thread.

    `passes` are the only ones of Grappler's own to run. By default all do.
    """
    with tf.Graph().as_default() as imported:
        names, results = [f"{y.name}:0" for y in graph.outputs], []
        outputs = tf.import_graph_def(graph.definition, return_elements=names, name="")
        # One op takes them all, since a session searches all its nodes for each fetch.
        take = tf.numpy_function(lambda *ys: results.append(list(map(np.array, ys))), outputs, [])
    feeds = {f"{name}:0": array for name, array in graph.feeds.items()}

    def run():
        config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
        config.graph_options.rewrite_options.optimizers.extend(passes)
        with tf.compat.v1.Session(graph=imported, config=config) as session:
            session.run(take, feeds)
        return results.pop()

    return run
