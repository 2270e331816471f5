#include "base/pool.h"
#include "ops/reference.h"
#include "runtime/execute.h"

#include <string.h>

typedef struct {
    const runtime_graph *graph;
    const ir_graph *primitives;
    const int64_t *symbols;
    const ir_tensor *inputs;
    ir_tensor *outputs;
    int copied;
    mem_arena arena;
} interpretation;

static void interpret(void *state)
{
    interpretation *it = state;
    int count = it->primitives->outputs.count;
    ir_tensor *results = MEM_NEW(&it->arena, ir_tensor, count);

    ops_reference_run(&it->arena, it->primitives, it->inputs, it->symbols, results);
    for (; it->copied < count; it->copied++) {
        const ir_tensor *result = &results[it->copied];
        int64_t bytes = ir_tensor_count(result) * ir_dtype_size(result->dtype);
        void *data = runtime_take(it->graph->owner, bytes);
        if (!data)
            error_raise(SW_OUT_OF_MEMORY, "%s: out of memory for an output", it->graph->name);
        if (bytes)
            memcpy(data, result->data, (size_t)bytes);
        it->outputs[it->copied] = *result;
        it->outputs[it->copied].data = data;
    }
}

bool runtime_interpret(const runtime_graph *graph, const ir_graph *primitives,
                       const int64_t *symbols, const runtime_call *call, ir_tensor *outputs,
                       sw_error *error)
{
    interpretation it = {graph, primitives, symbols, call->inputs, outputs};
    uint64_t mode = pool_flush_subnormals();
    bool ok = error_catch(interpret, &it, error);

    pool_restore_float_mode(mode);
    mem_arena_free(&it.arena);
    if (!ok)
        runtime_release_all(it.copied, outputs);
    return ok;
}
