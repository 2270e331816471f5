/* ONNX's matrix products, and the determinant. */
#include "ops/onnx/common.h"

const ir_node *ops_lower_product(ir_graph *g, const ir_node *n)
{
    return ops_multiply(g, n->in[0], n->in[1], false);
}

static const ir_node *scaled(ir_graph *g, const ir_node *x, double factor)
{
    if (factor == 1)
        return x;

    const ir_node *wide = ops_cast(g, x, ir_is_float(x->dtype) ? x->dtype : IR_F64);
    return ops_cast(g, OPS_MIXED(g, "x k: x * k", {wide}, {.number = factor}), x->dtype);
}

const ir_node *ops_lower_gemm(ir_graph *g, const ir_node *n)
{
    const ir_node *a = n->in[0], *b = ops_need_operand(g, n, 1), *c = ops_operand(n, 2);
    int last = a->shape.rank - 1;
    double beta = ir_float(n, "beta", 1);

    ops_need_rank(g, n, b, 2, "B");
    if (ir_int(n, "transA", 0) && last > 0)
        a = ops_move_axis(g, a, last, last - 1);

    const ir_node *y = ops_widen(g, ops_multiply(g, a, b, ir_int(n, "transB", 0)));
    y = scaled(g, y, ir_float(n, "alpha", 1));
    if (c && beta != 0)
        y = ops_binary(g, OP_ADD, y,
                       ops_fit(g, n, scaled(g, ops_widen(g, c), beta), &y->shape, "C"));
    return ops_cast(g, y, n->dtype);
}

/* Each selected matrix is read where it lies, once for each row that selects it. */
const ir_node *ops_lower_grouped_product(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0], *w = ops_need_operand(g, n, 1), *bias = ops_operand(n, 3);
    const ir_node *groups = ops_as_indices(g, ops_need_operand(g, n, 2));
    int inner = ir_int(n, "transB", 0) ? 3 : 2; /* Of [rows, selections, the matrix]. */

    ops_need_rank(g, n, w, 3, "the weights");
    ops_need_rank(g, n, groups, 2, "group_indices");
    ops_need_shape(g, n, x, &(ir_shape){2, {groups->shape.dim[0], w->shape.dim[inner - 1]}},
                   "the input");
    if (bias)
        ops_need_shape(g, n, bias, &(ir_shape){2, {w->shape.dim[0], w->shape.dim[4 - inner]}},
                       "the bias");
    x = ops_insert_axis(g, ops_insert_axis(g, ops_widen(g, x), 1), 5 - inner);
    w = ops_widen(g, ops_checked_gather(g, n, w, groups, 0, 0));
    x = ops_drop_axes(g, ops_reduce(g, OP_ADD, ops_binary(g, OP_MUL, x, w), 1U << inner),
                      1U << inner);
    if (bias)
        x = ops_binary(g, OP_ADD, x, ops_widen(g, ops_checked_gather(g, n, bias, groups, 0, 0)));
    return ops_cast(g, x, n->dtype);
}

/* Gaussian elimination with row pivoting, of all matrices at once and a column at a time. */
const ir_node *ops_lower_determinant(ir_graph *g, const ir_node *n)
{
    enum { LARGEST = 128 };
    const ir_node *x = ops_widen(g, n->in[0]);
    int rows = x->shape.rank - 2, columns = rows + 1;

    if (rows < 0 || !sym_ask_eq(x->shape.dim[rows], x->shape.dim[columns]))
        ir_reject(g, n, "it needs square matrices, but has shape %s", ops_shape_text(g, x));

    int64_t size = sym_ask_value(x->shape.dim[rows]);
    if (size > LARGEST)
        ir_unsupported(g, n, "the engine lacks Det of more than %d rows", LARGEST);

    ir_shape batch = x->shape;
    batch.rank = rows;

    const ir_node *product = ops_filled(g, x->dtype, 1, &batch);
    const sym *one = ir_size(g, 1);
    for (; size > 0; size--) {
        const sym *rest = ir_size(g, size - 1);
        const ir_node *best = ops_top_k(g, ops_unary(g, OP_ABS, ops_at(g, x, columns, 0)), one);
        const ir_node *row = ops_positions(g, IR_I32, ir_size(g, size), 0);
        x = ops_gather(g, x, OPS_FORMULA(g, "i best: i == 0 ? best : i == best ? 0 : i", row, best),
                       rows, rows);

        const ir_node *top = ops_slice(g, x, rows, ir_size(g, 0), one, 1);
        const ir_node *pivot = ops_slice(g, top, columns, ir_size(g, 0), one, 1);
        const ir_node *swaps = ops_reshape(g, OPS_FORMULA(g, "best: best != 0", best), &batch);
        product = OPS_FORMULA(g, "product pivot swaps: product * (swaps ? -pivot : pivot)", product,
                              ops_reshape(g, pivot, &batch), swaps);
        x = ops_slice(g, x, rows, one, rest, 1);
        x = OPS_FORMULA(g, "x first top pivot: x - (pivot == 0 ? 0 : first / pivot) * top", x,
                        ops_slice(g, x, columns, ir_size(g, 0), one, 1), top, pivot);
        x = ops_slice(g, x, columns, one, rest, 1);
    }
    return ops_cast(g, product, n->dtype);
}
