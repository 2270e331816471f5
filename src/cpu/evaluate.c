/* The portable back end: runs the vector IR itself, a chunk of lanes for each instruction. It is
 * the meaning against which the emitters are tested.
 *
 * Every value is a row of words, one for each lane, that hold its bits, zero-extended. A value that
 * is not varying is worked out in lane 0 and copied to the others. */
#include "cpu/compile.h"

#include <math.h>
#include <string.h>

/* The rows are on the stack, so a long program gets fewer lanes. */
enum { MOST_LANES = 32, FRAME_WORDS = 16384 };

typedef struct {
    int count, lanes;
    const vir_inst *at;
    const vir_ref *ends; /* Of each loop. */
    const bool *folded;  /* Whether an accumulator gathers a vector loop from outside it. */
} routine;

typedef struct {
    const routine *routine;
    const int64_t *args, *tile;
    uint64_t *rows;
    int64_t position; /* Of lane 0 in the open vector loop. */
    int active;       /* The lanes before that loop's end; 1 outside it. */
} machine;

/* One instruction's result and operands, on n lanes. */
typedef struct {
    int n;
    uint64_t *out;
    const uint64_t *a, *b, *c, *d;
} operands;

#define EACH_LANE(expression)                                                                      \
    for (int l = 0; l < v.n; l++)                                                                  \
        v.out[l] = (expression);                                                                   \
    return

static bool is_narrow(vir_type type)
{
    return type == VIR_I32 || type == VIR_F32;
}

static int64_t signed_value(vir_type type, uint64_t bits)
{
    return type == VIR_I32 ? (int32_t)(uint32_t)bits : (int64_t)bits;
}

static float f32_of(uint64_t bits)
{
    uint32_t low = (uint32_t)bits;
    float x;

    memcpy(&x, &low, sizeof x);
    return x;
}

static double f64_of(uint64_t bits)
{
    double x;

    memcpy(&x, &bits, sizeof x);
    return x;
}

