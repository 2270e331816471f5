#include "import/tensorflow/graphdef.h"

#include <string.h>

/* Of the last element that a tensor lists. */
enum { FEW_REPEATS = 1024, MOST_REPEATS = 1 << 16 };

/* Each type's DataType number, and the TensorProto field that lists its elements. */
static const struct {
    int number, field;
    wire_type encoding;
} types[IR_NONE] = {
    [IR_BOOL] = {10, 11, WIRE_VARINT}, [IR_I8] = {6, 7, WIRE_VARINT},
    [IR_I16] = {5, 7, WIRE_VARINT},    [IR_I32] = {3, 7, WIRE_VARINT},
    [IR_I64] = {9, 10, WIRE_VARINT},   [IR_U8] = {4, 7, WIRE_VARINT},
    [IR_U16] = {17, 7, WIRE_VARINT},   [IR_U32] = {22, 16, WIRE_VARINT},
    [IR_U64] = {23, 17, WIRE_VARINT},  [IR_F16] = {19, 13, WIRE_VARINT},
    [IR_BF16] = {14, 13, WIRE_VARINT}, [IR_F32] = {1, 5, WIRE_FIXED32},
    [IR_F64] = {2, 6, WIRE_FIXED64},
};

static const tf_attr_kind kinds[] = {
    [TF_VALUE_STRING] = TF_ATTR_STRING, [TF_VALUE_INT] = TF_ATTR_INT,
    [TF_VALUE_FLOAT] = TF_ATTR_FLOAT,   [TF_VALUE_BOOL] = TF_ATTR_BOOL,
    [TF_VALUE_TYPE] = TF_ATTR_TYPE,     [TF_VALUE_SHAPE] = TF_ATTR_SHAPE,
    [TF_VALUE_TENSOR] = TF_ATTR_TENSOR, [TF_VALUE_FUNCTION] = TF_ATTR_FUNCTION,
};

ir_dtype tf_to_dtype(int64_t type)
{
    for (int t = 0; t < IR_NONE; t++)
        if (types[t].number == type)
            return (ir_dtype)t;
    return IR_NONE;
}

int tf_from_dtype(ir_dtype dtype)
{
    return dtype < IR_NONE ? types[dtype].number : 0;
}

static const char *text(mem_arena *arena, wire_bytes bytes)
{
    return mem_string(arena, bytes.data, bytes.length);
}

static double float_from_bits(uint64_t bits)
{
    uint32_t low = (uint32_t)bits;
    float value;

    memcpy(&value, &low, sizeof value);
    return value;
}

/* Reads the fields of that number from an AttrValue or a ListValue. */
static void read_values(mem_arena *arena, tf_attr *attr, wire_bytes message, int number)
{
    VEC(int64_t) ints = {0};
    VEC(double) floats = {0};
    VEC(wire_bytes) bytes = {0};
    wire_field field;
    uint64_t value;

    attr->kind = number < BASE_COUNT(kinds) ? kinds[number] : TF_ATTR_OTHER;
    if (attr->is_list && number == TF_LIST_FUNCTION)
        attr->kind = TF_ATTR_FUNCTION;
    while (wire_next(&message, &field)) {
        if (field.number != number)
            continue;
        switch (attr->kind) {
        case TF_ATTR_OTHER: break;
        case TF_ATTR_FLOAT:
            while (wire_next_scalar(&field, WIRE_FIXED32, &value))
                VEC_PUSH(arena, &floats, float_from_bits(value));
            break;
        case TF_ATTR_INT:
        case TF_ATTR_BOOL:
        case TF_ATTR_TYPE:
            while (wire_next_scalar(&field, WIRE_VARINT, &value))
                VEC_PUSH(arena, &ints, (int64_t)value);
            break;
        default: VEC_PUSH(arena, &bytes, field.bytes);
        }
    }
    attr->ints = ints.at;
    attr->floats = floats.at;
    attr->bytes = bytes.at;
    attr->count = ints.count + floats.count + bytes.count;
    if (!attr->count)
        attr->kind = TF_ATTR_OTHER;
}

static tf_attr read_attr(mem_arena *arena, wire_bytes entry)
{
    tf_attr attr = {.name = text(arena, wire_find(entry, TF_ENTRY_KEY).bytes),
                    .raw = wire_find(entry, TF_ENTRY_VALUE).bytes};
    wire_bytes values = attr.raw, rest = values;
    wire_field first;

    if (!wire_next(&rest, &first))
        return attr;
    if (first.number == TF_VALUE_LIST) {
        attr.is_list = true;
        values = rest = first.bytes;
        if (!wire_next(&rest, &first))
            return attr;
    }
    read_values(arena, &attr, values, first.number);
    return attr;
}

