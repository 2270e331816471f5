"""Ops that have no eager kernel: those that Grappler fuses, and XLA's slices."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..builder import NUMBERS, Builder, Code, Value, keywords, need
from .table import input_names, makes

ACTIVATIONS = ("Relu", "Relu6", "Elu")
UNARY = (*ACTIVATIONS, "Neg", "Abs", "Square", "Tanh", "Sigmoid", "Floor", "Exp")


def emit(b: Builder, op: str, *inputs: Any, **attrs: Any) -> None:
    b.emit(
        f"private({op!r}, {dict(zip(input_names(op), inputs, strict=False))}, {keywords(attrs)})"
    )


def chain(b: Builder) -> dict[str, Any]:
    links = ["BiasAdd", *b.subset([b.choice(ACTIVATIONS)], 0.8)]
    return {"fused_ops": links, "epsilon": 0.0, "leakyrelu_alpha": 0.2}


@makes("_MklSwish", 0.05)
def swish(b: Builder, op: str) -> None:
    emit(b, op, b.pick((tf.float32,)))


@makes("_UnaryOpsComposition", 0.1)
def composition(b: Builder, op: str) -> None:
    x = b.pick((tf.float32, tf.float64, tf.float16))
    emit(b, op, x, op_names=[b.choice(UNARY) for _ in range(b.between(1, 4))])


@makes("_FusedMatMul", 0.15)
def dense(b: Builder, op: str) -> None:
    x, width = b.pick((tf.float32, tf.bfloat16, tf.float16), 2, 2), b.dim()
    flips = {"transpose_a": b.flag(), "transpose_b": b.flag()}
    shape = (x.shape[not flips["transpose_a"]], width)[:: -1 if flips["transpose_b"] else 1]
    emit(b, op, x, b.shaped(x.dtype, shape), [b.shaped(x.dtype, (width,))], **flips, **chain(b))


@makes("_FusedConv2D _FusedDepthwiseConv2dNative", 0.15)
def convolution(b: Builder, op: str) -> None:
    x = b.pick((tf.float32,), 2, 4)
    x = b.emit(f"{x}[{'None, ' * (4 - x.rank)}...]") if x.rank < 4 else x
    outputs = b.fixed(1) if "Depthwise" in op else b.dim()
    need(all(min(dim) for dim in (*x.shape, outputs)))
    taps = (b.fixed(b.between(1, 3)) for _ in range(2))
    w = b.shaped(x.dtype, (*taps, x.shape[3], outputs))
    bias = b.shaped(x.dtype, (x.shape[3] if "Depthwise" in op else outputs,))
    attrs = {"strides": [1, *[b.between(1, 2)] * 2, 1], "dilations": [1] * 4, "padding": "SAME"}
    if op == "_FusedConv2D":
        attrs |= {"num_args": 1, "explicit_paddings": [], "use_cudnn_on_gpu": True}
        attrs |= {"filter_format": "HWIO"}
    emit(b, op, x, w, [bias], [], data_format="NHWC", **attrs, **chain(b))


def corner(b: Builder, x: Value) -> Code:
    """Perhaps outside, since these ops clamp it."""
    starts = [b.dim_within(-2, tuple(size + 1 for size in dim)) for dim in x.shape]
    return Code(f"tf.convert_to_tensor({b.sizes(starts)!r})")


@makes("XlaDynamicSlice XlaDynamicUpdateSlice", 0.3)
def dynamic_slice(b: Builder, op: str) -> None:
    x = b.pick(NUMBERS, least=1)
    part = [b.fixed(b.between(1, min(dim))) for dim in x.shape]
    if "Update" in op:
        emit(b, op, x, b.shaped(x.dtype, part), corner(b, x))
    else:
        emit(b, op, x, corner(b, x), Code(f"tf.constant({[dim[0] for dim in part]})"))
