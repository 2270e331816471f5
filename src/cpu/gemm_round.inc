/* Rounds packed float32 panels to the values of a narrow type, as a cast does. See kernels.inc. */

typedef uint32_t vec_u32 __attribute__((vector_size(VECTOR_BYTES)));

INLINE vec_u32 pick_lanes(vec_u32 mask, vec_u32 yes, vec_u32 no)
{
    return (mask & yes) | (~mask & no);
}

/* Adding 2^13 times the size's power of two pushes out the bits that float16 lacks. Below its least
 * normal value, its steps no longer shrink. */
INLINE vec_u32 round_size_to_f16(vec_u32 size)
{
    const vec_u32 infinity = (vec_u32)splat_f32(__builtin_inff());
    const vec_f32 least = splat_f32(0x1p-14F), x = (vec_f32)size;
    vec_u32 power = pick_lanes((vec_u32)(x < least), (vec_u32)least, size & infinity);
    vec_f32 shift = (vec_f32)power * splat_f32(0x1p13F);

    return pick_lanes((vec_u32)(x >= splat_f32(65520)), infinity, (vec_u32)(x + shift - shift));
}

INLINE vec_u32 round_size_to_bf16(vec_u32 size)
{
    vec_u32 is_nan = (vec_u32)(size > 0x7f800000);

    return pick_lanes(is_nan, size | 0x400000, size + 0x7fff + (size >> 16 & 1)) & 0xffff0000;
}

static void round_panels(void *panels, int64_t count, ir_dtype dtype)
{
    for (float *at = panels; at < (float *)panels + count; at += VECTOR_BYTES / 4) {
        vec_u32 bits;
        memcpy(&bits, at, sizeof bits);
        vec_u32 size = bits & 0x7fffffff, sign = bits ^ size;
        bits = sign | (dtype == IR_F16 ? round_size_to_f16(size) : round_size_to_bf16(size));
        memcpy(at, &bits, sizeof bits);
    }
}
