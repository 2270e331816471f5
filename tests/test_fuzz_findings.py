"""Small programs of the kinds on which the fuzzer has found faults."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from fuzz.check import Trial
from fuzz.program import program_of
from fuzz.settings import all_settings


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape, dtype=int)) % 11 - 3).reshape(shape).astype(dtype)


CASES = {
    "a NaN from a bfloat16 maximum survives the next rounding": program_of(
        "x0 - tf.maximum(x0, x1)",
        "x0 * tf.minimum(x0, x1)",
        x0=ramp(19, dtype=ml_dtypes.bfloat16),
        x1=np.full(19, np.nan, ml_dtypes.bfloat16),
    ),
    "a float64 power is right where eager's loses digits": program_of(
        "x0 ** x1", x0=np.full(16, 2.7372878219060186), x1=np.full(16, -100.0)
    ),
    "a float16 mean is rounded once": program_of(
        "tf.reduce_mean(x0)",
        x0=np.array([1.801, 0.267, -1.761, 1.914, -1.627, -0.0662], np.float16),
    ),
    "a float16 mean is finite if its sum overflows only by small terms": program_of(
        "tf.reduce_mean(x0, -1)",
        x0=np.array([[65504, 9, 9], [-65504, -9, -9], [65504, 999, 0]], np.float16),
    ),
    "a float16 mean of many elements is not NaN": program_of(
        "tf.reduce_mean(x0)", x0=abs(ramp(66000, dtype=np.float16))
    ),
    "columns whose symbolic count is at most 1 are reduced": program_of(
        "tf.reduce_max(x0[:, :x1], 0)",
        "tf.reduce_min(x0[:, :x1, None], 1)",
        "tf.reduce_sum(x2[:, :x1], 0)",
        x0=ramp(2, 1),
        x1=np.array(5, np.int32),
        x2=ramp(300, 1),
    ),
    "a short sum is weighed over at most one channel": program_of(
        "x0[:x1]",
        "tf.matmul(v0, v0, transpose_b=True)",
        "tf.reduce_sum(x2[:, :, None] * tf.transpose(tf.cast(v0, tf.float32)), 1)",
        x0=ramp(1, 3, dtype=np.int32),
        x1=np.array(2, np.int32),
        x2=ramp(5, 3),
    ),
    "a strided read has a loop of at most one step around it": program_of(
        "tf.reduce_sum(x0[:x1, ::2], 1)",
        x0=ramp(1, 80),
        x1=np.array(5, np.int32),
    ),
    "a negative size passes through BroadcastArgs": program_of(
        "raw.BroadcastArgs(s0=x0, s1=[2, 1])", x0=np.array([2, -1], np.int32)
    ),
    "variables that an optimizer's op captures are known to differ": program_of(
        "raw.ResourceApplyMomentum(var=w0.handle, accum=w1.handle, lr=0.5, grad=x2, momentum=0.5)",
        w0=ramp(5),
        w1=ramp(5),
        x2=ramp(5),
    ),
    "a row whose symbolic length is at most 1 is not read before it is written": program_of(
        "tf.maximum(x0[:, x1:], x2)",
        "v0 - tf.reduce_min(v0, -1, keepdims=True)",
        x0=ramp(3, 1),
        x1=np.array(-2, np.int32),
        x2=ramp(3, 1) * -2,
    ),
    "a slice of a concat of slices, all at run-time offsets, is not too complex": program_of(
        "tf.concat([x1, x2, x0[..., 1:], x0[..., x3 : tf.shape(x5)[0]]], 4)",
        "tf.split(v0, 3, 1)[2][:, :, 2:3, :, x4:]",
        "tf.reduce_sum(v1, 1)",
        declares=False,
        x0=ramp(2, 3, 3, 2, 4),
        x1=ramp(2, 3, 3, 2, 2),
        x2=ramp(2, 3, 3, 2, 5),
        x3=np.array(1, np.int32),
        x4=np.array(2, np.int32),
        x5=ramp(3),
    ),
    "kernels chain over rows that are typically none": program_of(
        "(x0 * x0)[tf.cast(tf.cast(x1, tf.float32) * 1.0, tf.int32) :]",
        "tf.cumsum(v0, 1)",
        "tf.nn.softmax(v0) @ x2",
        "tf.nn.softmax(v2)",
        "tf.reverse(v0 > 1, [1])",
        "v0[::-2] > 1",
        declares=False,
        x0=ramp(5, 2),
        x1=np.array(2, np.int32),
        x2=ramp(2, 3),
    ),
    "sizes that grow too long as symbols are compiled as constants": program_of(
        "raw.PadV2(input=x0, constant_values=3.0, paddings=[[0, x1],"
        " [tf.cast(tf.cast(x2, tf.float32) * 1.0, tf.int32), x3], [0, 0], [0, 0], [3, 0]])",
        "tf.concat([v0, v0[:, 4:x4], v0, v0], 1)",
        "v1[:x5:-2, ::-2]",
        x0=ramp(1, 3, 1, 1, 3),
        **{f"x{i}": np.array(n, np.int32) for i, n in enumerate((2, 0, 2, 0, 4), 1)},
    ),
    "sizes of too high a degree are compiled as constants": program_of(
        "tf.sign(tf.shape(x0, tf.int64)) % x1",
        "x0[..., :tf.reduce_prod(v0)]",
        x0=ramp(1, 1, 2, 2),
        x1=np.array(17),
    ),
    "a size whose huge terms cancel gives the right addresses": program_of(
        "tf.truncatemod(tf.maximum(tf.cumsum(tf.shape(x0)), 1 << 30), tf.shape(x0)[2])",
        "x0[..., :tf.reduce_prod(v0)] + 1",
        x0=ramp(4, 4, 63),
        declares=False,
    ),
    "a window that just fails to fit gives no maxima": program_of(
        "raw.MaxPool3D(input=x0, ksize=[1, 2, 3, 1, 1], strides=[1, 3, 1, 3, 1], padding='VALID')",
        "raw.MaxPoolV2(input=x0[0], ksize=[1, 8, 1, 1], strides=[1, 3, 1, 1], padding='VALID')",
        x0=ramp(2, 1, 4, 2, 2),
        declares=False,
    ),
    "a remainder by zero is the fault, and not the size that it gives": program_of(
        "raw.Reshape(tensor=tf.range(tf.reduce_max(tf.truncatemod(x1, x0)) % 40), shape=[39])",
        x0=np.array(0, np.int32),
        x1=np.int32([-1, -1]),
    ),
    "a reversed axis whose size is a value splits no loop into negative extents": program_of(
        "raw.Reshape(tensor=x0, shape=x1)",
        "tf.reverse(tf.tanh(tf.slice(v0, [x2, 0, 0, 0], [x2, x1[2], -1, -1])), [1, 3])",
        x0=ramp(6, 48, 3) / 99,
        x1=np.int32([6, -1, 2, 24]),
        x2=np.array(2, np.int32),
    ),
    "a sigmoid's gradient may overflow in eager's other order": program_of(
        "raw.SigmoidGrad(y=x0, dy=x1)", x0=np.float32([0.25, 1e23]), x1=np.float32([1e23, 0])
    ),
    "a sum keeps its bits after a more general variant is compiled": program_of(
        "repeat(2, lambda i, a, b: [x1, b + tf.reduce_sum(a)], [x0, tf.zeros([])], True)[1]",
        x0=np.resize(
            np.float32([-12.15, 3.6625, -15.3375, -15.525, 7.5375, 14.475, -1.025]), (2, 3, 2)
        ),
        x1=ramp(1, 1, 2),
    ),
    "mixed precision does not round the terms of a cell's bias gradient": replace(
        program_of(
            "ops.basic_lstm_cell_weight_grad(x0, x0, x1)",
            "raw.BlockLSTMGrad(seq_len_max=1, x=x0[None], cs_prev=x0, h_prev=x0, w=x2, wci=x0[0],"
            " wcf=x0[0], wco=x0[0], b=x1[0], use_peephole=False,"
            " **dict.fromkeys('i cs f o ci co h cs_grad h_grad'.split(), x0[None]))",
            "v0[0] + v1[3]",
            "v0[1] + v1[7]",
            x0=ramp(3, 2) / 7,
            x1=ramp(3, 8) / 7,
            x2=ramp(4, 8),
        ),
        options={"precision_mode": "mixed_bfloat16"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_eager(name):
    fault = Trial(CASES[name]).check(all_settings(CASES[name]))
    assert not fault, str(fault)
