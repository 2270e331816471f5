/* A SavedModel with its checkpoint, or a frozen graph. The input is a message with a field for each
 * file. If the index ends with 0 or 1 it is one block, plain or compressed, and gets a true
 * checksum. Without a main file, every tensor of the checkpoint is read. */
#include "base/crc32c.h"
#include "common/harness.h"
#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/sorted_table.h"

#include <sys/stat.h>

enum { MAIN_FILE = 1, INDEX, SHARD };

fuzz_mutator *const fuzz_mutate = fuzz_mutate_fields;

/* Takes the block with its last byte, and writes its offset and size, in 3 bytes each. */
static void add_block(mem_text *out, const void *block, size_t length, uint8_t *handle)
{
    uint32_t crc = tf_mask_crc(crc32c_extend(0, block, length));

    for (int i = 0; i < 6; i++)
        handle[i] = ((i < 3 ? out->length : length - 1) >> i % 3 * 7 & 0x7f) | (i % 3 < 2) << 7;
    mem_text_add(out, block, length);
    mem_text_add(out, &crc, sizeof crc);
}

static wire_bytes as_index(mem_arena *arena, wire_bytes given)
{
    uint8_t blocks[14] = {0, 0, 6}, footer[40] = {0};
    mem_text out = {arena};

    if (!given.length || (uint8_t)given.data[given.length - 1] > 1)
        return (wire_bytes){given.data, given.length - !!given.length};
    add_block(&out, given.data, given.length, blocks + 3);
    add_block(&out, blocks, sizeof blocks, footer + 2);
    mem_text_add(&out, footer, sizeof footer);
    mem_text_add(&out, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", 8);
    return (wire_bytes){out.data, out.length};
}

static void restore(void *checkpoint, wire_bytes key, wire_bytes value)
{
    if (key.length && key.data[0] && key.data[0] != '_')
        tf_restore(checkpoint, key, (wire_bytes){0});
}

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    wire_bytes main_file = wire_find(bytes, MAIN_FILE).bytes;
    wire_bytes index = as_index(arena, wire_find(bytes, INDEX).bytes);

    mkdir("variables", S_IRWXU);
    fuzz_write_file("saved_model.pb", main_file);
    fuzz_write_file("variables/variables.index", index);
    fuzz_write_file("variables/variables.data-00000-of-00001", wire_find(bytes, SHARD).bytes);
    if (main_file.length) {
        fuzz_compile_model(arena, ".", main_file);
        return;
    }

    import_source source = {ir_context_new(arena, arena), arena};
    import_open(&source, ".");
    tf_read_sorted_table(arena, index, restore, tf_open_checkpoint(&source));
}
