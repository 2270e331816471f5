/* Rewrites of views, concats and the ops that index. They shorten chains, and move broadcasts
 * towards their readers so that each value is computed on the smallest shape. */
#include "passes/ranges.h"
#include "passes/steps.h"

/* A chain of concats that each add a part would otherwise grow with the square of its length. */
enum { MOST_PARTS = 256 };
enum { LONG_PRODUCT = 256 };

typedef struct {
    int axis;
    const sym *start, *size;
    int64_t step;
} slice;

static int axis_of(const ir_node *n)
{
    return (int)ir_int(n, "axis", 0);
}

static const int64_t *perm_of(const ir_node *n)
{
    return ir_need_attr(n, "perm", IR_ATTR_INTS)->ints;
}

static slice slice_of(const ir_node *n)
{
    const sym *const *range = ir_need_attr(n, "range", IR_ATTR_SIZES)->sizes;

    return (slice){axis_of(n), range[0], range[1], ir_int(n, "step", 1)};
}

static const ir_node *cut(ir_graph *g, const ir_node *x, slice s)
{
    return ops_slice(g, x, s.axis, s.start, s.size, s.step);
}

/* Unlike ops_broadcast it asks nothing: x has the shape's rank, and is known to fit. */
static const ir_node *stretch(ir_graph *g, const ir_node *x, const ir_shape *shape)
{
    if (ir_same_shape(&x->shape, shape))
        return x;
    return ops_emit(g, OP_BROADCAST, 1, &x, 1, &IR_SIZES("shape", shape->rank, shape->dim));
}

/* n with other inputs. */
static const ir_node *with_inputs(ir_graph *g, const ir_node *n, const ir_node *const *in)
{
    return ops_emit(g, ops_id_of(n), n->input_count, in, n->attr_count, n->attrs);
}

/* A reshape, broadcast or reduce that keeps its shape keeps its elements. */
static const ir_node *same_shape(pass_simplifier *s, const ir_node *n)
{
    return ir_same_shape(&n->in[0]->shape, &n->shape) ? n->in[0] : NULL;
}

static const ir_node *reshape_of_reshape(pass_simplifier *s, const ir_node *n)
{
    return ops_reshape(s->g, n->in[0]->in[0], &n->shape);
}

static const ir_node *broadcast_of_broadcast(pass_simplifier *s, const ir_node *n)
{
    return stretch(s->g, n->in[0]->in[0], &n->shape);
}

static const ir_node *transpose_of_transpose(pass_simplifier *s, const ir_node *n)
{
    const int64_t *inner = perm_of(n->in[0]), *outer = perm_of(n);
    int64_t both[IR_MAX_RANK] = {0};

    for (int d = 0; d < n->shape.rank; d++)
        both[d] = inner[outer[d]];
    return ops_transpose(s->g, n->in[0]->in[0], both);
}

static const ir_node *transpose_of_ones(pass_simplifier *s, const ir_node *n)
{
    const int64_t *perm = perm_of(n);
    int64_t last = -1;

    for (int d = 0; d < n->shape.rank; d++) {
        if (sym_is(n->shape.dim[d], 1))
            continue;
        if (perm[d] < last)
            return NULL;
        last = perm[d];
    }
    return ops_reshape(s->g, n->in[0], &n->shape);
}

static const ir_node *transpose_of_broadcast(pass_simplifier *s, const ir_node *n)
{
    return stretch(s->g, ops_transpose(s->g, n->in[0]->in[0], perm_of(n)), &n->shape);
}

/* The axes of the broadcast form runs, which alternate between stretched and kept. The reshape
 * goes first if each run makes up whole axes of its result. */
static const ir_node *reshape_of_broadcast(pass_simplifier *s, const ir_node *n)
{
    const ir_node *x = n->in[0]->in[0];
    const ir_shape *wide = &n->in[0]->shape;
    const sym *one = ir_size(s->g, 1);
    ir_shape small = n->shape;
    int to = 0;

    if (ir_count(s->g, x) == one)
        return pass_spread(s->g, x, n);
    for (int from = 0; from < wide->rank;) {
        bool is_kept = x->shape.dim[from] == wide->dim[from];
        const sym *run = one, *made = one;

        if (!is_kept && x->shape.dim[from] != one)
            return NULL; /* Only a run knows whether this axis stretches. */
        for (; from < wide->rank && x->shape.dim[from] == (is_kept ? wide->dim[from] : one); from++)
            run = sym_mul(run, wide->dim[from]);
        for (; made != run && to < small.rank; to++) {
            made = sym_mul(made, small.dim[to]);
            small.dim[to] = is_kept ? small.dim[to] : one;
        }
        if (made != run || sym_is(run, 0))
            return NULL;
    }
    if (ir_product(s->g, &small, to, small.rank) != one)
        return NULL;
    return stretch(s->g, ops_reshape(s->g, x, &small), &n->shape);
}

