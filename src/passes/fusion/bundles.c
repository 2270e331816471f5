/* Orders the groups, and bundles independent ones into one parallel region. */
#include "passes/fusion/plan.h"

/* Multiply-adds from which a contraction fills the threads and the caches alone. */
#define LARGE_CONTRACTION 2e6

typedef VEC(fusion_group *) group_list;

typedef struct {
    int waiting; /* Reads of groups that are not yet placed. */
    bool is_large;
    group_list readers;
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
    if (!own->waiting)
        VEC_PUSH(s->plan->arena, &s->ready, group);
}

/* Small groups run as soon as they can, while what they read is in the cache. Only when there is
 * none does the earliest large one run. */
static void take_bundle(scheduler *s)
{
    bool bundles = pass_fuses(s->plan->options, PASS_FUSE_BUNDLE);
    int first = s->placed.count, left = 0, earliest = 0;

    for (int i = 0; i < s->ready.count; i++) {
        fusion_group *group = s->ready.at[i];
        if (bundles && !s->of[group->place].is_large) {
            VEC_PUSH(s->plan->arena, &s->placed, group);
            continue;
        }
        s->ready.at[left++] = group;
        if (group->place < s->ready.at[earliest]->place)
            earliest = left - 1;
    }
    if (s->placed.count == first) {
        VEC_PUSH(s->plan->arena, &s->placed, s->ready.at[earliest]);
        s->ready.at[earliest] = s->ready.at[--left];
    }
    s->ready.count = left;
}

void fusion_order_bundles(fusion_plan *plan)
{
    scheduler s = {plan, MEM_NEW(plan->arena, dependence, plan->order.count)};

    for (int i = 0; i < plan->order.count; i++)
        if (plan->order.at[i])
            link_group(&s, plan->order.at[i]);

    for (int bundle = 0, done = 0; s.ready.count; bundle++) {
        take_bundle(&s);
        for (; done < s.placed.count; done++) {
            const group_list *readers = &s.of[s.placed.at[done]->place].readers;
            s.placed.at[done]->bundle = bundle;
            for (int i = 0; i < readers->count; i++) {
                fusion_group *reader = readers->at[i];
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
