/* Between red, green and blue, and hue, saturation and value. */
#include "ops/lower.h"

enum { CHANNELS = 3 };

/* The formula leaves the new channels under the names of the old. */
static const ir_node *convert(ir_graph *g, const ir_node *n, const char *formula)
{
    const ir_node *x = n->in[0], *from[CHANNELS], *to[CHANNELS];
    int last = x->shape.rank - 1;

    /* TensorFlow's own error is of a kind that the engine lacks. */
    if (last < 0 || !ops_ask_is(g, x->shape.dim[last], CHANNELS))
        ir_unsupported(g, n, "the last axis of shape %s must have 3 channels",
                       ops_shape_text(g, x));
    for (int i = 0; i < CHANNELS; i++) {
        const sym *channel = ir_size(g, i);
        from[i] = ops_slice(g, x, last, channel, ir_size(g, 1), 1);
    }
    for (int i = 0; i < CHANNELS; i++)
        to[i] = ops_formula_operand(g, formula, from, i);
    return ops_concat(g, CHANNELS, to, last);
}

/* As in TensorFlow, a NaN hides the channels before it, and the next one hides the NaN. */
const ir_node *ops_lower_rgb_to_hsv(ir_graph *g, const ir_node *n)
{
    return convert(g, n,
                   "r g b: v = g < r ? r : g; v = b < v ? v : b;"
                   "least = r < g ? r : g; range = v - (least < b ? least : b);"
                   "k = 1 / range * (1 / 6);"
                   "h = r == v ? k * (g - b) : g == v ? k * (b - r) + 2 / 6 : k * (r - g) + 4 / 6;"
                   "r = range > 0 ? (h < 0 ? h + 1 : h) : 0; g = v > 0 ? range / v : 0; b = v");
}

const ir_node *ops_lower_hsv_to_rgb(ir_graph *g, const ir_node *n)
{
    return convert(g, n,
                   "h s v: turn = h * 6; gray = 1 - s;"
                   "r = (gray + s * min(max(abs(turn - 3) - 1, 0), 1)) * v;"
                   "g = (gray + s * min(max(2 - abs(turn - 2), 0), 1)) * v;"
                   "v = (gray + s * min(max(2 - abs(turn - 4), 0), 1)) * v; h = r; s = g");
}
