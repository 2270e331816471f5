/* Finds the loops and branches, and leaves those that a functional node could not stand for. */
#include "plugin/regions.h"

#include "plugin/draws.h"
#include "runtime/warnings.h"

#include <string.h>

enum { MOST_DEPTH = 32 };

typedef struct {
    plugin_regions r;
    plugin_region **loops; /* By frame. */
    map branches;
} finder;

static plugin_region *region_of(const plugin_arm *arm)
{
    return arm ? arm->region : NULL;
}

plugin_region *plugin_region_around(const plugin_region *region)
{
    return region_of(region->arms[0].parent);
}

void plugin_leave_region(plugin_region *region)
{
    for (; region; region = plugin_region_around(region))
        region->is_left = true;
}

bool plugin_is_taken(const plugin_region *region)
{
    return region && !region->is_left;
}

static bool is_within(const plugin_arm *inner, const plugin_arm *outer)
{
    while (inner && inner != outer)
        inner = inner->parent;
    return inner == outer;
}

static plugin_region *add_region(finder *f, int ways, const plugin_arm *parent)
{
    mem_arena *arena = f->r.s->arena;
    plugin_region *region = MEM_NEW(arena, plugin_region, 1);

    *region = (plugin_region){.pivot = -1, .ways = ways, .arms = MEM_NEW(arena, plugin_arm, ways)};
    for (int i = 0; i < ways; i++)
        region->arms[i] = (plugin_arm){region, parent};
    VEC_PUSH(arena, &f->r.regions, region);
    return region;
}

static const plugin_arm *arm_on_edge(const finder *f, tf_edge edge)
{
    const plugin_spot *source = &f->r.spots[edge.node];

    if (!source->opens || !tf_is_switch(f->r.s->nodes[edge.node].def))
        return source->arm;
    if (edge.port >= 0 && edge.port < source->opens->ways)
        return &source->opens->arms[edge.port];
    if (source->opens->is_loop)
        plugin_leave_region(source->opens);
    return source->arm;
}

/* The innermost arm of the node's inputs. It must lie within all the others. */
static const plugin_arm *arm_of_inputs(const finder *f, const tf_node *def)
{
    const plugin_arm *arm = NULL;

    for (int i = 0; i < def->input_count + def->control_count; i++) {
        if (tf_is_back_edge(f->r.s->nodes[def->in[i].node].def))
            continue;

        const plugin_arm *other = arm_on_edge(f, def->in[i]);
        if (is_within(other, arm)) {
            arm = other;
        } else if (!is_within(arm, other)) {
            plugin_leave_region(region_of(arm));
            plugin_leave_region(region_of(other));
        }
    }
    return arm;
}

static void place_enter(finder *f, int node)
{
    const plugin_node *n = &f->r.s->nodes[node];
    plugin_region **loop = &f->loops[n->condition->frame];
    const plugin_arm *outside = arm_of_inputs(f, n->def);

    if (!*loop) {
        *loop = add_region(f, 2, NULL);
        (*loop)->is_loop = true;
        (*loop)->arms[ARM_BODY].parent = &(*loop)->arms[ARM_TEST];
    }

    /* A constant may enter from further out than the loop lies. */
    plugin_arm *test = &(*loop)->arms[ARM_TEST];
    if (!test->parent && !tf_int(n->def, "is_constant", false) && !is_within(outside, test))
        test->parent = outside;
    f->r.spots[node] = (plugin_spot){.arm = test, .opens = *loop};
}

static void place_switch(finder *f, int node)
{
    const plugin_survey *s = f->r.s;
    const plugin_node *n = &s->nodes[node];
    plugin_spot *spot = &f->r.spots[node];
    const plugin_arm *arm = spot->arm = arm_of_inputs(f, n->def);

    if (arm && arm->region->is_loop && arm->region->pivot == n->def->in[1].node) {
        spot->opens = arm->region;
        return;
    }

    struct {
        const void *arm, *condition;
        tf_edge predicate;
        int64_t ways;
    } key = {arm, n->condition, plugin_origin(s, n->def->in[1]), tf_int(n->def, "num_outs", 2)};
    void **slot = map_slot(&f->branches, &key, sizeof key);
    if (!*slot) {
        plugin_region *branch = *slot = add_region(f, (int)key.ways, arm);
        branch->pivot = node;
    }
    spot->opens = *slot;
}

