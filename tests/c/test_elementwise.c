/* Every elementwise primitive, in every dtype and on every back end, against the interpreter. */
#include "check.h"
#include "map_kernel.h"
#include "samples.h"

#include "base/pool.h"
#include "cpu/cpu.h"
#include "ops/reference.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* By how many ulp a result may differ from the interpreter's, for f32 and f64. The 16-bit types
 * get 1 where f32 gets any. All other ops are exact. test_math.c measures the true errors. */
static const int limits[OP_COUNT][2] = {
    [OP_RSQRT] = {1, 0}, [OP_EXP] = {2, 2},   [OP_EXPM1] = {2, 2},   [OP_LOG] = {2, 2},
    [OP_LOG1P] = {2, 2}, [OP_SIN] = {2, 2},   [OP_COS] = {2, 2},     [OP_TAN] = {4, 4},
    [OP_ASIN] = {2, 2},  [OP_ACOS] = {2, 2},  [OP_ATAN] = {2, 2},    [OP_ATAN2] = {2, 2},
    [OP_SINH] = {3, 3},  [OP_COSH] = {2, 2},  [OP_TANH] = {3, 4},    [OP_ASINH] = {2, 2},
    [OP_ACOSH] = {2, 2}, [OP_ATANH] = {2, 2}, [OP_SIGMOID] = {3, 4}, [OP_ERF] = {4, 4},
    [OP_ERFC] = {8, 9},  [OP_POW] = {1, 1},
};

typedef struct {
    ops_id op;
    ir_dtype from, to;
    void *in[3];
    int64_t count;
    int constant; /* The input whose first element is built into the kernel, or -1. */
} trial;

static int input_count(const trial *t)
{
    return ops_table[t->op].inputs;
}

static ir_dtype input_dtype(const trial *t, int i)
{
    return t->op == OP_SELECT && i == 0 ? IR_BOOL : t->from;
}

/* Starts with `special` elements that go through the special values, then through their pairs. */
static trial make_trial(mem_arena *arena, ops_id op, ir_dtype from, ir_dtype to, int special,
                        int random)
{
    trial t = {op, from, to, .count = special + random, .constant = -1};

    for (int k = 0; k < input_count(&t); k++) {
        ir_dtype dtype = input_dtype(&t, k);
        int n = special_count(dtype);
        t.in[k] = mem_alloc(arena, (size_t)t.count, (size_t)ir_dtype_size(dtype));
        for (int i = 0; i < special; i++)
            set_special(dtype, t.in[k], i, k == 1 ? i / n : i % n);
        for (int i = special; i < t.count; i++)
            set_random(dtype, t.in[k], i);
    }
    return t;
}

/* The dtype that shows all that a register holds. */
static ir_dtype widest(ir_dtype dtype)
{
    return ir_is_float(dtype) ? IR_F64 : IR_I64;
}

/* Its arguments are three inputs, the result, the result at its widest, and the count. */
static vir_program build(mem_arena *arena, const trial *t)
{
    vir_builder *b = vir_begin(arena);
    vir_ref in[3], count = argument(b, 5);

    vir_open(b, VIR_VECTOR_LOOP, vir_int(b, VIR_INDEX, 0), count);
    for (int k = 0; k < input_count(t); k++)
        in[k] = k == t->constant ? kernel_constant(b, input_dtype(t, k), t->in[k])
                                 : load(b, k, input_dtype(t, k));

    vir_ref result = kernel_elementwise(b, t->op, t->from, t->to, in);
    store(b, 3, t->to, result);
    store(b, 4, widest(t->to), kernel_elementwise(b, OP_CAST, t->to, widest(t->to), &result));
    vir_close(b);
    return vir_finish(b);
}

static void *room_for(mem_arena *arena, const trial *t)
{
    return MEM_NEW(arena, int64_t, t->count);
}

static void run(mem_arena *arena, const trial *t, const vir_program *program, cpu_isa isa,
                void *out, void *wide)
{
    const int64_t args[] = {(intptr_t)t->in[0], (intptr_t)t->in[1], (intptr_t)t->in[2],
                            (intptr_t)out,      (intptr_t)wide,     t->count};
    kernel_code code;

    cpu_target(isa)->compile(arena, arena, 1, program, &code);
    code.run(args, NULL, code.self);
}

/* A float's place in the order of its type, in which flushed subnormals take no room. */
static int64_t place(ir_dtype dtype, uint64_t bits)
{
    static const int64_t last_flushed[] = {
        [IR_F16] = 0, [IR_BF16] = 0x7f, [IR_F32] = 0x7fffff, [IR_F64] = 0xfffffffffffff};
    uint64_t sign = (uint64_t)1 << (8 * ir_dtype_size(dtype) - 1);
    int64_t size = (int64_t)(bits & ~sign) - last_flushed[dtype];

    return size < 0 ? 0 : size;
}

