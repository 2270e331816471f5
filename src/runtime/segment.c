#include "runtime/segment.h"

#include "runtime/budget.h"
#include "runtime/census.h"
#include "runtime/execute.h"
#include "runtime/flow/flow.h"
#include "runtime/observer.h"
#include "runtime/session.h"
#include "runtime/split.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_VARIANTS = 32,
    VARIANTS_BEFORE_RUN_TIME_BROADCAST = 8,
    LONGEST_KEY_ON_STACK = 2048,
    CUTS_BEFORE_HALVING = 8,
};

struct runtime_segment {
    runtime_graph *graph;
    const ir_graph *prepared;
    const runtime_flow *flow; /* If it has loops, branches or lists. Then the rest is unused. */
    const char *cut;          /* Why a split made it begin here, or NULL. */
    int depth;                /* The splits that led to it, */
    int first_handed;         /* and the first of its inputs that one of those has made. */
    runtime_list slots;
    atomic_bool was_outgrown; /* Some variant has met sizes too large for the memory budget. */

    pthread_mutex_t lock; /* Of the variants and their bindings. It is only held briefly. */
    runtime_cache variants;
    runtime_cached variant_places[MOST_VARIANTS];

    pthread_mutex_t compiling; /* Of the rest, which is constant once is_split is set. */
    int compiled;
    ir_tensor *first_inputs; /* Without data; NULL unless it heeds what its inputs call fixed. */
    unsigned *fixed;
    mem_arena halves;
    runtime_segment *first, *second;
    const int *passed; /* As in runtime_halves. */
    atomic_bool is_split;
};

/* What a call has found, with a reference to each. */
typedef struct {
    runtime_variant *variant;
    runtime_binding *binding;
    int64_t *key, room[LONGEST_KEY_ON_STACK];
    size_t key_bytes, key_capacity;
    uint64_t hash;
} match;

static void destroy(void *object)
{
    runtime_segment *s = object;

    mem_arena_free(&s->halves);
    runtime_cache_clear(&s->variants);
    pthread_mutex_destroy(&s->lock);
    pthread_mutex_destroy(&s->compiling);
}

runtime_segment *runtime_segment_new(mem_arena *arena, runtime_graph *graph,
                                     const ir_graph *prepared)
{
    runtime_segment *s = MEM_NEW(arena, runtime_segment, 1);

    s->graph = graph;
    s->prepared = prepared;
    s->first_handed = prepared->inputs.count;
    s->variants = (runtime_cache){s->variant_places, .capacity = MOST_VARIANTS};
    pthread_mutex_init(&s->lock, NULL);
    pthread_mutex_init(&s->compiling, NULL);
    mem_on_free(arena, destroy, s);
    s->flow = runtime_flow_new(arena, graph, prepared);
    return s;
}

void runtime_segment_heed_fixed(mem_arena *arena, runtime_segment *segment)
{
    segment->first_inputs = MEM_NEW(arena, ir_tensor, segment->prepared->inputs.count);
    segment->fixed = MEM_NEW(arena, unsigned, segment->prepared->inputs.count);
}

/* A dimension that was a constant where it was made is one here too, until it is seen to change, as
 * one that a loop carries may. */
static const unsigned *find_fixed(runtime_segment *s, const runtime_call *call)
{
    for (int i = 0; s->fixed && i < call->input_count; i++) {
        const ir_tensor *input = &call->inputs[i];
        if (!s->compiled) {
            s->first_inputs[i] = *input;
            s->fixed[i] = input->fixed;
        }
        s->fixed[i] &= input->rank == s->first_inputs[i].rank ? input->fixed : 0;
        for (int d = 0; d < input->rank; d++)
            if (input->dim[d] != s->first_inputs[i].dim[d])
                s->fixed[i] &= ~(1U << d);
    }
    return s->fixed;
}

const ir_graph *runtime_segment_graph(const runtime_segment *segment)
{
    return segment->prepared;
}

static void start_match(match *m)
{
    m->variant = NULL;
    m->binding = NULL;
    m->key = m->room;
    m->key_capacity = sizeof m->room;
}

static void end_match(match *m)
{
    runtime_entry_drop((runtime_entry *)m->binding);
    runtime_entry_drop((runtime_entry *)m->variant);
    if (m->key != m->room)
        free(m->key);
}

