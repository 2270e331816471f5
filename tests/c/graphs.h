/* For tests that run graphs in the reference interpreter and compare them. */
#ifndef TESTS_GRAPHS_H
#define TESTS_GRAPHS_H

#include "check.h"
#include "ir/text.h"
#include "ops/reference.h"
#include "ops/symbolic.h"

#include <math.h>
#include <string.h>

static uint64_t graphs_seed = 1;

/* From 0 to limit - 1. */
static inline int64_t graphs_random(int64_t limit)
{
    graphs_seed = graphs_seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((graphs_seed >> 33) % (uint64_t)limit);
}

enum { GRAPHS_SPECIALS = 12 };

/* Stores one of the values at which identities tend to break. */
static inline void graphs_store_special(ir_dtype dtype, void *data, int64_t i, int64_t which)
{
    const double floats[GRAPHS_SPECIALS] = {0,         -0.0, 1,    -1,  NAN,  INFINITY,
                                            -INFINITY, 0.1,  -2.5, 6e4, 3e38, 1e-3};

    if (ir_is_float(dtype)) {
        ir_store_float(dtype, data, i, floats[which]);
        return;
    }

    int64_t low = ops_lowest(dtype), high = ops_highest(dtype);
    const int64_t integers[GRAPHS_SPECIALS] = {0,  1,  -1,  2,       3,    -7,
                                               64, 99, low, low + 1, high, high - 1};
    ir_store_integer(dtype, data, i, dtype == IR_BOOL ? which & 1 : integers[which]);
}

/* Small numbers, with special ones among them if `is_wild`. They lie at an odd address, as a weight
 * may in its file. */
static inline void graphs_fill(mem_arena *arena, ir_tensor *t, bool is_wild)
{
    t->data = mem_alloc(arena, (size_t)ir_tensor_count(t), (size_t)ir_dtype_size(t->dtype));
    for (int64_t i = 0; i < ir_tensor_count(t); i++) {
        if (is_wild && graphs_random(3) == 0)
            graphs_store_special(t->dtype, t->data, i, graphs_random(GRAPHS_SPECIALS));
        else if (ir_is_float(t->dtype))
            ir_store_float(t->dtype, t->data, i, (double)(graphs_random(400) + 1) / 100);
        else
            ir_store_integer(t->dtype, t->data, i, graphs_random(t->dtype == IR_BOOL ? 2 : 4));
    }

    size_t bytes = (size_t)ir_tensor_count(t) * (size_t)ir_dtype_size(t->dtype);
    t->data = memcpy((char *)mem_alloc(arena, bytes + 1, 1) + 1, t->data, bytes);
}

/* Inputs for a graph with shapes, when its symbols have these values. */
static inline ir_tensor *graphs_inputs(mem_arena *arena, const ir_graph *g, const int64_t *symbols,
                                       bool is_wild)
{
    ir_tensor *inputs = MEM_NEW(arena, ir_tensor, g->inputs.count);

    for (int i = 0; i < g->inputs.count; i++) {
        const ir_node *n = g->inputs.at[i];
        inputs[i] = (ir_tensor){n->dtype, n->shape.rank};
        for (int d = 0; d < n->shape.rank; d++)
            inputs[i].dim[d] = sym_eval(n->shape.dim[d], symbols);
        graphs_fill(arena, &inputs[i], is_wild);
    }
    return inputs;
}

/* The values of a graph's symbols for these inputs; NULL if its guards refuse them. */
static inline int64_t *graphs_bind(mem_arena *arena, const ir_graph *g, const ir_tensor *inputs)
{
    const sym_table *sizes = g->context->sizes;
    int64_t *symbols = MEM_NEW(arena, int64_t, sizes->symbols.count);

    for (int i = 0; i < sizes->symbols.count; i++) {
        const sym_source *s = &sizes->symbols.at[i];
        const ir_tensor *t = &inputs[s->input];

        if (!s->is_element)
            symbols[i] = t->dim[s->index];
        else if (s->index < ir_tensor_count(t))
            symbols[i] = ir_load_integer(t->dtype, t->data, s->index);
    }
    return sym_guards_hold(sizes, symbols) ? symbols : NULL;
}

/* Without a tolerance: the same bits, but for those of a NaN. */
static inline bool graphs_same_tensor(const ir_tensor *a, const ir_tensor *b, double tolerance)
{
    if (a->dtype != b->dtype || a->rank != b->rank ||
        memcmp(a->dim, b->dim, (size_t)a->rank * sizeof *a->dim) != 0)
        return false;
    for (int64_t i = 0; i < ir_tensor_count(a); i++) {
        if (!ir_is_float(a->dtype)) {
            if (ir_load_integer(a->dtype, a->data, i) != ir_load_integer(a->dtype, b->data, i))
                return false;
            continue;
        }

        double x = ir_load_float(a->dtype, a->data, i), y = ir_load_float(a->dtype, b->data, i);
        bool is_same = (x == y && !signbit(x) == !signbit(y)) || (isnan(x) && isnan(y));
        if (!is_same && !(tolerance > 0 && fabs(x - y) <= tolerance * (1 + fabs(x))))
            return false;
    }
    return true;
}

typedef struct {
    mem_arena *arena;
    const ir_graph *g;
    const ir_tensor *inputs;
    const int64_t *symbols;
    ir_tensor *outputs;
    sw_error error;
} graphs_run;

static inline void graphs_run_body(void *context)
{
    graphs_run *r = context;

    r->outputs = MEM_NEW(r->arena, ir_tensor, r->g->outputs.count);
    ops_reference_run(r->arena, r->g, r->inputs, r->symbols, r->outputs);
}

typedef enum { GRAPHS_REFUSED, GRAPHS_AGREE, GRAPHS_DIFFER } graphs_verdict;

/* They agree if they give the same outputs, or fail the same check. */
static inline graphs_verdict graphs_compare(mem_arena *arena, const ir_graph *before,
                                            const ir_graph *after, const ir_tensor *inputs,
                                            double tolerance)
{
    graphs_run a = {arena, before, inputs, graphs_bind(arena, before, inputs)};
    graphs_run b = {arena, after, inputs, graphs_bind(arena, after, inputs)};

    if (!a.symbols || !b.symbols)
        return GRAPHS_REFUSED;

    bool ran = error_catch(graphs_run_body, &a, &a.error);
    error_catch(graphs_run_body, &b, &b.error);
    bool agree = a.error.status != SW_INTERNAL && !strcmp(a.error.message, b.error.message) &&
                 before->outputs.count == after->outputs.count;
    for (int i = 0; ran && agree && i < before->outputs.count; i++)
        agree = graphs_same_tensor(&a.outputs[i], &b.outputs[i], tolerance);
    return agree ? GRAPHS_AGREE : GRAPHS_DIFFER;
}

static inline const char *graphs_text(mem_arena *arena, const ir_graph *g)
{
    mem_text text = {arena};

    ir_print(&text, g);
    return text.data;
}

static inline ir_graph *graphs_parse(mem_arena *arena, const char *text)
{
    return ir_parse(ir_context_new(arena, arena), text, ops_find);
}

#endif
