/* One dead input kills all of a node's outputs, so a cluster may hold only nodes that are dead
 * together. A node's condition is the set of the literals that hold when it runs: "in this frame",
 * "this predicate chose that port". Where that cannot be told, a fresh literal stands in, which
 * only ever keeps nodes apart. */
#include "plugin/survey.h"

#include <string.h>

typedef struct {
    int frame;
    bool is_frame;
    int first, ways; /* Of a Switch: its ports have `ways` literals, from `first` on. */
} literal;

typedef struct {
    plugin_survey *s;
    VEC(literal) literals;
    map conditions, frames, predicates;
    const plugin_condition *always;
    plugin_ints scratch;
} analysis;

static void keep(analysis *a, int id)
{
    VEC_PUSH(a->s->arena, &a->scratch, id);
}

/* The one condition of the literals that were kept, in rising order. */
static const plugin_condition *intern(analysis *a)
{
    mem_arena *arena = a->s->arena;
    int count = a->scratch.count;
    size_t bytes = (size_t)count * sizeof(int);
    void **slot = map_slot(&a->conditions, a->scratch.at, bytes);

    a->scratch.count = 0;
    if (!*slot) {
        plugin_condition *c = MEM_NEW(arena, plugin_condition, 1);
        c->literals = (plugin_ints){mem_copy(arena, a->scratch.at, bytes), count, count};
        for (int i = 0; i < count; i++)
            if (a->literals.at[c->literals.at[i]].is_frame)
                c->frame = a->literals.at[c->literals.at[i]].frame;
        *slot = c;
    }
    return *slot;
}

/* The union of two sets, or their intersection. */
static const plugin_condition *combine(analysis *a, plugin_ints x, plugin_ints y, bool unite)
{
    for (int i = 0, k = 0; i < x.count || k < y.count;) {
        int left = i < x.count ? x.at[i] : INT32_MAX, right = k < y.count ? y.at[k] : INT32_MAX;
        if (unite || left == right)
            keep(a, left < right ? left : right);
        i += left <= right;
        k += right <= left;
    }
    return intern(a);
}

static const plugin_condition *both(analysis *a, const plugin_condition *x,
                                    const plugin_condition *y)
{
    if (x == y || y == a->always)
        return x;
    return x == a->always ? y : combine(a, x->literals, y->literals, true);
}

static const plugin_condition *with(analysis *a, const plugin_condition *c, int id)
{
    return combine(a, c->literals, (plugin_ints){&id, 1, 1}, true);
}

static const plugin_condition *with_fresh(analysis *a, const plugin_condition *c)
{
    VEC_PUSH(a->s->arena, &a->literals, (literal){.frame = c->frame});
    return with(a, c, a->literals.count - 1);
}

/* The number that the map holds for the key. A new key gets that of the next literal. */
static int literal_for(analysis *a, map *known, const void *key, size_t length)
{
    void **slot = map_slot(known, key, length);

    if (!*slot)
        *slot = mem_copy(a->s->arena, &a->literals.count, sizeof(int));
    return *(int *)*slot;
}

static const plugin_condition *on_edge(analysis *a, tf_edge edge)
{
    const plugin_node *source = &a->s->nodes[edge.node];

    if (edge.port == TF_CONTROL || !tf_is_switch(source->def) || source->def->input_count < 2)
        return source->condition;

    tf_edge predicate = plugin_origin(a->s, source->def->in[1]);
    int ways = (int)tf_int(source->def, "num_outs", 2);
    int key[] = {predicate.node, predicate.port, ways, source->condition->frame};
    int first = literal_for(a, &a->predicates, key, sizeof key);
    ERROR_ASSERT(edge.port < ways);
    while (a->literals.count < first + ways)
        VEC_PUSH(a->s->arena, &a->literals,
                 (literal){.frame = source->condition->frame, .first = first, .ways = ways});
    return with(a, source->condition, first + edge.port);
}

static const plugin_condition *enter(analysis *a, const tf_node *def, const plugin_condition *c)
{
    const tf_attr *name = tf_find_attr(def, "frame_name");

    ERROR_ASSERT(name && name->bytes);
    int id = literal_for(a, &a->frames, name->bytes->data, name->bytes->length);
    if (id == a->literals.count)
        VEC_PUSH(a->s->arena, &a->literals,
                 (literal){.frame = ++a->s->frame_count, .is_frame = true});
    return with(a, c, id);
}

