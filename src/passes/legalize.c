/* Leaves only forms that kernels have:
 * - a reduce is over axis 1 of [outer, length, inner], in a type of 4 or 8 bytes, and not empty;
 * - a contract is of floats, with a k that is not 0, and each operand has strides; with
 *   `rounds`, b is a float32 that stands for its cast to a's type;
 * - what must lie dense in memory is not a view, other than a reshape;
 * - each part of a concat, and each output, is a node of its own that a kernel can write; or
 *   the part is a concat that nothing else reads, and lies in the outer one's buffer. */
#include "passes/fuse.h"
#include "passes/levels.h"
#include "passes/position.h"
#include "passes/precision/precision.h"
#include "passes/rewrite.h"
#include "passes/scatters.h"

/* A longer sum is cut into blocks: for threads, and so that float32 does not drift. The cuts depend
 * on shapes alone, and so do the result's bits. */
enum { ROW_BLOCK = 8192, LONGEST_ROW = 32768, COLUMN_BLOCK = 64, LONGEST_COLUMN = 128 };
enum { SHORTEST_USEFUL_ROW = 32, MOST_VIEWS = 6 };
enum { TINY_DEPTH = 12, TINY_PRODUCT = 512 /* Multiplications. */, MANY_MATRICES = 64 };

static const ir_node *identity(ir_graph *g, ops_id combine, ir_dtype dtype, const ir_shape *shape)
{
    ir_tensor scalar = {.dtype = dtype, .data = MEM_NEW(g->context->lasting, int64_t, 1)};

    ops_identity(combine, dtype, scalar.data);
    return ops_broadcast(g, ops_tensor(g, &scalar), shape);
}

static int64_t block_length(ir_graph *g, const ir_shape *shape)
{
    const sym *length = shape->dim[1];

    if (!sym_is(shape->dim[2], 1))
        return length->high <= LONGEST_COLUMN ? 0 : COLUMN_BLOCK;
    if (sym_is(shape->dim[0], 1))
        return length->high <= ROW_BLOCK ? 0 : ROW_BLOCK;
    return sym_ask_le(length, ir_size(g, LONGEST_ROW)) ? 0 : ROW_BLOCK;
}

static const ir_node *reduce_run(ir_graph *g, ops_id combine, const ir_node *x, int from, int to,
                                 bool is_whole)
{
    ir_shape result = x->shape, flat = {0};
    ir_dtype dtype = x->dtype;

    ir_shape_push(&flat, ir_product(g, &result, 0, from));
    ir_shape_push(&flat, ir_product(g, &result, from, to));
    ir_shape_push(&flat, ir_product(g, &result, to, result.rank));
    for (int i = from; i < to; i++)
        result.dim[i] = ir_size(g, 1);
    x = ops_reshape(g, x, &flat);

    int64_t block = is_whole ? 0 : block_length(g, &flat);
    if (block) {
        ir_attr attrs[] = {IR_STRING("combine", ops_table[combine].name), IR_INT("axes", 2),
                           IR_INT("block", block)};
        x = ops_emit(g, OP_REDUCE, 1, &x, 3, attrs);
        if (dtype == IR_F32 && combine == OP_ADD && x->shape.dim[1]->high > LONGEST_COLUMN)
            x = ops_cast(g, x, IR_F64);
    }
    return ops_reshape(g, ops_cast(g, ops_reduce(g, combine, x, 2), dtype), &result);
}

/* Where the innermost run of reduced axes that ends at `to` starts. A run that is too long for one
 * row stops at an axis, if it can: unlike a block, that keeps broadcasts cheap to index. */
static int start_of_run(ir_graph *g, const ir_shape *shape, unsigned axes, int to)
{
    bool is_row = sym_is(ir_product(g, shape, to, shape->rank), 1);
    int from = to - 1;

    for (; from > 0 && (axes >> (from - 1) & 1 || sym_is(shape->dim[from - 1], 1)); from--)
        if (is_row && !sym_is(shape->dim[from - 1], 1) &&
            ir_product(g, shape, from - 1, to)->high > ROW_BLOCK &&
            sym_typical(ir_product(g, shape, from, to)) >= SHORTEST_USEFUL_ROW)
            break;
    return from;
}

static const ir_node *reduce(ir_graph *g, ops_id combine, const ir_node *x, unsigned axes,
                             bool is_whole)
{
    ir_dtype dtype = x->dtype;
    ir_shape result = x->shape;
    bool is_empty = false;

    for (int i = 0; i < result.rank; i++)
        if (axes >> i & 1) {
            is_empty = is_empty || !sym_ask_le(ir_size(g, 1), result.dim[i]);
            result.dim[i] = ir_size(g, 1);
        }
    if (is_empty)
        return identity(g, combine, dtype, &result);
    if (ir_dtype_size(dtype) < 4)
        x = ops_cast(g, x, ir_is_float(dtype) ? IR_F32 : IR_I32);
    for (int to = result.rank; to > 0; to--)
        if (axes >> (to - 1) & 1 && !sym_is(x->shape.dim[to - 1], 1))
            x = reduce_run(g, combine, x, start_of_run(g, &x->shape, axes, to), to, is_whole);
    return ops_cast(g, x, dtype);
}

