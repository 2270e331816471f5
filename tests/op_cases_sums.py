"""Calls of reductions, scans, products, layers and losses."""

import numpy as np
import tensorflow as tf

from op_calls import INF, NAN, Call, cases, corners, i64


def reductions(d, make):
    yield Call(make(d.n, 19), 1)
    yield Call(make(d.n, 19), i64([0]), keep_dims=True)
    yield Call(make(d.n, 2, 3), [-1, 0])


@cases("Sum Mean All Any")
def exact_sum(d):
    return (call.any_zero() for call in reductions(d, d.whole))


@cases("Prod")
def product(d):
    make = (lambda *s: d.between(0.8, 1.2, *s)) if d.dtype.is_floating else d.plain
    return (call.close() for call in reductions(d, make))


@cases("Min Max")
def extreme(d):
    yield Call(d.mixed(d.n * 9, 3), 1).any_zero()
    yield from (call.any_zero() for call in reductions(d, d.plain))


@cases("EuclideanNorm")
def norm(d):
    return (call.close(2) for call in reductions(d, d.whole))


@cases("Mean")
def mean_that_may_overflow(d):
    if d.dtype.is_integer:
        yield Call(d.plain(d.n, 19), 1)
    else:
        yield Call(d.of(np.full(1024, 128)), 0)


@corners("Sum Mean Prod Max Any EuclideanNorm")
def reduction_corners(d):
    yield Call(d.whole(2, 3), []).any_zero()
    yield Call(d.whole(2, 2), [[1], [0]]).close(1)
    yield Call(d.whole(2, 3), [1, -1]).fails("twice")
    yield Call(d.whole(2, 3), 2).fails("2")
    yield Call(d.whole(), 0).fails()


@corners("Mean")
def mean_of_no_integers(d):
    yield Call(np.zeros((0, 2), np.int32), 0)


@cases("L2Loss")
def l2_loss(d):
    yield Call(d.whole(d.n, 3, low=-2, high=3))


@cases("ArgMax ArgMin")
def arg_best(d):
    yield Call(d.whole(d.n, 37), 1)
    yield Call(d.mixed(d.n, 37), i64(0), output_type=tf.int32)
    if d.dtype.is_floating:
        yield Call(d.of([[NAN] * 3, [NAN, -INF, -INF], [NAN, INF, INF], [NAN, 1, 2]]), -1)


@corners("ArgMax")
def arg_best_corners(d):
    yield Call(d.whole(2, 3), 0, output_type=tf.uint16)
    yield Call(d.whole(0, 3), 0).fails("[0,3]")
    yield Call(d.whole(2, 3), [0]).fails("[1]")
    yield Call(d.whole(), 0).fails()


@cases("Cumsum Cumprod")
def scan(d):
    yield Call(d.plain(d.n, 19), 0)
    yield Call(d.plain(d.n, 6), i64(-1), exclusive=True, reverse=True)


@corners("Cumsum")
def scan_corners(d):
    yield Call(d.plain(d.n, 3), 0, exclusive=True)
    yield Call(d.plain(d.n, 3), 0, reverse=True)
    yield Call(d.plain(3), 1).fails("1")
    yield Call(d.plain(3), [0]).fails("[1]")


@cases("TopKV2")
def top_k(d):
    yield Call(d.whole(d.n, 37), 5)
    yield Call(d.plain(2, 9), np.int64(d.n), index_type=tf.int64)


@corners("TopKV2")
def top_k_corners(d):
    yield Call(d.of([1, INF, -INF, 3]), 4)
    yield Call(d.plain(3), 4).fails("[3]")
    yield Call(d.plain(3), -1).fails("-1")
    yield Call(d.plain(), 0).fails()


def predictions(d):
    x = d.rng.integers(0, 9, (d.n * 5, 19)).astype(np.float32)
    x[::7, 3] = [NAN, INF, -INF][d.n % 3]
    return x, d.of(d.rng.integers(-1, 20, d.n * 5))


@cases("InTopKV2")
def in_top_k(d):
    yield Call(*predictions(d), d.of(7))


@cases("InTopK")
def in_top_k_v1(d):
    yield Call(*predictions(d), k=7)


@corners("InTopKV2")
def in_top_k_corners(d):
    yield Call(np.zeros((2, 0), np.float32), [0, 0], 1)
    yield Call(np.zeros((2, 3), np.float32), [0], 1).fails("[2,3]")
    yield Call(np.zeros(3, np.float32), [0], 1).fails("[3]")


