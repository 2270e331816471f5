#include "import/onnx/proto.h"

#include <string.h>

typedef struct {
    mem_arena *arena;
    int depth;
} parser;

static void read_graph(parser p, wire_bytes message, onnx_graph *graph);

static _Noreturn void malformed(const char *cause)
{
    error_raise(SW_INVALID_ARGUMENT, "malformed ONNX model: %s", cause);
}

void onnx_check_depth(int depth)
{
    if (depth > ONNX_DEEPEST)
        error_raise(SW_UNSUPPORTED,
                    "its graphs, calls or types nest deeper than the limit of %d, or a function "
                    "calls itself",
                    ONNX_DEEPEST);
}

void onnx_check_nodes(int nodes)
{
    if (nodes > ONNX_MOST_NODES)
        error_raise(SW_UNSUPPORTED, "it has more than the limit of %d nodes", ONNX_MOST_NODES);
}

void onnx_check_bytes(size_t bytes, size_t most)
{
    if (bytes > most)
        error_raise(SW_UNSUPPORTED, "its graphs take more than the limit of %zu MiB", most >> 20);
}

static bool next(parser p, wire_bytes *message, wire_field *field)
{
    onnx_check_bytes(p.arena->bytes, ONNX_MOST_BYTES);
    return wire_next(message, field);
}

static parser deeper(parser p)
{
    onnx_check_depth(++p.depth);
    return p;
}

static wire_bytes bytes_of(const wire_field *field)
{
    if (field->type != WIRE_BYTES)
        malformed("a number stands where text or a message belongs");
    return field->bytes;
}

static const char *text_of(parser p, const wire_field *field)
{
    wire_bytes bytes = bytes_of(field);

    return bytes.length ? mem_string(p.arena, bytes.data, bytes.length) : "";
}

static const char *name_of(parser p, const wire_field *field)
{
    const char *name = text_of(p, field);

    if (strlen(name) != field->bytes.length)
        malformed("a name holds a zero byte");
    return name;
}

