/* Host nodes run as early as they can, which gives the fewest stages. So does a node that nothing
 * reads. Any other waits for its first reader, with which it can then fuse. */
#include "runtime/flow/stages.h"

#include "passes/precision/precision.h"
#include "passes/rewrite.h"

typedef struct {
    int ready; /* The first stage in whose segment it can be computed or read. */
    int bound; /* The last one that its readers allow. */
    bool is_size, is_read, is_output, is_overwritten;
} facts;

typedef struct {
    const ir_graph *g;
    bool repeats, is_body;
    flow_stages result;
    flow_place *places;
    facts *facts;
    bool *has_segment; /* By stage. */
} stager;

static int count_edges(const ir_node *n)
{
    return n->input_count + n->control_count;
}

static int source(const ir_node *n, int edge)
{
    return edge < n->input_count ? n->in[edge]->id : n->control[edge - n->input_count]->id;
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static bool is_at_hand(const stager *s, int id)
{
    return s->places[id].role == FLOW_INPUT || s->places[id].role == FLOW_HOST;
}

static bool is_computed(const stager *s, int id)
{
    return s->places[id].role >= FLOW_PLAIN && !s->places[id].is_direct;
}

/* Whether the runtime can make the result by writing into the first input. */
static bool edits_tensor(const ir_node *n)
{
    if (ops_is(n, OP_SCATTER_INTO))
        return ops_combiner(n) == OP_COPY ||
               (ops_combiner(n) == OP_ADD && ir_dtype_size(n->dtype) >= 4);
    return ops_is(n, OP_UPDATE_SLICE);
}

static bool is_host(const stager *s, const ir_node *n)
{
    if (edits_tensor(n))
        return s->repeats && is_at_hand(s, n->in[0]->id) && !s->places[n->in[0]->id].is_invariant;
    return ops_has(n, OP_HOST) || ops_is(n, OP_RESULT);
}

static bool reads_only_shape(const ir_node *n)
{
    return ops_is(n, OP_SHAPE_OF) || ops_is(n, OP_SIZE_OF) || ops_is(n, OP_RANK_OF);
}

static bool only_rearranges(const ir_node *n)
{
    static const ops_id views[] = {
        OP_IDENTITY,  OP_RESHAPE_TO,   OP_EXPAND_DIMS,   OP_SQUEEZE, OP_PERMUTE,
        OP_CROP,      OP_SPLIT,        OP_STRIDED_SLICE, OP_UNSTACK, OP_FILL,
        OP_FILL_LIKE, OP_BROADCAST_TO, OP_REVERSE,       OP_TILE,    OP_RESHAPE_LIKE,
        OP_FLATTEN,   OP_DROP_AXES,    OP_ADD_AXES,      OP_REORDER, OP_EXPAND,
        OP_CUT,       OP_SLICE_AXES,
    };

    for (int i = 0; i < BASE_COUNT(views); i++)
        if (ops_is(n, views[i]))
            return true;
    return false;
}

/* A narrow value is widened as it is loaded. A weight is rounded as it is packed, and can stay
 * packed only if its segment sees it whole. */
static bool casts_in_passing(const stager *s, const ir_node *n)
{
    if (!ops_is(n, OP_CAST))
        return false;
    if (n->dtype == IR_F32)
        return n->in[0]->dtype == IR_BF16;
    return precision_is_rounding(n) && s->places[n->id].is_invariant;
}

static void classify(const stager *s, const ir_node *n)
{
    bool of_sizes = true, of_views = true;

    for (int i = 0; i < n->input_count; i++) {
        int id = n->in[i]->id;
        of_sizes = of_sizes && s->facts[id].is_size;
        of_views = of_views && (s->places[id].role == FLOW_LIGHT ||
                                (is_at_hand(s, id) && !s->facts[id].is_overwritten));
    }

    bool is_exact = n->dtype == IR_BOOL || ir_is_integer(n->dtype);
    bool is_size = is_exact && (reads_only_shape(n) ? of_views : of_sizes);
    bool is_view = of_views && (only_rearranges(n) || casts_in_passing(s, n));
    if (!n->control_count && (is_size || ops_is(n, OP_CONST) || is_view)) {
        s->places[n->id].role = FLOW_LIGHT;
        s->places[n->id].is_direct =
            ops_is(n, OP_CONST) || (ops_is(n, OP_SHAPE_OF) && is_at_hand(s, n->in[0]->id));
        s->facts[n->id].is_size = is_size;
    }
}

static void find_roles(const stager *s, const bool *live)
{
    const ir_graph *g = s->g;

    for (int i = 0; i < g->inputs.count; i++)
        s->places[g->inputs.at[i]->id] = (flow_place){
            FLOW_INPUT, .is_invariant = s->is_body && g->outputs.at[i] == g->inputs.at[i]};
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        flow_place *place = &s->places[id];
        if (!live[id] || place->role == FLOW_INPUT)
            continue;
        place->role = is_host(s, n) ? FLOW_HOST : FLOW_PLAIN;
        place->is_invariant = s->is_body;
        for (int i = 0; i < count_edges(n); i++) {
            place->is_invariant &= s->places[source(n, i)].is_invariant;
            s->places[source(n, i)].is_effect |= i >= n->input_count;
            s->facts[source(n, i)].is_read = true;
        }
        if (place->role == FLOW_HOST && edits_tensor(n))
            s->facts[n->in[0]->id].is_overwritten = true;
    }
    for (int id = 0; id < g->nodes.count; id++) {
        const ir_node *n = g->nodes.at[id];
        flow_place *place = &s->places[id];
        if (place->role == FLOW_PLAIN && ops_is(n, OP_SHAPE_OF) &&
            s->facts[n->in[0]->id].is_overwritten)
            place->role = FLOW_HOST; /* So that it does not hold on to the old value. */
        if (place->role == FLOW_PLAIN)
            classify(s, n);
        place->is_late = place->role == FLOW_HOST && !s->facts[id].is_read &&
                         !place->is_invariant &&
                         (n->op->dtype == ops_dtype_edit || edits_tensor(n));
    }
    for (int i = 0; i < g->effects.count; i++)
        s->places[g->effects.at[i]->id].is_effect = true;
    for (int i = 0; i < g->outputs.count; i++)
        s->facts[g->outputs.at[i]->id].is_output = true;
}