/* In units of the last place; INT64_MAX if the two differ in kind or sign. */
static int64_t distance(const trial *t, const void *got, const void *want, int64_t i)
{
    uint64_t a = bits_at(t->to, got, i), b = bits_at(t->to, want, i);

    if (a == b)
        return 0;
    if (!ir_is_float(t->to))
        return INT64_MAX;

    double x = ir_load_float(t->to, got, i), y = ir_load_float(t->to, want, i);
    if (isnan(x) || isnan(y))
        return isnan(x) && isnan(y) ? 0 : INT64_MAX;
    if (x == 0 && y == 0 && (t->op == OP_MIN || t->op == OP_MAX))
        return 0;
    if (!signbit(x) != !signbit(y) || isinf(x) || isinf(y))
        return INT64_MAX;
    return imaxabs(place(t->to, a) - place(t->to, b));
}

/* At zeros, infinities and NaN every function of one input is correctly rounded. */
static int limit_at(const trial *t, int64_t i)
{
    if (!ir_is_float(t->from) || !limits[t->op][0])
        return 0;

    double x = ir_load_float(t->from, t->in[0], i);
    if (x == 0 || !isfinite(x))
        return 0;
    return ir_dtype_size(t->from) == 2 ? 1 : limits[t->op][t->from == IR_F64];
}

static double shown(ir_dtype dtype, const void *data, int64_t i)
{
    return data ? ir_load_float(dtype, data, i) : 0;
}

static void compare(const trial *t, cpu_isa isa, const void *got, const void *want)
{
    int64_t at = -1;

    for (int64_t i = 0; i < t->count; i++) {
        int64_t error = distance(t, got, want, i);
        if (error && at < 0 && error > limit_at(t, i))
            at = i;
    }
    CHECK(at < 0, "%s of %s to %s on %s, constant %d: (%.17g, %.17g) gives %.17g, not %.17g",
          ops_table[t->op].name, ir_dtype_name(t->from), ir_dtype_name(t->to),
          cpu_target(isa)->name, t->constant, shown(input_dtype(t, 0), t->in[0], at),
          shown(t->from, t->in[1], at), shown(t->to, got, at), shown(t->to, want, at));
}

static void try_everywhere(const trial *t)
{
    mem_arena arena = {0};
    vir_program program = build(&arena, t);
    void *want = room_for(&arena, t), *got = room_for(&arena, t);
    void *want_wide = room_for(&arena, t), *got_wide = room_for(&arena, t);
    trial widening = {OP_CAST, t->to, widest(t->to), {got}, t->count, -1};

    ops_reference_map(t->op, t->from, t->to, (const void *const *)t->in, want, t->count);
    for (cpu_isa isa = CPU_PORTABLE; isa <= cpu_best_isa(); isa++) {
        run(&arena, t, &program, isa, got, got_wide);
        compare(t, isa, got, want);

        /* The next op of a kernel must see what a store keeps: no more bits than that. */
        if (ir_dtype_size(t->to) < 4) {
            ops_reference_map(OP_CAST, t->to, widening.to, (const void *const *)widening.in,
                              want_wide, t->count);
            compare(&widening, isa, got_wide, want_wide);
        }
    }
    mem_arena_free(&arena);
}

/* Whether the op takes `from` and then gives `to`. */
static bool has_signature(ops_id op, ir_dtype from, ir_dtype to)
{
    const ir_op *row = &ops_table[op];

    if (!(row->traits & OP_MAP))
        return false;
    if (op == OP_CAST)
        return true;
    if (op == OP_BITCAST)
        return ir_dtype_size(from) == ir_dtype_size(to) && from != IR_BOOL && to != IR_BOOL;
    if (row->dtype == ops_dtype_compare)
        return to == IR_BOOL;
    if (row->dtype == ops_dtype_float)
        return to == from && ir_is_float(from);
    if (row->dtype == ops_dtype_integer)
        return to == from && ir_is_integer(from);
    if (row->dtype == ops_dtype_bits)
        return to == from && !ir_is_float(from);
    return to == from && (row->dtype != ops_dtype_number || from != IR_BOOL);
}

static void every_op_agrees(mem_arena *arena)
{
    for (ops_id op = 0; op < OP_COUNT; op++) {
        for (ir_dtype from = 0; from < IR_NONE; from++) {
            for (ir_dtype to = 0; to < IR_NONE; to++) {
                if (!has_signature(op, from, to))
                    continue;

                int n = special_count(from), special = ops_table[op].inputs == 2 ? n * n : n;
                trial t = make_trial(arena, op, from, to, special, limits[op][0] ? 3001 : 501);
                try_everywhere(&t);
                mem_arena_free(arena);
            }
        }
    }
}

/* Each special value in turn as one input of the op. */
static void try_constants(mem_arena *arena, ops_id op, ir_dtype dtype, int input)
{
    trial t = make_trial(arena, op, dtype, dtype, special_count(dtype), 101);

    ERROR_ASSERT(t.in[0] && t.in[1]);
    if (input == 0) {
        void *specials = t.in[0];
        t.in[0] = t.in[1];
        t.in[1] = specials;
    }
    t.constant = input;
    for (int which = 0; which < special_count(dtype); which++) {
        for (int64_t i = 0; i < t.count; i++)
            set_special(dtype, t.in[input], i, which);
        try_everywhere(&t);
    }
}

