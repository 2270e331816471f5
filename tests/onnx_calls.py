"""A model of one node for each of ONNX's ops on tensors, as seeds for the parser's harness.

A call is "ops; operands; attributes; the number of outputs; the opset". An operand is an input such
as f2x3, with a letter of TYPES and its sizes; a constant in Python's syntax; or _ for none.
"""

import ast
import ctypes

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import onnx_text
from spotweld import _library

FREE_SIZE = 5  # The harnesses give this to a size that is left open.
TYPES = {
    "f": TensorProto.FLOAT,
    "h": TensorProto.FLOAT16,
    "i": TensorProto.INT64,
    "n": TensorProto.INT32,
    "u": TensorProto.UINT8,
    "b": TensorProto.BOOL,
}

CALLS = """
Identity Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Expm1 Log Log1p Erf IsNaN; f5x2
Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Size NonZero; f5x2
Relu Sigmoid Softplus Softsign Mish HardSwish; h5
LeakyRelu Elu Celu Selu Swish HardSigmoid ThresholdedRelu; f5; alpha = 0.5
Shrink; n5; bias = 1.0, lambd = 2.0
Gelu; f5; approximate = "tanh"
GeGLU SwiGLU; f5x2 f5x2
IsInf; f5; detect_negative = 0
Constant; ; value_ints = [1, 2]
ConstantOfShape; [2,3]; value = int32[1] {4}
Cast BitCast; f5; to = 6
CastLike; f5 i1
Dropout; f5 0.0 False; ; 2
Not; b5
BitwiseNot; n5
Add Sub Mul Div Mod Pow PRelu Equal Less LessOrEqual Greater GreaterOrEqual; f5x2 f2
And Or Xor; b5x1 b2
BitwiseAnd BitwiseOr BitwiseXor Mod Pow; i5 [2]
BitShift; u5 u5; direction = "LEFT"
Where; b5 f2x5 1.0
Max Min Sum Mean Clip; f5 f 2.0
Shape; f5x2x3; start = 1, end = -1
Reshape; f5x6 [0,-1,2]; allowzero = 0
Flatten Softmax LogSoftmax Hardmax LogCumSumExp LpNormalization; f5x2x3; axis = 1
Squeeze Unsqueeze; f5x1 [1]
Transpose; f5x2x3; perm = [2, 0, 1]
Expand Tile; f5x1 [1,3]
Concat; f5x2 f5x3; axis = 1
Split; f5x6 [2,4]; axis = 1; 2
Split; f5; num_outputs = 2; 2
Slice; f5x6 [1,-1] [4,0] [0,1] [2,-1]
Pad; f5x3 [1,-1] 2.0 [1]
Pad; f5x3 [1,0,2,4]; mode = "reflect"
CenterCropPad; f5x3 [3,6]; axes = [0, 1]
DepthToSpace SpaceToDepth; f5x4x2x2; blocksize = 2, mode = "CRD"
Trilu; f5x3 1; upper = 0
EyeLike; f5x3; k = 1, dtype = 6
Range; 1 9 2
Range; 1.0 f 2.0
ReverseSequence; f5x2 i2; batch_axis = 1, time_axis = 0
Gather GatherElements; f5x3 i2x2; axis = 1
GatherND; f2x3x4 i2x1; batch_dims = 1
Scatter; f5x3 i2x2 f2x2; axis = 1
ScatterElements; f5x3 i2x2 f2x2; axis = 1, reduction = "add"
ScatterND; f5x3 i2x1 f2x3; reduction = "max"
TensorScatter; f2x4x3 f2x1x3 i2; axis = 1, mode = "circular"
OneHot; i5 3 [0.0,1.0]; axis = 0
TopK; f5x4 [2]; axis = 1, largest = 0; 2
Compress; f3x2 [True,False]; axis = 1
Unique; [[1,2],[0,3]]; axis = 0, sorted = 1; 4
ReduceSum ReduceProd ReduceMin ReduceMax ReduceMean ReduceL1 ReduceL2; f5x3 [1]; keepdims = 0
ReduceSumSquare ReduceLogSum ReduceLogSumExp; f5x3; noop_with_empty_axes = 0
ArgMax ArgMin; f5x3; axis = 1, select_last_index = 1
CumSum CumProd; f5x3 1; exclusive = 1, reverse = 1
LayerNormalization; f5x3 f3 f3; axis = -1; 3
RMSNormalization; f5x3 f3; epsilon = 0.1
BatchNormalization; f5x2x3 f2 f2 f2 f2; training_mode = 1; 3
InstanceNormalization; f5x2x3 f2 f2
GroupNormalization; f5x4x3 f4 f4; num_groups = 2
MeanVarianceNormalization; f5x2x3; axes = [0, 2]
LRN; f5x4x2x2; size = 3
NegativeLogLikelihoodLoss; f5x3 i5 f3; ignore_index = 1
SoftmaxCrossEntropyLoss; f5x3x2 i5x2; reduction = "none"; 2
MatMul; f2x5x3 f3x4
Gemm; f5x3 f4x3 f4; transB = 1, alpha = 2.0
GroupedMatMul; f5x3 f2x3x4 i5x2 f2x4
Einsum; f5x2x2 f2x3 f3; equation = "...ii,ij,j->...j"
Det; f5x2x2
Conv; f1x4x5x5 f2x2x3x2 f2; group = 2, pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]
ConvTranspose; f1x2x5 f2x3x3 f3; strides = [2], output_padding = [1], output_shape = [11]
DeformConv; f1x2x3x3 f2x2x2x2 f1x8x2x2 f2 f1x4x2x2; offset_group = 1
MaxPool; f1x2x5x5; kernel_shape = [2, 2], ceil_mode = 1, strides = [2, 2], storage_order = 1; 2
AveragePool; f1x2x5; kernel_shape = [3], pads = [1, 1], count_include_pad = 1
LpPool; f1x2x5; kernel_shape = [2], auto_pad = "SAME_LOWER", p = 3
GlobalMaxPool GlobalAveragePool GlobalLpPool; f5x2x3x3
MaxUnpool; f1x1x2 i1x1x2; kernel_shape = [2], strides = [2], pads = [0, 0]
Col2Im; f1x4x4 [3,3] [2,2]; strides = [1, 1]
Resize; f1x2x5 _ [1.0,1.0,0.5]; mode = "cubic", antialias = 1
Resize; f5x4 _ _ [3,3]; axes = [0, 1], keep_aspect_ratio_policy = "not_larger"
Resize; f5 [0.0,1.0] _ [3]; coordinate_transformation_mode = "tf_crop_and_resize"
Upsample; f1x1x5 [1.0,1.0,2.0]; mode = "linear"; 1; 9
Slice; f5x6; starts = [1], ends = [4], axes = [1]; 1; 9
Pad; f5; pads = [1, 2], value = 1.0; 1; 9
Clip; f5; min = 0.0, max = 1.0; 1; 9
Softmax; f5x2x3; axis = 1; 1; 11
GridSample; f1x2x3x3 f1x5x2x2; mode = "cubic", padding_mode = "reflection", align_corners = 1
AffineGrid; f1x2x3 [1,1,2,3]; align_corners = 1
RoiAlign; f2x1x3x3 f5x4 i5; mode = "max", output_height = 2, sampling_ratio = 2
RoiAlign; f2x1x3x3 [[0.0,0.0,2.0,2.0]] [0]
NonMaxSuppression; f1x5x4 f1x2x5 [2] [0.5] [0.1]; center_point_box = 1
Attention; f1x4x5x2 f1x2x5x2 f1x2x5x3 b5x7 f1x2x2x2 f1x2x2x3; is_causal = 1, softcap = 2.0; 4
Attention; h1x5x4 h1x3x2 h1x3x2 _ _ _ i1; q_num_heads = 2, kv_num_heads = 1, left_window_size = 1
RotaryEmbedding; f1x5x8 f3x1 f3x1 i1x5; num_heads = 2, rotary_embedding_dim = 2, interleaved = 1
CausalConvWithState; f1x2x5 f2x1x3 f2 f1x2x2; activation = "silu", dilation = 1; 2
LinearAttention; f1x5x4 f1x5x4 f1x5x4 f1x2x2x2 f1x5x2 f1x5x2; q_num_heads = 2, kv_num_heads = 2; 2
RNN; f5x1x3 f1x2x3 f1x2x2; activations = ["Elu"], activation_alpha = [0.5], clip = 1.0; 2
GRU; f5x1x3 f2x6x3 f2x6x2 f2x12; direction = "bidirectional", layout = 1; 2
LSTM; f5x1x3 f1x8x3 f1x8x2 f1x16 n1 f1x1x2 f1x1x2 f1x6; hidden_size = 2; 3
QuantizeLinear; f5x4 f5x2 u5x2; axis = 1, block_size = 2
DequantizeLinear; u5x2 f2 u2; axis = 1
DynamicQuantizeLinear; f5; ; 3
MatMulInteger; u5x32 u32x2 u u2
QLinearMatMul; u5x3 f u u3x2 f u f u
ConvInteger; u1x2x5 u2x2x2 u u2; pads = [1, 0]
QLinearConv; u1x2x5 f u u2x2x2 f2 u2 f u n2; strides = [2]
DFT; f5x4x2 6 1; inverse = 1, onesided = 1
STFT; f5x8x1 2 f4 4; onesided = 1
HannWindow HammingWindow BlackmanWindow; 4; periodic = 0, output_datatype = 11
MelWeightMatrix; 2 8 100 0.0 50.0
"""


def rows():
    row = _library._bind("sw_internal_onnx_row", ctypes.c_char_p, ctypes.c_int)
    return _library.list_names(row)


def add_operand(graph, name, word):
    if word[0] in TYPES:
        sizes = [int(size) for size in word[1:].split("x") if size]
        shape = [None if size == FREE_SIZE else size for size in sizes]
        graph.input.append(helper.make_tensor_value_info(name, TYPES[word[0]], shape))
    elif word != "_":
        value = np.asarray(ast.literal_eval(word))
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        graph.initializer.append(numpy_helper.from_array(value, name))
    return "" if word == "_" else name


def one_node(op, operands="", attributes="", outputs=1, opset=22):
    names = [f"y{i}" for i in range(int(outputs))]
    attributes = f"<{attributes}>" if attributes.strip() else ""
    model = onnx_text.parse(f"g () => () {{ {', '.join(names)} = {op} {attributes} () }}", opset)
    graph = model.graph
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    for i, word in enumerate(operands.split()):
        graph.node[0].input.append(add_operand(graph, f"x{i}", word))
    return model


def models():
    for call in CALLS.strip().splitlines():
        ops, *rest = call.split(";")
        yield from (one_node(op, *rest) for op in ops.split())