static const plugin_condition *leave(analysis *a, const plugin_condition *c)
{
    for (int i = 0; i < c->literals.count; i++)
        if (a->literals.at[c->literals.at[i]].frame != c->frame)
            keep(a, c->literals.at[i]);
    return intern(a);
}

static const plugin_condition *only_frames(analysis *a, const plugin_condition *c)
{
    for (int i = 0; i < c->literals.count; i++)
        if (a->literals.at[c->literals.at[i]].is_frame)
            keep(a, c->literals.at[i]);
    return intern(a);
}

/* The only literal that c has beyond its subset `common`, or -1. */
static int extra_literal(const plugin_condition *c, const plugin_condition *common)
{
    int i = 0;

    if (c->literals.count != common->literals.count + 1)
        return -1;
    while (i < common->literals.count && c->literals.at[i] == common->literals.at[i])
        i++;
    return c->literals.at[i];
}

/* Whether the inputs differ just by the port of one Switch, and have every port. */
static bool cover_all_ways(analysis *a, const plugin_condition **inputs, int count,
                           const plugin_condition *common)
{
    bool *seen = MEM_NEW(a->s->arena, bool, count);
    int first = -1;

    for (int i = 0; i < count; i++) {
        int id = extra_literal(inputs[i], common);
        if (id < 0 || a->literals.at[id].ways != count)
            return false;
        first = i ? first : a->literals.at[id].first;
        if (a->literals.at[id].first != first || seen[id - first])
            return false;
        seen[id - first] = true;
    }
    return true;
}

/* A Merge runs if any data input is alive. */
static const plugin_condition *merge(analysis *a, const tf_node *def)
{
    const plugin_condition **inputs =
        MEM_NEW(a->s->arena, const plugin_condition *, def->input_count);
    int count = 0;

    for (int i = 0; i < def->input_count; i++)
        if (!tf_is_back_edge(a->s->nodes[def->in[i].node].def))
            inputs[count++] = on_edge(a, def->in[i]);
    if (!count)
        return with_fresh(a, a->always);

    const plugin_condition *common = inputs[0];
    for (int i = 1; i < count; i++)
        common = combine(a, common->literals, inputs[i]->literals, false);
    for (int i = 0; i < count; i++)
        if (inputs[i] == common)
            return common;
    return cover_all_ways(a, inputs, count, common) ? common : with_fresh(a, common);
}

/* These wait for something that no edge shows: a lock, an element, or room for one. It may come
 * from another part of this very graph, and a cluster that held both that part and their readers
 * would never start. */
static bool blocks(const tf_node *def)
{
    static const char *const parts[] = {"MutexLock",    "Dequeue",      "Unstage", "Recv",
                                        "TakeMany",     "TakeGradient", "Peek",    "ReaderRead",
                                        "QueueEnqueue", "Stage"};

    for (int i = 0; i < BASE_COUNT(parts); i++)
        if (strstr(def->op, parts[i]))
            return true;
    return false;
}

static const plugin_condition *condition_of(analysis *a, const plugin_node *n)
{
    const tf_node *def = n->def;
    const plugin_condition *c = a->always;

    if (tf_is_merge(def)) {
        c = merge(a, def);
    } else {
        for (int i = 0; i < def->input_count + def->control_count; i++)
            if (!tf_is_back_edge(a->s->nodes[def->in[i].node].def))
                c = both(a, c, on_edge(a, def->in[i]));
    }
    if (tf_is_enter(def))
        c = enter(a, def, c);
    else if (tf_is_exit(def))
        c = leave(a, c);
    if (c != a->always && (n->fed || plugin_is(def, "ControlTrigger")))
        return with_fresh(a, only_frames(a, c)); /* Alive even if its inputs are not. */
    return blocks(def) ? with_fresh(a, c) : c;
}

void plugin_find_conditions(plugin_survey *s)
{
    map empty = {.arena = s->arena};
    analysis a = {.s = s, .conditions = empty, .frames = empty, .predicates = empty};

    a.always = intern(&a);
    for (int i = 0; i < s->count; i++) {
        plugin_node *n = &s->nodes[s->order.at[i]];
        n->condition = condition_of(&a, n);
    }
}
