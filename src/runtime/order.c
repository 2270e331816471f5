/* A task waits for those that write what it reads. Since temporaries share the workspace, it also
 * waits for those that use the bytes that it writes for another buffer; and so for an
 * input that it overwrites. */
#include "runtime/order.h"

#include "runtime/chains/chains.h"
#include "runtime/reach.h"

#include <math.h>

enum { NARROWEST_WINDOW = 24, WIDEST_WINDOW = 128, CYCLES_TO_START_STEP = 100 };

/* A stage's use of a buffer that the run writes. */
typedef struct {
    int64_t start, end; /* In the workspace. An overwritten input has a byte before that. */
    const runtime_step *step;
    int stage, buffer;
    enum { UNASKED, UNKNOWN, KNOWN } knowledge;
    runtime_reach reach;
} use;

typedef VEC(use) use_list;

typedef struct {
    runtime_binding *binding;
    const kernel_program *program;
    const kernel_target *target;
    const runtime_temporary *temporaries;
    mem_arena *arena, *scratch;
    pool_stage *stages;
    use_list reads, writes;
    VEC(pool_need) needs; /* Of the latest stage. */
    bool *has_heir;       /* By stage: a later one has taken its home. */
    int homes;
} orderer;

/* Steps that are too short to be worth a hand-over share a task. */
static void form_stages(runtime_binding *binding, const kernel_target *target, mem_arena *arena)
{
    runtime_stage *stages = binding->stages =
        MEM_NEW(arena, runtime_stage, 2 * binding->step_count);
    double room = 0;
    int count = 0;

    for (const runtime_step *step = binding->steps; step < binding->steps + binding->step_count;
         step += runtime_span(step)) {
        double cycles = step->cycles + CYCLES_TO_START_STEP;
        for (const runtime_step *own = step; own < step + runtime_span(step); own++) {
            if (own->pack_tasks) {
                stages[count++] = (runtime_stage){own, 1, .packs = true};
                room = 0;
            }
        }
        if (step->member) {
            stages[count++] = (runtime_stage){step, runtime_span(step)};
            room = 0;
        } else if (step->tasks == 1 && cycles <= room) {
            stages[count - 1].step_count++;
        } else {
            stages[count++] = (runtime_stage){step, 1};
            room = step->tasks == 1 ? (double)target->shortest_task : 0;
        }
        room -= cycles;
    }
    binding->graph.stage_count = count;
}

static bool has_points(const orderer *o, int stage)
{
    const runtime_stage *s = &o->binding->stages[stage];

    return o->stages[stage].tasks > 1 && !s->packs && runtime_has_points(s->steps);
}

static void find_points(const orderer *o, int stage)
{
    const runtime_step *step = o->binding->stages[stage].steps;
    int tasks = o->stages[stage].tasks;

    if (o->stages[stage].points)
        return;

    pool_range *points = MEM_NEW(o->arena, pool_range, tasks);
    for (int i = 0; i < tasks; i++) {
        pool_range own = {base_share(step->tasks, tasks, i),
                          base_share(step->tasks, tasks, i + 1) - 1};
        points[i] = runtime_points_of(o->target, step, own);
        points[i].last = base_max(points[i].last, i ? points[i - 1].last : 0);
    }
    for (int i = tasks - 2; i >= 0; i--)
        points[i].first = base_min(points[i].first, points[i + 1].first);
    o->stages[stage].points = points;
}

static bool find_reach(const orderer *o, use *u)
{
    if (u->knowledge == UNASKED) {
        bool is_known = runtime_reach_of(u->step, u->buffer, o->binding->key, &u->reach);
        u->knowledge = is_known && u->reach.pitch > 0 ? KNOWN : UNKNOWN;
    }
    return u->knowledge == KNOWN;
}

static pool_need need_between(const orderer *o, use *early, use *late)
{
    if (!has_points(o, early->stage) || !has_points(o, late->stage) || !find_reach(o, late) ||
        !find_reach(o, early))
        return (pool_need){early->stage, .is_whole = true};

    /* Ranges that meet share a whole byte, so half of one absorbs any rounding. */
    const runtime_reach *e = &early->reach, *l = &late->reach;
    double shift = (double)(late->start - early->start);
    return (pool_need){early->stage, false, l->pitch / e->pitch,
                       (shift + l->low + 0.5 - e->high) / e->pitch,
                       (shift + l->high - 0.5 - e->low) / e->pitch};
}

/* Keeps the needs by falling stage. */
static void add_need(orderer *o, use *early, use *late)
{
    int at = 0;

    while (at < o->needs.count && o->needs.at[at].stage > early->stage)
        at++;

    pool_need *old = at < o->needs.count ? &o->needs.at[at] : NULL;
    if (old && old->stage == early->stage && old->is_whole)
        return;

    pool_need need = need_between(o, early, late);
    if (old && old->stage == need.stage && (need.is_whole || need.scale == old->scale)) {
        *old = (pool_need){need.stage, need.is_whole, need.scale, fmin(need.low, old->low),
                           fmax(need.high, old->high)};
        return;
    }
    VEC_PUSH(o->scratch, &o->needs, need);
    for (int i = o->needs.count - 1; i > at; i--)
        o->needs.at[i] = o->needs.at[i - 1];
    o->needs.at[at] = need;
}

