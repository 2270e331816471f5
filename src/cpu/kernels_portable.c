/* The kernels in the compiler's generic vectors, which any machine can run. */
#include "cpu/kernels.h"

#include <string.h>

#ifdef __aarch64__
#include <arm_neon.h>
#endif

#define KERNELS cpu_kernels_portable
#define VECTOR_BYTES 16
#define F64_LANES(f, x) f(0, x), f(1, x)
#define F32_LANES(f, x) F64_LANES(f, x), f(2, x), f(3, x)
#if CPU_PORTABLE_REGISTERS == 32
#define EACH_TILE(f) f(1, 8) f(2, 8) f(3, 8) f(4, 6)
#define PANEL_VECTORS 4
#define EACH_PANEL(f) f(4, 6)
#define MAX_VECTORS 4
#else
#define EACH_TILE(f) f(1, 8) f(2, 4)
#define PANEL_VECTORS 2
#define EACH_PANEL(f) f(2, 4)
#define MAX_VECTORS 2
#endif
#define STRETCH 64

typedef float vec_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));

#define multiply_halves(a, b) (((a)&UINT32_MAX) * ((b)&UINT32_MAX))

typedef int32_t vec_mask __attribute__((vector_size(VECTOR_BYTES)));

static inline vec_f32 either(vec_mask takes_a, vec_f32 a, vec_f32 b)
{
    return (vec_f32)((takes_a & (vec_mask)a) | (~takes_a & (vec_mask)b));
}

#define greater(a, b) either((a) > (b), a, b)
#define lesser(a, b) either((a) < (b), a, b)

static inline vec_f32 splat_f32(float x)
{
    return (vec_f32){x, x, x, x};
}

static inline vec_f64 splat_f64(double x)
{
    return (vec_f64){x, x};
}

static inline vec_f32 multiply_add_f32(vec_f32 a, vec_f32 b, vec_f32 c)
{
#ifdef __aarch64__
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

static inline vec_f64 multiply_add_f64(vec_f64 a, vec_f64 b, vec_f64 c)
{
#ifdef __aarch64__
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* A weight in a file may lie at any address. */
typedef float loose_f32 __attribute__((aligned(1)));
typedef double loose_f64 __attribute__((aligned(1)));
typedef uint16_t loose_half __attribute__((aligned(1)));

static inline vec_f32 load_first_f32(const void *from, int lanes)
{
    const loose_f32 *x = from;

    return (vec_f32){x[0], lanes > 1 ? x[1] : 0, lanes > 2 ? x[2] : 0, lanes > 3 ? x[3] : 0};
}

static inline vec_f64 load_first_f64(const void *from, int lanes)
{
    const loose_f64 *x = from;

    return (vec_f64){x[0], lanes > 1 ? x[1] : 0};
}

static inline void store_first_f32(void *to, vec_f32 v, int lanes)
{
    for (int i = 0; i < lanes && i < 4; i++)
        ((float *)to)[i] = v[i];
}

static inline void store_first_f64(void *to, vec_f64 v, int lanes)
{
    for (int i = 0; i < lanes && i < 2; i++)
        ((double *)to)[i] = v[i];
}

static inline vec_f32 widen_f16(const void *from)
{
    const loose_half *x = from;

    return (vec_f32){ir_from_f16(x[0]), ir_from_f16(x[1]), ir_from_f16(x[2]), ir_from_f16(x[3])};
}

static inline vec_f32 widen_bf16(const void *from)
{
    typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
    const loose_half *x = from;

    return (vec_f32)((words){x[0], x[1], x[2], x[3]} << 16);
}

#include "cpu/kernels.inc"