static const ir_node *dense(ir_graph *g, const ir_node *x)
{
    const ir_node *source = pass_below_reshapes(x);

    return ops_has(source, OP_VIEW) ? ops_reshape(g, ops_unary(g, OP_COPY, source), &x->shape) : x;
}

static const ir_node *own_copy(ir_graph *g, const ir_node *x)
{
    g->shares = false;
    x = ops_unary(g, OP_COPY, x);
    g->shares = true;
    return x;
}

/* The chain of views from `from` up to `view`, on a copy of `from`. */
static const ir_node *on_copy(ir_graph *g, const ir_node *view, const ir_node *from)
{
    if (view == from)
        return dense(g, view);

    const ir_node *in = on_copy(g, view->in[0], from);
    ir_node draft = *view;
    draft.in = &in;
    return ir_emit(g, &draft);
}

/* Copies as deep in the chain as will do, so that a matrix and its transpose share the copy. */
static const ir_node *with_strides(ir_graph *g, const ir_node *x, int which)
{
    const ir_node *base = pass_below_views(x), *deepest = x;
    kernel_operand operand;

    if (pass_find_operand(g, x, base, which, &operand))
        return x;
    for (const ir_node *n = x->in[0]; n != base; n = n->in[0])
        if (pass_find_operand(g, x, n, which, &operand))
            deepest = n;
    return on_copy(g, x, deepest);
}

static const ir_node *with_unit_axis(ir_graph *g, const ir_node *x, int axis)
{
    ir_shape shape = x->shape;

    ir_shape_push(&shape, NULL);
    for (int i = shape.rank - 1; i >= axis; i--)
        shape.dim[i] = i > axis ? shape.dim[i - 1] : ir_size(g, 1);
    return ops_reshape(g, x, &shape);
}

/* If x views the cast of a given float32: the same view of that. Otherwise NULL. */
static const ir_node *before_rounding(ir_graph *g, const ir_node *x)
{
    if (ops_is(x, OP_CAST)) {
        bool is_weight = ops_has(pass_below_views(x->in[0]), OP_GIVEN);
        return is_weight && x->in[0]->dtype == IR_F32 ? x->in[0] : NULL;
    }

    const ir_node *in = ops_has(x, OP_VIEW) ? before_rounding(g, x->in[0]) : NULL;
    ir_node draft = *x;
    draft.in = &in;
    return in ? ir_emit(g, &draft) : NULL;
}

/* A GEMM that rounds its weights as it packs them needs no narrow copy, and can keep them packed.
 */
static const ir_node *product(ir_graph *g, const ir_node *a, const ir_node *b)
{
    const ir_node *wide = precision_is_narrow(b->dtype) ? before_rounding(g, b) : NULL;
    kernel_operand operand;
    bool rounds = wide && pass_find_operand(g, wide, pass_below_views(wide), 1, &operand);
    const ir_node *in[2];

    in[0] = with_strides(g, a, 0);
    in[1] = rounds ? wide : with_strides(g, b, 1);
    return ops_emit(g, OP_CONTRACT, 2, in, rounds, &IR_INT("rounds", 1));
}

/* A GEMM takes longer to start on such a matrix than to multiply it. */
static bool are_many_and_tiny(ir_graph *g, const ir_node *a, const ir_node *b)
{
    int rank = a->shape.rank;
    const sym *depth = a->shape.dim[rank - 1];
    double results = (double)a->shape.dim[rank - 2]->high * (double)b->shape.dim[rank - 1]->high;

    return ir_dtype_size(a->dtype) >= 4 && depth->high <= TINY_DEPTH &&
           sym_is(depth, depth->high) && results * (double)depth->high <= TINY_PRODUCT &&
           ir_product(g, &b->shape, 0, rank - 2)->high >= MANY_MATRICES;
}

/* As elementwise work, which fuses with its neighbours. */
static const ir_node *written_out(ir_graph *g, const ir_node *a, const ir_node *b)
{
    int last = a->shape.rank - 1;
    const sym *one = ir_size(g, 1);
    const ir_node *sum = ops_scalar(g, a->dtype, 0);

    for (int64_t k = 0; k < a->shape.dim[last]->high; k++) {
        const ir_node *column = ops_slice(g, a, last, ir_size(g, k), one, 1);
        const ir_node *row = ops_slice(g, b, last - 1, ir_size(g, k), one, 1);
        sum = ops_binary(g, OP_ADD, sum, ops_binary(g, OP_MUL, column, row));
    }
    return sum;
}

