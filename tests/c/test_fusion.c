/* Random graphs of primitives, fused and emitted, against the reference interpreter. The values are
 * integers, so that any order of summing gives the same bits. Arguments: first seed, count, and how
 * many tasks of a rehearsal go first in turn. */
#include "check.h"
#include "cpu/cpu.h"
#include "lifetimes.h"
#include "ops/formats.h"
#include "ops/lower.h"
#include "runtime/census.h"
#include "runtime/rehearse.h"
#include "runtime/session.h"

#include <stdlib.h>
#include <string.h>

enum { INPUTS = 3, OUTPUTS = 3, MOST_VALUES = 64, MOST_ELEMENTS = 40000, MOST_DEGREE = 2 };

typedef struct {
    ir_graph *g;
    uint64_t random;
    const ir_node *values[MOST_VALUES]; /* All i32. */
    int count;
} maker;

static int below(uint64_t *random, int limit)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (int)((*random >> 33) % (uint64_t)limit);
}

static const ir_node *recent(maker *m)
{
    int reach = below(&m->random, 4) && m->count > 3 ? 3 : m->count;

    return m->values[m->count - 1 - below(&m->random, reach)];
}

static const ir_node *masked(maker *m, const ir_node *x, int mask)
{
    return ops_binary(m->g, OP_AND, x, ops_integer(m->g, IR_I32, mask));
}

/* Some value that broadcasts to the shape: an earlier one if any fits, or else a new pattern. */
static const ir_node *fitting(maker *m, const ir_shape *shape)
{
    const sym *count = ir_product(m->g, shape, 0, shape->rank);

    for (int tries = 0; tries < 8; tries++) {
        const ir_node *x = recent(m);
        int added = shape->rank - x->shape.rank;
        bool fits = added >= 0;
        for (int i = 0; fits && i < x->shape.rank; i++)
            fits = x->shape.dim[i] == shape->dim[added + i] || sym_is(x->shape.dim[i], 1);
        if (fits)
            return ops_broadcast(m->g, x, shape);
        if (ir_count(m->g, x) == count)
            return ops_reshape(m->g, x, shape);
    }

    const ir_node *steps = ops_iota(m->g, IR_I32, &(ir_shape){1, {count}}, 0);
    return ops_reshape(m->g, ops_binary(m->g, OP_MUL, steps, ops_integer(m->g, IR_I32, 37)), shape);
}

static const ir_node *map_op(maker *m, const ir_node *x)
{
    static const ops_id ops[] = {OP_ADD, OP_SUB, OP_MUL, OP_XOR, OP_MAX, OP_FLOOR_MOD};
    static const ir_dtype dtypes[] = {IR_I32, IR_I32, IR_I32, IR_I64, IR_I16, IR_U8, IR_U32};
    ir_dtype dtype = dtypes[below(&m->random, BASE_COUNT(dtypes))];
    const ir_node *y = ops_cast(m->g, fitting(m, &x->shape), dtype);

    x = ops_cast(m->g, x, dtype);
    if (below(&m->random, 6) == 0)
        return ops_select(m->g, ops_binary(m->g, OP_LT, x, y), y, x);
    return ops_binary(m->g, ops[below(&m->random, BASE_COUNT(ops))], x, y);
}

static const ir_node *reduce(maker *m, const ir_node *x)
{
    static const ops_id ops[] = {OP_ADD, OP_ADD, OP_MAX, OP_MIN};
    static const ir_dtype dtypes[] = {IR_I32, IR_F32, IR_F32, IR_I64, IR_F64, IR_U8, IR_U32};
    ir_dtype dtype = dtypes[below(&m->random, BASE_COUNT(dtypes))];
    unsigned axes = (unsigned)below(&m->random, 1 << x->shape.rank);
    const ir_node *terms = ops_cast(m->g, ir_is_float(dtype) ? masked(m, x, 7) : x, dtype);

    if (below(&m->random, 2))
        axes = 1U << (x->shape.rank - 1);

    const ir_node *sum = ops_reduce(m->g, ops[below(&m->random, 4)], terms, axes);
    sum = ops_cast(m->g, sum, IR_I32);
    return below(&m->random, 2) ? ops_binary(m->g, OP_SUB, x, sum) : sum;
}

