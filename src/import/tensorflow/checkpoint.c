#include "import/tensorflow/checkpoint.h"

#include "base/crc32c.h"
#include "import/foreign.h"
#include "import/tensorflow/graphdef.h"
#include "import/tensorflow/sorted_table.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "variables/variables"

enum { HEADER_SHARDS = 1, HEADER_BIG_ENDIAN, HEADER_VERSION, VERSION_LEAST_READER = 2 };
enum {
    ENTRY_DTYPE = 1,
    ENTRY_SHAPE,
    ENTRY_SHARD,
    ENTRY_OFFSET,
    ENTRY_SIZE,
    ENTRY_CRC,
    ENTRY_SLICE
};
enum { SLICE_EXTENT = 1, EXTENT_START = 1, EXTENT_LENGTH };
enum { MOST_SHARDS = 99999, CHUNK = 4 << 20, WHOLE = -1, KEY_BYTES_PER_BYTE = 64 };

struct tf_checkpoint {
    const import_source *source;
    mem_arena *arena;
    wire_bytes index;
    map by_key, shards;
    VEC(wire_bytes) entries;
    uint64_t shard_count, key_bytes;
    uint64_t unread; /* The bytes that may still be gone through: a few times the shards'. */
};

/* A block of elements within a tensor. */
typedef struct {
    int64_t start[IR_MAX_RANK], length[IR_MAX_RANK];
} box;

