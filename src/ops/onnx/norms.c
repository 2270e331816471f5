/* ONNX's normalizations. They compute in the accumulator's type, and take the variance from
 * centered values. */
#include "ops/onnx/common.h"

typedef struct {
    const ir_node *mean, *centered, *variance;
} moments;

static moments moments_of(ir_graph *g, const ir_node *x, unsigned axes, bool centers)
{
    moments m = {centers ? ops_average(g, x, axes) : NULL};

    m.centered = centers ? ops_binary(g, OP_SUB, x, m.mean) : x;
    m.variance = ops_average(g, ops_binary(g, OP_MUL, m.centered, m.centered), axes);
    return m;
}

static const ir_node *inverse_deviation(ir_graph *g, const ir_node *n, const ir_node *variance)
{
    return OPS_MIXED(g, "v epsilon: 1 / sqrt(v + epsilon)", {variance},
                     {.number = ir_float(n, "epsilon", 1e-5F)});
}

static unsigned axes_from(const ir_node *x, int first)
{
    return ops_every_axis(x) >> first << first;
}

const ir_node *ops_lower_layer_norm(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, ops_need_operand(g, n, 0));
    moments m =
        moments_of(g, x, axes_from(x, ops_axis_of(g, n, -1, x->shape.rank)), !ir_int(n, "rms", 0));
    const ir_node *factor = inverse_deviation(g, n, m.variance);
    int64_t result = ir_int(n, "result", 0);

    if (result)
        return ops_cast(g, result == 1 && m.mean ? m.mean : factor, n->dtype);

    const ir_node *y = ops_binary(g, OP_MUL, m.centered, factor);
    for (int i = 1; i < 3 && ops_operand(n, i); i++) {
        const ir_node *own = ops_cast(g, ops_operand(n, i), y->dtype);
        y = ops_binary(g, i == 1 ? OP_MUL : OP_ADD, y,
                       ops_fit(g, n, own, &y->shape, i == 1 ? "the scale" : "the bias"));
    }
    return ops_cast(g, y, n->dtype);
}

/* Input i, with an element for each channel of x, so that it broadcasts against x. */
static const ir_node *by_channel(ir_graph *g, const ir_node *n, int i, const ir_node *x)
{
    const ir_node *own = n->in[i];

    if (own->shape.rank < 1 || own->shape.rank >= x->shape.rank ||
        !sym_ask_eq(own->shape.dim[0], x->shape.dim[1]))
        ir_reject(g, n, "input %d has shape %s, which does not fit the channels of %s", i,
                  ops_shape_text(g, own), ops_shape_text(g, x));
    return ops_extend(g, ops_cast(g, own, x->dtype), x->shape.rank - 1);
}

const ir_node *ops_lower_channel_norm(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]), *given[5];
    int64_t result = ir_int(n, "result", 0);
    bool trains = ir_int(n, "training_mode", 0);

    if (result && !trains)
        ir_unsupported(g, n, "the engine lacks BatchNormalization's training before opset 14");
    x = x->shape.rank == 1 ? ops_insert_axis(g, x, 1) : x;
    ops_need_least_rank(g, n, x, 2, "the input");
    for (int i = 1; i < 5; i++)
        given[i] = by_channel(g, n, i, x);

    moments m = trains ? moments_of(g, x, ops_every_axis(x) & ~2U, true)
                       : (moments){given[3], ops_binary(g, OP_SUB, x, given[3]), given[4]};
    if (result) {
        int input = result == 1 ? 3 : 4;
        x = OPS_MIXED(g, "old new k: old * k + new * (1 - k)", {given[input]},
                      {result == 1 ? m.mean : m.variance},
                      {.number = ir_float(n, "momentum", 0.9F)});
        return ops_reshape(g, ops_cast(g, x, n->dtype), &n->in[input]->shape);
    }
    x = OPS_FORMULA(g, "x factor scale bias: x * (factor * scale) + bias", m.centered,
                    inverse_deviation(g, n, m.variance), given[1], given[2]);
    return ops_reshape(g, ops_cast(g, x, n->dtype), &n->in[0]->shape);
}