static const char *domain_of(parser p, const wire_field *field)
{
    const char *domain = name_of(p, field);

    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void push_name(parser p, onnx_names *names, const wire_field *field)
{
    const char *name = name_of(p, field);

    VEC_PUSH(p.arena, names, name);
}

static double float_of(uint64_t bits)
{
    return ir_load_float(IR_F32,
                         &(union {
                              uint32_t u;
                              float f;
                          }){.u = (uint32_t)bits}
                              .f,
                         0);
}

static onnx_tensor read_tensor(parser p, wire_bytes message)
{
    onnx_tensor tensor = {"", .message = message};

    for (wire_field field; next(p, &message, &field);) {
        if (field.number == 2)
            tensor.type = (int64_t)field.value;
        else if (field.number == 8)
            tensor.name = name_of(p, &field);
    }
    return tensor;
}

static void read_shape(parser p, wire_bytes message, onnx_type *type)
{
    VEC(int64_t) sizes = {0};
    onnx_names names = {0};

    for (wire_field field; next(p, &message, &field);) {
        if (field.number != 1)
            continue;
        if (sizes.count == IR_MAX_RANK) {
            type->foreign = "a tensor of too many dimensions";
            return;
        }

        wire_field size = wire_find(bytes_of(&field), 1), name = wire_find(field.bytes, 2);
        const char *label = name.bytes.length ? name_of(p, &name) : NULL;
        bool is_known = size.number && (int64_t)size.value >= 0;
        VEC_PUSH(p.arena, &sizes, is_known ? (int64_t)size.value : IR_UNKNOWN);
        VEC_PUSH(p.arena, &names, label);
    }
    type->rank = sizes.count;
    type->dim = sizes.at;
    type->dim_name = names.at;
}

static void read_type(parser p, wire_bytes message, onnx_type *type)
{
    enum { TENSOR = 1, SEQUENCE = 4, MAP, OPAQUE = 7, SPARSE, OPTIONAL };

    for (wire_field field; next(p, &message, &field);) {
        if (field.number == TENSOR) {
            wire_field shape = wire_find(bytes_of(&field), 2);
            type->element = (int64_t)wire_find(field.bytes, 1).value;
            if (shape.number)
                read_shape(p, bytes_of(&shape), type);
        } else if (field.number == SEQUENCE || field.number == OPTIONAL) {
            if (type->is_sequence)
                type->foreign = "a nested sequence";
            *(field.number == SEQUENCE ? &type->is_sequence : &type->is_optional) = true;
            read_type(deeper(p), wire_find(bytes_of(&field), 1).bytes, type);
        } else if (field.number == MAP || field.number == OPAQUE || field.number == SPARSE) {
            type->foreign = field.number == MAP      ? "a map"
                            : field.number == OPAQUE ? "opaque"
                                                     : "a sparse tensor";
        }
    }
}

static onnx_type read_value_info(parser p, wire_bytes message)
{
    onnx_type type = {"", .rank = IR_UNKNOWN};

    for (wire_field field; next(p, &message, &field);) {
        if (field.number == 1)
            type.name = name_of(p, &field);
        else if (field.number == 2)
            read_type(p, bytes_of(&field), &type);
    }
    return type;
}

/* Returns the kind of value that the field holds, or 0. */
static onnx_attr_kind read_attr_value(parser p, wire_field field, onnx_attr *attr)
{
    uint64_t bits;

    switch (field.number) {
    case 2: attr->f = float_of(field.value); return ONNX_FLOAT;
    case 3: attr->i = (int64_t)field.value; return ONNX_INT;
    case 4: attr->string = text_of(p, &field); return ONNX_STRING;
    case 5:
        attr->tensor = MEM_NEW(p.arena, onnx_tensor, 1);
        *attr->tensor = read_tensor(p, bytes_of(&field));
        return ONNX_TENSOR;
    case 6: {
        onnx_graph *graph = MEM_NEW(p.arena, onnx_graph, 1);
        read_graph(deeper(p), bytes_of(&field), graph);
        onnx_sort_nodes(p.arena, graph);
        attr->graph = graph;
        return ONNX_GRAPH;
    }
    case 7:
        while (wire_next_scalar(&field, WIRE_FIXED32, &bits))
            VEC_PUSH(p.arena, &attr->floats, float_of(bits));
        return ONNX_FLOATS;
    case 8:
        while (wire_next_scalar(&field, WIRE_VARINT, &bits))
            VEC_PUSH(p.arena, &attr->ints, (int64_t)bits);
        return ONNX_INTS;
    case 9: {
        const char *text = text_of(p, &field);
        VEC_PUSH(p.arena, &attr->strings, text);
        return ONNX_STRINGS;
    }
    case 14: {
        onnx_type type = {"", .rank = IR_UNKNOWN};
        read_type(p, bytes_of(&field), &type);
        attr->type = mem_copy(p.arena, &type, sizeof type);
        return ONNX_TYPE;
    }
    default: return 0;
    }
}

static void push_attr(parser p, onnx_attrs *attrs, wire_bytes message)
{
    enum { MOST_ATTRS = 256 };
    onnx_attr attr = {"", .string = ""};
    onnx_attr_kind held = 0;

    for (wire_field field; next(p, &message, &field);) {
        onnx_attr_kind kind = read_attr_value(p, field, &attr);
        held = kind ? kind : held;
        if (field.number == 1)
            attr.name = name_of(p, &field);
        else if (field.number == 20)
            attr.kind = (onnx_attr_kind)(field.value & 0xff);
        else if (field.number == 21 && field.bytes.length)
            attr.reference = name_of(p, &field);
    }
    attr.kind = attr.kind ? attr.kind : held;

    bool lacks_value = (attr.kind == ONNX_TENSOR && !attr.tensor) ||
                       (attr.kind == ONNX_GRAPH && !attr.graph) ||
                       (attr.kind == ONNX_TYPE && !attr.type);
    if (!attr.name[0] || (lacks_value && !attr.reference))
        malformed("an attribute lacks its name or its value");
    if (onnx_find_attr(attrs, attr.name))
        malformed(mem_format(p.arena, "a node has the attribute '%s' twice", attr.name));
    if (attrs->count == MOST_ATTRS)
        error_raise(SW_UNSUPPORTED, "a node has more than the limit of %d attributes", MOST_ATTRS);
    VEC_PUSH(p.arena, attrs, attr);
}

static void push_node(parser p, onnx_graph *graph, wire_bytes message)
{
    onnx_node node = {"", "", "", ""};

    for (wire_field field; next(p, &message, &field);) {
        switch (field.number) {
        case 1: push_name(p, &node.inputs, &field); break;
        case 2: push_name(p, &node.outputs, &field); break;
        case 3: node.name = name_of(p, &field); break;
        case 4: node.op = name_of(p, &field); break;
        case 5: push_attr(p, &node.attrs, bytes_of(&field)); break;
        case 7: node.domain = domain_of(p, &field); break;
        case 8: node.overload = name_of(p, &field); break;
        default: break;
        }
    }
    if (!node.op[0])
        malformed("a node has no op");
    for (int i = 0; !node.name[0] && i < node.outputs.count; i++)
        node.name = node.outputs.at[i];
    VEC_PUSH(p.arena, &graph->nodes, node);
}

static void read_graph(parser p, wire_bytes message, onnx_graph *graph)
{
    enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT, SPARSE_INITIALIZER = 15 };

    for (wire_field field; next(p, &message, &field);) {
        if (field.number == NODE) {
            push_node(p, graph, bytes_of(&field));
        } else if (field.number == INITIALIZER) {
            onnx_tensor tensor = read_tensor(p, bytes_of(&field));
            VEC_PUSH(p.arena, &graph->initializers, tensor);
        } else if (field.number == INPUT) {
            onnx_type type = read_value_info(p, bytes_of(&field));
            VEC_PUSH(p.arena, &graph->inputs, type);
        } else if (field.number == OUTPUT) {
            onnx_type type = read_value_info(p, bytes_of(&field));
            VEC_PUSH(p.arena, &graph->outputs, type);
        }
        graph->has_sparse_tensors |= field.number == SPARSE_INITIALIZER;
    }
}

