/* Chooses the anchors, and finds how each reads the others. */
#include "passes/fusion/plan.h"
#include "passes/position.h"
#include "passes/rewrite.h"

enum { COSTLY = 12, CHEAP_TO_REPEAT = 6, LONG_SIZE = 24 };

#define HARDLY_MORE 1.1

/* What a node's readers, seen through views, ask of it. */
typedef struct {
    int uses;
    bool is_repeated;  /* Some reader takes each element many times. */
    bool needs_memory; /* Some reader cannot inline it. */
    bool feeds_narrow; /* Some reader's vectors are mostly empty. */
} demand;

fusion_box fusion_box_of(const ir_node *reduce)
{
    const ir_shape *shape = &reduce->in[0]->shape;

    return (fusion_box){shape->dim[0], shape->dim[1], shape->dim[2]};
}

pass_fusion_kind fusion_reduce_kind(const ir_node *reduce)
{
    return sym_is(fusion_box_of(reduce).inner, 1) ? PASS_FUSE_ROW : PASS_FUSE_COLUMN;
}

bool fusion_is_narrow(const fusion_plan *plan, const sym *length)
{
    return length->high < plan->options->target->lanes / 2;
}

static double typical_count(const fusion_plan *plan, const ir_node *n)
{
    return sym_typical(ir_count(plan->g, n));
}

static double typical_bytes(const fusion_plan *plan, const ir_node *n)
{
    return typical_count(plan, n) * ir_dtype_size(n->dtype);
}

static bool is_inlinable(const ir_node *n)
{
    return ops_has(n, OP_MAP) || ops_is(n, OP_GATHER) || ops_is(n, OP_IOTA);
}

static bool is_literal(const fusion_plan *plan, const ir_node *n)
{
    return ops_is(n, OP_CONST) && sym_is(ir_count(plan->g, n), 1);
}

static demand demand_on_input(const fusion_plan *plan, const ir_node *n, int input, demand own)
{
    demand d = {.uses = 1};

    if (ops_has(n, OP_VIEW)) {
        d = own;
        d.is_repeated |= ops_is(n, OP_BROADCAST) ||
                         (ops_is(n, OP_WINDOW) && ir_int(n, "taps", 1) > ir_int(n, "step", 1));
    } else if (ops_is(n, OP_GATHER)) {
        /* A table's producer sinks through a gather that takes only part of it. */
        double ratio = typical_count(plan, n) / (typical_count(plan, n->in[input]) + 1);
        d.is_repeated = ratio > (input == 0 ? 0.5 : 1);
    } else if (ops_is(n, OP_REDUCE)) {
        pass_fusion_kind kind = fusion_reduce_kind(n);
        d.needs_memory = !pass_fuses(plan->options, kind);
        d.feeds_narrow = kind == PASS_FUSE_COLUMN && fusion_is_narrow(plan, fusion_box_of(n).inner);
    } else {
        d.needs_memory = !ops_has(n, OP_MAP);
    }
    d.needs_memory |= fusion_is_barred(n) && !ops_has(n, OP_VIEW);
    return d;
}

static demand *find_demands(fusion_plan *plan, const bool *live)
{
    const ir_graph *g = plan->g;
    demand *demands = MEM_NEW(plan->arena, demand, g->nodes.count);

    for (int i = 0; i < g->outputs.count; i++)
        plan->nodes[pass_below_reshapes(g->outputs.at[i])->id].is_kept = true;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        for (int i = 0; live[id] && i < n->input_count; i++) {
            demand d = demand_on_input(plan, n, i, demands[id]), *sum = &demands[n->in[i]->id];
            if (i == 0 || n->in[i] != n->in[i - 1] || !ops_has(n, OP_MAP))
                sum->uses = sum->uses ? 2 : d.uses;
            sum->is_repeated |= d.is_repeated;
            sum->needs_memory |=
                d.needs_memory || plan->nodes[n->in[i]->id].stage != plan->nodes[id].stage;
            sum->feeds_narrow |= d.feeds_narrow;
            if (ops_is(n, OP_CHECK))
                plan->nodes[pass_below_reshapes(n->in[i])->id].is_kept = true;
        }
    }
    return demands;
}

