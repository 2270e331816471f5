/* The file format of a checkpoint's index: keys and values in blocks, as LevelDB's tables have
 * them. Bad input raises SW_INVALID_ARGUMENT, with a message that does not name the file. */
#ifndef IMPORT_TENSORFLOW_SORTED_TABLE_H
#define IMPORT_TENSORFLOW_SORTED_TABLE_H

#include "import/wire.h"

/* The key lasts for the call. The value lies in the file or in the arena. */
typedef void tf_entry_visitor(void *state, wire_bytes key, wire_bytes value);

/* Visits every entry, once the checksum of its block is verified. */
void tf_read_sorted_table(mem_arena *arena, wire_bytes file, tf_entry_visitor *visit, void *state);

/* Expands Snappy's raw format into the arena. */
wire_bytes tf_expand_snappy(mem_arena *arena, wire_bytes packed);

/* A CRC-32C as TensorFlow stores it. */
static inline uint32_t tf_mask_crc(uint32_t crc)
{
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

#endif