/* Whether the Merge has one input from each way of the branch, and waits for nothing deeper. */
static bool closes(const finder *f, const tf_node *def, const plugin_region *branch)
{
    if (!branch || branch->is_loop || def->input_count != branch->ways)
        return false;

    bool *seen = MEM_NEW(f->r.s->arena, bool, branch->ways);
    for (int i = 0; i < def->input_count + def->control_count; i++) {
        const plugin_arm *arm = arm_on_edge(f, def->in[i]);
        if (i >= def->input_count) {
            if (region_of(arm) != branch && !is_within(branch->arms->parent, arm))
                return false;
        } else if (region_of(arm) != branch || seen[arm - branch->arms]) {
            return false;
        } else {
            seen[arm - branch->arms] = true;
        }
    }
    return true;
}

static void place_merge(finder *f, int node)
{
    const tf_node *def = f->r.s->nodes[node].def;
    plugin_spot *spot = &f->r.spots[node];
    const plugin_arm *first = def->input_count ? arm_on_edge(f, def->in[0]) : NULL;
    plugin_region *region = region_of(first);

    if (region && tf_is_loop_merge(f->r.s->graph, def)) {
        spot->arm = first;
        VEC_PUSH(f->r.s->arena, &region->merges, node);
        if (arm_of_inputs(f, def) != first)
            plugin_leave_region(region);
    } else if (closes(f, def, region)) {
        *spot = (plugin_spot){.arm = first->parent, .closes = region};
        region->closer_count++;
    } else {
        spot->arm = region && !region->is_loop ? first->parent : first;
        for (int i = 0; i < def->input_count + def->control_count; i++)
            plugin_leave_region(region_of(arm_on_edge(f, def->in[i])));
    }
}

/* In the gradient of a v1 loop, the next step waits through one for accesses to stacks. */
static bool is_trigger(const tf_node *def)
{
    return plugin_is(def, "ControlTrigger");
}

static void place_trigger(finder *f, int node, plugin_region *loop)
{
    const tf_node *def = f->r.s->nodes[node].def;

    f->r.spots[node].arm = &loop->arms[ARM_BODY];
    for (int i = 0; i < def->control_count; i++)
        if (!is_within(arm_on_edge(f, def->in[i]), loop->arms))
            plugin_leave_region(loop);
}

static void place(finder *f, int node)
{
    const plugin_survey *s = f->r.s;
    const tf_node *def = s->nodes[node].def;
    plugin_spot *spot = &f->r.spots[node];
    plugin_region *loop = f->loops[s->nodes[node].condition->frame];

    if (loop && is_trigger(def)) {
        place_trigger(f, node, loop);
    } else if (tf_is_enter(def)) {
        place_enter(f, node);
    } else if (tf_is_switch(def) && def->input_count == 2) {
        place_switch(f, node);
    } else if (tf_is_merge(def)) {
        place_merge(f, node);
    } else {
        spot->arm = arm_of_inputs(f, def);
    }
    if (loop && plugin_is(def, "LoopCond")) {
        if (loop->pivot >= 0 || spot->arm != loop->arms)
            plugin_leave_region(region_of(spot->arm));
        loop->pivot = node;
    }
    if (tf_is_exit(def) && def->input_count == 1) {
        loop = f->loops[s->nodes[def->in[0].node].condition->frame];
        if (!loop || !spot->arm || spot->arm != loop->arms || !f->r.spots[def->in[0].node].opens)
            plugin_leave_region(region_of(spot->arm));
        if (loop) {
            *spot = (plugin_spot){.arm = loop->arms->parent, .closes = loop};
            loop->closer_count++;
        }
    }
}