static void read_opset(parser p, wire_bytes message, int64_t *opset)
{
    wire_field domain = wire_find(message, 1);

    if (!domain.number || !domain_of(p, &domain)[0])
        *opset = (int64_t)wire_find(message, 2).value;
}

static const char *function_key(mem_arena *arena, const onnx_node *call)
{
    return mem_format(arena, "%s\n%s\n%s", call->domain, call->op, call->overload);
}

static void add_function(parser p, onnx_model *model, wire_bytes message)
{
    onnx_function *function = MEM_NEW(p.arena, onnx_function, 1);
    onnx_node *signature = &function->signature;

    *signature = (onnx_node){"", "", "", ""};
    for (wire_field field; next(p, &message, &field);) {
        switch (field.number) {
        case 1: signature->op = name_of(p, &field); break;
        case 4: push_name(p, &signature->inputs, &field); break;
        case 5: push_name(p, &signature->outputs, &field); break;
        case 7: push_node(p, &function->body, bytes_of(&field)); break;
        case 9: read_opset(p, bytes_of(&field), &function->opset); break;
        case 10: signature->domain = domain_of(p, &field); break;
        case 11: push_attr(p, &signature->attrs, bytes_of(&field)); break;
        case 13: signature->overload = name_of(p, &field); break;
        default: break;
        }
    }
    onnx_sort_nodes(p.arena, &function->body);

    const char *key = function_key(p.arena, signature);
    *map_slot(&model->functions, key, strlen(key)) = function;
}

onnx_model onnx_parse(mem_arena *arena, wire_bytes bytes)
{
    enum { IR_VERSION = 1, GRAPH = 7, OPSET, FUNCTION = 25 };
    parser p = {arena};
    onnx_model model = {.functions.arena = arena};
    onnx_graph *graph = MEM_NEW(arena, onnx_graph, 1);
    bool has_opsets = false;

    for (wire_field field; next(p, &bytes, &field);) {
        if (field.number == IR_VERSION) {
            model.ir_version = (int64_t)field.value;
        } else if (field.number == GRAPH) {
            read_graph(p, bytes_of(&field), graph);
            model.graph = graph;
        } else if (field.number == OPSET) {
            read_opset(p, bytes_of(&field), &model.opset);
            has_opsets = true;
        } else if (field.number == FUNCTION) {
            add_function(p, &model, bytes_of(&field));
        }
    }
    if (!model.graph || !has_opsets)
        malformed(model.graph ? "it names no opset, so it may be cut off"
                              : "it has no graph, so it may be cut off");
    onnx_sort_nodes(arena, graph);
    return model;
}

/* Writers put the fields in order: the IR's version, and then the producer, the graph or another.
 */
bool onnx_recognizes(wire_bytes bytes)
{
    static const char second_tags[] = "\x12\x1a\x22\x28\x32\x3a\x42";

    return bytes.length > 2 && bytes.data[0] == '\x08' && (uint8_t)bytes.data[1] < 0x80 &&
           memchr(second_tags, bytes.data[2], sizeof second_tags - 1);
}

const char *onnx_full_name(mem_arena *arena, const onnx_node *node)
{
    return node->domain[0] ? mem_format(arena, "%s::%s", node->domain, node->op) : node->op;
}

const onnx_function *onnx_find_function(const onnx_model *model, const onnx_node *call)
{
    if (!model->functions.count)
        return NULL;

    const char *key = function_key(model->functions.arena, call);
    return map_get(&model->functions, key, strlen(key));
}

const onnx_attr *onnx_find_attr(const onnx_attrs *attrs, const char *name)
{
    for (int i = 0; i < attrs->count; i++)
        if (strcmp(attrs->at[i].name, name) == 0)
            return &attrs->at[i];
    return NULL;
}
