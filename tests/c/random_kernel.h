/* Seeded random programs of the vector IR, whose results do not depend on the back end.
 *
 * Each access has a range of memory that starts or ends at a guard page. NaNs are made equal before
 * their bits can be seen, and folded sums and products take only values that keep them exact. */
#ifndef TESTS_RANDOM_KERNEL_H
#define TESTS_RANDOM_KERNEL_H

#include "kernel/vir.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROOM_BYTES = 65536, /* A multiple of any page size. */
    MOST_OUTPUTS = 48,
    MOST_ARGS = 1024,
    MOST_VALUES = 2048,
    MOST_ROWS = 3,
    LONGEST_ROW = 280,
};

typedef struct {
    char *inputs[VIR_VOID]; /* Of each type of number. */
    char *outputs[MOST_OUTPUTS];
} rooms;

typedef struct {
    uint64_t state;
    const rooms *rooms;
    vir_builder *b;
    int64_t args[MOST_ARGS], tile[MOST_ARGS];
    int arg_count, output_count;
    struct {
        char *start;
        size_t bytes;
    } written[MOST_OUTPUTS];

    int size;     /* Operations in each scope. */
    int keep;     /* The percentage of values that stay live to the end of their scope. */
    int types;    /* A set. */
    bool regular; /* Only contiguous accesses, so that loops are unrolled. */
    vir_ref values[MOST_VALUES];
    int value_count;

    vir_ref row; /* Counts the rounds of all open plain loops, up to `rows`. */
    int64_t rows;
    bool in_vector_loop;
    int64_t from, length;
} generator;