/* Joins two axes, or splits one. */
static const ir_node *reshape(maker *m, const ir_node *x)
{
    int axis = below(&m->random, x->shape.rank);
    const sym *factor = ir_size(m->g, 1 + below(&m->random, 4));
    bool joins = axis + 1 < x->shape.rank && below(&m->random, 2);
    ir_shape shape = {0};

    for (int i = 0; i < x->shape.rank; i++) {
        const sym *dim = x->shape.dim[i], *part = sym_exact_div(dim, factor);
        if (i == axis && joins) {
            dim = sym_mul(dim, x->shape.dim[++i]);
        } else if (i == axis && part) {
            ir_shape_push(&shape, part);
            dim = factor;
        }
        ir_shape_push(&shape, dim);
    }
    return ops_reshape(m->g, x, &shape);
}

static const ir_node *transpose(maker *m, const ir_node *x)
{
    int64_t perm[IR_MAX_RANK] = {0};

    for (int i = 0; i < x->shape.rank; i++) {
        int other = below(&m->random, i + 1);
        perm[i] = perm[other];
        perm[other] = i;
    }
    return ops_transpose(m->g, x, perm);
}

static const ir_node *slice(maker *m, const ir_node *x)
{
    int axis = below(&m->random, x->shape.rank);
    const sym *dim = x->shape.dim[axis], *zero = ir_size(m->g, 0), *two = ir_size(m->g, 2);

    switch (below(&m->random, 4)) {
    case 0: return ops_slice(m->g, x, axis, sym_plus(dim, -1), dim, -1);
    case 1: return ops_slice(m->g, x, axis, zero, sym_ceil_div(dim, two), 2);
    case 2: return ops_slice(m->g, x, axis, zero, sym_min(dim, ir_size(m->g, 5)), 1);
    default: return ops_slice(m->g, x, axis, ir_size(m->g, 1), sym_max(sym_plus(dim, -1), zero), 1);
    }
}

static const ir_node *window_along(maker *m, const ir_node *x, int axis)
{
    int start = below(&m->random, 2);
    int step = 1 + below(&m->random, 3), taps = 1 + below(&m->random, 3);
    int dilation = 1 + below(&m->random, 2), span = (taps - 1) * dilation + 1;
    const ir_node *value = ops_scalar(m->g, x->dtype, 1);
    const sym *positions = sym_ceil_div(x->shape.dim[axis], ir_size(m->g, step));

    x = ops_pad_axis(m->g, x, axis, ir_size(m->g, span / 2), ir_size(m->g, span / 2 + 1), value);
    return ops_window(m->g, x, axis, ir_size(m->g, start), positions, step, taps, dilation);
}

static const ir_node *window(maker *m, const ir_node *x)
{
    return window_along(m, x, below(&m->random, x->shape.rank));
}

static const sym *some_size(maker *m)
{
    static const int sizes[] = {1, 2, 3, 8, 12, 17, 32};

    if (below(&m->random, 4) == 0)
        return m->values[0]->shape.dim[below(&m->random, 2)];
    return ir_size(m->g, sizes[below(&m->random, BASE_COUNT(sizes))]);
}

static const ir_node *broadcast(maker *m, const ir_node *x)
{
    int axis = below(&m->random, x->shape.rank + 1);
    ir_shape shape = {0};

    for (int i = 0; i <= x->shape.rank; i++)
        ir_shape_push(&shape, i == axis ? ir_size(m->g, 1) : x->shape.dim[i - (i > axis)]);
    x = ops_reshape(m->g, x, &shape);
    shape.dim[axis] = some_size(m);
    return ops_broadcast(m->g, x, &shape);
}

static const ir_node *concat(maker *m, const ir_node *x)
{
    int axis = below(&m->random, x->shape.rank);
    ir_shape shape = x->shape;

    if (below(&m->random, 2))
        shape.dim[axis] = some_size(m);
    return ops_concat(m->g, 2 + below(&m->random, 2), (const ir_node *[]){x, fitting(m, &shape), x},
                      axis);
}

static const ir_node *gather(maker *m, const ir_node *x)
{
    int axis = below(&m->random, x->shape.rank), batch_dims = below(&m->random, axis + 1);
    ir_shape shape = x->shape;

    if (x->shape.dim[axis]->low < 1)
        return x;
    shape.rank = batch_dims;
    ir_shape_push(&shape, some_size(m));

    const ir_node *indices = masked(m, fitting(m, &shape), 15);
    return ops_gather(m->g, x, ops_cast(m->g, indices, below(&m->random, 2) ? IR_I32 : IR_I64),
                      axis, batch_dims);
}

