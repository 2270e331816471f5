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

static void pair(void *to, const cpu_block *from)
{
    const cpu_block b = *from;
    char *out = to;

    for (int64_t k = 0; k < b.depth; k += 2) {
        const char *even = b.at + k * b.step;
        bool is_whole = k + 1 < b.depth;
        for (int64_t at = 0; at < b.count * ELEMENT_BYTES; at += VECTOR_BYTES, out += VECTOR_BYTES) {
            VECTOR odd = is_whole ? load_f32(even + b.step + at) : (VECTOR){0};
            store_f32(out, round_to_pairs(load_f32(even + at), odd));
        }
    }
}

static const cpu_gemm_kernels gemm_kernels_pairs = {TILE_FIELDS, .span = 2, .pack = pack_f32,
                                                    .pair = pair};

#undef TYPED
#undef ELEMENT
#undef ELEMENT_BYTES