static const ir_node *contract(ir_graph *g, const ir_node *a, const ir_node *b, const ir_node *old)
{
    int rank = old->shape.rank;

    if (sym_is(ir_count(g, old), 0) || !sym_ask_le(ir_size(g, 1), a->shape.dim[rank - 1]))
        return identity(g, OP_ADD, old->dtype, &old->shape);
    if (ir_is_float(a->dtype))
        return are_many_and_tiny(g, a, b) ? written_out(g, a, b) : product(g, a, b);
    a = with_unit_axis(g, a, rank);
    b = with_unit_axis(g, b, rank - 2);
    return ops_reshape(g, reduce(g, OP_ADD, ops_binary(g, OP_MUL, a, b), 1U << (rank - 1), false),
                       &old->shape);
}

static const ir_node *with_inputs(ir_graph *g, const ir_node *draft,
                                  const ir_node *(*change)(ir_graph *, const ir_node *))
{
    const ir_node **in = MEM_NEW(g->context->scratch, const ir_node *, draft->input_count);
    ir_node changed = *draft;

    for (int i = 0; i < draft->input_count; i++)
        in[i] = change(g, draft->in[i]);
    changed.in = in;
    return ir_emit(g, &changed);
}

/* By id. An output counts as a reader. */
static int *count_readers(const ir_graph *g)
{
    const bool *live = pass_live(g->context->scratch, g);
    int *readers = MEM_NEW(g->context->scratch, int, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++)
        for (int i = 0; live[id] && i < g->nodes.at[id]->input_count; i++)
            readers[g->nodes.at[id]->in[i]->id]++;
    for (int i = 0; i < g->outputs.count; i++)
        readers[g->outputs.at[i]->id]++;
    return readers;
}

static bool is_inner_concat(const ir_node *part, const int *readers)
{
    while (readers[part->id] == 1 && ops_is(part, OP_RESHAPE))
        part = part->in[0];
    return readers[part->id] == 1 && ops_is(part, OP_CONCAT);
}

static const ir_node *concat(ir_graph *g, const ir_node *draft, const ir_node *old,
                             const int *readers)
{
    const ir_node **in = MEM_NEW(g->context->scratch, const ir_node *, draft->input_count);
    ir_node changed = *draft;

    for (int i = 0; i < draft->input_count; i++)
        in[i] = is_inner_concat(old->in[i], readers) ? draft->in[i] : own_copy(g, draft->in[i]);
    changed.in = in;
    return ir_emit(g, &changed);
}

typedef struct {
    const int *readers;
    int *views; /* By old id: how many a kernel would look through to compute the node. */
} survey;

/* Each view can double the length of an address, so a long chain goes through memory. */
static const ir_node *shorten_chain(ir_graph *g, const ir_node *draft, const ir_node *old,
                                    const survey *s)
{
    int *views = &s->views[old->id];

    if (!ops_has(old, OP_MAP | OP_VIEW) || (ops_has(old, OP_MAP) && s->readers[old->id] > 1))
        return NULL;
    for (int i = 0; i < old->input_count; i++)
        *views = s->views[old->in[i]->id] > *views ? s->views[old->in[i]->id] : *views;
    if ((!ops_is(old, OP_TRANSPOSE) && !ops_is(old, OP_SLICE)) || ++*views <= MOST_VIEWS)
        return NULL;
    *views = 1;
    return with_inputs(g, draft, own_copy);
}

static const ir_node *legalize(ir_graph *g, const ir_node *draft, const ir_node *old, void *state)
{
    const survey *s = state;

    g->shares = true;
    switch (ops_id_of(old)) {
    case OP_REDUCE:
        return reduce(g, ops_combiner(old), draft->in[0], (unsigned)ir_int(old, "axes", 0),
                      ir_int(old, "whole", 0));
    case OP_CONTRACT: return contract(g, draft->in[0], draft->in[1], old);
    case OP_SCATTER: return with_inputs(g, pass_absorb_into_scatter(g, draft), dense);
    case OP_CONCAT: return concat(g, draft, old, s->readers);
    case OP_SCAN:
    case OP_TOP_K:
    case OP_NONZERO:
    case OP_PHILOX:
    case OP_FIRST_EQUAL:
    case OP_CHECK: return with_inputs(g, draft, dense);
    default: return shorten_chain(g, draft, old, s);
    }
}

const ir_graph *pass_legalize(const ir_graph *old, const pass_options *options)
{
    survey s = {count_readers(old), MEM_NEW(old->context->scratch, int, old->nodes.count)};
    ir_graph *g = pass_rewrite(old, legalize, &s);
    bool *is_output = MEM_NEW(g->context->scratch, bool, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++) {
        const ir_node *output = g->outputs.at[i], *source = pass_below_reshapes(output);
        g->origin = output->origin;
        if (ops_has(source, OP_GIVEN | OP_VIEW) || is_output[source->id])
            g->outputs.at[i] = own_copy(g, output);
        is_output[source->id] = true;
    }
    g->shares = false; /* Equal copies must stay apart. */
    return g;
}