static const ir_node *draw(maker *m, const ir_node *x)
{
    static const uint64_t key[] = {7}, counter[] = {UINT64_MAX - 5, 3};
    const sym *count = ir_count(m->g, x);
    ir_attr attrs[] = {IR_DTYPE("dtype", below(&m->random, 3) ? IR_U32 : IR_U64),
                       IR_SIZES("shape", 1, &count)};
    const ir_node *in[2];

    in[0] = ops_constant_vector(m->g, IR_U64, 1, key);
    in[1] = ops_constant_vector(m->g, IR_U64, 2, counter);

    const ir_node *words = ops_cast(m->g, ops_emit(m->g, OP_PHILOX, 2, in, 2, attrs), IR_I32);
    return ops_binary(m->g, OP_XOR, x, ops_reshape(m->g, words, &x->shape));
}

static const ir_node *small(maker *m, const ir_node *x, ir_dtype dtype)
{
    return ops_cast(m->g, masked(m, ops_cast(m->g, x, IR_I32), 3), dtype);
}

/* x times some matrices. */
static const ir_node *multiply(maker *m, const ir_node *x)
{
    ir_shape shape = x->shape;

    shape.dim[shape.rank - 2] = shape.dim[shape.rank - 1];
    shape.dim[shape.rank - 1] = some_size(m);
    return ops_contract(m->g, x, small(m, fitting(m, &shape), x->dtype));
}

/* Half the time the product's operands are views of floats, which then fold into packing. */
static const ir_node *contract(maker *m, const ir_node *x)
{
    x = small(m, x, below(&m->random, 8) ? IR_F32 : IR_I32);
    for (int views = below(&m->random, 3); views > 0; views--)
        x = below(&m->random, 2) ? transpose(m, x) : reshape(m, x);
    return x->shape.rank < 2 ? x : multiply(m, x);
}

/* As attention and its gradient: weights that one product reads by rows and another by columns,
 * perhaps only when the first is complete. */
static const ir_node *attend(maker *m, const ir_node *x)
{
    ir_dtype dtype = below(&m->random, 4) ? IR_F32 : IR_F64;
    int last = x->shape.rank - 1;

    if (last < 1)
        return x;
    x = ops_cast(m->g, multiply(m, small(m, x, dtype)), IR_I32);
    x = below(&m->random, 2) ? draw(m, x) : x;
    x = small(m, ops_binary(m->g, OP_SUB, x, ops_reduce(m->g, OP_MAX, x, 1U << last)), dtype);

    const ir_node *y = multiply(m, x);
    if (below(&m->random, 2))
        y = ops_binary(m->g, OP_ADD, y, ops_reduce_all(m->g, OP_MAX, y));
    y = small(m, y, dtype);
    return ops_contract(m->g, ops_move_axis(m->g, x, last, last - 1), y);
}

/* Small floats for each element of x's last axes. */
static const ir_node *weights_for(maker *m, const ir_node *x, int rank)
{
    ir_shape shape = {0};

    for (int i = x->shape.rank - rank; i < x->shape.rank; i++)
        ir_shape_push(&shape, x->shape.dim[i]);
    return small(m, fitting(m, &shape), x->dtype);
}

/* As a block of a convolutional network: a product with a simple epilogue, and sums of its windows.
 */
static const ir_node *convolve(maker *m, const ir_node *x)
{
    static const ops_id ops[] = {OP_ADD, OP_SUB, OP_MUL};
    int last = x->shape.rank - 1;
    ir_shape shape = {2, {x->shape.dim[last], ir_size(m->g, 8 << below(&m->random, 3))}};

    if (last < 1 || last > 2)
        return x;
    x = small(m, x, below(&m->random, 6) ? IR_F32 : IR_F64);
    x = ops_contract(m->g, x, small(m, fitting(m, &shape), x->dtype));
    for (int touches = below(&m->random, 4); touches > 0; touches--) {
        const ir_node *y = weights_for(m, x, below(&m->random, 3) ? 1 : x->shape.rank);
        x = ops_binary(m->g, ops[below(&m->random, BASE_COUNT(ops))], x, y);
    }
    x = ops_binary(m->g, OP_MAX, x, ops_scalar(m->g, x->dtype, 2));
    x = ops_binary(m->g, OP_MIN, x, ops_scalar(m->g, x->dtype, 99));
    x = window_along(m, x, last - 1);
    if (below(&m->random, 4) == 0)
        return ops_reduce(m->g, OP_MAX, x, 1U << last);
    return ops_reduce(m->g, OP_ADD, ops_binary(m->g, OP_MUL, x, weights_for(m, x, 2)), 1U << last);
}

