/* Which nodes on images are taken. TensorFlow keeps the others, and so raises its own errors. */
#include "import/tensorflow/table.h"

static bool is_text(const tf_attr *attr, const char *text)
{
    return attr && tf_is_text(attr, 0, text);
}

bool tf_is_channels_first(const tf_node *node)
{
    const tf_attr *format = tf_find_attr(node, "data_format");
    return is_text(format, "NCHW") || is_text(format, "NCDHW");
}

/* Whether a list with `each` entries for every axis has `usual` for the batch and the channels. */
static bool is_spatial(const tf_node *node, const char *name, int each, int64_t usual)
{
    const tf_attr *list = tf_find_attr(node, name);
    if (!list || list->count == 0)
        return true;
    if (list->kind != TF_ATTR_INT || list->count < 3 * each)
        return false;
    int channels = tf_is_channels_first(node) ? each : list->count - each;
    for (int i = 0; i < each; i++)
        if (list->ints[i] != usual || list->ints[channels + i] != usual)
            return false;
    return true;
}

const char *tf_refuse_image(const tf_node *node)
{
    static const char *const steps[] = {"ksize", "ksizes", "strides", "rates"};
    const tf_attr *format = tf_find_attr(node, "data_format");
    if (format && !tf_is_channels_first(node) && !is_text(format, "NHWC") &&
        !is_text(format, "NDHWC"))
        return "its format has the channels neither first nor last";
    for (int i = 0; i < BASE_COUNT(steps); i++)
        if (!is_spatial(node, steps[i], 1, 1))
            return "its window moves across the batch or the channels";
    return is_spatial(node, "explicit_paddings", 2, 0) ? NULL : "it pads the batch or the channels";
}
