/* The gradient of a v1 loop keeps the forward values on stacks, which are resources. A stack can be
 * a tensor list instead, handed from loop to loop, if those loops make all its accesses. */
#include "plugin/regions.h"

#include <string.h>

int plugin_stack_of(const plugin_survey *s, const tf_node *def)
{
    if (!def->input_count || !(plugin_is(def, "StackPushV2") || plugin_is(def, "StackPopV2")))
        return -1;

    int stack = plugin_origin(s, def->in[0]).node;
    const plugin_node *n = &s->nodes[stack];
    bool is_plain = plugin_is(n->def, "StackV2") && !n->preserved &&
                    tf_to_dtype(tf_int(n->def, "elem_type", 0)) != IR_NONE &&
                    !plugin_excludes(s->options, def->op);
    return is_plain ? stack : -1;
}

/* Its outermost unit must be a loop that runs once for each stack that is made. */
static bool can_carry(const plugin_regions *r, int user, int stack)
{
    const plugin_unit *unit = r->spots[user].home;

    while (unit && unit->home)
        unit = unit->home;
    return unit && unit->region->is_loop && unit->region->arms->parent == r->spots[stack].arm;
}

bool plugin_leave_split_stacks(const plugin_regions *r, map *left)
{
    const plugin_survey *s = r->s;
    bool *is_split = MEM_NEW(s->arena, bool, s->count), any = false;

    for (int i = 0; i < s->count; i++) {
        const tf_node *def = s->nodes[i].def;
        for (int k = 0; k < def->input_count; k++) {
            int source = plugin_origin(s, def->in[k]).node;
            if (plugin_is(s->nodes[source].def, "StackV2") && !can_carry(r, i, source))
                is_split[source] = true;
        }
    }
    for (int i = 0; i < s->count; i++) {
        int stack = r->spots[i].home ? plugin_stack_of(s, s->nodes[i].def) : -1;
        if (stack >= 0 && is_split[stack]) {
            const char *name = s->nodes[r->spots[i].home->region->pivot].def->name;
            *map_slot(left, name, strlen(name)) = left;
            any = true;
        }
    }
    return any;
}
