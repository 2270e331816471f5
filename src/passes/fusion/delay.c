/* Random draws, masks and converted weights need no activation, so all of them are ready at the
 * start. Made then, they would fill the workspace, and be cold by the time that they are read. This
 * moves each to just before its first reader. */
#include "passes/fusion/plan.h"

#include <stdlib.h>

enum { WORTH_DELAYING_BYTES = 64 * 1024 };

typedef struct {
    fusion_group *group;
    bool is_source; /* It needs only what is given, and other sources. */
    bool is_large;  /* It, or a source that it needs, is worth the delay. */
    bool must_stay;
    struct moment {
        int bundle, lead; /* It runs that many bundles before the one of this number. */
    } at, needed;
} entry;

static entry *source_of(const fusion_plan *plan, entry *entries, const fusion_node *member, int i)
{
    const fusion_group *group = plan->nodes[member->reads.at[i].source->id].group;

    return group && group != member->group ? &entries[group->place] : NULL;
}

static void describe(const fusion_plan *plan, entry *entries, fusion_group *group)
{
    entry *e = &entries[group->place];

    *e = (entry){group, .at = {group->bundle}, .needed = {INT32_MAX},
                 .is_source = group->kind == FUSION_MAP || group->kind == FUSION_ROUTINE ||
                              sym_typical(group->steps) < WORTH_DELAYING_BYTES};
    for (int i = 0; i < group->members.count; i++) {
        const ir_node *n = group->members.at[i];
        const fusion_node *member = &plan->nodes[n->id];
        e->is_large |=
            sym_typical(ir_count(plan->g, n)) * ir_dtype_size(n->dtype) >= WORTH_DELAYING_BYTES;
        e->must_stay |= member->is_kept || group->kind == FUSION_CONCAT;
        for (int j = 0; j < member->reads.count; j++) {
            entry *source = source_of(plan, entries, member, j);
            if (!source)
                continue;

            e->is_source &= source->is_source;
            e->is_large |= source->is_large;
            source->must_stay |= group->kind == FUSION_CONCAT;
        }
    }
    e->is_source &= group->kind != FUSION_CONTRACTION;
}

static int compare_moments(struct moment a, struct moment b)
{
    return a.bundle != b.bundle ? (a.bundle > b.bundle) - (a.bundle < b.bundle) : b.lead - a.lead;
}

static int by_moment(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    int order = compare_moments(a->at, b->at);

    return order ? order : a->group->place - b->group->place;
}

static void settle(const fusion_plan *plan, entry *entries, entry *e)
{
    if (e->is_source && e->is_large && !e->must_stay && e->needed.bundle > e->at.bundle + 1 &&
        e->needed.bundle != INT32_MAX)
        e->at = (struct moment){e->needed.bundle, e->needed.lead + 1};
    for (int i = 0; i < e->group->members.count; i++) {
        const fusion_node *member = &plan->nodes[e->group->members.at[i]->id];
        for (int j = 0; j < member->reads.count; j++) {
            entry *source = source_of(plan, entries, member, j);
            if (source && compare_moments(e->at, source->needed) < 0)
                source->needed = e->at;
        }
    }
}

void fusion_delay_sources(fusion_plan *plan)
{
    int count = plan->order.count;
    entry *entries = MEM_NEW(plan->arena, entry, count);

    for (int i = 0; i < count; i++) {
        plan->order.at[i]->place = i;
        describe(plan, entries, plan->order.at[i]);
    }
    for (int i = count - 1; i >= 0; i--)
        settle(plan, entries, &entries[i]);
    qsort(entries, (size_t)count, sizeof *entries, by_moment);
    for (int i = 0, bundle = 0; i < count; i++) {
        bundle += i > 0 && compare_moments(entries[i - 1].at, entries[i].at) != 0;
        plan->order.at[i] = entries[i].group;
        plan->order.at[i]->place = i;
        plan->order.at[i]->bundle = bundle;
    }
}
