/* Cuts regions into units by playing the graph through. The Merge nodes of branches wait until
 * nothing else can run; then those of one region go on together. All then stands in a single order,
 * so no unit is on a cycle, even where a branch feeds another on the same predicate. */
#include "plugin/regions.h"

/* After the graph's nodes comes one for each frame, as in partition.c. */
typedef struct {
    plugin_regions *r;
    plugin_ints *users;
    int *pending;
    plugin_ints ready, played;
    VEC(plugin_region *) whole;   /* All the Merge nodes that are left of these are ready. */
    VEC(plugin_region *) started; /* Some were. */
} player;

static void add_need(player *p, int node, int source)
{
    VEC_PUSH(p->r->s->arena, &p->users[source], node);
    p->pending[node]++;
}

static void add_needs(player *p, int node)
{
    const plugin_survey *s = p->r->s;
    const plugin_node *n = &s->nodes[node];

    for (int i = 0; i < n->def->input_count + n->def->control_count; i++) {
        const plugin_node *source = &s->nodes[n->def->in[i].node];
        if (!tf_is_back_edge(source->def))
            add_need(p, node, n->def->in[i].node);
        if (tf_is_exit(n->def) && source->condition->frame)
            add_need(p, node, s->count + source->condition->frame - 1);
    }
    if ((tf_is_enter(n->def) || tf_is_back_edge(n->def)) && n->condition->frame)
        add_need(p, s->count + n->condition->frame - 1, node);
}

static void enqueue(player *p, int node)
{
    mem_arena *arena = p->r->s->arena;
    plugin_region *region = node < p->r->s->count ? p->r->spots[node].closes : NULL;

    if (!region || region->is_left) {
        VEC_PUSH(arena, &p->ready, node);
        return;
    }
    VEC_PUSH(arena, &region->ready, node);
    if (region->ready.count == region->closer_count)
        VEC_PUSH(arena, &p->whole, region);
    else if (region->ready.count == 1 && !region->is_loop)
        VEC_PUSH(arena, &p->started, region);
}

static void play(player *p, int node)
{
    if (node < p->r->s->count)
        VEC_PUSH(p->r->s->arena, &p->played, node);
    for (int i = 0; i < p->users[node].count; i++)
        if (--p->pending[p->users[node].at[i]] == 0)
            enqueue(p, p->users[node].at[i]);
}

static void play_unit(player *p, plugin_region *region)
{
    plugin_regions *r = p->r;
    plugin_unit *unit = MEM_NEW(r->s->arena, plugin_unit, 1);

    *unit = (plugin_unit){region, r->units.count, region->last_unit, .closers = region->ready};
    VEC_PUSH(r->s->arena, &r->units, unit);
    region->ready = (plugin_ints){0};
    region->closer_count -= unit->closers.count;
    region->last_unit = unit;
    if (!region->unit_count++)
        region->first_unit = unit;
    for (int i = 0; i < unit->closers.count; i++) {
        r->spots[unit->closers.at[i]].unit = unit;
        play(p, unit->closers.at[i]);
    }
}

/* The branch of which the greatest share is ready, or NULL. */
static plugin_region *most_ready(player *p)
{
    plugin_region *best = NULL;
    int kept = 0;

    for (int i = 0; i < p->started.count; i++) {
        plugin_region *region = p->started.at[i];
        if (!region->ready.count)
            continue;
        p->started.at[kept++] = region;
        if (!best || (int64_t)region->ready.count * best->closer_count >
                         (int64_t)best->ready.count * region->closer_count)
            best = region;
    }
    p->started.count = kept;
    return best;
}

static void play_graph(player *p)
{
    const plugin_survey *s = p->r->s;

    for (int i = 0; i < s->count; i++)
        add_needs(p, i);
    for (int i = s->count - 1; i >= 0; i--)
        if (!p->pending[i])
            enqueue(p, i);
    for (;;) {
        while (p->ready.count)
            play(p, p->ready.at[--p->ready.count]);

        plugin_region *next = p->whole.count ? p->whole.at[--p->whole.count] : most_ready(p);
        if (!next)
            return;
        play_unit(p, next);
    }
}

plugin_unit *plugin_unit_within(plugin_unit *unit, const plugin_region *region)
{
    while (unit && unit->region != region)
        unit = unit->home;
    return unit;
}

/* A node goes into the first unit of its region that needs it. */
static plugin_unit *first_needing(const player *p, int node, const plugin_region *region)
{
    plugin_unit *first = region->last_unit;

    for (int i = 0; region->unit_count > 1 && i < p->users[node].count; i++) {
        int user = p->users[node].at[i];
        if (user >= p->r->s->count)
            continue;

        const plugin_spot *spot = &p->r->spots[user];
        plugin_unit *unit = plugin_unit_within(spot->unit ? spot->unit : spot->home, region);
        if (unit && unit->time < first->time)
            first = unit;
    }
    return first;
}

/* A unit may read what an earlier one of its region has made, so that lies in no later home. */
static void move_forward(plugin_unit *unit, plugin_unit *home)
{
    for (; unit && (!unit->home || home->time < unit->home->time); unit = unit->previous)
        unit->home = home;
}

static void find_homes(const player *p)
{
    const plugin_regions *r = p->r;

    for (int i = p->played.count - 1; i >= 0; i--) {
        plugin_spot *spot = &r->spots[p->played.at[i]];
        const plugin_region *region = spot->arm ? spot->arm->region : NULL;
        if (spot->opens)
            region = spot->opens;
        if (!plugin_is_taken(spot->closes))
            spot->unit = NULL;
        if (!plugin_is_taken(region))
            continue;
        spot->home = first_needing(p, p->played.at[i], region);
        move_forward(spot->unit, spot->home);
    }
    for (int i = 0; i < p->played.count; i++) {
        plugin_spot *spot = &r->spots[p->played.at[i]];
        if (spot->unit)
            spot->home = spot->unit->home;
        if (spot->home)
            VEC_PUSH(r->s->arena, &spot->home->members, p->played.at[i]);
    }
}

bool plugin_find_units(plugin_regions *r)
{
    const plugin_survey *s = r->s;
    bool any = false;

    for (int i = 0; i < r->regions.count; i++)
        any |= plugin_is_taken(r->regions.at[i]);
    if (!any)
        return false;

    player p = {r, MEM_NEW(s->arena, plugin_ints, s->count + s->frame_count)};
    p.pending = MEM_NEW(s->arena, int, s->count + s->frame_count);
    play_graph(&p);
    if (p.played.count < s->count)
        return false;
    find_homes(&p);
    return true;
}
