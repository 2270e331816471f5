/* The table that maps ONNX's ops to ours. */
#include "import/onnx/table.h"

#include <string.h>

#define WINDOWS "auto_pad pads strides dilations "
#define CONVOLUTION WINDOWS "group -kernel_shape"
#define POOLING WINDOWS "kernel_shape! ceil_mode "
#define REDUCTION "axes>1 keepdims noop_with_empty_axes "
#define RECURRENT                                                                                  \
    "-activation_alpha -activation_beta -activations -direction clip hidden_size layout "
#define FORMULA(text, ...) .formula = text, .defaults = {__VA_ARGS__}

/* clang-format off */
static const onnx_row rows[] = {
    /* Values and types. */
    {"Identity",        OP_IDENTITY, "v", .import = onnx_import_identity},
    {"Constant",        OP_CONST,    "",  "-value -value_float -value_floats -value_int -value_ints",
                        .import = onnx_import_constant},
    {"ConstantOfShape", OP_FILL,     "i",  "-value", .import = onnx_import_fill},
    {"Cast",            OP_CAST,     "c",  "to@ -saturate -round_mode", .import = onnx_import_cast},
    {"CastLike",        OP_CAST,     "ct", "-saturate -round_mode", .import = onnx_import_cast},
    {"BitCast",         OP_BITCAST,  "t",  "to@"},
    {"Dropout",         OP_DROPOUT,  "F?fb", "-ratio -seed", "0 bool", .since = 7},

    /* Elementwise. */
    {"Abs",        OP_ABS,        "N"},
    {"Neg",        OP_NEG,        "N"},
    {"Sign",       OP_SIGN,       "N"},
    {"Not",        OP_NOT,        "b"},
    {"BitwiseNot", OP_NOT,        "I"},
    {"Floor",      OP_FLOOR,      "F"},
    {"Ceil",       OP_CEIL,       "F"},
    {"Round",      OP_ROUND,      "F"},
    {"Sqrt",       OP_SQRT,       "F"},
    {"Reciprocal", OP_RECIPROCAL, "F"},
    {"Exp",        OP_EXP,        "F"},
    {"Expm1",      OP_EXPM1,      "F"},
    {"Log",        OP_LOG,        "F", .import = onnx_import_log},
    {"Log1p",      OP_LOG1P,      "F"},
    {"Sin",        OP_SIN,        "F"},
    {"Cos",        OP_COS,        "F"},
    {"Tan",        OP_TAN,        "F"},
    {"Asin",       OP_ASIN,       "F"},
    {"Acos",       OP_ACOS,       "F"},
    {"Atan",       OP_ATAN,       "F"},
    {"Sinh",       OP_SINH,       "F"},
    {"Cosh",       OP_COSH,       "F"},
    {"Tanh",       OP_TANH,       "F"},
    {"Asinh",      OP_ASINH,      "F"},
    {"Acosh",      OP_ACOSH,      "F"},
    {"Atanh",      OP_ATANH,      "F"},
    {"Erf",        OP_ERF,        "F"},
    {"IsNaN",      OP_IS_NAN,     "F"},
    {"IsInf",      OP_INFINITE,   "F", "detect_negative detect_positive"},

    {"Add",            OP_BINARY,    "NN",  "op=add"},
    {"Sub",            OP_BINARY,    "NN",  "op=sub"},
    {"Mul",            OP_BINARY,    "NN",  "op=mul"},
    {"Div",            OP_BINARY,    "NN",  "op=div"},
    {"And",            OP_BINARY,    "bb",  "op=and"},
    {"Or",             OP_BINARY,    "bb",  "op=or"},
    {"Xor",            OP_BINARY,    "bb",  "op=xor"},
    {"BitwiseAnd",     OP_BINARY,    "II",  "op=and"},
    {"BitwiseOr",      OP_BINARY,    "II",  "op=or"},
    {"BitwiseXor",     OP_BINARY,    "II",  "op=xor"},
    {"BitShift",       OP_SHIFT,     "II",  "direction!"},
    {"Mod",            OP_REMAINDER, "NN",  "fmod"},
    {"Pow",            OP_POWER,     "Nn"},
    {"Equal",          OP_COMPARE,   "TT",  "op=eq"},
    {"Less",           OP_COMPARE,   "NN",  "op=lt"},
    {"LessOrEqual",    OP_COMPARE,   "NN",  "op=le"},
    {"Greater",        OP_COMPARE,   "NN",  "op=lt swap=1"},
    {"GreaterOrEqual", OP_COMPARE,   "NN",  "op=le swap=1"},
    {"Where",          OP_CHOOSE,    "bTT"},
    {"Max",            OP_MAX,       "N*",  .import = onnx_import_fold},
    {"Min",            OP_MIN,       "N*",  .import = onnx_import_fold},
    {"Sum",            OP_ADD,       "N*",  .import = onnx_import_fold},
    {"Mean",           OP_ADD,       "F*",  .import = onnx_import_mean},
    {"Clip",           OP_CLIP,      "N?NN", "min>1 max>2", .import = onnx_import_clip},

    /* Activations. */
    {"Relu",      OP_RELU,      "N"},
    {"Sigmoid",   OP_SIGMOID,   "F"},
    {"Softplus",  OP_SOFTPLUS,  "F"},
    {"Softsign",  OP_SOFTSIGN,  "F"},
    {"Gelu",      OP_GATED_GELU, "F",  "approximate"},
    {"GeGLU",     OP_GATED_GELU, "FF", "approximate"},
    {"PRelu",     OP_POINTWISE, "NN", .formula = "x slope: x < 0 ? x * slope : x", .since = 7},
    {"Mish",      OP_POINTWISE, "F",  .formula = "x: x * tanh(log1p(exp(x)))"},
    {"HardSwish", OP_POINTWISE, "F",  .formula = "x: x * max(0, min(1, x * (1 / 6) + 0.5))"},
    {"LeakyRelu", OP_POINTWISE, "F",  "alpha$", FORMULA("x a: x < 0 ? x * a : x", 0.01F)},
    {"Elu",       OP_POINTWISE, "F",  "alpha$", FORMULA("x a: x < 0 ? a * expm1(x) : x", 1)},
    {"Celu",      OP_POINTWISE, "F",  "alpha$",
                  FORMULA("x a: max(0, x) + min(0, a * expm1(x / a))", 1)},
    {"Selu",      OP_POINTWISE, "F",  "alpha$ gamma$",
                  FORMULA("x a g: g * (x < 0 ? a * expm1(x) : x)", 1.67326319F, 1.05070102F)},
    {"Swish",     OP_POINTWISE, "F",  "alpha$", FORMULA("x a: x * sigmoid(a * x)", 1)},
    {"SwiGLU",    OP_POINTWISE, "FF", "alpha$", FORMULA("x y a: x * sigmoid(a * x) * y", 1)},
    {"HardSigmoid",     OP_POINTWISE, "F", "alpha$ beta$",
                        FORMULA("x a b: max(0, min(1, a * x + b))", 0.2F, 0.5F)},
    {"ThresholdedRelu", OP_POINTWISE, "F", "alpha$", FORMULA("x a: x > a ? x : 0", 1)},
    {"Shrink",          OP_POINTWISE, "N", "bias$ lambd$ floats=1",
                        FORMULA("x b l: x < -l ? x + b : x > l ? x - b : 0", 0, 0.5F)},

    /* Shapes and layout. */
    {"Shape",           OP_SHAPE_OF,    "t",     "-start -end", "i64", onnx_import_shape},
    {"Size",            OP_SIZE_OF,     "t",     NULL, "i64"},
    {"Reshape",         OP_RESHAPE_LIKE, "Ti",   "allowzero"},
    {"Flatten",         OP_FLATTEN,     "T",     "axis"},
    {"Squeeze",         OP_DROP_AXES,   "T?i",   "axes>1"},
    {"Unsqueeze",       OP_ADD_AXES,    "T?i",   "axes>1"},
    {"Transpose",       OP_REORDER,     "T",     "perm"},
    {"Expand",          OP_EXPAND,      "Ti"},
    {"Tile",            OP_TILE,        "Ti"},
    {"Concat",          OP_JOIN,        "T*",    "axis!", .import = onnx_import_concat},
    {"Split",           OP_CUT,         "T?i",   "axis split>1 num_outputs", "0*"},
    {"Slice",           OP_SLICE_AXES,  "T?iiii", "starts>1 ends>2 axes>3"},
    {"Pad",             OP_PAD_AXES,    "T?iTi", "mode pads>1 value>2"},
    {"CenterCropPad",   OP_CENTER_CROP, "Ti",    "axes>2"},
    {"DepthToSpace",    OP_SHUFFLE,     "T",     "blocksize! mode to_space=1"},
    {"SpaceToDepth",    OP_SHUFFLE,     "T",     "blocksize! mode"},
    {"Trilu",           OP_TRIANGLE,    "T?i",   "upper"},
    {"EyeLike",         OP_EYE_LIKE,    "T",     "dtype@ k"},
    {"Range",           OP_STEPS,       "NNN",   "-stash_type", .import = onnx_import_range},
    {"ReverseSequence", OP_REVERSE_SEQUENCE, "Ti", "-batch_axis -time_axis",
                        .import = onnx_import_reverse_sequence},

    /* Indexing. */
    {"Gather",          OP_PICK,          "Ti",   "axis"},
    {"GatherElements",  OP_PICK_ELEMENTS, "Ti",   "axis"},
    {"GatherND",        OP_PICK_ND,       "Ti",   "batch_dims"},
    {"Scatter",         OP_PUT_ELEMENTS,  "TiT",  "axis"},
    {"ScatterElements", OP_PUT_ELEMENTS,  "TiT",  "axis reduction"},
    {"ScatterND",       OP_PUT_ND,        "TiT",  "reduction"},
    {"TensorScatter",   OP_PUT_ROWS,      "TT?i", "axis mode"},
    {"OneHot",          OP_MARK_HOT,      "nnt",  "axis", "2", onnx_import_one_hot},
    {"TopK",            OP_BEST_K,        "N?i",  "axis largest k>1 -sorted", "0 i64"},
    {"NonZero",         OP_COORDINATES,   "t",    NULL, "i64", onnx_import_nonzero},
    {"Compress",        OP_KEEP_SLICES,   "Tb",   "axis", .import = onnx_import_compress},
    {"Unique",          OP_DISTINCT,      "T",    "axis sorted", "0 i64 i64 i64", onnx_import_unique},

    /* Reductions and scans. */
    {"ReduceSum",       OP_SUMMARIZE, "N?i", REDUCTION "kind=sum"},
    {"ReduceProd",      OP_SUMMARIZE, "N?i", REDUCTION "kind=product"},
    {"ReduceMin",       OP_SUMMARIZE, "T?i", REDUCTION "kind=min"},
    {"ReduceMax",       OP_SUMMARIZE, "T?i", REDUCTION "kind=max"},
    {"ReduceMean",      OP_SUMMARIZE, "N?i", REDUCTION "kind=mean"},
    {"ReduceL1",        OP_SUMMARIZE, "N?i", REDUCTION "kind=l1"},
    {"ReduceL2",        OP_SUMMARIZE, "N?i", REDUCTION "kind=l2"},
    {"ReduceSumSquare", OP_SUMMARIZE, "N?i", REDUCTION "kind=squares"},
    {"ReduceLogSum",    OP_SUMMARIZE, "N?i", REDUCTION "kind=log_sum"},
    {"ReduceLogSumExp", OP_SUMMARIZE, "N?i", REDUCTION "kind=log_sum_exp"},
    {"ArgMax",          OP_BEST_PLACE, "N", "axis keepdims select_last_index combine=max", "i64"},
    {"ArgMin",          OP_BEST_PLACE, "N", "axis keepdims select_last_index combine=min", "i64"},
    {"CumSum",          OP_CUMULATE, "Ni", "exclusive reverse combine=add",
                        .import = onnx_import_cumulate},
    {"CumProd",         OP_CUMULATE, "Ni", "exclusive reverse combine=mul",
                        .import = onnx_import_cumulate},
    {"LogCumSumExp",    OP_LOG_CUMULATE, "F", "axis"},

    /* Normalizations and losses. */
    {"Softmax",    OP_SOFTMAX_ALONG, "F", "axis kind=soft", .import = onnx_import_softmax},
    {"LogSoftmax", OP_SOFTMAX_ALONG, "F", "axis kind=log",  .import = onnx_import_softmax},
    {"Hardmax",    OP_SOFTMAX_ALONG, "F", "axis kind=hard", .import = onnx_import_softmax},
    {"LayerNormalization",    OP_LAYER_NORM, "FF?F", "axis epsilon -stash_type", "0 f32 f32"},
    {"RMSNormalization",      OP_LAYER_NORM, "ff",   "axis epsilon -stash_type rms=1", "1"},
    {"BatchNormalization",    OP_CHANNEL_NORM, "Fffff", "epsilon momentum training_mode spatial",
                              "0 3 4", .since = 7},
    {"InstanceNormalization", OP_GROUP_NORM, "FFF",  "epsilon"},
    {"GroupNormalization",    OP_GROUP_NORM, "FFF",  "epsilon num_groups! -stash_type"},
    {"MeanVarianceNormalization", OP_STANDARDIZE, "F", "axes epsilon"},
    {"LpNormalization",           OP_UNIT_NORM,   "F", "axis p"},
    {"LRN",                       OP_LOCAL_NORM,  "F", "alpha beta bias size!"},
    {"NegativeLogLikelihoodLoss", OP_LABEL_LOSS,  "Fi?F", "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss",   OP_LABEL_LOSS,  "Fi?F", "ignore_index reduction logits=1", "0 0"},

    /* Products. */
    {"MatMul",        OP_PRODUCT,         "NN"},
    {"Gemm",          OP_GEMM,            "NN?N",  "alpha beta transA transB"},
    {"GroupedMatMul", OP_GROUPED_PRODUCT, "NNi?N", "transB"},
    {"Einsum",        OP_EINSUM,          "N*",    "equation!", .import = onnx_import_einsum},
    {"Det",           OP_DETERMINANT,     "F"},

    /* Windows and images. */
    {"Conv",              OP_CONV,           "FF?F", CONVOLUTION},
    {"ConvTranspose",     OP_CONV_TRANSPOSE, "FF?F", CONVOLUTION " output_padding output_shape"},
    {"DeformConv",        OP_DEFORM_CONV,    "FFF?FF", CONVOLUTION " offset_group"},
    {"MaxPool",           OP_POOL,        "N", POOLING "storage_order kind=max", "0 i64"},
    {"AveragePool",       OP_POOL,        "F", POOLING "count_include_pad kind=average"},
    {"LpPool",            OP_POOL,        "F", POOLING "p kind=lp"},
    {"GlobalMaxPool",     OP_GLOBAL_POOL, "F", "kind=max"},
    {"GlobalAveragePool", OP_GLOBAL_POOL, "F", "kind=average"},
    {"GlobalLpPool",      OP_GLOBAL_POOL, "F", "p kind=lp"},
    {"MaxUnpool",         OP_UNPOOL,      "Fi?i", "kernel_shape! pads strides"},
    {"Col2Im",            OP_FOLD_BLOCKS, "Nii",  "pads strides dilations"},
    {"Resize",            OP_RESCALE,     "T?ffi", "antialias axes coordinate_transformation_mode "
                          "cubic_coeff_a exclude_outside extrapolation_value "
                          "keep_aspect_ratio_policy mode nearest_mode", .import = onnx_import_resize},
    {"Upsample",          OP_RESCALE,     "T?f",  "mode scales>1", .import = onnx_import_resize},
    {"GridSample",        OP_GRID_SAMPLE, "Nf",   "align_corners mode padding_mode"},
    {"AffineGrid",        OP_AFFINE_GRID, "Fi",   "align_corners"},
    {"RoiAlign",          OP_ROI_ALIGN,   "FFi",  "coordinate_transformation_mode mode output_height "
                          "output_width sampling_ratio spatial_scale", .import = onnx_import_roi_align},
    {"NonMaxSuppression", OP_SUPPRESS,    "FF?iFF", "center_point_box", "i64", onnx_import_suppression},

    /* Sequence models. */
    {"Attention",           OP_ATTENTION, "FFf?tFfi", "is_causal kv_num_heads q_num_heads "
                            "qk_matmul_output_mode scale softcap softmax_precision "
                            "left_window_size right_window_size", "0 0 2 0"},
    {"RotaryEmbedding",     OP_ROTARY,      "FFF?i", "interleaved num_heads rotary_embedding_dim"},
    {"CausalConvWithState", OP_CAUSAL_CONV, "FF?FF", "activation dilation", "0 0"},
    {"LinearAttention",     OP_LINEAR_ATTENTION, "FFF?fff", "-chunk_size kv_num_heads! q_num_heads! "
                            "scale update_rule v_num_heads", .import = onnx_import_linear_attention},
    {"RNN",  OP_RECUR, "FFF?FiF",   RECURRENT "gates=1", .import = onnx_import_recurrent},
    {"GRU",  OP_RECUR, "FFF?FiF",   RECURRENT "gates=3 linear_before_reset",
             .import = onnx_import_recurrent},
    {"LSTM", OP_RECUR, "FFF?FiFFF", RECURRENT "gates=4 input_forget", .import = onnx_import_recurrent},

    /* Quantization. */
    {"QuantizeLinear",        OP_QUANTIZE,   "nn?q", "axis block_size output_dtype@ precision -saturate",
                              .import = onnx_import_quantize},
    {"DequantizeLinear",      OP_DEQUANTIZE, "qf?q", "axis block_size output_dtype@",
                              .import = onnx_import_quantize},
    {"DynamicQuantizeLinear", OP_QUANTIZE_RANGE,  "F",         NULL, "u8 0 u8"},
    {"MatMulInteger",         OP_INTEGER_PRODUCT, "ii?ii",     NULL, "i32"},
    {"QLinearMatMul",         OP_INTEGER_PRODUCT, "ifiififi",  "scaled=1", "7"},
    {"ConvInteger",           OP_INTEGER_CONV,    "ii?ii",     CONVOLUTION, "i32"},
    {"QLinearConv",           OP_INTEGER_CONV,    "ifiififi?i", CONVOLUTION " scaled=1", "7"},

    /* Signals. */
    {"DFT",             OP_FOURIER,       "F?ii", "axis>2 inverse onesided", .import = onnx_import_versioned},
    {"STFT",            OP_SHORT_FOURIER, "Fi?Fi", "onesided"},
    {"HannWindow",      OP_COSINE_WINDOW, "i", "output_datatype@ periodic kind=hann",
                        .import = onnx_import_versioned},
    {"HammingWindow",   OP_COSINE_WINDOW, "i", "output_datatype@ periodic alpha beta kind=hamming",
                        .import = onnx_import_versioned},
    {"BlackmanWindow",  OP_COSINE_WINDOW, "i", "output_datatype@ periodic kind=blackman",
                        .import = onnx_import_versioned},
    {"MelWeightMatrix", OP_MEL_WEIGHTS,   "iiiff", "output_datatype@", .import = onnx_import_versioned},

    /* Control flow. */
    {"If",   OP_IF,    "b",     "then_branch! else_branch!", .import = onnx_import_if},
    {"Loop", OP_WHILE, "?ibv*", "body!", .import = onnx_import_loop},
    {"Scan", OP_WHILE, "?t*",   "body! num_scan_inputs! -directions -scan_input_axes "
             "-scan_input_directions -scan_output_axes -scan_output_directions",
             .import = onnx_import_scan},

    /* Sequences and optionals. */
    {"SequenceEmpty",      OP_LIST_NEW,    "",     "dtype@", .import = onnx_import_sequence_empty},
    {"SequenceConstruct",  OP_LIST_OF,     "T*",   .import = onnx_import_sequence_construct},
    {"SequenceLength",     OP_LIST_LENGTH, "s",    .import = onnx_import_sequence_length},
    {"SequenceAt",         OP_LIST_GET,    "si",   .import = onnx_import_sequence_at},
    {"SequenceInsert",     OP_LIST_PUSH,   "st?i", .import = onnx_import_sequence_insert},
    {"SequenceErase",      OP_LIST_DROP,   "s?i",  .import = onnx_import_sequence_erase},
    {"SequenceMap",        OP_WHILE,       "s?v*", "body!", .import = onnx_import_sequence_map},
    {"SplitToSequence",    OP_LIST_SPLIT,  "T?i",  "axis -keepdims",
                           .import = onnx_import_split_to_sequence},
    {"ConcatFromSequence", OP_LIST_CONCAT, "s",    "axis! -new_axis",
                           .import = onnx_import_concat_from_sequence},
    {"Optional",           OP_LIST_OF,     "?v",   "-type", .import = onnx_import_optional},
    {"OptionalHasElement", OP_LIST_LENGTH, "?v",   .import = onnx_import_optional_has},
    {"OptionalGetElement", OP_LIST_GET,    "v",    .import = onnx_import_optional_get},
};
/* clang-format on */

const onnx_row *onnx_find_row(const onnx_node *node)
{
    for (int i = 0; !node->domain[0] && i < BASE_COUNT(rows); i++)
        if (rows[i].name[0] == node->op[0] && strcmp(rows[i].name, node->op) == 0)
            return &rows[i];
    return NULL;
}

const char *sw_internal_onnx_row(int i)
{
    return i >= 0 && i < BASE_COUNT(rows) ? rows[i].name : NULL;
}
