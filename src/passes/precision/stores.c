/* Only fusion shows which values reach memory. The kernel that makes one rounds it as it stores it,
 * and those that read it widen it as they load it, so no kernel is added. */
#include "passes/flow.h"
#include "passes/position.h"
#include "passes/precision/precision.h"

#include <string.h>

typedef struct {
    ir_dtype narrow;
    bool **is_narrow; /* By the id of a fused node, for each of its results. */
} storage;

static const ir_graph *body_of(const ir_node *fused)
{
    return ir_need_attr(fused, "body", IR_ATTR_GRAPH)->graph;
}

static bool is_routine(const ir_node *fused)
{
    return strcmp(ir_string(fused, "kind", ""), "routine") == 0;
}

static void keep_wide(const storage *s, const ir_node *value)
{
    value = pass_below_reshapes(value);
    if (ops_is(value, OP_RESULT))
        s->is_narrow[value->in[0]->id][ir_int(value, "index", 0)] = false;
}

/* Legalizing makes sums and copies of its own in the name of a marked node. */
static bool may_be_narrow(const ir_node *n)
{
    return n->origin.marks & IR_MAY_ROUND && n->dtype == IR_F32 && !ops_is(n, OP_COPY) &&
           (ops_has(n, OP_MAP) || ops_is(n, OP_CONTRACT));
}

static void survey_group(const storage *s, mem_arena *arena, const ir_node *fused)
{
    const ir_graph *body = body_of(fused);

    s->is_narrow[fused->id] = MEM_NEW(arena, bool, body->outputs.count);
    for (int i = 0; i < body->outputs.count; i++)
        s->is_narrow[fused->id][i] = may_be_narrow(body->outputs.at[i]);
    for (int id = 0; id < body->nodes.count; id++) {
        const ir_node *n = body->nodes.at[id];
        bool needs_wide = is_routine(fused) || ops_is(n, OP_CONTRACT) ||
                          (ops_has(n, OP_VIEW) && !precision_keeps_rows(n));
        for (int i = 0; needs_wide && i < n->input_count; i++) {
            const ir_node *base = pass_below_views(n->in[i]);
            if (ops_is(base, OP_INPUT))
                keep_wide(s, fused->in[ir_int(base, "index", 0)]);
        }
    }
}

/* The body for the draft's operands and those results. */
static const ir_graph *narrow_body(const storage *s, const ir_node *draft, const bool *is_narrow)
{
    const ir_graph *old = body_of(draft);
    ir_graph *g = ir_graph_new(old->context, true);
    const ir_node **image = MEM_NEW(old->context->scratch, const ir_node *, old->nodes.count);

    for (int i = 0; i < old->inputs.count; i++) {
        const ir_node *input = old->inputs.at[i];
        g->origin = input->origin;
        image[input->id] = ops_shaped_input(g, draft->in[i]->dtype, &input->shape, false);
        image[input->id] = ops_cast(g, image[input->id], input->dtype);
    }
    g->outputs = pass_inline(g, old, image);
    for (int i = 0; i < g->outputs.count; i++) {
        g->origin = g->outputs.at[i]->origin;
        if (is_narrow[i])
            g->outputs.at[i] = ops_cast(g, g->outputs.at[i], s->narrow);
    }
    return g;
}

static const ir_node *narrow_group(ir_graph *g, const ir_node *draft, const ir_node *old,
                                   void *state)
{
    const storage *s = state;
    bool changes = false;

    if (!ops_is(old, OP_FUSED))
        return NULL;
    for (int i = 0; i < old->input_count; i++)
        changes |= draft->in[i]->dtype != old->in[i]->dtype;
    for (int i = 0; i < body_of(old)->outputs.count; i++)
        changes |= s->is_narrow[old->id][i];
    if (!changes)
        return NULL;

    ir_attr *attrs =
        mem_copy(g->context->scratch, old->attrs, (size_t)old->attr_count * sizeof *attrs);
    attrs[ir_find_attr(old, "body") - old->attrs].graph =
        narrow_body(s, draft, s->is_narrow[old->id]);
    return ops_emit(g, OP_FUSED, draft->input_count, draft->in, old->attr_count, attrs);
}

const ir_graph *pass_narrow_stores(const ir_graph *g, const pass_options *options)
{
    if (!options->precision)
        return g;

    mem_arena *arena = g->context->scratch;
    storage s = {pass_narrow_type(options), MEM_NEW(arena, bool *, g->nodes.count)};
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (ops_is(n, OP_FUSED))
            survey_group(&s, arena, n);
        for (int i = 0; (ops_is(n, OP_CONCAT) || ops_is(n, OP_CHECK)) && i < n->input_count; i++)
            keep_wide(&s, n->in[i]);
    }
    for (int i = 0; i < g->outputs.count; i++)
        keep_wide(&s, g->outputs.at[i]);
    return pass_rewrite(g, narrow_group, &s);
}
