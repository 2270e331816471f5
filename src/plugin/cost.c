/* The cost rule: which of the possible clusters are worth having.
 *
 * A cluster's call costs about as much as three of TensorFlow's nodes. Once in a graph that is lost
 * in the cost of calling the graph, so there a doubtful cluster is kept for what it may gain. In a
 * loop, or among many, it must be likely to pay. */
#include "plugin/survey.h"

#include <string.h>

enum {
    FEW_NODES = 2,
    EVEN_NODES = 4, /* They save in dispatch what the cluster costs. */
    MANY_NODES = 16,
    TINY_ELEMENTS = 1024,
    EVEN_ELEMENTS = 8192, /* One pass less over so many saves what the cluster costs. */
    TYPICAL_SIZE = 32,    /* Of a dimension that is not known. */
    FEW_CLUSTERS = 2,
};

typedef enum { LOSES, DOUBTFUL, PAYS } verdict;

/* Of the largest input. */
typedef struct {
    bool is_unknown;
    double elements; /* A guess, if it is unknown. */
} bulk;

static double guess_elements(const plugin_shape *shape)
{
    double count = shape->rank < 0 ? TYPICAL_SIZE : 1;

    for (int i = 0; i < shape->rank; i++)
        count *= shape->dim[i] < 0 ? TYPICAL_SIZE : (double)shape->dim[i];
    return count;
}

static bulk weigh_inputs(plugin_survey *s, const plugin_cluster *cluster)
{
    bulk most = {0};

    for (int i = 0; i < cluster->members.count && most.elements < EVEN_ELEMENTS; i++) {
        const plugin_node *n = &s->nodes[cluster->members.at[i]];
        for (int k = 0; n->role != ROLE_RELAY && k < n->def->input_count; k++) {
            const plugin_node *source = &s->nodes[n->def->in[k].node];
            if (source->cluster == cluster && source->role != ROLE_RELAY)
                continue;

            plugin_shape shape = plugin_shape_of(s, n->def->in[k]);
            double elements = guess_elements(&shape);
            most.is_unknown |= plugin_element_count(&shape) < 0;
            most.elements = elements > most.elements ? elements : most.elements;
        }
    }
    return most;
}

/* Whether it maps floats that another member has computed, so that the two can fuse. */
static bool fuses(const plugin_survey *s, const plugin_node *n)
{
    for (int i = 0; n->support.work == TF_WORK_MAP && i < n->def->input_count; i++) {
        const plugin_node *source = &s->nodes[n->def->in[i].node];
        if (source->cluster == n->cluster && source->role == ROLE_COMPUTE &&
            ir_is_float(tf_to_dtype(plugin_type(s, n->def->in[i]))))
            return true;
    }
    return false;
}

/* A loop pays, and a contraction of more than tiny tensors. So do many nodes, for the dispatch that
 * they save, and a few that fuse over real data. Input pipelines and loop counters have a few nodes
 * on integers or scalars, or side by side. */
static verdict judge(plugin_survey *s, const plugin_cluster *cluster)
{
    int computing = 0, mapping = 0;
    bool heavy = false, loops = false, fusing = false;

    for (int i = 0; i < cluster->members.count; i++) {
        const plugin_node *n = &s->nodes[cluster->members.at[i]];
        if (n->role != ROLE_COMPUTE && n->role != ROLE_APPLY && !plugin_is_gather(n->def))
            continue;
        computing++;
        heavy |= n->support.work == TF_WORK_HEAVY;
        loops |= strstr(n->def->op, "While") != NULL;
        mapping += n->support.work == TF_WORK_MAP;
        fusing = fusing || fuses(s, n);
    }
    if (s->options->min_nodes)
        return computing >= s->options->min_nodes ? PAYS : LOSES;
    if (loops || mapping >= MANY_NODES)
        return PAYS;
    if (heavy)
        return mapping >= EVEN_NODES || weigh_inputs(s, cluster).elements >= TINY_ELEMENTS
                   ? PAYS
                   : DOUBTFUL;
    if (mapping < FEW_NODES || !fusing)
        return LOSES;

    bulk input = weigh_inputs(s, cluster);
    if (!input.is_unknown && input.elements < TINY_ELEMENTS)
        return LOSES;
    return input.elements >= EVEN_ELEMENTS || mapping >= EVEN_NODES ? PAYS : DOUBTFUL;
}

void plugin_keep_what_pays(plugin_survey *s, plugin_cluster *possible, int count)
{
    verdict *verdicts = MEM_NEW(s->arena, verdict, count);
    int doubtful = 0;

    for (int i = 0; i < count; i++) {
        verdicts[i] = judge(s, &possible[i]);
        doubtful += verdicts[i] == DOUBTFUL;
    }
    for (int i = 0; i < count; i++) {
        plugin_cluster *cluster = &possible[i];
        if (verdicts[i] == PAYS || (verdicts[i] == DOUBTFUL && doubtful <= FEW_CLUSTERS &&
                                    !s->nodes[cluster->members.at[0]].condition->frame)) {
            cluster->id = s->clusters.count;
            VEC_PUSH(s->arena, &s->clusters, cluster);
            continue;
        }
        for (int k = 0; k < cluster->members.count; k++)
            s->nodes[cluster->members.at[k]].cluster = NULL;
    }
}
