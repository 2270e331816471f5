#include "plugin/rebuild.h"

/* Leaving one loop may cut the lists of the next, or lay bare those inside it. The last attempt
 * rebuilds nothing, and so always succeeds. */
enum { ATTEMPTS = 8 };

static plugin_survey *survey(const plugin_survey *blank, const tf_graph *graph)
{
    plugin_survey *s = mem_copy(blank->arena, blank, sizeof *blank);

    s->graph = graph;
    if (!plugin_survey_graph(s))
        return NULL;
    plugin_find_conditions(s);
    plugin_find_variables(s);
    plugin_find_roles(s);
    return s;
}

static plugin_survey *survey_derived(const plugin_survey *blank, plugin_survey *s,
                                     const tf_graph *derived)
{
    s = derived ? survey(blank, derived) : s;
    ERROR_ASSERT(s);
    return s;
}

/* Adds to `left` the rebuilt nodes that no cluster holds. Returns whether there is any. */
static bool find_strays(const plugin_survey *s, map *left)
{
    bool any = false;

    for (int i = 0; i < s->count; i++) {
        const plugin_node *n = &s->nodes[i];
        const tf_attr *key = n->cluster ? NULL : tf_find_attr(n->def, PLUGIN_REBUILT);
        if (key && key->bytes) {
            *map_slot(left, key->bytes->data, key->bytes->length) = left;
            any = true;
        }
    }
    return any;
}

plugin_survey *plugin_plan(const plugin_survey *blank)
{
    map left = {.arena = blank->arena};
    plugin_survey start = *blank;

    for (int attempt = 1;; attempt++) {
        bool is_last = attempt == ATTEMPTS;
        plugin_survey *s = survey(&start, start.graph);
        if (!s)
            return NULL;
        if (!is_last) {
            s = survey_derived(&start, s, plugin_fetch_calls(s, &left));
            s = survey_derived(&start, s, plugin_rebuild_frames(s, &left));
        }
        plugin_leave_constants(s);
        plugin_leave_lists(s, is_last ? NULL : &left);

        bool is_cut = plugin_partition_with_lists(s, &left);
        if (is_last || !(find_strays(s, &left) || is_cut))
            return s;
        start.properties = s->properties;
        start.attempt = attempt;
    }
}
