#include "runtime/footprints.h"

#include "ops/ops.h"
#include "runtime/buffers.h"

#include <inttypes.h>

runtime_footprints runtime_find_footprints(mem_arena *arena, const ir_graph *g)
{
    runtime_footprints all = {0};
    map seen = {.arena = g->context->scratch};

    for (int i = 0; i < g->nodes.count; i++) {
        const ir_node *n = g->nodes.at[i];
        if (ops_has(n, OP_GIVEN))
            continue;

        const sym *count = ir_count(g, n);
        void **slot = map_slot(&seen, &count->id, sizeof count->id);
        if (!*slot)
            VEC_PUSH(arena, &all,
                     (runtime_footprint){count, mem_format(arena, "%s", n->origin.name)});
        *slot = (void *)count;
    }
    return all;
}

typedef struct {
    int64_t count;
    const char *origin;
} largest;

static largest find_largest(runtime_footprints all, const int64_t *symbols)
{
    largest found = {0};

    for (int i = 0; i < all.count; i++) {
        int64_t count = sym_eval(all.at[i].count, symbols);
        if (count > found.count)
            found = (largest){count, all.at[i].origin};
    }
    return found;
}

bool runtime_sizes_are_sane(runtime_footprints all, const int64_t *symbols, sw_error *error)
{
    largest found = find_largest(all, symbols);

    if (found.count == INT64_MAX)
        return error_set(error, SW_INVALID_ARGUMENT, "%s: its number of elements overflows",
                         found.origin);
    return found.count <= RUNTIME_MOST_BYTES || error_set(error, SW_OUT_OF_MEMORY, "out of memory");
}

void runtime_blame_largest(runtime_footprints all, const int64_t *symbols, sw_error *error)
{
    if (error->status != SW_OUT_OF_MEMORY)
        return;

    largest found = find_largest(all, symbols);
    sw_error cause = *error;
    if (found.count)
        error_set(error, cause.status, "%s has the largest tensor, of %" PRId64 " elements: %s",
                  found.origin, found.count, cause.message);
}