/* Algebra cannot cancel long sizes, so addresses through several such slices would multiply out. */
static bool is_long_slice(const ir_node *n)
{
    for (int i = 0; ops_is(n, OP_SLICE) && i < n->shape.rank; i++)
        if (n->shape.dim[i]->length > LONG_SIZE)
            return true;
    return false;
}

static void add_up_costs(fusion_plan *plan, const ir_node *n)
{
    fusion_node *own = &plan->nodes[n->id];

    own->cost = ops_has(n, OP_COSTLY) ? COSTLY : !ops_has(n, OP_VIEW | OP_GIVEN);
    own->cost += is_long_slice(n) ? FUSION_MAX_COST / 3 : 0;
    for (int i = 0; i < n->input_count; i++) {
        const fusion_node *in = &plan->nodes[n->in[i]->id];
        if (is_literal(plan, n->in[i]) || (i && n->in[i] == n->in[i - 1]))
            continue;
        if (in->is_anchor || ops_has(n->in[i], OP_GIVEN)) {
            own->streams += !sym_is(ir_count(plan->g, n->in[i]), 1);
            own->bytes += ops_is(n->in[i], OP_SIZES) ? 0 : typical_bytes(plan, n->in[i]);
        } else {
            own->cost += in->cost;
            own->streams += in->streams;
            own->bytes += in->bytes;
        }
    }
    if (ops_is(n, OP_GATHER))
        own->bytes += typical_bytes(plan, n);
}

static bool needs_anchor(const fusion_plan *plan, const ir_node *n, demand d)
{
    const fusion_node *own = &plan->nodes[n->id];
    bool is_cheap = own->cost <= CHEAP_TO_REPEAT;

    if (ops_has(n, OP_VIEW | OP_GIVEN) || ops_is(n, OP_CHECK))
        return false;
    if (!is_inlinable(n) || ops_is(n, OP_COPY) || own->is_kept || d.needs_memory ||
        fusion_is_barred(n) || !pass_fuses(plan->options, PASS_FUSE_MAP))
        return true;
    if (own->cost > FUSION_MAX_COST / 3 || own->streams > FUSION_MAX_STREAMS / 3)
        return true;
    if (d.is_repeated)
        return !is_cheap || own->bytes > 0;
    if (d.uses > 1) /* Computing it again pays if that reads hardly more than loading it would. */
        return !is_cheap || own->bytes > HARDLY_MORE * typical_bytes(plan, n);
    return d.feeds_narrow && !is_cheap;
}

/* Whether a broadcast repeats along neighbouring axes only, which are then the box's length. */
static bool spreads(const fusion_plan *plan, const ir_node *n, fusion_box *box)
{
    const ir_shape *in = &n->in[0]->shape, *out = &n->shape;
    int from = 0, to = out->rank;

    while (from < to && in->dim[from] == out->dim[from])
        from++;
    while (from < to && in->dim[to - 1] == out->dim[to - 1])
        to--;
    *box = (fusion_box){ir_product(plan->g, out, 0, from), ir_product(plan->g, out, from, to),
                        ir_product(plan->g, out, to, out->rank)};
    return sym_is(ir_product(plan->g, in, from, to), 1);
}

/* The innermost length along which an index into n's input advances evenly. */
static const sym *even_run(const fusion_plan *plan, const ir_node *n)
{
    const ir_shape *out = &n->shape, *in = &n->in[0]->shape;
    int from = out->rank;

    while (from > 0 && sym_is(out->dim[from - 1], 1))
        from--;
    if (from == 0)
        return ir_size(plan->g, 1);
    from--;
    if (ops_is(n, OP_BROADCAST)) {
        bool is_kept = in->dim[from] == out->dim[from];
        while (from > 0 &&
               in->dim[from - 1] == (is_kept ? out->dim[from - 1] : ir_size(plan->g, 1)))
            from--;
    }
    return ir_product(plan->g, out, from, out->rank);
}

