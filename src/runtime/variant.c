#include "runtime/variant.h"

#include "runtime/observer.h"
#include "runtime/perf_map.h"
#include "runtime/stats.h"

enum { MOST_BINDINGS = 128 };

typedef struct runtime_input_type {
    ir_dtype dtype;
    int rank;
} runtime_input_type;

/* One that no symbol stands for, because the graph declares it. */
typedef struct runtime_fixed_dimension {
    int input, axis;
    int64_t size;
} runtime_fixed_dimension;

typedef struct {
    runtime_graph *graph;
    const ir_graph *prepared;
    const runtime_call *call;
    runtime_advice advice;
    runtime_variant *variant;
    mem_arena *scratch;
    ir_context *context;
    const sw_error *failure;
    bool has_overrun;
} compilation;

static void clear_cache(void *cache)
{
    runtime_cache_clear(cache);
}

static void check_dtypes(const ir_graph *g, const runtime_call *call, const char *name)
{
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i].dtype != g->inputs.at[i]->dtype)
            error_raise(SW_INVALID_ARGUMENT, "%s: input %d must be %s, not %s", name, i,
                        ir_dtype_name(g->inputs.at[i]->dtype),
                        ir_dtype_name(call->inputs[i].dtype));
}

static const ir_graph *without_repeated_outputs(const compilation *c, const ir_graph *g)
{
    ir_graph *lean = mem_copy(c->scratch, g, sizeof *g);
    int *places = MEM_NEW(&c->variant->entry.arena, int, g->outputs.count);
    int *counted = MEM_NEW(c->scratch, int, g->nodes.count); /* A node's place, from 1. */

    lean->outputs = (ir_nodes){0};
    for (int i = 0; i < g->outputs.count; i++) {
        const ir_node *output = g->outputs.at[i];
        if (!counted[output->id]) {
            VEC_PUSH(c->scratch, &lean->outputs, output);
            counted[output->id] = lean->outputs.count;
        }
        places[i] = counted[output->id] - 1;
    }
    c->variant->places = places;
    return lean;
}

/* Kernels add up their addresses term by term, in 64 bits. NULL symbols stand for the hints. */
static bool has_huge_terms(const kernel_program *program, const int64_t *symbols)
{
    for (int i = 0; program && i < program->nest_count; i++)
        for (int k = 0; k < program->nests[i].arg_count; k++) {
            const kernel_arg *arg = &program->nests[i].args[k];
            int64_t size = arg->buffer == KERNEL_NO_BUFFER ? sym_eval(arg->size, symbols) : 0;
            if (size > SYM_HUGE_TERM || size < -SYM_HUGE_TERM)
                return true;
        }
    return false;
}

static void compile(void *state)
{
    compilation *c = state;
    runtime_variant *variant = c->variant;
    mem_arena *lasting = &variant->entry.arena;
    pass_options options = c->graph->passes;

    check_dtypes(c->prepared, c->call, c->graph->name);
    mem_arena *scratch = mem_arena_within(lasting);
    c->scratch = scratch;
    c->context = ir_context_new(scratch, lasting);
    c->context->inputs = c->call->inputs;
    c->context->fixed = c->call->fixed;
    c->context->is_for_run = !c->call->only_compiles;
    c->context->sizes->pins = c->advice.pins_sizes;
    c->context->broadcast_at_run_time = c->advice.broadcast_at_run_time;
    options.describes = runtime_get_observer() != NULL;
    options.memory_budget = c->advice.memory_aim;
    if (c->graph->dump_folder)
        options.dump_prefix =
            mem_format(scratch, "%s/variant%d-", c->graph->dump_folder, ++c->graph->attempts);

    const ir_graph *primitives = pass_specialize(c->context, c->prepared, &options);
    variant->footprints = runtime_find_footprints(lasting, primitives);
    if (c->call->places)
        primitives = without_repeated_outputs(c, primitives);
    if (c->graph->interprets)
        variant->primitives = primitives;
    else
        variant->program = pass_generate(primitives, &options);
    if (has_huge_terms(variant->program, NULL))
        sym_too_complex(c->context->sizes);
    if (variant->program && c->graph->writes_perf_map)
        runtime_write_perf_map(scratch, c->graph, variant->program);
}

static void note_types(const compilation *c)
{
    runtime_variant *variant = c->variant;
    mem_arena *arena = &variant->entry.arena;
    runtime_input_type *types = MEM_NEW(arena, runtime_input_type, c->call->input_count);
    unsigned *symbolic = MEM_NEW(c->scratch, unsigned, c->call->input_count);

    for (int i = 0; i < variant->sizes->symbols.count; i++) {
        const sym_source *source = &variant->sizes->symbols.at[i];
        if (!source->is_element)
            symbolic[source->input] |= 1U << source->index;
    }
    for (int i = 0; i < c->call->input_count; i++) {
        const ir_tensor *input = &c->call->inputs[i];
        types[i] = (runtime_input_type){input->dtype, input->rank};
        for (int d = 0; d < input->rank; d++)
            if (!(symbolic[i] >> d & 1))
                VEC_PUSH(arena, &variant->fixed, (runtime_fixed_dimension){i, d, input->dim[d]});
    }
    variant->types = types;
}

