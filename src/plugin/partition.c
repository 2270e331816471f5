/* Forms clusters by playing the graph through. TensorFlow's nodes run as soon as they are ready.
 * When none is, one wave takes every node of one colour (device and condition) that is ready or
 * becomes so. The waves and TensorFlow's nodes then stand in a single order, so no cluster can be
 * on a cycle, and the work is linear in the edges. */
#include "plugin/survey.h"

#include <string.h>

typedef struct {
    int depth;
    plugin_ints ready;
    bool listed;
} colour;

/* After the graph's nodes comes one for each frame. It stands for the whole loop, whose Exit nodes
 * depend on all that enters it, though partly through back edges. */
typedef struct {
    plugin_ints needs, users;
    int pending;
    colour *colour; /* NULL if no cluster can hold it. */
    int time;       /* 2 * wave + 1 in a wave; even before one, in TensorFlow; -1 until played. */
    uint64_t after; /* The signatures of the variables that its wave writes before it. */
} step;

typedef struct {
    plugin_survey *s;
    step *steps;
    plugin_ints outside, late, played;
    VEC(colour *) waiting, waves;
    colour *current;
    bool is_late;    /* The late nodes have been let in. */
    int *written_at; /* For each variable, the time of the last wave that wrote it. */
} player;

static void add_need(player *p, int node, int source)
{
    VEC_PUSH(p->s->arena, &p->steps[node].needs, source);
    VEC_PUSH(p->s->arena, &p->steps[source].users, node);
    p->steps[node].pending++;
}

/* A cluster has its own copy of a constant, so it waits only for what the constant waits for. */
static void add_needs(player *p, int node)
{
    const plugin_survey *s = p->s;
    const plugin_node *n = &s->nodes[node];

    for (int i = 0; i < n->def->input_count + n->def->control_count; i++) {
        const plugin_node *source = &s->nodes[n->def->in[i].node];
        if (n->role >= ROLE_RELAY && source->role == ROLE_CONSTANT) {
            for (int k = 0; k < source->def->control_count; k++)
                add_need(p, node, source->def->in[k].node);
        } else if (!tf_is_back_edge(source->def)) {
            add_need(p, node, n->def->in[i].node);
        }
        if (tf_is_exit(n->def) && source->condition->frame)
            add_need(p, node, s->count + source->condition->frame - 1);
    }
    if ((tf_is_enter(n->def) || tf_is_back_edge(n->def)) && n->condition->frame)
        add_need(p, s->count + n->condition->frame - 1, node);
}

static colour *colour_of(mem_arena *arena, map *colours, const plugin_node *n)
{
    struct {
        const void *condition;
        uint64_t device;
    } key = {n->condition, map_hash(n->def->device, strlen(n->def->device), 0)};
    void **slot = map_slot(colours, &key, sizeof key);

    if (!*slot)
        *slot = mem_copy(arena, &(colour){.depth = n->condition->literals.count}, sizeof(colour));
    return *slot;
}

static void enqueue(player *p, int node)
{
    colour *c = p->steps[node].colour;

    if (c && p->s->nodes[node].is_late && !p->is_late) {
        VEC_PUSH(p->s->arena, &p->late, node);
        return;
    }
    /* A relay joins a wave only so as not to end it. */
    if (!c || (p->s->nodes[node].role == ROLE_RELAY && c != p->current)) {
        VEC_PUSH(p->s->arena, &p->outside, node);
        return;
    }
    VEC_PUSH(p->s->arena, &c->ready, node);
    if (!c->listed)
        VEC_PUSH(p->s->arena, &p->waiting, c);
    c->listed = true;
}

static void play(player *p, int node, int time)
{
    const step *played = &p->steps[node];

    p->steps[node].time = time;
    if (node < p->s->count)
        VEC_PUSH(p->s->arena, &p->played, node);
    for (int i = 0; i < played->users.count; i++)
        if (--p->steps[played->users.at[i]].pending == 0)
            enqueue(p, played->users.at[i]);
}

/* Bits that two variables share if they may be one. The top bit stands for all refs. */
static uint64_t signature(const plugin_variable *v)
{
    const uint64_t refs = (uint64_t)1 << 63;

    if (v->kind != VARIABLE_CAPTURED)
        return v->kind == VARIABLE_REF ? refs : 0;
    if (plugin_element_count(&v->shape) < 0)
        return ~refs;

    size_t bytes = (size_t)v->shape.rank * sizeof *v->shape.dim;
    return (uint64_t)1 << map_hash(v->shape.dim, bytes, (uint64_t)v->type) % 63;
}

static int written_count(const plugin_node *n)
{
    return n->role == ROLE_APPLY ? n->support.variables : n->role >= ROLE_ASSIGN;
}

/* A cluster's writes happen at its end. A node must wait for the next wave if it would miss one:
 * it reads a ref that the wave has written, or it reads a variable after a write to another that
 * looks the same, since a program can make two handles of one variable. */
static bool must_wait(const player *p, int node, int time)
{
    const plugin_node *n = &p->s->nodes[node];

    for (int i = 0; i < n->def->input_count; i++) {
        const plugin_variable *v = plugin_variable_of(p->s, n->def->in[i]);
        if (!v)
            continue;
        bool written = p->written_at[v->id] == time, follows = p->steps[node].after & signature(v);
        bool reads = n->role == ROLE_READ || n->role == ROLE_APPLY;
        if (v->kind == VARIABLE_REF ? written && (follows || i < written_count(n))
                                    : reads && !written && follows)
            return true;
    }
    return false;
}

