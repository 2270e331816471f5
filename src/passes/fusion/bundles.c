/* Orders the groups, and bundles independent ones into one parallel region. */
#include "passes/fusion/plan.h"
#include "passes/position.h"

/* Multiply-adds from which a contraction fills the threads and the caches alone. */
#define LARGE_CONTRACTION 2e6

enum { MOST_SIBLINGS = 4 }; /* Their results all take memory at once. */

typedef VEC(fusion_group *) group_list;

typedef struct {
    int waiting; /* Reads of groups that are not yet placed. */
    bool is_large;
    group_list readers;
    group_list fills; /* Of an outermost concat: the parts that wait for another part. */
    bool has_source;  /* Likewise: whether it has such another part. */
} dependence;

typedef struct {
    fusion_plan *plan;
    dependence *of; /* By a group's place. */
    group_list ready, placed;
} scheduler;

static void link_group(scheduler *s, fusion_group *group)
{
    dependence *own = &s->of[group->place];

    for (int i = 0; i < group->members.count; i++) {
        const fusion_node *member = &s->plan->nodes[group->members.at[i]->id];
        for (int j = 0; j < member->reads.count; j++) {
            const fusion_group *source = s->plan->nodes[member->reads.at[j].source->id].group;
            if (source && source != group) {
                VEC_PUSH(s->plan->arena, &s->of[source->place].readers, group);
                own->waiting++;
            }
        }
    }
    if (group->kind == FUSION_CONTRACTION) {
        const ir_shape *a = &group->leader->in[0]->shape;
        own->is_large =
            sym_typical(group->steps) * sym_typical(a->dim[a->rank - 1]) > LARGE_CONTRACTION;
    }
}

/* The concat whose buffer holds all of a concat's. */
static dependence *outermost(const scheduler *s, const fusion_group *concat)
{
    dependence *own = &s->of[concat->place];

    while (own->readers.count && own->readers.at[0]->kind == FUSION_CONCAT)
        own = &s->of[own->readers.at[0]->place];
    return own;
}

static bool is_fill(const scheduler *s, const fusion_group *group)
{
    const dependence *own = &s->of[group->place];

    return !own->waiting && !group->streams && own->readers.count == 1 &&
           own->readers.at[0]->kind == FUSION_CONCAT;
}

/* Padding could be written at any time, but from then on its buffer is in use. So it runs together
 * with the first of the other parts. */
static void find_ready(scheduler *s)
{
    const fusion_plan *plan = s->plan;

    for (int i = 0; i < plan->order.count; i++) {
        const fusion_group *group = plan->order.at[i];
        if (!group || group->kind == FUSION_CONCAT || is_fill(s, group))
            continue;
        for (int j = 0; j < s->of[i].readers.count; j++)
            if (s->of[i].readers.at[j]->kind == FUSION_CONCAT)
                outermost(s, s->of[i].readers.at[j])->has_source = true;
    }
    for (int i = 0; i < plan->order.count; i++) {
        fusion_group *group = plan->order.at[i];
        if (!group || s->of[i].waiting)
            continue;

        dependence *whole = is_fill(s, group) ? outermost(s, s->of[i].readers.at[0]) : NULL;
        VEC_PUSH(plan->arena, whole && whole->has_source ? &whole->fills : &s->ready, group);
    }
}

static void place_fills(scheduler *s, const fusion_group *concat)
{
    group_list *fills = &outermost(s, concat)->fills;

    for (int i = 0; i < fills->count; i++)
        VEC_PUSH(s->plan->arena, &s->placed, fills->at[i]);
    fills->count = 0;
}

static bool precedes(const fusion_group *a, const fusion_group *b)
{
    return a->stage != b->stage ? a->stage < b->stage : a->place < b->place;
}

/* Whether both are products of one left operand, as query, key and value are. */
static bool are_siblings(const fusion_group *a, const fusion_group *b)
{
    return a->kind == FUSION_CONTRACTION && b->kind == FUSION_CONTRACTION && a->stage == b->stage &&
           pass_below_reshapes(a->leader->in[0]) == pass_below_reshapes(b->leader->in[0]);
}

static void take_siblings(scheduler *s, const fusion_group *first)
{
    int left = 0;

    for (int i = 0, taken = 1; i < s->ready.count; i++) {
        fusion_group *group = s->ready.at[i];
        if (are_siblings(first, group) && taken++ < MOST_SIBLINGS)
            VEC_PUSH(s->plan->arena, &s->placed, group);
        else
            s->ready.at[left++] = group;
    }
    s->ready.count = left;
}

/* Small groups run as soon as they can, while what they read is in the cache. Only when there is
 * none does the earliest large one run, with its siblings. */
static void take_bundle(scheduler *s)
{
    bool bundles = pass_fuses(s->plan->options, PASS_FUSE_BUNDLE);
    int first = s->placed.count, left = 0, earliest = 0, stage = INT32_MAX;

    for (int i = 0; i < s->ready.count; i++)
        stage = s->ready.at[i]->stage < stage ? s->ready.at[i]->stage : stage;
    for (int i = 0; i < s->ready.count; i++) {
        fusion_group *group = s->ready.at[i];
        if (bundles && group->stage == stage && !s->of[group->place].is_large) {
            VEC_PUSH(s->plan->arena, &s->placed, group);
            continue;
        }
        s->ready.at[left++] = group;
        if (precedes(group, s->ready.at[earliest]))
            earliest = left - 1;
    }
    s->ready.count = left;
    if (s->placed.count > first)
        return;
    VEC_PUSH(s->plan->arena, &s->placed, s->ready.at[earliest]);
    s->ready.at[earliest] = s->ready.at[--s->ready.count];
    if (bundles)
        take_siblings(s, s->placed.at[first]);
}

void fusion_order_bundles(fusion_plan *plan)
{
    scheduler s = {plan, MEM_NEW(plan->arena, dependence, plan->order.count)};

    for (int i = 0; i < plan->order.count; i++)
        if (plan->order.at[i])
            link_group(&s, plan->order.at[i]);
    find_ready(&s);

    for (int bundle = 0, done = 0; s.ready.count; bundle++) {
        take_bundle(&s);
        for (; done < s.placed.count; done++) {
            const group_list *readers = &s.of[s.placed.at[done]->place].readers;
            s.placed.at[done]->bundle = bundle;
            for (int i = 0; i < readers->count; i++) {
                fusion_group *reader = readers->at[i];
                if (reader->kind == FUSION_CONCAT)
                    place_fills(&s, reader);

                /* A concat is complete when its parts are. */
                group_list *list = reader->kind == FUSION_CONCAT ? &s.placed : &s.ready;
                if (--s.of[reader->place].waiting == 0)
                    VEC_PUSH(plan->arena, list, reader);
            }
        }
    }
    plan->order.at = s.placed.at;
    plan->order.count = s.placed.count;
}
