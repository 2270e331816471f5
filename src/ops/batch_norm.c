/* Fused batch normalization and its gradient. Both compute channels-last, in the scale's dtype. */
#include "ops/formats.h"

#include <math.h>

enum { RESULT_Y, RESULT_MEAN, RESULT_VARIANCE, RESULT_USED_MEAN, RESULT_USED_VARIANCE };
enum { RESULT_DX, RESULT_DSCALE, RESULT_DOFFSET };

static const ir_node *images(ir_graph *g, const ir_node *n, const ir_node *x)
{
    if (x->shape.rank != 4 && x->shape.rank != 5)
        ir_reject(g, n, "the input must have rank 4 or 5, but has shape %s", ops_shape_text(g, x));
    return ops_cast(g, ops_to_channels_last(g, n, x), n->in[2]->dtype);
}

static ir_shape channels_of(const ir_node *x)
{
    return (ir_shape){1, {x->shape.dim[x->shape.rank - 1]}};
}

static const ir_node *per_channel(ir_graph *g, const ir_node *n, const ir_node *x, int input,
                                  const char *what)
{
    ir_shape shape = channels_of(x);

    if (!ops_ask_same_shape(&n->in[input]->shape, &shape))
        ir_reject(g, n, "%s must have shape %s, but has %s", what, ir_shape_text(g, &shape),
                  ops_shape_text(g, n->in[input]));
    return ops_reshape(g, n->in[input], &shape);
}

/* Of each channel. */
static const ir_node *total(ir_graph *g, const ir_node *x)
{
    unsigned axes = ops_every_axis(x) >> 1;

    return ops_drop_axes(g, ops_reduce(g, OP_ADD, x, axes), axes);
}

static const ir_node *population(ir_graph *g, const ir_node *x)
{
    return ops_size(g, x->dtype, ir_product(g, &x->shape, 0, x->shape.rank - 1));
}

static const ir_node *average(ir_graph *g, const ir_node *x)
{
    const ir_node *sum = total(g, x);

    return OPS_FORMULA(g, "sum count: sum * (1 / count)", sum, population(g, x));
}

static const ir_node *inverse_deviation(ir_graph *g, const ir_node *n, const ir_node *variance)
{
    const ir_node *epsilon = ops_scalar(g, variance->dtype, ir_float(n, "epsilon", 1e-4));

    return OPS_FORMULA(g, "variance epsilon: rsqrt(variance + epsilon)", variance, epsilon);
}

static double update_rate(const ir_node *n)
{
    return ir_float(n, "exponential_avg_factor", 1);
}

/* The running statistic that is that input, moved towards the batch's. */
static const ir_node *updated(ir_graph *g, const ir_node *n, int input, const ir_node *fresh)
{
    if (update_rate(n) == 1)
        return fresh;
    return OPS_FORMULA(g, "old fresh rate: (1 - rate) * old + rate * fresh", n->in[input], fresh,
                       ops_scalar(g, fresh->dtype, update_rate(n)));
}

const ir_node *ops_lower_batch_norm(ir_graph *g, const ir_node *n)
{
    const ir_node *x = images(g, n, n->in[0]), *mean = n->in[3], *variance = n->in[4];
    const ir_node *scale = per_channel(g, n, x, 1, "the scale");
    const ir_node *offset = per_channel(g, n, x, 2, "the offset");
    bool is_training = ir_int(n, "is_training", 1);
    int64_t result = ir_int(n, "result", 0);

    ops_need_rank(g, n, mean, 1, "the mean");
    ops_need_rank(g, n, variance, 1, "the variance");
    if (!is_training || update_rate(n) != 1) {
        mean = per_channel(g, n, x, 3, "the mean");
        variance = per_channel(g, n, x, 4, "the variance");
    }
    if (result > RESULT_USED_VARIANCE)
        return ops_scalar(g, n->dtype, 0);
    if (result != RESULT_Y && ops_ask_empty(g, &x->shape))
        return ops_filled(g, n->dtype, result <= RESULT_VARIANCE ? NAN : 0, &scale->shape);

    mean = is_training ? average(g, x) : mean;
    x = ops_binary(g, OP_SUB, x, mean);
    variance = is_training ? average(g, ops_binary(g, OP_MUL, x, x)) : variance;
    if (result == RESULT_Y) {
        x = OPS_FORMULA(g, "x inverse scale offset: x * (inverse * scale) + offset", x,
                        inverse_deviation(g, n, variance), scale, offset);
        return ops_from_channels_last(g, n, ops_cast(g, x, n->dtype));
    }
    if (is_training && result == RESULT_MEAN)
        return updated(g, n, 3, mean);
    if (is_training && result == RESULT_VARIANCE)
        return updated(g, n, 4,
                       OPS_FORMULA(g, "v n: v * (n / max(n - 1, 1))", variance, population(g, x)));
    return result == RESULT_MEAN || result == RESULT_USED_MEAN ? mean : variance;
}

const ir_node *ops_lower_batch_norm_grad(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 5);
    ops_need_same_shape(g, n, n->in[0], n->in[1]);

    const ir_node *dy = images(g, n, n->in[0]), *x = images(g, n, n->in[1]);
    const ir_node *scale = per_channel(g, n, x, 2, "the scale");
    const ir_node *mean = per_channel(g, n, x, 3, "the mean");
    const ir_node *inverse = inverse_deviation(g, n, per_channel(g, n, x, 4, "the variance"));
    int64_t result = ir_int(n, "result", 0);

    if (result > RESULT_DOFFSET)
        return ops_filled(g, n->dtype, 0, &(ir_shape){1, {ir_size(g, 0)}});
    if (result != RESULT_DX && ops_ask_empty(g, &x->shape))
        return ops_filled(g, n->dtype, 0, &scale->shape);
    if (result == RESULT_DOFFSET)
        return total(g, dy);

    x = ops_binary(g, OP_SUB, x, mean);
    const ir_node *products = ops_binary(g, OP_MUL, dy, x);
    if (result == RESULT_DSCALE)
        return ops_binary(g, OP_MUL, total(g, products), inverse);
    if (ir_int(n, "is_training", 1)) {
        const ir_node *drift = average(g, dy);
        dy =
            OPS_FORMULA(g, "dy drift x inverse slope: dy - drift - x * (inverse * inverse * slope)",
                        dy, drift, x, inverse, average(g, products));
    }
    dy = OPS_FORMULA(g, "dy scale inverse: dy * (scale * inverse)", dy, scale, inverse);
    return ops_from_channels_last(g, n, ops_cast(g, dy, n->dtype));
}
