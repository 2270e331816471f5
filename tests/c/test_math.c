/* The errors of the math functions, through generated code, against the limits of docs/numerics.md.
 *
 * With no argument it tries every 16-bit input and samples of the rest, on each back end.
 * `test_math all [NAME...]` tries every float32 too, and far larger samples of float64 and of the
 * functions of two operands, on the best back end. It prints the largest errors. */
#include "check.h"
#include "map_kernel.h"
#include "samples.h"
#include "screen.h"

#include "base/pool.h"
#include "cpu/cpu.h"

typedef struct {
    const char *name;
    ops_id op;
    double limits[2]; /* In ulp, for f32 and f64. */
    double hardest;   /* The input with the largest error, of all float32. */
    double power;     /* If not 0, the second operand, built into the kernel. */
} function;

/* clang-format off */
static const function functions[] = {
    {"neg",      OP_NEG},
    {"abs",      OP_ABS},
    {"sign",     OP_SIGN},
    {"floor",    OP_FLOOR},
    {"ceil",     OP_CEIL},
    {"round",    OP_ROUND},
    {"sqrt",     OP_SQRT,    {0.5, 0.5}},
    {"rsqrt",    OP_RSQRT,   {1.5, 1.5}, 0x1.019566p-126},
    {"exp",      OP_EXP,     {1.5, 1.5}, 0x1.62e28ep+6},
    {"expm1",    OP_EXPM1,   {1.5, 2.5}, 0x1.104b3ap+4},
    {"log",      OP_LOG,     {1.2, 1.5}, 0x1.93dbdp-1},
    {"log1p",    OP_LOG1P,   {1.2, 1.5}, -0x1.bc1fbcp-3},
    {"sin",      OP_SIN,     {1.6, 2}, 0x1.4dff98p+13},
    {"cos",      OP_COS,     {1.6, 2}, 0x1.f614bcp+17},
    {"tan",      OP_TAN,     {3.6, 4}, 0x1.7bfdd8p+16},
    {"asin",     OP_ASIN,    {2.4, 2.5}, 0x1.0020a6p-1},
    {"acos",     OP_ACOS,    {1.2, 1.5}, 0x1.156bb2p-1},
    {"atan",     OP_ATAN,    {1.6, 2}, 0x1.123568p+0},
    {"sinh",     OP_SINH,    {2.2, 3}, 0x1.fd0612p-7},
    {"cosh",     OP_COSH,    {1.8, 2}, 0x1.23c89p+2},
    {"tanh",     OP_TANH,    {2.6, 3}, 0x1.fc1832p-5},
    {"asinh",    OP_ASINH,   {2, 2.5}, 0x1.f79552p-4},
    {"acosh",    OP_ACOSH,   {2.5, 2.5}, 0x1.01f7dep+0},
    {"atanh",    OP_ATANH,   {2.4, 2.5}, 0x1.fc93ep-6},
    {"sigmoid",  OP_SIGMOID, {2.6, 3}, -0x1.1a02bap+0},
    {"erf",      OP_ERF,     {3.8, 4}, 0x1.bae1f8p-5},
    {"erfc",     OP_ERFC,    {7.5, 8}, 0x1.7b1656p+2},
    {"ndtri",    OP_NDTRI,   {0.51, 4}},
    {"lgamma",   OP_LGAMMA,  {0.51, 4}},
    {"digamma",  OP_DIGAMMA, {0.51, 12}},
    {"x^3",      OP_POW,     {1.5, 1.5}, 0x1.965feap+42, 3},
    {"x^-2",     OP_POW,     {1.5, 1.5}, 0x1.6ab8a6p-64, -2},
    {"x^-0.5",   OP_POW,     {1.5, 1.5}, 0x1.019566p-126, -0.5},
    {"pow",      OP_POW,     {0.6, 0.6}},
    {"atan2",    OP_ATAN2,   {2, 2}},
    {"mod",      OP_MOD},
};
/* clang-format on */

