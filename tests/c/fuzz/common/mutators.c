/* A random byte nearly always breaks a length or the syntax. These change one field or one word,
 * and often take what stood at a like place in an earlier input. */
#include "harness.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { KINDS = 1024, PER_KIND = 32, LONGEST_KEPT = 256, MOST_GROWTH = 32, DEEPEST = 12 };

typedef struct {
    mem_arena arena;
    wire_bytes input;
    mem_text output;
    uint64_t random;
} mutation;

static struct piece {
    size_t length;
    char data[LONGEST_KEPT];
} pieces[KINDS][PER_KIND];

/* From 0 to limit - 1. */
static size_t pick(mutation *m, size_t limit)
{
    m->random = m->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(m->random >> 33) % limit;
}

static void remember(mutation *m, uint64_t kind, wire_bytes bytes)
{
    struct piece *piece = &pieces[kind % KINDS][pick(m, PER_KIND)];

    if (bytes.length && bytes.length <= LONGEST_KEPT)
        memcpy(piece->data, bytes.data, piece->length = bytes.length);
}

static wire_bytes recall(mutation *m, uint64_t kind)
{
    const struct piece *piece = &pieces[kind % KINDS][pick(m, PER_KIND)];

    return (wire_bytes){piece->data, piece->length};
}

/* A small number, a neighbour, or one at the edge of a type. */
static int64_t other_number(mutation *m, uint64_t old)
{
    static const int powers[] = {7, 10, 24, 31, 32, 40, 62, 63};
    uint64_t edge = (uint64_t)1 << powers[pick(m, BASE_COUNT(powers))];

    switch (pick(m, 5)) {
    case 0: return (int64_t)(old + pick(m, 5) - 2);
    case 1: return (int64_t)pick(m, 24);
    case 2: return (int64_t)pick(m, 7) - 3;
    case 3: return (int64_t)(edge - pick(m, 2));
    default: return (int64_t)(pick(m, 2) - edge);
    }
}

static wire_bytes other_bytes(mutation *m, wire_bytes old)
{
    uint8_t *data = mem_alloc(&m->arena, old.length + MOST_GROWTH, 1);
    size_t width = pick(m, 2) ? sizeof(int32_t) : sizeof(int64_t);
    int64_t number = other_number(m, 0);

    if (old.length)
        memcpy(data, old.data, old.length);
    if (!old.length || old.length % width || pick(m, 2))
        old.length = LLVMFuzzerMutate(data, old.length, old.length + MOST_GROWTH);
    else /* It may be a tensor of sizes or of axes. */
        memcpy(data + pick(m, old.length / width) * width, &number, width);
    return (wire_bytes){(const char *)data, old.length};
}

static void add(mem_text *out, wire_bytes bytes)
{
    mem_text_add(out, bytes.data, bytes.length);
}

/* Drops a field or a line, repeats it, or brings in another of its kind. */
static void rearrange(mutation *m, mem_text *out, uint64_t kind, wire_bytes old)
{
    size_t way = pick(m, 5);

    if (way >= 3)
        add(out, old);
    if (way)
        add(out, way == 4 ? old : recall(m, kind));
}

typedef struct {
    mem_arena *arena;
    wire_bytes rest;
    VEC(wire_field) fields;
} splitting;

static void split(void *state)
{
    splitting *s = state;

    for (wire_field field; wire_next(&s->rest, &field);)
        VEC_PUSH(s->arena, &s->fields, field);
}

/* A field's kind is the path of numbers that leads to it. */
static uint64_t kind_of(uint64_t outer, const wire_field *field)
{
    return map_hash(&field->number, sizeof field->number, outer);
}

