from __future__ import annotations

import tensorflow as tf

from ..builder import ANY, FLOATS, Builder, Value
from .table import dtypes_of, input_names, makes


def apply(b: Builder, op: str, *operands: Value, **attrs: object) -> Value:
    if op.startswith("LeakyRelu"):
        attrs["alpha"] = b.choice((0.2, 0.25, 0.0, -0.5, 2.0))
    return b.raw(op, **dict(zip(input_names(op), operands, strict=True)), **attrs)


@makes("Neg Abs Square Relu Tanh Exp Sigmoid", 7)
@makes("Sign Floor Ceil Round Rint Reciprocal Inv Relu6 LeakyRelu Invert PopulationCount", 2)
@makes("LogicalNot IsNan IsInf IsFinite ZerosLike OnesLike", 1)
@makes("Identity StopGradient PreventGradient Snapshot", 0.5)
@makes("Expm1 Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Erf Erfc Erfinv", 2)
@makes("Elu Selu Softplus Softsign", 0.7)
def unary(b: Builder, op: str) -> None:
    apply(b, op, b.pick(dtypes_of(op)))


@makes("Sqrt Rsqrt Log Log1p", 2)
@makes("Acosh Lgamma Digamma Ndtri", 0.4)
def unary_of_positives(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    apply(b, op, b.raw("Abs", x=x) if b.chance(0.7) else x)


@makes("AddV2 Sub Mul", 18)
@makes("Maximum Minimum RealDiv SquaredDifference", 5)
@makes("Less LessEqual Greater GreaterEqual Equal NotEqual", 3)
@makes("LogicalAnd LogicalOr BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", 2)
@makes("Add DivNoNan MulNoNan Xdivy Xlogy Xlog1py Atan2", 1.5)
def binary(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    apply(b, op, *b.shuffled([x, b.partner(x)]))


@makes("Div FloorDiv TruncateDiv Mod FloorMod TruncateMod", 2)
def division(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    y = b.partner(x)
    if x.dtype.is_integer and b.chance(0.8):
        y = b.raw("BitwiseOr", x=y, y=b.scalar(x.dtype, (1, 2, 4)))
    b.touchy.add(y.name)
    apply(b, op, x, y)


@makes("Pow", 0.8)
def power(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    apply(b, op, x, b.scalar(x.dtype, (0, 1, 2, 3, 0.5, -0.5, -1)) if b.flag() else b.partner(x))


@makes("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", 0.7)
@makes("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad ApproximateEqual", 0.7)
def binary_of_one_shape(b: Builder, op: str) -> None:
    x = b.pick(FLOATS)
    apply(b, op, x, b.like(x))


@makes("Cast", 4)
def cast(b: Builder, op: str) -> None:
    b.raw(op, x=b.pick(), DstT=b.choice(ANY) if b.flag() else b.dtype(ANY))


@makes("Bitcast", 0.5)
def bitcast(b: Builder, op: str) -> None:
    # Arbitrary bits would make subnormal floats, which eager flushes in some ops only.
    x = b.pick(dtypes_of(op))
    b.raw(op, input=x, type=b.choice([t for t in dtypes_of(op) if t.is_integer or t == x.dtype]))


@makes("SelectV2", 2.5)
def select(b: Builder, op: str) -> None:
    x = b.pick()
    y = b.partner(x)
    condition = b.partner(x, tf.bool) if x.dtype.is_bool or b.flag() else apply(b, "Less", x, y)
    apply(b, op, condition, *b.shuffled([x, y]))


@makes("Select", 0.5)
def select_rows(b: Builder, op: str) -> None:
    x = b.pick()
    condition = b.shaped(tf.bool, b.choice((x.shape, x.shape[:1], ())))
    b.raw(op, condition=condition, x=x, y=b.like(x))


@makes("ClipByValue", 0.4)
def clip(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    low = b.like(x) if b.chance(0.3) else b.scalar(x.dtype, (-1, 0, 1))
    apply(b, op, x, low, b.like(x) if b.chance(0.3) else b.scalar(x.dtype, (1, 2, 6)))


@makes("Bucketize", 0.3)
def bucketize(b: Builder, op: str) -> None:
    boundaries = sorted(b.between(-12, 12) / 4 for _ in range(b.choice((0, 1, 3, 9, 40))))
    b.raw(op, input=b.pick(dtypes_of(op)), boundaries=boundaries)


@makes("AddN", 1)
def add_n(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op))
    b.raw(op, inputs=[x, *(b.like(x) for _ in range(b.choice((0, 1, 2, 2, 3, 9))))])


@makes("IdentityN", 0.2)
def identity_n(b: Builder, op: str) -> None:
    b.raw(op, input=[b.pick(), b.pick()])


@makes("BiasAdd", 1.5)
@makes("BiasAddV1", 0.1)
def bias_add(b: Builder, op: str) -> None:
    x = b.pick(dtypes_of(op), least=2)
    if op == "BiasAdd" and b.chance(0.2):
        apply(b, op, x, b.shaped(x.dtype, x.shape[1:2]), data_format="NCHW")
    else:
        apply(b, op, x, b.shaped(x.dtype, x.shape[-1:]))
