/* The wire format and the GraphDef reader, on good bytes and on damaged ones. */
#include "check.h"
#include "import/tensorflow/graphdef.h"

#include <string.h>

#define BYTES(literal) ((wire_bytes){literal, sizeof(literal) - 1})

static wire_bytes field(mem_arena *arena, int number, wire_bytes bytes)
{
    mem_text out = {.arena = arena};

    wire_put_bytes(&out, number, bytes.data, bytes.length);
    return (wire_bytes){out.data, out.length};
}

static wire_bytes join(mem_arena *arena, wire_bytes a, wire_bytes b)
{
    mem_text out = {.arena = arena};

    mem_text_add(&out, a.data, a.length);
    mem_text_add(&out, b.data, b.length);
    return (wire_bytes){out.data, out.length};
}

static wire_bytes attr(mem_arena *arena, wire_bytes name, wire_bytes value)
{
    wire_bytes key = field(arena, TF_ENTRY_KEY, name);

    return field(arena, TF_NODE_ATTR, join(arena, key, field(arena, TF_ENTRY_VALUE, value)));
}

static wire_bytes vector(mem_arena *arena, int type, int64_t count, wire_bytes elements)
{
    mem_text dim = {.arena = arena}, out = dim;

    wire_put_varint(&dim, TF_DIM_SIZE, (uint64_t)count);
    wire_bytes shape = field(arena, TF_SHAPE_DIM, (wire_bytes){dim.data, dim.length});
    wire_put_varint(&out, TF_TENSOR_DTYPE, (uint64_t)type);
    wire_put_bytes(&out, TF_TENSOR_SHAPE, shape.data, shape.length);
    return join(arena, (wire_bytes){out.data, out.length}, elements);
}

/* "b" names a control input before its data, and comes before the node that it reads. */
static wire_bytes sample_graph(mem_arena *arena)
{
    wire_bytes a = BYTES("\012\001a\022\005Const");
    wire_bytes b = BYTES("\012\001b\022\003Neg\032\002^a\032\004a:12");
    wire_bytes tensor = vector(arena, 3, 5, BYTES("\x3a\x02\x07\x09"));

    a = join(arena, a, attr(arena, BYTES("value"), field(arena, TF_VALUE_TENSOR, tensor)));
    b = join(arena, b, attr(arena, BYTES("list"), BYTES("\x0a\x06\x1a\x02\x01\x02\x18\x03")));
    b = join(arena, b, attr(arena, BYTES("empty"), BYTES("\x0a\x00")));
    b = join(arena, b, attr(arena, BYTES("half"), BYTES("\x25\x00\x00\x00\x3f")));
    b = join(arena, b, attr(arena, BYTES("no"), BYTES("\x28\x00")));
    return join(arena, field(arena, TF_GRAPH_NODE, b), field(arena, TF_GRAPH_NODE, a));
}

static void numbers_round_trip(mem_arena *arena)
{
    const uint64_t values[] = {0, 127, 128, UINT32_MAX, (uint64_t)-1};

    for (int i = 0; i < BASE_COUNT(values); i++) {
        mem_text out = {.arena = arena};
        wire_put_varint(&out, 300, values[i]);
        wire_field found = wire_find((wire_bytes){out.data, out.length}, 300);
        CHECK(found.value == values[i] && found.raw.length == out.length, "value %d", i);
    }
}

static void reads_edges_and_attributes(mem_arena *arena)
{
    const tf_graph *graph = tf_graph_read(arena, sample_graph(arena));
    const tf_node *b = &graph->nodes.at[tf_graph_find(graph, "b", 1)];
    const tf_attr *list = tf_find_attr(b, "list"), *empty = tf_find_attr(b, "empty");

    CHECK(b->input_count == 1 && b->in[0].node == 1 && b->in[0].port == 12, "data edge");
    CHECK(b->control_count == 1 && b->in[1].port == TF_CONTROL, "control edge");
    CHECK(list->is_list && list->count == 3 && list->ints[2] == 3, "packed, then not");
    CHECK(empty->is_list && empty->kind == TF_ATTR_OTHER, "empty list");
    CHECK(tf_find_attr(b, "half")->floats[0] == 0.5, "float");
    CHECK(tf_int(b, "no", 1) == 0 && tf_int(b, "absent", 4) == 4, "fallback");
    CHECK(tf_read_node(arena, BYTES("")).attrs, "loops add the count of attributes to it");
}

static void short_lists_repeat_their_last_element(mem_arena *arena)
{
    ir_tensor t = tf_read_tensor(arena, vector(arena, 3, 6, BYTES("\x3a\x02\x07\x09")));
    const wire_bytes *strings;

    CHECK(!memcmp(t.data, (int32_t[]){7, 9, 9, 9, 9, 9}, 6 * sizeof(int32_t)), "ints");
    t = tf_read_tensor(arena, vector(arena, 1, 3, BYTES("")));
    CHECK(t.dim[0] == 3 && ir_load_float(t.dtype, t.data, 2) == 0, "no element");

    int count = tf_read_strings(arena, vector(arena, 7, 3, BYTES("\x42\x02hi")), &strings);
    CHECK(count == 3 && strings[2].length == 2, "listed strings");
    count = tf_read_strings(arena, vector(arena, 7, 2, BYTES("\x22\x05\x01\x02xyz")), &strings);
    CHECK(count == 2 && !memcmp(strings[1].data, "yz", 2), "strings as content");
}

typedef struct {
    mem_arena *arena;
    wire_bytes bytes;
} reading;

static void read_everything(void *context)
{
    const reading *r = context;
    const tf_graph *graph = tf_graph_read(r->arena, r->bytes);

    for (int i = 0; i < graph->nodes.count; i++) {
        const tf_attr *value = tf_find_attr(&graph->nodes.at[i], "value");
        if (value && value->kind == TF_ATTR_TENSOR)
            tf_read_tensor(r->arena, value->bytes[0]);
    }
}

static sw_status status_of(wire_bytes bytes, size_t at, int flip)
{
    mem_arena arena = {0};
    char *copy = mem_copy(&arena, bytes.data, bytes.length);
    sw_error error;

    if (flip)
        copy[at] = (char)(copy[at] ^ flip);
    error_catch(read_everything, &(reading){&arena, {copy, bytes.length}}, &error);
    mem_arena_free(&arena);
    return error.status;
}

static void damage_is_refused_or_harmless(mem_arena *arena)
{
    wire_bytes good = sample_graph(arena);

    CHECK(status_of(join(arena, good, good), 0, 0) == SW_INVALID_ARGUMENT, "names twice");
    for (size_t at = 1; at < good.length; at++)
        CHECK(status_of((wire_bytes){good.data, at}, 0, 0) == SW_INVALID_ARGUMENT, "cut %zu", at);
    for (size_t at = 0; at < good.length; at++)
        for (int flip = 1; flip < 256; flip++)
            CHECK(status_of(good, at, flip) <= SW_UNSUPPORTED, "byte %zu ^ %d", at, flip);
}

int main(void)
{
    RUN(numbers_round_trip);
    RUN(reads_edges_and_attributes);
    RUN(short_lists_repeat_their_last_element);
    RUN(damage_is_refused_or_harmless);
    return DONE;
}
