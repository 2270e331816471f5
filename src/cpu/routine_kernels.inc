/* A cpu_routine_kernels for each dtype. See kernels.inc.
 *
 * These are plain loops, which serve every element type alike. Those over a PACK of elements have
 * a fixed length, so that compilers turn them into single vectors. */

#include "cpu/scatter.h"

#define PACK(type) ((int64_t)(VECTOR_BYTES / sizeof(type)))

/* No round of the loop reads what another writes. Clang tests for that at run time. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Of a running value x and a new one y. The factor 1U keeps narrow integers unsigned. */
#define COMBINE_add(x, y) ((x) + (y))
#define COMBINE_sub(x, y) ((x) - (y))
#define COMBINE_mul(x, y) (1U * (x) * (y))
#define COMBINE_min(x, y) ((y) < (x) ? (y) : (x))
#define COMBINE_max(x, y) ((y) > (x) ? (y) : (x))
#define COMBINE_float_min(x, y) ((((y) < (x)) | (__builtin_isnan(y) != 0)) ? (y) : (x))
#define COMBINE_float_max(x, y) ((((y) > (x)) | (__builtin_isnan(y) != 0)) ? (y) : (x))
#define COMBINE_f16_add(x, y) ir_to_f16(ir_from_f16(x) + ir_from_f16(y))
#define COMBINE_f16_mul(x, y) ir_to_f16(ir_from_f16(x) * ir_from_f16(y))
#define COMBINE_bf16_add(x, y) ir_to_bf16(ir_from_bf16(x) + ir_from_bf16(y))
#define COMBINE_bf16_mul(x, y) ir_to_bf16(ir_from_bf16(x) * ir_from_bf16(y))

#define COMBINE_PACKS(op, type, size)                                                              \
    for (; i + (size) <= count; i += (size)) {                                                     \
        INDEPENDENT                                                                                \
        for (int64_t j = 0; j < (size); j++)                                                       \
            out[i + j] = (type)COMBINE_##op(running[i + j], CPU_READ(type, values, i + j));        \
    }

/* Defines combine_<op>_<type>, for `count` running values and new ones. out may be `running`. */
#define DEFINE_COMBINE(op, type)                                                                   \
    INLINE void combine_##op##_##type(type out[], const type running[], const void *values,        \
                                      int64_t count)                                               \
    {                                                                                              \
        int64_t i = 0;                                                                             \
        COMBINE_PACKS(op, type, PACK(type))                                                        \
        COMBINE_PACKS(op, type, 16 / (int64_t)sizeof(type))                                        \
        COMBINE_PACKS(op, type, 1)                                                                 \
    }

#define DEFINE_SCATTER(op, type)                                                                   \
    INLINE void scatter_rows_##op##_##type(cpu_scatter s, int64_t width)                           \
    {                                                                                              \
        CPU_EACH_UPDATE(s, i, {                                                                    \
            void *row = cpu_scatter_row(&s, i);                                                    \
            combine_##op##_##type(row, row, (const void *)cpu_scatter_update(&s, i), width);       \
        })                                                                                         \
    }                                                                                              \
                                                                                                   \
    static void scatter_##op##_##type(const cpu_scatter *s)                                        \
    {                                                                                              \
        if (s->width == 1)                                                                         \
            scatter_rows_##op##_##type(*s, 1);                                                     \
        else                                                                                       \
            scatter_rows_##op##_##type(*s, s->width);                                              \
    }

#define ADD_SCALED_PACKS(type, size)                                                               \
    for (; i + (size) <= count; i += (size)) {                                                     \
        INDEPENDENT                                                                                \
        for (int64_t j = 0; j < (size); j++)                                                       \
            out[i + j] += CPU_READ(type, values, i + j) * factor;                                  \
    }