static _Noreturn BASE_PRINTF(3) void refuse(const tf_checkpoint *c, const char *file,
                                            const char *format, ...)
{
    const char *folder = c->source->folder;
    char cause[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_raise(SW_INVALID_ARGUMENT, "%s/%s: %s", folder, file, cause);
}

#define REFUSE_INDEX(c, ...) refuse(c, PREFIX ".index", __VA_ARGS__)

static void refuse_stand_in(const tf_checkpoint *c, const char *file, wire_bytes bytes)
{
    const char *foreign = import_describe_stand_in(bytes);

    if (foreign)
        refuse(c, file, "%s", foreign);
}

/* Its name is made of two numbers, so no text of the index gets into a path. */
static const char *shard_name(const tf_checkpoint *c, wire_bytes entry)
{
    return mem_format(c->arena, PREFIX ".data-%05" PRIu64 "-of-%05" PRIu64,
                      wire_find(entry, ENTRY_SHARD).value, c->shard_count);
}

static wire_bytes bytes_of(tf_checkpoint *c, wire_bytes entry)
{
    enum { MOST_READINGS = 64 };
    uint64_t id = wire_find(entry, ENTRY_SHARD).value, size = wire_find(entry, ENTRY_SIZE).value;
    uint64_t offset = wire_find(entry, ENTRY_OFFSET).value;
    const wire_bytes *shard = map_get(&c->shards, &id, sizeof id);

    if (!size)
        return (wire_bytes){"", 0};
    if (id >= c->shard_count)
        REFUSE_INDEX(c, "it is corrupt: it names shard %" PRIu64 " of %" PRIu64, id,
                     c->shard_count);
    if (!shard) {
        wire_bytes mapped = import_map(c->source, shard_name(c, entry));
        void *kept = mem_copy(c->arena, &mapped, sizeof mapped);
        shard = *map_slot(&c->shards, &id, sizeof id) = kept;
        c->unread += MOST_READINGS * mapped.length;
    }
    if (offset > shard->length || size > shard->length - offset) {
        refuse_stand_in(c, shard_name(c, entry), *shard);
        refuse(c, shard_name(c, entry),
               "it is cut off: it has %zu bytes, but a tensor of %" PRIu64 " starts at %" PRIu64,
               shard->length, size, offset);
    }
    return (wire_bytes){shard->data + offset, size};
}

static void add_entry(void *state, wire_bytes key, wire_bytes value)
{
    tf_checkpoint *c = state;

    c->key_bytes += key.length + sizeof value;
    if (c->key_bytes / KEY_BYTES_PER_BYTE > c->index.length)
        error_raise(SW_INVALID_ARGUMENT, "its keys are too long for its size");
    wire_find(value, ENTRY_DTYPE);
    if (!key.length) {
        c->shard_count = wire_find(value, HEADER_SHARDS).value;
        if (wire_find(value, HEADER_BIG_ENDIAN).value)
            error_raise(SW_UNSUPPORTED, "it was saved on a big-endian machine");
        if (wire_find(wire_find(value, HEADER_VERSION).bytes, VERSION_LEAST_READER).value > 1)
            error_raise(SW_UNSUPPORTED, "its format is of a later version");
        return;
    }

    void *kept = mem_copy(c->arena, &value, sizeof value);
    *map_slot(&c->by_key, key.data, key.length) = kept;
    VEC_PUSH(c->arena, &c->entries, value);
}

static void read_index(void *state)
{
    tf_checkpoint *c = state;

    tf_read_sorted_table(c->arena, c->index, add_entry, c);
    if (c->shard_count < 1 || c->shard_count > MOST_SHARDS)
        error_raise(SW_INVALID_ARGUMENT, "it has no header with a number of shards");
}

tf_checkpoint *tf_open_checkpoint(const import_source *source)
{
    mem_arena *arena = source->temporary;
    tf_checkpoint *c = MEM_NEW(arena, tf_checkpoint, 1);
    sw_error error;

    *c = (tf_checkpoint){source, arena, import_map(source, PREFIX ".index"), {arena}, {arena}};
    if (!error_catch(read_index, c, &error)) {
        refuse_stand_in(c, PREFIX ".index", c->index);
        if (error.status != SW_INVALID_ARGUMENT)
            error_raise(error.status, "%s/" PREFIX ".index: %s", source->folder, error.message);
        REFUSE_INDEX(c, "it is cut off or corrupt (%.300s)", error.message);
    }
    for (int i = 0; i < c->entries.count; i++)
        bytes_of(c, c->entries.at[i]);
    return c;
}

/* One tensor. */

typedef struct {
    tf_checkpoint *c;
    wire_bytes key;
    const char *name;
    ir_tensor whole; /* Without data. */
} job;

static wire_bytes entry_of(const job *j, wire_bytes key)
{
    const wire_bytes *entry = key.length ? map_get(&j->c->by_key, key.data, key.length) : NULL;

    if (!entry)
        REFUSE_INDEX(j->c, "it lacks %s'%s', so it may be of another model",
                     key.data == j->key.data ? "" : "a part of ", j->name);
    return *entry;
}

/* Raises if the number of bytes is out of range. */
static uint64_t size_of(const job *j, const box *b)
{
    int64_t size = ir_dtype_size(j->whole.dtype);

    for (int d = 0; d < j->whole.rank; d++)
        if (b->start[d] < 0 || b->length[d] < 0 || b->start[d] > j->whole.dim[d] ||
            b->length[d] > j->whole.dim[d] - b->start[d] ||
            __builtin_mul_overflow(size, b->length[d], &size))
            REFUSE_INDEX(j->c, "it is corrupt: '%s' or a part of it has an impossible shape",
                         j->name);
    return (uint64_t)size;
}

/* The pages are given back as it goes, so that checking a large model takes little memory. */
static wire_bytes verified(const job *j, wire_bytes entry, const box *b)
{
    wire_bytes bytes = bytes_of(j->c, entry);
    uint32_t crc = 0;

    if (bytes.length != size_of(j, b))
        REFUSE_INDEX(j->c, "it is corrupt: the %zu bytes of '%s' do not fit its shape",
                     bytes.length, j->name);
    if (bytes.length > j->c->unread)
        REFUSE_INDEX(j->c, "too many variables have the same bytes as '%s'", j->name);
    j->c->unread -= bytes.length;
    for (wire_bytes rest = bytes; rest.length;) {
        wire_bytes chunk = wire_take(&rest, rest.length < CHUNK ? rest.length : CHUNK);
        crc = crc32c_extend(crc, chunk.data, chunk.length);
        import_done_with(chunk);
    }
    if (bytes.length && tf_mask_crc(crc) != wire_find(entry, ENTRY_CRC).value)
        refuse(j->c, shard_name(j->c, entry), "it is corrupt: the checksum of '%s' is wrong",
               j->name);
    return bytes;
}

/* Parts. */

static box all_of(const ir_tensor *tensor)
{
    box b = {0};

    memcpy(b.length, tensor->dim, sizeof b.length);
    return b;
}

/* The whole's dimensions, and then for each axis "-" or "start,length", with colons between. */
static box parse_slice(const job *j, wire_bytes slice)
{
    char *at = mem_string(j->c->arena, slice.data, slice.length);
    box b = all_of(&j->whole);
    bool fits = true;

    if (!slice.length)
        return b;
    for (int d = 0; d < j->whole.rank; d++)
        fits &= strtoll(at, &at, 10) == j->whole.dim[d];
    at += strspn(at, " ");
    for (int d = 0; d < j->whole.rank; d++) {
        if (*at == '-') {
            at++;
        } else {
            b.start[d] = strtoll(at, &at, 10);
            fits &= *at == ',';
            b.length[d] = strtoll(at + (*at == ','), &at, 10);
        }
        at += *at == ':';
    }
    if (!fits || *at)
        REFUSE_INDEX(j->c, "its '%s' does not have the shape that the graph expects", j->name);
    return b;
}

/* So that keys sort as their numbers do, a number of n bytes starts with n bits that differ from
 * its sign. */
static void put_ordered(mem_text *key, int64_t value)
{
    uint64_t magnitude = value < 0 ? ~(uint64_t)value : (uint64_t)value;
    int count = 1;

    while (count < 10 && magnitude >> (7 * count - 1))
        count++;
    for (int i = 0; i < count; i++) {
        int shift = 8 * (count - 1 - i), ones = count - 8 * i;
        uint8_t byte = shift < 64 ? (uint8_t)(magnitude >> shift) : 0;
        byte = (uint8_t)(value < 0 ? ~byte : byte);
        byte ^= ones >= 8 ? 0xff : ones > 0 ? (uint8_t)(0xff00 >> ones) : 0;
        mem_text_add(key, &byte, 1);
    }
}

/* Reads a TensorSliceProto, and returns the entry that has its elements. */
static wire_bytes find_part(const job *j, wire_bytes slice, box *b)
{
    mem_text key = {j->c->arena};
    uint8_t rank[] = {j->whole.rank > 0, (uint8_t)j->whole.rank};
    int d = 0;

    mem_text_add(&key, "", 1);
    for (size_t i = 0; i < j->key.length; i++) {
        char pair[] = {j->key.data[i], (char)~j->key.data[i]};
        mem_text_add(&key, pair, !pair[0] || !pair[1] ? 2 : 1);
    }
    mem_text_add(&key, "\0\1", 2);
    mem_text_add(&key, rank, 1 + (size_t)rank[0]);
    *b = all_of(&j->whole);
    for (wire_field field; d < j->whole.rank && wire_next(&slice, &field);) {
        if (field.number != SLICE_EXTENT)
            continue;

        wire_field length = wire_find(field.bytes, EXTENT_LENGTH);
        b->start[d] = (int64_t)wire_find(field.bytes, EXTENT_START).value;
        put_ordered(&key, b->start[d]);
        put_ordered(&key, length.number ? (int64_t)length.value : WHOLE);
        if (length.number && (int64_t)length.value != WHOLE)
            b->length[d] = (int64_t)length.value;
        d++;
    }
    size_of(j, b);
    return entry_of(j, (wire_bytes){key.data, key.length});
}

static box overlap(int rank, const box *a, const box *b)
{
    box both = {0};

    for (int d = 0; d < rank; d++) {
        int64_t first = a->start[d] + a->length[d], second = b->start[d] + b->length[d];
        int64_t end = first < second ? first : second;
        both.start[d] = a->start[d] > b->start[d] ? a->start[d] : b->start[d];
        both.length[d] = end > both.start[d] ? end - both.start[d] : 0;
    }
    return both;
}

typedef struct {
    wire_bytes entry;
    box place, wanted;
} part;

/* Copies the wanted elements, from this axis on. The offsets count blocks of that axis. */
static void copy_part(const job *j, const part *p, int axis, const char *from, int64_t source,
                      const box *target, char *to, int64_t offset)
{
    size_t size = (size_t)ir_dtype_size(j->whole.dtype);

    if (axis == j->whole.rank) {
        memcpy(to, from, size);
        return;
    }
    source = source * p->place.length[axis] + p->wanted.start[axis] - p->place.start[axis];
    offset = offset * target->length[axis] + p->wanted.start[axis] - target->start[axis];
    if (axis == j->whole.rank - 1)
        memcpy(to + (size_t)offset * size, from + (size_t)source * size,
               (size_t)p->wanted.length[axis] * size);
    for (int64_t i = 0; axis < j->whole.rank - 1 && i < p->wanted.length[axis]; i++)
        copy_part(j, p, axis + 1, from, source + i, target, to, offset + i);
}

typedef VEC(part) parts;

/* Those that have some of the wanted elements. All their bytes are known to be in the files. */
static parts find_parts(const job *j, wire_bytes entry, const box *wanted)
{
    parts found = {0};
    uint64_t covered = 0, stored = 0;
    bool is_sliced = wire_find(entry, ENTRY_SLICE).number;
    wire_bytes rest = entry;

    for (wire_field field; wire_next(&rest, &field);) {
        part p = {entry, all_of(&j->whole)};
        if (is_sliced && field.number != ENTRY_SLICE)
            continue;
        if (is_sliced)
            p.entry = find_part(j, field.bytes, &p.place);
        else
            rest.length = 0;
        p.wanted = overlap(j->whole.rank, &p.place, wanted);
        if (!size_of(j, &p.wanted))
            continue;
        stored += size_of(j, &p.place);
        if (bytes_of(j->c, p.entry).length != size_of(j, &p.place) || stored > j->c->unread)
            REFUSE_INDEX(j->c, "it is corrupt: the bytes of '%s' do not fit its shape", j->name);
        covered += size_of(j, &p.wanted);
        VEC_PUSH(j->c->arena, &found, p);
    }
    if (covered != size_of(j, wanted))
        REFUSE_INDEX(j->c, "it is corrupt: the parts of '%s' do not make it up", j->name);
    return found;
}

ir_tensor tf_restore(tf_checkpoint *c, wire_bytes key, wire_bytes slice)
{
    job j = {c, key, mem_string(c->arena, key.data, key.length < 200 ? key.length : 200)};
    wire_bytes entry = entry_of(&j, key), bytes;

    j.whole.dtype = tf_to_dtype((int64_t)wire_find(entry, ENTRY_DTYPE).value);
    j.whole.rank = tf_read_shape(wire_find(entry, ENTRY_SHAPE).bytes, j.whole.dim);
    if (j.whole.dtype == IR_NONE || j.whole.rank < 0 || j.whole.rank > IR_MAX_RANK)
        REFUSE_INDEX(c, "the engine lacks the type or the rank of '%s'", j.name);

    box wanted = parse_slice(&j, slice);
    size_t size = size_of(&j, &wanted);
    parts found = find_parts(&j, entry, &wanted);
    if (found.count == 1 && size_of(&j, &found.at->place) == size) {
        bytes = verified(&j, found.at->entry, &wanted);
    } else {
        char *joined = mem_alloc(c->source->context->lasting, size, 1);
        for (const part *p = found.at; p && p < found.at + found.count; p++) {
            wire_bytes stored = verified(&j, p->entry, &p->place);
            copy_part(&j, p, 0, stored.data, 0, &wanted, joined, 0);
            import_done_with(stored);
        }
        bytes = (wire_bytes){joined, size};
    }
    memcpy(j.whole.dim, wanted.length, sizeof j.whole.dim);
    return import_weight(c->source, j.name, &j.whole, bytes);
}
