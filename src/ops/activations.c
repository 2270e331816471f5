/* Activations and their gradients. The formulas keep TensorFlow's order of operations, which
 * decides what becomes of NaN and infinities, and how 16-bit floats round. */
#include "ops/lower.h"

#include <math.h>

static const double selu_scale = 1.0507009873554805, selu_scale_alpha = 1.7580993408473768;

static const ir_node *leak(ir_graph *g, const ir_node *n)
{
    return ops_scalar(g, n->dtype, ir_float(n, "alpha", 0.2F));
}

const ir_node *ops_lower_relu(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: max(x, 0)", n->in);
}

const ir_node *ops_lower_relu6(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: min(max(x, 0), 6)", n->in);
}

const ir_node *ops_lower_leaky_relu(ir_graph *g, const ir_node *n)
{
    return OPS_FORMULA(g, "x alpha: x > 0 ? x : x * alpha", n->in[0], leak(g, n));
}

const ir_node *ops_lower_elu(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: x < 0 ? exp(x) - 1 : x", n->in);
}

const ir_node *ops_lower_selu(ir_graph *g, const ir_node *n)
{
    const ir_node *scale = ops_scalar(g, n->dtype, selu_scale);
    const ir_node *both = ops_scalar(g, n->dtype, selu_scale_alpha);
    return OPS_FORMULA(g, "x scale both: x < 0 ? both * (exp(x) - 1) : scale * x", n->in[0], scale,
                       both);
}

const ir_node *ops_lower_softplus(ir_graph *g, const ir_node *n)
{
    /* Beyond this edge x, or on the other side exp(x), is the result but for rounding. */
    int digits = n->dtype == IR_F64 ? 52 : n->dtype == IR_F32 ? 23 : n->dtype == IR_F16 ? 10 : 7;
    const ir_node *edge = ops_scalar(g, n->dtype, digits * M_LN2 - 2);
    return OPS_FORMULA(g, "x edge: e = exp(x); x > edge ? x : x < -edge ? e : log1p(e)", n->in[0],
                       edge);
}

const ir_node *ops_lower_softsign(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: x / (abs(x) + 1)", n->in);
}

const ir_node *ops_lower_swish(ir_graph *g, const ir_node *n)
{
    return ops_formula(g, "x: x * sigmoid(x)", n->in);
}

const ir_node *ops_lower_gelu(ir_graph *g, const ir_node *n)
{
    const char *formula =
        ir_int(n, "approximate", 0)
            ? "x: 0.5 * x * (1 + tanh(0.797884560802865 * (x + 0.044715 * (x * x * x))))"
            : "x: 0.5 * x * erfc(x * -0.707106781186548)";
    const ir_node *x = ops_cast(g, n->in[0], ir_accumulator(n->dtype));
    return ops_cast(g, ops_formula(g, formula, &x), n->dtype);
}

/* Takes the node's two inputs, which must have one shape, and then two further operands or NULL. */
static const ir_node *gradient(ir_graph *g, const ir_node *n, const char *formula,
                               const ir_node *third, const ir_node *fourth)
{
    ops_need_same_shape(g, n, n->in[0], n->in[1]);
    return OPS_FORMULA(g, formula, n->in[0], n->in[1], third, fourth);
}

const ir_node *ops_lower_relu_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy x: dy * cast(x > 0)", NULL, NULL);
}

const ir_node *ops_lower_relu6_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy x: dy * cast(x > 0 & x < 6)", NULL, NULL);
}

const ir_node *ops_lower_leaky_relu_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy x alpha: x > 0 ? dy : dy * alpha", leak(g, n), NULL);
}

const ir_node *ops_lower_elu_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy y: y < 0 ? (y + 1) * dy : dy", NULL, NULL);
}

const ir_node *ops_lower_selu_grad(ir_graph *g, const ir_node *n)
{
    const ir_node *scale = ops_scalar(g, n->dtype, selu_scale);
    const ir_node *both = ops_scalar(g, n->dtype, selu_scale_alpha);
    return gradient(g, n, "dy y scale both: y >= 0 ? dy * scale : dy * (y + both)", scale, both);
}

const ir_node *ops_lower_softplus_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy x: dy / (exp(-x) + 1)", NULL, NULL);
}

const ir_node *ops_lower_softsign_grad(ir_graph *g, const ir_node *n)
{
    return gradient(g, n, "dy x: d = abs(x) + 1; dy / (d * d)", NULL, NULL);
}

/* TensorFlow asks of these only that both inputs have as many elements. */
static const ir_node *gradient_from_result(ir_graph *g, const ir_node *n, const char *formula)
{
    const ir_node *y = n->in[0], *dy = n->in[1];
    bool looks_same = y->shape.rank == dy->shape.rank;
    for (int i = 0; looks_same && i < y->shape.rank; i++)
        looks_same = y->shape.dim[i]->hint == dy->shape.dim[i]->hint;
    if (looks_same) {
        ops_need_same_shape(g, n, y, dy);
    } else {
        const sym *count = ir_count(g, y);
        if (!sym_ask_eq(count, ir_count(g, dy)))
            ir_reject(g, n, "shapes %s and %s must have the same number of elements",
                      ops_shape_text(g, y), ops_shape_text(g, dy));
        dy = ops_reshape(g, dy, &y->shape);
    }
    return OPS_FORMULA(g, formula, y, dy);
}

const ir_node *ops_lower_tanh_grad(ir_graph *g, const ir_node *n)
{
    return gradient_from_result(g, n, "y dy: dy * (1 - y * y)");
}

const ir_node *ops_lower_sigmoid_grad(ir_graph *g, const ir_node *n)
{
    return gradient_from_result(g, n, "y dy: dy * (y * (1 - y))");
}

const ir_node *ops_lower_sqrt_grad(ir_graph *g, const ir_node *n)
{
    return gradient_from_result(g, n, "y dy: dy == 0 ? 0 : 0.5 * dy / y");
}

const ir_node *ops_lower_rsqrt_grad(ir_graph *g, const ir_node *n)
{
    return gradient_from_result(g, n, "y dy: dy == 0 ? 0 : -0.5 * (y * y) * (dy * y)");
}

const ir_node *ops_lower_reciprocal_grad(ir_graph *g, const ir_node *n)
{
    return gradient_from_result(g, n, "y dy: dy == 0 ? 0 : -(dy * (y * y))");
}