/* Without num_groups each channel is a group. Before opset 21 the scale and the bias were a
 * group's. */
const ir_node *ops_lower_group_norm(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]), *own[3];
    bool has_groups = ir_find_attr(n, "num_groups");

    ops_need_least_rank(g, n, x, 2, "the input");
    if (has_groups)
        x = ops_split_axis(g, n, x, 1, ir_size(g, ops_positive(g, n, "num_groups", 0)));
    for (int i = 1; i < 3; i++) {
        ops_need_rank(g, n, n->in[i], 1, i == 1 ? "the scale" : "the bias");
        if (has_groups && sym_ask_eq(n->in[i]->shape.dim[0], n->in[0]->shape.dim[1]))
            own[i] = ops_extend(g, ops_split_axis(g, n, ops_widen(g, n->in[i]), 0, x->shape.dim[1]),
                                x->shape.rank - 1);
        else
            own[i] = by_channel(g, n, i, x);
    }

    moments m = moments_of(g, x, axes_from(x, 2), true);
    x = OPS_FORMULA(g, "x factor scale bias: x * factor * scale + bias", m.centered,
                    inverse_deviation(g, n, m.variance), own[1], own[2]);
    return ops_reshape(g, ops_cast(g, x, n->dtype), &n->in[0]->shape);
}

const ir_node *ops_lower_standardize(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]);
    ir_attr named = ir_find_attr(n, "axes") ? *ir_need_attr(n, "axes", IR_ATTR_INTS)
                                            : IR_INTS("axes", 3, ((const int64_t[]){0, 2, 3}));
    unsigned axes = named.count ? 0 : ops_every_axis(x);

    for (int i = 0; i < named.count; i++)
        axes |= 1U << ops_need_axis(g, n, named.ints[i], x->shape.rank);

    moments m = moments_of(g, x, axes, true);
    x = OPS_MIXED(g, "x v epsilon: x / (sqrt(v) + epsilon)", {m.centered}, {m.variance},
                  {.number = ir_float(n, "epsilon", 1e-9F)});
    return ops_cast(g, x, n->dtype);
}

const ir_node *ops_lower_unit_norm(ir_graph *g, const ir_node *n)
{
    const ir_node *x = ops_widen(g, n->in[0]);
    unsigned axis = 1U << ops_axis_of(g, n, -1, x->shape.rank);
    const ir_node *norm = ops_p_norm(g, x, axis, ops_positive(g, n, "p", 2));

    return ops_cast(g, OPS_FORMULA(g, "x norm: norm == 0 ? 0 : x / norm", x, norm), n->dtype);
}

const ir_node *ops_lower_local_norm(ir_graph *g, const ir_node *n)
{
    int64_t size = ops_positive(g, n, "size", 0);

    ops_need_least_rank(g, n, n->in[0], 2, "the input");

    const ir_node *x = ops_image_in(g, ops_widen(g, n->in[0])), *zero = ops_scalar(g, x->dtype, 0);
    const sym *before = ir_size(g, (size - 1) / 2), *after = ir_size(g, size / 2);
    int last = x->shape.rank - 1;
    const ir_node *sum = ops_pad_axis(g, ops_binary(g, OP_MUL, x, x), last, before, after, zero);

    sum = ops_window(g, sum, last, ir_size(g, 0), x->shape.dim[last], 1, size, 1);
    sum = ops_reduce(g, OP_ADD, ops_move_axis(g, sum, last + 1, last), 1U << last);
    x = OPS_MIXED(g, "x sum bias alpha beta: x / pow(bias + alpha * sum, beta)", {x},
                  {ops_reshape(g, sum, &x->shape)}, {.number = ir_float(n, "bias", 1)},
                  {.number = ir_float(n, "alpha", 1e-4F) / (double)size},
                  {.number = ir_float(n, "beta", 0.75)});
    return ops_image_out(g, ops_cast(g, x, n->dtype));
}