enum { BATCH = SCREEN_RUN, RUNS = (INT64_C(1) << 32) / SCREEN_RUN };

static bool tries_all;
static char **chosen_names;

/* One function in one dtype on one back end, and its largest error so far. */
typedef struct {
    const function *f;
    ir_dtype dtype;
    cpu_isa isa;
    kernel_code code;
    double low, high; /* Of its range. */
    double worst, x, y, got;
} meter;

static bool is_binary(const function *f)
{
    return ops_table[f->op].inputs == 2 && !f->power;
}

static meter new_meter(mem_arena *arena, const function *f, ir_dtype dtype, cpu_isa isa)
{
    static const double ranges[OP_COUNT][2] = {
        [OP_SIN] = {-1, 1},    [OP_COS] = {-1, 1}, [OP_TANH] = {-1, 1},       [OP_ERF] = {-1, 1},
        [OP_SIGMOID] = {0, 1}, [OP_ERFC] = {0, 2}, [OP_COSH] = {1, INFINITY},
    };
    const double *range = ranges[f->op][1] ? ranges[f->op] : (double[]){-INFINITY, INFINITY};
    meter m = {f, dtype, isa, .low = range[0], .high = range[1]};
    vir_builder *b = vir_begin(arena);
    vir_ref count = argument(b, 3), in[2];

    vir_open(b, VIR_VECTOR_LOOP, vir_int(b, VIR_INDEX, 0), count);
    in[0] = load(b, 0, dtype);
    in[1] = is_binary(f) ? load(b, 1, dtype) : vir_float(b, vir_type_of(b, in[0]), f->power);
    store(b, 2, dtype, kernel_elementwise(b, f->op, dtype, dtype, in));
    vir_close(b);

    vir_program program = vir_finish(b);
    cpu_target(isa)->compile(arena, arena, 1, &program, &m.code);
    return m;
}

static void run(const meter *m, const void *x, const void *y, void *got)
{
    m->code.run((const int64_t[]){(intptr_t)x, (intptr_t)y, (intptr_t)got, BATCH}, NULL,
                m->code.self);
}

static void note(meter *m, double x, double y, double got, long double want)
{
    ops_id op = m->f->op;
    double error = exact_error(m->dtype, got, want, want);

    /* In float64 these two are sums that cancel beside their zeros. */
    if (m->dtype == IR_F64 && (op == OP_DIGAMMA || (op == OP_LGAMMA && x < 0)))
        error = exact_error(IR_F64, got, want, fmaxl(fabsl(want), 1 + log1p(fabs(x))));

    /* Two roundings may carry a cube past the largest float. That step counts like any other. */
    if (m->f->power == 3 && m->dtype == IR_F32 && isinf(got) && fabsl(want) < 0x1p128)
        error = exact_error(IR_F32, copysign(0x1p127, got), want / 2, want / 2);
    if (got < m->low || got > m->high)
        error = INFINITY;
    if (error > m->worst) {
        m->worst = error;
        m->x = x;
        m->y = y;
        m->got = got;
    }
}

static void try_batch(meter *m, const void *xs, const void *ys)
{
    double got[BATCH];

    run(m, xs, ys, got);
    for (int i = 0; i < BATCH; i++) {
        double x = exact_load(m->dtype, xs, i);
        double y = is_binary(m->f) ? exact_load(m->dtype, ys, i) : m->f->power;

        note(m, x, y, exact_load(m->dtype, got, i), exact_value(m->f->op, x, y));
    }
}

static void try_all_of_16_bits(meter *m)
{
    uint16_t x[BATCH];

    for (int first = 0; first <= UINT16_MAX; first += BATCH) {
        for (int i = 0; i < BATCH; i++)
            x[i] = (uint16_t)(first + i);
        try_batch(m, x, NULL);
    }
}

