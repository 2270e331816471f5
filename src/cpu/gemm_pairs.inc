/* The cpu_gemm_kernels for bfloat16. A lane holds two steps of depth, and to all but the
 * multiply-add it is a float32. See kernels.inc. */

#define TYPED(name) name##_pairs
#define ELEMENT float
#define ELEMENT_BYTES 4
#define vec_pairs vec_f32
#define splat_pairs splat_f32
#define load_first_pairs load_first_f32
#define store_first_pairs store_first_f32
#include "cpu/gemm_tiles.inc"

INLINE void pair_steps(char *out, cpu_block b, const bool half)
{
    for (int64_t k = 0; k < b.depth; k += 2) {
        const char *even = b.at + k * b.step;
        for (int64_t left = b.count; left > 0; left -= LANES, out += VECTOR_BYTES) {
            VECTOR odd = {0};
            if (k + 1 < b.depth)
                odd = fetch_f32(even + b.step, half, IR_BF16, left);
            store_f32(out, round_to_pairs(fetch_f32(even, half, IR_BF16, left), odd));
            even += half ? VECTOR_BYTES / 2 : VECTOR_BYTES;
        }
    }
}

static void pair(void *to, const cpu_block *from)
{
    if (from->dtype == IR_BF16)
        pair_steps(to, *from, true);
    else
        pair_steps(to, *from, false);
}

static const cpu_gemm_kernels gemm_kernels_pairs = {TILE_FIELDS, .span = 2, .pack = pack_f32,
                                                    .pair = pair};

#undef TYPED
#undef ELEMENT
#undef ELEMENT_BYTES
