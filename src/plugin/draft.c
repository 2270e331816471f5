#include "plugin/draft.h"

#include "import/tensorflow/marks.h"

#include <string.h>

static void put_text(mem_text *out, int number, const char *text)
{
    wire_put_bytes(out, number, text, strlen(text));
}

plugin_draft draft_new(mem_arena *arena, const char *name, const char *op, const char *device)
{
    plugin_draft draft = {{.arena = arena}, {.arena = arena}, {.arena = arena}};

    put_text(&draft.fields, TF_NODE_NAME, name);
    put_text(&draft.fields, TF_NODE_OP, op);
    if (device)
        put_text(&draft.fields, TF_NODE_DEVICE, device);
    return draft;
}

void draft_input(plugin_draft *draft, const char *tensor)
{
    put_text(&draft->fields, TF_NODE_INPUT, tensor);
}

void draft_control(plugin_draft *draft, const char *node)
{
    void **seen = map_slot(&draft->awaited, node, strlen(node));

    if (!*seen)
        put_text(&draft->controls, TF_NODE_INPUT, mem_format(draft->fields.arena, "^%s", node));
    *seen = draft->fields.arena;
}

static void put_attr(plugin_draft *draft, const char *name, const char *value, size_t length)
{
    mem_text entry = {.arena = draft->fields.arena};

    put_text(&entry, TF_ENTRY_KEY, name);
    wire_put_bytes(&entry, TF_ENTRY_VALUE, value, length);
    wire_put_bytes(&draft->fields, TF_NODE_ATTR, entry.data, entry.length);
}

static void put_bytes_attr(plugin_draft *draft, const char *name, int kind, wire_bytes bytes)
{
    mem_text value = {.arena = draft->fields.arena};

    wire_put_bytes(&value, kind, bytes.data, bytes.length);
    put_attr(draft, name, value.data, value.length);
}

void draft_number(plugin_draft *draft, const char *name, int kind, int64_t value)
{
    mem_text text = {.arena = draft->fields.arena};

    wire_put_varint(&text, kind, (uint64_t)value);
    put_attr(draft, name, text.data, text.length);
}

void draft_string(plugin_draft *draft, const char *name, wire_bytes value)
{
    put_bytes_attr(draft, name, TF_VALUE_STRING, value);
}

static void put_numbers(plugin_draft *draft, const char *name, int kind, plugin_ints values)
{
    mem_text list = {.arena = draft->fields.arena};

    for (int i = 0; i < values.count; i++)
        wire_put_varint(&list, kind, (uint64_t)values.at[i]);
    put_bytes_attr(draft, name, TF_VALUE_LIST, (wire_bytes){list.data, list.length});
}

void draft_types(plugin_draft *draft, const char *name, plugin_ints types)
{
    put_numbers(draft, name, TF_VALUE_TYPE, types);
}

void draft_ints(plugin_draft *draft, const char *name, plugin_ints values)
{
    put_numbers(draft, name, TF_VALUE_INT, values);
}

static wire_bytes encode_shape(mem_arena *arena, int rank, const int64_t *dims)
{
    mem_text shape = {.arena = arena}, dim = shape;

    for (int i = 0; i < rank; i++) {
        dim.length = 0;
        wire_put_varint(&dim, TF_DIM_SIZE, (uint64_t)dims[i]);
        wire_put_bytes(&shape, TF_SHAPE_DIM, dim.data, dim.length);
    }
    return (wire_bytes){shape.data, shape.length};
}

void draft_shape(plugin_draft *draft, const char *name, int rank, const int64_t *dims)
{
    put_bytes_attr(draft, name, TF_VALUE_SHAPE, encode_shape(draft->fields.arena, rank, dims));
}

void draft_shapes(plugin_draft *draft, const char *name, int rank, const int64_t *dims)
{
    mem_text list = {.arena = draft->fields.arena};
    wire_bytes shape = encode_shape(list.arena, rank, dims);

    wire_put_bytes(&list, TF_VALUE_SHAPE, shape.data, shape.length);
    put_bytes_attr(draft, name, TF_VALUE_LIST, (wire_bytes){list.data, list.length});
}

void draft_unknown_shapes(plugin_draft *draft, const char *name, int count)
{
    mem_text shape = {.arena = draft->fields.arena}, list = shape;

    wire_put_varint(&shape, TF_SHAPE_UNKNOWN_RANK, true);
    for (int i = 0; i < count; i++)
        wire_put_bytes(&list, TF_VALUE_SHAPE, shape.data, shape.length);
    put_bytes_attr(draft, name, TF_VALUE_LIST, (wire_bytes){list.data, list.length});
}

/* A NameAttrList, with no attributes. */
static wire_bytes name_function(mem_arena *arena, const char *function)
{
    enum { NAME = 1 };
    mem_text value = {.arena = arena};

    put_text(&value, NAME, function);
    return (wire_bytes){value.data, value.length};
}

void draft_function(plugin_draft *draft, const char *name, const char *function)
{
    put_bytes_attr(draft, name, TF_VALUE_FUNCTION, name_function(draft->fields.arena, function));
}

void draft_functions(plugin_draft *draft, const char *name, const char **functions, int count)
{
    mem_text list = {.arena = draft->fields.arena};

    for (int i = 0; i < count; i++) {
        wire_bytes function = name_function(list.arena, functions[i]);
        wire_put_bytes(&list, TF_LIST_FUNCTION, function.data, function.length);
    }
    put_bytes_attr(draft, name, TF_VALUE_LIST, (wire_bytes){list.data, list.length});
}

void draft_constant(plugin_draft *draft, const ir_tensor *value)
{
    mem_text tensor = {.arena = draft->fields.arena};
    wire_bytes shape = encode_shape(tensor.arena, value->rank, value->dim);
    size_t bytes = (size_t)(ir_tensor_count(value) * ir_dtype_size(value->dtype));

    wire_put_varint(&tensor, TF_TENSOR_DTYPE, (uint64_t)tf_from_dtype(value->dtype));
    wire_put_bytes(&tensor, TF_TENSOR_SHAPE, shape.data, shape.length);
    wire_put_bytes(&tensor, TF_TENSOR_CONTENT, value->data, bytes);
    put_bytes_attr(draft, "value", TF_VALUE_TENSOR, (wire_bytes){tensor.data, tensor.length});
    draft_number(draft, "dtype", TF_VALUE_TYPE, tf_from_dtype(value->dtype));
}

void draft_copy(plugin_draft *draft, const tf_attr *attr)
{
    put_attr(draft, attr->name, attr->raw.data, attr->raw.length);
}

void draft_copy_marks(plugin_draft *draft, const tf_node *node)
{
    for (int i = 0; i < node->attr_count; i++)
        if (tf_is_mark(&node->attrs[i]))
            draft_copy(draft, &node->attrs[i]);
}

void draft_finish_as(plugin_draft *draft, int number, mem_text *message)
{
    mem_text_add(&draft->fields, draft->controls.data, draft->controls.length);
    wire_put_bytes(message, number, draft->fields.data, draft->fields.length);
}

void draft_finish(plugin_draft *draft, mem_text *graph)
{
    draft_finish_as(draft, TF_GRAPH_NODE, graph);
}

const char *draft_tensor(mem_arena *arena, const char *node, int port)
{
    return port ? mem_format(arena, "%s:%d", node, port) : node;
}
