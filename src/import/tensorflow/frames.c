#include "import/tensorflow/frames.h"

#include <string.h>

enum { MOST_WAYS = 1024 };

typedef struct {
    tf_frames frames;
    map loops, branches, units;
} finder;

static int depth_of(const tf_arm *arm)
{
    int depth = 0;

    for (; arm; arm = arm->parent)
        if (++depth > TF_DEEPEST_NEST)
            error_raise(SW_UNSUPPORTED, "its loops and branches nest over %d deep",
                        TF_DEEPEST_NEST);
    return depth;
}

tf_arm *tf_arm_of_edge(const tf_frames *frames, tf_edge edge)
{
    const struct tf_spot *source = &frames->spots[edge.node];
    bool is_way = source->opens && edge.port >= 0 && edge.port < source->opens->ways;

    return is_way ? &source->opens[edge.port] : source->arm;
}

static tf_arm *innermost_of_inputs(const tf_frames *frames, const tf_node *node)
{
    tf_arm *arm = NULL;

    for (int i = 0; i < node->input_count + node->control_count; i++) {
        tf_arm *other = tf_arm_of_edge(frames, node->in[i]);
        if (!tf_is_back_edge(&frames->graph->nodes.at[node->in[i].node]) &&
            depth_of(other) > depth_of(arm))
            arm = other;
    }
    return arm;
}

static tf_arm *arms_for(finder *f, map *known, const void *key, size_t length, int ways)
{
    void **slot = map_slot(known, key, length);

    if (!*slot) {
        tf_arm *arms = *slot = MEM_NEW(f->frames.arena, tf_arm, ways + !ways);
        for (int i = 0; i < ways + !ways; i++)
            arms[i] = (tf_arm){.first = arms, .ways = ways};
    }
    return *slot;
}

/* A constant may enter from further out than the loop lies. */
static void place_enter(finder *f, const tf_node *node, struct tf_spot *spot)
{
    const tf_attr *name = tf_find_attr(node, "frame_name");

    if (!name || name->kind != TF_ATTR_STRING)
        return;

    tf_arm *loop = arms_for(f, &f->loops, name->bytes->data, name->bytes->length, 0);
    if (!tf_int(node, "is_constant", false) && depth_of(spot->arm) > depth_of(loop->parent))
        loop->parent = spot->arm;
    depth_of(loop);
    spot->arm = loop;
}

static tf_edge origin_of(const tf_frames *frames, tf_edge edge)
{
    tf_edge origin = frames->spots[edge.node].origin;

    return origin.node == edge.node ? edge : origin;
}

static void place_switch(finder *f, const tf_node *node, struct tf_spot *spot)
{
    struct {
        const tf_arm *arm;
        tf_edge predicate;
        int64_t ways;
    } key = {spot->arm, origin_of(&f->frames, node->in[1]), tf_int(node, "num_outs", 2)};

    if (tf_is(&f->frames.graph->nodes.at[node->in[1].node], "LoopCond") || key.ways < 1 ||
        key.ways > MOST_WAYS)
        return;
    spot->opens = arms_for(f, &f->branches, &key, sizeof key, (int)key.ways);
    for (int i = 0; i < key.ways; i++)
        spot->opens[i].parent = spot->arm;
}

/* Closers with the same scope in their names go together. */
static void close_unit(finder *f, int node, tf_arm *arms, const char *scope, size_t length)
{
    mem_arena *arena = f->frames.arena;
    mem_text key = {arena};

    mem_text_add(&key, (const void *)&arms, sizeof(void *));
    mem_text_add(&key, scope, length);

    void **slot = map_slot(&f->units, key.data, key.length);
    if (!*slot)
        *slot = mem_copy(arena, &(tf_unit){arms}, sizeof(tf_unit));

    tf_unit *unit = f->frames.spots[node].unit = *slot;
    f->frames.spots[node].arm = arms->parent;
    VEC_PUSH(arena, &unit->closers, node);
}

/* It closes a branch if it has one input from each way. One predicate may serve many branches that
 * feed each other, and only names tell those apart. */