/* Two random numbers mostly give 0, 1 or an infinity. This y keeps the result in range. */
static double partner_of(ops_id op, ir_dtype dtype, double x)
{
    double reach = 3 - exact_format_of(dtype).least_exponent;

    if (op != OP_POW)
        return x * random_between(-2, 2) * exp2(pow(random_between(-1, 1), 5) * 60);

    double y = random_between(-reach, reach) / log2(fabs(x));
    return x < 0 ? nearbyint(y) : y;
}

static void try_sample(meter *m, int batches)
{
    int specials = special_count(m->dtype), pairs = specials * (is_binary(m->f) ? specials : 1);
    double x[BATCH], y[BATCH];

    for (int n = 0; n < pairs + batches * BATCH;) {
        for (int i = 0; i < BATCH; i++, n++) {
            if (n < pairs) {
                set_special(m->dtype, x, i, n % specials);
                set_special(m->dtype, y, i, n / specials);
                continue;
            }
            set_random(m->dtype, x, i);
            if (is_binary(m->f) && i % 4)
                ir_store_float(m->dtype, y, i,
                               partner_of(m->f->op, m->dtype, exact_load(m->dtype, x, i)));
            else if (is_binary(m->f))
                set_random(m->dtype, y, i);
        }
        try_batch(m, x, y);
    }
}

static screen *new_screen(mem_arena *arena, const meter *m)
{
    screen *s = MEM_NEW(arena, screen, 1);

    s->op = m->f->op;
    s->y = m->f->power;
    s->low = m->low;
    s->high = m->high;
    return s;
}

static void run_floats(const meter *m, screen *s, uint32_t number)
{
    screen_fill(s, number * SCREEN_RUN);
    run(m, s->x, NULL, s->got);
}

static void judge_floats(meter *m, screen *s)
{
    /* Early on, long stretches may all have the largest error so far. */
    s->bar = fmax(m->worst, fmin(m->f->limits[0], 0.5 + 2 * SCREEN_MARGIN));
    screen_run(s);
    for (int k = 0; k < s->suspect_count; k++) {
        double x = s->x[s->suspects[k]], got = s->got[s->suspects[k]];
        double want = screen_reference(s, s->op, x);

        /* No unit is smaller than this, and it saves most of the time. */
        bool is_close = fabs(got - want) < fabs(want) * 0x1p-24 * m->worst && fabs(want) < 0x1p127;
        if (!(is_close && got >= m->low && got <= m->high) && !(got == want && got != 0))
            note(m, x, s->y, got, want);
    }
}

/* Every run of floats, or one of so many. The hardest goes first, and so few others are suspect. */
static void try_floats(mem_arena *arena, meter *m, uint32_t stride)
{
    screen *s = new_screen(arena, m);

    run_floats(m, s, (uint32_t)bits_at(IR_F32, &(float){(float)m->f->hardest}, 0) / SCREEN_RUN);
    judge_floats(m, s);
    for (uint32_t number = 0; number < RUNS; number += stride) {
        run_floats(m, s, number);
        judge_floats(m, s);
    }
}

/* A 16-bit result is a float32 result, rounded. */
static double limit_of(const meter *m)
{
    double limit = m->f->limits[m->dtype == IR_F64];

    if (limit && ir_dtype_size(m->dtype) == 2)
        return 0.5 + ldexp(limit, exact_format_of(m->dtype).fraction_bits - 23);
    return limit;
}

