/* For libFuzzer: loads a frozen graph, or a SavedModel with its checkpoint. scripts/fuzz-tensorflow
 * builds it, makes its seeds and runs it. It writes the model into the folder that it runs in.
 *
 * The bytes are the main file, the index and the shard, with "<next>" between them. If the index
 * ends with 0 or 1 it is one block, plain or compressed, and gets a true checksum. Without a main
 * file, every tensor of the checkpoint is read. */
#include "base/crc32c.h"
#include "import/tensorflow/checkpoint.h"
#include "import/tensorflow/sorted_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    mem_arena lasting, temporary;
    wire_bytes rest;
    tf_checkpoint *checkpoint;
} attempt;

static wire_bytes next_part(wire_bytes *rest)
{
    static const char mark[] = "<next>";
    const char *end = memmem(rest->data, rest->length, mark, strlen(mark));
    wire_bytes part = wire_take(rest, end ? (size_t)(end - rest->data) : rest->length);

    wire_take(rest, end ? strlen(mark) : 0);
    return part;
}

static wire_bytes write_file(const char *path, wire_bytes bytes)
{
    FILE *file = fopen(path, "wb");

    if (!file || fwrite(bytes.data, 1, bytes.length, file) != bytes.length || fclose(file))
        abort();
    return bytes;
}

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

static void restore(void *state, wire_bytes key, wire_bytes value)
{
    const attempt *a = state;

    if (key.length && key.data[0] && key.data[0] != '_')
        tf_restore(a->checkpoint, key, (wire_bytes){0});
}

static void load(void *state)
{
    attempt *a = state;
    import_source source = {ir_context_new(&a->lasting, &a->lasting), &a->temporary};

    mkdir("variables", S_IRWXU);
    write_file("saved_model.pb", next_part(&a->rest));

    wire_bytes index = as_index(&a->temporary, next_part(&a->rest));
    write_file("variables/variables.index", index);
    write_file("variables/variables.data-00000-of-00001", a->rest);
    import_open(&source, ".");
    if (source.bytes.length) {
        import_read(&source, &(import_model){0});
        return;
    }
    a->checkpoint = tf_open_checkpoint(&source);
    tf_read_sorted_table(&a->temporary, index, restore, a);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    attempt a = {.rest = {(const char *)data, size}};
    sw_error error;

    if (!error_catch(load, &a, &error) && error.status == SW_INTERNAL) {
        fputs(error.message, stderr);
        abort();
    }
    mem_arena_free(&a.temporary);
    mem_arena_free(&a.lasting);
    return 0;
}
