/* Which convolutions are taken. The others have attributes that TensorFlow's kernels reject when
 * they are made. */
#include "import/tensorflow/table.h"

#include <string.h>

static bool has_text(const tf_node *node, const char *name, const char *text)
{
    const tf_attr *attr = tf_find_attr(node, name);
    return attr && tf_is_text(attr, 0, text);
}

/* NULL unless it is a list of integers that is not empty. */
static const tf_attr *list_of(const tf_node *node, const char *name)
{
    const tf_attr *attr = tf_find_attr(node, name);
    return attr && attr->kind == TF_ATTR_INT && attr->count ? attr : NULL;
}

/* Whether the list, which has `each` entries for an axis, is `plain` for the batch and the
 * channels, and nowhere below that. */
static bool is_spatial(const tf_attr *list, int each, int rank, int channels, int64_t plain)
{
    if (list && list->count != each * rank)
        return false;
    for (int i = 0; list && i < list->count; i++)
        if (list->ints[i] < plain || (list->ints[i] > plain && (i < each || i / each == channels)))
            return false;
    return true;
}

const char *tf_refuse_convolution(const tf_node *node)
{
    const tf_attr *strides = list_of(node, "strides"), *widths = list_of(node, "explicit_paddings");
    bool is_first = has_text(node, "data_format", "NCHW") ||
                    has_text(node, "data_format", "NCDHW") ||
                    has_text(node, "data_format", "CHANNELS_FIRST");

    if (!strides || strides->count < 4)
        return "it has too few strides";

    int rank = strides->count, channels = is_first ? 1 : rank - 1;
    if (!is_spatial(strides, 1, rank, channels, 1) ||
        !is_spatial(list_of(node, "dilations"), 1, rank, channels, 1) ||
        !is_spatial(widths, 2, rank, channels, 0) ||
        has_text(node, "padding", "EXPLICIT") != (widths != NULL))
        return "its strides, dilations or paddings are not those of a convolution";
    if (has_text(node, "data_format", "NCHW_VECT_C") ||
        (tf_find_attr(node, "filter_format") && !has_text(node, "filter_format", "HWIO")))
        return "its format is unknown";
    if (tf_int(node, "groups", 1) != 1)
        return "TensorFlow takes only one group there";
    if (strstr(node->op, "Depthwise") && strides->ints[1 + is_first] != strides->ints[2 + is_first])
        return "its two strides differ";
    return NULL;
}

const char *tf_refuse_fused_convolution(const tf_node *node)
{
    const char *reason = tf_refuse_convolution(node);
    return reason ? reason : tf_refuse_chain(node);
}