/* One row times a wide constant. */
static const ir_node *decode(maker *m, const ir_node *x)
{
    int depth = 1 + below(&m->random, 20), width = 256 + below(&m->random, 200);
    float *weights = MEM_NEW(m->g->context->lasting, float, depth *width);
    ir_shape shape = {2, {ir_size(m->g, 1), ir_size(m->g, depth)}};

    for (int i = 0; i < depth * width; i++)
        weights[i] = (float)below(&m->random, 4);
    x = ops_binary(m->g, OP_ADD, fitting(m, &shape), ops_reduce_all(m->g, OP_ADD, x));
    return ops_contract(m->g, small(m, x, IR_F32),
                        ops_tensor(m->g, &(ir_tensor){IR_F32, 2, {depth, width}, .data = weights}));
}

static const ir_node *scan(maker *m, const ir_node *x)
{
    return ops_scan(m->g, OP_ADD, x, below(&m->random, x->shape.rank), false, true);
}

/* Judged without the hints, so that every variant is the same graph. */
static bool is_small(const maker *m, const ir_node *x)
{
    const sym *count = ir_count(m->g, x);
    double elements = sym_typical(count);

    for (int i = 0; count->term_count && i < count->terms[0].degree; i++)
        elements /= 8;
    return x->shape.rank <= 5 && elements <= MOST_ELEMENTS &&
           (!count->term_count || count->terms[0].degree <= MOST_DEGREE);
}

static const ir_node *lower_random(ir_graph *g, const ir_node *n)
{
    static const ir_node *(*const steps[])(maker *, const ir_node *) = {
        map_op,    map_op, map_op,    map_op, reduce,   reduce,   reshape,  reshape,
        transpose, slice,  broadcast, concat, gather,   contract, contract, scan,
        transpose, window, attend,    draw,   convolve, convolve, decode};
    maker m = {g, (uint64_t)ir_int(n, "seed", 0) * 0x9e3779b97f4a7c15U};

    for (; m.count < INPUTS; m.count++)
        m.values[m.count] = n->in[m.count];
    for (int left = 3 + below(&m.random, 22), half = left / 2; left > 0; left--) {
        const ir_node *x = recent(&m);
        if (ir_int(n, "seed", 0) % 3 == 0) { /* Regions, and then what reads them. */
            g->origin.marks = left > half ? IR_RECOMPUTE : IR_BACKWARD;
            g->origin.region = left > half ? left / 6 : 0;
            x = left % 2 ? x : m.values[below(&m.random, m.count)];
        }
        x = ops_cast(g, steps[below(&m.random, BASE_COUNT(steps))](&m, x), IR_I32);
        if (is_small(&m, x))
            m.values[m.count++] = x;
    }

    const ir_node *result = m.values[m.count - 1];
    for (int64_t i = ir_int(n, "result", 0); i > 0; i--)
        result = recent(&m);
    return result;
}

/* A composite of our own, under the id of a row that no early pass looks at. */
static const ir_op random_op = {OP_RESULT,       "random", INPUTS,      0,
                                ops_dtype_first, NULL,     lower_random};

/* IR_UNKNOWN stands for the run's own sizes. */
static const int64_t declared[INPUTS][3] = {{IR_UNKNOWN, IR_UNKNOWN}, {IR_UNKNOWN, 24}, {6, 4, 16}};

static const ir_graph *build(ir_context *context, void *seed)
{
    ir_graph *g = ir_graph_new(context, false);

    for (int i = 0; i < INPUTS; i++)
        ops_input(g, IR_I32, i < 2 ? 2 : 3, declared[i], false);
    for (int i = 0; i < OUTPUTS; i++) {
        ir_attr attrs[] = {IR_INT("seed", *(int *)seed), IR_INT("result", i)};
        ir_node draft = {&random_op, .input_count = INPUTS, .in = g->inputs.at, .attr_count = 2,
                         .attrs = attrs};
        VEC_PUSH(context->scratch, &g->outputs, ir_emit(g, &draft));
    }
    return g;
}