static uint64_t f32_bits(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static uint64_t f64_bits(double x)
{
    uint64_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* A subnormal that the thread reads as zero becomes that zero, as in a vector unit. */
static uint64_t f32_flush(uint64_t bits)
{
    return f32_of(bits) == 0 ? bits & UINT64_C(1) << 31 : bits;
}

static uint64_t f64_flush(uint64_t bits)
{
    return f64_of(bits) == 0 ? bits & UINT64_C(1) << 63 : bits;
}

static double rounded(double x, int64_t rounding)
{
    switch (rounding) {
    case VIR_NEAREST: return nearbyint(x);
    case VIR_DOWN: return floor(x);
    case VIR_UP: return ceil(x);
    default: return trunc(x);
    }
}

#define FLOAT_OPS(t, type, fused, root)                                                            \
    static void t##_op(vir_op op, int64_t imm, operands v)                                         \
    {                                                                                              \
        switch (op) {                                                                              \
        case VIR_ADD: EACH_LANE(t##_bits(A(t) + B(t)));                                            \
        case VIR_SUB: EACH_LANE(t##_bits(A(t) - B(t)));                                            \
        case VIR_MUL: EACH_LANE(t##_bits(A(t) * B(t)));                                            \
        case VIR_DIV: EACH_LANE(t##_bits(A(t) / B(t)));                                            \
        case VIR_MIN: EACH_LANE(t##_flush(B(t) < A(t) || isnan(B(t)) ? v.b[l] : v.a[l]));          \
        case VIR_MAX: EACH_LANE(t##_flush(B(t) > A(t) || isnan(B(t)) ? v.b[l] : v.a[l]));          \
        case VIR_LESSER: EACH_LANE(t##_flush(A(t) < B(t) ? v.a[l] : v.b[l]));                      \
        case VIR_GREATER: EACH_LANE(t##_flush(A(t) > B(t) ? v.a[l] : v.b[l]));                     \
        case VIR_FMA: EACH_LANE(t##_bits(fused(A(t), B(t), t##_of(v.c[l]))));                      \
        case VIR_SQRT: EACH_LANE(t##_bits(root(A(t))));                                            \
        case VIR_ROUND: EACH_LANE(t##_bits((type)rounded(t##_of(t##_flush(v.a[l])), imm)));        \
        case VIR_EQ: EACH_LANE(A(t) == B(t));                                                      \
        case VIR_NE: EACH_LANE(A(t) != B(t));                                                      \
        case VIR_LT: EACH_LANE(A(t) < B(t));                                                       \
        default: EACH_LANE(A(t) <= B(t));                                                          \
        }                                                                                          \
    }
#define A(t) t##_of(v.a[l])
#define B(t) t##_of(v.b[l])
FLOAT_OPS(f32, float, fmaf, sqrtf)
FLOAT_OPS(f64, double, fma, sqrt)
#undef A
#undef B

static uint64_t floor_quotient(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return (uint64_t)a * (uint64_t)b;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

/* For indices and bools too. */
static void integer_op(vir_op op, vir_type type, operands v)
{
    uint64_t all = type == VIR_I32 ? UINT32_MAX : UINT64_MAX;
    uint64_t shifts = type == VIR_I32 ? 31 : 63;

#define A signed_value(type, v.a[l])
#define B signed_value(type, v.b[l])
    switch (op) {
    case VIR_ADD: EACH_LANE((v.a[l] + v.b[l]) & all);
    case VIR_SUB: EACH_LANE((v.a[l] - v.b[l]) & all);
    case VIR_MUL: EACH_LANE((v.a[l] * v.b[l]) & all);
    case VIR_DIV: EACH_LANE(floor_quotient(A, B));
    case VIR_MIN: EACH_LANE(A < B ? v.a[l] : v.b[l]);
    case VIR_MAX: EACH_LANE(A > B ? v.a[l] : v.b[l]);
    case VIR_UMIN: EACH_LANE(v.a[l] < v.b[l] ? v.a[l] : v.b[l]);
    case VIR_UMAX: EACH_LANE(v.a[l] > v.b[l] ? v.a[l] : v.b[l]);
    case VIR_AND: EACH_LANE(v.a[l] & v.b[l]);
    case VIR_OR: EACH_LANE(v.a[l] | v.b[l]);
    case VIR_XOR: EACH_LANE(v.a[l] ^ v.b[l]);
    case VIR_SHL: EACH_LANE((v.a[l] << (v.b[l] & shifts)) & all);
    case VIR_SHR: EACH_LANE(v.a[l] >> (v.b[l] & shifts));
    case VIR_SAR: EACH_LANE((uint64_t)(A >> (v.b[l] & shifts)) & all);
    case VIR_EQ: EACH_LANE(A == B);
    case VIR_NE: EACH_LANE(A != B);
    case VIR_LT: EACH_LANE(A < B);
    default: EACH_LANE(A <= B);
    }
#undef A
#undef B
}

/* type is that of the operands. */
static void arithmetic(vir_op op, vir_type type, int64_t imm, operands v)
{
    if (type == VIR_F32)
        f32_op(op, imm, v);
    else if (type == VIR_F64)
        f64_op(op, imm, v);
    else
        integer_op(op, type, v);
}

static uint64_t from_integer(vir_type to, int64_t x)
{
    switch (to) {
    case VIR_I32: return (uint32_t)x;
    case VIR_F32: return f32_bits((float)x);
    case VIR_F64: return f64_bits((double)x);
    default: return (uint64_t)x;
    }
}

static uint64_t from_float(vir_type to, double x)
{
    switch (to) {
    case VIR_I32: return (uint32_t)(x > -0x1p31 && x < 0x1p31 ? (int32_t)x : INT32_MIN);
    case VIR_I64: return (uint64_t)(x > -0x1p63 && x < 0x1p63 ? (int64_t)x : INT64_MIN);
    case VIR_F32: return f32_bits((float)x);
    default: return f64_bits(x);
    }
}

static void convert(vir_type from, vir_type to, operands v)
{
    switch (from) {
    case VIR_F32: EACH_LANE(from_float(to, f32_of(v.a[l])));
    case VIR_F64: EACH_LANE(from_float(to, f64_of(v.a[l])));
    default: EACH_LANE(from_integer(to, signed_value(from, v.a[l])));
    }
}

static uint64_t from_half(uint64_t half)
{
    uint64_t sign = (half & 0x8000) << 16, size = half & 0x7fff;

    if (size < 0x400)
        return sign | f32_bits((float)size * 0x1p-24F);
    if (size < 0x7c00)
        return sign | ((size << 13) + ((127 - 15) << 23));
    return sign | 0x7f800000 | size << 13 | (size > 0x7c00 ? 0x400000 : 0);
}

static uint64_t to_half(uint64_t bits)
{
    uint64_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;

    if (size > 0x7f800000)
        return sign | 0x7e00 | (size >> 13 & 0x3ff);
    if (f32_of(size) >= 0x1p16F)
        return sign | 0x7c00;
    if (f32_of(size) < 0x1p-14F)
        return sign | (uint64_t)nearbyintf(f32_of(size) * 0x1p24F);
    return sign | (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
}

static size_t element_bytes(vir_type type, int64_t memory)
{
    switch (memory) {
    case VIR_MEM_WHOLE: return is_narrow(type) ? 4 : 8;
    case VIR_MEM_I8:
    case VIR_MEM_U8: return 1;
    default: return 2;
    }
}

static uint64_t read_element(const void *at, vir_type type, int64_t memory)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } x;

    switch (memory) {
    case VIR_MEM_I8: memcpy(&x, at, 1); return (uint32_t)((x.u8 ^ 0x80) - 0x80);
    case VIR_MEM_U8: memcpy(&x, at, 1); return x.u8;
    case VIR_MEM_I16: memcpy(&x, at, 2); return (uint32_t)((x.u16 ^ 0x8000) - 0x8000);
    case VIR_MEM_U16: memcpy(&x, at, 2); return x.u16;
    default:
        if (is_narrow(type)) {
            memcpy(&x, at, 4);
            return x.u32;
        }
        memcpy(&x, at, 8);
        return x.u64;
    }
}

static void write_element(void *at, size_t bytes, uint64_t bits)
{
    switch (bytes) {
    case 1: memcpy(at, &(uint8_t){(uint8_t)bits}, 1); break;
    case 2: memcpy(at, &(uint16_t){(uint16_t)bits}, 2); break;
    case 4: memcpy(at, &(uint32_t){(uint32_t)bits}, 4); break;
    default: memcpy(at, &bits, 8); break;
    }
}

static vir_type operand_type(const machine *m, const vir_inst *inst, int operand)
{
    return m->routine->at[inst->in[operand]].type;
}

static void *lane_address(const machine *m, const vir_inst *inst, operands v, size_t bytes, int l)
{
    uint64_t position = (uint64_t)m->position + (uint64_t)l, address = v.a[0];

    if (inst->op == VIR_LOAD || inst->op == VIR_STORE)
        address += position * bytes;
    else if (inst->op == VIR_LOAD_STRIDED || inst->op == VIR_STORE_STRIDED)
        address += position * v.b[0];
    else if (inst->op == VIR_GATHER || inst->op == VIR_SCATTER)
        address += (uint64_t)signed_value(operand_type(m, inst, 1), v.b[l]) * bytes;
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static void load(const machine *m, const vir_inst *inst, operands v)
{
    size_t bytes = element_bytes(inst->type, inst->imm);

    EACH_LANE(read_element(lane_address(m, inst, v, bytes, l), inst->type, inst->imm));
}

static void store(const machine *m, const vir_inst *inst, operands v)
{
    size_t bytes = element_bytes(operand_type(m, inst, 2), inst->imm);
    int lanes = inst->op == VIR_STORE_UNIFORM ? 1 : m->active;

    for (int l = 0; l < lanes; l++)
        write_element(lane_address(m, inst, v, bytes, l), bytes, v.c[l]);
}

static uint64_t *row(const machine *m, vir_ref ref)
{
    return m->rows + (size_t)(ref == VIR_NO_REF ? 0 : ref) * (size_t)m->routine->lanes;
}

static void spread(const machine *m, uint64_t *lanes)
{
    for (int l = 1; l < m->routine->lanes; l++)
        lanes[l] = lanes[0];
}

static void accumulate(const machine *m, const vir_inst *inst, operands v)
{
    const vir_inst *accumulator = &m->routine->at[inst->in[0]];

    v.out = row(m, inst->in[0]);
    v.n = accumulator->varying ? m->active : 1;
    arithmetic((vir_op)accumulator->imm, accumulator->type, 0, v);
}

static void total(const machine *m, const vir_inst *inst, operands v)
{
    const vir_inst *accumulator = &m->routine->at[inst->in[0]];

    memcpy(v.out, v.a, (size_t)v.n * sizeof *v.out);
    for (int l = 1; m->routine->folded[inst->in[0]] && l < m->routine->lanes; l++) {
        operands pair = {.n = 1, .out = v.out, .a = v.out, .b = v.a + l, .c = v.c};
        arithmetic((vir_op)accumulator->imm, accumulator->type, 0, pair);
    }
}

static void compute(const machine *m, const vir_inst *inst, operands v)
{
    switch (inst->op) {
    case VIR_ARG: EACH_LANE((uint64_t)m->args[inst->imm]);
    case VIR_TILE: EACH_LANE((uint64_t)m->tile[inst->imm]);
    case VIR_CONST: EACH_LANE((uint64_t)inst->imm);
    case VIR_EXTRACT:
    case VIR_SPLAT:
    case VIR_CONVERT: convert(operand_type(m, inst, 0), inst->type, v); return;
    case VIR_POSITION: EACH_LANE(from_integer(inst->type, m->position + l));
    case VIR_LOAD:
    case VIR_LOAD_UNIFORM:
    case VIR_LOAD_STRIDED:
    case VIR_GATHER: load(m, inst, v); return;
    case VIR_STORE:
    case VIR_STORE_UNIFORM:
    case VIR_STORE_STRIDED:
    case VIR_SCATTER: store(m, inst, v); return;
    case VIR_ACCUMULATOR: v.n = m->routine->lanes; EACH_LANE(v.a[0]);
    case VIR_ACCUMULATE: accumulate(m, inst, v); return;
    case VIR_TOTAL: total(m, inst, v); return;
    case VIR_SELECT: EACH_LANE(v.a[l] ? v.b[l] : v.c[l]);
    case VIR_BITCAST: EACH_LANE(v.a[l]);
    case VIR_FROM_HALF: EACH_LANE(from_half(v.a[l]));
    case VIR_TO_HALF: EACH_LANE(to_half(v.a[l]));
    case VIR_CALL: {
        vir_helper *helper = (vir_helper *)(uintptr_t)inst->imm; // NOLINT(performance-*)
        uint64_t all = is_narrow(inst->type) ? UINT32_MAX : UINT64_MAX;
        EACH_LANE(v.c[l] ? helper(v.a[l], v.b[l]) & all : v.d[l]);
    }
    default: arithmetic(inst->op, operand_type(m, inst, 0), inst->imm, v); return;
    }
}

static void run_range(machine *m, vir_ref first, vir_ref end);

static void run_loop(machine *m, vir_ref loop)
{
    const vir_inst *inst = &m->routine->at[loop];
    int64_t from = (int64_t)row(m, inst->in[0])[0], to = (int64_t)row(m, inst->in[1])[0];

    if (inst->op == VIR_LOOP) {
        for (int64_t i = from; i < to; i++) {
            row(m, loop)[0] = (uint64_t)i;
            run_range(m, loop + 1, m->routine->ends[loop]);
        }
        return;
    }
    for (m->position = from; m->position < to; m->position += m->active) {
        int64_t left = to - m->position;
        m->active = left < m->routine->lanes ? (int)left : m->routine->lanes;
        run_range(m, loop + 1, m->routine->ends[loop]);
    }
    m->active = 1;
}

static void run_range(machine *m, vir_ref first, vir_ref end)
{
    for (vir_ref ref = first; ref < end; ref++) {
        const vir_inst *inst = &m->routine->at[ref];

        if (inst->op == VIR_LOOP || inst->op == VIR_VECTOR_LOOP) {
            run_loop(m, ref);
            ref = m->routine->ends[ref];
            continue;
        }
        operands v = {.n = inst->varying ? m->active : 1,
                      .out = row(m, ref),
                      .a = row(m, inst->in[0]),
                      .b = row(m, inst->in[1]),
                      .c = row(m, inst->in[2]),
                      .d = row(m, inst->in[3])};
        compute(m, inst, v);
        if (!inst->varying && inst->type != VIR_INDEX && inst->type != VIR_VOID)
            spread(m, v.out);
    }
}

static void run(const int64_t *args, const int64_t *tile, const void *self)
{
    const routine *r = self;
    uint64_t rows[r->count * r->lanes + 1];
    machine m = {.routine = r, .args = args, .tile = tile, .rows = rows, .active = 1};

    memset(rows, 0, sizeof rows);
    run_range(&m, 0, r->count);
}

static const routine *prepare(mem_arena *lasting, const vir_program *program)
{
    routine *r = MEM_NEW(lasting, routine, 1);
    vir_ref *ends = MEM_NEW(lasting, vir_ref, program->count);
    bool *folded = MEM_NEW(lasting, bool, program->count);
    bool in_vector_loop = false;

    for (vir_ref ref = 0; ref < program->count; ref++) {
        const vir_inst *inst = &program->at[ref];

        if (inst->op == VIR_END)
            ends[inst->in[0]] = ref;
        if (inst->op == VIR_VECTOR_LOOP)
            in_vector_loop = true;
        if (inst->op == VIR_END && program->at[inst->in[0]].op == VIR_VECTOR_LOOP)
            in_vector_loop = false;
        folded[ref] = inst->op == VIR_ACCUMULATOR && inst->varying && !in_vector_loop;
    }
    *r = (routine){.count = program->count, .lanes = MOST_LANES, .ends = ends, .folded = folded};
    r->at = mem_copy(lasting, program->at, (size_t)program->count * sizeof *program->at);
    while (r->lanes > 1 && r->count > FRAME_WORDS / r->lanes)
        r->lanes /= 2;
    return r;
}

void cpu_compile_portable(mem_arena *lasting, mem_arena *scratch, int count,
                          const vir_program *programs, kernel_code *codes)
{
    for (int i = 0; i < count; i++)
        codes[i] = (kernel_code){run, prepare(lasting, &programs[i])};
}
