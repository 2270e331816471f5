#include "runtime/flow/blocks.h"

#include "ops/build.h"
#include "runtime/flow/stages.h"

#include <stdlib.h>

typedef struct {
    runtime_flow *flow;
    mem_arena *arena;
    ir_context *context;
} planner;

/* What is known of a node while its block is built. */
typedef struct {
    const ir_node *copy; /* In the segment of */
    int copied_in;       /* this stage, counted from 1. */
    bool is_exported;    /* From its segment. */
    ir_nodes results;
} entry;

typedef struct {
    const planner *p;
    const ir_graph *g;
    flow_block *block;
    bool repeats;
    flow_stages stages;
    entry *entries;
    int first_slot;
} builder;

/* A segment in the making. */
typedef struct {
    flow_step step;
    ir_graph *graph;
    int stage;
} part;

static flow_block build_block(const planner *p, const ir_graph *g, bool repeats, bool is_body);

static const flow_place *place_of(const builder *b, const ir_node *n)
{
    return &b->stages.places[n->id];
}

static int slot_of(const builder *b, const ir_node *n)
{
    return b->first_slot + n->id;
}

static int reserve(const planner *p, int count)
{
    p->flow->slot_count += count;
    return p->flow->slot_count - count;
}

static void add_step(const builder *b, flow_step step)
{
    int operands = step.in.count > step.out.count ? step.in.count : step.out.count;

    for (int i = 0; i < step.blocks.count; i++)
        if (step.blocks.at[i].graph->inputs.count > operands)
            operands = step.blocks.at[i].graph->inputs.count;
    if (step.segment && operands > b->p->flow->widest)
        b->p->flow->widest = operands;
    step.operands = reserve(b->p, operands);
    step.repeats = b->repeats;
    VEC_PUSH(b->p->arena, &b->block->steps, step);
}

static runtime_segment *new_segment(const planner *p, const ir_graph *g)
{
    runtime_segment *segment = runtime_segment_new(p->arena, p->flow->graph, g);

    runtime_segment_heed_fixed(p->arena, segment);
    return segment;
}

static const ir_node *copy_node(const builder *b, part *to, const ir_node *n);

static const ir_node *operand(const builder *b, part *to, const ir_node *n)
{
    entry *e = &b->entries[n->id];

    if (e->copied_in == to->stage + 1)
        return e->copy;
    if (place_of(b, n)->role == FLOW_LIGHT)
        return copy_node(b, to, n);
    VEC_PUSH(b->p->arena, &to->step.in, (flow_use){slot_of(b, n)});
    to->graph->origin = n->origin;
    e->copied_in = to->stage + 1;
    return e->copy = ops_input(to->graph, n->dtype, IR_UNKNOWN, NULL, true);
}

/* The order of the stages and of the nodes stands in for control edges. */
static const ir_node *copy_node(const builder *b, part *to, const ir_node *n)
{
    const ir_node **in = MEM_NEW(b->p->arena, const ir_node *, n->input_count);
    ir_node draft = *n;

    for (int i = 0; i < n->input_count; i++) {
        if (n->in[i]->dtype == IR_LIST)
            error_raise(SW_INVALID_ARGUMENT, "%s (%s): it does not take a list", n->origin.name,
                        n->op->name);
        in[i] = operand(b, to, n->in[i]);
    }
    draft.in = in;
    draft.control_count = 0;
    to->graph->origin = n->origin;
    b->entries[n->id].copied_in = to->stage + 1;
    return b->entries[n->id].copy = ir_emit(to->graph, &draft);
}

static void add_segment(const builder *b, const ir_nodes *nodes, int stage)
{
    mem_arena *arena = b->p->arena;
    part to = {.graph = ir_graph_new(b->p->context, false), .stage = stage};

    for (int i = 0; i < nodes->count; i++) {
        const ir_node *n = nodes->at[i];
        const flow_place *place = place_of(b, n);
        if (place->role == FLOW_HOST || place->is_direct)
            continue;

        const ir_node *copy = copy_node(b, &to, n);
        if (place->is_effect)
            VEC_PUSH(arena, &to.graph->effects, copy);
        if (b->entries[n->id].is_exported) {
            VEC_PUSH(arena, &to.graph->outputs, copy);
            VEC_PUSH(arena, &to.step.out, slot_of(b, n));
        }
    }
    if (to.graph->nodes.count) {
        to.step.segment = new_segment(b->p, to.graph);
        add_step(b, to.step);
    }
}

