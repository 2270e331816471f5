/* Plans the fusion once, chooses what to drop from that plan, and builds the graph again in the
 * plan's order with the copies in their places. Each batch of copies opens a stage (see
 * fusion/plan.h), which keeps the fuser from moving them back. */
#include "ops/build.h"
#include "passes/fuse.h"
#include "passes/recompute/timeline.h"

typedef VEC(const recompute_value *) value_list;

typedef struct {
    const recompute_timeline *t;
    ir_graph *g;
    const ir_node **image; /* By old id: the latest node made for it, */
    int *made_in;          /* and the stage of that. */
    int stage;
    bool is_copying;
} builder;

static const ir_node *image_of(builder *b, const ir_node *n);

static const ir_node *make(builder *b, const ir_node *n)
{
    mem_arena *arena = b->g->context->scratch;
    const ir_node **in = MEM_NEW(arena, const ir_node *, n->input_count);
    ir_node draft = *n;

    for (int i = 0; i < n->input_count; i++)
        in[i] = image_of(b, n->in[i]);
    draft.in = in;
    if (b->is_copying && !ops_has(n, OP_GIVEN)) {
        ir_attr *attrs = MEM_NEW(arena, ir_attr, ++draft.attr_count);
        for (int i = 0; i < n->attr_count; i++)
            attrs[i] = n->attrs[i];
        attrs[n->attr_count] = IR_INT("stage", b->stage);
        draft.attrs = attrs;
    }
    b->g->origin = n->origin;
    b->made_in[n->id] = b->stage;
    return b->image[n->id] = ir_emit(b->g, &draft);
}

/* What was inlined is made anew in each stage, so that only anchors cross from one to another. */
static const ir_node *image_of(builder *b, const ir_node *n)
{
    bool lasts = b->t->of[n->id] || ops_has(n, OP_GIVEN);

    if (b->image[n->id] && (lasts || b->made_in[n->id] == b->stage))
        return b->image[n->id];
    ERROR_ASSERT(!b->t->of[n->id]);
    return make(b, n);
}

static void open_stage(builder *b, value_list copies)
{
    b->stage++;
    b->is_copying = true;
    for (int i = 0; i < copies.count; i++)
        make(b, copies.at[i]->node);
    b->is_copying = false;
}

static const ir_graph *rebuild(const recompute_timeline *t)
{
    const ir_graph *old = t->plan->g;
    mem_arena *arena = old->context->scratch;
    value_list *copies = MEM_NEW(arena, value_list, t->length);
    builder b = {t, ir_graph_new(old->context, true),
                 MEM_NEW(arena, const ir_node *, old->nodes.count),
                 MEM_NEW(arena, int, old->nodes.count)};

    for (const recompute_value *v = t->values; v < t->end; v++)
        if (v->again != RECOMPUTE_NEVER)
            VEC_PUSH(arena, &copies[v->again], v);
    for (int i = 0; i < old->inputs.count; i++)
        VEC_PUSH(arena, &b.g->inputs, image_of(&b, old->inputs.at[i]));

    const recompute_value *v = t->values;
    for (int time = 0; time < t->length; time++) {
        if (copies[time].count)
            open_stage(&b, copies[time]);
        for (; v < t->end && v->time == time; v++)
            if (v->is_needed)
                make(&b, v->node);
    }
    for (int i = 0; i < old->outputs.count; i++)
        VEC_PUSH(arena, &b.g->outputs, image_of(&b, old->outputs.at[i]));
    for (int i = 0; i < old->effects.count; i++)
        VEC_PUSH(arena, &b.g->effects, image_of(&b, old->effects.at[i]));
    return b.g;
}

static bool has_mark(const ir_graph *g, ir_mark mark)
{
    for (int id = 0; id < g->nodes.count; id++)
        if (g->nodes.at[id]->origin.marks & mark)
            return true;
    return false;
}

const ir_graph *pass_recompute(const ir_graph *g, const pass_options *options)
{
    bool chooses = options->recompute == PASS_RECOMPUTE_AUTO;
    bool follows = options->recompute != PASS_RECOMPUTE_OFF && has_mark(g, IR_RECOMPUTE) &&
                   has_mark(g, IR_BACKWARD);

    if (!chooses && !follows)
        return g;

    fusion_plan plan = fusion_plan_of(g, options);
    recompute_timeline t = recompute_timeline_of(&plan, chooses && options->memory_budget);
    if (follows)
        recompute_drop_regions(&t);
    if (chooses)
        recompute_drop_to_fit(&t, (double)options->memory_budget);
    for (const recompute_value *v = t.values; v < t.end; v++)
        if (v->again != RECOMPUTE_NEVER)
            return rebuild(&t);
    return g;
}