static void note_weights(const compilation *c)
{
    const kernel_program *program = c->variant->program;
    bool *noted = MEM_NEW(c->scratch, bool, c->call->input_count);

    for (int i = 0; i < program->nest_count; i++) {
        if (program->nests[i].kind != KERNEL_GEMM)
            continue;

        const kernel_buffer *b = &program->buffers[program->nests[i].gemm.b.buffer];
        if (b->kind == KERNEL_INPUT && b->stable && !noted[b->index]) {
            noted[b->index] = true;
            VEC_PUSH(&c->variant->entry.arena, &c->variant->weights, b->index);
        }
    }
}

/* A refusal has the guards that led to it, so it holds for just the inputs that would fail alike.
 */
static void finish(void *state)
{
    static atomic_int_fast64_t serials;
    const compilation *c = state;
    runtime_variant *variant = c->variant;
    mem_arena *arena = &variant->entry.arena;

    variant->serial = ++serials;
    variant->sizes = c->context->sizes;
    variant->bindings.at = MEM_NEW(arena, runtime_cached, MOST_BINDINGS);
    variant->bindings.capacity = MOST_BINDINGS;
    mem_on_free(arena, clear_cache, &variant->bindings);
    note_types(c);
    if (variant->program)
        note_weights(c);
    if (c->failure)
        variant->refusal = mem_copy(arena, c->failure, sizeof *c->failure);
    if (!variant->primitives)
        mem_arena_free(c->scratch);
}

static bool build(compilation *c, const ir_node **wanted, sw_error *error)
{
    sw_error failure;

    if (!error_catch(compile, c, &failure)) {
        bool is_ours = failure.status == SW_UNSUPPORTED || failure.status == SW_INTERNAL;
        *wanted = c->context && failure.status == SW_UNSUPPORTED ? c->context->wanted : NULL;
        c->has_overrun = c->context && c->context->sizes->has_overrun && !c->advice.pins_sizes;
        if (!is_ours || !c->context || *wanted || c->has_overrun) {
            *error = failure;
            return false;
        }
        c->failure = &failure;
    }
    bool finished = error_catch(finish, c, error);
    c->failure = NULL;
    return finished;
}

runtime_variant *runtime_variant_new(runtime_graph *graph, const ir_graph *prepared,
                                     const runtime_call *call, runtime_advice advice,
                                     const ir_node **wanted, sw_error *error)
{
    compilation c = {graph, prepared, call, advice};
    int64_t start = trace_now();

    *wanted = NULL;
    c.variant = runtime_entry_new(sizeof *c.variant);
    if (!c.variant) {
        error_set(error, SW_OUT_OF_MEMORY, "out of memory");
        return NULL;
    }

    bool built = build(&c, wanted, error);
    runtime_count(RUNTIME_COMPILE_NANOSECONDS, trace_now() - start);
    if (!built) {
        runtime_entry_drop(&c.variant->entry);
        advice.pins_sizes = true;
        return c.has_overrun ? runtime_variant_new(graph, prepared, call, advice, wanted, error)
                             : NULL;
    }
    if (!c.variant->refusal) {
        runtime_count(RUNTIME_COMPILATIONS, 1);
        if (!atomic_exchange(&graph->has_code, true))
            runtime_count(RUNTIME_GRAPHS_LIVE, 1);
    }
    return c.variant;
}

int runtime_key_length(const runtime_variant *variant)
{
    return variant->sizes->symbols.count + variant->weights.count;
}

static bool types_fit(const runtime_variant *variant, const runtime_call *call)
{
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i].dtype != variant->types[i].dtype ||
            call->inputs[i].rank != variant->types[i].rank)
            return false;
    for (int i = 0; i < variant->fixed.count; i++) {
        const runtime_fixed_dimension *fixed = &variant->fixed.at[i];
        if (call->inputs[fixed->input].dim[fixed->axis] != fixed->size)
            return false;
    }
    return true;
}

bool runtime_variant_suits(const runtime_variant *variant, const int64_t *key)
{
    return sym_guards_hold(variant->sizes, key) && !has_huge_terms(variant->program, key);
}

bool runtime_read_key(const runtime_variant *variant, const runtime_call *call, int64_t *key)
{
    if (!types_fit(variant, call))
        return false;
    for (int i = 0; i < variant->sizes->symbols.count; i++) {
        const sym_source *source = &variant->sizes->symbols.at[i];
        const ir_tensor *input = &call->inputs[source->input];
        if (!source->is_element)
            *key++ = input->dim[source->index];
        else if (source->index < ir_tensor_count(input)) /* No guard has shown that yet. */
            *key++ = ir_load_integer(input->dtype, input->data, source->index);
        else
            return false;
    }
    for (int i = 0; i < variant->weights.count; i++)
        *key++ = call->versions && call->versions[variant->weights.at[i]];
    return true;
}