static bool is_control(wire_bytes input)
{
    return input.length && input.data[0] == '^';
}

tf_node tf_read_node(mem_arena *arena, wire_bytes raw)
{
    tf_node node = {.name = "", .op = "", .device = "", .raw = raw};
    VEC(tf_attr) attrs = {0};
    wire_field field;

    while (wire_next(&raw, &field)) {
        switch (field.number) {
        case TF_NODE_NAME: node.name = text(arena, field.bytes); break;
        case TF_NODE_OP: node.op = text(arena, field.bytes); break;
        case TF_NODE_DEVICE: node.device = text(arena, field.bytes); break;
        case TF_NODE_ATTR: VEC_PUSH(arena, &attrs, read_attr(arena, field.bytes)); break;
        case TF_NODE_INPUT:
            if (is_control(field.bytes))
                node.control_count++;
            else
                node.input_count++;
            break;
        default: break;
        }
    }
    node.attrs = attrs.at ? attrs.at : MEM_NEW(arena, tf_attr, 0); /* C cannot add 0 to NULL. */
    node.attr_count = attrs.count;
    node.in = MEM_NEW(arena, tf_edge, node.input_count + node.control_count);
    return node;
}

/* An input is "name", "name:port", "name:output:i" or "^name". */
tf_edge tf_read_edge(const tf_graph *graph, const tf_node *node, wire_bytes input)
{
    enum { MOST_DIGITS = 9 };
    wire_bytes name = input;
    size_t digits = name.length;
    tf_edge edge = {0};

    while (digits && name.data[digits - 1] >= '0' && name.data[digits - 1] <= '9')
        digits--;
    if (is_control(input)) {
        name = (wire_bytes){input.data + 1, input.length - 1};
        edge.port = TF_CONTROL;
    } else if (digits && name.data[digits - 1] == ':' && name.length - digits <= MOST_DIGITS) {
        for (size_t i = digits; i < name.length; i++)
            edge.port = 10 * edge.port + (name.data[i] - '0');
        name.length = digits - 1;
    }
    edge.node = tf_graph_find(graph, name.data, name.length);

    const char *colon = edge.node < 0 && name.length ? memchr(name.data, ':', name.length) : NULL;
    if (colon && edge.port != TF_CONTROL) {
        size_t length = (size_t)(colon - name.data);
        edge.node = tf_graph_find(graph, name.data, length);
        if (edge.node >= 0)
            edge.port += tf_first_port(graph, &graph->nodes.at[edge.node],
                                       (wire_bytes){colon + 1, name.length - length - 1});
    }
    if (edge.node < 0)
        error_raise(SW_INVALID_ARGUMENT, "%s (%s): its input '%.*s' is not in the graph",
                    node->name, node->op, (int)input.length, input.data ? input.data : "");
    return edge;
}

static void read_edges(const tf_graph *graph, tf_node *node)
{
    tf_edge *data = node->in, *control = node->in + node->input_count;
    wire_bytes raw = node->raw;
    wire_field field;

    while (wire_next(&raw, &field))
        if (field.number == TF_NODE_INPUT)
            *(is_control(field.bytes) ? control++ : data++) =
                tf_read_edge(graph, node, field.bytes);
}

void tf_graph_link(mem_arena *arena, tf_graph *graph)
{
    int *places = MEM_NEW(arena, int, graph->nodes.count);

    graph->by_name.arena = arena;
    for (int i = 0; i < graph->nodes.count; i++) {
        const char *name = graph->nodes.at[i].name;
        void **slot = map_slot(&graph->by_name, name, strlen(name));
        if (*slot)
            error_raise(SW_INVALID_ARGUMENT, "two nodes are named '%s'", name);
        places[i] = i;
        *slot = &places[i];
    }
    for (int i = 0; i < graph->nodes.count; i++)
        read_edges(graph, &graph->nodes.at[i]);
}

static void read_library(mem_arena *arena, tf_graph *graph, wire_bytes library)
{
    wire_field field;

    while (wire_next(&library, &field))
        if (field.number == TF_LIBRARY_FUNCTION)
            tf_add_function(arena, graph, field.bytes);
}

