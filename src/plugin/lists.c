/* A tensor list in the engine is not one of TensorFlow's variants, and neither is an optional. So
 * the nodes that they connect form groups, and a group is in one cluster or in none. */
#include "plugin/rebuild.h"

#include <string.h>

enum { NO_GROUP = -1, MOST_DELAYS = 4 };

static int root_of(int *groups, int node)
{
    if (groups[node] == NO_GROUP)
        groups[node] = node;
    while (groups[node] != node)
        node = groups[node] = groups[groups[node]];
    return node;
}

/* For each node, the one that stands for its group. */
static int *find_groups(const plugin_survey *s)
{
    int *groups = MEM_NEW(s->arena, int, s->count);

    for (int i = 0; i < s->count; i++)
        groups[i] = NO_GROUP;
    for (int i = 0; i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        if (s->nodes[i].fetched && plugin_type(s, (tf_edge){i, 0}) == TF_TYPE_VARIANT)
            root_of(groups, i);
        for (int k = 0; k < def->input_count; k++) {
            if (plugin_type(s, def->in[k]) == TF_TYPE_VARIANT) {
                int root = root_of(groups, def->in[k].node);
                groups[root_of(groups, i)] = root;
            }
        }
    }
    for (int i = 0; i < s->count; i++)
        if (groups[i] != NO_GROUP)
            groups[i] = root_of(groups, i);
    return groups;
}

void plugin_leave_lists(plugin_survey *s, const map *left)
{
    const int *groups = find_groups(s);
    bool *stays = MEM_NEW(s->arena, bool, s->count);

    for (int i = 0; i < s->count; i++) {
        const plugin_node *n = &s->nodes[i];
        if (groups[i] != NO_GROUP)
            stays[groups[i]] |=
                !left || n->role < ROLE_RELAY || n->condition != s->nodes[groups[i]].condition ||
                (n->fetched && plugin_type(s, (tf_edge){i, 0}) == TF_TYPE_VARIANT) ||
                map_get(left, n->def->name, strlen(n->def->name));
    }
    for (int i = 0; i < s->count; i++)
        if (groups[i] != NO_GROUP && stays[groups[i]])
            s->nodes[i].role = ROLE_OUTSIDE;
}

/* For each node, whether its group lies on both sides of a boundary. NULL if none does. */
static const bool *find_cut(const plugin_survey *s)
{
    const int *groups = find_groups(s);
    bool *is_cut = MEM_NEW(s->arena, bool, s->count), any = false;

    for (int i = 0; i < s->count; i++)
        if (groups[i] != NO_GROUP && s->nodes[i].cluster != s->nodes[groups[i]].cluster)
            any = is_cut[groups[i]] = true;
    for (int i = 0; i < s->count; i++)
        is_cut[i] = groups[i] != NO_GROUP && is_cut[groups[i]];
    return any ? is_cut : NULL;
}

/* A group that is cut may only have begun too early, before something that its later nodes wait
 * for. Making it late can cut another, which waits for it. Returns whether any was not late yet. */
static bool delay(plugin_survey *s, const bool *is_cut)
{
    bool any = false;

    for (int i = 0; i < s->count; i++) {
        any |= is_cut[i] && !s->nodes[i].is_late;
        s->nodes[i].is_late |= is_cut[i];
    }
    return any;
}

bool plugin_partition_with_lists(plugin_survey *s, map *left)
{
    const bool *is_cut;
    int delays = 0;

    do {
        plugin_partition(s);
        is_cut = find_cut(s);
    } while (is_cut && delays++ < MOST_DELAYS && delay(s, is_cut));
    for (int i = 0; is_cut && i < s->count; i++) {
        const char *name = s->nodes[i].def->name;
        if (is_cut[i]) {
            *map_slot(left, name, strlen(name)) = left;
            s->nodes[i].cluster = NULL;
        }
    }
    return is_cut != NULL;
}