@cases("MatMul")
def matmul(d):
    yield Call(d.whole(d.n, 7), d.whole(7, 19)).any_zero()
    yield Call(d.whole(d.n, 3), d.whole(d.n, 19), transpose_a=True).any_zero()
    yield Call(d.whole(7, 3), d.whole(d.n, 7), transpose_a=True, transpose_b=True).any_zero()


@corners("MatMul")
def matmul_corners(d):
    yield Call(d.whole(2, 3), d.whole(4, 5)).fails("[4,5]")
    yield Call(d.whole(2, 1), d.whole(4, 5)).fails("[2,1]")
    yield Call(d.whole(3), d.whole(3, 5)).fails("[3]")


@cases("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(d):
    out = {"Tout": d.dtype} if d.op.endswith("V3") else {}
    yield Call(d.whole(d.n, 2, 3, 7), d.whole(d.n, 2, 19, 7), adj_y=True, **out).any_zero()
    if d.op != "BatchMatMul":
        yield Call(d.whole(d.n, 3, 7), d.whole(7, 19), **out).any_zero()
        yield Call(d.whole(d.n, 1, 7, 3), d.whole(2, 7, 4), adj_x=True, **out).any_zero()


@corners("BatchMatMul BatchMatMulV2")
def batch_matmul_corners(d):
    yield Call(d.whole(d.n, 2, 3), d.whole(5, 3, 4)).any_zero()
    yield Call(d.whole(2, 3, 2), d.whole(3, 4), adj_x=True).any_zero()
    yield Call(d.whole(2, 2, 3), d.whole(2, 4, 4)).fails("[2,4,4]")
    yield Call(d.whole(3), d.whole(3)).fails("[3]")


@corners("BatchMatMulV3")
def widening_matmul(d):
    a, b = d.rng.integers(-128, 128, (2, 2, 3, 3)).astype(np.int8)
    yield Call(a, b, Tout=tf.int32)
    yield Call(a.astype(np.uint8), b, Tout=tf.int32)


def einsum_call(d, equation, *shapes):
    return Call(tuple(d.whole(*s, low=-2, high=3) for s in shapes), equation=equation).any_zero()


@cases("Einsum")
def einsum(d):
    yield einsum_call(d, "abc,cde->abde", (d.n, 3, 7), (7, 2, 4))
    yield einsum_call(d, "aecd,abcd->acbe", (d.n, 3, 2, 4), (d.n, 6, 2, 4))
    yield einsum_call(d, "...iij,...j->...i", (d.n, 1, 3, 3, 4), (2, 4))


@corners("Einsum")
def einsum_corners(d):
    n = d.n
    yield einsum_call(d, "ii->", (n, n))
    yield einsum_call(d, "iji->ji", (n, 2, n))
    yield einsum_call(d, "iii->i", (n, n, n))
    yield einsum_call(d, "ij->jii", (n, 2))
    yield einsum_call(d, "a...b->b...", (2, n, 3, 4))
    yield einsum_call(d, "i,j->ji", (n,), (3,))
    yield einsum_call(d, "bi,bi->b", (n, 19), (n, 19))
    yield einsum_call(d, ",->", (), ())
    yield einsum_call(d, "ab,cd->", (n, 2), (3, 4))
    yield einsum_call(d, "ij,j->i", (3, n), (n,))
    yield einsum_call(d, "j,jk->k", (n,), (n, 3))
    yield einsum_call(d, "abde,abc->cde", (n, 3, 2, 4), (n, 3, 7))
    yield einsum_call(d, "acbe,aecd->abcd", (n, 2, 3, 4), (n, 4, 2, 6))
    yield einsum_call(d, "...ij,...jk->...ik", (n, 2, 3), (4, 5, 3, 2))
    yield einsum_call(d, "...a,ab->...b", (n, 2, 3), (3, 4))
    yield einsum_call(d, "ab,bc->ac", (2, 1), (3, 2)).fails("[2,1]")
    yield einsum_call(d, "ii->i", (2, 3)).fails("[2,3]")
    yield einsum_call(d, "ab->a", (2, 3, 4)).fails("[2,3,4]")
    yield einsum_call(d, "ab...->a...", (2,)).fails("[2]")
    yield einsum_call(d, "...a->a", (2, 3)).fails("ellipsis")


@cases("_FusedMatMul")
def fused_matmul(d):
    activations = {
        "Relu": tf.nn.relu,
        "Relu6": tf.nn.relu6,
        "Elu": tf.nn.elu,
        "Tanh": tf.tanh,
        "Sigmoid": tf.sigmoid,
        "LeakyRelu": lambda x: tf.nn.leaky_relu(x, 0.5),
        "GeluExact": tf.nn.gelu,
        "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    }
    a, b, bias = d.whole(d.n, 3), d.whole(19, 3) / d.of(4), d.whole(19)
    attrs = {"transpose_a": False, "transpose_b": True, "epsilon": 0.0, "leakyrelu_alpha": 0.5}

    def dense(a, b, args):
        return sum(args, tf.matmul(a, b, transpose_b=True))

    for name, f in activations.items():
        call = Call(a, b, (bias,), fused_ops=["BiasAdd", name], **attrs)
        yield call.like(lambda *inputs, f=f: f(dense(*inputs))).close()
    args = (bias[None], d.whole(d.n, 19))
    yield Call(a, b, args, fused_ops=["BiasAdd", "Add"], **attrs).like(dense).any_zero()


@cases("BiasAdd BiasAddV1")
def bias_add(d):
    yield Call(d.mixed(d.n, 2, 19), d.mixed(19))
    if d.op == "BiasAdd":
        yield Call(d.mixed(d.n, 3, 2, 4), d.mixed(3), data_format="NCHW")


@corners("BiasAdd")
def bias_add_corners(d):
    yield Call(d.mixed(2, 3), d.mixed(3), data_format="NCHW")
    yield Call(d.mixed(2, 3), d.mixed(1)).fails("[2,3]")
    yield Call(d.mixed(3), d.mixed(3)).fails("[3]")
    yield Call(d.mixed(2, 3), d.mixed(1, 3)).fails("[1,3]")


@cases("BiasAddGrad")
def bias_add_grad(d):
    yield Call(d.whole(d.n, 2, 19)).any_zero()
    yield Call(d.whole(d.n, 3, 2, 2), data_format="NCHW").any_zero()


@corners("BiasAddGrad")
def bias_add_grad_corners(d):
    yield Call(d.whole(3)).fails("[3]")


@cases("Softmax LogSoftmax")
def softmax(d):
    masked = np.where(d.flags(d.n, 2, 37), d.plain(d.n, 2, 37), d.of(-INF))
    yield Call(masked).close()
    yield Call(d.of([1000, 1004, -1000])).close()


@corners("LogSoftmax")
def softmax_corners(d):
    yield Call(d.plain(2, 0))
    yield Call(d.of([[-INF, -INF], [NAN, 1], [INF, 1]]))
    yield Call(d.plain()).fails()


@cases("SoftmaxCrossEntropyWithLogits")
def cross_entropy(d):
    yield Call(d.plain(d.n, 19), d.between(0, 0.1, d.n, 19)).close()
    yield Call(d.plain(d.n, 1), d.between(0, 0.5, 3)).close()


@corners("SoftmaxCrossEntropyWithLogits")
def cross_entropy_corners(d):
    yield Call(d.of([[-INF, 1]]), d.of([[0, 1]])).close()
    # TensorFlow 2.16 crashes if there is no class.
    yield Call(d.plain(2, 0), d.plain(2, 0)).like(lambda x, labels: (tf.reduce_sum(x, 1), x))
    yield Call(d.plain(2, 3), d.plain(2, 4)).fails("[2,4]")
    yield Call(d.plain(3), d.plain(3)).fails("[3]")


@cases("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(d):
    yield Call(d.plain(d.n, 19), d.ids(19, d.n)).close()
    yield Call(d.of([[-INF, 1], [-INF, 1]]), np.array([0, 1], np.int64)).close()


@corners("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy_corners(d):
    yield Call(d.plain(2, 3), [0, 3]).fails("3 is not in [0, 3)")
    yield Call(d.plain(2, 3), [-1, 0]).fails("-1")
    yield Call(d.plain(2, 3), [0]).fails("[2,3]")
    yield Call(d.plain(0, 0), []).fails("[0,0]")
    yield Call(d.plain(3), [0]).fails("[3]")
