#include "passes/scatters.h"

#include "ops/lower.h"
#include "passes/position.h"
#include "passes/simplify.h"

#include <math.h>

enum { SHORTEST_PART = 4 }; /* Vectors run along a part. */

/* Updates that are rows of a table, or else zeros, perhaps times a factor for each equal part. */
typedef struct {
    const ir_node *gather, *mask, *factors;
} message;

/* If x is whole rows of a table that is in memory anyway, or is no larger: the gather. */
static const ir_node *gathered_rows(ir_graph *g, const ir_node *x, const ir_shape *updates)
{
    const ir_node *gather = pass_below_reshapes(x);

    if (!ops_is(gather, OP_GATHER) || ir_int(gather, "axis", 0) != 0 ||
        ir_count(g, gather->in[1]) != updates->dim[0] || sym_is(updates->dim[1], 1))
        return NULL;

    const ir_node *table = gather->in[0];
    bool is_free = !ops_has(pass_below_reshapes(table), OP_MAP | OP_VIEW) &&
                   !ops_is(pass_below_reshapes(table), OP_GATHER);
    bool is_small = sym_typical(ir_count(g, table)) <= sym_typical(ir_count(g, gather));
    bool fits = ir_product(g, &table->shape, 1, table->shape.rank) == updates->dim[1];
    return fits && (is_free || is_small) ? gather : NULL;
}

/* If x repeats one value over each equal part of a row: those values, as [rows, parts]. */
static const ir_node *one_for_each_part(ir_graph *g, const ir_node *x, const sym *rows)
{
    x = pass_below_reshapes(x);
    if (!ops_is(x, OP_BROADCAST))
        return NULL;

    const ir_shape *few = &x->in[0]->shape;
    int kept = 0;
    while (kept < few->rank && few->dim[kept] == x->shape.dim[kept])
        kept++;
    if (!sym_is(ir_product(g, few, kept, few->rank), 1) ||
        sym_typical(ir_product(g, &x->shape, kept, few->rank)) < SHORTEST_PART)
        return NULL;
    for (int axis = 0; axis <= kept; axis++)
        if (ir_product(g, few, 0, axis) == rows)
            return ops_reshape(g, x->in[0], &(ir_shape){2, {rows, ir_product(g, few, axis, kept)}});
    return NULL;
}

static bool is_zero(const ir_node *x)
{
    const ir_tensor *value = pass_uniform(x);
    double number = value ? ir_load_float(value->dtype, value->data, 0) : 1;

    return number == 0 && !signbit(number);
}

/* A segment sum's gradient masks the rows whose id is negative. */
static message masked_rows(ir_graph *g, const ir_node *x, const ir_shape *updates)
{
    x = pass_below_reshapes(x);
    if (!ops_is(x, OP_SELECT) || !is_zero(x->in[2]))
        return (message){gathered_rows(g, x, updates)};

    const ir_node *mask = one_for_each_part(g, x->in[0], updates->dim[0]);
    if (!mask || !sym_is(mask->shape.dim[1], 1))
        return (message){0};
    return (message){gathered_rows(g, x->in[1], updates), mask};
}

static message find_message(ir_graph *g, const ir_node *scatter)
{
    const ir_node *x = pass_below_reshapes(scatter->in[2]);
    const ir_shape *updates = &scatter->in[2]->shape;

    if (ops_combiner(scatter) != OP_ADD || !ir_is_float(x->dtype))
        return (message){gathered_rows(g, x, updates)};
    for (int side = 0; side < 2 && ops_is(x, OP_MUL); side++) {
        message m = masked_rows(g, x->in[side], updates);
        if (m.gather && (m.factors = one_for_each_part(g, x->in[!side], updates->dim[0])))
            return m;
    }

    message m = masked_rows(g, x, updates);
    if (m.gather && m.mask)
        m.factors = ops_filled(g, x->dtype, 1, &m.mask->shape);
    return m;
}

static const ir_node *sources_of(ir_graph *g, const message *m, const ir_shape *shape)
{
    const sym *last = sym_plus(m->gather->in[0]->shape.dim[0], -1);
    const ir_node *sources = ops_cast(g, ops_reshape(g, m->gather->in[1], shape), IR_I64);

    sources = ops_binary(g, OP_MIN, sources, ops_size(g, IR_I64, last));
    sources = ops_binary(g, OP_MAX, sources, ops_integer(g, IR_I64, 0));
    if (!m->mask)
        return sources;

    const ir_node *mask = ops_reshape(g, m->mask, shape);
    return ops_select(g, mask, sources, ops_integer(g, IR_I64, -1));
}

const ir_node *pass_absorb_into_scatter(ir_graph *g, const ir_node *draft)
{
    mem_arena *scratch = g->context->scratch;
    const ir_node *in[5] = {draft->in[0], draft->in[1], draft->in[2]};
    const ir_node *start = pass_below_views(in[0]);
    ir_attr attrs[] = {*ir_need_attr(draft, "combine", IR_ATTR_STRING),
                       IR_SIZES("shape", 2, in[0]->shape.dim)};
    ir_node changed = {draft->op, .input_count = 3, .attr_count = 1};
    message m = find_message(g, draft);

    if (sym_is(ir_count(g, start), 1)) {
        in[0] = start;
        changed.attr_count++;
    }
    if (m.gather) {
        const ir_node *table = m.gather->in[0];
        in[2] = ops_reshape(g, table, &(ir_shape){2, {table->shape.dim[0], in[2]->shape.dim[1]}});
        in[changed.input_count++] = sources_of(g, &m, &in[1]->shape);
    }
    if (m.gather && m.factors)
        in[changed.input_count++] = m.factors;
    changed.in = mem_copy(scratch, in, sizeof in);
    changed.attrs = mem_copy(scratch, attrs, sizeof attrs);
    return mem_copy(scratch, &changed, sizeof changed);
}
