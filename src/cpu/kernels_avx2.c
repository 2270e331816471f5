/* The kernels for 16 registers of 32 bytes. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define KERNELS cpu_kernels_avx2
#define VECTOR_BYTES 32
#define F64_LANES(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#define F32_LANES(f, x) F64_LANES(f, x), f(4, x), f(5, x), f(6, x), f(7, x)
#define EACH_TILE(f) f(1, 8) f(2, 6) f(3, 4) f(4, 2) f(5, 1) f(6, 1) f(7, 1) f(8, 1)
#define PANEL_VECTORS 2
#define EACH_PANEL(f) f(2, 6) f(3, 4)
#define MAX_VECTORS 3
#define STRETCH 32

typedef float vec_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));

#define multiply_halves(a, b) ((vec_u64)_mm256_mul_epu32((__m256i)(a), (__m256i)(b)))
#define greater _mm256_max_ps
#define lesser _mm256_min_ps
#define splat_f32 _mm256_set1_ps
#define splat_f64 _mm256_set1_pd
#define multiply_add_f32 _mm256_fmadd_ps
#define multiply_add_f64 _mm256_fmadd_pd

static inline __m256i first_words(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline vec_f32 load_first_f32(const void *from, int lanes)
{
    return _mm256_maskload_ps(from, first_words(lanes));
}

static inline vec_f64 load_first_f64(const void *from, int lanes)
{
    return _mm256_maskload_pd(from, first_words(2 * lanes));
}

/* In pieces, since a masked store takes tens of cycles on AMD's cores. */
static inline void store_first_f32(void *to, vec_f32 v, int lanes)
{
    float *out = to;
    __m128 rest = _mm256_castps256_ps128(v);

    if (lanes & 8)
        _mm256_storeu_ps(out, v);
    if (lanes & 4) {
        _mm_storeu_ps(out, rest);
        rest = _mm256_extractf128_ps(v, 1);
        out += 4;
    }
    if (lanes & 2) {
        memcpy(out, &rest, 2 * sizeof *out);
        rest = _mm_movehl_ps(rest, rest);
        out += 2;
    }
    if (lanes & 1)
        _mm_store_ss(out, rest);
}

static inline void store_first_f64(void *to, vec_f64 v, int lanes)
{
    store_first_f32(to, (vec_f32)v, 2 * lanes);
}

static inline vec_f32 widen_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

static inline vec_f32 widen_bf16(const void *from)
{
    return (vec_f32)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(from)), 16);
}

#include "cpu/kernels.inc"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
