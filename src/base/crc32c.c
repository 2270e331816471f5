#include "base/crc32c.h"

#include <pthread.h>
#include <string.h>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

/* Row k has the CRC of each byte when k zeros follow it. */
static uint32_t table[8][256];

static void fill_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
            table[bit / 8][byte] = crc;
        }
    }
}

uint32_t crc32c_extend_portably(uint32_t crc, const void *data, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uint8_t *at = data;

    pthread_once(&once, fill_table);
    for (crc = ~crc; length >= 8; length -= 8) {
        uint32_t old = crc;
        crc = 0;
        for (int k = 7; k >= 0; k--, old >>= 8)
            crc ^= table[k][(uint8_t)(*at++ ^ old)];
    }
    for (; length; length--)
        crc = crc >> 8 ^ table[0][(uint8_t)(*at++ ^ crc)];
    return ~crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t extend_by_words(uint32_t crc, const char *data,
                                                                  size_t length)
{
    uint64_t state = ~crc, word;

    for (; length >= sizeof word; data += sizeof word, length -= sizeof word) {
        memcpy(&word, data, sizeof word);
        state = _mm_crc32_u64(state, word);
    }
    return crc32c_extend_portably(~(uint32_t)state, data, length);
}
#endif

uint32_t crc32c_extend(uint32_t crc, const void *data, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return extend_by_words(crc, data, length);
#endif
    return crc32c_extend_portably(crc, data, length);
}
