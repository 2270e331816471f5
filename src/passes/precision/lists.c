/* The white and black lists, by TensorFlow's and ONNX's op types. Every other op is gray. */
#include "passes/precision/precision.h"

#include <stdlib.h>
#include <string.h>

/* Both are sorted. */
static const char *const white[] = {
    "BasicLSTMCell",
    "BasicLSTMCellInputGrad",
    "BasicLSTMCellWeightGrad",
    "BatchMatMul",
    "BatchMatMulV2",
    "BatchMatMulV3",
    "BlockLSTM",
    "BlockLSTMGrad",
    "BlockLSTMGradV2",
    "BlockLSTMV2",
    "Conv",
    "Conv2D",
    "Conv2DBackpropFilter",
    "Conv2DBackpropInput",
    "Conv3D",
    "Conv3DBackpropFilterV2",
    "Conv3DBackpropInputV2",
    "ConvTranspose",
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropFilter",
    "DepthwiseConv2dNativeBackpropInput",
    "Einsum",
    "GRUBlockCell",
    "GRUBlockCellGrad",
    "Gemm",
    "LSTMBlockCell",
    "MatMul",
};

static const char *const black[] = {
    "CumProd",
    "CumSum",
    "Cumprod",
    "Cumsum",
    "EuclideanNorm",
    "Exp",
    "Expm1",
    "L2Loss",
    "Log",
    "Log1p",
    "LogSoftmax",
    "Mean",
    "Pow",
    "Prod",
    "ReduceMean",
    "ReduceProd",
    "ReduceSum",
    "SegmentMean",
    "SegmentProd",
    "SegmentSum",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Softplus",
    "SparseSoftmaxCrossEntropyWithLogits",
    "Sum",
    "UnsortedSegmentProd",
    "UnsortedSegmentSum",
    "Xlog1py",
    "Xlogy",
};

typedef struct {
    int list; /* -1 for a malformed word. */
    bool adds;
    const char *op, *end;
} move;

static move read_move(const char *word)
{
    static const char *const names[] = {
        [PRECISION_WHITE] = "white", [PRECISION_GRAY] = "gray", [PRECISION_BLACK] = "black"};
    size_t length = strcspn(word, "+-,");
    move m = {-1, word[length] == '+', word + length + 1, word + strcspn(word, ",")};

    for (int i = 0; m.op < m.end && i < BASE_COUNT(names); i++)
        if (strlen(names[i]) == length && !memcmp(names[i], word, length))
            m.list = i;
    return m;
}

const char *precision_bad_move(const char *mixlist)
{
    for (const char *word = mixlist; *word; word += *word == ',') {
        move m = read_move(word);
        if (m.list < 0)
            return word;
        word = m.end;
    }
    return NULL;
}

static int compare_names(const void *name, const void *entry)
{
    return strcmp(name, *(const char *const *)entry);
}

static precision_list default_list(const char *op)
{
    if (bsearch(op, white, BASE_COUNT(white), sizeof *white, compare_names))
        return PRECISION_WHITE;
    return bsearch(op, black, BASE_COUNT(black), sizeof *black, compare_names) ? PRECISION_BLACK
                                                                               : PRECISION_GRAY;
}

precision_list precision_list_of(const pass_options *options, ir_origin origin)
{
    if (origin.marks & (IR_KEEP_DTYPE | IR_OPTIMIZER))
        return PRECISION_KEPT;
    if (!origin.op)
        return PRECISION_GRAY;

    precision_list list = default_list(origin.op);
    size_t length = strlen(origin.op);
    for (const char *word = options->mixlist; word && *word; word += *word == ',') {
        move m = read_move(word);
        if (m.op + length == m.end && !memcmp(m.op, origin.op, length)) {
            if (m.adds)
                return (precision_list)m.list;
            list = m.list == (int)list ? PRECISION_GRAY : list;
        }
        word = m.end;
    }
    return list;
}