typedef struct {
    runtime_session *session;
    int64_t id;
    char name[64];
    bool rehearses;
} engine;

enum { REHEARSES = 1, CHAINS = 2 };

static engine start(int seed, const char *isa, const char *level, const char *threads,
                    unsigned manner)
{
    static const int offers[][INPUTS] = {{0, 1, 2}, {1, 2, 0}, {2, 0, 1}};
    runtime_options options;
    sw_error error;
    engine e = {.rehearses = manner & REHEARSES};
    bool is_lean = seed % 4 == 1;

    snprintf(e.name, sizeof e.name, "seed %d, %s, level %s", seed, isa, level);
    runtime_options_init(&options);
    options.rehearses = manner & REHEARSES;
    options.forces_chains = manner & CHAINS;
    bool ok = runtime_options_set(&options, "isa", isa, &error) &&
              runtime_options_set(&options, "level", level, &error) &&
              runtime_options_set(&options, "threads", threads, &error) &&
              runtime_options_set(&options, "recompute", is_lean ? "auto" : "manual", &error) &&
              runtime_options_set(&options, "memory_budget", is_lean ? "1" : "none", &error) &&
              (e.session = runtime_session_new(&options, &error)) &&
              runtime_add(e.session, "random", build, &seed, &e.id, &error) &&
              runtime_offer(e.session, e.id, INPUTS, offers[seed % 3], &error);
    if (!ok)
        error_raise(error.status, "%s: %s", e.name, error.message);
    return e;
}

static void make_inputs(mem_arena *arena, uint64_t *random, ir_tensor *inputs)
{
    static const int sizes[] = {0, 1, 2, 3, 5, 7, 8, 15, 16, 17, 33, 70, 131};
    int rows = sizes[below(random, BASE_COUNT(sizes))];

    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = (ir_tensor){IR_I32, i < 2 ? 2 : 3};
        for (int d = 0; d < inputs[i].rank; d++)
            inputs[i].dim[d] = declared[i][d] != IR_UNKNOWN ? declared[i][d]
                               : d                          ? sizes[1 + below(random, 10)]
                                                            : rows;
        inputs[i].data = MEM_NEW(arena, int32_t, ir_tensor_count(&inputs[i]));
        for (int64_t j = 0; j < ir_tensor_count(&inputs[i]); j++)
            ir_store_integer(IR_I32, inputs[i].data, j, below(random, 2000) - 1000);
    }
}

static int overwrites;

static bool is_input(const ir_tensor *inputs, const void *data)
{
    for (int i = 0; i < INPUTS; i++)
        if (inputs[i].data == data)
            return true;
    return false;
}

/* Runs the engine on a copy of the inputs, which it may overwrite. The first gives `want`. */
static void run_engine(const engine *e, const ir_tensor *given, ir_tensor *want, bool is_first)
{
    ir_tensor own[OUTPUTS] = {0}, *got = is_first ? want : own, inputs[INPUTS];
    mem_arena arena = {0};
    sw_error error;

    for (int i = 0; i < INPUTS; i++) {
        inputs[i] = given[i];
        inputs[i].data =
            mem_copy(&arena, given[i].data, (size_t)ir_tensor_count(&given[i]) * sizeof(int32_t));
    }

    bool ran = runtime_run(e->session, e->id, INPUTS, inputs, NULL, OUTPUTS, got, &error);
    CHECK(ran, "%s: %s", e->name, error.message);
    for (int i = 0; ran && !is_first && i < OUTPUTS; i++) {
        size_t bytes = (size_t)ir_tensor_count(&own[i]) * sizeof(int32_t);
        CHECK(want[i].data && !memcmp(want[i].dim, own[i].dim, sizeof own->dim) &&
                  !memcmp(want[i].data, own[i].data, bytes),
              "%s: output %d for sizes %d and %d", e->name, i, (int)inputs->dim[0],
              (int)inputs->dim[1]);
        memset(own[i].data, 0xa5, bytes); /* The next run gets this buffer. */
        if (is_input(inputs, own[i].data))
            overwrites++;
        else
            runtime_release(own[i].data);
    }
    mem_arena_free(&arena);
}