static void measure(mem_arena *arena, const function *f, ir_dtype dtype, cpu_isa isa)
{
    meter m = new_meter(arena, f, dtype, isa);

    if (is_binary(f) || dtype == IR_F64)
        try_sample(&m, !tries_all ? 4 : is_binary(f) && dtype == IR_F32 ? 8192 : 1024);
    else if (dtype == IR_F32)
        try_floats(arena, &m, tries_all ? 1 : isa == CPU_PORTABLE ? 65521 : 8191);
    else
        try_all_of_16_bits(&m);
    if (tries_all)
        printf("%-8s %-4s %7.4f ulp at %a%s\n", f->name, ir_dtype_name(dtype), m.worst, m.x,
               is_binary(f) ? mem_format(arena, ", %a", m.y) : "");
    CHECK(m.worst <= limit_of(&m), "%s of %s on %s: (%a, %a) gives %a, off by %g ulp", f->name,
          ir_dtype_name(dtype), cpu_target(isa)->name, m.x, m.y, m.got, m.worst);
    fflush(stdout);
}

static bool is_chosen(const function *f)
{
    for (char **name = chosen_names; name && *name; name++)
        if (!strcmp(*name, f->name))
            return true;
    return !chosen_names || !*chosen_names;
}

static void errors_stay_within_limits(mem_arena *arena)
{
    for (const function *f = functions; f < functions + BASE_COUNT(functions); f++) {
        for (ir_dtype dtype = IR_F16; is_chosen(f) && dtype <= IR_F64; dtype++) {
            /* test_elementwise.c has the evaluator's 16-bit results. */
            bool tries_each = !tries_all && ir_dtype_size(dtype) > 2;

            for (cpu_isa isa = tries_each ? CPU_PORTABLE : cpu_best_isa(); isa <= cpu_best_isa();
                 isa++)
                measure(arena, f, dtype, isa);
            mem_arena_free(arena);
        }
    }
}

/* Spoils one result of a run by a little more than the limit, wherever in the range it is. */
static void the_screen_hides_nothing(mem_arena *arena)
{
    for (const function *f = functions; f < functions + BASE_COUNT(functions); f++) {
        meter m = new_meter(arena, f, IR_F32, cpu_best_isa());
        screen *s = new_screen(arena, &m);

        for (int trial = 0; trial < 32 && !is_binary(f); trial++) {
            int i = (int)(random_bits() % SCREEN_RUN);
            uint32_t anywhere = random_bits() % RUNS, middle = 0x3c000000 / SCREEN_RUN;

            run_floats(&m, s, trial % 2 ? anywhere : middle + anywhere % (RUNS / 16));
            s->got[i] = isnormal(s->got[i]) ? s->got[i] : 1;

            double want = screen_reference(s, f->op, s->x[i]);
            while (exact_error(IR_F32, s->got[i], want, want) <= f->limits[0] + 0x1p-12)
                s->got[i] = nextafterf(s->got[i], trial & 2 ? INFINITY : -INFINITY);
            m.worst = f->limits[0];
            judge_floats(&m, s);
            CHECK(m.worst > f->limits[0], "%s at %a", f->name, s->x[i]);
        }
    }
}

static void no_function_is_left_out(mem_arena *arena)
{
    bool is_listed[OP_COUNT] = {0};

    for (int i = 0; i < BASE_COUNT(functions); i++)
        is_listed[functions[i].op] = true;
    for (const ir_op *op = ops_table; op < ops_table + OP_COUNT; op++) {
        bool is_math =
            op->dtype == ops_dtype_float || (op->dtype == ops_dtype_number && op->inputs == 1);
        CHECK(is_listed[op->id] || !(op->traits & OP_MAP) || !is_math, "%s", op->name);
    }
}

int main(int argc, char **argv)
{
    tries_all = argc > 1;
    chosen_names = tries_all ? argv + 2 : NULL;

    int known = 0;
    for (int i = 0; i < BASE_COUNT(functions); i++)
        known += is_chosen(&functions[i]);
    if (tries_all && (strcmp(argv[1], "all") != 0 || (argc > 2 && known != argc - 2))) {
        puts("usage: test_math [all [FUNCTION...]], with names from the table in test_math.c");
        return 2;
    }
    pool_flush_subnormals();
    RUN(no_function_is_left_out);
    RUN(the_screen_hides_nothing);
    RUN(errors_stay_within_limits);
    return DONE;
}
