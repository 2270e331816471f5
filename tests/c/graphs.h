/* For tests that run graphs in the reference interpreter and compare them. */
#ifndef TESTS_GRAPHS_H
#define TESTS_GRAPHS_H

#include "base/pool.h"
#include "check.h"
#include "ir/text.h"
#include "ops/reference.h"
#include "ops/symbolic.h"

#include <float.h>
#include <math.h>
#include <string.h>

static uint64_t graphs_seed = 1;

/* From 0 to limit - 1. */
static inline int64_t graphs_random(int64_t limit)
{
    graphs_seed = graphs_seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((graphs_seed >> 33) % (uint64_t)limit);
}

enum { GRAPHS_SPECIALS = 20, GRAPHS_UNROUNDED_SPECIALS = 5 };

/* Stores one of the values at which identities tend to break. Of floats, the first few never make a
 * sum depend on its order; and the last are the ends of the type, and a subnormal. */
static inline void graphs_store_special(ir_dtype dtype, void *data, int64_t i, int64_t which)
{
    static const double ends[][2] = {[IR_F16] = {0x1p-14, 65504},
                                     [IR_BF16] = {FLT_MIN, 0x1.fep127},
                                     [IR_F32] = {FLT_MIN, FLT_MAX},
                                     [IR_F64] = {DBL_MIN, DBL_MAX}};

    if (ir_is_float(dtype)) {
        double least = ends[dtype][0], most = ends[dtype][1];
        const double floats[GRAPHS_SPECIALS] = {
            0,    -0.0, NAN,    INFINITY, -INFINITY,    1,    -1,    0.1, -2.5, 6e4, 3e9,
            1e-3, -0.5, 0x1p14, least,    -1.5 * least, most, -most, 0,   -0.0};

        ir_store_float(dtype, data, i, floats[which]);
        ((uint8_t *)data)[i * ir_dtype_size(dtype)] |= which >= GRAPHS_SPECIALS - 2;
        return;
    }

    int64_t low = ops_lowest(dtype), high = dtype == IR_U64 ? -1 : ops_highest(dtype);
    int64_t half = INT64_C(1) << 4 * ir_dtype_size(dtype),
            top = (int64_t)((uint64_t)half * (uint64_t)(half / 2));
    const int64_t integers[GRAPHS_SPECIALS] = {0,  1,    -1,      2,        3,        -7,  64,
                                               99, low,  low + 1, high,     high - 1, -2,  5,
                                               31, half, -half,   half + 1, top,      ~top};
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

/* Makes a few floats zeros, infinities or NaN: so few that most sums still have none. */
static inline void graphs_sprinkle(ir_tensor *t)
{
    int64_t count = ir_is_float(t->dtype) ? ir_tensor_count(t) : 0;

    for (int64_t left = count ? graphs_random(3) : 0; left > 0; left--) {
        int64_t i = graphs_random(count);
        graphs_store_special(t->dtype, t->data, i, graphs_random(GRAPHS_UNROUNDED_SPECIALS));
    }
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

static inline double graphs_flushed(const ir_tensor *t, int64_t i)
{
    double x = ir_load_float(t->dtype, t->data, i);

    return fabs(x) < (t->dtype == IR_F64 ? DBL_MIN : FLT_MIN) ? copysign(0, x) : x;
}

/* Without a tolerance: the same bits, but for those of a NaN or a subnormal. */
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

        double x = graphs_flushed(a, i), y = graphs_flushed(b, i);
        bool is_same = (x == y && !signbit(x) == !signbit(y)) || (isnan(x) && isnan(y));
        if (!is_same && !(tolerance > 0 && isfinite(x) && fabs(x - y) <= tolerance * (1 + fabs(x))))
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

    uint64_t mode = pool_flush_subnormals();
    bool ran = error_catch(graphs_run_body, &a, &a.error);
    error_catch(graphs_run_body, &b, &b.error);
    pool_restore_float_mode(mode);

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