#define DEFINE_SCALED_SCATTER(type)                                                                \
    INLINE void add_scaled_##type(type out[], const void *values, type factor, int64_t count)      \
    {                                                                                              \
        int64_t i = 0;                                                                             \
        ADD_SCALED_PACKS(type, PACK(type))                                                         \
        ADD_SCALED_PACKS(type, 16 / (int64_t)sizeof(type))                                         \
        ADD_SCALED_PACKS(type, 1)                                                                  \
    }                                                                                              \
                                                                                                   \
    INLINE void add_update_##type(const cpu_scatter *s, int64_t i, int64_t run)                    \
    {                                                                                              \
        type *row = (type *)cpu_scatter_row(s, i);                                                 \
        if (cpu_scatter_source(s, i) < 0) {                                                        \
            for (int64_t j = 0; j < s->width; j++)                                                 \
                row[j] += 0 * CPU_READ(type, s->factors, i * s->parts + j / run);                  \
            return;                                                                                \
        }                                                                                          \
        const char *values = cpu_scatter_update(s, i);                                             \
        for (int64_t part = 0; part < s->parts; part++, row += run, values += run * sizeof(type))  \
            add_scaled_##type(row, values, CPU_READ(type, s->factors, i * s->parts + part), run);  \
    }                                                                                              \
                                                                                                   \
    static void scatter_scaled_##type(const cpu_scatter *scatter)                                  \
    {                                                                                              \
        const cpu_scatter s = *scatter;                                                            \
        const int64_t run = s.width / s.parts;                                                     \
        CPU_EACH_UPDATE(s, i, add_update_##type(&s, i, run))                                       \
    }

DEFINE_SCALED_SCATTER(float)
DEFINE_SCALED_SCATTER(double)

enum { SCAN_ROWS = 4 }; /* Chains that run side by side, to hide the latency of each. */

/* Across columns the running values are the step before in the output. */
#define DEFINE_SCANS(op, type, identity)                                                           \
    static void scan_columns_##op##_##type(const cpu_scan *scan)                                   \
    {                                                                                              \
        const cpu_scan s = *scan;                                                                  \
        for (int64_t j = 0; j < s.count; j++)                                                      \
            ((type *)s.out)[j] = (identity);                                                       \
        if (!s.exclusive)                                                                          \
            combine_##op##_##type((void *)s.out, (const void *)s.out, (const void *)s.in,          \
                                  s.count);                                                        \
        for (int64_t i = 1; i < s.length; i++)                                                     \
            combine_##op##_##type((void *)(s.out + i * s.step),                                    \
                                  (const void *)(s.out + (i - 1) * s.step),                        \
                                  (const void *)(s.in + (i - s.exclusive) * s.step), s.count);     \
    }                                                                                              \
                                                                                                   \
    INLINE void scan_some_rows_##op##_##type(cpu_scan s, int64_t first, const int rows)            \
    {                                                                                              \
        const int64_t row_bytes = s.length * (int64_t)sizeof(type);                                \
        type running[SCAN_ROWS] = {identity, identity, identity, identity};                        \
        for (int64_t i = 0; i < s.length; i++) {                                                   \
            UNROLLED                                                                               \
            for (int r = 0; r < rows; r++) {                                                       \
                int64_t at = (first + r) * row_bytes + i * s.step;                                 \
                type before = running[r];                                                          \
                running[r] = (type)COMBINE_##op(before, CPU_READ(type, s.in + at, 0));             \
                *(type *)(s.out + at) = s.exclusive ? before : running[r];                         \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void scan_rows_##op##_##type(const cpu_scan *s)                                         \
    {                                                                                              \
        int64_t row = 0;                                                                           \
        for (; row + SCAN_ROWS <= s->count; row += SCAN_ROWS)                                      \
            scan_some_rows_##op##_##type(*s, row, SCAN_ROWS);                                      \
        for (; row < s->count; row++)                                                              \
            scan_some_rows_##op##_##type(*s, row, 1);                                              \
    }

#define DEFINE_NARROW(op, type, identity) DEFINE_COMBINE(op, type) DEFINE_SCANS(op, type, identity)
#define DEFINE_SUMS(type)                                                                          \
    DEFINE_NARROW(add, type, 0)                                                                    \
    DEFINE_NARROW(mul, type, 1) DEFINE_SCATTER(add, type) DEFINE_SCATTER(mul, type)              \
    DEFINE_COMBINE(sub, type) DEFINE_SCATTER(sub, type)
#define DEFINE_EXTREME(op, type) DEFINE_COMBINE(op, type) DEFINE_SCATTER(op, type)

/* Sums and products wrap, so signed integers use those of the unsigned. */
DEFINE_NARROW(add, uint8_t, 0)
DEFINE_NARROW(mul, uint8_t, 1)
DEFINE_NARROW(add, uint16_t, 0)
DEFINE_NARROW(mul, uint16_t, 1)
DEFINE_NARROW(f16_add, uint16_t, 0)
DEFINE_NARROW(f16_mul, uint16_t, 0x3c00)
DEFINE_NARROW(bf16_add, uint16_t, 0)
DEFINE_NARROW(bf16_mul, uint16_t, 0x3f80)
DEFINE_SUMS(uint32_t)
DEFINE_SUMS(uint64_t)
DEFINE_SUMS(float)
DEFINE_SUMS(double)
DEFINE_EXTREME(min, int32_t)
DEFINE_EXTREME(max, int32_t)
DEFINE_EXTREME(min, int64_t)
DEFINE_EXTREME(max, int64_t)
DEFINE_EXTREME(min, uint32_t)
DEFINE_EXTREME(max, uint32_t)
DEFINE_EXTREME(min, uint64_t)
DEFINE_EXTREME(max, uint64_t)
DEFINE_EXTREME(float_min, float)
DEFINE_EXTREME(float_max, float)
DEFINE_EXTREME(float_min, double)
DEFINE_EXTREME(float_max, double)

/* Keys, from an element's bits. A float whose magnitude is below `least` counts as zero: that
 * flushes subnormals, except those of f16, which are normal once widened. */
#define SIGN(type) ((type)((type)1 << (8 * sizeof(type) - 1)))
#define KEY_unsigned(type, x, least, infinity) (x)
#define KEY_signed(type, x, least, infinity) ((x) ^ SIGN(type))
#define KEY_float(type, x, least, infinity)                                                        \
    ((type)((x) & ~SIGN(type)) > (infinity) ? (type)-1                                             \
     : (type)((x) & ~SIGN(type)) < (least)  ? SIGN(type)                                           \
     : (x) >= SIGN(type)                    ? (type) ~(x)                                          \
                                            : (type)((x) | SIGN(type)))

#define DEFINE_KEYS(name, type, kind, least, infinity)                                             \
    INLINE type key_of_##name(const void *row, int64_t i)                                          \
    {                                                                                              \
        type x = CPU_READ(type, row, i);                                                           \
        return (type)KEY_##kind(type, x, least, infinity);                                         \
    }                                                                                              \
                                                                                                   \
    static uint64_t key_##name(const void *row, int64_t i)                                         \
    {                                                                                              \
        return key_of_##name(row, i);                                                              \
    }                                                                                              \
                                                                                                   \
    static void rank_##name(const void *row, int64_t length, int64_t k, int32_t *out) \
    { \
        type keys[CPU_SHORT_ROW + PACK(type)]; \
        for (int64_t i = 0; i < length; i++) \
            keys[i] = key_of_##name(row, i); \
        memset(keys + length, 0, VECTOR_BYTES); \
        for (int64_t first = 0; first < length; first += PACK(type)) { \
            type own __attribute__((vector_size(VECTOR_BYTES))); \
            __typeof__(own) positions = {0}, ranks = {0}; \
            memcpy(&own, keys + first, sizeof own); \
            for (int64_t j = 0; j < PACK(type); j++) \
                positions[j] = (type)(first + j); \
            for (int64_t i = 0; i < length; i++) \
                ranks -= (__typeof__(own))((own < keys[i]) | ((own == keys[i]) & (positions > (type)i))); \
            for (int64_t j = 0; j < PACK(type) && first + j < length; j++) \
                if ((int64_t)ranks[j] < k) \
                    out[ranks[j]] = (int32_t)(first + j); \
        } \
    } \
 \
    static int64_t find_above_##name(const void *row, int64_t from, int64_t length, uint64_t key)  \
    {                                                                                              \
        for (; from + 2 * PACK(type) <= length; from += 2 * PACK(type)) {                          \
            type found = 0;                                                                        \
            for (int64_t j = 0; j < 2 * PACK(type); j++)                                           \
                found |= key_of_##name(row, from + j) > (type)key;                                 \
            if (found)                                                                             \
                break;                                                                             \
        }                                                                                          \
        while (from < length && key_of_##name(row, from) <= key)                                   \
            from++;                                                                                \
        return from;                                                                               \
    }

DEFINE_KEYS(u8, uint8_t, unsigned, 0, 0)
DEFINE_KEYS(u16, uint16_t, unsigned, 0, 0)
DEFINE_KEYS(u32, uint32_t, unsigned, 0, 0)
DEFINE_KEYS(u64, uint64_t, unsigned, 0, 0)
DEFINE_KEYS(i8, uint8_t, signed, 0, 0)
DEFINE_KEYS(i16, uint16_t, signed, 0, 0)
DEFINE_KEYS(i32, uint32_t, signed, 0, 0)
DEFINE_KEYS(i64, uint64_t, signed, 0, 0)
DEFINE_KEYS(f16, uint16_t, float, 1, 0x7c00)
DEFINE_KEYS(bf16, uint16_t, float, 0x80, 0x7f80)
DEFINE_KEYS(f32, uint32_t, float, 1U << 23, 0xffU << 23)
DEFINE_KEYS(f64, uint64_t, float, 1ULL << 52, 0x7ffULL << 52)

#define KEYS(name) .key = key_##name, .find_above = find_above_##name, .rank = rank_##name
#define SCANS(add, mul, type)                                                                      \
    .scan_columns = {scan_columns_##add##_##type, scan_columns_##mul##_##type},                    \
    .scan_rows = {scan_rows_##add##_##type, scan_rows_##mul##_##type}
#define SCATTERS(sum_type, min, max, type)                                                         \
    .scatter = {scatter_add_##sum_type, scatter_mul_##sum_type, scatter_##min##_##type,            \
                scatter_##max##_##type, scatter_sub_##sum_type}

static const cpu_routine_kernels routine_kernels[IR_NONE] = {
    [IR_BOOL] = {KEYS(u8)},
    [IR_I8] = {KEYS(i8), SCANS(add, mul, uint8_t)},
    [IR_U8] = {KEYS(u8), SCANS(add, mul, uint8_t)},
    [IR_I16] = {KEYS(i16), SCANS(add, mul, uint16_t)},
    [IR_U16] = {KEYS(u16), SCANS(add, mul, uint16_t)},
    [IR_F16] = {KEYS(f16), SCANS(f16_add, f16_mul, uint16_t)},
    [IR_BF16] = {KEYS(bf16), SCANS(bf16_add, bf16_mul, uint16_t)},
    [IR_I32] = {KEYS(i32), SCANS(add, mul, uint32_t), SCATTERS(uint32_t, min, max, int32_t)},
    [IR_U32] = {KEYS(u32), SCANS(add, mul, uint32_t), SCATTERS(uint32_t, min, max, uint32_t)},
    [IR_I64] = {KEYS(i64), SCANS(add, mul, uint64_t), SCATTERS(uint64_t, min, max, int64_t)},
    [IR_U64] = {KEYS(u64), SCANS(add, mul, uint64_t), SCATTERS(uint64_t, min, max, uint64_t)},
    [IR_F32] = {KEYS(f32), SCANS(add, mul, float), SCATTERS(float, float_min, float_max, float),
                .scatter_scaled = scatter_scaled_float},
    [IR_F64] = {KEYS(f64), SCANS(add, mul, double), SCATTERS(double, float_min, float_max, double),
                .scatter_scaled = scatter_scaled_double},
};
