#include "runtime/budget.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_TRIES = 3 };

/* Shares of the budget. Even the first leaves a little for gaps and for the threads' scratch. */
#define CLOSE_AIM 0.96
#define ROOMY_AIM 0.75

/* A workspace further over the budget than this shows that the passes found no way. */
#define NEAR_MISS 0.7

static int64_t workspace_bytes(const runtime_binding *binding)
{
    return binding->temporary_bytes + binding->threads * binding->seat_bytes;
}

static bool breaks_budget(const runtime_graph *graph, int64_t bytes)
{
    return graph->passes.memory_budget && bytes > graph->passes.memory_budget;
}

static int64_t scaled(int64_t aim, double share)
{
    return aim ? (int64_t)((double)aim * share) + 1 : 0;
}

int64_t runtime_first_aim(const runtime_graph *graph, bool sizes_grow)
{
    return scaled(graph->passes.memory_budget, sizes_grow ? ROOMY_AIM : CLOSE_AIM);
}

/* INT64_MAX if it cannot be bound; the run will then say why. */
static int64_t measure(const runtime_graph *graph, const runtime_variant *variant,
                       const runtime_call *call)
{
    int64_t *key = calloc((size_t)runtime_key_length(variant) + 1, sizeof *key);
    runtime_list slots = {0};
    runtime_binding *binding = NULL;
    sw_error error;

    if (key && !variant->refusal && runtime_read_key(variant, call, key) &&
        runtime_sizes_are_sane(variant->footprints, key, &error))
        binding = runtime_binding_new(graph, variant, call, key, &slots, &error);

    int64_t bytes = binding ? workspace_bytes(binding) : INT64_MAX;
    runtime_entry_drop((runtime_entry *)binding);
    free(key);
    return bytes;
}

runtime_variant *runtime_variant_in_budget(runtime_graph *graph, const ir_graph *prepared,
                                           const runtime_call *call, runtime_advice advice,
                                           const ir_node **wanted, sw_error *error)
{
    runtime_variant *best = runtime_variant_new(graph, prepared, call, advice, wanted, error);
    bool can_shrink = graph->passes.recompute == PASS_RECOMPUTE_AUTO && advice.memory_aim;

    if (!best)
        return NULL;

    int64_t least = can_shrink ? measure(graph, best, call) : 0;
    for (int tries = 1; tries < MOST_TRIES && breaks_budget(graph, least); tries++) {
        double share = (double)graph->passes.memory_budget / (double)least;
        if (share < NEAR_MISS)
            break;
        advice.memory_aim = scaled(advice.memory_aim, share * CLOSE_AIM);

        sw_error ignored;
        runtime_variant *next =
            runtime_variant_new(graph, prepared, call, advice, wanted, &ignored);
        int64_t bytes = next ? measure(graph, next, call) : INT64_MAX;
        runtime_entry_drop((runtime_entry *)(bytes < least ? best : next));
        if (bytes >= least)
            break;
        best = next;
        least = bytes;
    }
    best->is_leanest = !can_shrink || breaks_budget(graph, least);
    return best;
}

bool runtime_wants_less(const runtime_graph *graph, const runtime_binding *binding)
{
    return graph->passes.memory_budget ? breaks_budget(graph, workspace_bytes(binding))
                                       : graph->passes.recompute == PASS_RECOMPUTE_AUTO;
}

bool runtime_is_outgrown(const runtime_graph *graph, const runtime_variant *variant,
                         const runtime_binding *binding)
{
    return !variant->is_leanest && breaks_budget(graph, workspace_bytes(binding));
}

void runtime_check_budget(runtime_graph *graph, const runtime_variant *variant,
                          const runtime_binding *binding)
{
    int64_t bytes = workspace_bytes(binding);

    if (!variant->is_leanest || !breaks_budget(graph, bytes) || !graph->warn ||
        atomic_exchange(&graph->was_over_budget, true))
        return;
    graph->warn("%s: the memory_budget of %" PRId64 " bytes cannot be met; the step runs in the "
                "least workspace found, %" PRId64 " bytes%s",
                graph->name, graph->passes.memory_budget, bytes,
                graph->passes.recompute == PASS_RECOMPUTE_AUTO
                    ? ""
                    : ". With recompute='auto' it may need less");
}
