/* Diagonals of matrices. A band of them is packed as [..., diagonals, length], from the uppermost
 * down, and a single one as [..., length]. */
#include "ops/lower.h"

#include <string.h>

typedef struct {
    int64_t lower, upper; /* Diagonal d holds the elements [i, i + d]. */
    const sym *rows, *columns;
    const sym *length; /* Of the longest. */
} band;

/* From input `which`, if the op has it. */
static band read_band(ir_graph *g, const ir_node *n, int which)
{
    if (n->input_count <= which)
        return (band){0};

    const ir_node *k = n->in[which];
    int64_t count = k->shape.rank > 1 ? 0 : sym_ask_value(ir_count(g, k));
    if (count < 1 || count > 2)
        ir_reject(g, n, "k must have one or two elements, but has shape %s", ops_shape_text(g, k));

    const sym *const *ends = ops_need_sizes(g, k).at;
    band b = {sym_ask_value(ends[0])};
    b.upper = sym_ask_value(ends[count - 1]);
    if (b.lower < INT32_MIN || b.upper > INT32_MAX)
        ir_reject(g, n, "k must fit in 32 bits");
    if (b.lower > b.upper)
        ir_reject(g, n, "the lower diagonal, %lld, is above the upper one, %lld",
                  (long long)b.lower, (long long)b.upper);
    return b;
}

static int64_t above(int64_t diagonal)
{
    return diagonal > 0 ? diagonal : 0;
}

/* Completes the band from the matrices x, and returns its packed shape. */
static ir_shape fit_band(ir_graph *g, const ir_node *n, band *b, const ir_node *x)
{
    ir_shape packed = x->shape;

    ops_need_least_rank(g, n, x, 2, "the input");
    packed.rank -= 2;
    b->rows = x->shape.dim[packed.rank];
    b->columns = x->shape.dim[packed.rank + 1];
    for (int i = 0; i < 2; i++) {
        int64_t d = i ? b->upper : b->lower;
        if (d &&
            !(sym_ask_le(ir_size(g, 1 - d), b->rows) && sym_ask_le(ir_size(g, 1 + d), b->columns)))
            ir_reject(g, n, "shape %s has no diagonal %lld", ops_shape_text(g, x), (long long)d);
    }
    b->length =
        sym_min(sym_plus(b->rows, -above(-b->upper)), sym_plus(b->columns, -above(b->lower)));
    if (b->lower < b->upper)
        ir_shape_push(&packed, ir_size(g, b->upper - b->lower + 1));
    ir_shape_push(&packed, b->length);
    return packed;
}

static const ir_node *padding_of(ir_graph *g, const ir_node *n, int which)
{
    if (n->input_count <= which)
        return ops_scalar(g, n->dtype, 0);
    if (!ops_ask_is(g, ir_count(g, n->in[which]), 1))
        ir_reject(g, n, "padding_value must be one number, but has shape %s",
                  ops_shape_text(g, n->in[which]));
    return ops_reshape(g, n->in[which], &(ir_shape){0});
}

static ir_dtype index_type(ir_graph *g, const band *b)
{
    return ops_position_type(g,
                             sym_mul(sym_add(b->rows, b->columns), sym_max(b->length, b->columns)));
}

static const ir_node *length_of(ir_graph *g, const band *b, const ir_node *d)
{
    const ir_node *rows = ops_size(g, d->dtype, b->rows);

    return OPS_FORMULA(g, "d rows columns: min(rows + min(d, 0), columns - max(d, 0))", d, rows,
                       ops_size(g, d->dtype, b->columns));
}

/* How much padding comes before each diagonal d in its packed row. */
static const ir_node *indent_of(ir_graph *g, const ir_node *n, const band *b, const ir_node *d)
{
    const char *align = ir_string(n, "align", "RIGHT_LEFT");
    const char *formula = !strcmp(align, "RIGHT_LEFT")    ? "d own all: d > 0 ? all - own : 0"
                          : !strcmp(align, "LEFT_RIGHT")  ? "d own all: d < 0 ? all - own : 0"
                          : !strcmp(align, "RIGHT_RIGHT") ? "d own all: all - own"
                                                          : "d: 0";
    const ir_node *own = length_of(g, b, d);

    return OPS_FORMULA(g, formula, d, own, ops_size(g, d->dtype, b->length));
}

/* Matrices with the band's elements from `packed`, and the others from `rest`, which broadcasts. */
static const ir_node *unpack(ir_graph *g, const ir_node *n, const band *b, const ir_node *packed,
                             const ir_node *rest)
{
    int first = packed->shape.rank - 1 - (b->lower < b->upper);
    ir_shape shape = packed->shape, matrix = {2, {b->rows, b->columns}};

    shape.rank = first;
    ir_shape_push(&shape, b->rows);
    ir_shape_push(&shape, b->columns);
    if (ops_ask_is(g, b->length, 0))
        return ops_broadcast(g, rest, &shape);

    ir_dtype dtype = index_type(g, b);
    const ir_node *i = ops_iota(g, dtype, &matrix, 0), *j = ops_iota(g, dtype, &matrix, 1);
    const ir_node *d = ops_binary(g, OP_SUB, j, i), *upper = ops_integer(g, dtype, b->upper), *at;
    if (b->lower == b->upper) { /* One element serves a whole column. */
        at = ops_iota(g, dtype, &(ir_shape){2, {ir_size(g, 1), b->columns}}, 1);
        at = OPS_FORMULA(g, "j upper: j - max(upper, 0)", at, upper);
    } else {
        const ir_node *indent = indent_of(g, n, b, d);
        at = OPS_FORMULA(g, "i j d upper indent length: (upper - d) * length + indent + min(i, j)",
                         i, j, d, upper, indent, ops_size(g, dtype, b->length));
    }
    packed = ops_gather(g, ops_merge_axes(g, packed, first, packed->shape.rank), at, first, 0);
    return OPS_FORMULA(g, "d upper own rest lower: d >= lower & d <= upper ? own : rest", d, upper,
                       packed, rest, ops_integer(g, dtype, b->lower));
}