static int ready_of_operand(const stager *s, const ir_node *n)
{
    return n->input_count ? s->facts[n->in[0]->id].ready : 0;
}

/* Of the nodes that are invariant, or of the others, from that stage on. Returns the stage after
 * their last. */
static int find_earliest(const stager *s, bool invariant, int first)
{
    int last = first, last_computed = -1;

    for (int id = 0; id < s->g->nodes.count; id++) {
        const ir_node *n = s->g->nodes.at[id];
        flow_place *place = &s->places[id];
        bool is_host = place->role == FLOW_HOST || place->is_direct;
        int stage = first;
        if (place->role <= FLOW_INPUT || place->is_invariant != invariant)
            continue;
        for (int i = 0; i < count_edges(n); i++) {
            int from = source(n, i);
            stage = larger(stage, s->facts[from].ready - (is_host && !is_computed(s, from)));
        }
        for (int i = 0; is_host && !place->is_late && i < count_edges(n); i++)
            if (is_computed(s, source(n, i)) && s->facts[source(n, i)].ready == stage)
                s->has_segment[stage] = true;
        place->stage = is_host ? stage : FLOW_NO_STAGE;
        s->facts[id].ready =
            place->is_direct ? larger(first, ready_of_operand(s, n)) : stage + is_host;
        last = larger(last, stage);
        if (place->role == FLOW_PLAIN)
            last_computed = larger(last_computed, stage);
    }
    if (last_computed >= 0)
        s->has_segment[last_computed] = true;
    return last + 1;
}

/* The stage nearest to `from`, on the way to `to`, that has a segment anyway; or else `from`. */
static int join_segment(const stager *s, int from, int to)
{
    int step = from < to ? 1 : -1;

    for (int stage = from; stage != to + step; stage += step)
        if (s->has_segment[stage])
            return stage;
    s->has_segment[from] = true;
    return from;
}

static int stage_of_computed(const stager *s, const ir_node *n)
{
    const facts *f = &s->facts[n->id];
    const flow_place *place = &s->places[n->id];
    int last = (place->is_invariant ? s->result.once : s->result.count) - 1;

    if (ops_has(n, OP_EFFECT) && !s->repeats) /* It may guard a loop that would not end. */
        return join_segment(s, f->ready, f->ready);
    if (f->bound != FLOW_NO_STAGE)
        return join_segment(s, f->bound < last ? f->bound : last, f->ready);
    return f->is_output || place->is_effect ? join_segment(s, f->ready, last) : FLOW_NO_STAGE;
}

static void place_by_readers(const stager *s)
{
    for (int id = 0; id < s->g->nodes.count; id++)
        s->facts[id].bound = FLOW_NO_STAGE;
    for (int id = s->g->nodes.count - 1; id >= 0; id--) {
        const ir_node *n = s->g->nodes.at[id];
        flow_place *place = &s->places[id];
        if (is_computed(s, id))
            place->stage = stage_of_computed(s, n);
        else if (place->is_late)
            place->stage = s->result.count - 1;
        for (int i = 0; place->role >= FLOW_HOST && i < count_edges(n); i++) {
            int from = source(n, i);
            bool is_remade = s->places[from].role == FLOW_LIGHT && place->role != FLOW_HOST;
            if (!is_remade && place->stage < s->facts[from].bound)
                s->facts[from].bound = place->stage;
        }
    }
}

/* What is much smaller than its operand does not keep that waiting. */
static void settle(const stager *s, const ir_node *n)
{
    flow_place *place = &s->places[n->id];
    bool shrinks = reads_only_shape(n) || ops_is(n, OP_REDUCTION) || ops_is(n, OP_MEAN);

    if (place->role == FLOW_PLAIN && shrinks && s->places[n->in[0]->id].role == FLOW_PLAIN) {
        int stage = s->facts[n->id].ready;
        for (int i = 0; i < count_edges(n); i++)
            if (s->places[source(n, i)].role == FLOW_PLAIN)
                stage = larger(stage, s->places[source(n, i)].stage);
        place->stage = s->has_segment[stage] ? stage : place->stage;
    }
}

flow_stages flow_find_stages(mem_arena *arena, const ir_graph *g, bool repeats, bool is_body)
{
    stager s = {g, repeats, is_body};

    s.places = s.result.places = MEM_NEW(arena, flow_place, g->nodes.count);
    s.facts = MEM_NEW(arena, facts, g->nodes.count);
    s.has_segment = MEM_NEW(arena, bool, g->nodes.count + 3);
    find_roles(&s, pass_live(arena, g));
    s.result.once = is_body ? find_earliest(&s, true, 0) : 0;
    s.result.count = find_earliest(&s, false, s.result.once);
    place_by_readers(&s);
    for (int id = 0; id < g->nodes.count; id++)
        settle(&s, g->nodes.at[id]);
    return s.result;
}
