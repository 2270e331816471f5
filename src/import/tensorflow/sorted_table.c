#include "import/tensorflow/sorted_table.h"

#include "base/crc32c.h"

#include <string.h>

enum { FOOTER = 48, TRAILER = 5, LONGEST_KEY = 4096 };
enum { PLAIN, SNAPPY };

static _Noreturn void corrupt(const char *cause)
{
    error_raise(SW_INVALID_ARGUMENT, "%s", cause);
}

static uint64_t take_fixed(wire_bytes *rest, size_t size)
{
    wire_bytes bytes = wire_take(rest, size);
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)(uint8_t)bytes.data[i] << 8 * i;
    return value;
}

wire_bytes tf_expand_snappy(mem_arena *arena, wire_bytes packed)
{
    enum { LITERAL, NEAR_COPY, LONGEST_SHORT_LITERAL = 60, MOST_GAIN = 22 }; /* 64 bytes from 3. */
    uint64_t size = wire_take_varint(&packed), done = 0;

    if (size / MOST_GAIN > packed.length)
        corrupt("a compressed block claims an impossible size");

    char *out = mem_alloc(arena, size, 1);
    while (packed.length) {
        uint64_t tag = take_fixed(&packed, 1), kind = tag & 3, length = (tag >> 2) + 1, back = 0;
        if (kind == LITERAL && length > LONGEST_SHORT_LITERAL) {
            length = take_fixed(&packed, length - LONGEST_SHORT_LITERAL) + 1;
        } else if (kind == NEAR_COPY) {
            length = (tag >> 2 & 7) + 4;
            back = tag >> 5 << 8 | take_fixed(&packed, 1);
        } else if (kind != LITERAL) {
            back = take_fixed(&packed, 2 * (kind - 1));
        }
        if (length > size - done || (kind != LITERAL && (!back || back > done)))
            corrupt("a compressed block reaches outside itself");
        if (kind == LITERAL)
            memcpy(out + done, wire_take(&packed, length).data, length);
        for (uint64_t i = done; kind != LITERAL && i < done + length; i++)
            out[i] = out[i - back];
        done += length;
    }
    if (done != size)
        corrupt("a compressed block ends early");
    return (wire_bytes){out, size};
}

typedef struct {
    mem_arena *arena;
    wire_bytes blocks;
    uint64_t end; /* Of the last block that was read. None is read twice. */
    tf_entry_visitor *visit;
    void *state;
} reader;

/* `handle` is the block's offset and size. */
static wire_bytes read_block(reader *r, wire_bytes handle)
{
    uint64_t offset = wire_take_varint(&handle), size = wire_take_varint(&handle);

    if (offset < r->end || offset > r->blocks.length || size > r->blocks.length - offset ||
        r->blocks.length - offset - size < TRAILER)
        corrupt("a block lies outside its place");
    r->end = offset + size + TRAILER;

    wire_bytes block = {r->blocks.data + offset, size}, trailer = {block.data + size, TRAILER};
    uint64_t compression = take_fixed(&trailer, 1);
    if (take_fixed(&trailer, 4) != tf_mask_crc(crc32c_extend(0, block.data, size + 1)))
        corrupt("the checksum of a block is wrong");
    if (compression > SNAPPY)
        corrupt("a block is compressed in an unknown way");
    return compression == SNAPPY ? tf_expand_snappy(r->arena, block) : block;
}

/* Each key starts with a part of the one before. After the entries come offsets, for searching. */
static void visit_block(wire_bytes block, tf_entry_visitor *visit, void *state)
{
    char key[LONGEST_KEY];
    uint64_t length = 0;

    if (block.length < 4)
        corrupt("a block is too short");

    uint64_t offsets = take_fixed(&(wire_bytes){block.data + block.length - 4, 4}, 4);
    if (offsets >= block.length / 4)
        corrupt("a block is too short");
    block.length -= 4 * (offsets + 1);
    while (block.length) {
        uint64_t shared = wire_take_varint(&block), own = wire_take_varint(&block);
        uint64_t size = wire_take_varint(&block);
        if (shared > length || own > LONGEST_KEY - shared)
            corrupt("a key is too long");
        memcpy(key + shared, wire_take(&block, own).data, own);
        length = shared + own;
        visit(state, (wire_bytes){key, length}, wire_take(&block, size));
    }
}

static void visit_data_block(void *state, wire_bytes last_key, wire_bytes handle)
{
    reader *r = state;

    visit_block(read_block(r, handle), r->visit, r->state);
}

void tf_read_sorted_table(mem_arena *arena, wire_bytes file, tf_entry_visitor *visit, void *state)
{
    static const char magic[] = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

    if (file.length < FOOTER || memcmp(file.data + file.length - 8, magic, 8) != 0)
        corrupt("it does not end as an index does");

    reader r = {arena, {file.data, file.length - FOOTER}, 0, visit, state};
    wire_bytes footer = {file.data + r.blocks.length, FOOTER};
    wire_take_varint(&footer); /* The handle of a block that TensorFlow leaves empty. */
    wire_take_varint(&footer);

    wire_bytes index = read_block(&r, footer);
    r.end = 0;
    visit_block(index, visit_data_block, &r);
}
