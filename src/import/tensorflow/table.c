/* The import table. A row lists only dtypes for which TensorFlow has a CPU kernel. */
#include "import/tensorflow/table.h"

#include <string.h>

enum {
    BOOL = 1 << IR_BOOL,
    I16 = 1 << IR_I16,
    U8 = 1 << IR_U8,
    U16 = 1 << IR_U16,
    F16 = 1 << IR_F16,
    BF16 = 1 << IR_BF16,
    F32 = 1 << IR_F32,
    INDEX = 1 << IR_I32 | 1 << IR_I64,
    SIGNED = 1 << IR_I8 | I16 | INDEX,
    INTEGER = SIGNED | U8 | U16 | 1 << IR_U32 | 1 << IR_U64,
    LONG_UNSIGNED = 1 << IR_U32 | 1 << IR_U64,
    WIDE = F32 | 1 << IR_F64,
    FLOAT = F16 | BF16 | WIDE,
    NUMBER = INTEGER | FLOAT,
    ANY = BOOL | NUMBER,
    PIXEL = NUMBER & ~LONG_UNSIGNED,
};

#define FREE TF_WORK_NONE
#define MAP TF_WORK_MAP
#define HEAVY TF_WORK_HEAVY

#define MASKS "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"
#define ADJOINTS "transpose_a:adj_x transpose_b:adj_y -grad_x -grad_y"

/* An image in the order that data_format names. */
#define TAG(tensor) #tensor ":data_format "

/* The tags of a convolution and of its gradients, given the filter's format. */
#define FORWARD(filter) TAG(in0) TAG(out0) "in1=" #filter
#define TO_INPUT(filter) TAG(in2) TAG(out0) "in1=" #filter
#define TO_FILTER(filter) TAG(in0) TAG(in2) "out0=" #filter

#define SLIDING "strides dilations padding explicit_paddings data_format -use_cudnn_on_gpu "
#define CONVOLUTION(name, op, dtypes, attrs, formats)                                              \
    {                                                                                              \
        name, op, HEAVY, dtypes, SLIDING attrs, .tags = (formats), .refuse = tf_refuse_convolution \
    }
#define FUSED_CONVOLUTION(name, dtypes, attrs)                                                     \
    {                                                                                              \
        name, OP_CONVOLVE, HEAVY, dtypes,                                                          \
            SLIDING "-num_args -fused_ops -epsilon -leakyrelu_alpha spatial=2 " attrs,             \
            .tags = FORWARD(HWIO), .refuse = tf_refuse_fused_convolution,                          \
            .import = tf_import_fused_matmul                                                       \
    }

/* A stateless random op that takes a seed, and its twin that takes a key and a counter. */
#define RANDOM(name, dtypes, attrs)                                                                \
    {"StatelessRandom" name, OP_RANDOM, MAP, dtypes, "seeded=1 " attrs, .type = "dtype"},          \
    {                                                                                              \
        "StatelessRandom" name "V2", OP_RANDOM, MAP, dtypes, attrs, .type = "dtype"                \
    }

/* An optimizer's op on resource variables, and that together with its twin on ref variables. */
#define RESOURCE_APPLY(name, count, dtypes, attrs)                                                 \
    {                                                                                              \
        "ResourceApply" name, OP_UPDATE, MAP, dtypes, attrs " -use_locking", .variables = (count)  \
    }
#define APPLY(name, count, dtypes, attrs)                                                          \
    {"Apply" name, OP_UPDATE, MAP, dtypes, attrs " -use_locking", .variables = (count)},           \
        RESOURCE_APPLY(name, count, dtypes, attrs)

#define IMAGE(name, op, dtypes, attrs, ...)                                                        \
    {                                                                                              \
        name, op, MAP, dtypes, "data_format " attrs, .refuse = tf_refuse_image,                    \
                                                     .tags = TAG(out0) __VA_ARGS__                 \
    }
#define POOL "ksize strides padding explicit_paddings"
#define NORM "epsilon exponential_avg_factor is_training"
#define CORNERS "align_corners half_pixel_centers"

/* clang-format off */
#define SCATTER(name, op, dtypes, attrs)                                                           \
    {name, op, MAP, dtypes, "-bad_indices_policy " attrs, .refuse = tf_refuse_index_policy}

/* TensorFlow tells the two zeros of a 16-bit float apart only if their hashes differ enough. */
#define UNIQUE(name, results)                                                                      \
    {name, OP_UNIQUE, MAP, BOOL | INTEGER | WIDE, .outputs = (results), .import = tf_import_unique}

/* A sparse segment reduction in its two forms, and its two gradients. */
#define SPARSE_SEGMENT(name, dtypes, attrs)                                                        \
    {"SparseSegment" name, OP_SPARSE_SEGMENTS, MAP, dtypes, "-sparse_gradient " attrs,             \
     .import = tf_import_sparse_segments},                                                         \
    {"SparseSegment" name "WithNumSegments", OP_SPARSE_SEGMENTS, MAP, dtypes,                      \
     "-sparse_gradient " attrs},                                                                   \
    {"SparseSegment" name "Grad", OP_SPARSE_SEGMENTS_GRAD, MAP, FLOAT, attrs},                     \
    {"SparseSegment" name "GradV2", OP_SPARSE_SEGMENTS_ROWS, MAP, FLOAT, attrs,                    \
     .outputs = "T Tidx", .import = tf_import_sparse_segments_rows}

