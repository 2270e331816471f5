#include "passes/recompute/timeline.h"

#include "passes/position.h"

#include <string.h>

/* Only the ratios between costs matter. */
enum { BYTES_PER_CYCLE = 4, CYCLES_PER_ROUTINE_ELEMENT = 1 };

/* One time: the copies that come before its bundle, and then the bundle. */
typedef struct recompute_moment {
    int first_step, steps;
    const fusion_group *copied_last;
} moment;

static double size_of(const sym *size, bool at_hints)
{
    return at_hints ? (double)size->hint : sym_typical(size);
}

/* Without the cost of storing the result. */
static double guess_cycles(const fusion_plan *plan, const ir_node *n, bool at_hints)
{
    const ir_node *domain = ops_is(n, OP_REDUCE) ? n->in[0] : n;
    double steps = size_of(ir_count(plan->g, domain), at_hints);
    double vectors = steps / plan->options->target->lanes;

    if (ops_is(n, OP_CONTRACT))
        return vectors * size_of(n->in[0]->shape.dim[n->shape.rank - 1], at_hints);
    if (plan->nodes[n->id].group->kind == FUSION_ROUTINE)
        return steps * CYCLES_PER_ROUTINE_ELEMENT;
    return ops_is(n, OP_CONCAT) ? 0 : vectors * plan->nodes[n->id].cost;
}

static void add_value(recompute_timeline *t, const ir_node *n, bool at_hints)
{
    const fusion_plan *plan = t->plan;
    const fusion_node *anchor = &plan->nodes[n->id];
    recompute_value *v = t->of[n->id] = t->end++;

    *v = (recompute_value){
        n,
        anchor->group,
        .time = anchor->group->bundle,
        .bytes = size_of(ir_count(plan->g, n), at_hints) * ir_dtype_size(n->dtype),
        .cycles = guess_cycles(plan, n, at_hints),
        .must_stay = anchor->is_kept || (n->origin.marks & IR_OPTIMIZER),
    };
    for (int i = 0; i < anchor->reads.count; i++) {
        recompute_value *source = t->of[anchor->reads.at[i].source->id];
        if (!source)
            continue;

        VEC_PUSH(plan->arena, &v->sources, source);
        if (ops_is(n, OP_CONCAT))
            source->is_part = source->must_stay = true;
    }
    t->length = v->time + 1;
}

recompute_timeline recompute_timeline_of(const fusion_plan *plan, bool at_hints)
{
    const ir_graph *g = plan->g;
    recompute_timeline t = {plan, .of = MEM_NEW(plan->arena, recompute_value *, g->nodes.count)};
    int count = 0;

    for (int i = 0; i < plan->order.count; i++)
        count += plan->order.at[i]->members.count;
    t.values = t.end = MEM_NEW(plan->arena, recompute_value, count);
    for (int i = 0; i < plan->order.count; i++)
        for (int j = 0; j < plan->order.at[i]->members.count; j++)
            add_value(&t, plan->order.at[i]->members.at[j], at_hints);
    for (int i = 0; i < g->outputs.count; i++)
        t.of[pass_below_reshapes(g->outputs.at[i])->id]->is_output = true;

    t.live = MEM_NEW(plan->arena, double, t.length);
    t.moments = MEM_NEW(plan->arena, moment, t.length);
    t.changes = MEM_NEW(plan->arena, double, t.length + count + 1);
    recompute_play(&t);
    return t;
}

static bool reads_copy(const recompute_value *source, int time, bool reader_is_copy)
{
    return source->is_part ? reader_is_copy : source->is_dropped && time > source->until;
}

static void demand_sources(const recompute_value *v, int time, bool is_copy)
{
    for (int i = 0; i < v->sources.count; i++) {
        recompute_value *source = v->sources.at[i];
        if (!reads_copy(source, time, is_copy))
            source->is_needed = true;
        else if (time < source->again)
            source->again = time;
    }
}

static void find_demands(const recompute_timeline *t)
{
    for (recompute_value *v = t->values; v < t->end; v++) {
        v->is_needed = t->plan->nodes[v->node->id].is_kept;
        v->again = RECOMPUTE_NEVER;
    }
    for (recompute_value *v = t->end; v-- > t->values;) {
        if (v->is_needed)
            demand_sources(v, v->time, false);
        if (v->again != RECOMPUTE_NEVER)
            demand_sources(v, v->again, true);
    }
}

/* Copies from one group share a step, as they will share a kernel. Returns how many there are. */
static int number_steps(const recompute_timeline *t)
{
    int steps = 0;

    memset(t->moments, 0, (size_t)t->length * sizeof *t->moments);
    for (recompute_value *v = t->values; v < t->end; v++) {
        if (v->again == RECOMPUTE_NEVER)
            continue;

        moment *m = &t->moments[v->again];
        m->steps += m->copied_last != v->group;
        m->copied_last = v->group;
        v->copy.last = m->steps - 1;
    }
    for (moment *m = t->moments; m < t->moments + t->length; m++) {
        m->first_step = steps;
        steps += ++m->steps;
    }
    for (recompute_value *v = t->values; v < t->end; v++) {
        const moment *m = &t->moments[v->time];
        v->original.first = v->original.last = m->first_step + m->steps - 1;
        if (v->again != RECOMPUTE_NEVER)
            v->copy.first = v->copy.last += t->moments[v->again].first_step;
    }
    return steps;
}

static void prolong_sources(const recompute_value *v, struct recompute_life *own, int time)
{
    int step = own->first;

    for (int i = 0; i < v->sources.count; i++) {
        recompute_value *source = v->sources.at[i];
        struct recompute_life *life =
            reads_copy(source, time, own == &v->copy) ? &source->copy : &source->original;
        if (source->is_part && life->first < own->first)
            own->first = life->first;
        if (step > life->last)
            life->last = step;
    }
}

/* A value that only its own kernel reads never reaches memory. */
static void count_life(recompute_timeline *t, const recompute_value *v, struct recompute_life life)
{
    t->cycles += v->cycles;
    if (life.last == life.first || v->is_part)
        return;
    t->cycles += v->bytes / BYTES_PER_CYCLE;
    if (!v->is_output) {
        t->changes[life.first] += v->bytes;
        t->changes[life.last + 1] -= v->bytes;
    }
}

void recompute_play(recompute_timeline *t)
{
    find_demands(t);

    int steps = number_steps(t);
    for (recompute_value *v = t->values; v < t->end; v++) {
        if (v->is_needed)
            prolong_sources(v, &v->original, v->time);
        if (v->again != RECOMPUTE_NEVER)
            prolong_sources(v, &v->copy, v->again);
    }

    memset(t->changes, 0, (size_t)(steps + 1) * sizeof *t->changes);
    t->peak = t->cycles = 0;
    for (recompute_value *v = t->values; v < t->end; v++) {
        if (t->plan->nodes[v->node->id].is_kept)
            v->original.last = steps - 1;
        if (v->is_needed)
            count_life(t, v, v->original);
        if (v->again != RECOMPUTE_NEVER)
            count_life(t, v, v->copy);
    }

    const double *change = t->changes;
    double bytes = 0;
    for (int time = 0; time < t->length; time++) {
        t->live[time] = 0;
        for (int i = 0; i < t->moments[time].steps; i++) {
            bytes += *change++;
            t->live[time] = bytes > t->live[time] ? bytes : t->live[time];
        }
        t->peak = t->live[time] > t->peak ? t->live[time] : t->peak;
    }
}
