/* The CRC with Castagnoli's polynomial. Any thread may call. */
#ifndef BASE_CRC32C_H
#define BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* `crc` is that of the bytes before these, or 0. */
uint32_t crc32c_extend(uint32_t crc, const void *data, size_t length);

/* The same, without the CPU's instruction for it. */
uint32_t crc32c_extend_portably(uint32_t crc, const void *data, size_t length);

#endif
