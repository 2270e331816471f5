/* Drops what the user's regions make. The marks are only advice: a node that they misjudge costs
 * memory or time, and never changes a result. */
#include "passes/recompute/timeline.h"

#include "passes/rewrite.h"

/* Results this small, or this many times smaller than what they sum, are not worth a kernel. */
enum { TINY_BYTES = 64, SUMMARY = 16 };
enum { NO_REGION = 0, MANY_REGIONS = INT32_MIN };

typedef struct {
    int region; /* The user's number, or below 0 for connected nodes without one. */
    int pass; /* 0 in the first forward pass, 1 in its backward pass, 2 in the next forward one. */
    bool varies; /* A constant may be shared by both directions, whatever its marks. */

    /* Of an anchor. */
    double summed; /* The bytes of which it is a statistic. */
    int home;      /* Of a backward one: the one region from which alone it follows. */
} fact;

static bool in_region(const ir_node *n)
{
    unsigned marks = n->origin.marks & (IR_RECOMPUTE | IR_BACKWARD | IR_OPTIMIZER);

    return marks == IR_RECOMPUTE && !ops_has(n, OP_GIVEN);
}

static int root_of(int *parent, int id)
{
    while (parent[id] != id)
        id = parent[id] = parent[parent[id]];
    return id;
}

static void find_regions(const ir_graph *g, fact *facts)
{
    int *parent = MEM_NEW(g->context->scratch, int, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        parent[id] = id;
        for (int i = 0; in_region(n) && !n->origin.region && i < n->input_count; i++)
            if (in_region(n->in[i]) && !n->in[i]->origin.region)
                parent[root_of(parent, n->in[i]->id)] = id;
    }
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        if (in_region(n))
            facts[id].region = n->origin.region ? n->origin.region : -1 - root_of(parent, id);
    }
}

/* Not every backward node has the mark: those of a custom gradient lack it. They count if they
 * follow a backward node, or are elementwise and serve only such nodes. */
static void find_passes(const ir_graph *g, fact *facts)
{
    const bool *live = pass_live(g->context->scratch, g);
    bool *serves_forward = MEM_NEW(g->context->scratch, bool, g->nodes.count);

    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        fact *own = &facts[id];
        own->varies = ops_is(n, OP_INPUT);
        for (int i = 0; i < n->input_count; i++) {
            const fact *in = &facts[n->in[i]->id];
            own->pass = in->pass > own->pass ? in->pass : own->pass;
            own->varies |= in->varies;
        }
        if (own->pass % 2 ? in_region(n) : own->varies && (n->origin.marks & IR_BACKWARD))
            own->pass++;
    }
    for (int i = 0; i < g->outputs.count; i++)
        serves_forward[g->outputs.at[i]->id] = true;
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = g->nodes.at[id];
        if (!serves_forward[id] && !in_region(n) && ops_has(n, OP_MAP | OP_VIEW))
            facts[id].pass |= 1;
        for (int i = 0; live[id] && facts[id].pass % 2 == 0 && i < n->input_count; i++)
            serves_forward[n->in[i]->id] = true;
    }
}

static bool is_slight(const recompute_value *v, fact *facts)
{
    double *summed = &facts[v->node->id].summed;

    for (int i = 0; i < v->sources.count; i++) {
        const recompute_value *source = v->sources.at[i];
        double bytes = facts[source->node->id].summed;
        if (ops_is(v->node, OP_REDUCE) && source->bytes > bytes)
            bytes = source->bytes;
        *summed = bytes > *summed ? bytes : *summed;
    }
    if (v->bytes * SUMMARY > *summed)
        *summed = 0;
    return *summed > 0 || v->bytes <= TINY_BYTES;
}

static void keep_inputs(const recompute_timeline *t, const fact *facts)
{
    for (const recompute_value *v = t->values; v < t->end; v++) {
        int region = facts[v->node->id].region;
        for (int i = 0; region && i < v->sources.count; i++)
            if (facts[v->sources.at[i]->node->id].region != region)
                v->sources.at[i]->is_dropped = false;
    }
}

/* Some backward work, such as the slope of an activation, needs no gradient. The plan runs it
 * during the forward pass. */
static int find_home(const recompute_value *v, const fact *facts)
{
    int home = NO_REGION;

    if (ops_is(v->node, OP_CONTRACT))
        return MANY_REGIONS;
    for (int i = 0; i < v->sources.count; i++) {
        const fact *source = &facts[v->sources.at[i]->node->id];
        int other = source->pass % 2               ? source->home
                    : v->sources.at[i]->is_dropped ? source->region
                                                   : NO_REGION;
        if (other != NO_REGION)
            home = home == NO_REGION || home == other ? other : MANY_REGIONS;
    }
    return home;
}

void recompute_drop_regions(recompute_timeline *t)
{
    const ir_graph *g = t->plan->g;
    fact *facts = MEM_NEW(t->plan->arena, fact, g->nodes.count);

    find_regions(g, facts);
    find_passes(g, facts);
    for (recompute_value *v = t->values; v < t->end; v++) {
        v->is_dropped = !is_slight(v, facts) && !v->must_stay && facts[v->node->id].region;
        v->until = v->time;
    }
    keep_inputs(t, facts);

    for (recompute_value *v = t->values; v < t->end; v++) {
        fact *own = &facts[v->node->id];
        own->home = own->pass % 2 ? find_home(v, facts) : NO_REGION;

        /* What comes too early is dropped too, which moves it to its readers. A concat may be the
         * padded form of a region's input. */
        bool is_early = own->home == NO_REGION ? own->pass % 2 && ops_is(v->node, OP_CONCAT)
                                               : own->home != MANY_REGIONS;
        if (is_early && !v->must_stay && !ops_is(v->node, OP_REDUCE) && !is_slight(v, facts))
            v->is_dropped = true;
        for (int i = 0; i < v->sources.count; i++) {
            const fact *source = &facts[v->sources.at[i]->node->id];
            bool reads_original = own->pass <= source->pass || own->region == source->region ||
                                  (is_early && !v->is_dropped && !v->is_part);
            if (source->region && reads_original)
                v->sources.at[i]->until = v->time;
        }
    }
    recompute_play(t);
}