static void add_sums(const planner *p)
{
    for (ir_dtype t = IR_I8; t < IR_NONE && !p->flow->sums[t]; t++) {
        ir_graph *g = ir_graph_new(p->context, false);
        g->origin.name = "the sum of two lists";
        for (int i = 0; i < 2; i++)
            ops_input(g, t, IR_UNKNOWN, NULL, false);

        const ir_node *sum = ops_emit(g, OP_ADD_N, 2, g->inputs.at, 0, NULL);
        VEC_PUSH(p->arena, &g->outputs, sum);
        p->flow->sums[t] = runtime_segment_new(p->arena, p->flow->graph, g);
    }
}

static void add_host(const builder *b, const ir_node *n)
{
    mem_arena *arena = b->p->arena;
    const ir_nodes *results = &b->entries[n->id].results;
    bool is_loop = ops_is(n, OP_WHILE);
    flow_step step = {n};

    for (int i = 0; i < n->input_count; i++)
        VEC_PUSH(arena, &step.in, (flow_use){slot_of(b, n->in[i])});
    for (int i = 0; i < n->attr_count; i++) {
        if (n->attrs[i].kind != IR_ATTR_GRAPH)
            continue;

        flow_block block = build_block(b->p, n->attrs[i].graph, b->repeats || is_loop, is_loop);
        VEC_PUSH(arena, &step.blocks, block);
    }
    if (n->dtype != IR_NONE)
        VEC_PUSH(arena, &step.out, slot_of(b, n));
    for (int i = 0; n->dtype == IR_NONE && i < n->attrs[0].graph->outputs.count; i++)
        VEC_PUSH(arena, &step.out, FLOW_NO_SLOT);

    /* A result that is read a second time is handed on from the first. */
    ir_nodes twins = {0};
    ERROR_ASSERT(step.out.at || results->count <= 0);
    for (int i = 0; i < results->count; i++) {
        int *slot = &step.out.at[ir_int(results->at[i], "index", 0)];
        if (*slot == FLOW_NO_SLOT)
            *slot = slot_of(b, results->at[i]);
        else
            VEC_PUSH(arena, &twins, results->at[i]);
    }
    add_step(b, step);
    for (int i = 0; i < twins.count; i++) {
        flow_step twin = {twins.at[i]};
        VEC_PUSH(arena, &twin.in, (flow_use){step.out.at[ir_int(twins.at[i], "index", 0)]});
        VEC_PUSH(arena, &twin.out, slot_of(b, twins.at[i]));
        add_step(b, twin);
    }
    if (ops_is(n, OP_LIST_ADD) || ops_is(n, OP_LIST_ADD_AT))
        add_sums(b->p);
}

/* The nodes of each stage, in order. Also notes what must be in a slot. */
static ir_nodes *sort_by_stage(const builder *b)
{
    mem_arena *arena = b->p->arena;
    ir_nodes *by_stage = MEM_NEW(arena, ir_nodes, b->stages.count);

    for (int id = 0; id < b->g->nodes.count; id++) {
        const ir_node *n = b->g->nodes.at[id];
        const flow_place *place = place_of(b, n);
        if (place->role <= FLOW_INPUT || place->stage == FLOW_NO_STAGE)
            continue;
        if (ops_is(n, OP_RESULT))
            VEC_PUSH(arena, &b->entries[n->in[0]->id].results, n);
        else
            VEC_PUSH(arena, &by_stage[place->stage], n);
        for (int i = 0; i < n->input_count; i++) {
            const flow_place *from = place_of(b, n->in[i]);
            b->entries[n->in[i]->id].is_exported |=
                place->role == FLOW_HOST ||
                (from->role == FLOW_PLAIN && from->stage != place->stage);
        }
    }
    for (int i = 0; i < b->g->outputs.count; i++)
        b->entries[b->g->outputs.at[i]->id].is_exported = true;
    return by_stage;
}

static bool is_step(const builder *b, const ir_node *n)
{
    return place_of(b, n)->role == FLOW_HOST ||
           (place_of(b, n)->is_direct && b->entries[n->id].is_exported);
}

static void add_steps(const builder *b)
{
    const ir_nodes *by_stage = sort_by_stage(b);

    for (int stage = 0; stage < b->stages.count; stage++) {
        const ir_nodes *nodes = &by_stage[stage];
        if (stage == b->stages.once)
            b->block->once = b->block->steps.count;
        add_segment(b, nodes, stage);
        for (int late = 0; late < 2; late++)
            for (int i = 0; i < nodes->count; i++)
                if (is_step(b, nodes->at[i]) && place_of(b, nodes->at[i])->is_late == late)
                    add_host(b, nodes->at[i]);
    }
}