/* Whether each element of n comes from the element of that input at the same position. */
static bool keeps_position(const fusion_plan *plan, const ir_node *n, int input)
{
    if (ops_is(n, OP_GATHER))
        return input == 1 && ir_count(plan->g, n) == ir_count(plan->g, n->in[1]);
    return ops_has(n, OP_MAP) || ops_is(n, OP_RESHAPE) || ops_is(n, OP_REDUCE);
}

/* Adds the reads behind n's inputs, given how the anchor reads n. */
static void follow(fusion_plan *plan, fusion_node *anchor, const ir_node *n, fusion_read of_n)
{
    for (int i = 0; i < n->input_count; i++) {
        fusion_read read = {n->in[i], of_n.access, of_n.box};
        if (is_literal(plan, read.source) || (i && ops_has(n, OP_MAP) && n->in[i] == n->in[i - 1]))
            continue;

        if (!keeps_position(plan, n, i)) {
            bool is_aligned = of_n.access == FUSION_ALIGNED;
            if (is_aligned && (ops_has(n, OP_VIEW) || (ops_is(n, OP_GATHER) && i == 1)))
                VEC_PUSH(plan->arena, &anchor->runs, even_run(plan, n));
            read.access = is_aligned && ops_is(n, OP_BROADCAST) && spreads(plan, n, &read.box)
                              ? FUSION_SPREAD
                              : FUSION_ANYWHERE;
        }
        if (plan->nodes[read.source->id].is_anchor || ops_has(read.source, OP_GIVEN))
            VEC_PUSH(plan->arena, &anchor->reads, read);
        else
            follow(plan, anchor, read.source, read);
    }
}

static void find_reads(fusion_plan *plan, const ir_node *n)
{
    fusion_node *own = &plan->nodes[n->id];
    const ir_node *transpose = pass_transposed_store(n);
    ir_node in_read_order = *n;

    if (transpose) {
        VEC_PUSH(plan->arena, &own->runs, even_run(plan, transpose));
        in_read_order.in = transpose->in;
    }
    follow(plan, own, &in_read_order, (fusion_read){.access = FUSION_ALIGNED});
    for (int i = 0; ops_is(n, OP_CONCAT) && i < n->input_count; i++) {
        const ir_shape *part = &n->in[i]->shape;
        const sym *run = ir_product(plan->g, part, (int)ir_int(n, "axis", 0), part->rank);
        VEC_PUSH(plan->arena, &plan->nodes[n->in[i]->id].runs, run);
    }
}

static void add_group(fusion_plan *plan, const ir_node *n)
{
    fusion_node *own = &plan->nodes[n->id];
    fusion_group *group = MEM_NEW(plan->arena, fusion_group, 1);

    group->kind = is_inlinable(n)          ? FUSION_MAP
                  : ops_is(n, OP_REDUCE)   ? FUSION_REDUCE
                  : ops_is(n, OP_CONTRACT) ? FUSION_CONTRACTION
                  : ops_is(n, OP_CONCAT)   ? FUSION_CONCAT
                                           : FUSION_ROUTINE;
    group->leader = n;
    group->steps = ir_count(plan->g, group->kind == FUSION_REDUCE ? n->in[0] : n);
    group->cost = own->cost;
    group->streams = own->streams + own->is_kept;
    group->stage = own->stage;
    group->place = plan->order.count;
    VEC_PUSH(plan->arena, &group->members, n);
    VEC_PUSH(plan->arena, &plan->order, group);
    own->group = group;
    own->is_outer = group->kind == FUSION_REDUCE;
}

void fusion_find_anchors(fusion_plan *plan)
{
    const ir_graph *g = plan->g;
    const bool *live = pass_live(plan->arena, g);

    for (int id = 0, stage = 0; id < g->nodes.count; id++)
        stage = plan->nodes[id].stage = (int)ir_int(g->nodes.at[id], "stage", stage);

    const demand *demands = find_demands(plan, live);
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (!live[id])
            continue;

        add_up_costs(plan, n);
        if (needs_anchor(plan, n, demands[id])) {
            find_reads(plan, n);
            add_group(plan, n);
            plan->nodes[id].is_anchor = true;
        }
    }
}