static const ir_node *map_of_broadcasts(pass_simplifier *s, const ir_node *n)
{
    const sym *one = ir_size(s->g, 1);
    const ir_node *in[3];
    ir_shape small = n->shape;

    for (int i = 0; i < n->input_count; i++) {
        if (!ops_is(n->in[i], OP_BROADCAST))
            return NULL;
        in[i] = n->in[i]->in[0];
    }
    for (int d = 0; d < small.rank; d++) {
        bool all_one = true;
        for (int i = 0; i < n->input_count; i++)
            all_one = all_one && in[i]->shape.dim[d] == one;
        small.dim[d] = all_one ? one : small.dim[d];
    }
    if (ir_same_shape(&small, &n->shape))
        return NULL;
    for (int i = 0; i < n->input_count; i++)
        in[i] = stretch(s->g, in[i], &small);
    return stretch(s->g, with_inputs(s->g, n, in), &n->shape);
}

static const ir_node *whole_slice(pass_simplifier *s, const ir_node *n)
{
    slice own = slice_of(n);

    /* As many elements as the axis has, if they come in order, are all of them. */
    return own.step == 1 || sym_is(own.size, 1) ? same_shape(s, n) : NULL;
}

static const ir_node *slice_of_slice(pass_simplifier *s, const ir_node *n)
{
    slice inner = slice_of(n->in[0]), both = slice_of(n);

    if (inner.axis != both.axis || __builtin_mul_overflow(both.step, inner.step, &both.step))
        return NULL;
    both.start = sym_add(inner.start, sym_times(both.start, inner.step));
    return cut(s->g, n->in[0]->in[0], both);
}

static const ir_node *slice_of_broadcast(pass_simplifier *s, const ir_node *n)
{
    const ir_node *x = n->in[0]->in[0];
    slice own = slice_of(n);

    if (sym_is(x->shape.dim[own.axis], 1))
        return stretch(s->g, x, &n->shape);
    if (x->shape.dim[own.axis] == n->in[0]->shape.dim[own.axis])
        return stretch(s->g, cut(s->g, x, own), &n->shape);
    return NULL;
}

/* The one part that holds the whole slice, cut; or NULL. */
static const ir_node *slice_within_part(ir_graph *g, const ir_node *whole, slice own)
{
    const sym *zero = ir_size(g, 0), *reach = sym_times(sym_plus(own.size, -1), own.step);

    for (int i = 0; i < whole->input_count; i++) {
        const sym *length = whole->in[i]->shape.dim[own.axis], *last = sym_add(own.start, reach);

        if (sym_known_le(zero, own.step > 0 ? own.start : last) &&
            sym_known_le(sym_plus(own.step > 0 ? last : own.start, 1), length))
            return cut(g, whole->in[i], own);
        own.start = sym_sub(own.start, length);
    }
    return NULL;
}

/* NULL unless algebra tells where the ends of the slice lie among the parts. */
static const ir_node *slice_across_parts(ir_graph *g, const ir_node *whole, slice own)
{
    const sym *end = sym_add(own.start, own.size), *at = ir_size(g, 0);
    ir_nodes parts = {0};

    for (int i = 0; i < whole->input_count; i++) {
        const sym *begins = at, *ends = at = sym_add(at, whole->in[i]->shape.dim[own.axis]);

        if (sym_known_le(ends, own.start) || sym_known_le(end, begins))
            continue;

        const sym *from = sym_max(begins, own.start), *to = sym_min(ends, end);
        if ((from != begins && from != own.start) || (to != ends && to != end) ||
            !sym_known_le(from, to))
            return NULL;

        slice piece = {own.axis, sym_sub(from, begins), sym_sub(to, from), 1};
        const ir_node *part = cut(g, whole->in[i], piece);
        VEC_PUSH(g->context->scratch, &parts, part);
    }
    return parts.count ? ops_concat(g, parts.count, parts.at, own.axis) : NULL;
}

