"""Calls of elementwise ops, activations and checks."""

import numpy as np
import tensorflow as tf

from op_calls import INF, NAN, Call, Fixed, cases, corners, i32
from op_rows import DTYPES


@cases("Identity Snapshot StopGradient PreventGradient ZerosLike OnesLike")
@cases("Abs Neg Square LogicalNot Invert PopulationCount")
@cases("Floor Ceil Rint IsNan IsInf IsFinite Softsign")
def exact_unary(d):
    yield Call(d.every())


@cases("Round")
def round_(d):
    call = Call(d.every())
    yield call.like(tf.identity) if d.dtype.is_integer else call  # TensorFlow 2.21 gives zeros.


@cases("Sign Relu Relu6")
def unary_around_zero(d):
    yield Call(d.every()).any_zero()


@cases("Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh")
@cases("Reciprocal Inv Sigmoid Erfc Elu Selu Softplus")
def function(d):
    yield Call(d.every()).close()


@cases("Erf")
def erf(d):
    # In a vector's body TensorFlow's float64 erf of an infinity is NaN.
    yield Call(np.clip(d.every(), d.of(-100), d.of(100))).close()


@cases("Lgamma Digamma")
def gamma(d):
    yield Call(d.between(0.1, 30, d.n, 37)).close(32)


@cases("Erfinv Ndtri")
def inverse_distribution(d):
    def in_float64(x):  # TensorFlow 2.16 loses digits in the tails of a float32 Erfinv.
        return tf.cast(getattr(tf.raw_ops, d.op)(x=tf.cast(x, tf.float64)), x.dtype)

    yield Call(d.between(-1, 1, d.n, 37)).close(16).like(in_float64)
    yield Call(d.of([NAN, INF, -1, 0, 1, 2, 1e-20, 0.124, 0.126, 0.99])).close(16)


@cases("LeakyRelu")
def leaky_relu(d):
    yield Call(d.every())
    yield Call(d.every(), alpha=2.5)


@cases("_MklSwish")
def swish(d):
    yield Call(d.plain(d.n, 37)).like(lambda x: x * tf.sigmoid(x)).close()


@cases("_UnaryOpsComposition")
def composition(d):
    call = Call(d.plain(d.n, 37), op_names=["Neg", "Relu6", "Square", "Tanh"])
    yield call.like(lambda x: tf.tanh(tf.square(tf.nn.relu6(-x)))).close()


@cases("IdentityN")
def identity_n(d):
    yield Call((d.mixed(d.n, 3), d.flags(d.n), d.mixed(2)))


@cases("Const")
def const(d):
    for value in (d.edges(), d.of(np.ones((2, 3))), d.of(1)):
        proto = tf.make_tensor_proto(value)
        yield Call(value=proto, dtype=d.dtype).like(lambda value=value: tf.constant(value))


@cases("NoOp")
def no_op(d):
    yield Call()


@cases("EnsureShape")
def ensure_shape(d):
    yield Call(d.mixed(d.n, 3), shape=[None, 3])


@corners("EnsureShape")
def ensure_shape_corners(d):
    yield Call(d.mixed(), shape=[])
    yield Call(d.mixed(2, 3), shape=[None, 4]).fails("[2,3]")
    yield Call(d.mixed(2, 3), shape=[None]).fails("[2,3]")


@cases("Cast")
def cast(d):
    for to in DTYPES:
        # C++ leaves open what becomes of a float that an integer type cannot hold.
        x = d.between(0, 100, d.n, 37) if d.dtype.is_floating and to.is_integer else d.every()
        yield Call(x, DstT=to)