tf_graph *tf_graph_read(mem_arena *arena, wire_bytes bytes)
{
    tf_graph *graph = MEM_NEW(arena, tf_graph, 1);
    wire_field field;

    graph->raw = bytes;
    while (wire_next(&bytes, &field)) {
        if (field.number == TF_GRAPH_NODE)
            VEC_PUSH(arena, &graph->nodes, tf_read_node(arena, field.bytes));
        if (field.number == TF_GRAPH_LIBRARY)
            read_library(arena, graph, field.bytes);
    }
    tf_graph_link(arena, graph);
    return graph;
}

int tf_graph_find(const tf_graph *graph, const char *name, size_t length)
{
    const int *place = map_get(&graph->by_name, name, length);

    return place ? *place : -1;
}

const tf_attr *tf_find_attr(const tf_node *node, const char *name)
{
    for (int i = 0; i < node->attr_count; i++)
        if (!strcmp(node->attrs[i].name, name))
            return &node->attrs[i];
    return NULL;
}

int64_t tf_int(const tf_node *node, const char *name, int64_t fallback)
{
    const tf_attr *attr = tf_find_attr(node, name);

    return attr && attr->ints && !attr->is_list ? attr->ints[0] : fallback;
}

int tf_read_shape(wire_bytes shape, int64_t *dims)
{
    wire_field field;
    int rank = 0;

    while (wire_next(&shape, &field)) {
        if (field.number == TF_SHAPE_UNKNOWN_RANK && field.value)
            return IR_UNKNOWN;
        if (field.number == TF_SHAPE_DIM && rank++ < IR_MAX_RANK) {
            int64_t size = (int64_t)wire_find(field.bytes, TF_DIM_SIZE).value;
            dims[rank - 1] = size < 0 ? IR_UNKNOWN : size;
        }
    }
    return rank;
}

/* Sets the tensor's rank and dimensions, and returns its number of elements. */
static size_t read_tensor_shape(wire_bytes proto, ir_tensor *tensor)
{
    int64_t count = 1;

    tensor->rank = tf_read_shape(wire_find(proto, TF_TENSOR_SHAPE).bytes, tensor->dim);
    if (tensor->rank > IR_MAX_RANK)
        error_raise(SW_UNSUPPORTED, "a constant has rank %d, over %d", tensor->rank, IR_MAX_RANK);
    if (tensor->rank == IR_UNKNOWN)
        error_raise(SW_INVALID_ARGUMENT, "a constant has an unknown rank");
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dim[i] < 0 || __builtin_mul_overflow(count, tensor->dim[i], &count))
            error_raise(SW_INVALID_ARGUMENT, "a constant has an unknown or impossible size");
    return (size_t)count;
}

/* A list may be shorter than its tensor: the last element repeats, and no element means zeros. */
static void repeat_last(void *elements, size_t size, size_t listed, size_t count)
{
    if (!listed)
        return;

    char *last = (char *)elements + (listed - 1) * size;
    size_t wanted = (count - listed + 1) * size;
    for (size_t done = size; done < wanted; done *= 2)
        memcpy(last + done, last, done < wanted - done ? done : wanted - done);
}

static void store_bits(char *element, size_t size, uint64_t bits)
{
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } narrow = {.u64 = bits};

    if (size == 1)
        narrow.u8 = (uint8_t)bits;
    else if (size == 2)
        narrow.u16 = (uint16_t)bits;
    else if (size == 4)
        narrow.u32 = (uint32_t)bits;
    memcpy(element, &narrow, size);
}

/* Returns how many are listed, up to `count`. Stores them if the tensor has data. */
static size_t read_elements(wire_bytes proto, const ir_tensor *tensor, size_t count)
{
    size_t size = (size_t)ir_dtype_size(tensor->dtype), listed = 0;
    wire_field field;
    uint64_t bits;

    while (wire_next(&proto, &field))
        for (; field.number == types[tensor->dtype].field && listed < count &&
               wire_next_scalar(&field, types[tensor->dtype].encoding, &bits);
             listed++)
            if (tensor->data)
                store_bits((char *)tensor->data + size * listed, size,
                           tensor->dtype == IR_BOOL ? bits != 0 : bits);
    return listed;
}

static ir_dtype dtype_of(wire_bytes tensor)
{
    return tf_to_dtype((int64_t)wire_find(tensor, TF_TENSOR_DTYPE).value);
}

bool tf_read_shortened(mem_arena *arena, wire_bytes tensor, ir_tensor *header, ir_tensor *listed)
{
    *header = (ir_tensor){dtype_of(tensor)};
    if (header->dtype == IR_NONE || wire_find(tensor, TF_TENSOR_CONTENT).bytes.length)
        return false;

    size_t count = read_tensor_shape(tensor, header), given = read_elements(tensor, header, count);
    if (count - given <= FEW_REPEATS)
        return false;
    *listed = (ir_tensor){header->dtype, 1, {given ? (int64_t)given : 1}};
    listed->data = mem_alloc(arena, given + !given, (size_t)ir_dtype_size(header->dtype));
    read_elements(tensor, listed, given);
    return true;
}