/* A pad is a concat of which at most one part is not a broadcast. */
static const ir_node *slice_beside_padding(ir_graph *g, const ir_node *whole, slice own)
{
    int others = 0;

    for (int i = 0; i < whole->input_count; i++)
        others += !ops_is(whole->in[i], OP_BROADCAST);
    if (others > 1)
        return NULL;

    const ir_node **parts = MEM_NEW(g->context->scratch, const ir_node *, whole->input_count);
    for (int i = 0; i < whole->input_count; i++)
        parts[i] = cut(g, whole->in[i], own);
    return with_inputs(g, whole, parts);
}

static const ir_node *slice_of_concat(pass_simplifier *s, const ir_node *n)
{
    slice own = slice_of(n);

    if (own.axis != axis_of(n->in[0]))
        return slice_beside_padding(s->g, n->in[0], own);

    const ir_node *within = slice_within_part(s->g, n->in[0], own);
    return within || own.step != 1 ? within : slice_across_parts(s->g, n->in[0], own);
}

/* The slice that two neighbours in a concat make together, or NULL. */
static const ir_node *joined(ir_graph *g, const ir_node *a, const ir_node *b, int axis)
{
    if (!ops_is(a, OP_SLICE) || !ops_is(b, OP_SLICE) || a->in[0] != b->in[0])
        return NULL;

    slice left = slice_of(a), right = slice_of(b);
    if (left.axis != axis || right.axis != axis || left.step != 1 || right.step != 1 ||
        sym_add(left.start, left.size) != right.start)
        return NULL;
    left.size = sym_add(left.size, right.size);
    return cut(g, a->in[0], left);
}

static void add_part(ir_graph *g, ir_nodes *parts, const ir_node *part, int axis)
{
    const ir_node *both = parts->count ? joined(g, parts->at[parts->count - 1], part, axis) : NULL;

    if (both)
        parts->at[parts->count - 1] = both;
    else if (!sym_is(part->shape.dim[axis], 0))
        VEC_PUSH(g->context->scratch, parts, part);
}

/* Flattens concats on the same axis that nothing else reads, drops empty parts and joins
 * neighbouring slices. */
static const ir_node *tidy_concat(pass_simplifier *s, const ir_node *n)
{
    int axis = axis_of(n);
    ir_nodes parts = {0};
    bool is_flattened = false;

    for (int i = 0; i < n->input_count; i++) {
        const ir_node *part = n->in[i];
        bool opens = ops_is(part, OP_CONCAT) && axis_of(part) == axis && !pass_is_shared(s, part) &&
                     parts.count + part->input_count + n->input_count - i <= MOST_PARTS;

        for (int k = 0; k < (opens ? part->input_count : 1); k++)
            add_part(s->g, &parts, opens ? part->in[k] : part, axis);
        is_flattened = is_flattened || opens;
    }
    if (!parts.count || (!is_flattened && parts.count == n->input_count && parts.count > 1))
        return NULL;
    return ops_concat(s->g, parts.count, parts.at, axis);
}

/* With one index for all, or with consecutive ones that exist, a gather is a slice. */
static const ir_node *gather_of_run(pass_simplifier *s, const ir_node *n)
{
    const ir_node *table = n->in[0], *indices = n->in[1];
    const sym *count = ir_count(s->g, indices), *start = ir_size(s->g, 0);
    const ir_tensor *index = sym_is(count, 1) ? pass_uniform(indices) : NULL;
    int axis = axis_of(n);

    if (index) {
        int64_t row = ir_load_integer(index->dtype, index->data, 0);
        if (row < 0 || row > INT32_MAX)
            return NULL;
        start = ir_size(s->g, row);
    } else if (!pass_is_run(s, indices)) {
        return NULL;
    }
    if (ir_int(n, "batch_dims", 0) || !sym_known_le(sym_add(start, count), table->shape.dim[axis]))
        return NULL;
    return ops_reshape(s->g, cut(s->g, table, (slice){axis, start, count, 1}), &n->shape);
}