@cases("Bitcast")
def bitcast(d):
    for to in (tf.uint8, tf.int16, tf.int32, tf.uint64):
        parts = [to.size // d.dtype.size] if to.size > d.dtype.size else []
        yield Call(d.plain(d.n, 3, *parts), type=to)


@corners("Bitcast")
def bitcast_corners(d):
    yield Call(i32([0x3F800000, -0x80000000]), type=tf.float32)
    yield Call(d.plain(), type=tf.uint8)
    yield Call(d.plain(2, 3), type=tf.int64).fails("[2,3]")
    yield Call(d.plain(), type=tf.int64).fails()


@cases("Bucketize")
def bucketize(d):
    for count in (0, 1, 8, 9, 15, 16, 41):
        yield Call(d.every(), boundaries=[(i // 2 * 2 - count // 2) * 0.5 for i in range(count)])
    yield Call(d.of([0.1, 16777216, 16777217]), boundaries=[0.1, 16777217.0])


@corners("Bucketize")
def bucketize_corners(d):
    yield Call(d.plain(3), boundaries=[2.0, 1.0]).fails("sorted")


def broadcasts(d, right=lambda y: y):
    x, y = d.pairs()
    yield Call(x, right(y))
    yield Call(d.mixed(d.n, 1, 3), right(d.mixed(4, 1)))


@cases(
    "Add AddV2 Sub Mul LogicalAnd LogicalOr BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
)
@cases("Equal NotEqual Less LessEqual Greater GreaterEqual SquaredDifference")
@cases("RealDiv DivNoNan MulNoNan")
def exact_binary(d):
    return broadcasts(d)


@cases("Minimum Maximum Xdivy")
def binary_around_zero(d):
    return (call.any_zero() for call in broadcasts(d))


@cases("Atan2 Xlogy Xlog1py")
def binary_function(d):
    return (call.close() for call in broadcasts(d))


@cases("Div TruncateDiv FloorDiv Mod TruncateMod FloorMod")
def division(d):
    if d.dtype.is_floating:
        return broadcasts(d)
    # The lowest integer divided by -1 overflows, and may trap in TensorFlow.
    return broadcasts(d, lambda y: np.where((y == 0) | (y == -1), d.of(3), y))


@cases("Pow")
def power(d):
    if d.dtype.is_floating:
        return (call.close() for call in broadcasts(d))
    return broadcasts(d, lambda y: y % 9)


@corners("AddV2 Less Maximum Equal SquaredDifference DivNoNan LogicalAnd BitwiseOr TruncateDiv")
def broadcast_corners(d):
    yield Call(d.whole(2, 3), d.whole(4, 3, low=1)).fails("[4,3]")
    yield Call(d.whole(0, 3), d.whole(2, 3, low=1)).fails("[0,3]")
    yield Call(d.whole(0, 1), d.whole(3, low=1))


@corners("Equal NotEqual")
def equality_of_unlike_shapes(d):
    yield Call(d.whole(d.n), d.whole(5), incompatible_shape_error=False)


@corners("Div TruncateDiv FloorDiv Mod TruncateMod FloorMod")
def division_by_zero(d):
    yield Call(i32(range(37)), i32(range(-36, 1))).fails("Integer division by zero")
    yield Call(i32([]), i32([0]))


@corners("Pow")
def negative_power(d):
    yield Call(i32([1, 2]), i32([2, -1])).fails("negative integer powers")
    yield Call(i32([]), i32([-1]))


@cases("ApproximateEqual")
def approximate_equal(d):
    yield Call(*d.pairs(), tolerance=0.5)


@cases("AddN")
def add_n(d):
    for count in (1, 2, 11):
        yield Call(tuple(d.whole(d.n, 19) for _ in range(count))).any_zero()


@corners("AddN")
def add_n_corners(d):
    yield Call((d.whole(2, 3), d.whole(1, 3))).fails("[1,3]")


@cases("ClipByValue")
def clip(d):
    low, high = d.pairs()
    yield Call(d.mixed(*low.shape), low, high).any_zero()
    yield Call(d.every(), d.of(1), d.of(3))
    yield Call(d.mixed(*low.shape), d.of(2), high).any_zero()


@corners("ClipByValue")
def clip_corners(d):
    yield Call(d.plain(3), d.plain(1), d.plain()).fails("[1]")
    yield Call(d.plain(2, 3), d.plain(), d.plain(3)).fails("[3]")


@cases("Select")
def select(d):
    for shape in ((d.n, 19), (d.n,), ()):
        yield Call(d.flags(*shape), d.mixed(d.n, 19), d.mixed(d.n, 19))


@corners("Select")
def select_corners(d):
    yield Call(d.flags(3), d.mixed(2, 3), d.mixed(2, 3)).fails("[2,3]")
    yield Call(d.flags(1), d.mixed(3), d.mixed(3)).fails("[3]")
    yield Call(d.flags(1), d.mixed(), d.mixed()).fails("[1]")
    yield Call(d.flags(), d.mixed(3), d.mixed(1)).fails("[3]")


@cases("SelectV2")
def select_v2(d):
    yield Call(d.flags(d.n, 19), d.mixed(d.n, 19), d.mixed(d.n, 19))
    yield Call(d.flags(d.n, 1), d.mixed(19), d.mixed())


@corners("SelectV2")
def select_v2_corners(d):
    yield Call(d.flags(2), d.mixed(2, 3), d.mixed()).fails("[2,3]")


@cases("ReluGrad Relu6Grad LeakyReluGrad EluGrad SoftsignGrad")
def exact_gradient(d):
    yield Call(*d.pairs())


@cases("SeluGrad")
def selu_gradient(d):
    def with_nan(dy, y):  # TensorFlow 2.16 takes a NaN for a positive result.
        dx = tf.raw_ops.SeluGrad(gradients=dy, outputs=y)
        return tf.where(tf.math.is_nan(y), y, dx)

    yield Call(*d.pairs()).like(with_nan)


@corners("LeakyReluGrad")
def steep_leak(d):
    yield Call(*d.pairs(), alpha=1.5)


# TensorFlow multiplies in one order in a vector's body and in another in its tail.
@cases("SoftplusGrad TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad")
def gradient(d):
    yield Call(d.between(-1, 1, d.n, 37), d.plain(d.n, 37)).close()
    yield Call(d.every(), d.of(np.zeros(d.every().shape))).close()


@corners("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftsignGrad SoftplusGrad")
@corners("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad ApproximateEqual")
def operands_do_not_broadcast(d):
    yield Call(d.plain(1), d.plain(3)).fails("[3]")


@corners("TanhGrad")
def gradient_of_another_shape(d):
    yield Call(d.plain(2, 3), d.plain(6)).close()


@cases("CheckNumerics CheckNumericsV2")
def check_numerics(d):
    yield Call(d.plain(d.n, 37), message="fine")


@corners("CheckNumerics CheckNumericsV2")
def bad_numerics(d):
    signs = d.op.endswith("V2")
    yield Call(d.of([1, NAN]), message="a {} b").fails("a {} b : Tensor had NaN values")
    yield Call(d.of([-INF, 1]), message="m").fails("had -Inf values" if signs else "had Inf values")
    found = "-Inf, +Inf, and NaN" if signs else "Inf and NaN"
    yield Call(d.of([INF, NAN, -INF]), message="m").fails(found)


@cases("Assert")
def assert_holds(d):
    yield Call(np.array(True), ("fine", d.mixed(d.n)))


@corners("Assert")
def assert_fails(d):
    data = ("x {} is", i32([7, 8, 9, 10]), Fixed([b"a", b"b"], object), d.of(1.5))
    yield Call(np.array(False), data).fails("assertion failed: [x {} is] [7 8 9...] [a b] [1.5]")
    yield Call(np.array(False), data, summarize=-1).fails("[7 8 9 10]")
    yield Call(np.array([True]), ("x",)).fails("[1]")