static void place_merge(finder *f, int index)
{
    const tf_node *node = &f->frames.graph->nodes.at[index];
    const tf_arm *any = tf_arm_of_edge(&f->frames, node->in[0]);
    bool is_seen[MOST_WAYS] = {0};

    if (!any || any->ways != node->input_count)
        return;
    for (int i = 0; i < node->input_count; i++) {
        const tf_arm *arm = tf_arm_of_edge(&f->frames, node->in[i]);
        if (!arm || arm->first != any->first || is_seen[arm - arm->first])
            return;
        is_seen[arm - arm->first] = true;
    }

    const char *slash = strrchr(node->name, '/');
    close_unit(f, index, any->first, node->name,
               slash ? (size_t)(slash - node->name) : strlen(node->name));
}

static void place(finder *f, int index)
{
    const tf_node *node = &f->frames.graph->nodes.at[index];
    struct tf_spot *spot = &f->frames.spots[index];

    spot->arm = innermost_of_inputs(&f->frames, node);
    if (!node->input_count)
        return;
    if (tf_is(node, "Identity") || tf_is_switch(node) || tf_is_enter(node))
        spot->origin = origin_of(&f->frames, node->in[0]);
    if (tf_is_enter(node))
        place_enter(f, node, spot);
    else if (tf_is_switch(node) && node->input_count == 2)
        place_switch(f, node, spot);
    else if (tf_is_merge(node))
        place_merge(f, index);
    else if (tf_is_exit(node) && spot->arm && !spot->arm->ways)
        close_unit(f, index, spot->arm, "", 0);
}

tf_frames tf_find_frames(mem_arena *arena, const tf_graph *graph, tf_edges roots)
{
    finder f = {{arena, graph, MEM_NEW(arena, struct tf_spot, graph->nodes.count)},
                {arena},
                {arena},
                {arena}};
    bool has_any = false;
    tf_ints order = {0};

    for (int i = 0; i < graph->nodes.count; i++) {
        f.frames.spots[i].origin.node = i;
        has_any |= tf_is_switch(&graph->nodes.at[i]) || tf_is_enter(&graph->nodes.at[i]);
    }
    if (!has_any)
        return f.frames;
    if (!tf_sort_nodes(arena, graph, &order))
        error_raise(SW_INVALID_ARGUMENT, "its graph has a cycle that is no loop");

    const bool *is_needed = tf_find_needed(arena, graph, roots);
    for (int i = 0; i < order.count; i++)
        if (is_needed[order.at[i]])
            place(&f, order.at[i]);
    return f.frames;
}

static bool lies_in(const tf_arm *arm, const tf_unit *unit)
{
    depth_of(arm);
    while (arm && arm->first != unit->arms)
        arm = arm->parent;
    return arm;
}

static void note_member(const tf_frames *frames, tf_unit *unit, int index)
{
    const tf_node *node = &frames->graph->nodes.at[index];

    if (unit->arms->ways || frames->spots[index].arm != unit->arms)
        return;
    if (tf_is_loop_merge(frames->graph, node))
        VEC_PUSH(frames->arena, &unit->merges, index);
    if (tf_is(node, "LoopCond"))
        unit->pivot = index;
}

int64_t tf_trace_unit(const tf_frames *frames, tf_unit *unit)
{
    tf_ints stack = {0};
    int64_t steps = 0;

    *unit = (tf_unit){unit->arms, unit->closers, .pivot = -1};
    for (int i = 0; i < unit->closers.count; i++)
        VEC_PUSH(frames->arena, &stack, unit->closers.at[i]);
    for (int next = 0; next < stack.count; next++) {
        const tf_node *node = &frames->graph->nodes.at[stack.at[next]];
        for (int k = 0; k < node->input_count + node->control_count; k++, steps++) {
            int source = node->in[k].node;
            struct tf_spot *spot = &frames->spots[source];
            if (spot->tracer == unit)
                continue;
            spot->tracer = unit;
            if (lies_in(spot->arm, unit)) {
                note_member(frames, unit, source);
                VEC_PUSH(frames->arena, &stack, source);
                continue;
            }
            VEC_PUSH(frames->arena, &unit->inputs, node->in[k]);
            unit->pivot = spot->opens == unit->arms ? source : unit->pivot;
        }
    }
    return steps;
}