static bool join(player *p, int node, int time)
{
    const plugin_node *n = &p->s->nodes[node];
    step *joining = &p->steps[node];

    joining->after = 0;
    for (int i = 0; i < joining->needs.count; i++)
        if (p->steps[joining->needs.at[i]].time == time)
            joining->after |= p->steps[joining->needs.at[i]].after;
    if (must_wait(p, node, time))
        return false;
    for (int i = 0; i < written_count(n); i++) {
        const plugin_variable *v = plugin_variable_of(p->s, n->def->in[i]);
        p->written_at[v->id] = time;
        joining->after |= signature(v);
    }
    play(p, node, time);
    return true;
}

/* The outermost colour goes first, so that a loop or a branch has all its inputs when it starts. */
static void play_wave(player *p)
{
    int best = 0, time = 2 * p->waves.count + 1, left = 0;

    for (int i = 1; i < p->waiting.count; i++)
        if (p->waiting.at[i]->depth < p->waiting.at[best]->depth)
            best = i;

    colour *c = p->current = p->waiting.at[best];
    VEC_PUSH(p->s->arena, &p->waves, c);
    for (int i = 0; i < c->ready.count; i++) {
        int node = c->ready.at[i];
        if (!join(p, node, time))
            c->ready.at[left++] = node;
    }
    c->ready.count = left;
    c->listed = left > 0;
    if (!left)
        p->waiting.at[best] = p->waiting.at[--p->waiting.count];
    p->current = NULL;
}

static void play_ready(player *p)
{
    while (p->outside.count || p->waiting.count) {
        if (p->outside.count)
            play(p, p->outside.at[--p->outside.count], 2 * p->waves.count);
        else
            play_wave(p);
    }
}

static void play_graph(player *p)
{
    for (int i = 0; i < p->s->count; i++)
        if (!p->steps[p->s->order.at[i]].pending)
            enqueue(p, p->s->order.at[i]);
    play_ready(p);
    p->is_late = true;
    for (int i = 0; i < p->late.count; i++)
        enqueue(p, p->late.at[i]);
    play_ready(p);
}

static bool can_sink(const plugin_survey *s, const plugin_node *n)
{
    if (n->is_late)
        return false;
    for (int i = 0; n->role == ROLE_COMPUTE && i < n->def->input_count; i++)
        if (plugin_variable_of(s, n->def->in[i]))
            return false; /* A ref. */
    if (n->role == ROLE_COMPUTE)
        return n->support.work != TF_WORK_HEAVY && !n->support.has_effect &&
               !plugin_reads_only_shape(n->def);
    return n->role < ROLE_ASSIGN;
}

static int first_use(const player *p, const step *node)
{
    int first = node->users.count ? INT32_MAX : -1;

    for (int i = 0; i < node->users.count; i++)
        if (p->steps[node->users.at[i]].time < first)
            first = p->steps[node->users.at[i]].time;
    return first;
}

/* A wave takes all that it can, even what only a later one uses. Cheap nodes move on to that wave,
 * where they fuse with their readers; a read does not pass a write on its way. */
static void sink(player *p)
{
    int *next_write = p->written_at;

    for (int i = 0; i < p->s->variables.count; i++)
        next_write[i] = INT32_MAX;
    for (int i = p->played.count - 1; i >= 0; i--) {
        const plugin_node *n = &p->s->nodes[p->played.at[i]];
        step *node = &p->steps[p->played.at[i]];
        int time = first_use(p, node);
        bool moves = (node->time % 2 == 1 || n->role == ROLE_RELAY) && time % 2 == 1 &&
                     p->waves.at[time / 2] == node->colour && can_sink(p->s, n);
        for (int k = 0; n->role != ROLE_RELAY && k < n->def->input_count; k++) {
            const plugin_variable *v = plugin_variable_of(p->s, n->def->in[k]);
            if (v && (n->role == ROLE_READ || n->role == ROLE_SHAPE))
                moves &= time <= next_write[v->id];
            else if (v)
                next_write[v->id] = node->time;
        }
        if (moves)
            node->time = time;
    }
}

static void collect_clusters(const player *p)
{
    plugin_survey *s = p->s;
    plugin_cluster *waves = MEM_NEW(s->arena, plugin_cluster, p->waves.count);

    for (int i = 0; i < p->played.count; i++) {
        int node = p->played.at[i], time = p->steps[node].time;
        if (time % 2 == 1) {
            s->nodes[node].cluster = &waves[time / 2];
            VEC_PUSH(s->arena, &waves[time / 2].members, node);
        }
    }
    plugin_keep_what_pays(s, waves, p->waves.count);
}

void plugin_partition(plugin_survey *s)
{
    player p = {.s = s};
    map colours = {.arena = s->arena};

    p.steps = MEM_NEW(s->arena, step, s->count + s->frame_count);
    p.written_at = MEM_NEW(s->arena, int, s->variables.count);
    s->clusters.count = 0;
    for (int i = 0; i < s->count; i++) {
        int node = s->order.at[i];
        s->nodes[node].cluster = NULL;
        p.steps[node].time = -1;
        if (s->nodes[node].role >= ROLE_RELAY)
            p.steps[node].colour = colour_of(s->arena, &colours, &s->nodes[node]);
        add_needs(&p, node);
    }
    play_graph(&p);
    sink(&p);
    collect_clusters(&p);
}