/* The three versions of an op on diagonals. */
#define DIAGONALS(name, op)                                                                        \
    {name, op, MAP, ANY}, {name "V2", op, MAP, ANY, "align=LEFT_LEFT"},                            \
    {name "V3", op, MAP, ANY, "align"}

static const tf_row rows[] = {
    {"Const",            OP_CONST,          FREE, ANY, "-value", .type = "dtype",
     .refuse = tf_refuse_const, .import = tf_import_const},
    {"Identity",         OP_IDENTITY,       FREE, ANY},
    {"IdentityN",        OP_IDENTITY,       FREE, ANY, .import = tf_import_each},
    {"Snapshot",         OP_IDENTITY,       FREE, ANY},
    {"StopGradient",     OP_IDENTITY,       FREE, ANY},
    {"PreventGradient",  OP_IDENTITY,       FREE, ANY, "-message"},
    {"EnsureShape",      OP_ENSURE_SHAPE,   FREE, ANY, "shape"},
    {"NoOp",             OP_NO_OP,          FREE, .outputs = ""},
    {"Assert",           OP_ASSERT,         MAP,  ANY, "summarize", .outputs = "",
     .import = tf_import_assert},
    {"CheckNumerics",    OP_CHECK_NUMERICS, MAP,  FLOAT, "-message",
     .import = tf_import_check_numerics},
    {"CheckNumericsV2",  OP_CHECK_NUMERICS, MAP,  FLOAT, "-message signs=1",
     .import = tf_import_check_numerics},

    {"Cast",    OP_CAST,        MAP, ANY, "-Truncate", .type = "SrcT", .outputs = "DstT",
     .refuse = tf_refuse_truncation, .import = tf_import_cast},
    {"Bitcast", OP_REINTERPRET, MAP, NUMBER, .outputs = "type"},

    {"Abs",             OP_ABS,        MAP, SIGNED | FLOAT},
    {"Neg",             OP_NEG,        MAP, SIGNED | FLOAT},
    {"Sign",            OP_SIGN,       MAP, SIGNED | FLOAT},
    {"Square",          OP_SQUARE,     MAP, NUMBER},
    {"Reciprocal",      OP_RECIPROCAL, MAP, FLOAT},
    {"Inv",             OP_RECIPROCAL, MAP, FLOAT},
    {"LogicalNot",      OP_NOT,        MAP, BOOL},
    {"Invert",          OP_NOT,        MAP, INTEGER},
    {"PopulationCount", OP_COUNT_BITS, MAP, INTEGER, .outputs = "u8"},
    {"Floor",           OP_FLOOR,      MAP, FLOAT},
    {"Ceil",            OP_CEIL,       MAP, FLOAT},
    {"Round",           OP_NEAREST,    MAP, INDEX | FLOAT},
    {"Rint",            OP_ROUND,      MAP, WIDE},
    {"Sqrt",            OP_SQRT,       MAP, FLOAT},
    {"Rsqrt",           OP_RSQRT,      MAP, FLOAT},
    {"Exp",             OP_EXP,        MAP, FLOAT},
    {"Expm1",           OP_EXPM1,      MAP, FLOAT},
    {"Log",             OP_LOG,        MAP, FLOAT},
    {"Log1p",           OP_LOG1P,      MAP, FLOAT},
    {"Sin",             OP_SIN,        MAP, FLOAT},
    {"Cos",             OP_COS,        MAP, FLOAT},
    {"Tan",             OP_TAN,        MAP, FLOAT},
    {"Asin",            OP_ASIN,       MAP, FLOAT},
    {"Acos",            OP_ACOS,       MAP, FLOAT},
    {"Atan",            OP_ATAN,       MAP, FLOAT},
    {"Sinh",            OP_SINH,       MAP, FLOAT},
    {"Cosh",            OP_COSH,       MAP, FLOAT},
    {"Tanh",            OP_TANH,       MAP, FLOAT},
    {"Asinh",           OP_ASINH,      MAP, FLOAT},
    {"Acosh",           OP_ACOSH,      MAP, FLOAT},
    {"Atanh",           OP_ATANH,      MAP, FLOAT},
    {"Sigmoid",         OP_SIGMOID,    MAP, FLOAT},
    {"Erf",             OP_ERF,        MAP, FLOAT},
    {"Erfc",            OP_ERFC,       MAP, FLOAT},
    {"Erfinv",          OP_ERFINV,     MAP, WIDE},
    {"Ndtri",           OP_NDTRI,      MAP, WIDE},
    {"Lgamma",          OP_LGAMMA,     MAP, F16 | WIDE},
    {"Digamma",         OP_DIGAMMA,    MAP, F16 | WIDE},
    {"IsNan",           OP_IS_NAN,     MAP, FLOAT, .outputs = "bool"},
    {"IsInf",           OP_IS_INF,     MAP, FLOAT, .outputs = "bool"},
    {"IsFinite",        OP_IS_FINITE,  MAP, FLOAT, .outputs = "bool"},
    {"Bucketize",       OP_BUCKETIZE,  MAP, INDEX | WIDE, "boundaries", .outputs = "i32"},
    {"_UnaryOpsComposition", OP_IDENTITY, MAP, F16 | WIDE, "-op_names",
     .refuse = tf_refuse_chain, .import = tf_import_composition},

    {"AddV2",       OP_BINARY, MAP, NUMBER,              "op=add"},
    {"Add",         OP_BINARY, MAP, SIGNED | U8 | FLOAT, "op=add"},
    {"Sub",         OP_BINARY, MAP, NUMBER,              "op=sub"},
    {"Mul",         OP_BINARY, MAP, NUMBER,              "op=mul"},
    {"RealDiv",     OP_BINARY, MAP, FLOAT,               "op=div"},
    {"Div",         OP_BINARY, MAP, NUMBER,              "op=div"},
    {"FloorDiv",    OP_BINARY, MAP, NUMBER,              "op=floor_div"},
    {"FloorMod",    OP_BINARY, MAP, NUMBER,              "op=floor_mod"},
    {"Mod",         OP_BINARY, MAP, INDEX | WIDE,        "op=mod"},
    {"TruncateMod", OP_BINARY, MAP, INDEX | WIDE,        "op=mod unclassified=1"},
    {"Pow",         OP_BINARY, MAP, SIGNED | FLOAT,      "op=pow"},
    {"Atan2",       OP_BINARY, MAP, FLOAT,               "op=atan2"},
    {"Minimum",     OP_BINARY, MAP, NUMBER,              "op=min"},
    {"Maximum",     OP_BINARY, MAP, NUMBER,              "op=max"},
    {"LogicalAnd",  OP_BINARY, MAP, BOOL,                "op=and"},
    {"LogicalOr",   OP_BINARY, MAP, BOOL,                "op=or"},
    {"BitwiseAnd",  OP_BINARY, MAP, INTEGER,             "op=and"},
    {"BitwiseOr",   OP_BINARY, MAP, INTEGER,             "op=or"},
    {"BitwiseXor",  OP_BINARY, MAP, INTEGER,             "op=xor"},
    {"LeftShift",   OP_BINARY, MAP, INTEGER,             "op=shl"},
    {"RightShift",  OP_BINARY, MAP, INTEGER,             "op=shr"},

    {"TruncateDiv",       OP_TRUNCATE_DIV,       MAP, NUMBER, "unclassified=1"},
    {"SquaredDifference", OP_SQUARED_DIFFERENCE, MAP, INDEX | FLOAT},
    {"DivNoNan",          OP_DIV_NO_NAN,         MAP, FLOAT},
    {"MulNoNan",          OP_MUL_NO_NAN,         MAP, FLOAT},
    {"Xdivy",             OP_XDIVY,              MAP, FLOAT},
    {"Xlogy",             OP_XLOGY,              MAP, FLOAT},
    {"Xlog1py",           OP_XLOG1PY,            MAP, FLOAT},
    {"AddN",              OP_ADD_N,              MAP, NUMBER, "-N"},
    {"ClipByValue",       OP_CLIP,               MAP, SIGNED | U8 | U16 | FLOAT},
    {"Select",            OP_CHOOSE_ROWS,        MAP, ANY},
    {"SelectV2",          OP_CHOOSE,             MAP, ANY},

    {"Equal",        OP_COMPARE, MAP, ANY,    "op=eq incompatible_shape_error", .outputs = "bool"},
    {"NotEqual",     OP_COMPARE, MAP, ANY,    "op=ne incompatible_shape_error", .outputs = "bool"},
    {"Less",         OP_COMPARE, MAP, NUMBER, "op=lt",                          .outputs = "bool"},
    {"LessEqual",    OP_COMPARE, MAP, NUMBER, "op=le",                          .outputs = "bool"},
    {"Greater",      OP_COMPARE, MAP, NUMBER, "op=lt swap=1",                   .outputs = "bool"},
    {"GreaterEqual", OP_COMPARE, MAP, NUMBER, "op=le swap=1",                   .outputs = "bool"},
    {"ApproximateEqual", OP_IS_CLOSE, MAP, WIDE, "tolerance",                   .outputs = "bool"},

    {"Relu",           OP_RELU,            MAP, NUMBER},
    {"Relu6",          OP_RELU6,           MAP, NUMBER},
    {"LeakyRelu",      OP_LEAKY_RELU,      MAP, FLOAT, "alpha"},
    {"Elu",            OP_ELU,             MAP, FLOAT},
    {"Selu",           OP_SELU,            MAP, FLOAT},
    {"Softplus",       OP_SOFTPLUS,        MAP, FLOAT},
    {"Softsign",       OP_SOFTSIGN,        MAP, FLOAT},
    {"_MklSwish",      OP_SWISH,           MAP, F16 | BF16 | F32},
    {"ReluGrad",       OP_RELU_GRAD,       MAP, NUMBER},
    {"Relu6Grad",      OP_RELU6_GRAD,      MAP, NUMBER},
    {"LeakyReluGrad",  OP_LEAKY_RELU_GRAD, MAP, FLOAT, "alpha"},
    {"EluGrad",        OP_ELU_GRAD,        MAP, FLOAT},
    {"SeluGrad",       OP_SELU_GRAD,       MAP, FLOAT},
    {"SoftplusGrad",   OP_SOFTPLUS_GRAD,   MAP, FLOAT},
    {"SoftsignGrad",   OP_SOFTSIGN_GRAD,   MAP, FLOAT},
    {"TanhGrad",       OP_TANH_GRAD,       MAP, FLOAT},
    {"SigmoidGrad",    OP_SIGMOID_GRAD,    MAP, FLOAT},
    {"SqrtGrad",       OP_SQRT_GRAD,       MAP, FLOAT},
    {"RsqrtGrad",      OP_RSQRT_GRAD,      MAP, FLOAT},
    {"ReciprocalGrad", OP_RECIPROCAL_GRAD, MAP, FLOAT},
    {"InvGrad",        OP_RECIPROCAL_GRAD, MAP, FLOAT},

    {"Shape",         OP_SHAPE_OF,        FREE, ANY, .outputs = "out_type"},
    {"ShapeN",        OP_SHAPE_OF,        FREE, ANY, "-N", .outputs = "out_type", .repeat = "N",
     .import = tf_import_each},
    {"Size",          OP_SIZE_OF,         FREE, ANY, .outputs = "out_type"},
    {"Rank",          OP_RANK_OF,         FREE, ANY, .outputs = "i32"},
    {"BroadcastArgs", OP_BROADCAST_SHAPE, FREE, INDEX},
    {"BroadcastGradientArgs", OP_BROADCAST_AXES, FREE, INDEX, .outputs = "T T"},
    {"ConcatOffset",  OP_CONCAT_OFFSET,   FREE, INDEX, "-N", .type = "shape_type", .repeat = "N",
     .import = tf_import_axis_first},
    {"Fill",          OP_FILL,            MAP,  ANY},
    {"Empty",         OP_ZEROS,           MAP,  ANY, "-init", .type = "dtype"},
    {"ZerosLike",     OP_FILL_LIKE,       MAP,  ANY, "value=0"},
    {"OnesLike",      OP_FILL_LIKE,       MAP,  ANY, "value=1"},
    {"Range",         OP_RANGE,           MAP,  INDEX | FLOAT, .type = "Tidx",
     .import = tf_import_range},

    {"Reshape",            OP_RESHAPE_TO,   FREE, ANY},
    {"ExpandDims",         OP_EXPAND_DIMS,  FREE, ANY},
    {"Squeeze",            OP_SQUEEZE,      FREE, ANY, "squeeze_dims"},
    {"Transpose",          OP_PERMUTE,      MAP,  ANY},
    {"ConjugateTranspose", OP_PERMUTE,      MAP,  ANY},
    {"BroadcastTo",        OP_BROADCAST_TO, MAP,  ANY},
    {"Tile",               OP_TILE,         MAP,  ANY & ~U16},
    {"ConcatV2",           OP_JOIN,         MAP,  ANY, "-N"},
    {"Concat",             OP_JOIN,         MAP,  ANY, "-N", .import = tf_import_axis_first},
    {"Pack",               OP_STACK,        MAP,  ANY, "axis -N"},
    {"Unpack",             OP_UNSTACK,      MAP,  ANY, "axis results:num", .repeat = "num"},
    {"Split",              OP_SPLIT,        MAP,  ANY, "results:num_split", .repeat = "num_split",
     .import = tf_import_axis_first},
    {"SplitV",             OP_SPLIT_SIZES,  MAP,  ANY, "results:num_split", .repeat = "num_split"},
    {"ReverseV2",          OP_REVERSE,      MAP,  ANY},
    {"ReverseSequence",    OP_REVERSE_SEQUENCE, MAP, ANY, "batch_dim seq_dim"},
    {"Roll",               OP_ROLL,         MAP,  ANY},

    {"Slice",            OP_CROP,               MAP, ANY},
    {"StridedSlice",     OP_STRIDED_SLICE,      MAP, ANY, MASKS},
    {"StridedSliceGrad", OP_STRIDED_SLICE_GRAD, MAP, ANY, MASKS},
    {"Pad",              OP_PAD,                MAP, ANY},
    {"PadV2",            OP_PAD,                MAP, ANY},
    {"MirrorPad",        OP_MIRROR_PAD,         MAP, ANY, "mode", .refuse = tf_refuse_mirror_mode},
    {"MatrixBandPart",   OP_BAND_PART,          MAP, ANY},

    DIAGONALS("MatrixDiag",     OP_MATRIX_DIAG),
    DIAGONALS("MatrixDiagPart", OP_MATRIX_DIAG_PART),
    DIAGONALS("MatrixSetDiag",  OP_SET_DIAG),
    {"Diag",     OP_DIAG,      MAP, INDEX | F16 | WIDE},
    {"DiagPart", OP_DIAG_PART, MAP, INDEX | F16 | WIDE},

    {"GatherV2",          OP_TAKE,               MAP, ANY, "batch_dims",        .type = "Tparams"},
    {"Gather",            OP_TAKE,               MAP, ANY, "-validate_indices", .type = "Tparams"},
    {"GatherNd",          OP_TAKE_ND,            MAP, ANY, "-bad_indices_policy", .type = "Tparams",
     .refuse = tf_refuse_index_policy},
    {"OneHot",            OP_ONE_HOT,            MAP, ANY, "axis"},
    {"InvertPermutation", OP_INVERT_PERMUTATION, MAP, INDEX},
    {"DynamicStitch",     OP_STITCH,             MAP, ANY, "-N", .import = tf_import_stitch},

    {"SegmentSum",  OP_SEGMENTS, MAP, NUMBER, "combine=add",        .import = tf_import_segments},
    {"SegmentMean", OP_SEGMENTS, MAP, NUMBER, "combine=add mean=1", .import = tf_import_segments},
    {"SegmentProd", OP_SEGMENTS, MAP, NUMBER, "combine=mul",        .import = tf_import_segments},
    {"SegmentMin",  OP_SEGMENTS, MAP, NUMBER, "combine=min",        .import = tf_import_segments},
    {"SegmentMax",  OP_SEGMENTS, MAP, NUMBER, "combine=max",        .import = tf_import_segments},
    {"UnsortedSegmentSum",  OP_UNSORTED_SEGMENTS, MAP, NUMBER, "combine=add"},
    {"UnsortedSegmentProd", OP_UNSORTED_SEGMENTS, MAP, NUMBER, "combine=mul"},
    {"UnsortedSegmentMin",  OP_UNSORTED_SEGMENTS, MAP, NUMBER, "combine=min"},
    {"UnsortedSegmentMax",  OP_UNSORTED_SEGMENTS, MAP, NUMBER, "combine=max"},

    IMAGE("MaxPool",       OP_MAX_POOL,          PIXEL,      POOL, TAG(in0)),
    IMAGE("MaxPoolV2",     OP_MAX_POOL,          PIXEL,      "padding", TAG(in0)),
    IMAGE("MaxPool3D",     OP_MAX_POOL,          BF16 | F32, POOL " spatial=3", TAG(in0)),
    IMAGE("MaxPoolGrad",   OP_MAX_POOL_GRAD,     FLOAT,      POOL, TAG(in0) TAG(in2)),
    IMAGE("MaxPoolGradV2", OP_MAX_POOL_GRAD,     FLOAT,      "padding", TAG(in0) TAG(in2)),
    IMAGE("MaxPool3DGrad", OP_MAX_POOL_GRAD,     BF16 | F32, POOL " spatial=3",
          TAG(in0) TAG(in1) TAG(in2)),
    IMAGE("AvgPool",       OP_AVERAGE_POOL,      FLOAT,      POOL, TAG(in0)),
    IMAGE("AvgPool3D",     OP_AVERAGE_POOL,      BF16 | F32, POOL " spatial=3", TAG(in0)),
    IMAGE("AvgPoolGrad",   OP_AVERAGE_POOL_GRAD, FLOAT,      POOL, TAG(in1)),
    IMAGE("AvgPool3DGrad", OP_AVERAGE_POOL_GRAD, BF16 | F32, POOL " spatial=3", TAG(in1)),
    IMAGE("FusedBatchNorm",   OP_BATCH_NORM, F32,              NORM, TAG(in0),
          .outputs = "T T T T T"),
    IMAGE("FusedBatchNormV2", OP_BATCH_NORM, F16 | BF16 | F32, NORM, TAG(in0),
          .outputs = "T U U U U"),
    IMAGE("FusedBatchNormV3", OP_BATCH_NORM, F16 | BF16 | F32, NORM, TAG(in0),
          .outputs = "T U U U U U"),
    IMAGE("FusedBatchNormGrad",   OP_BATCH_NORM_GRAD, F32,              NORM, TAG(in0) TAG(in1),
          .outputs = "T T T T T"),
    IMAGE("FusedBatchNormGradV2", OP_BATCH_NORM_GRAD, F16 | BF16 | F32, NORM, TAG(in0) TAG(in1),
          .outputs = "T U U U U"),
    IMAGE("FusedBatchNormGradV3", OP_BATCH_NORM_GRAD, F16 | BF16 | F32, NORM, TAG(in0) TAG(in1),
          .outputs = "T U U U U"),
    IMAGE("SpaceToDepth", OP_SPACE_TO_DEPTH, ANY, "block_size", TAG(in0)),
    IMAGE("DepthToSpace", OP_DEPTH_TO_SPACE, ANY, "block_size", TAG(in0)),
    {"SpaceToBatch",   OP_SPACE_TO_BATCH, MAP, NUMBER, "block_size"},
    {"BatchToSpace",   OP_BATCH_TO_SPACE, MAP, NUMBER, "block_size"},
    {"SpaceToBatchND", OP_SPACE_TO_BATCH, MAP, NUMBER},
    {"BatchToSpaceND", OP_BATCH_TO_SPACE, MAP, NUMBER},
    {"ExtractImagePatches", OP_PATCHES, MAP, NUMBER, "ksizes strides rates padding",
     .refuse = tf_refuse_image},
    {"ResizeNearestNeighbor",     OP_RESIZE,      MAP, PIXEL, CORNERS, .tags = "out0=NHWC"},
    {"ResizeBilinear",            OP_RESIZE,      MAP, PIXEL, CORNERS " bilinear=1",
     .outputs = "f32", .tags = "out0=NHWC"},
    {"ResizeNearestNeighborGrad", OP_RESIZE_GRAD, MAP, FLOAT, CORNERS, .tags = "out0=NHWC"},
    {"ResizeBilinearGrad",        OP_RESIZE_GRAD, MAP, FLOAT, CORNERS " bilinear=1",
     .tags = "out0=NHWC"},
    {"ResizeBicubic",     OP_RESAMPLE,      MAP, PIXEL,  CORNERS " method=cubic", .outputs = "f32",
     .tags = "out0=NHWC"},
    {"ResizeBicubicGrad", OP_RESAMPLE_GRAD, MAP, WIDE,   CORNERS " method=cubic",
     .tags = "out0=NHWC"},
    {"ResizeArea",        OP_RESAMPLE,      MAP, PIXEL,  "align_corners method=area",
     .outputs = "f32", .tags = "out0=NHWC"},
    {"ScaleAndTranslate",     OP_RESAMPLE,      MAP, PIXEL,  "kernel_type antialias",
     .outputs = "f32", .tags = "out0=NHWC", .import = tf_import_filter},
    {"ScaleAndTranslateGrad", OP_RESAMPLE_GRAD, MAP, F32,    "kernel_type antialias",
     .tags = "out0=NHWC", .import = tf_import_filter},
    {"ImageProjectiveTransformV2", OP_WARP, MAP, U8 | INDEX | FLOAT, "interpolation fill_mode",
     .type = "dtype", .tags = "out0=NHWC"},
    {"ImageProjectiveTransformV3", OP_WARP, MAP, U8 | INDEX | FLOAT, "interpolation fill_mode",
     .type = "dtype", .tags = "out0=NHWC"},
    {"RGBToHSV", OP_RGB_TO_HSV, MAP, FLOAT},
    {"HSVToRGB", OP_HSV_TO_RGB, MAP, FLOAT},
    {"MirrorPadGrad", OP_MIRROR_PAD_GRAD, MAP, NUMBER, "mode", .refuse = tf_refuse_mirror_mode},
    SPARSE_SEGMENT("Sum",   NUMBER, ""),
    SPARSE_SEGMENT("Mean",  FLOAT,  "mean=1"),
    SPARSE_SEGMENT("SqrtN", FLOAT,  "mean=1 root=1"),
    SCATTER("ScatterNd",               OP_SCATTER_NEW,  ANY,    ""),
    SCATTER("ScatterNdNonAliasingAdd", OP_SCATTER_INTO, NUMBER, "combine=add"),
    SCATTER("TensorScatterUpdate",     OP_SCATTER_INTO, ANY,    "combine=copy"),
    SCATTER("TensorScatterAdd",        OP_SCATTER_INTO, NUMBER, "combine=add"),
    SCATTER("TensorScatterSub",        OP_SCATTER_INTO, NUMBER, "combine=add negate=1"),
    SCATTER("TensorScatterMin",        OP_SCATTER_INTO, NUMBER, "combine=min"),
    SCATTER("TensorScatterMax",        OP_SCATTER_INTO, NUMBER, "combine=max"),
    UNIQUE("Unique",             "T out_idx"),
    UNIQUE("UniqueV2",           "T out_idx"),
    UNIQUE("UniqueWithCounts",   "T out_idx out_idx"),
    UNIQUE("UniqueWithCountsV2", "T out_idx out_idx"),
    {"TensorStridedSliceUpdate", OP_STRIDED_UPDATE, MAP, ANY, MASKS},
    {"Where",            OP_WHERE,       MAP, ANY & ~F16, .outputs = "i64",
     .import = tf_import_where},
    {"DynamicPartition", OP_COMPRESS,    MAP, ANY, "-num_partitions", .repeat = "num_partitions",
     .refuse = tf_refuse_many_partitions, .import = tf_import_partition},
    {"ParallelDynamicStitch", OP_STITCH, MAP, ANY, "-N", .import = tf_import_stitch},
    {"ListDiff",         OP_DIFFERENCE,  MAP, INTEGER, .outputs = "T out_idx",
     .import = tf_import_difference},
    {"RaggedTensorToTensor", OP_FROM_RAGGED, MAP, ANY,
     "-num_row_partition_tensors -row_partition_types", .refuse = tf_refuse_ragged,
     .import = tf_import_ragged},
    {"SparseToDense",    OP_DENSIFY,     MAP, ANY, "validate_indices"},
    {"Bincount",         OP_BINS,        MAP, INDEX | WIDE, "flat=1"},
    {"DenseBincount",    OP_BINS,        MAP, INDEX | WIDE, "binary_output"},
    {"SparseBincount",   OP_SPARSE_BINS, MAP, INDEX | WIDE, "binary_output"},
    {"RaggedBincount",   OP_RAGGED_BINS, MAP, INDEX | WIDE, "binary_output"},

    {"Sum",           OP_REDUCTION, MAP, NUMBER, "combine=add keep_dims", .import = tf_import_sum},
    {"Prod",          OP_REDUCTION, MAP, NUMBER, "combine=mul keep_dims"},
    {"Min",           OP_REDUCTION, MAP, NUMBER, "combine=min keep_dims"},
    {"Max",           OP_REDUCTION, MAP, NUMBER, "combine=max keep_dims"},
    {"All",           OP_REDUCTION, MAP, BOOL,   "combine=min keep_dims"},
    {"Any",           OP_REDUCTION, MAP, BOOL,   "combine=max keep_dims"},
    {"Mean",          OP_MEAN,      MAP, NUMBER, "keep_dims"},
    {"EuclideanNorm", OP_NORM,      MAP, FLOAT,  "keep_dims"},
    {"L2Loss",        OP_L2_LOSS,   MAP, FLOAT},
    {"ArgMin",        OP_ARG_BEST,  MAP, ANY,    "combine=min", .outputs = "output_type"},
    {"ArgMax",        OP_ARG_BEST,  MAP, ANY,    "combine=max", .outputs = "output_type"},
    {"Cumsum",        OP_CUMULATE,  MAP, NUMBER, "combine=add exclusive reverse"},
    {"Cumprod",       OP_CUMULATE,  MAP, NUMBER, "combine=mul exclusive reverse"},
    {"TopKV2",        OP_LARGEST,   MAP, NUMBER, "-sorted", .outputs = "T index_type",
     .refuse = tf_refuse_unsorted},
    {"InTopKV2",      OP_IN_TOP_K,  MAP, INDEX,  .outputs = "bool"},
    {"InTopK",        OP_IN_TOP_K,  MAP, INDEX,  "-k", .outputs = "bool",
     .import = tf_import_in_top_k},

    {"MatMul",        OP_MATMUL, HEAVY, INDEX | FLOAT, "transpose_a transpose_b -grad_a -grad_b"},
    {"BatchMatMul",   OP_MATMUL, HEAVY, INDEX | FLOAT,       "batch=equal " ADJOINTS},
    {"BatchMatMulV2", OP_MATMUL, HEAVY, I16 | INDEX | FLOAT, "batch=broadcast " ADJOINTS},
    {"BatchMatMulV3", OP_MATMUL, HEAVY, I16 | INDEX | BF16 | WIDE, "batch=broadcast " ADJOINTS,
     .type = "Tout"},
    {"Einsum",        OP_EINSUM, HEAVY, INDEX | FLOAT, "equation -N"},
    {"_FusedMatMul",  OP_MATMUL, HEAVY, F16 | BF16 | F32,
     "transpose_a transpose_b -num_args -fused_ops -epsilon -leakyrelu_alpha",
     .refuse = tf_refuse_chain, .import = tf_import_fused_matmul},

    CONVOLUTION("Conv",                   OP_CONVOLVE,             FLOAT, "batch_dims -groups",
                FORWARD(DHWIO)),
    CONVOLUTION("Conv2D",                 OP_CONVOLVE,             FLOAT, "spatial=2",
                FORWARD(HWIO)),
    CONVOLUTION("Conv2DBackpropInput",    OP_CONVOLVE_INPUT_GRAD,  FLOAT, "spatial=2",
                TO_INPUT(HWIO)),
    CONVOLUTION("Conv2DBackpropFilter",   OP_CONVOLVE_FILTER_GRAD, FLOAT, "spatial=2",
                TO_FILTER(HWIO)),
    CONVOLUTION("Conv3D",                 OP_CONVOLVE,             FLOAT, "spatial=3",
                FORWARD(DHWIO)),
    CONVOLUTION("Conv3DBackpropInputV2",  OP_CONVOLVE_INPUT_GRAD,  FLOAT, "spatial=3",
                TO_INPUT(DHWIO)),
    CONVOLUTION("Conv3DBackpropFilterV2", OP_CONVOLVE_FILTER_GRAD, FLOAT, "spatial=3",
                TO_FILTER(DHWIO)),
    CONVOLUTION("DepthwiseConv2dNative",  OP_CONVOLVE,             FLOAT, "spatial=2 depthwise=1",
                FORWARD(HWIO)),
    CONVOLUTION("DepthwiseConv2dNativeBackpropInput",  OP_CONVOLVE_INPUT_GRAD,  FLOAT,
                "spatial=2 depthwise=1", TO_INPUT(HWIO)),
    CONVOLUTION("DepthwiseConv2dNativeBackpropFilter", OP_CONVOLVE_FILTER_GRAD, FLOAT,
                "spatial=2 depthwise=1", TO_FILTER(HWIO)),
    FUSED_CONVOLUTION("_FusedConv2D", F16 | WIDE, "-filter_format -num_host_args"),
    FUSED_CONVOLUTION("_FusedDepthwiseConv2dNative", F16 | BF16 | F32, "depthwise=1"),

    {"Eye", OP_EYE, MAP, BOOL | SIGNED | U8 | F16 | BF16 | F32, "num_rows num_columns batch_shape",
     .type = "dtype"},
    {"BasicLSTMCell", OP_LSTM_CELL, HEAVY, F16 | BF16 | F32,
     "keep_prob forget_bias -state_is_tuple activation", .outputs = "T T T T T T T",
     .tags = "in3=HWCN"},
    {"BasicLSTMCellCStateGrad", OP_LSTM_STATE_GRAD,  MAP,   F16 | BF16 | F32,
     "-forget_bias activation", .outputs = "T T"},
    {"BasicLSTMCellWeightGrad", OP_LSTM_WEIGHT_GRAD, HEAVY, F16 | BF16 | F32, .outputs = "T T",
     .tags = "out0=HWCN"},
    {"BasicLSTMCellInputGrad",  OP_LSTM_INPUT_GRAD,  HEAVY, F16 | BF16 | F32, "keep_prob",
     .outputs = "T T", .tags = "in1=HWCN"},
    {"LSTMBlockCell",     OP_LSTM_BLOCK,      HEAVY, F16 | F32, "forget_bias cell_clip use_peephole",
     .outputs = "T T T T T T T"},
    {"LSTMBlockCellGrad", OP_LSTM_BLOCK_GRAD, MAP,   F16 | F32, "use_peephole",
     .outputs = "T T T T T"},
    {"GRUBlockCell",      OP_GRU_BLOCK,       HEAVY, F32, .outputs = "T T T T"},
    {"GRUBlockCellGrad",  OP_GRU_BLOCK_GRAD,  HEAVY, F32, .outputs = "T T T T"},

    RANDOM("Uniform",        FLOAT,                 ""),
    RANDOM("Normal",         FLOAT,                 "kind=normal"),
    RANDOM("UniformInt",     INDEX,                 "kind=range"),
    RANDOM("UniformFullInt", INDEX | LONG_UNSIGNED, ""),
    {"StatelessRandomGetKeyCounter",    OP_RANDOM_KEY, MAP, INDEX, .type = "Tseed",
     .outputs = "u64 u64"},
    {"StatelessRandomGetKeyCounterAlg", OP_RANDOM_KEY, MAP, INDEX, .type = "Tseed",
     .outputs = "u64 u64 i32"},
    {"StatelessRandomGetAlg",           OP_RANDOM_KEY, FREE, .outputs = "i32"},

    {"BiasAdd",     OP_BIAS_ADD,      MAP, NUMBER, .format = "data_format"},
    {"BiasAddV1",   OP_BIAS_ADD,      MAP, NUMBER},
    {"BiasAddGrad", OP_BIAS_ADD_GRAD, MAP, NUMBER, .format = "data_format"},
    {"Softmax",     OP_SOFTMAX,       MAP, FLOAT},
    {"LogSoftmax",  OP_LOG_SOFTMAX,   MAP, FLOAT},
    {"SoftmaxCrossEntropyWithLogits",       OP_CROSS_ENTROPY,        MAP, FLOAT, .outputs = "T T"},
    {"SparseSoftmaxCrossEntropyWithLogits", OP_SPARSE_CROSS_ENTROPY, MAP, FLOAT, .outputs = "T T"},

    APPLY("GradientDescent",          1, FLOAT,      "rule=descent"),
    APPLY("Momentum",                 2, FLOAT,      "rule=momentum use_nesterov"),
    RESOURCE_APPLY("KerasMomentum",   2, FLOAT,      "rule=keras_momentum use_nesterov"),
    APPLY("Adam",                     3, FLOAT,      "rule=adam use_nesterov"),
    RESOURCE_APPLY("AdamWithAmsgrad", 4, FLOAT,      "rule=amsgrad"),
    APPLY("AdaMax",                   3, F16 | WIDE, "rule=adamax"),
    APPLY("Adadelta",                 3, FLOAT,      "rule=adadelta"),
    APPLY("Adagrad",                  2, FLOAT,      "rule=adagrad update_slots"),
    APPLY("AdagradV2",                2, FLOAT,      "rule=adagrad_epsilon update_slots"),
    APPLY("AdagradDA",                3, WIDE,       "rule=adagrad_dual"),
    APPLY("RMSProp",                  3, FLOAT,      "rule=rms_prop"),
    APPLY("CenteredRMSProp",          4, FLOAT,      "rule=centered_rms_prop"),
    APPLY("Ftrl",                     3, FLOAT,      "rule=ftrl multiply_linear_by_lr"),
    APPLY("FtrlV2",                   3, FLOAT,      "rule=ftrl_shrinkage multiply_linear_by_lr"),
    APPLY("ProximalGradientDescent",  1, WIDE,       "rule=proximal_descent"),
    APPLY("ProximalAdagrad",          2, WIDE,       "rule=proximal_adagrad"),
    APPLY("AddSign",                  2, FLOAT,      "rule=add_sign"),
    APPLY("PowerSign",                2, FLOAT,      "rule=power_sign"),
};
/* clang-format on */

const tf_row *tf_find_row(const char *op, size_t length)
{
    for (int i = 0; length > 0 && i < BASE_COUNT(rows); i++) {
        const char *name = rows[i].name;
        if (name[0] == op[0] && strlen(name) == length && memcmp(name, op, length) == 0)
            return &rows[i];
    }
    return NULL;
}

const char *tf_op_name(int i)
{
    return i >= 0 && i < BASE_COUNT(rows) ? rows[i].name : NULL;
}

const char *sw_internal_import_row(int i, unsigned *dtypes)
{
    const char *name = tf_op_name(i);
    *dtypes = name ? (unsigned)rows[i].dtypes : 0;
    return name;
}