/* The rows or columns that input `which` asks for, or NULL for as few as will do. */
static const sym *wanted_size(ir_graph *g, const ir_node *n, int which, const char *what)
{
    const sym *size = n->input_count > which ? ops_read_scalar(g, n, n->in[which], what) : NULL;

    return size && !ops_ask_is(g, size, -1) ? size : NULL;
}

const ir_node *ops_lower_matrix_diag(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 1);

    const ir_node *packed = n->in[0];
    band b = read_band(g, n, 1);
    int last = packed->shape.rank - 1;
    ops_need_least_rank(g, n, packed, 1 + (b.lower < b.upper), "the diagonal");
    if (b.lower < b.upper && !ops_ask_is(g, packed->shape.dim[last - 1], b.upper - b.lower + 1))
        ir_reject(g, n, "shape %s does not hold the diagonals from %lld to %lld",
                  ops_shape_text(g, packed), (long long)b.lower, (long long)b.upper);

    b.length = packed->shape.dim[last];
    b.rows = wanted_size(g, n, 2, "num_rows");
    b.columns = wanted_size(g, n, 3, "num_cols");

    const sym *rows = sym_plus(b.length, above(-b.upper));
    const sym *columns = sym_plus(b.length, above(b.lower));
    if (!b.rows && !b.columns)
        b.rows = b.columns = sym_max(rows, columns);
    b.rows = b.rows ? b.rows : rows;
    b.columns = b.columns ? b.columns : columns;
    if (!ops_ask_is(g, sym_min(sym_sub(b.rows, rows), sym_sub(b.columns, columns)), 0))
        ir_reject(g, n, "diagonals of length %lld do not fit a matrix of %lld by %lld",
                  ops_hint(b.length), ops_hint(b.rows), ops_hint(b.columns));
    return unpack(g, n, &b, packed, padding_of(g, n, 4));
}

const ir_node *ops_lower_set_diag(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 2);

    band b = read_band(g, n, 2);
    ir_shape packed = fit_band(g, n, &b, n->in[0]);
    if (!ops_ask_same_shape(&packed, &n->in[1]->shape))
        ir_reject(g, n, "the diagonal must have shape %s, not %s", ir_shape_text(g, &packed),
                  ops_shape_text(g, n->in[1]));
    return unpack(g, n, &b, n->in[1], n->in[0]);
}

static const ir_node *pack(ir_graph *g, const ir_node *n, const ir_node *x)
{
    band b = read_band(g, n, 1);
    ir_shape shape = fit_band(g, n, &b, x);
    ir_shape places = {2, {ir_size(g, b.upper - b.lower + 1), b.length}};
    const ir_node *padding = padding_of(g, n, 2);
    int first = x->shape.rank - 2;
    if (ops_ask_is(g, b.length, 0))
        return ops_broadcast(g, padding, &shape);

    ir_dtype dtype = index_type(g, &b);
    const ir_node *d = ops_integer(g, dtype, b.upper), *t = ops_iota(g, dtype, &places, 1);
    if (b.lower < b.upper) {
        d = ops_binary(g, OP_SUB, d, ops_iota(g, dtype, &places, 0));
        t = ops_binary(g, OP_SUB, t, indent_of(g, n, &b, d));
    }

    const ir_node *at = OPS_FORMULA(g, "t d columns: (t - min(d, 0)) * columns + t + max(d, 0)", t,
                                    d, ops_size(g, dtype, b.columns));
    x = ops_gather(g, ops_merge_axes(g, x, first, first + 2), at, first, 0);
    if (b.lower < b.upper)
        x = OPS_FORMULA(g, "t x padding length: t >= 0 & t < length ? x : padding", t, x, padding,
                        length_of(g, &b, d));
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_lower_matrix_diag_part(ir_graph *g, const ir_node *n)
{
    ops_need_inputs(g, n, 1);
    return pack(g, n, n->in[0]);
}

const ir_node *ops_lower_diag(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    const sym *count = ir_count(g, x);
    ir_shape shape = x->shape;

    ops_need_least_rank(g, n, x, 1, "the diagonal");
    for (int i = 0; i < x->shape.rank; i++)
        ir_shape_push(&shape, x->shape.dim[i]);
    x = ops_merge_axes(g, x, 0, x->shape.rank);
    x = unpack(g, n, &(band){0, 0, count, count, count}, x, ops_scalar(g, n->dtype, 0));
    return ops_reshape(g, x, &shape);
}

const ir_node *ops_lower_diag_part(ir_graph *g, const ir_node *n)
{
    const ir_node *x = n->in[0];
    ir_shape first = x->shape, second = {0};

    first.rank /= 2;
    for (int i = first.rank; i < x->shape.rank; i++)
        ir_shape_push(&second, x->shape.dim[i]);
    if (!ops_ask_same_shape(&first, &second))
        ir_reject(g, n, "the two halves of shape %s must be equal", ops_shape_text(g, x));

    const sym *count = ir_product(g, &first, 0, first.rank);
    return ops_reshape(g, pack(g, n, ops_reshape(g, x, &(ir_shape){2, {count, count}})), &first);
}