static int most_leads = 3, lead, task_count, led_runs;

static pool_place choose_lead(const kernel_program *program, const runtime_binding *binding)
{
    const pool_stage *stages = binding->graph.stages;
    pool_place place = {0};

    if (!task_count) {
        check_lifetimes(program, binding);
        for (int i = 0; i < binding->graph.stage_count; i++)
            task_count += stages[i].tasks;
    }
    place.task = task_count <= most_leads ? lead : (int)((int64_t)++led_runs * 7919 % task_count);
    for (; place.task >= stages[place.stage].tasks; place.stage++)
        place.task -= stages[place.stage].tasks;
    return place;
}

static void compare(const engine *engines, int count, const ir_tensor *given)
{
    ir_tensor want[OUTPUTS] = {0};

    for (const engine *e = engines; e < engines + count; e++) {
        run_engine(e, given, want, e == engines);
        runtime_direct_rehearsals(choose_lead);
        lead = task_count = 0;
        for (; e->rehearses && (!lead || lead < base_min(task_count, most_leads)); lead++)
            run_engine(e, given, want, false);
        runtime_direct_rehearsals(NULL);
    }
    for (int i = 0; i < OUTPUTS; i++)
        runtime_release(want[i].data);
}

enum { SEEDS = 150 };

static int first_seed = 1, seed_count = SEEDS;

static void random_graphs(mem_arena *arena)
{
    /* With such short tasks, these small graphs are cut as finely as large ones. */
    static const cpu_machine machines[] = {
        {16 << 10, 128 << 10, 1}, {128 << 10, 4 << 20, 8}, {48 << 10, 1280 << 10, 60}};
    const cpu_machine real = cpu_imagine(machines[0]);

    for (int seed = first_seed; seed < first_seed + seed_count; seed++) {
        engine engines[CPU_ISA_COUNT + 3];
        uint64_t random = (uint64_t)seed;
        int count = 0;

        cpu_imagine(seed % 5 ? machines[seed % BASE_COUNT(machines)] : real);
        engines[count++] = start(seed, "reference", "1", "1", 0);
        engines[count++] = start(seed, "auto", seed % 2 ? "0" : "2", "7", REHEARSES);
        for (int isa = 0; isa <= (int)cpu_best_isa(); isa++)
            engines[count++] = start(seed, cpu_target((cpu_isa)isa)->name, "3",
                                     seed % 2 && isa ? "64" : "3", seed % 2 * REHEARSES);
        engines[count++] = start(seed, seed % 7 ? "auto" : "portable", "3", "3",
                                 CHAINS | seed / 2 % 2 * REHEARSES);
        for (int call = 0; call < 3; call++) {
            ir_tensor inputs[INPUTS];
            make_inputs(arena, &random, inputs);
            compare(engines, count, inputs);
            mem_arena_free(arena);
        }
        while (count--)
            runtime_session_free(engines[count].session);
    }
    CHECK(lifetimes_shared > 0 || seed_count < 100, "no temporaries shared their bytes");
    CHECK(overwrites > 0 || seed_count < 100, "no output took an input's place");
}

static void the_rarer_schedules_were_reached(mem_arena *arena)
{
    static const char *const starts[] = {"chain", "column of", "product finished",
                                         "product that skims", "centered"};
    const char *name;
    int64_t count;

    for (int i = 0; (name = sw_internal_schedule_count(i, &count)); i++) {
        bool is_wanted = false;
        for (int j = 0; j < BASE_COUNT(starts); j++)
            is_wanted |= strncmp(name, starts[j], strlen(starts[j])) == 0;
        if (!is_wanted)
            continue;
        printf("%s: %d\n", name, (int)count);
        CHECK(count > 0 || seed_count < SEEDS, "no binding had %s", name);
    }
}

int main(int argc, char **argv)
{
    if (argc == 4)
        most_leads = (int)strtol(argv[3], NULL, 10);
    if (argc >= 3) {
        first_seed = (int)strtol(argv[1], NULL, 10);
        seed_count = (int)strtol(argv[2], NULL, 10);
    }
    RUN(random_graphs);
    RUN(the_rarer_schedules_were_reached);
    return DONE;
}