/* Updates that name each row once, in order, need no indices. */
static const ir_node *scatter_to_all(pass_simplifier *s, const ir_node *n)
{
    const ir_node *target = n->in[0], *updates = n->in[2];

    if (!pass_is_run(s, n->in[1]) || !ir_same_shape(&target->shape, &updates->shape))
        return NULL;
    return ops_combiner(n) == OP_COPY ? updates
                                      : ops_binary(s->g, ops_combiner(n), target, updates);
}

static const ir_node *swap_last_axes(ir_graph *g, const ir_node *x)
{
    int last = x->shape.rank - 1;
    int64_t perm[IR_MAX_RANK] = {0};

    for (int d = 0; d <= last; d++)
        perm[d] = d < last - 1 ? d : 2 * last - 1 - d;
    return ops_transpose(g, x, perm);
}

/* An operand as [kept batch axes..., summed batch axes and k as one, its other axis]. */
static const ir_node *with_batch_in_k(ir_graph *g, const ir_node *x, int64_t summed, int k_axis)
{
    int rank = x->shape.rank, placed = 0;
    int64_t perm[IR_MAX_RANK] = {0};
    ir_shape shape = {0};

    for (int d = 0; d < rank - 2; d++) {
        if (!(summed >> d & 1)) {
            perm[placed++] = d;
            ir_shape_push(&shape, x->shape.dim[d]);
        }
    }
    for (int d = 0; d < rank - 2; d++)
        if (summed >> d & 1)
            perm[placed++] = d;
    perm[rank - 2] = k_axis;
    perm[rank - 1] = k_axis == rank - 1 ? rank - 2 : rank - 1;
    x = ops_transpose(g, x, perm);
    ir_shape_push(&shape, ir_product(g, &x->shape, shape.rank, rank - 1));
    ir_shape_push(&shape, x->shape.dim[rank - 1]);
    return ops_reshape(g, x, &shape);
}

/* A sum of products over their batch is one longer product. The gradient of a weight that a batch
 * shares has this form, and would otherwise store a copy of itself for each example. */
static const ir_node *sum_of_products(pass_simplifier *s, const ir_node *n)
{
    const ir_node *product = n->in[0];
    int64_t axes = ir_int(n, "axes", 0);
    int rank = n->shape.rank;

    if (ops_combiner(n) != OP_ADD || !axes || axes >> (rank - 2) || pass_is_shared(s, product))
        return NULL;

    /* Small products of a great length stay apart, for the threads to share. */
    double rows = sym_typical(n->shape.dim[rank - 2]),
           columns = sym_typical(n->shape.dim[rank - 1]);
    double length = sym_typical(product->in[0]->shape.dim[rank - 1]);
    if (length >= LONG_PRODUCT && 2 * rows * columns <= length * (rows + columns))
        return NULL;

    const ir_node *a = with_batch_in_k(s->g, product->in[0], axes, rank - 1);
    const ir_node *b = with_batch_in_k(s->g, product->in[1], axes, rank - 2);
    return ops_reshape(s->g, ops_contract(s->g, swap_last_axes(s->g, a), b), &n->shape);
}

/* Whether it is x' * y for a few rows, or for several such batches. */
static bool sums_few_rows(const pass_simplifier *s, const ir_node *product)
{
    const ir_node *a = product->in[0], *b = product->in[1];

    if (product->shape.rank != 2 || !ops_is(a, OP_TRANSPOSE) || pass_is_shared(s, product))
        return false;

    double rows = sym_typical(a->shape.dim[0]), columns = sym_typical(b->shape.dim[1]);
    return (ops_is(b, OP_CONCAT) && axis_of(b) == 0) ||
           4 * sym_typical(b->shape.dim[0]) * (rows + columns) <= rows * columns;
}

/* The steps of an unrolled RNN each add such a product to a weight's gradient. As one product they
 * pass over the gradient once. */
static const ir_node *add_of_products(pass_simplifier *s, const ir_node *n)
{
    const ir_node *p = n->in[0], *q = n->in[1];

    if (p->in[0]->dtype != q->in[0]->dtype || !sums_few_rows(s, p) || !sums_few_rows(s, q))
        return NULL;

    const ir_node *xs[] = {p->in[0]->in[0], q->in[0]->in[0]}, *ys[] = {p->in[1], q->in[1]};
    const ir_node *a = ops_transpose(s->g, ops_concat(s->g, 2, xs, 0), (const int64_t[]){1, 0});
    return ops_contract(s->g, a, ops_concat(s->g, 2, ys, 0));
}