/* The parts of a loop are joined only as a While is lowered; its body uses nothing of its test. */
static bool is_sound_edge(const plugin_regions *r, int reader, int input)
{
    const plugin_survey *s = r->s;
    const tf_node *def = s->nodes[reader].def;
    tf_edge edge = def->in[input];
    const tf_node *source = s->nodes[edge.node].def;
    const plugin_spot *from = &r->spots[edge.node], *to = &r->spots[reader];

    if (tf_is_back_edge(source))
        return tf_is_loop_merge(s->graph, def) && from->arm && from->arm->parent == to->arm &&
               region_of(from->arm) == region_of(to->arm);
    if (tf_is_enter(source) && !tf_int(source, "is_constant", false))
        return tf_is_loop_merge(s->graph, def);
    if (tf_is_merge(source) && edge.port > 0)
        return false;
    if (is_trigger(source))
        return tf_is_back_edge(def);
    if (!from->arm || !from->arm->region->is_loop || from->arm != from->arm->region->arms)
        return true;

    const plugin_region *loop = from->arm->region;
    if (tf_is_switch(source) && from->opens == loop)
        return (edge.port == ARM_TEST) == tf_is_exit(def);
    if (tf_is_switch(def) && to->opens == loop && input == 0)
        return tf_is_loop_merge(s->graph, source);
    if (edge.port == TF_CONTROL || !is_within(to->arm, &loop->arms[ARM_BODY]))
        return true;

    int origin = plugin_origin(s, edge).node;
    return r->spots[origin].arm != from->arm || tf_is_loop_merge(s->graph, s->nodes[origin].def) ||
           s->nodes[origin].role == ROLE_CONSTANT;
}

/* A relay that nothing needs, which Grappler has failed to prune. It is nobody's user. */
static bool is_debris(const plugin_node *n, bool has_user)
{
    return n->role == ROLE_RELAY && !n->preserved && !has_user;
}

/* The node's readers have been checked, unless it is a loop's back edge. */
static void check_edges(const finder *f, int node, bool *has_user)
{
    const tf_node *def = f->r.s->nodes[node].def;
    const plugin_spot *spot = &f->r.spots[node];

    for (int i = 0; i < def->input_count + def->control_count; i++) {
        const plugin_spot *source = &f->r.spots[def->in[i].node];
        bool is_sound = is_sound_edge(&f->r, node, i);
        has_user[def->in[i].node] |= !is_debris(&f->r.s->nodes[node], has_user[node]);
        if (!is_sound)
            plugin_leave_region(source->closes ? source->closes : region_of(source->arm));
        if (tf_is_enter(def) && !is_within(spot->arm->parent, arm_on_edge(f, def->in[i]))) {
            plugin_leave_region(spot->opens);
            plugin_leave_region(region_of(arm_on_edge(f, def->in[i])));
        }
    }
}

/* The nodes of an arm are dead together, and by no other cause than the arm's own. */
static bool shares_condition(const plugin_regions *r, const plugin_node *n, const plugin_arm *arm)
{
    plugin_region *region = arm->region;
    const plugin_condition *base = r->s->nodes[region->pivot].condition;
    plugin_arm *own = &region->arms[arm - region->arms];

    if (tf_is_enter(n->def) && tf_int(n->def, "is_constant", false))
        return true;
    for (int i = 0; i < n->def->input_count + n->def->control_count; i++)
        if (is_trigger(r->s->nodes[n->def->in[i].node].def))
            return true; /* It is never dead. */
    if (region->is_loop && arm == region->arms)
        return n->condition == base;
    if (!own->condition)
        own->condition = n->condition;
    return n->condition == own->condition &&
           n->condition->literals.count <= base->literals.count + 1;
}

static bool is_structure(const plugin_survey *s, const tf_node *def)
{
    bool carries_handle = tf_is_switch(def) || tf_int(def, "is_constant", false);
    int64_t type = tf_int(def, "T", tf_from_dtype(IR_BOOL));

    if (plugin_op_starts(def, "Ref") || plugin_excludes(s->options, def->op))
        return false;
    return (tf_is_switch(def) || tf_is_merge(def) || tf_is_enter(def) || tf_is_exit(def) ||
            tf_is_back_edge(def) || plugin_is(def, "LoopCond") || plugin_is(def, "Identity")) &&
           (plugin_is_value_type(type) || (type == TF_TYPE_RESOURCE && carries_handle)) &&
           !tf_stays_outside(def);
}