static bool make_room_for_key(match *m, const runtime_variant *variant, sw_error *error)
{
    m->key_bytes = (size_t)runtime_key_length(variant) * sizeof *m->key;
    if (m->key_bytes <= m->key_capacity)
        return true;

    int64_t *larger = realloc(m->key == m->room ? NULL : m->key, m->key_bytes);
    if (!larger)
        return error_set(error, SW_OUT_OF_MEMORY, "out of memory");
    m->key = larger;
    m->key_capacity = m->key_bytes;
    return true;
}

static runtime_binding *find_binding(runtime_cache *bindings, const match *m)
{
    for (int i = 0; i < bindings->count; i++) {
        const runtime_binding *binding = (const runtime_binding *)bindings->at[i].entry;
        if (bindings->at[i].hash == m->hash && !memcmp(binding->key, m->key, m->key_bytes))
            return runtime_cache_use(bindings, i);
    }
    return NULL;
}

/* A binding for these very values shows that the guards hold, without a look at them. */
static bool fits(const runtime_graph *graph, runtime_variant *variant, const runtime_call *call,
                 match *m)
{
    if (!runtime_read_key(variant, call, m->key))
        return false;
    m->hash = map_hash(m->key, m->key_bytes, 0);
    m->binding = find_binding(&variant->bindings, m);
    if (m->binding && runtime_is_outgrown(graph, variant, m->binding)) {
        runtime_entry_drop(&m->binding->entry);
        m->binding = NULL;
        return false;
    }
    return m->binding || runtime_variant_suits(variant, m->key);
}

static runtime_variant *variant_at(const runtime_segment *s, int i)
{
    return (runtime_variant *)s->variants.at[i].entry;
}

/* Finding nothing is no failure. Variants may sum in different orders, so the oldest that fits is
 * taken: then a call gives the same bits, whatever came between. Only that one gets a binding. */
static bool search(runtime_segment *s, const runtime_call *call, match *m, sw_error *error)
{
    bool ok = true;
    int chosen = -1, keyed = -1;

    pthread_mutex_lock(&s->lock);
    for (int i = 0; ok && !m->binding && i < s->variants.count; i++) {
        if (chosen >= 0 && variant_at(s, chosen)->serial < variant_at(s, i)->serial)
            continue;
        keyed = i;
        ok = make_room_for_key(m, variant_at(s, i), error);
        chosen = ok && fits(s->graph, variant_at(s, i), call, m) ? i : chosen;
    }
    if (ok && chosen >= 0) {
        m->variant = runtime_cache_use(&s->variants, chosen);
        if (keyed != chosen && make_room_for_key(m, m->variant, error))
            fits(s->graph, m->variant, call, m);
    }
    pthread_mutex_unlock(&s->lock);
    return ok;
}

typedef struct {
    runtime_segment *segment;
    const runtime_call *call;
    const ir_node *wanted;
    mem_arena scratch;
} splitting;

static void make_halves(void *state)
{
    splitting *job = state;
    runtime_segment *s = job->segment;
    ir_context *trial = ir_context_new(&job->scratch, &job->scratch);

    /* Sizes that do not depend on each other share one cut. */
    trial->inputs = job->call->inputs;
    ir_nodes wanted = pass_find_wanted(trial, s->prepared);
    VEC_PUSH(&job->scratch, &wanted, job->wanted);
    if (s->depth >= CUTS_BEFORE_HALVING)
        runtime_want_half(&job->scratch, s->prepared, &wanted);

    runtime_halves halves =
        runtime_split(ir_context_new(&s->halves, &s->halves), s->prepared, wanted, s->first_handed);

    s->first = runtime_segment_new(&s->halves, s->graph, halves.first);
    s->second = runtime_segment_new(&s->halves, s->graph, halves.second);
    s->first->depth = s->second->depth = s->depth + 1;
    s->first->first_handed = s->second->first_handed = s->first_handed;
    s->passed = halves.passed.at;
    s->first->cut = s->cut;
    s->second->cut =
        mem_format(&s->halves, "a shape depends on the values of %s", job->wanted->origin.name);
    if (s->fixed)
        runtime_segment_heed_fixed(&s->halves, s->first);
    runtime_segment_heed_fixed(&s->halves, s->second);
}

