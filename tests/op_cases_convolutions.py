"""Convolutions. test_convolutions.py has the forms that TensorFlow's CPU kernels lack."""

import tensorflow as tf

from op_calls import Call, cases, corners


class Convolution(Call):
    """Eager mode works in float64, which oneDNN leaves alone: its kernels raise errors of another
    type, and give some empty results a wrong shape."""

    def apply(self, op, tensors, name=None):
        if not tf.executing_eagerly():
            return super().apply(op, tensors, name)
        if "Filter" in op and tensors[2].shape.num_elements() == 0:  # TensorFlow writes nothing.
            return [tf.zeros(tensors[1], tensors[2].dtype)]
        wide = [tf.cast(x, tf.float64) if x.dtype.is_floating else x for x in tensors]
        return [tf.cast(y, tensors[-1].dtype) for y in super().apply(op, wide, name)]


def few(d, *shape):
    """Sums of products of these are exact even in bfloat16."""
    return d.whole(*shape, low=-1, high=2)


def call(d, x, w, y, strides=1, padding="SAME", **attrs):
    """Of the op that d names, given the shapes of the input, the filter and the output."""
    strides = [strides] * (len(w) - 2) if isinstance(strides, int) else strides
    attrs = {"strides": [1, *strides, 1], "padding": padding, **attrs}
    if "BackpropInput" in d.op:
        return Convolution(list(x), few(d, *w), few(d, *y), **attrs).any_zero()
    if "BackpropFilter" in d.op:
        return Convolution(few(d, *x), list(w), few(d, *y), **attrs).any_zero()
    return Convolution(few(d, *x), few(d, *w), **attrs).any_zero()


def batch(d):
    """Sizes that are given as a parameter must not change from call to call."""
    return 2 if "BackpropInput" in d.op else d.n


@cases("Conv Conv2D Conv2DBackpropInput Conv2DBackpropFilter")
def conv_2d(d):
    n = batch(d)
    yield call(d, (n, 5, 6, 3), (3, 2, 3, 19), (n, 3, 3, 19), 2)


@corners("Conv2D Conv2DBackpropInput Conv2DBackpropFilter")
def conv_2d_corners(d):
    n = d.n
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 3, 0, 0, 0]}
    yield call(d, (n, 4, 5, 2), (2, 3, 2, 3), (n, 6, 3, 3), [1, 2], **explicit)
    yield call(d, (2, 2, 5, 2), (3, 3, 2, 3), (2, 0, 3, 3), padding="VALID")
    yield call(d, (2, 2, 5, 2), (5, 3, 2, 3), (2, 1, 3, 3), padding="VALID").fails("5 elements")
    yield call(d, (2, 4, 4, 5), (1, 1, 2, 4), (2, 4, 4, 4)).fails("5 channels")
    yield call(d, (4, 4, 2), (1, 1, 2, 4), (2, 4, 4, 4)).fails("[4,4,2]")
    if "Backprop" in d.op:
        yield call(d, (2, 4, 4, 2), (1, 1, 2, 4), (2, 4, 3, 4)).fails("[2,4,3,4]")
        yield call(d, (2, 4, 4, 2), (0, 1, 2, 4), (2, 4, 4, 4))


@corners("Conv2D")
def conv_2d_filters(d):
    yield call(d, (d.n, 6, 6, 2), (2, 3, 2, 3), None, dilations=[1, 3, 2, 1])
    yield call(d, (2, 4, 4, 4), (2, 2, 2, 6), None)
    yield call(d, (2, 4, 4, 4), (1, 1, 2, 3), None).fails("2 groups")
    yield call(d, (2, 4, 4, 2), (1, 1, 2, 0), None)
    yield call(d, (2, 4, 4, 0), (1, 1, 0, 2), None).fails("[1,1,0,2]")


@corners("Conv2DBackpropInput")
def only_height_and_width(d):
    yield call(d, (5, 4), (3, 3, 2, 4), (d.n, 3, 2, 4), 2)


@corners("Conv")
def any_rank(d):
    yield call(d, (2, d.n + 1, 4, 4, 2), (2, 2, 2, 3), None, batch_dims=2)
    yield call(d, (2, 3, 4, 4, 2), (2, 2, 2, 2, 3), None)


@cases("Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2")
def conv_3d(d):
    n = batch(d)
    yield call(d, (n, 3, 4, 3, 2), (2, 3, 2, 2, 5), (n, 3, 2, 3, 5), [1, 2, 1])


DEPTHWISE = " ".join(f"DepthwiseConv2dNative{x}" for x in ("", "BackpropInput", "BackpropFilter"))


@cases(DEPTHWISE)
def depthwise(d):
    n = batch(d)
    yield call(d, (n, 5, 6, 19), (3, 3, 19, 1), (n, 3, 3, 19), 2)


@corners(DEPTHWISE)
def depthwise_corners(d):
    yield call(d, (d.n, 4, 5, 3), (2, 3, 3, 2), (d.n, 3, 3, 6), padding="VALID")
    yield call(d, (2, 4, 4, 4), (1, 1, 2, 1), (2, 4, 4, 4)).fails("4 channels")


@cases("_FusedConv2D _FusedDepthwiseConv2dNative")
def fused(d):
    is_depthwise = "Depthwise" in d.op
    plain = tf.raw_ops.DepthwiseConv2dNative if is_depthwise else tf.raw_ops.Conv2D
    window = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    x, w, bias = few(d, d.n, 4, 4, 3), few(d, 2, 2, 3, 1 if is_depthwise else 3), few(d, 3)

    attrs = {"data_format": "NHWC", "dilations": [1, 1, 1, 1], "epsilon": 0.5, **window}
    attrs |= {"leakyrelu_alpha": 0.2}

    def fused_call(ops, args, finish):
        def reference(x, w, args, *host_args):
            return finish(plain(input=x, filter=w, **window), *args)

        if is_depthwise:
            return Call(x, w, args, fused_ops=ops, **attrs).like(reference)
        more = {"explicit_paddings": [], "filter_format": "HWIO", "use_cudnn_on_gpu": True}
        more |= {"num_args": len(args), "fused_ops": ops}
        return Call(x, w, args, (), **more, **attrs).like(reference)

    def normalize(y, scale, offset, mean, variance):
        return tf.nn.batch_normalization(y, mean, variance, offset, scale, 0.5)

    yield fused_call(["BiasAdd", "Relu"], (bias,), lambda y, b: tf.nn.relu(y + b)).any_zero()
    if d.dtype == tf.float32:
        args = (few(d, 3), bias, few(d, 3), d.between(1, 2, 3))
        yield fused_call(["FusedBatchNorm"], args, normalize).close()