/* A variable is read before its region and written after it, whether or not the access would have
 * run. Deltas of integers add up exactly, so a counter is still changed by one AssignAdd. */
static bool can_move_access(const plugin_survey *s, int node, const plugin_arm *arm)
{
    const plugin_node *n = &s->nodes[node];
    const plugin_variable *v = plugin_variable_of(s, n->def->in[0]);
    plugin_region *region = arm->region;

    VEC_PUSH(s->arena, &region->accesses, node);
    region->must_run |= v->kind == VARIABLE_NAMED; /* It may have no value yet. */
    region->must_run |= n->role == ROLE_ASSIGN;    /* Writing the old value back could lose one. */
    if (n->role < ROLE_ASSIGN)
        return true;
    if (v->kind == VARIABLE_NAMED || v->sparse)
        return false;
    if (n->role == ROLE_ASSIGN)
        return !s->options->atomic_updates;
    return n->replaces || !ir_is_float(tf_to_dtype(v->type));
}

/* A test gives no state back. */
static bool is_in_a_test(const plugin_arm *arm)
{
    for (; arm; arm = arm->region->arms[0].parent)
        if (arm->region->is_loop && arm == &arm->region->arms[ARM_TEST])
            return true;
    return false;
}

static bool can_hold(const plugin_regions *r, int node, const plugin_arm *arm)
{
    const plugin_node *n = &r->s->nodes[node];

    if (is_trigger(n->def))
        return arm->region->is_loop && !n->preserved;
    if (n->preserved || !shares_condition(r, n, arm))
        return false;
    switch (n->role) {
    case ROLE_OUTSIDE: return is_structure(r->s, n->def) || plugin_stack_of(r->s, n->def) >= 0;
    case ROLE_CONSTANT:
    case ROLE_RELAY: return true;
    case ROLE_COMPUTE: return !plugin_is_draw(n->def) || !is_in_a_test(arm);
    case ROLE_READ:
    case ROLE_SHAPE:
    case ROLE_ASSIGN:
    case ROLE_ADD:
    case ROLE_SUBTRACT: return can_move_access(r->s, node, arm);
    default: return false;
    }
}

static bool is_on_device(const plugin_survey *s, const plugin_node *n, const plugin_region *region)
{
    return n->role == ROLE_CONSTANT || !strcmp(n->def->device, s->nodes[region->pivot].def->device);
}

static void check_node(const plugin_regions *r, int node, bool has_user)
{
    const plugin_node *n = &r->s->nodes[node];
    const plugin_spot *spot = &r->spots[node];
    plugin_region *around = region_of(spot->arm), *own = spot->opens ? spot->opens : spot->closes;

    if (plugin_is_taken(around) && !((has_user || is_debris(n, has_user)) &&
                                     is_on_device(r->s, n, around) && can_hold(r, node, spot->arm)))
        plugin_leave_region(around);
    if (!plugin_is_taken(own))
        return;
    if (!n->needed || n->is_listed_by_port || !is_structure(r->s, n->def) ||
        !is_on_device(r->s, n, own) || (spot->opens && (n->preserved || !has_user)))
        plugin_leave_region(own);
}

/* A program can make two handles of one variable, and a region would keep their values apart. */
static bool may_alias(const plugin_survey *s, const plugin_region *region)
{
    for (int i = 0; i < region->accesses.count; i++) {
        const plugin_node *write = &s->nodes[region->accesses.at[i]];
        const plugin_variable *v = plugin_variable_of(s, write->def->in[0]);
        bool counts = write->role != ROLE_ASSIGN && !write->replaces;
        for (int k = 0; write->role >= ROLE_ASSIGN && k < region->accesses.count; k++) {
            const plugin_node *n = &s->nodes[region->accesses.at[k]];
            const plugin_variable *other = plugin_variable_of(s, n->def->in[0]);
            if (other != v && other->type == v->type && !(counts && n->role > ROLE_ASSIGN) &&
                plugin_may_be_equal(&v->shape, &other->shape))
                return true;
        }
    }
    return false;
}