static bool split(runtime_segment *s, const runtime_call *call, const ir_node *wanted,
                  sw_error *error)
{
    splitting job = {s, call, wanted};
    bool ok = error_catch(make_halves, &job, error);

    mem_arena_free(&job.scratch);
    if (!ok) {
        mem_arena_free(&s->halves);
        return false;
    }
    s->is_split = true;
    pthread_mutex_lock(&s->lock);
    runtime_cache_clear(&s->variants);
    pthread_mutex_unlock(&s->lock);
    return true;
}

static bool compile(runtime_segment *s, const runtime_call *call, match *m, sw_error *error)
{
    const ir_node *wanted;
    runtime_call hinted = *call;
    runtime_advice advice = {s->compiled >= VARIANTS_BEFORE_RUN_TIME_BROADCAST,
                             runtime_first_aim(s->graph, s->was_outgrown)};

    hinted.fixed = find_fixed(s, call);
    m->variant = runtime_variant_in_budget(s->graph, s->prepared, &hinted, advice, &wanted, error);
    if (!m->variant)
        return wanted && split(s, call, wanted, error);
    if (!make_room_for_key(m, m->variant, error))
        return false;
    if (!fits(s->graph, m->variant, call, m))
        return error_set(error, SW_INTERNAL, "%s: a variant's guards fail on its own inputs",
                         s->graph->name);
    if (s->compiled < VARIANTS_BEFORE_RUN_TIME_BROADCAST)
        s->compiled++;
    pthread_mutex_lock(&s->lock);
    runtime_cache_add(&s->variants, &m->variant->entry, 0);
    pthread_mutex_unlock(&s->lock);
    return true;
}

/* On success either the match has a variant, or the segment is split. */
static bool find_variant(runtime_segment *s, const runtime_call *call, match *m, sw_error *error)
{
    bool ok = search(s, call, m, error);

    if (ok && !m->variant) {
        pthread_mutex_lock(&s->compiling);
        ok = search(s, call, m, error); /* Another thread may have done the work meanwhile. */
        if (ok && !m->variant && !s->is_split)
            ok = compile(s, call, m, error);
        pthread_mutex_unlock(&s->compiling);
    }
    if (ok && m->variant && m->variant->refusal) {
        *error = *m->variant->refusal;
        return false;
    }
    return ok;
}

static bool bind(runtime_segment *s, const runtime_call *call, match *m, sw_error *error)
{
    runtime_binding *made =
        runtime_binding_new(s->graph, m->variant, call, m->key, &s->slots, error);

    if (!made)
        return false;
    pthread_mutex_lock(&s->lock);
    m->binding = find_binding(&m->variant->bindings, m);
    if (!m->binding)
        runtime_cache_add(&m->variant->bindings, &made->entry, m->hash);
    pthread_mutex_unlock(&s->lock);
    if (m->binding)
        runtime_entry_drop(&made->entry);
    else
        m->binding = made;
    runtime_check_budget(s->graph, m->variant, m->binding);
    if (m->variant->program && !runtime_is_outgrown(s->graph, m->variant, m->binding))
        runtime_take_census(s->graph, m->variant->program, m->binding, call);
    return true;
}

/* As find_variant, and with the variant comes a binding. One that has outgrown its variant stays in
 * the cache, so that the next search passes that variant by. */
static bool find_bound(runtime_segment *s, const runtime_call *call, match *m, sw_error *error)
{
    for (;;) {
        if (!find_variant(s, call, m, error))
            return false;
        if (!m->variant || m->binding)
            return true;
        if (!runtime_sizes_are_sane(m->variant->footprints, m->key, error) ||
            !bind(s, call, m, error))
            return false;
        if (!runtime_is_outgrown(s->graph, m->variant, m->binding))
            return true;
        s->was_outgrown = true;
        end_match(m);
        start_match(m);
    }
}

static bool run_match(const runtime_segment *s, const match *m, const runtime_call *call,
                      ir_tensor *outputs, sw_error *error)
{
    const runtime_graph *graph = s->graph;
    const runtime_observer *observer = runtime_get_observer();
    runtime_call observed;

    if (observer && m->variant->program) {
        runtime_sighting sighting = {graph, s->prepared, m->variant, m->binding, call, s->cut};
        if (!s->cut && graph->root->flow)
            sighting.cut = call->repeats ? "it is in a loop" : "a loop, branch or list borders it";
        observed = *call;
        observed.times = observer->see(observer->state, &sighting);
        call = &observed;
    }
    if (m->variant->program)
        return runtime_execute(graph, m->variant->program, m->binding, call, outputs, error);
    return runtime_interpret(graph, m->variant->primitives, m->binding->key, call, outputs, error);
}