/* There is no schema, so whatever reads as a message is taken for one. */
static wire_bytes other_message(mutation *m, wire_bytes old, uint64_t kind, int depth)
{
    splitting s = {&m->arena, old};
    mem_text out = {&m->arena};
    sw_error error;

    if (!old.length || depth == DEEPEST || !error_catch(split, &s, &error) || !pick(m, 24))
        return other_bytes(m, old);

    /* Of two, the longer: it holds more that can change. */
    const wire_field *chosen = &s.fields.at[pick(m, (size_t)s.fields.count)];
    const wire_field *rival = &s.fields.at[pick(m, (size_t)s.fields.count)];
    chosen = rival->raw.length > chosen->raw.length && pick(m, 2) ? rival : chosen;
    for (const wire_field *f = s.fields.at; f < s.fields.at + s.fields.count; f++) {
        if (f != chosen) {
            remember(m, kind_of(kind, f), f->raw);
            add(&out, f->raw);
        } else if (!pick(m, f->raw.length < MOST_GROWTH ? 3 : 8)) {
            rearrange(m, &out, kind_of(kind, f), f->raw);
        } else if (f->type == WIRE_VARINT) {
            wire_put_varint(&out, f->number, (uint64_t)other_number(m, f->value));
        } else if (f->type == WIRE_BYTES) {
            wire_bytes inner = other_message(m, f->bytes, kind_of(kind, f), depth + 1);
            wire_put_bytes(&out, f->number, inner.data, inner.length);
        } else {
            add(&out, f->raw);
            out.data[out.length - 1 - pick(m, 2)] = (char)other_number(m, 0x7f);
        }
    }
    return (wire_bytes){out.data, out.length};
}

static void change_field(void *state)
{
    mutation *m = state;

    add(&m->output, other_message(m, m->input, 0, 0));
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

static bool is_in_line(char c)
{
    return c != '\n';
}

static bool is_in_item(char c)
{
    return !strchr("\n,[]{}<>()", c);
}

/* The longest run of such characters around a random place. */
static wire_bytes pick_run(mutation *m, bool (*belongs)(char c))
{
    const char *text = m->input.data;
    size_t start = pick(m, m->input.length), end = start;

    while (start && belongs(text[start - 1]))
        start--;
    while (end < m->input.length && belongs(text[end]))
        end++;
    return (wire_bytes){text + start, end - start};
}

/* The two characters before a word tell an op from a dtype, a node or an attribute. */
static uint64_t kind_at(const mutation *m, wire_bytes word)
{
    return word.data - m->input.data < 2 ? 0 : map_hash(word.data - 2, 2, 0);
}

static void change_word(void *state)
{
    enum { LINE = 1, ITEM };
    mutation *m = state;
    size_t way = pick(m, 6);
    wire_bytes old = pick_run(m, way == LINE ? is_in_line : way == ITEM ? is_in_item : is_in_word);
    size_t start = (size_t)(old.data - m->input.data);
    bool is_number =
        old.length && isdigit((unsigned char)old.data[*old.data == '-' && old.length > 1]);

    add(&m->output, (wire_bytes){m->input.data, start});
    if (way == LINE || way == ITEM) {
        old.length += start + old.length < m->input.length; /* With what ends it. */
        remember(m, way, old);
        rearrange(m, &m->output, way, old);
    } else if (is_number && start && old.data[-1] == '%') {
        mem_text_format(&m->output, "%zu", pick(m, 8));
    } else if (is_number && way) {
        mem_text_format(&m->output, "%" PRId64, other_number(m, (uint64_t)(*old.data - '0')));
    } else {
        remember(m, kind_at(m, old), old);
        add(&m->output, way ? recall(m, kind_at(m, old)) : other_bytes(m, old));
    }
    add(&m->output, (wire_bytes){old.data + old.length, m->input.length - start - old.length});
}

static size_t mutate(void (*change)(void *), uint8_t *data, size_t size, size_t capacity,
                     unsigned seed)
{
    mutation m = {.input = {(const char *)data, size}, .output = {&m.arena}, .random = seed};
    sw_error error;

    if (size && pick(&m, 10) && error_catch(change, &m, &error) && m.output.length &&
        m.output.length <= capacity)
        memcpy(data, m.output.data, size = m.output.length);
    else
        size = LLVMFuzzerMutate(data, size, capacity);
    mem_arena_free(&m.arena);
    return size;
}

size_t fuzz_mutate_fields(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate(change_field, data, size, capacity, seed);
}

size_t fuzz_mutate_words(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate(change_word, data, size, capacity, seed);
}