static void note_uses(const builder *b, bool *is_used, flow_use *uses, int count)
{
    for (int i = count - 1; i >= 0; i--) {
        int id = uses[i].slot - b->first_slot;
        uses[i].is_last = !is_used[id] && !b->stages.places[id].is_invariant;
        if (!is_used[id] && !uses[i].is_last)
            VEC_PUSH(b->p->arena, &b->block->lasting, uses[i].slot);
        is_used[id] = true;
    }
}

static void forget_unused(const builder *b, const bool *is_used, int *slots, int count)
{
    for (int i = 0; i < count; i++)
        if (slots[i] != FLOW_NO_SLOT && !is_used[slots[i] - b->first_slot])
            slots[i] = FLOW_NO_SLOT;
}

static void find_lifetimes(const builder *b)
{
    flow_block *block = b->block;
    bool *is_used = MEM_NEW(b->p->arena, bool, b->g->nodes.count);

    note_uses(b, is_used, block->outputs.at, block->outputs.count);
    for (int i = block->steps.count - 1; i >= 0; i--) {
        flow_step *step = &block->steps.at[i];
        forget_unused(b, is_used, step->out.at, step->out.count);
        note_uses(b, is_used, step->in.at, step->in.count);
    }
    forget_unused(b, is_used, block->inputs, b->g->inputs.count);
}

static flow_block build_block(const planner *p, const ir_graph *g, bool repeats, bool is_body)
{
    flow_block block = {g, .inputs = MEM_NEW(p->arena, int, g->inputs.count)};
    builder b = {p, g, &block, repeats, flow_find_stages(p->arena, g, repeats, is_body)};

    b.entries = MEM_NEW(p->arena, entry, g->nodes.count);
    b.first_slot = reserve(p, g->nodes.count);
    for (int i = 0; i < g->inputs.count; i++)
        block.inputs[i] = slot_of(&b, g->inputs.at[i]);
    for (int i = 0; i < g->outputs.count; i++)
        VEC_PUSH(p->arena, &block.outputs, (flow_use){slot_of(&b, g->outputs.at[i])});
    add_steps(&b);
    find_lifetimes(&b);
    return block;
}

static bool is_straight(const ir_graph *g)
{
    for (int id = 0; id < g->nodes.count; id++)
        if (ops_has(g->nodes.at[id], OP_HOST))
            return false;
    return true;
}

const runtime_flow *runtime_flow_new(mem_arena *arena, runtime_graph *graph,
                                     const ir_graph *prepared)
{
    if (is_straight(prepared))
        return NULL;
    for (int i = 0; i < prepared->outputs.count; i++)
        if (prepared->outputs.at[i]->dtype == IR_LIST)
            error_raise(SW_UNSUPPORTED, "%s: output %d is a list", graph->name, i);

    planner p = {MEM_NEW(arena, runtime_flow, 1), arena, ir_context_new(arena, arena)};
    p.flow->graph = graph;
    p.flow->root = build_block(&p, prepared, false, false);
    return p.flow;
}

/* Marks the slots whose versions would save work. `room` is for one segment's answers. */
static void find_weights(const flow_block *block, bool *wanted, bool *room)
{
    for (const flow_step *step = block->steps.at;
         step && step < block->steps.at + block->steps.count; step++) {
        for (int i = 0; step->segment && i < step->in.count; i++)
            room[i] = false;
        if (step->segment)
            runtime_segment_weights(step->segment, step->in.count, room);
        for (int i = 0; step->segment && i < step->in.count; i++)
            wanted[step->in.at[i].slot] |= room[i];
        for (int k = 0; k < step->blocks.count; k++) {
            const flow_block *inner = &step->blocks.at[k];
            find_weights(inner, wanted, room);

            /* A graph's inputs are the node's last ones. */
            for (int i = 1; i <= inner->graph->inputs.count && i <= step->in.count; i++) {
                int slot = inner->inputs[inner->graph->inputs.count - i];
                wanted[step->in.at[step->in.count - i].slot] |=
                    slot != FLOW_NO_SLOT && wanted[slot];
            }
        }
    }
}

void runtime_flow_weights(const runtime_flow *flow, int input_count, bool *wanted)
{
    const flow_block *root = &flow->root;
    bool *slots = calloc((size_t)flow->slot_count + (size_t)flow->widest, sizeof *slots);

    if (!slots)
        return;
    find_weights(root, slots, slots + flow->slot_count);
    for (int i = 0; i < input_count && i < root->graph->inputs.count; i++)
        if (root->inputs[i] != FLOW_NO_SLOT && slots[root->inputs[i]] &&
            ir_int(root->graph->inputs.at[i], "stable", 0))
            wanted[i] = true;
    free(slots);
}