typedef enum { FAILED, DONE, SPLIT } outcome;

/* Without outputs, it only compiles and binds. It stays out of line so that the match's room is off
 * the stack while halves, which may nest deeply, run. */
__attribute__((noinline)) static outcome try_as_leaf(runtime_segment *s, const runtime_call *call,
                                                     ir_tensor *outputs, sw_error *error)
{
    match m;

    if (s->is_split)
        return SPLIT;
    start_match(&m);
    bool ok = find_bound(s, call, &m, error), is_leaf = m.variant && !m.variant->refusal;
    for (int i = 0; ok && is_leaf && call->places && i < s->prepared->outputs.count; i++)
        call->places[i] = m.variant->places[i];
    if (ok && is_leaf && outputs)
        ok = run_match(s, &m, call, outputs, error);
    if (is_leaf && !ok)
        runtime_blame_largest(m.variant->footprints, m.key, error);
    end_match(&m);
    return !ok ? FAILED : is_leaf ? DONE : SPLIT;
}

static bool run_halves(runtime_segment *s, const runtime_call *call, ir_tensor *outputs,
                       sw_error *error)
{
    size_t all = (size_t)s->second->prepared->inputs.count;
    size_t given = all - (size_t)s->first->prepared->outputs.count;
    ir_tensor *inputs =
        runtime_take(s->graph->owner, (int64_t)(all * (sizeof *inputs + sizeof *call->versions)));

    if (!inputs)
        return error_set(error, SW_OUT_OF_MEMORY, "%s: out of memory", s->graph->name);

    uint64_t *versions = (uint64_t *)(inputs + all);
    for (size_t i = 0; i < all; i++)
        versions[i] = call->versions && i < given ? call->versions[s->passed[i]] : 0;
    for (size_t i = 0; i < given; i++) {
        inputs[i] = call->inputs[s->passed[i]];
        if (!s->fixed) /* A host says nothing of that. */
            inputs[i].fixed = 0;
    }

    runtime_call start = *call;
    start.places = NULL;
    start.offers.count = 0;

    bool ok = runtime_segment_run(s->first, &start, inputs + given, error);
    if (ok) {
        runtime_call rest = {(int)all,      inputs,       versions,    NULL,
                             call->repeats, call->places, call->offers};
        ok = runtime_segment_run(s->second, &rest, outputs, error);
        runtime_release_all((int)(all - given), inputs + given);
    }
    runtime_release(inputs);
    return ok;
}

bool runtime_segment_run(runtime_segment *segment, const runtime_call *call, ir_tensor *outputs,
                         sw_error *error)
{
    if (segment->flow)
        return runtime_flow_run(segment->flow, call, outputs, error);

    outcome result = try_as_leaf(segment, call, outputs, error);
    return result == SPLIT ? run_halves(segment, call, outputs, error) : result == DONE;
}

bool runtime_segment_compile(runtime_segment *segment, const runtime_call *call, sw_error *error)
{
    outcome result;
    runtime_call start = *call;

    if (segment->flow) /* Its segments' shapes are only known when they are reached. */
        return true;
    while ((result = try_as_leaf(segment, &start, NULL, error)) == SPLIT) {
        segment = segment->first;
        start.offers.count = 0;
    }
    return result == DONE;
}

void runtime_segment_weights(runtime_segment *segment, int input_count, bool *wanted)
{
    if (segment->flow) {
        runtime_flow_weights(segment->flow, input_count, wanted);
        return;
    }
    if (segment->is_split) {
        runtime_segment_weights(segment->first, input_count, wanted);
        runtime_segment_weights(segment->second, input_count, wanted);
        return;
    }
    pthread_mutex_lock(&segment->lock);
    for (int i = 0; i < segment->variants.count; i++) {
        const runtime_variant *variant = (const runtime_variant *)segment->variants.at[i].entry;
        for (int j = 0; j < variant->weights.count; j++)
            if (variant->weights.at[j] < input_count)
                wanted[variant->weights.at[j]] = true;
    }
    pthread_mutex_unlock(&segment->lock);
}