/* Whether x is a plain tensor, in any order: no windows, and nothing that its batch shares. */
static bool is_own_matrices(const ir_node *x)
{
    while (ops_is(x, OP_TRANSPOSE) || ops_is(x, OP_RESHAPE) || ops_is(x, OP_SLICE))
        x = x->in[0];
    return !ops_has(x, OP_VIEW) && !ops_is(x, OP_CONST) && !ir_int(x, "stable", 0);
}

/* A product that is read down its columns is made that way round, from its swapped operands. Only a
 * batch of them: a lone b may be a weight, which stays packed only as b. */
static const ir_node *transpose_of_product(pass_simplifier *s, const ir_node *n)
{
    const ir_node *product = n->in[0];
    int last = n->shape.rank - 1;
    int64_t perm[IR_MAX_RANK] = {0};

    if (last < 2 || perm_of(n)[last] != last - 1 || pass_is_shared(s, product) ||
        sym_is(n->shape.dim[last], 1) || sym_is(product->shape.dim[last], 1))
        return NULL;
    for (int i = 0; i < 2; i++)
        if (!is_own_matrices(product->in[i]))
            return NULL;
    for (int d = 0; d <= last; d++)
        perm[d] = perm_of(n)[d] < last - 1 ? perm_of(n)[d] : 2 * last - 1 - perm_of(n)[d];

    const ir_node *a = swap_last_axes(s->g, product->in[1]);
    const ir_node *b = swap_last_axes(s->g, product->in[0]);
    return ops_transpose(s->g, ops_contract(s->g, a, b), perm);
}

/* Keras builds a causal mask from such sums. */
static const ir_node *scan_of_uniform(pass_simplifier *s, const ir_node *n)
{
    if (ops_combiner(n) != OP_ADD || !(PASS_INTEGER >> n->dtype & 1) || !pass_uniform(n->in[0]) ||
        ir_int(n, "reverse", 0))
        return NULL;

    const ir_node *count = ops_iota(s->g, n->dtype, &n->shape, axis_of(n));
    if (!ir_int(n, "exclusive", 0))
        count = ops_binary(s->g, OP_ADD, count, ops_integer(s->g, n->dtype, 1));
    return ops_binary(s->g, OP_MUL, count, n->in[0]);
}

/* clang-format off */
const pass_identity pass_pattern_rules[] = {
    {"reshape-same",        "reshape",              .build = same_shape},
    {"reshape-reshape",     "reshape(reshape)",     .build = reshape_of_reshape},
    {"reshape-broadcast",   "reshape(broadcast)",   .build = reshape_of_broadcast},
    {"broadcast-same",      "broadcast",            .build = same_shape},
    {"broadcast-broadcast", "broadcast(broadcast)", .build = broadcast_of_broadcast},
    {"transpose-transpose", "transpose(transpose)", .build = transpose_of_transpose},
    {"transpose-ones",      "transpose",            .build = transpose_of_ones},
    {"transpose-broadcast", "transpose(broadcast)", .build = transpose_of_broadcast},
    {"map-broadcasts",      "map",                  .build = map_of_broadcasts},
    {"slice-whole",         "slice",                .build = whole_slice},
    {"slice-slice",         "slice(slice)",         .build = slice_of_slice},
    {"slice-broadcast",     "slice(broadcast)",     .build = slice_of_broadcast},
    {"slice-concat",        "slice(concat)",        .build = slice_of_concat},
    {"concat-tidy",         "concat",               .build = tidy_concat},
    {"gather-run",          "gather",               .build = gather_of_run},
    {"reduce-ones",         "reduce",               .build = same_shape},
    {"scatter-all",         "scatter",              .build = scatter_to_all},
    {"sum-products",        "reduce(contract)",     .build = sum_of_products},
    {"add-products",        "add(contract, contract)", .build = add_of_products},
    {"transpose-product",   "transpose(contract)",  .build = transpose_of_product},
    {"scan-uniform",        "scan",                 .build = scan_of_uniform},
    {0},
};
/* clang-format on */

const ir_graph *pass_patterns(const ir_graph *g, const pass_options *options)
{
    return pass_simplify(g, pass_pattern_rules, options);
}
