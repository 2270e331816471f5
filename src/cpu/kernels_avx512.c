/* The kernels for 32 registers of 64 bytes. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512bw,avx512vl,fma,f16c")
#endif

#define KERNELS cpu_kernels_avx512
#define VECTOR_BYTES 64
#define F64_LANES(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#define F32_LANES(f, x)                                                                            \
    F64_LANES(f, x), f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#define EACH_TILE(f) f(1, 8) f(2, 8) f(3, 8) f(4, 6) f(5, 5)
#define PANEL_VECTORS 4
#define EACH_PANEL(f) f(4, 6)
#define MAX_VECTORS 5
#define STRETCH 16

typedef float vec_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));

#define FIRST(lanes) ((1U << (lanes)) - 1)

#define multiply_halves(a, b) ((vec_u64)_mm512_mul_epu32((__m512i)(a), (__m512i)(b)))
#define greater _mm512_max_ps
#define lesser _mm512_min_ps
#define splat_f32 _mm512_set1_ps
#define splat_f64 _mm512_set1_pd
#define multiply_add_f32 _mm512_fmadd_ps
#define multiply_add_f64 _mm512_fmadd_pd
#define load_first_f32(from, lanes) ((vec_f32)_mm512_maskz_loadu_ps(FIRST(lanes), from))
#define load_first_f64(from, lanes) ((vec_f64)_mm512_maskz_loadu_pd(FIRST(lanes), from))
#define store_first_f32(to, v, lanes) _mm512_mask_storeu_ps(to, FIRST(lanes), v)
#define store_first_f64(to, v, lanes) _mm512_mask_storeu_pd(to, FIRST(lanes), v)

static inline vec_f32 widen_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

static inline vec_f32 widen_bf16(const void *from)
{
    return (vec_f32)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)), 16);
}

/* These two need AVX512_BF16. As assembly, they leave the compiler no room to use it elsewhere. */
#define MULTIPLIES_PAIRS

static inline vec_f32 multiply_add_pairs(vec_f32 x, vec_f32 y, vec_f32 sum)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(y), "v"(x));
    return sum;
}

/* The conversion takes subnormals for zero, though the largest round to a normal number. */
static inline __m512i lift_subnormals(vec_f32 x)
{
    __mmask16 is_subnormal = _mm512_testn_epi32_mask((__m512i)x, _mm512_set1_epi32(0x7f800000));

    return _mm512_mask_add_epi32((__m512i)x, is_subnormal, (__m512i)x, _mm512_set1_epi32(0x8000));
}

static inline vec_f32 round_to_pairs(vec_f32 low, vec_f32 high)
{
#define ZIP_HALVES(lane, lanes) (lane), (lane) + (lanes)
    typedef int16_t vec_i16 __attribute__((vector_size(VECTOR_BYTES)));
    __m512i halves;

    __asm__("vcvtne2ps2bf16 %2, %1, %0"
            : "=v"(halves)
            : "v"(lift_subnormals(high)), "v"(lift_subnormals(low)));
    return (vec_f32)_mm512_permutexvar_epi16((__m512i)(vec_i16){F32_LANES(ZIP_HALVES, 16)}, halves);
}

#include "cpu/kernels.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
