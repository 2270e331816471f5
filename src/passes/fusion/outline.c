/* Builds the graph in which each group is one node. */
#include "ops/build.h"
#include "passes/fuse.h"
#include "passes/fusion/plan.h"

#include <stdlib.h>

typedef struct {
    const fusion_plan *plan;
    ir_graph *g;
    const ir_node **outside; /* By old id: the value in g. */
    bool *is_read;           /* By old id: whether another group reads it. */
    int fused_count;

    /* The group being outlined. */
    const fusion_group *group;
    ir_graph *body;
    ir_nodes operands;
    const ir_node **inside; /* By old id; valid where `copied_for` is this group. */
    const fusion_group **copied_for;
} outliner;

typedef const ir_node *copier(outliner *o, const ir_node *n);

static const ir_node *copy_node(outliner *o, ir_graph *g, const ir_node *n, copier *copy_input)
{
    const ir_node **in = MEM_NEW(o->plan->arena, const ir_node *, n->input_count);
    ir_node draft = *n;

    for (int i = 0; i < n->input_count; i++)
        in[i] = copy_input(o, n->in[i]);
    draft.in = in;
    g->origin = n->origin;
    return ir_emit(g, &draft);
}

static const ir_node *outside(outliner *o, const ir_node *n)
{
    if (!o->outside[n->id])
        o->outside[n->id] = copy_node(o, o->g, n, outside);
    return o->outside[n->id];
}

static const ir_node *inside(outliner *o, const ir_node *n)
{
    const fusion_group *home = o->plan->nodes[n->id].group;
    bool is_literal = ops_is(n, OP_CONST) && sym_is(ir_count(o->g, n), 1);
    bool is_operand = (ops_has(n, OP_GIVEN) && !is_literal) || (home && home != o->group);

    if (o->copied_for[n->id] == o->group)
        return o->inside[n->id];
    if (is_operand) {
        const ir_node *operand = outside(o, n);
        VEC_PUSH(o->plan->arena, &o->operands, operand);
        o->body->origin = n->origin;
        o->inside[n->id] = ops_shaped_input(o->body, n->dtype, &n->shape, false);
    } else {
        o->inside[n->id] = copy_node(o, o->body, n, inside);
    }
    o->copied_for[n->id] = o->group;
    return o->inside[n->id];
}

static const char *kind_name(const fusion_group *group)
{
    if (group->kind == FUSION_REDUCE)
        return pass_optional_name((int)fusion_reduce_kind(group->leader));
    if (group->kind == FUSION_ROUTINE)
        return "routine";
    return pass_optional_name(group->kind == FUSION_MAP ? PASS_FUSE_MAP : PASS_FUSE_CONTRACTION);
}

static const ir_node *emit_fused(outliner *o)
{
    const fusion_group *group = o->group;
    const ir_shape *domain =
        group->kind == FUSION_REDUCE ? &group->leader->in[0]->shape : &group->leader->shape;
    ir_attr attrs[] = {
        IR_INT("id", o->fused_count++),
        IR_STRING("kind", kind_name(group)),
        IR_STRING("target", o->plan->options->target->name),
        IR_INT("bundle", group->bundle),
        IR_SIZES("domain", domain->rank, domain->dim),
        {"body", IR_ATTR_GRAPH, .graph = o->body},
        {0},
        {0},
    };
    int count = BASE_COUNT(attrs) - 2;

    if (group->stage)
        attrs[count++] = IR_INT("stage", group->stage);
    if (group->refusal)
        attrs[count++] = IR_STRING("apart", group->refusal);
    o->g->origin = group->leader->origin;
    return ops_emit(o->g, OP_FUSED, o->operands.count, o->operands.at, count, attrs);
}

static void outline_group(outliner *o, fusion_group *group)
{
    mem_arena *arena = o->plan->arena;
    ir_nodes results = {0};

    o->group = group;
    o->body = ir_graph_new(o->g->context, true);
    o->operands.count = 0;
    for (int i = 0; i < group->members.count; i++) {
        const ir_node *n = group->members.at[i], *value = inside(o, n);
        if (o->is_read[n->id] || o->plan->nodes[n->id].is_kept) {
            VEC_PUSH(arena, &results, n);
            VEC_PUSH(arena, &o->body->outputs, value);
        }
    }

    const ir_node *fused = emit_fused(o);
    for (int i = 0; i < results.count; i++) {
        o->g->origin = results.at[i]->origin;
        o->outside[results.at[i]->id] =
            ops_emit(o->g, OP_RESULT, 1, &fused, 1, &IR_INT("index", i));
    }
}

const ir_graph *fusion_outline(const fusion_plan *plan)
{
    const ir_graph *old = plan->g;
    int count = old->nodes.count;
    outliner o = {plan,
                  ir_graph_new(old->context, true),
                  MEM_NEW(plan->arena, const ir_node *, count),
                  MEM_NEW(plan->arena, bool, count),
                  .inside = MEM_NEW(plan->arena, const ir_node *, count),
                  .copied_for = MEM_NEW(plan->arena, const fusion_group *, count)};

    for (const fusion_node *n = plan->nodes; n < plan->nodes + count; n++)
        for (int i = 0; i < n->reads.count; i++) {
            int source = n->reads.at[i].source->id;
            o.is_read[source] |= plan->nodes[source].group != n->group;
        }
    for (int i = 0; i < old->inputs.count; i++)
        VEC_PUSH(plan->arena, &o.g->inputs, outside(&o, old->inputs.at[i]));
    for (int i = 0; i < plan->order.count; i++)
        if (plan->order.at[i]->kind != FUSION_CONCAT)
            outline_group(&o, plan->order.at[i]);
    for (int i = 0; i < old->outputs.count; i++)
        VEC_PUSH(plan->arena, &o.g->outputs, outside(&o, old->outputs.at[i]));
    for (int i = 0; i < old->effects.count; i++)
        VEC_PUSH(plan->arena, &o.g->effects, outside(&o, old->effects.at[i]));
    return o.g;
}

static int by_id(const void *a, const void *b)
{
    return (*(const ir_node *const *)a)->id - (*(const ir_node *const *)b)->id;
}

fusion_plan fusion_plan_of(const ir_graph *g, const pass_options *options)
{
    mem_arena *arena = g->context->scratch;
    fusion_plan plan = {g, options, arena, MEM_NEW(arena, fusion_node, g->nodes.count)};

    fusion_find_anchors(&plan);
    fusion_merge_groups(&plan);
    fusion_order_bundles(&plan);
    fusion_delay_sources(&plan);
    for (int i = 0; i < plan.order.count; i++) {
        const ir_nodes *members = &plan.order.at[i]->members;
        qsort((void *)members->at, (size_t)members->count, sizeof(void *), by_id);
    }
    return plan;
}

const ir_graph *pass_fuse(const ir_graph *g, const pass_options *options)
{
    fusion_plan plan = fusion_plan_of(g, options);

    return fusion_outline(&plan);
}