ir_tensor tf_read_tensor(mem_arena *arena, wire_bytes tensor)
{
    int64_t type = (int64_t)wire_find(tensor, TF_TENSOR_DTYPE).value;
    wire_bytes content = wire_find(tensor, TF_TENSOR_CONTENT).bytes;
    ir_tensor result = {.dtype = tf_to_dtype(type)};

    if (result.dtype == IR_NONE)
        error_raise(SW_UNSUPPORTED, "a constant has the unsupported DataType %lld",
                    (long long)type);

    size_t count = read_tensor_shape(tensor, &result), size = (size_t)ir_dtype_size(result.dtype);
    if (content.length && (content.length % size || content.length / size != count))
        error_raise(SW_INVALID_ARGUMENT, "a constant of %zu elements has %zu bytes", count,
                    content.length);
    result.data = mem_alloc(arena, count, size);
    if (content.length)
        memcpy(result.data, content.data, content.length);
    else
        repeat_last(result.data, size, read_elements(tensor, &result, count), count);

    uint8_t *flags = result.data;
    for (size_t i = 0; result.dtype == IR_BOOL && i < count; i++)
        flags[i] = flags[i] != 0;
    return result;
}

ir_tensor tf_tensor_value(mem_arena *arena, const tf_graph *graph, const char *name,
                          wire_bytes tensor)
{
    wire_bytes content = wire_find(tensor, TF_TENSOR_CONTENT).bytes;
    ir_tensor header = {dtype_of(tensor)};

    if (!graph->source || header.dtype == IR_NONE)
        return tf_read_tensor(arena, tensor);

    size_t count = read_tensor_shape(tensor, &header);
    if (content.length)
        return import_weight(graph->source, name, &header, content);
    if (count > tensor.length + MOST_REPEATS)
        error_raise(SW_UNSUPPORTED, "%.200s has %zu elements, far more than the file holds", name,
                    count);
    return tf_read_tensor(arena, tensor);
}

ir_tensor tf_const_value(mem_arena *arena, const tf_graph *graph, const tf_node *node)
{
    const tf_attr *value = tf_find_attr(node, "value");
    wire_bytes proto = value && value->kind == TF_ATTR_TENSOR ? value->bytes[0] : (wire_bytes){0};

    return value && value->tensor ? *value->tensor
                                  : tf_tensor_value(arena, graph, node->name, proto);
}

/* As content, strings are all their lengths and then all their bytes. */
static void split_strings(wire_bytes content, wire_bytes *strings, size_t count)
{
    wire_field rest = {.type = WIRE_BYTES, .bytes = content};
    uint64_t length = 0;

    for (size_t i = 0; i < count; i++) {
        if (!wire_next_scalar(&rest, WIRE_VARINT, &length))
            error_raise(SW_INVALID_ARGUMENT, "a constant has too few strings");
        strings[i].length = length;
    }
    for (size_t i = 0; i < count; i++) {
        if (strings[i].length > rest.bytes.length)
            error_raise(SW_INVALID_ARGUMENT, "a constant's strings run past its end");
        strings[i].data = rest.bytes.data;
        rest.bytes.data += strings[i].length;
        rest.bytes.length -= strings[i].length;
    }
}

int tf_read_strings(mem_arena *arena, wire_bytes tensor, const wire_bytes **strings)
{
    wire_bytes content = wire_find(tensor, TF_TENSOR_CONTENT).bytes;
    ir_tensor shape;
    size_t count = read_tensor_shape(tensor, &shape), listed = 0;
    wire_field field;

    if (wire_find(tensor, TF_TENSOR_DTYPE).value != TF_TYPE_STRING || count > INT32_MAX ||
        count > tensor.length + MOST_REPEATS)
        error_raise(SW_INVALID_ARGUMENT, "a constant is not a list of strings");

    wire_bytes *found = MEM_NEW(arena, wire_bytes, count);
    for (size_t i = 0; i < count; i++)
        found[i].data = "";
    if (content.length) {
        split_strings(content, found, count);
    } else {
        while (listed < count && wire_next(&tensor, &field))
            if (field.number == TF_TENSOR_STRINGS && field.type == WIRE_BYTES)
                found[listed++] = field.bytes;
        repeat_last(found, sizeof *found, listed, count);
    }
    *strings = found;
    return (int)count;
}
