/* Philox 4x32 with ten rounds, a block in each 64-bit lane. See kernels.inc. */

typedef uint64_t vec_u64 __attribute__((vector_size(VECTOR_BYTES)));

enum { PHILOX_LANES = VECTOR_BYTES / 8, PHILOX_ROUNDS = 10 };

#define LANE_NUMBER(lane, unused) (lane)
#define ZIPPED(lane, first) ((first) + (lane) / 2 + (lane) % 2 * PHILOX_LANES)

/* Each word is the low half of a lane; what the upper halves hold does not matter. */
INLINE void philox_blocks(vec_u64 low, vec_u64 high, uint64_t key, vec_u64 out[2])
{
    const vec_u64 zero = {0};
    vec_u64 w0 = low, w1 = low >> 32, w2 = high, w3 = high >> 32;

    UNROLLED
    for (uint64_t round = 0; round < PHILOX_ROUNDS; round++) {
        vec_u64 first = multiply_halves(w0, zero + 0xd2511f53);
        vec_u64 second = multiply_halves(w2, zero + 0xcd9e8d57);
        w0 = (second >> 32) ^ (w1 ^ (key + round * 0x9e3779b9));
        w2 = (first >> 32) ^ (w3 ^ ((key >> 32) + round * 0xbb67ae85));
        w1 = second;
        w3 = first;
    }
    low = (w0 & UINT32_MAX) | w1 << 32;
    high = (w2 & UINT32_MAX) | w3 << 32;
    out[0] = SHUFFLE(low, high, F64_LANES(ZIPPED, 0));
    out[1] = SHUFFLE(low, high, F64_LANES(ZIPPED, PHILOX_LANES / 2));
}

static void philox(char *out, int64_t bytes, uint64_t key, const uint64_t counter[2], int64_t skip)
{
    const vec_u64 zero = {0}, start = zero + counter[0], upper = zero + counter[1];
    vec_u64 low = start + (uint64_t)skip + (vec_u64){F64_LANES(LANE_NUMBER, 0)}, blocks[2];

    for (; bytes > 0; bytes -= (int64_t)sizeof blocks, low += (uint64_t)PHILOX_LANES) {
        philox_blocks(low, upper - (vec_u64)(low < start), key, blocks); /* True is -1. */
        if (bytes < (int64_t)sizeof blocks) {
            vec_u64 last[2] = {blocks[0], blocks[1]};
            memcpy(out, last, (size_t)bytes);
            return;
        }
        memcpy(out, &blocks[0], VECTOR_BYTES);
        memcpy(out + VECTOR_BYTES, &blocks[1], VECTOR_BYTES);
        out += sizeof blocks;
    }
}