static void constant_operands_agree(mem_arena *arena)
{
    static const ops_id ops[] = {OP_DIV, OP_MOD, OP_FLOOR_DIV, OP_FLOOR_MOD, OP_POW,
                                 OP_MIN, OP_MAX, OP_SHL,       OP_SHR};

    for (ir_dtype dtype = 0; dtype < IR_NONE; dtype++)
        for (int i = 0; i < BASE_COUNT(ops); i++)
            if (has_signature(ops[i], dtype, dtype))
                try_constants(arena, ops[i], dtype, 1);
    try_constants(arena, OP_MIN, IR_F32, 0);
    try_constants(arena, OP_MAX, IR_F32, 0);
}

/* A quotient that is nearly whole is where a division through floats would slip. */
static void near_multiples_divide_exactly(mem_arena *arena)
{
    for (ir_dtype dtype = IR_I8; dtype <= IR_U64; dtype++) {
        for (int round = 0; round < 40; round++) {
            trial t = make_trial(arena, round % 2 ? OP_DIV : OP_FLOOR_DIV, dtype, dtype, 0, 300);
            int64_t divisor = (int64_t)random_bits() >> (64 - 3 * ir_dtype_size(dtype));
            int spare = dtype == IR_I64 || dtype == IR_U64 ? 16 : 64 - 8 * ir_dtype_size(dtype);

            divisor = divisor ? divisor : 3;
            for (int64_t i = 0; i < t.count; i++) {
                int64_t x = ir_is_unsigned(dtype) ? (int64_t)(random_bits() >> spare)
                                                  : (int64_t)random_bits() >> spare;
                ir_store_integer(dtype, t.in[0], i, x - x % divisor + i % 3 - 1);
                ir_store_integer(dtype, t.in[1], i,
                                 ir_is_unsigned(dtype) ? imaxabs(divisor) : divisor);
            }
            t.constant = round % 4 < 2 ? 1 : -1;
            try_everywhere(&t);
        }
    }
}

/* The op's values, as doubles, at evenly spaced points from `low` to `high`. */
static const double *tabulate(mem_arena *arena, ops_id op, ir_dtype dtype, double low, double high,
                              int count)
{
    trial t = make_trial(arena, op, dtype, dtype, 0, count);
    vir_program program = build(arena, &t);
    double *values = room_for(arena, &t);

    for (int i = 0; i < count; i++)
        ir_store_float(dtype, t.in[0], i, low + (high - low) * i / (count - 1));
    run(arena, &t, &program, cpu_best_isa(), room_for(arena, &t), values);
    return values;
}

static void bounded_functions_keep_their_range(mem_arena *arena)
{
    static const struct {
        ops_id op;
        bool is_monotone;
        double first, last; /* Its values far to the left and to the right. */
    } cases[] = {
        {OP_TANH, true, -1, 1},
        {OP_SIGMOID, true, 0, 1},
        {OP_ERF, false, -1, 1},
        {OP_ERFC, false, 2, 0},
    };
    enum { COUNT = 40001 };

    for (ir_dtype dtype = IR_F32; dtype <= IR_F64; dtype++) {
        for (int c = 0; c < BASE_COUNT(cases); c++) {
            const double *y = tabulate(arena, cases[c].op, dtype, -40, 40, COUNT);
            const double *far = tabulate(arena, cases[c].op, dtype, -750, 750, 2);
            double low = fmin(cases[c].first, cases[c].last);
            double high = fmax(cases[c].first, cases[c].last);
            const char *name = ops_table[cases[c].op].name;

            CHECK(far[0] == cases[c].first && far[1] == cases[c].last, "%s", name);
            for (int i = 1; i < COUNT; i++) {
                CHECK(y[i] >= low && y[i] <= high, "%s is %.17g", name, y[i]);
                CHECK(y[i] >= y[i - 1] || !cases[c].is_monotone, "%s falls to %.17g", name, y[i]);
            }
        }
    }
}

static void whole_powers_are_exact(mem_arena *arena)
{
    trial t = make_trial(arena, OP_POW, IR_F32, IR_F32, 0, 100 * 25);
    vir_program program = build(arena, &t);
    float *x = t.in[0], *y = t.in[1];
    double *got = room_for(arena, &t);

    ERROR_ASSERT(x && y);
    for (int i = 0; i < t.count; i++) {
        div_t at = div(i, 25);
        x[i] = (float)(at.quot - 50);
        y[i] = (float)at.rem;
    }
    run(arena, &t, &program, cpu_best_isa(), room_for(arena, &t), got);
    for (int i = 0; i < t.count; i++) {
        double want = pow((double)x[i], (double)y[i]);
        CHECK(want != (float)want || got[i] == want, "%g ** %g is %.17g", x[i], y[i], got[i]);
    }
}

int main(void)
{
    pool_flush_subnormals();
    RUN(every_op_agrees);
    RUN(constant_operands_agree);
    RUN(near_multiples_divide_exactly);
    RUN(bounded_functions_keep_their_range);
    RUN(whole_powers_are_exact);
    return DONE;
}