/* The uses stand by stage, and one stage may have thousands. */
static int count_before(const use_list *uses, int stage)
{
    int low = 0, high = uses->count;

    while (low < high) {
        int middle = low + (high - low) / 2;
        if (uses->at[middle].stage < stage)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void wait_for_uses(orderer *o, const use_list *earlier, use *late, bool of_own_buffer,
                          bool of_other_buffers)
{
    int oldest = late->stage - o->binding->graph.window;

    if (!earlier->at)
        return;
    for (int i = count_before(earlier, late->stage) - 1; i >= 0 && earlier->at[i].stage >= oldest;
         i--) {
        use *early = &earlier->at[i];
        bool clashes =
            early->buffer == late->buffer
                ? of_own_buffer
                : of_other_buffers && early->start < late->end && late->start < early->end;
        if (clashes)
            add_need(o, early, late);
    }
}

static void add_use(orderer *o, int stage, const runtime_step *step, int buffer, bool writes)
{
    const runtime_place *place = &o->binding->places[buffer];
    use u = {.step = step, .stage = stage, .buffer = buffer};

    if (place->space == RUNTIME_WORKSPACE) {
        u.start = place->at;
        u.end = place->at + o->temporaries[buffer].bytes;
    } else if (place->space == RUNTIME_OVERWRITTEN) {
        u.start = -1 - place->at;
        u.end = u.start + 1;
    } else if (place->space != RUNTIME_OUTPUT) {
        return;
    }
    /* Those that write one buffer write different elements of it. */
    wait_for_uses(o, &o->writes, &u, !writes, writes);
    if (writes)
        wait_for_uses(o, &o->reads, &u, true, true);
    VEC_PUSH(o->scratch, writes ? &o->writes : &o->reads, u);
}

static void add_uses(orderer *o, int stage, const runtime_step *step, bool packs)
{
    const kernel_nest *nest = step->nest;
    int read_count = nest->buffer_count - nest->written_count;

    ERROR_ASSERT(nest->written_count > 0);
    if (step->pack_tasks)
        add_use(o, stage, step, step->gemm->packed, packs);
    if (packs)
        add_use(o, stage, step, nest->gemm.b.buffer, false);
    for (int i = 0; !packs && i < nest->buffer_count; i++)
        add_use(o, stage, step, nest->buffers[i], i >= read_count);
    if (step->member && step->member->sums)
        add_use(o, stage, step, step->member->partials, true);
    for (int i = 0; step->overwrites && i < o->program->check_count; i++)
        add_use(o, stage, step, o->program->checks[i].values[0].buffer, false);
}

/* A stage that fills the seats starts with the first, so the same rows meet the same seat in each.
 * A narrower one follows its source, unless another has. */
static int choose_home(orderer *o, const pool_stage *s)
{
    int spacing = o->binding->graph.seats / s->tasks;

    if (spacing <= 1)
        return 0;
    for (int i = 0; i < s->need_count; i++) {
        int source = s->needs[i].stage;
        if (o->stages[source].tasks == s->tasks && !o->has_heir[source]) {
            o->has_heir[source] = true;
            return o->stages[source].home;
        }
    }
    return o->homes++ % spacing;
}

static void order_stage(orderer *o, int stage)
{
    const runtime_stage *own = &o->binding->stages[stage];
    pool_stage *s = &o->stages[stage];

    s->tasks = (int)base_min(own->packs ? own->steps->pack_tasks : own->steps->tasks,
                             (int64_t)o->binding->threads * POOL_MOST_IN_SHARE);
    o->needs.count = 0;
    for (int i = 0; i < own->step_count; i++)
        add_uses(o, stage, &own->steps[i], own->packs);
    s->need_count = o->needs.count;
    s->needs = mem_copy(o->arena, o->needs.at, (size_t)o->needs.count * sizeof *s->needs);
    s->home = choose_home(o, s);
    for (int i = 0; i < s->need_count; i++) {
        if (!s->needs[i].is_whole) {
            find_points(o, stage);
            find_points(o, s->needs[i].stage);
        }
    }
}

void runtime_order_tasks(runtime_binding *binding, const kernel_program *program,
                         const kernel_target *target, const runtime_temporary *temporaries,
                         mem_arena *scratch)
{
    orderer o = {binding, program, target, temporaries, &binding->entry.arena, scratch};
    pool_graph *graph = &binding->graph;

    form_stages(binding, target, o.arena);
    graph->seats = binding->threads;
    graph->window = (int)base_min(base_max(2L * graph->seats, NARROWEST_WINDOW), WIDEST_WINDOW);
    graph->stages = o.stages = MEM_NEW(o.arena, pool_stage, graph->stage_count);
    o.has_heir = MEM_NEW(scratch, bool, graph->stage_count);
    for (int stage = 0; stage < graph->stage_count; stage++)
        order_stage(&o, stage);
}