static uint64_t random_bits(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;

    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static int below(generator *g, int limit)
{
    return (int)(random_bits(&g->state) % (uint64_t)limit);
}

#define ONE_OF(g, ...) ((int[]){__VA_ARGS__})[below(g, BASE_COUNT(((int[]){__VA_ARGS__})))]

static bool is_wide(vir_type type)
{
    return type == VIR_I64 || type == VIR_F64;
}

static bool is_float(vir_type type)
{
    return type == VIR_F32 || type == VIR_F64;
}

/* Small, or near a power of 2, or near a tie for a float's rounding, or anything. */
static uint64_t random_integer(uint64_t *state)
{
    uint64_t choice = random_bits(state), power = UINT64_C(1) << (choice >> 8 & 63), x;

    switch (choice % 5) {
    case 0: x = choice >> 16 & 7; break;
    case 1: x = power + (choice >> 16) % 3 - 1; break;
    case 2: x = power + (power >> (choice >> 20 & 1 ? 24 : 53)) + (choice >> 24) % 3 - 1; break;
    default: x = random_bits(state) >> (choice >> 8 & 63); break;
    }
    return choice >> 63 ? 0 - x : x;
}

static uint64_t random_element(uint64_t *state, vir_type type)
{
    static const double special[] = {
        0,     0,     1,       0.5,     1.5,      2.5,       NAN,          INFINITY, 0x1p31, 0x1p63,
        65504, 65520, 0x1p-14, 0x3p-25, 0x1p-126, 0x1p-1022, 0x1p31 - 0.5, 3e38,     1e308};
    uint64_t choice = random_bits(state), bits = random_integer(state);
    double x = choice % 4 == 0   ? special[(choice >> 8) % BASE_COUNT(special)]
               : choice % 4 == 1 ? (double)(int64_t)bits
                                 : (double)(choice >> 8 & 0xffffff) * 0x1p-20;

    x = choice >> 63 ? -x : x;
    if (type == VIR_F64 && choice % 4 != 3)
        memcpy(&bits, &x, sizeof x);
    if (type == VIR_F32 && choice % 4 != 3)
        memcpy(&bits, &(float){(float)x}, sizeof(float));
    return type == VIR_BOOL ? bits & 1 : is_wide(type) || type == VIR_INDEX ? bits : (uint32_t)bits;
}

static vir_ref emit(generator *g, vir_op op, vir_type type, int64_t imm, int count,
                    const vir_ref *in)
{
    return vir_emit(g->b, op, type, imm, count, in);
}

static vir_ref passed(generator *g, int64_t value)
{
    if (g->arg_count == MOST_ARGS)
        return vir_int(g->b, VIR_INDEX, value);

    bool in_tile = below(g, 4) == 0;
    (in_tile ? g->tile : g->args)[g->arg_count] = value;
    return emit(g, in_tile ? VIR_TILE : VIR_ARG, VIR_INDEX, g->arg_count++, 0, NULL);
}

static vir_ref known_or_passed(generator *g, int64_t value)
{
    return below(g, 2) ? vir_int(g->b, VIR_INDEX, value) : passed(g, value);
}

static vir_ref with(generator *g, vir_op op, vir_ref x, int64_t y)
{
    return vir_binary(g->b, op, x, vir_int(g->b, vir_type_of(g->b, x), y));
}

static vir_type number_type(generator *g)
{
    for (;;) {
        vir_type type = (vir_type)ONE_OF(g, VIR_I32, VIR_I64, VIR_F32, VIR_F64);
        if (g->types >> type & 1)
            return type;
    }
}

static vir_ref random_constant(generator *g, vir_type type)
{
    return emit(g, VIR_CONST, type, (int64_t)random_element(&g->state, type), 0, NULL);
}

static vir_ref random_load(generator *g, vir_type type, bool uniform);

static vir_ref pick_value(generator *g, vir_type type, bool uniform)
{
    int at = g->value_count - (below(g, 2) ? 0 : below(g, g->value_count + 1));

    while (at-- > 0) {
        const vir_inst *inst = vir_at(g->b, g->values[at]);
        if (inst->type == type && !(uniform && inst->varying) && below(g, 3))
            return g->values[at];
    }
    if (type == VIR_INDEX)
        return below(g, 2) ? g->row : passed(g, (int64_t)random_integer(&g->state));
    if (type == VIR_BOOL)
        return with(g, VIR_LT, random_load(g, VIR_I32, uniform), 0);
    return random_load(g, type, uniform);
}

static vir_ref pick(generator *g, vir_type type)
{
    return below(g, 6) ? pick_value(g, type, false) : random_constant(g, type);
}

static vir_ref one_nan(generator *g, vir_ref x)
{
    if (!is_float(vir_type_of(g->b, x)))
        return x;

    vir_ref is_nan = vir_binary(g->b, VIR_NE, x, x);
    return vir_select(g->b, is_nan, vir_float(g->b, vir_type_of(g->b, x), NAN), x);
}

/* kind is 0 to 3: contiguous, uniform, strided or indexed, as in vir_op. Fills in[0] and in[1]. */
static void random_place(generator *g, int kind, int bytes, char *room, bool is_store, vir_ref *in)
{
    int64_t count = kind == 1 ? 1 : g->length, from = kind == 1 ? 0 : g->from;
    int64_t stride = (int64_t)bytes * (kind == 2 ? ONE_OF(g, 1, 2, 3, -1, -2, is_store) : 1);
    int64_t reach = count ? (count - 1) * stride : 0, span = count ? llabs(reach) + bytes : 0;
    int64_t total = span * (g->rows ? g->rows : 1);
    char *start = below(g, 4) ? room + ROOM_BYTES - total : room;
    vir_ref row = g->row;

    if (is_store) {
        g->written[g->output_count].start = start;
        g->written[g->output_count++].bytes = (size_t)total;
    } else if (g->rows && below(g, 4) == 0) {
        vir_ref any = pick_value(g, (vir_type)ONE_OF(g, VIR_I32, VIR_I64), true);
        row = vir_unary(g->b, VIR_EXTRACT, VIR_INDEX, with(g, VIR_UMIN, any, g->rows - 1));
    }
    in[1] = kind == 2 ? known_or_passed(g, stride) : VIR_NO_REF;
    if (kind == 3) {
        vir_type type = (vir_type)ONE_OF(g, VIR_I32, VIR_I64);
        from = ONE_OF(g, 0, -5, INT32_MIN, 1 << 30);
        vir_ref position = emit(g, VIR_POSITION, type, 0, 0, NULL);
        in[1] = vir_binary(g->b, VIR_SUB, vir_int(g->b, type, g->from + count - 1), position);
        if (!is_store) {
            in[1] = vir_binary(g->b, VIR_XOR, in[1], random_load(g, type, false));
            in[1] = with(g, VIR_UMIN, in[1], count - 1);
        }
        in[1] = with(g, VIR_ADD, in[1], from);
    }

    int64_t shift = ONE_OF(g, 0, 0, 64, -100000, INT32_MAX);
    int64_t address = (intptr_t)start - (reach < 0 ? reach : 0) - from * stride - shift;
    vir_ref base = below(g, 8) ? passed(g, address) : vir_int(g->b, VIR_INDEX, address);
    vir_ref offset = vir_binary(g->b, VIR_MUL, row, known_or_passed(g, span));
    in[0] = with(g, VIR_ADD, vir_binary(g->b, VIR_ADD, base, offset), shift);
}

static vir_memory random_memory(generator *g, vir_type type, int *bytes)
{
    vir_memory memory = type == VIR_I32 && below(g, 2) ? (vir_memory)below(g, 5) : VIR_MEM_WHOLE;

    *bytes = is_wide(type) ? 8 : memory == VIR_MEM_WHOLE ? 4 : memory <= VIR_MEM_U8 ? 1 : 2;
    return memory;
}

static vir_ref random_load(generator *g, vir_type type, bool uniform)
{
    int kind = uniform || !g->in_vector_loop ? 1 : ONE_OF(g, 0, 0, 0, 0, 1, 2, 3), bytes;
    vir_memory memory = random_memory(g, type, &bytes);
    vir_ref in[2];

    kind = g->regular && kind > 1 ? 0 : kind;
    random_place(g, kind, bytes, g->rooms->inputs[type], false, in);
    return emit(g, (vir_op)(VIR_LOAD + kind), type, memory, kind > 1 ? 2 : 1, in);
}

static void random_store(generator *g, vir_ref x, bool whole)
{
    int kind = !g->in_vector_loop ? 1 : g->regular ? 0 : ONE_OF(g, 0, 0, 2, 3), bytes;
    vir_type type = vir_type_of(g->b, x);
    vir_memory memory = random_memory(g, whole && type == VIR_I32 ? VIR_F32 : type, &bytes);
    vir_ref in[3] = {[2] = one_nan(g, x)};

    if (g->output_count == MOST_OUTPUTS)
        return;
    if (!vir_at(g->b, x)->varying && below(g, 2))
        kind = 1;
    random_place(g, kind, bytes, g->rooms->outputs[g->output_count], true, in);
    emit(g, (vir_op)(VIR_STORE + kind), VIR_VOID, memory, 3, in);
}

/* Uses the C library's vector registers, and sets bits above a narrow result. */
static uint64_t helper(uint64_t a, uint64_t b)
{
    volatile double noise = tgamma((double)(a & 7) + 0.5);

    return (a * 3 + (b ^ b >> 7) + (noise < 0)) & UINT64_C(0xbfffffffbfffffff);
}

static vir_ref random_binary(generator *g, vir_op op, vir_type type)
{
    vir_ref a = pick(g, type), b = pick(g, type);

    if (op >= VIR_SHL && op <= VIR_SAR)
        b = below(g, 2) ? with(g, VIR_AND, b, is_wide(type) ? 63 : 31)
                        : vir_int(g->b, type, below(g, is_wide(type) ? 64 : 32));
    return vir_binary(g->b, op, a, b);
}

static vir_ref random_float_op(generator *g, vir_type type)
{
    vir_ref in[3];

    for (int i = 0; i < 3; i++)
        in[i] = pick(g, type);
    switch (below(g, 6)) {
    case 0: return emit(g, VIR_FMA, type, 0, 3, in);
    case 1: return emit(g, below(g, 3) ? VIR_ROUND : VIR_SQRT, type, 0, 1, in);
    case 2: return emit(g, VIR_ROUND, type, below(g, 4), 1, in);
    default: break;
    }
    int op =
        ONE_OF(g, VIR_ADD, VIR_SUB, VIR_MUL, VIR_MIN, VIR_MAX, VIR_DIV, VIR_LESSER, VIR_GREATER);
    return vir_binary(g->b, (vir_op)op, in[0], in[1]);
}

static vir_ref random_change(generator *g, vir_type type)
{
    static const vir_type twins[] = {
        [VIR_I32] = VIR_F32, [VIR_F32] = VIR_I32, [VIR_I64] = VIR_F64, [VIR_F64] = VIR_I64};
    vir_ref x = pick_value(g, type, false);
    vir_type to = number_type(g);

    if (to != type)
        return vir_unary(g->b, VIR_CONVERT, to, x);
    if (is_wide(type) || below(g, 2))
        return vir_unary(g->b, VIR_BITCAST, twins[type], one_nan(g, x));
    return vir_unary(g->b, type == VIR_F32 ? VIR_TO_HALF : VIR_FROM_HALF, twins[type],
                     one_nan(g, x));
}

static vir_ref random_choice(generator *g, vir_type type, bool is_call)
{
    vir_ref condition = pick(g, VIR_BOOL), in[4] = {[2] = condition};

    in[0] = pick(g, type);
    in[1] = pick(g, type);
    if (!is_call)
        return vir_select(g->b, condition, in[0], in[1]);
    in[0] = one_nan(g, in[0]);
    in[1] = one_nan(g, in[1]);
    in[3] = pick(g, type);
    return emit(g, VIR_CALL, type, (int64_t)(intptr_t)helper, 4, in);
}

static vir_ref random_value(generator *g)
{
    vir_type type = number_type(g), integer = is_wide(type) ? VIR_I64 : VIR_I32;

    switch (below(g, 16)) {
    case 0:
    case 1: return random_load(g, type, false);
    case 2:
    case 3: return random_change(g, type);
    case 4:
    case 5: return random_binary(g, (vir_op)(VIR_EQ + below(g, 4)), type);
    case 6: return random_binary(g, (vir_op)(VIR_AND + below(g, 3)), VIR_BOOL);
    case 7: return random_choice(g, type, below(g, 4) == 0);
    case 8: return random_binary(g, (vir_op)(VIR_ADD + below(g, 6)), VIR_INDEX);
    case 9:
        if (g->in_vector_loop && below(g, 3) == 0)
            return emit(g, VIR_POSITION, integer, 0, 0, NULL);
        if (below(g, 2))
            return vir_unary(g->b, VIR_SPLAT, integer, pick(g, VIR_INDEX));
        return vir_unary(g->b, VIR_EXTRACT, VIR_INDEX, pick_value(g, integer, true));
    default: break;
    }
    if (is_float(type))
        return random_float_op(g, type);
    return random_binary(g, (vir_op)(below(g, 2) ? VIR_ADD + below(g, 5) : VIR_AND + below(g, 8)),
                         type);
}

static void remember(generator *g, vir_ref x)
{
    if (g->value_count < MOST_VALUES)
        g->values[g->value_count++] = x;
}

/* An I32 that changes with any bit of x. */
static vir_ref digest(generator *g, vir_ref x)
{
    vir_type type = vir_type_of(g->b, x);

    if (type == VIR_BOOL) {
        vir_ref one = vir_int(g->b, VIR_I32, 1);
        return vir_select(g->b, x, one, vir_int(g->b, VIR_I32, 2));
    }
    if (type == VIR_INDEX)
        return digest(g, vir_unary(g->b, VIR_SPLAT, VIR_I64, x));
    if (is_float(type))
        x = vir_unary(g->b, VIR_BITCAST, is_wide(type) ? VIR_I64 : VIR_I32, one_nan(g, x));
    if (!is_wide(type))
        return x;
    x = vir_binary(g->b, VIR_ADD, x, with(g, VIR_MUL, with(g, VIR_SHR, x, 32), 3));
    return vir_unary(g->b, VIR_CONVERT, VIR_I32, x);
}

/* Stores the values from number `first` on, and forgets them. */
static void end_scope(generator *g, int first)
{
    vir_ref sum = vir_int(g->b, VIR_I32, 0);

    if (below(g, 2))
        random_store(g, pick_value(g, number_type(g), false), false);
    for (int at = g->value_count - 1; at >= first; at--) {
        if (at < g->value_count - 1 && below(g, 100) >= g->keep)
            continue;
        vir_ref next = digest(g, g->values[at]);
        sum = vir_binary(g->b, VIR_ADD, with(g, VIR_MUL, sum, 31), next);
    }
    random_store(g, sum, true);
    g->value_count = first;
}

static void add_values(generator *g)
{
    for (int count = below(g, g->size + 1); count > 0; count--)
        remember(g, random_value(g));
}

static vir_ref random_accumulator(generator *g)
{
    vir_type type = below(g, 6) ? number_type(g) : VIR_BOOL;
    int op = type == VIR_BOOL ? ONE_OF(g, VIR_AND, VIR_OR)
             : is_float(type) ? ONE_OF(g, VIR_ADD, VIR_MUL, VIR_MIN, VIR_MAX)
                              : ONE_OF(g, VIR_ADD, VIR_MUL, VIR_MIN, VIR_MAX, VIR_UMIN, VIR_UMAX,
                                       VIR_AND, VIR_OR);
    int64_t largest = is_wide(type) ? INT64_MAX : INT32_MAX, all = type == VIR_BOOL ? 1 : -1;
    vir_ref identity;

    if (is_float(type))
        identity = vir_float(g->b, type,
                             op == VIR_MIN   ? INFINITY
                             : op == VIR_MAX ? -INFINITY
                                             : (double)(op == VIR_MUL));
    else
        identity = vir_int(g->b, type,
                           op == VIR_MIN                     ? largest
                           : op == VIR_MAX                   ? -largest - 1
                           : op == VIR_AND || op == VIR_UMIN ? all
                                                             : op == VIR_MUL);
    return emit(g, VIR_ACCUMULATOR, type, op, 1, &identity);
}

/* A value that the accumulator combines exactly in any order, and that seldom saturates it. */
static vir_ref tame(generator *g, vir_op op, vir_type type)
{
    vir_ref any = pick_value(g, VIR_I32, false), x = pick_value(g, type, false);
    vir_ref small = with(g, VIR_AND, any, 127), rare = with(g, VIR_EQ, small, 77);

    if (type == VIR_BOOL)
        return op == VIR_OR ? vir_binary(g->b, VIR_AND, x, rare) : with(g, VIR_XOR, rare, 1);
    if (!is_float(type))
        return op == VIR_MUL ? with(g, VIR_OR, x, 1) : x;

    vir_ref exact = vir_unary(g->b, VIR_CONVERT, type, small);
    if (op != VIR_MUL)
        return op == VIR_ADD ? exact : below(g, 2) ? x : vir_select(g->b, rare, x, exact);
    vir_ref flips = with(g, VIR_LT, any, 0), one = vir_float(g->b, type, 1);
    return vir_select(g->b, flips, vir_float(g->b, type, -1), one);
}

static void open_loop(generator *g, vir_op op, int64_t from, int64_t length)
{
    vir_ref first = known_or_passed(g, from);
    vir_ref end = below(g, 4) ? known_or_passed(g, from + length) : with(g, VIR_ADD, first, length);
    vir_ref loop = vir_open(g->b, op, first, end);

    length = length < 0 ? 0 : length;
    if (op == VIR_VECTOR_LOOP) {
        g->in_vector_loop = true;
        g->from = from;
        g->length = length;
        return;
    }
    vir_ref round = with(g, VIR_SUB, loop, from);
    g->row = vir_binary(g->b, VIR_ADD, with(g, VIR_MUL, g->row, length), round);
    g->rows *= length;
    remember(g, loop);
}

typedef struct {
    int count;
    vir_ref refs[12];
} accumulators;

/* plain_loops more may open inside this one. It may add to the accumulators of those around it. */
static void random_loop(generator *g, int plain_loops, accumulators sums)
{
    bool is_vector = !g->in_vector_loop && (plain_loops == 0 || below(g, 2));
    bool was_inside = g->in_vector_loop;
    vir_ref row = g->row;
    int64_t rows = g->rows, from = ONE_OF(g, 0, 0, 0, 3, -7, 1 << 28, INT32_MAX - 9);
    int first = g->value_count, own = sums.count;
    int length = below(g, 8) ? 1 + below(g, MOST_ROWS) : below(g, 2) - 1;

    if (is_vector)
        length = below(g, 3) ? below(g, below(g, 2) ? 36 : LONGEST_ROW)
                             : ONE_OF(g, -1, 4, 8, 16, 40, 128);
    for (int count = below(g, 3); count > 0; count--)
        sums.refs[sums.count++] = random_accumulator(g);
    open_loop(g, is_vector ? VIR_VECTOR_LOOP : VIR_LOOP, from, length);
    add_values(g);
    plain_loops -= !is_vector;
    for (int count = plain_loops || !g->in_vector_loop ? below(g, 3) : 0; count > 0; count--) {
        random_loop(g, plain_loops, sums);
        add_values(g);
    }
    for (int i = 0; i < sums.count; i++) {
        vir_inst sum = *vir_at(g->b, sums.refs[i]);
        if (i >= own || below(g, 3) == 0)
            emit(g, VIR_ACCUMULATE, VIR_VOID, 0, 2,
                 (vir_ref[]){sums.refs[i], tame(g, (vir_op)sum.imm, sum.type)});
    }
    end_scope(g, first);
    vir_close(g->b);

    g->in_vector_loop = was_inside;
    g->row = row;
    g->rows = rows;
    for (int i = own; i < sums.count; i++) {
        vir_type type = vir_type_of(g->b, sums.refs[i]);
        vir_ref total = vir_unary(g->b, VIR_TOTAL, type, sums.refs[i]);
        if (is_float(type)) /* Which zero is the greatest depends on the order. */
            total = vir_binary(g->b, VIR_ADD, total, vir_float(g->b, type, 0));
        remember(g, total);
    }
}

static vir_program random_kernel(generator *g, mem_arena *arena, const rooms *r, uint64_t seed)
{
    *g = (generator){.state = seed, .rooms = r, .b = vir_begin(arena), .rows = 1};
    g->row = vir_int(g->b, VIR_INDEX, 0);
    g->size = ONE_OF(g, 1, 3, 6, 6, 12, 12, 30, 90);
    g->keep = ONE_OF(g, 10, 100, 100);
    int one_type = 1 << (VIR_I32 + below(g, 4));
    g->types = ONE_OF(g, -1, -1, 1 << VIR_I32 | 1 << VIR_F32, one_type);
    g->regular = below(g, 2);

    add_values(g);
    random_loop(g, below(g, 3), (accumulators){0});
    end_scope(g, 0);
    return vir_finish(g->b);
}

#endif
