/* The wire format. What is read must read the same once it is written again. Each field is also
 * tried as a message, as a packed list, and as TensorFlow's node, tensor and list of strings. */
#include "common/harness.h"
#include "import/tensorflow/graphdef.h"

enum { DEEPEST = 8, LARGEST_TENSOR = 1 << 12 };

fuzz_mutator *const fuzz_mutate = fuzz_mutate_fields;

typedef struct {
    mem_arena *arena;
    wire_field field;
    int depth;
} site;

static bool same_field(const wire_field *a, const wire_field *b)
{
    return a->number == b->number && a->type == b->type && a->value == b->value &&
           fuzz_same(a->bytes, b->bytes);
}

static void write_again(mem_arena *arena, const wire_field *field)
{
    mem_text out = {arena};

    if (field->type == WIRE_VARINT)
        wire_put_varint(&out, field->number, field->value);
    else if (field->type == WIRE_BYTES)
        wire_put_bytes(&out, field->number, field->bytes.data, field->bytes.length);
    else
        mem_text_add(&out, field->raw.data, field->raw.length);

    wire_field again = wire_find((wire_bytes){out.data, out.length}, field->number);
    FUZZ_REQUIRE(same_field(field, &again) && out.length <= field->raw.length);
}

/* Returns how many numbers there are. */
static size_t count_scalars(wire_field field, wire_type type)
{
    size_t count = 0;

    for (uint64_t value; wire_next_scalar(&field, type, &value); count++)
        FUZZ_REQUIRE(type != WIRE_FIXED32 || value <= UINT32_MAX);
    return count;
}

static void as_varints(void *state)
{
    const wire_field *field = &((const site *)state)->field;
    size_t last_bytes = field->type == WIRE_VARINT;

    for (size_t i = 0; i < field->bytes.length; i++)
        last_bytes += !(field->bytes.data[i] & 0x80);
    FUZZ_REQUIRE(count_scalars(*field, WIRE_VARINT) == last_bytes);
}

static void as_fixed(void *state)
{
    const wire_field *field = &((const site *)state)->field;
    size_t words = count_scalars(*field, WIRE_FIXED32);

    FUZZ_REQUIRE(field->type == WIRE_FIXED32 ? words == 1 : 4 * words == field->bytes.length);
    FUZZ_REQUIRE(2 * count_scalars(*field, WIRE_FIXED64) == words);
}

static void as_node(void *state)
{
    const site *s = state;
    tf_node node = tf_read_node(s->arena, s->field.bytes);

    for (const tf_attr *attr = node.attrs; attr && attr < node.attrs + node.attr_count; attr++)
        FUZZ_REQUIRE((attr->kind == TF_ATTR_OTHER) == !attr->count);
}

/* The short form must have the elements of the long one. */
static void as_tensor(void *state)
{
    const site *s = state;
    ir_tensor header, listed;
    bool is_short = tf_read_shortened(s->arena, s->field.bytes, &header, &listed);

    if (header.dtype == IR_NONE || (is_short && ir_tensor_count(&header) > LARGEST_TENSOR))
        return;

    ir_tensor whole = tf_read_tensor(s->arena, s->field.bytes);
    size_t size = (size_t)ir_dtype_size(whole.dtype);
    FUZZ_REQUIRE(!is_short || ir_same_type(&header, &whole));
    for (int64_t i = 0; is_short && i < ir_tensor_count(&whole); i += 1 + i / 2) {
        int64_t k = i < listed.dim[0] ? i : listed.dim[0] - 1;
        FUZZ_REQUIRE(fuzz_same((wire_bytes){(char *)whole.data + i * size, size},
                               (wire_bytes){(char *)listed.data + k * size, size}));
    }
}

static void as_strings(void *state)
{
    const site *s = state;
    const wire_bytes *strings, whole = s->field.bytes;
    int count = tf_read_strings(s->arena, whole, &strings);

    for (int i = 0; i < count; i += 1 + i / 2)
        FUZZ_REQUIRE(!strings[i].length ||
                     (strings[i].data >= whole.data &&
                      strings[i].data + strings[i].length <= whole.data + whole.length));
}

static void as_message(void *state)
{
    static void (*const readings[])(void *) = {as_varints, as_fixed,   as_node,
                                               as_tensor,  as_strings, as_message};
    const site *outer = state;
    wire_bytes rest = outer->field.bytes;
    site s = {outer->arena, .depth = outer->depth + 1};
    sw_error error;

    for (const char *next = rest.data; wire_next(&rest, &s.field); next = rest.data) {
        FUZZ_REQUIRE(s.field.raw.data == next && next + s.field.raw.length == rest.data);
        write_again(s.arena, &s.field);
        for (int i = 0; s.depth < DEEPEST && i < BASE_COUNT(readings); i++)
            FUZZ_REQUIRE(error_catch(readings[i], &s, &error) || error.status <= SW_UNSUPPORTED);
    }

    wire_field last = wire_find(outer->field.bytes, s.field.number);
    FUZZ_REQUIRE(same_field(&last, &s.field));
}

void fuzz_read(mem_arena *arena, wire_bytes bytes)
{
    as_message(&(site){arena, {.bytes = bytes}});
}