static bool writes(const plugin_survey *s, const plugin_region *region, const plugin_variable *v)
{
    for (int i = 0; i < region->accesses.count; i++) {
        const plugin_node *n = &s->nodes[region->accesses.at[i]];
        if (n->role >= ROLE_ASSIGN && plugin_variable_of(s, n->def->in[0]) == v)
            return true;
    }
    return false;
}

/* A test gives no state back. And a loop may be waiting for another thread to change a variable,
 * if its test reads one that it does not write, or any part of it reads such a flag. */
static bool can_carry_variables(const plugin_regions *r, const plugin_region *loop)
{
    for (int i = 0; i < loop->accesses.count; i++) {
        const plugin_node *n = &r->s->nodes[loop->accesses.at[i]];
        const plugin_variable *v = plugin_variable_of(r->s, n->def->in[0]);
        bool in_test = !is_within(r->spots[loop->accesses.at[i]].arm, &loop->arms[ARM_BODY]);
        bool is_flag = tf_to_dtype(v->type) == IR_BOOL && v->shape.rank <= 0;
        if (n->role >= ROLE_ASSIGN ? in_test : (in_test || is_flag) && !writes(r->s, loop, v))
            return false;
    }
    return true;
}

static int depth_of(const plugin_region *region)
{
    int depth = 0;

    for (; region; region = plugin_region_around(region))
        depth++;
    return depth;
}

/* From the inside out, since a region has the accesses of those within it. */
static void check_accesses(const plugin_regions *r)
{
    VEC(plugin_region *) levels[MOST_DEPTH + 1] = {0};

    for (int i = 0, warned = r->s->attempt; i < r->regions.count; i++) {
        int depth = depth_of(r->regions.at[i]), pivot = r->regions.at[i]->pivot;
        if (depth > MOST_DEPTH && pivot >= 0 && !warned++)
            runtime_warn("TensorFlow runs the loops and branches around %.200s: they nest over %d "
                         "deep",
                         r->s->nodes[pivot].def->name, MOST_DEPTH);
        if (depth > MOST_DEPTH || r->regions.at[i]->is_left)
            plugin_leave_region(r->regions.at[i]);
        else
            VEC_PUSH(r->s->arena, &levels[depth], r->regions.at[i]);
    }
    for (int depth = MOST_DEPTH; depth > 0; depth--) {
        for (int i = 0; i < levels[depth].count; i++) {
            plugin_region *region = levels[depth].at[i], *around = plugin_region_around(region);
            if (region->is_left)
                continue;
            if ((region->is_loop ? !can_carry_variables(r, region) : region->must_run) ||
                may_alias(r->s, region))
                plugin_leave_region(region);
            for (int k = 0; around && k < region->accesses.count; k++)
                VEC_PUSH(r->s->arena, &around->accesses, region->accesses.at[k]);
            if (around)
                around->must_run |= region->must_run;
        }
    }
}

plugin_regions plugin_find_regions(plugin_survey *s, const map *left)
{
    finder f = {{s, MEM_NEW(s->arena, plugin_spot, s->count)}, .branches = {.arena = s->arena}};
    bool *has_user = MEM_NEW(s->arena, bool, s->count);

    f.loops = MEM_NEW(s->arena, plugin_region *, s->frame_count + 1);
    for (int i = 0; i < s->count; i++)
        place(&f, s->order.at[i]);
    for (int i = 0; i < f.r.regions.count; i++) {
        plugin_region *region = f.r.regions.at[i];
        const char *name = region->pivot < 0 ? NULL : s->nodes[region->pivot].def->name;
        if (!name || !region->closer_count || map_get(left, name, strlen(name)))
            plugin_leave_region(region);
    }
    for (int i = s->count - 1; f.r.regions.count && i >= 0; i--)
        check_edges(&f, s->order.at[i], has_user);
    for (int i = 0; f.r.regions.count && i < s->count; i++)
        check_node(&f.r, i, has_user[i]);
    check_accesses(&f.r);
    return f.r;
}
